//! All or nothing: one transaction on MySQL, a staging table on Doris and StarRocks.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::book::lock;
use super::send::{Part, Route, Shipment};
use super::write::Writing;
use crate::commit::labelled::{self, Statement};
use crate::commit::transactional::{Snag, Transaction};
use crate::commit::{Cause, Delivery};
use crate::error::{Error, Result};
use crate::options::Clear;
use crate::receipt::history::Entry;
use crate::report::Report;
use crate::schema::{Model, TableName};
use crate::sql::quote;

impl Writing<'_> {
    pub(super) fn send_atomically(&self, shipments: &[Shipment]) -> Result<bool> {
        let job = self.job;
        let overwrite = job.intake.options.clear != Clear::Nothing;
        let whole =
            || job.shipment(shipments.iter().flat_map(|shipment| shipment.parts.clone()).collect());
        match shipments {
            _ if !job.server.dialect().has_labels() => self.in_one_transaction(shipments, &whole()),
            // Doris would skip the label of an overwrite from an empty source.
            [] => job.clear().map(|()| true),
            [_] => self.send(Route { overwrite, ..job.route(self.checked) }, shipments),
            _ => self.through_staging(&whole(), overwrite),
        }
    }

    /// Sends a batch in doubt again, the way that it first went.
    pub(super) fn resend(&self, shipment: &Shipment) -> Result<bool> {
        let staged = self.book.history().attempts[&shipment.label].staged;
        let overwrite =
            self.job.intake.options.atomic && self.job.intake.options.clear != Clear::Nothing;
        match staged {
            true => self.through_staging(shipment, overwrite),
            false => self.send(
                Route { overwrite, ..self.job.route(self.checked) },
                std::slice::from_ref(shipment),
            ),
        }
    }

    fn in_one_transaction(&self, shipments: &[Shipment], whole: &Shipment) -> Result<bool> {
        let Self { job, checked, .. } = *self;
        let (server, table) = (job.server, &job.table().name);
        let mut transaction = Transaction::begin(server, job.checks_parents)
            .map_err(|fault| fault.during("start a transaction"))?;
        job.clear_within(&mut transaction)?;
        let (transaction, duplicates) = (Mutex::new(transaction), AtomicU64::new(0));
        job.pump(
            checked,
            Route { connections: 1, ..job.route(checked) },
            shipments,
            &|shipment, batch| {
                let mut transaction = lock(&transaction);
                let inserted = transaction
                    .record(&self.ledger_insert(shipment))
                    .and_then(|()| transaction.insert(batch, job.intake.options.on_duplicate));
                duplicates.fetch_add(
                    inserted.map_err(|snag| Cause::from(snag).at(self.place(shipment)))?,
                    Ordering::Relaxed,
                );
                self.show_progress(shipment);
                Ok(true)
            },
        )?;
        let committed =
            transaction.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner).commit();
        if let Err(fault) = committed {
            let ledger = server.read_ledger(table, true)?;
            if !whole
                .parts
                .first()
                .zip(ledger)
                .is_some_and(|(part, ledger)| ledger.covers(&part.receipt))
            {
                return Err(Cause::from(Snag::Fault(fault)).at(format!("the load of {table}")));
            }
        }
        if whole.parts.is_empty() {
            Ok(true)
        } else {
            self.conclude(whole, Delivery::Committed { duplicates: duplicates.into_inner() })
        }
    }

    /// A new staging table for each try: an earlier try's INSERT may still be reading its own.
    fn through_staging(&self, whole: &Shipment, overwrite: bool) -> Result<bool> {
        let Self { job, book, checked, .. } = *self;
        let (server, table) = (job.server, job.table());
        let mut columns = job.supplied(checked, 0..checked.surveys.len());
        if checked.order.generates_ids
            && columns.iter().any(|column| table.columns[*column].auto_increment)
        {
            return Err(Error::usage(
                "--atomic cannot stage rows of which only some give their auto-increment value; give it in all or in none",
            ));
        }
        let name = format!("rowferry_staging_{:016x}", fastrand::u64(..));
        let staging = table.name.sibling(&name);
        book.record(Entry::Staging { table: name.clone() })?;
        let create = format!(
            "CREATE TABLE IF NOT EXISTS {} LIKE {}",
            quote::table(&staging),
            quote::table(&table.name)
        );
        server.query(&create).map_err(|fault| {
            fault.during(&format!(
                "create a staging table like {}, which --atomic needs",
                table.name
            ))
        })?;

        let staged = self.fill(&staging, whole.parts.clone())?;
        // Tables that merge rows by key may well hold fewer than were sent.
        let expected = (table.model == Model::Append).then_some(staged);
        let count = server
            .query(&format!("SELECT COUNT(*) FROM {}", quote::table(&staging)))
            .map_err(|fault| fault.during(&format!("count the rows of {staging}")))?;
        if count
            .first(0)
            .parse::<u64>()
            .ok()
            .is_none_or(|count| count == 0 || expected.is_some_and(|expected| count != expected))
        {
            return Err(Error::server(
                format!("publish {staging}"),
                format!("it holds {} of the {staged} rows sent", count.first(0)),
            ));
        }
        server.watch.proceed()?;
        // The target gives out its own ids.
        columns = job
            .listed(checked)
            .into_iter()
            .filter(|column| columns.contains(column) || !table.columns[*column].auto_increment)
            .collect();
        let sql = job
            .insert(Route { overwrite, ..job.route(checked) }, &columns)
            .select_from(&whole.label, &staging);
        self.conclude(whole, self.deliver_labelled(whole, &sql, expected, true)?)
    }

    /// Returns how many rows went in. These labels are no receipts, and are never looked up again.
    fn fill(&self, staging: &TableName, parts: Vec<Part>) -> Result<u64> {
        let Self { job, checked, .. } = *self;
        let mut shipments = job.ship(checked, parts, true);
        for (index, shipment) in shipments.iter_mut().enumerate() {
            shipment.label = format!("{}_{index}", staging.table);
        }
        let staged = AtomicU64::new(0);
        job.pump(
            checked,
            Route { table: staging, ..job.route(checked) },
            &shipments,
            &|shipment, batch| {
                let statement = Statement {
                    database: staging.database(),
                    label: &shipment.label,
                    sql: &batch.sql,
                    rows: Some(batch.rows),
                    in_doubt: false,
                };
                let cause = match labelled::deliver(job.server, &statement) {
                    Delivery::Committed { .. } | Delivery::Found => {
                        staged.fetch_add(batch.rows, Ordering::Relaxed);
                        self.show_progress(shipment);
                        return Ok(true);
                    }
                    Delivery::Failed { cause, .. } => cause,
                    Delivery::Short(stored) => {
                        Cause::Refused(format!("it kept only {stored} of {} rows", batch.rows))
                    }
                    Delivery::Undecided(_) => Cause::Other(
                        "the server does not say whether it was staged; run the command again"
                            .into(),
                    ),
                };
                Err(cause.at(self.place(shipment)))
            },
        )?;
        Ok(staged.into_inner())
    }

    /// Drops the staging tables that the journal says we made, in this run or an earlier one.
    pub(super) fn drop_staging_tables(&self, report: &mut Report) {
        let names = self.book.history().staging.clone();
        for name in names {
            let staging = self.job.table().name.sibling(&name);
            let dropped = self.job.server.session().and_then(|mut session| {
                session.execute(&format!("DROP TABLE IF EXISTS {} FORCE", quote::table(&staging)))
            });
            let recorded = dropped
                .map_err(|fault| fault.during("drop it"))
                .and_then(|_| self.book.record(Entry::Dropped { table: name }));
            report.warnings.extend(recorded.err().map(|error| {
                format!("the staging table {staging} is left for the next run: {error}")
            }));
        }
    }
}
