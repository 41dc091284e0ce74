//! Loads CSV, JSON, logs, Parquet, ORC and query results into Apache Doris, StarRocks, MySQL,
//! MariaDB, PostgreSQL and ClickHouse through the SQL port alone.
//!
//! - **Exactly once.** After any crash or lost reply, the same call loads only what is missing.
//! - **No silent change.** A value is stored as given, or refused with its file, line and column.
//! - **Checked first.** A bad row on the last line means that nothing was written.
//!
//! ```no_run
//! use rowferry::{Input, Loader, Options};
//!
//! let loader = Loader::connect("doris://root@127.0.0.1/shop")?;
//! let report = loader.load("orders", &[Input::file("orders.csv")?], &Options::default())?;
//! assert_eq!(report.loaded_rows + report.skipped_rows, report.total_rows);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library prints nothing and never exits. [`LoaderBuilder::observer`] receives progress.

mod changes;
mod check;
mod command;
mod compare;
mod encode;
mod infer;
mod intent;
mod load;
mod loader;
mod mapping;
mod model;
mod receipts;
mod rerun;
#[cfg(test)]
mod seeded;
mod server;
mod source;
mod sql;
mod value;

pub use crate::command::copy::Tables;
pub use crate::command::doctor::{Diagnosis, Finding, Verdict};
pub use crate::command::seed::Consent;
pub use crate::command::status::LoadStatus;
pub use crate::loader::{Loader, LoaderBuilder, ddl};
pub use crate::model::dialect::Dialect;
pub use crate::model::error::Error;
pub use crate::model::options::{
    Binary, Clear, Form, Format, MaxDeletes, OnDuplicate, Options, Quote, Rerun, Spaces,
};
pub use crate::model::progress::Event;
pub use crate::model::report::{Failure, Notice, Reject, Report};
pub use crate::model::schema::TableName;
pub use crate::server::{ConnectOptions, Host, Protocol, SslMode};
pub use crate::source::Input;
pub use crate::source::query::Query;

#[cfg(doctest)]
#[doc = include_str!("../docs/fixtures.md")]
struct Manual;
