//! The lock that lets one load at a time write to a table.
//!
//! It lasts only as long as its connection, which can be killed while others still write. So each
//! transaction asks, after it has written its ledger rows and before it commits, whether the lock
//! is still ours. The next holder starts with a locking read of the ledger. Either that read waits
//! for the transaction and sees it, or the transaction finds the lock gone and rolls back.

use xxhash_rust::xxh3::xxh3_128;

use super::reply::NOT_SUPPORTED;
use crate::error::{Error, Result};
use crate::progress::Event;
use crate::schema::TableName;
use crate::target::wire::{Pooled, Server};

/// How Percona XtraDB Cluster refuses such locks. Galera says that they are not supported.
const UNKNOWN_ERROR: u16 = 1105;

pub(super) struct TableLock {
    pub(super) session: Pooled,
    /// A query that gives 1, on any connection, while the lock is held.
    pub(super) fence: String,
}

impl TableLock {
    pub(super) fn take(server: &Server, tables: &[&TableName]) -> Result<Option<Self>> {
        let name_of = |table: &&TableName| {
            format!("'rowferry_{:032x}'", xxh3_128(table.to_string().as_bytes()))
        };
        let (name, table) = (name_of(&tables[0]), tables[0]);
        // Connection ids start anew when a server does, so a second lock names this holder.
        let token = format!("'rowferry_holder_{:032x}'", fastrand::u128(..));
        let locks: String =
            tables.iter().map(|it| format!("GET_LOCK({}, 0) AND ", name_of(it))).collect();
        let sql = format!("SELECT {locks}GET_LOCK({token}, 0)");
        let mut backoff = server.backoff();
        loop {
            let answer = server
                .session()
                .and_then(|mut session| Ok((session.query(&sql)?.first(0) == "1", session)));
            let reason = match answer {
                Ok((true, session)) => {
                    let fence = format!("SELECT IS_USED_LOCK({name}) = IS_USED_LOCK({token})");
                    return Ok(Some(Self { session, fence }));
                }
                Ok((false, session)) => {
                    // Two commands that each held some of the locks would wait for each other.
                    drop(Self { session, fence: String::new() });
                    "another rowferry is loading this table".to_owned()
                }
                // Equal batches still meet on their ledger rows.
                Err(fault) if matches!(fault.code(), Some(NOT_SUPPORTED | UNKNOWN_ERROR)) => {
                    server.hooks.tell(Event::Warning(&format!(
                        "this server does not lock {table} for a load ({fault}), so run only one load of it at a time"
                    )));
                    return Ok(None);
                }
                Err(fault) if server.may_pass(&fault) => fault.to_string(),
                Err(fault) => return Err(fault.during(&format!("lock {table}"))),
            };
            if !backoff.wait(&reason)? {
                return Err(Error::server(format!("lock {table}"), reason));
            }
        }
    }
}

impl Drop for TableLock {
    fn drop(&mut self) {
        if self.session.query("DO RELEASE_ALL_LOCKS()").is_err() {
            self.session.discard();
        }
    }
}
