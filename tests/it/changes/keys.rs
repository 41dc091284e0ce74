//! Which columns are the key, and which values are the same key.

use super::{FEED, UPSERT, changes, load_stops, stops, table};
use crate::support::db::{Db, real_servers};
use crate::support::sorted;

/// Two stored keys, as SQL, and as a file spells the first of them and a third key.
struct KeyType {
    name: &'static str,
    stored: [&'static str; 2],
    given: [&'static str; 2],
}

const fn key_type(
    name: &'static str,
    stored: [&'static str; 2],
    given: [&'static str; 2],
) -> KeyType {
    KeyType {
        name,
        stored,
        given,
    }
}

const UUIDS: [&str; 2] = [
    "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
    "'b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'",
];
const UPPER_UUIDS: [&str; 2] = [
    "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
    "C0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11",
];

#[rustfmt::skip]
const KEY_TYPES: [KeyType; 10] = [
    key_type("BIGINT", ["9007199254740993", "9007199254740992"], ["+09007199254740993", "-1"]),
    key_type("DECIMAL(22,2)", ["1.50", "12345678901234567890.01"], ["1.5", "12345678901234567890.02"]),
    key_type("VARCHAR(20)", ["'it''s 100%_é'", "''"], ["it's 100%_é", "a\\b"]),
    key_type("CHAR(5)", ["'ab'", "'abc'"], ["ab", "a"]),
    key_type("DATE", ["'2024-03-01'", "'2024-03-02'"], ["2024/03/01", "1999-12-31"]),
    key_type("DATETIME(3)", ["'2024-03-01 10:00:00.500'", "'2024-03-01 10:00:00.501'"], ["2024-03-01T10:00:00.5", "2024-03-01 10:00:00"]),
    key_type("TIME", ["'09:05:00'", "'09:05:01'"], ["09:05:00", "00:00:00"]),
    key_type("DOUBLE", ["0.1", "1e300"], ["1e-1", "0.30000000000000004"]),
    key_type("FLOAT", ["0.1", "16777216"], ["0.1", "1.2345678"]),
    key_type("UUID", UUIDS, UPPER_UUIDS),
];

/// Updates the first row, deletes the second, and inserts a third, which is then deleted by its key.
fn changes_rows_by(db: &Db, ty: &KeyType, options: &str) {
    println!("a key of {}", ty.name);
    let ([first, second], [known, new]) = (ty.stored, ty.given);
    table(
        db,
        &format!("k {} PRIMARY KEY, v INT, own INT", ty.name),
        &format!("({first}, 1, 7), ({second}, 2, 8)"),
    );

    db.write("t.csv", format!("k,v\n{known},10\n{new},30\n"));
    changes(db, &format!("t.csv --sync {options}"), [1, 1, 1, 0]);
    changes(db, &format!("t.csv {UPSERT} {options}"), [0, 0, 0, 2]);
    assert_eq!(db.lines_of("SELECT v, own FROM t"), ["10|7", "30|~"]);

    db.write("feed.csv", format!("op,k,v\nD,{new},\nU,{known},11\n"));
    changes(db, &format!("feed.csv {FEED} {options}"), [0, 1, 1, 0]);
    assert_eq!(db.lines_of("SELECT v, own FROM t"), ["11|7"]);
}

#[test]
fn a_key_of_any_type_finds_its_row_by_value() {
    for db in real_servers() {
        let is_mysql = db.dialect == rowferry::Dialect::MySql;
        for ty in KEY_TYPES.iter().filter(|ty| !is_mysql || ty.name != "UUID") {
            changes_rows_by(&db, ty, "");
        }

        let stored = if db.is_postgres() {
            ["'\\x00ff5c'", "'\\x00ff5c00'"]
        } else {
            ["x'00ff5c'", "x'00ff5c00'"]
        };
        let bytes = key_type("VARBINARY(8)", stored, ["00FF5C", "00fe27"]);
        changes_rows_by(&db, &bytes, "--binary hex");

        let moments = ["'2024-11-03 07:30:00'", "'2024-11-03 08:30:00'"];
        let with_offsets = ["2024-11-03T01:30:00-06:00", "2024-11-03T01:30:00Z"];
        let own_types = if db.is_postgres() {
            [
                key_type("timestamptz", moments, with_offsets),
                key_type("numeric", ["1.5", "1.51"], ["1.5", "100"]),
                key_type(
                    "inet",
                    ["'2001:db8::1'", "'10.0.0.1'"],
                    ["2001:db8::1", "10.0.0.2"],
                ),
            ]
        } else {
            [
                key_type("TIMESTAMP", moments, with_offsets),
                key_type("ENUM('2', '1', '3')", ["'1'", "'2'"], ["1", "3"]),
                key_type("BIT(9)", ["257", "1"], ["257", "49"]),
            ]
        };
        for ty in &own_types {
            changes_rows_by(&db, ty, "");
        }
    }
}

#[test]
fn every_part_of_a_composite_key_counts() {
    for db in real_servers() {
        table(
            &db,
            "a VARCHAR(9), b VARCHAR(9), day DATE, v INT, PRIMARY KEY (day, a, b)",
            "('x', 'yz', '2024-03-01', 1), ('xy', 'z', '2024-03-01', 2), ('x', 'z', '2024-03-01', 3), ('x', 'yz', '2024-03-02', 4)",
        );

        // The parts of these two keys also spell those of the other two rows.
        db.write(
            "t.csv",
            "op,b,a,day,v\nD,yz,x,2024-03-02,\nU,z,xy,2024-03-01,20\n",
        );
        changes(&db, &format!("t.csv {FEED}"), [0, 1, 1, 0]);
        assert_eq!(db.lines_of("SELECT v FROM t"), ["1", "20", "3"]);

        db.write("part.jsonl", "{\"a\":\"x\",\"b\":\"z\",\"day\":\"2024-03-01\",\"v\":5}\n{\"a\":\"x\",\"b\":\"z\",\"v\":6}\n");
        stops(&db, "part.jsonl --update-only", 1).says("part.jsonl:2");
    }
}

/// Columns under whose collation `cafe` is also the other spelling.
fn loose_columns(db: &Db) -> Vec<(&'static str, &'static str)> {
    if db.is_postgres() {
        db.sql("CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)");
        return vec![
            ("text COLLATE loose", "CAFE"),
            ("text COLLATE loose", "café"),
        ];
    }

    vec![
        ("VARCHAR(9) COLLATE utf8mb4_general_ci", "CAFE"),
        ("VARCHAR(9) COLLATE utf8mb4_unicode_ci", "café"),
        ("VARCHAR(9) COLLATE latin1_swedish_ci", "Café"),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "cafe "),
    ]
}

#[test]
fn two_spellings_under_a_collation_are_refused_but_a_sync_respells_the_row() {
    for db in real_servers() {
        for (column, other) in loose_columns(&db) {
            println!("{other:?} in {column}");
            table(
                &db,
                &format!("k {column} PRIMARY KEY, v INT, own INT"),
                "('cafe', 1, 7), ('x', 1, 8)",
            );

            db.write("t.csv", format!("k,v\nx,1\n\"{other}\",2\n"));
            stops(&db, &format!("t.csv {UPSERT}"), 1)
                .says("t.csv:3")
                .says("collation");
            db.write("feed.csv", format!("op,k\nD,\"{other}\"\n"));
            stops(&db, &format!("feed.csv {FEED}"), 1).says("feed.csv:2");

            changes(&db, "t.csv --sync", [0, 1, 0, 1]);
            assert_eq!(db.rows("t"), [&format!("{other}|2|7"), "x|1|8"]);

            db.sql("DELETE FROM t");
            db.write("both.csv", format!("k,v\ncafe,1\n\"{other}\",2\n"));
            for how in [UPSERT, "--sync", "--sync --order-by v"] {
                stops(&db, &format!("both.csv {how}"), 1).says("both.csv:3");
            }
        }
    }
}

#[test]
fn under_an_exact_collation_every_spelling_is_a_key_of_its_own() {
    for db in real_servers() {
        let column = if db.is_postgres() {
            "text"
        } else if db.dialect == rowferry::Dialect::MySql {
            "VARCHAR(9) COLLATE utf8mb4_0900_bin"
        } else {
            "VARCHAR(9) COLLATE utf8mb4_nopad_bin"
        };
        table(
            &db,
            &format!("k {column} PRIMARY KEY, v INT"),
            "('ab', 1), ('AB', 2), ('ab ', 3)",
        );

        db.write("t.csv", "k,v\n\"ab \",3\nAB,20\náb,4\n");
        changes(&db, "t.csv --sync", [1, 1, 1, 1]);
        assert_eq!(db.rows("t"), ["AB|20", "ab |3", "áb|4"]);
    }
}

#[cfg(feature = "postgres")]
#[test]
fn citext_makes_two_spellings_one_key() {
    let db = Db::postgres();
    db.sql("CREATE EXTENSION citext");
    table(
        &db,
        "k citext PRIMARY KEY, v INT, own INT",
        "('Ann@x', 1, 7), ('Bob@x', 2, 8)",
    );

    db.write("t.csv", "op,k,v\nU,ann@X,5\nU,ANN@x,6\nD,bob@x,\n");
    changes(&db, &format!("t.csv {FEED}"), [0, 1, 1, 0]);
    assert_eq!(db.lines_of("SELECT lower(k), v, own FROM t"), ["ann@x|6|7"]);

    db.write("all.csv", "k,v\nANN@X,6\n");
    changes(&db, "all.csv --sync", [0, 1, 0, 0]);
    assert_eq!(db.rows("t"), ["ANN@X|6|7"]);
}

#[test]
fn any_columns_can_be_named_as_the_key_if_they_tell_the_inputs_rows_apart() {
    for db in real_servers() {
        table(
            &db,
            "day DATE, shop TEXT, n INT",
            "('2024-03-01', 'a', 1), ('2024-03-09', 'a', 2), ('2024-03-09', 'a', 3), (NULL, 'a', 4)",
        );
        db.write("t.csv", "day,shop,n\n2024-03-01,a,5\n2024-03-02,a,6\n");
        for how in [UPSERT, "--sync", "--update-only"] {
            stops(&db, &format!("t.csv {how}"), 2).says("--key");
        }
        stops(&db, &format!("t.csv {UPSERT} --key day,town"), 2).says("town");

        // Rows that share a key are no obstacle while the input lacks that key.
        changes(&db, &format!("t.csv {UPSERT} --key day,shop"), [1, 1, 0, 0]);
        assert_eq!(db.lines_of("SELECT n FROM t"), ["2", "3", "4", "5", "6"]);

        db.write("shared.csv", "op,day,shop\nD,2024-03-09,a\n");
        stops(&db, &format!("shared.csv {FEED} --key day,shop"), 4).says("2024-03-09");

        db.write("null.csv", "day,shop,n\n2024-03-01,a,5\n\\N,a,4\n");
        stops(&db, "null.csv --update-only --key day,shop", 1).says("null.csv:3");

        // No input can have the key of the row with a NULL.
        changes(&db, "t.csv --sync --key day,shop", [0, 0, 3, 2]);
        assert_eq!(db.lines_of("SELECT n FROM t"), ["5", "6"]);
    }
}

#[test]
fn without_the_primary_key_the_first_unique_key_that_is_given_is_used() {
    for db in real_servers() {
        table(
            &db,
            "id INT AUTO_INCREMENT PRIMARY KEY, mail VARCHAR(9) UNIQUE, sku VARCHAR(9) UNIQUE, name VARCHAR(9) NOT NULL, price INT",
            "(11, 'a@x', 'A', 'a', 1), (12, 'b@x', 'B', 'b', 2)",
        );

        db.write("t.csv", "sku,price\nB,20\nZ,90\n");
        stops(&db, "t.csv --update-only", 1).says("t.csv:3");
        changes(&db, "t.csv --update-only --max-rejects 1", [0, 1, 0, 0]).says("`sku`");
        assert_eq!(db.rows("t"), ["11|a@x|A|a|1", "12|b@x|B|b|20"]);

        // Only a new key needs the required columns.
        stops(&db, &format!("t.csv {UPSERT}"), 1)
            .says("t.csv:3")
            .says("name");
    }
}

#[test]
fn an_id_that_the_server_draws_never_finds_a_stored_row() {
    for db in real_servers() {
        // On PostgreSQL this leaves the sequence at its start.
        table(
            &db,
            "id INT AUTO_INCREMENT PRIMARY KEY, s VARCHAR(9)",
            "(1, 'old'), (2, 'old')",
        );
        db.write("t.csv", "id,s\n,drawn\n2,new\n");
        stops(&db, "t.csv --sync", 1).says("t.csv:2");

        for _ in 0..2 {
            db.run(&format!("load t.csv {UPSERT}")).ok();
            assert_eq!(db.rows("t"), ["1|old", "2|new", "3|drawn"]);
        }
    }
}

#[test]
fn a_clash_on_another_unique_key_overwrites_nothing() {
    for db in real_servers() {
        table(
            &db,
            "id INT PRIMARY KEY, mail VARCHAR(9) UNIQUE, v INT",
            "(1, 'a', 0), (2, 'b', 0)",
        );
        db.write("t.csv", "id,mail,v\n3,a,1\n2,a,1\n4,d,1\n1,a,0\n");
        load_stops(&db, "t.csv --sync --max-rejects 1", 1)
            .says("t.csv:2: the server refused")
            .says("t.csv:3: the server refused");

        db.run(&format!("load t.csv {UPSERT} --max-rejects 2")).ok();
        assert_eq!(db.rows("t"), ["1|a|0", "2|b|0", "4|d|1"]);
    }
}

#[test]
fn a_sync_of_many_rows_respells_each_key_and_deletes_only_the_absent_ones() {
    for db in real_servers() {
        let (column, _) = loose_columns(&db)[0];
        table(
            &db,
            &format!("part INT, k {column}, own INT, PRIMARY KEY (part, k)"),
            "",
        );
        db.sql(&db.spell("INSERT INTO t SELECT seq % 3, concat('é', seq), seq FROM seq_1_to_1300"));

        let records: String = (101..1311)
            .map(|id| format!("{},E{id}\n", id % 3))
            .collect();
        db.write("t.csv", format!("part,k\n{records}"));
        changes(&db, "t.csv --sync", [10, 1200, 100, 0]);

        let kept = (101..1311).map(|id| match id {
            ..=1300 => format!("E{id}|{id}"),
            _ => format!("E{id}|~"),
        });
        assert_eq!(db.lines_of("SELECT k, own FROM t"), sorted(kept));
    }
}

#[test]
fn a_refused_record_keeps_the_row_that_has_its_key_in_another_spelling() {
    for db in real_servers() {
        let (column, other) = loose_columns(&db)[0];
        table(
            &db,
            &format!("k {column} PRIMARY KEY, v INT"),
            "('cafe', 1), ('x', 2), ('y', 3)",
        );

        db.write("t.csv", format!("k,v\n{other},many\nx,2\n"));
        changes(&db, "t.csv --sync --max-rejects 1", [0, 0, 1, 1]);
        assert_eq!(db.rows("t"), ["cafe|1", "x|2"]);
    }
}
