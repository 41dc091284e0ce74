//! Gets one transaction committed once: under a label, or with its ledger rows.

pub(crate) mod labelled;
pub(crate) mod transactional;

use crate::error::Error;
use crate::receipt::plan::Word;

/// An unrecognised error is retried, since it may hide a commit, but not for long.
const UNRECOGNISED_TRIES: u32 = 4;

#[derive(Debug)]
pub(crate) enum Delivery {
    /// `duplicates` is how many rows MySQL skipped for their keys.
    Committed { duplicates: u64 },
    /// An earlier run or another machine had committed it.
    Found,
    /// The server will not say how the label stands. The table's rows may.
    Undecided(Word),
    /// Committed with only this many rows.
    Short(u64),
    /// `settled` if no attempt can commit any more.
    Failed { cause: Cause, settled: bool },
}

#[derive(Debug)]
pub(crate) enum Cause {
    /// The server's reason for refusing the data.
    Refused(String),
    Other(String),
    Error(Error),
}

impl Cause {
    pub(crate) fn at(self, place: String) -> Error {
        match self {
            Self::Refused(reason) => Error::Refused { place, reason },
            Self::Other(reason) => Error::server(format!("commit {place}"), reason),
            Self::Error(error) => error,
        }
    }
}
