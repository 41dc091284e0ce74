//! The INSERT statements that carry the rows.

use super::quote;
use crate::dialect::Dialect;
use crate::options::OnDuplicate;
use crate::schema::TableName;

/// All of an INSERT but its label and its rows.
#[derive(Clone, Debug)]
pub(crate) struct Insert<'a> {
    pub(crate) dialect: Dialect,
    pub(crate) table: &'a TableName,
    pub(crate) partitions: &'a [String],
    pub(crate) columns: Vec<&'a str>,
    /// Replace the table's contents (Doris and StarRocks).
    pub(crate) overwrite: bool,
    pub(crate) on_duplicate: OnDuplicate,
}

impl Insert<'_> {
    /// Doris takes the clauses only in this order: partitions, label, columns.
    fn start(&self, label: Option<&str>) -> String {
        let verb = match (self.overwrite, self.dialect) {
            (false, _) => "INTO",
            (true, Dialect::Doris) => "OVERWRITE TABLE",
            (true, _) => "OVERWRITE",
        };
        let mut sql = format!("INSERT {verb} {} ", quote::table(self.table));
        if !self.partitions.is_empty() {
            sql += &format!("PARTITION ({}) ", quote::names(self.partitions));
        }
        if let Some(label) = label.filter(|_| self.dialect.has_labels()) {
            sql += &format!("WITH LABEL {} ", quote::name(label));
        }
        sql + &format!("({}) ", quote::names(&self.columns))
    }

    /// What comes before the rows.
    pub(crate) fn head(&self, label: &str) -> String {
        self.start(Some(label)) + "VALUES "
    }

    /// What comes after the rows. INSERT IGNORE would also turn errors into changed values.
    pub(crate) fn tail(&self) -> String {
        let names = self.columns.iter().map(|column| quote::name(column));
        let assignments: Vec<String> = match self.on_duplicate {
            OnDuplicate::Error => return String::new(),
            OnDuplicate::Update => names.map(|name| format!("{name}=VALUES({name})")).collect(),
            OnDuplicate::Skip => names.take(1).map(|name| format!("{name}={name}")).collect(),
        };
        format!(" ON DUPLICATE KEY UPDATE {}", assignments.join(","))
    }

    /// Moves every row of a staging table in one transaction.
    pub(crate) fn select_from(&self, label: &str, staging: &TableName) -> String {
        let columns = quote::names(&self.columns);
        format!("{}SELECT {columns} FROM {}", self.start(Some(label)), quote::table(staging))
    }

    /// Has the server check privileges, partitions and expressions without writing.
    pub(crate) fn rehearsal(&self, row: &str) -> String {
        format!("EXPLAIN {}VALUES {row}", self.start(None))
    }
}
