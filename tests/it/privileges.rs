//! Each row of the manual's table of privileges, with an account that has exactly those.

use rowferry::Dialect;

use crate::support::db::{Db, local};
use crate::support::{COLUMNS, csv, rows};

/// `grants` lists privileges on the table `t`, and after a `;` those in its database.
fn account(db: &Db, grants: &str) -> String {
    let (on_table, in_database) = grants.split_once(';').unwrap_or((grants, ""));
    let url = db.limited_url(&on_table.split_whitespace().collect::<Vec<_>>(), "pw");
    db.grant_ledger(&url);
    let (name, user) = (&db.name, &url[8..17]);
    for privilege in in_database.split_whitespace() {
        db.sql(&match db.dialect {
            Dialect::Doris => format!("GRANT {privilege}_PRIV ON {name}.* TO {user}"),
            Dialect::StarRocks => format!("GRANT {privilege} ON TABLE {name}.* TO USER {user}"),
            _ => format!("GRANT {privilege} ON {name}.* TO {user}"),
        });
    }
    url
}

#[test]
fn each_task_works_with_the_grants_that_the_manual_lists() {
    let (doris, starrocks) =
        ("INSERT; SELECT CREATE LOAD DROP", "INSERT; CREATE SELECT INSERT DROP");
    let clearing = format!("DELETE {starrocks}");
    let tasks = [
        ("load t.csv --batch-rows 2 --no-compare", ["INSERT", "INSERT", "INSERT"]),
        ("verify old.csv -t t", ["INSERT SELECT"; 3]),
        ("load t.csv --truncate --no-atomic", ["INSERT DROP", "INSERT", "INSERT DELETE"]),
        ("load t.csv --truncate", ["INSERT DELETE", "INSERT", "INSERT"]),
        ("load t.csv --truncate --batch-rows 2", ["INSERT DELETE", doris, starrocks]),
        (
            "load t.csv --clear 'DELETE FROM t WHERE id > 50'",
            ["INSERT DELETE SELECT", doris, &clearing],
        ),
    ];
    for (command, grants) in tasks {
        for (db, grants) in local().zip(grants) {
            db.create("t", COLUMNS);
            db.sql("INSERT INTO t (id, s) VALUES (100, 'row 100')");
            db.write("t.csv", csv(0..5));
            db.write("old.csv", csv(100..101));
            db.run(&format!("{command} --url {}", account(&db, grants))).ok();
            let mut wanted = if command.starts_with("load") { rows(0..5) } else { Vec::new() };
            if !command.contains("--truncate") && !command.contains("--clear") {
                wanted.extend(rows(100..101));
            }
            wanted.sort();
            assert_eq!(db.rows("t"), wanted, "{command}");
        }
    }
}

#[test]
fn creating_and_the_doctor_work_with_the_grants_that_the_manual_lists() {
    let grants = [
        ["; CREATE SELECT INSERT", "; SELECT INSERT DELETE CREATE DROP"],
        ["; CREATE LOAD", "; SELECT LOAD CREATE DROP"],
        ["; CREATE INSERT", "; CREATE SELECT INSERT DROP"],
    ];
    for (db, [creating, examining]) in local().zip(grants) {
        db.write("t.csv", csv(0..5));
        db.run(&format!("load t.csv --create --url {}", account(&db, creating))).ok();
        assert_eq!(db.rows("t"), rows(0..5));
        let doctor = db.run(&format!("doctor --json --url {}", account(&db, examining)));
        let json = doctor.ok().json();
        assert_eq!([&json["Checks"][0]["Verdict"], &json["Checks"][1]["Verdict"]], ["holds"; 2]);
    }
}

#[test]
fn an_upsert_on_mysql_works_with_the_grants_that_the_manual_lists() {
    for how in ["update", "skip"] {
        let db = Db::mariadb();
        db.create_keyed("t", COLUMNS);
        db.sql("INSERT INTO t (id, s) VALUES (1, 'row 1')");
        db.write("t.csv", csv(0..5));
        let url = account(&db, "INSERT UPDATE SELECT");
        db.run(&format!("load t.csv --on-duplicate {how} --url {url}")).ok();
        assert_eq!(db.rows("t"), rows(0..5));
    }
}
