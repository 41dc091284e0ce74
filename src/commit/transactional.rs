//! Commits on MySQL and MariaDB. The ledger rows go first, so a repeat stops at their key.

use super::{Cause, Delivery, UNRECOGNISED_TRIES};
use crate::batch::Batch;
use crate::connection::Fault;
use crate::options::OnDuplicate;
use crate::server::reply::{self, Reply};
use crate::server::{Pooled, Server};

const DUPLICATE_KEY: u16 = 1062;
/// A deprecated `VALUES()`, and a statement that is unsafe for the binary log: neither is about data.
const HARMLESS_WARNINGS: [&str; 2] = ["1287", "1592"];

pub(crate) enum Snag {
    /// The ledger has one of these receipts.
    Recorded,
    /// The server took the rows, but not as they were.
    Altered(String),
    Fault(Fault),
}

impl From<Fault> for Snag {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<Snag> for Cause {
    fn from(snag: Snag) -> Self {
        match snag {
            Snag::Recorded => Self::Other(
                "another process has loaded some of these rows; the same command resumes".into(),
            ),
            Snag::Altered(reason) => Self::Refused(reason),
            Snag::Fault(fault @ Fault::Unreachable { .. }) => Self::Error(fault.during("connect")),
            Snag::Fault(fault) if fault.code() == Some(DUPLICATE_KEY) => {
                Self::Refused(format!("{fault} (see --on-duplicate)"))
            }
            Snag::Fault(fault)
                if matches!(reply::of_transactional(&fault), Reply::Refused { .. }) =>
            {
                Self::Refused(fault.to_string())
            }
            Snag::Fault(fault) => Self::Other(fault.to_string()),
        }
    }
}

/// Rolls back when dropped, unless it was committed.
pub(crate) struct Transaction {
    session: Pooled,
    open: bool,
}

impl Transaction {
    /// Without `checks_parents`, the connection is not used again.
    pub(crate) fn begin(server: &Server, checks_parents: bool) -> Result<Self, Fault> {
        let mut transaction = Self { session: server.session()?, open: true };
        if !checks_parents {
            transaction.session.execute("SET foreign_key_checks=0")?;
            transaction.session.retire();
        }
        transaction.session.execute("BEGIN")?;
        Ok(transaction)
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<(), Fault> {
        self.session.execute(sql).map(drop)
    }

    /// Runs one statement without foreign key checks.
    pub(crate) fn execute_unchecked(&mut self, sql: &str) -> Result<(), Fault> {
        self.session.retire();
        ["SET foreign_key_checks=0", sql, "SET foreign_key_checks=1"]
            .into_iter()
            .try_for_each(|sql| self.execute(sql))
    }

    pub(crate) fn record(&mut self, ledger_insert: &str) -> Result<(), Snag> {
        self.execute(ledger_insert).map_err(|fault| {
            if fault.code() == Some(DUPLICATE_KEY) { Snag::Recorded } else { fault.into() }
        })
    }

    /// Returns how many rows were skipped for their keys.
    pub(crate) fn insert(&mut self, batch: &Batch, on_duplicate: OnDuplicate) -> Result<u64, Snag> {
        let done = self.session.execute(&batch.sql)?;
        if done.warnings > 0 {
            let warnings = self.session.query("SHOW WARNINGS")?;
            if let Some(warning) =
                warnings.iter().find(|warning| !HARMLESS_WARNINGS.contains(&warning.get("Code")))
            {
                return Err(Snag::Altered(warning.get("Message").to_owned()));
            }
        }
        match on_duplicate {
            OnDuplicate::Error if done.affected != batch.rows => {
                Err(Snag::Altered(format!("it stored {} of {} rows", done.affected, batch.rows)))
            }
            OnDuplicate::Skip => Ok(batch.rows.saturating_sub(done.affected)),
            _ => Ok(0),
        }
    }

    pub(crate) fn commit(mut self) -> Result<(), Fault> {
        self.execute("COMMIT")?;
        self.open = false;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        if self.open && self.session.execute("ROLLBACK").is_err() {
            self.session.discard();
        }
    }
}

pub(crate) fn deliver(
    server: &Server,
    ledger_insert: &str,
    batch: &Batch,
    on_duplicate: OnDuplicate,
    checks_parents: bool,
) -> Delivery {
    let mut patience = server.patience();
    // Set once a COMMIT of ours may have gone through.
    let (mut ours, mut unrecognised) = (None, 0);
    loop {
        let mut attempt = || {
            let mut transaction = Transaction::begin(server, checks_parents)?;
            transaction.record(ledger_insert)?;
            let duplicates = transaction.insert(batch, on_duplicate)?;
            ours = Some(duplicates);
            transaction.commit()?;
            Ok(duplicates)
        };
        let cause = match attempt() {
            Ok(duplicates) => return Delivery::Committed { duplicates },
            Err(Snag::Recorded) if let Some(duplicates) = ours => {
                return Delivery::Committed { duplicates };
            }
            Err(Snag::Fault(fault)) => {
                let reply = reply::of_transactional(&fault);
                unrecognised += u32::from(reply == Reply::Unknown && fault.code().is_some());
                let may_retry = matches!(reply, Reply::Transient | Reply::Unknown)
                    && unrecognised < UNRECOGNISED_TRIES;
                match may_retry.then(|| patience.wait(&fault.to_string())) {
                    Some(Ok(true)) => continue,
                    Some(Err(interrupted)) => Cause::Error(interrupted),
                    _ => Snag::Fault(fault).into(),
                }
            }
            Err(snag) => snag.into(),
        };
        // The ledger settles it either way.
        return Delivery::Failed { cause, settled: true };
    }
}
