//! After a server's refusal, tries the rows that are left in a transaction that is then dropped.

use std::ops::Range;

use super::Writer;
use crate::check::{Spot, Veto};
use crate::compare::Comparison;
use crate::encode::Cells;
use crate::load::narrow::{Lane, Order, Sieve};
use crate::model::error::Result;
use crate::receipts::ranges::{all_below, gaps, meets};
use crate::rerun::plan::Plan;
use crate::server::batch::{CommitError, Rows};
use crate::server::locked::{Scope, Transaction};

impl Writer<'_> {
    /// The records that the server refuses, but not many more than `most`. There are none if it
    /// cannot be asked. `plan` is the one that has failed, if there was one yet.
    pub(in crate::load) fn find_refused(
        &mut self,
        plan: Option<(&Plan, &Comparison)>,
        most: usize,
    ) -> Result<Vec<Veto>> {
        // A batch in doubt may be in the table, so it is never split.
        if self.channel.is_shared() || plan.is_some_and(|(plan, _)| !plan.resends.is_empty()) {
            return Ok(Vec::new());
        }
        self.channel.roll_back();

        let undone = self.undone.take();
        let removal = undone
            .as_ref()
            .and_then(|undone| undone.as_removal(&self.job.inputs));
        if self
            .channel
            .open(Scope {
                removal,
                is_one_batch: false,
            })?
            .is_some()
        {
            return Ok(Vec::new());
        }
        if let Some(removal) = removal {
            self.channel.remove(removal)?;
        }

        let vetoes = match self.channel.transaction() {
            Some(transaction) => self.try_rows(transaction, plan, most),
            None => Ok(Vec::new()),
        };
        self.channel.roll_back();
        vetoes.map_err(|error| error.at(format!("a trial of {}", self.job.table().name)))
    }

    fn try_rows(
        &self,
        transaction: &dyn Transaction,
        plan: Option<(&Plan, &Comparison)>,
        most: usize,
    ) -> Result<Vec<Veto>, CommitError> {
        let job = self.job;
        let lane = Lane {
            to: self.channel.destination(),
            form: job.forms.writer(),
        };
        let limit = job.limit(job.caps());
        let present = plan
            .filter(|(plan, _)| plan.leaves_out_present)
            .map(|(_, comparison)| comparison);

        transaction.check_at_once()?;
        let has_own_parents = job.table().references(&job.table().name);
        let order = if has_own_parents {
            Order::MayMatter
        } else {
            Order::CannotMatter
        };
        let mut sieve = Sieve::new(most, order);

        for (input, survey) in job.checked.surveys.iter().enumerate() {
            let ranges = self.unsent_ranges(input, plan.map(|(plan, _)| plan));
            let Some(first) = ranges.first().filter(|_| !sieve.is_full()) else {
                continue;
            };

            let columns = job.listed_columns();
            let mut rows = Rows {
                op: job.inputs.intent.op,
                columns: columns.clone(),
                cells: Cells::default(),
            };
            let mut spots = Vec::new();
            let mut send = |rows: &mut Rows, spots: &mut Vec<Spot>| {
                let sent = sieve.send(transaction, &lane, rows, |row| spots[row]);
                rows.cells.clear();
                spots.clear();
                sent.map(|_| !sieve.is_full())
                    .map_err(|error| error.at(job.inputs.inputs[input].to_string()))
            };

            job.inputs
                .reread(input, survey, &columns, first.start, |row| {
                    let is_present = present.is_some_and(|it| it.is_present(input, row.position));
                    if is_present || !meets(&ranges, &(row.position..row.position + 1)) {
                        return Ok(true);
                    }

                    let is_full = rows.count() >= limit.rows
                        || rows.cells.weight() + row.cells.weight() > limit.bytes;
                    if is_full && !spots.is_empty() && !send(&mut rows, &mut spots)? {
                        return Ok(false);
                    }
                    rows.cells.append(row.cells);
                    spots.push(Spot {
                        input,
                        position: row.position,
                        line: row.line,
                    });
                    Ok(true)
                })?;

            if !spots.is_empty() {
                send(&mut rows, &mut spots)?;
            }
        }

        // If every row passes in the end, their order is the fault, since a load keeps to it.
        let in_own_order = sieve.vetoes();
        while sieve.retry(transaction)? {}
        let in_any_order = sieve.vetoes();

        if in_any_order.is_empty() {
            return Ok(in_own_order);
        }
        Ok(in_any_order)
    }

    /// The records of an input that the plan has neither committed nor left in doubt.
    fn unsent_ranges(&self, input: usize, plan: Option<&Plan>) -> Vec<Range<u64>> {
        let end = self.job.checked.surveys[input].index.end();
        let Some(step) = plan.and_then(|plan| plan.steps.get(input)) else {
            return all_below(end);
        };

        let history = self.channel.history();
        let committed = history
            .loads
            .get(&step.load)
            .into_iter()
            .flat_map(|load| &load.receipts);
        let in_doubt = history
            .attempts
            .values()
            .flat_map(|attempt| &attempt.receipts);

        let mut settled = gaps(step.send.iter().cloned(), end);
        settled.extend(committed.map(|receipt| receipt.range.clone()));
        settled.extend(
            in_doubt
                .filter(|label| label.load == step.load)
                .map(|label| label.range.clone()),
        );
        gaps(settled, end)
    }
}
