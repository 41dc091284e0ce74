//! Treats a DELETE, a TRUNCATE and an overwrite as a batch is treated.
//!
//! Each is in the journal before it is sent, and its reply is read. It is over only once it has
//! stopped running and readers see what it did. A closed socket stops none of them, so every run
//! first waits for those that an earlier run has left.

use std::time::Duration;

use super::labels;
use super::partitions::{self, PartitionList};
use super::processes::{Process, ProcessList};
use super::reply::{self, ChangeReply};
use crate::model::error::{Error, Result};
use crate::model::schema::TableName;
use crate::receipts::history::Entry;
use crate::receipts::table_change::{ChangeKind, ListedConnection, TableChange, Versions};
use crate::server::error::ServerError;
use crate::server::journal::server::{LabelState, RemovalFailure};
use crate::server::journal::{self, Journal, PARSE_SECONDS, SWEEP_SECONDS, now, still_waiting};
use crate::server::wire::{Done, Pool, Pooled, Session};

/// No session variable limits a DELETE on a table without a primary key. Both servers do.
const DELETE_SECONDS: i64 = 300;
/// How long a frontend waits for new partitions. That comes before the statement's own timeout.
const PARTITION_SECONDS: i64 = 600;

/// A change that is on record, with the connection that it must go on.
pub(super) struct Announced {
    pub(super) change: TableChange,
    pub(super) session: Pooled,
}

struct LiveSession {
    session: Pooled,
    /// Its name in the list of processes, where the server shows that.
    connection: Option<ListedConnection>,
}

fn own_connection(session: &mut Session) -> Result<Option<ListedConnection>, ServerError> {
    session.open()?;
    Ok(ProcessList::read(session)?.map(|list| list.own))
}

/// The changes to one table.
pub(super) struct Changes<'a> {
    pub(super) pool: &'a Pool,
    pub(super) journal: &'a Journal,
    table: &'a TableName,
}

/// Waits until readers see what a statement of a seed's schema has committed.
pub(super) fn await_visible(pool: &Pool, done: Done) -> Result<()> {
    let ChangeReply::Committed { transaction } = reply::of_change(Ok(done)) else {
        return Ok(());
    };
    let database = pool.database().unwrap_or_default();
    let state = || labels::transaction_state(pool, database, transaction?);

    let reason = "a statement of the schema is committed, but readers do not see it yet";
    let mut backoff = pool.backoff();
    loop {
        match state() {
            Some(LabelState::Visible) => return Ok(()),
            Some(LabelState::Committed) if backoff.wait(reason)? => {}
            _ => return Err(Error::server("finish the schema", reason)),
        }
    }
}

pub(super) fn has_open_overwrite(journal: &Journal) -> bool {
    let history = journal.history();
    history
        .changes
        .values()
        .any(|change| matches!(change.kind, ChangeKind::Overwrite { .. }))
}

impl<'a> Changes<'a> {
    pub(super) fn new(pool: &'a Pool, journal: &'a Journal) -> Self {
        Self {
            pool,
            journal,
            table: journal.table(),
        }
    }

    fn versions(&self) -> Result<Option<Versions>> {
        Ok(PartitionList::read(self.pool, self.table)?.map(|list| list.versions()))
    }

    fn processes(&self) -> Result<Option<ProcessList>> {
        let list = self.pool.retrying(ProcessList::read);
        list.map_err(|fault| fault.during("list the running statements"))
    }

    fn longest_seconds(&self, kind: &ChangeKind) -> i64 {
        let timeout = self.pool.timeout().as_secs().cast_signed();
        match kind {
            ChangeKind::Clear | ChangeKind::DeletePaths => {
                timeout.max(DELETE_SECONDS) + SWEEP_SECONDS
            }
            ChangeKind::Truncate => PARTITION_SECONDS,
            ChangeKind::Overwrite { .. } => PARTITION_SECONDS + timeout + SWEEP_SECONDS,
        }
    }

    /// A connection that has just answered, so that a dead one leaves nothing in doubt.
    fn live_session(&self) -> Result<LiveSession> {
        let mut backoff = self.pool.backoff();
        loop {
            let mut session = self
                .pool
                .session()
                .map_err(|fault| fault.during("connect"))?;
            let fault = match own_connection(&mut session) {
                Ok(connection) => {
                    return Ok(LiveSession {
                        session,
                        connection,
                    });
                }
                Err(fault) => fault,
            };
            if !fault.may_pass() || !backoff.wait(&fault.to_string())? {
                return Err(fault.during("connect"));
            }
        }
    }

    /// Records a change before it is sent.
    pub(super) fn announce(&self, kind: ChangeKind) -> Result<Announced> {
        let versions = self.versions()?;
        let LiveSession {
            session,
            connection,
        } = self.live_session()?;
        let change = TableChange {
            id: fastrand::u64(..),
            at: now(),
            longest: self.longest_seconds(&kind),
            kind,
            connection,
            versions,
            is_committed: false,
            transaction: None,
            is_unexplained: false,
        };
        self.journal.record_change(&change)?;
        Ok(Announced { change, session })
    }

    /// The user's statement may remove the rows of any earlier load, and in a table that cannot be
    /// compared nothing else would show that.
    fn note_effect(&self, change: &TableChange) -> Result<()> {
        if change.kind == ChangeKind::Clear && !change.is_unexplained {
            self.journal.record(Entry::Disturbed)?;
        }
        Ok(())
    }

    /// Runs a DELETE or a TRUNCATE, and returns once readers see its effect. It is repeated only
    /// after a refusal, never after a lost reply.
    pub(super) fn run(&self, kind: &ChangeKind, sql: &str) -> Result<(), RemovalFailure> {
        let not_run = |error| RemovalFailure {
            error,
            may_have_run: false,
        };
        let mut backoff = self.pool.backoff();
        loop {
            let Announced {
                mut change,
                mut session,
            } = self.announce(kind.clone()).map_err(not_run)?;
            match reply::of_change(session.execute(sql)) {
                ChangeReply::Done
                    if *kind != ChangeKind::Truncate && self.may_have_unseen_rows() =>
                {
                    self.journal.close_change(&change)?;
                    let reason = "rows of an earlier run may be committed and not readable yet, and a DELETE would miss them";
                    return Err(not_run(still_waiting(self.table, reason)));
                }
                ChangeReply::Visible | ChangeReply::Done => {
                    self.note_effect(&change)?;
                    return Ok(self.journal.close_change(&change)?);
                }
                ChangeReply::Committed { transaction } => {
                    change.is_committed = true;
                    change.transaction = transaction;
                    self.journal.record_change(&change)?;
                    return Ok(self.await_end(&change)?);
                }
                ChangeReply::Refused(fault) => {
                    self.journal.close_change(&change)?;
                    let is_passing = fault.may_pass();
                    if !is_passing || !backoff.wait(&fault.to_string()).map_err(not_run)? {
                        return Err(not_run(self.refusal(&fault)));
                    }
                }
                ChangeReply::Unknown(fault) => {
                    session.move_on();
                    return Err(self.judge_failure(&change, &fault)?);
                }
            }
        }
    }

    fn may_have_unseen_rows(&self) -> bool {
        let history = self.journal.history();
        history
            .attempts
            .values()
            .any(|attempt| attempt.committed && journal::is_recent(attempt))
    }

    pub(super) fn refusal(&self, fault: &ServerError) -> Error {
        Error::server(format!("clear {}, which is as it was", self.table), fault)
    }

    /// An error can follow a commit, so only the table's versions show that nothing has happened.
    fn judge_failure(&self, change: &TableChange, fault: &ServerError) -> Result<RemovalFailure> {
        let has_ended = fault.is_reply();
        if has_ended
            && change.versions.is_some()
            && partitions::await_publication(self.pool, self.table)?
            && self.versions()? == change.versions
        {
            self.journal.close_change(change)?;
            return Ok(RemovalFailure {
                error: self.refusal(fault),
                may_have_run: false,
            });
        }

        // A follower also answers with an error when it has only lost touch with the leader.
        let may_go_on = fault.says(&["timeout", "timed out", "forward", "thrift", "rpc"]);
        if has_ended && !may_go_on {
            self.await_end(change)?;
        }

        let reason = format!("{fault}; it may have run, and the same command finishes the work");
        Ok(Error::server(format!("clear {}", self.table), reason).into())
    }

    /// Waits for the changes that earlier runs have left. One stays on record only if nothing can
    /// show whether it has committed unseen.
    pub(super) fn settle(&self) -> Result<()> {
        for change in &self.journal.open_changes() {
            if !change.is_committed && !change.is_unexplained {
                self.await_statement(change)?;
            }
            self.await_end(change)?;
        }

        // Without the journal, only the server can tell of such statements.
        let has_waited = self.await_listed_statements()?;
        if has_waited || !self.journal.history().has_runs {
            partitions::await_publication(self.pool, self.table)?;
        }
        Ok(())
    }

    /// Waits until the statement cannot be running any more.
    fn await_statement(&self, change: &TableChange) -> Result<()> {
        let reason = "a statement of an earlier run may still be changing the table";
        // A clock that was set back must not make the wait endless.
        let limit = Duration::from_secs(change.longest.unsigned_abs());
        let mut backoff = self.pool.hooks.backoff(limit);
        loop {
            let is_running = self.is_running(change)?;
            let is_overdue = now() > change.at + change.longest;
            if !is_running.unwrap_or(!is_overdue) {
                return Ok(());
            }
            if !backoff.wait(reason)? {
                return if is_running.is_some() {
                    Err(still_waiting(self.table, reason))
                } else {
                    Ok(())
                };
            }
        }
    }

    /// `None` if the server cannot say.
    fn is_running(&self, change: &TableChange) -> Result<Option<bool>> {
        if let (Some(connection), Some(list)) = (&change.connection, self.processes()?) {
            if let Some(process) = list.others.iter().find(|it| it.connection == *connection) {
                // The statement may still be on its way to a connection that looks idle.
                let may_arrive = now() <= change.at + PARSE_SECONDS;
                return Ok(Some(process.statement.is_some() || may_arrive));
            }
            if list.covers(&connection.frontend) {
                return Ok(Some(false));
            }
        }

        // Once its label has ended, an overwrite has only to swap its partitions in.
        let ChangeKind::Overwrite { label } = &change.kind else {
            return Ok(None);
        };
        let has_ended = match labels::state(self.pool, self.table.database(), label) {
            Some(LabelState::Aborted) => true,
            Some(LabelState::Visible | LabelState::Finished) => self.versions()? != change.versions,
            _ => false,
        };
        Ok(has_ended.then_some(false))
    }

    /// Whether a try under this label, whose reply was lost, is listed as running.
    pub(super) fn is_overwriting(&self, label: &str) -> Result<bool> {
        let kind = ChangeKind::Overwrite {
            label: label.to_owned(),
        };
        let open = self.journal.open_changes();
        for change in open.iter().filter(|change| change.kind == kind) {
            if self.is_running(change)? == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits until readers see whatever a statement that has ended did, and then closes it.
    fn await_end(&self, change: &TableChange) -> Result<()> {
        let mut backoff = self.pool.backoff();
        while !self.is_published(change)? {
            if change.is_unexplained {
                return Ok(());
            }
            if !change.is_committed {
                // It may never have arrived. The plan trusts no read while it is on record.
                self.note_effect(change)?;
                return self.journal.leave_unexplained(change);
            }
            let reason = "a DELETE is committed, but readers do not see it yet";
            if !backoff.wait(reason)? {
                return Err(still_waiting(self.table, reason));
            }
        }

        if change.versions.is_none() || self.versions()? != change.versions {
            self.note_effect(change)?;
        }
        self.journal.close_change(change)
    }

    /// Its new partitions have no readable version until its rows are published.
    fn is_overwrite_published(&self, label: &str) -> Result<bool> {
        let list = PartitionList::read(self.pool, self.table)?;
        if list.is_none_or(|list| !list.written().is_empty()) {
            return Ok(true);
        }

        let state = labels::state(self.pool, self.table.database(), label);
        let is_known_committed = self.journal.attempt(label).is_some_and(|it| it.committed);
        let may_be_unseen = match state {
            Some(LabelState::Visible | LabelState::Aborted) => false,
            Some(_) => true,
            None => is_known_committed,
        };
        Ok(!may_be_unseen || partitions::await_publication(self.pool, self.table)?)
    }

    fn is_published(&self, change: &TableChange) -> Result<bool> {
        match &change.kind {
            ChangeKind::Truncate => return Ok(true),
            ChangeKind::Overwrite { label } => return self.is_overwrite_published(label),
            ChangeKind::Clear | ChangeKind::DeletePaths => {}
        }
        if let Some(id) = change.transaction
            && let Some(state) = labels::transaction_state(self.pool, self.table.database(), id)
        {
            return Ok(matches!(state, LabelState::Visible | LabelState::Aborted));
        }
        if partitions::await_publication(self.pool, self.table)? {
            return Ok(true);
        }

        // Commits are published in order, so a later version has this one behind it.
        Ok(self.versions()? != change.versions)
    }

    /// Waits for the statements that are changing the table now, and says whether there were any.
    fn await_listed_statements(&self) -> Result<bool> {
        let Some(list) = self.processes()? else {
            return Ok(false);
        };
        let mut awaited: Vec<Process> = list.others;
        // The journal would tell of a statement of ours that is still being parsed.
        let has_journal = self.journal.history().has_runs;
        // A change by key is never sent again under its label, so nothing else would keep it out.
        let minds_parsing = !has_journal || self.journal.has_change_in_doubt();
        let may_change = |it: &Process| {
            it.changes(self.table) || (it.may_be_parsing(self.table) && minds_parsing)
        };
        awaited.retain(may_change);
        let has_any = !awaited.is_empty();

        let mut backoff = self.pool.backoff();
        while !awaited.is_empty() {
            let reason = if awaited.iter().all(Process::is_insert) {
                "a batch of an earlier run is still running"
            } else {
                "an earlier statement may still be changing the table"
            };
            if !backoff.wait(reason)? {
                return Err(still_waiting(self.table, reason));
            }

            // A connection that has gone on to its next statement has a live client.
            let goes_on = |now: &Process, before: &Process| {
                now.connection == before.connection
                    && (now.statement == before.statement || before.may_be_parsing(self.table))
            };
            let mut running = self
                .processes()?
                .map(|list| list.others)
                .unwrap_or_default();
            running
                .retain(|now| may_change(now) && awaited.iter().any(|before| goes_on(now, before)));
            awaited = running;
        }
        Ok(has_any)
    }
}
