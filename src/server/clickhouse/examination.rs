//! What `doctor` needs of ClickHouse.

use super::{ClickHouse, quote};
use crate::model::error::Result;
use crate::model::schema::TableName;
use crate::server::error::ServerError;
use crate::server::examination::{Examinable, Scratch, Specimen, Winner};
use crate::server::wire::Pool;
use crate::server::wire::specimens::TEXTS;

/// Each type, with the values at its edges.
const SPECIMENS: [(&str, &[&str]); 18] = [
    ("Bool", &["true", "false"]),
    ("Int8", &["-128", "127"]),
    ("UInt64", &["0", "18446744073709551615"]),
    (
        "Int128",
        &[
            "-170141183460469231731687303715884105728",
            "9007199254740993",
        ],
    ),
    (
        "UInt256",
        &[
            "0",
            "115792089237316195423570985008687907853269984665640564039457584007913129639935",
        ],
    ),
    (
        "Decimal(76,30)",
        &[
            "-9999999999999999999999999999999999999999999999.999999999999999999999999999999",
            "1e-30",
        ],
    ),
    ("Float32", &["-3.40282e38", "1.2e-38", "0.1", "NaN"]),
    (
        "Float64",
        &[
            "-1.7976931348623157e308",
            "5e-324",
            "945.2706955539223",
            "Infinity",
        ],
    ),
    ("Date", &["1970-01-01", "2149-06-06"]),
    ("Date32", &["1900-01-01", "2299-12-31"]),
    (
        "DateTime('America/New_York')",
        &[
            "1970-01-01T00:00:00Z",
            "2024-11-03T05:30:00Z",
            "2024-11-03T06:30:00Z",
            "2106-02-07T06:28:15Z",
        ],
    ),
    (
        "DateTime64(9)",
        &[
            "1900-01-01T00:00:00.000000001Z",
            "1969-12-31T23:59:59.5Z",
            "2262-04-11T23:47:15.999999999Z",
        ],
    ),
    ("String", TEXTS),
    ("FixedString(3)", &["abc", "北"]),
    ("Enum8('2' = 1, '1' = 2)", &["1", "2"]),
    ("UUID", &["123e4567-e89b-42d3-a456-426614174000"]),
    ("IPv4", &["0.0.0.0", "255.255.255.255"]),
    ("IPv6", &["::1", "::ffff:1.2.3.4", "2001:db8::ff00:42:8329"]),
];

/// The DROP comes first, so that only an account that may drop the table makes it.
fn make_scratch(pool: &Pool, name: &TableName, definition: &str) -> Result<(), ServerError> {
    let table = quote::table(name);
    pool.query(&format!("DROP TABLE IF EXISTS {table}"))?;
    pool.query(&format!("CREATE TABLE {table} {definition} ORDER BY id"))?;
    Ok(())
}

impl Examinable for ClickHouse {
    fn version(&self) -> String {
        self.pool.info.version.clone()
    }

    fn grants(&self) -> Vec<String> {
        let rows = self.pool.query("SHOW GRANTS").unwrap_or_default();
        rows.iter().map(|row| row.at(0).to_owned()).collect()
    }

    fn specimens(&self) -> Vec<Specimen> {
        SPECIMENS
            .into_iter()
            .map(|(ty, values)| Specimen { ty, values })
            .collect()
    }

    fn create_scratch(&self, name: &TableName, ty: &str) -> Result<Scratch> {
        let definition = format!("(id Int32, v Nullable({ty})) ENGINE = MergeTree");
        self.pool
            .scratch(make_scratch(&self.pool, name, &definition), ty)
    }

    fn create_keyed_scratch(&self, name: &TableName, _: Winner) -> Result<Scratch> {
        let definition = "(id Int32, v Int32, w Int32) ENGINE = ReplacingMergeTree";
        self.pool
            .scratch(make_scratch(&self.pool, name, definition), "INT")
    }

    fn drop_scratch(&self, name: &TableName) -> Result<()> {
        self.query(
            &format!("DROP TABLE IF EXISTS {} SYNC", quote::table(name)),
            "drop it",
        )?;
        Ok(())
    }
}
