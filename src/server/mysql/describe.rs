//! What only MySQL and MariaDB say of a table: its engine, and a few facts about its columns.

use super::evaluation;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::schema::{Column, TableName, Type, Zone};
use crate::server::catalog::Described;
use crate::server::wire::definition::Definition;
use crate::server::wire::{Lookup, Pool, Row};

/// From this version, MariaDB's TIMESTAMP reaches 2106.
const LONG_TIMESTAMP_VERSION: [u32; 2] = [11, 5];

pub(super) fn describe(pool: &Pool, name: &TableName) -> Result<Described> {
    let (name, definition) = match pool.look_up(name)? {
        Lookup::Table { name, definition } => (name, definition),
        Lookup::NoTable(other) => return Ok(other),
    };

    let refine = |column: &mut Column, row: Row<'_>| refine_column(pool, &definition, column, row);
    let table = match pool.table(name.clone(), &definition, "SHOW FULL COLUMNS FROM", refine) {
        Ok(table) => table,
        Err(why) => return Ok(Described::Other { name, why }),
    };

    let engine = &definition.engine;
    if can_roll_back(pool, engine) {
        return Ok(Described::Table(table));
    }
    let why = Error::usage(format!(
        "{name} uses the engine {engine}, which cannot roll back, so no load into it is safe; convert it with ALTER TABLE ... ENGINE=InnoDB"
    ));
    Ok(Described::Unsafe { table, why })
}

fn can_roll_back(pool: &Pool, engine: &str) -> bool {
    if engine.eq_ignore_ascii_case("innodb") {
        return true;
    }
    let Ok(engines) = pool.query("SHOW ENGINES") else {
        return false;
    };

    for listed in engines.iter() {
        // OceanBase names no engine in a table's definition, and has only one.
        let is_implied = engine.is_empty() && listed.get("Support") != "NO";
        let is_named = listed.get("Engine").eq_ignore_ascii_case(engine);
        if (is_named || is_implied) && listed.get("Transactions") == "YES" {
            return true;
        }
    }
    false
}

/// `row` is the column's row of SHOW FULL COLUMNS.
fn refine_column(pool: &Pool, definition: &Definition, column: &mut Column, row: Row<'_>) {
    column.invisible = row.get("Extra").contains("INVISIBLE");
    column.draws_numbers = row.get("Default").contains("nextval(");

    // DEFAULT would store 0 in an auto-increment column.
    if column.auto_increment {
        column.fill_keyword = "NULL".into();
    }

    // MariaDB's JSON is a text column with a check.
    if matches!(column.ty, Type::Text(_))
        && definition.column_has(&column.folded_name, "json_valid")
    {
        column.ty = Type::Json { verbatim: true };
    }

    if matches!(column.ty, Type::Text(_)) {
        column.looseness = evaluation::looseness(row.get("Collation"));
    }

    if let Type::DateTime {
        zone: Zone::Session { last_second },
        ..
    } = &mut column.ty
        && has_long_timestamps(pool)
    {
        *last_second = u32::MAX.into();
    }
}

fn has_long_timestamps(pool: &Pool) -> bool {
    let parts = pool.info.version.split('.').take(2);
    let version: Vec<u32> = parts.filter_map(|part| part.parse().ok()).collect();
    pool.dialect() == Dialect::MariaDb && version[..] >= LONG_TIMESTAMP_VERSION[..]
}
