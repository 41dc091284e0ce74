//! Replays the third recordings, whose stand-in backend kept rows. They are excerpts, so a record
//! also says what the excerpt left out. Only `case`, `sql`, `reply` and `sent_to_backend` were
//! recorded. Where the
//! middle of a long list was cut, it is restored from the list's pattern, and the case says so.
//!
//! | Key | Before the statement is sent |
//! |---|---|
//! | `new_cluster` | A new cluster starts, with this database |
//! | `setup` | Root runs these statements |
//! | `user`, `connection` | The account, and which of its connections, sends it |
//! | `hang_up` | Root's connection of this name is closed |
//! | `meanwhile` | The account starts this slow statement on another connection |
//! | `publish` | Every slow publish ends |
//! | `fault` | It is given this fault. A slow one runs on beside the records that follow |

use std::collections::HashMap;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use regex::Regex;
use serde_json::{Value as Json, json};

use super::{answer, essence};
use crate::support::frontend::{Fault, Frontend, Personality};
use crate::support::servers::{connect_options, eventually};

const UNTIL_ENDED: Duration = Duration::from_secs(3600);

/// The lines of a plan that say what is read.
const SCAN: [&str; 6] = [
    "0:OlapScanNode",
    "0:VOlapScanNode",
    "TABLE:",
    "PREDICATES:",
    "partitions=",
    "MaterializedView",
];

/// A statement that is still running, and its record if it has one.
struct Running {
    record: Option<Json>,
    reply: JoinHandle<Json>,
}

struct Scene {
    frontend: Frontend,
    database: String,
    /// By account and name.
    connections: HashMap<(String, String), mysql::Conn>,
    running: Vec<Running>,
    /// The simulator's id for each recorded transaction id.
    ids: HashMap<String, String>,
    drifts: Vec<String>,
}

fn text<'a>(record: &'a Json, key: &str) -> &'a str {
    record[key].as_str().unwrap_or_default()
}

fn fault_of(record: &Json) -> Option<Fault> {
    Some(match record["fault"].as_str()? {
        "abort" => Fault::Abort(
            Duration::ZERO,
            text(&record["reply"]["err"], "message").into(),
        ),
        "slow" => Fault::Slow(UNTIL_ENDED),
        "slow partitions" => Fault::SlowPartitions(UNTIL_ENDED),
        "slow publish" => Fault::SlowPublish(UNTIL_ENDED),
        other => panic!("the fault {other}"),
    })
}

fn transaction_id(reply: &Json) -> Option<&str> {
    let (_, rest) = reply["ok"]["info"].as_str()?.split_once("'txnId':'")?;
    rest.split('\'').next()
}

/// The cells of one column, if the reply has it.
fn column<'a>(reply: &'a Json, name: &str) -> Vec<&'a str> {
    let columns = reply["columns"].as_array().map_or(&[][..], Vec::as_slice);
    let Some(at) = columns.iter().position(|column| column == name) else {
        return Vec::new();
    };
    reply["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row[at].as_str().unwrap())
        .collect()
}

/// What must be the same in a recorded reply and a simulated one.
fn substance(record: &Json, reply: &Json) -> Json {
    let sql = text(record, "sql");
    let mut reply = reply.clone();
    if let Some(rows) = reply.get_mut("rows").and_then(Json::as_array_mut) {
        if sql.starts_with("EXPLAIN INSERT") {
            let says = ["PLAN FRAGMENT 0", "IS_PARTIAL_UPDATE"];
            rows.retain(|row| {
                says.iter()
                    .any(|word| row[0].as_str().unwrap().contains(word))
            });
        } else if sql.starts_with("EXPLAIN") {
            let is_of_scan = |line: &str| SCAN.iter().any(|word| line.trim().starts_with(word));
            rows.retain(|row| is_of_scan(row[0].as_str().unwrap()));
        } else if text(record, "case").contains("first rows only") {
            rows.sort_by_key(|row| row[0].as_str().unwrap().parse::<u32>().unwrap());
            rows.truncate(record["reply"]["rows"].as_array().unwrap().len());
        } else if sql.starts_with("SELECT") && !sql.contains("ORDER BY") {
            rows.sort_by_key(Json::to_string);
        }
    }

    // The simulator prints only the properties that it was given.
    let definition = column(&reply, "Create Table").concat();
    let definition: Vec<&str> = definition
        .lines()
        .take_while(|line| *line != "PROPERTIES (")
        .map(str::trim_end)
        .collect();
    let versions = [
        column(&reply, "VisibleVersion"),
        column(&reply, "CommittedVersion"),
    ];

    let whole = json!([essence(&reply), definition, versions]).to_string();
    let random_label = Regex::new("delete_[0-9a-f-]{36}").unwrap();
    serde_json::from_str(&random_label.replace_all(&whole, "delete_ID")).unwrap()
}

impl Scene {
    fn start(personality: Personality, database: &str) -> Self {
        let frontend = Frontend::start(personality);
        frontend.state().databases.insert(database.into());
        if personality == Personality::StarRocks {
            let globals = &mut frontend.state().globals;
            globals.insert("default_replication_num".into(), "1".into());
        }
        Self {
            frontend,
            database: database.into(),
            connections: HashMap::new(),
            running: Vec::new(),
            ids: HashMap::new(),
            drifts: Vec::new(),
        }
    }

    fn connect(&self, user: &str) -> mysql::Conn {
        let login = connect_options(self.frontend.port(), Some(&self.database));
        mysql::Conn::new(
            login
                .user(Some(user))
                .pass((user != "root").then_some("pw")),
        )
        .unwrap()
    }

    fn give_fault(&self, fault: Option<Fault>) {
        let of_changes = fault.clone();
        self.frontend.script(move |_, _| fault.clone());
        self.frontend.script_changes(move |_, _| of_changes.clone());
    }

    fn run_beside(&mut self, user: &str, sql: &str, record: Option<&Json>) {
        let mut connection = self.connect(user);
        let sql = sql.to_owned();
        let reply = thread::spawn(move || answer(&mut connection, &sql));
        self.running.push(Running {
            record: record.cloned(),
            reply,
        });

        let has_ended = || {
            self.running
                .iter()
                .any(|running| running.reply.is_finished())
        };
        let is_delayed = || self.frontend.delayed() == self.running.len();
        eventually("the statement is delayed", || is_delayed() || has_ended());
        if has_ended() {
            self.finish_running();
            panic!("a slow statement ended at once: {:?}", self.drifts);
        }
    }

    fn finish_running(&mut self) {
        self.frontend.end_delays();
        for running in std::mem::take(&mut self.running) {
            let reply = running.reply.join().unwrap();
            match running.record {
                Some(record) => self.compare(&record, &reply),
                None => assert!(reply.get("ok").is_some(), "{reply}"),
            }
        }
    }

    fn prepare(&mut self, record: &Json, user: &str) {
        if let Some(name) = record["hang_up"].as_str() {
            self.connections
                .remove(&("root".to_owned(), name.to_owned()))
                .unwrap();
        }
        if record["publish"] == true {
            self.frontend.state().publish_all();
        }

        if let Some(sql) = record["meanwhile"].as_str() {
            self.finish_running();
            self.give_fault(Some(if sql.starts_with("INSERT OVERWRITE") {
                Fault::SlowPartitions(UNTIL_ENDED)
            } else {
                Fault::Slow(UNTIL_ENDED)
            }));
            self.run_beside(user, sql, None);
        }

        let open = self.connections.len() + self.running.len();
        eventually("closed connections are gone", || {
            self.frontend.state().connections == open
        });
    }

    fn play(&mut self, record: &Json) {
        self.give_fault(None);
        for sql in record["setup"].as_array().into_iter().flatten() {
            let reply = answer(&mut self.connect("root"), sql.as_str().unwrap());
            assert!(reply.get("ok").is_some(), "{sql}: {reply}");
        }

        let user = record["user"].as_str().unwrap_or("root");
        let key = (user.to_owned(), text(record, "connection").to_owned());
        if !self.connections.contains_key(&key) {
            self.connections.insert(key.clone(), self.connect(user));
        }
        self.prepare(record, user);

        let mut sql = text(record, "sql").to_owned();
        if sql.starts_with("SHOW TRANSACTION")
            && let Some((head, id)) = sql.split_once("WHERE id = ")
        {
            sql = format!("{head}WHERE id = {}", self.ids[id]);
        }

        let fault = fault_of(record);
        self.give_fault(fault.clone());
        if let Some(Fault::Slow(_) | Fault::SlowPartitions(_)) = fault {
            self.run_beside(user, &sql, Some(record));
        } else {
            let reply = answer(self.connections.get_mut(&key).unwrap(), &sql);
            self.compare(record, &reply);
            self.compare_update_mode(record, &key);
        }
    }

    /// The reply to an INSERT does not show whether it was partial. The real plan does, and so must
    /// the simulator's EXPLAIN of it.
    fn compare_update_mode(&mut self, record: &Json, connection: &(String, String)) {
        let Some(mode) = record["sent_to_backend"]["update_mode"].as_str() else {
            return;
        };
        let sql = text(record, "sql");
        let connection = self.connections.get_mut(connection).unwrap();
        let plan = answer(connection, &format!("EXPLAIN {sql}")).to_string();
        if !plan.contains(&format!("IS_PARTIAL_UPDATE: {}", mode != "UPSERT")) {
            self.drifts.push(format!(
                "{sql:.200}\n  recorded  {mode}\n  simulated {plan}"
            ));
        }
    }

    /// Whether a reply names the transaction that earlier replies with the recorded id named.
    fn has_same_transaction(&mut self, recorded: &Json, simulated: &Json) -> bool {
        let recorded = transaction_id(recorded).unwrap_or_default();
        let simulated = transaction_id(simulated).unwrap_or_default();
        if recorded.parse::<u64>().is_err() {
            return recorded == simulated;
        }
        self.ids.entry(recorded.into()).or_insert(simulated.into()) == simulated
    }

    fn compare(&mut self, record: &Json, reply: &Json) {
        let wanted = substance(record, &record["reply"]);
        let got = substance(record, reply);
        if !self.has_same_transaction(&record["reply"], reply) || got != wanted {
            let sql = text(record, "sql");
            self.drifts.push(format!(
                "{sql:.200}\n  recorded  {wanted}\n  simulated {got}"
            ));
        }
    }
}

fn replay(personality: Personality, recording: &str) {
    let records: Vec<Json> = recording
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();

    let mut drifts = Vec::new();
    for records in records.chunk_by(|_, next| next.get("new_cluster").is_none()) {
        let mut scene = Scene::start(personality, text(&records[0], "new_cluster"));
        for record in records {
            scene.play(record);
        }
        scene.finish_running();
        drifts.append(&mut scene.drifts);
    }
    assert!(
        drifts.is_empty(),
        "{} replies differ:\n{}",
        drifts.len(),
        drifts.join("\n")
    );
}

#[test]
fn the_simulated_doris_deletes_commits_and_hides_rows_as_the_recorded_one() {
    replay(
        Personality::Doris,
        include_str!("../support/frontend/recorded/doris-3.jsonl"),
    );
}

#[test]
fn the_simulated_starrocks_deletes_publishes_and_reads_views_as_the_recorded_one() {
    replay(
        Personality::StarRocks,
        include_str!("../support/frontend/recorded/starrocks-3.jsonl"),
    );
}
