//! One result, rendered as text for people and as JSON with Stream Load's names.

use indicatif::HumanCount;
use rowferry::Report;
use serde_json::{Value, json};

use super::console::Console;

const MAX_WARNINGS: usize = 20;

fn count(number: u64, singular: &str, plural: &str) -> String {
    let noun = if number == 1 { singular } else { plural };
    format!("{} {noun}", HumanCount(number))
}

fn rows(number: u64) -> String {
    count(number, "row", "rows")
}

pub(super) fn batches(number: u64) -> String {
    count(number, "batch", "batches")
}

/// Whether the load had nothing to send, because its rows were there already.
fn is_repeat(report: &Report) -> bool {
    let changed_rows = report.inserted_rows + report.updated_rows + report.deleted_rows;
    report.batches == 0 && report.skipped_rows > 0 && changed_rows == 0
}

/// The end of a summary line, which accounts for the rows that were not loaded.
fn asides(report: &Report) -> String {
    // The lines of a repeat and of changes by key have the skipped rows already.
    let skipped = if is_repeat(report) || report.is_by_key {
        0
    } else {
        report.skipped_rows
    };
    let counts = [
        (skipped, "already there"),
        (report.rejected_rows, "refused"),
        (report.unselected_rows, "left out by the filter"),
    ];

    counts
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, what)| format!("; {} {what}", HumanCount(number)))
        .collect()
}

/// What changes by key did, or would do.
fn changes(report: &Report) -> String {
    format!(
        "{} inserted, {} updated, {} deleted, {} unchanged",
        HumanCount(report.inserted_rows),
        HumanCount(report.updated_rows),
        HumanCount(report.deleted_rows),
        HumanCount(report.skipped_rows)
    )
}

pub(super) fn loaded(report: &Report) -> String {
    let table = &report.table;
    let mut asides = asides(report);
    if report.is_by_key {
        asides = format!("; {}{asides}", changes(report));
    }

    if is_repeat(report) {
        let skipped = rows(report.skipped_rows);
        return format!("nothing to load: {skipped} already loaded into {table}{asides}");
    }

    let loaded = rows(report.loaded_rows);
    let batches = batches(report.batches);
    let seconds = report.elapsed.as_secs_f64();
    format!("loaded {loaded} into {table} in {batches}, {seconds:.2} s{asides}")
}

pub(super) fn checked(report: &Report) -> String {
    if report.is_by_key {
        return format!(
            "checked: a load would leave {} with {}{}; nothing was written",
            report.table,
            changes(report),
            asides(report)
        );
    }

    format!(
        "checked: {} can go into {}{}; nothing was written",
        rows(report.accepted_rows()),
        report.table,
        asides(report)
    )
}

pub(super) fn verified(report: &Report) -> String {
    format!(
        "verified: {} of the input in {}{}",
        rows(report.accepted_rows()),
        report.table,
        asides(report)
    )
}

/// Prints the refused rows, notes and warnings: all that comes before the last line.
pub(super) fn say_details(console: &Console, report: &Report) {
    for reject in &report.rejects {
        console.say(&reject.to_string());
    }
    if report.rejected_rows > 1 {
        say_rejects_by_column(console, report);
    }

    for note in &report.notes {
        // A guess changes values, so even `--quiet` shows it.
        let line = format!("note: {note}");
        if report.guesses.contains(note) {
            console.say(&line);
        } else {
            console.inform(&line);
        }
    }

    if report.surplus_rows > 0 {
        console.say(&format!(
            "WARNING: {} holds {} of the input's more often than the input does",
            report.table,
            rows(report.surplus_rows)
        ));
    }
    for warning in report.warnings.iter().take(MAX_WARNINGS) {
        console.say(&format!("WARNING: {warning}"));
    }
}

fn say_rejects_by_column(console: &Console, report: &Report) {
    let unlisted = report.rejected_rows - report.rejects.len() as u64;
    if unlisted > 0 {
        let unlisted = HumanCount(unlisted);
        console.say(&format!(
            "refused rows by column ({unlisted} not listed above):"
        ));
    } else {
        console.say("refused rows by column:");
    }

    for (column, (number, first)) in &report.rejects_by_column {
        let column = match column {
            Some(name) => format!("`{name}`"),
            None => "the row as a whole".to_owned(),
        };
        let without_remedy = first.reason.split(';').next().unwrap_or_default();

        console.say(&format!(
            "  {column}: {}, first on line {}: {without_remedy}",
            rows(*number),
            first.line
        ));
    }
}

/// Prints how many rows a failed load has left in the table, if any.
pub(super) fn say_committed_before_stop(console: &Console, report: &Report) {
    if report.loaded_rows > 0 {
        console.say(&format!(
            "{} committed to {} before the stop",
            rows(report.loaded_rows),
            report.table
        ));
    }
}

/// `outcome` is the summary line, or the error.
pub(super) fn as_json(reports: &[Report], outcome: Result<&str, &str>) -> Value {
    let status = if outcome.is_err() {
        "Fail"
    } else if !reports.is_empty() && reports.iter().all(is_repeat) {
        "Label Already Exists"
    } else {
        "Success"
    };
    let (Ok(message) | Err(message)) = outcome;

    let sum = |part: fn(&Report) -> u64| reports.iter().map(part).sum::<u64>();
    let mut result = json!({
        "Label": reports.first().map_or("", |report| &report.label),
        "Status": status,
        "Message": message,
        "NumberTotalRows": sum(|report| report.total_rows),
        "NumberLoadedRows": sum(|report| report.loaded_rows),
        "NumberFilteredRows": sum(|report| report.rejected_rows),
        "NumberUnselectedRows": sum(|report| report.unselected_rows),
        "NumberSkippedRows": sum(|report| report.skipped_rows),
        "NumberNullMarkers": sum(|report| report.null_markers),
        "LoadBytes": sum(|report| report.bytes),
        "LoadTimeMs": sum(|report| u64::try_from(report.elapsed.as_millis()).unwrap_or(u64::MAX)),
        "Batches": sum(|report| report.batches),
    });

    if reports.iter().any(|report| report.is_by_key) {
        result["NumberInsertedRows"] = sum(|report| report.inserted_rows).into();
        result["NumberUpdatedRows"] = sum(|report| report.updated_rows).into();
        result["NumberDeletedRows"] = sum(|report| report.deleted_rows).into();
    }
    if reports.iter().any(|report| report.is_verified) {
        result["NumberMissingRows"] = sum(|report| report.missing_rows).into();
        result["NumberSurplusRows"] = sum(|report| report.surplus_rows).into();
    }
    result
}
