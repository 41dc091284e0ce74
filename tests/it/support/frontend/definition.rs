//! Reads CREATE TABLE.

use super::column::{SEQUENCE, column};
use super::syntax::{Parsed, Parser};
use super::table::Table;
use super::value::Type;

#[derive(Clone, Debug, Default)]
pub(crate) struct Distribution {
    /// Empty if rows go to random buckets.
    pub(crate) hashed: Vec<String>,
    /// `None` leaves the number to the server.
    pub(crate) buckets: Option<usize>,
}

impl Distribution {
    pub(crate) fn parse(parser: &mut Parser) -> Parsed<Self> {
        let hashed = if parser.eat("distributed by hash") {
            parser.names()?
        } else {
            Vec::new()
        };
        parser.eat("distributed by random");

        let mut buckets = None;
        if parser.eat("buckets") {
            buckets = parser.scalar()?.parse().ok();
        }
        Ok(Self { hashed, buckets })
    }
}

impl Table {
    /// Reads a CREATE TABLE from its opening parenthesis. The inner error is the frontend's.
    pub(crate) fn parse(parser: &mut Parser, name: &str) -> Parsed<Result<Self, String>> {
        parser.expect("(")?;
        let mut table = Self {
            columns: parser.list(")", column)?,
            ..Self::default()
        };
        parser.eat("engine = olap");
        let mut key = Vec::new();
        if let Some(model) = ["DUPLICATE", "UNIQUE", "PRIMARY", "AGGREGATE"]
            .iter()
            .find(|model| parser.eat(&format!("{model} key")))
        {
            (table.model, key) = (model.to_string(), parser.names()?);
        }
        if parser.is_doris && parser.eat("cluster by") {
            table.sorted_by = parser.names()?;
        }
        if parser.eat("comment") {
            table.comment = parser.scalar()?;
        }
        table.parse_partitioning(parser, name)?;
        table.distribution = Distribution::parse(parser)?;
        if !parser.is_doris && parser.eat("order by") {
            table.sorted_by = parser.names()?;
        }
        table.properties = parser.properties()?;
        parser.end()?;
        if key.is_empty()
            && table
                .property("enable_duplicate_without_keys_by_default")
                .is_none()
        {
            table.model = "DUPLICATE".into();
            key = table
                .columns
                .iter()
                .take(3)
                .enumerate()
                .take_while(|(at, column)| *at == 0 || column.ty.can_be_key())
                .map(|(_, column)| column.name.clone())
                .collect();
        }
        table.key_len = key.len();
        if let Some(ty) = table.property("function_column.sequence_type") {
            let mut hidden = Parser::new(&format!("{SEQUENCE} {ty},"), true)?;
            table.columns.push(column(&mut hidden)?);
        }
        Ok(table.validate(&key, parser.is_doris).map(|()| table))
    }

    fn validate(&self, key: &[String], is_doris: bool) -> Result<(), String> {
        let is_primary = self.model == "PRIMARY";
        for (name, column) in key.iter().zip(&self.columns) {
            if !name.eq_ignore_ascii_case(&column.name) {
                return Err("Key columns should be a ordered prefix of the schema".into());
            }
            if !column.ty.can_be_key()
                || (is_primary
                    && (is_doris || column.nullable || matches!(column.ty, Type::Decimal(..))))
            {
                return Err(format!("Invalid data type of key column '{name}'"));
            }
        }
        match self
            .columns
            .iter()
            .find(|column| is_doris && column.ty == Type::Array(Type::Other("json").into()))
        {
            Some(column) => Err(format!(
                "ARRAY unsupported sub-type: json in {}",
                column.name
            )),
            None => Ok(()),
        }
    }
}
