//! ClickHouse, through its MySQL port. A local journal keeps the receipts.

mod by_key;
mod catalog;
mod changing;
pub(super) mod ddl;
mod engine;
mod examination;
mod features;
mod journaling;
mod limits;
mod quote;
mod reader;
mod removal;
mod reply;
mod session;
mod trial;
mod types;
mod values;
mod vetting;
mod waiting;

use std::path::Path;
use std::sync::Arc;

use self::changing::Changer;
pub(super) use self::session::prepare;
use self::values::ValuesForm;
use super::Server;
use super::batch::{Destination, Rows};
use super::catalog::{Ddl, Described, Design, Effect, SchemaChange};
use super::change::ChangeSet;
use super::extract::Extract;
use super::form::{Cargo, Offer};
use super::journal::server::Target;
use super::journal::{JournalStore, Patience};
use super::locked::ReceiptStore;
use super::wire::{self, Pool};
use crate::intent::Atomicity;
use crate::model::error::{Error, Result};
use crate::model::features::Features;
use crate::model::progress::Hooks;
use crate::model::report::Notice;
use crate::model::schema::{Model, Table, TableName};

#[derive(Debug)]
pub(super) struct ClickHouse {
    pool: Pool,
    features: Features,
}

impl ClickHouse {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            features: features::of(&pool),
            pool,
        }
    }

    /// Runs a statement that is safe to repeat. `action` completes "cannot ...".
    fn query(&self, sql: &str, action: &str) -> Result<wire::Rows> {
        self.pool.query(sql).map_err(|error| error.during(action))
    }

    fn run_design(&self, design: &Design, verb: &str) -> Result<String> {
        let sql = &design.choices[0];
        self.query(sql, &format!("{verb} {}", design.table.name))?;
        Ok(sql.clone())
    }
}

impl Server for ClickHouse {
    fn features(&self) -> &Features {
        &self.features
    }

    fn with_hooks(&self, hooks: Hooks) -> Box<dyn Server> {
        Box::new(Self::new(self.pool.with_hooks(hooks)))
    }

    fn qualify(&self, name: &TableName) -> Result<TableName> {
        let database = name
            .database
            .as_deref()
            .or(self.features.database.as_deref());
        Ok(TableName::qualified(
            database.unwrap_or_default(),
            &name.table,
        ))
    }

    fn databases(&self) -> Result<Vec<String>> {
        self.list_names("SELECT name FROM system.databases")
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        self.list_names(&format!(
            "SELECT name FROM system.tables WHERE database = {} AND engine NOT LIKE '%View' ORDER BY name",
            quote::string(database)
        ))
    }

    fn describe(&self, name: &TableName) -> Result<Described> {
        self.look_up(name)
    }

    fn describe_for_changes(&self, mut table: Table) -> Result<Table> {
        if table.model == Model::Aggregate {
            self.replacing_of(&table)?.describe(&mut table);
        }
        Ok(table)
    }

    fn holds_rows(&self, name: &TableName) -> Result<Option<bool>> {
        self.look_for_rows(name)
    }

    fn effects(&self, neighbour: &TableName) -> Result<Vec<Effect>> {
        self.effects_of_views(neighbour)
    }

    fn extract(&self, extract: &Extract<'_>) -> Result<String> {
        Ok(extract.statement(&quote::WORDS))
    }

    fn design(&self, change: SchemaChange<'_>) -> Result<Design> {
        match change {
            SchemaChange::Create { name, draft } => ddl::design(name, draft),
            SchemaChange::AddColumns { table, draft } => ddl::addition(table, draft),
        }
    }

    fn execute(&self, ddl: Ddl<'_>) -> Result<String> {
        match ddl {
            Ddl::Create(design) => self.run_design(design, "create"),
            Ddl::AddColumns(design) => self.run_design(design, "add columns to"),
            Ddl::Script { path, statements } => {
                self.pool.run_schema(path, statements)?;
                Ok(String::new())
            }
        }
    }

    /// VALUES is the bulk form too.
    fn form(&self, to: Destination<'_>, _: Option<&Cargo<'_>>) -> Result<Offer> {
        Ok(Offer {
            writer: Arc::new(ValuesForm {
                table: to.table.clone(),
            }),
            obstacle: None,
        })
    }

    fn rehearse(&self, to: Destination<'_>, rows: &Rows) -> Result<()> {
        let sql = values::insert_of_nothing(to.table, &rows.columns);
        self.query(&sql, &format!("insert into {}", to.table.name))?;
        Ok(())
    }

    fn vet_changes(&self, to: Destination<'_>, changes: &dyn ChangeSet) -> Result<Vec<Notice>> {
        if to.intent.atomicity == Atomicity::Always {
            return Err(Error::usage(
                "ClickHouse cannot apply changes all or nothing, as --since needs; a plain copy replaces whole rows there",
            ));
        }
        Changer::new(self, to.table, changes)?.vet()
    }

    fn receipts(&self, state_dir: Option<&Path>) -> Box<dyn ReceiptStore + '_> {
        Box::new(JournalStore {
            target: Target::Unlabelled(self),
            address: self.pool.dialer.options.address(),
            state_dir: state_dir.map(Path::to_owned),
            patience: Patience {
                hooks: self.pool.hooks.clone(),
                timeout: self.pool.timeout(),
            },
        })
    }
}
