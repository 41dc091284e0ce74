//! MySQL and MariaDB. Their receipts are kept by the ledger protocol.

mod changing;
pub(super) mod ddl;
mod describe;
mod evaluation;
mod examination;
mod foreign_keys;
mod ledger;
mod leftovers;
mod load_data;
mod lock;
mod numbering;
mod protocol;
mod reading;
mod removal;
mod replacement;
mod reply;
mod reset;
mod sending;
mod setup;
mod specimens;
mod transaction;
mod triggers;
mod values;

use std::path::Path;
use std::sync::Arc;

use self::leftovers::Leftovers;
use self::load_data::LoadData;
pub(super) use self::reply::FLAVOR;
use self::reply::Reply;
pub(super) use self::setup::prepare;
use self::values::Values;
use super::Server;
use super::batch::{Destination, Rows};
use super::catalog::{Ddl, Described, Design, Effect, SchemaChange};
use super::change::ChangeSet;
use super::evaluation::{Answers, Ask};
use super::extract::Extract;
use super::form::{Cargo, Offer};
use super::ledger::Ledger;
use super::locked::ReceiptStore;
use super::reader::{ReadError, Select, TableReader};
use super::wire::{Pool, quote};
use crate::infer::Draft;
use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::progress::Hooks;
use crate::model::record::Sink;
use crate::model::report::Notice;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;

#[derive(Debug)]
pub(super) struct MySql {
    pool: Pool,
    features: Features,
    /// It outlasts a lock, since a command takes a new one after its trials.
    leftovers: Leftovers,
}

impl MySql {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            features: setup::features(&pool),
            leftovers: Leftovers::default(),
            pool,
        }
    }

    /// Leaves out the first choice of statement if the server lacks its collation.
    fn design_table(&self, name: &TableName, draft: &Draft) -> Result<Design> {
        let mut design = ddl::design(self.pool.dialect(), name, draft)?;
        if design.choices.len() > 1 {
            let listed = self
                .pool
                .query("SHOW COLLATION LIKE 'utf8mb4\\_0900\\_bin'");
            if listed.is_ok_and(|rows| rows.is_empty()) {
                design.choices.remove(0);
            }
        }
        Ok(design)
    }
}

impl TableReader for MySql {
    fn look(&self, table: &Table) -> Result<Look> {
        let is_rewritten = || triggers::rewrites_rows(&self.pool, &table.name);
        reading::look(reading::Link::Pool(&self.pool), table, is_rewritten)
    }

    fn read(
        &self,
        table: &Table,
        select: Select<'_>,
        sink: &mut Sink<'_>,
    ) -> Result<(), ReadError> {
        Ok(reading::read(
            reading::Link::Pool(&self.pool),
            table,
            select,
            sink,
        )?)
    }
}

impl Server for MySql {
    fn features(&self) -> &Features {
        &self.features
    }

    fn with_hooks(&self, hooks: Hooks) -> Box<dyn Server> {
        Box::new(Self::new(self.pool.with_hooks(hooks)))
    }

    fn qualify(&self, name: &TableName) -> Result<TableName> {
        self.pool.qualify(name)
    }

    fn databases(&self) -> Result<Vec<String>> {
        self.pool.databases()
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.pool.tables(database)
    }

    fn describe(&self, name: &TableName) -> Result<Described> {
        describe::describe(&self.pool, name)
    }

    fn holds_rows(&self, name: &TableName) -> Result<Option<bool>> {
        self.pool.holds_rows(name)
    }

    fn effects(&self, neighbour: &TableName) -> Result<Vec<Effect>> {
        triggers::effects(&self.pool, neighbour)
    }

    fn check_emptying(&self, tables: &[TableName]) -> Result<()> {
        foreign_keys::checks_for_truncating(&self.pool, tables, tables)?;
        Ok(())
    }

    fn extract(&self, extract: &Extract<'_>) -> Result<String> {
        Ok(extract.statement(&quote::WORDS))
    }

    fn design(&self, change: SchemaChange<'_>) -> Result<Design> {
        match change {
            SchemaChange::Create { name, draft } => self.design_table(name, draft),
            SchemaChange::AddColumns { table, draft } => {
                ddl::addition(self.pool.dialect(), table, draft)
            }
        }
    }

    fn execute(&self, ddl: Ddl<'_>) -> Result<String> {
        match ddl {
            Ddl::Create(design) => {
                let sql = &design.choices[0];
                let action = format!("create {}", design.table.name);
                self.pool
                    .query(sql)
                    .map_err(|error| error.during(&action))?;
                Ok(sql.clone())
            }
            Ddl::AddColumns(design) => {
                let sql = &design.choices[0];
                let action = format!("add columns to {}", design.table.name);
                self.pool
                    .execute_once(sql)
                    .map_err(|error| error.during(&action))?;
                Ok(sql.clone())
            }
            Ddl::Script { path, statements } => {
                self.pool.run_schema(path, statements)?;
                Ok(String::new())
            }
        }
    }

    fn form(&self, to: Destination<'_>, cargo: Option<&Cargo<'_>>) -> Result<Offer> {
        let obstacle = cargo.and_then(|cargo| load_data::obstacle(&self.pool, to, cargo));
        if cargo.is_some() && obstacle.is_none() {
            return Ok(Offer {
                writer: Arc::new(LoadData::new(to.table, &to.intent.partitions)),
                obstacle,
            });
        }
        Ok(Offer {
            writer: Arc::new(Values::new(to.table, &to.intent.partitions)),
            obstacle,
        })
    }

    fn rehearse(&self, to: Destination<'_>, rows: &Rows) -> Result<()> {
        let name = &to.table.name;
        let Err(error) = self.pool.query(&format!(
            "EXPLAIN {}",
            values::statement(to.table, &to.intent.partitions, rows)
        )) else {
            return Ok(());
        };

        if Reply::of(&error) == Reply::Refused {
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
        changing::referrer(reading::Link::Pool(&self.pool), table, &references, rows)
    }

    fn evaluate(&self, asks: &[Ask<'_>]) -> Result<Answers> {
        evaluation::evaluate(&self.pool, asks)
    }

    fn receipts(&self, _: Option<&Path>) -> Box<dyn ReceiptStore + '_> {
        Box::new(Ledger(self))
    }
}
