//! Decides which records go together in a batch.
//!
//! The checking pass cuts an input into pieces that VALUES can carry. A batch in bulk is several
//! of them, so the receipts of either form fit a rerun in the other.

use super::Job;
use crate::model::error::Result;
use crate::model::features::Caps;
use crate::model::schema::Model;
use crate::receipts::label::{Label, TableTag};
use crate::server::batch::Commit;

/// Up to this many inputs get batches of their own, whose labels spell their receipts.
const UNBUNDLED_INPUTS: usize = 16;
const MAX_PARTS: usize = 1000;

/// Some records of one input. The label says which.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub(super) input: usize,
    pub(super) label: Label,
}

/// The records that commit together, under one label.
#[derive(Clone, Debug)]
pub(super) struct PlannedBatch {
    pub(super) label: String,
    pub(super) parts: Vec<Part>,
}

impl PlannedBatch {
    pub(super) fn new(table: TableTag, parts: Vec<Part>) -> Self {
        let receipts: Vec<Label> = parts.iter().map(|part| part.label.clone()).collect();
        Self {
            label: table.bundle(&receipts),
            parts,
        }
    }

    pub(super) fn commit(&self) -> Commit {
        let receipts = self.parts.iter().map(|part| part.label.clone()).collect();
        Commit {
            label: self.label.clone(),
            receipts,
        }
    }

    pub(super) fn rows(&self) -> u64 {
        self.parts.iter().map(|part| part.label.rows).sum()
    }
}

/// When small parts of different inputs share a batch.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sharing {
    IfManyInputs,
    /// For batches whose own labels do not matter, since they commit as one.
    Always,
}

/// The most that a batch may hold.
#[derive(Clone, Copy)]
pub(super) struct BatchLimit {
    pub(super) rows: u64,
    pub(super) bytes: u64,
}

impl BatchLimit {
    pub(super) const ONE_ROW: Self = Self { rows: 1, bytes: 0 };
}

impl Job<'_> {
    pub(super) fn limit(&self, caps: Caps) -> BatchLimit {
        let (rows, bytes) = self.inputs.limits(caps);
        BatchLimit { rows, bytes }
    }

    pub(super) fn bytes(&self, parts: &[Part]) -> u64 {
        let bytes_of = |part: &Part| {
            self.checked.surveys[part.input]
                .index
                .extent(&part.label.range)
                .bytes
        };
        parts.iter().map(bytes_of).sum()
    }

    /// Batches that are about to be sent, in the form that suits so many rows.
    pub(super) fn batches(&self, parts: Vec<Part>, sharing: Sharing) -> Result<Vec<PlannedBatch>> {
        self.choose_form(&parts)?;
        Ok(self.group(parts, sharing))
    }

    /// Groups parts into batches of the present form.
    pub(super) fn group(&self, parts: Vec<Part>, sharing: Sharing) -> Vec<PlannedBatch> {
        let limit = self.limit(self.caps());
        let mut groups: Vec<Vec<Part>> = Vec::new();
        let mut rows = 0;
        let mut bytes = 0;

        for part in self.join_neighbours(parts) {
            let extent = self.checked.surveys[part.input]
                .index
                .extent(&part.label.range);
            let has_room = rows + extent.rows <= limit.rows && bytes + extent.bytes <= limit.bytes;

            if let Some(group) = groups.last_mut()
                && has_room
                && group.len() < MAX_PARTS
                && self.may_share(sharing)
            {
                rows += extent.rows;
                bytes += extent.bytes;
                group.push(part);
            } else {
                rows = extent.rows;
                bytes = extent.bytes;
                groups.push(vec![part]);
            }
        }
        groups
            .into_iter()
            .map(|parts| PlannedBatch::new(self.tag(), parts))
            .collect()
    }

    fn may_share(&self, sharing: Sharing) -> bool {
        sharing == Sharing::Always || self.checked.surveys.len() > UNBUNDLED_INPUTS
    }

    /// In bulk, makes one part of neighbours that fit into a batch together.
    fn join_neighbours(&self, parts: Vec<Part>) -> Vec<Part> {
        if !self.forms.is_in_bulk() {
            return parts;
        }

        let limit = self.limit(self.caps());
        let mut joined: Vec<Part> = Vec::new();
        for part in parts {
            if let Some(last) = joined.last_mut()
                && last.input == part.input
                && last.label.range.end == part.label.range.start
            {
                let both = last.label.range.start..part.label.range.end;
                let extent = self.checked.surveys[part.input].index.extent(&both);
                if extent.rows <= limit.rows && extent.bytes <= limit.bytes {
                    *last = self.part(part.input, part.label.load, both);
                    continue;
                }
            }
            joined.push(part);
        }
        joined
    }

    /// The columns that statements list. To a primary-key table, a subset would mean a partial update.
    pub(super) fn listed_columns(&self) -> Vec<usize> {
        let table = self.table();
        let all = 0..table.columns.len();
        if table.model == Model::Primary {
            return all
                .filter(|column| !table.columns[*column].generated)
                .collect();
        }
        self.checked.supplied.clone()
    }
}
