//! What only SHOW CREATE TABLE tells. It is tokenised, since comments and defaults can hold any word.

use std::collections::HashMap;

use crate::schema::{ForeignKey, Model, TableName, fold};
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
    /// For each folded column name, the keywords of its definition.
    words: HashMap<String, Vec<String>>,
    defaults: HashMap<String, String>,
}

/// The names in the first parentheses; `None` if a part is an expression.
fn names(tokens: &[Token<'_>]) -> Option<Vec<String>> {
    let name = |part: &[Token<'_>]| {
        part.first().filter(|first| first.class == Class::Name).map(|first| fold(&first.value()))
    };
    lexer::split_list(lexer::parenthesized(tokens)?.0, "(", ")").into_iter().map(name).collect()
}

fn foreign_key(item: &[Token<'_>]) -> Option<ForeignKey> {
    let target = &item[item.iter().position(|token| token.is("references"))? + 1..];
    let parent = match target {
        [database, dot, table, ..] if dot.is(".") => {
            TableName::qualified(database.value(), table.value())
        }
        _ => TableName::bare(target.first()?.value()),
    };
    Some(ForeignKey { columns: names(item)?, parent, parent_columns: names(target)? })
}

/// The words outside a column's type and expressions, and the check that marks MariaDB's JSON.
fn keywords(item: &[Token<'_>]) -> Vec<String> {
    let mut depth = 0_i32;
    let mut words = Vec::new();
    for (at, token) in item.iter().enumerate() {
        depth +=
            i32::from(token.is("(") || token.is("<")) - i32::from(token.is(")") || token.is(">"));
        let is_json_check = token.is("json_valid")
            && item.get(at + 2).is_some_and(|column| column.text == item[0].text)
            && at + 5 == item.len();
        if token.class == Class::Word && (depth == 0 || is_json_check) {
            words.push(token.text.to_lowercase());
        }
    }
    words
}

/// A column's default, if it is one literal and not an expression.
fn literal_default(item: &[Token<'_>]) -> Option<String> {
    let after = &item[item.iter().position(|token| token.is("default"))? + 1..];
    match after {
        // Older Doris quotes the name of a function too.
        [text, ..] if text.class == Class::Text => {
            Some(text.value()).filter(|text| !text.to_uppercase().starts_with("CURRENT_"))
        }
        _ => {
            let is_numeric = |token: &&Token<'_>| {
                token.text.starts_with(|c: char| c.is_ascii_digit() || "-.".contains(c))
            };
            let number: String =
                after.iter().take_while(is_numeric).map(|token| token.text).collect();
            Number::parse(&number).is_some().then_some(number)
        }
    }
}

impl Definition {
    pub(crate) fn parse(ddl: &str) -> Self {
        let all = lexer::tokens(ddl);
        let (body, tail) = lexer::parenthesized(&all).unwrap_or_default();
        let tail = lexer::solid(tail);
        let mut definition = Self {
            is_view: all
                .iter()
                .find(|token| token.is("view") || token.is("table"))
                .is_some_and(|token| token.is("view")),
            engine: tail
                .windows(3)
                .find(|three| three[0].is("engine"))
                .map_or(String::new(), |three| three[2].value()),
            model: Model::Append,
            keys: Vec::new(),
            foreign_keys: Vec::new(),
            words: HashMap::new(),
            defaults: HashMap::new(),
        };
        // Every server puts each column and key on a line of its own; a comma may be inside a type.
        for item in body
            .split(|token| token.class == Class::Space && token.text.contains('\n'))
            .map(lexer::solid)
        {
            let item = item
                .split_last()
                .filter(|(last, _)| last.is(","))
                .map_or(&item[..], |(_, rest)| rest);
            match item.first() {
                Some(name) if name.class == Class::Name => {
                    let name = fold(&name.value());
                    definition
                        .defaults
                        .extend(literal_default(item).map(|text| (name.clone(), text)));
                    definition.words.entry(name).or_insert_with(|| keywords(item));
                }
                Some(kind) if kind.is("primary") || kind.is("unique") => {
                    definition.keys.extend(names(item))
                }
                _ => definition.foreign_keys.extend(foreign_key(item)),
            }
        }
        let models = [
            ("unique", Model::Unique),
            ("primary", Model::Primary),
            ("aggregate", Model::Aggregate),
        ];
        for (at, pair) in tail.windows(2).enumerate().filter(|(_, pair)| pair[1].is("key")) {
            if let Some((_, model)) = models.iter().find(|(word, _)| pair[0].is(word)) {
                definition.model = *model;
                definition.keys.extend(names(&tail[at..]));
            }
        }
        let is_sequence = |pair: &[Token<'_>]| {
            pair[0].value().starts_with("function_column.sequence_") && pair[1].is("=")
        };
        if definition.model == Model::Unique && tail.windows(2).any(is_sequence) {
            definition.model = Model::Sequenced;
        }
        definition
    }

    pub(crate) fn constant_default(&self, folded_name: &str) -> Option<&str> {
        self.defaults.get(folded_name).map(String::as_str)
    }

    pub(crate) fn column_has(&self, folded_name: &str, word: &str) -> bool {
        self.words.get(folded_name).is_some_and(|words| words.iter().any(|known| known == word))
    }
}
