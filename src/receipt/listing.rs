//! What a server's list of labels adds to the receipts. "Not listed" never means "not loaded".

use std::collections::HashMap;

use super::history::{Attempt, Entry, History, Outcome};
use super::label::Label;
use super::plan::Word;

/// Within this, a server that cannot be asked is trusted to remember a label.
const RECENT_SECONDS: i64 = 30 * 60;

/// In order: where one label has several attempts, the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LabelState {
    Aborted,
    /// It may still abort.
    Running,
    /// Committed, and known not to be readable yet.
    Committed,
    /// Committed, with no word on whether it is readable.
    Finished,
    Visible,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) states: HashMap<String, LabelState>,
    /// It has every attempt that the server remembers.
    pub(crate) is_complete: bool,
}

/// The entries that add the server's own list of labels to a history.
pub(crate) fn news(history: &History, listing: &Listing, now: i64, timeout: i64) -> Vec<Entry> {
    let (mut entries, mut receipts) = (Vec::new(), Vec::new());
    for (text, state) in &listing.states {
        let label = text.parse::<Label>().ok();
        match (state, label) {
            (LabelState::Visible, _) if history.attempts.contains_key(text) => {
                entries.push(Entry::Outcome { label: text.clone(), outcome: Outcome::Loaded })
            }
            (_, label)
                if history.attempts.contains_key(text)
                    || label.as_ref().is_some_and(|label| history.covers(label)) => {}
            (LabelState::Visible, Some(label)) => receipts.push((label, 1)),
            (LabelState::Aborted, _) | (LabelState::Visible | LabelState::Finished, None) => {}
            (_, label) => entries.push(Entry::Sent(Attempt::new(
                text.clone(),
                label.into_iter().collect(),
                now,
                timeout,
            ))),
        }
    }
    entries.extend((!receipts.is_empty()).then_some(Entry::Loaded { receipts }));
    entries
}

/// What to make of a batch in doubt whose label is in this state, short of readable.
pub(crate) fn word(
    attempt: &Attempt,
    state: Option<LabelState>,
    listing: &Listing,
    now: i64,
) -> Word {
    match (state, attempt.witness.as_ref().filter(|_| listing.is_complete)) {
        (Some(LabelState::Committed | LabelState::Finished | LabelState::Visible), _) => {
            Word::Committed
        }
        (Some(LabelState::Running), _) => Word::Held,
        (Some(LabelState::Aborted), _) => Word::Aborted,
        (None, Some(witness)) if listing.states.contains_key(witness) => Word::Unlisted,
        (None, None) if now - attempt.since < RECENT_SECONDS => Word::Recent,
        (None, _) => Word::Stale,
    }
}
