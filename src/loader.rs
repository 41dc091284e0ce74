//! The library's face.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use crate::command::copy::{self, Tables};
use crate::command::doctor::{self, Diagnosis};
use crate::command::reports::Reports;
use crate::command::seed::{self, Consent};
use crate::command::sequence::{self, Work};
use crate::command::status::{self, LoadStatus};
use crate::command::{Context, Part, blank_report, definition, dry_run};
use crate::infer::Profiles;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::model::progress::{Event, Hooks};
use crate::model::report::{Failure, Report};
use crate::model::schema::TableName;
use crate::server::{self, ConnectOptions, Server};
use crate::source::Input;
use crate::source::query::Query;

/// A pool of connections to one server, and everything that can be done with it.
pub struct Loader {
    server: Box<dyn Server>,
    hooks: Hooks,
}

/// A [`Loader`] with an observer or a cancel flag. [`Loader::builder`] starts one.
#[must_use]
pub struct LoaderBuilder {
    options: ConnectOptions,
    hooks: Hooks,
}

impl LoaderBuilder {
    /// Calls `observer` with progress, from any of the loader's threads. Default: nobody.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.hooks.observer = Some(Arc::new(observer));
        self
    }

    /// Once `flag` is set, a load finishes its batches in flight and ends with [`Error::Interrupted`].
    pub fn cancel_flag(mut self, flag: Arc<AtomicBool>) -> Self {
        self.hooks.cancel = flag;
        self
    }

    /// Logs in, and finds out what kind of server it is.
    pub fn connect(self) -> Result<Loader> {
        Ok(Loader {
            server: server::connect(self.options, self.hooks.clone())?,
            hooks: self.hooks,
        })
    }
}

impl Loader {
    /// Connects to a URL such as `doris://user:password@host/database`.
    pub fn connect(url: &str) -> Result<Self> {
        Self::builder(ConnectOptions::from_url(url)?).connect()
    }

    /// Starts a loader with more settings than a URL holds.
    pub fn builder(options: ConnectOptions) -> LoaderBuilder {
        LoaderBuilder {
            options,
            hooks: Hooks::default(),
        }
    }

    /// A loader with this observer and the same connections, as for one call.
    #[must_use]
    pub fn with_observer(&self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.with_hooks(Hooks {
            observer: Some(Arc::new(observer)),
            ..self.hooks.clone()
        })
    }

    /// A loader with this [cancel flag](LoaderBuilder::cancel_flag) and the same connections.
    #[must_use]
    pub fn with_cancel_flag(&self, cancel: Arc<AtomicBool>) -> Self {
        self.with_hooks(Hooks {
            cancel,
            ..self.hooks.clone()
        })
    }

    fn with_hooks(&self, hooks: Hooks) -> Self {
        Self {
            server: self.server.with_hooks(hooks.clone()),
            hooks,
        }
    }

    /// The kind of server.
    pub fn dialect(&self) -> Dialect {
        self.server.features().dialect
    }

    /// Checks every row of the inputs, then loads those that are not in the table yet.
    pub fn load(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
    ) -> Result<Report, Failure> {
        self.on_one_table(&table.into(), inputs, options, |context, part, report| {
            let mut reports = Reports::default();
            let outcome = sequence::run(context, vec![part], Work::Load, &mut reports);
            *report = reports.into_only().unwrap_or_default();
            outcome
        })
    }

    /// Compares the inputs with the table, and writes nothing. Fails with [`Error::Missing`] unless
    /// every accepted row is there. Where the table keeps one row for each key, only an input's
    /// last row for a key must be.
    pub fn verify(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
    ) -> Result<Report, Failure> {
        self.on_one_table(&table.into(), inputs, options, |context, part, report| {
            dry_run::verify(context, &part, report)
        })
    }

    /// The checking pass alone: it writes nothing to the server. If `statements` is given, the
    /// INSERTs of a first load are written to it. Changes by key are also compared with the table,
    /// so the report has the counts that a load would have.
    pub fn check(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
        statements: Option<&mut (dyn Write + Send)>,
    ) -> Result<Report, Failure> {
        self.on_one_table(&table.into(), inputs, options, |context, part, report| {
            dry_run::check(context, &part, statements, report)
        })
    }

    /// The names of the columns that a table can be given values for, in its own order, hidden ones
    /// included. There are none if there is no such table.
    pub fn columns(&self, table: impl Into<TableName>) -> Result<Vec<String>> {
        let described = self.server.describe(&self.server.qualify(&table.into())?)?;
        if described.name().is_none() {
            return Ok(Vec::new());
        }

        let columns = described.loadable()?.columns.into_iter();
        Ok(columns
            .filter(|column| !column.generated)
            .map(|column| column.name)
            .collect())
    }

    /// Reads a query's whole result from another server, as an input for [`Loader::load`].
    pub fn fetch(&self, query: &Query) -> Result<Input> {
        server::fetch(query, self.server.features(), &self.hooks)
    }

    /// Copies whole tables, parents first, and returns a report for each. Every table is read and
    /// checked before any is written.
    pub fn copy_tables(&self, tables: &Tables, options: &Options) -> Result<Vec<Report>, Failure> {
        self.on_many_tables(options, |context, reports| {
            copy::copy_tables(context, tables, reports)
        })
    }

    /// Loads those rows of a query that the table lacks, and that are not older, by this column,
    /// than the table's newest.
    pub fn copy_since(
        &self,
        table: impl Into<TableName>,
        query: &Query,
        column: &str,
        options: &Options,
    ) -> Result<Report, Failure> {
        let mut done = self.on_many_tables(options, |context, reports| {
            copy::copy_since(context, &table.into(), query, column, reports)
        })?;
        Ok(done.remove(0))
    }

    /// Runs the folder's schema, checks every data file, then empties and loads each table from
    /// the file or subfolder of its name. Returns one report for each table, in the order loaded.
    pub fn seed(
        &self,
        folder: impl AsRef<Path>,
        consent: Consent,
        options: &Options,
    ) -> Result<Vec<Report>, Failure> {
        self.on_many_tables(options, |context, reports| {
            seed::seed(context, folder.as_ref(), consent, reports)
        })
    }

    /// The loads that the journal, the ledger or the server knows for a table.
    pub fn status(
        &self,
        table: impl Into<TableName>,
        state_dir: Option<&Path>,
    ) -> Result<Vec<LoadStatus>> {
        status::of_table(&*self.server, &table.into(), state_dir)
    }

    /// As [`Loader::status`], for every table of the connection's database.
    pub fn status_of_all(&self, state_dir: Option<&Path>) -> Result<Vec<LoadStatus>> {
        status::of_database(&*self.server, state_dir)
    }

    /// Tries the promises on this server, in scratch tables of its own that it drops again.
    pub fn doctor(&self) -> Result<Diagnosis> {
        doctor::examine(&*self.server, &self.hooks)
    }

    /// A CREATE TABLE for this server that holds every value of the inputs.
    pub fn ddl(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
    ) -> Result<String> {
        let mut design = definition::design(self.context(options)?, &table.into(), inputs, None)?;
        Ok(design.choices.remove(0))
    }

    fn context<'a>(&'a self, options: &'a Options) -> Result<Context<'a>> {
        options.validate()?;
        Ok(Context {
            server: &*self.server,
            hooks: &self.hooks,
            options,
        })
    }

    fn on_one_table<'a>(
        &'a self,
        table: &TableName,
        inputs: &'a [Input],
        options: &'a Options,
        work: impl FnOnce(Context<'a>, Part<'a>, &mut Report) -> Result<()>,
    ) -> Result<Report, Failure> {
        let started = Instant::now();
        let context = self.context(options)?;
        let name = self.server.qualify(table)?;
        let mut report = blank_report(&name, inputs, options.label.as_deref());

        let outcome = if inputs.is_empty() {
            Err(Error::usage("there is no input to load"))
        } else {
            let part = context.part(name, Cow::Borrowed(inputs));
            part.and_then(|part| work(context, part, &mut report))
        };

        report.elapsed = started.elapsed();
        match outcome {
            Ok(()) => Ok(report),
            Err(error) => Err(self.failure(error, report, Vec::new())),
        }
    }

    fn on_many_tables(
        &self,
        options: &Options,
        work: impl FnOnce(Context<'_>, &mut Reports) -> Result<()>,
    ) -> Result<Vec<Report>, Failure> {
        let mut reports = Reports::default();
        let outcome = work(self.context(options)?, &mut reports);

        let handed = reports.hand_over();
        match outcome {
            Ok(()) => Ok(handed.done),
            Err(error) => Err(self.failure(error, handed.failed, handed.done)),
        }
    }

    fn failure(&self, mut error: Error, report: Report, done: Vec<Report>) -> Failure {
        // A wait that was cut short reports what it was waiting on, but the cause is the cancel flag.
        let may_be_cut_short = matches!(error, Error::Connect { .. } | Error::Server { .. });
        if may_be_cut_short && self.hooks.proceed().is_err() {
            error = Error::Interrupted;
        }
        Failure {
            error,
            report: Box::new(report),
            done,
        }
    }
}

/// As [`Loader::ddl`], without a server. Where tables have replicas, it asks for one.
pub fn ddl(
    dialect: Dialect,
    table: impl Into<TableName>,
    inputs: &[Input],
    options: &Options,
) -> Result<String> {
    options.validate()?;
    let draft = Profiles::read(inputs, options, None, false, &Hooks::default())?.draft()?;
    let mut design = server::design(dialect, &table.into(), &draft)?;
    Ok(design.choices.remove(0))
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for LoaderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoaderBuilder")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
