//! What a server can tell beside the receipts: about its table, and about a batch in doubt.

use super::history::Partitions;

/// Whether the rows that were sent can be found again in the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Readable,
    /// A trigger may change rows on their way in, so only a row that is found proves anything.
    Rewritten,
    /// The account sees only some of the rows, so only a row that is found proves anything.
    Filtered,
    /// The account has no SELECT on the table.
    Denied,
    /// A rule of the server refuses the read, for example because it is too large.
    Blocked,
    /// The table adds rows up.
    Summed,
}

impl Access {
    /// Why the table cannot be compared with an input.
    pub(crate) fn obstacle(self) -> Option<&'static str> {
        match self {
            Self::Readable => None,
            Self::Rewritten => Some("a trigger may change its rows"),
            Self::Filtered => Some("a row policy hides some of its rows from this account"),
            Self::Denied => Some("this account has no SELECT on it"),
            Self::Blocked => Some("a rule of the server forbids this account to read it"),
            Self::Summed => Some("it aggregates its rows"),
        }
    }
}

/// The table at a glance. `None` is for what the account cannot see.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    pub(crate) access: Access,
    pub(crate) is_empty: Option<bool>,
    pub(crate) partitions: Option<Partitions>,
}

/// What the server says of a batch in doubt that is neither running nor known to be readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelEvidence {
    /// The batch was aborted, or the server would list its label and does not.
    Uncommitted,
    /// The server cannot say, but has had little time to forget the label.
    Recent,
    /// The server may have forgotten the label.
    Stale,
    /// The server refuses the label, and does not say whether its holder has committed.
    Held,
    /// The batch has ended, and any part of its rows may have been stored.
    Partial,
    /// The batch is committed, but may not be readable. If `is_recent`, waiting may still help.
    Committed { is_recent: bool },
}

impl LabelEvidence {
    /// Whether the batch may be committed, and not readable yet.
    pub(crate) fn may_be_unseen(&self) -> bool {
        matches!(self, Self::Committed { is_recent: true } | Self::Held)
    }
}
