//! All known receipts of one table.
//!
//! A [`History`] changes only through entries, which are also what a journal stores. Users have
//! those on disk, so their JSON must stay readable.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::label::{Label, LoadId};
use super::table_change::{TableChange, Versions};
use crate::check::RefusedRecord;

/// A table's partition ids by name. TRUNCATE, OVERWRITE and DROP change them.
pub(crate) type Partitions = BTreeMap<String, String>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// These loads are about to be sent. The partitions are left out while they stay the same.
    Begin {
        at: i64,
        loads: Vec<Note>,
        partitions: Option<Partitions>,
        /// The table holds rows that no receipt here accounts for, and the user has not said
        /// that every input is new.
        #[serde(default)]
        has_unknown_rows: bool,
    },
    /// Nothing is being sent any more, and the partitions of the last `Begin` were still there.
    End { partitions: Option<Partitions> },
    /// This batch is about to be sent, or more is known of it now.
    Sent(Attempt),
    /// The batch with this label has ended.
    Outcome { label: String, outcome: Fate },
    /// Receipts whose sending is not on record, each with how many batches it stands for.
    Loaded { receipts: Vec<(Label, u32)> },
    /// The table was empty, so every load with a smaller stamp is void.
    Void { before: u64 },
    /// A staging table is about to be made.
    Staging { table: String },
    /// This staging table is gone.
    Dropped { table: String },
    /// This statement is about to be sent, or more is known of it now.
    Changing(TableChange),
    /// The statement is over, and readers see whatever it did.
    Changed { id: u64 },
    /// A statement of ours may have removed rows of the loads so far.
    Disturbed,
    /// As `Disturbed`, for every load with a smaller stamp. A ledger needs the stamp, since its
    /// rows have no order.
    Cleared { before: u64 },
    /// The table held rows in this state, at the end of a load.
    Held { versions: Versions },
    /// The server has refused these records of the label's load, so its receipts leave them out.
    Refused {
        label: Label,
        records: Vec<RefusedRecord>,
    },
}

/// What is known of a load beyond its labels. Format 1 has only the first two fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Note {
    /// A label with an empty range, which only names the load.
    pub(crate) label: Label,
    pub(crate) name: String,
    /// A hash of the file's whole path, or 0.
    #[serde(default)]
    pub(crate) path: u64,
    /// The digests of the columns that vary.
    #[serde(default)]
    pub(crate) columns: Option<Vec<u32>>,
}

/// A transaction that was sent, or is about to be, and has no outcome yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub(crate) label: String,
    pub(crate) receipts: Vec<Label>,
    /// Its rows go through a staging table.
    pub(crate) staged: bool,
    /// When it was first sent, or 0 if only the server's list of labels has it.
    pub(crate) since: i64,
    /// When it was last sent.
    pub(crate) at: i64,
    /// The seconds after which the server gives it up.
    pub(crate) timeout: i64,
    /// A label that was committed before this was first sent. Servers forget the oldest first.
    pub(crate) witness: Option<String>,
    /// It is committed, and may not be readable yet.
    #[serde(default)]
    pub(crate) committed: bool,
    #[serde(default)]
    pub(crate) transaction: Option<u64>,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Loaded,
    /// Proven never to commit, which frees its range.
    Aborted,
    /// Committed with only this many rows.
    Short(u32),
    /// Its label had been committed already, by a run that this journal knows nothing of.
    Foreign,
}

/// How the rows of a receipt came to be in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// Rows that were found in the table, and not sent, have no batches.
    Loaded { batches: u32 },
    /// The server stored fewer rows than were sent.
    Short { stored: u32 },
    /// Only the server's refusal of its label tells of it. Labels outlast the rows.
    Foreign,
}

/// A label's numbers, without its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub(crate) range: Range<u64>,
    pub(crate) rows: u64,
    pub(crate) end: u64,
    pub(crate) digest: u64,
    pub(crate) input: u64,
    pub(crate) shape: u32,
    pub(crate) state: State,
}

impl Receipt {
    fn new(label: &Label, state: State) -> Self {
        Self {
            range: label.range.clone(),
            rows: label.rows,
            end: label.end,
            digest: label.digest,
            input: label.input,
            shape: label.shape,
            state,
        }
    }

    /// Whether its rows were found in the table, and not sent.
    pub(crate) fn was_found(&self) -> bool {
        self.state == State::Loaded { batches: 0 }
    }
}

/// The receipts of one generation of one name. The type is kept small, since a table may have
/// hundreds of thousands of loads.
#[derive(Clone, Debug, Default)]
pub(crate) struct Load {
    pub(crate) name: Box<str>,
    /// In order of position.
    pub(crate) receipts: SmallVec<[Receipt; 1]>,
    /// When it last ran, in seconds since 1970; 0 if only its labels are known.
    pub(crate) at: i64,
    pub(crate) path: u64,
    /// It was started by `--again`, and has reached status 0.
    pub(crate) is_closed: bool,
    /// A partition has gone since, or a DELETE of ours has run, and may have taken its rows along.
    pub(crate) is_disturbed: bool,
    /// It is known only from another address, which may lead to another server.
    pub(crate) is_borrowed: bool,
}

impl Load {
    /// The digests of the inputs that it holds whole. A file that grew has one for each length.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = u64> {
        let mut sum = 0_u64;
        let completed = self.receipts.iter().filter_map(move |receipt| {
            sum = sum.wrapping_add(receipt.digest);
            (sum == receipt.input).then_some(sum)
        });
        completed.chain(self.whole())
    }

    /// The digest of its input, if every record of that has a receipt.
    pub(crate) fn whole(&self) -> Option<u64> {
        let digests = self.receipts.iter().map(|receipt| receipt.digest);
        let sum = digests.fold(0, u64::wrapping_add);

        let is_whole = self.receipts.iter().any(|receipt| receipt.input == sum);
        is_whole.then_some(sum)
    }

    /// Adds a receipt. It takes the place of any that starts at the same position.
    fn insert(&mut self, receipt: Receipt) {
        let place = self
            .receipts
            .binary_search_by_key(&receipt.range.start, |known| known.range.start);
        match place {
            Ok(at) => self.receipts[at] = receipt,
            Err(at) => self.receipts.insert(at, receipt),
        }
    }

    /// Whether one receipt spans all of this range.
    fn covers(&self, range: &Range<u64>) -> bool {
        let started = self
            .receipts
            .partition_point(|known| known.range.start <= range.start);
        let nearest = self.receipts[..started].last();
        nearest.is_some_and(|known| known.range.end >= range.end)
    }
}

/// What the entries of one table add up to.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub(crate) loads: IndexMap<LoadId, Load, FxBuildHasher>,
    /// The batches in doubt, by label.
    pub(crate) attempts: BTreeMap<String, Attempt>,
    /// The statements that may still be running or unpublished, by id.
    pub(crate) changes: BTreeMap<u64, TableChange>,
    /// The ids of the statements that are over. Another address's journal may have them open.
    pub(crate) ended: FxHashSet<u64>,
    /// The staging tables that may still exist.
    pub(crate) staging: BTreeSet<String>,
    /// The last state in which the table was seen to hold rows.
    pub(crate) held_at: Option<Versions>,
    /// The table's partitions as they were last recorded.
    pub(crate) partitions: Partitions,
    /// Those partitions lasted until the run that recorded them stopped sending.
    pub(crate) has_ended: bool,
    /// These receipts have followed the table, so a record without one was never loaded.
    pub(crate) knows_table: bool,
    /// An earlier run has written here, so this is no new machine or container.
    pub(crate) has_runs: bool,
    /// The loads with a smaller stamp are void, since the table has been empty after them.
    pub(crate) void_before: u64,
    /// A `--clear` may have removed the rows of the loads with a smaller stamp.
    pub(crate) cleared_before: u64,
    /// How many entries have been applied.
    pub(crate) revision: u64,
    /// The label that was last seen to commit.
    pub(crate) last_commit: Option<String>,
    /// The hashes of the names and paths whose column digests are kept.
    wanted: FxHashSet<u64>,
    /// The column digests of each input, by the digest of the whole input.
    pub(crate) columns: FxHashMap<u64, Vec<u32>>,
    /// For each load that has any, the label that names it, and the records that the server refused.
    pub(crate) refused: FxHashMap<LoadId, (Label, FxHashSet<RefusedRecord>)>,
}

impl History {
    /// An empty history that will keep the column digests of the loads under these hashes.
    pub(crate) fn wanting(names_and_paths: FxHashSet<u64>) -> Self {
        Self {
            wanted: names_and_paths,
            ..Self::default()
        }
    }

    fn is_void(&self, load: LoadId) -> bool {
        load.stamp < self.void_before
    }

    /// The label's load, which is added if it is new. `None` if the load is void.
    fn ensure_load(&mut self, label: &Label) -> Option<&mut Load> {
        if self.is_void(label.load) {
            return None;
        }

        let load = self.loads.entry(label.load).or_insert_with(|| Load {
            name: label.stem.as_str().into(),
            ..Load::default()
        });
        Some(load)
    }

    fn add_receipt(&mut self, label: &Label, state: State) {
        let Some(load) = self.ensure_load(label) else {
            return;
        };

        // A receipt for no records marks the end of a load by `--again`.
        if label.range.is_empty() {
            load.is_closed = true;
        } else {
            load.insert(Receipt::new(label, state));
        }
    }

    /// Whether this label's range has a receipt already, or needs none.
    pub(crate) fn covers(&self, label: &Label) -> bool {
        if self.is_void(label.load) {
            return true;
        }

        let load = self.loads.get(&label.load);
        load.is_some_and(|load| load.covers(&label.range))
    }

    /// The entries that say which records of the label's load the server has refused.
    pub(crate) fn entries_of_refused(
        label: &Label,
        records: &[RefusedRecord],
    ) -> impl Iterator<Item = Entry> {
        // So many fit into one row of a ledger.
        const RECORDS_PER_ENTRY: usize = 500;

        records
            .chunks(RECORDS_PER_ENTRY)
            .map(|records| Entry::Refused {
                label: label.clone(),
                records: records.to_vec(),
            })
    }

    /// How many of the recorded partitions are not among these.
    pub(crate) fn partitions_gone(&self, current: &Partitions) -> usize {
        let ids: FxHashSet<&String> = current.values().collect();
        self.partitions
            .values()
            .filter(|id| !ids.contains(id))
            .count()
    }

    /// The greatest stamp of any load, emptying or clearing.
    pub(crate) fn latest_stamp(&self) -> u64 {
        let latest_load = self.loads.keys().map(|id| id.stamp).max().unwrap_or(0);
        latest_load.max(self.void_before).max(self.cleared_before)
    }

    pub(crate) fn apply(&mut self, entry: Entry) {
        self.revision += 1;

        match entry {
            Entry::Begin {
                at,
                loads,
                partitions,
                has_unknown_rows,
            } => {
                if let Some(partitions) = partitions {
                    self.begin_in(partitions);
                }

                self.has_ended = false;
                self.has_runs = true;
                self.knows_table |= !loads.is_empty() && !has_unknown_rows;

                for note in loads {
                    self.note(note, at);
                }
            }
            Entry::End { partitions } => {
                if let Some(partitions) = partitions {
                    self.partitions = partitions;
                }
                self.has_ended = true;
            }
            Entry::Sent(attempt) => self.open_attempt(attempt),
            Entry::Outcome { label, outcome } => self.close_attempt(label, outcome),
            Entry::Loaded { receipts } => {
                for (label, batches) in receipts {
                    self.add_receipt(&label, State::Loaded { batches });
                }
            }
            Entry::Void { before } => self.void(before),
            Entry::Staging { table } => {
                self.staging.insert(table);
            }
            Entry::Dropped { table } => {
                self.staging.remove(&table);
            }
            Entry::Changing(change) => {
                self.changes.insert(change.id, change);
            }
            Entry::Changed { id } => {
                self.changes.remove(&id);
                self.ended.insert(id);
            }
            Entry::Disturbed => {
                for load in self.loads.values_mut() {
                    load.is_disturbed |= !load.receipts.is_empty();
                }
            }
            Entry::Cleared { before } => self.cleared_before = self.cleared_before.max(before),
            Entry::Held { versions } => self.held_at = Some(versions),
            Entry::Refused { label, records } => {
                if !self.is_void(label.load) {
                    let known = self
                        .refused
                        .entry(label.load)
                        .or_insert((label, FxHashSet::default()));
                    known.1.extend(records);
                }
            }
        }
    }

    /// Records the partitions that a run begins with. One that has gone may have held rows of any
    /// earlier load.
    fn begin_in(&mut self, partitions: Partitions) {
        if self.partitions_gone(&partitions) > 0 {
            for load in self.loads.values_mut() {
                load.is_disturbed = true;
            }
        }
        self.partitions = partitions;
    }

    fn open_attempt(&mut self, attempt: Attempt) {
        for label in &attempt.receipts {
            self.ensure_load(label);
        }
        self.attempts.insert(attempt.label.clone(), attempt);
    }

    fn close_attempt(&mut self, label: String, outcome: Fate) {
        let Some(attempt) = self.attempts.remove(&label) else {
            return;
        };
        let state = match outcome {
            Fate::Loaded => State::Loaded { batches: 1 },
            Fate::Short(stored) => State::Short { stored },
            Fate::Foreign => State::Foreign,
            Fate::Aborted => return,
        };

        for receipt in &attempt.receipts {
            self.add_receipt(receipt, state);
        }
        self.last_commit = Some(label);
    }

    /// Forgets the loads with a smaller stamp than `before`, and the batches that only they had.
    fn void(&mut self, before: u64) {
        self.void_before = self.void_before.max(before);
        self.loads.retain(|id, _| id.stamp >= before);
        self.refused.retain(|id, _| id.stamp >= before);

        let stands = |label: &Label| label.load.stamp >= before;
        self.attempts
            .retain(|_, attempt| attempt.receipts.iter().any(stands));

        self.partitions.clear();
        self.knows_table = true;
    }

    /// Adds what a note tells of its load, which ran at this time.
    pub(crate) fn note(&mut self, note: Note, at: i64) {
        let is_wanted =
            self.wanted.contains(&note.label.load.name) || self.wanted.contains(&note.path);
        let has_doubts = !self.attempts.is_empty();
        let Some(load) = self.ensure_load(&note.label) else {
            return;
        };

        // A load that has no rows in the table cannot have lost any.
        if load.receipts.is_empty() && !has_doubts {
            load.is_disturbed = false;
        }
        load.name = note.name.into();
        load.path = note.path;
        load.at = load.at.max(at);

        if is_wanted && let Some(columns) = note.columns {
            self.columns.insert(note.label.input, columns);
        }
    }
}
