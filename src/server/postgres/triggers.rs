//! Which triggers a table has, and the tables that they change.

use super::catalog::{self, RELATIONS, family};
use super::dependents;
use super::pool::Pool;
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::model::syntax::Syntax;
use crate::server::catalog::Effect;
use crate::sql::changes;
use crate::sql::lexer::{self, Token};

/// The bits in `pg_trigger` of a trigger that runs before the event, and for each row.
const BEFORE_EACH_ROW: u8 = 3;

/// A kind of statement, by its bit in `pg_trigger`.
#[derive(Clone, Copy)]
pub(super) enum Event {
    Insert = 4,
    Delete = 8,
    Update = 16,
}

/// A condition: a trigger of one of these tables may change or drop each row before the event.
pub(super) fn is_intercepted(tables: &[TableName], event: Event) -> String {
    let bits = event as u8 | BEFORE_EACH_ROW;
    format!(
        "EXISTS (SELECT 1 FROM pg_trigger WHERE tgrelid IN ({}) AND tgtype & {bits} = {bits} AND tgenabled <> 'D')",
        family(tables)
    )
}

struct Trigger {
    table: TableName,
    /// The bits of its events, among others.
    bits: u8,
    is_enabled: bool,
    body: String,
}

impl Trigger {
    fn is_on(&self, event: Event) -> bool {
        self.bits & event as u8 != 0
    }

    /// Whether a statement that changes the trigger's table runs it by an update or a delete. An
    /// INSERT does so with ON CONFLICT DO UPDATE.
    fn is_run_by(&self, statement: &[Token<'_>]) -> bool {
        let has = |verb| statement.iter().any(|token| token.is(verb));
        let is_updated = self.is_on(Event::Update) && has("update");
        let is_deleted = self.is_on(Event::Delete) && has("delete");
        self.is_enabled && (is_updated || is_deleted)
    }
}

/// A function or a procedure.
struct Routine {
    schema: String,
    name: String,
    is_on_search_path: bool,
    body: String,
}

impl Routine {
    fn is_called_by(&self, statement: &[Token<'_>]) -> bool {
        (1..statement.len()).any(|at| statement[at].is("(") && self.is_named_last(&statement[..at]))
    }

    fn is_named_last(&self, tokens: &[Token<'_>]) -> bool {
        let is = |token: &Token<'_>, name: &str| token.value().eq_ignore_ascii_case(name);
        match tokens {
            [.., schema, dot, name] if dot.is(".") => {
                is(schema, &self.schema) && is(name, &self.name)
            }
            [.., name] => self.is_on_search_path && is(name, &self.name),
            [] => false,
        }
    }
}

/// The effects of the INSERT triggers in the schema of this table. They are read from each trigger's
/// text, and from that of whatever it sets off. TRUNCATE runs no DELETE trigger.
pub(super) fn effects(pool: &Pool, neighbour: &TableName) -> Result<Vec<Effect>> {
    let triggers = triggers(pool)?;
    let direct: Vec<&Trigger> = triggers
        .iter()
        .filter(|trigger| trigger.is_on(Event::Insert))
        .filter(|trigger| trigger.table.database() == neighbour.database())
        .collect();
    if direct.is_empty() {
        return Ok(Vec::new());
    }

    let routines = routines(pool)?;
    let mut effects = Vec::new();
    for trigger in direct {
        effects.extend(effects_of(pool, trigger, &triggers, &routines)?);
    }
    Ok(effects)
}

fn triggers(pool: &Pool) -> Result<Vec<Trigger>> {
    let sql = format!(
        "SELECT n.nspname, c.relname, g.tgtype, g.tgenabled <> 'D', p.prosrc FROM {RELATIONS} \
         JOIN pg_trigger g ON g.tgrelid = c.oid JOIN pg_proc p ON p.oid = g.tgfoid WHERE NOT g.tgisinternal"
    );

    let mut triggers = Vec::new();
    for row in pool.ask(&sql, "list the triggers")? {
        triggers.push(Trigger {
            table: TableName::qualified(&row[0], &row[1]),
            bits: row[2].parse().unwrap_or_default(),
            is_enabled: row[3] == "t",
            body: row[4].clone(),
        });
    }
    Ok(triggers)
}

/// The routines that may write. One with a BEGIN ATOMIC body has no source text of its own.
fn routines(pool: &Pool) -> Result<Vec<Routine>> {
    let sql = "SELECT n.nspname, p.proname, pg_function_is_visible(p.oid), \
               CASE p.prosrc WHEN '' THEN pg_get_functiondef(p.oid) ELSE p.prosrc END \
               FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace JOIN pg_language l ON l.oid = p.prolang \
               WHERE l.lanname IN ('sql', 'plpgsql') AND p.provolatile = 'v' AND n.nspname <> 'pg_catalog'";

    let mut routines = Vec::new();
    for row in pool.ask(sql, "list the triggers")? {
        routines.push(Routine {
            schema: row[0].clone(),
            name: row[1].clone(),
            is_on_search_path: row[2] == "t",
            body: row[3].clone(),
        });
    }
    Ok(routines)
}

fn effects_of(
    pool: &Pool,
    trigger: &Trigger,
    triggers: &[Trigger],
    routines: &[Routine],
) -> Result<Vec<Effect>> {
    let mut effects = Vec::new();
    let mut read = Vec::new();
    let mut unread = vec![&trigger.body];
    while let Some(body) = unread.pop() {
        if read.contains(&body) {
            continue;
        }
        read.push(body);

        for statement in tokens_of(body).split(|token| token.is(";")) {
            let called = routines.iter().filter(|it| it.is_called_by(statement));
            unread.extend(called.map(|routine| &routine.body));

            for (target, adds_rows) in changed(statement, &trigger.table) {
                let Some(target) = catalog::find(pool, &target)? else {
                    continue;
                };

                let set_off = triggers
                    .iter()
                    .filter(|it| it.table == target.name && it.is_run_by(statement));
                unread.extend(set_off.map(|next| &next.body));

                let updates_parent = !adds_rows
                    && target.name != trigger.table
                    && dependents::must_follow(pool, &trigger.table, &target.name)?;
                effects.push(Effect {
                    updates_parent,
                    table: trigger.table.clone(),
                    is_on_insert: true,
                    target: target.name,
                    adds_rows,
                    may_fail: false,
                });
            }
        }
    }
    Ok(effects)
}

/// Each table that a statement changes, with whether it adds rows to it. A MERGE is read as the
/// INSERT or the UPDATE that it amounts to.
fn changed(statement: &[Token<'_>], own: &TableName) -> Vec<(TableName, bool)> {
    let mut tokens = statement.to_vec();
    let merge = statement
        .windows(2)
        .position(|pair| pair[0].is("merge") && pair[1].is("into"));
    if let Some(at) = merge {
        let inserts = statement[at..].iter().any(|token| token.is("insert"));
        tokens[at] = tokens_of(if inserts { "insert" } else { "update" })[0];
    }
    changes::changed(&tokens, own)
}

/// ONLY is left out, since it would be taken for the table in `UPDATE ONLY t`.
fn tokens_of(body: &str) -> Vec<Token<'_>> {
    let mut tokens = lexer::tokens(body, Syntax::Standard);
    tokens.retain(|token| !token.is_blank() && !token.is("only"));
    tokens
}
