//! Keeps the user's `--clear` statement on the table that is being loaded.

use super::lexer::{self, Class, Token};
use crate::error::{Error, Result};
use crate::schema::TableName;

/// Fails if `sql` removes rows but does not name `table`. A name without a database means a table
/// of `default_database`.
pub(crate) fn check_aim(
    sql: &str,
    table: &TableName,
    default_database: Option<&str>,
) -> Result<()> {
    let tokens = lexer::solid(&lexer::tokens(sql));
    let removes =
        |verb: &Token<'_>| verb.is_any(&["delete", "update", "truncate", "alter", "drop"]);
    let names_table = |at: usize| {
        let database = match &tokens[..at] {
            [.., database, dot] if dot.is(".") => database.value(),
            _ => default_database.unwrap_or_default().to_owned(),
        };
        matches!(tokens[at].class, Class::Word | Class::Name | Class::Text)
            && tokens[at].value().eq_ignore_ascii_case(&table.table)
            && database.eq_ignore_ascii_case(table.database())
    };
    let end = tokens.iter().position(|token| token.is("where")).unwrap_or(tokens.len());
    if !tokens.first().is_some_and(removes) || (0..end).any(names_table) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "--clear would change another table than {table}; name that one in it, with its database"
    )))
}
