//! One table of ClickHouse, for one run.
//!
//! A plain MergeTree ignores a label, and an INSERT over several partitions is not atomic. So a batch
//! without a good answer stays in doubt in the journal. It is waited out, and then the comparison
//! tells which of its rows to send again.

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHashSet;
use xxhash_rust::xxh3::xxh3_64;

use super::{ClickHouse, quote};
use crate::check::bounds::Bounds;
use crate::error::{Error, Result};
use crate::record::Sink;
use crate::rerun::facts::{Access, LabelEvidence, Look};
use crate::rerun::history::{Attempt, Entry, Fate, History};
use crate::rerun::label::TableTag;
use crate::schema::{Model, Table, Type};
use crate::sql::lexer::Syntax;
use crate::sql::script::Template;
use crate::target::journal::compaction::WORTHWHILE_SLACK;
use crate::target::journal::{Journal, Writer};
use crate::target::wire::{self, Fault};
use crate::target::{
    Batch, Cargo, Catalog, Commit, CommitError, Effect, Outcome, Removal, Settings, Store, lock,
    select,
};

/// A statement that has left us may take this long to show among the server's queries.
const ARRIVAL_SECONDS: i64 = 2;
/// Values that cannot be parsed or cast, and a failed constraint. A batch is read whole before any
/// of it is written, so these leave nothing, unless they come from a view.
const REFUSALS: [u16; 15] = [6, 26, 27, 38, 41, 43, 46, 47, 53, 62, 69, 70, 349, 407, 469];

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub(super) struct PartStore<'a> {
    target: &'a ClickHouse,
    table: Table,
    settings: Settings<'a>,
    /// It has a TTL.
    expires: AtomicBool,
    history: Mutex<History>,
    /// With the file that locks it.
    journal: Mutex<Option<(Writer, File)>>,
}

impl<'a> PartStore<'a> {
    pub(super) fn new(target: &'a ClickHouse, table: Table, settings: Settings<'a>) -> Self {
        Self {
            target,
            table,
            settings,
            expires: false.into(),
            history: Mutex::default(),
            journal: Mutex::default(),
        }
    }

    fn during(&self, verb: &str, fault: Fault) -> Error {
        fault.during(&format!("{verb} {}", self.table.name))
    }

    /// Where the table does go by tokens, one must never stand for other rows than before, nor for
    /// rows that may since have been deleted. So it has the rows' hash and the attempt's own number.
    fn insert(&self, batch: &Batch, attempt: u64) -> String {
        let token = format!(
            "{}_{attempt:x}_{:x}",
            batch.commit.label,
            xxh3_64(batch.cells.text().as_bytes())
        );
        let settings = format!("SETTINGS insert_deduplication_token={}", quote::string(&token));
        format!(
            "INSERT INTO {} {}",
            quote::table(&self.table.name),
            quote::rows(&self.table, batch, &settings)
        )
    }

    fn select(&self, list: &str, bounds: &Bounds) -> String {
        let merged = if self.table.keys.is_empty() { "" } else { " SETTINGS final=1" };
        select::statement(list, &self.table, bounds, &quote::WORDS) + merged
    }

    /// `None` if the account may not ask.
    fn is_running(&self, label: &str) -> Option<bool> {
        let sql = format!(
            "SELECT 1 FROM system.processes WHERE startsWith(query, 'INSERT') AND position(query, {}) > 0",
            quote::string(label)
        );
        self.target.server.query(&sql).ok().map(|rows| !rows.is_empty())
    }
}

impl Store for PartStore<'_> {
    fn statement(&self, batch: &Batch) -> String {
        self.insert(batch, 0)
    }

    /// VALUES is its bulk form too, in larger batches.
    fn try_bulk(&self, _: &Cargo<'_>) -> Result<Result<(), String>> {
        Ok(Ok(()))
    }

    fn rehearse(&self, batch: &Batch) -> Result<()> {
        let columns = || batch.columns.iter().map(|column| &self.table.columns[*column]);
        let names: Vec<String> = columns().map(|column| quote::name(&column.name)).collect();
        let zeros: Vec<String> = columns()
            .map(|it| format!("defaultValueOfTypeName({})", quote::string(&it.declared)))
            .collect();
        let sql = format!(
            "INSERT INTO {} ({}) SELECT {} WHERE 0",
            quote::table(&self.table.name),
            names.join(","),
            zeros.join(",")
        );
        self.target.server.query(&sql).map(drop).map_err(|fault| self.during("insert into", fault))
    }

    fn look(&self) -> Result<Look> {
        let holds_rows = self.target.holds_rows(&self.table.name)?;
        let access = match holds_rows {
            None => Access::Denied,
            _ if self.table.model == Model::Aggregate => Access::Summed,
            _ => Access::Readable,
        };
        // Rows that cancel out leave a table empty although they were loaded.
        let is_empty = holds_rows.map(|holds| !holds).filter(|is_empty| {
            !is_empty || access != Access::Summed || self.history().loads.is_empty()
        });
        Ok(Look { access, is_empty, partitions: None })
    }

    fn scan(&self, columns: &[usize], bounds: &Bounds, sink: &mut Sink<'_>) -> Result<()> {
        let printed = |column: &usize| {
            let (name, ty) =
                (quote::name(&self.table.columns[*column].name), &self.table.columns[*column].ty);
            match ty {
                Type::Text(_) => name,
                Type::DateTime { .. } => format!("concat(toString({name},'UTC'),'Z')"),
                _ if ty.is_nested() => format!("toJSONString({name})"),
                _ => format!("toString({name})"),
            }
        };
        let sql = self.select(&columns.iter().map(printed).collect::<Vec<_>>().join(","), bounds);
        let scanned = self.target.server.retrying(|session| wire::scan::scan(session, &sql, sink));
        scanned.map_err(|fault| self.during("read the rows of", fault))?
    }

    fn count(&self, bounds: &Bounds) -> Result<u64> {
        let rows = self.target.server.query(&self.select("count()", bounds));
        Ok(rows
            .map_err(|fault| self.during("count the rows of", fault))?
            .first(0)
            .parse()
            .unwrap_or(0))
    }

    fn lock(&self, wanted: FxHashSet<u64>) -> Result<()> {
        let journal =
            self.target.journal(&self.table.name, self.settings.options.state_dir.as_deref())?;
        let (locked, mut history) =
            (journal.lock(&mut self.target.server.backoff())?, History::wanting(wanted));
        *lock(&self.journal) = Some((Journal::open(journal, &mut history)?, locked));
        *self.history() = history;
        self.expires.store(self.target.expires(&self.table.name)?, Ordering::Relaxed);
        Ok(())
    }

    fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    fn settle(&self) -> Result<HashMap<String, LabelEvidence>> {
        let (server, attempts) =
            (&self.target.server, self.history().attempts.values().cloned().collect::<Vec<_>>());
        for attempt in &attempts {
            let limit = attempt.timeout + ARRIVAL_SECONDS + 1;
            let mut backoff =
                server.hooks.backoff(std::time::Duration::from_secs(limit.unsigned_abs() + 5));
            // The server ends it after its timeout, which is all that there is to go by without the list.
            while now() <= attempt.at + ARRIVAL_SECONDS
                || self.is_running(&attempt.label).unwrap_or(now() <= attempt.at + limit)
            {
                let reason = "a batch of an earlier run may still be running";
                if !backoff.wait(reason)? {
                    return Err(Error::server(
                        format!("go on with {}", self.table.name),
                        format!("{reason}; the same command resumes"),
                    ));
                }
            }
        }
        self.target.catch_up(&self.table.name)?;
        Ok(attempts.into_iter().map(|attempt| (attempt.label, LabelEvidence::Partial)).collect())
    }

    fn record(&self, entry: Entry) -> Result<()> {
        let mut journal = lock(&self.journal);
        journal.iter_mut().try_for_each(|(writer, _)| writer.append(&entry))?;
        self.history().apply(entry);
        Ok(())
    }

    fn remove(&self, removal: &Removal<'_>) -> Result<()> {
        for Effect { table, target, .. } in self.target.views(&self.table.name)? {
            let stays = table == self.table.name && !self.settings.emptied_with.contains(&target);
            if stays && self.target.holds_rows(&target)? != Some(false) {
                return Err(Error::usage(format!(
                    "a materialized view has put the rows of {table} into {target}, which would get them twice; \
                     remove them from both yourself, and load with --only-missing"
                )));
            }
        }
        let name = quote::table(&self.table.name);
        let sql = match removal {
            Removal::Everything => format!("TRUNCATE TABLE {name}"),
            Removal::Statement(sql, params) => {
                Template::parse("--clear", sql, Syntax::Backslashes, params)?
                    .fill(|at| format!(" {} ", quote::string(&params[at])))
            }
            Removal::Paths(column, paths) => format!(
                "ALTER TABLE {name} DELETE WHERE {}",
                select::among_paths(&self.table, *column, paths, &quote::WORDS)
            ),
        };
        self.target.server.execute_once(&sql).map_err(|fault| self.during("clear", fault))
    }

    fn commit(&self, batch: &Batch) -> Result<Outcome, CommitError> {
        let (server, Commit { label, receipts }) = (&self.target.server, batch.commit.clone());
        let earlier = self.history().attempts.get(&label).and_then(|attempt| attempt.transaction);
        let number = earlier.unwrap_or_else(|| fastrand::u64(..));
        let (sql, timeout) = (self.insert(batch, number), server.timeout().as_secs().cast_signed());
        // Nothing is in doubt because of a connection that could not be made.
        let mut session = server
            .session()
            .and_then(|mut it| it.open().map(drop).map(|()| it))
            .map_err(|fault| fault.during("connect"))?;
        self.record(Entry::Sent(Attempt {
            label: label.clone(),
            receipts,
            since: now(),
            at: now(),
            timeout,
            transaction: Some(number),
            ..Attempt::default()
        }))?;
        let fate = |outcome| self.record(Entry::Outcome { label: label.clone(), outcome });
        match session.execute(&sql) {
            Ok(_) => {
                fate(Fate::Loaded)?;
                Ok(if earlier.is_some() {
                    Outcome::Inferred
                } else {
                    Outcome::Committed { duplicates: 0 }
                })
            }
            Err(fault)
                if fault.code().is_some_and(|code| REFUSALS.contains(&code))
                    && !fault.says(&["to view"]) =>
            {
                earlier.is_none().then(|| fate(Fate::Aborted)).transpose()?;
                Err(CommitError::Refused(fault.to_string()))
            }
            Err(fault) if server.may_pass(&fault) => Ok(Outcome::Unsettled { may_be_ours: true }),
            Err(fault) => Err(CommitError::Failed(format!(
                "{fault}; some of these rows may be in the table, and the same command sends the others"
            ))),
        }
    }

    fn obstacle_to_replacing(&self, _: &Removal<'_>, _: bool) -> Result<Option<Error>> {
        Ok(Some(Error::usage(
            "ClickHouse cannot replace rows all or nothing, as --truncate, --clear and --file-column would; pass --no-atomic to remove the old rows first",
        )))
    }

    fn close(&self, _: bool) -> Vec<String> {
        let due = lock(&self.journal).take().filter(|(writer, _)| writer.slack >= WORTHWHILE_SLACK);
        let compacted = due.map(|(writer, _lock)| {
            writer.compact(&self.history(), TableTag::of(&self.table.name.table))
        });
        let expiry = self.expires.load(Ordering::Relaxed).then(|| {
            format!(
                "{} has a TTL, so the server removes whatever is, or becomes, too old for it",
                self.table.name
            )
        });
        compacted
            .and_then(Result::err)
            .map(|error| error.to_string())
            .into_iter()
            .chain(expiry)
            .collect()
    }
}
