//! A table's real definition. No one statement gives all of it on any of the servers.

use super::{Server, reply};
use crate::connection::{Fault, Row, Rows};
use crate::dialect::Dialect;
use crate::error::{Error, Result, suggestion};
use crate::receipt::history::Partitions;
use crate::schema::{Column, Model, Replaces, Table, TableName, Type, Zone, fold};
use crate::sql::definition::{Definition, ForeignKey};
use crate::sql::{column_type, quote};

impl Server {
    /// The table's own spelling of its name, and its DDL; `None` if there is no such table.
    pub(crate) fn show_create(&self, name: &TableName) -> Result<Option<(TableName, Definition)>> {
        match self.query(&format!("SHOW CREATE TABLE {}", quote::table(name))) {
            Ok(rows) => Ok(Some((name.sibling(rows.first(0)), Definition::parse(rows.first(1))))),
            Err(fault) if reply::is_missing(&fault) => Ok(None),
            Err(fault) => Err(unreadable(name, fault)),
        }
    }

    /// The names of a database's tables, without its views.
    pub(crate) fn tables(&self, database: &str) -> Result<Vec<String>, Fault> {
        let rows = self.query(&format!("SHOW FULL TABLES FROM {}", quote::name(database)))?;
        Ok(rows
            .iter()
            .filter(|row| !row.at(1).contains("VIEW"))
            .map(|row| row.at(0).to_owned())
            .collect())
    }

    pub(crate) fn describe(&self, name: &TableName) -> Result<(Table, Vec<ForeignKey>)> {
        let Some((name, definition)) = self.show_create(name)? else {
            return Err(Error::usage(match self.tables(name.database()) {
                Err(fault) if reply::is_missing(&fault) => format!(
                    "there is no database {}; check its name, or create it",
                    name.database()
                ),
                tables => {
                    let nearest =
                        suggestion(&name.table, tables.iter().flatten().map(String::as_str));
                    format!(
                        "there is no table {name}{nearest}; name another with --table, or create it with --create"
                    )
                }
            }));
        };
        // On StarRocks, an INSERT into a view also blocks its label for hours.
        if definition.is_view {
            return Err(Error::usage(format!("{name} is a view; load the table behind it")));
        }
        self.check_engine(&name, &definition.engine)?;
        let verb = if self.dialect().has_labels() { "DESC" } else { "SHOW FULL COLUMNS FROM" };
        let rows = self
            .query(&format!("{verb} {}", quote::table(&name)))
            .map_err(|fault| unreadable(&name, fault))?;
        let listed = rows
            .iter()
            .filter(|row| !row.get("Field").starts_with("__generated_partition_column_"));
        let columns: Vec<Column> = listed.map(|row| self.column(row, &definition)).collect();
        let index = |name: &String| columns.iter().position(|column| column.folded_name == *name);
        let keys =
            definition.keys.iter().filter_map(|key| key.iter().map(index).collect()).collect();
        let is_itself = |parent: &TableName| {
            parent.table == name.table
                && parent.database.as_deref().is_none_or(|database| database == name.database())
        };
        let references_itself = definition.foreign_keys.iter().any(|key| is_itself(&key.parent));
        Ok((
            Table { columns, model: definition.model, keys, references_itself, name },
            definition.foreign_keys,
        ))
    }

    fn check_engine(&self, name: &TableName, engine: &str) -> Result<()> {
        let rolls_back = |engines: Rows| {
            engines.iter().any(|row| {
                row.get("Engine").eq_ignore_ascii_case(engine) && row.get("Transactions") == "YES"
            })
        };
        if self.dialect().has_labels() {
            if !engine.eq_ignore_ascii_case("olap") {
                return Err(Error::usage(format!(
                    "{name} is an external table, where labels do not protect a load"
                )));
            }
        } else if !engine.eq_ignore_ascii_case("innodb")
            && !self.query("SHOW ENGINES").is_ok_and(rolls_back)
        {
            return Err(Error::usage(format!(
                "{name} uses the engine {engine}, which cannot roll back, so no load into it is safe; convert it with ALTER TABLE ... ENGINE=InnoDB"
            )));
        }
        Ok(())
    }

    fn column(&self, row: Row<'_>, definition: &Definition) -> Column {
        let (dialect, name) = (self.dialect(), row.get("Field"));
        let has = |word: &str| definition.column_has(&fold(name), word);
        let ty = match column_type::parse(row.get("Type"), dialect, row.get("Collation")) {
            // MariaDB's JSON is a text column with a check.
            Type::Text(_) if has("json_valid") => Type::Json { verbatim: true },
            Type::Variant { .. } => {
                Type::Variant { parsed: self.query("SELECT parse_to_variant('{}')").is_ok() }
            }
            Type::DateTime { precision, zone: Zone::Session { .. } }
                if self.has_long_timestamps() =>
            {
                Type::DateTime { precision, zone: Zone::Session { last_second: u32::MAX.into() } }
            }
            ty => ty,
        };
        let mut column =
            Column::new(name, row.get("Type"), ty, row.get("Null").eq_ignore_ascii_case("yes"));
        (column.auto_increment, column.generated, column.invisible) =
            (has("auto_increment"), has("as"), row.get("Extra").contains("INVISIBLE"));
        column.replaces = match definition.model {
            Model::Aggregate if has("replace") => Replaces::Always,
            Model::Aggregate if has("replace_if_not_null") => Replaces::UnlessNull,
            _ => Replaces::Never,
        };
        // DEFAULT fails on a frontend's column that declares none, and on StarRocks's uuid().
        // On MySQL it would store 0 in an auto-increment column.
        column.fill = match (row.nullable("Default"), dialect) {
            _ if column.auto_increment => {
                Some(if dialect.has_labels() { "DEFAULT" } else { "NULL" })
            }
            (Some("uuid()"), Dialect::StarRocks) => Some("uuid()"),
            (Some("uuid_numeric()"), Dialect::StarRocks) => Some("uuid_numeric()"),
            (Some(_), _) => Some("DEFAULT"),
            (None, _) => column.fill,
        };
        column
    }

    /// From 11.5, MariaDB's TIMESTAMP reaches 2106.
    fn has_long_timestamps(&self) -> bool {
        let numbers: Vec<u32> =
            self.info.version.split('.').take(2).filter_map(|part| part.parse().ok()).collect();
        self.dialect() == Dialect::MariaDb && numbers[..] >= [11, 5][..]
    }

    /// The partition ids, and whether any partition was ever written to. MySQL has no such ids.
    pub(crate) fn partitions(&self, table: &TableName) -> Result<Option<(Partitions, bool)>> {
        if !self.dialect().has_labels() {
            return Ok(None);
        }
        match self.query(&format!("SHOW PARTITIONS FROM {}", quote::table(table))) {
            Ok(rows) => {
                let ids = rows.iter().map(|row| {
                    (row.get("PartitionName").to_owned(), row.get("PartitionId").to_owned())
                });
                Ok(Some((ids.collect(), rows.iter().any(|row| row.get("VisibleVersion") != "1"))))
            }
            Err(fault) if reply::is_denied(&fault) => Ok(None),
            Err(fault) => Err(fault.during(&format!("list the partitions of {table}"))),
        }
    }
}

fn unreadable(name: &TableName, fault: Fault) -> Error {
    let action = format!("read the definition of {name}");
    match reply::is_denied(&fault) {
        true => Error::server(
            action,
            format!(
                "{fault}; check the name, and grant this account INSERT on the table (LOAD_PRIV on Doris)"
            ),
        ),
        false => fault.during(&action),
    }
}
