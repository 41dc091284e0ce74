//! The wiring of a load: check everything, clear if asked, plan, send.

mod atomic;
pub(crate) mod book;
mod clear;
mod evidence;
mod rerun;
mod send;
mod write;

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;

use self::book::{Book, lock};
use self::send::{Part, Route};
use crate::check::{Checked, Intake};
use crate::encode::Shaper;
use crate::error::{Error, Result};
use crate::options::{Clear, OnDuplicate, Options};
use crate::receipt::label::{LoadId, TableTag};
use crate::report::Report;
use crate::schema::{Table, TableName};
use crate::server::Server;
use crate::source::{Input, Opener};

/// Some inputs on their way into one table.
pub(crate) struct Job<'a> {
    server: &'a Server,
    intake: Intake<'a>,
    tag: TableTag,
    /// For each input, what its receipts are filed under, and that name's generation 0.
    names: Vec<String>,
    firsts: Vec<LoadId>,
    /// Whether MySQL checks foreign keys as the rows go in.
    pub(crate) checks_parents: bool,
    /// Other tables that are being emptied too, so that their references do not count.
    pub(crate) emptied_with: Vec<TableName>,
}

/// A name that repeats within one command gets a number, so that each input is a load of its own.
fn names(inputs: &[Input], label: Option<&str>) -> Vec<String> {
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let numbered = |name| match *seen.entry(name).and_modify(|count| *count += 1).or_insert(1) {
        1 => name.to_owned(),
        count => format!("{name}#{count}"),
    };
    inputs.iter().map(|input| label.unwrap_or(input.name())).map(numbered).collect()
}

impl<'a> Job<'a> {
    pub(crate) fn new(
        server: &'a Server,
        table: Table,
        inputs: &'a [Input],
        options: &'a Options,
    ) -> Result<Self> {
        let dialect = server.dialect();
        if dialect.has_labels() && options.on_duplicate != OnDuplicate::Error {
            return Err(Error::usage(format!(
                "--on-duplicate is for MySQL; on {dialect} the table's key model decides"
            )));
        }
        if clear::statement(&options.clear)?.is_some() && dialect.has_labels() && options.atomic {
            return Err(Error::usage(format!(
                "{dialect} cannot run --clear and a load as one transaction; drop --atomic, or use --truncate"
            )));
        }
        let (tag, names) =
            (TableTag::of(&table.name.table), names(inputs, options.label.as_deref()));
        let shaper = Shaper::new(table, options, &server.info, server.dialer.asked_zone())?;
        Ok(Self {
            server,
            intake: Intake {
                inputs,
                options,
                server: &server.info,
                watch: &server.watch,
                opener: Opener::new(options)?,
                shaper,
            },
            tag,
            firsts: names.iter().map(|name| LoadId::first(tag, name)).collect(),
            names,
            checks_parents: true,
            emptied_with: Vec::new(),
        })
    }

    pub(crate) fn table(&self) -> &Table {
        &self.intake.shaper.table
    }

    pub(crate) fn book(&self) -> Result<Book<'_>> {
        Book::open(self.server, &self.table().name, self.intake.options.state_dir.as_deref())
    }

    /// The checking pass of a load that no earlier receipt bears on.
    pub(crate) fn check(&self, report: &mut Report) -> Result<Checked> {
        self.intake.check(&|_| Vec::new(), report)
    }

    pub(crate) fn load(&self, report: &mut Report) -> Result<()> {
        let (book, options) = (self.book()?, self.intake.options);
        let common = book.history().common_boundaries();
        let checked = self
            .intake
            .check(&|input| book.history().boundaries(&self.firsts[input], &common), report)?;
        let replaces = options.clear != Clear::Nothing;
        if replaces {
            self.check_replacement(report)?;
            self.rehearse(&checked)?;
            book.make_writable()?;
            book.outwait_all()?;
            self.server.watch.proceed()?;
            if !options.atomic {
                self.clear()?;
            }
        }
        self.write(&book, &checked, replaces, report)
    }

    /// Writes the INSERT statements of a first load.
    pub(crate) fn print(&self, checked: &Checked, out: &mut (dyn Write + Send)) -> Result<()> {
        let mut parts = Vec::new();
        for (input, survey) in checked.surveys.iter().enumerate() {
            let pieces = survey.outline.pieces(0..survey.outline.end());
            parts.extend(pieces.into_iter().map(|piece| Part {
                input,
                receipt: self.firsts[input].label(&survey.outline, piece),
            }));
        }
        let out = Mutex::new(out);
        let route = Route { connections: 1, ..self.route(checked) };
        let print = |sql: &str| {
            writeln!(lock(&out), "{sql};").map_err(|cause| Error::io("write the statements", cause))
        };
        self.pump(checked, route, &self.ship(checked, parts, false), &|_, batch| {
            print(&batch.sql).map(|()| true)
        })
        .map(drop)
    }

    /// A range of records as its file and lines.
    fn place(&self, checked: &Checked, input: usize, range: &Range<u64>) -> String {
        let file = &self.intake.inputs[input];
        match checked.surveys[input].outline.extent(range).lines {
            (first, last) if first < last => format!("{file}:{first}-{last}"),
            (first, _) => format!("{file}:{first}"),
        }
    }
}
