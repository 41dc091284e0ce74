//! What real frontends were seen to do with defaults, nested literals, names and overwrites.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::db::{Db, simulated};
use crate::support::frontend::{Fault, Personality};
use crate::support::proxy::Proxy;
use crate::support::servers::Daemon;
use crate::support::{COLUMNS, csv, rows};

/// The statements of a command that succeeds, a line for each.
pub(crate) fn sent_by(db: &Db, command: &str) -> String {
    let sent = Arc::new(Mutex::new(String::new()));
    let seen = Arc::clone(&sent);
    let proxy = Proxy::start(db.port, move |sql| {
        *seen.lock().unwrap() += &format!("{sql}\n");
        None
    });
    db.run(&format!("{command} --url {}", db.url_through(proxy.port())))
        .ok();
    sent.lock().unwrap().clone()
}

#[test]
fn an_overwrite_whose_swap_is_skipped_goes_again() {
    let db = Db::simulate(Personality::Doris);
    crate::replacing::prepare(&db);
    db.frontend().script(|_, _| Some(Fault::SkipSwap));
    db.run("load t.csv --truncate --timeout 1s").exits(3);
    assert_eq!(db.rows("t"), rows(100..102));
    db.frontend().inject(0, Fault::SkipSwap);
    db.run("load t.csv --truncate --timeout 1s").ok();
    assert_eq!(db.rows("t"), rows(0..45));
}

#[test]
fn starrocks_gets_lists_with_their_type() {
    let db = Db::simulate(Personality::StarRocks);
    db.create("t", "id INT, a ARRAY<JSON>, b ARRAY<STRUCT<k INT, j JSON>>");
    db.write(
        "t.json",
        r#"{"id":1,"a":[1,"a",true],"b":[{"k":1,"j":null},{"k":2,"j":42}]}"#,
    );
    let sent = sent_by(&db, "load t.json");
    assert!(
        sent.contains("ARRAY<JSON>[") && sent.contains("ARRAY<STRUCT<"),
        "{sent}"
    );
}

#[test]
fn starrocks_gets_a_function_where_it_refuses_the_word_default() {
    let db = Db::simulate(Personality::StarRocks);
    db.create_keyed(
        "t",
        "id INT NOT NULL, at DATETIME DEFAULT CURRENT_TIMESTAMP(3), h HLL",
    );
    db.write("t.csv", "id\n1\n");
    let sent = sent_by(&db, "load t.csv");
    assert!(
        sent.contains("now(3)") && sent.contains("hll_empty()"),
        "{sent}"
    );
}

#[test]
fn data_that_a_backend_refuses_is_sent_once_and_a_busy_planner_again() {
    for (message, status, inserts) in [
        (
            "Expr evaluate meet error: cast from VARCHAR(x) to INT failed",
            1,
            1,
        ),
        ("primary key size exceed the limit.", 1, 1),
        ("Nereids cost too much time ( > 30s )", 0, 2),
    ] {
        for db in simulated() {
            db.create("t", COLUMNS);
            db.write("t.csv", csv(0..5));
            db.frontend()
                .inject(0, Fault::Abort(Duration::ZERO, message.into()));
            db.run("load t.csv").exits(status);

            // The search for the refused rows goes to a staging table.
            let sent = db.frontend().state().inserts.clone();
            let to_target = sent.iter().filter(|(table, _)| table == "t");
            assert_eq!(to_target.count(), inserts, "{message}");
        }
    }
}

#[test]
fn a_long_primary_key_gets_a_warning_on_starrocks() {
    let db = Db::simulate(Personality::StarRocks);
    db.create_keyed("t", "url VARCHAR(300) NOT NULL");
    db.write("t.csv", format!("url\n{}\n", "x".repeat(129)));
    db.run("check t.csv").ok().says("128");
}

#[test]
fn a_copy_makes_columns_of_the_results_types_and_reads_bare_map_keys() {
    for db in simulated() {
        db.create("s", "id INT, day DATE, at DATETIME, j JSON");
        db.sql("INSERT INTO s VALUES (1, '2024-01-01', '2024-01-01 10:00:00', '{}')");
        let copy = format!(
            "copy --from {} --query 'SELECT * FROM s' -t t --create",
            db.url
        );
        db.run(&copy).ok().says("`day` DATE,").says("`at` DATETIME");
    }
    let db = Db::simulate(Personality::StarRocks);
    // A map comes under the same type code as text does.
    db.create("s", "id INT, m VARCHAR(20)");
    db.create("t", "id INT, m MAP<INT,VARCHAR(9)>");
    db.sql(r#"INSERT INTO s VALUES (1, '{1:"a"}')"#);
    db.run(&format!(
        "copy --from {} --query 'SELECT * FROM s' -t t",
        db.url
    ))
    .ok();
    assert_eq!(db.rows("t"), [r#"1|{"1":"a"}"#]);
}

#[test]
fn a_created_table_has_only_names_that_the_server_takes() {
    for db in simulated() {
        db.write("t.csv", "a\n1\n");
        db.run(&format!("load t.csv --create -t {}", "t".repeat(70)))
            .exits(2);
    }
    let db = Db::simulate(Personality::StarRocks);
    db.write("t.csv", "a=b,<x>\n1,2\n");
    db.run("load t.csv --create --exact-names")
        .exits(1)
        .says("a=b");
    assert_eq!(db.tables(), Vec::<String>::new());
    let db = Db::simulate(Personality::Doris);
    db.write("t.csv", "城市\n北京\n");
    assert!(sent_by(&db, "load t.csv --create").contains("enable_unicode_name_support=true"));
}

#[test]
fn a_doris_table_with_a_dollar_in_its_name_is_refused_for_that() {
    let db = Db::simulate(Personality::Doris);
    db.create("`a$b`", COLUMNS);
    db.write("t.csv", csv(0..5));
    db.run("load t.csv -t 'a$b'").exits(2).says("system table");
}

#[test]
fn a_quote_in_a_default_does_not_hide_the_table() {
    let db = Db::simulate(Personality::Doris);
    db.create_keyed("t", r#"id INT, x VARCHAR(20) DEFAULT '5" nail'"#);
    db.write("t.csv", "id\n1\n");
    db.run("load t.csv --verify").ok();
    assert_eq!(db.rows("t"), [r#"1|5" nail"#]);
}

#[test]
fn the_hidden_sequence_column_of_doris_picks_the_winner() {
    let db = Db::simulate(Personality::Doris);
    db.sql(r#"CREATE TABLE t (id INT, s VARCHAR(9)) UNIQUE KEY(id) PROPERTIES ("replication_num" = "1", "function_column.sequence_type" = "int")"#);
    db.write("t.csv", "id,s,turn\n1,new,9\n1,old,2\n");
    db.run("load t.csv --ignore-unknown")
        .exits(1)
        .says("__DORIS_SEQUENCE_COL__");
    db.run("load t.csv --columns 'id, s, __DORIS_SEQUENCE_COL__'")
        .ok();
    assert_eq!(db.rows("t"), ["1|new"]);
}

#[test]
fn a_struct_with_odd_field_names_loads_or_names_the_cause() {
    for (db, colon) in simulated().zip([":", " "]) {
        db.create(
            "t",
            &format!("id INT, s STRUCT<`a b`{colon}INT, `order`{colon}INT>"),
        );
        db.write("t.json", r#"[{"id":1,"s":{"a b":1,"order":2}},{"id":2}]"#);
        db.run("load t.json --atomic --batch-rows 1")
            .exits(3)
            .says("field of a struct");
        db.run("load t.json").ok();
        assert_eq!(db.rows("t"), [r#"1|{"a b":1,"order":2}"#, "2|~"]);
    }
}

#[test]
fn a_server_that_speaks_japanese_is_understood() {
    let server = Daemon::mariadb("--lc-messages=ja_JP");
    let db = Db::on(server.port, rowferry::Dialect::MariaDb, None);
    db.write("t.csv", csv(0..5));
    db.run("load t.csv --create").ok();
    db.run(&format!(
        "load t.csv --url {}",
        db.limited_url(&["INSERT"], "pw")
    ))
    .exits(3)
    .says("grant");
    assert_eq!(db.rows("t"), rows(0..5));
}
