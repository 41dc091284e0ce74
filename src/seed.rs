//! Resets a database's tables to a folder of fixtures.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::load::Job;
use crate::options::{Clear, Options};
use crate::report::Report;
use crate::schema::TableName;
use crate::server::Server;
use crate::source::Input;
use crate::sql::definition::ForeignKey;
use crate::sql::lexer::{self, Syntax};
use crate::sql::script;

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

fn schema(folder: &Path, dialect: Dialect) -> Result<Option<Schema>> {
    let own =
        if dialect.has_labels() { dialect.to_string().to_lowercase() } else { "mysql".to_owned() };
    let Some(path) = [format!("schema.{own}.sql"), "schema.sql".to_owned()]
        .map(|name| folder.join(name))
        .into_iter()
        .find(|path| path.exists())
    else {
        return Ok(None);
    };
    let text = fs::read_to_string(&path).map_err(|cause| unreadable(&path, cause))?;
    Ok(Some(Schema {
        statements: script::statements(text.trim_start_matches('\u{feff}'), Syntax::MySql),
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

    fn run(&self, server: &Server) -> Result<()> {
        let mut session = server.session().map_err(|fault| fault.during("connect"))?;
        session.retire();
        for (line, sql) in &self.statements {
            match session.execute(sql) {
                // So that a plain CREATE can be seeded twice.
                Err(fault) if fault.says(&["already exists", "duplicate key name"]) => {}
                Err(fault) if fault.code().is_some() => {
                    return Err(Error::input(format!("{}:{line}", self.path.display()), fault));
                }
                done => {
                    _ =
                        done.map_err(|fault| fault.during(&format!("run {}", self.path.display())))?
                }
            }
        }
        Ok(())
    }
}

fn check_consent(server: &Server, database: &str, is_emptied: impl Fn(&str) -> bool) -> Result<()> {
    if database.split(|c: char| !c.is_alphabetic()).any(|word| {
        ["test", "dev", "ci", "fixture"].iter().any(|safe| safe.eq_ignore_ascii_case(word))
    }) {
        return Ok(());
    }
    let mut at_risk = Vec::new();
    for table in tables(server, database)?.into_iter().filter(|table| is_emptied(table)) {
        if server.holds_rows(&TableName::qualified(database, &table))? != Some(false) {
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

fn tables(server: &Server, database: &str) -> Result<Vec<String>> {
    server.tables(database).map_err(|fault| fault.during(&format!("list the tables of {database}")))
}

/// Parents before children. Tables that reference each other, or themselves, are marked, as
/// their keys can be checked only once all are loaded.
fn in_order(names: &[TableName], keys: &[Vec<ForeignKey>]) -> Vec<(usize, bool)> {
    let (mut left, mut order): (Vec<usize>, _) = ((0..names.len()).collect(), Vec::new());
    let references = |child: usize, parent: usize| {
        keys[child].iter().any(|key| {
            key.parent == names[parent] || key.parent == TableName::bare(&names[parent].table)
        })
    };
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
    server: &Server,
    folder: &Path,
    consent: Consent,
    options: &Options,
    reports: &mut Vec<Report>,
) -> Result<()> {
    let database = server
        .dialer
        .options
        .database
        .as_deref()
        .ok_or_else(|| Error::usage("seed needs a database; name it in the URL or with -D"))?;
    let (mut fixtures, schema) = (fixtures(folder)?, schema(folder, server.dialect())?);
    if consent != Consent::Given {
        let is_seeded = |table: &str| fixtures.keys().any(|name| name.eq_ignore_ascii_case(table));
        check_consent(server, database, |table| {
            is_seeded(table) || schema.as_ref().is_some_and(|schema| schema.may_empty(table))
        })?;
    }
    schema.iter().try_for_each(|schema| schema.run(server))?;
    let existing = tables(server, database)?;
    fixtures.retain(|name, (_, is_data)| *is_data || existing.contains(name));
    if fixtures.is_empty() && schema.is_none() {
        return Err(Error::usage(format!(
            "{} has neither a schema.sql nor a file named after a table",
            folder.display()
        )));
    }

    let options = Options { clear: Clear::Truncate, atomic: false, label: None, ..options.clone() };
    let (mut jobs, mut names, mut keys) = (Vec::new(), Vec::new(), Vec::new());
    for (name, (inputs, _)) in &fixtures {
        let (table, foreign_keys) = server.describe(&server.qualify(&TableName::bare(name))?)?;
        names.push(table.name.clone());
        keys.push(foreign_keys);
        jobs.push((Job::new(server, table, inputs, &options)?, inputs));
    }
    let mut steps = Vec::new();
    for (index, is_cyclic) in in_order(&names, &keys) {
        let (job, inputs) = &mut jobs[index];
        (job.checks_parents, job.emptied_with) = (!is_cyclic, names.clone());
        let started = Instant::now();
        let report = reports.push_mut(Report::new(&names[index], inputs, &options));
        let checked = job.check(report)?;
        job.rehearse(&checked)?;
        server.check_unreferenced(&names[index], &names)?;
        report.elapsed = started.elapsed();
        steps.push((index, checked));
    }
    let mut checked_reports = std::mem::take(reports);
    for (index, _) in steps.iter().rev() {
        let book = jobs[*index].0.book()?;
        book.make_writable()?;
        book.outwait_all()?;
        jobs[*index].0.clear()?;
    }
    for ((index, checked), report) in steps.iter().zip(checked_reports.drain(..)) {
        let (job, started, report) = (&jobs[*index].0, Instant::now(), reports.push_mut(report));
        job.write(&job.book()?, checked, true, report)?;
        report.elapsed += started.elapsed();
    }
    let unchecked = (0..jobs.len()).filter(|index| !jobs[*index].0.checks_parents);
    unchecked
        .flat_map(|index| keys[index].iter().map(move |key| (index, key)))
        .try_for_each(|(index, key)| server.check_parents(&names[index], key))
}
