//! The stops that keep changes by key from destroying what the user has not meant to lose.

use super::key;
use super::plan::{Findings, Planner};
use crate::check::Spot;
use crate::check::bounds::Bounds;
use crate::encode::Cells;
use crate::model::error::{Error, Result};
use crate::model::options::MaxDeletes;
use crate::server::reader::{self, TableReader};
use crate::source::is_listed_too_early;

/// Unless the user says otherwise, a sync may delete this many rows, or else this share of them.
const USUAL_ROWS: MaxDeletes = MaxDeletes::Rows(10);
const USUAL_SHARE: MaxDeletes = MaxDeletes::Percent(20.0);

/// The stop for a key that several stored rows have. `row` is one of them.
pub(super) fn shared_key(planner: &Planner<'_>, row: &Cells, rows: u64) -> Error {
    let table = planner.table();
    let key = key::describe(table, planner.key, row);

    Error::Undecided {
        found: format!(
            "{rows} rows of {} have {key}, so that key does not tell which one is meant. Nothing was written",
            table.name
        ),
        ways_out: vec![
            "--key A,B: name columns that tell all rows apart".into(),
            "remove all but one of those rows, and run the same command".into(),
        ],
    }
}

/// Fails if two records of a key, which apply one after the other, are in files that a shell has
/// put in the wrong order.
pub(super) fn check_file_order(
    planner: &Planner<'_>,
    earlier: Spot,
    later: Spot,
    row: &Cells,
) -> Result<()> {
    if earlier.input == later.input || planner.keyed.is_ordered {
        return Ok(());
    }

    let name_of = |spot: Spot| planner.inputs.inputs[spot.input].to_string();
    let (first, second) = (name_of(earlier), name_of(later));
    if !is_listed_too_early(&first, &second) {
        return Ok(());
    }

    Err(Error::Undecided {
        found: format!(
            "{first} comes before {second}, as a shell sorts names, and both have the key {}, so an older record could win. Nothing was written",
            key::describe(planner.table(), planner.key, row)
        ),
        ways_out: vec![
            "name the folder, or list the files by their numbers".into(),
            "--order-by FIELD: say which record is the later".into(),
            "load each file by itself, if this order is meant".into(),
        ],
    })
}

impl Planner<'_> {
    /// Fails if these changes must not be made without the user's word.
    pub(crate) fn guard(&self, findings: &Findings, reader: &dyn TableReader) -> Result<()> {
        self.guard_history(findings)?;

        if findings.counts.rows() > 0 {
            self.guard_corrections()?;
        }
        if findings.counts.deleted > 0 {
            self.guard_unfinished_files()?;
            self.guard_unreadable_keys()?;
            self.guard_deletes(findings, reader)?;
        }
        Ok(())
    }

    fn guard_history(&self, findings: &Findings) -> Result<()> {
        let Some(key) = &findings.first_replayed else {
            return Ok(());
        };

        let input = self
            .first_new
            .iter()
            .position(|first| *first > 0)
            .unwrap_or(0);
        Err(Error::Undecided {
            found: format!(
                "{} has records that were applied to {} before. Applying them again could undo newer changes: it would give other rows for {} of their keys, such as {key}. Nothing was written",
                self.inputs.inputs[input],
                self.table().name,
                findings.replayed_keys,
            ),
            ways_out: vec![
                "--assume-loaded: apply only the records that are new".into(),
                "--again: apply every record once more, in order".into(),
            ],
        })
    }

    fn guard_corrections(&self) -> Result<()> {
        let Some(input) = self.corrected_input else {
            return Ok(());
        };

        Err(Error::Undecided {
            found: format!(
                "{} may be a corrected copy of an older file, and applying it could undo the files that came after that one. Nothing was written",
                self.inputs.inputs[input]
            ),
            ways_out: vec![
                "--again, with every later file after it: apply them all, in order".into(),
                "--no-compare: apply it, since it holds new changes".into(),
            ],
        })
    }

    fn guard_unfinished_files(&self) -> Result<()> {
        if !self.keyed.syncs {
            return Ok(());
        }

        // If no input has a record, the limit on deletes says so.
        if self.records.count > 0 && self.inputs.intent.max_deletes.is_none() {
            self.checked.refuse_void(self.inputs)?;
        }

        let mut inputs = self.inputs.inputs.iter();
        let unfinished = inputs.find_map(|input| input.unfinished_sibling.as_ref());
        let Some(path) = unfinished else {
            return Ok(());
        };

        Err(Error::Undecided {
            found: format!(
                "{} is still being written, so the export may lack rows that --sync would delete. Nothing was written",
                path.display()
            ),
            ways_out: vec![
                "wait for the export to end, or remove that file, and run the same command".into(),
            ],
        })
    }

    /// A refused record keeps its stored row, which cannot be done if its key is not known.
    fn guard_unreadable_keys(&self) -> Result<()> {
        let surveys = self.checked.surveys.iter().enumerate();
        let refused = surveys.filter_map(|(input, survey)| Some((input, survey.unreadable_key?)));
        let not_worked_out = self
            .records
            .without_key
            .iter()
            .map(|veto| (veto.spot.input, veto.spot.line));

        let Some((input, line)) = refused
            .chain(not_worked_out)
            .next()
            .filter(|_| self.keyed.syncs)
        else {
            return Ok(());
        };
        Err(Error::Undecided {
            found: format!(
                "the key of the refused record at {}:{line} cannot be read, so --sync could delete its row. Nothing was written",
                self.inputs.inputs[input]
            ),
            ways_out: vec![
                "correct or remove that record, and run the same command".into(),
                "--on-duplicate update, in the place of --sync: apply the other records, and delete nothing".into(),
            ],
        })
    }

    fn guard_deletes(&self, findings: &Findings, reader: &dyn TableReader) -> Result<()> {
        let deleted = findings.counts.deleted;
        let limit = self.inputs.intent.max_deletes;
        if limit.is_none() && !self.keyed.syncs {
            return Ok(());
        }

        // A feed has read only its own keys.
        let in_reach = match limit {
            _ if self.keyed.syncs => findings.in_scope,
            Some(rows @ MaxDeletes::Rows(_)) if rows.allows(deleted, 0) => return Ok(()),
            _ => reader::count(reader, self.table(), &Bounds::default())?,
        };

        let is_usual =
            USUAL_ROWS.allows(deleted, in_reach) || USUAL_SHARE.allows(deleted, in_reach);
        let objection = match limit {
            Some(limit) if limit.allows(deleted, in_reach) => return Ok(()),
            Some(_) => "That is more than --max-deletes allows",
            None if self.records.count == 0 => {
                "The input has no record, as when an export has failed"
            }
            None if is_usual => return Ok(()),
            None => "An export that was cut short looks just like that",
        };

        Err(Error::Undecided {
            found: format!(
                "{deleted} of {in_reach} rows of {} would be deleted, such as those with {}. {objection}. Nothing was written",
                self.table().name,
                findings.first_deleted.join("; ")
            ),
            ways_out: vec![format!(
                "--max-deletes {deleted}: delete them, if the input is right"
            )],
        })
    }
}
