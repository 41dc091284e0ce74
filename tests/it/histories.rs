//! Random histories of one table on a simulated frontend, through the real binary.
//!
//! Commands load, clear and truncate. They are killed at any statement, statements are slow to run
//! or to publish, and the next command starts at once. Views go stale, and the journal gets lost.
//! The judge knows only the promises.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use crate::stale_reads::{account_under_policy, add_stale_view, true_rows};
use crate::support::db::Db;
use crate::support::frontend::{Fault, Personality};
use crate::support::run::Outcome;
use crate::support::seeds::live_histories;

const DAYS: u32 = 3;
const FILES: usize = 3;
const COMMANDS: usize = 6;
/// Histories mostly wait, so many run at once.
const THREADS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Model {
    Duplicate,
    Keyed,
    Summed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Load,
    Truncate,
    /// Replaces the rows of one day.
    Clear(u32),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    day: u32,
    id: u32,
    version: u32,
}

impl Row {
    /// The last cell is 1 for a row that is there once, also in a table of sums.
    fn line(&self) -> String {
        format!("{}|{}|{}|1", self.day, self.id, self.version)
    }
}

#[derive(Clone, Debug)]
struct Command {
    file: usize,
    action: Action,
    options: String,
}

/// How often each thing has happened, to show that the histories are worth running.
#[derive(Debug, Default)]
struct Tally {
    passed: AtomicU64,
    replaced: AtomicU64,
    stopped: AtomicU64,
    killed: AtomicU64,
}

/// What the frontend does to the statements of one run.
struct Troubles {
    rng: Rng,
    /// How many more statements that write may arrive before the client is killed.
    life: Option<usize>,
    is_dead: bool,
}

impl Troubles {
    fn next(&mut self, is_overwrite_possible: bool) -> Option<Fault> {
        let is_last = self.life == Some(0);
        self.is_dead |= is_last;
        self.life = self.life.and_then(|life| life.checked_sub(1));
        if !is_last && self.rng.u8(..4) > 0 {
            return None;
        }

        // The statement that a killed client leaves behind outlasts a whole rerun.
        let delay = Duration::from_millis(self.rng.u64(if is_last { 100..700 } else { 5..120 }));
        Some(match self.rng.u8(..9) {
            0..=2 => Fault::Slow(delay),
            3..=5 => Fault::SlowPublish(delay),
            6 => Fault::SlowParse(delay),
            7 if is_overwrite_possible => Fault::SlowPartitions(delay),
            7 => Fault::ErrorAfterCommit("something went wrong".into()),
            _ => Fault::Abort(delay, "a backend was lost".into()),
        })
    }
}

struct History<'a> {
    db: Db,
    url: String,
    model: Model,
    rng: Rng,
    tally: &'a Tally,
    files: Vec<Vec<Row>>,
    last_number: u32,
    has_view: bool,
    /// The rows that had status 0, and that no command since was allowed to remove.
    promised: BTreeSet<Row>,
}

impl<'a> History<'a> {
    fn start(personality: Personality, seed: u64, tally: &'a Tally) -> Self {
        let (db, mut rng) = (Db::simulate(personality), Rng::with_seed(seed));
        let model = rng
            .choice([Model::Duplicate, Model::Keyed, Model::Summed])
            .unwrap();
        let plain = "day INT NOT NULL, id INT NOT NULL, version INT, n BIGINT DEFAULT \"1\"";
        let summed = "day INT, id INT, version INT REPLACE, n BIGINT SUM DEFAULT \"1\"";
        let key = if personality.is_doris() {
            "UNIQUE"
        } else {
            "PRIMARY"
        };
        match model {
            Model::Duplicate => db.create_as("t", plain, "DUPLICATE KEY(day)"),
            Model::Keyed => db.create_as("t", plain, &format!("{key} KEY(day, id)")),
            Model::Summed => db.create_as("t", summed, "AGGREGATE KEY(day, id)"),
        }

        let url = match rng.u8(..8) {
            0 => account_under_policy(&db, rng.choice(["id > 4", "id > 1000"]).unwrap()),
            _ => db.url.clone(),
        };
        let (files, promised) = (vec![Vec::new(); FILES], BTreeSet::new());
        let mut history = Self {
            db,
            url,
            model,
            rng,
            tally,
            files,
            last_number: 0,
            has_view: false,
            promised,
        };
        for file in 0..FILES {
            history.grow(file, 3);
        }
        history
    }

    fn number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// Each file is mostly of one day, and may have late rows of others.
    fn grow(&mut self, file: usize, rows: usize) {
        for _ in 0..rows {
            let is_late = self.rng.u8(..6) == 0;
            let day = if is_late {
                self.rng.u32(..DAYS)
            } else {
                u32::try_from(file).unwrap()
            };
            let row = Row {
                day,
                id: self.number(),
                version: 0,
            };
            self.files[file].push(row);
        }
    }

    fn change_something(&mut self) {
        let file = self.rng.usize(..FILES);
        match self.rng.u8(..12) {
            0 | 1 => self.grow(file, 2),
            2..=4 => {
                let row = self.rng.usize(..self.files[file].len());
                self.files[file][row].version = self.number();
            }
            5 | 6 if !self.has_view => {
                add_stale_view(&self.db, "day, id, version, n");
                self.has_view = true;
            }
            7 => self.db.lose_journal(),
            _ => {}
        }
    }

    fn new_command(&mut self) -> Command {
        let file = self.rng.usize(..FILES);
        let action = match self.rng.u8(..8) {
            0..=2 => Action::Load,
            3 | 4 => Action::Truncate,
            5 => Action::Clear(self.rng.u32(..DAYS)),
            _ => Action::Clear(u32::try_from(file).unwrap()),
        };

        let mut options = format!("--batch-rows {}", self.rng.choice([2, 100]).unwrap());
        match action {
            Action::Load if self.rng.u8(..4) == 0 => options += " --atomic",
            Action::Load => {}
            Action::Truncate => options += " --truncate",
            // A comment keeps rowferry from telling the range beforehand.
            Action::Clear(day) => {
                let comment = if self.rng.u8(..4) == 0 {
                    "/* by hand */"
                } else {
                    ""
                };
                options += &format!(" --clear 'DELETE FROM t {comment} WHERE day = {day}'");
            }
        }
        if action != Action::Load && self.rng.u8(..3) == 0 {
            options += " --no-atomic";
        }
        Command {
            file,
            action,
            options,
        }
    }

    /// Returns the status, or `None` if the run was killed.
    fn run(&mut self, command: &Command, life: Option<usize>) -> Option<i32> {
        let troubles = Troubles {
            rng: self.rng.fork(),
            life,
            is_dead: false,
        };
        let troubles = Arc::new(Mutex::new(troubles));
        let (for_inserts, for_changes) = (Arc::clone(&troubles), Arc::clone(&troubles));
        let overwrites = command.action == Action::Truncate;
        self.db
            .frontend()
            .script(move |_, _| for_inserts.lock().unwrap().next(overwrites));
        self.db
            .frontend()
            .script_changes(move |_, _| for_changes.lock().unwrap().next(false));

        let name = format!("{}.csv", command.file);
        let rows = self.files[command.file].iter();
        let lines: String = rows
            .map(|it| format!("{},{},{}\n", it.day, it.id, it.version))
            .collect();
        self.db.write(&name, format!("day,id,version\n{lines}"));
        let line = format!(
            "load {name} -t t {} --timeout 2 --url {}",
            command.options, self.url
        );

        let mut child = self.db.command(&line).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if troubles.lock().unwrap().is_dead {
                child.kill().unwrap();
            }
            sleep(Duration::from_millis(2));
        }
        let outcome = Outcome::after(child);
        println!("{line}\n{lines}{:?} {}", outcome.status, outcome.stderr);
        outcome.status
    }

    /// From its start, a command may remove these rows.
    fn release(&mut self, command: &Command) {
        let input = &self.files[command.file];
        let has_key = |row: &Row| input.iter().any(|it| it.id == row.id);
        self.promised.retain(|row| match command.action {
            Action::Truncate => false,
            Action::Clear(day) if row.day == day => false,
            _ => self.model == Model::Duplicate || !has_key(row),
        });
    }

    fn quiet_rows(&self) -> Vec<String> {
        self.db.settle();
        self.db.frontend().state().publish_all();
        true_rows(&self.db)
    }

    fn check_no_row_is_lost_or_doubled(&self, table: &[String]) {
        let is_doubled = table.windows(2).any(|pair| pair[0] == pair[1])
            || table.iter().any(|line| !line.ends_with("|1"));
        assert!(!is_doubled, "a row is there twice: {table:?}");
        for row in &self.promised {
            assert!(table.contains(&row.line()), "{row:?} is lost: {table:?}");
        }
    }

    fn judge_success(&mut self, command: &Command) {
        let table = true_rows(&self.db);
        let input = self.files[command.file].clone();
        self.promised.extend(input.iter().cloned());
        self.check_no_row_is_lost_or_doubled(&table);

        for line in &table {
            let is_replaced = match command.action {
                Action::Load => false,
                Action::Truncate => true,
                Action::Clear(day) => line.starts_with(&format!("{day}|")),
            };
            // A DELETE cannot remove the rows that a policy hides from its account.
            let may_be_spared = self.url != self.db.url && command.action != Action::Truncate;
            let is_input = input.iter().any(|row| row.line() == *line);
            assert!(
                !is_replaced || is_input || may_be_spared,
                "{line} is left: {table:?}"
            );
        }
        assert_eq!(self.quiet_rows(), table, "the table changed after status 0");
    }

    fn live(&mut self) {
        let mut unfinished: Option<Command> = None;
        for _ in 0..COMMANDS {
            self.change_something();
            let command = match unfinished.take() {
                Some(command) if self.rng.bool() => command,
                _ => self.new_command(),
            };
            let life = (self.rng.u8(..3) == 0).then(|| self.rng.usize(..4));

            self.release(&command);
            let status = self.run(&command, life);
            let counter = match status {
                Some(0) if command.action == Action::Load => &self.tally.passed,
                Some(0) => &self.tally.replaced,
                Some(3 | 4) => &self.tally.stopped,
                None => &self.tally.killed,
                Some(other) => panic!("status {other}"),
            };
            counter.fetch_add(1, Ordering::Relaxed);
            if status == Some(0) {
                self.judge_success(&command);
            } else {
                unfinished = Some(command);
            }
        }
        self.check_no_row_is_lost_or_doubled(&self.quiet_rows());
    }
}

fn run_histories(personality: Personality) {
    let tally = Tally::default();
    live_histories(60, THREADS, |seed| {
        History::start(personality, seed, &tally).live();
    });
    println!("{personality:?}: {tally:?}");

    // Stopping is always safe, so it must not be a way to pass.
    let [passed, replaced, stopped] =
        [tally.passed, tally.replaced, tally.stopped].map(AtomicU64::into_inner);
    assert!(passed + replaced >= 2 * stopped, "too many runs stopped");
}

#[test]
fn no_history_on_doris_ends_with_a_wrong_table() {
    run_histories(Personality::Doris);
}

#[test]
fn no_history_on_starrocks_ends_with_a_wrong_table() {
    run_histories(Personality::StarRocks);
}
