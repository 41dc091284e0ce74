//! Cells: checked values, each in the one form that its column's type has. The code for each
//! server turns them into SQL.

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
    /// The server chooses the value, such as an id or the time of day. There is no text.
    Generated,
    /// The server computes the value. The text holds the expression's [`Term`]s.
    Expression,
    /// A change does not give this column, or a stored value is not known. It is never sent.
    /// For a computed column, the text is the expression that a new row gets.
    Absent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell<'a> {
    pub(crate) text: &'a str,
    pub(crate) kind: CellKind,
}

/// A piece of a computed column's expression.
#[derive(Clone, Copy)]
pub(crate) enum Term<'a> {
    /// SQL as the user wrote it.
    Sql(&'a str),
    Text(&'a str),
    /// Bytes in hexadecimal.
    Bytes(&'a str),
    Null,
}

impl<'a> Term<'a> {
    /// Whether the term at this index stands beside `+`, `-`, `*` or `/`.
    pub(crate) fn is_operand(terms: &[Self], at: usize) -> bool {
        let is_blank = |term: &Self| matches!(term, Self::Sql(sql) if sql.trim().is_empty());
        let previous = terms[..at].iter().rfind(|term| !is_blank(term));
        let next = terms[at + 1..].iter().find(|term| !is_blank(term));

        previous.is_some_and(Self::is_operator) || next.is_some_and(Self::is_operator)
    }

    fn is_operator(&self) -> bool {
        matches!(self, Self::Sql("+" | "-" | "*" | "/"))
    }

    /// Writes a letter for the kind, the length, a colon and the text, as in `t5:hello`. The
    /// length makes sure that no field can pass for SQL.
    pub(super) fn write(self, out: &mut String) {
        let (letter, text) = match self {
            Self::Sql(text) => ('s', text),
            Self::Text(text) => ('t', text),
            Self::Bytes(text) => ('b', text),
            Self::Null => ('n', ""),
        };
        out.push_str(&format!("{letter}{}:{text}", text.len()));
    }

    /// Takes a term that [`Term::write`] wrote off the front of `rest`.
    fn take(rest: &mut &'a str) -> Option<Self> {
        let (head, after_colon) = rest.split_once(':')?;
        let (letter, length) = head.split_at(1);
        let (text, after_term) = after_colon.split_at(length.parse().ok()?);
        *rest = after_term;

        Some(match letter {
            "s" => Self::Sql(text),
            "t" => Self::Text(text),
            "b" => Self::Bytes(text),
            _ => Self::Null,
        })
    }
}

impl<'a> Cell<'a> {
    pub(crate) const ABSENT: Self = Self {
        text: "",
        kind: CellKind::Absent,
    };
    pub(crate) const NULL: Self = Self {
        text: "",
        kind: CellKind::Null,
    };

    pub(crate) fn value(text: &'a str) -> Self {
        Self {
            text,
            kind: CellKind::Value,
        }
    }

    /// This cell, or the other one if this is absent.
    #[inline]
    pub(crate) fn or(self, other: Self) -> Self {
        if self.kind == CellKind::Absent {
            other
        } else {
            self
        }
    }

    /// What an absent cell gives to a row that has no value to keep.
    #[inline]
    pub(crate) fn for_new_row(self) -> Self {
        if self.kind != CellKind::Absent || self.text.is_empty() {
            return self;
        }
        Self {
            kind: CellKind::Expression,
            ..self
        }
    }

    /// Whether the client knows what the server will store.
    #[inline]
    pub(crate) fn is_known(self) -> bool {
        matches!(
            self.kind,
            CellKind::Value | CellKind::Null | CellKind::Default
        )
    }

    /// The terms of a cell whose kind is [`CellKind::Expression`].
    pub(crate) fn terms(self) -> impl Iterator<Item = Term<'a>> {
        let mut rest = self.text;
        std::iter::from_fn(move || Term::take(&mut rest))
    }
}

/// The cells of one row, or of several end to end, in one reusable buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cells {
    pub(super) text: String,
    /// One mark for each cell. Its lowest [`KIND_BITS`] bits are the cell's kind, and the others
    /// say where the cell's text ends.
    marks: Vec<u32>,
}

const KIND_BITS: u32 = 3;
const KIND_MASK: usize = (1 << KIND_BITS) - 1;

/// The kinds in the order of their declaration, so that a kind's number is its index.
const KINDS: [CellKind; 6] = [
    CellKind::Value,
    CellKind::Null,
    CellKind::Default,
    CellKind::Generated,
    CellKind::Expression,
    CellKind::Absent,
];

/// The longest text of a row, which is half of what a mark can hold. A longer row is refused, and
/// a batch ends long before this.
pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;

/// About how many bytes of quotes and commas a statement adds to each cell.
const PUNCTUATION_BYTES: usize = 4;

/// The mark of a text that ends at `end`, without a kind. An end that is too large gives 0, which
/// is harmless, since such a row is refused before its cells are read.
#[inline]
fn mark_at(end: usize) -> u32 {
    u32::try_from(end << KIND_BITS).unwrap_or(0)
}

#[inline]
fn end_of(mark: u32) -> usize {
    mark as usize >> KIND_BITS
}

impl Cells {
    /// An empty buffer with room for so many cells of so much [weight](Self::weight) in all.
    pub(crate) fn with_capacity(cells: usize, weight: usize) -> Self {
        Self {
            text: String::with_capacity(weight.saturating_sub(PUNCTUATION_BYTES * cells)),
            marks: Vec::with_capacity(cells),
        }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.marks.clear();
    }

    /// Closes the cell that was written to `text`.
    #[inline]
    pub(super) fn end_cell(&mut self, kind: CellKind) {
        self.marks.push(mark_at(self.text.len()) | kind as u32);
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: Cell<'_>) {
        self.text.push_str(cell.text);
        self.end_cell(cell.kind);
    }

    #[inline]
    pub(crate) fn append(&mut self, other: &Self) {
        self.text.push_str(&other.text);

        // The new cells' ends move by the length of the text that was here before.
        let offset = mark_at(self.text.len()) - mark_at(other.text.len());
        self.marks
            .extend(other.marks.iter().map(|mark| offset + mark));
    }

    /// Writes the cells for [`Cells::unpack`]. Equal cells give equal bytes.
    #[inline]
    pub(crate) fn pack(&self, out: &mut Vec<u8>) {
        out.extend(self.marks.iter().flat_map(|mark| mark.to_ne_bytes()));
        out.extend_from_slice(self.text.as_bytes());
    }

    /// Becomes the `count` cells that were packed into these bytes.
    #[inline]
    pub(crate) fn unpack(&mut self, count: usize, packed: &[u8]) {
        let (marks, text) = packed.split_at(count * size_of::<u32>());

        self.clear();
        self.marks.extend(
            marks
                .as_chunks()
                .0
                .iter()
                .map(|mark| u32::from_ne_bytes(*mark)),
        );
        self.text
            .push_str(simdutf8::basic::from_utf8(text).expect("cells are packed as UTF-8"));
    }

    /// Keeps the first `len` cells.
    #[inline]
    pub(crate) fn truncate(&mut self, len: usize) {
        self.marks.truncate(len);
        let end = self.marks.last().map_or(0, |mark| end_of(*mark));
        self.text.truncate(end);
    }

    pub(crate) fn len(&self) -> usize {
        self.marks.len()
    }

    /// The texts of all cells, end to end.
    #[inline]
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// About how many bytes the cells take in a statement.
    #[inline]
    pub(crate) fn weight(&self) -> u64 {
        (self.text.len() + PUNCTUATION_BYTES * self.len()) as u64
    }

    /// The cell with this mark. Its text starts where that of the previous mark ends.
    #[inline]
    fn cell_between(&self, previous: u32, mark: u32) -> Cell<'_> {
        Cell {
            text: &self.text[end_of(previous)..end_of(mark)],
            kind: KINDS[mark as usize & KIND_MASK],
        }
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> Cell<'_> {
        let previous = if index == 0 { 0 } else { self.marks[index - 1] };
        self.cell_between(previous, self.marks[index])
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        self.marks.iter().scan(0, |previous, &mark| {
            let cell = self.cell_between(*previous, mark);
            *previous = mark;
            Some(cell)
        })
    }
}
