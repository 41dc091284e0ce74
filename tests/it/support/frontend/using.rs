//! The USING of a DELETE on StarRocks: a relation whose rows name those that are to go.

use std::collections::HashSet;

use super::condition::{Test, column_of};
use super::scan::{Purpose, Query};
use super::select::evaluate;
use super::session::Session;
use super::state::Name;
use super::syntax::{Expr, Parser};
use super::value::Value;
use super::wire::Refusal;

struct Relation {
    alias: String,
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
}

/// An item of a SELECT, and the name that follows it.
fn named_item(parser: &mut Parser) -> Result<(Expr, String), String> {
    Ok((parser.expr()?, parser.name()?))
}

impl Session {
    fn relation(&self, parser: &mut Parser) -> Result<Relation, Refusal> {
        if parser.eat("( select") {
            let (items, columns): (Vec<_>, Vec<_>) = parser.series(named_item)?.into_iter().unzip();
            parser.expect("from")?;
            let (rows, _) = self.packed_rows(&items, parser)?;
            parser.expect(")")?;
            return Ok(Relation {
                alias: parser.name()?,
                columns,
                rows,
            });
        }

        if parser.eat("( values") {
            let rows = parser.series(|parser| {
                parser.expect("(")?;
                parser.list(")", |parser| evaluate(parser.expr()?, self.caster()))
            })?;
            parser.expect(")")?;
            return Ok(Relation {
                alias: parser.name()?,
                columns: parser.names()?,
                rows,
            });
        }

        let table = self.table_name(parser)?;
        let columns = self.with_table(&table, "SELECT", false, |table| {
            table.shown_columns().map(|it| it.name.clone()).collect()
        })?;
        let alias = if parser.sees("where") {
            table.1.clone()
        } else {
            parser.name()?
        };
        let everything = Query {
            items: vec![Expr::Column("*".into())],
            table,
            ..Query::default()
        };
        let rows = self.values_of(&everything, Purpose::Insert)?;
        Ok(Relation {
            alias,
            columns,
            rows,
        })
    }

    /// Reads the relation and the WHERE, whose terms equate a column of the target with one of the
    /// relation, or one of the relation with a constant. The parser stands after the USING.
    pub(crate) fn joined_rows(&self, target: &Name, parser: &mut Parser) -> Result<Test, Refusal> {
        let table = self.with_table(target, "DELETE", false, |table| table.without_rows())?;
        let mut relation = self.relation(parser)?;
        if table.model != "PRIMARY" {
            return Err(self.analysis_error("Do not support `using` clause in non-primary table"));
        }
        self.with_table(target, "SELECT", false, |_| ())?;

        let of_relation = |name: String| {
            let place = relation
                .columns
                .iter()
                .position(|it| it.eq_ignore_ascii_case(&name));
            place.ok_or_else(|| self.analysis_error(format!("Column '{name}' cannot be resolved")))
        };
        let mut own_columns = Vec::new();
        let mut other_columns = Vec::new();
        parser.expect("where")?;
        loop {
            let owner = parser.name()?;
            parser.expect(".")?;
            let name = parser.name()?;
            parser.expect("=")?;

            if owner == relation.alias {
                let at = of_relation(name)?;
                let wanted = parser.scalar()?;
                relation.rows.retain(|row| row[at].text() == wanted);
            } else if owner == target.1 && parser.name()? == relation.alias && parser.eat(".") {
                own_columns.push(column_of(&name, &table).map_err(|it| self.analysis_error(it))?);
                other_columns.push(of_relation(parser.name()?)?);
            } else {
                return Err(self.analysis_error(format!("Column '{name}' cannot be resolved")));
            }
            if !parser.eat("and") {
                break;
            }
        }

        let texts = |row: &[Value], columns: &[usize]| -> Vec<String> {
            columns.iter().map(|at| row[*at].text()).collect()
        };
        let keys: HashSet<_> = relation
            .rows
            .iter()
            .map(|row| texts(row, &other_columns))
            .collect();
        Ok(Test::of(move |row| {
            keys.contains(&texts(row, &own_columns))
        }))
    }
}
