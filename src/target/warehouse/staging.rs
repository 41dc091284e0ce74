//! All or nothing on Doris and StarRocks: the rows go to a staging table, and one labelled
//! statement moves them on. A load of one batch is such a statement by itself.

use super::commit::{self, Delivery, Statement};
use super::store::LabelStore;
use super::{create, reply};
use crate::encode::CellKind;
use crate::error::{Error, Result};
use crate::rerun::history::{Entry, Fate};
use crate::rerun::label::TableTag;
use crate::schema::{Model, TableName};
use crate::target::wire::{insert, quote};
use crate::target::{Batch, Commit, CommitError, Dialect, Outcome, Removal, Store, lock};

const OVERWRITE_TRIES: u32 = 3;
const NOT_SWAPPED: &str = "the server has not swapped the new rows in, so readers see the old rows, and those of any new partition; run the command again";

#[derive(Default)]
pub(super) struct Staging {
    pub(super) overwrites: bool,
    /// Recorded once the old rows are gone.
    pub(super) void: Option<Entry>,
    /// Run once the rows are staged.
    pub(super) deletes: Vec<String>,
    only_batch: Option<Batch>,
    /// A new one for each try: an earlier try's INSERT may still be reading its own.
    pub(super) table: Option<TableName>,
    columns: Vec<usize>,
    batches: u64,
    rows: u64,
    /// How many of the rows leave their auto-increment value to the server.
    generated_ids: u64,
}

pub(super) fn cannot_delete(dialect: Dialect) -> Error {
    Error::usage(format!(
        "{dialect} cannot delete rows and load others as one transaction; drop --atomic, or use --truncate"
    ))
}

impl LabelStore<'_> {
    /// The inner error says that the account may not make one, or may not use it.
    pub(super) fn create_staging_table(&self) -> Result<Result<TableName>> {
        let (target, name) =
            (&self.table.name, format!("rowferry_staging_{:016x}", fastrand::u64(..)));
        let staging = target.sibling(&name);
        let action = format!("load {target} all or nothing, through a staging table");
        let way_out = if self.options.atomic { "drop --atomic" } else { "pass --no-atomic" };
        let obstacle =
            |why: String| Ok(Err(Error::server(&action, format!("{why}, or {way_out}"))));
        let grant =
            format!("grant this account {}", create::grants_for_scratch(self.server.dialect()));
        if create::would_be_locked_out(self.server, target, &["select", "insert", "drop"]) {
            return obstacle(grant);
        }
        self.receipts.record(Entry::Staging { table: name.clone() })?;
        let (new, old) = (quote::table(&staging), quote::table(target));
        let has_wide_names = self.table.columns.iter().any(|column| !column.name.is_ascii());
        let made = create::run(
            self.server,
            &format!("CREATE TABLE IF NOT EXISTS {new} LIKE {old}"),
            has_wide_names,
        );
        if made.as_ref().is_err_and(reply::has_changed_nothing) {
            self.receipts.record(Entry::Dropped { table: name })?;
        }
        match made.and_then(|()| self.server.query(&format!("SELECT 1 FROM {new} LIMIT 1"))) {
            Ok(_) => Ok(Ok(staging)),
            Err(fault) if self.server.is_denied(&fault) => obstacle(format!("{fault}; {grant}")),
            Err(fault) if reply::is_bad_syntax(&fault) => obstacle(format!(
                "the server cannot read its own definition of the table ({fault}); rename any field of a struct that is a reserved word or holds a space"
            )),
            Err(fault) => Err(fault.during(&action)),
        }
    }

    /// Once the old rows are gone, a staging table may be the only copy of the new ones. So it
    /// leaves the journal, and no later run drops it, unless this one succeeds.
    pub(super) fn delete_beside(
        &self,
        staged: Option<&TableName>,
        statements: &[String],
    ) -> Result<()> {
        if let Some(TableName { table, .. }) = staged {
            self.receipts.record(Entry::Dropped { table: table.clone() })?;
            *lock(&self.sole_copy) = staged.cloned();
        }
        for (done, sql) in statements.iter().enumerate() {
            if let Err(fault) = self.server.execute_once(sql) {
                if done == 0 && reply::has_changed_nothing(&fault) {
                    self.release_sole_copy()?;
                }
                return Err(self.during("clear", fault));
            }
        }
        Ok(())
    }

    pub(super) fn release_sole_copy(&self) -> Result<()> {
        let staged = lock(&self.sole_copy).take();
        staged.map_or(Ok(()), |staged| self.receipts.record(Entry::Staging { table: staged.table }))
    }

    /// These labels are no receipts, and are never looked up again.
    pub(super) fn stage_batch(&self, batch: Batch, is_only: bool) -> Result<(), CommitError> {
        let mut guard = lock(&self.staging);
        let staging = guard.get_or_insert_default();
        if is_only && staging.deletes.is_empty() {
            staging.only_batch = Some(batch);
            return Ok(());
        }
        let table = match staging.table.take().or_else(|| lock(&self.spare).take()) {
            Some(table) => table,
            None => self.create_staging_table()??,
        };
        let label = format!("{}_{}", table.table, staging.batches);
        staging.table = Some(table.clone());
        staging.batches += 1;
        staging.rows += batch.rows();
        staging.columns.clone_from(&batch.columns);
        if let Some(id) =
            batch.columns.iter().position(|column| self.table.columns[*column].auto_increment)
        {
            let ids = batch.cells.iter().skip(id).step_by(batch.columns.len());
            staging.generated_ids +=
                ids.filter(|cell| cell.kind == CellKind::Generated).count() as u64;
        }
        drop(guard);
        let sql = self.with_rows(self.head(&table, false, &label), &batch);
        let statement = Statement {
            database: table.database(),
            label: &label,
            sql: &sql,
            rows: Some(batch.rows()),
            in_doubt: false,
        };
        match commit::deliver(self.server, &statement, &|_| Ok(())) {
            Delivery::Committed | Delivery::Visible { .. } => Ok(()),
            Delivery::Failed { error, .. } => Err(error),
            Delivery::Short(stored) => {
                Err(CommitError::Refused(format!("it kept only {stored} of {} rows", batch.rows())))
            }
            Delivery::Held { .. } | Delivery::Unpublished { .. } => Err(CommitError::Failed(
                "the server does not say whether it was staged; run the command again".into(),
            )),
        }
    }

    /// The SELECT that moves the staged rows on, and how many it must move.
    fn moving(&self, staging: &Staging, table: &TableName) -> Result<(String, Option<u64>)> {
        if (1..staging.rows).contains(&staging.generated_ids) {
            return Err(Error::usage(
                "rows cannot be staged if only some give their auto-increment value; give it in all or in none, or load with --no-atomic",
            ));
        }
        // Tables that merge rows by key may well hold fewer than were sent.
        let expected = (self.table.model == Model::Append).then_some(staging.rows);
        let counted = self.server.query(&format!("SELECT COUNT(*) FROM {}", quote::table(table)));
        let count: u64 = counted
            .map_err(|fault| fault.during(&format!("count the rows of {table}")))?
            .first(0)
            .parse()
            .unwrap_or(0);
        if count == 0 || expected.is_some_and(|expected| count != expected) {
            return Err(Error::server(
                format!("publish {table}"),
                format!("it holds {count} of the {} rows sent", staging.rows),
            ));
        }
        // The target gives out its own ids.
        let mut columns = staging.columns.clone();
        columns.retain(|column| {
            staging.generated_ids == 0 || !self.table.columns[*column].auto_increment
        });
        let names = insert::column_names(&self.table, &columns);
        Ok((format!("({names}) SELECT {names} FROM {}", quote::table(table)), expected))
    }

    pub(super) fn publish_staged(&self, whole: &Commit) -> Result<Outcome, CommitError> {
        let staging = lock(&self.staging).take().unwrap_or_default();
        let (body, rows) = match (&staging.only_batch, &staging.table) {
            (Some(batch), _) => (self.with_rows(String::new(), batch), Some(batch.rows())),
            (None, Some(table)) => self.moving(&staging, table)?,
            // Doris would skip the label of an overwrite from an empty source.
            (None, None) => {
                self.delete_beside(None, &staging.deletes)?;
                staging
                    .overwrites
                    .then_some(Removal::Everything)
                    .iter()
                    .try_for_each(|all| self.remove(all))?;
                staging.void.into_iter().try_for_each(|void| self.receipts.record(void))?;
                return Ok(Outcome::Committed { duplicates: 0 });
            }
        };
        self.server.hooks.proceed()?;
        self.delete_beside(None, &staging.deletes)?;
        let deliver = |commit: &Commit| {
            let sql = self.head(&self.table.name, staging.overwrites, &commit.label) + &body;
            self.deliver(commit, &sql, rows, staging.table.is_some())
        };
        if !staging.overwrites {
            return deliver(whole);
        }
        // After a slow publish, Doris may skip the swap and still answer VISIBLE. An overwrite
        // doubles nothing, so it can go again under another label.
        let (mut commit, mut tries) = (whole.clone(), 1);
        while !self.overwrite(&commit.label, &|| deliver(&commit))? {
            if tries == OVERWRITE_TRIES {
                return Err(CommitError::Failed(NOT_SWAPPED.into()));
            }
            tries += 1;
            commit.label = format!(
                "{}bundle_{:x}",
                TableTag::of(&self.table.name.table).prefix(),
                fastrand::u64(..)
            );
        }
        staging.void.into_iter().try_for_each(|void| self.receipts.record(void))?;
        Ok(Outcome::Committed { duplicates: 0 })
    }

    /// An overwrite commits into new partitions and swaps them in afterwards. The old rows may
    /// equal the new ones, so only the partition ids show that it has happened. Returns false if it
    /// has committed without that.
    fn overwrite(
        &self,
        label: &str,
        deliver: &dyn Fn() -> Result<Outcome, CommitError>,
    ) -> Result<bool, CommitError> {
        let ids = || {
            Ok::<_, Error>(self.partitions()?.map(|(ids, _)| ids.into_values().collect::<Vec<_>>()))
        };
        let (before, mut backoff) = (ids()?, self.server.backoff());
        let mut outcome = deliver()?;
        loop {
            let is_swapped = before
                .as_ref()
                .zip(ids()?)
                .map(|(before, now)| !now.is_empty() && before.iter().all(|id| !now.contains(id)));
            let is_settled = !matches!(outcome, Outcome::Unsettled { .. });
            match is_swapped {
                Some(true) | None if is_settled => return Ok(true),
                Some(true) => {
                    return Ok(self.receipts.record_fate(label, Fate::Loaded).map(|()| true)?);
                }
                _ if is_settled => return Ok(false),
                _ if !backoff.wait("the new rows are not swapped in yet")? => {
                    return Err(CommitError::Failed(NOT_SWAPPED.into()));
                }
                _ if self
                    .receipts
                    .history()
                    .attempts
                    .get(label)
                    .is_some_and(|it| !it.committed) =>
                {
                    outcome = deliver()?
                }
                _ => {}
            }
        }
    }

    /// Drops the staging tables that the journal says we made, in this run or an earlier one.
    pub(super) fn drop_staging_tables(&self) -> Vec<String> {
        let names = self.receipts.history().staging.clone();
        let drop_table = |name: String| {
            let staging = self.table.name.sibling(&name);
            let sql = format!("DROP TABLE IF EXISTS {} FORCE", quote::table(&staging));
            let dropped = self.server.session().and_then(|mut session| session.execute(&sql));
            let recorded = dropped
                .map_err(|fault| fault.during("drop it"))
                .and_then(|_| self.receipts.record(Entry::Dropped { table: name }));
            recorded.err().map(|error| {
                format!("the staging table {staging} is left for the next run: {error}")
            })
        };
        names.into_iter().filter_map(drop_table).collect()
    }
}
