//! A transaction of MySQL or MariaDB, from its BEGIN to its fence and its COMMIT.

use super::foreign_keys::Checks;
use super::leftovers::{self, Leftovers};
use super::lock::TableLock;
use super::reply::setback;
use crate::model::schema::TableName;
use crate::server::error::ServerError;
use crate::server::ledger::Setback;
use crate::server::wire::{Pool, Pooled};

/// It rolls back when it is dropped, unless it was committed.
pub(super) struct Transaction {
    pub(super) session: Pooled,
    /// Where it notes that its rollback was incomplete.
    pub(super) leftovers: Leftovers,
    is_open: bool,
    /// Its connection has taken commit locks, which outlast a transaction.
    holds_locks: bool,
}

impl Transaction {
    /// A connection whose foreign key checks are off is not used again.
    pub(super) fn begin(pool: &Pool, checks: Checks) -> Result<Self, ServerError> {
        let mut transaction = Self {
            session: pool.session()?,
            leftovers: Leftovers::default(),
            is_open: true,
            holds_locks: false,
        };
        if checks == Checks::Off {
            transaction.session.execute(checks.setting())?;
            transaction.session.retire();
        }

        transaction.session.execute("BEGIN")?;
        Ok(transaction)
    }

    /// Commits, unless the lock has been lost. It is enough for a transaction that only adds rows.
    pub(super) fn commit_batch(mut self, lock: Option<&TableLock>) -> Result<(), Setback> {
        if let Some(lock) = lock {
            self.pass_fence(&lock.fence)?;
        }
        self.commit()
    }

    /// As `commit_batch`, and no other load of these tables starts until the transaction has ended.
    pub(super) fn commit_replacement(
        mut self,
        lock: Option<&TableLock>,
        tables: &[TableName],
    ) -> Result<(), Setback> {
        if let Some(lock) = lock {
            self.holds_locks = true;
            self.pass_fence(&lock.lasting_fence(tables))?;
        }
        self.commit()
    }

    fn pass_fence(&mut self, fence: &str) -> Result<(), Setback> {
        if self.session.query(fence).map_err(setback)?.first(0) != "1" {
            return Err(Setback::lost_lock());
        }
        Ok(())
    }

    fn commit(mut self) -> Result<(), Setback> {
        self.session
            .execute("COMMIT")
            .map_err(|error| setback(error).in_doubt())?;
        self.is_open = false;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.is_open {
            match leftovers::roll_back(&mut self.session, "ROLLBACK") {
                Ok(is_incomplete) if is_incomplete => self.leftovers.note(),
                Ok(_) => {}
                Err(_) => self.session.discard(),
            }
        }
        if self.holds_locks && self.session.execute("DO RELEASE_ALL_LOCKS()").is_err() {
            self.session.discard();
        }
    }
}
