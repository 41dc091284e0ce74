//! What Doris and StarRocks can do, as data.

use crate::model::dialect::Dialect;
use crate::model::features::{Caps, Features, Refusals, ValueLimits};
use crate::model::syntax::Syntax;
use crate::server::wire::column_type::MAX_WAREHOUSE_TEXT;
use crate::server::wire::{Pool, ServerInfo};

/// Both refuse an expression with more children, and StarRocks counts rows so.
const MAX_EXPRESSION_CHILDREN: usize = 10_000;
/// The server's own variable is only a hint, and one packet is the safe size.
const MAX_STATEMENT: u64 = (16 << 20) - 64;
/// Doris keeps the length of a document's key in one byte, and older versions let it wrap round.
const DORIS_DOCUMENT_KEY_BYTES: usize = 254;

pub(super) fn of(pool: &Pool) -> Features {
    let dialect = pool.dialect();
    let database = pool.database().map(str::to_owned);
    let schema_file = if dialect == Dialect::Doris {
        "schema.doris.sql"
    } else {
        "schema.starrocks.sql"
    };

    Features {
        dialect,
        display_name: database.clone(),
        database,
        caps: values_caps(dialect),
        bulk_caps: packed_caps(dialect),
        max_statement: MAX_STATEMENT,
        statement_remedy: "",
        has_transactions: false,
        restarts_ids: false,
        refuses_repeats: true,
        can_replace: true,
        has_collations: false,
        numbers_ids_in_order: false,
        usual_key_bytes: 128,
        has_strict_expressions: !pool.info.is_starrocks_2,
        values: value_limits(&pool.info),
        zone: pool.info.zone.clone(),
        asked_zone: pool.dialer.asked_zone().cloned(),
        timeout: pool.timeout(),
        schema_file,
        syntax: Syntax::Backslashes,
        refusals: refusals(&pool.info),
    }
}

/// A frontend's cost per row is flat from about 2,000 rows, and its plan takes about 100 bytes a
/// cell. It parses each statement on one thread, so more connections are what makes a load faster.
fn values_caps(dialect: Dialect) -> Caps {
    // The cap on bytes keeps StarRocks under its 3.5 million tokens.
    let starrocks = Caps {
        usual_rows: 10_000,
        most_rows: MAX_EXPRESSION_CHILDREN as u64,
        cells: 200_000,
        bytes: 2 << 20,
        connections: 4,
    };
    if dialect == Dialect::Doris {
        return Caps {
            usual_rows: 5_000,
            most_rows: u64::MAX,
            cells: 100_000,
            ..starrocks
        };
    }
    starrocks
}

/// Each batch is a version to compact, so these are as large as our memory allows: the driver holds
/// a statement three times, and hexadecimal doubles it on Doris.
fn packed_caps(dialect: Dialect) -> Caps {
    Caps {
        usual_rows: 100_000,
        most_rows: u64::MAX,
        cells: 500_000,
        bytes: if dialect == Dialect::Doris {
            3 << 20
        } else {
            9 << 19
        },
        connections: 2,
    }
}

fn value_limits(server: &ServerInfo) -> ValueLimits {
    let is_doris = server.dialect == Dialect::Doris;
    ValueLimits {
        stores_non_finite: server.is_doris_4,
        document_bytes: if is_doris {
            MAX_WAREHOUSE_TEXT
        } else {
            u64::MAX
        },
        document_key_bytes: if is_doris {
            DORIS_DOCUMENT_KEY_BYTES
        } else {
            usize::MAX
        },
        // StarRocks rounds such an integer after each digit, and Doris before 4 makes the whole
        // document NULL.
        misreads_long_integers: !server.is_doris_4,
        casts_lone_scalars: !is_doris,
        elements: MAX_EXPRESSION_CHILDREN,
        ..ValueLimits::NONE
    }
}

fn refusals(server: &ServerInfo) -> Refusals {
    let dialect = server.dialect;
    Refusals {
        on_duplicate: Some(format!(
            "{dialect} has no --on-duplicate skip; its key tables replace a row whose key they hold"
        )),
        atomic_clear: (!server.deletes_in_transactions()).then(|| refusal_to_remove(dialect)),
        ..Refusals::default()
    }
}

/// Says that a DELETE cannot go in one transaction with the rows that follow it.
pub(super) fn refusal_to_remove(dialect: Dialect) -> String {
    let which = match dialect {
        Dialect::Doris => "this version of Doris, this table or this statement",
        _ => "StarRocks",
    };
    format!(
        "{which} cannot delete rows and load others as one transaction; drop --atomic, or use --truncate"
    )
}
