//! Expressions over a table's rows, with SQL's three truth values.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::cast::{Caster, decimal};
use super::select::evaluate;
use super::syntax::Expr;
use super::table::Table;
use super::value::Value;

/// Works out an expression for a row.
pub(crate) type Formula = Box<dyn Fn(&[Value]) -> Value + Send + Sync>;

/// Conditions that must all be true of a row.
pub(crate) struct Test(Vec<Formula>);

impl Test {
    pub(crate) fn new(conditions: &[Expr], table: &Table, caster: Caster) -> Result<Self, String> {
        compile_all(conditions, table, caster).map(Self)
    }

    pub(crate) fn of(holds: impl Fn(&[Value]) -> bool + Send + Sync + 'static) -> Self {
        Self(vec![Box::new(move |row| Value::Boolean(holds(row)))])
    }

    pub(crate) fn holds(&self, row: &[Value]) -> bool {
        self.0
            .iter()
            .all(|condition| truth(&condition(row)) == Some(true))
    }
}

/// Values are compared as numbers if one of them is a number, and otherwise as text.
pub(crate) fn order(a: &Value, b: &Value) -> Ordering {
    if (matches!(a, Value::Number(_)) || matches!(b, Value::Number(_)))
        && let (Some(a), Some(b)) = (decimal(&a.text()), decimal(&b.text()))
    {
        return a.cmp(&b);
    }
    a.text().cmp(&b.text())
}

fn truth(value: &Value) -> Option<bool> {
    match value {
        Value::Null => None,
        Value::Boolean(truth) => Some(*truth),
        other => Some(other.text() != "0"),
    }
}

fn from_truth(truth: Option<bool>) -> Value {
    truth.map_or(Value::Null, Value::Boolean)
}

/// AND and OR. `decisive` is the truth value that settles the result alone.
fn join(decisive: bool, left: Option<bool>, right: Option<bool>) -> Option<bool> {
    if left == Some(decisive) || right == Some(decisive) {
        Some(decisive)
    } else {
        left.and(right)
    }
}

fn compare(operator: &str, left: &Value, right: &Value) -> Option<bool> {
    if *left == Value::Null || *right == Value::Null {
        return None;
    }
    let order = order(left, right);
    Some(match operator {
        "=" => order.is_eq(),
        "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        _ => order.is_ge(),
    })
}

fn is_like(text: &[char], pattern: &[char]) -> bool {
    match pattern {
        [] => text.is_empty(),
        ['%', rest @ ..] => (0..=text.len()).any(|skipped| is_like(&text[skipped..], rest)),
        ['_', rest @ ..] => !text.is_empty() && is_like(&text[1..], rest),
        ['\\', wanted, rest @ ..] | [wanted, rest @ ..] => {
            text.first() == Some(wanted) && is_like(&text[1..], rest)
        }
    }
}

fn like(text: &Value, pattern: &Value) -> Option<bool> {
    let chars =
        |value: &Value| (*value != Value::Null).then(|| Vec::from_iter(value.text().chars()));
    Some(is_like(&chars(text)?, &chars(pattern)?))
}

pub(crate) fn column_of(name: &str, table: &Table) -> Result<usize, String> {
    table
        .position(name)
        .ok_or(format!("Unknown column '{name}'"))
}

fn compile_all(exprs: &[Expr], table: &Table, caster: Caster) -> Result<Vec<Formula>, String> {
    exprs
        .iter()
        .map(|expr| compile(expr, table, caster))
        .collect()
}

/// A constant that is compared with a column takes that column's type, if it can.
fn constant_for(left: &Expr, expr: &Expr, table: &Table, caster: Caster) -> Result<Value, String> {
    let mut value = evaluate(expr.clone(), caster)?;
    let Expr::Column(name) = left else {
        return Ok(value);
    };

    // The result of a cast is exact, unlike a bare number.
    if matches!(expr, Expr::Cast(..)) {
        value = value.as_literal();
    }
    let ty = &table.columns[column_of(name, table)?].ty;
    Ok(caster.cast(value.clone(), ty).unwrap_or(value))
}

fn comparison(
    operator: &'static str,
    [left, right]: [&Expr; 2],
    table: &Table,
    caster: Caster,
) -> Result<Formula, String> {
    let of_left = compile(left, table, caster)?;
    if right.columns().is_empty() {
        let value = constant_for(left, right, table, caster)?;
        return Ok(Box::new(move |row| {
            from_truth(compare(operator, &of_left(row), &value))
        }));
    }
    let of_right = compile(right, table, caster)?;
    Ok(Box::new(move |row| {
        from_truth(compare(operator, &of_left(row), &of_right(row)))
    }))
}

fn membership(operands: &[Expr], table: &Table, caster: Caster) -> Result<Formula, String> {
    let left = compile(&operands[0], table, caster)?;
    let mut set = HashSet::new();
    for item in &operands[1..] {
        set.insert(constant_for(&operands[0], item, table, caster)?);
    }

    let otherwise = if set.contains(&Value::Null) {
        None
    } else {
        Some(false)
    };
    Ok(Box::new(move |row| match left(row) {
        Value::Null => Value::Null,
        value if set.contains(&value) => Value::Boolean(true),
        _ => from_truth(otherwise),
    }))
}

fn case(parts: &[Formula], row: &[Value]) -> Value {
    for branch in parts.chunks_exact(2) {
        if truth(&branch[0](row)) == Some(true) {
            return branch[1](row);
        }
    }
    parts[parts.len() - 1](row)
}

/// A function, cast or sum. `rebuild` makes the expression again from its operands' values.
fn computation(
    parts: Vec<Formula>,
    rebuild: impl Fn(Vec<Expr>) -> Expr + Send + Sync + 'static,
    caster: Caster,
) -> Result<Formula, String> {
    // An unknown function is refused even if the table has no rows.
    evaluate(
        rebuild(vec![Expr::Literal(Value::Null); parts.len()]),
        caster,
    )?;

    Ok(Box::new(move |row| {
        let operands = parts.iter().map(|part| Expr::Literal(part(row))).collect();
        evaluate(rebuild(operands), caster).unwrap_or(Value::Null)
    }))
}

fn operation(
    operator: &'static str,
    operands: &[Expr],
    table: &Table,
    caster: Caster,
) -> Result<Formula, String> {
    match operator {
        "in" => return membership(operands, table, caster),
        "=" | "!=" | "<" | "<=" | ">" | ">=" => {
            return comparison(operator, [&operands[0], &operands[1]], table, caster);
        }
        "between" => {
            let from = comparison(">=", [&operands[0], &operands[1]], table, caster)?;
            let to = comparison("<=", [&operands[0], &operands[2]], table, caster)?;
            return Ok(Box::new(move |row| {
                from_truth(join(false, truth(&from(row)), truth(&to(row))))
            }));
        }
        _ => {}
    }

    let parts = compile_all(operands, table, caster)?;
    Ok(match operator {
        "and" | "or" => Box::new(move |row| {
            from_truth(join(
                operator == "or",
                truth(&parts[0](row)),
                truth(&parts[1](row)),
            ))
        }),
        "not" => Box::new(move |row| from_truth(truth(&parts[0](row)).map(|truth| !truth))),
        "is null" => Box::new(move |row| Value::Boolean(parts[0](row) == Value::Null)),
        "like" => Box::new(move |row| from_truth(like(&parts[0](row), &parts[1](row)))),
        "case" => Box::new(move |row| case(&parts, row)),
        _ => computation(
            parts,
            move |operands| Expr::Operator(operator, operands),
            caster,
        )?,
    })
}

/// The error names a function or column that does not exist.
pub(crate) fn compile(expr: &Expr, table: &Table, caster: Caster) -> Result<Formula, String> {
    match expr {
        Expr::Column(name) => {
            let at = column_of(name, table)?;
            Ok(Box::new(move |row| row[at].clone()))
        }
        Expr::Operator(operator, operands) => operation(operator, operands, table, caster),
        Expr::Call(name, arguments) => {
            let name = name.clone();
            let parts = compile_all(arguments, table, caster)?;
            computation(
                parts,
                move |arguments| Expr::Call(name.clone(), arguments),
                caster,
            )
        }
        Expr::Cast(inner, ty) => {
            let ty = ty.clone();
            let parts = vec![compile(inner, table, caster)?];
            computation(
                parts,
                move |mut inner| Expr::Cast(inner.remove(0).into(), ty.clone()),
                caster,
            )
        }
        Expr::Literal(_) | Expr::Default => {
            let value = evaluate(expr.clone(), caster)?;
            Ok(Box::new(move |_| value.clone()))
        }
    }
}
