//! A table's receipts for the length of one run: locked, kept up to date, and made durable.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::{Error, Result};
use crate::receipt::history::{Attempt, Entry, History, Outcome};
use crate::receipt::journal::{Journal, Writer};
use crate::receipt::label::{Label, TableTag};
use crate::receipt::listing::{LabelState, Listing, news, word};
use crate::receipt::now;
use crate::receipt::plan::Word;
use crate::schema::TableName;
use crate::server::Server;
use crate::server::ledger::Lock;

/// A frontend claims a label only once it has parsed the statement.
const PARSE_SECONDS: i64 = 5;
/// Servers look for timed-out transactions about twice a minute.
const SWEEP_SECONDS: i64 = 60;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Book<'a> {
    server: &'a Server,
    table: &'a TableName,
    history: Mutex<History>,
    journal: Option<Mutex<Writer>>,
    _lock: Option<Lock>,
    lacks_ledger: bool,
    /// This machine has loaded the table before.
    pub(super) knows_table: bool,
}

pub(crate) fn journal_of(
    server: &Server,
    table: &TableName,
    state_dir: Option<&Path>,
) -> Result<Journal> {
    Journal::locate(state_dir, &server.dialer.options.address(), &table.to_string())
}

pub(crate) fn listing_of(server: &Server, table: &TableName) -> Listing {
    server.list_labels(table.database(), &TableTag::of(&table.table).prefix())
}

impl<'a> Book<'a> {
    pub(crate) fn open(
        server: &'a Server,
        table: &'a TableName,
        state_dir: Option<&Path>,
    ) -> Result<Self> {
        let mut book = Self {
            server,
            table,
            history: Mutex::default(),
            journal: None,
            _lock: None,
            lacks_ledger: false,
            knows_table: true,
        };
        if !server.dialect().has_labels() {
            book._lock = server.lock_table(table)?;
            let history = server.read_ledger(table, true)?;
            (book.lacks_ledger, book.history) =
                (history.is_none(), history.unwrap_or_default().into());
            return Ok(book);
        }
        let (writer, history) =
            journal_of(server, table, state_dir)?.open(server.patience(), now())?;
        book.knows_table = history.loads.values().any(|load| !load.begun.is_empty());
        let news = news(&history, &listing_of(server, table), now(), book.timeout());
        (book.history, book.journal) = (history.into(), Some(writer.into()));
        news.into_iter().try_for_each(|entry| book.record(entry))?;
        Ok(book)
    }

    fn timeout(&self) -> i64 {
        self.server.timeout().as_secs().cast_signed()
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// Makes the ledger if need be. It waits until the input has passed its checks.
    pub(crate) fn make_writable(&self) -> Result<()> {
        if self.lacks_ledger { self.server.create_ledger(self.table) } else { Ok(()) }
    }

    pub(super) fn record(&self, entry: Entry) -> Result<()> {
        let mut journal = self.journal.as_ref().map(lock);
        if let Some(journal) = &mut journal {
            journal.append(&entry)?;
        }
        self.history().apply(entry);
        Ok(())
    }

    /// Records receipts that no transaction carries, each with its load's name.
    pub(super) fn adopt(&self, receipts: Vec<(Label, &str)>) -> Result<()> {
        if self.journal.is_none() {
            for chunk in receipts.chunks(1000) {
                self.server
                    .add_to_ledger(self.table, chunk.iter().map(|(label, name)| (label, *name)))?;
            }
        }
        let receipts: Vec<_> = receipts.into_iter().map(|(label, _)| (label, 1)).collect();
        if receipts.is_empty() { Ok(()) } else { self.record(Entry::Loaded { receipts }) }
    }

    /// Nothing is sent that could not be recorded first.
    pub(super) fn record_sending(
        &self,
        label: &str,
        receipts: Vec<Label>,
        staged: bool,
    ) -> Result<()> {
        let attempt = self.history().attempt(label, receipts, now(), self.timeout());
        self.record(Entry::Sent(Attempt { staged, ..attempt }))
    }

    pub(super) fn record_outcome(&self, label: &str, outcome: Outcome) -> Result<()> {
        self.record(Entry::Outcome { label: label.to_owned(), outcome })
    }

    fn attempts(&self, labels: &[String]) -> Vec<Attempt> {
        let history = self.history();
        labels.iter().filter_map(|label| history.attempts.get(label).cloned()).collect()
    }

    /// Asks the server about batches in doubt, and waits for those that are running.
    /// Returns what is known of the ones that are still in doubt then.
    pub(super) fn settle(&self, labels: &[String]) -> Result<HashMap<String, Word>> {
        let mut patience = self.server.patience();
        loop {
            let (attempts, mut words, mut pending) = (self.attempts(labels), HashMap::new(), None);
            let listing = if attempts.is_empty() {
                Listing::default()
            } else {
                listing_of(self.server, self.table)
            };
            for attempt in attempts {
                let alone = || self.server.label_state(self.table.database(), &attempt.label);
                let state = listing
                    .states
                    .get(&attempt.label)
                    .copied()
                    .or_else(|| if listing.is_complete { None } else { alone() });
                // After a frontend crash, StarRocks may list a job as running for ever.
                let may_be_running = now() < attempt.at + attempt.timeout + SWEEP_SECONDS;
                if state == Some(LabelState::Committed)
                    || (state == Some(LabelState::Running) && may_be_running)
                {
                    pending = state;
                }
                if state == Some(LabelState::Visible) {
                    self.record_outcome(&attempt.label, Outcome::Loaded)?;
                } else {
                    words.insert(attempt.label.clone(), word(&attempt, state, &listing, now()));
                }
            }
            let reason = match pending {
                None => return Ok(words),
                Some(LabelState::Running) => "a batch of an earlier run is still running",
                Some(_) => "a batch of an earlier run is committed but cannot be read yet",
            };
            if !patience.wait(reason)? {
                return Err(Error::server(
                    format!("go on with {}", self.table),
                    format!("{reason}; the same command resumes"),
                ));
            }
        }
    }

    /// Waits until none of these batches can still arrive, so that they can be left behind.
    pub(super) fn outwait(&self, labels: &[String]) -> Result<()> {
        self.settle(labels)?;
        let attempts = self.attempts(labels);
        if attempts.is_empty() {
            return Ok(());
        }
        // Where the server will not list its transactions, only their timeout bounds them.
        let is_listed = listing_of(self.server, self.table).is_complete;
        let quiet = |attempt: &Attempt| {
            attempt.at
                + if is_listed { attempt.timeout.min(PARSE_SECONDS) } else { attempt.timeout }
        };
        let last = attempts.iter().map(quiet).max().unwrap_or(0);
        let longest = attempts.iter().map(|attempt| attempt.timeout).max().unwrap_or(0);
        let mut patience =
            self.server.watch.patience(std::time::Duration::from_secs(longest.unsigned_abs() + 1));
        while now() <= last
            && patience.wait("a batch of an earlier run may still reach the server")?
        {}
        self.settle(labels).map(drop)
    }

    pub(crate) fn outwait_all(&self) -> Result<()> {
        let labels: Vec<String> = self.history().attempts.keys().cloned().collect();
        self.outwait(&labels)
    }
}
