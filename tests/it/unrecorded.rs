//! That rowferry sends a frontend only kinds of statement that a real one was recorded to answer.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};

use regex::Regex;

use crate::support::db::Db;
use crate::support::frontend::Personality;
use crate::support::proxy::Proxy;
use crate::support::{COLUMNS, csv};

/// A statement's traits: its verb, and with it each keyword, function or variable.
fn traits(sql: &str) -> BTreeSet<String> {
    static QUOTED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|`[^`]*`|--.*|/\*.*?\*/"#).unwrap()
    });
    let bare = QUOTED.replace_all(sql, " ");
    let mut words = bare
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| word.starts_with(char::is_alphabetic) && word.len() > 1)
        .filter(|word| !word.starts_with("rowferry_"))
        .map(str::to_uppercase);
    let verb = words.next().unwrap_or_default();
    words
        .map(|word| format!("{verb} {word}"))
        .chain([verb.clone()])
        .collect()
}

/// Every command, on the ways that send other statements.
fn tour(db: &Db, url: &str) {
    db.create("t", COLUMNS);
    db.create("files", "id INT, s VARCHAR(20), path VARCHAR(99)");
    db.create(
        "kinds",
        "id INT, s VARCHAR(9), b BOOLEAN, n DECIMAL(9,2), x DOUBLE, d DATE, t DATETIME",
    );
    db.write(
        "kinds.csv",
        "id,s,b,n,x,d,t\n9,\\N,1,1.5,1.5,2024-01-01,2024-01-01 01:00:00\n",
    );
    db.write("t.csv", csv(0..5));
    db.write("f/t.csv", csv(0..5));
    let run = |command: &str| _ = db.run(&format!("{command} --url {url}")).ok();
    for command in [
        "load t.csv --batch-rows 2 --timezone UTC",
        "load t.csv --verify",
        "load kinds.csv --send bulk",
        "load t.csv --truncate",
        "load t.csv --truncate --batch-rows 2",
        "load t.csv --truncate --no-atomic",
        "load t.csv --clear 'DELETE FROM `t` WHERE `id` < 9'",
        "load t.csv -t files --file-column path",
        "load t.csv -t made --create --key id",
        "load kinds.csv -t files --add-columns",
        "status",
        "seed f",
        "doctor",
    ] {
        run(command);
    }

    db.create_keyed("keyed", "id INT NOT NULL, s VARCHAR(20), n INT");
    db.write("whole.csv", "id,s,n\n0,a,0\n7,b,7\n8,c,8\n9,d,9\n");
    db.write("few.csv", "id,s,n\n0,a,0\n");
    for command in [
        "load whole.csv -t keyed --sync",
        "load t.csv -t keyed --sync --send bulk",
        "load whole.csv -t keyed --sync --send values --batch-rows 1",
        "load few.csv -t keyed --sync --batch-rows 1",
    ] {
        run(command);
    }

    let source = Db::mariadb();
    source.create("t", COLUMNS);
    run(&format!("copy --from {} --tables t --since id", source.url));
    db.write("t.csv", csv(0..5).replace("row 4", "other"));
    run("load t.csv -t files --file-column path");
}

fn check(personality: Personality, recordings: [&str; 3], allowed: &str) {
    let (db, sent) = (
        Db::simulate(personality),
        Arc::new(Mutex::new(BTreeSet::new())),
    );
    let seen = Arc::clone(&sent);
    let proxy = Proxy::start(db.port, move |sql| {
        seen.lock().unwrap().insert(sql.to_owned());
        None
    });
    tour(&db, &db.url_through(proxy.port()));
    let sql_of = |line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["sql"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let joined = |statements: Vec<String>| -> BTreeSet<String> {
        statements.iter().flat_map(|sql| traits(sql)).collect()
    };
    let recorded = joined(
        recordings
            .iter()
            .flat_map(|text| text.lines())
            .map(sql_of)
            .collect(),
    );
    let sent = joined(sent.lock().unwrap().iter().cloned().collect());
    let unrecorded: Vec<_> = sent.difference(&recorded).collect();
    assert_eq!(unrecorded, allowed.lines().collect::<Vec<_>>());
}

#[test]
fn doris_gets_no_unrecorded_kind_of_statement_but_those_listed() {
    let recordings = [
        include_str!("support/frontend/recorded/doris.jsonl"),
        include_str!("support/frontend/recorded/doris-2.jsonl"),
        include_str!("support/frontend/recorded/doris-3.jsonl"),
    ];
    check(
        Personality::Doris,
        recordings,
        include_str!("support/frontend/recorded/doris-lacks.txt"),
    );
}

#[test]
fn starrocks_gets_no_unrecorded_kind_of_statement_but_those_listed() {
    let recordings = [
        include_str!("support/frontend/recorded/starrocks.jsonl"),
        include_str!("support/frontend/recorded/starrocks-2.jsonl"),
        include_str!("support/frontend/recorded/starrocks-3.jsonl"),
    ];
    let allowed = include_str!("support/frontend/recorded/starrocks-lacks.txt");
    check(Personality::StarRocks, recordings, allowed);
}
