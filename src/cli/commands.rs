//! What each command does: it makes the library's options, calls the library, and prints the result.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use rowferry::{Consent, Error, Notice, Options, Query, Report, Tables, Verdict};
use serde_json::{Value, json};

use super::args::{self, Command, CopyArgs, DdlArgs, RunArgs, SeedArgs};
use super::console::{Console, print};
use super::failure::Unhealthy;
use super::flags::{Common, Files, LoadArgs, Reruns};
use super::inputs::{self, TableInputs};
use super::link::Link;
use super::{FAULT_FOUND, OTHER_FAILURE, diagnosis, job, login, options, status, summary, values};

pub(super) fn execute(command: Command, console: &Arc<Console>) -> Result<()> {
    match command {
        Command::Load { files, load: args } => load(&files, &args, console),
        Command::Verify {
            files,
            rows,
            changes,
            common,
        } => {
            let options = options::of_rows(&rows, &changes)?;
            verify(&files, &options, &common, console)
        }
        Command::Check {
            files,
            print_sql,
            load,
        } => {
            let mut stdout = io::stdout();
            let sql_out = print_sql.then_some(&mut stdout as &mut (dyn Write + Send));
            check(&files, &load, sql_out, console)
        }
        Command::Copy(args) => copy(args, console),
        Command::Run(args) => run_job(args, console),
        Command::Seed(args) => seed(args, console),
        Command::Status { table, common } => show_status(table.as_deref(), &common, console),
        Command::Ddl(args) => ddl(args, console),
        Command::Doctor { common } => doctor(&common, console),
        Command::Completions { shell } => completions(shell),
    }
}

fn load(files: &Files, args: &LoadArgs, console: &Arc<Console>) -> Result<()> {
    let options = options::of_load(args, None)?;
    let link = Link::open(&args.common, None, console)?;
    let TableInputs { table, inputs } = inputs::open_all(files)?;

    let report = link.guarded()?.load(table, &inputs, &options)?;
    conclude(console, &[report], summary::loaded)
}

fn verify(files: &Files, options: &Options, common: &Common, console: &Arc<Console>) -> Result<()> {
    let link = Link::open(common, None, console)?;
    let TableInputs { table, inputs } = inputs::open_all(files)?;

    let report = link.guarded()?.verify(table, &inputs, options)?;
    conclude(console, &[report], summary::verified)
}

/// `sql_out` gets the statements of a first load.
fn check(
    files: &Files,
    args: &LoadArgs,
    sql_out: Option<&mut (dyn Write + Send)>,
    console: &Arc<Console>,
) -> Result<()> {
    let options = options::of_load(args, None)?;
    let link = Link::open(&args.common, None, console)?;
    let TableInputs { table, inputs } = inputs::open_all(files)?;

    let prints_sql = sql_out.is_some();
    match link.guarded()?.check(table, &inputs, &options, sql_out) {
        Ok(report) => conclude(console, &[report], summary::checked),
        // The reader of the statements may leave early, as `head` does.
        Err(failure) if prints_sql && is_broken_pipe(&failure.error) => Ok(()),
        Err(failure) => Err(failure.into()),
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if cause.kind() == ErrorKind::BrokenPipe)
}

fn copy(args: CopyArgs, console: &Arc<Console>) -> Result<()> {
    let options = options::of_load(&args.load, args.query.as_deref())?;
    let link = Link::open(&args.load.common, None, console)?;
    let password = login::source_password(&args.from);

    let (Some(sql), Some(table)) = (args.query, args.table) else {
        let mut tables = Tables::new(args.from, values::names(args.tables));
        tables.password = password;
        tables.since = args.since;

        let reports = link.guarded()?.copy_tables(&tables, &options)?;
        return conclude_tables(console, reports);
    };

    let mut query = Query::new(args.from, sql);
    query.password = password;
    query.params = args.load.writing.params;
    query.round = options.round;

    let table = table.as_str();
    let report = match args.since {
        Some(column) => link
            .guarded()?
            .copy_since(table, &query, &column, &options)?,
        None => {
            let rows = link.loader.fetch(&query)?;
            link.guarded()?.load(table, &[rows], &options)?
        }
    };
    conclude(console, &[report], summary::loaded)
}

fn run_job(args: RunArgs, console: &Arc<Console>) -> Result<()> {
    let job = job::read(&args.job)?;

    let mut options = job.options;
    options.encoding = args.encoding;
    options = options::with_values(options, &args.values);
    options = options::with_sending(options, &args.sending, &args.common);
    options = options::with_reruns(options, &args.reruns);

    let inputs = inputs::open(&job.file)?;
    let link = Link::open(&args.common, Some(job.connection), console)?;
    job.changes
        .ask_for(&mut options, &link.loader, &job.table, &job.file)?;

    let report = link.guarded()?.load(job.table, &inputs, &options)?;
    conclude(console, &[report], summary::loaded)
}

fn seed(args: SeedArgs, console: &Arc<Console>) -> Result<()> {
    let reruns = Reruns {
        only_missing: args.only_missing,
        no_compare: args.no_compare,
        ..Reruns::default()
    };
    let mut options = options::of_reading(&args.reading, &args.values)?;
    options.create = args.create;
    options = options::with_sending(options, &args.sending, &args.common);
    options = options::with_reruns(options, &reruns);

    let consent = if args.yes {
        Consent::Given
    } else {
        Consent::DisposableOnly
    };

    let link = Link::open(&args.common, None, console)?;
    let reports = link.guarded()?.seed(args.folder, consent, &options)?;
    conclude_tables(console, reports)
}

fn show_status(table: Option<&str>, common: &Common, console: &Arc<Console>) -> Result<()> {
    let link = Link::open(common, None, console)?;
    let state_dir = common.state_dir.as_deref();

    let loads = match table {
        Some(table) => link.loader.status(table, state_dir)?,
        None => link.loader.status_of_all(state_dir)?,
    };

    if common.output.json {
        show_json(&status::as_json(&loads))
    } else {
        show(&status::as_text(table, &loads))
    }
}

fn ddl(args: DdlArgs, console: &Arc<Console>) -> Result<()> {
    let options = Options {
        key: values::names(args.key),
        types: args.types,
        exact_names: args.exact_names,
        columns: args.columns,
        ..options::of_reading(&args.reading, &args.values)?
    };
    let TableInputs { table, inputs } = inputs::open_all(&args.files)?;

    let ddl = match args.dialect {
        Some(dialect) => rowferry::ddl(dialect, table, &inputs, &options)?,
        None => {
            let link = Link::open(&args.common, None, console)
                .context("without a server, pass --dialect")?;
            link.loader.ddl(table, &inputs, &options)?
        }
    };
    console.end_progress();

    if args.common.output.json {
        show_json(&json!({ "Status": "Success", "Ddl": ddl }))
    } else {
        show(&format!("{ddl};\n"))
    }
}

fn doctor(common: &Common, console: &Arc<Console>) -> Result<()> {
    let diagnosis = Link::open(common, None, console)?.guarded()?.doctor()?;
    console.end_progress();

    if common.output.json {
        show_json(&diagnosis::as_json(&diagnosis))?;
    } else {
        show(&diagnosis::as_text(&diagnosis))?;
    }
    if diagnosis.is_sound() {
        return Ok(());
    }

    // If no check has failed, none could be made, because the server has denied the work.
    let status = if diagnosis.count(Verdict::Fails) > 0 {
        FAULT_FOUND
    } else {
        OTHER_FAILURE
    };
    Err(Unhealthy { status }.into())
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut args::command(), "rowferry", &mut script);
    show(&String::from_utf8_lossy(&script))
}

/// Prints the reports of a command that has succeeded. `last_line` sums one of them up.
fn conclude(console: &Console, reports: &[Report], last_line: fn(&Report) -> String) -> Result<()> {
    console.end_progress();
    for report in reports {
        summary::say_details(console, report);
        console.inform(&last_line(report));
    }

    if console.output.json {
        let lines: Vec<String> = reports.iter().map(last_line).collect();
        show_json(&summary::as_json(reports, Ok(&lines.join("\n"))))?;
    }
    Ok(())
}

/// As `conclude`, for a command over many tables, which prints little more than a line for each.
fn conclude_tables(console: &Console, mut reports: Vec<Report>) -> Result<()> {
    if !console.output.verbose {
        for report in &mut reports {
            drop_minor_notices(report);
        }
    }
    conclude(console, &reports, summary::loaded)
}

fn drop_minor_notices(report: &mut Report) {
    for notice in &report.notices {
        match notice {
            Notice::Detail(text) => report.notes.retain(|note| note != text),
            // An input with no rows is how the user asks for an empty table.
            Notice::EmptyInput(text) => report.warnings.retain(|warning| warning != text),
            _ => {}
        }
    }
}

fn show(text: &str) -> Result<()> {
    print(text).context("cannot write the result")
}

fn show_json(result: &Value) -> Result<()> {
    show(&format!("{result}\n"))
}
