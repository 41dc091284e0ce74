//! Making tables on Doris and StarRocks: how many replicas, which names, and who may use them.

use super::reply;
use crate::schema::TableName;
use crate::sql::lexer::{self, Token};
use crate::target::Dialect;
use crate::target::wire::{Fault, Server};

/// What the account needs before it makes a table that it must also use and drop.
pub(super) fn grants_for_scratch(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Doris => "SELECT, LOAD, CREATE and DROP in the database",
        _ => "CREATE TABLE in the database, and SELECT, INSERT and DROP on all of its tables",
    }
}

/// StarRocks gives a table's creator no rights on it, not even to drop it. So its grants are read
/// first. This is true only where they plainly lack one of these privileges.
pub(super) fn would_be_locked_out(server: &Server, table: &TableName, privileges: &[&str]) -> bool {
    let grants = |sql| {
        let rows = server.query(sql).ok()?;
        Some(rows.iter().map(|row| row.get("Grants").to_owned()).collect::<Vec<_>>())
    };
    let all = || Some([grants("SHOW GRANTS")?, grants("SHOW GRANTS FOR ROLE public")?].concat());
    let Some(all) = (server.dialect() == Dialect::StarRocks).then(all).flatten() else {
        return false;
    };
    let may_give = |grant: &String, privilege: &str| {
        let tokens = lexer::solid(&lexer::tokens(grant));
        // Without ON it grants a role, which may hold anything.
        let Some(on) = tokens.iter().position(|token| token.is("on")) else { return true };
        let (given, object) = tokens.split_at(on);
        let has = |tokens: &[Token<'_>], word| tokens.iter().any(|token| token.is(word));
        (has(given, privilege) || has(given, "all"))
            && has(object, "tables")
            && (has(object, "databases") || object.iter().any(|it| it.value() == table.database()))
    };
    privileges.iter().any(|privilege| !all.iter().any(|grant| may_give(grant, privilege)))
}

/// Runs a CREATE TABLE. Doris before July 2025 takes names outside ASCII only on request.
pub(super) fn run(server: &Server, sql: &str, has_wide_names: bool) -> Result<(), Fault> {
    server.retrying(|session| {
        if has_wide_names && server.dialect() == Dialect::Doris {
            session.retire();
            _ = session.execute("SET enable_unicode_name_support=true");
        }
        session.execute(sql).map(drop)
    })
}

/// Runs the first of these statements that the cluster has the backends for, and returns it.
pub(super) fn run_first<'s>(server: &Server, choices: &'s [String]) -> Result<&'s str, Fault> {
    server.while_starting(|| {
        let mut outcome = Ok("");
        for sql in choices {
            outcome = run(server, sql, !sql.is_ascii()).map(|()| sql.as_str());
            if !outcome.as_ref().is_err_and(reply::lacks_backends) {
                break;
            }
        }
        outcome
    })
}
