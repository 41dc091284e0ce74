//! What only SHOW CREATE TABLE tells. It is tokenised, since comments and defaults can hold any word.

use std::collections::HashMap;

use crate::model::schema::{ForeignKey, Model, TableName, fold};
use crate::model::syntax::Syntax;
use crate::sql::lexer::{self, Class, Token};
use crate::value::number::Number;

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub(crate) is_view: bool,
    pub(crate) engine: String,
    pub(crate) model: Model,
    /// Folded column names, the primary key first.
    pub(crate) keys: Vec<Vec<String>>,
    pub(crate) foreign_keys: Vec<ForeignKey>,
    /// The type of the hidden column by which Doris picks a key's winner.
    pub(crate) sequence_type: Option<String>,
    /// The folded name of the column by which Doris picks it, where that is one of the table's own.
    pub(crate) sequence_column: Option<String>,
    /// Doris merges the rows of a key as they are written, and not when they are read.
    pub(crate) merges_on_write: bool,
    /// The folded names in the CLUSTER BY of Doris, or in the ORDER BY of StarRocks.
    pub(crate) sort_key: Vec<String>,
    /// The folded words in the formulas of their generated columns, which include each input's name.
    pub(crate) formula_names: Vec<String>,
    /// For each folded column name, the keywords of its definition.
    keywords: HashMap<String, Vec<String>>,
    /// For each folded column name, its default, if that is one literal.
    defaults: HashMap<String, String>,
}

impl Definition {
    /// Reads the definition of MySQL or MariaDB, which print valid SQL.
    pub(crate) fn parse(ddl: &str) -> Self {
        let tokens = lexer::tokens(ddl, Syntax::Backslashes);
        let (body, tail) = lexer::parenthesized(&tokens).unwrap_or_default();

        let mut definition = Self::starting_with(&tokens);
        definition.engine = engine(&lexer::solid(tail));

        // The body is cut at its line breaks, since a comma may also be inside a type.
        let is_line_break =
            |token: &Token<'_>| token.class == Class::Space && token.text.contains('\n');
        for line in body.split(is_line_break) {
            let mut item = lexer::solid(line);
            item.pop_if(|last| last.is(","));
            definition.add_item(&item);
        }
        definition
    }

    /// Reads the definition of Doris or StarRocks, which do not escape quotes in comments, defaults
    /// and a struct's names. Each line is read by itself, so that a stray quote spoils only one.
    pub(crate) fn by_lines(ddl: &str) -> Self {
        let (body, tail) = ddl.split_once("\n) ENGINE=").unwrap_or((ddl, ""));

        let first_line = body.lines().next().unwrap_or_default();
        let mut definition = Self::starting_with(&solid_tokens(first_line));
        for line in body.lines() {
            if line.starts_with("  `") {
                definition.add_unescaped_column(&solid_tokens(line));
            }
        }

        // The tail has the engine on its first line, the key on its second, and then properties.
        let mut tail = tail.lines().map(solid_tokens);
        let engine_line = tail.next().unwrap_or_default();
        definition.engine = engine_line.first().map(Token::value).unwrap_or_default();

        definition.set_model(&tail.next().unwrap_or_default());
        for line in tail {
            definition.add_sort_key(&line);
            definition.add_property(&line);
        }
        definition
    }

    pub(crate) fn constant_default(&self, folded_name: &str) -> Option<&str> {
        self.defaults.get(folded_name).map(String::as_str)
    }

    /// Whether a column's definition has this lower-case keyword.
    pub(crate) fn column_has(&self, folded_name: &str, word: &str) -> bool {
        let Some(keywords) = self.keywords.get(folded_name) else {
            return false;
        };
        keywords.iter().any(|known| known == word)
    }

    /// A definition of which only the start of the statement has been read.
    fn starting_with(head: &[Token<'_>]) -> Self {
        let kind = head
            .iter()
            .find(|token| token.is("view") || token.is("table"));

        Self {
            is_view: kind.is_some_and(|token| token.is("view")),
            engine: String::new(),
            model: Model::Append,
            keys: Vec::new(),
            foreign_keys: Vec::new(),
            sequence_type: None,
            sequence_column: None,
            merges_on_write: false,
            sort_key: Vec::new(),
            formula_names: Vec::new(),
            keywords: HashMap::new(),
            defaults: HashMap::new(),
        }
    }

    /// Takes in a column, a unique key or a foreign key. Any other item is passed over.
    fn add_item(&mut self, item: &[Token<'_>]) {
        let Some(first) = item.first() else {
            return;
        };

        if first.class == Class::Name {
            self.add_column(first, keywords(item), literal_default(item));
        } else if first.is("primary") || first.is("unique") {
            self.add_key(item);
        } else if let Some(foreign_key) = foreign_key(item) {
            self.foreign_keys.push(foreign_key);
        }
    }

    /// Keywords count only up to the default or the comment, since any word may follow a stray quote.
    fn add_unescaped_column(&mut self, line: &[Token<'_>]) {
        let free_text_start = line
            .iter()
            .position(|token| token.is("default") || token.is("comment"));
        let (trusted, free_text) = line.split_at(free_text_start.unwrap_or(line.len()));

        let has_default = free_text.first().is_some_and(|token| token.is("default"));
        let default = if has_default {
            literal_default(free_text)
        } else {
            None
        };
        self.add_column(&line[0], keywords(trusted), default);

        for token in after(trusted, "as").unwrap_or_default() {
            if matches!(token.class, Class::Word | Class::Name) {
                self.formula_names.push(fold(&token.value()));
            }
        }
    }

    fn add_column(&mut self, name: &Token<'_>, keywords: Vec<String>, default: Option<String>) {
        let name = fold(&name.value());
        if let Some(default) = default {
            self.defaults.insert(name.clone(), default);
        }
        self.keywords.entry(name).or_insert(keywords);
    }

    /// A key that has an expression among its parts is left out.
    fn add_key(&mut self, item: &[Token<'_>]) {
        if let Some(names) = column_names(item) {
            self.keys.push(names);
        }
    }

    /// Takes in a line such as ``UNIQUE KEY(`a`)``. A DUPLICATE KEY only sorts, so it is no key here.
    fn set_model(&mut self, line: &[Token<'_>]) {
        let Some(first) = line.first() else {
            return;
        };

        self.model = if first.is("unique") {
            Model::Unique
        } else if first.is("primary") {
            Model::Primary
        } else if first.is("aggregate") {
            Model::Aggregate
        } else {
            return;
        };
        self.add_key(line);
    }

    /// Takes in a line such as ``ORDER BY(`a`)``. Newer Doris prints CLUSTER BY in those words too.
    fn add_sort_key(&mut self, line: &[Token<'_>]) {
        if let [verb, by, ..] = line
            && verb.is_any(&["cluster", "order"])
            && by.is("by")
        {
            self.sort_key.extend(column_names(line).unwrap_or_default());
        }
    }

    /// Takes in a line such as `"function_column.sequence_type" = "date"`.
    fn add_property(&mut self, line: &[Token<'_>]) {
        let [key, equals, value, ..] = line else {
            return;
        };
        let key = key.value();
        if key == "enable_unique_key_merge_on_write" {
            self.merges_on_write = value.value() == "true";
        }
        if !equals.is("=") || !key.starts_with("function_column.sequence_") {
            return;
        }

        self.model = Model::Sequenced;
        if key == "function_column.sequence_type" {
            self.sequence_type = Some(value.value());
        } else {
            self.sequence_column = Some(fold(&value.value()));
        }
    }
}

fn solid_tokens(line: &str) -> Vec<Token<'_>> {
    lexer::solid(&lexer::tokens(line, Syntax::Backslashes))
}

/// The tokens after the first that is this word.
fn after<'a, 'sql>(tokens: &'a [Token<'sql>], word: &str) -> Option<&'a [Token<'sql>]> {
    let at = tokens.iter().position(|token| token.is(word))?;
    Some(&tokens[at + 1..])
}

/// The name in `ENGINE=name`; empty if there is none.
fn engine(tail: &[Token<'_>]) -> String {
    match after(tail, "engine") {
        Some([_equals, name, ..]) => name.value(),
        _ => String::new(),
    }
}

/// The folded names in the first parentheses; `None` if a part is an expression.
fn column_names(tokens: &[Token<'_>]) -> Option<Vec<String>> {
    let (inside, _) = lexer::parenthesized(tokens)?;

    let mut names = Vec::new();
    for part in lexer::split_list(inside, "(", ")") {
        let name = part.first().filter(|first| first.class == Class::Name)?;
        names.push(fold(&name.value()));
    }
    Some(names)
}

fn foreign_key(item: &[Token<'_>]) -> Option<ForeignKey> {
    let target = after(item, "references")?;
    let parent = match target {
        [database, dot, table, ..] if dot.is(".") => {
            TableName::qualified(database.value(), table.value())
        }
        _ => TableName::bare(target.first()?.value()),
    };

    Some(ForeignKey {
        columns: column_names(item)?,
        parent,
        parent_columns: column_names(target)?,
    })
}

/// A column's words outside any brackets, in lower case. `json_valid` is among them if the column
/// is one of MariaDB's JSON.
fn keywords(column: &[Token<'_>]) -> Vec<String> {
    let mut words = Vec::new();
    let mut depth = 0;
    for (at, token) in column.iter().enumerate() {
        if token.is("(") || token.is("<") {
            depth += 1;
        } else if token.is(")") || token.is(">") {
            depth -= 1;
        }

        let is_keyword = depth == 0 || is_json_check(&column[at..], &column[0]);
        if token.class == Class::Word && is_keyword {
            words.push(token.text.to_lowercase());
        }
    }
    words
}

/// MariaDB prints a JSON column as text whose line ends in ``CHECK (json_valid(`name`))``.
fn is_json_check(rest: &[Token<'_>], name: &Token<'_>) -> bool {
    let [function, _open, argument, _close, _close_check] = rest else {
        return false;
    };
    function.is("json_valid") && argument.text == name.text
}

/// A column's default, if it is one literal and not an expression.
fn literal_default(column: &[Token<'_>]) -> Option<String> {
    let default = after(column, "default")?;

    if let Some(quoted) = default.first()
        && quoted.class == Class::Text
    {
        // Older Doris quotes the name of a function too.
        let text = quoted.value();
        let is_function = text.to_uppercase().starts_with("CURRENT_");
        return (!is_function).then_some(text);
    }

    // The lexer cuts a number at its sign and its point.
    let number: String = default
        .iter()
        .map(|token| token.text)
        .take_while(|text| is_part_of_number(text))
        .collect();
    Number::parse(&number).is_some().then_some(number)
}

fn is_part_of_number(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '.')
}
