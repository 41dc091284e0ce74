//! Another writer changes the table after a load has read it, and before the load writes.

use std::sync::{Arc, Mutex};

use super::{FEED, UPSERT, table};
use crate::support::db::{Db, local_real_servers};
use crate::support::proxy::has_statement;
use crate::support::run::Outcome;

/// Loads, and has the rival run its statement just before the load's first write to a row.
fn load_beside(db: &Db, arguments: &str, statement: &'static str) -> Outcome {
    let waiting = Arc::new(Mutex::new(Some(db.session())));
    let rival = Arc::clone(&waiting);
    let proxy = db.proxy(move |sql| {
        if has_statement(sql, &["INSERT", "UPDATE", "DELETE", "COPY"])
            && !sql.contains("rowferry_labels")
            && let Some(mut session) = rival.lock().unwrap().take()
        {
            session.run(statement);
        }
        None
    });

    let url = db.url_through(proxy.port());
    let run = db.run(&format!("load -t t {arguments} --url {url}"));
    assert!(
        waiting.lock().unwrap().is_none(),
        "nothing was written: {run:?}"
    );
    run
}

#[test]
fn a_row_that_has_just_come_or_gone_is_still_changed_as_the_input_says() {
    for db in local_real_servers() {
        db.write("t.csv", "id,v\n1,10\n3,30\n");
        db.write("feed.csv", "op,id,v\nU,1,10\nD,2,\nI,3,30\n");

        for arguments in [
            "t.csv --sync",
            "t.csv --sync --max-rejects 1",
            &format!("feed.csv {FEED}"),
            &format!("t.csv {UPSERT}"),
        ] {
            for rival in [
                "DELETE FROM t WHERE id = 1",
                "DELETE FROM t WHERE id = 2",
                "UPDATE t SET v = 10 WHERE id = 1",
                "INSERT INTO t VALUES (3, 3)",
            ] {
                println!("{arguments} beside {rival}");
                table(&db, "id INT PRIMARY KEY, v INT", "(1, 1), (2, 2)");

                // A key that has just been taken is no fault of its record.
                load_beside(&db, arguments, rival).ok();
                let mut rows = db.rows("t");
                rows.retain(|row| row != "2|2" || !arguments.contains(UPSERT));
                assert_eq!(rows, ["1|10", "3|30"]);
            }
        }
    }
}

#[test]
fn a_value_that_the_record_lacks_is_not_put_back_over_the_rivals() {
    for db in local_real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, a INT, b INT",
            "(1, 1, 1), (2, 2, 2)",
        );
        db.write("t.jsonl", "{\"id\":1,\"a\":10}\n{\"id\":2,\"b\":20}\n");

        load_beside(
            &db,
            "t.jsonl --update-only",
            "UPDATE t SET b = 99 WHERE id = 1",
        )
        .ok();
        assert_eq!(db.rows("t"), ["1|10|99", "2|2|20"]);
    }
}

#[test]
fn a_reference_that_has_just_come_is_not_deleted_with_its_parent() {
    for db in local_real_servers() {
        table(&db, "id INT PRIMARY KEY", "(1), (2)");
        db.create(
            "child",
            "parent INT, FOREIGN KEY (parent) REFERENCES t (id) ON DELETE CASCADE",
        );
        db.write("t.csv", "id\n1\n");

        load_beside(&db, "t.csv --sync", "INSERT INTO child VALUES (2)").exits(4);
        assert_eq!(db.rows("child"), ["2"]);
    }
}
