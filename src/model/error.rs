//! Why a command failed, and the exit status that goes with it.

use std::io;

/// Why a load did not finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options contradict each other, or name a file or table that is not there.
    #[error("{0}")]
    Usage(String),
    /// An input cannot be read as rows of the table.
    #[error("{place}: {reason}")]
    Input {
        /// The file, with the line where there is one.
        place: String,
        /// What is wrong, and what to do about it.
        reason: String,
    },
    /// More rows were refused than the reject budget allows.
    #[error("{rejected} of {total} rows refused, so nothing was written; {remedy}")]
    Rejected {
        /// Rows that failed a check.
        rejected: u64,
        /// Rows that were checked.
        total: u64,
        /// The option that would let the other rows load.
        remedy: String,
    },
    /// The server refused a batch. None of that batch is in the table.
    #[error(
        "{place}: the server refused this data: {reason}\n\
         Fix the cause and run the same command."
    )]
    Refused {
        /// The file and the lines of the batch.
        place: String,
        /// The server's reason.
        reason: String,
    },
    /// The server committed a batch but kept only some of its rows.
    #[error(
        "{place}: the server committed this batch but stored {stored} of its {sent} rows \
         (an immutable partition does that). Sending it again would double the stored rows: \
         remove the cause and pass --only-missing, or pass --assume-loaded to go on without them"
    )]
    Short {
        /// The file and the lines of the batch.
        place: String,
        /// Rows sent.
        sent: u64,
        /// Rows that the server reported.
        stored: u64,
    },
    /// The table does not hold every row of the inputs.
    #[error("{missing} of {total} rows are not in {table}, first at {}", places.join(", "))]
    Missing {
        /// The table.
        table: String,
        /// Rows that it lacks.
        missing: u64,
        /// Rows that were looked for.
        total: u64,
        /// The files and lines of the first twenty.
        places: Vec<String>,
    },
    /// No connection could be made.
    #[error("cannot connect to {address}: {reason}")]
    Connect {
        /// The hosts that were tried.
        address: String,
        /// What went wrong, and what to do about it.
        reason: String,
    },
    /// The server failed or denied a statement.
    #[error("cannot {action}: {reason}")]
    Server {
        /// What was being done.
        action: String,
        /// The server's reason.
        reason: String,
    },
    /// A journal, spool or rejects file could not be used.
    #[error("cannot {action}: {cause}")]
    Io {
        /// What was being done.
        action: String,
        /// The operating system's reason.
        #[source]
        cause: io::Error,
    },
    /// The receipts and the table do not settle what a rerun should load.
    #[error("{found}\nWays out:\n  {}", ways_out.join("\n  "))]
    Undecided {
        /// What was found.
        found: String,
        /// Each option that settles the matter, with what it would do.
        ways_out: Vec<String>,
    },
    /// The cancel flag was set.
    #[error("interrupted; the same command resumes")]
    Interrupted,
}

impl Error {
    /// The exit status that the `rowferry` command gives this error.
    pub fn status(&self) -> u8 {
        match self {
            Self::Input { .. } | Self::Rejected { .. } => 1,
            Self::Refused { .. } | Self::Short { .. } | Self::Missing { .. } => 1,
            Self::Usage(_) => 2,
            Self::Connect { .. } | Self::Server { .. } | Self::Io { .. } => 3,
            Self::Undecided { .. } => 4,
            Self::Interrupted => 130,
        }
    }

    /// The server's own code for it: an error number such as `1062`, or PostgreSQL's SQLSTATE.
    pub fn server_code(&self) -> Option<&str> {
        let (Self::Connect { reason, .. }
        | Self::Server { reason, .. }
        | Self::Refused { reason, .. }) = self
        else {
            return None;
        };
        Some(reason.rsplit_once(CODE_MARK)?.1.split_once(']')?.0)
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub(crate) fn input(place: impl Into<String>, reason: impl ToString) -> Self {
        Self::Input {
            place: place.into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn server(action: impl Into<String>, reason: impl ToString) -> Self {
        Self::Server {
            action: action.into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn io(action: impl Into<String>, cause: io::Error) -> Self {
        Self::Io {
            action: action.into(),
            cause,
        }
    }

    pub(crate) fn spool(cause: io::Error) -> Self {
        Self::io(
            "use a temporary file (TMPDIR or TMP chooses its folder)",
            cause,
        )
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const CODE_MARK: &str = " [server code ";

/// A server's message with its code. Programs match on the fields of [`Error`], so the code travels
/// in the reason, where people can search for it too.
pub(crate) fn with_code(message: &str, code: impl std::fmt::Display) -> String {
    format!("{message}{CODE_MARK}{code}]")
}

/// A user's value as a message shows it: quoted, on one line, and short.
pub(crate) fn shown(text: &str) -> String {
    const CHARS_SHOWN: usize = 60;

    match text.char_indices().nth(CHARS_SHOWN) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// " (did you mean ...?)" for the nearest of `names`, or nothing if none is near.
pub(crate) fn suggestion<'a>(name: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    const CHARS_COMPARED: usize = 64;
    const LEAST_LIKENESS: f64 = 0.75;

    let name = name
        .chars()
        .take(CHARS_COMPARED)
        .collect::<String>()
        .to_lowercase();
    let rated = names
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&name, &known.to_lowercase()), known));

    match rated.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, known)) if likeness > LEAST_LIKENESS => {
            format!(" (did you mean `{known}`?)")
        }
        _ => String::new(),
    }
}
