//! The mapping of one input, which lines each record's fields up with the slots.

use super::formula::Formula;
use super::keys::{BadKeys, KeyIndex};
use super::slots::Slots;
use super::{Mapper, Origin, Tested, marks};
use crate::model::error::shown;
use crate::model::record::{Field, Kind, Record};
use crate::model::report::Reject;
use crate::model::schema::{Table, fold};
use crate::source::{Input, Layout, Names};

pub(crate) struct Mapping<'a> {
    mapper: &'a Mapper,
    table: &'a Table,
    /// One for each column of the table.
    pub(crate) origins: Vec<Origin>,
    /// One for each of the mapper's tested names.
    pub(crate) tested: Vec<Tested>,
    /// Why no record can be a new row, if a required column has no origin.
    pub(crate) unfilled: Option<String>,
    /// A field of the header that may mark deletes.
    mark: Option<String>,
    slots: Slots<'a>,
    /// Slots under an empty header cell, which must stay empty.
    unnamed: Vec<usize>,
    keys: KeyIndex<'a>,
}

impl Mapper {
    /// The mapping of one input. An error is about the input's header.
    pub(crate) fn resolve<'a>(
        &'a self,
        input: &'a Input,
        layout: &Layout,
        table: &'a Table,
    ) -> Result<Mapping<'a>, String> {
        let slots = self.slots(input, layout, table)?;
        let origins = self.origins(&slots, table)?;
        let tested = self
            .tested
            .all
            .iter()
            .map(|name| self.tested(name, &slots, table))
            .collect::<Result<_, _>>()?;
        let unnamed = (0..slots.width)
            .filter(|slot| slots.names[*slot].as_deref() == Some(""))
            .collect();

        let header = match &layout.names {
            Names::Header(names) | Names::Own(names) => names.as_slice(),
            Names::Keys | Names::Positions => &[],
        };
        let mark = header.iter().find(|name| self.is_ignored_mark(name, table));

        Ok(Mapping {
            unfilled: self.check_required_columns(&origins, table).err(),
            mark: mark.cloned(),
            mapper: self,
            table,
            origins,
            tested,
            unnamed,
            keys: KeyIndex::new(&slots.names, self),
            slots,
        })
    }
}

impl<'a> Mapping<'a> {
    /// Lines a record's fields up with the slots.
    #[inline]
    pub(crate) fn bind(&mut self, record: &Record<'_>) -> Result<(), Box<Reject>> {
        if record.keyed {
            let bound = self.keys.bind(record, self.mapper.ignore_unknown);
            return bound.map_err(|bad| self.reject_keys(bad));
        }
        if record.len() != self.slots.width {
            return Err(self.reject_width(record.len()));
        }

        for &slot in &self.unnamed {
            if !record.field(slot).text.trim().is_empty() {
                return Err(Reject::of_row(format!(
                    "field {} has a value but no name in the header; name it, or pass --ignore-unknown",
                    slot + 1
                )));
            }
        }
        Ok(())
    }

    /// Fails if the record has none of the fields of `--delete-when`, and has another that may mark
    /// it as a delete. One of the names is then likely to be misspelt.
    #[inline]
    pub(crate) fn check_marks(&self, record: &Record<'_>) -> Result<(), Box<Reject>> {
        let is_given = |tested: &Tested| match tested.origin {
            Origin::Field(slot) => self.field(record, slot).kind != Kind::Missing,
            Origin::Absent => false,
            Origin::Constant(..) | Origin::Computed(_) => true,
        };
        let tested = &self.tested[self.mapper.tested.of_deletes.clone()];
        if !self.mapper.ignore_unknown || tested.is_empty() || tested.iter().any(is_given) {
            return Ok(());
        }

        let mut mark = self.mark.as_deref();
        if record.keyed {
            let mut keys = record.fields().step_by(2).map(|key| key.text);
            mark = keys.find(|key| self.mapper.is_ignored_mark(key, self.table));
        }

        match mark {
            Some(name) => Err(Reject::of_row(marks::unheeded(name))),
            None => Ok(()),
        }
    }

    fn reject_keys(&self, bad: BadKeys<'_>) -> Box<Reject> {
        Reject::of_row(match bad {
            BadKeys::Unknown(key) => {
                let name = fold(key);
                match self.mapper.refuse_delete_flag(&name, self.table) {
                    Err(reason) => reason,
                    Ok(()) => self.mapper.unknown_field(&name, self.table),
                }
            }
            BadKeys::Repeated(key) => format!(
                "the key {} appears twice, in this or another spelling",
                shown(key)
            ),
            BadKeys::Ambiguous(reason) => reason,
            BadKeys::NothingKnown => format!(
                "has no key that names a column of {}; see --json-root and --json-paths",
                self.table.name
            ),
        })
    }

    fn reject_width(&self, found: usize) -> Box<Reject> {
        let wanted = self.slots.width;
        let plural = if found == 1 { "" } else { "s" };
        let remedy = if found > wanted {
            "quote fields that hold the delimiter"
        } else {
            "add the missing ones"
        };

        Reject::of_row(format!(
            "has {found} field{plural}, not {wanted}; {remedy}, or see --delimiter and --columns"
        ))
    }

    /// The field in a slot, of the record that was last bound.
    #[inline]
    pub(crate) fn field<'r>(&self, record: &Record<'r>, slot: usize) -> Field<'r>
    where
        'a: 'r,
    {
        let index = if record.keyed {
            self.keys.field_of(slot)
        } else {
            (slot < record.len()).then_some(slot)
        };

        match index {
            Some(index) => record.field(index),
            None => self.slots.fallbacks[slot],
        }
    }

    pub(crate) fn slot_name(&self, slot: usize) -> &str {
        self.slots.names[slot].as_deref().unwrap_or_default()
    }

    /// What a label's shape says of the column with this folded name, whose true origin is `origin`.
    /// Labels spell a formula as MySQL's rules cut it, so the two can differ on PostgreSQL.
    pub(crate) fn origin_in_labels(&self, column: &str, origin: &Origin) -> Origin {
        let list = self.mapper.list_in_labels.as_ref();
        match list.and_then(|list| list.formula_of(column)) {
            None | Some(Formula::Rename(_)) => origin.clone(),
            Some(formula) => Origin::of_formula(formula, &self.slots),
        }
    }

    /// The slots that a folder's name fills, each by its name and with that value.
    pub(crate) fn folder_values(&self) -> impl Iterator<Item = (&str, Field<'a>)> {
        let fallbacks = self.slots.fallbacks.iter().enumerate();
        fallbacks
            .filter(|(_, field)| field.kind != Kind::Missing)
            .map(|(slot, field)| (self.slot_name(slot), *field))
    }

    /// What the user may not expect of this mapping.
    pub(crate) fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();

        // A field that nothing reads may be skipped on purpose, or its name may be mistyped.
        for name in self.slots.names.iter().flatten() {
            let is_read = self.table.column_named(name).is_some() || self.mapper.reads(name);
            if !name.is_empty() && !is_read {
                notes.push(format!(
                    "the field `{name}` of --columns is not a column, and is not loaded"
                ));
            }
        }

        let aliases = self.described_aliases();
        if !aliases.is_empty() {
            notes.push(format!("fields go by likeness: {}", aliases.join(", ")));
        }

        for (name, _) in self.folder_values() {
            notes.push(format!("the folders' names give `{name}`"));
        }
        for name in &self.slots.unused_folders {
            notes.push(format!("the folders called {name}=... match no column"));
        }
        notes
    }

    /// Each header field and key that has gone to a column of another spelling.
    fn described_aliases(&self) -> Vec<String> {
        let describe = |field: &str, column: &str| format!("{} to `{column}`", shown(field));

        let aliases = self.slots.aliases.iter();
        let in_header = aliases.map(|alias| describe(&alias.written, &alias.column));
        let keys = self.keys.aliased.iter();
        let in_records = keys.map(|(slot, key)| describe(key, self.slot_name(*slot)));
        in_header.chain(in_records).collect()
    }
}
