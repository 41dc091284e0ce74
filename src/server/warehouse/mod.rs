//! Doris and StarRocks. Each batch is an INSERT under a label, and a local journal keeps the receipts.

mod backends;
mod catalog;
mod changes;
mod create;
pub(super) mod ddl;
mod edges;
mod examination;
mod features;
mod flavor;
mod grants;
mod insert;
mod journaling;
mod keyed;
mod labels;
mod likeness;
mod literals;
mod overwrite;
mod packed;
mod packing;
mod partitions;
mod processes;
mod proof;
mod reader;
mod refusal;
mod removal;
mod reply;
mod sequence;
pub(super) mod setup;
mod sight;
mod specimens;
mod staging;
#[cfg(test)]
mod tests;
mod transaction;
mod values;

use std::path::Path;
use std::sync::Arc;

pub(super) use self::flavor::FLAVOR;
use self::insert::Head;
use self::packed::PackedForm;
use self::proof::Proof;
use self::values::ValuesForm;
use super::Server;
use super::batch::{Destination, Rows};
use super::catalog::{Ddl, Described, Design, SchemaChange};
use super::change::ChangeSet;
use super::extract::{Extract, Origin};
use super::form::{Address, Cargo, FormWriter, Offer};
use super::journal::server::Target;
use super::journal::{JournalStore, Patience};
use super::locked::ReceiptStore;
use super::wire::{Pool, quote};
use crate::model::error::Result;
use crate::model::features::Features;
use crate::model::progress::Hooks;
use crate::model::report::Notice;
use crate::model::schema::{Table, TableName};

#[derive(Debug)]
pub(super) struct Warehouse {
    pool: Pool,
    features: Features,
}

impl Warehouse {
    pub(super) fn new(pool: Pool) -> Self {
        Self {
            features: features::of(&pool),
            pool,
        }
    }

    fn values_form(&self, to: Destination<'_>) -> ValuesForm {
        ValuesForm {
            head: Head::new(self.pool.dialect(), to),
            table: to.table.clone(),
        }
    }
}

impl Server for Warehouse {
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
        catalog::describe(&self.pool, name)
    }

    fn holds_rows(&self, name: &TableName) -> Result<Option<bool>> {
        self.pool.holds_rows(name)
    }

    fn extract(&self, extract: &Extract<'_>) -> Result<String> {
        if let Origin::Table(table) = extract.from {
            catalog::check_copying(&self.pool, table)?;
        }
        Ok(extract.statement(&quote::WORDS))
    }

    fn design(&self, change: SchemaChange<'_>) -> Result<Design> {
        create::design(&self.pool, change)
    }

    fn execute(&self, ddl: Ddl<'_>) -> Result<String> {
        match ddl {
            Ddl::Create(design) => create::create_table(&self.pool, design),
            Ddl::AddColumns(design) => create::add_columns(&self.pool, design),
            Ddl::Script { path, statements } => {
                self.pool.run_schema(path, statements)?;
                Ok(String::new())
            }
        }
    }

    fn form(&self, to: Destination<'_>, cargo: Option<&Cargo<'_>>) -> Result<Offer> {
        let values = |obstacle| Offer {
            writer: Arc::new(self.values_form(to)),
            obstacle,
        };
        let Some(cargo) = cargo else {
            return Ok(values(None));
        };

        match proof::prove(&self.pool, to.table, cargo)? {
            Proof::Passed(packing) => {
                let head = Head::new(self.pool.dialect(), to);
                Ok(Offer {
                    writer: Arc::new(PackedForm { head, packing }),
                    obstacle: None,
                })
            }
            Proof::Obstacle(reason) => Ok(values(Some(reason))),
        }
    }

    fn rehearse(&self, to: Destination<'_>, rows: &Rows) -> Result<()> {
        let address = Address {
            table: &to.table.name,
            label: None,
            overwrites: false,
        };
        insert::explain(
            &self.pool,
            to,
            &self.values_form(to).write(rows, address).sql,
        )
    }

    fn restated_columns(&self, table: &Table) -> Result<Vec<usize>> {
        keyed::partial::restated_columns(&self.pool, table)
    }

    fn vet_changes(&self, to: Destination<'_>, changes: &dyn ChangeSet) -> Result<Vec<Notice>> {
        keyed::vet(self, to, changes)
    }

    fn receipts(&self, state_dir: Option<&Path>) -> Box<dyn ReceiptStore + '_> {
        Box::new(JournalStore {
            target: Target::Labelled(self),
            address: self.pool.dialer.options.address(),
            state_dir: state_dir.map(Path::to_owned),
            patience: Patience {
                hooks: self.pool.hooks.clone(),
                timeout: self.pool.timeout(),
            },
        })
    }
}
