//! Random histories of changes by key, through the real binary and against a model in memory.
//!
//! Syncs, feeds, upserts and updates follow each other on one table, while another writer changes it
//! between them. Old pieces of the feed come again. Runs are killed or cut off, and then repeated.

mod accidents;
mod files;
mod model;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use fastrand::Rng;

use self::accidents::{Accident, Road, slow_down};
use self::files::{File, KEYS, SHOPS, random_row};
use self::model::{COLUMNS, Forecast, Mode, Record, Rules, Table, UNWELCOME, lines, table_of};
use crate::support::db::Db;
use crate::support::frontend::Personality;
use crate::support::run::Outcome;
use crate::support::seeds::live_histories;

const COMMANDS: usize = 7;
/// The feed's pieces are numbered from here, so that their order as text is soon the wrong one.
const FIRST_PIECE: usize = 8;

/// How often each thing has happened, to show that the histories are worth running.
type Tally = Mutex<BTreeMap<String, u64>>;

/// What a command does about records that have receipts.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Replay {
    Careful,
    Again,
    AssumeLoaded,
}

struct Command {
    rules: Rules,
    replay: Replay,
    /// The inputs and the options.
    arguments: String,
    /// The pieces of the feed that it reads.
    pieces: Range<usize>,
    records: Vec<Record>,
    /// Those of the records that have a receipt, and those that have none.
    old_records: Vec<Record>,
    new_records: Vec<Record>,
    /// Whether a run that fails must leave the table as it was.
    is_atomic: bool,
}

impl Command {
    /// The results that are right. Where both readings of a replay give one table, either may be taken.
    fn forecasts(&self, before: &Table, has_constraint: bool) -> Vec<Forecast> {
        let rules = Rules {
            has_constraint,
            ..self.rules
        };
        let mut of_all = rules.forecast(before, &self.records);

        // An old record applies again if a new one of its key is older still.
        let is_overtaken = |old: &Record| rules.has_older(before, old, &self.new_records);
        let (again, passed): (Vec<_>, Vec<_>) =
            self.old_records.iter().cloned().partition(is_overtaken);
        let mut of_new = rules.forecast(before, &[&again[..], &self.new_records].concat());

        // An old record is skipped, unless it is faulty in itself.
        let faulty = rules.count_faulty(&passed);
        of_new.refused += faulty;
        of_new.skipped += passed.len() - faulty;
        if of_new.refused > rules.max_rejects {
            of_new.stops.push(1);
        }

        match self.replay {
            Replay::Again => vec![of_all],
            Replay::AssumeLoaded => vec![of_new],
            Replay::Careful if of_all.table == of_new.table => vec![of_all, of_new],
            Replay::Careful => {
                of_all.stops.extend(of_new.stops);
                of_all.stops.push(4);
                vec![of_all]
            }
        }
    }
}

fn count(outcome: &Outcome, name: &str) -> usize {
    let number = outcome.json()[format!("Number{name}Rows")].as_u64();
    usize::try_from(number.expect(name)).unwrap()
}

fn counts(outcome: &Outcome) -> [usize; 5] {
    ["Inserted", "Updated", "Deleted", "Skipped", "Filtered"].map(|name| count(outcome, name))
}

/// Returns the forecast that has the status and the counts of this run.
#[track_caller]
fn judge(outcome: &Outcome, forecasts: &[Forecast]) -> Forecast {
    let has_come_true = |it: &&Forecast| {
        let wanted = [it.inserted, it.updated, it.deleted, it.skipped, it.refused];
        it.allows(outcome.status) && (outcome.status != Some(0) || counts(outcome) == wanted)
    };

    match forecasts.iter().find(has_come_true) {
        Some(forecast) => forecast.clone(),
        None => panic!("{} is none of {forecasts:?}", outcome.stdout),
    }
}

struct History<'a> {
    road: Road,
    db: Db,
    rng: Rng,
    tally: &'a Tally,
    table: Table,
    has_index: bool,
    is_feed_ordered: bool,
    feed: Vec<File>,
    /// All that has happened, which is shown if the history fails.
    log: String,
}

impl<'a> History<'a> {
    fn start(db: Db, seed: u64, tally: &'a Tally) -> Self {
        let mut rng = Rng::with_seed(seed);

        let key_type = rng.choice(["INT", "BIGINT", "VARCHAR(9)"]).unwrap();
        let mut columns = format!(
            "id {key_type} NOT NULL, shop VARCHAR(9), name VARCHAR(9) NOT NULL, city VARCHAR(9), n INT DEFAULT '7', version INT, own INT"
        );
        if !db.is_warehouse() {
            columns += &format!(", CHECK (n <> {UNWELCOME})");
        }

        let has_index = rng.u8(..4) > 0 || db.is_warehouse();
        if has_index {
            db.create_keyed("t", &columns);
        } else {
            db.create("t", &columns);
        }

        let mut history = Self {
            road: Road::to(&db),
            db,
            is_feed_ordered: rng.u8(..3) == 0,
            rng,
            tally,
            table: Table::new(),
            has_index,
            feed: Vec::new(),
            log: format!("seed {seed}: {columns}\n"),
        };
        let rows = history.rng.choice([0, 3, 30, 60]).unwrap();
        history.write_from_outside(rows);
        history
    }

    fn note(&self, event: String) {
        *self.tally.lock().unwrap().entry(event).or_default() += 1;
    }

    /// Replaces or deletes so many random rows, as another program would.
    fn write_from_outside(&mut self, rows: usize) {
        let mut written = Table::new();
        let mut ids = Vec::new();
        for _ in 0..rows {
            let id = self.rng.u32(..KEYS);
            ids.push(format!("'{id}'"));
            self.table.remove(&id);
            if self.rng.u8(..4) > 0 {
                written.insert(id, random_row(&mut self.rng));
            }
        }

        let mut session = self.db.session();
        if !ids.is_empty() {
            session.run(&format!("DELETE FROM t WHERE id IN ({})", ids.join(", ")));
        }
        if !written.is_empty() {
            let tuple = |line: &String| format!("('{}')", line.replace('|', "', '"));
            let tuples: Vec<String> = lines(&written).iter().map(tuple).collect();
            let tuples = tuples.join(", ").replace("'~'", "NULL");
            let columns = COLUMNS.join(", ");
            session.run(&format!("INSERT INTO t (id, {columns}) VALUES {tuples}"));
        }
        self.table.extend(written);
    }

    fn random_rules(&mut self) -> Rules {
        use Mode::{Feed, Sync, UpdateOnly, Upsert};

        let rng = &mut self.rng;
        let mode = rng.choice([Upsert, UpdateOnly, Sync, Sync, Feed, Feed, Feed, Feed]);
        let mode = mode.unwrap();

        Rules {
            mode,
            has_index: self.has_index,
            is_ordered: match mode {
                Feed => self.is_feed_ordered,
                _ => rng.u8(..4) == 0,
            },
            within: rng.choice(SHOPS).filter(|_| mode == Sync && rng.bool()),
            max_deletes: rng
                .choice([1, 3, 100])
                .filter(|_| matches!(mode, Sync | Feed) && rng.u8(..4) == 0),
            max_rejects: rng.choice([0, 1, 100, 100]).unwrap(),
            has_constraint: false,
        }
    }

    /// Adds to the feed or not, and picks the pieces that a command reads.
    fn advance_feed(&mut self, rules: &Rules) -> Range<usize> {
        let rng = &mut self.rng;
        let known = self.feed.len();

        let choice = if known == 0 { 0 } else { rng.u8(..8) };
        if choice < 5 {
            for _ in 0..rng.u8(1..3) {
                let number = FIRST_PIECE + self.feed.len();
                self.feed.push(File::piece(rng, number, &self.table, rules));
            }
        } else if choice == 5 {
            self.feed[known - 1].grow(rng, &self.table, rules);
        }

        let old = rng.usize(..self.feed.len());
        match choice {
            0..=2 => known..self.feed.len(),
            5 if rng.bool() => known - 1..known,
            6 => old..old + 1,
            _ => 0..self.feed.len(),
        }
    }

    fn options_for(&mut self, rules: &Rules, replay: Replay) -> String {
        let mut options = vec![match rules.mode {
            Mode::Upsert => "--on-duplicate update".to_owned(),
            Mode::UpdateOnly => "--update-only".to_owned(),
            Mode::Feed => "--delete-when \"op = 'D'\"".to_owned(),
            Mode::Sync => "--sync".to_owned(),
        }];

        options.push(format!("--max-rejects {}", rules.max_rejects));
        options.extend(rules.within.map(|it| format!("--within \"shop = '{it}'\"")));
        options.extend(rules.max_deletes.map(|it| format!("--max-deletes {it}")));

        let switches = [
            (rules.is_ordered, "--order-by version"),
            (!self.has_index, "--key id"),
            (replay == Replay::Again, "--again"),
            (replay == Replay::AssumeLoaded, "--assume-loaded"),
        ];
        for (is_on, switch) in switches {
            options.extend(is_on.then(|| switch.to_owned()));
        }
        options.join(" ")
    }

    fn new_command(&mut self) -> Command {
        let rules = self.random_rules();

        let mut pieces = 0..0;
        let mut replay = Replay::Careful;
        let files = if rules.mode == Mode::Feed {
            pieces = self.advance_feed(&rules);
            let replays = [replay, replay, Replay::Again, Replay::AssumeLoaded];
            replay = self.rng.choice(replays).unwrap();
            self.feed[pieces.clone()].to_vec()
        } else {
            vec![File::of_rows(&mut self.rng, &self.table, &rules)]
        };

        let names: Vec<&str> = files.iter().map(|file| file.name.as_str()).collect();
        let is_whole_feed = pieces.len() > 1 && pieces.len() == self.feed.len();
        let inputs = if is_whole_feed {
            "feed".to_owned()
        } else {
            names.join(" ")
        };

        let mut command = Command {
            rules,
            replay,
            arguments: format!("{inputs} -t t --json {}", self.options_for(&rules, replay)),
            pieces,
            records: Vec::new(),
            old_records: Vec::new(),
            new_records: Vec::new(),
            is_atomic: rules.mode != Mode::Upsert && !self.db.is_warehouse(),
        };
        for file in &files {
            let text = file.text();
            self.db.write(&file.name, &text);
            self.log += &format!("{}, of which {} applied:\n{text}", file.name, file.applied);

            let (old, new) = file.records.split_at(file.applied);
            command.records.extend_from_slice(&file.records);
            command.old_records.extend_from_slice(old);
            command.new_records.extend_from_slice(new);
        }
        command
    }

    fn run(&mut self, line: &str, accident: Option<Accident>) -> Outcome {
        let outcome = self.road.run(&self.db, line, accident);
        self.log += &format!(
            "$ {line}\n{accident:?} -> {:?}\n{}",
            outcome.status, outcome.stderr
        );
        outcome
    }

    /// After a run that has not finished, each key is as it was or as it is meant to be.
    #[track_caller]
    fn judge_unfinished(&self, command: &Command, meant: &Table) {
        let found = table_of(&self.db.rows("t"));
        if command.is_atomic {
            assert!(
                found == self.table || found == *meant,
                "{:?}",
                lines(&found)
            );
        }

        for id in 0..KEYS {
            let row = found.get(&id);
            let is_known = row == self.table.get(&id) || row == meant.get(&id);
            assert!(is_known, "key {id} is in no known state: {row:?}");
        }
    }

    /// Loads to the end: a run that is killed, or that has lost the server, is repeated.
    fn load(&mut self, command: &Command, checked: &Outcome) -> Forecast {
        let forecasts = command.forecasts(&self.table, !self.db.is_warehouse());
        let line = format!(
            "load {} --batch-rows {} --send {}",
            command.arguments,
            self.rng.choice([2, 100]).unwrap(),
            self.rng.choice(["auto", "values", "bulk"]).unwrap(),
        );

        let accident = (self.rng.u8(..3) == 0).then(|| Accident::random(&mut self.rng));
        let outcome = self.run(&line, accident);
        if accident.is_none() || !matches!(outcome.status, None | Some(3)) {
            let forecast = judge(&outcome, &forecasts);
            if outcome.status == Some(0) {
                let accounted = ["Loaded", "Skipped", "Filtered"].map(|it| count(&outcome, it));
                assert_eq!(accounted.iter().sum::<usize>(), command.records.len());

                // Only the server knows what its CHECK refuses.
                if count(checked, "Filtered") == forecast.refused {
                    assert_eq!(counts(checked), counts(&outcome), "check has other counts");
                }
            }
            return forecast;
        }

        self.note("interrupted".into());
        self.judge_unfinished(command, &forecasts[0].table);

        let status = self.run(&line, None).status;
        let forecast = forecasts.iter().find(|it| it.allows(status));
        forecast.expect("the rerun has another status").clone()
    }

    fn step(&mut self) {
        self.log += &format!("\n=== the table: {:?}\n", lines(&self.table));
        let command = self.new_command();

        let checked = self.run(&format!("check {}", command.arguments), None);
        let without_server = command.forecasts(&self.table, false);
        let foreseen = judge(&checked, &without_server);
        assert_eq!(self.db.rows("t"), lines(&self.table), "check has written");

        let forecast = self.load(&command, &checked);
        let status = forecast.stops.first().unwrap_or(&0);
        self.note(format!("{:?} with status {status}", command.rules.mode));

        if forecast.stops.is_empty() {
            self.table = forecast.table;
            for piece in &mut self.feed[command.pieces] {
                piece.applied = piece.records.len();
            }
        } else if command.rules.mode == Mode::Upsert && foreseen.stops.is_empty() {
            // The server's refusal of a plain upsert may follow committed batches.
            self.judge_unfinished(&command, &forecast.table);
            self.table = table_of(&self.db.rows("t"));
        }
        assert_eq!(self.db.rows("t"), lines(&self.table));

        if self.db.is_warehouse() {
            slow_down(&self.db, None);
            self.db.settle();
            self.db.frontend().state().publish_all();
            assert_eq!(self.db.rows("t"), lines(&self.table), "a late change");
        }
    }

    fn live(&mut self) {
        for _ in 0..COMMANDS {
            self.step();
            if self.rng.u8(..4) == 0 {
                self.write_from_outside(3);
            }
        }
    }
}

impl Drop for History<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}=== the end of this history", self.log);
        }
    }
}

fn run_histories(open: fn() -> Db) {
    let tally = Tally::default();
    live_histories(10, 3, |seed| History::start(open(), seed, &tally).live());
    println!("{:?}", tally.into_inner().unwrap());
}

#[test]
fn every_history_on_mariadb_matches_the_model() {
    run_histories(Db::mariadb);
}

#[cfg(feature = "postgres")]
#[test]
fn every_history_on_postgresql_matches_the_model() {
    run_histories(Db::own_postgres);
}

#[test]
fn every_history_on_doris_matches_the_model() {
    run_histories(|| Db::simulate(Personality::Doris));
}

#[test]
fn every_history_on_starrocks_matches_the_model() {
    run_histories(|| Db::simulate(Personality::StarRocks));
}
