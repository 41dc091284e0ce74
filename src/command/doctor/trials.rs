//! The loads that `doctor` tries, each in a scratch table with an `id` and a `v`.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::json;

use super::Verdict;
use super::changes::ChangeTrial;
use crate::check::Landmarks;
use crate::check::bounds::Bounds;
use crate::command::reports::Reports;
use crate::command::sequence::{self, Work};
use crate::command::{Context, Part, dry_run};
use crate::load::{self, Channel, Job};
use crate::model::error::{Error, Result};
use crate::model::options::{Clear, Form, Options};
use crate::model::report::Report;
use crate::model::schema::{Table, TableName};
use crate::server::reader::{self, Select};
use crate::source::Input;

#[derive(Clone, Copy)]
pub(super) enum Trial {
    Resend,
    Replace,
    Clear,
    StagedSum,
    Change(&'static ChangeTrial),
    /// These values go in by each form, and must come back unchanged.
    RoundTrip(&'static [&'static str]),
}

/// How a trial went.
pub(super) struct Seen {
    pub(super) verdict: Verdict,
    pub(super) detail: String,
}

impl Seen {
    pub(super) fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self {
            verdict,
            detail: detail.into(),
        }
    }

    pub(super) fn holds() -> Self {
        Self::new(Verdict::Holds, "")
    }

    pub(super) fn without_deletes() -> Self {
        Self::new(
            Verdict::NotChecked,
            "the account needs DELETE on all tables in the database",
        )
    }
}

/// Rows for a scratch table. Each copy has a row for each value and one with NULL, with ids of its own.
struct Sample {
    values: &'static [&'static str],
    copies: Range<usize>,
}

impl Sample {
    fn new(values: &'static [&'static str], copies: Range<usize>) -> Self {
        Self { values, copies }
    }

    fn input(&self) -> Result<Input> {
        let quote = |value: &&str| format!("\"{}\"", value.replace('"', "\"\""));
        let mut cells: Vec<String> = self.values.iter().map(quote).collect();
        cells.push(r"\N".to_owned());

        let ids = self.copies.start * cells.len()..self.copies.end * cells.len();
        let text: String = ids
            .map(|id| format!("{id},{}\n", cells[id % cells.len()]))
            .collect();
        Input::reader("values.csv", text.as_bytes())
    }

    /// The value on a line of the input, which is `None` for NULL.
    fn value_on(&self, line: usize) -> Option<&'static str> {
        self.values
            .get((line - 1) % (self.values.len() + 1))
            .copied()
    }
}

/// A refused value tells more than the failure that it leads to.
fn check_none_refused(report: &Report) -> Result<()> {
    match report.rejects.first() {
        Some(reject) => Err(Error::input("a value was refused", reject)),
        None => Ok(()),
    }
}

/// A scratch table to try things on.
pub(super) struct Bench<'a> {
    pub(super) context: Context<'a>,
    pub(super) table: &'a TableName,
}

impl<'a> Bench<'a> {
    pub(super) fn run(&self, trial: Trial) -> Result<Seen> {
        match trial {
            Trial::Resend => self.resend(),
            Trial::Replace => self.replace(),
            Trial::Clear => self.clear(),
            Trial::StagedSum => self.staged_sum(),
            Trial::Change(trial) => self.change(trial),
            Trial::RoundTrip(values) => self.round_trip(values),
        }
    }

    fn options(&self) -> Options {
        self.context.options.clone()
    }

    /// The options of a load whose rows are other data than those before it.
    pub(super) fn labelled(&self, label: &str) -> Options {
        Options {
            label: Some(label.to_owned()),
            ..self.options()
        }
    }

    fn describe(&self) -> Result<Table> {
        self.context.server.describe(self.table)?.loadable()
    }

    fn part(&self, sample: &Sample) -> Result<Part<'a>> {
        self.context
            .part(self.table.clone(), Cow::Owned(vec![sample.input()?]))
    }

    pub(super) fn load(&self, input: Input, options: &Options) -> Result<()> {
        let context = Context {
            options,
            ..self.context
        };
        let part = context.part(self.table.clone(), Cow::Owned(vec![input]))?;

        let mut reports = Reports::default();
        let outcome = sequence::run(context, vec![part], Work::Load, &mut reports);
        check_none_refused(&reports.into_only().unwrap_or_default())?;
        outcome
    }

    /// The table's rows in order, each as these columns with the separator between them.
    pub(super) fn rows(&self, columns: &[usize], separator: &str) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        let select = Select::Rows {
            forms: &[],
            columns,
            bounds: &Bounds::default(),
        };
        self.context
            .server
            .read(&self.describe()?, select, &mut |record| {
                let fields: Vec<&str> =
                    (0..columns.len()).map(|at| record.field(at).text).collect();
                rows.push(fields.join(separator));
                Ok(())
            })?;

        rows.sort();
        Ok(rows)
    }

    /// Whether the table holds these rows and no other.
    fn holds_only(&self, sample: &Sample) -> Result<Seen> {
        let mut report = Report::default();
        let verified = dry_run::verify(self.context, &self.part(sample)?, &mut report);
        check_none_refused(&report)?;

        if let Err(Error::Missing { places, .. }) = &verified {
            let line = |place: &String| place.rsplit(':').next()?.parse::<usize>().ok();
            let changed: Vec<_> = places
                .iter()
                .filter_map(line)
                .map(|line| sample.value_on(line))
                .collect();
            let detail = format!(
                "these did not come back as they were sent: {}",
                json!(changed)
            );
            return Ok(Seen::new(Verdict::Fails, detail));
        }
        verified?;

        let count = reader::count(self.context.server, &self.describe()?, &Bounds::default())?;
        if count != report.total_rows {
            return Ok(Seen::new(
                Verdict::Fails,
                format!("{count} rows are there, not {}", report.total_rows),
            ));
        }
        if !report.warnings.is_empty() {
            let detail = "stored, but the server prints it in a form that cannot be compared";
            return Ok(Seen::new(Verdict::NotChecked, detail));
        }
        Ok(Seen::holds())
    }

    fn round_trip(&self, values: &'static [&'static str]) -> Result<Seen> {
        for (copy, send) in [Form::Values, Form::Bulk].into_iter().enumerate() {
            let options = Options {
                send,
                ..self.labelled(&format!("{send:?}"))
            };
            self.load(Sample::new(values, copy..copy + 1).input()?, &options)?;
        }
        self.holds_only(&Sample::new(values, 0..2))
    }

    fn resend(&self) -> Result<Seen> {
        let Context {
            server, options, ..
        } = self.context;
        let sample = Sample::new(&["1", "2"], 0..1);
        let part = self.part(&sample)?;
        let inputs = self.context.input_set(&part, self.describe()?)?;
        let claim = load::claim(&inputs);
        let job = Job::check(inputs, server, Landmarks::default(), &mut Report::default())?;

        let receipts = server.receipts(options.state_dir.as_deref());
        let locked = receipts.lock(vec![claim])?;
        let is_twice =
            job.is_committed_twice(&Channel::new(&*locked, job.destination(false), None));
        locked.close(is_twice.is_ok());

        if is_twice? {
            return Ok(Seen::new(
                Verdict::Fails,
                "the server committed one label twice",
            ));
        }
        self.holds_only(&sample)
    }

    fn replace(&self) -> Result<Seen> {
        self.load(Sample::new(&["1", "2"], 0..1).input()?, &self.options())?;

        let new = Sample::new(&["3", "4", "5"], 0..1);
        let options = Options {
            clear: Clear::Truncate,
            atomic: true,
            batch_rows: Some(2),
            ..self.options()
        };
        self.load(new.input()?, &options)?;
        self.holds_only(&new)
    }

    /// Half of the old rows are replaced by rows of which some are as before. A stale read would
    /// take those for present, and leave them out.
    fn clear(&self) -> Result<Seen> {
        if !self.context.server.may_delete_from(self.table) {
            return Ok(Seen::without_deletes());
        }

        let copies = |copies| Sample::new(&["1", "2"], copies);
        self.load(copies(0..2).input()?, &self.options())?;
        // These rows are in the cleared range, and not among the new rows.
        self.load(copies(2..3).input()?, &self.labelled("extra"))?;

        let sql = format!("DELETE FROM {} WHERE id >= 3", self.table.table);
        let options = Options {
            clear: Clear::Statement {
                sql,
                params: Vec::new(),
            },
            ..self.options()
        };
        self.load(copies(1..2).input()?, &options)?;
        self.holds_only(&copies(0..2))
    }

    /// Each row adds its default of 1 to its key's sum, also when it goes through a staging table.
    fn staged_sum(&self) -> Result<Seen> {
        let keys = Input::reader("keys.csv", &b"id\n1\n1\n1\n2\n1\n"[..])?;
        let options = Options {
            header: Some(true),
            atomic: true,
            batch_rows: Some(2),
            ..self.options()
        };
        self.load(keys, &options)?;

        let sums = self.rows(&[0, 1], "=")?;
        if sums == ["1=4", "2=1"] {
            return Ok(Seen::holds());
        }
        Ok(Seen::new(
            Verdict::Fails,
            format!("the sums are {}, not 1=4 and 2=1", sums.join(" and ")),
        ))
    }
}
