//! All known receipts of one table. They change only through entries, which are also the
//! journal's lines: users have those stored, so their JSON must stay readable.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::label::{Label, LoadId};

/// A table's partition ids by name. TRUNCATE, OVERWRITE and DROP change them.
pub(crate) type Partitions = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// These loads are about to be sent, each with its name, into these partitions.
    Begin {
        at: i64,
        loads: Vec<(Label, String)>,
        partitions: Partitions,
    },
    /// The loads of the last `Begin` have stopped sending, and their partitions were still there.
    End {
        partitions: Partitions,
    },
    Sent(Attempt),
    Outcome {
        label: String,
        outcome: Outcome,
    },
    /// Receipts that were learnt rather than sent. Each stands for `batches` batches.
    Loaded {
        receipts: Vec<(Label, u64)>,
    },
    /// A staging table is about to be made.
    Staging {
        table: String,
    },
    Dropped {
        table: String,
    },
}

/// A transaction that was sent, or is about to be.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) label: String,
    pub(crate) receipts: Vec<Label>,
    /// Its rows go through a staging table.
    pub(crate) staged: bool,
    /// When it was first sent, and when last.
    pub(crate) since: i64,
    pub(crate) at: i64,
    /// The seconds after which the server gives it up.
    pub(crate) timeout: i64,
    /// A label that was committed before this was first sent. Servers forget the oldest first.
    pub(crate) witness: Option<String>,
}

impl Attempt {
    pub(crate) fn new(label: String, receipts: Vec<Label>, at: i64, timeout: i64) -> Self {
        Self { label, receipts, staged: false, since: at, at, timeout, witness: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Loaded,
    /// Proven never to commit, which frees its range.
    Aborted,
    /// Committed with only this many rows.
    Short(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Loaded {
        batches: u64,
    },
    Short {
        stored: u64,
    },
    /// Sent under this label, with no outcome yet.
    InDoubt {
        sent_as: String,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Receipt {
    pub(crate) label: Label,
    pub(crate) state: State,
}

#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub(crate) id: LoadId,
    pub(crate) name: Option<String>,
    receipts: BTreeMap<(u64, u64), Receipt>,
    /// One label for each input that this machine set out to send.
    pub(crate) begun: Vec<Label>,
    pub(crate) begun_at: i64,
    /// Set once a load that was started by `--again` has reached status 0.
    pub(crate) closing: Option<Label>,
    pub(crate) partitions: Arc<Partitions>,
    /// The partitions are known to have lasted until the load stopped sending.
    pub(crate) ended: bool,
}

impl Load {
    /// In order of position.
    pub(crate) fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.receipts.values()
    }

    pub(crate) fn is_finished(&self) -> bool {
        let settled = self.receipts().all(|receipt| matches!(receipt.state, State::Loaded { .. }));
        let end = self.receipts().map(|receipt| receipt.label.end).max();
        settled && end.is_some_and(|end| gaps(self.receipts(), end).is_empty())
    }

    fn boundaries(&self) -> impl Iterator<Item = u64> {
        self.receipts.keys().flat_map(|(start, end)| [*start, *end])
    }

    /// Whether it has one input's receipts, and all of them.
    fn is_plain(&self) -> bool {
        let mut inputs = self.receipts().map(|receipt| receipt.label.input);
        let first = inputs.next();
        self.is_finished() && inputs.all(|input| Some(input) == first)
    }
}

/// The ranges below `end` that no receipt covers. The receipts are in order.
pub(crate) fn gaps<'a>(receipts: impl Iterator<Item = &'a Receipt>, end: u64) -> Vec<Range<u64>> {
    let (mut covered, mut found) = (0, Vec::new());
    for range in
        receipts.map(|receipt| receipt.label.range.clone()).chain(std::iter::once(end..end))
    {
        if covered < range.start.min(end) {
            found.push(covered..range.start.min(end));
        }
        covered = covered.max(range.end);
    }
    found
}

#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub(crate) loads: BTreeMap<LoadId, Load>,
    /// The attempts without an outcome.
    pub(crate) attempts: BTreeMap<String, Attempt>,
    pub(crate) staging: BTreeSet<String>,
    /// The label that was last seen to commit.
    latest: Option<String>,
    sending: Vec<LoadId>,
}

impl History {
    pub(crate) fn load_mut(&mut self, id: &LoadId) -> &mut Load {
        self.loads.entry(id.clone()).or_insert_with(|| Load {
            id: id.clone(),
            name: None,
            receipts: BTreeMap::new(),
            begun: Vec::new(),
            begun_at: 0,
            closing: None,
            partitions: Arc::default(),
            ended: false,
        })
    }

    fn set(&mut self, label: &Label, state: Option<State>) {
        let (load, key) = (self.load_mut(&label.load), (label.range.start, label.range.end));
        match state {
            _ if label.range.is_empty() => load.closing = Some(label.clone()),
            Some(state) => _ = load.receipts.insert(key, Receipt { label: label.clone(), state }),
            None => _ = load.receipts.remove(&key),
        }
    }

    /// An attempt that is sent now. A repeat is only as safe as its first sending.
    pub(crate) fn attempt(
        &self,
        label: &str,
        receipts: Vec<Label>,
        now: i64,
        timeout: i64,
    ) -> Attempt {
        let (since, witness) = match self.attempts.get(label) {
            Some(earlier) => (earlier.since, earlier.witness.clone()),
            None => (now, self.latest.clone()),
        };
        Attempt { since, witness, ..Attempt::new(label.to_owned(), receipts, now, timeout) }
    }

    /// Whether a receipt covers this label's range already.
    pub(crate) fn covers(&self, label: &Label) -> bool {
        let before = self
            .loads
            .get(&label.load)
            .and_then(|load| load.receipts.range(..=(label.range.start, u64::MAX)).next_back());
        before.is_some_and(|(_, receipt)| receipt.label.range.end >= label.range.end)
    }

    pub(crate) fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Begin { at, loads, partitions } => {
                let partitions = Arc::new(partitions);
                self.sending = loads.iter().map(|(label, _)| label.load.clone()).collect();
                for (label, name) in loads {
                    let load = self.load_mut(&label.load);
                    load.name.get_or_insert(name);
                    (load.begun_at, load.partitions, load.ended) =
                        (at, Arc::clone(&partitions), false);
                    if !load.begun.contains(&label) {
                        load.begun.push(label);
                    }
                }
            }
            Entry::End { partitions } => {
                let partitions = Arc::new(partitions);
                for id in std::mem::take(&mut self.sending) {
                    let load = self.load_mut(&id);
                    (load.partitions, load.ended) = (Arc::clone(&partitions), true);
                }
            }
            Entry::Sent(attempt) => {
                for label in &attempt.receipts {
                    self.set(label, Some(State::InDoubt { sent_as: attempt.label.clone() }));
                }
                self.attempts.insert(attempt.label.clone(), attempt);
            }
            Entry::Outcome { label, outcome } => {
                let Some(attempt) = self.attempts.remove(&label) else { return };
                let state = match outcome {
                    Outcome::Loaded => Some(State::Loaded { batches: 1 }),
                    Outcome::Short(stored) => Some(State::Short { stored }),
                    Outcome::Aborted => None,
                };
                attempt.receipts.iter().for_each(|receipt| self.set(receipt, state.clone()));
                if outcome == Outcome::Loaded {
                    self.latest = Some(label);
                }
            }
            Entry::Loaded { receipts } => {
                receipts.iter().for_each(|(label, batches)| {
                    self.set(label, Some(State::Loaded { batches: *batches }))
                });
            }
            Entry::Staging { table } => _ = self.staging.insert(table),
            Entry::Dropped { table } => _ = self.staging.remove(&table),
        }
    }

    fn generations(&self, first: &LoadId) -> impl Iterator<Item = &Load> {
        self.loads
            .range(first.clone()..)
            .map(|(_, load)| load)
            .take_while(|load| load.id.name == first.name)
    }

    /// The latest generation of a name that has any receipts. `first` is its generation 0.
    pub(crate) fn latest_named(&self, first: &LoadId) -> Option<&Load> {
        self.generations(first).filter(|load| !load.receipts.is_empty()).last()
    }

    /// A stamp that is later than every load's, whatever the clock says.
    pub(crate) fn next_stamp(&self, now_millis: u64) -> u64 {
        self.loads.keys().map(|id| id.generation.stamp + 1).fold(now_millis, u64::max)
    }

    /// Where any input may need a digest. A plain load is only ever matched whole, or by name.
    pub(crate) fn common_boundaries(&self) -> BTreeSet<u64> {
        self.loads.values().filter(|load| !load.is_plain()).flat_map(Load::boundaries).collect()
    }

    pub(crate) fn boundaries(&self, first: &LoadId, common: &BTreeSet<u64>) -> Vec<u64> {
        let own: BTreeSet<u64> =
            self.latest_named(first).into_iter().flat_map(Load::boundaries).collect();
        own.union(common).copied().collect()
    }

    /// The load whose receipts count for each input, given its name and its digest.
    ///
    /// A load of the same records counts under any name, unless the user gave a label.
    /// Identical inputs are separate loads, so each takes another.
    pub(crate) fn counted(
        &self,
        inputs: &[(LoadId, u64)],
        by_name_only: bool,
    ) -> Vec<Option<&Load>> {
        let mut by_digest: HashMap<u64, BTreeMap<u64, &Load>> = HashMap::new();
        for load in self.loads.values().filter(|_| !by_name_only) {
            for receipt in load.receipts() {
                by_digest.entry(receipt.label.input).or_default().insert(load.id.name, load);
            }
        }
        let mut twins: HashMap<u64, Vec<usize>> = HashMap::new();
        for (index, (_, digest)) in inputs.iter().enumerate() {
            twins.entry(*digest).or_default().push(index);
        }
        let mut counted: Vec<Option<&Load>> =
            inputs.iter().map(|(first, _)| self.latest_named(first)).collect();
        for (digest, indexes) in twins {
            let by_name: HashMap<u64, usize> =
                indexes.iter().map(|index| (inputs[*index].0.name, *index)).collect();
            let mut loads: Vec<&Load> =
                by_digest.remove(&digest).unwrap_or_default().into_values().collect();
            loads.sort_by_cached_key(|load| {
                std::cmp::Reverse((
                    load.id.generation.stamp,
                    by_name.contains_key(&load.id.name),
                    load.is_finished(),
                ))
            });
            loads.truncate(indexes.len());
            let (own, others): (Vec<&Load>, Vec<&Load>) =
                loads.into_iter().partition(|load| by_name.contains_key(&load.id.name));
            let taken: BTreeSet<usize> = own.iter().map(|load| by_name[&load.id.name]).collect();
            let pairs = indexes.iter().copied().filter(|index| !taken.contains(index)).zip(others);
            for (index, load) in
                pairs.chain(own.into_iter().map(|load| (by_name[&load.id.name], load)))
            {
                counted[index] = Some(load);
            }
        }
        counted
    }
}
