//! The fake as a server with transactions, and with a lock that can be lost.

use std::collections::BTreeMap;

use super::life::Passage;
use super::server::LOST_CONNECTION;
use super::{FakeServer, MemoryTable, Row, World};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::progress::Backoff;
use crate::model::record::Sink;
use crate::model::schema::{Table, TableName};
use crate::receipts::history::History;
use crate::receipts::label::Base36;
use crate::server::Server;
use crate::server::batch::{Applied, CommitError, Destination, Removal};
use crate::server::ledger::rows::{self, StoredRow};
use crate::server::ledger::{
    Cause, Control, Freshness, Inspection, LOST_LOCK, LedgerServer, Setback, Shipment, Started,
    Via, Void, Work,
};
use crate::server::reader::{ReadError, Select};

/// The ledger's rows, by label.
pub(crate) type LedgerRows = BTreeMap<String, rows::Row>;

/// A copy of the table and of the ledger, which takes their place when it commits.
pub(crate) struct Draft {
    table: MemoryTable,
    ledger: LedgerRows,
}

impl Draft {
    fn of(world: &World) -> Self {
        let ledger = world
            .ledger
            .clone()
            .expect("the ledger is made before the first write");
        Self {
            table: world.table.clone(),
            ledger,
        }
    }

    fn add_missing(&mut self, rows: &[rows::Row]) {
        for row in rows {
            self.ledger
                .entry(row.label.clone())
                .or_insert_with(|| row.clone());
        }
    }

    fn publish(self, world: &mut World) {
        world.table = self.table;
        world.ledger = Some(self.ledger);
    }
}

/// Whether a label matches [`rows::pattern_of`] this stamp.
fn has_stamp(label: &str, stamp: u64) -> bool {
    let stamp = Base36(stamp).to_string();
    label.split('_').any(|word| word.get(1..) == Some(&stamp))
}

fn lost_reply() -> Setback {
    let cause = Cause::Passing(LOST_CONNECTION.into());
    Setback::new(cause, CommitError::Failed(LOST_CONNECTION.into())).in_doubt()
}

impl FakeServer<'_> {
    /// Makes a change in the transaction. Without one, the change commits by itself.
    fn change(
        &self,
        transaction: Option<&mut Draft>,
        change: impl FnOnce(&mut Draft),
    ) -> Result<()> {
        if let Some(draft) = transaction {
            self.life.pass_moment()?;
            change(draft);
            return Ok(());
        }

        self.write(|world| {
            let mut draft = Draft::of(world);
            change(&mut draft);
            draft.publish(world);
        })
    }
}

impl LedgerServer for FakeServer<'_> {
    /// The run's life knows whether the lock is still held.
    type Lock = ();
    type Transaction = Draft;

    fn backoff(&self) -> Backoff<'_> {
        self.hooks.backoff(self.features().timeout)
    }

    fn lock(&self, _: &[TableName]) -> Result<()> {
        self.life.pass_moment()?;
        self.life.take_lock();
        Ok(())
    }

    fn read_ledger(&self, _: &TableName, blank: &History, _: Freshness) -> Result<Option<History>> {
        let world = self.ask()?;
        let Some(ledger) = &world.ledger else {
            return Ok(None);
        };

        let mut history = blank.clone();
        for row in ledger.values() {
            let format = row.format.to_string();
            let stored = StoredRow {
                label: &row.label,
                format: &format,
                name: &row.name,
                written_at: "1",
            };
            stored
                .add_to(&mut history)
                .expect("this release can read its own rows");
        }
        Ok(Some(history))
    }

    fn create_ledger(&self, _: &TableName) -> Result<()> {
        self.write(|world| {
            world.ledger.get_or_insert_default();
        })
    }

    fn begin(&self, _: &(), _: Work<'_>) -> Result<Started<Draft>, Setback> {
        let world = self.ask()?;
        if !self.life.holds_lock() {
            return Err(Setback::lost_lock());
        }
        Ok(Started {
            transaction: Draft::of(&world),
            warning: None,
        })
    }

    fn inspect(&self, via: Via<'_, Self>, _: &Table) -> Result<Option<Inspection>> {
        let world = self.ask()?;
        let look = match via.transaction {
            Some(draft) => draft.table.look(),
            None if self.life.holds_lock() => world.table.look(),
            None => return Ok(None),
        };
        Ok(Some(Inspection {
            look,
            upsert_warning: None,
        }))
    }

    fn read_within(
        &self,
        draft: &mut Draft,
        _: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        self.life.pass_moment()?;
        Ok(draft.table.read(select, sink)?)
    }

    fn record(&self, via: Via<'_, Self>, _: &TableName, rows: &[rows::Row]) -> Result<()> {
        self.change(via.transaction, |draft| draft.add_missing(rows))
    }

    fn remove(
        &self,
        via: Via<'_, Self>,
        _: Destination<'_>,
        removal: Removal<'_>,
    ) -> Result<Option<String>> {
        if via.transaction.is_none() && !self.life.holds_lock() {
            return Err(Error::server("clear the table", LOST_LOCK));
        }
        self.change(via.transaction, |draft| draft.table.remove(removal))?;
        Ok(None)
    }

    fn send(&self, _: &(), draft: &mut Draft, shipment: Shipment<'_>) -> Result<Applied, Setback> {
        self.life.pass_moment()?;
        if shipment
            .receipts
            .iter()
            .any(|row| draft.ledger.contains_key(&row.label))
        {
            let error = CommitError::Failed("the ledger has this label".into());
            return Err(Setback::new(Cause::Recorded, error));
        }

        draft.add_missing(shipment.receipts);

        let rows = Row::all_of(&shipment.batch.rows);
        let is_stored = |row: &&Row| {
            draft.table.is_keyed && draft.table.rows.iter().any(|stored| stored.id == row.id)
        };
        let matched = rows.iter().filter(is_stored).count() as u64;

        match shipment.batch.rows.op {
            Op::Insert if matched > 0 => {
                return Err(Setback::refused("a key is there already".into()));
            }
            Op::Insert => draft.table.insert(&rows),
            Op::Update { .. } if matched == rows.len() as u64 => draft.table.insert(&rows),
            Op::Update { .. } => {}
            Op::InsertNew | Op::Delete { .. } => unreachable!("no history skips or deletes by key"),
        }
        Ok(Applied {
            matched,
            ..Applied::default()
        })
    }

    /// A statement that is refused has changed nothing here, so there is nothing to undo.
    fn control(&self, _: &mut Draft, _: Control) -> Result<(), Setback> {
        Ok(self.life.pass_moment()?)
    }

    fn commit(&self, _: &(), draft: Draft) -> Result<(), Setback> {
        let passage = self.life.next_commit();
        self.write(|world| {
            if !self.life.holds_lock() {
                return Err(Setback::lost_lock());
            }
            if passage != Passage::RequestLost {
                draft.publish(world);
            }
            if passage == Passage::Answered {
                Ok(())
            } else {
                Err(lost_reply())
            }
        })?
    }

    fn prune(&self, _: &(), voids: &[Void<'_>]) {
        if !self.life.holds_lock() {
            return;
        }
        for void in voids {
            // The contract lets this fail without a word.
            _ = self.change(None, |draft| {
                draft.ledger.retain(|label, _| has_stamp(label, void.stamp))
            });
        }
    }
}
