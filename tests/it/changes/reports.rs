//! What `load`, `check` and `verify` say of changes by key, and what the library says.

use rowferry::{Error, Input, MaxDeletes, OnDuplicate, Options, Report};

use super::{FEED, UPSERT, table};
use crate::support::db::{Db, real_servers};

fn prepare(db: &Db) {
    table(
        db,
        "id INT PRIMARY KEY, name VARCHAR(9), price INT",
        "(1, 'a', 1), (2, 'b', 2), (3, 'c', 3)",
    );
    db.write("t.csv", "id,name,price\n1,a,1\n2,b,20\n4,d,4\n");
}

#[test]
fn check_lists_the_keys_and_the_columns_that_differ() {
    const COUNTS: &str = "1 inserted, 1 updated, 1 deleted, 1 unchanged";

    for db in real_servers() {
        prepare(&db);
        db.run("check t.csv --sync")
            .ok()
            .says(COUNTS)
            .never_says("would update");

        let check = db.run("check t.csv --sync --verbose");
        let plain = check.ok().stderr.replace('`', "");
        let listed: Vec<&str> = plain.lines().filter(|it| it.starts_with("would")).collect();
        assert_eq!(
            listed,
            [
                "would update id = 2: price",
                "would delete id = 3",
                "would insert id = 4"
            ]
        );
        assert_eq!(db.tables(), ["t"]);

        db.run("load t.csv --sync").ok().says(COUNTS);
    }
}

#[test]
fn verify_fails_for_each_change_that_a_load_would_make() {
    for db in real_servers() {
        prepare(&db);
        db.run("load t.csv --sync --verify").ok();
        db.write("feed.csv", "op,id,price\nU,2,20\nD,9,\n");
        let feed = format!("feed.csv -t t {FEED}");

        // Each has the statuses of a sync, an upsert and the feed.
        for (damage, statuses) in [
            ("SELECT 1", [0, 0, 0]),
            ("INSERT INTO t (id) VALUES (9)", [1, 0, 1]),
            ("UPDATE t SET price = 21 WHERE id = 2", [1, 1, 1]),
            ("UPDATE t SET name = 'A' WHERE id = 1", [1, 1, 0]),
            ("DELETE FROM t WHERE id = 4", [1, 1, 0]),
        ] {
            db.sql(damage);
            let before = db.rows("t");

            let commands = ["t.csv --sync", &format!("t.csv {UPSERT}"), &feed];
            let found = commands.map(|it| db.run(&format!("verify {it}")).status.unwrap());
            assert_eq!(found, statuses, "{damage}");
            assert_eq!(db.rows("t"), before);

            db.run("load t.csv --sync").ok();
        }

        db.sql("INSERT INTO t (id) VALUES (9)");
        db.run("verify t.csv --sync --within 'id < 9'").ok();
    }
}

#[test]
fn a_load_that_verifies_notices_a_trigger_that_changes_its_values() {
    for db in real_servers() {
        prepare(&db);
        db.create_trigger("cap", "BEFORE UPDATE ON t", "SET NEW.price = 10");
        db.run("load t.csv --sync --verify")
            .exits(1)
            .says("t.csv:3");
    }
}

#[test]
fn the_json_result_accounts_for_every_record() {
    for db in real_servers() {
        prepare(&db);
        db.write(
            "t.csv",
            "op,id,price\nU,1,1\nU,2,5\nU,2,6\nD,3,\nD,8,\nI,4,4\nI,5,much\nI,99,1\n",
        );

        let load = format!("load t.csv {FEED} --where 'id < 99' --max-rejects 1 --json");
        let result = db.run(&load).ok().json();
        for (name, count) in [
            ("Total", 8),
            ("Loaded", 4),
            ("Skipped", 2),
            ("Filtered", 1),
            ("Unselected", 1),
            ("Inserted", 1),
            ("Updated", 1),
            ("Deleted", 1),
        ] {
            assert_eq!(result[format!("Number{name}Rows")], count, "{name}");
        }
    }
}

fn counts(report: &Report) -> super::Counts {
    assert!(report.is_by_key);
    [
        report.inserted_rows,
        report.updated_rows,
        report.deleted_rows,
        report.skipped_rows,
    ]
}

#[test]
fn the_library_takes_the_same_options_and_gives_the_same_counts() {
    for db in real_servers() {
        prepare(&db);
        let loader = db.loader();
        let input = |name: &str| [Input::file(db.path(name)).unwrap()];
        let sync = |max_deletes| Options {
            sync: true,
            within: Some("id > 0".into()),
            max_deletes: Some(max_deletes),
            ..db.options()
        };

        let stop = loader.load("t", &input("t.csv"), &sync(MaxDeletes::Rows(0)));
        assert!(matches!(stop.unwrap_err().error, Error::Undecided { .. }));

        let options = sync(MaxDeletes::Percent(34.0));
        let checked = loader.check("t", &input("t.csv"), &options, None).unwrap();
        let loaded = loader.load("t", &input("t.csv"), &options).unwrap();
        assert_eq!([counts(&checked), counts(&loaded)], [[1, 1, 1, 1]; 2]);
        loader.verify("t", &input("t.csv"), &options).unwrap();

        db.write(
            "feed.csv",
            "op,name,price,step\nU,a,7,2\nU,a,6,1\nD,b,,1\nU,z,1,1\n",
        );
        let options = Options {
            key: vec!["name".into()],
            delete_when: Some("op = 'D'".into()),
            order_by: vec!["step".into()],
            update_only: true,
            max_rejects: Some(1),
            ..db.options()
        };
        let report = loader.load("t", &input("feed.csv"), &options).unwrap();
        assert_eq!((counts(&report), report.rejects[0].line), ([0, 1, 1, 0], 5));
        assert_eq!(db.rows("t"), ["1|a|7", "4|d|4"]);
    }
}

#[test]
fn the_library_can_reset_what_a_record_lacks() {
    for db in real_servers() {
        db.write(
            "t.jsonl",
            "{\"id\":1,\"a\":10,\"b\":20}\n{\"id\":2,\"a\":10}\n",
        );
        let upsert = || Options {
            on_duplicate: OnDuplicate::Update,
            ..db.options()
        };
        let whole_rows = Options {
            whole_rows: true,
            ..upsert()
        };
        let fixed_columns = Options {
            fixed_columns: true,
            columns: Some("id, a, b".into()),
            ..upsert()
        };

        for (options, wanted) in [
            (upsert(), ["1|10|20|3", "2|10|2|3"]),
            (fixed_columns, ["1|10|20|3", "2|10|5|3"]),
            (whole_rows, ["1|10|20|~", "2|10|5|~"]),
        ] {
            table(
                &db,
                "id INT PRIMARY KEY, a INT, b INT DEFAULT 5, own INT",
                "(1, 1, 2, 3), (2, 1, 2, 3)",
            );
            let input = Input::file(db.path("t.jsonl")).unwrap();
            db.loader().load("t", &[input], &options).unwrap();
            assert_eq!(db.rows("t"), wanted);
        }
    }
}
