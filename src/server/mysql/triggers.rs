//! Which triggers a table has, and the tables that they change.

use crate::model::dialect::Dialect;
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::model::syntax::Syntax;
use crate::server::catalog::Effect;
use crate::server::wire::{Pool, Rows, quote};
use crate::sql::changes::changed;
use crate::sql::lexer::{self, Token};

/// Whether a trigger may change rows on their way in.
pub(super) fn rewrites_rows(pool: &Pool, table: &TableName) -> bool {
    has_trigger(
        pool,
        table,
        "EVENT_MANIPULATION = 'INSERT' AND ACTION_TIMING = 'BEFORE'",
    )
}

/// Whether a trigger may store other values than an UPDATE gives.
pub(super) fn rewrites_updates(pool: &Pool, table: &TableName) -> bool {
    has_trigger(
        pool,
        table,
        "EVENT_MANIPULATION = 'UPDATE' AND ACTION_TIMING = 'BEFORE'",
    )
}

pub(super) fn has_insert_trigger(pool: &Pool, table: &TableName) -> bool {
    has_trigger(pool, table, "EVENT_MANIPULATION = 'INSERT'")
}

pub(super) fn has_delete_trigger(pool: &Pool, table: &TableName) -> bool {
    has_trigger(pool, table, "EVENT_MANIPULATION = 'DELETE'")
}

fn has_trigger(pool: &Pool, table: &TableName, condition: &str) -> bool {
    let sql = format!(
        "SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = {} AND EVENT_OBJECT_TABLE = {} AND {condition}",
        quote::string(table.database()),
        quote::string(&table.table),
    );
    pool.query(&sql).is_ok_and(|triggers| !triggers.is_empty())
}

/// Whether the table may have triggers that are not listed. MySQL lists one only for an account
/// with the TRIGGER privilege.
pub(super) fn may_be_hidden(pool: &Pool, table: &TableName) -> bool {
    if pool.dialect() != Dialect::MySql {
        return false;
    }

    let database = quote::string(table.database());
    let on_database = format!("{database} LIKE TABLE_SCHEMA");
    let on_table = format!(
        "TABLE_SCHEMA = {database} AND TABLE_NAME = {}",
        quote::string(&table.table)
    );
    !(is_granted(pool, "USER", "TRUE")
        || is_granted(pool, "SCHEMA", &on_database)
        || is_granted(pool, "TABLE", &on_table))
}

/// Whether the account has the TRIGGER privilege at this level.
fn is_granted(pool: &Pool, level: &str, condition: &str) -> bool {
    let sql = format!(
        "SELECT 1 FROM information_schema.{level}_PRIVILEGES WHERE PRIVILEGE_TYPE = 'TRIGGER' \
         AND REPLACE(GRANTEE, '\\'', '') = CURRENT_USER() AND {condition}"
    );
    pool.query(&sql).is_ok_and(|rows| !rows.is_empty())
}

struct Trigger<'a> {
    table: TableName,
    /// INSERT, UPDATE or DELETE.
    event: &'a str,
    body: &'a str,
}

/// Code that a trigger may set off.
#[derive(Clone, Copy)]
enum Callee<'a> {
    Routine {
        name: &'a str,
        body: &'a str,
    },
    /// One on UPDATE or DELETE.
    Trigger(&'a Trigger<'a>),
}

impl<'a> Callee<'a> {
    fn body(self) -> &'a str {
        match self {
            Self::Routine { body, .. } => body,
            Self::Trigger(trigger) => trigger.body,
        }
    }

    /// A routine runs where it is named, and a trigger where its table is updated or deleted from.
    /// `code` is that of a trigger of `table`.
    fn is_run_by(self, code: &[Token<'_>], table: &TableName) -> bool {
        match self {
            Self::Routine { name, .. } => code
                .iter()
                .any(|word| word.value().eq_ignore_ascii_case(name)),
            Self::Trigger(trigger) => {
                let changes = changed(code, table);
                changes
                    .iter()
                    .any(|(target, adds_rows)| *target == trigger.table && !adds_rows)
            }
        }
    }
}

/// The effects of all the triggers that the account can see in the database of this table. They are
/// read from each trigger's text, and from that of whatever it sets off.
pub(super) fn effects(pool: &Pool, neighbour: &TableName) -> Result<Vec<Effect>> {
    let database = quote::string(neighbour.database());
    let trigger_rows = list(
        pool,
        &format!(
            "SELECT EVENT_OBJECT_TABLE, EVENT_MANIPULATION, ACTION_STATEMENT FROM information_schema.TRIGGERS \
         WHERE EVENT_OBJECT_SCHEMA = {database}"
        ),
    )?;
    if trigger_rows.is_empty() {
        return Ok(Vec::new());
    }
    let routine_rows = list(
        pool,
        &format!(
            "SELECT ROUTINE_NAME, ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA = {database}"
        ),
    )?;

    let mut triggers = Vec::new();
    for row in trigger_rows.iter() {
        triggers.push(Trigger {
            table: neighbour.sibling(row.at(0)),
            event: row.at(1),
            body: row.at(2),
        });
    }
    let routines = routine_rows.iter().map(|row| Callee::Routine {
        name: row.at(0),
        body: row.at(1),
    });
    let chained = triggers
        .iter()
        .filter(|trigger| trigger.event != "INSERT")
        .map(Callee::Trigger);
    let callees: Vec<Callee<'_>> = routines.chain(chained).collect();

    let direct = triggers.iter().filter(|trigger| trigger.event != "UPDATE");
    Ok(direct
        .flat_map(|trigger| effects_of(trigger, &callees))
        .collect())
}

fn list(pool: &Pool, sql: &str) -> Result<Rows> {
    pool.query(sql)
        .map_err(|error| error.during("list the triggers"))
}

fn tokens_of(body: &str) -> Vec<Token<'_>> {
    lexer::solid(&lexer::tokens(body, Syntax::Backslashes))
}

/// The trigger's own code, and then all that it sets off, also by way of other code.
fn reachable_code<'a>(trigger: &Trigger<'a>, callees: &[Callee<'a>]) -> Vec<Token<'a>> {
    let mut code = tokens_of(trigger.body);
    let mut unreached = callees.to_vec();
    while let Some(next) = unreached
        .iter()
        .position(|callee| callee.is_run_by(&code, &trigger.table))
    {
        code.extend(tokens_of(unreached.remove(next).body()));
    }
    code
}

fn effects_of<'a>(trigger: &Trigger<'a>, callees: &[Callee<'a>]) -> Vec<Effect> {
    let code = reachable_code(trigger, callees);
    let on_own_table = Effect {
        table: trigger.table.clone(),
        is_on_insert: trigger.event == "INSERT",
        target: trigger.table.clone(),
        adds_rows: false,
        updates_parent: false,
        may_fail: code.iter().any(|token| token.is("signal")),
    };

    let mut effects = Vec::new();
    for (target, adds_rows) in changed(&code, &trigger.table) {
        effects.push(Effect {
            target,
            adds_rows,
            ..on_own_table.clone()
        });
    }
    // Every trigger is listed, if only as one that stays with its own table.
    effects.push(on_own_table);
    effects
}
