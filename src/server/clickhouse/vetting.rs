//! Finds out, before any write, whether a table and an account can take changes by key exactly.

use super::changing::{Changer, Way, marked};
use super::{quote, values};
use crate::encode::{Cell, CellKind};
use crate::intent::Op;
use crate::model::error::{Error, Result};
use crate::model::report::Notice;
use crate::server::batch::{CommitError, Rows};
use crate::server::change::Group;

const IN_STEPS: &str = "ClickHouse takes these changes in several steps, deletes last; if the load is cut off, the same command finishes them";

impl Changer<'_> {
    pub(super) fn vet(&self) -> Result<Vec<Notice>> {
        let groups = self.changes.groups();

        let mut statements = 0;
        for (index, group) in groups.iter().enumerate() {
            let way = self.way_of(group);
            self.vet_group(way, group)?;

            let mut is_first = true;
            let read = self.changes.read(index, self.caps_for(way), &mut |rows| {
                statements += 1;
                if std::mem::take(&mut is_first) {
                    self.rehearse(way, &rows)?;
                }
                if way == Way::OverStoredRows {
                    self.vet_defaults(&rows)?;
                }
                self.vet_against_marks(&rows)
            });
            read.map_err(|error| error.at(format!("the changes to {}", self.table.name)))?;
        }

        let mut notices = Vec::new();
        if statements > 1 {
            notices.push(Notice::Detail(IN_STEPS.into()));
        }
        Ok(notices)
    }

    fn vet_group(&self, way: Way, group: &Group) -> Result<()> {
        if way != Way::WholeRows {
            self.vet_key()?;
        }
        match way {
            Way::OverStoredRows => self.vet_partial_update(group),
            Way::Mutation => {
                self.vet_views()?;
                self.vet_mutation_rights()
            }
            Way::WholeRows | Way::Marking { .. } => Ok(()),
        }
    }

    fn vet_key(&self) -> Result<()> {
        for column in &self.replacing.key {
            let column = &self.table.columns[*column];
            if column.ty.is_nested() {
                return Err(Error::usage(format!(
                    "rows of {} cannot be deleted or partly updated by key, since its key column `{}` is of type {}",
                    self.table.name, column.name, column.declared
                )));
            }
        }
        Ok(())
    }

    /// What an ephemeral column was given is not kept, so a row cannot be written again as it was.
    fn vet_partial_update(&self, group: &Group) -> Result<()> {
        let columns = &self.table.columns;
        let Some(ephemeral) = columns.iter().find(|column| column.write_only) else {
            return Ok(());
        };

        let lacking: Vec<String> = (0..columns.len())
            .filter(|at| !columns[*at].generated && !group.columns.contains(at))
            .map(|at| format!("`{}`", columns[at].name))
            .collect();
        Err(Error::usage(format!(
            "{} cannot be updated in part, since `{}` is EPHEMERAL; the input must also give {}",
            self.table.name,
            ephemeral.name,
            lacking.join(", ")
        )))
    }

    /// Only the VALUES of an INSERT can ask for a default that the server works out.
    fn vet_defaults(&self, rows: &Rows) -> Result<()> {
        for column in &rows.columns {
            if cells_of(rows, *column).any(|cell| cell.kind == CellKind::Generated) {
                return Err(Error::usage(format!(
                    "a partial update of {} cannot give `{}` its default; give each record a value for it",
                    self.table.name, self.table.columns[*column].name
                )));
            }
        }
        Ok(())
    }

    /// A view gets every row that is inserted, and never learns of a mutation.
    fn vet_views(&self) -> Result<()> {
        let name = &self.table.name;
        match self.server.targets_of_views(name)?.first() {
            Some(target) => Err(Error::usage(format!(
                "a materialized view puts the rows of {name} into {target}, where the deleted ones would stay; \
                 remove them from both yourself, or use ReplacingMergeTree(version, is_deleted), whose deletes a view sees"
            ))),
            None => Ok(()),
        }
    }

    fn vet_mutation_rights(&self) -> Result<()> {
        let name = &self.table.name;
        let pool = &self.server.pool;

        // Versions before 24.12 cannot be asked, and refuse the mutation itself.
        let check = format!("CHECK GRANT ALTER DELETE ON {}", quote::table(name));
        if pool
            .query(&check)
            .is_ok_and(|answer| answer.first(0) == "0")
        {
            return Err(Error::server(
                format!("delete rows of {name}"),
                "the account lacks the privilege ALTER DELETE",
            ));
        }

        match pool.query("SELECT 1 FROM system.mutations WHERE 0") {
            Ok(_) => Ok(()),
            Err(error) if error.is_denied() => Err(Error::server(
                format!("delete rows of {name}"),
                "the account needs SELECT on system.mutations, since nothing else shows when a delete that was cut off has ended",
            )),
            Err(error) => Err(error.during(&format!("list the mutations of {name}"))),
        }
    }

    /// Has the server take a statement like the one for these rows, which adds no row.
    fn rehearse(&self, way: Way, rows: &Rows) -> Result<()> {
        let sql = match way {
            Way::WholeRows => values::insert_of_nothing(self.table, &rows.columns),
            Way::OverStoredRows => self.update_of_nothing(rows),
            Way::Marking { mark } => self.update_of_nothing(&marked(rows, mark)),
            Way::Mutation => return Ok(()),
        };
        self.server
            .query(&sql, &format!("insert into {}", self.table.name))?;
        Ok(())
    }

    fn update_of_nothing(&self, rows: &Rows) -> String {
        let first = rows.slice(0..1);
        let columns = self.kept_columns();
        let select = self.keyed(&first).select_updated(&columns);
        values::insert_into(self.table, &columns, "") + &select + " WHERE 0"
    }

    /// Fails if readers would not see one of these rows, although the comparison expects that.
    fn vet_against_marks(&self, rows: &Rows) -> Result<(), CommitError> {
        let Some(mark) = self.replacing.deletion_mark else {
            return Ok(());
        };

        let may_delete = |cell: Cell<'_>| cell.kind != CellKind::Generated && cell.text != "0";
        if cells_of(rows, mark).any(may_delete) {
            let name = &self.table.columns[mark].name;
            return Err(Error::usage(format!(
                "the input sets `{name}`, which marks a row of {} as deleted; say which records delete, as in --delete-when '{name} = 1'",
                self.table.name
            ))
            .into());
        }

        if rows.op == Op::Insert {
            self.vet_versions(rows)?;
        }
        Ok(())
    }

    /// The comparison does not see a row that is marked as deleted, but its version still counts.
    fn vet_versions(&self, rows: &Rows) -> Result<()> {
        let columns = &self.table.columns;
        let Some(version) = columns.iter().position(|column| column.is_sequence) else {
            return Ok(());
        };

        let versioned = narrowed(rows, &[&self.replacing.key[..], &[version]].concat());
        if versioned.count() == 0 {
            return Ok(());
        }
        self.vet_key()?;

        let name = &self.table.name;
        let sql = self.keyed(&versioned).select_outdated(version);
        let outdated = self
            .server
            .query(&sql, &format!("read the rows of {name}"))?;
        if outdated.is_empty() {
            return Ok(());
        }

        let parts: Vec<&str> = (0..self.replacing.key.len())
            .map(|part| outdated.first(part))
            .collect();
        Err(Error::usage(format!(
            "{name} has marked the key ({}) as deleted, with a greater `{}` than the input's, so it would not show that row; \
             give the record a greater one, or leave it out",
            parts.join(", "),
            columns[version].name
        )))
    }
}

/// The cells of one column, if the rows have it.
fn cells_of(rows: &Rows, column: usize) -> impl Iterator<Item = Cell<'_>> {
    let cells = rows.cells.iter().zip(rows.columns.iter().cycle());
    cells
        .filter(move |(_, own)| **own == column)
        .map(|(cell, _)| cell)
}

/// These columns alone, of the rows that leave none of them for the server to fill.
fn narrowed(rows: &Rows, columns: &[usize]) -> Rows {
    let mut narrowed = Rows {
        op: rows.op,
        columns: rows.columns.clone(),
        ..Rows::default()
    };
    narrowed.columns.retain(|column| columns.contains(column));

    for row in 0..rows.len() {
        let cells = rows.row(row).zip(&rows.columns);
        let kept: Vec<Cell<'_>> = cells
            .filter(|(_, column)| columns.contains(column))
            .map(|(cell, _)| cell)
            .collect();

        if kept.iter().all(|cell| cell.kind != CellKind::Generated) {
            for cell in kept {
                narrowed.cells.push(cell);
            }
        }
    }
    narrowed
}
