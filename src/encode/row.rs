//! Checked values, each in the one form that its column's type has. A target spells them.

/// What stands in a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CellKind {
    /// Numbers as plain digits, booleans as 1 or 0, times as `YYYY-MM-DD HH:MM:SS.fff`, bytes
    /// in hexadecimal, text and documents as they are. For arrays, maps and structs, see [`Nested`].
    ///
    /// [`Nested`]: super::Nested
    Value,
    Null,
    /// The column's default. The text is that value.
    Default,
    /// The server chooses it, as it does an id or the time of day. There is no text.
    Generated,
    /// The server computes it. The text holds its [`Term`]s.
    Expression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: CellKind,
}

/// A piece of a computed column's expression.
#[derive(Clone, Copy)]
pub(crate) enum Term<'a> {
    /// As the user wrote it.
    Sql(&'a str),
    Text(&'a str),
    /// In hexadecimal.
    Bytes(&'a str),
    Null,
}

impl Term<'_> {
    /// A letter, a length, a colon and the text, so that no field can pass for SQL.
    pub(super) fn write(self, out: &mut String) {
        let (letter, text) = match self {
            Self::Sql(text) => ('s', text),
            Self::Text(text) => ('t', text),
            Self::Bytes(text) => ('b', text),
            Self::Null => ('n', ""),
        };
        *out += &format!("{letter}{}:{text}", text.len());
    }
}

impl<'a> Cell<'a> {
    /// Whether the client knows what the server will store.
    #[inline]
    pub(crate) fn is_known(self) -> bool {
        !matches!(self.kind, CellKind::Generated | CellKind::Expression)
    }

    pub(crate) fn terms(self) -> impl Iterator<Item = Term<'a>> {
        let mut rest = self.text;
        std::iter::from_fn(move || {
            let (head, after) = rest.split_once(':')?;
            let text;
            (text, rest) = after.split_at(head[1..].parse().ok()?);
            Some(match &head[..1] {
                "s" => Term::Sql(text),
                "t" => Term::Text(text),
                "b" => Term::Bytes(text),
                _ => Term::Null,
            })
        })
    }
}

/// The cells of one row, or of several end to end, in one reusable buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    pub(super) text: String,
    ends: Vec<usize>,
    kinds: Vec<CellKind>,
}

impl Cells {
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.kinds.clear();
    }

    /// Closes the cell that was written to `text`.
    #[inline]
    pub(super) fn end_cell(&mut self, kind: CellKind) {
        self.ends.push(self.text.len());
        self.kinds.push(kind);
    }

    pub(crate) fn push(&mut self, cell: Cell<'_>) {
        self.text.push_str(cell.text);
        self.end_cell(cell.kind);
    }

    #[inline]
    pub(crate) fn append(&mut self, other: &Self) {
        let offset = self.text.len();
        self.text.push_str(&other.text);
        self.ends.extend(other.ends.iter().map(|end| offset + end));
        self.kinds.extend_from_slice(&other.kinds);
    }

    /// Keeps the first `len` cells.
    #[inline]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.kinds.truncate(len);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The texts of all cells, end to end.
    #[inline]
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// About the bytes that they take in a statement.
    #[inline]
    pub(crate) fn weight(&self) -> u64 {
        (self.text.len() + 4 * self.len()) as u64
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Cell<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Cell { text: &self.text[start..self.ends[index]], kind: self.kinds[index] }
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        self.ends.iter().zip(&self.kinds).scan(0, |start, (end, kind)| {
            Some(Cell { text: &self.text[std::mem::replace(start, *end)..*end], kind: *kind })
        })
    }
}
