//! Finds the slot of each key in a record that names its own fields.

use std::collections::HashMap;

use crate::record::Record;
use crate::schema::fold;

pub(super) enum Fault<'a> {
    Unknown(&'a str),
    Repeated(&'a str),
    NothingKnown,
}

pub(super) struct KeyIndex {
    slots: HashMap<String, usize>,
    /// The key last seen at each position. Records mostly repeat their order, which saves a lookup.
    recent: Vec<(String, Option<usize>)>,
    fields: Vec<Option<usize>>,
}

impl KeyIndex {
    pub(super) fn new(slots: &[Option<String>]) -> Self {
        let named = slots.iter().enumerate().filter_map(|(slot, name)| Some((name.clone()?, slot)));
        Self { slots: named.collect(), recent: Vec::new(), fields: vec![None; slots.len()] }
    }

    pub(super) fn bind<'r>(
        &mut self,
        record: &Record<'r>,
        ignore_unknown: bool,
    ) -> Result<(), Fault<'r>> {
        self.fields.fill(None);
        let mut any_known = false;
        for position in 0..record.len() / 2 {
            let key = record.field(2 * position).text;
            if self.recent.get(position).is_none_or(|(recent, _)| recent != key) {
                let entry = (key.to_owned(), self.slots.get(&fold(key)).copied());
                if entry.1.is_none() && super::is_delete_flag(&fold(key)) {
                    return Err(Fault::Unknown(key));
                }
                match self.recent.get_mut(position) {
                    Some(recent) => *recent = entry,
                    None => self.recent.push(entry),
                }
            }
            match self.recent[position].1 {
                Some(slot) if self.fields[slot].replace(2 * position + 1).is_some() => {
                    return Err(Fault::Repeated(key));
                }
                Some(_) => any_known = true,
                None if ignore_unknown => {}
                None => return Err(Fault::Unknown(key)),
            }
        }
        if any_known { Ok(()) } else { Err(Fault::NothingKnown) }
    }

    #[inline]
    pub(super) fn field_of(&self, slot: usize) -> Option<usize> {
        self.fields[slot]
    }
}
