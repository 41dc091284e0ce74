//! What the journal's protocol asks of Doris and StarRocks, each answered by the file that owns it.

use super::changes::Changes;
use super::{
    Warehouse, features, insert, keyed, labels, overwrite, partitions, reader, removal, staging,
    transaction,
};
use crate::check::bounds::Bounds;
use crate::model::dialect::Dialect;
use crate::model::error::Result;
use crate::model::schema::{Table, TableName};
use crate::receipts::evidence::Look;
use crate::receipts::history::Partitions;
use crate::server::batch::{CommitError, Destination, Outcome, Removal};
use crate::server::change::{ChangeSet, Changed};
use crate::server::form::Address;
use crate::server::journal::Journal;
use crate::server::journal::server::{
    Announce, Answer, Content, CountFailure, Creation, Habits, JournalServer, LabelState,
    LabelledServer, Listing, Publication, RemovalFailure, StagedRows, TransactionName,
};

impl JournalServer for Warehouse {
    fn look_knowing(&self, table: &Table, journal: &Journal) -> Result<Look> {
        reader::look_knowing(&self.pool, table, journal)
    }

    fn remove(
        &self,
        table: &Table,
        removal: Removal<'_>,
        journal: &Journal,
    ) -> Result<(), RemovalFailure> {
        removal::run(&Changes::new(&self.pool, journal), table, removal)
    }

    fn change(
        &self,
        to: Destination<'_>,
        changes: &dyn ChangeSet,
        journal: &Journal,
    ) -> Result<Changed, CommitError> {
        keyed::apply(self, to, changes, journal)
    }

    fn await_changes(&self, journal: &Journal) -> Result<()> {
        Changes::new(&self.pool, journal).settle()
    }
}

impl LabelledServer for Warehouse {
    fn habits(&self) -> Habits {
        let dialect = self.pool.dialect();
        Habits {
            refusal_names_state: dialect == Dialect::Doris,
            removes_in_transactions: self.pool.info.deletes_in_transactions(),
            refusal_to_remove: features::refusal_to_remove(dialect),
        }
    }

    fn send(
        &self,
        to: Destination<'_>,
        into: &TableName,
        label: &str,
        content: Content<'_>,
    ) -> Answer {
        let address = Address {
            table: into,
            label: Some(label),
            overwrites: false,
        };
        let sql = insert::statement(self.pool.dialect(), to, content, address);
        insert::send(&self.pool, &sql, label)
    }

    fn state_of(&self, table: &TableName, transaction: TransactionName<'_>) -> Option<LabelState> {
        match transaction {
            TransactionName::Label(label) => labels::state(&self.pool, table.database(), label),
            TransactionName::Id(id) => labels::transaction_state(&self.pool, table.database(), id),
        }
    }

    fn list_labels(&self, table: &TableName) -> Listing {
        labels::list(&self.pool, table)
    }

    fn await_publication(&self, table: &TableName) -> Result<bool> {
        partitions::await_publication(&self.pool, table)
    }

    fn partitions(&self, table: &TableName) -> Result<Partitions> {
        partitions::ids_if_any(&self.pool, table)
    }

    fn create_staging(
        &self,
        target: &Table,
        staging: &TableName,
        announce: &Announce<'_>,
    ) -> Result<Creation> {
        staging::create(&self.pool, target, staging, announce)
    }

    fn count_staged(&self, staging: &Table, bounds: &Bounds) -> Result<Option<u64>, CountFailure> {
        staging::count(&self.pool, staging, bounds)
    }

    fn rehearse_move(&self, to: Destination<'_>, staged: &StagedRows) -> Result<()> {
        let address = Address {
            table: &to.table.name,
            label: None,
            overwrites: false,
        };
        let sql = insert::statement(self.pool.dialect(), to, Content::Staged(staged), address);
        insert::explain(&self.pool, to, &sql)
    }

    fn overwrite(&self, publication: &Publication<'_>) -> Result<(), CommitError> {
        overwrite::run(self, publication)
    }

    fn replace(
        &self,
        publication: &Publication<'_>,
        removals: &[Removal<'_>],
    ) -> Result<Option<Outcome>, CommitError> {
        transaction::replace(self, publication, removals)
    }

    fn drop_staging(&self, staging: &TableName) -> Result<()> {
        staging::drop_table(&self.pool, staging)
    }
}
