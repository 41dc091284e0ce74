//! `copy --since`: which rows of the source are new enough to be read.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::check::InputSet;
use crate::command::{Context, Part, triggers};
use crate::intent::Atomicity;
use crate::model::error::{Error, Result, suggestion};
use crate::model::features::Features;
use crate::model::options::{OnDuplicate, Options, Rerun};
use crate::model::schema::{Column, Table, TableName, Type, fold};
use crate::receipts::history::{History, Load};
use crate::server::Server;
use crate::server::catalog::Effect;
use crate::server::extract::Floor;
use crate::server::reader::{self, Select};
use crate::value::date::{self, Moment};
use crate::value::number::Number;
use crate::value::spelling::Spelling;

/// The start of the names under which such copies file their receipts.
const SINCE_PREFIX: &str = "since_";
/// No zone has moved its clocks by more than this for a season.
const CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(3);

/// Rows go in order and one batch at a time, so a run that is cut short leaves no hole. Those that
/// tie with the newest are told apart by the exact comparison.
pub(super) fn only_missing<'a>(mut part: Part<'a>, column: &str) -> Result<Part<'a>> {
    let intent = &mut part.intent;
    let is_usual_rerun = matches!(intent.rerun, Rerun::Careful | Rerun::OnlyMissing);
    if intent.clearing.is_some() || intent.label.is_some() || !is_usual_rerun {
        return Err(Error::usage(
            "--since loads what the table lacks, so it takes no --truncate, --clear, --label or other rule for reruns",
        ));
    }
    if let Some(keyed) = &intent.keyed {
        if keyed.syncs {
            return Err(Error::usage(
                "--since reads only some of the source's rows, so --sync would delete the others",
            ));
        }

        // Changes do not go in the order of the column, so only all of them leave no hole.
        intent.atomicity = Atomicity::Always;
    }

    intent.rerun = Rerun::OnlyMissing;
    intent.connections = Some(1);
    intent.since = Some(fold(column));

    let inputs = part.inputs.into_owned().into_iter();
    part.inputs = Cow::Owned(inputs.map(|rows| rows.with_prefix(SINCE_PREFIX)).collect());
    Ok(part)
}

/// Fails if the table's values in the column of `--since` would not be the source's.
pub(in crate::command) fn check_filled(part: &Part<'_>, inputs: &InputSet<'_>) -> Result<()> {
    let Some(name) = &part.intent.since else {
        return Ok(());
    };
    let mapper = &inputs.encoder.mapper;
    if mapper.computes(name) {
        return Err(Error::usage(format!(
            "--columns changes `{name}`, so --since could not tell from the table where to go on"
        )));
    }

    let column = column_of(inputs.table(), name)?;

    let is_filled = if column.generated {
        // A column that both servers generate is taken to have the same values.
        let original = part.original.as_ref();
        original.is_some_and(|it| column_of(&it.table, name).is_ok_and(|own| own.generated))
    } else {
        let is_listed = column.invisible || mapper.positions.contains(name);
        is_listed && mapper.new_name_of(name).is_none()
    };

    if !is_filled {
        return Err(Error::usage(format!(
            "the source's `{name}` does not fill that column of {}, so --since could not tell from the table where to go on",
            part.name
        )));
    }
    Ok(())
}

/// A trigger may stamp a row of another table that this copy does not read, and the next copy would
/// then start too late. That is harmless only if the source has stamped the row too, so that it is
/// read and overwritten. `effects` are those between the target's tables.
pub(super) fn check_triggers(
    options: &Options,
    effects: &[Effect],
    source: &dyn Server,
    originals: &[Table],
) -> Result<()> {
    let updates: Vec<&Effect> = effects.iter().filter(|it| !it.adds_rows).collect();
    if updates.is_empty() {
        return Ok(());
    }

    let names: Vec<TableName> = originals.iter().map(|it| it.name.clone()).collect();
    let at_source = triggers::among(source, &names)?;
    for Effect { table, target, .. } in updates {
        let is_twin =
            |it: &Effect| it.table.table == table.table && it.target.table == target.table;
        let way_out = if !at_source.iter().any(is_twin) {
            "the source shows no such trigger, so drop it from the copy's table"
        } else if options.on_duplicate != OnDuplicate::Update {
            "pass --on-duplicate update"
        } else {
            continue;
        };
        return Err(Error::usage(format!(
            "a trigger of {table} changes rows of {target}, so --since could miss rows on the next run; {way_out}, or use --sync"
        )));
    }
    Ok(())
}

fn position_of(table: &Table, name: &str) -> Result<usize> {
    let Some(position) = table.column_named(&fold(name)) else {
        let nearest = suggestion(
            name,
            table.columns.iter().map(|column| column.name.as_str()),
        );
        return Err(Error::usage(format!(
            "--since names `{name}`, which {} lacks{nearest}",
            table.name
        )));
    };

    // Each server orders text in a way of its own, and prints floats so.
    let ty = &table.columns[position].ty;
    if !ty.is_date() && !matches!(ty, Type::Integer { .. } | Type::Decimal(_)) {
        return Err(Error::usage(format!(
            "--since needs an integer, a decimal or a date, which `{name}` of {} is not",
            table.name
        )));
    }
    Ok(position)
}

pub(super) fn column_of<'t>(table: &'t Table, name: &str) -> Result<&'t Column> {
    Ok(&table.columns[position_of(table, name)?])
}

/// Fails if the target keeps fewer decimal places of this column than the source.
pub(super) fn check_unrounded(source: &Column, target: &Table) -> Result<()> {
    let places = |column: &Column| match &column.ty {
        Type::DateTime { precision, .. } => *precision,
        Type::Decimal(digits) => digits.scale,
        _ => 0,
    };

    if places(source) > places(column_of(target, &source.name)?) {
        return Err(Error::usage(
            "--round would round the column of --since, and rows just before its newest value would be lost",
        ));
    }
    Ok(())
}

/// Another load's batches may have committed out of order, and left holes below the greatest value.
fn may_have_gaps(history: &History) -> bool {
    let is_since = |load: &&Load| load.name.starts_with(SINCE_PREFIX);
    let repairs = history
        .loads
        .values()
        .filter(is_since)
        .filter(|load| load.whole().is_some());
    let repaired_at = repairs.map(|load| load.at).max().unwrap_or(-1);

    let mut others = history.loads.values().filter(|load| !is_since(load));
    others.any(|load| load.whole().is_none() && load.at >= repaired_at)
}

/// The least value of this column that the table may lack. `None` if every row must be read.
pub(super) fn floor(context: Context<'_>, table: &Table, name: &str) -> Result<Option<Floor>> {
    let server = context.server;
    let position = position_of(table, name)?;

    let history = server
        .receipts(context.options.state_dir.as_deref())
        .peek(&table.name, History::default())?;
    if may_have_gaps(&history) || server.holds_rows(&table.name)? == Some(false) {
        return Ok(None);
    }
    let Some(greatest) = reader::value_of(server, table, Select::Greatest(position))? else {
        return Ok(None);
    };

    let column = &table.columns[position];
    if column.ty.is_date() {
        return Ok(earliest_reading(&greatest, column, server.features()).map(Floor::Moment));
    }
    if Number::parse(&greatest).is_none() {
        return Ok(None);
    }
    Ok(Some(Floor::Number(greatest)))
}

/// A clock reading that is no later than the one which the source has for this stored time.
fn earliest_reading(stored: &str, column: &Column, features: &Features) -> Option<DateTime> {
    let moment = date::read(stored, &mut Spelling::default()).ok()?;
    // The source's times were read in the session's zone if they are instants, else in the column's.
    let zones: Vec<&TimeZone> = [&features.zone, &column.zone, &features.asked_zone]
        .into_iter()
        .flatten()
        .collect();

    let mut civil = moment.civil;
    if let Some(offset) = moment.offset {
        // Without the session's zone, there is no telling how the source would read an instant.
        features.zone.as_ref()?;
        let readings = zones
            .iter()
            .filter_map(|zone| Moment::in_zone(moment.civil, offset, zone).ok());
        civil = readings.min().unwrap_or(civil);
    }

    // Where the clocks change, an earlier reading may be a later time.
    if zones
        .iter()
        .any(|zone| zone.following(Timestamp::UNIX_EPOCH).next().is_some())
    {
        civil = civil.saturating_sub(CLOCK_CHANGE);
    }
    Some(civil)
}
