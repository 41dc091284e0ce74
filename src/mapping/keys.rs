//! Finds the slot of each key in a record that names its own fields.
//!
//! Such a record holds a key and its value in turn, so the pair at position `n` is made of the
//! fields `2n` and `2n + 1`.

use std::collections::{BTreeMap, HashMap};

use super::Mapper;
use crate::model::record::Record;
use crate::model::schema::fold;

/// Why a record's keys cannot be lined up with the slots.
pub(super) enum BadKeys<'a> {
    Unknown(&'a str),
    Repeated(&'a str),
    /// A key could mean several columns, as this message says.
    Ambiguous(String),
    NothingKnown,
}

#[derive(Clone)]
struct Key {
    text: String,
    /// The slot of the key's own name.
    own: Option<usize>,
    /// The slot of the column that the key is another spelling of.
    alias: Option<usize>,
}

pub(super) struct KeyIndex<'a> {
    /// The slot of each folded name.
    slots: HashMap<String, usize>,
    mapper: &'a Mapper,
    /// The key last seen at each position. Records mostly repeat their order, which saves a lookup.
    recent: Vec<Key>,
    /// For each slot, the field that holds its value in the record that was last bound.
    fields: Vec<Option<usize>>,
    /// The keys that have gone to a slot of another name, by that slot.
    pub(super) aliased: BTreeMap<usize, String>,
}

#[inline]
fn key_at<'r>(record: &Record<'r>, position: usize) -> &'r str {
    record.field(2 * position).text
}

#[inline]
fn value_field(position: usize) -> usize {
    2 * position + 1
}

impl<'a> KeyIndex<'a> {
    pub(super) fn new(slot_names: &[Option<String>], mapper: &'a Mapper) -> Self {
        let slots = slot_names
            .iter()
            .enumerate()
            .filter_map(|(slot, name)| Some((name.clone()?, slot)))
            .collect();

        Self {
            slots,
            mapper,
            recent: Vec::new(),
            fields: vec![None; slot_names.len()],
            aliased: BTreeMap::new(),
        }
    }

    pub(super) fn bind<'r>(
        &mut self,
        record: &Record<'r>,
        ignore_unknown: bool,
    ) -> Result<(), BadKeys<'r>> {
        self.fields.fill(None);

        // An exact name wins, so those take their slots first.
        let mut are_all_exact = true;
        for position in 0..record.len() / 2 {
            let text = key_at(record, position);
            self.remember(position, text)?;

            let key = &self.recent[position];
            are_all_exact &= key.own.is_some() && key.alias.is_none();
            if let Some(slot) = key.own {
                let earlier = self.fields[slot].replace(value_field(position));
                if earlier.is_some() {
                    return Err(BadKeys::Repeated(text));
                }
            }
        }

        if !are_all_exact {
            self.bind_other_spellings(record, ignore_unknown)?;
        }
        if self.fields.iter().all(Option::is_none) {
            return Err(BadKeys::NothingKnown);
        }
        Ok(())
    }

    /// Makes `recent` hold this key at its position.
    #[inline]
    fn remember<'r>(&mut self, position: usize, text: &'r str) -> Result<(), BadKeys<'r>> {
        if self
            .recent
            .get(position)
            .is_some_and(|key| key.text == text)
        {
            return Ok(());
        }

        let key = self.look_up(text)?;
        match self.recent.get_mut(position) {
            Some(recent) => *recent = key,
            None => self.recent.push(key),
        }
        Ok(())
    }

    fn look_up<'r>(&self, text: &'r str) -> Result<Key, BadKeys<'r>> {
        let folded = fold(text);
        let own = self.slots.get(&folded).copied();
        if own.is_none() && self.mapper.is_unheeded_flag(&folded) {
            return Err(BadKeys::Unknown(text));
        }

        let column = self.mapper.finder.find(text).map_err(BadKeys::Ambiguous)?;
        let alias = column.and_then(|name| self.slots.get(&name).copied());
        Ok(Key {
            text: text.to_owned(),
            own,
            alias: alias.filter(|slot| Some(*slot) != own),
        })
    }

    /// Gives the slots that are still free to the keys that spell their names in another way.
    #[inline]
    fn bind_other_spellings<'r>(
        &mut self,
        record: &Record<'r>,
        ignore_unknown: bool,
    ) -> Result<(), BadKeys<'r>> {
        for (position, key) in self.recent[..record.len() / 2].iter().enumerate() {
            let text = key_at(record, position);

            if let Some(slot) = key.alias {
                let Some(taken_by) = self.fields[slot] else {
                    self.fields[slot] = Some(value_field(position));
                    self.aliased.entry(slot).or_insert_with(|| text.to_owned());
                    continue;
                };

                let is_taken_by_exact_name = self.recent[taken_by / 2].own == Some(slot);
                if !is_taken_by_exact_name {
                    return Err(BadKeys::Repeated(text));
                }
            }

            if key.own.is_none() && !ignore_unknown {
                return Err(BadKeys::Unknown(text));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn field_of(&self, slot: usize) -> Option<usize> {
        self.fields[slot]
    }
}
