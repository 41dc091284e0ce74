//! Updates and deletes by key on MySQL and MariaDB.
//!
//! Many rows are updated through a temporary table with the target's own types, so that each value
//! is read just as an INSERT would read it. A few rows, or those of an account that may not make
//! such a table, get an UPDATE each.

use super::foreign_keys;
use super::load_data::{self, LoadData};
use super::reading::Link;
use super::reply::setback;
use super::sending;
use super::values::{self, Values};
use crate::encode::CellKind;
use crate::intent::Op;
use crate::model::error::Result;
use crate::model::options::Form;
use crate::model::schema::{Column, Reference, Table, Type};
use crate::server::batch::{Destination, Rows};
use crate::server::change::ChangeSet;
use crate::server::form::FormWriter;
use crate::server::ledger::Setback;
use crate::server::select;
use crate::server::wire::{Done, Pool, Session, insert, quote};

const TEMPORARY_TABLE: &str = "rowferry_changes";
/// Fewer rows do not repay a temporary table.
const JOINED_ROWS: u64 = 100;
/// Fewer rows do not repay LOAD DATA.
const STREAMED_ROWS: u64 = 1000;
/// The size at which a run of single UPDATEs is sent, which is well under any `max_allowed_packet`.
const STACKED_BYTES: usize = 256 << 10;
/// So many columns of so many characters fit into an index in any character set.
const INDEXED_COLUMNS: usize = 4;
const INDEXED_CHARS: u64 = 191;

/// Fails if the account may not make these changes, or if a delete could reach a table that it
/// cannot see.
pub(super) fn vet(pool: &Pool, table: &Table, changes: &dyn ChangeSet) -> Result<()> {
    let name = quote::table(&table.name);
    let has = |is_wanted: fn(Op) -> bool| changes.groups().iter().find(|it| is_wanted(it.op));
    let explain = |statement: String, verb: &str| {
        let planned = pool.query(&format!("EXPLAIN {statement} WHERE FALSE"));
        planned.map_err(|error| error.during(&format!("{verb} {}", table.name)))
    };

    if let Some(group) = has(|op| matches!(op, Op::Update { .. })) {
        let column = quote::name(&table.columns[group.columns[group.columns.len() - 1]].name);
        explain(format!("UPDATE {name} SET {column}={column}"), "update")?;
    }

    if has(|op| matches!(op, Op::Delete { .. })).is_some() {
        explain(format!("DELETE FROM {name}"), "delete from")?;
        foreign_keys::checks_for_deleting(pool, table, &references(pool, table)?)?;
    }
    Ok(())
}

pub(super) fn references(pool: &Pool, table: &Table) -> Result<Vec<Reference>> {
    let mut references = foreign_keys::references(pool, &table.name, &[])?;

    // The catalog may compare names without their case.
    references.retain(|it| it.key.parent == table.name);
    Ok(references)
}

/// The condition for the rows of these keys.
fn among_keys(table: &Table, rows: &Rows, key: usize) -> String {
    let qualifier = quote::table(&table.name);
    if let Some(condition) = select::among_keys_with_null(table, rows, &quote::WORDS) {
        return condition;
    }

    let columns: Vec<&Column> = rows.columns[..key]
        .iter()
        .map(|it| &table.columns[*it])
        .collect();
    let names: Vec<String> = columns
        .iter()
        .map(|column| format!("{qualifier}.{}", quote::name(&column.name)))
        .collect();

    let mut tuples = Vec::new();
    for row in 0..rows.len() {
        let cells = columns.iter().zip(rows.row(row));
        let literals: Vec<String> = cells
            .map(|(column, cell)| (quote::WORDS.literal)(&column.ty, cell.text))
            .collect();
        tuples.push(format!("({})", literals.join(",")));
    }
    format!("({}) IN ({})", names.join(","), tuples.join(","))
}

/// Deletes those of the rows that no other row references, and returns how many those were.
pub(super) fn delete(
    session: &mut Session,
    table: &Table,
    references: &[Reference],
    rows: &Rows,
    key: usize,
) -> Result<u64, Setback> {
    let name = quote::table(&table.name);
    let mut joins = String::new();
    let mut condition = among_keys(table, rows, key);

    for (index, reference) in references.iter().enumerate() {
        let alias = format!("rowferry_child{index}");
        let link = select::link(
            reference,
            &alias,
            table,
            &rows.columns[..key],
            &quote::WORDS,
            "<=>",
        );
        joins += &format!(
            " LEFT JOIN {} {alias} ON {link}",
            quote::table(&reference.child)
        );
        condition += &format!(
            " AND {alias}.{} IS NULL",
            quote::name(&reference.key.columns[0])
        );
    }

    let target = if joins.is_empty() { "" } else { &name };
    let sql = format!("DELETE {target} FROM {name}{joins} WHERE {condition}");
    Ok(sending::execute(session, &sql)?.affected)
}

/// As [`Server::referrer`](crate::server::Server::referrer).
pub(super) fn referrer(
    mut link: Link<'_>,
    table: &Table,
    references: &[Reference],
    rows: &Rows,
) -> Result<Option<String>> {
    let key = rows.op.key_width();
    let condition = among_keys(table, rows, key);

    for reference in references {
        let sql = select::referrers(
            reference,
            table,
            &rows.columns[..key],
            &condition,
            &quote::WORDS,
            "<=>",
        );
        let found = link.run(|session| session.query(&sql));
        let found = found.map_err(|error| error.during(&format!("read {}", reference.child)))?;

        let keys: Vec<&str> = found.iter().map(|row| row.at(0)).collect();
        if !keys.is_empty() {
            return Ok(Some(reference.describe(&keys)));
        }
    }
    Ok(None)
}

/// What a command has learnt of the ways to update on its server.
#[derive(Default)]
pub(super) struct Updater {
    lacks_temporary_tables: bool,
    can_stream: Option<bool>,
}

/// How many rows an UPDATE has found, whether or not it has changed them.
fn matched(done: &Done) -> u64 {
    // In every language, the first number of the reply's text is that of the matched rows.
    let mut numbers = done.info.split(|c: char| !c.is_ascii_digit());
    numbers
        .find_map(|digits| digits.parse().ok())
        .unwrap_or(done.affected)
}

impl Updater {
    /// Returns how many rows were found.
    pub(super) fn update(
        &mut self,
        pool: &Pool,
        session: &mut Session,
        to: Destination<'_>,
        rows: &Rows,
    ) -> Result<u64, Setback> {
        // Without an index, each single UPDATE would read the whole table.
        let is_indexed = to
            .table
            .has_index_within(&rows.columns[..rows.op.key_width()]);
        let least_joined = if is_indexed { JOINED_ROWS } else { 2 };
        if rows.count() < least_joined || self.lacks_temporary_tables {
            return update_singly(session, to, rows);
        }

        let temporary = temporary_table(to.table, rows);
        if let Err(error) = session.execute(&creation(to.table, &temporary, rows, is_indexed)) {
            if !error.is_reply() || error.may_pass() {
                return Err(setback(error));
            }
            self.lacks_temporary_tables = true;
            return update_singly(session, to, rows);
        }

        let updated = self
            .fill(pool, session, to, &temporary, rows)
            .and_then(|()| {
                sending::execute(session, &joined_update(to, &temporary, rows, is_indexed))
            });
        let drop = format!("DROP TEMPORARY TABLE {}", quote::table(&temporary.name));
        let dropped = session.execute(&drop);

        let done = updated?;
        dropped.map_err(setback)?;
        Ok(matched(&done))
    }

    fn fill(
        &mut self,
        pool: &Pool,
        session: &mut Session,
        to: Destination<'_>,
        temporary: &Table,
        rows: &Rows,
    ) -> Result<(), Setback> {
        let copies = Rows {
            op: Op::Insert,
            columns: (0..rows.columns.len()).collect(),
            cells: rows.cells.clone(),
        };

        let is_worth_it = match to.intent.form {
            Form::Values => false,
            Form::Bulk => true,
            Form::Auto => rows.count() >= STREAMED_ROWS,
        };
        let has_only_values = || {
            rows.cells
                .iter()
                .all(|it| matches!(it.kind, CellKind::Value | CellKind::Null))
        };
        let streams = is_worth_it
            && has_only_values()
            && *self
                .can_stream
                .get_or_insert_with(|| load_data::server_obstacle(pool).is_none());

        let form: Box<dyn FormWriter> = if streams {
            Box::new(LoadData::new(temporary, &[]))
        } else {
            Box::new(Values::new(temporary, &[]))
        };
        if sending::add_rows(session, &*form, temporary, &[], &copies)?
            .fallback
            .is_some()
        {
            self.can_stream = Some(false);
        }
        Ok(())
    }
}

/// A table with a column for each cell of the rows. A key's column may be among them twice.
fn temporary_table(table: &Table, rows: &Rows) -> Table {
    let mut columns = Vec::new();
    for (place, column) in rows.columns.iter().enumerate() {
        columns.push(Column {
            name: format!("c{place}"),
            ..table.columns[*column].clone()
        });
    }

    // A temporary table hides any other of its name.
    let mut name = TEMPORARY_TABLE.to_owned();
    if table.name.table.eq_ignore_ascii_case(&name) {
        name.push('2');
    }

    Table {
        name: table.name.sibling(&name),
        columns,
        model: table.model,
        keys: Vec::new(),
        foreign_keys: Vec::new(),
    }
}

/// If the target has no index on the key, the temporary table gets one.
fn creation(table: &Table, temporary: &Table, rows: &Rows, is_indexed: bool) -> String {
    let mut items = Vec::new();
    for (own, column) in temporary.columns.iter().zip(&rows.columns) {
        items.push(format!(
            "{} AS {}",
            quote::name(&table.columns[*column].name),
            own.name
        ));
    }

    let mut index = String::new();
    if !is_indexed {
        let key = &temporary.columns[..rows.op.key_width().min(INDEXED_COLUMNS)];
        let parts: Vec<String> = key.iter().map(index_part).collect();
        index = format!("(KEY ({})) ", parts.join(","));
    }

    format!(
        "CREATE TEMPORARY TABLE {} {index}SELECT {} FROM {} LIMIT 0",
        quote::table(&temporary.name),
        items.join(","),
        quote::table(&table.name)
    )
}

fn index_part(column: &Column) -> String {
    let length = match column.ty {
        Type::Text(text) => text.max,
        Type::Binary { max, .. } => max,
        _ => 0,
    };

    if length > INDEXED_CHARS {
        format!("{}({INDEXED_CHARS})", column.name)
    } else {
        column.name.clone()
    }
}

fn joined_update(to: Destination<'_>, temporary: &Table, rows: &Rows, is_indexed: bool) -> String {
    let mut pairs = Vec::new();
    for (own, column) in temporary.columns.iter().zip(&rows.columns) {
        pairs.push(format!(
            "t.{}=s.{}",
            quote::name(&to.table.columns[*column].name),
            own.name
        ));
    }
    let (key, assignments) = pairs.split_at(rows.op.key_width());

    let join = if is_indexed { "STRAIGHT_JOIN" } else { "JOIN" };
    let verb = format!("UPDATE {} s {join}", quote::table(&temporary.name));
    format!(
        "{}t ON {} SET {}",
        insert::head(&verb, &to.table.name, &to.intent.partitions),
        key.join(" AND "),
        assignments.join(",")
    )
}

fn update_singly(session: &mut Session, to: Destination<'_>, rows: &Rows) -> Result<u64, Setback> {
    if rows.len() == 1 {
        return Ok(matched(&sending::execute(
            session,
            &single_update(to, rows, 0),
        )?));
    }

    let mut found = 0;
    let mut stacked = String::new();
    for row in 0..rows.len() {
        stacked += &single_update(to, rows, row);
        if stacked.len() < STACKED_BYTES && row + 1 < rows.len() {
            stacked.push(';');
            continue;
        }

        for done in session.execute_each(&stacked).map_err(setback)? {
            // Only the last statement's warnings can be read, so the caller must send fewer rows.
            if done.warnings > 0 {
                return Err(Setback::refused("it warned of an update".into()));
            }
            found += matched(&done);
        }
        stacked.clear();
    }
    Ok(found)
}

fn single_update(to: Destination<'_>, rows: &Rows, row: usize) -> String {
    let mut tests = Vec::new();
    let mut assignments = Vec::new();

    for (place, cell) in rows.row(row).enumerate() {
        let column = &to.table.columns[rows.columns[place]];
        let mut pair = format!("{}=", quote::name(&column.name));
        if place < rows.op.key_width() {
            tests.push(pair + &(quote::WORDS.literal)(&column.ty, cell.text));
        } else {
            insert::write_cell(column, cell, &mut pair, &values::write_value);
            assignments.push(pair);
        }
    }

    format!(
        "{}SET {} WHERE {}",
        insert::head("UPDATE", &to.table.name, &to.intent.partitions),
        assignments.join(","),
        tests.join(" AND ")
    )
}
