//! The slots of one input: a name for each of its fields, and for each value of its folders.

use std::collections::HashSet;

use super::Mapper;
use crate::model::error::suggestion;
use crate::model::record::{Field, Kind};
use crate::model::schema::{Table, fold};
use crate::source::{Input, Layout, Names};

#[derive(Default)]
pub(super) struct Slots<'a> {
    /// The folded name of each slot. A field that is left out on purpose has none.
    pub(super) names: Vec<Option<String>>,
    pub(super) aliases: Vec<Alias>,
    /// How many fields a record has, unless it names them itself.
    pub(super) width: usize,
    /// What a slot holds where the record has nothing for it.
    pub(super) fallbacks: Vec<Field<'a>>,
    /// The folders that fill no slot.
    pub(super) unused_folders: Vec<&'a str>,
}

/// A field of the header whose name is another spelling of a column's.
pub(super) struct Alias {
    pub(super) slot: usize,
    /// The field's name as the header has it.
    pub(super) written: String,
    /// The column's folded name.
    pub(super) column: String,
}

impl Slots<'_> {
    /// A slot for each of these folded names, in the order of a record's fields.
    pub(super) fn in_order(names: Vec<String>) -> Self {
        Self {
            width: names.len(),
            names: names.into_iter().map(Some).collect(),
            ..Self::default()
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<usize> {
        if let Some(alias) = self.aliases.iter().find(|alias| alias.column == name) {
            return Some(alias.slot);
        }
        self.names
            .iter()
            .position(|own| own.as_deref() == Some(name))
    }

    /// The end of a message, which offers the slot whose name is nearest to this one.
    pub(super) fn suggestion(&self, name: &str) -> String {
        suggestion(name, self.names.iter().flatten().map(String::as_str))
    }
}

impl Mapper {
    pub(super) fn slots<'a>(
        &self,
        input: &'a Input,
        layout: &Layout,
        table: &Table,
    ) -> Result<Slots<'a>, String> {
        let mut slots = match &layout.names {
            Names::Header(written) | Names::Own(written) => {
                self.named_slots(written, layout, table)?
            }
            Names::Keys => Slots {
                width: self.positions.len(),
                ..Slots::in_order(self.useful_keys(table))
            },
            Names::Positions => match self.positions_beside_folders(input) {
                Some(fewer) if fewer.len() == layout.first_width => Slots::in_order(fewer),
                _ => Slots::in_order(self.positions.clone()),
            },
        };

        slots.fallbacks = vec![Field::MISSING; slots.names.len()];
        self.add_folder_values(&mut slots, input, layout, table);
        Ok(slots)
    }

    /// Lets folders such as `day=2024-03-01` give the fields that a record lacks.
    fn add_folder_values<'a>(
        &self,
        slots: &mut Slots<'a>,
        input: &'a Input,
        layout: &Layout,
        table: &Table,
    ) {
        for (folder, value) in input.folder_values() {
            let name = self.slot_name_of_folder(folder);
            let field = match value {
                Some(text) => Field::new(text, Kind::Quoted),
                None => Field::NULL,
            };

            if let Some(slot) = slots.find(&name) {
                let is_in_every_record = layout.names != Names::Keys && slot < slots.width;
                if !is_in_every_record {
                    slots.fallbacks[slot] = field;
                }
            } else if self.uses(&name, table) {
                slots.names.push(Some(name));
                slots.fallbacks.push(field);
            } else {
                slots.unused_folders.push(folder);
            }
        }
    }

    fn slot_name_of_folder(&self, folder: &str) -> String {
        match self.finder.find(folder) {
            Ok(Some(name)) => name,
            _ => fold(folder),
        }
    }

    /// The fields of a file without a header, if its folders give some of the columns.
    pub(crate) fn positions_beside_folders(&self, input: &Input) -> Option<Vec<String>> {
        if self.list.names_fields() {
            return None;
        }

        let folders = input.folder_values().iter();
        let given: Vec<String> = folders
            .map(|(folder, _)| self.slot_name_of_folder(folder))
            .collect();

        let mut remaining = self.positions.clone();
        remaining.retain(|name| !given.contains(name));
        (remaining.len() < self.positions.len()).then_some(remaining)
    }

    /// The keys that have a use in a record that names its own fields.
    fn useful_keys(&self, table: &Table) -> Vec<String> {
        let mut keys = self.positions.clone();

        // An invisible column has no position, but a key can name it.
        if !self.list.names_fields() {
            let columns = table.columns.iter();
            let invisible = columns.filter(|column| column.invisible && !column.generated);
            keys.extend(invisible.map(|column| column.folded_name.clone()));
        }

        let has_no_formula = |name: &&String| self.list.formula_of(name).is_none();
        keys.extend(self.tested_names().filter(has_no_formula).cloned());
        keys.extend(self.list.renames().map(|rename| rename.field.clone()));

        let mut seen = HashSet::new();
        keys.retain(|name| seen.insert(name.clone()));
        keys
    }
}
