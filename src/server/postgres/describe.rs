//! A table's columns and keys, from PostgreSQL's catalog.
//!
//! Catalog columns that 9.4 lacks are read through `to_json`, which gives NULL for them there.

use super::catalog::{self, RELATIONS, Relation, RelationKind, oid};
use super::pool::{Pool, TextRows};
use super::{evaluation, types};
use crate::encode::default_cell;
use crate::model::error::{Error, Result, suggestion};
use crate::model::schema::{Column, Fill, ForeignKey, Model, Table, TableName, Type, fold};
use crate::model::syntax::Syntax;
use crate::server::catalog::Described;
use crate::sql::lexer::{self, Class, Token};

/// A row for each column, as [`column`] reads it. Each step of the recursion leads from a domain to
/// its base type, or from an array to its element.
const COLUMNS: &str = "WITH RECURSIVE b(n, id, size, brackets, step) AS (SELECT attnum, atttypid, atttypmod, ''::text, 0 FROM pg_attribute WHERE attrelid = $table \
    UNION ALL SELECT n, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, CASE typtype WHEN 'd' THEN typtypmod ELSE size END, \
    CASE typtype WHEN 'd' THEN brackets ELSE brackets || '[]' END, step + 1 FROM b JOIN pg_type ON pg_type.oid = id \
    WHERE typtype = 'd' OR (typcategory = 'A' AND left(typname, 1) = '_')) \
    SELECT DISTINCT ON (a.attnum) a.attname, format_type(id, size) || brackets, (SELECT json_agg(enumlabel) FROM pg_enum WHERE enumtypid = id), \
    a.attnotnull OR t.typnotnull, pg_get_expr(d.adbin, d.adrelid), pg_get_serial_sequence($table::text, a.attname), \
    to_json(a)->>'attgenerated', a.attndims, t.typdefault IS NOT NULL, \
    (SELECT quote_ident(nspname) || '.' || quote_ident(collname) FROM pg_collation l JOIN pg_namespace s ON s.oid = collnamespace \
    WHERE l.oid = a.attcollation AND to_json(l)->>'collisdeterministic' = 'false') \
    FROM pg_attribute a JOIN b ON n = a.attnum JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum \
    WHERE a.attrelid = $table AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum, step DESC";

/// The columns of each unique key that has only plain ones, as a JSON list. The primary key is first.
const KEYS: &str = "SELECT (SELECT json_agg(a.attname ORDER BY k) FROM generate_series(0, coalesce((to_json(i)->>'indnkeyatts')::int, i.indnatts) - 1) k \
    JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[k]) FROM pg_index i \
    WHERE i.indrelid = $table AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND i.indexprs IS NULL \
    ORDER BY NOT i.indisprimary, i.indexrelid";

pub(super) fn describe(pool: &Pool, name: &TableName) -> Result<Described> {
    let Some(Relation { name, kind }) = catalog::find(pool, name)? else {
        return absence(pool, name);
    };

    Ok(match kind {
        RelationKind::Table => match read_table(pool, &name) {
            Ok(table) => Described::Table(table),
            Err(why) => Described::Other { name, why },
        },
        RelationKind::View => Described::View {
            why: not_a_table(&name),
            name,
        },
        RelationKind::Other => Described::Other {
            why: not_a_table(&name),
            name,
        },
    })
}

/// Says whether it is the table that is missing, or its whole schema.
fn absence(pool: &Pool, name: &TableName) -> Result<Described> {
    if let Some(schema) = &name.database
        && !catalog::has_schema(pool, schema)?
    {
        return Ok(Described::NoDatabase(Error::usage(format!(
            "there is no schema {schema}; check its name, or create it"
        ))));
    }

    let tables = catalog::tables(pool, name.database())?;
    let nearest = suggestion(&name.table, tables.iter().map(String::as_str));
    Ok(Described::NoTable(format!(
        "there is no table {name}{nearest}"
    )))
}

fn not_a_table(name: &TableName) -> Error {
    Error::usage(format!(
        "{name} is a view or a foreign table; load the table behind it"
    ))
}

/// Runs a query in which `$table` stands for the table's id.
fn ask_about(pool: &Pool, table: &TableName, sql: &str) -> Result<TextRows> {
    pool.ask(
        &sql.replace("$table", &oid(table)),
        &format!("read the definition of {table}"),
    )
}

fn read_table(pool: &Pool, name: &TableName) -> Result<Table> {
    let columns = ask_about(pool, name, COLUMNS)?;
    let mut table = Table {
        name: name.clone(),
        columns: columns
            .iter()
            .map(|row| column(row, &pool.encoding))
            .collect(),
        model: Model::Append,
        keys: Vec::new(),
        foreign_keys: Vec::new(),
    };
    table.check_names()?;

    let keys = ask_about(pool, name, KEYS)?;
    table.keys = keys.iter().filter_map(|row| key(&table, &row[0])).collect();
    table.foreign_keys = foreign_keys(pool, name)?;
    Ok(table)
}

fn key(table: &Table, names_as_json: &str) -> Option<Vec<usize>> {
    let names: Vec<String> = serde_json::from_str(names_as_json).ok()?;
    names
        .iter()
        .map(|name| table.column_named(&fold(name)))
        .collect()
}

/// The parents' columns are not read, since the server itself checks the keys.
fn foreign_keys(pool: &Pool, table: &TableName) -> Result<Vec<ForeignKey>> {
    let columns = "SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = k.conrelid AND attnum = ANY (k.conkey)";
    let sql = format!(
        "SELECT n.nspname, c.relname, ({columns})::text FROM {RELATIONS} \
         JOIN pg_constraint k ON k.confrelid = c.oid WHERE k.conrelid = $table"
    );

    let mut keys = Vec::new();
    for row in ask_about(pool, table, &sql)? {
        keys.push(ForeignKey {
            parent: TableName::qualified(&row[0], &row[1]),
            columns: serde_json::from_str(&row[2]).unwrap_or_default(),
            parent_columns: Vec::new(),
        });
    }
    Ok(keys)
}

fn column(row: &[String], encoding: &str) -> Column {
    let [
        name,
        declared,
        members,
        not_null,
        default,
        sequence,
        generated,
        dimensions,
        type_has_default,
        loose_collation,
    ] = row
    else {
        unreachable!("the query has these columns")
    };

    // The name of an array's type has one pair of brackets, however many dimensions it has.
    let mut ty = types::parse(declared, serde_json::from_str(members).ok());
    if ty.is_nested() {
        for _ in 1..dimensions.parse().unwrap_or(1) {
            ty = Type::Array(ty.into());
        }
    }

    let mut column = types::column(name, declared, ty, not_null != "t", encoding);
    column.auto_increment = !sequence.is_empty();
    column.generated = !generated.is_empty();
    column.draws_numbers = sequence.is_empty() && default.contains("nextval(");
    column.fill_keyword = "DEFAULT".into();
    if matches!(column.ty, Type::Text(_)) {
        column.looseness = evaluation::looseness(declared, loose_collation);
    }

    let has_default = !default.is_empty() || type_has_default == "t";
    if column.auto_increment {
        column.fill = Fill::Generated;
    } else if has_default {
        column.fill = fill_by_default(&column, default);
    }
    column
}

/// A default that the client cannot work out is left to the server.
fn fill_by_default(column: &Column, default: &str) -> Fill {
    if column.ty.is_nested() {
        return Fill::Generated;
    }
    let cell = constant(default).and_then(|text| default_cell(column, &text));
    cell.map_or(Fill::Generated, Fill::Default)
}

/// The value of a default that is one literal, with or without a cast.
fn constant(default: &str) -> Option<String> {
    let tokens = lexer::solid(&lexer::tokens(default, Syntax::Standard));
    if let [string, cast @ ..] = &tokens[..]
        && string.class == Class::Text
    {
        let is_only_cast = cast.iter().all(may_be_part_of_cast);
        return is_only_cast.then(|| string.value());
    }

    let is_bare_value = matches!(default, "true" | "false") || default.parse::<f64>().is_ok();
    is_bare_value.then(|| default.into())
}

fn may_be_part_of_cast(token: &Token<'_>) -> bool {
    token.class != Class::Symbol || token.is_any(&[":", "."])
}
