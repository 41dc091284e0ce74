//! The tables that triggers change, read from their text and that of the routines which they call.

use crate::error::Result;
use crate::schema::TableName;
use crate::sql::lexer::{self, Token};
use crate::target::Effect;
use crate::target::wire::{Server, quote};

const MODIFIERS: [&str; 7] =
    ["low_priority", "high_priority", "delayed", "quick", "ignore", "into", "from"];

/// Each table that these statements change, with whether they add rows to it.
fn changed(tokens: &[Token<'_>], own: &TableName) -> Vec<(TableName, bool)> {
    let change = |at: usize| {
        let adds = tokens[at].is_any(&["insert", "replace"]);
        let is_clause = at > 0 && tokens[at - 1].is_any(&["key", "for", "."]);
        let mut rest = tokens[at + 1..].iter().skip_while(|token| token.is_any(&MODIFIERS));
        let first = rest.next().filter(|name| !name.is("("))?;
        let name = match (rest.next(), rest.next()) {
            (Some(dot), Some(table)) if dot.is(".") => {
                TableName::qualified(first.value(), table.value())
            }
            _ => own.sibling(&first.value()),
        };
        ((adds || tokens[at].is_any(&["update", "delete"])) && !is_clause).then_some((name, adds))
    };
    (0..tokens.len()).filter_map(change).collect()
}

/// Of all the triggers in one table's database that the account can see.
pub(super) fn effects(server: &Server, any: &TableName) -> Result<Vec<Effect>> {
    let database = quote::string(any.database());
    let ask = |sql: String| server.query(&sql).map_err(|fault| fault.during("list the triggers"));
    let triggers = ask(format!(
        "SELECT EVENT_OBJECT_TABLE, EVENT_MANIPULATION, ACTION_STATEMENT FROM information_schema.TRIGGERS \
         WHERE EVENT_OBJECT_SCHEMA = {database} AND EVENT_MANIPULATION <> 'UPDATE'"
    ))?;
    if triggers.is_empty() {
        return Ok(Vec::new());
    }
    let routines = ask(format!(
        "SELECT ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = {database}"
    ))?;
    let mut effects = Vec::new();
    for trigger in triggers.iter() {
        let (table, is_on_insert) = (any.sibling(trigger.at(0)), trigger.at(1) == "INSERT");
        let (mut tokens, mut uncalled) =
            (lexer::solid(&lexer::tokens(trigger.at(2))), routines.iter().collect::<Vec<_>>());
        while let Some(at) = uncalled
            .iter()
            .position(|it| tokens.iter().any(|word| word.value().eq_ignore_ascii_case(it.at(0))))
        {
            tokens.extend(lexer::solid(&lexer::tokens(uncalled.remove(at).at(1))));
        }
        let may_fail = tokens.iter().any(|token| token.is("signal"));
        // Every trigger is listed, if only as one that stays with its own table.
        let targets = changed(&tokens, &table).into_iter().chain([(table.clone(), false)]);
        effects.extend(targets.map(|(target, adds_rows)| Effect {
            table: table.clone(),
            is_on_insert,
            target,
            adds_rows,
            may_fail,
        }));
    }
    Ok(effects)
}
