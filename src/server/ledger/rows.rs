//! The rows of a ledger, as they are stored.
//!
//! In format 1 a row is a label and its load's name. In format 2 the name is JSON: for a label, its
//! [`Details`], and for a row whose label starts with `rf2_`, an entry. Format 3 has two more
//! kinds of entry. Recording needs only INSERT.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::model::error::Error;
use crate::model::schema::TableName;
use crate::receipts::history::{Entry, History, Note};
use crate::receipts::label::{Base36, Label};
use crate::server::error::ServerError;
use crate::server::examination::SCRATCH_PREFIX;

/// The name of the ledger, in the database of the tables that it serves.
pub(crate) const LEDGER: &str = "rowferry_labels";

/// What a receipt's row holds beside its label.
#[derive(Serialize, Deserialize)]
struct Details<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    path: u64,
    columns: Option<Vec<u32>>,
    /// It is 0 for rows that were found in the table.
    batches: u32,
}

/// A row to be written. The ledger's key is its table and its label.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    /// The oldest format that has such rows, so that an older release can read all that it knows.
    pub(crate) format: u8,
    pub(crate) label: String,
    pub(crate) name: String,
}

impl Row {
    pub(super) fn receipt(label: &Label, note: &Note, batches: u32) -> Self {
        let details = Details {
            name: note.name.as_str().into(),
            path: note.path,
            columns: note.columns.clone(),
            batches,
        };
        Self {
            format: 2,
            label: label.to_string(),
            name: to_json(&details),
        }
    }

    /// Its label has the stamp where a receipt's has it.
    pub(super) fn void(before: u64) -> Self {
        Self {
            format: 2,
            label: format!("rf2_void_g{}_", Base36(before)),
            name: to_json(&Entry::Void { before }),
        }
    }

    /// `entry` is one of the refused records of the load with this stamp.
    pub(super) fn refused(stamp: u64, entry: &Entry) -> Self {
        let name = to_json(entry);
        let hash = Base36(xxh3_64(name.as_bytes()));
        Self {
            format: 3,
            label: format!("rf2_refused_g{}_{hash}", Base36(stamp)),
            name,
        }
    }

    pub(super) fn cleared(before: u64) -> Self {
        Self {
            format: 3,
            label: format!("rf2_cleared_g{}_", Base36(before)),
            name: to_json(&Entry::Cleared { before }),
        }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// A row as it was read, each column as its text.
#[derive(Clone, Copy)]
pub(crate) struct StoredRow<'a> {
    pub(crate) label: &'a str,
    pub(crate) format: &'a str,
    pub(crate) name: &'a str,
    /// In seconds since 1970.
    pub(crate) written_at: &'a str,
}

impl StoredRow<'_> {
    /// `None` if this release cannot read the row.
    pub(crate) fn add_to(self, history: &mut History) -> Option<()> {
        if matches!(self.format, "2" | "3") && self.label.starts_with("rf2_") {
            history.apply(serde_json::from_str(self.name).ok()?);
            return Some(());
        }

        let details = match self.format {
            "1" => Details {
                name: self.name.into(),
                path: 0,
                columns: None,
                batches: 1,
            },
            "2" => serde_json::from_str(self.name).ok()?,
            _ => return None,
        };
        let label: Label = self.label.parse().ok()?;
        let note = Note {
            label: label.clone(),
            name: details.name.into_owned(),
            path: details.path,
            columns: details.columns,
        };

        history.note(note, self.written_at.parse().unwrap_or(1));
        history.apply(Entry::Loaded {
            receipts: vec![(label, details.batches)],
        });
        Some(())
    }
}

/// The ledger that has a table's receipts. A scratch table has one of its own.
pub(crate) fn ledger_of(table: &TableName) -> TableName {
    if table.table.starts_with(SCRATCH_PREFIX) {
        table.sibling(&format!("{}_labels", table.table))
    } else {
        table.sibling(LEDGER)
    }
}

/// A pattern for LIKE that matches the labels of a void, and of the loads that follow it in its run.
pub(crate) fn pattern_of(stamp: u64) -> String {
    format!(r"%\__{}\_%", Base36(stamp))
}

pub(crate) fn too_new(table: &TableName) -> Error {
    Error::server(
        format!("read {}", ledger_of(table)),
        "it has rows from a newer release of rowferry",
    )
}

/// The error of a statement on a table's ledger. `script` is the file that creates the ledger.
pub(crate) fn unusable(table: &TableName, error: ServerError, script: &str) -> Error {
    let action = format!("keep receipts in {}", ledger_of(table));
    if !error.is_denied() {
        return error.during(&action);
    }

    let advice = format!(
        "have it created from rowferry's {script}, with SELECT and INSERT on it granted to this account"
    );
    Error::server(action, format!("{error}; {advice}"))
}
