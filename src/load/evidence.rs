//! Gathers what the plan of a rerun needs to know about the table's contents.

use std::collections::HashMap;
use std::ops::Range;

use super::Job;
use crate::check::sample::{Sample, Sampler};
use crate::check::{Checked, Survey};
use crate::encode::Row;
use crate::error::Result;
use crate::receipt::history::{Load, State, gaps};
use crate::receipt::plan::{Contents, Hit};

/// Enough to tell a table that holds an input from one that does not.
const SPREAD: usize = 64;

/// What one input's plan will ask.
#[derive(Default)]
pub(super) struct Question<'a> {
    samples: Vec<&'a Sample>,
    /// Batches in doubt, whose rows prove something only if the input has them once.
    doubts: Vec<Range<u64>>,
}

fn thinned(samples: Vec<&Sample>) -> Vec<&Sample> {
    match samples.len() {
        count if count <= SPREAD => samples,
        count => (0..SPREAD).map(|step| samples[step * (count - 1) / (SPREAD - 1)]).collect(),
    }
}

impl<'a> Question<'a> {
    /// `every_batch` asks about each batch that has no receipt, not only about all of them.
    pub(super) fn about(survey: &'a Survey, load: Option<&Load>, every_batch: bool) -> Self {
        let receipts = || load.into_iter().flat_map(Load::receipts);
        let doubts: Vec<_> = receipts()
            .filter(|receipt| matches!(receipt.state, State::InDoubt { .. }))
            .map(|receipt| receipt.label.range.clone())
            .collect();
        let gaps = gaps(receipts(), survey.outline.end());
        let within = |ranges: &[Range<u64>], sample: &Sample| {
            ranges.iter().any(|range| range.contains(&sample.position))
        };
        let (mut samples, others): (Vec<_>, Vec<_>) =
            survey.samples.iter().partition(|sample| within(&doubts, sample));
        let (unsent, sent): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|sample| within(&gaps, sample));
        samples.extend(thinned(sent));
        samples.extend(if every_batch { unsent } else { thinned(unsent) });
        samples.sort_by_key(|sample| sample.position);
        Self { samples, doubts }
    }
}

impl Job<'_> {
    /// Answers every input's question, in as few scans of the table as can be.
    pub(super) fn probe(
        &self,
        checked: &Checked,
        questions: &[Question<'_>],
        ever_written: bool,
    ) -> Result<Vec<Contents>> {
        let (server, table) = (self.server, self.table());
        let samples: Vec<&Sample> =
            questions.iter().flat_map(|question| &question.samples).copied().collect();
        let holds_rows = if samples.is_empty() { None } else { server.holds_rows(&table.name)? };
        if holds_rows == Some(false) || (holds_rows.is_none() && !ever_written) {
            return Ok(vec![Contents::Empty; questions.len()]);
        }
        let mut found = server.find(table, &samples)?;
        let in_doubt = questions.iter().flat_map(|question| {
            question
                .samples
                .iter()
                .map(|sample| question.doubts.iter().any(|range| range.contains(&sample.position)))
        });
        let telling = samples
            .iter()
            .zip(&found)
            .zip(in_doubt)
            .filter(|((_, hit), in_doubt)| *in_doubt && hit.is_some_and(|hit| hit.whole == 1));
        let counts = self
            .count_in_inputs(checked, telling.map(|((sample, _), _)| sample.cells.sql.as_str()))?;
        for (sample, hit) in samples.iter().zip(&mut found) {
            if let Some(hit) = hit {
                hit.in_input = counts.get(sample.cells.sql.as_str()).copied();
            }
        }
        let mut rewrites = None;
        let mut found = found.into_iter();
        let answer = |question: &Question<'_>| {
            let mut hits: Vec<Hit> =
                found.by_ref().take(question.samples.len()).flatten().collect();
            if !hits.is_empty()
                && hits.iter().all(|hit| hit.whole == 0)
                && *rewrites.get_or_insert_with(|| server.rewrites_rows(&table.name))
            {
                hits.iter_mut().for_each(|hit| hit.trace = true);
            }
            Contents::Sampled(hits)
        };
        Ok(questions.iter().map(answer).collect())
    }

    fn count_in_inputs<'s>(
        &self,
        checked: &Checked,
        samples: impl Iterator<Item = &'s str>,
    ) -> Result<HashMap<&'s str, u64>> {
        let mut counts: HashMap<&str, u64> = samples.map(|cells| (cells, 0)).collect();
        let surveys = if counts.is_empty() { &[] } else { &checked.surveys[..] };
        for (index, survey) in surveys.iter().enumerate() {
            let (source, mut encoder) = self.intake.open(index, &survey.readings)?;
            let (sampler, mut row) = (Sampler::new(self.table(), &encoder), Row::default());
            source.scan(&mut |record| {
                if matches!(encoder.encode(record, &mut row), Ok(true))
                    && let Some(count) = counts.get_mut(sampler.take(0, &row).cells.sql.as_str())
                {
                    *count += 1;
                }
                Ok(self.server.watch.proceed()?)
            })?;
        }
        Ok(counts)
    }

    /// Whether rows that were committed early in the run have vanished. `early` and `last` name
    /// batches by input and range. The last batch shows that a probe can find rows at all.
    pub(super) fn have_vanished(
        &self,
        checked: &Checked,
        early: &[(usize, Range<u64>)],
        last: &(usize, Range<u64>),
        merges: bool,
    ) -> Result<bool> {
        let samples_of = |(input, range): &(usize, Range<u64>)| {
            let mut inside = checked.surveys[*input]
                .samples
                .iter()
                .filter(|sample| range.contains(&sample.position));
            inside.next().into_iter().chain(inside.next_back()).collect::<Vec<_>>()
        };
        let groups: Vec<Vec<&Sample>> = [last].into_iter().chain(early).map(samples_of).collect();
        if self.server.holds_rows(&self.table().name)? == Some(false) {
            return Ok(true);
        }
        let mut found = self.server.find(self.table(), &groups.concat())?.into_iter();
        let seen = |group: &Vec<&Sample>| {
            let hits: Vec<Hit> = found.by_ref().take(group.len()).flatten().collect();
            (!hits.is_empty())
                .then(|| hits.iter().any(|hit| if merges { hit.trace } else { hit.whole > 0 }))
        };
        let seen: Vec<Option<bool>> = groups.iter().map(seen).collect();
        Ok(seen[0] == Some(true) && seen.contains(&Some(false)))
    }
}
