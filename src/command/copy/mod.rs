//! Copies tables, or the newer part of a query, from another server.

mod inheritance;
mod names;
mod restoring;
pub(super) mod since;

use std::borrow::Cow;
use std::fmt;

use super::order::in_order;
use super::reports::Reports;
use super::sequence::{self, Work};
use super::{Context, Original, Part, triggers};
use crate::model::error::{Error, Result};
use crate::model::options::{Clear, OnDuplicate, Options};
use crate::model::progress::Event;
use crate::model::schema::{Column, Table, TableName};
use crate::server::catalog::Described;
use crate::server::extract::{Extract, Origin};
use crate::server::{self, ConnectOptions, Server};
use crate::source::query::Query;

/// Tables of another server that are to be copied to tables of the same names.
#[derive(Clone)]
#[non_exhaustive]
pub struct Tables {
    /// The source, with its database.
    pub url: String,
    /// The source's password, if the URL has none.
    pub password: Option<String>,
    /// `*` stands for every table.
    pub names: Vec<String>,
    /// Copy only rows that are not older, by this column, than the target's newest.
    pub since: Option<String>,
}

impl Tables {
    /// Whole tables.
    pub fn new(url: impl Into<String>, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self {
            url: url.into(),
            password: None,
            names,
            since: None,
        }
    }
}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tables")
            .field("names", &self.names)
            .field("since", &self.since)
            .finish_non_exhaustive()
    }
}

/// A table that the copy is to make.
struct NewTable<'a> {
    /// Its index among the command's parts.
    part: usize,
    name: TableName,
    original: &'a Table,
}

/// Copies whole tables, or their newer rows.
pub(crate) fn copy_tables(
    context: Context<'_>,
    tables: &Tables,
    reports: &mut Reports,
) -> Result<()> {
    let options = context.options;
    if matches!(options.clear, Clear::Statement { .. })
        || options.rejects.is_some()
        || !options.key.is_empty()
    {
        return Err(Error::usage(
            "--clear, --key and --rejects are for one table; copy that with --query",
        ));
    }

    // A table that is emptied first has no row to update.
    let plain;
    let mut context = context;
    if options.clear == Clear::Truncate && options.is_by_key() {
        plain = Options {
            on_duplicate: OnDuplicate::Error,
            order_by: Vec::new(),
            ..options.clone()
        };
        context.options = &plain;
    }

    let source = connect(context, &tables.url, tables.password.as_deref())?;
    let mut warnings = Vec::new();
    let originals = originals(&*source, &tables.names, &mut warnings)?;

    let targets = targets(&originals, &tables.names, &*source, context.server)?;

    let effects = triggers::among(context.server, &targets)?;
    if tables.since.is_some() {
        since::check_triggers(options, &effects, &*source, &originals)?;
    }

    let mut parts = Vec::new();
    let mut new_tables = Vec::new();
    for turn in in_order(&originals, &[]) {
        let original = &originals[turn.table];
        let name = targets[turn.table].clone();
        let existing = existing(context.server, &name)?;
        if existing.is_none() && options.create {
            inheritance::check_printable(original, options)?;
            new_tables.push(NewTable {
                part: parts.len(),
                name: name.clone(),
                original,
            });
        }

        let copy = TableCopy {
            context,
            tables,
            source: &*source,
            original,
            existing: existing.as_ref(),
        };
        parts.push(copy.fetch(name)?);
    }

    let parents = restoring::plan(context.options, &parts, &effects)?;

    // A table stays when its load fails, and no later run would tell what it lacks.
    let loaded = sequence::run(context, parts, Work::Copy, reports)
        .and_then(|()| restoring::run(context, &parents, reports));
    let warned = warn_of_losses(context, &new_tables, reports);
    if let Some(&first) = reports.done.first() {
        reports.all[first].warn_of_all(warnings);
    }
    loaded.and(warned)
}

/// Copies those rows of a query that are not older, by this column, than the table's newest.
pub(crate) fn copy_since(
    context: Context<'_>,
    table: &TableName,
    query: &Query,
    column: &str,
    reports: &mut Reports,
) -> Result<()> {
    let source = connect(context, &query.url, query.password.as_deref())?;
    let name = context.server.qualify(table)?;
    if context.options.round {
        return Err(Error::usage(
            "with --query, --since takes no --round, which could put the table's newest value too late",
        ));
    }

    let floor = match existing(context.server, &name)? {
        Some(table) => since::floor(context, &table, column)?,
        None => None,
    };
    let from = Origin::Query(query.sql.trim().trim_end_matches(';'));
    let sql = source.extract(&Extract {
        from,
        columns: Vec::new(),
        order: vec![column],
        floor,
    })?;

    let part = fetch(
        context,
        name,
        &Query {
            sql,
            ..query.clone()
        },
    )?;
    sequence::run(
        context,
        vec![since::only_missing(part, column)?],
        Work::Copy,
        reports,
    )
}

fn connect(context: Context<'_>, url: &str, password: Option<&str>) -> Result<Box<dyn Server>> {
    let mut options = ConnectOptions::from_url(url)?;
    options.password = options.password.or(password.map(str::to_owned));
    options.timeout = context.server.features().timeout;
    server::connect(options, context.hooks.clone())
}

fn existing(server: &dyn Server, name: &TableName) -> Result<Option<Table>> {
    let described = server.describe(name)?;
    if described.name().is_none() {
        return Ok(None);
    }
    Ok(Some(described.loadable()?))
}

/// Reads the query's whole result, as the input of this table.
fn fetch<'a>(context: Context<'a>, name: TableName, query: &Query) -> Result<Part<'a>> {
    let rows = server::fetch(query, context.server.features(), context.hooks)?;
    context.part(name, Cow::Owned(vec![rows]))
}

/// The source's tables that these names stand for, each once.
fn originals(
    source: &dyn Server,
    names: &[String],
    warnings: &mut Vec<String>,
) -> Result<Vec<Table>> {
    let Some(database) = &source.features().database else {
        return Err(Error::usage(
            "--tables needs a database in the URL of --from",
        ));
    };

    let mut listed = Vec::new();
    for name in names {
        if name == "*" {
            listed.extend(every_table(source, database, warnings)?);
        } else {
            let name = source.qualify(&name.as_str().into())?;
            listed.push((source.describe(&name)?, name));
        }
    }

    let mut seen: Vec<TableName> = Vec::new();
    let mut unique = Vec::new();
    for (described, name) in listed {
        if !seen.contains(&name) {
            seen.push(name);
            unique.push(described);
        }
    }

    if unique.is_empty() {
        return Err(Error::usage(format!(
            "--tables names no table of {database}"
        )));
    }
    unique.into_iter().map(Described::readable).collect()
}

/// For each original, the table that it goes to.
fn targets(
    originals: &[Table],
    given_names: &[String],
    source: &dyn Server,
    target: &dyn Server,
) -> Result<Vec<TableName>> {
    let mut spelt_out = Vec::new();
    for given in given_names {
        let name: TableName = given.as_str().into();
        if name.database.is_some() {
            spelt_out.push(source.qualify(&name)?);
        }
    }

    let mut targets = Vec::new();
    for Table { name, .. } in originals {
        let own = names::on_target(name, spelt_out.contains(name), source, target)?;
        if let Some(other) = targets.iter().position(|other| *other == own) {
            return Err(Error::usage(format!(
                "{} and {name} are one table on the target; copy one of them with --query",
                originals[other].name
            )));
        }
        targets.push(own);
    }
    Ok(targets)
}

/// The tables that `*` stands for, each with its name.
fn every_table(
    source: &dyn Server,
    database: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Described, TableName)>> {
    let mut tables = Vec::new();
    for table in source.tables(database)? {
        if table.starts_with("rowferry_") {
            continue;
        }

        let name = TableName::qualified(database, table);
        match source.describe(&name)? {
            Described::View { .. } => {
                warnings.push(format!("{name} is a materialized view, and was left out"))
            }
            described => tables.push((described, name)),
        }
    }
    Ok(tables)
}

/// One table on its way from the source to the target.
struct TableCopy<'a, 'c> {
    context: Context<'c>,
    tables: &'a Tables,
    source: &'a dyn Server,
    original: &'a Table,
    /// The table on the target, unless it is yet to be made.
    existing: Option<&'a Table>,
}

impl<'c> TableCopy<'_, 'c> {
    fn fetch(&self, name: TableName) -> Result<Part<'c>> {
        let mut query = Query::new(&self.tables.url, self.source.extract(&self.extract()?)?);
        query.password.clone_from(&self.tables.password);
        query.round = self.context.options.round;
        let mut part = fetch(self.context, name, &query)?;

        let is_incremental = self.tables.since.is_some();
        let target = self.context.server.features().dialect;
        part.original = Some(Original {
            table: inheritance::to_follow(self.original, target, is_incremental),
            is_akin: self.source.features().dialect.is_akin_to(target),
        });

        match &self.tables.since {
            Some(column) => since::only_missing(part, column),
            None => Ok(part),
        }
    }

    /// The rows come in the order of the column of `--since`, and then of the key.
    fn extract(&self) -> Result<Extract<'_>> {
        let original = self.original;
        let copied = original
            .columns
            .iter()
            .filter(|column| self.is_copied(column));
        let mut extract = Extract {
            from: Origin::Table(&original.name),
            columns: copied.map(|column| column.name.as_str()).collect(),
            order: Vec::new(),
            floor: None,
        };

        if let Some(name) = &self.tables.since {
            let column = since::column_of(original, name)?;
            extract.order.push(&column.name);
            if let Some(existing) = self.existing {
                if self.context.options.round {
                    since::check_unrounded(column, existing)?;
                }
                extract.floor = since::floor(self.context, existing, &column.name)?;
            }
        }

        if let Some(key) = original.keys.first() {
            extract.order.extend(
                key.iter()
                    .map(|column| original.columns[*column].name.as_str()),
            );
        }
        Ok(extract)
    }

    /// The target computes its generated columns itself.
    fn is_copied(&self, column: &Column) -> bool {
        let is_generated = |table: &Table| {
            table
                .column_named(&column.folded_name)
                .is_some_and(|at| table.columns[at].generated)
        };
        !column.write_only && !self.existing.is_some_and(is_generated)
    }
}

/// Warns of each key and rule for merging that a table which was just made does not have.
fn warn_of_losses(
    context: Context<'_>,
    new_tables: &[NewTable<'_>],
    reports: &mut Reports,
) -> Result<()> {
    for new in new_tables {
        let Some(copy) = existing(context.server, &new.name)? else {
            continue;
        };
        for loss in inheritance::losses(new.original, &copy) {
            if reports.is_shown(new.part) {
                reports.all[new.part].warn(loss);
            } else {
                context.hooks.tell(Event::Warning(&loss));
            }
        }
    }
    Ok(())
}
