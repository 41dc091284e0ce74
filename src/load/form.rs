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

    fn wants_bulk(&self, parts: &[Part]) -> bool {
        match self.inputs.intent.form {
            Form::Values => false,
            Form::Bulk => true,
            Form::Auto => {
                let rows: u64 = parts.iter().map(|part| part.label.rows).sum();
                rows >= BULK_ROWS || self.bytes(parts) > self.limit(self.inputs.features.caps).bytes
            }
        }
    }

    /// Asks the server for its bulk form if these parts are worth it, unless it has been asked.
    pub(super) fn choose_form(&self, parts: &[Part]) -> Result<()> {
        let Some(first) = parts.first() else {
            return Ok(());
        };
        if self.forms.bulk.get().is_some() || !self.wants_bulk(parts) {
            return Ok(());
        }

        let limit = self.limit(self.inputs.features.bulk_caps);
        let cargo = Cargo {
            columns: &self.listed_columns(first.input),
            values: &self.checked.values,
            sample: &|| self.first_rows(first.input, first.label.range.start, limit),
        };
        let offer = self.server.form(self.destination(false), Some(&cargo))?;
        self.forms.bulk.get_or_init(|| offer);
        Ok(())
    }

    /// At least one row from this position on, and no more than the limit allows.
    pub(super) fn first_rows(&self, input: usize, from: u64, limit: BatchLimit) -> Result<Rows> {
        let columns = self.listed_columns(input);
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
