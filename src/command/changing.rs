//! Runs the tables of a command whose records are changes by key, and hands their reports on.

use std::time::Instant;

use super::order::Turn;
use super::reports::Reports;
use super::{Part, triggers};
use crate::load::{Changer, Job, Member};
use crate::model::error::Result;
use crate::model::report::Report;
use crate::server::catalog::Effect;
use crate::server::locked::Locked;

/// Whether several tables must be changed as one: because that is asked for, or because the rows of
/// one can go only after those of another, or because a trigger puts a child before its parent.
pub(super) fn go_together(parts: &[Part<'_>], jobs: &[Job<'_>], effects: &[Effect]) -> bool {
    let must = |part: &Part<'_>| {
        let intent = &part.intent;
        intent
            .keyed
            .as_ref()
            .is_some_and(|keyed| !keyed.takes_keyless)
            || intent.is_all_or_nothing()
    };
    let has_only_changes = |job: &Job<'_>| job.is_by_key() && !job.has_rows_to_add();

    let is_child_first = |effect: &Effect| {
        let is_its_child = |job: &Job<'_>| {
            job.table().name == effect.table && job.table().references(&effect.target)
        };
        effect.is_filling()
            && jobs.iter().any(is_its_child)
            && jobs.iter().any(|job| job.table().name == effect.target)
    };
    let is_needed = parts.iter().all(must) || effects.iter().any(is_child_first);

    jobs.len() > 1 && is_needed && jobs.iter().all(has_only_changes)
}

/// Changes these tables together. `turns` has them with parents first.
pub(super) fn run(
    locked: &dyn Locked,
    jobs: &[Job<'_>],
    turns: &[Turn],
    effects: &[Effect],
    reports: &mut Reports,
) -> Result<()> {
    let mut members = Vec::new();
    for turn in turns {
        let job = &jobs[turn.table];
        members.push(Member {
            job,
            report: reports.all[turn.table].clone(),
            defers_foreign_keys: turn.is_early,
            is_changed_by_triggers: triggers::is_changed(&job.table().name, effects),
        });
    }

    let parts: Vec<usize> = turns.iter().map(|turn| turn.table).collect();
    let outcome = change(locked, members, &parts, reports);

    // A server without transactions may have changed some tables before it failed on another.
    let failed = reports.current;
    let is_done =
        |part: &usize| outcome.is_ok() || (reports.all[*part].batches > 0 && Some(*part) != failed);
    reports.done = parts.into_iter().filter(is_done).collect();
    outcome
}

pub(super) fn run_one(
    locked: &dyn Locked,
    job: &Job<'_>,
    part: usize,
    defers_foreign_keys: bool,
    reports: &mut Reports,
) -> Result<()> {
    let member = Member {
        defers_foreign_keys,
        ..alone(job, &reports.all[part])
    };
    change(locked, vec![member], &[part], reports)
}

/// Fails now if this table's changes would stop before their first write.
pub(super) fn plan_ahead(locked: &dyn Locked, job: &Job<'_>, report: &mut Report) -> Result<()> {
    let mut changer = Changer::new(locked, vec![alone(job, report)])?;
    let planned = changer.plan_ahead();

    if planned.is_err() {
        *report = changer.into_reports().0.remove(0);
    }
    planned
}

fn alone<'a>(job: &'a Job<'a>, report: &Report) -> Member<'a> {
    Member {
        job,
        report: report.clone(),
        defers_foreign_keys: false,
        is_changed_by_triggers: false,
    }
}

/// `parts` has each member's place among the command's reports.
fn change(
    locked: &dyn Locked,
    members: Vec<Member<'_>>,
    parts: &[usize],
    reports: &mut Reports,
) -> Result<()> {
    let started = Instant::now();
    reports.current = parts.first().copied();

    let mut changer = Changer::new(locked, members)?;
    let outcome = changer.run();

    let (changed, at_work) = changer.into_reports();
    for (part, mut report) in parts.iter().zip(changed) {
        report.elapsed += started.elapsed() / u32::try_from(parts.len()).unwrap_or(1);
        reports.all[*part] = report;
    }
    reports.current = outcome.is_err().then_some(parts[at_work]);
    outcome
}
