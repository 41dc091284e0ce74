//! Fields that mark a record as a delete. A load that passed over one would store a live row.

use super::Mapper;
use crate::model::error::shown;
use crate::model::schema::{Table, fold};

/// The names under which feeds give a record's operation, without their punctuation.
const OPERATIONS: [&str; 10] = [
    "op",
    "operation",
    "optype",
    "cdcop",
    "cdcoperation",
    "changetype",
    "changeoperation",
    "action",
    "metadataaction",
    "iud",
];

pub(super) fn looks_like_mark(name: &str) -> bool {
    let mut letters = name.to_lowercase();
    letters.retain(char::is_alphanumeric);
    letters.contains("delete") || OPERATIONS.contains(&letters.as_str())
}

/// The message for a field that may mark deletes, and that nothing reads.
pub(super) fn unheeded(name: &str) -> String {
    format!(
        "there is a field {}, which may mark rows to delete; say which records are deletes with a --delete-when that reads it",
        shown(name)
    )
}

impl Mapper {
    /// Whether this is one of Stream Load's own flags, in a load that deletes nothing. No option
    /// leaves such a field out.
    pub(super) fn is_unheeded_flag(&self, folded_name: &str) -> bool {
        self.delete_when.is_none() && matches!(folded_name, "__op" | "__doris_delete_sign__")
    }

    pub(super) fn is_ignored_mark(&self, name: &str, table: &Table) -> bool {
        looks_like_mark(name) && !self.uses(&fold(name), table)
    }

    pub(super) fn refuse_delete_flag(
        &self,
        folded_name: &str,
        table: &Table,
    ) -> Result<(), String> {
        if self.is_unheeded_flag(folded_name) && table.column_named(folded_name).is_none() {
            return Err(format!(
                "the field `{folded_name}` marks rows to delete; pass --delete-when \"{folded_name} = 1\""
            ));
        }
        Ok(())
    }
}
