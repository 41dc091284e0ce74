//! Parquet and ORC files, read as Arrow batches.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatchReader;
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use orc_rust::TimestampPrecision;
use orc_rust::statistics::{ColumnStatistics, TypeStatistics};
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::basic::Type as PhysicalType;

use super::arrow_value::Cell;
use super::{Input, Layout, Names, Source};
use crate::error::Result;
use crate::options::Format;
use crate::record::{Fields, MAX_FIELDS, MAX_RECORD_BYTES, Record, Sink};

const BATCH_BYTES: i64 = 4 << 20;

struct Batches {
    reader: Box<dyn RecordBatchReader>,
    /// INT96 holds more than any one Arrow unit. `reader` has it in microseconds, which reach
    /// the year 9999, and this one in nanoseconds, which wrap around but keep the last digits.
    in_nanos: Option<Box<dyn RecordBatchReader>>,
    rows: u64,
}

type Opened = Result<Batches, Box<dyn std::error::Error>>;

/// Both readers panic on some damaged files.
fn guarded<T>(
    input: &Input,
    read: impl FnOnce() -> Result<T, Box<dyn std::error::Error>>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(result) => result.map_err(|cause| input.unreadable(&cause)),
        Err(_) => {
            Err(input.unreadable(&"it is damaged, or holds a value that the reader cannot decode"))
        }
    }
}

pub(super) fn open<'a>(
    input: &'a Input,
    file: File,
    format: Format,
    bytes_read: &'a AtomicU64,
) -> Result<Source<'a>> {
    let mut batches =
        guarded(input, || if format == Format::Orc { open_orc(file) } else { open_parquet(file) })?;
    let names: Vec<String> =
        batches.reader.schema().fields().iter().map(|field| field.name().clone()).collect();
    if names.len() > MAX_FIELDS {
        return Err(input.unreadable(&"it has more than the limit of 4096 columns"));
    }
    let layout = Layout::new(
        Names::Own(names.clone()),
        if format == Format::Orc { "ORC" } else { "Parquet" },
    );
    let scan = move |sink: &mut Sink<'_>| {
        let (mut fields, mut line) = (Fields::default(), 0);
        while let Some(batch) = guarded(input, || Ok(batches.reader.next().transpose()?))? {
            let in_nanos = guarded(input, || {
                Ok(batches.in_nanos.as_mut().and_then(Iterator::next).transpose()?)
            })?;
            for row in 0..batch.num_rows() {
                line += 1;
                fields.clear();
                let read = names.iter().enumerate().try_for_each(|(index, name)| {
                    let in_nanos = in_nanos.as_ref().map(|batch| batch.column(index).as_ref());
                    let cell = Cell { array: batch.column(index), in_nanos, row };
                    cell.push(&mut fields).map_err(|reason| format!("`{name}` {reason}"))
                });
                match read {
                    _ if fields.text.len() > MAX_RECORD_BYTES => {
                        return Err(input
                            .fault(line, "a row is longer than the limit of 64 MiB")
                            .into());
                    }
                    Ok(()) => sink(&fields.record(line))?,
                    Err(reason) => sink(&Record::unreadable(line, b"", &reason))?,
                }
            }
            bytes_read.fetch_add(
                input.size().saturating_mul(batch.num_rows() as u64) / batches.rows.max(1),
                Ordering::Relaxed,
            );
        }
        Ok(0)
    };
    Ok(Source { layout, scan: Box::new(scan) })
}

fn rows_per_batch(bytes_per_row: i64) -> usize {
    usize::try_from(BATCH_BYTES / bytes_per_row.max(1)).unwrap_or(1).clamp(1, 1024)
}

fn open_parquet(file: File) -> Opened {
    let plain = ParquetRecordBatchReaderBuilder::try_new(file.try_clone()?)?;
    let groups = plain.metadata().row_groups().iter();
    let batch_rows = rows_per_batch(
        groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(1),
    );
    let rows = u64::try_from(plain.metadata().file_metadata().num_rows())?;
    let mut is_int96 = plain
        .parquet_schema()
        .columns()
        .iter()
        .map(|leaf| leaf.physical_type() == PhysicalType::INT96);
    let in_micros: Vec<FieldRef> =
        plain.schema().fields().iter().map(|field| int96_in_micros(field, &mut is_int96)).collect();
    if in_micros[..] == plain.schema().fields()[..] {
        return Ok(Batches {
            reader: Box::new(plain.with_batch_size(batch_rows).build()?),
            in_nanos: None,
            rows,
        });
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(in_micros)));
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(file, options)?
        .with_batch_size(batch_rows)
        .build()?;
    Ok(Batches {
        reader: Box::new(reader),
        in_nanos: Some(Box::new(plain.with_batch_size(batch_rows).build()?)),
        rows,
    })
}

/// `is_int96` answers for each leaf in turn, depth first.
fn int96_in_micros(field: &FieldRef, is_int96: &mut dyn Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(int96_in_micros(item, is_int96)),
        DataType::LargeList(item) => DataType::LargeList(int96_in_micros(item, is_int96)),
        DataType::FixedSizeList(item, size) => {
            DataType::FixedSizeList(int96_in_micros(item, is_int96), *size)
        }
        DataType::Map(entries, sorted) => {
            DataType::Map(int96_in_micros(entries, is_int96), *sorted)
        }
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| int96_in_micros(field, is_int96)).collect())
        }
        leaf => match (is_int96.next(), leaf) {
            (Some(true), DataType::Timestamp(TimeUnit::Nanosecond, zone)) => {
                DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
            }
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn open_orc(file: File) -> Opened {
    let size = i64::try_from(file.metadata()?.len())?;
    let builder = orc_rust::ArrowReaderBuilder::try_new(file)?;
    let rows = builder.file_metadata().number_of_rows();
    // Nanoseconds end in 2262. And orc-rust 0.9 misreads the fractions that some writers give
    // times before 1970, which in microseconds is an error rather than a wrong time.
    let suits_nanos = |column: &ColumnStatistics| match column.type_statistics() {
        Some(TypeStatistics::Timestamp { min, max, min_utc, max_utc }) => {
            *min.max(min_utc) > 86_400_000 && *max.max(max_utc) < 9_000_000_000_000
        }
        _ => true,
    };
    let statistics = builder.file_metadata().column_file_statistics();
    let precision = match !statistics.is_empty() && statistics.iter().all(suits_nanos) {
        true => TimestampPrecision::Nanosecond,
        false => TimestampPrecision::Microsecond,
    };
    let builder = builder
        .with_timestamp_precision(precision)
        .with_batch_size(rows_per_batch(size / i64::try_from(rows.max(1))?));
    Ok(Batches { reader: Box::new(builder.build()), in_nanos: None, rows })
}
