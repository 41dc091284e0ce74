//! A column of a simulated table, and how its definition is read.

use super::syntax::{Expr, Parsed, Parser};
use super::value::Type;

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) nullable: bool,
    pub(crate) default: Option<String>,
    pub(crate) auto_increment: bool,
    /// It has `ON UPDATE CURRENT_TIMESTAMP`.
    pub(crate) is_set_on_update: bool,
    /// The expression of a generated column.
    pub(crate) formula: Option<Expr>,
    pub(crate) aggregate: Option<String>,
    pub(crate) comment: String,
}

pub(crate) const SEQUENCE: &str = "__DORIS_SEQUENCE_COL__";
pub(crate) const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";

impl Column {
    pub(crate) fn new(name: String, ty: Type) -> Self {
        Self {
            name,
            ty,
            nullable: true,
            default: None,
            auto_increment: false,
            is_set_on_update: false,
            formula: None,
            aggregate: None,
            comment: String::new(),
        }
    }

    pub(crate) fn is_hidden(&self) -> bool {
        self.name == SEQUENCE
    }

    pub(crate) fn is_generated(&self) -> bool {
        self.formula.is_some()
    }
}

const AGGREGATES: [&str; 8] = [
    "SUM",
    "MAX",
    "MIN",
    "REPLACE",
    "REPLACE_IF_NOT_NULL",
    "BITMAP_UNION",
    "HLL_UNION",
    "PERCENTILE_UNION",
];

pub(crate) fn column(parser: &mut Parser) -> Parsed<Column> {
    let mut column = Column::new(parser.name()?, parser.column_type()?);
    while !parser.sees(",") && !parser.sees(")") {
        if parser.eat("not null") {
            column.nullable = false;
        } else if parser.eat("auto_increment") {
            column.auto_increment = true;
            if parser.is_doris && parser.eat("(") {
                parser.list(")", Parser::scalar)?;
            }
        } else if parser.eat("default") {
            column.default = default(parser)?;
        } else if parser.is_doris && parser.eat("on update current_timestamp") {
            column.is_set_on_update = true;
        } else if parser.eat("as") || parser.eat("generated always as") {
            column.formula = Some(formula(parser)?);
        } else if parser.eat("comment") {
            column.comment = parser.scalar()?;
        } else if !parser.eat("null") {
            let aggregate = AGGREGATES.iter().find(|word| parser.eat(word));
            column.aggregate = Some(aggregate.ok_or("a column option")?.to_string());
        }
    }
    Ok(column)
}

fn default(parser: &mut Parser) -> Parsed<Option<String>> {
    if parser.eat("null") {
        return Ok(None);
    }
    if parser.eat("( uuid ( ) )") {
        return Ok(Some("uuid()".into()));
    }

    let text = parser.scalar()?;
    if !parser.eat("(") {
        return Ok(Some(text));
    }
    Ok(Some(format!(
        "{text}({})",
        parser.list(")", Parser::scalar)?.concat()
    )))
}

/// Doris wants the expression in parentheses.
fn formula(parser: &mut Parser) -> Parsed<Expr> {
    if !parser.is_doris {
        return parser.expr();
    }
    parser.expect("(")?;
    let formula = parser.expr()?;
    parser.expect(")")?;
    Ok(formula)
}
