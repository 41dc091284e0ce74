//! The sending pass: fills batches on this thread while others commit them.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crossbeam_channel::Receiver;

use super::Job;
use super::batching::PlannedBatch;
use super::merge::merge;
use crate::compare::Comparison;
use crate::encode::Cells;
use crate::model::error::{Error, Result};
use crate::receipts::label::Label;
use crate::server::batch::{Batch, Rows};
use crate::server::lock;

/// A batch with its rows.
pub(super) struct FilledBatch {
    /// Its place among the batches that are being sent.
    number: usize,
    pub(super) batch: Batch,
    /// How many records its rows were before any was merged.
    pub(super) records: u64,
    /// How many of its parts have yet to be read.
    missing_parts: usize,
}

/// Commits one batch, and says whether to go on.
pub(super) type Deliver<'a> =
    dyn Fn(&PlannedBatch, FilledBatch) -> Result<ControlFlow<()>> + Sync + 'a;

/// What the threads that commit have in common.
struct Senders<'a> {
    job: &'a Job<'a>,
    batches: &'a [PlannedBatch],
    deliver: &'a Deliver<'a>,
    is_stopped: AtomicBool,
    /// By the number of the batch.
    failures: Mutex<Vec<(usize, Error)>>,
}

impl Senders<'_> {
    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    /// The work of one thread. After a stop it only drains the queue, so that the filler ends.
    fn serve(&self, queue: &Receiver<FilledBatch>) {
        for mut filled in queue {
            if self.is_stopped() {
                continue;
            }

            // The form may have changed while the batch was being filled.
            filled.batch.form = self.job.forms.writer();
            let number = filled.number;
            let may_go_on = self.job.inputs.hooks.proceed();
            let delivered = may_go_on.and_then(|()| (self.deliver)(&self.batches[number], filled));

            if !matches!(delivered, Ok(ControlFlow::Continue(()))) {
                self.is_stopped.store(true, Ordering::Relaxed);
            }
            if let Err(error) = delivered {
                lock(&self.failures).push((number, error));
            }
        }
    }

    /// That of the earliest batch. Any other failure says more than an interruption.
    fn first_failure(&self) -> Option<Error> {
        let failures = std::mem::take(&mut *lock(&self.failures));
        let rank =
            |(number, error): &(usize, Error)| (matches!(error, Error::Interrupted), *number);
        failures
            .into_iter()
            .min_by_key(rank)
            .map(|(_, error)| error)
    }
}

/// A part, with the number of the batch that it belongs to.
struct Slot<'a> {
    input: usize,
    label: &'a Label,
    number: usize,
}

/// Reads the inputs once more, in order, and puts each row into its batch.
struct Filler<'a> {
    job: &'a Job<'a>,
    batches: &'a [PlannedBatch],
    /// The rows that this has found in the table are left out.
    present: Option<&'a Comparison>,
    /// Takes a full batch, and says whether another is wanted.
    emit: &'a dyn Fn(FilledBatch) -> bool,
    /// By number: the batches that await parts of later inputs.
    waiting: HashMap<usize, FilledBatch>,
}

impl Filler<'_> {
    fn fill(&mut self) -> Result<()> {
        let mut slots = Vec::new();
        for (number, batch) in self.batches.iter().enumerate() {
            for part in &batch.parts {
                slots.push(Slot {
                    input: part.input,
                    label: &part.label,
                    number,
                });
            }
        }
        slots.sort_by_key(|slot| (slot.input, slot.label.range.start));

        for of_one_input in slots.chunk_by(|a, b| a.input == b.input) {
            if self.fill_from_input(of_one_input)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A batch leaves only once its records have been found to be those that were checked.
    fn fill_from_input(&mut self, mut slots: &[Slot<'_>]) -> Result<ControlFlow<()>> {
        let job = self.job;
        let input = slots[0].input;
        let survey = &job.checked.surveys[input];
        let columns = job.listed_columns();

        let mut current: Option<FilledBatch> = None;
        let mut taken = 0;
        let mut is_wanted = true;
        job.inputs
            .reread(input, survey, &columns, slots[0].label.range.start, |row| {
                let slot = &slots[0];
                if row.position < slot.label.range.start {
                    return Ok(true);
                }

                let filled = current.get_or_insert_with(|| self.batch_for(slot.number, &columns));
                if !self
                    .present
                    .is_some_and(|comparison| comparison.is_present(input, row.position))
                {
                    filled.batch.rows.cells.append(row.cells);
                    filled.records += 1;
                }
                taken += 1;
                let Some(filled) = current.take_if(|_| taken == slot.label.rows) else {
                    return Ok(true);
                };

                if row.digest != survey.index.extent(&(0..slot.label.range.end)).digest {
                    return Err(job.inputs.changed(input));
                }
                is_wanted = self.finish_part(filled);
                taken = 0;
                slots = &slots[1..];
                Ok(is_wanted && !slots.is_empty())
            })?;

        if !is_wanted {
            return Ok(ControlFlow::Break(()));
        }
        if !slots.is_empty() {
            return Err(job.inputs.changed(input));
        }
        Ok(ControlFlow::Continue(()))
    }

    /// The batch of this number as far as it is filled.
    fn batch_for(&mut self, number: usize, columns: &[usize]) -> FilledBatch {
        if let Some(begun) = self.waiting.remove(&number) {
            return begun;
        }

        // A buffer that grows leaves its smaller selves behind in memory.
        let planned = &self.batches[number];
        let size = |count| usize::try_from(count).unwrap_or(0);
        let bytes = size(self.job.bytes(&planned.parts));
        let cells = Cells::with_capacity(size(planned.rows()) * columns.len(), bytes);

        let batch = Batch {
            commit: planned.commit(),
            rows: Rows {
                op: self.job.inputs.intent.op,
                columns: columns.to_vec(),
                cells,
            },
            form: self.job.forms.writer(),
            lines: self.job.lines_of(planned),
            is_only: self.batches.len() == 1,
        };
        FilledBatch {
            number,
            batch,
            records: 0,
            missing_parts: planned.parts.len(),
        }
    }

    /// Returns whether more batches are wanted.
    fn finish_part(&mut self, mut filled: FilledBatch) -> bool {
        filled.missing_parts -= 1;
        if filled.missing_parts > 0 {
            self.waiting.insert(filled.number, filled);
            return true;
        }

        if self.job.checked.order.keys_repeat {
            merge(self.job.table(), &mut filled.batch.rows);
        }
        (self.emit)(filled)
    }
}

impl Job<'_> {
    /// Sends the batches, less the rows that `present` has found. Breaks if `deliver` does. The
    /// batches that are on their way are always seen through.
    pub(super) fn send_batches(
        &self,
        batches: &[PlannedBatch],
        present: Option<&Comparison>,
        connections: usize,
        deliver: &Deliver<'_>,
    ) -> Result<ControlFlow<()>> {
        let senders = Senders {
            job: self,
            batches,
            deliver,
            is_stopped: AtomicBool::new(false),
            failures: Mutex::default(),
        };

        let filled = thread::scope(|scope| {
            // The queue holds nothing, so only one batch more than the connections is in memory.
            let (sender, queue) = crossbeam_channel::bounded(0);
            for _ in 0..connections.min(batches.len()) {
                let queue = queue.clone();
                let senders = &senders;
                scope.spawn(move || senders.serve(&queue));
            }
            drop(queue);

            let emit = |filled| !senders.is_stopped() && sender.send(filled).is_ok();
            Filler {
                job: self,
                batches,
                present,
                emit: &emit,
                waiting: HashMap::new(),
            }
            .fill()
        });

        if let Some(error) = senders.first_failure() {
            return Err(error);
        }
        filled?;
        Ok(if senders.is_stopped() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    }
}
