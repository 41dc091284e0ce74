//! `check` and `verify`. They write nothing, so they take no lock.

use std::io::Write;

use super::definition::{self, Definition};
use super::sequence::{Work, define};
use super::{Context, Part};
use crate::check::Landmarks;
use crate::load::{self, Job};
use crate::model::error::Result;
use crate::model::report::Report;
use crate::receipts::history::History;
use crate::rerun::standing::landmarks;

/// The checking pass, and for changes by key the comparison too. If `statements` is given, the
/// INSERTs of a first load are written to it.
pub(crate) fn check(
    context: Context<'_>,
    part: &Part<'_>,
    statements: Option<&mut (dyn Write + Send)>,
    report: &mut Report,
) -> Result<()> {
    let definition = define(context, part, Work::Load)?;
    let exists = matches!(definition, Definition::Existing(_));
    let inputs = context.input_set(part, definition.table().clone())?;

    let mut history = History::default();
    if !matches!(definition, Definition::ToCreate(_)) && part.intent.keyed.is_some() {
        let receipts = context
            .server
            .receipts(context.options.state_dir.as_deref());
        let blank = History::wanting(load::claim(&inputs).wanted);
        history = receipts.peek(&definition.table().name, blank)?;
    }

    let landmarks = Landmarks {
        is_trial: true,
        ..landmarks(&history, &load::identities(&inputs), &part.intent)
    };
    let job = Job::check(inputs, context.server, landmarks, report)?;

    if exists {
        job.check_truncating(context.server, report)?;
        job.rehearse()?;
    }

    if job.is_by_key() {
        match definition {
            Definition::Existing(_) => job.check_changes(&history, report)?,
            Definition::ToCreate(_) => job.check_first_changes(report)?,
            Definition::ToAlter { old_columns, .. } => {
                job.check_changes_to_come(&history, old_columns, report)?;
            }
        }
    }

    if let Some(out) = statements {
        if job.is_by_key() {
            job.print_changes(out)?;
        }
        job.print(out)?;
    }
    Ok(())
}

/// Fails unless the table holds every accepted row of the inputs, and has none that they delete.
pub(crate) fn verify(context: Context<'_>, part: &Part<'_>, report: &mut Report) -> Result<()> {
    let server = context.server;
    let table = definition::as_seen_by(part, server, server.describe(&part.name)?.loadable()?)?;
    let inputs = context.input_set(part, table)?;
    let job = Job::check(inputs, server, Landmarks::default(), report)?;

    if job.is_by_key() {
        job.verify_changes(server, &[], report)?;
        if !job.has_rows_to_add() {
            return Ok(());
        }
    }
    job.verify(server, report)
}
