//! What ClickHouse can do, as data.

use crate::model::dialect::Dialect;
use crate::model::features::{Caps, Features, Refusals, ValueLimits};
use crate::model::syntax::Syntax;
use crate::server::wire::Pool;

/// The port takes a statement from one packet.
pub(super) const MAX_STATEMENT: u64 = (16 << 20) - 64;

/// Each batch is a part to merge, in every partition that it touches, so it has many rows. Its
/// bytes stay few, since a float is sent in five times its digits.
const CAPS: Caps = Caps {
    usual_rows: 100_000,
    ..Caps::STATEMENTS
};

pub(super) fn of(pool: &Pool) -> Features {
    let database = pool.database().unwrap_or("default");
    let asked_zone = pool.dialer.asked_zone();

    Features {
        dialect: Dialect::ClickHouse,
        database: Some(database.to_owned()),
        display_name: Some(database.to_owned()),
        caps: CAPS,
        bulk_caps: CAPS,
        max_statement: MAX_STATEMENT,
        statement_remedy: "",
        has_transactions: false,
        restarts_ids: false,
        refuses_repeats: false,
        can_replace: false,
        has_collations: false,
        numbers_ids_in_order: false,
        usual_key_bytes: usize::MAX,
        has_strict_expressions: true,
        values: ValueLimits::NONE,
        zone: asked_zone.or(pool.info.zone.as_ref()).cloned(),
        asked_zone: asked_zone.cloned(),
        timeout: pool.timeout(),
        schema_file: "schema.clickhouse.sql",
        syntax: Syntax::Backslashes,
        refusals: refusals(),
    }
}

fn refusals() -> Refusals {
    let refusal = |what: &str| Some(format!("ClickHouse takes no {what}"));
    Refusals {
        atomic: refusal("--atomic, since an INSERT over several partitions is not"),
        atomic_clear: None,
        on_duplicate: refusal(
            "--on-duplicate skip, since a ReplacingMergeTree keeps the later row",
        ),
        partitions: refusal("--partitions; select the rows with --where"),
    }
}
