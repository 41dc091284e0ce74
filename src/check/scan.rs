//! Checks the records of one input. [`Scanner::take`] runs for every record, and must stay fast.

use std::sync::atomic::Ordering;

use super::digests::ColumnDigests;
use super::index::IndexBuilder;
use super::keys::KeyCheck;
use super::pass::Pass;
use super::repeats::Place;
use super::{InputSet, Namesakes, RefusedRecord, Spot, Survey, Veto, readings};
use crate::encode::{Change, Encoded, RecordKey, RowEncoder};
use crate::model::error::Result;
use crate::model::progress::Event;
use crate::model::record::{Halt, Record};
use crate::model::report::{Notice, Reject, Report};
use crate::model::schema::Table;
use crate::source::Layout;

/// How many records pass between two reports of progress.
const RECORDS_PER_EVENT: u64 = 1024;
/// The brackets around a row in a statement, and the comma after it.
const ROW_PUNCTUATION_BYTES: u64 = 3;
/// A statement may list columns that this input lacks, each as `DEFAULT,` or the like.
const LACKING_COLUMN_BYTES: u64 = 16;
/// No spelling of a row takes this many times its weight.
const MOST_EXPANSION: u64 = 16;

const REFUSED_BEFORE: &str = "was refused by the server when this input was loaded; once the cause is gone, --only-missing loads it";

/// How a scan ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scanned {
    Whole,
    /// The keys turned out not to ascend, so the pass must start again and hash them.
    KeysOutOfOrder,
    /// No record gives the key of the changes, so the pass must start again with the next one.
    KeyNotGiven,
}

/// Reads the input with this number. If it is read whole, `survey` gets what was learnt.
pub(super) fn scan(
    inputs: &InputSet<'_>,
    input: usize,
    survey: &mut Survey,
    pass: &mut Pass<'_>,
) -> Result<Scanned> {
    let table = inputs.table();
    let (source, mut encoder) = inputs.open(input, &survey.readings)?;
    let layout = source.layout.clone();
    pass.keys.start_input(&encoder.columns);
    pass.changes.start_input(&encoder.columns)?;

    // A header shows at once that an input lacks a key.
    let key = pass.candidate_keys.first();
    if input == 0
        && pass.may_take_next_key()
        && key.is_some_and(|key| !encoder.may_give(&key.columns))
    {
        return Ok(Scanned::KeyNotGiven);
    }

    let no_namesakes = Namesakes::default();
    let namesakes = pass.landmarks.namesakes.get(input).unwrap_or(&no_namesakes);
    let mut boundaries = [&pass.landmarks.unfinished[..], &namesakes.boundaries].concat();
    boundaries.sort_unstable();
    let ends = namesakes.ends.clone();

    let (max_rows, max_bytes) = inputs.limits(inputs.features.caps);
    let names = encoder
        .columns
        .iter()
        .map(|column| table.columns[*column].folded_name.as_str());
    let lacking_columns = (table.columns.len() - encoder.columns.len()) as u64;
    let vetoes = pass
        .landmarks
        .vetoes
        .iter()
        .filter(|veto| veto.spot.input == input);

    let mut scanner = Scanner {
        inputs,
        table,
        input,
        layout: &layout,
        room: inputs.room(),
        padding: ROW_PUNCTUATION_BYTES + LACKING_COLUMN_BYTES * lacking_columns,
        records_before: pass.report.total_rows,
        key,
        change: Change::default(),
        running_digest: 0,
        vetoes: vetoes.rev().cloned().collect(),
        changes: IndexBuilder::new(encoder.shape, &[], u64::MAX, u64::MAX),
        builder: IndexBuilder::new(encoder.shape, &boundaries, max_rows, max_bytes),
        digests: ColumnDigests::new(names, &ends),
        survey: Survey::default(),
    };

    let size = inputs.inputs[input].size();
    let keeps_raw = inputs.options.rejects.is_some();
    let mut sink = |record: &Record<'_>, digest| scanner.take(record, digest, &mut encoder, pass);
    let Some(passed_over) = source.relay(size, keeps_raw, &mut sink)? else {
        return Ok(Scanned::KeysOutOfOrder);
    };
    pass.passed_over += passed_over;

    *survey = scanner.finish(encoder, pass)?;
    Ok(Scanned::Whole)
}

/// What is gathered while one input is read.
struct Scanner<'a> {
    inputs: &'a InputSet<'a>,
    table: &'a Table,
    input: usize,
    layout: &'a Layout,
    /// The most bytes of rows that one statement can carry.
    room: u64,
    /// What each row takes in a statement beside its cells.
    padding: u64,
    /// How many records the earlier inputs had.
    records_before: u64,
    key: Option<&'a RecordKey>,
    /// The record at hand. Of a row to add, only the cells count.
    change: Change,
    /// The digest of all records so far, accepted or not.
    running_digest: u64,
    /// Those of this input that are still to come, the next one last.
    vetoes: Vec<Veto>,
    builder: IndexBuilder<'a>,
    changes: IndexBuilder<'a>,
    digests: ColumnDigests<'a>,
    /// What is known of the refused records.
    survey: Survey,
}

impl Scanner<'_> {
    #[inline]
    fn take(
        &mut self,
        record: &Record<'_>,
        digest: u64,
        encoder: &mut RowEncoder<'_>,
        pass: &mut Pass<'_>,
    ) -> Result<(), Halt> {
        let position = pass.report.total_rows - self.records_before;
        pass.report.total_rows += 1;
        if position.is_multiple_of(RECORDS_PER_EVENT) {
            self.tell_progress(&pass.report)?;
        }

        let digest = digest.wrapping_mul(encoder.salt);
        self.running_digest = self.running_digest.wrapping_add(digest);
        let spot = Spot {
            input: self.input,
            position,
            line: record.line,
        };

        let encoded = match self.encode(record, encoder) {
            Ok(Encoded::Unselected) => {
                pass.report.unselected_rows += 1;
                return Ok(());
            }
            Ok(encoded) => encoded,
            Err(reject) => {
                self.refuse(record, *reject, encoder, pass)?;
                return self.keep_key(record, spot, digest, encoder, pass);
            }
        };

        let bytes = self.row_bytes(&encoder.columns, pass);
        if let Some(reject) = self.objection(position, bytes, pass) {
            self.survey.left_out.push(position);
            self.refuse(record, *reject, encoder, pass)?;
            return self.keep_key(record, spot, digest, encoder, pass);
        }

        if encoded == Encoded::Change {
            self.changes
                .add(position, record.line, digest, 0, &pass.landmarks.inputs);
            return Ok(pass.changes.add(spot, &self.change)?);
        }

        self.builder
            .add(position, record.line, digest, bytes, &pass.landmarks.inputs);
        if !pass.landmarks.is_trial {
            self.add_cells(position, &encoder.columns, pass);
        }

        let place = Place {
            input: self.input,
            line: record.line,
        };
        match pass.keys.add(&self.change.cells, place)? {
            KeyCheck::Noted => Ok(()),
            KeyCheck::OutOfOrder => Err(Halt::Enough),
        }
    }

    #[inline]
    fn encode(
        &mut self,
        record: &Record<'_>,
        encoder: &mut RowEncoder<'_>,
    ) -> Result<Encoded, Box<Reject>> {
        if let Some(key) = self.key {
            return encoder.encode_change(record, key, &mut self.change);
        }

        let is_selected = encoder.encode(record, None, &mut self.change.cells)?;
        Ok(if is_selected {
            Encoded::Keyless
        } else {
            Encoded::Unselected
        })
    }

    /// Why a record whose values are sound is refused all the same.
    #[inline]
    fn objection(&mut self, position: u64, bytes: u64, pass: &Pass<'_>) -> Option<Box<Reject>> {
        let this_record = RefusedRecord {
            position,
            digest: self.running_digest,
        };

        let mut found = None;
        while let Some(veto) = self.vetoes.pop_if(|veto| veto.spot.position <= position) {
            found = Some(veto).filter(|veto| veto.spot.position == position);
        }

        if let Some(veto) = found {
            if !veto.is_by_server {
                return Some(Reject::of_row(&*veto.reason));
            }
            self.survey.refused.push(this_record);
            return Some(Reject::of_row(format!(
                "the server refused this row: {}",
                veto.reason
            )));
        }

        if pass.landmarks.refused.contains(&self.running_digest) {
            self.survey.refused.push(this_record);
            return Some(Reject::of_row(REFUSED_BEFORE));
        }

        (bytes > self.room).then(|| self.too_large(bytes))
    }

    /// What a load by key still needs of a refused record.
    fn keep_key(
        &mut self,
        record: &Record<'_>,
        spot: Spot,
        digest: u64,
        encoder: &mut RowEncoder<'_>,
        pass: &mut Pass<'_>,
    ) -> Result<(), Halt> {
        let (Some(key), Some(keyed)) = (self.key, &self.inputs.intent.keyed) else {
            return Ok(());
        };

        // A piece of history must be known again, whichever of its records pass next time.
        if keyed.is_history {
            self.changes
                .add(spot.position, spot.line, digest, 0, &pass.landmarks.inputs);
        }

        if keyed.syncs {
            if encoder.encode_refused(record, key, &mut self.change) {
                pass.changes.add(spot, &self.change)?;
            } else {
                self.survey.unreadable_key.get_or_insert(spot.line);
            }
        }
        Ok(())
    }

    /// Fails if the caller has cancelled the load.
    fn tell_progress(&self, report: &Report) -> Result<()> {
        let hooks = self.inputs.hooks;
        hooks.proceed()?;

        hooks.tell(Event::Checking {
            rows: report.total_rows,
            bytes: self.inputs.opener.bytes_read.load(Ordering::Relaxed),
            total_bytes: report.bytes,
        });
        Ok(())
    }

    /// What the row takes in a statement. A row that surely fits is only estimated.
    #[inline]
    fn row_bytes(&self, columns: &[usize], pass: &Pass<'_>) -> u64 {
        let estimate = self.change.cells.weight() + self.padding;
        if estimate < self.room / MOST_EXPANSION {
            estimate
        } else {
            (pass.measure)(columns, &self.change.cells) + self.padding
        }
    }

    /// Takes the row's cells into the digests and the bounds of their columns.
    #[inline]
    fn add_cells(&mut self, position: u64, columns: &[usize], pass: &mut Pass<'_>) {
        let records_read = pass.report.total_rows;
        self.digests.reach(position);
        pass.values.add_text(self.change.cells.text());

        for (at, (cell, &column)) in self.change.cells.iter().zip(columns).enumerate() {
            self.digests.add(at, cell, position);
            pass.values
                .add(column, &self.table.columns[column].ty, cell, records_read);
        }
    }

    fn too_large(&self, bytes: u64) -> Box<Reject> {
        let room = self.room;
        let remedy = self.inputs.features.statement_remedy;
        Reject::of_row(format!(
            "takes {bytes} bytes as SQL, more than the {room} that fit in one statement{remedy}"
        ))
    }

    fn refuse(
        &self,
        record: &Record<'_>,
        mut reject: Reject,
        encoder: &RowEncoder<'_>,
        pass: &mut Pass<'_>,
    ) -> Result<(), Halt> {
        reject.file = self.inputs.inputs[self.input].to_string();
        reject.line = record.line;

        if let Some(files) = &mut pass.rejects {
            files.add(self.layout, &encoder.folders, record, &reject)?;
        }
        pass.report.add_reject(reject);
        Ok(())
    }

    fn finish(self, encoder: RowEncoder<'_>, pass: &mut Pass<'_>) -> Result<Survey> {
        let input = &self.inputs.inputs[self.input];
        let survey = Survey {
            index: self.builder.finish(self.digests.finish()),
            changes: self.changes.finish(Vec::new()),
            key: self.key.cloned(),
            ..self.survey
        };
        pass.has_given_key |= encoder.has_given_key;

        tell_how_read(self.layout, &encoder, &mut pass.report);
        if survey.index.rows() > 0 {
            // A later input may begin with this one.
            pass.landmarks.inputs.insert(survey.index.digest());
        }

        if survey.has_records() {
            warn_of_unused_paths(self.inputs, self.input, &encoder, &mut pass.report);
        } else if pass.report.rejected_rows == 0 {
            pass.report
                .tell(Notice::EmptyInput(format!("{input} gave no rows to load")));
        }

        let spellings: Vec<_> = encoder.spellings().collect();
        let settled = readings::settle(input, self.table, &spellings, &mut pass.report)?;
        pass.is_misread |= settled.is_misread;

        Ok(Survey {
            supplied: encoder.supplied,
            readings: settled.readings,
            ..survey
        })
    }
}

fn tell_how_read(layout: &Layout, encoder: &RowEncoder<'_>, report: &mut Report) {
    let note = format!("read as {}", layout.description);
    if layout.is_guessed {
        report.note_guess(note);
    } else {
        report.note(note);
    }

    for note in encoder.mapping.notes() {
        report.note(note);
    }
    report.null_markers += encoder.null_markers;
}

/// A JSON path that no record has is likely to be misspelt.
fn warn_of_unused_paths(
    inputs: &InputSet<'_>,
    input: usize,
    encoder: &RowEncoder<'_>,
    report: &mut Report,
) {
    if inputs.options.json_paths.is_empty() {
        return;
    }

    let input = &inputs.inputs[input];
    for &column in &encoder.columns {
        if !encoder.supplied[column] {
            let name = &inputs.table().columns[column].name;
            report.warn(format!("no record of {input} has the path of `{name}`"));
        }
    }
}
