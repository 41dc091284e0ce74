//! Thousands of histories of crashes, aborts, late commits, label expiry, truncation and changed
//! batch sizes, against a model of a frontend. No row may double, and status 0 means each is there.

use std::collections::HashMap;

use fastrand::Rng;

use super::{CAREFUL, first_load, outline};
use crate::receipt::history::{Entry, History, Outcome, Partitions};
use crate::receipt::label::{Generation, Label, LoadId};
use crate::receipt::listing::{LabelState, Listing, news, word};
use crate::receipt::plan::{Contents, Facts, Fate, Hit, Lookout, Plan, plan};

/// A statement that the server is still parsing, or running in the partition with this id.
struct Flight {
    label: Label,
    partition: Option<u64>,
}

struct World {
    rng: Rng,
    now: i64,
    can_sample: bool,
    can_list: bool,
    records: u64,
    /// How often the table holds each record.
    table: HashMap<u64, u64>,
    partition: u64,
    /// Finished transactions, the oldest first.
    finished: Vec<(String, LabelState)>,
    flights: Vec<Flight>,
    journal: History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Ending {
    Success,
    Crash,
    Stop,
}

impl World {
    fn is_committed(&self, label: &str) -> bool {
        self.finished.contains(&(label.to_owned(), LabelState::Visible))
    }

    /// Moves a statement one step: from parsing to running, or to its end.
    fn advance(&mut self, index: usize, may_abort: bool) {
        let Flight { label, partition } = self.flights.remove(index);
        let is_held = self.is_committed(&label.to_string())
            || self.flights.iter().any(|other| other.label == label && other.partition.is_some());
        match partition {
            None if is_held => {}
            None => self.flights.push(Flight { label, partition: Some(self.partition) }),
            Some(_) if may_abort && self.rng.u8(..3) == 0 => {
                self.finished.push((label.to_string(), LabelState::Aborted))
            }
            Some(partition) => {
                self.finished.push((label.to_string(), LabelState::Visible));
                label
                    .range
                    .filter(|_| partition == self.partition)
                    .for_each(|record| *self.table.entry(record).or_default() += 1);
            }
        }
    }

    fn finish_where(&mut self, wanted: impl Fn(&Flight) -> bool) {
        while let Some(index) = self.flights.iter().position(&wanted) {
            self.advance(index, true);
        }
    }

    fn drift(&mut self) {
        while !self.flights.is_empty() && self.rng.u8(..3) == 0 {
            let index = self.rng.usize(..self.flights.len());
            self.advance(index, true);
        }
    }

    fn partitions(&self) -> Partitions {
        [("t".to_owned(), self.partition.to_string())].into()
    }

    /// As the server lists its labels once those that run have been waited for.
    fn listing(&mut self) -> Listing {
        let mut listing = Listing { is_complete: self.can_list, ..Listing::default() };
        if self.can_list {
            self.finish_where(|flight| flight.partition.is_some());
            for (label, state) in &self.finished {
                let known = listing.states.entry(label.clone()).or_insert(*state);
                *known = (*known).max(*state);
            }
        }
        listing
    }

    /// Sends a batch until it has an outcome, and says whether it was committed already.
    fn deliver(&mut self, label: &Label) -> bool {
        self.finish_where(|flight| flight.label == *label && flight.partition.is_some());
        let was_committed = self.is_committed(&label.to_string());
        while !self.is_committed(&label.to_string()) {
            self.flights.push(Flight { label: label.clone(), partition: None });
            self.finish_where(|flight| flight.label == *label);
        }
        self.journal.apply(Entry::Outcome { label: label.to_string(), outcome: Outcome::Loaded });
        was_committed
    }

    fn record_sending(&mut self, label: &Label) {
        self.journal.apply(Entry::Sent(self.journal.attempt(
            &label.to_string(),
            vec![label.clone()],
            self.now,
            300,
        )));
    }

    fn run(&mut self, may_crash: bool) -> Ending {
        let knows_table = self.journal.loads.values().any(|load| !load.begun.is_empty());
        let listing = self.listing();
        news(&self.journal, &listing, self.now, 300)
            .into_iter()
            .for_each(|entry| self.journal.apply(entry));
        let boundaries = self.journal.boundaries(&first_load(), &self.journal.common_boundaries());
        let (outline, sampled) = outline(0..self.records, self.rng.u64(1..9), &boundaries);
        let (mut own, mut outwaited, mut expects_found): (Option<LoadId>, _, _) =
            (None, false, false);
        'plan: loop {
            self.drift();
            let listing = self.listing();
            let landed = self
                .journal
                .attempts
                .keys()
                .filter(|label| listing.states.get(*label) == Some(&LabelState::Visible))
                .cloned()
                .collect::<Vec<_>>();
            landed.into_iter().for_each(|label| {
                self.journal.apply(Entry::Outcome { label, outcome: Outcome::Loaded })
            });
            let words = self
                .journal
                .attempts
                .iter()
                .map(|(label, attempt)| {
                    (
                        label.clone(),
                        word(attempt, listing.states.get(label).copied(), &listing, self.now),
                    )
                })
                .collect();
            self.drift();
            let hit = |position: &u64| {
                let whole = self.table.get(position).copied().unwrap_or(0);
                Hit { position: *position, whole, trace: whole > 0, in_input: Some(1) }
            };
            let contents = if self.table.is_empty() {
                Contents::Empty
            } else {
                Contents::Sampled(sampled.iter().filter(|_| self.can_sample).map(hit).collect())
            };
            let counted = self.journal.counted(&[(first_load(), outline.digest())], false)[0];
            let load = own.as_ref().map_or(counted, |id| self.journal.loads.get(id));
            let lookout = match knows_table {
                _ if load.is_some_and(|load| !load.begun.is_empty()) => Lookout::None,
                true => Lookout::WholeBatches,
                false => Lookout::Runs,
            };
            let fate = load.map_or(Fate::Kept, |load| {
                Fate::of(&load.partitions, load.ended, &self.partitions())
            });
            let id = own.clone().or(load.map(|load| load.id.clone())).unwrap_or(first_load());
            let steps = match plan(&Facts {
                policy: CAREFUL,
                outline: &outline,
                load,
                is_own: own.is_some(),
                words: &words,
                lookout,
                contents: &contents,
                fate,
            }) {
                Plan::Continue(steps) => steps,
                Plan::Restart if !std::mem::replace(&mut outwaited, true) => {
                    let known: Vec<String> = self.journal.attempts.keys().cloned().collect();
                    self.finish_where(|flight| known.contains(&flight.label.to_string()));
                    continue;
                }
                Plan::Restart => {
                    let mut id = first_load();
                    id.generation = Generation {
                        stamp: self.journal.next_stamp(self.now.unsigned_abs()),
                        again: false,
                    };
                    own = Some(id);
                    continue;
                }
                Plan::Stop(_) => return Ending::Stop,
                Plan::Wait => unreachable!("the model publishes at once"),
            };
            steps.confirm.into_iter().for_each(|label| {
                self.journal.apply(Entry::Outcome { label, outcome: Outcome::Loaded })
            });
            self.journal.apply(Entry::Begin {
                at: self.now,
                loads: vec![(id.label(&outline, 0..0), String::new())],
                partitions: self.partitions(),
            });
            let resent =
                steps.resend.first().map(|label| self.journal.attempts[label].receipts.clone());
            let batches = resent.clone().unwrap_or_else(|| {
                steps.send.into_iter().map(|range| id.label(&outline, range)).collect()
            });
            for (index, label) in batches.iter().enumerate() {
                if may_crash && self.rng.u8(..5) == 0 {
                    for label in batches[index..].iter().take(self.rng.usize(..4)) {
                        self.record_sending(label);
                        self.flights.extend(
                            self.rng
                                .bool()
                                .then(|| Flight { label: label.clone(), partition: None }),
                        );
                    }
                    return Ending::Crash;
                }
                self.record_sending(label);
                if self.deliver(label)
                    && resent.is_none()
                    && !std::mem::replace(&mut expects_found, true)
                {
                    continue 'plan;
                }
                self.drift();
            }
            if resent.is_none() {
                self.journal.apply(Entry::End { partitions: self.partitions() });
                return Ending::Success;
            }
        }
    }

    /// What may happen between two runs.
    fn meanwhile(&mut self) {
        self.now += 1;
        self.drift();
        match self.rng.u8(..8) {
            0 => (self.partition, self.table) = (self.partition + 1, HashMap::new()),
            1 => self.records += self.rng.u64(1..6),
            // Forgetting takes time, as does moving to another machine.
            2 | 3 => {
                self.finish_where(|_| true);
                self.now += 3600;
                self.finished.drain(..self.rng.usize(..=self.finished.len()));
            }
            4 if self.can_sample => {
                self.finish_where(|_| true);
                // Without receipts, a sample can miss a few rows that follow a gap.
                if (0..self.table.len() as u64).all(|record| self.table.contains_key(&record)) {
                    self.journal = History::default();
                }
            }
            _ => {}
        }
    }
}

#[test]
fn no_history_doubles_a_row_or_ends_in_success_without_one() {
    let mut endings: HashMap<Ending, u32> = HashMap::new();
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let (can_sample, can_list, records) = (rng.u8(..4) > 0, rng.bool(), rng.u64(1..30));
        let mut world = World {
            rng,
            now: 1,
            can_sample,
            can_list,
            records,
            table: HashMap::new(),
            partition: 0,
            finished: Vec::new(),
            flights: Vec::new(),
            journal: History::default(),
        };
        for run in 0..6 {
            let ending = world.run(run < 5);
            *endings.entry(ending).or_default() += 1;
            if ending == Ending::Success {
                world.finish_where(|_| true);
                assert_eq!(
                    world.table.len() as u64,
                    world.records,
                    "seed {seed}, run {run}: a row is missing"
                );
            }
            assert!(
                world.table.values().all(|count| *count == 1),
                "seed {seed}, run {run}: a row is doubled"
            );
            world.meanwhile();
        }
    }
    // A plan that always stopped would be safe too.
    assert!(
        endings[&Ending::Success] > 3 * endings[&Ending::Stop] && endings[&Ending::Crash] > 5000,
        "{endings:?}"
    );
}
