//! PostgreSQL as a target, and as the source of tables.

use rcgen::{CertificateParams, KeyPair};

use crate::connections::authority;

use crate::formats::{load, refused};
use crate::support::db::Db;
use crate::support::servers::Daemon;
use crate::support::{COLUMNS, csv, rows};

fn one(db: &Db, ty: &str, text: &str, form: &str) -> Result<Vec<String>, String> {
    let file = format!("id,v\n1,\"{}\"\n", text.replace('"', "\"\""));
    load(
        db,
        &format!("id integer, v {ty}"),
        "t.csv",
        file,
        &format!("--verify --send {form}"),
    )
}

#[test]
fn every_type_keeps_its_edge_values_in_both_forms() {
    let db = Db::postgres();
    let json = db.run("doctor --json").ok().json();
    let checks = json["Checks"].as_array().unwrap();
    assert!(
        checks.len() > 15 && checks.iter().all(|it| it["Verdict"] == "holds"),
        "{json:#}"
    );
    assert!(db.tables().is_empty());
    db.sql(&format!("ALTER DATABASE {} SET array_nulls = off", db.name));
    db.sql("CREATE TYPE mood AS ENUM ('up', 'it''s'); CREATE DOMAIN code AS varchar(3); CREATE DOMAIN inner_code AS code");
    for (ty, text, wanted) in [
        ("mood", "it's", "it's"),
        ("mood[]", r#"["up",null]"#, "{up,NULL}"),
        ("code", "é北😀", "é北😀"),
        ("inner_code[]", r#"["abc",null]"#, "{abc,NULL}"),
        (
            "text[]",
            r#"{it's,"a \"b\\",NULL,"NULL",""}"#,
            r#"{it's,"a \"b\\",NULL,"NULL",""}"#,
        ),
        ("integer[][]", "{{1,2},{3,NULL}}", "{{1,2},{3,NULL}}"),
        ("date[]", "{}", "{}"),
        ("integer[][]", "[[1,2],[3,null]]", "{{1,2},{3,NULL}}"),
        ("text[]", r#"["a\\b\"","\t"]"#, "{\"a\\\\b\\\"\",\"\t\"}"),
        (
            "timestamptz[]",
            r#"["2024-03-01T09:00:00+08:00"]"#,
            r#"{"2024-03-01 01:00:00+00"}"#,
        ),
        (
            "timestamptz(0)",
            "2024-03-01 09:00",
            "2024-03-01 09:00:00+00",
        ),
        ("numeric(5,2)", "1.5", "1.50"),
        ("inet", "10.0.0.0/8", "10.0.0.0/8"),
        ("text", "\\.", "\\."),
    ] {
        for form in ["bulk", "values"] {
            assert_eq!(
                one(&db, ty, text, form).unwrap(),
                [format!("1|{wanted}")],
                "{ty}"
            );
        }
    }
    for (ty, text, complaint) in [
        ("text", "a\0b", "NUL"),
        ("text[]", r#"["\u0000"]"#, "NUL"),
        ("jsonb", r#""\u0000""#, "NUL"),
        ("jsonb", r#"{"a":1,"a":2}"#, "twice"),
        ("code", "abc ", "4 characters"),
        ("inner_code[]", "{abcd}", "4 characters"),
        ("text[]", "{k:1}", "neither JSON"),
        ("bytea", r"\x4869", "--binary"),
        ("char(3)", "a ", "ends in a space"),
        ("numeric(5,2)", "1.005", "decimal places"),
        ("timestamp(0)", "2024-03-01 00:00:00.5", "finer fraction"),
        ("time", "25:00:00", "time of day"),
        ("integer[][]", "[[1],[2,3]]", "unequal"),
        ("mood", "down", "not one of"),
        ("inet", "10.0.0.1/32", "shortest"),
    ] {
        refused(
            one(&db, ty, text, "auto"),
            &["t.csv:2: column `v`", complaint],
        );
    }
}

#[test]
fn names_keep_their_case_and_their_schema() {
    let db = Db::postgres();
    db.sql(r#"CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."My Orders" ("orderId" integer, "a""b" text); CREATE TABLE t (id integer)"#);
    db.write("T.csv", "order id,\"a\"\"b\"\n1,x\n");
    db.run("load T.csv -t 'Sales.My Orders'").ok();
    db.run(r#"load T.csv -t 'Sales.My Orders' --clear 'DELETE FROM "Sales"."My Orders" WHERE "orderId" = ?' --param 1"#).ok();
    assert_eq!(db.rows(r#""Sales"."My Orders""#), ["1|x"]);
    db.write("T.csv", "id\n2\n");
    db.run("load T.csv").ok().says("public.t");
}

#[test]
fn a_sequence_ends_past_the_loaded_ids() {
    for (id, form) in [
        ("serial", "bulk"),
        ("bigint GENERATED ALWAYS AS IDENTITY", "bulk"),
        ("integer GENERATED ALWAYS AS IDENTITY", "values"),
    ] {
        let db = Db::postgres();
        db.create("t", &format!("id {id} PRIMARY KEY, s text DEFAULT 'it''s', twice integer GENERATED ALWAYS AS (length(s) * 2) STORED"));
        let next = || {
            db.lines_of("INSERT INTO t (s) VALUES ('') RETURNING id")
                .concat()
        };
        db.write("t.jsonl", "{\"id\":7,\"s\":\"a\"}\n{\"id\":1}");
        db.run(&format!("load t.jsonl --batch-rows 1 --send {form}"))
            .ok();
        assert_eq!(
            (db.rows("t"), next()),
            (vec!["1|it's|8".into(), "7|a|2".into()], "8".into())
        );
        db.write("t.csv", "id,s\n,a\n,b\n");
        db.run(&format!("load t.csv --truncate --send {form}")).ok();
        assert_eq!(
            (db.rows("t"), next()),
            (vec!["1|a|2".into(), "2|b|2".into()], "3".into())
        );
    }
}

#[test]
fn a_repeated_key_is_refused_overwritten_or_skipped() {
    let db = Db::postgres();
    db.create_keyed("t", COLUMNS);
    db.sql("INSERT INTO t VALUES (1, 'old')");
    db.write("t.csv", "id,s\n1,a\n2,b\n");
    assert_eq!(
        db.loader()
            .load(
                "t",
                &[rowferry::Input::file(db.path("t.csv")).unwrap()],
                &db.options()
            )
            .unwrap_err()
            .error
            .server_code(),
        Some("23505")
    );
    db.run("load t.csv --on-duplicate skip").ok();
    assert_eq!(db.rows("t"), ["1|old", "2|b"]);
    db.write("t.csv", "id,s\n1,a\n3,c\n1,last\n");
    db.run("load t.csv --on-duplicate update --verify").ok();
    assert_eq!(db.rows("t"), ["1|last", "2|b", "3|c"]);
}

#[test]
fn a_replacement_is_all_or_nothing_and_reaches_no_other_table() {
    let db = Db::postgres();
    db.sql("CREATE TABLE t (id bigint PRIMARY KEY CHECK (id < 9), s text); CREATE TABLE child (t bigint REFERENCES t ON DELETE CASCADE)");
    db.write("t.csv", csv(0..3));
    db.run("load t.csv").ok();
    db.write("t.csv", csv(5..10));
    db.run("load t.csv --truncate --batch-rows 2").exits(1);
    db.sql("INSERT INTO child VALUES (1)");
    db.write("t.csv", csv(0..2));
    db.run("load t.csv --truncate").exits(2).says("child");
    db.run("load t.csv --clear 'DELETE FROM t'")
        .exits(2)
        .says("cascades");
    assert_eq!(
        [db.rows("t"), db.rows("child")],
        [rows(0..3), vec!["1".into()]]
    );
}

#[test]
fn no_partition_heir_trigger_or_rule_makes_a_load_reach_further_or_less_far() {
    let function = |body| {
        format!("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; END'")
    };
    let parted = "CREATE TABLE t (id bigint PRIMARY KEY, s text) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT";
    let (plain, clear) = (
        "CREATE TABLE t (id bigint PRIMARY KEY, s text)",
        "--clear 'DELETE FROM t'",
    );
    let trigger = |body, when| {
        format!(
            "{}; CREATE TRIGGER g BEFORE {when} FOR EACH ROW EXECUTE PROCEDURE f()",
            function(body)
        )
    };
    let heir = "CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (7, 'x')";
    let child = "CREATE TABLE child (t bigint REFERENCES part ON DELETE CASCADE); INSERT INTO child VALUES (1)";
    for (table, rest, options, complaint) in [
        (parted, child, clear, "cascades"),
        (parted, child, "--truncate", "references it"),
        (
            parted,
            &trigger("NEW.s = upper(NEW.s); RETURN NEW", "INSERT ON part"),
            "--only-missing",
            "trigger",
        ),
        (plain, heir, "--truncate", "inherits"),
        (plain, heir, clear, "inherits"),
        (
            plain,
            &trigger("RETURN NULL", "DELETE ON t"),
            clear,
            "BEFORE DELETE",
        ),
        (
            plain,
            &trigger("RETURN NULL", "UPDATE ON t"),
            "--on-duplicate update",
            "found 0 rows to update, not 1",
        ),
        (
            plain,
            "CREATE RULE r AS ON INSERT TO t DO INSTEAD NOTHING",
            "",
            "rule",
        ),
    ] {
        let db = Db::postgres();
        db.sql(&format!("{table}; INSERT INTO t VALUES (1, 'old'); {rest}"));
        db.write("t.csv", csv(1..3));
        let (before, run) = (db.rows("t"), db.run(&format!("load t.csv {options}")));
        // An update that finds no row looks like the work of another writer, which may pass.
        let statuses = if options.contains("update") {
            3..=3
        } else {
            1..=2
        };
        assert!(
            statuses.contains(&run.says(complaint).status.unwrap()),
            "{rest}"
        );
        assert_eq!(db.rows("t"), before);
        if rest == heir {
            Db::mariadb()
                .run(&format!("copy --from {} --tables '*' --create", db.url))
                .exits(2)
                .says("ONLY");
        }
    }
}

#[test]
fn a_sequence_that_is_a_parents_or_shared_never_gives_an_id_twice() {
    let db = Db::postgres();
    db.sql(
        "CREATE TABLE whole (id bigint GENERATED BY DEFAULT AS IDENTITY, s text) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF whole DEFAULT;
         CREATE TABLE owner (id serial, s text); CREATE TABLE sharer (id integer DEFAULT nextval('owner_id_seq'), s text)",
    );
    let next = |table| {
        db.lines_of(&format!("INSERT INTO {table} (s) VALUES ('') RETURNING id"))
            .concat()
    };
    db.write("t.csv", csv(3..5));
    db.write("low.csv", csv(1..2));
    db.shell("rowferry load t.csv -t part && rowferry load t.csv -t sharer && rowferry load low.csv -t owner --truncate").ok();
    assert_eq!([next("whole"), next("sharer")], ["5", "5"]);
}

#[test]
fn a_character_that_the_database_lacks_is_a_refused_row() {
    for (encoding, text) in [("LATIN1", "€"), ("WIN1252", "北")] {
        let db = Db::own_postgres();
        db.sql(&format!(
            "CREATE DATABASE {}_2 ENCODING {encoding} TEMPLATE template0",
            db.name
        ));
        db.write("t.csv", "s\né\n");
        db.run(&format!("load t.csv --create --verify --url {}_2", db.url))
            .ok();
        db.write("u.csv", format!("s\n{text}\n"));
        db.run(&format!("load u.csv -t t --url {}_2", db.url))
            .exits(1)
            .says("u.csv:2")
            .says(encoding);
    }
}

#[test]
fn the_manuals_window_copy_runs_from_mariadb() {
    let (source, db) = (Db::mariadb(), Db::postgres());
    for db in [&source, &db] {
        db.create_example("orders");
    }
    source
        .run(&format!(
            "load {}",
            crate::support::repository("examples/data/orders.csv")
        ))
        .ok();
    let window = "placed_at >= ? AND placed_at < ?";
    let copy = format!(
        "copy --from {} --table orders --query 'SELECT * FROM orders WHERE {window}' --clear 'DELETE FROM orders WHERE {window}' --param 2024-03-01 --param 2024-03-02",
        source.url
    );
    let select = "SELECT id, customer, amount, placed_at FROM orders";
    for _ in 0..3 {
        db.run(&copy).ok();
        let wanted = source.lines_of(&format!("{select} WHERE DATE(placed_at) = '2024-03-01'"));
        assert!(!wanted.is_empty());
        assert_eq!(db.lines_of(select), wanted);
        source.sql("UPDATE orders SET amount = amount + 1");
    }
}

#[test]
fn a_seed_follows_a_trigger_through_functions_upserts_deletes_and_merges() {
    let db = Db::postgres();
    db.sql(
        "CREATE TABLE t (id INT); CREATE TABLE total (id INT PRIMARY KEY); INSERT INTO total VALUES (1);
         CREATE TABLE queue (id INT); CREATE TABLE history (id INT);
         CREATE FUNCTION tally() RETURNS void LANGUAGE sql
         AS 'INSERT INTO total VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET id = excluded.id'",
    );
    db.create_trigger(
        "first",
        "AFTER INSERT ON t",
        "PERFORM tally(); PERFORM tally()",
    );
    db.create_trigger(
        "second",
        "AFTER UPDATE ON total",
        "INSERT INTO queue VALUES (NEW.id); DELETE FROM ONLY queue",
    );
    db.create_trigger(
        "third",
        "AFTER DELETE ON queue",
        "MERGE INTO history USING (SELECT 1) s ON false WHEN NOT MATCHED THEN INSERT VALUES (OLD.id)",
    );
    db.write("f/t.csv", "id\n1\n");
    for _ in 0..2 {
        db.run("seed f --yes").ok();
        assert_eq!(db.rows("history"), ["1", "2"]);
    }
}

#[test]
fn a_seed_takes_a_dump_with_triggers_and_fails_as_one() {
    let db = Db::postgres();
    db.write("f/schema.sql", r"\restrict abc
        SELECT pg_catalog.set_config('search_path', '', false);
        CREATE TABLE public.z (id serial, s text); CREATE TABLE public.a (z integer); CREATE TABLE public.audit (id serial, s text);
        ALTER TABLE ONLY public.z ADD CONSTRAINT z_pkey PRIMARY KEY (id);
        ALTER TABLE ONLY public.a ADD CONSTRAINT a_z FOREIGN KEY (z) REFERENCES public.z (id);
        CREATE FUNCTION public.keep() RETURNS trigger LANGUAGE plpgsql AS $f$ BEGIN INSERT INTO audit (s) VALUES (NEW.s); RETURN NULL; END $f$;
        CREATE TRIGGER kept AFTER INSERT ON public.z FOR EACH ROW EXECUTE FUNCTION public.keep();");
    db.write("f/z.yml", "- s: x\n- s: y\n");
    for (parent, status) in [(2, 0), (2, 0), (3, 1)] {
        db.write("f/a.csv", format!("z\n{parent}\n"));
        db.run("seed f").exits(status);
        assert_eq!(
            ["z", "audit", "a"].map(|table| db.rows(table).join(" ")),
            ["1|x 2|y", "1|x 2|y", "2"]
        );
    }
}

#[test]
fn tables_are_made_and_copied_in_both_directions() {
    let (first, middle, last) = (Db::postgres(), Db::mariadb(), Db::postgres());
    first.sql(r#"CREATE TABLE "T" (id bigint PRIMARY KEY, s varchar(9) NOT NULL, n numeric(9,2), b bytea, at timestamp(3), doc jsonb);
        INSERT INTO "T" VALUES (1, 'a', 1.5, '\xff', '2024-03-01 09:00:00.5', '{"k": [1]}')"#);
    for _ in 0..2 {
        for (source, db) in [(&first, &middle), (&middle, &last)] {
            db.run(&format!(
                "copy --from {} --tables '*' --create --since at",
                source.url
            ))
            .ok();
        }
        assert_eq!(last.rows(r#""T""#), first.rows(r#""T""#));
        first.sql(r#"INSERT INTO "T" SELECT max(id) + 1, 'b', NULL, NULL, max(at) FROM "T""#);
    }
    let outline = "SELECT column_name, data_type, is_nullable FROM information_schema.columns WHERE table_name = 'T'";
    assert_eq!(last.lines_of(outline), first.lines_of(outline));
    last.write("u.csv", "Order ID,at\n1,09:30:00\n");
    last.run("load u.csv --create --key order_id")
        .ok()
        .says(r#""at" time"#);
    last.write("v.csv", "order_id,a\n2,1.25\n");
    last.run("load v.csv -t u --add-columns").ok();
    last.write("w.csv", "3,0.1\n");
    last.run("load w.csv -t u --no-header --columns 'order_id, x, a = x * 3'")
        .ok();
    assert_eq!(last.rows("u"), ["1|09:30:00|~", "2|~|1.25", "3|~|0.30"]);
}

#[test]
fn the_grants_that_the_manual_lists_are_enough() {
    let (db, user) = (Db::own_postgres(), format!("u{:08x}", fastrand::u32(..)));
    db.create("t", "id serial, s text");
    db.sql(include_str!("../../sql/ledger.postgres.sql"));
    db.sql(&format!(
        "CREATE USER {user}; GRANT SELECT, INSERT ON t, rowferry_labels TO {user}"
    ));
    db.write("t.csv", csv(1..3));
    db.run(&format!("load t.csv -u {user}"))
        .exits(3)
        .says("sequence");
    db.sql(&format!(
        "GRANT SELECT, UPDATE ON SEQUENCE t_id_seq TO {user}"
    ));
    db.run(&format!("load t.csv -u {user} --verify")).ok();
    db.sql(&format!("GRANT DELETE ON t TO {user}"));
    db.run(&format!("load t.csv -u {user} --clear 'DELETE FROM t'"))
        .ok();
    assert_eq!(db.rows("t"), rows(1..3));
}

#[test]
fn sslmode_means_what_it_does_in_libpq() {
    let (ours, key, db) = (
        authority("ours"),
        KeyPair::generate().unwrap(),
        Db::mariadb(),
    );
    let certificate = CertificateParams::new(["localhost".to_owned()])
        .unwrap()
        .signed_by(&key, &ours)
        .unwrap();
    let server = Daemon::postgres_with_tls(&(certificate.pem() + &key.serialize_pem()));
    db.write("ours.pem", ours.pem());
    db.write("other.pem", authority("other").pem());
    db.create("t", "tls BOOLEAN");
    let copy = |place: &str| {
        let query = "SELECT ssl AS tls FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        db.run(&format!(
            "copy --from 'postgres://postgres@{place}' --query '{query}' -t t --truncate"
        ))
    };
    for (host, settings, outcome) in [
        ("127.0.0.1", "", Ok("1")),
        ("127.0.0.1", "sslmode=disable", Ok("0")),
        ("127.0.0.1", "sslmode=allow", Ok("0")),
        ("127.0.0.1", "sslmode=require", Ok("1")),
        ("127.0.0.1", "sslmode=require&sslrootcert=other.pem", Err(3)),
        (
            "127.0.0.1",
            "sslmode=verify-ca&sslrootcert=ours.pem",
            Ok("1"),
        ),
        ("127.0.0.1", "sslmode=verify-ca", Err(2)),
        (
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=ours.pem",
            Err(3),
        ),
        (
            "localhost",
            "sslmode=verify-full&sslrootcert=ours.pem",
            Ok("1"),
        ),
        ("localhost", "sslrootcert=system", Err(3)),
    ] {
        copy(&format!("{host}:{}/postgres?{settings}", server.port))
            .exits(outcome.err().unwrap_or(0));
        if let Ok(wanted) = outcome {
            assert_eq!(db.rows("t"), [wanted], "{settings}");
        }
    }
    copy(&format!(
        "127.0.0.1:{}/postgres?sslmode=require",
        Db::postgres().port
    ))
    .exits(3)
    .says("TLS");
}

#[test]
fn a_table_whose_policy_binds_the_account_is_neither_loaded_nor_emptied() {
    let (db, user) = (Db::own_postgres(), format!("u{:08x}", fastrand::u32(..)));
    db.create("t", COLUMNS);
    db.write("f/t.csv", csv(0..3));
    db.run("load f/t.csv").ok();
    db.sql(&format!(
        "CREATE USER {user}; GRANT ALL ON t, rowferry_labels TO {user};
         ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (false) WITH CHECK (true)"
    ));
    let receipts = db.rows("rowferry_labels");

    for may_select in [true, false] {
        if !may_select {
            db.sql(&format!("REVOKE SELECT ON t FROM {user}"));
        }
        for line in [
            "load f/t.csv --again",
            "load f/t.csv --no-compare --clear 'DELETE FROM t'",
            "load f/t.csv --truncate",
            "load f/t.csv --truncate --no-atomic",
            "seed f",
        ] {
            db.run(&format!("{line} -u {user}"))
                .exits(3)
                .says("row-level security");
            assert_eq!(
                (db.rows("t"), &db.rows("rowferry_labels")),
                (rows(0..3), &receipts)
            );
        }
    }
}
