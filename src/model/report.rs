//! What a load did: counts that account for every record, and the rows that were refused.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use crate::model::error::{Error, shown};
use crate::model::schema::TableName;

/// What a load or a check did. After a load, loaded, skipped, rejected and unselected rows
/// add up to the total.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// The table, with its database.
    pub table: String,
    /// The load's name: its label, or the name of its first input.
    pub label: String,
    /// Records read.
    pub total_rows: u64,
    /// Rows that this run committed.
    pub loaded_rows: u64,
    /// Rows that were in the table already.
    pub skipped_rows: u64,
    /// Whether the load went by key, so that the next three counts hold. Each compares a key's row
    /// before and after. The records of a key that stays as it was are among the skipped rows.
    pub is_by_key: bool,
    /// Keys that had no row, and have one now.
    pub inserted_rows: u64,
    /// Keys whose row has other values now.
    pub updated_rows: u64,
    /// Rows that are gone.
    pub deleted_rows: u64,
    /// Rows that failed a check.
    pub rejected_rows: u64,
    /// Rows that the filter left out.
    pub unselected_rows: u64,
    /// Values of accepted rows that were `NA`, `N/A` or `#N/A`, and are NULL.
    pub null_markers: u64,
    /// Whether the table was compared with every row, so that the next two counts hold.
    pub is_verified: bool,
    /// Rows of the inputs that the table lacks.
    pub missing_rows: u64,
    /// Further copies of the inputs' rows that the table holds.
    pub surplus_rows: u64,
    /// Bytes in the inputs.
    pub bytes: u64,
    /// Transactions that this run committed.
    pub batches: u64,
    /// How long it took.
    pub elapsed: Duration,
    /// The first twenty refused rows.
    pub rejects: Vec<Reject>,
    /// The refused rows by column: how many, and the first. `None` is for faults of a whole row.
    pub rejects_by_column: BTreeMap<Option<String>, (u64, Reject)>,
    /// What was detected or decided along the way.
    pub notes: Vec<String>,
    /// Those of the notes that tell of a guess which changes how values are read.
    pub guesses: Vec<String>,
    /// What the user should look into, though the load did not fail.
    pub warnings: Vec<String>,
    /// The notes and the warnings together, each with its kind.
    pub notices: Vec<Notice>,
}

/// Something that a load has to say beside its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// What was detected or decided along the way.
    Detail(String),
    /// A guess which changes how values are read.
    Guess(String),
    /// The statement that has made the table.
    Created(String),
    /// An input gave no rows. Among fixtures, that is a way to ask for an empty table.
    EmptyInput(String),
    /// Anything else that the user should look into.
    Warning(String),
}

impl Notice {
    /// The message.
    pub fn text(&self) -> &str {
        match self {
            Self::Detail(text) | Self::Guess(text) | Self::Created(text) => text,
            Self::EmptyInput(text) | Self::Warning(text) => text,
        }
    }

    /// Whether it is among [`Report::warnings`], and not among [`Report::notes`].
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::EmptyInput(_) | Self::Warning(_))
    }
}

const REJECTS_KEPT: usize = 20;

impl Report {
    /// `bytes` is the size of the inputs.
    pub(crate) fn new(table: &TableName, label: &str, bytes: u64) -> Self {
        Self {
            table: table.to_string(),
            label: label.to_owned(),
            bytes,
            ..Self::default()
        }
    }

    /// Rows that passed the filter and every check.
    pub fn accepted_rows(&self) -> u64 {
        self.total_rows - self.rejected_rows - self.unselected_rows
    }

    pub(crate) fn add_reject(&mut self, reject: Reject) {
        self.rejected_rows += 1;
        let group = self.rejects_by_column.entry(reject.column.clone());
        group.or_insert_with(|| (0, reject.clone())).0 += 1;
        if self.rejects.len() < REJECTS_KEPT {
            self.rejects.push(reject);
        }
    }

    /// Counts what an earlier try of the same command has committed, and this one has found there.
    pub(crate) fn add_loaded_of(&mut self, earlier: &Self) {
        self.loaded_rows += earlier.loaded_rows;
        self.skipped_rows = self.skipped_rows.saturating_sub(earlier.loaded_rows);
        self.batches += earlier.batches;
        self.inserted_rows += earlier.inserted_rows;
        self.updated_rows += earlier.updated_rows;
        self.elapsed += earlier.elapsed;
    }

    /// Takes the refused rows of a later check of the same inputs, and what it says of them.
    pub(crate) fn take_rejects_of(&mut self, later: Self) {
        self.rejected_rows = later.rejected_rows;
        self.rejects = later.rejects;
        self.rejects_by_column = later.rejects_by_column;

        for notice in later.notices {
            if !self.notices.contains(&notice) {
                self.tell(notice);
            }
        }
    }

    /// A note is kept only once, however often it is told.
    pub(crate) fn tell(&mut self, notice: Notice) {
        let text = notice.text().to_owned();
        if notice.is_warning() {
            self.warnings.push(text);
        } else if self.notes.contains(&text) {
            return;
        } else {
            if matches!(notice, Notice::Guess(_)) {
                self.guesses.push(text.clone());
            }
            self.notes.push(text);
        }
        self.notices.push(notice);
    }

    /// Puts these notices before all that have been told.
    pub(crate) fn tell_first(&mut self, early: Vec<Notice>) {
        if early.is_empty() {
            return;
        }

        let later = std::mem::take(&mut self.notices);
        self.notes.clear();
        self.guesses.clear();
        self.warnings.clear();
        for notice in early.into_iter().chain(later) {
            self.tell(notice);
        }
    }

    pub(crate) fn note(&mut self, note: String) {
        self.tell(Notice::Detail(note));
    }

    pub(crate) fn note_guess(&mut self, guess: String) {
        self.tell(Notice::Guess(guess));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        self.tell(Notice::Warning(warning));
    }

    pub(crate) fn warn_of_all(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            self.warn(warning);
        }
    }
}

/// A row that failed a check.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reject {
    /// The input's name.
    pub file: String,
    /// The line on which the record starts, or its row number in a source without lines.
    pub line: u64,
    /// The column, unless the whole row is at fault.
    pub column: Option<String>,
    /// The column's type, in the server's words.
    pub column_type: Option<String>,
    /// The field's text, up to its first 1,000 characters.
    pub value: Option<String>,
    /// What is wrong, and what to do about it.
    pub reason: String,
}

impl Reject {
    pub(crate) fn of_row(reason: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            reason: reason.into(),
            ..Self::default()
        })
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: ", self.file, self.line)?;
        if let (Some(column), Some(declared)) = (&self.column, &self.column_type) {
            write!(f, "column `{column}` ({declared}): ")?;
        }
        if let Some(value) = &self.value {
            write!(f, "{} ", shown(value))?;
        }
        f.write_str(&self.reason)
    }
}

/// A load that did not finish: why, and how far it came.
#[derive(Debug)]
#[non_exhaustive]
pub struct Failure {
    /// Why it stopped.
    pub error: Error,
    /// What had been read, refused and committed by then.
    pub report: Box<Report>,
    /// In a command on several tables, the reports of those that had been loaded for good.
    pub done: Vec<Report>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            report: Box::default(),
            done: Vec::new(),
        }
    }
}

impl fmt::Display for Failure {
    /// The refused rows, one a line, and then the error.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for reject in &self.report.rejects {
            writeln!(f, "{reject}")?;
        }
        self.error.fmt(f)
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
