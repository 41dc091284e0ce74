//! Applies one key's records, in their order, to its stored row.
//!
//! Every row here has a cell for each column of the table, and `Absent` where nothing is known.

use std::sync::Arc;

use super::key;
use super::plan::Planner;
use crate::check::Spot;
use crate::encode::identity::{Likeness, likeness};
use crate::encode::{self, Cell, CellKind, Cells, Rank, Role};
use crate::model::error::Result;
use crate::model::schema::{Column, Fill, Looseness};

const WITHOUT_ORDER: &str = "has a value for --order-by that has no sure order beside another of its key; give numbers, times, or texts of one length";
const OF_ANOTHER_PART: &str = "has the key of a row outside --within, which may be another row; add the columns of --within to --key";

/// The row that the table has for a key.
#[derive(Default)]
pub(super) struct StoredRow {
    pub(super) exists: bool,
    pub(super) cells: Cells,
    /// Its place in the order of `--order-by`, as far as the fields are columns and have values.
    pub(super) rank: Rank,
}

/// One record, ready to be applied.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub(super) role: Role,
    pub(super) spot: Spot,
    pub(super) rank: &'a [u8],
    pub(super) rank_shape: &'a [u8],
    pub(super) cells: &'a Cells,
}

/// What the records so far have made of a key.
#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) exists: bool,
    /// It keeps nothing of the stored row.
    pub(super) is_new: bool,
    /// What the records have given. After a delete, these are the cells of its record.
    pub(super) given: Cells,
    /// The records that have given them.
    pub(super) spots: Vec<Spot>,
    /// The greatest place in the order so far. A record before it is passed over.
    rank: Vec<u8>,
    /// The place of the first record that was applied.
    first_rank: Option<Vec<u8>>,
    rank_shape: Vec<u8>,
}

/// What a column of a new row holds if no record gives it.
pub(super) fn filling(column: &Column) -> Cell<'_> {
    encode::filling(column)
        .filter(|_| !column.generated)
        .unwrap_or(Cell::ABSENT)
}

impl State {
    pub(super) fn reset(&mut self, stored: &StoredRow) {
        self.exists = stored.exists;
        self.is_new = !stored.exists;
        self.given.clear();
        self.spots.clear();
        self.rank.clone_from(&stored.rank.bytes);
        self.first_rank = None;
        self.rank_shape.clear();
    }

    pub(super) fn given(&self, column: usize) -> Cell<'_> {
        if self.spots.is_empty() {
            Cell::ABSENT
        } else {
            self.given.get(column)
        }
    }

    /// What the row holds in this column.
    pub(super) fn cell<'c>(
        &'c self,
        planner: &'c Planner<'_>,
        stored: &'c StoredRow,
        column: usize,
    ) -> Cell<'c> {
        let otherwise = if self.is_new {
            filling(&planner.table().columns[column])
        } else {
            stored.cells.get(column)
        };
        self.given(column).or(otherwise)
    }

    /// Whether the two are known to be different rows.
    pub(super) fn differs_from(
        &self,
        other: &Self,
        planner: &Planner<'_>,
        stored: &StoredRow,
    ) -> bool {
        if !self.exists || !other.exists {
            return self.exists != other.exists;
        }

        planner
            .table()
            .columns
            .iter()
            .enumerate()
            .any(|(index, column)| {
                let own = self.cell(planner, stored, index);
                let others = other.cell(planner, stored, index);
                let is_same_text = own.text == others.text;

                // A value that the server prints in a way of its own may hide a difference.
                match likeness(&column.ty, own, others) {
                    Likeness::Same => false,
                    Likeness::Different => true,
                    Likeness::Unknown => {
                        own.is_known()
                            && others.is_known()
                            && !is_same_text
                            && planner.has_exact_reads()
                    }
                }
            })
    }

    /// Whether a record has been applied that is older than this one, by the order's fields.
    pub(super) fn would_undo(&self, step: Step<'_>) -> bool {
        self.first_rank
            .as_deref()
            .is_some_and(|first| first < step.rank)
    }

    /// Returns why the record is refused. The state is then as it was. `scratch` is a buffer.
    pub(super) fn apply(
        &mut self,
        planner: &Planner<'_>,
        stored: &StoredRow,
        step: Step<'_>,
        scratch: &mut Self,
    ) -> Result<Option<Arc<str>>> {
        if !step.rank.is_empty() {
            let is_like_earlier = self.rank_shape.is_empty() || self.rank_shape == step.rank_shape;
            if !is_like_earlier || !step.rank_shape.starts_with(&stored.rank.shape) {
                return Ok(Some(WITHOUT_ORDER.into()));
            }

            step.rank_shape.clone_into(&mut self.rank_shape);
            if step.rank < self.rank.as_slice() {
                return Ok(None);
            }
        }

        if let Some(reason) = self.objection_to_spelling(planner, stored, step) {
            return Ok(Some(reason));
        }

        let is_delete = step.role == Role::Delete;
        if !is_delete && !self.exists && !planner.keyed.inserts {
            return Ok(Some(Arc::clone(&planner.reasons.not_there)));
        }

        let starts_anew = is_delete || !self.exists || planner.keyed.whole_rows;
        scratch.exists = !is_delete;
        scratch.is_new = self.is_new || starts_anew;
        scratch.given.clear();
        for (column, cell) in step.cells.iter().enumerate() {
            let earlier = if starts_anew {
                Cell::ABSENT
            } else {
                self.given(column)
            };
            let for_new_row = if scratch.is_new {
                cell.for_new_row()
            } else {
                Cell::ABSENT
            };
            scratch.given.push(cell.or(earlier).or(for_new_row));
        }
        scratch.spots.clear();
        scratch.spots.push(step.spot);

        if let Some(reason) = scratch.objection_to_row(planner, stored)? {
            return Ok(Some(reason));
        }

        self.exists = scratch.exists;
        self.is_new = scratch.is_new;
        std::mem::swap(&mut self.given, &mut scratch.given);
        if starts_anew {
            self.spots.clear();
        }
        self.spots.push(step.spot);
        if !step.rank.is_empty() {
            step.rank.clone_into(&mut self.rank);
            self.first_rank.get_or_insert_with(|| step.rank.to_vec());
        }
        Ok(None)
    }

    /// A collation is often only the server's default, so two spellings under one may be two things.
    /// Only a sync has the whole truth, and gives the stored row its own spelling.
    fn objection_to_spelling(
        &self,
        planner: &Planner<'_>,
        stored: &StoredRow,
        step: Step<'_>,
    ) -> Option<Arc<str>> {
        let is_stored = self.spots.is_empty();
        if !self.exists || (is_stored && planner.keyed.syncs) {
            return None;
        }

        let table = planner.table();
        let row = if is_stored {
            &stored.cells
        } else {
            &self.given
        };
        let column = planner.key.iter().find(|column| {
            let is_by_collation = matches!(
                table.columns[**column].looseness,
                Looseness::Collation(_) | Looseness::TrailingSpaces
            );
            is_by_collation && row.get(**column).text != step.cells.get(**column).text
        })?;

        let owner = if is_stored {
            "a row of the table"
        } else {
            "an earlier record"
        };
        let reason = format!(
            "has the key {}, which its collation takes for {} of {owner}; use one spelling, or give `{}` a binary collation",
            key::describe(table, planner.key, step.cells),
            key::describe(table, planner.key, row),
            table.columns[*column].name
        );
        Some(reason.into())
    }

    /// Why the row that one record has left may not stand.
    fn objection_to_row(
        &self,
        planner: &Planner<'_>,
        stored: &StoredRow,
    ) -> Result<Option<Arc<str>>> {
        if let Some(scope) = &planner.scope {
            // A delete is judged by the row that it would remove.
            let is_inside = if self.exists {
                scope.holds(|column| self.cell(planner, stored, column))?
            } else {
                !stored.exists || scope.holds(|column| stored.cells.get(column))?
            };
            if !is_inside {
                return Ok(Some(Arc::clone(&planner.reasons.outside)));
            }

            // Only a unique key shows that a row outside is this very row, which has moved.
            let is_unique = planner.table().has_index_within(planner.key);
            if stored.exists && !is_unique && !scope.holds(|column| stored.cells.get(column))? {
                return Ok(Some(OF_ANOTHER_PART.into()));
            }
        }

        // Only an INSERT has the server choose a value, and that would reset the other columns.
        if self.exists && !self.is_new {
            let is_chosen = |cell: Cell<'_>| cell.kind == CellKind::Generated;
            if let Some(column) = self.given.iter().position(is_chosen) {
                let name = planner.table().column_list(&[column]);
                let reason = format!(
                    "gives no value for {name}, whose default the server works out only for a new row; give one, or leave that column out"
                );
                return Ok(Some(reason.into()));
            }
        }

        // No later record can add to a whole row.
        Ok(self
            .lacking_value(planner)
            .filter(|_| planner.keyed.whole_rows))
    }

    /// Why this cannot be a new row, if a required column has no value.
    pub(super) fn lacking_value(&self, planner: &Planner<'_>) -> Option<Arc<str>> {
        if !self.exists || !self.is_new {
            return None;
        }

        let is_lacking = |(index, column): &(usize, &Column)| {
            column.fill == Fill::Required
                && !column.generated
                && self.given(*index).kind == CellKind::Absent
        };
        let (index, _) = planner
            .table()
            .columns
            .iter()
            .enumerate()
            .find(is_lacking)?;
        Some(Arc::clone(&planner.reasons.required[index]))
    }
}
