//! Replays exchanges that were recorded from real frontends, so that the simulator cannot
//! drift from them. The recordings are of Doris (master, January 2026) and StarRocks (main,
//! June 2025), each with a stand-in backend that accepted every plan and stored nothing.

mod scenes;

use std::time::Duration;

use mysql::prelude::Queryable;
use serde_json::{Value as Json, json};

use crate::support::frontend::state::{Job, Status, Transaction};
use crate::support::frontend::value::Value;
use crate::support::frontend::{Fault, Frontend, Personality};
use crate::support::servers::connect_options;

/// The columns that the loader reads, of results that also hold ids, times and sizes.
const READ: [&str; 8] = [
    "Label",
    "State",
    "TransactionStatus",
    "PartitionName",
    "Table",
    "View",
    "Command",
    "Info",
];

fn answer(conn: &mut mysql::Conn, sql: &str) -> Json {
    let mut types = Vec::new();
    let rows: Result<(Vec<String>, Vec<crate::support::db::Row>), _> =
        conn.query_iter(sql).map(|result| {
            types.extend(result.columns().as_ref().iter().map(
                |column| json!({"type": column.column_type() as u8, "length": column.column_length()}),
            ));
            let columns = result
                .columns()
                .as_ref()
                .iter()
                .map(|column| column.name_str().into_owned())
                .collect();
            (
                columns,
                result
                    .map(|row| row.unwrap().unwrap().into_iter().map(mysql::from_value).collect())
                    .collect(),
            )
        });
    match rows {
        Err(mysql::Error::MySqlError(error)) => {
            json!({"err": {"code": error.code, "state": error.state, "message": error.message}})
        }
        Err(fault) => panic!("{sql}: {fault}"),
        Ok((columns, _)) if columns.is_empty() => {
            json!({"ok": {"affected": conn.affected_rows(), "warnings": conn.warnings(), "info": conn.info_str()}})
        }
        Ok((columns, rows)) => json!({"columns": columns, "rows": rows, "types": types}),
    }
}

/// A text without the ids that differ from run to run, and without what follows a `cut`.
fn steady(text: &str, cuts: &[&str]) -> String {
    let mut text = cuts
        .iter()
        .fold(text, |text, cut| {
            text.find(cut).map_or(text, |at| &text[..at + cut.len()])
        })
        .to_owned();
    for marker in [
        "txn [",
        "'txnId':'",
        "txn_id = ",
        "job_id=",
        "?file=",
        "'label':'insert_",
        "'label':'label_",
        "'label':'delete_",
    ] {
        if let Some(at) = text.find(marker) {
            let end = text[at + marker.len()..]
                .find([']', '\'', ','])
                .map_or(text.len(), |len| at + marker.len() + len);
            text.replace_range(at..end, "ID");
        }
    }
    text
}

/// Of a CREATE TABLE: each column's name and flags, and the key clause.
fn gist(ddl: &str) -> Vec<String> {
    let flags = |line: &str| {
        ["NOT NULL", "AUTO_INCREMENT", " AS ", " SUM ", " REPLACE"]
            .map(|word| line.contains(word) && !line.contains("_UNION"))
    };
    let line = |line: &str| match line.strip_prefix("  `") {
        Some(column) => Some(format!(
            "{} {:?}",
            column.split('`').next().unwrap(),
            flags(line)
        )),
        None => (line.contains(" KEY(") || line.contains("sequence_col"))
            .then(|| line.trim_end_matches(',').to_owned()),
    };
    ddl.lines()
        .filter_map(line)
        .chain([ddl.split(' ').nth(1).unwrap().to_owned()])
        .collect()
}

/// A reply, less what is particular to one run or that the loader never reads.
fn essence(reply: &Json) -> Json {
    if let Some(message) = reply["err"]["message"].as_str() {
        let is_syntax = [
            "mismatched input",
            "extraneous input",
            "no viable alternative",
            "Getting syntax error",
        ]
        .iter()
        .any(|word| message.contains(word));
        let message = steady(
            message,
            &[
                "variables are {",
                "for this operation",
                "can not cast",
                "Cannot cast",
                "timeout of 2 seconds",
                "status of your backends.",
                "tablet_id:",
                "exceeds limit",
                "please check the replication num",
            ],
        );
        return json!([
            reply["err"]["code"],
            reply["err"]["state"],
            if is_syntax { "syntax" } else { &message }
        ]);
    }
    let Some(columns) = reply["columns"].as_array() else {
        return json!([
            reply["ok"]["affected"],
            reply["ok"]["warnings"],
            steady(reply["ok"]["info"].as_str().unwrap(), &[])
        ]);
    };
    let is_wide = columns
        .iter()
        .any(|column| READ.contains(&column.as_str().unwrap()));
    let cell = |(column, cell): (&Json, &Json)| match column.as_str().unwrap() {
        "Create Table" => json!(gist(cell.as_str().unwrap())),
        "VisibleVersion" => json!(cell == "1"),
        "State" if columns.len() > 20 && columns[0] == "PartitionId" => Json::Null,
        name if READ.contains(&name) || !is_wide => cell.clone(),
        _ => Json::Null,
    };
    let rows = reply["rows"].as_array().unwrap().iter().map(|row| {
        columns
            .iter()
            .zip(row.as_array().unwrap())
            .map(cell)
            .collect::<Vec<_>>()
    });
    json!([columns, rows.collect::<Vec<_>>()])
}

/// Sets up what the stand-in backend, or another connection, did during a recording.
fn stage(frontend: &Frontend, record: &Json) {
    let (case, sql) = (
        record["case"].as_str().unwrap(),
        record["sql"].as_str().unwrap(),
    );
    let failure = record["reply"]["err"]["message"]
        .as_str()
        .and_then(|message| message.split(" = ").last())
        .filter(|text| text.ends_with("backend failure"));
    let fault = match failure {
        Some(message) => Some(Fault::Abort(Duration::ZERO, message.into())),
        None if case == "both timeouts" || case.starts_with("insert timeout") => {
            Some(Fault::Slow(Duration::from_secs(3600)))
        }
        None if case.contains("filtered row") => Some(Fault::Filter("fake first error".into())),
        None if case == "slow publish" || case.starts_with("publish delayed 4 s, insert") => {
            Some(Fault::SlowPublish(Duration::from_secs(3600)))
        }
        None => None,
    };
    frontend.script(move |_, _| fault.clone());
    let mut state = frontend.state();
    state.backends_down = case == "no backend is alive";
    state.disks_unreported = case == "no disk is reported";
    if case.contains("while") && case.contains("run") && sql.starts_with("INSERT") {
        let (id, label) = (state.next_id(), sql.split(' ').nth(5).unwrap().to_owned());
        let is_doris = record["reply"].to_string().contains("errCode");
        let job = if is_doris {
            Job::Unlisted
        } else {
            Job::FollowsTransaction
        };
        state.transactions.push(Transaction {
            job,
            ..Transaction::running(id, "d", &label)
        });
    } else if !case.contains("running") {
        state
            .transactions
            .retain(|transaction| transaction.status != Status::Prepare);
    }
}

/// Whether each value that was stored is in the plan that the real frontend sent, in order.
fn is_in_plan(stored: &[Vec<Value>], plan: &Json) -> bool {
    let sent = plan["rows"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|row| row.as_array().cloned().unwrap_or(vec![row.clone()]));
    let sent: String = sent
        .map(|cell| format!("{} ", cell.as_str().unwrap()))
        .collect();
    let mut rest = sent.as_str();
    let number = |word: &str| word.parse::<bigdecimal::BigDecimal>().ok();
    stored
        .iter()
        .flatten()
        .flat_map(Value::leaves)
        .filter(|leaf| {
            !matches!(
                leaf,
                Value::Null | Value::Json(_) | Value::Sketch(_) | Value::Bytes(_)
            )
        })
        .all(|leaf| {
            let words = rest.split([' ', ':', ',', ')', ']', '}', '/']);
            let found = match leaf {
                Value::Number(text) => words.into_iter().find(|word| {
                    word == text
                        || (number(word).is_some() && number(word) == number(text))
                        || (text.contains('e') && word.parse::<f64>() == text.parse())
                }),
                Value::Boolean(truth) => words.into_iter().find(|word| *word == truth.to_string()),
                text => [
                    json!(text.text()).to_string(),
                    format!(" {}", text.text()),
                    format!(":{}", text.text()),
                ]
                .iter()
                .find_map(|form| rest.matches(form.as_str()).next()),
            };
            found
                .map(|found| {
                    rest = &rest[found.as_ptr() as usize - rest.as_ptr() as usize + found.len()..]
                })
                .is_some()
        })
}

fn replay(personality: Personality, recording: &str) {
    let frontend = Frontend::start(personality);
    if personality == Personality::StarRocks && !recording.contains("default_replication_num=3") {
        frontend
            .state()
            .globals
            .insert("default_replication_num".into(), "1".into());
    }
    let (mut connection, mut drifts) = (None, Vec::new());
    let mut previous = (String::new(), false);
    for (line, record) in recording
        .lines()
        .map(|line| serde_json::from_str::<Json>(line).unwrap())
        .enumerate()
    {
        let (case, sql) = (
            record["case"].as_str().unwrap(),
            record["sql"].as_str().unwrap(),
        );
        let user = match case
            .split("user with ")
            .nth(1)
            .filter(|user| !user.contains(","))
        {
            Some("table_load_select" | "INSERT only") => "loader",
            Some("INSERT and SELECT") => "reader",
            other => record["user"].as_str().or(other).unwrap_or("root"),
        };
        // A SET holds for the case that follows it, for that case's repeat, and for a run of literals.
        let (last_case, was_set) =
            std::mem::replace(&mut previous, (case.to_owned(), sql.starts_with("SET ")));
        connection.take_if(|_| {
            last_case.contains("user with")
                || record.get("user").is_some()
                || last_case != case
                    && (user != "root"
                        || !(was_set || case.contains("again with") || case.starts_with("literal")))
        });
        let has_database =
            frontend.state().databases.contains("d") && case != "no database selected";
        let database = record["database"].as_str().or(has_database.then_some("d"));
        let login = connect_options(frontend.port(), database)
            .user(Some(user))
            .pass((user != "root").then_some("pw"));
        let conn = connection.get_or_insert_with(|| mysql::Conn::new(login).unwrap());
        stage(&frontend, &record);
        let plan = record
            .get("sent_to_backend")
            .or(record.get("plan"))
            .filter(|_| !sql.contains("DEFAULT"));
        let table = (
            "d".to_owned(),
            sql.split(' ').nth(2).unwrap_or_default().to_owned(),
        );
        let stored = |from: usize| {
            frontend
                .state()
                .tables
                .get(&table)
                .map_or(Vec::new(), |table| {
                    table.rows[from.min(table.rows.len())..].to_vec()
                })
        };
        let held = stored(0).len();
        let reply = answer(conn, sql);
        // These make the tables and accounts that the recorded statements met.
        if record.get("reply").is_none() {
            assert!(reply.get("err").is_none(), "{sql}: {reply}");
            continue;
        }
        let (mut got, mut wanted) = (essence(&reply), essence(&record["reply"]));
        if let Some(types) = record["reply"].get("types") {
            (got, wanted) = (json!([got, reply["types"]]), json!([wanted, types]));
        }
        // The stand-in backend made up its count for a SELECT, and plans are not simulated.
        if sql.starts_with("INSERT") && sql.contains(" SELECT ") && wanted[0] == 1 {
            got[0] = json!(1);
        } else if sql.starts_with("DELETE") && wanted[0] == 0 {
            // The stand-in backend of some recordings kept no rows for a DELETE to find.
            got[0] = json!(0);
        } else if sql.starts_with("EXPLAIN") && wanted[1].is_array() {
            for reply in [&mut wanted, &mut got] {
                if let Some(lines) = reply[1].as_array_mut() {
                    lines.truncate(1);
                }
            }
        } else if case == "packed rows" && wanted[1].is_array() {
            // The loader reads such a result by position and in any order.
            got[1].as_array_mut().unwrap().reverse();
            (got, wanted) = (got[1].clone(), wanted[1].clone());
        }
        // Some recordings lack an error's state.
        if record["reply"]
            .get("err")
            .is_some_and(|error| error.get("state").is_none())
        {
            got[1] = Json::Null;
        }
        if got != wanted || plan.is_some_and(|plan| !is_in_plan(&stored(held), plan)) {
            drifts.push(format!(
                "line {}: {sql:.200}\n  recorded  {:.400}\n  simulated {:.400} {:.200}",
                line + 1,
                wanted.to_string(),
                got.to_string(),
                format!("{:?}", stored(held))
            ));
        }
    }
    assert!(
        drifts.is_empty(),
        "{} replies differ:\n{}",
        drifts.len(),
        drifts.join("\n")
    );
}

#[test]
fn the_simulated_doris_answers_as_the_recorded_one() {
    replay(
        Personality::Doris,
        include_str!("support/frontend/recorded/doris.jsonl"),
    );
    replay(
        Personality::Doris,
        include_str!("support/frontend/recorded/doris-2.jsonl"),
    );
}

#[test]
fn the_simulated_starrocks_answers_as_the_recorded_one() {
    replay(
        Personality::StarRocks,
        include_str!("support/frontend/recorded/starrocks.jsonl"),
    );
    replay(
        Personality::StarRocks,
        include_str!("support/frontend/recorded/starrocks-2.jsonl"),
    );
}

#[test]
fn the_simulators_refuse_the_drivers_defaults_and_prepared_statements() {
    for personality in [Personality::Doris, Personality::StarRocks] {
        let frontend = Frontend::start(personality);
        let refusal = mysql::Conn::new(connect_options(frontend.port(), None).prefer_socket(true))
            .unwrap_err();
        assert!(refusal.to_string().contains("system variable"), "{refusal}");
        let mut conn = mysql::Conn::new(connect_options(frontend.port(), None)).unwrap();
        assert!(conn.prep("SELECT 1").is_err());
        assert!(conn.query_drop("SHOW ENGINES").is_err());
    }
}
