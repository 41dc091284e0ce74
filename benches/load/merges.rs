//! The SQL that a user would write: load `input.csv` into a staging table, and merge it.
//!
//! Each is the fastest of the forms that docs/performance.md lists. All change the table in one
//! transaction, and get far more memory than a session has by default.

use crate::changes::Input;
use crate::orders::{COLUMNS, NAMES};
use crate::support::db::Db;

pub(crate) fn fastest(db: &Db, input: Input) -> String {
    let mut columns = COLUMNS.to_owned();
    if input == Input::Feed {
        columns += ", op CHAR(1)";
    }

    if db.is_postgres() {
        for_postgres(&db.spell(&columns), input)
    } else {
        for_mariadb(&columns, input)
    }
}

/// The pattern for each column beside the key, with its name in place of `#`.
fn each_value(pattern: &str) -> String {
    let items: Vec<String> = NAMES[1..]
        .iter()
        .map(|name| pattern.replace('#', name))
        .collect();
    items.join(", ")
}

fn for_mariadb(columns: &str, input: Input) -> String {
    let (stored, staged) = (each_value("o.#"), each_value("s.#"));
    let assignments = each_value("orders.# = s.#");

    // With only one table, a DELETE would run its subquery anew for each row.
    let absent = "DELETE o FROM orders o WHERE id NOT IN (SELECT id FROM s)";
    let marked = "DELETE o FROM s STRAIGHT_JOIN orders o ON o.id = s.id WHERE op = 'D'";
    let differing = format!("LEFT JOIN orders o USING (id) WHERE NOT ({stored}) <=> ({staged})");
    let (engine, delete, wanted) = match input {
        Input::FewRows => ("MyISAM", absent, differing.as_str()),
        Input::EveryRow | Input::EveryColumn => ("MyISAM", absent, ""),
        Input::Feed => ("MEMORY", marked, "WHERE op <> 'D'"),
    };

    format!(
        r#"SET tmp_table_size = 1 << 30, max_heap_table_size = 1 << 30;
        CREATE TEMPORARY TABLE s ({columns}) ENGINE = {engine};
        LOAD DATA LOCAL INFILE 'input.csv' INTO TABLE s FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '"' IGNORE 1 LINES;
        BEGIN;
        {delete};
        INSERT INTO orders SELECT s.id, {staged} FROM s {wanted} ON DUPLICATE KEY UPDATE {assignments};
        COMMIT;"#
    )
}

fn for_postgres(columns: &str, input: Input) -> String {
    let (stored, staged) = (each_value("o.#"), each_value("s.#"));
    let differs = format!("({stored}) IS DISTINCT FROM ({staged})");
    let update = format!("UPDATE SET {}", each_value("# = s.#"));

    let merge = match input {
        Input::FewRows => format!(
            "MERGE INTO orders o USING (
                SELECT coalesce(s.id, o.id) AS id, {staged}, s.id IS NULL AS is_absent
                FROM s FULL JOIN orders o ON o.id = s.id WHERE {differs}
            ) s ON o.id = s.id
            WHEN MATCHED AND is_absent THEN DELETE
            WHEN MATCHED THEN {update}"
        ),
        Input::EveryRow | Input::EveryColumn => format!(
            "DELETE FROM orders o WHERE NOT EXISTS (SELECT FROM s WHERE s.id = o.id);
            MERGE INTO orders o USING s ON o.id = s.id
            WHEN MATCHED AND {differs} THEN {update}"
        ),
        Input::Feed => format!(
            "SET enable_hashjoin = off; SET enable_mergejoin = off;
            MERGE INTO orders o USING s ON o.id = s.id
            WHEN MATCHED AND op = 'D' THEN DELETE
            WHEN MATCHED AND {differs} THEN {update}"
        ),
    };

    format!(
        r"SET temp_buffers = '512MB'; SET work_mem = '512MB'; SET jit = off;
        BEGIN;
        CREATE TEMPORARY TABLE s ({columns});
        \copy s FROM input.csv CSV HEADER NULL '\N'
        ANALYZE s (id);
        {merge} WHEN NOT MATCHED THEN INSERT VALUES (s.id, {staged});
        COMMIT;"
    )
}
