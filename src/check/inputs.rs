//! A command's inputs, and all that it takes to read them as rows of one table.

use super::Survey;
use crate::encode::{Cells, RowEncoder, TableEncoder};
use crate::intent::Intent;
use crate::model::error::{Error, Result};
use crate::model::features::{Caps, Features};
use crate::model::options::Options;
use crate::model::progress::Hooks;
use crate::model::record::Halt;
use crate::model::schema::Table;
use crate::source::{Input, Opener, Source};
use crate::value::spelling::Reading;

/// What a statement may take beside its rows and its lists of columns and partitions.
const STATEMENT_OVERHEAD_BYTES: usize = 1024;
/// A column's name may stand in a statement several times, and quoting may lengthen it.
const BYTES_PER_NAME_BYTE: usize = 6;
const COLUMN_OVERHEAD_BYTES: usize = 24;
/// The quotes around a partition's name, and the comma after it.
const PARTITION_OVERHEAD_BYTES: usize = 3;
/// Escapes may double a text on its way to the server.
const ESCAPE_FACTOR: usize = 2;

pub(crate) struct InputSet<'a> {
    pub(crate) inputs: &'a [Input],
    pub(crate) intent: Intent,
    /// How to read the inputs. What to do with their rows is in `intent`.
    pub(crate) options: &'a Options,
    pub(crate) features: &'a Features,
    pub(crate) hooks: &'a Hooks,
    pub(super) opener: Opener<'a>,
    pub(crate) encoder: TableEncoder,
}

/// An accepted record, read once more.
pub(crate) struct Reread<'a> {
    pub(crate) position: u64,
    pub(crate) line: u64,
    /// The digest of the accepted records up to and including this one.
    pub(crate) digest: u64,
    pub(crate) cells: &'a Cells,
}

impl<'a> InputSet<'a> {
    pub(crate) fn new(
        table: Table,
        intent: Intent,
        inputs: &'a [Input],
        options: &'a Options,
        features: &'a Features,
        hooks: &'a Hooks,
    ) -> Result<Self> {
        let encoder = TableEncoder::new(table, options, features)?;
        Ok(Self {
            inputs,
            intent,
            options,
            features,
            hooks,
            opener: Opener::new(options)?,
            encoder,
        })
    }

    pub(crate) fn table(&self) -> &Table {
        &self.encoder.table
    }

    pub(crate) fn file_column(&self) -> Option<usize> {
        self.encoder.mapper.file_column
    }

    pub(super) fn open(
        &self,
        index: usize,
        readings: &[Option<Reading>],
    ) -> Result<(Source<'_>, RowEncoder<'_>)> {
        let input = &self.inputs[index];
        let source = self.encoder.open(&self.opener, input)?;
        let encoder = RowEncoder::new(&self.encoder, input, &source.layout, readings)?;
        Ok((source, encoder))
    }

    /// The most bytes of rows that one statement can carry.
    pub(crate) fn room(&self) -> u64 {
        let mut overhead = STATEMENT_OVERHEAD_BYTES;
        for column in &self.table().columns {
            overhead += BYTES_PER_NAME_BYTE * column.name.len() + COLUMN_OVERHEAD_BYTES;
        }
        for partition in &self.intent.partitions {
            overhead += ESCAPE_FACTOR * partition.len() + PARTITION_OVERHEAD_BYTES;
        }

        self.features.max_statement.saturating_sub(overhead as u64)
    }

    /// The most rows and the most bytes of a batch.
    pub(crate) fn limits(&self, caps: Caps) -> (u64, u64) {
        let wanted_rows = self.options.batch_rows.unwrap_or(caps.usual_rows);
        let rows_by_cells = caps.cells / self.table().columns.len() as u64;
        let rows = wanted_rows.min(caps.most_rows).min(rows_by_cells).max(1);

        let bytes = caps.bytes.min(self.room() / ESCAPE_FACTOR as u64);
        (rows, bytes)
    }

    /// The error for an input that is no longer what the checking pass saw.
    pub(crate) fn changed(&self, input: usize) -> Error {
        Error::input(
            self.inputs[input].to_string(),
            "changed while it was being loaded; run the command again once it is complete, or pass --growing",
        )
    }

    /// Reads the rows that the checking pass accepted, as cells of these columns, from position
    /// `from` on and for as long as `visit` returns true. Fails if they are no longer the same.
    pub(crate) fn reread(
        &self,
        input: usize,
        survey: &Survey,
        columns: &[usize],
        from: u64,
        mut visit: impl FnMut(Reread<'_>) -> Result<bool>,
    ) -> Result<()> {
        let index = &survey.index;
        if from >= index.end() {
            return Ok(());
        }

        let (source, mut encoder) = self.open(input, &survey.readings)?;
        if encoder.shape != index.shape {
            return Err(self.changed(input));
        }

        // A column that is not asked for still decides whether a record is accepted.
        let others = encoder
            .columns
            .iter()
            .filter(|column| !columns.contains(column));
        encoder.columns = columns.iter().chain(others).copied().collect();

        let mut cells = Cells::default();
        let mut next_position = 0;
        let mut digest = index.extent(&(0..from)).digest;
        let scanned = source.scan(&mut |record| {
            let position = next_position;
            next_position += 1;
            self.hooks.proceed()?;

            let is_accepted = position >= from
                && matches!(
                    encoder.encode(record, survey.key.as_ref(), &mut cells),
                    Ok(true)
                )
                && survey.left_out.binary_search(&position).is_err();
            if is_accepted {
                digest = digest.wrapping_add(record.digest(position).wrapping_mul(encoder.salt));
            }

            let is_last = next_position == index.end();
            if is_last && digest != index.digest() {
                return Err(self.changed(input).into());
            }

            cells.truncate(columns.len());
            let row = Reread {
                position,
                line: record.line,
                digest,
                cells: &cells,
            };
            let wants_more = !is_accepted || visit(row)?;
            if wants_more && !is_last {
                Ok(())
            } else {
                Err(Halt::Enough)
            }
        })?;

        // The scan halts at the last accepted record, so an input that ran out has become shorter.
        let has_run_out = scanned.is_some();
        if has_run_out {
            return Err(self.changed(input));
        }
        Ok(())
    }
}
