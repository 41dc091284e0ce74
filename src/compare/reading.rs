//! The two sides of a comparison, each read into sorted hashes.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use super::comparison::TableRead;
use super::hasher::RowHasher;
use super::tally::{self, Class, Place};
use super::{Asked, Comparer, Comparison, Question, Reach, bounds_on};
use crate::check::bounds::Bounds;
use crate::check::sort::{Sorted, Sorter};
use crate::encode::{Cells, StoredEncoder};
use crate::model::error::Result;
use crate::model::progress::Event;
use crate::model::record::Halt;
use crate::receipts::ranges::meets;
use crate::server::reader::{ReadError, Select};

const ROWS_PER_EVENT: u64 = 4096;
/// More paths than this are not worth listing in a condition.
const LISTED_PATHS: usize = 1000;

pub(super) struct Reading<'a> {
    comparer: &'a Comparer<'a>,
    question: &'a Question,
    /// The columns that are compared. They start with those of `supplied`.
    columns: &'a [usize],
    supplied: &'a [usize],
    /// The count of both sides together, for showing progress.
    rows_read: AtomicU64,
    /// The table could not be read, so the inputs need not be.
    is_given_up: AtomicBool,
}

/// What has come of reading the table.
pub(super) enum Stored {
    Hashes(Sorted),
    /// The server prints the column at this place in the list in a form that we cannot read.
    Unreadable(usize),
}

pub(super) struct Sides {
    pub(super) stored: Result<Stored, ReadError>,
    /// `None` if the table has no row that could equal an input's.
    pub(super) supplied: Option<Result<Sorted>>,
}

fn class_of(position: u64, asked: &Asked) -> Class {
    let row = position..position + 1;
    if meets(&asked.loaded, &row) {
        Class::Loaded
    } else if meets(&asked.doubts, &row) {
        Class::InDoubt
    } else {
        Class::Fresh
    }
}

impl<'a> Reading<'a> {
    pub(super) fn new(
        comparer: &'a Comparer<'a>,
        question: &'a Question,
        columns: &'a [usize],
        supplied: &'a [usize],
    ) -> Self {
        Self {
            comparer,
            question,
            columns,
            supplied,
            rows_read: AtomicU64::new(0),
            is_given_up: AtomicBool::new(false),
        }
    }

    /// Reads the table, and the inputs beside it once it has a row to compare them with.
    pub(super) fn both_sides(&self, comparison: &mut Comparison) -> Sides {
        thread::scope(|scope| {
            let mut beside = None;
            let stored = self.table(comparison, &mut || {
                if beside.is_none() {
                    beside = Some(scope.spawn(|| self.inputs()));
                }
            });

            if !matches!(stored, Ok(Stored::Hashes(_))) {
                self.is_given_up.store(true, Ordering::Relaxed);
            }
            let supplied =
                beside.map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            Sides { stored, supplied }
        })
    }

    /// Adds a row to one side's own count, and now and then shows the count of both.
    #[inline]
    fn count(&self, own_rows: &mut u64) {
        *own_rows += 1;
        if own_rows.is_multiple_of(ROWS_PER_EVENT) {
            let rows = self.rows_read.fetch_add(ROWS_PER_EVENT, Ordering::Relaxed) + ROWS_PER_EVENT;
            self.comparer.inputs.hooks.tell(Event::Comparing { rows });
        }
    }

    /// The rows of a path are all read, unless its file is known to have been loaded as it is.
    fn bounds(&self) -> Bounds {
        let inputs = self.comparer.inputs;
        let bounds = bounds_on(inputs, self.comparer.checked, self.supplied);
        let Some(file_column) = inputs.file_column() else {
            return bounds;
        };

        let mut paths = Vec::new();
        for (input, asked) in inputs.inputs.iter().zip(&self.question.inputs) {
            if asked.replaces || asked.loaded.is_empty() {
                paths.push(input.to_string());
            }
        }

        match paths.len() {
            0 => bounds,
            1..=LISTED_PATHS => Bounds {
                or_paths: Some((file_column, paths)),
                ..bounds
            },
            _ => Bounds::default(),
        }
    }

    /// For each path, the first input that has it.
    fn inputs_by_path(&self) -> HashMap<String, usize> {
        let mut by_path = HashMap::new();
        for (index, input) in self.comparer.inputs.inputs.iter().enumerate() {
            by_path.entry(input.to_string()).or_insert(index);
        }
        by_path
    }

    /// Whether a value that we cannot read at this place may still be one that an input has given.
    /// Any other, such as a zero date, equals none of theirs.
    fn may_be_misprinted(&self, place: usize) -> bool {
        let column = &self.comparer.inputs.table().columns[self.columns[place]];
        place < self.supplied.len() && column.ty.is_printed_freely()
    }

    /// `on_candidate` hears of each row that could equal an input's.
    fn table(
        &self,
        comparison: &mut Comparison,
        on_candidate: &mut dyn FnMut(),
    ) -> Result<Stored, ReadError> {
        let mut sorter = Sorter::default();
        if !matches!(self.question.reach, Reach::Table | Reach::RewrittenTable) {
            return Ok(Stored::Hashes(sorter.seal()?));
        }

        let inputs = self.comparer.inputs;
        let table = inputs.table();
        let bounds = self.bounds();
        let not_doomed = Bounds {
            except: self.comparer.doomed.cloned(),
            ..bounds.clone()
        };
        // A row's path comes after its compared columns.
        let path_place = self.columns.len();
        let selected: Vec<usize> = self
            .columns
            .iter()
            .copied()
            .chain(inputs.file_column())
            .collect();
        let select = Select::Rows {
            forms: &[],
            columns: &selected,
            bounds: &not_doomed,
        };

        let by_path = self.inputs_by_path();
        let mut encoder = StoredEncoder::new(table, self.columns);
        let mut hasher = RowHasher::new(table, self.columns, self.comparer.key());
        let mut row = Cells::default();
        let mut rows = 0;
        let mut lasting_rows = 0;
        let mut unreadable = None;

        self.comparer.reader.read(table, select, &mut |record| {
            inputs.hooks.proceed()?;
            self.count(&mut rows);

            let mut doomed_by = None;
            if record.len() > path_place
                && let Some(&owner) = by_path.get(record.field(path_place).text)
            {
                comparison.inputs[owner].filed += 1;
                doomed_by = self.question.inputs[owner].replaces.then_some(owner);
            }
            if doomed_by.is_none() {
                lasting_rows += 1;
            }

            if let Err(place) = encoder.encode(record, &mut row) {
                if self.may_be_misprinted(place) {
                    unreadable = Some(place);
                    return Err(Halt::Enough);
                }
                return Ok(());
            }
            on_candidate();
            sorter.push(tally::stored(hasher.hash(&row), doomed_by))?;
            Ok(())
        })?;

        comparison.read = Some(TableRead {
            bounds,
            lasting_rows,
        });
        match unreadable {
            Some(place) => Ok(Stored::Unreadable(place)),
            None => Ok(Stored::Hashes(sorter.seal()?)),
        }
    }

    pub(super) fn inputs(&self) -> Result<Sorted> {
        let Comparer {
            inputs, checked, ..
        } = self.comparer;
        let key = self.comparer.key();
        let matching = self.comparer.matching();
        let mut hasher = RowHasher::new(inputs.table(), self.columns, key);
        let mut sorter = Sorter::default();
        let mut rows = 0;

        for (input, asked) in self.question.inputs.iter().enumerate() {
            inputs.reread(input, &checked.surveys[input], self.columns, 0, |row| {
                self.count(&mut rows);

                // The rows of one key must stay in their order, whatever their receipts say.
                let class = if key.is_some() {
                    Class::Loaded
                } else {
                    class_of(row.position, asked)
                };
                let place = Place {
                    input,
                    class,
                    position: row.position,
                };
                sorter.push(tally::supplied(hasher.hash(row.cells), place, matching))?;

                let goes_on = !self.is_given_up.load(Ordering::Relaxed);
                Ok(goes_on)
            })?;
        }
        sorter.seal()
    }
}
