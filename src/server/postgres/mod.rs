//! PostgreSQL and Greenplum. Each batch is a COPY, and receipts are kept by the ledger protocol.
//!
//! The SQL is that of PostgreSQL 9.4, on which Greenplum 6 is built.

mod catalog;
mod cell_checks;
mod changing;
mod connect;
mod copy;
pub(super) mod ddl;
mod dependents;
mod describe;
mod evaluation;
mod examination;
pub(super) mod fetch;
mod greenplum;
mod ledger;
mod lock;
mod pool;
mod protocol;
mod quote;
mod reading;
mod removal;
mod reply;
mod sending;
mod sequences;
mod tls;
mod triggers;
mod types;
mod values;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use self::copy::CopyText;
use self::pool::Pool;
use self::reading::Link;
use self::values::Values;
use super::batch::{Destination, Rows};
use super::catalog::{Ddl, Described, Design, Effect, SchemaChange};
use super::change::ChangeSet;
use super::evaluation::{Answers, Ask};
use super::extract::{Extract, Origin};
use super::form::{Cargo, Offer};
use super::ledger::Ledger;
use super::locked::ReceiptStore;
use super::reader::{ReadError, Select, TableReader};
use super::{ConnectOptions, Server};
use crate::intent::Op;
use crate::model::dialect::Dialect;
use crate::model::error::{Error, Result};
use crate::model::features::{Caps, Features, Refusals, ValueLimits};
use crate::model::progress::Hooks;
use crate::model::record::Sink;
use crate::model::report::Notice;
use crate::model::schema::{Table, TableName};
use crate::model::syntax::Syntax;
use crate::receipts::evidence::Look;

/// The first version with ON CONFLICT.
const UPSERT_VERSION: u32 = 90_500;
/// Half of the most that one message of the protocol can hold.
const MAX_STATEMENT_BYTES: u64 = 512 << 20;

#[derive(Clone)]
pub(super) struct Postgres {
    pool: Pool,
    features: Features,
}

fn refusals(pool: &Pool) -> Refusals {
    let on_duplicate = "--on-duplicate skip needs PostgreSQL 9.5 or Greenplum 7";
    let partitions = "PostgreSQL has no --partitions; name the partition itself with --table";
    Refusals {
        on_duplicate: (pool.version_number < UPSERT_VERSION).then(|| on_duplicate.into()),
        partitions: Some(partitions.into()),
        ..Refusals::default()
    }
}

fn features(pool: &Pool) -> Features {
    Features {
        dialect: Dialect::PostgreSql,
        database: pool.schema.clone(),
        display_name: Some(pool.database.clone()),
        caps: Caps::STATEMENTS,
        bulk_caps: Caps::STREAMS,
        max_statement: MAX_STATEMENT_BYTES,
        statement_remedy: "",
        has_transactions: true,
        restarts_ids: true,
        refuses_repeats: true,
        can_replace: true,
        has_collations: false,
        numbers_ids_in_order: true,
        usual_key_bytes: usize::MAX,
        has_strict_expressions: true,
        values: ValueLimits::NONE,
        zone: pool.zone.clone(),
        asked_zone: pool.asked_zone.clone(),
        timeout: pool.options.timeout,
        schema_file: "schema.postgres.sql",
        syntax: Syntax::Standard,
        refusals: refusals(pool),
    }
}

impl Postgres {
    pub(super) fn connect(options: ConnectOptions, hooks: Hooks) -> Result<Self> {
        let pool = Pool::connect(options, hooks)?;
        Ok(Self {
            features: features(&pool),
            pool,
        })
    }

    /// Returns the statement. `verb` completes "cannot ... TABLE".
    fn run_design(&self, design: &Design, verb: &str) -> Result<String> {
        let sql = &design.choices[0];
        self.pool
            .ask(sql, &format!("{verb} {}", design.table.name))?;
        Ok(sql.clone())
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Postgres").field(&self.pool.options).finish()
    }
}

impl TableReader for Postgres {
    fn look(&self, table: &Table) -> Result<Look> {
        let mut link = Link::Pool(&self.pool);
        let traits = reading::traits(&mut link, table, None)?;
        reading::look(&mut link, table, &traits)
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        Ok(reading::read(Link::Pool(&self.pool), table, select, sink)?)
    }
}

impl Server for Postgres {
    fn features(&self) -> &Features {
        &self.features
    }

    fn with_hooks(&self, hooks: Hooks) -> Box<dyn Server> {
        let mut other = self.clone();
        other.pool.hooks = hooks;
        Box::new(other)
    }

    fn qualify(&self, name: &TableName) -> Result<TableName> {
        catalog::qualify(&self.pool, name)
    }

    fn databases(&self) -> Result<Vec<String>> {
        catalog::schemas(&self.pool)
    }

    fn tables(&self, schema: &str) -> Result<Vec<String>> {
        catalog::tables(&self.pool, schema)
    }

    fn describe(&self, name: &TableName) -> Result<Described> {
        describe::describe(&self.pool, name)
    }

    fn holds_rows(&self, name: &TableName) -> Result<Option<bool>> {
        catalog::holds_rows(&self.pool, name)
    }

    fn effects(&self, neighbour: &TableName) -> Result<Vec<Effect>> {
        triggers::effects(&self.pool, neighbour)
    }

    fn check_emptying(&self, tables: &[TableName]) -> Result<()> {
        removal::way_to_empty(&self.pool, tables)?;
        Ok(())
    }

    fn extract(&self, extract: &Extract<'_>) -> Result<String> {
        if let Origin::Table(table) = extract.from
            && let Some(heir) = dependents::heir(&self.pool, std::slice::from_ref(table))?
        {
            return Err(Error::usage(format!(
                "{table} also shows the rows of {heir}, which inherits from it; copy it by --query, with or without ONLY"
            )));
        }
        if let Origin::Table(table) = extract.from {
            catalog::check_shows_all_rows(&self.pool, table)?;
        }
        Ok(extract.statement(&quote::WORDS))
    }

    fn design(&self, change: SchemaChange<'_>) -> Result<Design> {
        match change {
            SchemaChange::Create { name, draft } => {
                let mut design = ddl::design(name, draft)?;
                if self.pool.is_greenplum() {
                    greenplum::adapt(&mut design);
                }
                Ok(design)
            }
            SchemaChange::AddColumns { table, draft } => ddl::addition(table, draft),
        }
    }

    fn execute(&self, ddl: Ddl<'_>) -> Result<String> {
        match ddl {
            Ddl::Create(design) => self.run_design(design, "create"),
            Ddl::AddColumns(design) => self.run_design(design, "add columns to"),
            Ddl::Script { path, statements } => {
                catalog::run_schema(&self.pool, path, statements)?;
                Ok(String::new())
            }
        }
    }

    fn form(&self, to: Destination<'_>, cargo: Option<&Cargo<'_>>) -> Result<Offer> {
        let table = to.table.clone();
        let version = self.pool.version_number;
        if cargo.is_some() && to.intent.op == Op::Insert {
            return Ok(Offer {
                writer: Arc::new(CopyText { table, version }),
                obstacle: None,
            });
        }

        let obstacle = cargo.map(|_| "COPY cannot do --on-duplicate".into());
        Ok(Offer {
            writer: Arc::new(Values { table, version }),
            obstacle,
        })
    }

    fn rehearse(&self, to: Destination<'_>, rows: &Rows) -> Result<()> {
        let name = &to.table.name;
        let insert = values::insert(name, to.table, rows, self.pool.version_number);
        let Err(error) = self.pool.query(&format!("EXPLAIN {insert}")) else {
            return Ok(());
        };

        if error.has_state(&[reply::BAD_DATA]) {
            return Err(Error::input(name.to_string(), error));
        }
        Err(error.during(&format!("insert into {name}")))
    }

    fn vet_changes(&self, to: Destination<'_>, changes: &dyn ChangeSet) -> Result<Vec<Notice>> {
        changing::vet(&self.pool, to.table, changes)?;
        Ok(Vec::new())
    }

    fn referrer(&self, table: &Table, rows: &Rows) -> Result<Option<String>> {
        let mut references = changing::references(&self.pool, table)?;
        references.retain(|reference| reference.child != table.name);
        changing::referrer(Link::Pool(&self.pool), table, &references, rows)
    }

    fn evaluate(&self, asks: &[Ask<'_>]) -> Result<Answers> {
        evaluation::evaluate(&self.pool, asks)
    }

    fn receipts(&self, _: Option<&Path>) -> Box<dyn ReceiptStore + '_> {
        Box::new(Ledger(self))
    }
}
