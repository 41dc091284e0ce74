//! The kinds of server, and the limits and defaults that follow from each.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// A kind of server. It is detected on connecting, never taken from the URL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Apache Doris.
    Doris,
    /// StarRocks.
    StarRocks,
    /// Oracle's MySQL.
    MySql,
    /// MariaDB.
    MariaDb,
}

/// Hard caps on one INSERT statement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caps {
    pub(crate) rows: u64,
    pub(crate) cells: u64,
    pub(crate) bytes: u64,
}

/// Doris and StarRocks refuse an expression with more children, and StarRocks counts rows so.
pub(crate) const MAX_EXPRESSION_CHILDREN: u64 = 10_000;

impl Dialect {
    /// Whether INSERT takes a label. The others get a ledger row instead.
    pub(crate) fn has_labels(self) -> bool {
        matches!(self, Self::Doris | Self::StarRocks)
    }

    /// A frontend's cost per row is flat from about 2,000 rows, and its plan takes about
    /// 100 bytes a cell. The byte cap keeps StarRocks under its 3.5 million tokens.
    pub(crate) fn caps(self, batch_rows: Option<u64>) -> Caps {
        let (rows, most_rows, cells) = match self {
            Self::Doris => (5_000, u64::MAX, 100_000),
            Self::StarRocks => (10_000, MAX_EXPRESSION_CHILDREN, 200_000),
            Self::MySql | Self::MariaDb => (5_000, u64::MAX, 200_000),
        };
        Caps { rows: batch_rows.unwrap_or(rows).min(most_rows), cells, bytes: 2 << 20 }
    }

    /// A frontend parses each statement on one thread, so connections are the lever there.
    pub(crate) fn default_connections(self) -> usize {
        if self.has_labels() { 4 } else { 2 }
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Doris => "Doris",
            Self::StarRocks => "StarRocks",
            Self::MySql => "MySQL",
            Self::MariaDb => "MariaDB",
        })
    }
}

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        [Self::Doris, Self::StarRocks, Self::MySql, Self::MariaDb]
            .into_iter()
            .find(|dialect| dialect.to_string().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::usage("the dialects are doris, starrocks, mysql and mariadb"))
    }
}
