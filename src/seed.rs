//! Resets a database's tables to a folder of fixtures.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::check::InputSet;
use crate::error::{Error, Result};
use crate::load::Job;
use crate::options::{Clear, Options};
use crate::progress::Hooks;
use crate::report::Report;
use crate::schema::{Table, TableName};
use crate::source::Input;
use crate::sql::lexer::{self, Syntax};
use crate::sql::script;
use crate::target::{Catalog, Settings, Target};

/// Whether a seed may empty tables in a database whose name does not mark it as disposable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    /// Only where the name has `test`, `dev`, `ci` or `fixture` as a word.
    DisposableOnly,
    /// Anywhere: the command's `--yes`.
    Given,
}

struct Schema {
    path: PathBuf,
    statements: Vec<(usize, String)>,
}

fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::usage(format!("cannot read {}: {cause}", path.display()))
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
    });
    let mut paths = listed.map_err(|cause| unreadable(folder, cause))?;
    paths.retain(|path| {
        !path.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '~'])
    });
    paths.sort();
    Ok(paths)
}

/// The inputs by table, each with whether its table must exist.
fn fixtures(folder: &Path) -> Result<BTreeMap<String, (Vec<Input>, bool)>> {
    let mut tables: BTreeMap<String, (Vec<Input>, bool)> = BTreeMap::new();
    for path in entries(folder)? {
        let paths = if path.is_dir() { entries(&path)? } else { vec![path.clone()] };
        let mut inputs = paths
            .iter()
            .filter(|path| !path.is_dir())
            .map(Input::file)
            .collect::<Result<Vec<_>>>()?;
        inputs.retain(|input| {
            !matches!(input.extension().as_str(), "sql" | "md") && input.name() != "_SUCCESS"
        });
        let name = match inputs.first() {
            _ if path.is_dir() => {
                path.file_name().unwrap_or_default().to_string_lossy().into_owned()
            }
            Some(input) => input.stem().to_owned(),
            None => continue,
        };
        let (all, is_data) = tables.entry(name).or_default();
        *is_data |= inputs.iter().any(|input| input.format().is_some());
        all.extend(inputs);
    }
    Ok(tables)
}

fn schema(folder: &Path, preferred: &str) -> Result<Option<Schema>> {
    let Some(path) = [preferred, "schema.sql"]
        .map(|name| folder.join(name))
        .into_iter()
        .find(|path| path.exists())
    else {
        return Ok(None);
    };
    let text = fs::read_to_string(&path).map_err(|cause| unreadable(&path, cause))?;
    Ok(Some(Schema {
        statements: script::statements(text.trim_start_matches('\u{feff}'), Syntax::Backslashes),
        path,
    }))
}

impl Schema {
    /// Whether a statement that can remove rows names this table, or drops a database.
    fn may_empty(&self, table: &str) -> bool {
        self.statements.iter().map(|(_, sql)| lexer::solid(&lexer::tokens(sql))).any(|tokens| {
            let removes = tokens.iter().take(3).any(|token| {
                ["drop", "truncate", "delete", "replace"].iter().any(|verb| token.is(verb))
            });
            removes
                && tokens.iter().any(|token| {
                    token.value() == table || token.is("database") || token.is("schema")
                })
        })
    }
}

fn check_consent(
    catalog: &dyn Catalog,
    database: &str,
    is_emptied: impl Fn(&str) -> bool,
) -> Result<()> {
    if database.split(|c: char| !c.is_alphabetic()).any(|word| {
        ["test", "dev", "ci", "fixture"].iter().any(|safe| safe.eq_ignore_ascii_case(word))
    }) {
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
        (fixtures(folder)?, schema(folder, target.features().schema_file)?);
    if consent != Consent::Given {
        let is_seeded = |table: &str| fixtures.keys().any(|name| name.eq_ignore_ascii_case(table));
        check_consent(catalog, database, |table| {
            is_seeded(table) || schema.as_ref().is_some_and(|schema| schema.may_empty(table))
        })?;
    }
    schema.iter().try_for_each(|schema| catalog.run_schema(&schema.path, &schema.statements))?;
    let existing = catalog.tables(database)?;
    fixtures.retain(|name, (_, is_data)| *is_data || existing.contains(name));
    if fixtures.is_empty() && schema.is_none() {
        return Err(Error::usage(format!(
            "{} has neither a schema.sql nor a file named after a table",
            folder.display()
        )));
    }

    let options = Options { clear: Clear::Truncate, atomic: false, label: None, ..options.clone() };
    let describe = |name| target.describe(&catalog.qualify(&TableName::bare(name))?);
    let tables = fixtures.keys().map(describe).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<&Vec<Input>> = fixtures.values().map(|(inputs, _)| inputs).collect();
    let mut opened = Vec::new();
    for (index, is_cyclic) in in_order(&tables) {
        let emptied_with = tables.iter().map(|table| table.name.clone()).collect();
        let settings = Settings { options: &options, defers_foreign_keys: is_cyclic, emptied_with };
        let set = InputSet::new(
            tables[index].clone(),
            inputs[index],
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
