//! A step: the groups of a change set that can share a statement, with their rows in its shape.

use super::fillers;
use crate::encode::{Cell, CellKind, Cells};
use crate::intent::Op;
use crate::model::dialect::Dialect;
use crate::model::features::Caps;
use crate::model::schema::{Column, Fill, Model, Table};
use crate::server::batch::{CommitError, Destination, Rows};
use crate::server::change::{ChangeSet, Group};
use crate::server::wire::column_type;

/// A row of Doris that has 1 in this hidden column deletes its key.
const DELETE_SIGN: &str = "__DORIS_DELETE_SIGN__";

/// The kinds are in the order of their sending. Deletes come last, so that a run which stops
/// half-way has removed no row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// An INSERT whose rows take the place of the stored ones.
    Whole,
    /// An INSERT that keeps the columns which it does not list.
    Partial,
    /// A DELETE. Only StarRocks needs one.
    Delete,
}

pub(super) struct Step<'a> {
    pub(super) kind: Kind,
    changes: &'a dyn ChangeSet,
    /// The places of its groups in the change set.
    pub(super) groups: Vec<usize>,
    /// The target, with the delete sign as its last column.
    pub(super) table: Table,
    /// What the statement lists.
    pub(super) columns: Vec<usize>,
    /// A cell for each of those, for the groups that lack it.
    fillers: Cells,
}

/// Where a cell of a statement's row comes from.
enum Origin<'c> {
    /// This place in a row of the group.
    Given(usize),
    Constant(Cell<'c>),
}

/// Ends a reading that has seen enough.
enum Enough {
    Seen(Rows),
    Failed(CommitError),
}

impl From<CommitError> for Enough {
    fn from(error: CommitError) -> Self {
        Self::Failed(error)
    }
}

pub(super) fn is_delete(group: &Group) -> bool {
    matches!(group.op, Op::Delete { .. })
}

fn writable_columns(table: &Table) -> Vec<usize> {
    let all = 0..table.columns.len();
    all.filter(|at| !table.columns[*at].generated).collect()
}

fn contains_all(columns: &[usize], wanted: &[usize]) -> bool {
    wanted.iter().all(|column| columns.contains(column))
}

fn with_delete_sign(target: &Table) -> Table {
    let mut table = target.clone();
    let ty = column_type::parse("TINYINT", Dialect::Doris, "");
    table
        .columns
        .push(Column::new(DELETE_SIGN, "TINYINT", ty, false));

    // In any of these statements a column that is left out may keep its value, so none may be.
    table.model = Model::Primary;
    table
}

/// The steps that apply a change set, in the order in which they must go.
pub(super) fn plan<'a>(
    dialect: Dialect,
    table: &Table,
    changes: &'a dyn ChangeSet,
) -> Result<Vec<Step<'a>>, CommitError> {
    let writable = writable_columns(table);
    let groups = || changes.groups().iter().enumerate();

    let mut steps: Vec<Step<'a>> = Vec::new();
    for (index, group) in groups().filter(|(_, group)| !is_delete(group)) {
        let is_whole = group.op == Op::Insert || contains_all(&group.columns, &writable);
        let kind = if is_whole { Kind::Whole } else { Kind::Partial };

        let is_alike = |step: &&mut Step<'_>| {
            step.kind == kind
                && step.columns.len() == group.columns.len()
                && contains_all(&step.columns, &group.columns)
        };
        match steps.iter_mut().find(is_alike) {
            Some(step) => step.groups.push(index),
            None => steps.push(Step::new(
                kind,
                table,
                changes,
                index,
                group.columns.clone(),
            )),
        }
    }
    steps.sort_by_key(|step| step.kind);

    for (index, group) in groups().filter(|(_, group)| is_delete(group)) {
        if dialect == Dialect::Doris {
            add_signed_rows(&mut steps, table, changes, index);
        } else {
            steps.push(Step::new(
                Kind::Delete,
                table,
                changes,
                index,
                group.columns.clone(),
            ));
        }
    }

    for step in &mut steps {
        step.choose_fillers()?;
    }
    Ok(steps)
}

/// On Doris a delete is a row with a sign, and so it can join the last of the other statements.
fn add_signed_rows<'a>(
    steps: &mut Vec<Step<'a>>,
    table: &Table,
    changes: &'a dyn ChangeSet,
    group: usize,
) {
    let given = &changes.groups()[group].columns;
    let sign = table.columns.len();
    if let Some(last) = steps.last_mut()
        && contains_all(&last.columns, given)
    {
        last.groups.push(group);
        last.columns.push(sign);
        return;
    }

    let mut columns = writable_columns(table);
    columns.retain(|at| given.contains(at) || table.columns[*at].fill == Fill::Required);
    columns.push(sign);
    steps.push(Step::new(Kind::Whole, table, changes, group, columns));
}

impl<'a> Step<'a> {
    fn new(
        kind: Kind,
        table: &Table,
        changes: &'a dyn ChangeSet,
        group: usize,
        columns: Vec<usize>,
    ) -> Self {
        Self {
            kind,
            changes,
            groups: vec![group],
            table: with_delete_sign(table),
            columns,
            fillers: Cells::default(),
        }
    }

    /// The step that puts one of these groups into a staging table, as whole rows without a sign.
    pub(super) fn for_staging(&self, target: &Table, group: usize) -> Result<Self, CommitError> {
        let columns = writable_columns(target);
        let mut step = Self::new(Kind::Whole, target, self.changes, group, columns);
        step.choose_fillers()?;
        Ok(step)
    }

    pub(super) fn group(&self, index: usize) -> &'a Group {
        &self.changes.groups()[index]
    }

    pub(super) fn destination<'d>(&'d self, to: Destination<'d>) -> Destination<'d> {
        Destination {
            table: &self.table,
            ..to
        }
    }

    pub(super) fn row_count(&self) -> u64 {
        self.groups
            .iter()
            .map(|index| self.group(*index).rows)
            .sum()
    }

    pub(super) fn deletes(&self) -> bool {
        self.groups
            .iter()
            .any(|index| is_delete(self.group(*index)))
    }

    /// The cell of a group's rows in this column, if that is the delete sign.
    pub(super) fn sign(&self, group: &Group, column: usize) -> Option<&'static str> {
        let is_sign = column + 1 == self.table.columns.len();
        is_sign.then_some(if is_delete(group) { "1" } else { "0" })
    }

    /// The fillers follow the first row, which is therefore read with a first choice of them.
    fn choose_fillers(&mut self) -> Result<(), CommitError> {
        for column in &self.columns {
            fillers::push(&self.table.columns[*column], false, &mut self.fillers);
        }

        let first = self.first_row()?;
        self.fillers.clear();
        for (column, cell) in self.columns.iter().zip(first.cells.iter()) {
            let is_left_to_server = cell.kind == CellKind::Generated;
            fillers::push(
                &self.table.columns[*column],
                is_left_to_server,
                &mut self.fillers,
            );
        }
        Ok(())
    }

    pub(super) fn first_row(&self) -> Result<Rows, CommitError> {
        self.first_statement(Caps {
            most_rows: 1,
            ..Caps::STATEMENTS
        })
    }

    pub(super) fn first_statement(&self, caps: Caps) -> Result<Rows, CommitError> {
        match self.read(caps, &mut |rows| Err(Enough::Seen(rows))) {
            Ok(()) => Ok(self.no_rows()),
            Err(Enough::Seen(rows)) => Ok(rows),
            Err(Enough::Failed(error)) => Err(error),
        }
    }

    pub(super) fn is_one_statement(&self, caps: Caps) -> Result<bool, CommitError> {
        Ok(self.first_statement(caps)?.count() == self.row_count())
    }

    /// Pushes the rows of each statement into the sink, until that fails.
    pub(super) fn read<E: From<CommitError>>(
        &self,
        caps: Caps,
        sink: &mut dyn FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut statement = self.no_rows();
        for &index in &self.groups {
            let mut is_first_batch = true;
            let mut failure = None;
            let ended = self.changes.read(index, caps, &mut |batch| {
                // Two batches of one group stay apart, since `--batch-rows` may have cut them.
                let may_join = std::mem::take(&mut is_first_batch);
                let added = self.add(
                    self.group(index),
                    &batch,
                    may_join,
                    caps,
                    &mut statement,
                    sink,
                );

                // The change set knows only its own kind of error, so the sink's waits here.
                added.map_err(|error| {
                    failure = Some(error);
                    CommitError::Failed("the rows were not taken".into())
                })
            });

            if let Some(error) = failure {
                return Err(error);
            }
            ended?;
        }

        if statement.count() > 0 {
            sink(statement)?;
        }
        Ok(())
    }

    /// Adds a batch of a group to the statement, which goes to the sink whenever it is full.
    fn add<E>(
        &self,
        group: &Group,
        batch: &Rows,
        mut may_join: bool,
        caps: Caps,
        statement: &mut Rows,
        sink: &mut dyn FnMut(Rows) -> Result<(), E>,
    ) -> Result<(), E> {
        let origins = self.origins(group);
        let most_rows = (caps.cells / self.columns.len() as u64).min(caps.most_rows);

        let mut row = Cells::default();
        for start in (0..batch.cells.len()).step_by(batch.columns.len()) {
            row.clear();
            for origin in &origins {
                row.push(match origin {
                    Origin::Given(place) => batch.cells.get(start + place),
                    Origin::Constant(cell) => *cell,
                });
            }

            let has_room = statement.count() < most_rows
                && statement.cells.weight() + row.weight() <= caps.bytes;
            if statement.count() > 0 && !(may_join && has_room) {
                sink(std::mem::replace(statement, self.no_rows()))?;
            }
            statement.cells.append(&row);
            may_join = true;
        }
        Ok(())
    }

    fn origins(&self, group: &Group) -> Vec<Origin<'_>> {
        let mut origins = Vec::new();
        for (column, filler) in self.columns.iter().zip(self.fillers.iter()) {
            if let Some(place) = group.columns.iter().position(|given| given == column) {
                origins.push(Origin::Given(place));
            } else if let Some(text) = self.sign(group, *column) {
                let kind = CellKind::Value;
                origins.push(Origin::Constant(Cell { text, kind }));
            } else {
                origins.push(Origin::Constant(filler));
            }
        }
        origins
    }

    fn no_rows(&self) -> Rows {
        Rows {
            op: Op::Insert,
            columns: self.columns.clone(),
            cells: Cells::default(),
        }
    }
}
