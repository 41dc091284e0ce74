//! Names and values as other programs write them, and tables that grow to fit.

use serde_json::json;

use crate::formats::{load, refused};
use crate::privileges::account;
use crate::sources::job;
use crate::support::db::{Db, everywhere, local, simulated};
use crate::support::{COLUMNS, csv};

#[test]
fn a_name_finds_its_column_in_any_spelling_unless_that_is_ambiguous() {
    let columns = "order_id INT, placed_on DATE";
    for db in local() {
        let load = |text: &str, arguments| load(&db, columns, "t", text, arguments);
        for (text, arguments) in [
            ("Order ID,Placed-On\n1,2024-03-01\n", ""),
            (r#"{"orderId":1,"PlacedOn":"2024-03-01"}"#, ""),
            (
                "Order ID,placed on\n1,01/03/2024\n",
                "--date-format 'Placed On=day-first'",
            ),
            (
                "Order ID,placed_on\n1,2024-03-01\n0,2024-03-01\n",
                "--where '`Order ID` > 0'",
            ),
            (
                r#"{"Order ID":1,"placed_on":"2024-03-01"}"#,
                "--where '`Order ID` > 0'",
            ),
            (
                "Order ID,order_id,placed_on\n2,1,2024-03-01\n",
                "--ignore-unknown",
            ),
            (
                r#"{"orderId":2,"order_id":1,"placed_on":"2024-03-01"}"#,
                "--ignore-unknown",
            ),
        ] {
            assert_eq!(load(text, arguments).unwrap(), ["1|2024-03-01"], "{text}");
        }
        refused(
            load("Order ID,orderId\n1,2\n", ""),
            &["may both mean `order_id`"],
        );
        refused(
            load(r#"{"Order ID":1,"orderId":2}"#, ""),
            &["appears twice"],
        );
        refused(
            load("Order ID,placed_on\n1,\n", "--exact-names"),
            &["not a column"],
        );
    }
}

#[test]
fn markers_are_null_outside_text_and_are_counted() {
    let db = Db::mariadb();
    db.create("t", "n INT, d DATE, s VARCHAR(9), e ENUM('EU')");
    db.write("t.csv", "n,d,s,e\nNA,#N/A,NA,EU\nN/A,,N/A,EU\nNA,NA,x,NA\n");
    let run = db.run("load t.csv --json --quiet --max-rejects 1");
    assert_eq!(
        run.ok().says("read as NULL: 3").json()["NumberNullMarkers"],
        3
    );
    assert_eq!(db.rows("t"), ["~|~|N/A|EU", "~|~|NA|EU"]);
}

#[test]
fn only_the_named_characters_are_stripped_and_only_from_the_ends_of_numbers() {
    let columns = "n DECIMAL(9,2), s VARCHAR(9)";
    for db in local() {
        let text = "n,s\n\"$1,200.50\",$1\n-$5,5%\n7 %,x\n";
        refused(load(&db, columns, "t.csv", text, ""), &["--strip"]);
        let loaded = load(&db, columns, "t.csv", text, "--strip '$%'").unwrap();
        assert_eq!(loaded, ["-5.00|5%", "1200.50|$1", "7.00|x"]);
        for odd in ["1$2", "5k", "$", "($5)", "Rs.5"] {
            let loaded = load(
                &db,
                columns,
                "t.csv",
                format!("n,s\n{odd},x\n"),
                "--strip '$Rs'",
            );
            refused(loaded, &["not a number"]);
        }
    }
}

#[test]
fn what_a_server_exports_loads_back_byte_for_byte() {
    let db = Db::mariadb();
    db.sql(r#"CREATE TABLE s (id INT, s TEXT, b BLOB, f BIT(1), w BIT(16)); CREATE TABLE t LIKE s;
        INSERT s VALUES (1, '"q" a\tb\nc\\d\r', 0xFFFE007A, 1, 0x2020), (2, NULL, '', 0, 0x0041), (3, '\\N', NULL, NULL, 0xFF00)"#);
    let folder = tempfile::tempdir().unwrap();
    db.shell(&format!("chmod 777 {}", folder.path().display()))
        .ok();
    let file = folder.path().join("t.txt").display().to_string();
    db.sql(&format!("SELECT * FROM s INTO OUTFILE '{file}'"));
    db.run(&format!("load {file}"))
        .exits(1)
        .says("--format escaped");
    db.run(&format!("load {file} --format escaped --verify"))
        .ok();
    let hex = |table| {
        db.lines_of(&format!(
            "SELECT id, HEX(s), HEX(b), f + 0, w + 0 FROM {table}"
        ))
    };
    assert_eq!(hex("t"), hex("s"));
    refused(
        load(&db, "w BIT(16)", "t", "12\n", "--format escaped"),
        &["--binary text"],
    );
    refused(
        load(&db, "w BIT(16)", "t", "\\n\n", "--format escaped"),
        &["as a number"],
    );
    refused(
        load(&db, COLUMNS, "t.sql", "INSERT INTO t VALUES (1);", ""),
        &["SQL dump"],
    );
}

#[test]
fn a_parents_fields_go_beside_each_child_and_a_wrapped_array_gets_a_hint() {
    for db in local() {
        let text = r#"{"id":7,"lines":[{"s":"a"},{"s":"b"}]}"#;
        let paths = r#"--json-paths '["$.id","$.lines[*].s"]'"#;
        assert_eq!(
            load(&db, COLUMNS, "t.json", text, paths).unwrap(),
            ["7|a", "7|b"]
        );
        db.create("t", COLUMNS);
        db.run(&format!("load t.json {}", paths.replace(".s\"", ".z\"")))
            .ok()
            .says("has the path of `s`");
        let wrapped = r#"{"type":"all","features":[{"id":1,"s":"a"},{"id":2,"s":"b"}]}"#;
        refused(
            load(&db, COLUMNS, "t.json", wrapped, ""),
            &["--json-root", "features"],
        );
    }
}

#[test]
fn nested_cells_are_read_as_the_servers_write_them() {
    for db in simulated() {
        let cell = |ty: &str, text: &str| {
            load(
                &db,
                &format!("id INT, v {ty}"),
                "t.tsv",
                format!("id\tv\n1\t{text}\n"),
                "--format tsv --quote none",
            )
        };
        let record = if db.flavour() == "doris" {
            "STRUCT<a:INT,b:STRING>"
        } else {
            "STRUCT<a INT,b STRING>"
        };
        for (ty, text, json) in [
            (
                "ARRAY<STRING>",
                "['a,b', c d, 'null', null]",
                r#"["a,b","c d","null",null]"#,
            ),
            ("ARRAY<ARRAY<INT>>", r"[[1,\N],[],\N]", "[[1,null],[],null]"),
            ("MAP<STRING,INT>", "{k:1, 'a:b':2}", r#"{"k":1,"a:b":2}"#),
            ("MAP<INT,STRING>", r#"{1:"x"}"#, r#"{"1":"x"}"#),
            (record, "{b:'x', a:1}", r#"{"a":1,"b":"x"}"#),
            (record, "{1, \"x\"}", r#"{"a":1,"b":"x"}"#),
        ] {
            assert_eq!(cell(ty, text).unwrap(), cell(ty, json).unwrap(), "{text}");
        }
        for text in ["['it's']", r"['a\tb']", "[a,,b]", "[a,]", "[a] b"] {
            refused(cell("ARRAY<STRING>", text), &["neither JSON"]);
        }
        refused(cell(record, "{1}"), &["neither JSON"]);
        refused(cell("ARRAY<INT>", "[x]"), &["not a number"]);
    }
}

#[test]
fn a_job_takes_or_refuses_by_name_the_keys_that_users_write() {
    let db = Db::mariadb();
    db.create("t", "a INT, total DECIMAL(9,2)");
    db.write("data.txt", "1\u{1}0.25\n2\u{1}0.5\n3\u{1}\\N\n4\u{1}0.25\n");
    let keys = json!({"Format": "hive_text", "Expect": "100-continue", "load_dop": 2, "partial_columns": "false",
        "columns": "a, price, total = a * (price + 0.5) - 0.25", "where": "total >= 1.75"});
    job(&db, keys.clone());
    db.run("run job").ok();
    assert_eq!(db.rows("t"), ["2|1.75", "4|2.75"]);
    for (key, value, status, complaint) in [
        ("negative", "true", 2, "`negative` subtracts rows"),
        (
            "columns",
            "a, price, total = abs(price)",
            1,
            "only the server can compute",
        ),
    ] {
        let mut keys = keys.clone();
        keys[key] = value.into();
        job(&db, keys);
        db.run("run job").exits(status).says(complaint);
    }
}

#[test]
fn a_header_that_made_a_table_loads_again_with_no_options() {
    for db in everywhere() {
        let long = "very ".repeat(20);
        db.write(
            "t.csv",
            format!(",Temp (F),x,x,A B,A-B,{long},\n1,98.96,a,b,c,d,e,\n"),
        );
        db.run("load t.csv --create --key 'Temp (F)'").ok();
        db.write(
            "u.csv",
            format!(",Temp (F),x,x,A-B,A B,{long},\n2,NA,f,g,i,h,j,\n").replace("NA", "1.50"),
        );
        db.run("load u.csv -t t").ok();
        assert_eq!(
            db.lines_of("SELECT column_1, temp_f, x, x_2 FROM t"),
            ["1|98.96|a|b", "2|1.50|f|g"]
        );
        assert!(db.rows("t").iter().any(|row| row.ends_with("f|g|h|i|j")));
        db.write("old.csv", "Temp (F)\n1\n");
        db.run("load old.csv --create --exact-names")
            .ok()
            .says(&db.declaration("Temp (F)", "BIGINT"));
    }
}

#[test]
fn a_given_type_is_checked_and_is_only_a_type() {
    for db in local() {
        db.write("t.csv", "Pkg Ver\n1.1\n1.10\n");
        for ty in [
            "INT, x INT",
            "INT) ENGINE=MyISAM --",
            "NUMBER",
            "INT NOT NULL",
        ] {
            db.run(&format!("load t.csv --create --type 'pkg_ver={ty}'"))
                .exits(2)
                .says("one type");
        }
        db.run("load t.csv --create --type nothing=INT")
            .exits(2)
            .says("input lacks");
        db.run("load t.csv --create --type pkg_ver=INT")
            .exits(1)
            .says("whole number");
        db.run("load t.csv --create --type 'Pkg Ver=varchar(9)'")
            .ok();
        assert_eq!(db.rows("t"), ["1.1", "1.10"]);
    }
}

#[test]
fn columns_are_added_only_for_an_input_that_passes_and_only_once() {
    for db in local() {
        db.create("t", COLUMNS);
        db.write("old.csv", csv(0..1));
        db.run("load old.csv -t t").ok();
        let load = format!(
            "load t.csv --add-columns --type n=INT --url {}",
            account(&db, "INSERT SELECT ALTER")
        );
        db.write("t.csv", "ID,S,Home Town,n\n1,a,北京,5\nx,b,Bath,6\n");
        db.run(&load).exits(1);
        db.write("t.csv", "ID,S,Home Town,n\n1,a,北京,5\n");
        db.run("check t.csv --add-columns").ok();
        assert_eq!(db.rows("t"), ["0|row 0"]);
        db.run(&load).ok().says("added columns");
        db.run(&load)
            .ok()
            .says("nothing to load")
            .never_says("added");
        db.run("load old.csv -t t").ok().says("nothing to load");
        assert_eq!(
            db.lines_of("SELECT id, home_town, n FROM t"),
            ["0|~|~", "1|北京|5"]
        );
    }
}

#[test]
fn a_file_that_was_loaded_without_a_field_is_not_doubled_by_adding_its_column() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        db.write("t.csv", "id,s,city\n1,a,Bath\n");
        db.write("u.jsonl", r#"{"id":2,"s":"b","town":"Ely"}"#);
        db.run("load t.csv u.jsonl -t t --ignore-unknown").ok();
        db.run("load t.csv --add-columns").exits(4);
        db.run("load u.jsonl -t t --add-columns").exits(4);
        assert_eq!(db.rows("t").len(), 2);
    }
}

#[test]
fn a_querys_types_are_kept_even_without_rows() {
    let db = Db::mariadb();
    let columns = "a BIGINT, b FLOAT, c DECIMAL(20,4), d DATETIME(3), e VARCHAR(200), f TIME(2), g TEXT, h SMALLINT, i DATE";
    db.create("s", columns);
    db.run(&format!(
        "copy --from {} --query 'SELECT * FROM s' -t t --create",
        db.url
    ))
    .ok();
    assert_eq!(db.lines_of("DESC t"), db.lines_of("DESC s"));
}

#[test]
fn help_shows_only_the_options_that_a_command_has_a_use_for() {
    let db = Db::mariadb();
    for (command, shown, hidden) in [
        ("copy", "--truncate", "--delimiter"),
        ("check", "--create", "--again"),
        ("ddl", "--type", "--state-dir"),
    ] {
        db.run(&format!("{command} --help")).ok().never_says(hidden);
        assert!(db.run(&format!("{command} --help")).stdout.contains(shown));
    }
}
