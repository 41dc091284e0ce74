//! Chooses the form in which a step's rows travel: packed once that is proved, and else as literals.

use std::sync::Arc;

use super::deletion::{self, ListedKeys, PackedKeys};
use super::step::{Kind, Step};
use crate::check::bounds::ColumnValues;
use crate::model::features::Caps;
use crate::model::options::Form;
use crate::server::batch::{CommitError, Destination};
use crate::server::form::{BULK_ROWS, Cargo, FormWriter};
use crate::server::warehouse::Warehouse;
use crate::server::warehouse::insert::Head;
use crate::server::warehouse::packed::PackedForm;
use crate::server::warehouse::proof::{self, Proof};

pub(super) struct Carrier {
    pub(super) writer: Arc<dyn FormWriter>,
    pub(super) caps: Caps,
    pub(super) is_packed: bool,
    /// Why the rows are not packed, although that was wanted.
    pub(super) obstacle: Option<String>,
}

/// The fewest rows that are worth a trial of packed rows.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Packs {
    Many,
    /// A transaction takes no VALUES.
    Any,
}

/// The form that needs no proof.
pub(super) fn plain(server: &Warehouse, to: Destination<'_>, step: &Step<'_>) -> Carrier {
    let mut caps = server.features.caps;
    let writer: Arc<dyn FormWriter> = if step.kind == Kind::Delete {
        caps.most_rows = caps
            .most_rows
            .min(deletion::most_listed_keys(&step.columns));
        Arc::new(ListedKeys {
            table: to.table.clone(),
        })
    } else {
        Arc::new(server.values_form(step.destination(to)))
    };

    Carrier {
        writer,
        caps,
        is_packed: false,
        obstacle: None,
    }
}

pub(super) fn choose(
    server: &Warehouse,
    to: Destination<'_>,
    step: &Step<'_>,
    packs: Packs,
) -> Result<Carrier, CommitError> {
    let plain = plain(server, to, step);
    let is_wanted = match to.intent.form {
        Form::Values => false,
        Form::Bulk => true,
        Form::Auto => {
            packs == Packs::Any
                || step.row_count() >= BULK_ROWS
                || !step.is_one_statement(plain.caps)?
        }
    };
    let is_possible = step.kind != Kind::Delete || deletion::takes_using(&server.pool, to.table);
    if !is_wanted || !is_possible {
        return Ok(plain);
    }

    let caps = server.features.bulk_caps;
    let packing = match prove(server, step, caps)? {
        Proof::Passed(packing) => packing,
        Proof::Obstacle(reason) => {
            return Ok(Carrier {
                obstacle: Some(reason),
                ..plain
            });
        }
    };

    let writer: Arc<dyn FormWriter> = if step.kind == Kind::Delete {
        let table = to.table.clone();
        Arc::new(PackedKeys { table, packing })
    } else {
        let head = Head::new(server.pool.dialect(), to);
        Arc::new(PackedForm { head, packing })
    };
    Ok(Carrier {
        writer,
        caps,
        is_packed: true,
        obstacle: None,
    })
}

fn prove(server: &Warehouse, step: &Step<'_>, caps: Caps) -> Result<Proof, CommitError> {
    let mut values = ColumnValues::new(&step.table);
    step.read::<CommitError>(caps, &mut |rows| {
        values.add_rows(&step.table, &rows.columns, &rows.cells);
        Ok(server.pool.hooks.proceed()?)
    })?;

    let sample = || {
        let first = step.first_statement(caps);
        first.map_err(|error| error.at(step.table.name.to_string()))
    };
    let cargo = Cargo {
        columns: &step.columns,
        values: &values,
        sample: &sample,
    };
    Ok(proof::prove(&server.pool, &step.table, &cargo)?)
}
