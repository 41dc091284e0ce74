//! `doctor`: proof on the user's own server.

use rowferry::Dialect;

use crate::support::db::{Db, everywhere, local, other_versions, simulated};
use crate::support::frontend::Personality;
use crate::support::proxy::{Mishap, Proxy};
use crate::support::servers::Daemon;

fn verdicts(db: &Db, line: &str, status: i32) -> Vec<(String, String)> {
    let json = db.run(&format!("{line} --json")).exits(status).json();
    let text = |finding: &serde_json::Value, key| finding[key].as_str().unwrap().to_owned();
    let findings = json["Checks"].as_array().unwrap().iter();
    findings
        .map(|finding| (text(finding, "Check"), text(finding, "Verdict")))
        .collect()
}

#[test]
fn a_sound_server_passes_and_keeps_only_its_own_tables() {
    for db in everywhere() {
        db.create("t", "id INT");
        db.sql("INSERT INTO t VALUES (1)");
        let doctor = db.run("doctor");
        assert!(doctor.stdout.contains(" 0 fail"), "{}", doctor.stdout);
        let found = verdicts(&db, "doctor", 0);
        let whole_number = db.type_name("BIGINT");
        let text = db.type_name("VARCHAR(60)");
        let mut subjects = vec![
            "a label sent twice",
            "an atomic replacement",
            "a --clear",
            "an upsert",
            "a partial update",
            "a delete by key",
            "a --sync",
            &whole_number,
            &text,
        ];
        if matches!(db.dialect, Dialect::Doris | Dialect::StarRocks) {
            subjects.push("a staged sum");
        }
        if db.dialect == Dialect::Doris {
            subjects.push("a sequence column");
        }
        for subject in subjects {
            assert!(
                found.contains(&(subject.into(), "holds".into())),
                "{subject}: {found:?}"
            );
        }
        assert_eq!(
            (db.tables(), db.rows("t")),
            (vec!["t".to_owned()], vec!["1".to_owned()])
        );
    }
}

#[test]
fn a_server_that_changes_a_value_fails() {
    for db in simulated() {
        db.frontend().state().changes = Some(("9007199254740993", "9007199254740992"));
        let table = db.run("doctor").exits(1).stdout.clone();
        assert!(
            table.contains("FAILS") && table.contains("9007199254740993"),
            "{table}"
        );
        let mut failed = verdicts(&db, "doctor", 1);
        failed.retain(|(_, verdict)| verdict == "fails");
        assert_eq!(failed, [("BIGINT".to_owned(), "fails".to_owned())]);
        assert_eq!(db.tables(), Vec::<String>::new());
    }
}

#[test]
fn a_server_that_sums_wrongly_or_deletes_too_little_fails() {
    for db in simulated() {
        let proxy = Proxy::start(db.port, |sql| {
            if sql.starts_with("DELETE") {
                return Some(Mishap::Rewrite("id >= 3", "id >= 7"));
            }
            sql.contains(" SUM ")
                .then_some(Mishap::Rewrite(" SUM ", " MAX "))
        });
        let line = format!("doctor --url {}", db.url_through(proxy.port()));
        let mut failed = verdicts(&db, &line, 1);
        failed.retain(|(_, verdict)| verdict == "fails");
        let subjects: Vec<String> = failed.into_iter().map(|(subject, _)| subject).collect();
        assert_eq!(subjects, ["a --clear", "a staged sum"]);
    }
}

#[test]
fn a_doris_that_resets_columns_or_ignores_the_delete_sign_fails() {
    let db = Db::simulate(Personality::Doris);
    let failures = |mishap: fn(&str) -> Option<Mishap>| {
        let proxy = db.proxy(mishap);
        let line = format!("doctor --url {}", db.url_through(proxy.port()));
        let mut failed = verdicts(&db, &line, 1);
        failed.retain(|(_, verdict)| verdict == "fails");
        Vec::from_iter(failed.into_iter().map(|(subject, _)| subject))
    };

    let resets = failures(|sql| {
        let is_partial = sql.starts_with("INSERT") && sql.contains("(`id`,`v`) VALUES (1,11)");
        is_partial.then_some(Mishap::Rewrite(
            "`v`) VALUES (1,11),(3,33)",
            "`v`,`w`) VALUES (1,11,NULL),(3,33,NULL)",
        ))
    });
    assert_eq!(resets, ["a partial update"]);

    let keeps = failures(|sql| {
        let is_signed = sql.starts_with("INSERT") && sql.contains("__DORIS_DELETE_SIGN__");
        is_signed.then_some(Mishap::Rewrite(",1)", ",0)"))
    });
    assert_eq!(keeps, ["a delete by key", "a sequence column"]);
}

#[test]
fn a_change_that_the_version_lacks_is_not_checked_and_the_others_hold() {
    for db in other_versions() {
        let found = verdicts(&db, "doctor", 0);
        for subject in ["an upsert", "a delete by key", "a --sync"] {
            assert!(
                found.contains(&(subject.into(), "holds".into())),
                "{subject}: {found:?}"
            );
        }
    }

    let db = Db::simulate(Personality::OldStarRocks);
    let table = db.run("doctor").ok().stdout.clone();
    let line = table
        .lines()
        .find(|it| it.starts_with("a partial update"))
        .unwrap();
    assert!(
        line.contains("not checked") && line.contains("before 3.3"),
        "{line}"
    );
}

#[test]
fn an_account_that_cannot_create_tables_is_told_what_was_not_checked() {
    for db in local() {
        db.create("t", "id INT");
        let url = db.limited_url(&["INSERT"], "pw");
        let table = db
            .run(&format!("doctor --url {url}"))
            .exits(3)
            .stdout
            .clone();
        let gives_reason = table.contains("denied") || table.contains("the account needs");
        assert!(table.contains("0 hold, 0 fail") && gives_reason, "{table}");
        assert!(
            verdicts(&db, &format!("doctor --url {url}"), 3)
                .iter()
                .all(|it| it.1 != "holds")
        );
        assert_eq!(db.tables(), ["t"]);
    }
}

#[test]
fn a_servers_defaults_are_not_taken_for_broken_promises() {
    let server = Daemon::mariadb("--default-storage-engine=MyISAM");
    let db = Db::on(server.port, Dialect::MariaDb, None);
    db.sql("SET GLOBAL sql_safe_updates=1");
    assert!(
        verdicts(&db, "doctor", 0)
            .iter()
            .all(|(_, verdict)| verdict == "holds")
    );
    db.sql("SET GLOBAL tx_read_only=1");
    assert!(
        verdicts(&db, "doctor", 3)
            .iter()
            .all(|(_, verdict)| verdict == "not checked")
    );
}
