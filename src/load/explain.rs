//! What a plan means for the user: the files, lines and counts of its stops and of its notes.

use std::ops::Range;

use super::Job;
use super::batching::PlannedBatch;
use crate::compare::Comparison;
use crate::model::error::Error;
use crate::model::options::Rerun;
use crate::receipts::evidence::Access;
use crate::receipts::ranges::meets;
use crate::rerun::facts::Facts;
use crate::rerun::plan::Plan;
use crate::rerun::standing::Standing;
use crate::rerun::stop::{Cause, Particulars, Stop};

const PLACES_LISTED: usize = 5;
/// Of a folder's many files that were loaded before, the summary names only the first.
const INPUTS_NOTED: usize = 5;

impl Job<'_> {
    /// A range of records as its file and lines.
    fn lines(&self, input: usize, range: &Range<u64>) -> String {
        let file = &self.inputs.inputs[input];
        let (first, last) = self.checked.surveys[input].index.extent(range).lines;
        if first < last {
            format!("{file}:{first}-{last}")
        } else {
            format!("{file}:{first}")
        }
    }

    pub(super) fn lines_of(&self, batch: &PlannedBatch) -> String {
        let (Some(first), Some(last)) = (batch.parts.first(), batch.parts.last()) else {
            return format!("the load of {}", self.table().name);
        };
        if first.input == last.input {
            return self.lines(
                first.input,
                &(first.label.range.start..last.label.range.end),
            );
        }

        let start = self.lines(first.input, &first.label.range);
        let end = self.lines(last.input, &last.label.range);
        format!("{start} through {end}")
    }

    /// The files and lines of the first `most` rows in these ranges whose positions are wanted.
    pub(super) fn first_places(
        &self,
        input: usize,
        ranges: &[Range<u64>],
        most: usize,
        is_wanted: impl Fn(u64) -> bool,
    ) -> Vec<String> {
        let mut places = Vec::new();
        let Some(first) = ranges.first().filter(|_| most > 0) else {
            return places;
        };

        // A file that has changed since only costs the message some lines.
        _ = self.inputs.reread(
            input,
            &self.checked.surveys[input],
            &[],
            first.start,
            |row| {
                if meets(ranges, &(row.position..row.position + 1)) && is_wanted(row.position) {
                    places.push(format!("{}:{}", self.inputs.inputs[input], row.line));
                }
                Ok(places.len() < most)
            },
        );
        places
    }

    pub(super) fn explain(&self, stop: &Stop, comparison: &Comparison, access: Access) -> Error {
        let input = stop.input;
        let ranges = match &stop.cause {
            Cause::Short { range, .. } => std::slice::from_ref(range),
            _ => &stop.ranges,
        };
        let start = ranges.first().map_or(0, |range| range.start);
        let end = ranges.last().map_or(0, |range| range.end);
        let rows = self.checked.surveys[input].index.rows_in(ranges);
        let present = comparison.present(input, ranges);

        // The message names the rows that are missing if that is the trouble, else those that are there.
        let lists_present = stop.cause != Cause::Missing;
        let candidates = if lists_present {
            present
        } else {
            rows - present
        };
        let most = usize::try_from(candidates)
            .unwrap_or(usize::MAX)
            .min(PLACES_LISTED);
        let is_listed = |position| comparison.is_present(input, position) == lists_present;

        stop.explain(&Particulars {
            input: self.inputs.inputs[input].to_string(),
            table: self.table().name.to_string(),
            place: self.lines(input, &(start..end)),
            rows,
            present,
            first: self.first_places(input, ranges, most, is_listed),
            obstacle: access.obstacle(),
            has_other_inputs: input > 0,
            blind_spots: self.blind_spots(comparison),
        })
    }

    /// What the comparison could not see.
    pub(super) fn blind_spots(&self, comparison: &Comparison) -> Vec<String> {
        let mut spots = Vec::new();
        if !comparison.left_out.is_empty() {
            let names = self.table().column_list(&comparison.left_out);
            spots.push(format!(
                "rows were compared without {names}, whose stored values cannot be known"
            ));
        }
        if !comparison.rounded.is_empty() {
            let names = self.table().column_list(&comparison.rounded);
            spots.push(format!(
                "rows were compared on {names}, only to the digits that the server prints"
            ));
        }
        spots
    }

    /// An input's name, with how much of it these ranges are if they are not all.
    fn share_of(&self, input: usize, ranges: &[Range<u64>]) -> String {
        let file = &self.inputs.inputs[input];
        let index = &self.checked.surveys[input].index;
        let rows = index.rows_in(ranges);
        if rows == index.rows() {
            return file.to_string();
        }
        format!("part of {file} ({rows} of {} rows)", index.rows())
    }

    /// What an earlier load, or an earlier input, has to do with this input.
    fn note_on_past(
        &self,
        input: usize,
        standing: &Standing,
        facts: &Facts<'_>,
        plan: &Plan,
    ) -> Option<String> {
        let files = self.inputs.inputs;
        if plan.steps.get(input).is_some_and(|step| step.replaces) {
            return Some(format!(
                "{} is a corrected copy, and replaces the rows of its path",
                files[input]
            ));
        }
        if let Some(twin) = standing.twin {
            let share = self.share_of(input, &standing.loaded);
            return Some(format!(
                "{share} has the same records as {}, and loads once",
                files[twin]
            ));
        }

        let load = &facts.history.loads[&standing.loaded_as?];
        let mut note = format!(
            "{} was loaded as {}",
            self.share_of(input, &standing.receipted),
            load.name
        );
        if load.at > 0
            && let Ok(time) = jiff::Timestamp::from_second(load.at)
        {
            note += &format!(" at {time}");
        }
        Some(note)
    }

    pub(super) fn notes(
        &self,
        facts: &Facts<'_>,
        standings: &[Standing],
        comparison: &Comparison,
        plan: &Plan,
    ) -> Vec<String> {
        let mut notes = Vec::new();
        for (input, standing) in standings.iter().enumerate() {
            if let Some(note) = self.note_on_past(input, standing, facts, plan) {
                notes.push(note);
            }
        }
        if notes.len() > INPUTS_NOTED {
            let more = notes.len() - INPUTS_NOTED;
            notes.truncate(INPUTS_NOTED);
            notes.push(format!(
                "{more} more inputs were loaded before, in whole or in part"
            ));
        }

        let would_compare = matches!(facts.policy.rerun, Rerun::Careful | Rerun::AssumeLoaded)
            && !facts.starts_empty()
            && !facts.policy.upserts;
        if would_compare && let Some(why) = facts.look.access.obstacle() {
            notes.push(format!(
                "the table cannot be compared, since {why}; this run went by its receipts"
            ));
        }

        notes.extend(self.blind_spots(comparison));
        notes
    }
}
