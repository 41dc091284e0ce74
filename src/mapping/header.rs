//! The slots of an input that names its fields once, in a header or in its format's own schema.

use super::slots::{Alias, Slots};
use super::{Mapper, repeated};
use crate::model::error::shown;
use crate::model::schema::{Table, fold};
use crate::source::{Layout, Names};

impl Mapper {
    /// `written` are the names as the input has them.
    pub(super) fn named_slots<'a>(
        &self,
        written: &[String],
        layout: &Layout,
        table: &Table,
    ) -> Result<Slots<'a>, String> {
        for name in written {
            self.refuse_delete_flag(&fold(name), table)?;
        }
        if !self.list.names_fields() {
            return self.slots_by_name(written, table);
        }

        let meant = self.meant_names(written);
        let has_listed_names = self.positions.iter().all(|name| meant.contains(name));
        let has_listed_width = written.len() == self.positions.len();

        if !has_listed_names && !has_listed_width {
            return Err(format!(
                "there are {} fields, but --columns names {}",
                written.len(),
                self.positions.len()
            ));
        }
        if !has_listed_names {
            // The list gives the fields new names.
            return Ok(Slots::in_order(self.positions.clone()));
        }
        if !has_listed_width {
            // The list picks some of the fields.
            return self.slots_by_name(written, table);
        }

        if meant != self.positions && matches!(layout.names, Names::Header(_)) {
            return Err("the header has the names of --columns in another order; leave them out of --columns to go \
                        by the header, or pass --skip-lines 1 --no-header to go by position"
                .into());
        }
        Ok(Slots::in_order(meant))
    }

    /// The folded name that each field goes to. If some spelling is ambiguous, each keeps its own.
    fn meant_names(&self, written: &[String]) -> Vec<String> {
        let aliases = self.finder.aliases(written);
        let aliases = aliases.unwrap_or_else(|_| vec![None; written.len()]);

        let fields = aliases.into_iter().zip(written);
        fields
            .map(|(alias, name)| alias.unwrap_or_else(|| fold(name)))
            .collect()
    }

    fn slots_by_name<'a>(&self, written: &[String], table: &Table) -> Result<Slots<'a>, String> {
        let mut names: Vec<String> = written.iter().map(|name| fold(name)).collect();

        let mut aliases = Vec::new();
        for (slot, column) in self.finder.aliases(written)?.into_iter().enumerate() {
            let Some(column) = column else { continue };

            // The field keeps its own name only where an option reads it by that.
            let is_repeat = names[..slot].contains(&names[slot]);
            if is_repeat || !self.wants(&names[slot], table) {
                names[slot].clone_from(&column);
            }
            aliases.push(Alias {
                slot,
                written: written[slot].clone(),
                column,
            });
        }
        self.check_fields(&names, table)?;

        // A field without a name keeps its slot, so that a value in it can be refused.
        let is_kept =
            |name: &str| self.wants(name, table) || (name.is_empty() && !self.ignore_unknown);
        let kept = names.into_iter().map(|name| is_kept(&name).then_some(name));
        Ok(Slots {
            names: kept.collect(),
            aliases,
            width: written.len(),
            ..Slots::default()
        })
    }

    /// Fails if two wanted fields have one name, or if a field has no use and may not be left out.
    fn check_fields(&self, names: &[String], table: &Table) -> Result<(), String> {
        if let Some(name) = repeated(names.iter().filter(|name| self.wants(name, table))) {
            let name = shown(name);
            return Err(format!(
                "two fields are named {name}; rename one, or name all with --columns"
            ));
        }

        let is_unknown = |name: &&String| !name.is_empty() && !self.wants(name, table);
        if !self.ignore_unknown
            && let Some(name) = names.iter().find(is_unknown)
        {
            return Err(self.unknown_field(name, table));
        }
        Ok(())
    }

    /// Whether a field of this folded name gets a slot. Names in `--columns` leave out all the
    /// fields that neither they nor the filter have.
    fn wants(&self, name: &str, table: &Table) -> bool {
        if !self.list.names_fields() {
            return self.uses(name, table);
        }
        let mut known = self.positions.iter().chain(self.tested_names());
        known.any(|known| known == name)
    }
}
