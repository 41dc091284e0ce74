//! The receipts of a load by key: one for each input, once all of its changes are made.
//!
//! The changes are no ranges of records, so a batch has none. A rerun needs none either, since it
//! compares. They are for knowing a piece of history again, and for `status`.

use super::table::KeyedTable;
use crate::load::recording::Recorder;
use crate::load::write::OwnedRemoval;
use crate::load::{Channel, Job};
use crate::model::error::{Error, Result};
use crate::model::options::Rerun;
use crate::receipts::history::{Entry, History, Note};
use crate::receipts::label::{Label, LoadId};
use crate::rerun::facts::Subject;
use crate::rerun::replay::{self, Past};

impl Job<'_> {
    pub(super) fn pasts(&self, history: &History) -> Vec<Past> {
        let mut inputs = Vec::new();
        for (identity, survey) in self.identities.iter().zip(&self.checked.surveys) {
            inputs.push(Subject {
                identity,
                index: &survey.changes,
            });
        }
        let has_label = self.inputs.intent.label.is_some();
        replay::pasts(history, &inputs, &self.records.key_digests, has_label)
    }

    /// What an upsert removes first: what the user has said, or the rows of its corrected files.
    pub(super) fn removal_before_changes(&self, pasts: &[Past]) -> Result<Option<OwnedRemoval>> {
        let inputs = &self.inputs;
        let intent = &inputs.intent;
        if intent.clearing.is_some() {
            return Ok(Some(OwnedRemoval::Clearing));
        }

        let is_plain_upsert = intent
            .keyed
            .as_ref()
            .is_some_and(|keyed| !keyed.must_be_whole);
        let keeps_rows =
            intent.label.is_some() || matches!(intent.rerun, Rerun::Again | Rerun::OnlyMissing);
        let changed = inputs
            .inputs
            .iter()
            .zip(pasts)
            .filter(|(_, past)| past.has_changed);
        let paths: Vec<String> = changed.map(|(input, _)| input.to_string()).collect();
        if inputs.file_column().is_none() || !is_plain_upsert || keeps_rows || paths.is_empty() {
            return Ok(None);
        }

        if !inputs.features.has_transactions {
            return Err(Error::usage(format!(
                "{} has changed, and {} cannot replace its rows and change others by key in one load; leave out --on-duplicate, or pass --only-missing to keep its old rows",
                paths[0], inputs.features.dialect
            )));
        }
        Ok(Some(OwnedRemoval::Paths(paths)))
    }
}

impl KeyedTable<'_> {
    pub(super) fn record(&self, channel: &Channel<'_>) -> Result<()> {
        let job = self.job;
        let intent = &job.inputs.intent;
        let stamp = channel.new_stamp();

        // A feed may have deleted every row itself, and its pieces must still be known.
        let is_history = intent.is_history();
        let has_loads = !channel.history().loads.is_empty();
        let voids =
            has_loads && (intent.empties() || (self.look.is_empty == Some(true) && !is_history));
        if voids {
            channel.record(Entry::Void { before: stamp })?;
        }

        // A name has one line of receipts, and the rows without a key need it more.
        if job.has_rows_to_add() {
            return Ok(());
        }

        let mut notes = Vec::new();
        let mut receipts = Vec::new();
        for (input, survey) in job.checked.surveys.iter().enumerate() {
            let index = &survey.changes;
            if index.rows() == 0 || (self.pasts[input].is_on_record && !voids) {
                continue;
            }

            let identity = &job.identities[input];
            let load = LoadId {
                name: identity.key,
                stamp,
                again: false,
            };
            let label_for = |range| Label::new(job.tag(), &identity.name, load, index, range);
            receipts.push(label_for(0..index.end()));
            notes.push(Note {
                label: label_for(0..0),
                name: identity.name.clone(),
                path: identity.path,
                columns: is_history.then(|| [job.records.key_digests[input]].into()),
            });
        }

        if receipts.is_empty() {
            return Ok(());
        }
        Recorder { job, channel }.record_whole(&notes, &receipts, &self.look)
    }
}
