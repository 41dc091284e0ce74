//! The checking pass: reads every input whole, and writes nothing to the server.
//!
//! This file holds what the pass is given and what it hands back. `pass` runs it, and `scan`
//! checks each record.

pub(crate) mod bounds;
mod changes;
mod digests;
pub(crate) mod index;
mod inputs;
mod keys;
mod pass;
mod readings;
mod rejects;
mod repeats;
mod scan;
pub(crate) mod sort;
mod vetoes;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use self::bounds::ColumnValues;
pub(crate) use self::changes::{ChangeSink, Spot};
use self::index::InputIndex;
pub(crate) use self::inputs::InputSet;
pub(crate) use self::keys::Order;
pub(crate) use self::vetoes::Veto;
use crate::encode::{Cells, RecordKey};
use crate::model::error::Result;
use crate::source;

use crate::value::spelling::Reading;

/// What the checking pass learnt of one input.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// Of the records that are rows to add.
    pub(crate) index: InputIndex,
    /// Of the records that are changes by key.
    pub(crate) changes: InputIndex,
    /// The key of those changes.
    key: Option<RecordKey>,
    /// The line of the first refused record whose key cannot be read.
    pub(crate) unreadable_key: Option<u64>,
    /// For each column of the table, whether any record gave it a value.
    pub(crate) supplied: Vec<bool>,
    /// The positions of the records that were refused although their values are sound.
    left_out: Vec<u64>,
    /// The records that the server has refused.
    pub(crate) refused: Vec<RefusedRecord>,
    /// For each column of the table, how its numbers or dates are spelt.
    readings: Vec<Option<Reading>>,
}

impl Survey {
    pub(crate) fn has_records(&self) -> bool {
        self.index.rows() > 0 || self.changes.rows() > 0
    }
}

/// How a later run knows a record that the server has refused. Users have these stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RefusedRecord {
    pub(crate) position: u64,
    /// The digest of all records of its input, up to and including this one.
    pub(crate) digest: u64,
}

/// What the checking pass learnt of all inputs.
pub(crate) struct Checked {
    pub(crate) surveys: Vec<Survey>,
    /// The columns that any input supplies.
    pub(crate) supplied: Vec<usize>,
    pub(crate) values: ColumnValues,
    pub(crate) order: Order,
    /// The key by which records change rows, if any of them does or could.
    pub(crate) key: Option<Vec<usize>>,
}

impl Checked {
    /// Fails on an input with no header and no record, as a failed export leaves.
    pub(crate) fn refuse_void(&self, set: &InputSet<'_>) -> Result<()> {
        let surveyed = set.inputs.iter().zip(&self.surveys);
        let without_rows = surveyed.filter(|(_, survey)| !survey.has_records());
        let without_rows = without_rows.map(|(input, _)| input);
        source::refuse_void(without_rows, set.options, &set.table().name.to_string())
    }
}

/// Where the pass must take digests, so that earlier loads can be recognised, and what it must refuse.
#[derive(Clone, Debug, Default)]
pub(crate) struct Landmarks {
    /// Nothing will be compared or loaded, so the values need only be checked.
    pub(crate) is_trial: bool,
    /// The digests of whole inputs that were loaded.
    pub(crate) inputs: FxHashSet<u64>,
    /// The positions at which the batches of unfinished loads start and end, in order.
    pub(crate) unfinished: Vec<u64>,
    /// One for each input, or none at all if earlier loads are of no interest.
    pub(crate) namesakes: Vec<Namesakes>,
    /// The digests of the [`RefusedRecord`]s that earlier loads have left out.
    pub(crate) refused: FxHashSet<u64>,
    pub(crate) vetoes: Vec<Veto>,
}

/// The earlier loads under one input's name. The positions are in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Namesakes {
    /// Where their batches start and end.
    pub(crate) boundaries: Vec<u64>,
    /// Where their inputs ended.
    pub(crate) ends: Vec<u64>,
}

/// The bytes that a row with cells for these columns takes in a statement.
pub(crate) type Measure<'a> = dyn Fn(&[usize], &Cells) -> u64 + Sync + 'a;
