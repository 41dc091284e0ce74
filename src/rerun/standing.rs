//! What the receipts say of each input.
//!
//! A receipt belongs to records, not to a name. A load counts for an input if the input begins
//! with all of that load's records, or, for an unfinished load, with all that have receipts.
//! Names only tell which earlier load an input may be a corrected copy of. The latest load of an
//! input's name is its "namesake".

use std::collections::HashMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::archive::{Archive, Earlier, LatestLoads};
use super::claims::{Caveats, Claim, Coverage, Disturbances};
use super::difference::Difference;
use super::facts::{Facts, Identity, Subject};
use crate::check::index::InputIndex;
use crate::check::{Landmarks, Namesakes};
use crate::intent::Intent;
use crate::model::options::Rerun;
use crate::receipts::evidence::LabelEvidence;
use crate::receipts::history::{History, Load};
use crate::receipts::label::LoadId;
use crate::receipts::ranges::{gaps, meets, union};

/// What the receipts say of one input. Each list of ranges is in order and apart.
#[derive(Clone, Debug, Default)]
pub(crate) struct Standing {
    /// The records that have receipts.
    pub(crate) receipted: Vec<Range<u64>>,
    /// The records that have receipts, or that an earlier input of the command stands for.
    pub(crate) loaded: Vec<Range<u64>>,
    pub(super) doubts: Vec<RangeInDoubt>,
    /// The records that are neither loaded nor in doubt.
    pub(crate) fresh: Vec<Range<u64>>,
    /// The soundest of the loads that the receipts belong to.
    pub(crate) loaded_as: Option<LoadId>,
    /// The earlier input of the command that this one begins with.
    pub(crate) twin: Option<usize>,
    /// The rows of its path are to be replaced, if it proves to be a corrected copy.
    pub(crate) replaces: bool,
    pub(super) caveats: Caveats,
    pub(super) own: Option<OwnLoad>,
    pub(super) has_namesake: bool,
    pub(super) difference: Option<Difference>,
}

/// Records that were sent, and have no recorded outcome.
#[derive(Clone, Debug)]
pub(super) struct RangeInDoubt {
    pub(super) range: Range<u64>,
    pub(super) sent_as: String,
}

/// An input's namesake, where the input can continue that load.
#[derive(Clone, Debug)]
pub(super) struct OwnLoad {
    pub(super) id: LoadId,
    /// The records that the load has batches for, whether committed or in doubt.
    pub(super) held: Vec<Range<u64>>,
    /// It is a load by `--again` that has reached its end.
    pub(super) is_ended_again: bool,
}

impl OwnLoad {
    fn of(earlier: &Earlier<'_>) -> Self {
        let ranges = earlier.batches().map(|batch| batch.range.clone());
        Self {
            id: earlier.id,
            held: union(ranges, u64::MAX),
            is_ended_again: earlier.id.again && !earlier.is_open_again(),
        }
    }
}

impl Standing {
    pub(super) fn ranges_in_doubt(&self) -> impl Iterator<Item = Range<u64>> {
        self.doubts.iter().map(|doubt| doubt.range.clone())
    }

    /// Works out `fresh` from `loaded` and `doubts`.
    pub(super) fn update_fresh(&mut self, index: &InputIndex) {
        let known = self.loaded.iter().cloned().chain(self.ranges_in_doubt());
        self.fresh = gaps(known, index.end());
        self.fresh.retain(|range| index.extent(range).rows > 0);
    }
}

/// Where the checking pass must take digests for [`standings`] to recognise these inputs.
pub(crate) fn landmarks(history: &History, inputs: &[Identity], intent: &Intent) -> Landmarks {
    let archive = Archive::new(history, 0);
    let latest = archive.latest(inputs.iter());
    let unfinished = archive.unfinished();

    Landmarks {
        is_trial: false,
        refused: refused_before(history, &archive, intent),
        vetoes: Vec::new(),
        inputs: history.loads.values().flat_map(Load::inputs).collect(),
        unfinished: in_order(unfinished.iter().flat_map(Earlier::boundaries)),
        namesakes: inputs
            .iter()
            .map(|input| namesakes(input, &latest))
            .collect(),
    }
}

/// The digests of the refused records that receipts leave out. They must be left out again for
/// those receipts to fit. A load that goes by the table alone has the server try them anew.
fn refused_before(history: &History, archive: &Archive<'_>, intent: &Intent) -> FxHashSet<u64> {
    let mut digests = FxHashSet::default();
    if history.refused.is_empty() || intent.rerun == Rerun::OnlyMissing || intent.clearing.is_some()
    {
        return digests;
    }

    for earlier in archive.loads() {
        let Some((_, records)) = history.refused.get(&earlier.id) else {
            continue;
        };

        let is_later =
            |other: &LoadId| other.name == earlier.id.name && other.stamp > earlier.id.stamp;
        let counts = intent.rerun != Rerun::Again || earlier.is_open_again();
        if counts && !history.loads.keys().any(is_later) {
            let end = earlier.boundaries().max().unwrap_or(0);
            digests.extend(
                records
                    .iter()
                    .filter(|it| it.position < end)
                    .map(|it| it.digest),
            );
        }
    }
    digests
}

fn namesakes(identity: &Identity, latest: &LatestLoads<'_>) -> Namesakes {
    let keys = [identity.key, identity.path];
    let loads = || keys.iter().filter_map(|key| latest.get(key));

    Namesakes {
        boundaries: in_order(loads().flat_map(Earlier::boundaries)),
        ends: in_order(loads().map(|earlier| earlier.last_input().end)),
    }
}

fn in_order(positions: impl Iterator<Item = u64>) -> Vec<u64> {
    let mut positions: Vec<u64> = positions.collect();
    positions.sort_unstable();
    positions.dedup();
    positions
}

/// The standing of each input of the command.
pub(super) fn standings(facts: &Facts<'_>) -> Vec<Standing> {
    let first_stamp = if facts.voids() {
        u64::MAX
    } else {
        facts.cleared_stamp()
    };
    let archive = Archive::new(facts.history, first_stamp);
    let candidates = Candidates::new(facts, &archive);

    let mut earlier_inputs = EarlierInputs::default();
    let mut standings = Vec::new();
    for (number, input) in facts.inputs.iter().enumerate() {
        let twin = earlier_inputs.twin_of(input.index);
        standings.push(candidates.standing(input, twin));
        earlier_inputs.add(number, input.index);
    }
    standings
}

/// An earlier input of the same command that an input begins with.
#[derive(Clone, Copy)]
struct Twin {
    input: usize,
    /// The position at which the twin ends.
    end: u64,
}

/// The inputs so far, by digest and shape. The shape matters because equal records under other
/// headers are other rows.
#[derive(Default)]
struct EarlierInputs(HashMap<(u64, u32), usize>);

impl EarlierInputs {
    fn add(&mut self, input: usize, index: &InputIndex) {
        self.0.entry((index.digest(), index.shape)).or_insert(input);
    }

    /// The longest of them that this input begins with.
    fn twin_of(&self, index: &InputIndex) -> Option<Twin> {
        index.prefixes.iter().rev().find_map(|prefix| {
            let input = *self.0.get(&(prefix.digest, index.shape))?;
            Some(Twin {
                input,
                end: prefix.end,
            })
        })
    }
}

/// The loads that a command's inputs may turn out to be.
struct Candidates<'a> {
    facts: &'a Facts<'a>,
    latest: LatestLoads<'a>,
    /// For the digest of each prefix of an input, the loads that hold that prefix whole.
    holding: FxHashMap<u64, Vec<Earlier<'a>>>,
    unfinished: Vec<Earlier<'a>>,
    /// The keys of the paths whose rows the command may replace.
    replaced: FxHashSet<u64>,
    disturbances: Disturbances,
}

impl<'a> Candidates<'a> {
    fn new(facts: &'a Facts<'a>, archive: &'a Archive<'a>) -> Self {
        let prefixes = facts.inputs.iter().flat_map(|input| &input.index.prefixes);
        let mut holding: FxHashMap<_, _> =
            prefixes.map(|prefix| (prefix.digest, Vec::new())).collect();
        for earlier in archive.loads() {
            for digest in earlier.load.inputs() {
                if let Some(loads) = holding.get_mut(&digest) {
                    loads.push(earlier);
                }
            }
        }

        let latest = archive.latest(facts.inputs.iter().map(|input| input.identity));
        let replaced = facts
            .inputs
            .iter()
            .filter(|input| replaces_path(input, &latest, facts))
            .map(|input| input.identity.key)
            .collect();

        Self {
            facts,
            latest,
            holding,
            unfinished: archive.unfinished(),
            replaced,
            disturbances: Disturbances {
                has_lost_partitions: facts.partitions_gone() > 0,
                cleared_before: facts.history.cleared_before,
            },
        }
    }

    fn standing(&self, input: &Subject<'_>, twin: Option<Twin>) -> Standing {
        let facts = self.facts;
        let index = input.index;
        let lookup = self.look_up(input);

        let continued = self.continued_loads(&lookup);
        let coverage = if facts.goes_by_table() {
            Coverage::default()
        } else {
            Coverage::of(self.claims(&lookup, &continued), index)
        };

        let twin = twin.filter(|twin| self.relies_on(*twin, &coverage));
        let twin_range = twin.map(|twin| 0..twin.end);
        let loaded = union(
            coverage.ranges.iter().cloned().chain(twin_range),
            index.end(),
        );

        let difference = if facts.rerun() == Rerun::Again {
            None
        } else {
            Difference::of(input, &self.latest, facts)
        };

        let mut standing = Standing {
            receipted: coverage.ranges,
            doubts: self.doubts(&continued, &loaded),
            loaded,
            fresh: Vec::new(),
            loaded_as: coverage.soundest_load,
            twin: twin.map(|twin| twin.input),
            replaces: lookup.replaces,
            caveats: coverage.caveats,
            own: lookup.own.as_ref().map(OwnLoad::of),
            has_namesake: lookup.namesake.is_some(),
            difference,
        };
        standing.update_fresh(index);
        standing
    }

    fn look_up<'i>(&self, input: &Subject<'i>) -> Lookup<'i, 'a> {
        let namesake = self.latest.get(&input.identity.key).copied();

        // `--again` resumes only a load that it has started itself.
        let is_again = self.facts.rerun() == Rerun::Again;
        let own = namesake
            .filter(|earlier| earlier.is_continued_by(input.index))
            .filter(|earlier| !is_again || earlier.is_open_again());

        Lookup {
            input: *input,
            namesake,
            own,
            replaces: replaces_path(input, &self.latest, self.facts),
        }
    }

    /// Whether the options let this load's receipts count for the input.
    fn counts(&self, earlier: &Earlier<'_>, lookup: &Lookup<'_, '_>) -> bool {
        if lookup.replaces || self.replaced.contains(&earlier.id.name) {
            return false;
        }

        let is_namesake = lookup
            .namesake
            .is_some_and(|namesake| namesake.id == earlier.id);
        if self.facts.rerun() == Rerun::Again {
            return is_namesake && lookup.own.is_some();
        }
        if self.facts.policy.has_label {
            return is_namesake;
        }

        // The rows of a path's earlier versions have been replaced by those of its latest.
        let is_superseded = earlier.id.name == lookup.input.identity.key && !is_namesake;
        !(self.facts.tracks_paths() && is_superseded)
    }

    /// The loads that the input continues: first its own, and then any that is unfinished.
    fn continued_loads(&self, lookup: &Lookup<'_, 'a>) -> Vec<Earlier<'a>> {
        let unfinished = self
            .unfinished
            .iter()
            .filter(|earlier| earlier.is_continued_by(lookup.input.index));
        lookup
            .own
            .iter()
            .chain(unfinished)
            .filter(|earlier| self.counts(earlier, lookup))
            .copied()
            .collect()
    }

    /// A continued load claims all that it has receipts for. A load that holds a prefix of the
    /// input claims only that prefix.
    fn claims(&self, lookup: &Lookup<'_, '_>, continued: &[Earlier<'_>]) -> Vec<Claim> {
        let index = lookup.input.index;

        let mut claims = Vec::new();
        for earlier in continued {
            claims.push(Claim::new(earlier, index.end(), index, self.disturbances));
        }
        for prefix in &index.prefixes {
            for earlier in &self.holding[&prefix.digest] {
                if self.counts(earlier, lookup) {
                    claims.push(Claim::new(earlier, prefix.end, index, self.disturbances));
                }
            }
        }
        claims
    }

    /// Whether the twin is to stand for records that have no receipt.
    fn relies_on(&self, twin: Twin, coverage: &Coverage) -> bool {
        let facts = self.facts;
        let ignores_twins = facts.goes_by_table()
            || facts.policy.upserts
            || facts.policy.has_label
            || facts.rerun() == Rerun::Again;

        !ignores_twins && !gaps(coverage.ranges.clone(), twin.end).is_empty()
    }

    /// The ranges in doubt of the first continued load that has any, but for those now loaded.
    fn doubts(&self, continued: &[Earlier<'_>], loaded: &[Range<u64>]) -> Vec<RangeInDoubt> {
        let Some(earlier) = continued.iter().find(|earlier| !earlier.doubts.is_empty()) else {
            return Vec::new();
        };

        let mut doubts = Vec::new();
        for part in earlier.doubts {
            // Where the table decides, a label that stays held is given up rather than sent again.
            let is_held = self.facts.evidence_on(part.sent_as) == LabelEvidence::Held;
            let is_given_up = is_held && self.facts.goes_by_table();
            if !is_given_up && !meets(loaded, &part.receipt.range) {
                doubts.push(RangeInDoubt {
                    range: part.receipt.range.clone(),
                    sent_as: part.sent_as.to_owned(),
                });
            }
        }

        doubts.sort_by_key(|doubt| doubt.range.start);
        doubts
    }
}

/// An input, and what is filed under its name.
struct Lookup<'i, 'h> {
    input: Subject<'i>,
    namesake: Option<Earlier<'h>>,
    /// The namesake, if the input can continue it.
    own: Option<Earlier<'h>>,
    replaces: bool,
}

/// Whether `--file-column` would have this input replace the rows of its path.
fn replaces_path(input: &Subject<'_>, latest: &LatestLoads<'_>, facts: &Facts<'_>) -> bool {
    if !facts.tracks_paths() || facts.rerun() == Rerun::OnlyMissing {
        return false;
    }

    let namesake = latest.get(&input.identity.key);
    namesake.is_some_and(|earlier| !earlier.is_continued_by(input.index))
}
