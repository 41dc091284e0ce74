//! Expressions, and SELECT and DELETE over one table.

use std::collections::HashSet;

use super::cast::{Caster, decimal};
use super::syntax::Expr;
use super::table::Table;
use super::value::{Type, Value};
use super::wire::Answer;

pub(crate) fn now() -> Value {
    Value::Text(jiff::Timestamp::now().strftime("%F %T").to_string())
}

/// The error is the name of a function or column that does not exist.
pub(crate) fn evaluate(expr: Expr, caster: Caster) -> Result<Value, String> {
    let all = |exprs: Vec<Expr>| {
        exprs.into_iter().map(|expr| evaluate(expr, caster)).collect::<Result<Vec<_>, _>>()
    };
    Ok(match expr {
        Expr::Literal(value) => value,
        Expr::Cast(inner, ty) => match (evaluate(*inner, caster)?, &ty) {
            (Value::Boolean(truth), Type::Other("json")) => Value::Json(truth.to_string()),
            (value, _) => caster.cast(value, &ty).unwrap_or(Value::Null),
        },
        Expr::Operator(operator, operands) => match (
            operator,
            &all(operands)?.iter().map(|value| decimal(&value.text())).collect::<Vec<_>>()[..],
        ) {
            ("+", [Some(a), Some(b)]) => Value::Number((a + b).to_plain_string()),
            ("*", [Some(a), Some(b)]) => Value::Number((a * b).to_plain_string()),
            _ => Value::Null,
        },
        Expr::Call(name, arguments) => match (name.as_str(), all(arguments)?) {
            ("array", items) => Value::Array(items),
            ("row" | "struct", values) => Value::Row(values),
            ("map", flat) => {
                Value::Map(flat.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect())
            }
            ("current_timestamp" | "now", _) => now(),
            ("hll_empty" | "bitmap_empty", _) => Value::Sketch(String::new()),
            ("uuid", _) => Value::Text(format!("{:032x}", fastrand::u128(..))),
            ("concat" | "upper", values) if values.contains(&Value::Null) => Value::Null,
            ("concat", values) => Value::Text(values.iter().map(Value::text).collect()),
            ("upper", values) => Value::Text(values[0].text().to_uppercase()),
            ("to_bitmap" | "hll_hash" | "percentile_hash", values) => {
                Value::Sketch(values[0].text())
            }
            ("parse_json", mut values) if !caster.is_doris => {
                caster.cast(values.remove(0), &Type::Other("json")).unwrap_or(Value::Null)
            }
            _ if caster.is_doris => return Err(format!("Can not found function '{name}'")),
            _ => return Err(format!("No matching function with signature: {name}")),
        },
        Expr::Column(name) if name.eq_ignore_ascii_case("current_timestamp") => now(),
        Expr::Column(name) => return Err(format!("Unknown column '{name}'")),
        Expr::Default => return Err("DEFAULT inside an expression".into()),
    })
}

type Test = Box<dyn Fn(&[Value]) -> bool>;

fn column_of(expr: &Expr, table: &Table) -> Result<usize, String> {
    let Expr::Column(name) = expr else { return Err(format!("Unsupported expression {expr:?}")) };
    table.position(name).ok_or(format!("Unknown column '{name}'"))
}

pub(crate) fn compile(condition: Expr, table: &Table, caster: Caster) -> Result<Test, String> {
    let Expr::Operator(operator, mut operands) = condition else {
        return Err(format!("Unsupported condition {condition:?}"));
    };
    if let "and" | "or" = operator {
        let (right, left) = (
            compile(operands.remove(1), table, caster)?,
            compile(operands.remove(0), table, caster)?,
        );
        return Ok(if operator == "and" {
            Box::new(move |row| left(row) && right(row))
        } else {
            Box::new(move |row| left(row) || right(row))
        });
    }
    let column = column_of(&operands.remove(0), table)?;
    let literal = |expr| {
        // The result of a cast is exact, unlike a bare number.
        let is_cast = matches!(expr, Expr::Cast(..));
        evaluate(expr, caster)
            .map(|value| if is_cast { value.as_literal() } else { value })
            .map(|value| caster.cast(value, &table.columns[column].ty).unwrap_or(Value::Null))
    };
    let values = operands.into_iter().map(literal).collect::<Result<Vec<_>, _>>()?;
    let order = move |a: &Value, b: &Value| match (a, b) {
        (Value::Number(a), Value::Number(b)) => decimal(a).cmp(&decimal(b)),
        _ => a.text().cmp(&b.text()),
    };
    Ok(match operator {
        "is null" => Box::new(move |row| row[column] == Value::Null),
        "=" => Box::new(move |row| row[column] != Value::Null && row[column] == values[0]),
        "between" => Box::new(move |row| {
            row[column] != Value::Null
                && order(&row[column], &values[0]).is_ge()
                && order(&row[column], &values[1]).is_le()
        }),
        "in" => {
            let set: HashSet<Value> =
                values.into_iter().filter(|value| *value != Value::Null).collect();
            Box::new(move |row| set.contains(&row[column]))
        }
        _ => Box::new(move |row| {
            let order = order(&row[column], &values[0]);
            let holds = (operator.contains(['<', '!']) && order.is_lt())
                || (operator.contains(['>', '!']) && order.is_gt());
            row[column] != Value::Null
                && (holds || (matches!(operator, "<=" | ">=") && order.is_eq()))
        }),
    })
}

pub(crate) fn select(
    items: Vec<Expr>,
    table: &Table,
    condition: Option<Expr>,
    limit: usize,
    caster: Caster,
) -> Result<Answer, String> {
    let test = condition.map(|condition| compile(condition, table, caster)).transpose()?;
    let rows: Vec<&Vec<Value>> = table
        .rows
        .iter()
        .filter(|row| test.as_ref().is_none_or(|test| test(row)))
        .take(limit)
        .collect();
    let of_table = |at: usize| (table.columns[at].name.clone(), at, table.columns[at].ty.clone());
    let selected = |item: &Expr| match item {
        Expr::Cast(inner, ty) => column_of(inner, table).map(|at| (of_table(at).0, at, ty.clone())),
        _ => column_of(item, table).map(of_table),
    };
    let columns: Vec<(String, usize, Type)> = match &items[..] {
        [Expr::Call(name, _)] if name == "count" => {
            return Ok(Answer::table(
                if caster.is_doris { "COUNT(*)" } else { "count(*)" },
                vec![vec![Some(rows.len().to_string())]],
            ));
        }
        [Expr::Call(name, of)] if name == "max" => {
            let at = column_of(&of[0], table)?;
            let shown = rows.iter().filter_map(|row| row[at].show(&table.columns[at].ty));
            let shown = shown.map(|bytes| String::from_utf8(bytes).unwrap());
            return Ok(Answer::table(
                "max",
                vec![vec![shown.max_by_key(|it| (decimal(it), it.clone()))]],
            ));
        }
        [Expr::Literal(constant)] => {
            return Ok(Answer::table("1", vec![vec![Some(constant.text())]; rows.len()]));
        }
        [Expr::Column(all)] if all == "*" => {
            (0..table.shown_columns().count()).map(of_table).collect()
        }
        _ => items.iter().map(selected).collect::<Result<_, _>>()?,
    };
    // The one cast that is simulated is that of a list to JSON, which prints as the list does.
    let cells = |row: &&Vec<Value>| {
        columns.iter().map(|(_, at, _)| row[*at].show(&table.columns[*at].ty)).collect()
    };
    Ok(Answer::Rows {
        columns: columns
            .iter()
            .map(|(name, _, ty)| (name.clone(), ty.on_the_wire(caster.is_doris)))
            .collect(),
        rows: rows.iter().map(cells).collect(),
    })
}
