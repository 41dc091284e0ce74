//! What `doctor` asks of PostgreSQL.

use super::{Postgres, quote, reply};
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::server::examination::{Examinable, Scratch, Specimen, Winner};
use crate::server::ledger::rows::ledger_of;
use crate::server::wire::specimens::{BYTES, COMMON, TEXTS};

const READ_ONLY: &str = "25006";
const NO_SUCH_TYPE: &str = "42704";

impl Postgres {
    /// No use of the table is tried, since the account that makes a table owns it.
    fn make_scratch(&self, name: &TableName, columns: &str) -> Result<Scratch> {
        let sql = format!("CREATE TABLE {} ({columns})", quote::table(name));
        let Err(error) = self.pool.query(&sql) else {
            return Ok(Scratch::Made);
        };

        if error.has_state(&[reply::DENIED, READ_ONLY]) {
            Ok(Scratch::Denied(error.to_string()))
        } else if error.has_state(&[NO_SUCH_TYPE]) {
            Ok(Scratch::LacksType(error.to_string()))
        } else {
            Err(error.during("make a scratch table"))
        }
    }
}

impl Examinable for Postgres {
    fn version(&self) -> String {
        self.pool.version.clone()
    }

    fn grants(&self) -> Vec<String> {
        let sql = "SELECT 'superuser' FROM pg_roles WHERE rolname = current_user AND rolsuper UNION ALL \
                   SELECT 'CREATE in ' || current_schema() WHERE has_schema_privilege(current_schema(), 'CREATE')";
        self.pool.query(sql).unwrap_or_default().concat()
    }

    fn specimens(&self) -> Vec<Specimen> {
        specimens()
    }

    fn create_scratch(&self, name: &TableName, ty: &str) -> Result<Scratch> {
        self.make_scratch(name, &format!("id integer, v {ty}"))
    }

    fn create_keyed_scratch(&self, name: &TableName, _: Winner) -> Result<Scratch> {
        self.make_scratch(name, "id integer PRIMARY KEY, v integer, w integer")
    }

    fn drop_scratch(&self, name: &TableName) -> Result<()> {
        let sql = format!(
            "DROP TABLE IF EXISTS {}, {}",
            quote::table(name),
            quote::table(&ledger_of(name))
        );
        self.pool.ask(&sql, "drop it")?;
        Ok(())
    }
}

/// PostgreSQL's types, each with the values at its edges.
fn specimens() -> Vec<Specimen> {
    // The last of the common specimens is JSON.
    let document = COMMON[COMMON.len() - 1].values;
    let all: [(&str, &'static [&'static str]); 18] = [
        ("boolean", &["true", "false"]),
        ("smallint", &["-32768", "32767"]),
        ("integer", &["-2147483648", "2147483647"]),
        (
            "bigint",
            &[
                "-9223372036854775808",
                "9007199254740993",
                "9223372036854775807",
            ],
        ),
        (
            "numeric",
            &[
                "-99999999999999999999999999999999999.999999999999999999999999999999",
                "1e-30",
            ],
        ),
        ("real", &["-3.40282e38", "1.2e-38", "0.1", "NaN"]),
        (
            "double precision",
            &[
                "-1.7976931348623157e308",
                "2.3e-308",
                "945.2706955539223",
                "-Infinity",
            ],
        ),
        ("text", TEXTS),
        ("char(12)", &["", " a", "é北😀"]),
        ("bytea", BYTES),
        ("date", &["0001-01-01", "2024-02-29", "9999-12-31"]),
        (
            "timestamp",
            &["0001-01-01 00:00:00.000001", "9999-12-31 23:59:59.999999"],
        ),
        (
            "timestamptz",
            &["1800-01-01 00:00:00.000001+08:00", "2024-11-03T06:30:00Z"],
        ),
        ("time", &["00:00:00.000001", "24:00:00"]),
        ("uuid", &["123e4567-e89b-42d3-a456-426614174000"]),
        ("json", document),
        ("jsonb", document),
        ("text[]", &["[]", r#"["a,b","{}","NULL",null," ",""]"#]),
    ];
    all.into_iter()
        .map(|(ty, values)| Specimen { ty, values })
        .collect()
}
