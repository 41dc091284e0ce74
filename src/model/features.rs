//! What a server can do, as data.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::dialect::Dialect;
use crate::model::record::MAX_JSON_DEPTH;
use crate::model::syntax::Syntax;

#[derive(Clone, Debug)]
pub(crate) struct Features {
    pub(crate) dialect: Dialect,
    /// The database of tables that name none. On PostgreSQL this is the schema.
    pub(crate) database: Option<String>,
    /// The database's name as people know it, which on PostgreSQL is not the schema's.
    pub(crate) display_name: Option<String>,
    /// For rows as VALUES, and for rows in bulk.
    pub(crate) caps: Caps,
    pub(crate) bulk_caps: Caps,
    /// The longest statement that the server takes, and how to raise that, if it can be raised.
    pub(crate) max_statement: u64,
    pub(crate) statement_remedy: &'static str,
    /// A removal and a load can be one transaction, which takes its batches one at a time.
    pub(crate) has_transactions: bool,
    /// Emptying a table within a transaction starts its generated ids anew.
    pub(crate) restarts_ids: bool,
    /// The server refuses a label that has been committed.
    pub(crate) refuses_repeats: bool,
    /// Rows can be replaced all or nothing.
    pub(crate) can_replace: bool,
    /// Unequal text may be one key.
    pub(crate) has_collations: bool,
    /// Generated ids follow the order in which rows arrive, and users rely on that.
    pub(crate) numbers_ids_in_order: bool,
    /// The most bytes of a primary key, unless the cluster is set otherwise.
    pub(crate) usual_key_bytes: usize,
    /// An expression that fails gives an error, and not NULL.
    pub(crate) has_strict_expressions: bool,
    pub(crate) values: ValueLimits,
    /// The session's zone, unless the server knows it only by an abbreviation.
    pub(crate) zone: Option<TimeZone>,
    /// That of `--timezone`.
    pub(crate) asked_zone: Option<TimeZone>,
    pub(crate) timeout: Duration,
    /// The schema file that `seed` prefers to `schema.sql`.
    pub(crate) schema_file: &'static str,
    pub(crate) syntax: Syntax,
    pub(crate) refusals: Refusals,
}

/// The options that a server cannot obey, each with the message that says so.
#[derive(Clone, Debug, Default)]
pub(crate) struct Refusals {
    pub(crate) atomic: Option<String>,
    /// `--atomic` together with `--clear`.
    pub(crate) atomic_clear: Option<String>,
    /// `--on-duplicate skip`.
    pub(crate) on_duplicate: Option<String>,
    pub(crate) partitions: Option<String>,
}

impl Dialect {
    /// Whether the unique key of a table that is made for this server may have a nullable column.
    pub(crate) fn takes_nullable_keys(self) -> bool {
        self != Self::ClickHouse
    }

    /// Whether such a key takes NULL for a value, so that one row with it replaces another.
    pub(crate) fn merges_null_keys(self) -> bool {
        self.is_warehouse()
    }
}

/// The limits on batches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caps {
    pub(crate) usual_rows: u64,
    pub(crate) most_rows: u64,
    pub(crate) cells: u64,
    pub(crate) bytes: u64,
    /// Batches in flight, unless the user says otherwise.
    pub(crate) connections: usize,
}

impl Caps {
    /// The usual ones, for VALUES and for LOAD DATA or COPY.
    pub(crate) const STATEMENTS: Self = Self {
        usual_rows: 5_000,
        most_rows: u64::MAX,
        cells: 200_000,
        bytes: 2 << 20,
        connections: 2,
    };
    pub(crate) const STREAMS: Self = Self {
        usual_rows: 20_000,
        cells: 400_000,
        bytes: 4 << 20,
        ..Self::STATEMENTS
    };
}

/// The limits on a value that its column's type does not tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ValueLimits {
    /// NaN and the infinities.
    pub(crate) stores_non_finite: bool,
    pub(crate) document_bytes: u64,
    pub(crate) document_depth: usize,
    pub(crate) document_key_bytes: usize,
    /// Its JSON parser may change the last digits of a long fraction.
    pub(crate) misreads_long_doubles: bool,
    /// Its JSON parser changes or refuses an integer of over 64 bits, unless that has an exponent.
    pub(crate) misreads_long_integers: bool,
    /// A document that is one number or word goes in through a cast, which takes no `null`.
    pub(crate) casts_lone_scalars: bool,
    /// In one array, map or struct.
    pub(crate) elements: usize,
}

impl ValueLimits {
    pub(crate) const NONE: Self = Self {
        stores_non_finite: true,
        document_bytes: u64::MAX,
        document_depth: MAX_JSON_DEPTH,
        document_key_bytes: usize::MAX,
        misreads_long_doubles: false,
        misreads_long_integers: false,
        casts_lone_scalars: false,
        elements: usize::MAX,
    };
}
