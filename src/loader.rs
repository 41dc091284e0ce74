//! The library's face.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use crate::connection::ConnectOptions;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::infer::{Design, Profiles, design};
use crate::load::Job;
use crate::options::Options;
use crate::progress::{Event, Watch};
use crate::report::{Failure, Report};
use crate::schema::{Table, TableName};
use crate::seed::{self, Consent};
use crate::server::Server;
use crate::source::Input;
use crate::source::query::{self, Query};
use crate::status::{self, LoadStatus};

/// A pool of connections to one server, and everything that can be done with it.
pub struct Loader {
    server: Server,
}

/// A [`Loader`] with an observer or a cancel flag. [`Loader::builder`] starts one.
#[must_use]
pub struct LoaderBuilder {
    options: ConnectOptions,
    watch: Watch,
}

impl LoaderBuilder {
    /// Calls `observer` with progress, from any of the loader's threads. Default: nobody.
    pub fn observer(mut self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) -> Self {
        self.watch.observer = Some(Arc::new(observer));
        self
    }

    /// Once `flag` is set, a load finishes its batches in flight and ends with [`Error::Interrupted`].
    pub fn cancel_flag(mut self, flag: Arc<AtomicBool>) -> Self {
        self.watch.cancel = flag;
        self
    }

    /// Logs in, and finds out what kind of server it is.
    pub fn connect(self) -> Result<Loader> {
        Ok(Loader { server: Server::connect(self.options, self.watch)? })
    }
}

impl Loader {
    /// Connects to a URL such as `doris://user:password@host/database`.
    pub fn connect(url: &str) -> Result<Self> {
        Self::builder(ConnectOptions::from_url(url)?).connect()
    }

    /// Starts a loader with more settings than a URL holds.
    pub fn builder(options: ConnectOptions) -> LoaderBuilder {
        LoaderBuilder { options, watch: Watch::default() }
    }

    /// The kind of server.
    pub fn dialect(&self) -> Dialect {
        self.server.dialect()
    }

    /// Checks every row of the inputs, then loads those that are not in the table yet.
    pub fn load(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
    ) -> Result<Report, Failure> {
        self.reporting(&table.into(), inputs, options, |name, report| {
            if let Some(Design { ddl, table }) = self.design_if_missing(name, inputs, options)? {
                self.check_before_creating(table, inputs, options, report)?;
                self.server.query(&ddl).map_err(|fault| fault.during(&format!("create {name}")))?;
                report.note(format!("created the table: {ddl}"));
            }
            Job::new(&self.server, self.server.describe(name)?.0, inputs, options)?.load(report)
        })
    }

    /// The checking pass alone: it writes nothing to the server. If `statements` is given, the
    /// INSERTs of a first load are written to it.
    pub fn check(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
        statements: Option<&mut (dyn Write + Send)>,
    ) -> Result<Report, Failure> {
        self.reporting(&table.into(), inputs, options, |name, report| {
            let planned = self.design_if_missing(name, inputs, options)?.map(|design| design.table);
            let exists = planned.is_none();
            let table =
                planned.map_or_else(|| self.server.describe(name).map(|(table, _)| table), Ok)?;
            let job = Job::new(&self.server, table, inputs, options)?;
            let checked = job.check(report)?;
            if exists {
                job.rehearse(&checked)?;
            }
            statements.map_or(Ok(()), |out| job.print(&checked, out))
        })
    }

    /// Reads a query's whole result from another server, as an input for [`Loader::load`].
    pub fn fetch(&self, query: &Query) -> Result<Input> {
        query::fetch(
            query,
            &self.server.dialer.options,
            self.server.info.zone.as_ref(),
            &self.server.watch,
        )
    }

    /// Runs the folder's schema, checks every data file, then empties and loads each table from
    /// the file or subfolder of its name. Returns one report for each table, in the order loaded.
    pub fn seed(
        &self,
        folder: impl AsRef<Path>,
        consent: Consent,
        options: &Options,
    ) -> Result<Vec<Report>, Failure> {
        let mut reports = Vec::new();
        match options.validate().and_then(|()| {
            seed::seed(&self.server, folder.as_ref(), consent, options, &mut reports)
        }) {
            Ok(()) => Ok(reports),
            Err(error) => Err(self.failure(error, reports.pop().unwrap_or_default())),
        }
    }

    /// The loads that the journal, the ledger or the server knows for a table.
    pub fn status(
        &self,
        table: impl Into<TableName>,
        state_dir: Option<&Path>,
    ) -> Result<Vec<LoadStatus>> {
        status::status(&self.server, &self.server.qualify(&table.into())?, state_dir)
    }

    /// A CREATE TABLE for this server that holds every value of the inputs.
    pub fn ddl(
        &self,
        table: impl Into<TableName>,
        inputs: &[Input],
        options: &Options,
    ) -> Result<String> {
        Ok(self.design(&table.into(), inputs, options)?.ddl)
    }

    fn design(&self, name: &TableName, inputs: &[Input], options: &Options) -> Result<Design> {
        options.validate()?;
        let profiles = Profiles::read(
            inputs,
            options,
            self.server.dialer.asked_zone().is_some(),
            &self.server.watch,
        )?;
        let backends = self.dialect().has_labels().then(|| self.server.live_backends()).flatten();
        design(&profiles, self.dialect(), name, backends.unwrap_or(1).clamp(1, 3))
    }

    fn design_if_missing(
        &self,
        name: &TableName,
        inputs: &[Input],
        options: &Options,
    ) -> Result<Option<Design>> {
        (options.create && self.server.show_create(name)?.is_none())
            .then(|| self.design(name, inputs, options))
            .transpose()
    }

    /// A refused input leaves no table behind.
    fn check_before_creating(
        &self,
        table: Table,
        inputs: &[Input],
        options: &Options,
        report: &mut Report,
    ) -> Result<()> {
        let mut trial = report.clone();
        Job::new(&self.server, table, inputs, options)?
            .check(&mut trial)
            .map(drop)
            .inspect_err(|_| *report = trial)
    }

    fn reporting(
        &self,
        table: &TableName,
        inputs: &[Input],
        options: &Options,
        work: impl FnOnce(&TableName, &mut Report) -> Result<()>,
    ) -> Result<Report, Failure> {
        options.validate()?;
        let (started, name) = (Instant::now(), self.server.qualify(table)?);
        let mut report = Report::new(&name, inputs, options);
        let outcome = if inputs.is_empty() {
            Err(Error::usage("there is no input to load"))
        } else {
            work(&name, &mut report)
        };
        report.elapsed = started.elapsed();
        match outcome {
            Ok(()) => Ok(report),
            Err(error) => Err(self.failure(error, report)),
        }
    }

    /// A wait that was cut short reports what it was waiting on; the cause is the cancel flag.
    fn failure(&self, error: Error, report: Report) -> Failure {
        let is_cut_short = matches!(error, Error::Connect { .. } | Error::Server { .. })
            && self.server.watch.proceed().is_err();
        Failure {
            error: if is_cut_short { Error::Interrupted } else { error },
            report: Box::new(report),
        }
    }
}

/// As [`Loader::ddl`], without a server. On Doris and StarRocks it asks for one replica.
pub fn ddl(
    dialect: Dialect,
    table: impl Into<TableName>,
    inputs: &[Input],
    options: &Options,
) -> Result<String> {
    options.validate()?;
    Ok(design(
        &Profiles::read(inputs, options, false, &Watch::default())?,
        dialect,
        &table.into(),
        1,
    )?
    .ddl)
}

impl fmt::Debug for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader")
            .field("dialect", &self.dialect())
            .field("options", &self.server.dialer.options)
            .finish()
    }
}

impl fmt::Debug for LoaderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoaderBuilder").field("options", &self.options).finish_non_exhaustive()
    }
}
