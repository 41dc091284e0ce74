//! Reading a table's rows back, within bounds.

use mysql::Value;

use super::{Fault, Session, insert, quote};
use crate::check::bounds::{Bound, Bounds, Limit};
use crate::error::Result;
use crate::record::{Field, Fields, Halt, Sink};
use crate::schema::{Table, Type};

/// In a comparison a quoted number may pass through a double, so exact ones go bare.
/// `double` spells the others.
fn bound(table: &Table, bound: &Bound, double: fn(&str) -> String) -> String {
    let column = &table.columns[bound.column];
    let name = quote::name(&column.name);
    let literal = |cell: &String| match &column.ty {
        Type::Float { .. } => double(cell),
        ty if ty.is_number() => cell.clone(),
        ty => {
            let mut literal = String::new();
            insert::write_value(ty, cell, &mut literal);
            literal
        }
    };
    let test = match &bound.limit {
        Limit::Among(cells) if cells.is_empty() => return format!("({name} IS NULL)"),
        Limit::Among(cells) => {
            format!("IN ({})", cells.iter().map(literal).collect::<Vec<_>>().join(","))
        }
        Limit::Between(least, most) => format!("BETWEEN {} AND {}", literal(least), literal(most)),
    };
    if bound.or_null {
        format!("({name} {test} OR {name} IS NULL)")
    } else {
        format!("({name} {test})")
    }
}

pub(crate) fn among_paths(table: &Table, column: usize, paths: &[String]) -> String {
    let paths: Vec<String> = paths.iter().map(|path| quote::string(path)).collect();
    format!("{} IN ({})", quote::name(&table.columns[column].name), paths.join(","))
}

pub(crate) fn statement(
    list: &str,
    table: &Table,
    bounds: &Bounds,
    double: fn(&str) -> String,
) -> String {
    let select = format!("SELECT {list} FROM {}", quote::table(&table.name));
    let all: Vec<String> = bounds.columns.iter().map(|it| bound(table, it, double)).collect();
    match (all.join(" AND "), &bounds.or_paths) {
        (all, _) if all.is_empty() => select,
        (all, None) => format!("{select} WHERE {all}"),
        (all, Some((column, paths))) => {
            format!("{select} WHERE {all} OR {}", among_paths(table, *column, paths))
        }
    }
}

/// Pushes the result's rows into the sink. A fault before the first row is the outer error, since
/// the statement can then be repeated.
pub(crate) fn scan(
    session: &mut Session,
    sql: &str,
    sink: &mut Sink<'_>,
) -> Result<Result<()>, Fault> {
    let (mut fields, mut rows, mut halt) = (Fields::default(), 0, None);
    let streamed = session.stream(sql, &mut |values| {
        fields.clear();
        for value in values {
            match value {
                Value::Bytes(bytes) => fields.push_bytes(bytes),
                _ => fields.push(Field::NULL),
            }
        }
        rows += 1;
        halt = sink(&fields.record(rows)).err();
        halt.is_none()
    });
    match (streamed, halt) {
        (_, Some(Halt::Failed(error))) => Ok(Err(*error)),
        (Err(fault), _) if rows > 0 => Ok(Err(fault.during("read the table's rows"))),
        (streamed, _) => streamed.map(Ok),
    }
}
