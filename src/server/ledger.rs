//! The table of receipts on MySQL and MariaDB, and the lock that lets one load at a time use it.

use xxhash_rust::xxh3::xxh3_128;

use super::{Pooled, Server, reply};
use crate::connection::Fault;
use crate::error::{Error, Result};
use crate::receipt::history::{Entry, History};
use crate::receipt::label::Label;
use crate::schema::TableName;
use crate::sql::quote;

pub(crate) const LEDGER: &str = "rowferry_labels";
const DDL: &str = include_str!("../../sql/ledger.sql");
const FORMAT: &str = "1";

/// Held for as long as its connection is open.
pub(crate) struct Lock(Pooled);

impl Drop for Lock {
    fn drop(&mut self) {
        if self.0.query("DO RELEASE_ALL_LOCKS()").is_err() {
            self.0.discard();
        }
    }
}

fn unusable(table: &TableName, fault: Fault) -> Error {
    let ledger = table.sibling(LEDGER);
    match reply::is_denied(&fault) {
        true => Error::server(
            format!("keep receipts in {ledger}"),
            format!(
                "{fault}; have it created from rowferry's sql/ledger.sql, with SELECT and INSERT on it granted to this account"
            ),
        ),
        false => fault.during(&format!("keep receipts in {ledger}")),
    }
}

/// The statement that records these receipts, each with its load's name.
pub(crate) fn insert<'a>(
    table: &TableName,
    receipts: impl IntoIterator<Item = (&'a Label, &'a str)>,
) -> String {
    let target = quote::string(&table.table);
    let row = |(label, name): (&Label, &str)| {
        format!("({target},'{label}',{FORMAT},{})", quote::string(name))
    };
    let rows: Vec<String> = receipts.into_iter().map(row).collect();
    format!(
        "INSERT INTO {} (target,label,format,name) VALUES {}",
        quote::table(&table.sibling(LEDGER)),
        rows.join(",")
    )
}

impl Server {
    /// Two loads with different batch sizes would not meet on any ledger row.
    pub(crate) fn lock_table(&self, table: &TableName) -> Result<Option<Lock>> {
        let sql = format!(
            "SELECT GET_LOCK('rowferry_{:032x}', 0)",
            xxh3_128(table.to_string().as_bytes())
        );
        let mut patience = self.patience();
        loop {
            let answer = self
                .session()
                .and_then(|mut session| Ok((session.query(&sql)?.first(0) == "1", session)));
            let reason = match answer {
                Ok((true, session)) => return Ok(Some(Lock(session))),
                Ok((false, _)) => "another rowferry is loading this table".to_owned(),
                // Galera has no such locks. Equal batches still meet on their ledger rows.
                Err(fault) if fault.code() == Some(1235) => return Ok(None),
                Err(fault) if reply::may_pass(&fault) => fault.to_string(),
                Err(fault) => return Err(fault.during(&format!("lock {table}"))),
            };
            if !patience.wait(&reason)? {
                return Err(Error::server(format!("lock {table}"), reason));
            }
        }
    }

    /// `None` if there is no ledger yet. A locking read waits for a commit in flight, and sees it.
    pub(crate) fn read_ledger(&self, table: &TableName, locking: bool) -> Result<Option<History>> {
        let (ledger, target) = (quote::table(&table.sibling(LEDGER)), quote::string(&table.table));
        let lock = if locking { " LOCK IN SHARE MODE" } else { "" };
        let rows = match self.query(&format!(
            "SELECT label, format, name FROM {ledger} WHERE target = {target}{lock}"
        )) {
            Err(fault) if reply::is_missing(&fault) => return Ok(None),
            rows => rows.map_err(|fault| unusable(table, fault))?,
        };
        let mut history = History::default();
        for row in rows.iter() {
            let label = row.at(0).parse::<Label>().ok().filter(|_| row.at(1) == FORMAT);
            let label = label.ok_or_else(|| {
                Error::server(
                    format!("read {ledger}"),
                    "it has rows from a newer release of rowferry",
                )
            })?;
            history.load_mut(&label.load).name.get_or_insert_with(|| row.at(2).to_owned());
            history.apply(Entry::Loaded { receipts: vec![(label, 1)] });
        }
        Ok(Some(history))
    }

    pub(crate) fn create_ledger(&self, table: &TableName) -> Result<()> {
        let ddl = DDL.replace(LEDGER, &quote::table(&table.sibling(LEDGER)));
        self.query(&ddl).map(drop).map_err(|fault| unusable(table, fault))
    }

    /// Records receipts that no transaction of ours carries. Those that are there already stay.
    pub(crate) fn add_to_ledger<'a>(
        &self,
        table: &TableName,
        receipts: impl IntoIterator<Item = (&'a Label, &'a str)>,
    ) -> Result<()> {
        let sql = insert(table, receipts).replacen("INSERT", "INSERT IGNORE", 1);
        self.query(&sql).map(drop).map_err(|fault| unusable(table, fault))
    }
}
