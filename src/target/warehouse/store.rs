//! One table of Doris or StarRocks, for one run.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, OnceLock};

use rustc_hash::FxHashSet;

use super::commit::{self, Delivery, Statement};
use super::literals;
use super::packed::Packing;
use super::proof;
use super::receipts::Receipts;
use super::reply::{self, Reply};
use super::staging::{self, Staging};
use crate::check::bounds::Bounds;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::record::Sink;
use crate::rerun::facts::{Access, LabelEvidence, Look};
use crate::rerun::history::{Entry, Fate, History, Partitions};
use crate::schema::Type;
use crate::schema::{Model, Table, TableName};
use crate::target::select::{self, Words};
use crate::target::wire::{Fault, Server, insert, quote, scan};
use crate::target::{
    Batch, Cargo, Catalog, Commit, CommitError, Dialect, Outcome, Removal, Store, lock,
};

pub(super) struct LabelStore<'a> {
    pub(super) server: &'a Server,
    pub(super) table: Table,
    pub(super) options: &'a Options,
    pub(super) receipts: Receipts<'a>,
    /// Set once packed rows have been proved.
    packing: OnceLock<Packing>,
    /// Set from `begin` to `publish`.
    pub(super) staging: Mutex<Option<Staging>>,
    /// A staging table that has been made and not used yet.
    pub(super) spare: Mutex<Option<TableName>>,
    /// A staging table whose rows replace some that have been deleted.
    pub(super) sole_copy: Mutex<Option<TableName>>,
}

impl<'a> LabelStore<'a> {
    pub(super) fn new(server: &'a Server, table: Table, options: &'a Options) -> Self {
        let receipts = Receipts::new(server, table.name.clone());
        Self {
            server,
            table,
            options,
            receipts,
            packing: OnceLock::new(),
            staging: Mutex::default(),
            spare: Mutex::default(),
            sole_copy: Mutex::default(),
        }
    }

    pub(super) fn during(&self, verb: &str, fault: Fault) -> Error {
        fault.during(&format!("{verb} {}", self.table.name))
    }

    /// Doris takes the clauses only in this order: partitions, label, columns.
    pub(super) fn head(&self, table: &TableName, overwrites: bool, label: &str) -> String {
        let verb = match (overwrites, self.server.dialect()) {
            (false, _) => "INSERT INTO",
            (true, Dialect::Doris) => "INSERT OVERWRITE TABLE",
            (true, _) => "INSERT OVERWRITE",
        };
        let head = insert::head(
            verb,
            table,
            if *table == self.table.name { &self.options.partitions } else { &[] },
        );
        if label.is_empty() { head } else { format!("{head}WITH LABEL {} ", quote::name(label)) }
    }

    /// Appends the columns and the rows, in the form that this load has.
    pub(super) fn with_rows(&self, mut sql: String, batch: &Batch) -> String {
        let Some(packing) = self.packing.get() else { return self.with_values(sql, batch) };
        packing.write_rows(&batch.cells, &mut sql);
        sql
    }

    fn with_values(&self, mut sql: String, batch: &Batch) -> String {
        let dialect = self.server.dialect();
        insert::write_rows(&self.table, batch, &mut sql, |ty, cell, out| {
            literals::write(dialect, ty, cell, out)
        });
        sql
    }

    fn select(&self, list: &str, bounds: &Bounds) -> String {
        let literal = |ty: &Type, cell: &str| match ty {
            Type::Float { .. } => format!("CAST('{cell}' AS DOUBLE)"),
            _ => scan::literal(ty, cell),
        };
        select::statement(list, &self.table, bounds, &Words { literal, ..quote::WORDS })
    }

    /// The partition ids, and whether any partition was ever written to.
    pub(super) fn partitions(&self) -> Result<Option<(Partitions, bool)>> {
        let rows = match self
            .server
            .query(&format!("SHOW PARTITIONS FROM {}", quote::table(&self.table.name)))
        {
            Err(fault) if self.server.is_denied(&fault) => return Ok(None),
            rows => rows.map_err(|fault| self.during("list the partitions of", fault))?,
        };
        let mut ids = Partitions::new();
        for row in rows.iter() {
            let (name, id) = (row.get("PartitionName"), row.get("PartitionId"));
            // From StarRocks 3.2, one name may have several ids.
            ids.insert(
                if ids.contains_key(name) { format!("{name}#{id}") } else { name.to_owned() },
                id.to_owned(),
            );
        }
        Ok(Some((ids, rows.iter().any(|row| row.get("VisibleVersion") != "1"))))
    }

    /// Commits a statement that carries receipts, with the journal's entries before and after.
    /// `rows` is how many the server must report, where that is known.
    pub(super) fn deliver(
        &self,
        commit: &Commit,
        sql: &str,
        rows: Option<u64>,
        staged: bool,
    ) -> Result<Outcome, CommitError> {
        let (receipts, label) = (&self.receipts, commit.label.as_str());
        let in_doubt = receipts.history().attempts.contains_key(label);
        receipts.record_sending(commit, staged)?;
        let statement =
            Statement { database: self.table.name.database(), label, sql, rows, in_doubt };
        let (fate, outcome) =
            match commit::deliver(self.server, &statement, &|id| receipts.record_commit(label, id))
            {
                Delivery::Committed => {
                    (Some(Fate::Loaded), Ok(Outcome::Committed { duplicates: 0 }))
                }
                Delivery::Visible { may_be_ours: true } => {
                    (Some(Fate::Loaded), Ok(Outcome::Inferred))
                }
                Delivery::Visible { may_be_ours } => {
                    (Some(Fate::Loaded), Ok(Outcome::Unsettled { may_be_ours }))
                }
                Delivery::Unpublished { may_be_ours } => {
                    (None, Ok(Outcome::Unsettled { may_be_ours }))
                }
                Delivery::Held { may_be_ours } => {
                    receipts.note_held(label);
                    (None, Ok(Outcome::Unsettled { may_be_ours }))
                }
                Delivery::Short(stored) => {
                    let error = CommitError::Short { sent: rows.unwrap_or(stored), stored };
                    (Some(Fate::Short(stored.try_into().unwrap_or(u32::MAX))), Err(error))
                }
                Delivery::Failed { error, settled } => {
                    (settled.then_some(Fate::Aborted), Err(error))
                }
            };
        fate.map_or(Ok(()), |fate| receipts.record_fate(label, fate))?;
        outcome
    }
}

impl Store for LabelStore<'_> {
    fn statement(&self, batch: &Batch) -> String {
        self.with_values(self.head(&self.table.name, false, &batch.commit.label), batch)
    }

    fn try_bulk(&self, cargo: &Cargo<'_>) -> Result<Result<(), String>> {
        let proved = proof::prove(self.server, &self.table, cargo)?;
        Ok(proved.map(|packing| _ = self.packing.set(packing)))
    }

    fn rehearse(&self, batch: &Batch) -> Result<()> {
        let sql =
            self.with_values(format!("EXPLAIN {}", self.head(&self.table.name, false, "")), batch);
        let Err(fault) = self.server.query(&sql) else { return Ok(()) };
        // Without an expression of the user's, a syntax error means only that EXPLAIN takes no INSERT.
        let is_unsupported = self.options.columns.is_none() && reply::is_bad_syntax(&fault);
        match reply::of_labelled(&Err(fault.clone()), "") {
            _ if is_unsupported => Ok(()),
            Reply::Refused { .. } => Err(Error::input(self.table.name.to_string(), fault)),
            _ => Err(self.during("insert into", fault)),
        }
    }

    fn look(&self) -> Result<Look> {
        let holds_rows = self.server.holds_rows(&self.table.name)?;
        let (partitions, was_written) = self.partitions()?.unzip();
        let access = match holds_rows {
            _ if self.table.model == Model::Aggregate => Access::Summed,
            None => Access::Denied,
            Some(_) => Access::Readable,
        };
        let is_empty =
            holds_rows.or(was_written.filter(|was_written| !was_written)).map(|holds| !holds);
        Ok(Look { access, is_empty, partitions })
    }

    fn scan(&self, columns: &[usize], bounds: &Bounds, sink: &mut Sink<'_>) -> Result<()> {
        let sql = self.select(&insert::column_names(&self.table, columns), bounds);
        self.server
            .retrying(|session| scan::scan(session, &sql, sink))
            .map_err(|fault| self.during("read the rows of", fault))?
    }

    fn count(&self, bounds: &Bounds) -> Result<u64> {
        let rows = self
            .server
            .query(&self.select("COUNT(*)", bounds))
            .map_err(|fault| self.during("count the rows of", fault))?;
        Ok(rows.first(0).parse().unwrap_or(0))
    }

    fn lock(&self, wanted: FxHashSet<u64>) -> Result<()> {
        let partitions = || Ok(self.partitions()?.map(|(ids, _)| ids));
        self.receipts.open(self.options.state_dir.as_deref(), History::wanting(wanted), partitions)
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.receipts.history()
    }

    fn settle(&self) -> Result<HashMap<String, LabelEvidence>> {
        self.receipts.settle()
    }

    fn outwait(&self) -> Result<()> {
        self.receipts.outwait()
    }

    fn record(&self, entry: Entry) -> Result<()> {
        match (&entry, &mut *lock(&self.staging)) {
            (Entry::Void { .. }, Some(staging)) if staging.overwrites => staging.void = Some(entry),
            _ => self.receipts.record(entry)?,
        }
        Ok(())
    }

    fn remove(&self, removal: &Removal<'_>) -> Result<()> {
        let table = quote::table(&self.table.name);
        let statements = match removal {
            Removal::Everything => vec![format!("TRUNCATE TABLE {table}")],
            _ if self.options.atomic => return Err(staging::cannot_delete(self.server.dialect())),
            Removal::Statement(sql, params) => vec![quote::clear_statement(sql, params)?],
            Removal::Paths(column, paths) => {
                let among = |paths| select::among_paths(&self.table, *column, paths, &quote::WORDS);
                paths
                    .chunks(200)
                    .map(|it| format!("DELETE FROM {table} WHERE {}", among(it)))
                    .collect()
            }
        };
        match (removal, &mut *lock(&self.staging)) {
            (Removal::Everything, Some(staging)) => staging.overwrites = true,
            (Removal::Paths(..), Some(staging)) => staging.deletes = statements,
            (_, staging) => {
                let staged = staging.as_ref().and_then(|staging| staging.table.as_ref());
                self.delete_beside(staged, &statements)?;
            }
        }
        Ok(())
    }

    fn obstacle_to_replacing(
        &self,
        removal: &Removal<'_>,
        is_one_batch: bool,
    ) -> Result<Option<Error>> {
        if is_one_batch && matches!(removal, Removal::Everything) {
            return Ok(None);
        }
        Ok(self.create_staging_table()?.map(|table| *lock(&self.spare) = Some(table)).err())
    }

    fn commit(&self, batch: &Batch) -> Result<Outcome, CommitError> {
        let sql = self.with_rows(self.head(&self.table.name, false, &batch.commit.label), batch);
        self.deliver(&batch.commit, &sql, Some(batch.rows()), false)
    }

    fn begin(&self) -> Result<()> {
        *lock(&self.staging) = Some(Staging::default());
        Ok(())
    }

    fn stage(&self, batch: Batch, is_only: bool) -> Result<(), CommitError> {
        self.stage_batch(batch, is_only)
    }

    fn publish(&self, whole: &Commit) -> Result<Outcome, CommitError> {
        self.publish_staged(whole)
    }

    fn close(&self, has_succeeded: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if has_succeeded {
            warnings.extend(self.release_sole_copy().err().map(|error| error.to_string()));
        }
        warnings.extend(lock(&self.sole_copy).take().map(|table| {
            format!("--clear may have run, so the new rows are kept in {table}; drop it once they are loaded")
        }));
        warnings.extend(self.drop_staging_tables());
        warnings.extend(
            self.receipts
                .close()
                .err()
                .map(|error| format!("the journal was not compacted: {error}")),
        );
        warnings
    }
}
