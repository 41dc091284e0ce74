//! Running a command again when nothing crashed: files and tables that changed in between.

use crate::support::db::{Db, every_frontend, everywhere, local, simulated, warehouses};
use crate::support::run::Outcome;
use crate::support::{COLUMNS, NOTHING, csv, rows, sorted};

fn loaded(db: &Db, count: u32) {
    db.create("t", COLUMNS);
    db.write("t.csv", csv(0..count));
    db.run("load t.csv --batch-rows 10").ok();
}

#[test]
fn the_same_command_twice_loads_once_and_says_so() {
    for db in everywhere().chain(every_frontend().skip(2)) {
        loaded(&db, 35);
        let again = db.run("load t.csv --batch-rows 10 --json");
        again.ok().says("nothing to load: 35 rows already loaded");
        let result = again.json();
        assert_eq!(
            (&result["Status"], &result["NumberSkippedRows"], &result["NumberLoadedRows"]),
            (&"Label Already Exists".into(), &35.into(), &0.into())
        );
        assert_eq!(db.rows("t"), rows(0..35));
    }
}

#[test]
fn a_table_that_someone_emptied_is_loaded_again() {
    let ways: [fn(&Db); 3] = [
        |db| db.sql("TRUNCATE TABLE t"),
        |db| db.sql("DELETE FROM t WHERE id < 1000"),
        |db| {
            db.sql("DROP TABLE t");
            db.create("t", COLUMNS);
        },
    ];
    for (empty, has_others, has_journal) in
        ways.into_iter().flat_map(|way| [(way, false, true), (way, true, true), (way, true, false)])
    {
        for db in everywhere() {
            loaded(&db, 35);
            empty(&db);
            if has_others {
                db.sql("INSERT INTO t (id, s) VALUES (5000, 'row 5000')");
            }
            if !has_journal {
                db.lose_journal();
            }
            db.run("load t.csv --batch-rows 10").ok().says("loaded 35 rows");
            db.run("load t.csv --batch-rows 10").ok().says("nothing to load");
            assert_eq!(db.rows("t"), rows((0..35).chain(has_others.then_some(5000))));
        }
    }
}

#[test]
fn other_rows_that_resemble_the_input_stop_the_rerun() {
    for db in everywhere() {
        loaded(&db, 35);
        db.sql("TRUNCATE TABLE t");
        db.sql("INSERT INTO t (id, s) VALUES (0, 'row 0')");
        db.run("load t.csv --batch-rows 10").exits(4).says("changed or deleted since");
        assert_eq!(db.rows("t"), rows(0..1));
    }
}

#[test]
fn labels_that_outlived_their_rows_and_cannot_be_listed_are_not_trusted() {
    for db in simulated() {
        loaded(&db, 35);
        db.sql("TRUNCATE TABLE t");
        db.lose_journal();
        db.frontend().state().hides_labels = db.dialect == rowferry::Dialect::Doris;
        db.run("load t.csv --batch-rows 10").ok().says("loaded 35 rows");
        assert_eq!(db.rows("t"), rows(0..35));
    }
}

#[test]
fn identical_batches_all_load_and_so_does_one_file_into_two_tables() {
    for db in everywhere() {
        db.write("same.csv", format!("id,s\n{}", "7,row 7\n".repeat(6)));
        for table in ["a", "b"] {
            db.create(table, COLUMNS);
            for _ in 0..2 {
                db.run(&format!("load same.csv --table {table} --batch-rows 2")).ok();
            }
            assert_eq!(db.rows(table), rows([7; 6]));
        }
    }
}

#[test]
fn identical_files_in_one_command_are_separate_loads() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        ["a.csv", "b.csv", "x/a.csv"].iter().for_each(|name| db.write(name, csv(0..3)));
        for files in ["a.csv b.csv x/a.csv", "x/a.csv b.csv a.csv", "b.csv"] {
            db.run(&format!("load {files} --table t")).ok();
            assert_eq!(db.rows("t"), rows((0..9).map(|id| id % 3)));
        }
    }
}

#[test]
fn only_the_rows_appended_to_a_file_load() {
    for db in everywhere() {
        loaded(&db, 35);
        db.write("t.csv", csv(0..52));
        db.run("load t.csv --batch-rows 8").ok().says("loaded 17 rows").says("35 already there");
        db.run("load t.csv").ok().says("nothing to load");
        db.write("yesterday.csv", csv(0..35));
        db.run("load yesterday.csv --table t").ok().says("nothing to load");
        assert_eq!(db.rows("t"), rows(0..52));
    }
}

#[test]
fn appended_json_may_bring_a_new_key() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        for text in ["{\"id\":1}\n", "{\"id\":1}\n{\"id\":2,\"s\":\"x\"}\n"] {
            db.write("t.jsonl", text);
            db.run("load t.jsonl").ok().says("loaded 1 row");
        }
        assert_eq!(db.rows("t"), ["1|~", "2|x"]);
    }
}

#[test]
fn a_half_written_last_line_of_a_growing_file_waits_for_the_next_run() {
    for (name, half, rest, arguments) in [
        ("t.csv", "id,s\r\n1,a\r\n2,b", "cd\r\n", ""),
        ("t.csv", "id,s;;1,a;;2,bcd;", ";", "--line-delimiter ';;'"),
        ("t.jsonl", "{\"id\":1,\"s\":\"a\"}\n{\"id\":2,\"s\":\"b", "cd\"}\n", ""),
        ("t.log", "1 a\n2 b", "cd\n3", "--grok '%{INT:id} %{WORD:s}'"),
    ] {
        for db in everywhere() {
            db.create("t", COLUMNS);
            for text in [half.to_owned(), format!("{half}{rest}")] {
                db.write(name, text);
                db.run(&format!("load {name} --growing {arguments}")).ok().says("loaded 1 row");
            }
            assert_eq!(db.rows("t"), ["1|a", "2|bcd"]);
        }
    }
}

pub(crate) fn day(number: u32) -> String {
    (0..25).fold("id,s\n".to_owned(), |text, id| text + &format!("{id},day {number}\n"))
}

pub(crate) fn days(numbers: std::ops::Range<u32>) -> Vec<String> {
    sorted(numbers.flat_map(|number| (0..25).map(move |id| format!("{id}|day {number}"))))
}

#[test]
fn a_file_overwritten_with_the_next_days_rows_loads() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        for number in [0, 1, 1, 2, 0] {
            db.write("t.csv", day(number));
            db.run("load t.csv --batch-rows 10").ok();
        }
        assert_eq!(db.rows("t"), days(0..3));
    }
}

#[test]
fn a_loaded_file_with_one_row_edited_inserted_or_removed_stops() {
    for db in everywhere() {
        loaded(&db, 35);
        for replacement in ["17,edited\n", "17,row 17\n99,inserted\n", ""] {
            db.write("t.csv", csv(0..35).replace("17,row 17\n", replacement));
            let stop = db.run("load t.csv --batch-rows 10");
            stop.exits(4)
                .says("has changed since, first within t.csv:12-21")
                .says("--again")
                .says("--label NAME")
                .says("--assume-loaded");
            assert_eq!(db.rows("t"), rows(0..35));
        }
    }
}

#[test]
fn each_way_out_of_a_stop_does_what_it_says() {
    let edited = csv(0..40).replace("17,row 17", "17,edited");
    let as_edited = || {
        (0..40).map(|id| if id == 17 { "17|edited".to_owned() } else { format!("{id}|row {id}") })
    };
    let both = sorted(rows(0..35).into_iter().chain(as_edited()));
    for (way_out, wanted) in [
        ("--again", both.clone()),
        ("--label other", both),
        ("--assume-loaded", rows(0..40)),
        ("--truncate", sorted(as_edited())),
    ] {
        for db in everywhere() {
            loaded(&db, 35);
            db.write("t.csv", &edited);
            db.run("load t.csv --batch-rows 10").exits(4);
            db.run(&format!("load t.csv --batch-rows 10 {way_out}")).ok();
            assert_eq!(db.rows("t"), wanted, "{way_out}");
        }
    }
}

#[test]
fn again_loads_once_more_each_time_that_it_has_finished() {
    for db in everywhere() {
        loaded(&db, 5);
        for _ in 0..2 {
            db.run("load t.csv --again").ok().says("loaded 5 rows");
        }
        db.run("load t.csv").ok().says("nothing to load");
        assert_eq!(db.rows("t"), rows((0..15).map(|id| id % 5)));
    }
}

#[test]
fn a_label_reused_for_other_rows_stops_even_on_a_keyed_table() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        db.create_keyed("k", COLUMNS);
        db.write("a.csv", csv(0..5));
        db.write("b.csv", csv(5..10));
        for table in ["t", "k"] {
            db.run(&format!("load a.csv --table {table} --label monday")).ok();
            db.run(&format!("load b.csv --table {table} --label monday"))
                .exits(4)
                .says("already used to load other rows");
            assert_eq!(db.rows(table), rows(0..5));
        }
    }
}

#[test]
fn the_same_command_twice_at_the_same_time_loads_once() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        db.write("t.csv", csv(0..400));
        let runs = [7, 7, 11]
            .map(|size| db.command(&format!("load t.csv --batch-rows {size}")).spawn().unwrap());
        runs.into_iter().for_each(|run| _ = Outcome::after(run).ok());
        assert_eq!(db.rows("t"), rows(0..400));
    }
}

#[test]
fn two_machines_at_the_same_time_load_once() {
    for db in every_frontend() {
        db.create("t", COLUMNS);
        db.write("t.csv", csv(0..400));
        db.frontend().slow_down(std::time::Duration::from_millis(5), std::time::Duration::ZERO);
        let runs = ["one", "two"].map(|machine| {
            db.command(&format!("load t.csv --batch-rows 10 --state-dir {machine}"))
                .spawn()
                .unwrap()
        });
        // One that finds the other's rows before their labels cannot tell whose they are.
        let statuses = sorted(runs.map(|run| Outcome::after(run).status.unwrap().to_string()));
        assert!(statuses == ["0", "0"] || statuses == ["0", "4"], "{statuses:?}");
        assert_eq!(db.rows("t"), rows(0..400));
    }
}

#[test]
fn the_last_row_of_a_key_wins() {
    let text = (0..60)
        .fold("id,s\n".to_owned(), |text, line| text + &format!("{},line {line}\n", line / 2 % 5));
    for size in [1, 3, 1000] {
        for db in everywhere() {
            db.create_keyed("t", COLUMNS);
            db.write("t.csv", &text);
            for _ in 0..2 {
                db.run(&format!(
                    "load t.csv --batch-rows {size} --connections 4 {}",
                    if db.is_mysql() { "--on-duplicate update" } else { "" }
                ))
                .ok();
                assert_eq!(
                    db.rows("t"),
                    ["0|line 51", "1|line 53", "2|line 55", "3|line 57", "4|line 59"]
                );
            }
        }
    }
}

#[test]
fn an_aggregate_table_sums_every_row_and_replaces_with_the_last() {
    for db in warehouses() {
        db.create_as("t", "id INT, total INT SUM, latest VARCHAR(9) REPLACE, known VARCHAR(9) REPLACE_IF_NOT_NULL", "AGGREGATE KEY(id)");
        db.write("t.csv", "id,total,latest,known\n1,1,a,p\n2,5,x,x\n1,2,b,q\n1,4,c,\\N\n");
        db.run("load t.csv").ok();
        assert_eq!(db.rows("t"), ["1|7|c|q", "2|5|x|x"]);
    }
}

#[test]
fn a_sequence_column_keeps_its_own_rule() {
    let db = simulated().next().unwrap();
    db.sql(r#"CREATE TABLE t (id INT, version INT) UNIQUE KEY(id) PROPERTIES ("replication_num"="1", "function_column.sequence_col"="version")"#);
    db.write("t.csv", "id,version\n1,2\n1,9\n1,3\n");
    db.run("load t.csv").ok();
    assert_eq!(db.rows("t"), ["1|9"]);
}

#[test]
fn an_edited_file_simply_loads_again_into_a_table_that_upserts() {
    for db in everywhere() {
        db.create_keyed("t", COLUMNS);
        for text in [csv(0..20).replace("row 7", "typo"), csv(0..20)] {
            db.write("t.csv", text);
            db.run(if db.is_mysql() { "load t.csv --on-duplicate update" } else { "load t.csv" })
                .ok()
                .says("loaded 20 rows");
        }
        assert_eq!(db.rows("t"), rows(0..20));
    }
}

#[test]
fn on_duplicate_skip_keeps_the_rows_that_are_there_and_counts_them() {
    let db = Db::mysql();
    db.create_keyed("t", COLUMNS);
    db.sql("INSERT INTO t VALUES (1, 'mine')");
    db.write("t.csv", csv(0..3) + "2,later\n");
    let result = db.run("load t.csv --on-duplicate skip --json").ok().json();
    assert_eq!((&result["NumberLoadedRows"], &result["NumberSkippedRows"]), (&2.into(), &2.into()));
    assert_eq!(db.rows("t"), ["0|row 0", "1|mine", "2|row 2"]);
}

#[test]
fn on_duplicate_update_leaves_alone_the_columns_that_a_file_lacks() {
    let db = Db::mysql();
    db.create_keyed("t", "id INT, a INT, b INT");
    db.sql("INSERT INTO t VALUES (1, 10, 20), (2, 10, 20)");
    db.write("a.csv", "id,a\n1,11\n");
    db.write("b.csv", "id,b\n2,22\n");
    db.run("load a.csv b.csv --table t --on-duplicate update").ok();
    assert_eq!(db.rows("t"), ["1|11|20", "2|10|22"]);
}

#[test]
fn a_key_that_repeats_within_the_input_is_refused_before_anything_is_written() {
    let db = Db::mysql();
    db.create_keyed("t", COLUMNS);
    db.write("t.csv", csv(0..30) + "4.0,again\n");
    db.run("load t.csv --batch-rows 5")
        .exits(1)
        .says("t.csv:32: repeats the unique key of t.csv:6")
        .says("--on-duplicate");
    assert_eq!(db.rows("t"), NOTHING);
}

#[test]
fn rows_that_the_application_updated_stop_the_rerun() {
    for keyed in [false, true] {
        let db = Db::mysql();
        if keyed {
            db.create_keyed("t", COLUMNS)
        } else {
            db.create("t", COLUMNS)
        }
        db.write("t.csv", csv(0..35));
        db.run("load t.csv").ok();
        db.sql("UPDATE t SET s = 'seen'");
        db.run("load t.csv").exits(4).says("changed or deleted since");
        assert_eq!(db.rows("t"), sorted((0..35).map(|id| format!("{id}|seen"))));
    }
}

#[test]
fn a_corrected_time_zone_stops_the_rerun() {
    for db in everywhere() {
        db.create("t", "id INT, at DATETIME");
        db.write("t.csv", "id,at\n1,2024-03-01T00:00:00Z\n");
        db.run("load t.csv --timezone UTC").ok();
        db.run("load t.csv --timezone Asia/Shanghai").exits(4).says("under other options");
        assert_eq!(db.rows("t"), ["1|2024-03-01 00:00:00"]);
        db.sql("TRUNCATE TABLE t");
        db.run("load t.csv --timezone Asia/Shanghai").ok();
        assert_eq!(db.rows("t"), ["1|2024-03-01 08:00:00"]);
    }
}

#[test]
fn rows_that_a_trigger_rewrote_are_not_taken_for_absent() {
    let db = Db::mariadb();
    db.create("t", COLUMNS);
    db.sql("CREATE TRIGGER shift BEFORE INSERT ON t FOR EACH ROW SET NEW.id = NEW.id + 1000");
    db.write("t.csv", csv(0..30));
    db.run("load t.csv --batch-rows 10").ok();
    db.run("load t.csv --batch-rows 10").exits(4);
    assert_eq!(db.rows("t").len(), 30);
}

#[test]
fn files_of_one_name_and_one_file_of_two_names_each_load_once() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        [("a/part.csv", 0..15), ("b/part.csv", 15..30), ("renamed.csv", 0..15)]
            .into_iter()
            .for_each(|(name, ids)| db.write(name, csv(ids)));
        for name in
            ["a/part.csv", "b/part.csv", "a/part.csv", "renamed.csv", "b/part.csv a/part.csv"]
        {
            db.run(&format!("load {name} --table t --batch-rows 10")).ok();
        }
        assert_eq!(db.rows("t"), rows(0..30));
    }
}

#[test]
fn a_new_file_each_day_loads_once_into_a_sum_table() {
    for db in warehouses() {
        db.create_as("t", "id INT, total BIGINT SUM", "AGGREGATE KEY(id)");
        for amount in [1, 10, 10, 100, 1] {
            db.write("t.csv", format!("id,total\n1,{amount}\n2,{amount}\n3,{amount}\n"));
            db.run("load t.csv --batch-rows 2").ok();
        }
        db.run("load t.csv --batch-rows 2").ok().says("cannot be sampled");
        db.write("t.csv", "id,total\n1,100\n2,100\n3,7\n");
        db.run("load t.csv --batch-rows 2").exits(4);
        assert_eq!(db.rows("t"), ["1|111", "2|111", "3|111"]);
    }
}

#[test]
fn many_small_files_share_batches_and_a_folder_that_grew_loads_only_the_new_ones() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        let names = |count: u32| {
            (0..count).map(|index| format!("{index}.csv")).collect::<Vec<_>>().join(" ")
        };
        (0..60).for_each(|index| db.write(&format!("{index}.csv"), csv(2 * index..2 * index + 2)));
        db.run(&format!("load {} --table t", names(40)))
            .ok()
            .says("loaded 80 rows")
            .says("in 1 batch");
        db.run(&format!("load {} --table t", names(60))).ok().says("loaded 40 rows");
        db.run("load 7.csv --table t").ok().says("nothing to load");
        assert_eq!(db.rows("t"), rows(0..120));
    }
}

#[test]
fn standard_input_is_checked_first_and_loaded_once() {
    for db in everywhere() {
        db.create("t", COLUMNS);
        let load = |text: String| {
            Outcome::fed(&mut db.command("load - --table t --batch-rows 2"), text.as_bytes())
        };
        load(csv(0..5) + "x,bad\n").exits(1).says("stdin:7");
        load(csv(0..5)).ok().says("loaded 5 rows");
        load(csv(0..5)).ok().says("nothing to load");
        load(csv(5..9)).ok().says("loaded 4 rows");
        assert_eq!(db.rows("t"), rows(0..9));
    }
}

#[test]
fn status_lists_each_load_with_its_rows_and_batches() {
    for db in local() {
        db.create("t", COLUMNS);
        assert_eq!(db.run("status --table t").ok().stdout, "no loads of t are known\n");
        db.write("t.csv", csv(0..35));
        db.run("load t.csv --batch-rows 10").ok();
        let wanted = "NAME   GENERATION                   ROWS  BATCHES  STATE\nt.csv  first                          35        4  finished\n";
        assert_eq!(db.run("status --table t").ok().stdout, wanted);
    }
}

/// The ledger and its labels are spelt out, as the first release stored them. Never change them.
#[test]
fn a_ledger_of_format_1_still_vouches_for_its_rows() {
    let db = Db::mysql();
    db.create("t", COLUMNS);
    db.sql("INSERT INTO t VALUES (1, 'a, b'), (2, NULL), (3, NULL), (4, 'D'), (5, NULL)");
    db.sql(
        "CREATE TABLE rowferry_labels (target VARCHAR(64) COLLATE utf8mb4_bin NOT NULL,
           label VARCHAR(128) COLLATE ascii_bin NOT NULL, format TINYINT UNSIGNED NOT NULL, name TEXT NOT NULL,
           loaded_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP, PRIMARY KEY (target, label))",
    );
    db.sql(
        "INSERT INTO rowferry_labels (target, label, format, name) VALUES
           ('t', 'rf1_6gujp2wg_a_csv_2fjwmg7du3dmy_g0_0_2_2_3_1msboqr2jgda0_1nyvvvt_jrp8ee1jc2cg', 1, 'a.csv'),
           ('t', 'rf1_6gujp2wg_a_csv_2fjwmg7du3dmy_g0_2_1_1_3_2t4rkop54o5uw_1nyvvvt_jrp8ee1jc2cg', 1, 'a.csv'),
           ('t', 'rf1_6gujp2wg_b_jsonl_3qfywbz7rfzy9_g0_0_2_2_2_13ns1z284dhf_1qxlo4x_13ns1z284dhf', 1, 'b.jsonl')",
    );
    db.write("a.csv", "id,s\n1,\"a, b\"\n2,\\N\n3,-\n6,f\n");
    db.write("b.jsonl", "{\"id\":4,\"s\":\"d\"}\n{\"id\":5}\n");
    db.run("load a.csv -t t --null -").ok().says("loaded 1 row").says("3 already there");
    db.run("load b.jsonl -t t --columns 's = upper(s)'").ok().says("nothing to load");
    assert_eq!(db.rows("t"), ["1|a, b", "2|~", "3|~", "4|D", "5|~", "6|f"]);
}
