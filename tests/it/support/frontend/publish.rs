//! What a commit does to a table, and when readers get to see it.

use std::time::{Duration, Instant};

use super::condition::Test;
use super::partition::Partition;
use super::state::{Name, State, Status};
use super::table::Load;
use super::value::Value;

pub(crate) enum Action {
    Store(Load),
    Overwrite(Load),
    Remove(Test),
}

/// One statement's change to a table.
pub(crate) struct Write {
    pub(crate) table: Name,
    /// The partitions that the table had when the statement was planned.
    pub(crate) partition_ids: Vec<u64>,
    /// The names of the partitions that get a new version.
    pub(crate) touched: Vec<String>,
    pub(crate) action: Action,
}

impl Write {
    /// Versions are counted by partition, so nothing waits for partitions that were replaced.
    fn waits_for(&self, earlier: &Self) -> bool {
        self.table == earlier.table
            && self
                .partition_ids
                .iter()
                .any(|id| earlier.partition_ids.contains(id))
    }
}

/// A transaction that is committed and cannot be read yet.
pub(crate) struct Commit {
    id: u64,
    due: Instant,
    writes: Vec<Write>,
}

impl Commit {
    fn waits_for(&self, earlier: &Self) -> bool {
        self.writes
            .iter()
            .any(|write| earlier.writes.iter().any(|other| write.waits_for(other)))
    }
}

impl State {
    /// Commits a transaction, which is published after `delay` and after those before it.
    pub(crate) fn commit(&mut self, id: u64, writes: Vec<Write>, delay: Duration) {
        let mut kept = Vec::new();
        for mut write in writes {
            // Rows for partitions that have since been replaced are lost, and the commit stands.
            if self.has_partitions_of(&write) {
                self.make_partitions(&mut write);
                kept.push(write);
            }
        }

        if let Some(transaction) = self.transaction(id) {
            transaction.status = Status::Committed;
        }
        self.unpublished.push(Commit {
            id,
            due: Instant::now() + delay,
            writes: kept,
        });
        self.publish_due();
    }

    pub(crate) fn has_partitions_of(&self, write: &Write) -> bool {
        self.tables.get(&write.table).is_some_and(|table| {
            let ids = table.partition_ids();
            write.partition_ids.iter().all(|id| ids.contains(id))
        })
    }

    /// An overwrite swaps its partitions in without waiting for their rows to be published.
    fn make_partitions(&mut self, write: &mut Write) {
        if matches!(write.action, Action::Overwrite(_)) {
            self.renew(&write.table);
        }

        let id = self.next_id();
        let table = self.tables.get_mut(&write.table).unwrap();
        if table.auto_partitioning.is_some() && table.partitions.is_empty() {
            table.partitions.push(Partition {
                id,
                ..Partition::unbounded("p_auto")
            });
            write.touched.push("p_auto".into());
        }
        write.partition_ids = table.partition_ids();
    }

    pub(crate) fn publish_due(&mut self) {
        let now = Instant::now();
        for commit in std::mem::take(&mut self.unpublished) {
            if commit.due > now
                || self
                    .unpublished
                    .iter()
                    .any(|earlier| commit.waits_for(earlier))
            {
                self.unpublished.push(commit);
                continue;
            }

            if let Some(transaction) = self.transaction(commit.id) {
                transaction.status = Status::Visible;
            }
            for write in commit.writes {
                self.apply(write);
            }
        }
    }

    /// Ends every slow publish now.
    pub(crate) fn publish_all(&mut self) {
        for commit in &mut self.unpublished {
            commit.due = Instant::now();
        }
        self.publish_due();
    }

    pub(crate) fn is_unpublished(&self, id: u64) -> bool {
        self.unpublished.iter().any(|commit| commit.id == id)
    }

    /// The version that a partition will have once all that is committed has been published.
    pub(crate) fn committed_version(&self, partition: &Partition) -> u64 {
        let writes = self.unpublished.iter().flat_map(|commit| &commit.writes);
        let pending = writes.filter(|write| {
            write.partition_ids.contains(&partition.id) && write.touched.contains(&partition.name)
        });
        partition.version + pending.count() as u64
    }

    fn apply(&mut self, write: Write) {
        if !self.has_partitions_of(&write) {
            return;
        }

        let table = self.tables.get_mut(&write.table).unwrap();
        for partition in &mut table.partitions {
            if write.touched.contains(&partition.name) {
                partition.version += 1;
            }
        }

        match write.action {
            Action::Remove(test) => table.delete(|row| test.holds(row)),
            Action::Store(mut load) | Action::Overwrite(mut load) => {
                if let Some((given, stored)) = self.changes {
                    for cell in load
                        .rows
                        .iter_mut()
                        .flatten()
                        .filter(|cell| cell.text() == given)
                    {
                        *cell = Value::Number(stored.into());
                    }
                }
                table.store(load);
            }
        }
    }
}
