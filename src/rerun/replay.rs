//! Which records of a load by key have been applied before.
//!
//! A receipt stands for one input of a command. So of two files with the same records, one has the
//! receipt, and the other is new. An input has the first claim on the receipts under its own name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::archive::Archive;
use super::facts::Subject;
use crate::check::index::Prefix;
use crate::receipts::history::History;
use crate::receipts::label::LoadId;

/// What the receipts say of one input's changes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Past {
    /// The position of its first record without a receipt.
    pub(crate) first_new: u64,
    /// The latest load of its name has just its records.
    pub(crate) is_on_record: bool,
    /// The latest load of its name has records that it does not begin with.
    pub(crate) has_changed: bool,
}

/// With `has_label`, only the receipts of the inputs' own names count.
pub(crate) fn pasts(history: &History, inputs: &[Subject<'_>], has_label: bool) -> Vec<Past> {
    // For the digest of each start of an input, the loads that had just those records.
    let prefixes = inputs.iter().flat_map(|input| &input.index.prefixes);
    let mut holders: FxHashMap<u64, Vec<LoadId>> =
        prefixes.map(|it| (it.digest, Vec::new())).collect();
    for (id, load) in &history.loads {
        for digest in load.inputs() {
            if let Some(loads) = holders.get_mut(&digest) {
                loads.push(*id);
            }
        }
    }

    let archive = Archive::new(history, 0);
    let latest = archive.latest(inputs.iter().map(|input| input.identity));

    let mut claimed = FxHashSet::default();
    let mut pasts = Vec::new();
    for input in inputs {
        let name = input.identity.key;
        let namesake = latest.get(&name);
        let mut past = Past {
            is_on_record: namesake.is_some_and(|it| it.load.whole() == Some(input.index.digest())),
            has_changed: namesake.is_some(),
            ..Past::default()
        };

        for prefix in &input.index.prefixes {
            for id in holders[&prefix.digest].iter().filter(|id| id.name == name) {
                claimed.insert(*id);
                past.first_new = prefix.end;
                past.has_changed &= namesake.is_some_and(|it| it.id != *id);
            }
        }
        pasts.push(past);
    }

    // A file may have been renamed since.
    for (input, past) in inputs.iter().zip(&mut pasts).filter(|_| !has_label) {
        let is_longer = |prefix: &&Prefix| prefix.end > past.first_new;
        let holder_of = |prefix: &Prefix| {
            let mut free = holders[&prefix.digest]
                .iter()
                .filter(|id| !claimed.contains(*id));
            Some((*free.next()?, prefix.end))
        };

        // Another name's receipt is of use only if it covers more records than those of its own.
        let mut longest_first = input.index.prefixes.iter().rev().take_while(is_longer);
        if let Some((id, end)) = longest_first.find_map(holder_of) {
            claimed.insert(id);
            past.first_new = end;
        }
    }
    pasts
}
