//! The plan of a rerun: a pure function of the receipts, the input's outline and a probe.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::history::{Load, Partitions, Receipt, State, gaps};
use super::stop::Stop;
use crate::check::outline::Outline;
use crate::options::Rerun;

/// What is known of a batch in doubt, beyond its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    /// The server's latest attempt under that label was aborted.
    Aborted,
    /// The server lists an older label, so it would list this one, and it would refuse a repeat.
    Unlisted,
    /// The server cannot say, but has most likely not had time to forget the label.
    Recent,
    /// The server may have forgotten the label.
    Stale,
    /// The server refuses the label, and does not say whether its holder has committed.
    Held,
    /// Committed, and perhaps not readable yet.
    Committed,
}

/// What the table holds of one sampled record.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hit {
    pub(crate) position: u64,
    /// Rows that equal it whole.
    pub(crate) whole: u64,
    /// Some row has its key, or else its value in the most distinctive column.
    pub(crate) trace: bool,
    /// Equal records in the command's inputs, where that was counted.
    pub(crate) in_input: Option<u64>,
}

#[derive(Clone, Debug)]
pub(crate) enum Contents {
    Empty,
    /// In order of position. There are none for an aggregate table or an account without SELECT.
    Sampled(Vec<Hit>),
}

/// What became of the partitions that the load went into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Kept,
    /// All were replaced after the load had stopped sending.
    Replaced,
    /// Some were replaced, or all at a time that is not known.
    Disturbed,
}

impl Fate {
    /// `ended` says that the recorded partitions lasted until the load stopped sending.
    pub(crate) fn of(recorded: &Partitions, ended: bool, current: &Partitions) -> Self {
        let ids: HashSet<&String> = current.values().collect();
        match !recorded.is_empty() && recorded.values().all(|id| !ids.contains(id)) {
            true if ended => Self::Replaced,
            true => Self::Disturbed,
            // Partitions come and go in normal use, so only a new id under an old name counts.
            false
                if recorded
                    .iter()
                    .any(|(name, id)| current.get(name).is_some_and(|now| now != id)) =>
            {
                Self::Disturbed
            }
            false => Self::Kept,
        }
    }
}

/// How hard to look for rows that were loaded from elsewhere and whose labels are forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lookout {
    /// The ledger or the journal is complete, or the user gave a label.
    None,
    /// This machine knows the table but not this input.
    WholeBatches,
    /// This machine has never loaded the table, so the batches may have been cut elsewhere.
    Runs,
}

/// What holds for every input of a command.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) rerun: Rerun,
    pub(crate) has_label: bool,
    /// The receipts are in the database, so every machine has all of them.
    pub(crate) has_ledger: bool,
    /// The table keeps one row for each key, and the input supplies that key.
    pub(crate) upserts: bool,
    /// The table refuses a repeat of a key that the input supplies.
    pub(crate) refuses_repeats: bool,
}

pub(crate) struct Facts<'a> {
    pub(crate) policy: Policy,
    pub(crate) outline: &'a Outline,
    pub(crate) load: Option<&'a Load>,
    /// This run started the load, so its receipts need no second look.
    pub(crate) is_own: bool,
    /// By the label that a batch was sent under.
    pub(crate) words: &'a HashMap<String, Word>,
    pub(crate) lookout: Lookout,
    pub(crate) contents: &'a Contents,
    pub(crate) fate: Fate,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Steps {
    /// Batches in doubt that turn out to be loaded, by the label that they were sent under.
    pub(crate) confirm: Vec<String>,
    /// Batches in doubt that cannot commit any more, and whose records have changed.
    pub(crate) free: Vec<String>,
    pub(crate) resend: Vec<String>,
    /// Batches that have no receipt, but whose rows the user has us trust.
    pub(crate) adopt: Vec<Range<u64>>,
    pub(crate) send: Vec<Range<u64>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    /// Go on with the load, or start generation 0 if there is none.
    Continue(Steps),
    /// Load everything as a new generation.
    Restart,
    /// A committed batch is not readable yet, and the probe must see it.
    Wait,
    Stop(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Look {
    There,
    Absent,
    Unclear,
    Blind,
}

impl Facts<'_> {
    fn hits(&self, ranges: &[Range<u64>]) -> Vec<Hit> {
        let Contents::Sampled(hits) = self.contents else { return Vec::new() };
        let index = |position| hits.partition_point(|hit| hit.position < position);
        ranges
            .iter()
            .flat_map(|range| &hits[index(range.start)..index(range.end)])
            .copied()
            .collect()
    }

    fn look(&self, ranges: &[Range<u64>]) -> Look {
        let hits = self.hits(ranges);
        let found = hits.iter().filter(|hit| hit.whole > 0).count();
        match (self.contents, self.fate) {
            (Contents::Empty, _) => Look::Absent,
            (_, Fate::Kept) if hits.is_empty() => Look::Blind,
            (_, Fate::Replaced) if hits.is_empty() => Look::Absent,
            (_, Fate::Disturbed) if hits.is_empty() => Look::Unclear,
            _ if found == 0 => Look::Absent,
            _ if found == hits.len()
                || (self.policy.refuses_repeats && hits.iter().all(|hit| hit.trace)) =>
            {
                Look::There
            }
            _ => Look::Unclear,
        }
    }

    fn look_at(&self, range: &Range<u64>) -> Look {
        self.look(std::slice::from_ref(range))
    }

    fn word(&self, receipt: &Receipt) -> Option<Word> {
        let State::InDoubt { sent_as } = &receipt.state else { return None };
        Some(self.words.get(sent_as).copied().unwrap_or(Word::Stale))
    }

    fn matches(&self, receipt: &Receipt) -> bool {
        let label = &receipt.label;
        label.input == self.outline.digest()
            || label.digest == self.outline.extent(&label.range).digest
    }

    /// Where loading again cannot double a row, there is no need to ask the user.
    fn stop(&self, stop: Stop) -> Plan {
        if self.policy.upserts || self.policy.rerun == Rerun::Again {
            Plan::Restart
        } else {
            Plan::Stop(stop)
        }
    }
}

/// Whether `--again` finds its own interrupted run.
pub(crate) fn resumes_again(load: &Load, policy: Policy) -> bool {
    let finished_elsewhere = !policy.has_ledger && load.begun.is_empty() && load.is_finished();
    load.id.generation.again && load.closing.is_none() && !finished_elsewhere
}

pub(crate) fn plan(facts: &Facts<'_>) -> Plan {
    let Facts { policy, outline, load, .. } = *facts;
    if policy.rerun == Rerun::Again
        && !facts.is_own
        && !load.is_some_and(|load| resumes_again(load, policy))
    {
        return Plan::Restart;
    }
    let mut steps = Steps::default();
    let all: Vec<&Receipt> = load.into_iter().flat_map(Load::receipts).collect();
    // If this is an earlier copy of a file that grew, the later receipts are not about it.
    let is_known = all.iter().any(|receipt| receipt.label.input == outline.digest());
    let mut receipts = Vec::new();
    for receipt in
        all.into_iter().filter(|receipt| !is_known || receipt.label.range.start < outline.end())
    {
        match &receipt.state {
            State::InDoubt { sent_as }
                if facts.word(receipt) == Some(Word::Aborted) && !facts.matches(receipt) =>
            {
                steps.free.push(sent_as.clone())
            }
            _ => receipts.push(receipt),
        }
    }
    let decided =
        weigh_receipts(facts, &receipts).or_else(|| settle_doubts(facts, &receipts, &mut steps));
    decided.or_else(|| fill_gaps(facts, &receipts, &mut steps)).unwrap_or(Plan::Continue(steps))
}

/// Decides unless the receipts stand, in which case the load goes on.
fn weigh_receipts(facts: &Facts<'_>, receipts: &[&Receipt]) -> Option<Plan> {
    let Facts { policy, outline, .. } = *facts;
    let ranges_where = |wanted: &dyn Fn(&Receipt) -> bool| -> Vec<Range<u64>> {
        receipts
            .iter()
            .filter(|receipt| wanted(receipt))
            .map(|receipt| receipt.label.range.clone())
            .collect()
    };
    let changed = ranges_where(&|receipt| !facts.matches(receipt));
    let unpublished = ranges_where(&|receipt| {
        facts.word(receipt) == Some(Word::Committed) && facts.matches(receipt)
    });
    if facts.fate == Fate::Kept
        && unpublished.iter().any(|range| facts.look_at(range) == Look::Absent)
    {
        return Some(Plan::Wait);
    }
    if receipts.is_empty() || facts.is_own {
        return None;
    }
    let is_empty = matches!(facts.contents, Contents::Empty);
    if policy.rerun == Rerun::AssumeLoaded && !is_empty {
        return None;
    }
    // All of the input counts, since a batch in doubt may have landed after the table was emptied.
    let whole_input = facts.look_at(&(0..outline.end()));
    let is_absent = whole_input == Look::Absent;
    if let Some(first) = changed.first() {
        let is_new_data = match whole_input {
            Look::Absent => true,
            Look::Blind => {
                changed.len() == receipts.len() && facts.load.is_some_and(Load::is_finished)
            }
            Look::There | Look::Unclear => false,
        };
        return Some(match (policy.has_label, is_new_data) {
            (true, _) if policy.rerun == Rerun::Careful => Plan::Stop(Stop::LabelReused),
            (_, true) => Plan::Restart,
            (_, false) => facts.stop(Stop::Edited(first.clone())),
        });
    }
    if receipts.iter().any(|receipt| receipt.label.shape != outline.shape) {
        let is_gone = is_empty || (facts.fate == Fate::Replaced && is_absent);
        return Some(if is_gone { Plan::Restart } else { facts.stop(Stop::Reshaped) });
    }
    let committed =
        ranges_where(&|receipt| matches!(facts.word(receipt), None | Some(Word::Committed)));
    let short = receipts.iter().find_map(|receipt| match receipt.state {
        State::Short { stored } => Some(Stop::Short { range: receipt.label.range.clone(), stored }),
        _ => None,
    });
    if let Some(short) = short {
        // The sampled rows may be the very ones that were dropped, so only these prove a reset.
        let is_reset = facts.fate == Fate::Replaced || policy.rerun == Rerun::Again;
        return Some(if is_reset && is_absent { Plan::Restart } else { Plan::Stop(short) });
    }
    if committed.is_empty() {
        // A batch in doubt may have gone into partitions that are gone, and hold its label for good.
        return (facts.fate != Fate::Kept && is_absent).then_some(Plan::Restart);
    }
    match facts.look(&committed) {
        Look::There | Look::Blind => None,
        // A trace of the rows may mean that they were updated in place.
        Look::Absent
            if is_absent
                && (facts.fate != Fate::Kept
                    || !facts.hits(&committed).iter().any(|hit| hit.trace)) =>
        {
            Some(Plan::Restart)
        }
        Look::Absent | Look::Unclear => Some(facts.stop(Stop::RowsChanged)),
    }
}

fn settle_doubts(facts: &Facts<'_>, receipts: &[&Receipt], steps: &mut Steps) -> Option<Plan> {
    let rerun = facts.policy.rerun;
    for receipt in receipts {
        let (State::InDoubt { sent_as }, Some(word)) = (&receipt.state, facts.word(receipt)) else {
            continue;
        };
        let range = &receipt.label.range;
        let is_unique = facts
            .hits(std::slice::from_ref(range))
            .iter()
            .all(|hit| hit.whole == 1 && hit.in_input == Some(1));
        let is_loaded = match (word, facts.look_at(range)) {
            (Word::Committed, _) => true,
            _ if !facts.matches(receipt) => true,
            (Word::Aborted | Word::Unlisted, _) | (_, Look::Absent) => false,
            (_, Look::There) | (Word::Held, _) if rerun == Rerun::AssumeLoaded => true,
            (_, Look::There) if is_unique && rerun != Rerun::Again && !facts.policy.upserts => true,
            (Word::Held | Word::Recent, Look::Blind) | (Word::Held, _) => false,
            _ if facts.policy.upserts || rerun == Rerun::AssumeLoaded => false,
            _ => return Some(Plan::Stop(Stop::InDoubt(range.clone()))),
        };
        if is_loaded { &mut steps.confirm } else { &mut steps.resend }.push(sent_as.clone());
    }
    None
}

fn fill_gaps(facts: &Facts<'_>, receipts: &[&Receipt], steps: &mut Steps) -> Option<Plan> {
    let Facts { policy, outline, lookout, .. } = *facts;
    for piece in gaps(receipts.iter().copied(), outline.end())
        .into_iter()
        .flat_map(|gap| outline.pieces(gap))
    {
        let hits = facts.hits(std::slice::from_ref(&piece));
        let is_there = !hits.is_empty() && hits.iter().all(|hit| hit.whole > 0);
        // A batch that was cut elsewhere, or a file that has grown since, leaves a run of rows.
        let has_run = hits.first().is_some_and(|hit| hit.whole > 0)
            || hits.windows(2).any(|pair| pair[0].whole > 0 && pair[1].whole > 0);
        match (policy.rerun, lookout) {
            _ if policy.upserts || facts.is_own => steps.send.push(piece),
            (Rerun::AssumeLoaded, _) if is_there => steps.adopt.push(piece),
            (Rerun::AssumeLoaded, _) if has_run => {
                return Some(Plan::Stop(Stop::PartlyThere(piece)));
            }
            (Rerun::Careful, Lookout::WholeBatches | Lookout::Runs) if is_there => {
                return Some(Plan::Stop(Stop::LoadedElsewhere(piece)));
            }
            (Rerun::Careful, Lookout::Runs) if has_run => {
                return Some(Plan::Stop(Stop::PartlyThere(piece)));
            }
            _ => steps.send.push(piece),
        }
    }
    None
}
