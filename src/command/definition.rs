//! What a part's table looks like: as the server describes it, or as `--create` or `--add-columns`
//! will make it.

use super::{Context, Original, Part};
use crate::encode::TableEncoder;
use crate::infer::Profiles;
use crate::intent::Clearing;
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::model::report::Notice;
use crate::model::schema::{Column, Table, TableName};
use crate::server::Server;
use crate::server::catalog::{Ddl, Described, Design, SchemaChange};
use crate::source::Input;
use crate::sql::clear::ClearStatement;

pub(super) enum Definition {
    Existing(Table),
    ToCreate(Design),
    ToAlter {
        design: Design,
        /// How many columns the table had when the design was made.
        old_columns: usize,
    },
}

impl Definition {
    /// The table as it will be when the rows come.
    pub(super) fn table(&self) -> &Table {
        match self {
            Self::Existing(table) => table,
            Self::ToCreate(design) | Self::ToAlter { design, .. } => &design.table,
        }
    }

    /// Makes or alters the table, and returns what the user should hear of that.
    pub(super) fn apply(&self, server: &dyn Server) -> Result<Vec<Notice>> {
        let (design, done) = match self {
            Self::Existing(_) => return Ok(Vec::new()),
            Self::ToCreate(design) => {
                let statement = server.execute(Ddl::Create(design))?;
                (
                    design,
                    Notice::Created(format!("created the table: {statement}")),
                )
            }
            Self::ToAlter {
                design,
                old_columns,
            } => {
                // Another command may have added columns while this one waited for the lock.
                if server
                    .describe(&design.table.name)?
                    .loadable()?
                    .columns
                    .len()
                    != *old_columns
                {
                    return Ok(Vec::new());
                }
                server.execute(Ddl::AddColumns(design))?;
                (
                    design,
                    Notice::Detail(format!("added columns: {}", design.choices[0])),
                )
            }
        };

        let mut notices: Vec<Notice> = design.doubts.iter().cloned().map(Notice::Warning).collect();
        notices.push(done);
        Ok(notices)
    }
}

/// `advice` says what this command's user can do about a table that is not there.
pub(super) fn existing(described: Described, advice: &str) -> Result<Table> {
    match described {
        Described::NoTable(message) => Err(Error::usage(format!("{message}; {advice}"))),
        other => other.loadable(),
    }
}

/// The table as this part's load goes by it.
pub(super) fn as_seen_by(part: &Part<'_>, server: &dyn Server, table: Table) -> Result<Table> {
    if part.intent.keyed.is_some() {
        return server.describe_for_changes(table);
    }
    Ok(table)
}

/// Reads the inputs if a table or a column may have to be made for them, and changes nothing.
pub(super) fn define(context: Context<'_>, part: &Part<'_>, advice: &str) -> Result<Definition> {
    let described = context.server.describe(&part.name)?;
    if context.options.create && described.name().is_none() {
        let design = design(context, &part.name, &part.inputs, part.original.as_ref())?;
        return Ok(Definition::ToCreate(design));
    }

    let table = as_seen_by(part, context.server, existing(described, advice)?)?;
    if context.options.add_columns {
        return with_new_columns(context, table, &part.inputs);
    }
    Ok(Definition::Existing(table))
}

/// A new table that holds every value of the inputs.
pub(crate) fn design(
    context: Context<'_>,
    name: &TableName,
    inputs: &[Input],
    original: Option<&Original>,
) -> Result<Design> {
    let has_zone = context.server.features().asked_zone.is_some();
    let mut draft =
        Profiles::read(inputs, context.options, None, has_zone, context.hooks)?.draft()?;
    if let Some(original) = original {
        draft.follow(&original.table, original.is_akin);
    }
    context.server.design(SchemaChange::Create {
        name,
        draft: &draft,
    })
}

fn with_new_columns(context: Context<'_>, table: Table, inputs: &[Input]) -> Result<Definition> {
    let features = context.server.features();
    // A date format may name a column that is yet to come.
    let lenient = Options {
        date_formats: Vec::new(),
        ..context.options.clone()
    };
    let encoder = TableEncoder::new(table, &lenient, features)?;

    let has_zone = features.asked_zone.is_some();
    let profiles = Profiles::read(
        inputs,
        context.options,
        Some(&encoder),
        has_zone,
        context.hooks,
    )?;
    let draft = profiles.draft()?;
    if draft.columns.is_empty() {
        return Ok(Definition::Existing(encoder.table));
    }

    let change = SchemaChange::AddColumns {
        table: &encoder.table,
        draft: &draft,
    };
    Ok(Definition::ToAlter {
        design: context.server.design(change)?,
        old_columns: encoder.table.columns.len(),
    })
}

/// Whether inputs that were checked against the design need no new check against the table that
/// was made from it.
pub(super) fn is_as_designed(made: &Table, designed: &Table) -> bool {
    made.name == designed.name
        && made.model == designed.model
        && made.keys == designed.keys
        && made.columns.len() == designed.columns.len()
        && made
            .columns
            .iter()
            .zip(&designed.columns)
            .all(|(a, b)| takes_values_alike(a, b))
}

fn takes_values_alike(made: &Column, designed: &Column) -> bool {
    // Every field is named, so that whoever adds one must decide whether it matters here.
    let Column {
        name,
        folded_name: _,
        declared,
        ty,
        nullable,
        fill,
        fill_keyword: _,
        auto_increment,
        draws_numbers,
        generated,
        invisible,
        write_only,
        replaces,
        aggregate,
        is_sequence,
        zone,
        check,
        // Only a load by key goes by this, and that is always checked again.
        looseness: _,
    } = made;

    // Servers respell a type's name. Only the reading of a bit field goes by that name.
    let has_same_type = *ty == designed.ty
        && *zone == designed.zone
        && *check == designed.check
        && declared.starts_with("bit(") == designed.declared.starts_with("bit(");
    let is_filled_alike = *nullable == designed.nullable
        && *fill == designed.fill
        && *auto_increment == designed.auto_increment
        && *draws_numbers == designed.draws_numbers
        && *generated == designed.generated;
    let is_seen_alike = *invisible == designed.invisible && *write_only == designed.write_only;
    let merges_alike = *replaces == designed.replaces
        && *aggregate == designed.aggregate
        && *is_sequence == designed.is_sequence;

    *name == designed.name && has_same_type && is_filled_alike && is_seen_alike && merges_alike
}

/// Fails if `--clear` is aimed at another table than the part's.
pub(super) fn check_clear(server: &dyn Server, part: &Part<'_>) -> Result<()> {
    let Some(Clearing::Statement { sql, params }) = &part.intent.clearing else {
        return Ok(());
    };
    let features = server.features();
    let statement = ClearStatement::new(sql, params, features.syntax);
    let is_same = |named: &TableName| is_same_table(server, named, &part.name);
    statement.check_aim(&part.name, features.database.as_deref(), is_same)
}

/// Whether the server takes two names that differ only in case for one table.
fn is_same_table(server: &dyn Server, one: &TableName, other: &TableName) -> Result<bool> {
    // Where both spellings are databases, each has tables of its own.
    if one.database() != other.database() {
        let databases = server.databases()?;
        let exists = |name: &TableName| databases.iter().any(|it| it == name.database());
        if exists(one) && exists(other) {
            return Ok(false);
        }
    }

    let own_spelling = |name: &TableName| -> Result<Option<String>> {
        Ok(server
            .describe(name)?
            .name()
            .map(|found| found.table.clone()))
    };
    let found = own_spelling(one)?;
    Ok(found.is_some() && found == own_spelling(other)?)
}
