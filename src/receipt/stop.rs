//! Why a rerun stops, in plain words, with its ways out.

use std::ops::Range;

use crate::error::Error;

/// The ranges are positions in the input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    Edited(Range<u64>),
    LabelReused,
    Reshaped,
    RowsChanged,
    InDoubt(Range<u64>),
    LoadedElsewhere(Range<u64>),
    PartlyThere(Range<u64>),
    Short { range: Range<u64>, stored: u64 },
}

impl Stop {
    /// `locate` gives a range's file and lines, and how many rows it has.
    pub(crate) fn explain(
        &self,
        input: &str,
        table: &str,
        locate: impl Fn(&Range<u64>) -> (String, u64),
    ) -> Error {
        let keep =
            "leaves the rows that were loaded as they are, and loads only what has no receipt";
        let (found, assume) = match self {
            Self::Short { range, stored } => {
                let (place, sent) = locate(range);
                return Error::Short { place, sent, stored: *stored };
            }
            Self::Edited(range) => (
                format!(
                    "{input} was loaded into {table} before and has changed since, first within {}. It cannot be told \
                     from an edited copy, so loading it may double the rows that did not change.",
                    locate(range).0
                ),
                Some(keep),
            ),
            Self::LabelReused => (
                format!("This --label was already used to load other rows into {table}."),
                Some(keep),
            ),
            Self::Reshaped => (
                format!(
                    "The records of {input} were loaded into {table} before, but into other columns or under other \
                     options (--columns, --null, --decimal-mark, --date-format or --timezone)."
                ),
                Some(keep),
            ),
            Self::RowsChanged => (
                format!(
                    "{input} was loaded into {table} before, but some of those rows have been changed or deleted since."
                ),
                Some(keep),
            ),
            Self::InDoubt(range) => (
                format!(
                    "{} was sent to {table} and no outcome was recorded. Neither the server nor the rows in the table \
                     settle whether that batch was committed.",
                    locate(range).0
                ),
                Some(
                    "takes that batch as loaded if its rows are found or its label is held, else sends it again, and loads the rest",
                ),
            ),
            Self::LoadedElsewhere(range) => (
                format!(
                    "The rows of {} are in {table} already, but there is no receipt for them: they may have been loaded \
                     from another machine.",
                    locate(range).0
                ),
                Some("skips the batches whose rows are found, and loads the rest"),
            ),
            Self::PartlyThere(range) => (
                format!(
                    "Some rows of {} are in {table} already, but there is no receipt for them. If part of this input was \
                     loaded from another machine, give the same --batch-rows as then, or load a file of the missing rows.",
                    locate(range).0
                ),
                None,
            ),
        };
        let ways_out = [
            Some(
                "--again          loads every row once more, beside those that are there"
                    .to_owned(),
            ),
            Some("--label NAME     loads it as other data, under a name that is new".to_owned()),
            assume.map(|effect| format!("--assume-loaded  {effect}")),
            Some("--truncate       empties the table, then loads every row".to_owned()),
        ];
        Error::Undecided { found, ways_out: ways_out.into_iter().flatten().collect() }
    }
}
