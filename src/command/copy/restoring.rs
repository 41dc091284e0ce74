//! A copy whose triggers update a table that has had to be loaded before them.
//!
//! The source's rows have had their triggers run already, so a total would be counted twice. Such a
//! parent is therefore given the source's values once more, after its children.

use std::borrow::Cow;

use crate::command::reports::Reports;
use crate::command::sequence::{self, Work};
use crate::command::{Context, Part};
use crate::model::error::{Error, Result};
use crate::model::options::{Clear, OnDuplicate, Options, Rerun};
use crate::model::schema::TableName;
use crate::server::catalog::Effect;
use crate::source::Input;

/// A table that is to get its rows once more.
pub(super) struct Parent {
    /// Its index among the command's parts.
    part: usize,
    name: TableName,
    inputs: Vec<Input>,
}

/// Children come first, since an update of one may reach its own parent. Fails if the source's
/// values could not be restored. `effects` are those between the parts.
pub(super) fn plan(
    options: &Options,
    parts: &[Part<'_>],
    effects: &[Effect],
) -> Result<Vec<Parent>> {
    // A sync compares its tables again by itself, before it commits.
    if options.sync {
        return Ok(Vec::new());
    }

    let mut parents = Vec::new();
    for (index, part) in parts.iter().enumerate().rev() {
        let updates = |effect: &&Effect| effect.updates_parent && effect.target == part.name;
        for effect in effects.iter().filter(updates) {
            // The update that restores the parent might set off such a change once more.
            let reaches_further = effects
                .iter()
                .any(|other| other.table == effect.table && !other.updates_parent);
            if reaches_further || !may_overwrite(options) {
                return Err(Error::usage(format!(
                    "a trigger of {} updates {}, which must be loaded first, and would then differ from the source; use --sync",
                    effect.table, effect.target
                )));
            }
        }

        if effects.iter().any(|effect| updates(&effect)) {
            parents.push(Parent {
                part: index,
                name: part.name.clone(),
                inputs: part.inputs.to_vec(),
            });
        }
    }
    Ok(parents)
}

/// Whether the options leave no stored row that is meant to differ from the source's.
fn may_overwrite(options: &Options) -> bool {
    if options.clear == Clear::Truncate || options.on_duplicate == OnDuplicate::Update {
        return true;
    }

    // A row may be refused because the table has other values under its key.
    let may_refuse =
        options.max_rejects.is_some_and(|most| most > 0) || options.max_reject_ratio.is_some();
    options.on_duplicate == OnDuplicate::Error && options.rerun == Rerun::Careful && !may_refuse
}

pub(super) fn run(context: Context<'_>, parents: &[Parent], reports: &mut Reports) -> Result<()> {
    let options = Options {
        on_duplicate: OnDuplicate::Update,
        clear: Clear::Nothing,
        max_deletes: None,
        ..context.options.clone()
    };
    let context = Context {
        options: &options,
        ..context
    };

    for parent in parents {
        let part = context.part(parent.name.clone(), Cow::Borrowed(&parent.inputs))?;
        let mut own = Reports::default();
        let outcome = sequence::run(context, vec![part], Work::Copy, &mut own);

        for warning in own.into_only().unwrap_or_default().warnings {
            reports.warn(Some(parent.part), warning);
        }
        if outcome.is_err() {
            let warning = format!(
                "a trigger has changed {} after it was loaded; a copy with --sync corrects that",
                parent.name
            );
            reports.warn(Some(parent.part), warning);
        }
        outcome?;
    }
    Ok(())
}
