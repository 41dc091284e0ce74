//! One result, rendered as text for people and as JSON with Stream Load's names.

use indicatif::HumanCount;
use rowferry::{LoadStatus, Report};
use serde_json::{Value, json};

use super::console::Console;

fn count(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", HumanCount(number), if number == 1 { one } else { many })
}

fn rows(number: u64) -> String {
    count(number, "row", "rows")
}

fn is_repeat(report: &Report) -> bool {
    report.batches == 0 && report.skipped_rows > 0
}

fn asides(report: &Report) -> String {
    let skipped = if is_repeat(report) { 0 } else { report.skipped_rows };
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

pub(super) fn loaded(report: &Report) -> String {
    let Report { table, .. } = report;
    match is_repeat(report) {
        true => format!(
            "nothing to load: {} already loaded into {table}{}",
            rows(report.skipped_rows),
            asides(report)
        ),
        false => {
            let (batches, seconds) =
                (count(report.batches, "batch", "batches"), report.elapsed.as_secs_f64());
            format!(
                "loaded {} into {table} in {batches}, {seconds:.2} s{}",
                rows(report.loaded_rows),
                asides(report)
            )
        }
    }
}

pub(super) fn checked(report: &Report) -> String {
    format!(
        "checked: {} can go into {}{}; nothing was written",
        rows(report.accepted_rows()),
        report.table,
        asides(report)
    )
}

/// The refused rows, notes and warnings: all that comes before the last line.
pub(super) fn details(console: &Console, report: &Report, succeeded: bool) {
    if !report.rejects.is_empty() {
        report.rejects.iter().for_each(|reject| console.say(&reject.to_string()));
    }
    if report.rejected_rows > 1 {
        let unlisted = report.rejected_rows - report.rejects.len() as u64;
        console.say(&format!(
            "refused rows by column{}:",
            if unlisted > 0 {
                format!(" ({} not listed above)", HumanCount(unlisted))
            } else {
                String::new()
            }
        ));
        for (column, (number, first)) in &report.rejects_by_column {
            let column =
                column.as_ref().map_or("the row as a whole".to_owned(), |name| format!("`{name}`"));
            console.say(&format!(
                "  {column}: {}, first on line {}: {}",
                rows(*number),
                first.line,
                first.reason.split(';').next().unwrap_or_default()
            ));
        }
    }
    report.notes.iter().for_each(|note| console.inform(&format!("note: {note}")));
    if succeeded {
        report
            .warnings
            .iter()
            .take(20)
            .for_each(|warning| console.say(&format!("WARNING: {warning}")));
    } else if report.loaded_rows > 0 {
        console.say(&format!(
            "{} committed to {} before the stop",
            rows(report.loaded_rows),
            report.table
        ));
    }
}

/// `outcome` is the summary line, or the error.
pub(super) fn as_json(reports: &[Report], outcome: Result<&str, &str>) -> Value {
    let sum = |part: fn(&Report) -> u64| reports.iter().map(part).sum::<u64>();
    json!({
        "Label": reports.first().map_or("", |report| &report.label),
        "Status": match outcome {
            Err(_) => "Fail",
            Ok(_) if !reports.is_empty() && reports.iter().all(is_repeat) => "Label Already Exists",
            Ok(_) => "Success",
        },
        "Message": outcome.unwrap_or_else(|error| error),
        "NumberTotalRows": sum(|report| report.total_rows),
        "NumberLoadedRows": sum(|report| report.loaded_rows),
        "NumberFilteredRows": sum(|report| report.rejected_rows),
        "NumberUnselectedRows": sum(|report| report.unselected_rows),
        "NumberSkippedRows": sum(|report| report.skipped_rows),
        "LoadBytes": sum(|report| report.bytes),
        "LoadTimeMs": sum(|report| u64::try_from(report.elapsed.as_millis()).unwrap_or(u64::MAX)),
        "Batches": sum(|report| report.batches),
    })
}

fn state(load: &LoadStatus) -> String {
    let mut state = if load.finished { "finished" } else { "unfinished" }.to_owned();
    for (number, what) in
        [(load.in_doubt.len() as u64, "in doubt"), (load.short_batches, "stored short")]
    {
        if number > 0 {
            state += &format!(", {} {what}", count(number, "batch", "batches"));
        }
    }
    state
}

pub(super) fn status_text(table: &str, loads: &[LoadStatus]) -> String {
    if loads.is_empty() {
        return format!("no loads of {table} are known\n");
    }
    let width = loads.iter().map(|load| load.name.escape_debug().count()).max().unwrap_or(0).max(4);
    let mut text = format!(
        "{:width$}  {:20}  {:>11}  {:>7}  STATE\n",
        "NAME", "GENERATION", "ROWS", "BATCHES"
    );
    for load in loads {
        let began = jiff::Timestamp::from_millisecond(load.generation.cast_signed())
            .ok()
            .filter(|_| load.generation > 0);
        let generation = began.map_or("first".to_owned(), |began| format!("{began:.0}"));
        let (name, rows) =
            (load.name.escape_debug().to_string(), HumanCount(load.rows).to_string());
        text += &format!(
            "{name:width$}  {generation:20}  {rows:>11}  {:>7}  {}\n",
            load.batches,
            state(load)
        );
        text.extend(load.in_doubt.iter().map(|label| format!("  in doubt: {label}\n")));
    }
    text
}

pub(super) fn status_json(loads: &[LoadStatus]) -> Value {
    let each = |load: &LoadStatus| {
        json!({
            "Label": load.name, "Generation": load.generation, "Rows": load.rows, "Batches": load.batches,
            "Finished": load.finished, "InDoubt": load.in_doubt, "ShortBatches": load.short_batches,
        })
    };
    json!({ "Status": "Success", "Loads": loads.iter().map(each).collect::<Vec<_>>() })
}
