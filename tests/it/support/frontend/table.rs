//! A simulated table: its definition, how it describes itself, and how it merges rows.

use std::collections::HashMap;

use super::cast::decimal;
use super::syntax::{Parsed, Parser, Token};
use super::value::{Spelling, Type, Value};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) ty: Type,
    pub(crate) nullable: bool,
    pub(crate) default: Option<String>,
    pub(crate) auto_increment: bool,
    pub(crate) generated: bool,
    aggregate: Option<String>,
}

const SEQUENCE: &str = "__DORIS_SEQUENCE_COL__";

impl Column {
    pub(crate) fn is_hidden(&self) -> bool {
        self.name == SEQUENCE
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) name: String,
    pub(crate) id: u64,
    pub(crate) version: u64,
    pub(crate) below: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub(crate) is_view: bool,
    pub(crate) columns: Vec<Column>,
    /// DUPLICATE, UNIQUE, PRIMARY or AGGREGATE; empty for a keyless table.
    pub(crate) model: String,
    pub(crate) key_len: usize,
    pub(crate) properties: Vec<(String, String)>,
    pub(crate) partition_column: Option<usize>,
    pub(crate) auto_partitioned: bool,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) rows: Vec<Vec<Value>>,
    by_key: HashMap<Vec<Value>, usize>,
    last_id: u64,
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
    let (name, ty) = (parser.name()?, parser.column_type()?);
    let mut column = Column {
        name,
        ty,
        nullable: true,
        default: None,
        auto_increment: false,
        generated: false,
        aggregate: None,
    };
    while !parser.sees(",") && !parser.sees(")") {
        if parser.eat("not null") {
            column.nullable = false;
        } else if parser.eat("auto_increment") {
            column.auto_increment = true;
        } else if parser.eat("default ( uuid ( ) )") {
            column.default = Some("uuid()".into());
        } else if parser.eat("default") {
            let default = parser.scalar()?;
            column.default = Some(if parser.eat("(") {
                format!("{default}({})", parser.list(")", Parser::scalar)?.concat())
            } else {
                default
            });
        } else if parser.eat("as") || parser.eat("generated always as") {
            column.generated = parser.expr().is_ok();
        } else if parser.eat("comment") {
            parser.scalar()?;
        } else if !parser.eat("null") {
            column.aggregate = Some(
                AGGREGATES
                    .iter()
                    .find(|word| parser.eat(word))
                    .ok_or("a column option")?
                    .to_string(),
            );
        }
    }
    Ok(column)
}

pub(crate) fn partition(parser: &mut Parser) -> Parsed<Partition> {
    let name = parser.expect("partition").and_then(|()| parser.name())?;
    parser.expect("values less than (")?;
    Ok(Partition { name, id: 0, version: 1, below: parser.list(")", Parser::scalar)?.pop() })
}

impl Table {
    /// Reads a CREATE TABLE from its opening parenthesis. The inner error is the frontend's.
    pub(crate) fn parse(parser: &mut Parser, name: &str) -> Parsed<Result<Self, String>> {
        parser.expect("(")?;
        let mut table = Self { columns: parser.list(")", column)?, ..Self::default() };
        parser.eat("engine = olap");
        let mut key = Vec::new();
        if let Some(model) = ["DUPLICATE", "UNIQUE", "PRIMARY", "AGGREGATE"]
            .iter()
            .find(|model| parser.eat(&format!("{model} key")))
        {
            (table.model, key) = (model.to_string(), parser.names()?);
        }
        if parser.eat("auto partition by") || parser.eat("partition by date_trunc") {
            table.auto_partitioned = true;
            while parser.len() > 0 && !parser.sees("distributed") && !parser.sees("properties") {
                parser.next()?;
            }
        } else if parser.eat("partition by range") {
            table.partition_column = table.position(&parser.names()?[0]);
            table.partitions = parser.expect("(").and_then(|()| parser.list(")", partition))?;
        } else {
            table.partitions.push(Partition { name: name.into(), id: 0, version: 1, below: None });
        }
        if parser.eat("distributed by hash") {
            parser.names()?;
        }
        parser.eat("distributed by random");
        if parser.eat("buckets") {
            parser.scalar()?;
        }
        if parser.eat("properties (") {
            table.properties = parser.list(")", |parser| {
                match (parser.next()?, parser.next()?, parser.next()?) {
                    (Token::Text(key), Token::Sign("="), Token::Text(value)) => Ok((key, value)),
                    other => Err(format!("{other:?} where a property belongs")),
                }
            })?;
        }
        parser.end()?;
        if key.is_empty() && table.property("enable_duplicate_without_keys_by_default").is_none() {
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
            Some(column) => Err(format!("ARRAY unsupported sub-type: json in {}", column.name)),
            None => Ok(()),
        }
    }

    pub(crate) fn without_rows(&self) -> Self {
        let (columns, model, properties, partitions) = (
            self.columns.clone(),
            self.model.clone(),
            self.properties.clone(),
            self.partitions.clone(),
        );
        Self {
            columns,
            model,
            properties,
            partitions,
            rows: Vec::new(),
            by_key: HashMap::new(),
            last_id: 0,
            ..*self
        }
    }

    pub(crate) fn add_columns(&mut self, columns: Vec<Column>) {
        self.columns.extend(columns);
        self.rows.iter_mut().for_each(|row| row.resize(self.columns.len(), Value::Null));
    }

    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        self.properties.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The column whose greatest value wins a key.
    pub(crate) fn sequence(&self) -> Option<usize> {
        self.position(self.property("function_column.sequence_col").unwrap_or(SEQUENCE))
    }

    pub(crate) fn shown_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.is_hidden())
    }

    pub(crate) fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.to_lowercase() == name.to_lowercase())
    }

    pub(crate) fn partition_of(&self, row: &[Value]) -> Option<&Partition> {
        let Some(column) = self.partition_column else { return self.partitions.first() };
        let text = row[column].text();
        self.partitions.iter().find(|partition| {
            partition.below.as_ref().is_some_and(|bound| {
                decimal(&text).zip(decimal(bound)).map_or(text < *bound, |(a, b)| a < b)
            })
        })
    }

    pub(crate) fn keep_only(&mut self, keep: impl FnMut(&Vec<Value>) -> bool) {
        self.rows.retain(keep);
        self.by_key = self
            .rows
            .iter()
            .enumerate()
            .map(|(index, row)| (row[..self.key_len].to_vec(), index))
            .collect();
    }

    /// `listed` are the statement's columns: on a primary key table, the others keep their values.
    pub(crate) fn store(&mut self, rows: Vec<Vec<Value>>, listed: &[usize]) {
        if matches!(self.model.as_str(), "DUPLICATE" | "") {
            return self.rows.extend(rows);
        }
        let sequence = self.sequence();
        // No winner is defined within one statement, so here the first row wins.
        for row in rows.into_iter().rev() {
            let index = *self.by_key.entry(row[..self.key_len].to_vec()).or_insert(self.rows.len());
            let Some(held) = self.rows.get_mut(index) else {
                self.rows.push(row);
                continue;
            };
            let number = |value: &Value| decimal(&value.text());
            if sequence.is_some_and(|column| number(&row[column]) < number(&held[column])) {
                continue;
            }
            for (at, new) in row
                .into_iter()
                .enumerate()
                .filter(|(at, _)| self.model != "PRIMARY" || listed.contains(at))
            {
                held[at] = match (
                    self.columns[at].aggregate.as_deref(),
                    number(&held[at]),
                    number(&new),
                ) {
                    (None | Some("REPLACE"), ..) => new,
                    _ if new == Value::Null => continue,
                    (Some("SUM"), Some(a), Some(b)) => Value::Number((a + b).to_plain_string()),
                    (Some("MAX"), Some(a), Some(b)) if a > b => continue,
                    (Some("MIN"), Some(a), Some(b)) if a < b => continue,
                    _ => new,
                };
            }
        }
    }

    pub(crate) fn describe(&self, is_doris: bool) -> Vec<Vec<Option<String>>> {
        let row = |(at, column): (usize, &Column)| {
            let is_key = at < self.key_len;
            let merges_on_read = self.model == "UNIQUE"
                && (!is_doris
                    || self.property("enable_unique_key_merge_on_write") == Some("false"));
            let merge = column.aggregate.as_deref().unwrap_or(if merges_on_read {
                "REPLACE"
            } else {
                "NONE"
            });
            let extra = match is_doris {
                true => [
                    (!is_key && !self.is_view, merge),
                    (column.auto_increment, "AUTO_INCREMENT"),
                    (column.generated, "STORED GENERATED"),
                ]
                .to_vec(),
                false => vec![(
                    matches!(column.default.as_deref(), Some("uuid()" | "CURRENT_TIMESTAMP")),
                    "DEFAULT_GENERATED",
                )],
            };
            let is_sketch = matches!(column.ty, Type::Other("bitmap" | "hll"));
            let null = if column.nullable && !(is_sketch && is_doris) { "Yes" } else { "No" };
            vec![
                Some(column.name.clone()),
                Some(column.ty.spell(
                    if is_doris { Spelling::Doris } else { Spelling::StarRocksDesc },
                    false,
                )),
                Some(if is_doris { null.into() } else { null.to_uppercase() }),
                Some(is_key.to_string()),
                column.default.clone().or(is_sketch.then(|| "\0".into())),
                Some(
                    extra
                        .into_iter()
                        .filter(|(applies, _)| *applies)
                        .map(|(_, word)| word)
                        .collect::<Vec<_>>()
                        .join(","),
                ),
            ]
        };
        self.shown_columns().enumerate().map(row).collect()
    }

    pub(crate) fn show_create(&self, name: &str, is_doris: bool) -> String {
        if self.is_view {
            return format!("CREATE VIEW `{name}` (`id`) AS SELECT 1");
        }
        let line = |column: &Column| {
            let default = column.default.as_deref().map(|default| match default {
                "uuid()" => "DEFAULT (uuid())".to_owned(),
                now if now.starts_with("CURRENT_TIMESTAMP") => format!("DEFAULT {now}"),
                text if is_doris => format!("DEFAULT \"{text}\""),
                text => format!("DEFAULT {text:?}"),
            });
            let words = [
                Some(column.ty.spell(
                    if is_doris { Spelling::Doris } else { Spelling::StarRocksWide },
                    false,
                )),
                column.aggregate.clone(),
                (column.generated && is_doris).then(|| "AS ((1))".into()),
                Some(if column.nullable { "NULL" } else { "NOT NULL" }.into()),
                column
                    .auto_increment
                    .then(|| if is_doris { "AUTO_INCREMENT(1)" } else { "AUTO_INCREMENT" }.into()),
                default,
                (column.generated && !is_doris).then(|| "AS 1".into()),
                (!is_doris).then(|| "COMMENT \"\"".into()),
            ];
            format!(
                "  `{}` {}",
                column.name.replace('`', "``"),
                words.into_iter().flatten().collect::<Vec<_>>().join(" ")
            )
        };
        let key: Vec<String> = self.columns[..self.key_len]
            .iter()
            .map(|column| format!("`{}`", column.name))
            .collect();
        let key = if key.is_empty() {
            String::new()
        } else {
            format!("{} KEY({})\n", self.model, key.join(", "))
        };
        let properties: Vec<String> =
            self.properties.iter().map(|(key, value)| format!("{key:?} = {value:?}")).collect();
        let columns: Vec<String> = self.shown_columns().map(line).collect();
        format!(
            "CREATE TABLE `{name}` (\n{}\n) ENGINE=OLAP\n{key}DISTRIBUTED BY RANDOM\nPROPERTIES (\n{}\n);",
            columns.join(",\n"),
            properties.join(",\n")
        )
    }
}
