//! Chooses between VALUES and the server's bulk form, once, when there is first much to send.

use std::sync::{Arc, OnceLock};

use super::Job;
use super::batching::{BatchLimit, Part};
use crate::encode::Cells;
use crate::model::error::Result;
use crate::model::features::Caps;
use crate::model::options::Form;
use crate::server::batch::Rows;
use crate::server::form::{BULK_ROWS, Cargo, FormWriter, Offer};

pub(super) struct Forms {
    values: Arc<dyn FormWriter>,
    /// The server's answer, once it has been asked for its bulk form.
    bulk: OnceLock<Offer>,
    /// Why batches go as VALUES after all, although they were cut for the bulk form.
    fallback: OnceLock<String>,
}

impl Forms {
    pub(super) fn new(values: Arc<dyn FormWriter>) -> Self {
        Self {
            values,
            bulk: OnceLock::new(),
            fallback: OnceLock::new(),
        }
    }

    /// The same VALUES, for other rows.
    pub(super) fn fresh(&self) -> Self {
        Self::new(Arc::clone(&self.values))
    }

    pub(super) fn take_offer(&self, offer: Offer) {
        self.bulk.get_or_init(|| offer);
    }

    /// Whether batches have the size of the bulk form.
    pub(super) fn is_in_bulk(&self) -> bool {
        self.bulk
            .get()
            .is_some_and(|offer| offer.obstacle.is_none())
    }

    /// The writer for the next batch.
    pub(super) fn writer(&self) -> Arc<dyn FormWriter> {
        match self.bulk.get() {
            Some(offer) if self.fallback.get().is_none() => Arc::clone(&offer.writer),
            _ => Arc::clone(&self.values),
        }
    }

    pub(super) fn fall_back(&self, reason: &str) {
        self.fallback.get_or_init(|| reason.to_owned());
    }

    /// What the user should know if the bulk form was wanted and not used.
    pub(super) fn note(&self) -> Option<String> {
        let reason = self.bulk.get()?.obstacle.as_ref().or(self.fallback.get())?;
        Some(format!(
            "rows went as VALUES, which is slower, since {reason}"
        ))
    }
}

impl Job<'_> {
    pub(super) fn caps(&self) -> Caps {
        let features = self.inputs.features;
        if self.forms.is_in_bulk() {
            features.bulk_caps
        } else {
            features.caps
        }
    }

    /// Whether so many rows of so many bytes are to go in bulk.
    pub(super) fn is_worth_bulk(&self, rows: u64, bytes: u64) -> bool {
        match self.inputs.intent.form {
            Form::Values => false,
            Form::Bulk => true,
            Form::Auto => rows >= BULK_ROWS || bytes > self.limit(self.inputs.features.caps).bytes,
        }
    }

    /// Asks the server for its bulk form if these parts are worth it, unless it has been asked.
    pub(super) fn choose_form(&self, parts: &[Part]) -> Result<()> {
        let Some(first) = parts.first() else {
            return Ok(());
        };
        let rows = parts.iter().map(|part| part.label.rows).sum();
        if self.forms.bulk.get().is_some() || !self.is_worth_bulk(rows, self.bytes(parts)) {
            return Ok(());
        }

        let limit = self.limit(self.inputs.features.bulk_caps);
        let cargo = Cargo {
            columns: &self.listed_columns(),
            values: &self.checked.values,
            sample: &|| self.first_rows(first.input, first.label.range.start, limit),
        };
        let offer = self.server.form(self.destination(false), Some(&cargo))?;
        self.forms.take_offer(offer);
        Ok(())
    }

    /// At least one row from this position on, and no more than the limit allows.
    pub(super) fn first_rows(&self, input: usize, from: u64, limit: BatchLimit) -> Result<Rows> {
        let columns = self.listed_columns();
        let mut rows = Rows {
            op: self.inputs.intent.op,
            columns: columns.clone(),
            cells: Cells::default(),
        };

        self.inputs
            .reread(input, &self.checked.surveys[input], &columns, from, |row| {
                rows.cells.append(row.cells);
                let has_room_for_another = rows.cells.weight() + row.cells.weight() <= limit.bytes;
                Ok(rows.count() < limit.rows && has_room_for_another)
            })?;
        Ok(rows)
    }
}
