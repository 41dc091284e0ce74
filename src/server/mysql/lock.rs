//! The lock that lets one load at a time write to a table.
//!
//! It lasts only as long as its connection, which can be killed while others still write. So each
//! transaction asks, after it has written its ledger rows and before it commits, whether the lock
//! is still ours. The next holder starts with a locking read of the ledger. Either that read waits
//! for the transaction and sees it, or the transaction finds the lock gone and rolls back.
//!
//! A transaction that only removes rows has no ledger row to be waited for. So one that may remove
//! rows takes a further lock on its own connection, the commit lock, from before that question
//! until it has committed, and the next holder waits until that one is free.

use std::sync::{Mutex, MutexGuard};

use xxhash_rust::xxh3::xxh3_128;

use super::reply::{NOT_SUPPORTED, has_number};
use crate::model::error::{Error, Result};
use crate::model::progress::Event;
use crate::model::schema::TableName;
use crate::server::error::ServerError;
use crate::server::lock;
use crate::server::wire::{Pool, Pooled};

/// How Percona XtraDB Cluster refuses such locks. Galera says that they are not supported.
const UNKNOWN_ERROR: u16 = 1105;
/// An earlier holder has a commit lock only for as long as it takes to learn that its turn is over.
const COMMIT_LOCK_SECONDS: u32 = 10;

pub(super) struct TableLock {
    session: Mutex<Pooled>,
    /// A query that gives 1, on any connection, while the lock is held.
    pub(super) fence: String,
}

/// The quoted name of one of a table's locks. `purpose` keeps them apart.
fn lock_name(purpose: &str, table: &TableName) -> String {
    let hash = xxh3_128(table.to_string().as_bytes());
    format!("'rowferry_{purpose}{hash:032x}'")
}

fn load_lock(table: &TableName) -> String {
    lock_name("", table)
}

fn commit_lock(table: &TableName) -> String {
    lock_name("commit_", table)
}

impl TableLock {
    /// `None` if the server has no such locks, or if there is no table.
    pub(super) fn take(pool: &Pool, tables: &[TableName]) -> Result<Option<Self>> {
        let Some(first) = tables.first() else {
            return Ok(None);
        };
        let action = format!("lock {first}");

        let mut backoff = pool.backoff();
        loop {
            let reason = match Self::try_once(pool, tables) {
                Ok(Some(taken)) => return Ok(Some(taken)),
                Ok(None) => "another rowferry is loading this table".to_owned(),
                // Without a lock, equal batches still meet on their ledger rows.
                Err(error) if has_number(&error, &[NOT_SUPPORTED, UNKNOWN_ERROR]) => {
                    pool.hooks.tell(Event::Warning(&format!(
                        "this server does not lock {first} for a load ({error}), so run only one load of it at a time"
                    )));
                    return Ok(None);
                }
                Err(error) if error.may_pass() => error.to_string(),
                Err(error) => return Err(error.during(&action)),
            };
            if !backoff.wait(&reason)? {
                return Err(Error::server(action, reason));
            }
        }
    }

    /// `None` if another load has one of the tables.
    fn try_once(pool: &Pool, tables: &[TableName]) -> Result<Option<Self>, ServerError> {
        // Connection ids start anew when a server does, so a further lock names this holder.
        let token = format!("'rowferry_holder_{:032x}'", fastrand::u128(..));

        let mut conditions = Vec::new();
        for table in tables {
            conditions.push(format!("GET_LOCK({}, 0)", load_lock(table)));
            conditions.push(format!("IS_FREE_LOCK({})", commit_lock(table)));
        }
        let sql = format!(
            "SELECT {} AND GET_LOCK({token}, 0)",
            conditions.join(" AND ")
        );

        let mut session = pool.session()?;
        let has_all = session.query(&sql)?.first(0) == "1";
        let taken = Self {
            session: Mutex::new(session),
            fence: format!(
                "SELECT IS_USED_LOCK({}) = IS_USED_LOCK({token})",
                load_lock(&tables[0])
            ),
        };

        // Dropping it frees those that were had. Two commands that each held some of the locks
        // would wait for each other.
        Ok(has_all.then_some(taken))
    }

    /// The lock's own connection. A statement on it cannot outlive the lock.
    pub(super) fn session(&self) -> MutexGuard<'_, Pooled> {
        lock(&self.session)
    }

    /// Closes the connection of a lock that is found to be lost.
    pub(super) fn is_held(&self, pool: &Pool) -> Result<bool, ServerError> {
        let is_held = pool.query(&self.fence)?.first(0) == "1";
        if !is_held {
            self.session().discard();
        }
        Ok(is_held)
    }

    /// A proxy would close the lock's connection if it stayed idle for a whole load.
    pub(super) fn keep_alive(&self) {
        _ = self.session().query("DO 0");
    }

    /// As `fence`, for a transaction that may have removed rows of these tables. It also keeps the
    /// next holder out until the connection that asks releases its locks.
    pub(super) fn lasting_fence(&self, tables: &[TableName]) -> String {
        let mut conditions = Vec::new();
        for table in tables {
            conditions.push(format!(
                "GET_LOCK({}, {COMMIT_LOCK_SECONDS})",
                commit_lock(table)
            ));
        }
        format!("SELECT {} AND ({})", conditions.join(" AND "), self.fence)
    }
}

/// Waits until a transaction that has passed the lasting fence of this table has ended, and says
/// whether it has.
pub(super) fn await_commit(pool: &Pool, table: &TableName) -> bool {
    let name = commit_lock(table);
    let sql = format!("SELECT GET_LOCK({name}, {COMMIT_LOCK_SECONDS}) AND RELEASE_LOCK({name})");

    let mut backoff = pool.backoff();
    while let Ok(answer) = pool.query(&sql) {
        if answer.first(0) == "1" {
            return true;
        }
        if !matches!(backoff.wait("a commit has not ended yet"), Ok(true)) {
            break;
        }
    }
    false
}

impl Drop for TableLock {
    fn drop(&mut self) {
        let mut session = self.session();
        if session.query("DO RELEASE_ALL_LOCKS()").is_err() {
            session.discard();
        }
    }
}
