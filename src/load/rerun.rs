//! Decides what each input still needs: finds its receipts, gathers evidence, and asks the plan.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::Job;
use super::book::Book;
use super::evidence::Question;
use crate::check::Checked;
use crate::error::{Error, Result};
use crate::options::{OnDuplicate, Rerun};
use crate::receipt::history::{History, Load, Partitions, State};
use crate::receipt::label::{Generation, LoadId};
use crate::receipt::plan::{
    Contents, Facts, Fate, Lookout, Plan, Policy, Steps, Word, plan, resumes_again,
};
use crate::receipt::stop::Stop;
use crate::report::Report;
use crate::schema::Model;

/// What one run has learnt between its rounds of planning.
#[derive(Default)]
pub(super) struct Memory {
    /// The generations that this run started, by input.
    own: HashMap<usize, LoadId>,
    /// What deliveries said of their labels, which is more than asking the server would.
    pub(super) words: HashMap<String, Word>,
    outwaited: bool,
}

pub(super) struct Decision {
    /// For each input, the load that it belongs to and what is left to do.
    pub(super) loads: Vec<(LoadId, Steps)>,
    pub(super) partitions: Partitions,
}

fn doubts(load: Option<&Load>) -> impl Iterator<Item = String> {
    load.into_iter().flat_map(Load::receipts).filter_map(|receipt| match &receipt.state {
        State::InDoubt { sent_as } => Some(sent_as.clone()),
        _ => None,
    })
}

impl Job<'_> {
    pub(super) fn policy(&self, checked: &Checked) -> Policy {
        let (table, options) = (self.table(), self.intake.options);
        let is_keyed =
            !table.keys.is_empty() && table.model != Model::Aggregate && !checked.order.lacks_key;
        let merges = table.model != Model::Append || options.on_duplicate != OnDuplicate::Error;
        Policy {
            rerun: options.rerun,
            has_label: options.label.is_some(),
            has_ledger: !self.server.dialect().has_labels(),
            upserts: is_keyed && merges,
            refuses_repeats: is_keyed && !merges,
        }
    }

    pub(super) fn stop(&self, checked: &Checked, input: usize, stop: &Stop) -> Error {
        let locate = |range: &_| {
            (self.place(checked, input, range), checked.surveys[input].outline.extent(range).rows)
        };
        stop.explain(&self.intake.inputs[input].to_string(), &self.table().name.to_string(), locate)
    }

    /// Starts a new generation for these inputs.
    pub(super) fn restart(
        &self,
        history: &History,
        inputs: impl Iterator<Item = usize>,
        again: bool,
        memory: &mut Memory,
    ) {
        let stamp = history.next_stamp(jiff::Timestamp::now().as_millisecond().unsigned_abs());
        for input in inputs {
            let mut id = self.firsts[input].clone();
            id.generation = Generation { stamp, again };
            memory.own.insert(input, id);
        }
    }

    fn counted<'h>(
        &self,
        history: &'h History,
        checked: &Checked,
        memory: &Memory,
    ) -> Vec<Option<&'h Load>> {
        let digests = checked.surveys.iter().map(|survey| survey.outline.digest());
        let mut loads = history.counted(
            &self.firsts.iter().cloned().zip(digests).collect::<Vec<_>>(),
            self.intake.options.label.is_some(),
        );
        for (input, id) in &memory.own {
            loads[*input] = history.loads.get(id);
        }
        // An input without rows has nothing to double or lose.
        loads
            .into_iter()
            .zip(&checked.surveys)
            .map(|(load, survey)| load.filter(|_| survey.outline.rows() > 0))
            .collect()
    }

    pub(super) fn decide(
        &self,
        book: &Book<'_>,
        checked: &Checked,
        memory: &mut Memory,
        report: &mut Report,
    ) -> Result<Decision> {
        let policy = self.policy(checked);
        let mut patience = self.server.patience();
        loop {
            let in_doubt: BTreeSet<String> = self
                .counted(&book.history(), checked, memory)
                .into_iter()
                .flat_map(doubts)
                .collect();
            let mut words = book.settle(&Vec::from_iter(in_doubt))?;
            for (label, word) in words.iter_mut().filter(|(_, word)| **word != Word::Committed) {
                *word = memory.words.get(label).copied().unwrap_or(*word);
            }
            let (partitions, ever_written) = self
                .server
                .partitions(&self.table().name)?
                .map_or((None, true), |(ids, written)| (Some(ids), written));
            let history = book.history();
            let loads = self.counted(&history, checked, memory);
            let lookouts = self.lookouts(&history, &loads, checked, book.knows_table);
            let question = |(input, survey)| {
                let (load, lookout): (Option<&Load>, Lookout) = (loads[input], lookouts[input]);
                let every_batch = !policy.upserts
                    && (lookout != Lookout::None || policy.rerun == Rerun::AssumeLoaded);
                let is_asked = match policy.rerun {
                    _ if memory.own.contains_key(&input) => doubts(load).next().is_some(),
                    Rerun::Again => load.is_some_and(|load| resumes_again(load, policy)),
                    _ => load.is_some() || every_batch,
                };
                if is_asked {
                    Question::about(survey, load, every_batch)
                } else {
                    Question::default()
                }
            };
            let questions: Vec<Question<'_>> =
                checked.surveys.iter().enumerate().map(question).collect();
            let contents = self.probe(checked, &questions, ever_written)?;

            let (mut decided, mut restarts, mut waits) = (Vec::new(), Vec::new(), false);
            for (input, survey) in checked.surveys.iter().enumerate() {
                let (load, own) = (loads[input], memory.own.get(&input));
                let fate = load.zip(partitions.as_ref()).map_or(Fate::Kept, |(load, current)| {
                    Fate::of(&load.partitions, load.ended, current)
                });
                let facts = Facts {
                    policy,
                    outline: &survey.outline,
                    load,
                    is_own: own.is_some(),
                    words: &words,
                    lookout: lookouts[input],
                    contents: &contents[input],
                    fate,
                };
                match plan(&facts) {
                    Plan::Continue(steps) => {
                        if load.is_some()
                            && own.is_none()
                            && matches!(&contents[input], Contents::Sampled(hits) if hits.is_empty())
                        {
                            report.note("the table's rows cannot be sampled, so this run went by receipts and partition ids alone".into());
                        }
                        decided.push((
                            own.or(load.map(|load| &load.id))
                                .unwrap_or(&self.firsts[input])
                                .clone(),
                            steps,
                        ));
                    }
                    Plan::Restart => restarts.push(input),
                    Plan::Wait => waits = true,
                    Plan::Stop(stop) => return Err(self.stop(checked, input, &stop)),
                }
            }
            let abandoned: Vec<String> =
                restarts.iter().flat_map(|input| doubts(loads[*input])).collect();
            if waits {
                let reason = "a batch is committed but cannot be read yet";
                if !patience.wait(reason)? {
                    return Err(Error::server(
                        format!("finish loading {}", self.table().name),
                        format!("{reason}; the same command resumes"),
                    ));
                }
            } else if restarts.is_empty() {
                return Ok(Decision { loads: decided, partitions: partitions.unwrap_or_default() });
            } else if !abandoned.is_empty()
                && policy.rerun != Rerun::Again
                && !std::mem::replace(&mut memory.outwaited, true)
            {
                drop(history);
                book.outwait(&abandoned)?;
            } else {
                // The others keep the verdict that they would get again in the next round.
                self.restart(&history, restarts.into_iter(), policy.rerun == Rerun::Again, memory);
            }
        }
    }

    fn lookouts(
        &self,
        history: &History,
        loads: &[Option<&Load>],
        checked: &Checked,
        knows_table: bool,
    ) -> Vec<Lookout> {
        let begun: HashSet<(u64, u64)> = history
            .loads
            .values()
            .flat_map(|load| &load.begun)
            .map(|label| (label.load.name, label.input))
            .collect();
        let lookout = |(input, load): (usize, &Option<&Load>)| {
            let is_begun = load.is_some_and(|load| !load.begun.is_empty())
                || begun
                    .contains(&(self.firsts[input].name, checked.surveys[input].outline.digest()));
            match knows_table {
                _ if is_begun
                    || self.intake.options.label.is_some()
                    || !self.server.dialect().has_labels() =>
                {
                    Lookout::None
                }
                true => Lookout::WholeBatches,
                false => Lookout::Runs,
            }
        };
        loads.iter().enumerate().map(lookout).collect()
    }
}
