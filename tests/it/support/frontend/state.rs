//! All that a simulated cluster remembers: tables, accounts and transactions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use super::table::{Partition, Table};
use super::value::{Type, Value};

/// A database and a table.
pub(crate) type Name = (String, String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Prepare,
    Committed,
    Visible,
    Aborted,
}

/// Rows on their way into the partitions that the table had when they were planned.
pub(crate) struct Write {
    pub(crate) table: Name,
    pub(crate) partition_ids: Vec<u64>,
    pub(crate) rows: Vec<Vec<Value>>,
    pub(crate) listed: Vec<usize>,
    pub(crate) overwrite: bool,
}

pub(crate) struct Transaction {
    pub(crate) id: u64,
    pub(crate) database: String,
    pub(crate) label: String,
    pub(crate) status: Status,
    /// Whether SHOW LOAD has a row for it.
    pub(crate) has_job: bool,
    pub(crate) timeout: u64,
    /// How long it took to finish, in whole seconds.
    pub(crate) seconds: u64,
    pub(crate) unpublished: Option<(Instant, Write)>,
}

#[derive(Default)]
pub(crate) struct Account {
    pub(crate) password: String,
    /// A privilege, a database, and a table or `*`.
    pub(crate) grants: Vec<(String, Name)>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) databases: BTreeSet<String>,
    pub(crate) tables: BTreeMap<Name, Table>,
    pub(crate) accounts: HashMap<String, Account>,
    pub(crate) transactions: Vec<Transaction>,
    /// Variables that new sessions inherit.
    pub(crate) globals: HashMap<String, String>,
    /// Why rows were filtered, by transaction.
    pub(crate) tracking_logs: HashMap<u64, String>,
    pub(crate) backends_down: bool,
    /// Beside the one that every cluster has.
    pub(crate) more_backends: usize,
    /// The backends are alive, and have not yet reported their disks.
    pub(crate) disks_unreported: bool,
    /// Every statement about labels is denied.
    pub(crate) hides_labels: bool,
    /// A faulty backend stores the second number in place of the first.
    pub(crate) changes: Option<(&'static str, &'static str)>,
    /// What a faulty backend makes of a value of packed rows.
    pub(crate) miscast: Option<fn(&Type, &Value) -> Option<Value>>,
    /// How many INSERTs had packed rows, and how many tokens all statements had.
    pub(crate) packed_inserts: usize,
    pub(crate) tokens: usize,
    /// The table of each INSERT so far, and its length.
    pub(crate) inserts: Vec<(String, usize)>,
    /// How many connections are open.
    pub(crate) connections: usize,
    last_id: u64,
}

impl State {
    pub(crate) fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Gives a table new, empty partitions.
    pub(crate) fn renew(&mut self, name: &Name) {
        let first_id = self.last_id + 1;
        let table = self.tables.get_mut(name).unwrap();
        table.keep_only(|_| false);
        for (partition, id) in table.partitions.iter_mut().zip(first_id..) {
            (partition.id, partition.version, self.last_id) = (id, 1, id);
        }
    }

    pub(crate) fn transaction(&mut self, id: u64) -> Option<&mut Transaction> {
        self.transactions.iter_mut().rfind(|transaction| transaction.id == id)
    }

    pub(crate) fn apply(&mut self, mut write: Write) {
        if let Some((given, stored)) = self.changes {
            let cells = write.rows.iter_mut().flatten();
            cells
                .filter(|cell| cell.text() == given)
                .for_each(|cell| *cell = Value::Number(stored.into()));
        }
        let id = self.next_id();
        let is_same = |table: &Table| {
            write
                .partition_ids
                .iter()
                .all(|id| table.partitions.iter().any(|partition| partition.id == *id))
        };
        // Rows for partitions that have since been replaced are lost, and the commit stands.
        if !self.tables.get(&write.table).is_some_and(is_same) {
            return;
        }
        if write.overwrite {
            self.renew(&write.table);
        }
        let table = self.tables.get_mut(&write.table).unwrap();
        if table.auto_partitioned && table.partitions.is_empty() {
            table.partitions.push(Partition { name: "p_auto".into(), id, version: 1, below: None });
        }
        table.partitions.iter_mut().for_each(|partition| partition.version += 1);
        table.store(write.rows, &write.listed);
    }

    pub(crate) fn publish_due(&mut self) {
        for index in 0..self.transactions.len() {
            if let Some((_, write)) =
                self.transactions[index].unpublished.take_if(|(due, _)| *due <= Instant::now())
            {
                self.transactions[index].status = Status::Visible;
                self.apply(write);
            }
        }
    }

    /// Forgets all finished transactions but the newest few, as the cleaner does.
    pub(crate) fn forget_labels(&mut self, keep: usize) {
        let is_finished = |transaction: &Transaction| {
            matches!(transaction.status, Status::Visible | Status::Aborted)
        };
        let mut excess = self
            .transactions
            .iter()
            .filter(|transaction| is_finished(transaction))
            .count()
            .saturating_sub(keep);
        self.transactions.retain(|transaction| {
            let goes = excess > 0 && is_finished(transaction);
            excess -= usize::from(goes);
            !goes
        });
    }
}
