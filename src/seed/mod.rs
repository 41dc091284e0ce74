//! Resets a database's tables to a folder of fixtures.

mod folder;
mod schema;

use std::path::Path;
use std::time::Instant;

use self::schema::Schema;
use crate::check::InputSet;
use crate::error::{Error, Result};
use crate::load::Job;
use crate::options::{Clear, Options};
use crate::progress::Hooks;
use crate::report::Report;
use crate::schema::{Table, TableName};
use crate::target::{Catalog, Settings, Target};

/// Whether a seed may empty tables in a database whose name does not mark it as disposable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// Only where the name has `test`, `dev`, `ci` or `fixture` as a word, and none of `prod`,
    /// `production` and `live`.
    DisposableOnly,
    /// Anywhere: the command's `--yes`.
    Given,
}

fn is_disposable(database: &str) -> bool {
    let says = |words: &[&str]| {
        let mut own = database.split(|c: char| !c.is_alphabetic());
        own.any(|own| words.iter().any(|word| word.eq_ignore_ascii_case(own)))
    };
    says(&["test", "dev", "ci", "fixture"]) && !says(&["prod", "production", "live"])
}

fn check_consent(
    catalog: &dyn Catalog,
    database: &str,
    is_emptied: impl Fn(&str) -> bool,
) -> Result<()> {
    if is_disposable(database) {
        return Ok(());
    }
    let mut at_risk = Vec::new();
    for table in catalog.tables(database)?.into_iter().filter(|table| is_emptied(table)) {
        if catalog.holds_rows(&TableName::qualified(database, &table))? != Some(false) {
            at_risk.push(table);
        }
    }
    match at_risk.is_empty() {
        true => Ok(()),
        false => Err(Error::usage(format!(
            "seeding empties tables, and the name {database} does not mark a test database. These hold rows: {}. Pass --yes to empty them",
            at_risk.join(", ")
        ))),
    }
}

/// A dump drops its tables with the server's foreign key checks off.
fn check_no_orphans(target: &dyn Target, emptied: &[TableName], options: &Options) -> Result<()> {
    // A table that cannot be loaded as it stands may be about to be made anew.
    for table in emptied.iter().filter_map(|name| target.describe(name).ok()) {
        let settings = Settings { emptied_with: emptied.to_vec(), ..Settings::new(options) };
        target.open(&table, settings)?.check_emptying()?;
    }
    Ok(())
}

/// Parents before children. Tables that reference each other, or themselves, are marked, as
/// their keys can be checked only once all are loaded.
fn in_order(tables: &[Table]) -> Vec<(usize, bool)> {
    let (mut left, mut order): (Vec<usize>, _) = ((0..tables.len()).collect(), Vec::new());
    let references = |child: usize, parent: usize| tables[child].references(&tables[parent].name);
    while !left.is_empty() {
        let ready = left.iter().position(|child| {
            left.iter().all(|parent| parent == child || !references(*child, *parent))
        });
        let next = left.remove(ready.unwrap_or(0));
        order.push((next, ready.is_none() || references(next, next)));
    }
    order
}

/// Adds a report to `reports` for each table that it reaches. On failure the last is that table's.
pub(crate) fn seed(
    target: &dyn Target,
    hooks: &Hooks,
    folder: &Path,
    consent: Consent,
    options: &Options,
    reports: &mut Vec<Report>,
) -> Result<()> {
    let catalog = target.catalog();
    let database = catalog
        .database()
        .ok_or_else(|| Error::usage("seed needs a database; name it in the URL or with -D"))?;
    let (mut fixtures, schema) =
        (folder::fixtures(folder)?, Schema::read(folder, target.features().schema_file)?);
    // These come before the schema, which may drop tables.
    schema.iter().try_for_each(|schema| schema.check_confined(database, catalog))?;
    let existing = catalog.tables(database)?;
    for (name, fixture) in
        fixtures.iter().filter(|(name, it)| it.is_data || existing.contains(name))
    {
        fixture.check_not_void(name, options)?;
    }
    let is_seeded = |table: &str| fixtures.keys().any(|name| name.eq_ignore_ascii_case(table));
    if consent != Consent::Given {
        check_consent(catalog, database, |table| {
            is_seeded(table) || schema.as_ref().is_some_and(|schema| schema.may_change(table))
        })?;
    }
    if let Some(schema) = schema.as_ref().filter(|_| target.features().has_transactions) {
        let emptied = existing.iter().filter(|table| is_seeded(table) || schema.may_empty(table));
        let emptied: Vec<_> = emptied.map(|table| TableName::qualified(database, table)).collect();
        check_no_orphans(target, &emptied, options)?;
    }
    schema.iter().try_for_each(|schema| catalog.run_schema(&schema.path, &schema.statements))?;
    let existing = catalog.tables(database)?;
    fixtures.retain(|name, fixture| fixture.is_data || existing.contains(name));
    if fixtures.is_empty() && schema.is_none() {
        return Err(Error::usage(format!(
            "{} has neither a schema.sql nor a file named after a table",
            folder.display()
        )));
    }

    let options = Options {
        clear: Clear::Truncate,
        atomic: false,
        no_atomic: true,
        label: None,
        ..options.clone()
    };
    let describe = |name: &String| {
        let name = catalog.qualify(&TableName::bare(name))?;
        target.describe(&name).map_err(|error| {
            error.with_advice_on(&name, "create it in the folder's schema.sql, or rename the file")
        })
    };
    let tables = fixtures.keys().map(describe).collect::<Result<Vec<_>>>()?;
    let fixtures: Vec<_> = fixtures.values().collect();
    let mut opened = Vec::new();
    for (index, is_cyclic) in in_order(&tables) {
        let emptied_with = tables.iter().map(|table| table.name.clone()).collect();
        let settings = Settings { options: &options, defers_foreign_keys: is_cyclic, emptied_with };
        let set = InputSet::new(
            tables[index].clone(),
            &fixtures[index].inputs,
            &options,
            target.features(),
            hooks,
        )?;
        opened.push((set, target.open(&tables[index], settings)?, is_cyclic));
    }
    let mut jobs = Vec::new();
    for (set, store, _) in &opened {
        let report = reports.push_mut(Report::new(&set.table().name, set.inputs, &options));
        jobs.push(timed(report, |report| {
            Job::check(set, &**store, report).and_then(|job| job.foresee().map(|()| job))
        })?);
    }
    let mut checked = std::mem::take(reports);
    for (job, report) in jobs.iter().zip(&mut checked).rev() {
        timed(report, |report| job.empty(report))?;
    }
    for (job, report) in jobs.iter().zip(checked) {
        timed(reports.push_mut(report), |report| job.refill(report))?;
    }
    opened
        .iter()
        .filter(|(.., is_cyclic)| *is_cyclic)
        .try_for_each(|(_, store, _)| store.check_parents())
}

fn timed<T>(report: &mut Report, work: impl FnOnce(&mut Report) -> Result<T>) -> Result<T> {
    let started = Instant::now();
    let outcome = work(report);
    report.elapsed += started.elapsed();
    outcome
}
