//! Frees rows that wait for each other, by setting some of their values to NULL for a moment.
//!
//! Nobody sees those values, since the transaction is undone unless every change then passes.

use super::Application;
use crate::changes::Stage;
use crate::encode::{Cell, CellKind, Cells};
use crate::intent::Op;
use crate::load::narrow::narrow;
use crate::model::schema::TableName;
use crate::server::batch::{CommitError, Rows};

/// The update that sets these columns to NULL in the rows that a change finds.
/// No update finds a key with NULL, so such rows are left out.
fn with_nulls(change: &Rows, columns: &[usize]) -> Rows {
    let key = change.op.key_width();
    let mut update = Rows {
        op: Op::Update { key },
        columns: [&change.columns[..key], columns].concat(),
        cells: Cells::default(),
    };

    for row in 0..change.len() {
        let key_cells = || change.row(row).take(key);
        if key_cells().any(|cell| cell.kind == CellKind::Null) {
            continue;
        }

        let nulls = std::iter::repeat_n(Cell::NULL, columns.len());
        for cell in key_cells().chain(nulls) {
            update.cells.push(cell);
        }
    }
    update
}

impl Application<'_, '_> {
    /// Rows that are to go may reference each other in a ring, so that none can go first. This sets
    /// their references to NULL, and says whether it has found any row.
    pub(super) fn cut_references(&mut self, table: usize) -> Result<bool, CommitError> {
        *self.current = table;
        let undeleted = &self.progress[table].undeleted;
        let columns = self.columns_to_cut(table);
        if columns.is_empty() || undeleted.iter().all(|rows| *rows == 0) {
            return Ok(false);
        }

        let mut has_cut = false;
        let mut left = undeleted.iter();
        let lane = self.lane(table);
        let caps = self.tables[table].job.inputs.features.caps;
        self.plans[table]
            .list
            .statements(Stage::Delete, caps, &mut |statement| {
                let rows = with_nulls(&statement.rows, &columns);
                if left.next() != Some(&0) && rows.len() > 0 {
                    let (applied, _) = narrow(self.transaction, &lane, &rows, 1)?;
                    has_cut |= applied.matched > 0;
                }
                Ok(())
            })?;
        Ok(has_cut)
    }

    /// Rows that swap unique values each wait for another. This sets those values to NULL in the
    /// rows whose updates were refused, and says whether it has found any.
    pub(super) fn free_unique_values(&self, table: usize) -> Result<bool, CommitError> {
        let sieve = &self.progress[table].sieve;
        let refused = sieve.refused_updates();
        if refused.len() < 2 || sieve.is_full() {
            return Ok(false);
        }

        let described = self.tables[table].job.table();
        let mut has_freed = false;
        for update in refused {
            let (key, given) = update.columns.split_at(update.op.key_width());
            let mut columns = given.to_vec();
            columns.retain(|column| {
                let is_unique = described.keys.iter().any(|key| key.contains(column));
                is_unique && described.columns[*column].nullable && !key.contains(column)
            });

            // A NULL would cascade to the rows that reference this one.
            if !columns.is_empty() && self.transaction.referrer(described, update)?.is_none() {
                let rows = with_nulls(update, &columns);
                let (applied, _) = narrow(self.transaction, &self.lane(table), &rows, 1)?;
                has_freed |= applied.matched > 0;
            }
        }
        Ok(has_freed)
    }

    /// The columns by which a table may be in a ring. One of a key may itself be referenced, and an
    /// update of it could cascade.
    fn columns_to_cut(&self, table: usize) -> Vec<usize> {
        let job = self.tables[table].job;
        let described = job.table();
        let is_member =
            |name: &TableName| self.tables.iter().any(|it| it.job.table().name == *name);

        let mut columns = Vec::new();
        for (index, column) in described.columns.iter().enumerate() {
            let references_member = described
                .foreign_keys
                .iter()
                .any(|key| is_member(&key.parent) && key.columns.contains(&column.name));
            let mut keys = described.keys.iter().chain(&job.checked.key);
            if references_member && column.nullable && !keys.any(|key| key.contains(&index)) {
                columns.push(index);
            }
        }
        columns
    }
}
