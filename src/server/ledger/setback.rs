//! Why a transaction did not get to its end, in the terms that decide what is done next.

use crate::model::error::Error;
use crate::server::batch::CommitError;

pub(crate) const LOST_LOCK: &str = "the lock on the table was lost; the same command resumes";

pub(crate) struct Setback {
    pub(super) cause: Cause,
    /// What the user is told if the load ends here.
    pub(super) error: CommitError,
    /// The COMMIT was sent, and nothing proves that it had no effect.
    pub(super) may_have_committed: bool,
}

pub(crate) enum Cause {
    /// The ledger has one of the batch's receipts.
    Recorded,
    LostLock,
    /// It may pass, as a deadlock or a lost connection does. The text is shown while waiting.
    Passing(String),
    /// The server's reply is not known to pass, nor to last.
    Unrecognised(String),
    Lasting,
}

impl Setback {
    pub(crate) fn new(cause: Cause, error: CommitError) -> Self {
        Self {
            cause,
            error,
            may_have_committed: false,
        }
    }

    pub(crate) fn lost_lock() -> Self {
        Self::new(Cause::LostLock, CommitError::Failed(LOST_LOCK.into()))
    }

    /// The server did not take the rows as they are.
    pub(crate) fn refused(reason: String) -> Self {
        Self::new(Cause::Lasting, CommitError::Refused(reason))
    }

    /// The error for a caller that can start a new transaction by itself.
    pub(super) fn into_error(self) -> CommitError {
        match self.cause {
            Cause::Passing(reason) => CommitError::Passing(reason),
            Cause::LostLock => CommitError::Passing(LOST_LOCK.into()),
            Cause::Recorded | Cause::Unrecognised(_) | Cause::Lasting => self.error,
        }
    }

    pub(crate) fn may_have_committed(&self) -> bool {
        self.may_have_committed
    }

    /// The same setback, after which nothing may be tried again.
    pub(crate) fn lasting(self) -> Self {
        Self {
            cause: Cause::Lasting,
            ..self
        }
    }

    /// Marks the setback of a COMMIT that may have gone through.
    pub(crate) fn in_doubt(self) -> Self {
        Self {
            may_have_committed: true,
            ..self
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::new(Cause::Lasting, error.into())
    }
}
