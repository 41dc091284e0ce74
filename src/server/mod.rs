//! The seam between a load and its server. Nothing outside this folder names a server or writes SQL.
//!
//! A new kind of server is a folder that implements [`Server`], and a line in [`connect`]. For its
//! receipts it uses `ledger` if it has transactions, and `journal` if it has not.

pub(crate) mod batch;
pub(crate) mod catalog;
pub(crate) mod change;
mod clickhouse;
mod detect;
pub(crate) mod error;
pub(crate) mod evaluation;
pub(crate) mod examination;
pub(crate) mod extract;
pub(crate) mod form;
pub(crate) mod journal;
pub(crate) mod ledger;
pub(crate) mod locked;
mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod reader;
mod select;
mod types;
mod warehouse;
mod wire;
mod zone;

use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use self::batch::{Destination, Rows};
use self::catalog::{Ddl, Described, Design, Effect, SchemaChange};
use self::change::ChangeSet;
use self::evaluation::{Answers, Ask};
use self::examination::Examinable;
use self::extract::Extract;
use self::form::{Cargo, Offer};
use self::locked::ReceiptStore;
use self::reader::TableReader;
pub use self::wire::{ConnectOptions, Host, Protocol, SslMode};
use crate::infer::Draft;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::progress::Hooks;
use crate::model::report::Notice;
use crate::model::schema::{Table, TableName};
use crate::source::Input;
use crate::source::query::{self, Query};

/// One server, with its pool of connections.
pub(crate) trait Server: TableReader + Examinable + Send + Sync + std::fmt::Debug {
    /// What it can do, as data.
    fn features(&self) -> &Features;

    /// The same server and connections, for a caller with other hooks.
    fn with_hooks(&self, hooks: Hooks) -> Box<dyn Server>;

    /// The name with its database.
    fn qualify(&self, name: &TableName) -> Result<TableName>;

    /// The names of the databases that the account can see.
    fn databases(&self) -> Result<Vec<String>>;

    /// The names of a database's tables, without its views.
    fn tables(&self, database: &str) -> Result<Vec<String>>;

    fn describe(&self, name: &TableName) -> Result<Described>;

    /// `None` if the account may not look, or may not see every row.
    fn holds_rows(&self, name: &TableName) -> Result<Option<bool>>;

    /// What the triggers do in the database of this table, which need not exist.
    fn effects(&self, _neighbour: &TableName) -> Result<Vec<Effect>> {
        Ok(Vec::new())
    }

    /// Fails if emptying these tables would harm another.
    fn check_emptying(&self, _: &[TableName]) -> Result<()> {
        Ok(())
    }

    /// The SELECT that reads the source of a copy. Fails if it is unclear which rows a copy of a
    /// table should have.
    fn extract(&self, extract: &Extract<'_>) -> Result<String>;

    /// Changes nothing yet.
    fn design(&self, change: SchemaChange<'_>) -> Result<Design>;

    /// Returns once the result can be written to, with the statement of a design that was run.
    fn execute(&self, ddl: Ddl<'_>) -> Result<String>;

    /// Without a cargo, this gives VALUES and asks the server nothing, so the table need not exist.
    /// With one, it gives the bulk form if that can be shown to carry the cargo unchanged.
    fn form(&self, to: Destination<'_>, cargo: Option<&Cargo<'_>>) -> Result<Offer>;

    /// Has the server plan an INSERT of these rows, to find a missing privilege or a wrong
    /// expression. It writes nothing.
    fn rehearse(&self, to: Destination<'_>, rows: &Rows) -> Result<()>;

    /// Fails, and says what is lacking, unless this table, this version and this account can take
    /// these changes exactly. Returns what the user should know of how they will go. It writes nothing.
    fn vet_changes(&self, _: Destination<'_>, _: &dyn ChangeSet) -> Result<Vec<Notice>> {
        Ok(Vec::new())
    }

    /// The table as changes by key see it, where they can do more with it than a plain load can.
    fn describe_for_changes(&self, table: Table) -> Result<Table> {
        Ok(table)
    }

    /// The columns that an update must list with their stored values, since the server would
    /// otherwise change them, or refuse it.
    fn restated_columns(&self, _: &Table) -> Result<Vec<usize>> {
        Ok(Vec::new())
    }

    /// Names some rows of other tables that reference those which this delete would remove.
    fn referrer(&self, _: &Table, _: &Rows) -> Result<Option<String>> {
        Ok(None)
    }

    /// Answers at most [`evaluation::MOST_ASKS`] at once. It reads and writes no table.
    fn evaluate(&self, _: &[Ask<'_>]) -> Result<Answers> {
        Ok(Answers::Unsupported)
    }

    /// `state_dir` is the folder of the journals, where the user has named one.
    fn receipts(&self, state_dir: Option<&Path>) -> Box<dyn ReceiptStore + '_>;
}

pub(crate) fn connect(options: ConnectOptions, hooks: Hooks) -> Result<Box<dyn Server>> {
    if options.protocol == Some(Protocol::Postgres) {
        #[cfg(feature = "postgres")]
        return Ok(Box::new(postgres::Postgres::connect(options, hooks)?));
        #[cfg(not(feature = "postgres"))]
        return Err(lacks_postgres());
    }

    let pool = wire::Pool::connect(options, &detect::SETUP, hooks)?;
    Ok(match pool.dialect() {
        Dialect::Doris | Dialect::StarRocks => Box::new(warehouse::Warehouse::new(pool)),
        Dialect::ClickHouse => Box::new(clickhouse::ClickHouse::new(pool)),
        _ => Box::new(mysql::MySql::new(pool)),
    })
}

#[cfg(not(feature = "postgres"))]
fn lacks_postgres() -> Error {
    Error::usage("this build lacks the `postgres` feature")
}

/// Designs a new table as [`Server::design`] does, without a server to ask.
pub(crate) fn design(dialect: Dialect, name: &TableName, draft: &Draft) -> Result<Design> {
    match dialect {
        Dialect::Doris | Dialect::StarRocks => {
            warehouse::ddl::design(dialect, name, draft, &[Some(1)])
        }
        Dialect::MySql | Dialect::MariaDb => mysql::ddl::design(dialect, name, draft),
        Dialect::ClickHouse => clickhouse::ddl::design(name, draft),
        #[cfg(feature = "postgres")]
        Dialect::PostgreSql => postgres::ddl::design(name, draft),
        #[cfg(not(feature = "postgres"))]
        Dialect::PostgreSql => Err(lacks_postgres()),
    }
}

/// Reads a query's whole result. The source's session gets the target's zone, so that one
/// `--param` marks the same instant on both sides.
pub(crate) fn fetch(query: &Query, target: &Features, hooks: &Hooks) -> Result<Input> {
    query::spooled(query, hooks, |spool| {
        if query.url.starts_with("postgres") {
            #[cfg(feature = "postgres")]
            return postgres::fetch::fetch(query, target.timeout, target.zone.as_ref(), spool);
            #[cfg(not(feature = "postgres"))]
            return Err(lacks_postgres());
        }
        if query.url.starts_with("clickhouse") {
            return Err(Error::usage(
                "ClickHouse cannot be the source of a copy; have it write Parquet, and load that",
            ));
        }
        wire::fetch::fetch(query, target, &detect::SETUP, spool)
    })
}

/// Locks a mutex, also after another thread has panicked with it. That panic ends the command anyway.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
