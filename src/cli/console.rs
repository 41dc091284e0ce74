//! Standard error: a progress bar on a terminal, plain lines elsewhere.

use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use rowferry::Event;

use super::flags::Output;

/// The least time between two lines of progress, and between two that tell of waiting.
const LINE_EVERY: Duration = Duration::from_secs(5);
const BAR: &str = "{prefix:9} {wide_bar} {bytes:>10} {msg:>17} {eta:>3} left";
const SPINNER: &str = "{prefix:9} {spinner} {msg}";

/// How far a stage has come.
#[derive(Clone, Copy)]
struct Progress {
    rows: u64,
    bytes: u64,
    /// Zero if the total is not known.
    total_bytes: u64,
}

impl Progress {
    fn of_rows(rows: u64) -> Self {
        Self::of_bytes(rows, 0, 0)
    }

    fn of_bytes(rows: u64, bytes: u64, total_bytes: u64) -> Self {
        Self {
            rows,
            bytes,
            total_bytes,
        }
    }

    fn line(self, stage: &str, rate: &HumanCount) -> String {
        let share = match (100 * self.bytes).checked_div(self.total_bytes) {
            Some(percent) => format!(" ({}%)", percent.min(100)),
            None => String::new(),
        };
        format!(
            "{stage}: {} rows{share}, {rate} rows/s",
            HumanCount(self.rows)
        )
    }
}

struct State {
    bar: Option<ProgressBar>,
    stage: &'static str,
    stage_began: Instant,
    last_line: Instant,
    last_wait: Option<Instant>,
}

impl State {
    fn clear_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    fn begin_stage(&mut self, stage: &'static str, total_bytes: u64) {
        self.stage = stage;
        self.stage_began = Instant::now();

        self.clear_bar();
        self.bar = new_bar(stage, total_bytes);
    }

    fn rows_per_second(&self, rows: u64) -> HumanCount {
        let elapsed = self.stage_began.elapsed();
        let milliseconds = u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX);
        HumanCount(rows * 1000 / milliseconds.max(1))
    }
}

/// `None` if standard error cannot show a bar.
fn new_bar(stage: &'static str, total_bytes: u64) -> Option<ProgressBar> {
    if !io::stderr().is_terminal() {
        return None;
    }

    let template = if total_bytes == 0 { SPINNER } else { BAR };
    let style = ProgressStyle::with_template(template).ok()?;
    let bar = ProgressBar::new(total_bytes)
        .with_style(style)
        .with_prefix(stage);
    (!bar.is_hidden()).then_some(bar)
}

pub(super) struct Console {
    pub(super) output: Output,
    state: Mutex<State>,
}

impl Console {
    pub(super) fn new(output: Output) -> Self {
        let now = Instant::now();
        Self {
            output,
            state: Mutex::new(State {
                bar: None,
                stage: "",
                stage_began: now,
                last_line: now,
                last_wait: None,
            }),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Prints a line, even under `--quiet`.
    pub(super) fn say(&self, text: &str) {
        let line = escape_controls(text) + "\n";

        // A closed standard error is no reason to stop a load.
        let write = || _ = io::stderr().write_all(line.as_bytes());
        match &self.state().bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Prints a line that `--quiet` leaves out.
    pub(super) fn inform(&self, text: &str) {
        if !self.output.quiet {
            self.say(text);
        }
    }

    pub(super) fn end_progress(&self) {
        self.state().clear_bar();
    }

    pub(super) fn show(&self, event: Event<'_>) {
        if self.output.quiet && !matches!(event, Event::Warning(_)) {
            return;
        }

        match event {
            Event::Warning(warning) => self.say(&format!("WARNING: {warning}")),
            Event::Fetching { rows } => self.advance("fetching", Progress::of_rows(rows)),
            Event::Comparing { rows } => self.advance("comparing", Progress::of_rows(rows)),
            Event::Checking {
                rows,
                bytes,
                total_bytes,
            } => {
                self.advance("checking", Progress::of_bytes(rows, bytes, total_bytes));
            }
            Event::Sending {
                rows,
                bytes,
                total_bytes,
            } => {
                self.advance("loading", Progress::of_bytes(rows, bytes, total_bytes));
            }
            Event::Committed { label, place } if self.output.verbose => {
                self.say(&format!("committed {place} as {label}"));
            }
            Event::Differs {
                action,
                key,
                columns,
            } if self.output.verbose => {
                let separator = if columns.is_empty() { "" } else { ": " };
                self.say(&format!("would {action} {key}{separator}{columns}"));
            }
            Event::Waiting(reason) => self.tell_of_waiting(reason),
            _ => {}
        }
    }

    fn tell_of_waiting(&self, reason: &str) {
        let last_wait = self.state().last_wait;
        let is_due = last_wait.is_none_or(|last| last.elapsed() >= LINE_EVERY);

        if is_due || self.output.verbose {
            self.state().last_wait = Some(Instant::now());
            self.say(&format!("waiting: {reason}"));
        }
    }

    fn advance(&self, stage: &'static str, progress: Progress) {
        let mut state = self.state();
        if state.stage != stage {
            state.begin_stage(stage, progress.total_bytes);
        }
        let rate = state.rows_per_second(progress.rows);

        if let Some(bar) = &state.bar {
            bar.update(|shown| {
                shown.set_len(progress.total_bytes);
                shown.set_pos(progress.bytes);
            });
            bar.set_message(format!("{rate} rows/s"));
        } else if state.last_line.elapsed() >= LINE_EVERY {
            state.last_line = Instant::now();

            // `say` takes the same lock.
            drop(state);
            self.say(&progress.line(stage, &rate));
        }
    }
}

/// Names and values come from files and servers, which must not be able to steer the terminal.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if c.is_control() && c != '\n' {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Writes to standard output. A reader that has gone, as `head` does, is no failure.
pub(super) fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}
