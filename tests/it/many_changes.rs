//! The shortcuts that changes by key take when they are many.

use crate::support::db::{Db, local_real_servers};

#[test]
fn each_of_many_keys_is_matched_under_its_own_collation() {
    let db = Db::mysql();
    db.create(
        "t",
        "shop VARCHAR(20) CHARACTER SET latin1 COLLATE latin1_german2_ci, \
         code VARCHAR(20) COLLATE utf8mb4_general_ci, v INT, PRIMARY KEY (shop, code)",
    );

    // The keys are asked about in two full lists and a shorter one.
    let ids = 0..2345;
    let stored: Vec<String> = ids
        .clone()
        .map(|id| format!("('Mueller {}', 'É''{id}', {id})", id % 7))
        .collect();
    db.sql(&format!("INSERT INTO t VALUES {}", stored.join(",")));

    let records: String = ids
        .clone()
        .map(|id| format!("müller {},e'{id}\n", id % 7))
        .collect();
    db.write("t.csv", format!("shop,code\n{records}"));
    db.run("load t.csv --sync --max-deletes 0").ok();

    let mut expected: Vec<String> = ids
        .map(|id| format!("müller {}|e'{id}|{id}", id % 7))
        .collect();
    expected.sort();
    assert_eq!(db.rows("t"), expected);
}

#[test]
fn a_column_that_only_one_row_changes_is_set() {
    // Past the 64th, a column is always set.
    const WIDTH: usize = 70;
    let names: Vec<String> = (0..WIDTH).map(|place| format!("c{place}")).collect();

    for db in local_real_servers() {
        db.create(
            "t",
            &format!("id INT PRIMARY KEY, {} INT", names.join(" INT,")),
        );

        let mut rows: Vec<Vec<usize>> = (0..450).map(|id| vec![id; 1 + WIDTH]).collect();
        let lines = |rows: &[Vec<usize>], separator: &str| -> Vec<String> {
            let texts = |row: &Vec<usize>| row.iter().map(usize::to_string).collect::<Vec<_>>();
            rows.iter().map(|row| texts(row).join(separator)).collect()
        };
        db.sql(&format!(
            "INSERT INTO t VALUES ({})",
            lines(&rows, ",").join("),(")
        ));

        for row in &mut rows {
            row[5] += 1;
        }
        for (id, place) in [(0, 1), (199, 63), (200, 64), (300, 2), (449, WIDTH)] {
            rows[id][place] += 1;
        }
        let records = lines(&rows, ",").join("\n");
        db.write("t.csv", format!("id,{}\n{records}\n", names.join(",")));
        db.run("load t.csv --sync --batch-rows 200").ok();

        let mut expected = lines(&rows, "|");
        expected.sort();
        assert_eq!(db.rows("t"), expected);
    }
}
