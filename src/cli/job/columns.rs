//! A job's `columns`, cut into its items so that Stream Load's hidden columns can be found there.

#[derive(Default)]
pub(super) struct Columns {
    items: Vec<Item>,
}

/// A field's name, or a `name = formula`, each part as it was written.
struct Item {
    name: String,
    formula: Option<String>,
}

pub(super) fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

pub(super) fn is_same_name(written: &str, name: &str) -> bool {
    written.trim().trim_matches('`').to_lowercase() == name.to_lowercase()
}

/// The offsets of this sign outside all quotes and brackets.
fn offsets_of(sign: char, text: &str) -> Vec<usize> {
    let mut offsets = Vec::new();
    let mut open_quote = None;
    let mut depth = 0;

    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        match (open_quote, character) {
            (Some('\'' | '"'), '\\') => _ = characters.next(),
            (Some(quote), _) if character == quote => open_quote = None,
            (None, '\'' | '"' | '`') => open_quote = Some(character),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) if character == sign && depth == 0 => offsets.push(offset),
            _ => {}
        }
    }
    offsets
}

impl Item {
    fn parse(text: &str) -> Self {
        match offsets_of('=', text).first() {
            Some(&equals) => Self {
                name: text[..equals].to_owned(),
                formula: Some(text[equals + 1..].to_owned()),
            },
            None => Self {
                name: text.to_owned(),
                formula: None,
            },
        }
    }

    fn text(&self) -> String {
        match &self.formula {
            Some(formula) => format!("{}={formula}", self.name),
            None => self.name.clone(),
        }
    }
}

impl Columns {
    pub(super) fn parse(text: Option<&str>) -> Self {
        let Some(text) = text else {
            return Self::default();
        };

        let mut items = Vec::new();
        let mut start = 0;
        for end in offsets_of(',', text).into_iter().chain([text.len()]) {
            items.push(Item::parse(&text[start..end]));
            start = end + 1;
        }
        Self { items }
    }

    /// The list as `--columns` takes it. An unchanged one is the very text that was parsed.
    pub(super) fn text(&self) -> Option<String> {
        let items: Vec<String> = self.items.iter().map(Item::text).collect();
        (!items.is_empty()).then(|| items.join(","))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(super) fn names_fields(&self) -> bool {
        self.items.iter().any(|item| item.formula.is_none())
    }

    /// Whether it has a field of this name, or computes one.
    pub(super) fn has(&self, name: &str) -> bool {
        self.items.iter().any(|item| is_same_name(&item.name, name))
    }

    fn place_of_formula(&self, name: &str) -> Option<usize> {
        let computes = |item: &Item| item.formula.is_some() && is_same_name(&item.name, name);
        self.items.iter().position(computes)
    }

    pub(super) fn formula_of(&self, name: &str) -> Option<&str> {
        self.items[self.place_of_formula(name)?].formula.as_deref()
    }

    pub(super) fn take_formula_of(&mut self, name: &str) -> Option<String> {
        let place = self.place_of_formula(name)?;
        self.items.remove(place).formula
    }

    pub(super) fn push(&mut self, name: &str, formula: Option<String>) {
        self.items.push(Item {
            name: quoted(name),
            formula,
        });
    }
}
