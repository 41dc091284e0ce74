//! Runs the checking pass over all inputs, and sums up what it found.
//!
//! The pass guesses that keys ascend, how each column spells its numbers and dates, and which key
//! the changes give. If a guess proves wrong, the pass starts again with what it has learnt.

use std::sync::atomic::Ordering;

use super::bounds::ColumnValues;
use super::keys::{KeyTracker, Order};
use super::rejects::RejectFiles;
use super::repeats::{Method, Place};
use super::scan::{self, Scanned};
use super::{ChangeSink, Checked, InputSet, Landmarks, Measure, Survey};
use crate::encode::{self, RecordKey};
use crate::model::error::{Error, Result};
use crate::model::report::Report;

/// The state of one try at the pass.
pub(super) struct Pass<'a> {
    pub(super) landmarks: &'a mut Landmarks,
    pub(super) measure: &'a Measure<'a>,
    pub(super) changes: &'a mut dyn ChangeSink,
    /// The key of a load by key, and then those that it goes by if no record gives that one.
    pub(super) candidate_keys: &'a [RecordKey],
    pub(super) has_given_key: bool,
    /// A copy of the caller's report, so that a try that is given up leaves no trace there.
    pub(super) report: Report,
    pub(super) keys: KeyTracker<'a>,
    pub(super) values: ColumnValues,
    pub(super) rejects: Option<RejectFiles<'a>>,
    /// How many title lines and blank lines the inputs had.
    pub(super) passed_over: u64,
    /// Some value was read by a guess at its spelling that proved wrong.
    pub(super) is_misread: bool,
}

impl Pass<'_> {
    pub(super) fn may_take_next_key(&self) -> bool {
        !self.has_given_key && self.candidate_keys.len() > 1
    }
}

impl InputSet<'_> {
    /// `changes` gets the records of a load by key.
    pub(crate) fn check(
        &self,
        mut landmarks: Landmarks,
        measure: &Measure<'_>,
        changes: &mut dyn ChangeSink,
        report: &mut Report,
    ) -> Result<Checked> {
        landmarks.vetoes.sort_by_key(|veto| veto.spot);
        let all_keys = match &self.intent.keyed {
            Some(keyed) => self.candidate_keys(keyed)?,
            None => Vec::new(),
        };

        let mut surveys: Vec<Survey> = self.inputs.iter().map(|_| Survey::default()).collect();
        let mut candidate_keys = &all_keys[..];
        let mut method = Method::Ascending;

        loop {
            self.opener.bytes_read.store(0, Ordering::Relaxed);
            if let Some(key) = candidate_keys.first() {
                changes.start(&key.columns);
            }

            let mut pass = Pass {
                landmarks: &mut landmarks,
                measure,
                changes,
                candidate_keys,
                has_given_key: false,
                report: report.clone(),
                keys: KeyTracker::new(self.table(), self.features, self.intent.op, method),
                values: ColumnValues::new(self.table()),
                rejects: self.reject_files()?,
                passed_over: 0,
                is_misread: false,
            };

            match self.scan_all(&mut surveys, &mut pass) {
                Ok(Scanned::KeysOutOfOrder) => method = Method::Hashed,
                Ok(Scanned::KeyNotGiven) => candidate_keys = &candidate_keys[1..],
                // The surveys now hold the right readings for the next try.
                Ok(Scanned::Whole) if pass.is_misread => {}
                Ok(Scanned::Whole) => return self.finish_pass(pass, surveys, report),
                Err(error) => {
                    *report = pass.report;
                    return Err(error);
                }
            }
        }
    }

    fn reject_files(&self) -> Result<Option<RejectFiles<'_>>> {
        let line_end = self.options.line_delimiter.as_deref();
        let create = |path| RejectFiles::create(path, self.inputs, line_end);
        self.options.rejects.as_deref().map(create).transpose()
    }

    fn scan_all(&self, surveys: &mut [Survey], pass: &mut Pass<'_>) -> Result<Scanned> {
        for (input, survey) in surveys.iter_mut().enumerate() {
            let scanned = scan::scan(self, input, survey, pass)?;
            if scanned != Scanned::Whole {
                return Ok(scanned);
            }
        }

        if pass.may_take_next_key() && pass.report.total_rows > pass.report.unselected_rows {
            return Ok(Scanned::KeyNotGiven);
        }
        Ok(Scanned::Whole)
    }

    fn finish_pass(
        &self,
        pass: Pass<'_>,
        surveys: Vec<Survey>,
        report: &mut Report,
    ) -> Result<Checked> {
        *report = pass.report;
        if report.null_markers > 0 {
            let count = report.null_markers;
            report.note_guess(format!("NA, N/A and #N/A read as NULL: {count}"));
        }
        if pass.passed_over > 0 {
            let count = pass.passed_over;
            report.note(format!("title or blank lines passed over: {count}"));
        }

        if let Some(rejects) = pass.rejects {
            close_rejects(rejects, report)?;
        }
        self.check_reject_budget(report)?;

        if let Some(place) = pass.keys.long_key {
            report.warn(self.long_key_warning(place));
        }
        if self.encoder.mapper.has_expressions() && !self.features.has_strict_expressions {
            report.warn("this server stores NULL where an expression of --columns fails".into());
        }

        let order = pass.keys.finish(self.inputs)?;

        // If every record is a row to add, the load is a plain one.
        let adds_rows = surveys.iter().any(|survey| survey.index.rows() > 0);
        let key = pass
            .candidate_keys
            .first()
            .filter(|_| pass.has_given_key || !adds_rows);

        Ok(Checked {
            key: key.map(|key| key.columns.clone()),
            ..self.conclude(surveys, pass.values, order)
        })
    }

    /// Fails if the inputs together have more refused rows than the options allow.
    fn check_reject_budget(&self, report: &Report) -> Result<()> {
        let rejected = report.rejected_rows;
        let total = report.total_rows - report.unselected_rows;

        match self.remedy_for_rejects(rejected, total) {
            Some(remedy) => Err(Error::Rejected {
                rejected,
                total,
                remedy,
            }),
            None => Ok(()),
        }
    }

    /// `None` if so many refused rows are allowed.
    pub(super) fn remedy_for_rejects(&self, rejected: u64, total: u64) -> Option<String> {
        let options = self.options;
        if let Some(most) = options.max_rejects
            && rejected > most
        {
            return Some(format!("--max-rejects allows {most}"));
        }
        if let Some(ratio) = options.max_reject_ratio
            && rejected as f64 / total as f64 > ratio
        {
            return Some(format!("the reject ratio allows {ratio} of them"));
        }

        let has_budget = options.max_rejects.is_some() || options.max_reject_ratio.is_some();
        if has_budget || rejected == 0 {
            None
        } else if rejected == total {
            Some("see their reasons".to_owned())
        } else {
            Some(format!(
                "correct them, or pass --max-rejects {rejected} to load the others"
            ))
        }
    }

    fn long_key_warning(&self, Place { input, line }: Place) -> String {
        let input = &self.inputs[input];
        let most = self.features.usual_key_bytes;
        format!(
            "{input}:{line}: the primary key is over {most} bytes, which the server refuses unless its primary_key_limit_size was raised"
        )
    }

    /// Lists the columns that the inputs supply, and accounts for what the others will hold.
    fn conclude(&self, surveys: Vec<Survey>, mut values: ColumnValues, order: Order) -> Checked {
        let with_rows = || surveys.iter().filter(|survey| survey.index.rows() > 0);

        let mut supplied = Vec::new();
        for (index, column) in self.table().columns.iter().enumerate() {
            if with_rows().any(|survey| survey.supplied[index]) {
                supplied.push(index);
            }
            if with_rows().all(|survey| survey.supplied[index]) {
                continue;
            }

            if let Some(cell) = encode::filling(column) {
                values.add_text(cell.text);
                values.add(index, &column.ty, cell, 0);
            } else {
                values.rule_out(index);
            }
        }

        Checked {
            surveys,
            supplied,
            values,
            order,
            key: None,
        }
    }
}

/// Writes out the rejects files, and tells the user where they are.
fn close_rejects(rejects: RejectFiles<'_>, report: &mut Report) -> Result<()> {
    for file in rejects.finish()? {
        let path = file.path.display();
        report.note(format!("the refused records are in {path}"));

        let folders = &file.folders;
        if !folders.is_empty() {
            report.warn(format!(
                "{path} lacks the values of its folders; load it from a folder {folders}"
            ));
        }
    }
    Ok(())
}
