//! The checking pass: reads every input whole, and writes nothing to the server.

mod keys;
pub(crate) mod outline;
mod rejects;
mod repeats;
pub(crate) mod sample;

use std::sync::atomic::Ordering;

use self::keys::KeyWatch;
pub(crate) use self::keys::Order;
use self::outline::{Drawing, Outline};
use self::rejects::RejectFiles;
use self::sample::{Sample, Sampler, Scatter};
use crate::connection::ServerInfo;
use crate::dialect::Caps;
use crate::encode::{Row, RowEncoder, Shaper};
use crate::error::{Error, Result, shown};
use crate::options::Options;
use crate::progress::{Event, Watch};
use crate::record::Halt;
use crate::report::{Reject, Report};
use crate::source::{Input, Opener, Source};
use crate::value::spelling::{Reading, Verdict};

/// What the checking pass learnt of one input.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub(crate) outline: Outline,
    /// In order of position: the first and last row of every batch, and a few between.
    pub(crate) samples: Vec<Sample>,
    /// The positions of rows that were refused for their size alone.
    pub(crate) oversized: Vec<u64>,
    /// By column.
    pub(crate) readings: Vec<Option<Reading>>,
    pub(crate) supplied: Vec<bool>,
}

pub(crate) struct Checked {
    pub(crate) surveys: Vec<Survey>,
    pub(crate) order: Order,
}

/// A load's inputs, and all that it takes to read them as rows.
pub(crate) struct Intake<'a> {
    pub(crate) inputs: &'a [Input],
    pub(crate) options: &'a Options,
    pub(crate) server: &'a ServerInfo,
    pub(crate) watch: &'a Watch,
    pub(crate) opener: Opener<'a>,
    pub(crate) shaper: Shaper,
}

/// The state of one try at the pass. A wrong guess about spelling or key order costs another.
struct Pass<'a> {
    report: Report,
    keys: KeyWatch<'a>,
    rejects: Option<RejectFiles<'a>>,
    passed_over: u64,
    misread: bool,
}

impl Intake<'_> {
    pub(crate) fn open(
        &self,
        index: usize,
        readings: &[Option<Reading>],
    ) -> Result<(Source<'_>, RowEncoder<'_>)> {
        let input = &self.inputs[index];
        let source = self.opener.open(input, Some(&self.shaper))?;
        let encoder = RowEncoder::new(&self.shaper, input, &source.layout, readings)?;
        Ok((source, encoder))
    }

    /// The most bytes of rows that one statement can carry.
    fn room(&self) -> u64 {
        let names: usize =
            self.shaper.table.columns.iter().map(|column| 6 * column.name.len() + 24).sum();
        let partitions: usize = self.options.partitions.iter().map(|name| 2 * name.len() + 3).sum();
        self.server.max_statement.saturating_sub((names + partitions + 1024) as u64)
    }

    /// The caps on a batch, with the cap on cells folded into the one on rows.
    pub(crate) fn caps(&self) -> Caps {
        let caps = self.server.dialect.caps(self.options.batch_rows);
        let rows = caps.rows.min(caps.cells / self.shaper.table.columns.len() as u64).max(1);
        Caps { rows, bytes: caps.bytes.min(self.room()), ..caps }
    }

    /// `boundaries` gives, for an input's index, the ordered positions where receipts start or end.
    pub(crate) fn check(
        &self,
        boundaries: &dyn Fn(usize) -> Vec<u64>,
        report: &mut Report,
    ) -> Result<Checked> {
        let mut surveys: Vec<Survey> = self.inputs.iter().map(|_| Survey::default()).collect();
        let mut hashed = false;
        loop {
            self.opener.bytes_read.store(0, Ordering::Relaxed);
            let line_end = self.options.line_delimiter.as_deref();
            let mut pass = Pass {
                report: report.clone(),
                keys: KeyWatch::new(
                    &self.shaper.table,
                    self.server.dialect,
                    self.options.on_duplicate,
                    hashed,
                ),
                rejects: self
                    .options
                    .rejects
                    .as_deref()
                    .map(|path| RejectFiles::create(path, self.inputs, line_end))
                    .transpose()?,
                passed_over: 0,
                misread: false,
            };
            let mut complete = Ok(true);
            for (index, survey) in surveys.iter_mut().enumerate() {
                complete = self.survey(index, &boundaries(index), survey, &mut pass);
                if !matches!(complete, Ok(true)) {
                    break;
                }
            }
            match complete {
                Ok(false) => hashed = true,
                Ok(true) if pass.misread => {}
                _ => {
                    *report = pass.report;
                    complete?;
                    if pass.passed_over > 0 {
                        report.note(format!(
                            "title or blank lines passed over: {}",
                            pass.passed_over
                        ));
                    }
                    for path in
                        pass.rejects.map(RejectFiles::finish).transpose()?.unwrap_or_default()
                    {
                        report.note(format!("the refused records are in {}", path.display()));
                    }
                    self.judge(report)?;
                    return Ok(Checked { surveys, order: pass.keys.finish(self.inputs)? });
                }
            }
        }
    }

    /// False if the keys turned out not to ascend.
    fn survey(
        &self,
        index: usize,
        boundaries: &[u64],
        survey: &mut Survey,
        pass: &mut Pass<'_>,
    ) -> Result<bool> {
        let (input, table) = (&self.inputs[index], &self.shaper.table);
        let (source, mut encoder) = self.open(index, &survey.readings)?;
        let layout = source.layout.clone();
        pass.keys.start_input(&encoder);
        let (caps, room) = (self.caps(), self.room());
        // A statement may list columns that this input lacks, each as `DEFAULT,` or the like.
        let padding = 1 + 16 * (table.columns.len() - encoder.columns.len()) as u64;
        let mut drawing = Drawing::new(encoder.shape, boundaries, caps.rows, caps.bytes);
        let sampler = Sampler::new(table, &encoder);
        let (mut samples, mut scatter) =
            (Vec::new(), Scatter::new((1024 / self.inputs.len()).min(16)));
        let (mut row, mut last_row, mut last_position) = (Row::default(), Row::default(), None);
        let (first, mut oversized) = (pass.report.total_rows, Vec::new());
        let scanned = source.scan(&mut |record| {
            let position = pass.report.total_rows - first;
            pass.report.total_rows += 1;
            if position.is_multiple_of(1024) {
                self.watch.proceed()?;
                let bytes = self.opener.bytes_read.load(Ordering::Relaxed);
                self.watch.tell(Event::Checking { rows: pass.report.total_rows, bytes, total_bytes: pass.report.bytes });
            }
            let mut reject = match encoder.encode(record, &mut row) {
                Ok(true) if row.sql.len() as u64 + padding <= room => {
                    let digest = record.digest(position);
                    if drawing.add(position, record.line, digest, row.sql.len() as u64 + padding) {
                        samples.extend(last_position.map(|last| sampler.take(last, &last_row)));
                        samples.push(sampler.take(position, &row));
                    }
                    scatter.offer(digest, || sampler.take(position, &row));
                    let ascends = pass.keys.add(&row, (index, record.line))?;
                    std::mem::swap(&mut row, &mut last_row);
                    last_position = Some(position);
                    return if ascends { Ok(()) } else { Err(Halt::Enough) };
                }
                Ok(true) => {
                    oversized.push(position);
                    let remedy = if self.server.dialect.has_labels() { "" } else { "; raise the server's max_allowed_packet" };
                    Reject::of_row(format!("takes {} bytes as SQL, more than the {room} that fit in one statement{remedy}", row.sql.len()))
                }
                Ok(false) => {
                    pass.report.unselected_rows += 1;
                    return Ok(());
                }
                Err(reject) => reject,
            };
            (reject.file, reject.line) = (input.to_string(), record.line);
            if let Some(files) = &mut pass.rejects {
                files.add(&layout, record, &reject)?;
            }
            pass.report.add_reject(*reject);
            Ok(())
        })?;
        let Some(passed_over) = scanned else { return Ok(false) };

        pass.passed_over += passed_over;
        pass.report.note(format!("read as {}", layout.description));
        for name in encoder.mapping.unread() {
            pass.report.note(format!(
                "the field `{name}` of --columns is not a column, and is not loaded"
            ));
        }
        if last_position.is_none() {
            pass.report.warnings.push(format!("{input} gave no rows to load"));
        }
        samples.extend(
            last_position
                .map(|last| sampler.take(last, &last_row))
                .into_iter()
                .chain(scatter.into_samples()),
        );
        samples.sort_by_key(|sample| sample.position);
        samples.dedup_by_key(|sample| sample.position);
        let readings = self.settle(input, &encoder, pass)?;
        *survey = Survey {
            outline: drawing.finish(),
            samples,
            oversized,
            readings,
            supplied: encoder.supplied,
        };
        Ok(true)
    }

    /// Each column's reading, now that all of the input's values have been seen.
    fn settle(
        &self,
        input: &Input,
        encoder: &RowEncoder<'_>,
        pass: &mut Pass<'_>,
    ) -> Result<Vec<Option<Reading>>> {
        let mut readings = Vec::new();
        for (column, spelling) in self.shaper.table.columns.iter().zip(encoder.spellings()) {
            let name = &column.name;
            let (question, remedy) = match column.ty.is_number() {
                true => {
                    ("which mark is the decimal one", "pass --decimal-mark . or --decimal-mark ,")
                }
                false => (
                    "whether the day or the month comes first",
                    "pass --date-format day-first or --date-format month-first",
                ),
            };
            let (line, reason) = match spelling.verdict() {
                verdict @ (Verdict::Settled | Verdict::Misread) => {
                    pass.misread |= matches!(verdict, Verdict::Misread);
                    let reading = spelling.reading();
                    if let Some(unusual) =
                        reading.filter(|reading| *reading != Reading::DecimalPoint)
                    {
                        pass.report
                            .note(format!("column `{name}` is read with {}", unusual.name()));
                    }
                    readings.push(reading);
                    continue;
                }
                Verdict::Ambiguous(value) => (
                    value.line,
                    format!(
                        "{} can be read in two ways, and no other value shows {question}",
                        shown(&value.text)
                    ),
                ),
                Verdict::Mixed(one, other) => {
                    let (this, that) = (shown(&other.text), shown(&one.text));
                    (
                        other.line,
                        format!(
                            "{this} has {}, but {that} on line {} has {}",
                            other.reading.name(),
                            one.line,
                            one.reading.name()
                        ),
                    )
                }
            };
            return Err(input.fault(
                line,
                format!("column `{name}` ({}): {reason}; {remedy}", column.declared),
            ));
        }
        Ok(readings)
    }

    /// Holds the refused rows of the whole input against the budget.
    fn judge(&self, report: &Report) -> Result<()> {
        let (rejected, total) = (report.rejected_rows, report.total_rows - report.unselected_rows);
        let remedy = match (self.options.max_rejects, self.options.max_reject_ratio) {
            (None, None) if rejected > 0 => {
                format!("correct them, or pass --max-rejects {rejected} to load the others")
            }
            (Some(most), _) if rejected > most => format!("--max-rejects allows {most}"),
            (_, Some(ratio)) if rejected as f64 / total as f64 > ratio => {
                format!("the reject ratio allows {ratio} of them")
            }
            _ => return Ok(()),
        };
        Err(Error::Rejected { rejected, total, remedy })
    }
}
