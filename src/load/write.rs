//! The writing half of a load: rounds of planning and sending, then the last look at the table.

use std::collections::{BTreeMap, HashSet};
use std::sync::Mutex;

use super::Job;
use super::book::{Book, lock};
use super::rerun::{Decision, Memory};
use super::send::{Part, Route, Shipment};
use crate::check::Checked;
use crate::commit::labelled::{self, Statement};
use crate::commit::{Delivery, transactional};
use crate::error::{Error, Result};
use crate::options::{Clear, OnDuplicate};
use crate::progress::Event;
use crate::receipt::history::{Entry, Outcome, Partitions};
use crate::receipt::plan::{Fate, Word};
use crate::receipt::stop::Stop;
use crate::report::Report;
use crate::schema::Model;
use crate::server::ledger;

#[derive(Default)]
struct Tally {
    rows: u64,
    duplicates: u64,
    batches: u64,
    /// For the progress of this round.
    sent_rows: u64,
    bytes: u64,
    total_bytes: u64,
    /// Labels whose fate the rows must settle, with what the server said and their rows.
    undecided: Vec<(String, Word, u64)>,
    /// A label that an earlier run had used was met, and the plan has allowed for that.
    expects_found: bool,
}

/// One run's writing.
pub(super) struct Writing<'a> {
    pub(super) job: &'a Job<'a>,
    pub(super) book: &'a Book<'a>,
    pub(super) checked: &'a Checked,
    tally: Mutex<Tally>,
}

impl Job<'_> {
    /// `replaces` says that the table has been, or is being, cleared for this load.
    pub(crate) fn write(
        &self,
        book: &Book<'_>,
        checked: &Checked,
        replaces: bool,
        report: &mut Report,
    ) -> Result<()> {
        let writing = Writing { job: self, book, checked, tally: Mutex::default() };
        let mut memory = Memory::default();
        if replaces {
            self.restart(&book.history(), 0..checked.surveys.len(), false, &mut memory);
        }
        let written = writing.run(&mut memory, report);
        writing.drop_staging_tables(report);
        let tally = lock(&writing.tally);
        report.batches = tally.batches;
        report.loaded_rows = (tally.rows - tally.duplicates).min(report.accepted_rows());
        if written.is_ok() {
            report.skipped_rows = report.accepted_rows() - report.loaded_rows;
        }
        written
    }

    pub(super) fn route(&self, checked: &Checked) -> Route<'_> {
        let connections =
            self.intake.options.connections.unwrap_or(self.server.dialect().default_connections());
        Route {
            table: &self.table().name,
            overwrite: false,
            connections: if checked.order.serial { 1 } else { connections },
        }
    }
}

impl Writing<'_> {
    fn run(&self, memory: &mut Memory, report: &mut Report) -> Result<()> {
        let Self { job, book, checked, .. } = *self;
        let mut patience = job.server.patience();
        loop {
            let decision = job.decide(book, checked, memory, report)?;
            let freed: Vec<&String> =
                decision.loads.iter().flat_map(|(_, steps)| &steps.free).collect();
            if !freed.is_empty() {
                freed
                    .into_iter()
                    .try_for_each(|label| book.record_outcome(label, Outcome::Aborted))?;
                continue;
            }
            let doubtful = self.doubtful(&decision)?;
            let parts = self.parts(&decision, |steps| &steps.send);
            let is_atomic = job.intake.options.atomic
                && (!parts.is_empty() || job.intake.options.clear != Clear::Nothing);
            let began = self.begin(&decision, !doubtful.is_empty() || !parts.is_empty())?;
            let shipments =
                if doubtful.is_empty() { job.ship(checked, parts, is_atomic) } else { doubtful };
            self.expect(&shipments);
            let is_resend = shipments.first().is_some_and(|shipment| shipment.in_doubt);
            let complete = match shipments.first() {
                // One at a time, since each answer may change the plan.
                Some(first) if is_resend => self.resend(first)?,
                _ if is_atomic => self.send_atomically(&shipments)?,
                _ => self.send(job.route(checked), &shipments)?,
            };
            if complete && !is_resend {
                return self.finish(decision, &shipments, began);
            }
            let mut tally = lock(&self.tally);
            tally.expects_found |= !complete && !is_resend && tally.undecided.is_empty();
            memory
                .words
                .extend(tally.undecided.iter().map(|(label, word, _)| (label.clone(), *word)));
            // For a batch that is known to be committed, the plan does the waiting.
            let is_held = |shipment: &&Shipment| {
                tally
                    .undecided
                    .iter()
                    .any(|(label, word, _)| *label == shipment.label && *word == Word::Held)
            };
            if let Some(Shipment { parts, .. }) = shipments.iter().find(is_held)
                && !patience.wait(
                    "the server holds a batch's label, and does not say whether it was committed",
                )?
            {
                return Err(job.stop(
                    checked,
                    parts[0].input,
                    &Stop::InDoubt(parts[0].receipt.range.clone()),
                ));
            }
        }
    }

    fn parts(
        &self,
        decision: &Decision,
        ranges: impl Fn(&crate::receipt::plan::Steps) -> &Vec<std::ops::Range<u64>>,
    ) -> Vec<Part> {
        let mut parts = Vec::new();
        for (input, (id, steps)) in decision.loads.iter().enumerate() {
            let outline = &self.checked.surveys[input].outline;
            parts.extend(
                ranges(steps)
                    .iter()
                    .map(|range| Part { input, receipt: id.label(outline, range.clone()) }),
            );
        }
        parts
    }

    /// The batches in doubt that must go again. Each must be whole, as it was first sent.
    fn doubtful(&self, decision: &Decision) -> Result<Vec<Shipment>> {
        let history = self.book.history();
        let mut by_label: BTreeMap<&String, Vec<Part>> = BTreeMap::new();
        for (input, (id, steps)) in decision.loads.iter().enumerate() {
            for label in steps.resend.iter().collect::<HashSet<_>>() {
                let own =
                    history.attempts[label].receipts.iter().filter(|receipt| receipt.load == *id);
                by_label
                    .entry(label)
                    .or_default()
                    .extend(own.map(|receipt| Part { input, receipt: receipt.clone() }));
            }
        }
        let mut shipments = Vec::new();
        for (label, parts) in by_label {
            if parts.len() != history.attempts[label].receipts.len() {
                return Err(self.job.stop(
                    self.checked,
                    parts[0].input,
                    &Stop::InDoubt(parts[0].receipt.range.clone()),
                ));
            }
            shipments.push(Shipment { label: label.clone(), parts, in_doubt: true });
        }
        shipments.sort_by_key(|shipment| {
            (shipment.parts[0].input, shipment.parts[0].receipt.range.start)
        });
        Ok(shipments)
    }

    /// Records what the plan has settled, and the loads that are about to be sent.
    fn begin(&self, decision: &Decision, sends: bool) -> Result<bool> {
        let Self { job, book, .. } = *self;
        book.make_writable()?;
        for label in decision.loads.iter().flat_map(|(_, steps)| &steps.confirm) {
            book.record_outcome(label, Outcome::Loaded)?;
        }
        book.adopt(
            self.parts(decision, |steps| &steps.adopt)
                .into_iter()
                .map(|part| (part.receipt, job.names[part.input].as_str()))
                .collect(),
        )?;
        {
            // What this run sent and the rows have since confirmed counts as this run's.
            let (history, mut tally) = (book.history(), lock(&self.tally));
            for (_, _, rows) in std::mem::take(&mut tally.undecided)
                .into_iter()
                .filter(|(label, ..)| !history.attempts.contains_key(label))
            {
                (tally.rows, tally.batches) = (tally.rows + rows, tally.batches + 1);
            }
        }
        let has_ended =
            |(id, _): &(_, _)| book.history().loads.get(id).is_none_or(|load| load.ended);
        let begins = sends || !decision.loads.iter().all(has_ended);
        if begins {
            self.record_begin(decision, decision.partitions.clone())?;
        }
        Ok(begins)
    }

    fn record_begin(&self, decision: &Decision, partitions: Partitions) -> Result<()> {
        let loads = decision.loads.iter().zip(&self.checked.surveys).zip(&self.job.names);
        let loads = loads
            .map(|(((id, _), survey), name)| (id.label(&survey.outline, 0..0), name.clone()))
            .collect();
        self.book.record(Entry::Begin { at: crate::receipt::now(), loads, partitions })
    }

    fn expect(&self, shipments: &[Shipment]) {
        let mut tally = lock(&self.tally);
        tally.total_bytes = tally.bytes
            + shipments.iter().map(|shipment| shipment.bytes(self.checked)).sum::<u64>();
        if !shipments.is_empty() {
            self.job.server.watch.tell(Event::Sending {
                rows: tally.sent_rows,
                bytes: tally.bytes,
                total_bytes: tally.total_bytes,
            });
        }
    }

    pub(super) fn show_progress(&self, shipment: &Shipment) {
        let mut tally = lock(&self.tally);
        (tally.sent_rows, tally.bytes) =
            (tally.sent_rows + shipment.rows(), tally.bytes + shipment.bytes(self.checked));
        self.job.server.watch.tell(Event::Sending {
            rows: tally.sent_rows,
            bytes: tally.bytes,
            total_bytes: tally.total_bytes,
        });
    }

    pub(super) fn place(&self, shipment: &Shipment) -> String {
        let (first, last) = (&shipment.parts[0], &shipment.parts[shipment.parts.len() - 1]);
        let place = |input, range| self.job.place(self.checked, input, &range);
        match first.input == last.input {
            true => place(first.input, first.receipt.range.start..last.receipt.range.end),
            false => format!(
                "{} through {}",
                place(first.input, first.receipt.range.clone()),
                place(last.input, last.receipt.range.clone())
            ),
        }
    }

    pub(super) fn ledger_insert(&self, shipment: &Shipment) -> String {
        ledger::insert(
            &self.job.table().name,
            shipment.parts.iter().map(|part| (&part.receipt, self.job.names[part.input].as_str())),
        )
    }

    pub(super) fn send(&self, route: Route<'_>, shipments: &[Shipment]) -> Result<bool> {
        let job = self.job;
        job.pump(self.checked, route, shipments, &|shipment, batch| {
            let delivery = match job.server.dialect().has_labels() {
                true => self.deliver_labelled(shipment, &batch.sql, Some(batch.rows), false)?,
                false => transactional::deliver(
                    job.server,
                    &self.ledger_insert(shipment),
                    batch,
                    job.intake.options.on_duplicate,
                    job.checks_parents,
                ),
            };
            let goes_on = self.conclude(shipment, delivery)?;
            self.show_progress(shipment);
            Ok(goes_on)
        })
    }

    pub(super) fn deliver_labelled(
        &self,
        shipment: &Shipment,
        sql: &str,
        rows: Option<u64>,
        staged: bool,
    ) -> Result<Delivery> {
        self.book.record_sending(&shipment.label, shipment.receipts(), staged)?;
        let database = self.job.table().name.database();
        Ok(labelled::deliver(
            self.job.server,
            &Statement { database, label: &shipment.label, sql, rows, in_doubt: shipment.in_doubt },
        ))
    }

    /// Records and counts a delivery, and says whether the plan still holds.
    pub(super) fn conclude(&self, shipment: &Shipment, delivery: Delivery) -> Result<bool> {
        let record = |outcome| self.book.record_outcome(&shipment.label, outcome);
        match delivery {
            Delivery::Committed { duplicates } => {
                {
                    let mut tally = lock(&self.tally);
                    (tally.rows, tally.duplicates, tally.batches) = (
                        tally.rows + shipment.rows(),
                        tally.duplicates + duplicates,
                        tally.batches + 1,
                    );
                }
                self.job.server.watch.tell(Event::Committed {
                    label: &shipment.label,
                    place: &self.place(shipment),
                });
                record(Outcome::Loaded).map(|()| true)
            }
            // The label may have outlived its rows, so the first such find calls for a probe.
            Delivery::Found => record(Outcome::Loaded).map(|()| lock(&self.tally).expects_found),
            Delivery::Undecided(word) => {
                lock(&self.tally).undecided.push((shipment.label.clone(), word, shipment.rows()));
                Ok(false)
            }
            Delivery::Short(stored) => record(Outcome::Short(stored)).and(Err(Error::Short {
                place: self.place(shipment),
                sent: shipment.rows(),
                stored,
            })),
            Delivery::Failed { cause, settled } => {
                if settled {
                    record(Outcome::Aborted)?;
                }
                Err(cause.at(self.place(shipment)))
            }
        }
    }

    /// Makes sure that the table was not emptied or replaced under the load.
    fn finish(&self, decision: Decision, shipments: &[Shipment], began: bool) -> Result<()> {
        let Self { job, book, checked, .. } = *self;
        let (table, options) = (job.table(), job.intake.options);
        let overwrote = options.atomic && options.clear != Clear::Nothing;
        let current =
            if began { job.server.partitions(&table.name)?.map(|(ids, _)| ids) } else { None };
        let is_kept = current
            .as_ref()
            .is_none_or(|current| Fate::of(&decision.partitions, false, current) == Fate::Kept);
        let failed =
            |reason: &str| Err(Error::server(format!("finish loading {}", table.name), reason));
        if overwrote && is_kept && current.is_some() && !decision.partitions.is_empty() {
            // An overwrite commits into temporary partitions, and swaps them in afterwards.
            return failed(
                "the server committed the new rows but did not swap them in; run the command again",
            );
        }
        if !overwrote && (!is_kept || self.have_vanished(&decision, shipments)?) {
            return failed(
                "the table was emptied or replaced while it was being loaded, so rows are missing; run the command again to see what is left",
            );
        }
        if let Some(partitions) = current {
            book.record(Entry::End { partitions })?;
        }
        let loads = decision
            .loads
            .iter()
            .zip(&checked.surveys)
            .zip(&job.names)
            .filter(|(((id, _), _), _)| id.generation.again);
        let unclosed = loads.filter(|(((id, _), _), _)| {
            book.history().loads.get(id).is_some_and(|load| load.closing.is_none())
        });
        book.adopt(
            unclosed
                .map(|(((id, _), survey), name)| (id.label(&survey.outline, 0..0), name.as_str()))
                .collect(),
        )
    }

    fn have_vanished(&self, decision: &Decision, shipments: &[Shipment]) -> Result<bool> {
        let Self { job, checked, .. } = *self;
        let options = job.intake.options;
        let span = |shipment: &Shipment| {
            (shipment.parts[0].input, shipment.parts[0].receipt.range.clone())
        };
        let Some((last, earlier)) = shipments.split_last().filter(|_| !options.atomic) else {
            return Ok(false);
        };
        let mut early: Vec<_> =
            earlier.iter().take(job.route(checked).connections).map(span).collect();
        // What an earlier run loaded can vanish too, unless the user has vouched for it.
        let first = checked.surveys[0]
            .outline
            .pieces(0..checked.surveys[0].outline.end())
            .into_iter()
            .next();
        let was_skipped = |piece: &std::ops::Range<u64>| {
            decision.loads[0].1.send.first().is_none_or(|sent| sent.start >= piece.end)
        };
        early.extend(
            first
                .filter(|piece| {
                    was_skipped(piece) && options.rerun != crate::options::Rerun::AssumeLoaded
                })
                .map(|piece| (0, piece)),
        );
        let merges =
            job.table().model != Model::Append || options.on_duplicate != OnDuplicate::Error;
        let may_be_hidden = lock(&self.tally).duplicates > 0
            || (merges
                && (checked.order.lacks_key
                    || job.server.dialect().has_labels() && checked.order.keys_repeat));
        if early.is_empty() || may_be_hidden {
            return Ok(false);
        }
        job.have_vanished(checked, &early, &span(last), merges)
    }
}
