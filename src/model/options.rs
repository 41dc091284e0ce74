//! What a caller can ask of a load.

use std::path::PathBuf;
use std::str::FromStr;

use crate::model::error::{Error, Result};

/// How to read, map and write a load. Each field is the command's option of the same name.
///
/// Build it with `..Options::default()`, since later releases add fields.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Default: from the file's extension, else from its first bytes.
    pub format: Option<Format>,
    /// What separates the fields. Default: found among `,` `;` tab and `|`.
    pub delimiter: Option<String>,
    /// What ends a record. Default: LF, CRLF or CR.
    pub line_delimiter: Option<String>,
    /// Default: the double quote.
    pub quote: Quote,
    /// An ASCII character that escapes the next one, as in database dumps. Default: none.
    pub escape: Option<u8>,
    /// As in Stream Load, an escape only protects what follows it, so `\n` is an `n`. By default
    /// it is a line feed, as in a MySQL dump.
    pub plain_escapes: bool,
    /// As in Stream Load, a field loses the double quotes at both of its ends. They do not
    /// protect a delimiter.
    pub trim_double_quotes: bool,
    /// Whether there is a header row. Default: found with the help of the table.
    pub header: Option<bool>,
    /// Lines to pass over at the start of each file.
    pub skip_lines: u64,
    /// What to do with spaces around unquoted fields.
    pub spaces: Spaces,
    /// A WHATWG encoding name. Default: UTF-8. A byte order mark overrules it.
    pub encoding: Option<String>,
    /// The path to the records inside each JSON document.
    pub json_root: Option<String>,
    /// One path for each field of a JSON record. Default: fields go by key.
    pub json_paths: Vec<String>,
    /// Read log lines with this grok pattern or regular expression.
    pub grok: Option<String>,
    /// The files are still being written, so a last line without its line end is left out.
    pub growing: bool,

    /// Further spellings of NULL, beside `\N`.
    pub nulls: Vec<String>,
    /// `.` or `,`. Default: settled for each column from its values.
    pub decimal_mark: Option<char>,
    /// Each `FORMAT` or `COLUMN=FORMAT`.
    pub date_formats: Vec<String>,
    /// Characters to drop from both ends of a number, such as a currency sign or a unit.
    pub strip: String,
    /// Round values that have more digits than their column. Default: refuse them.
    pub round: bool,
    /// How text that is bound for a binary column spells its bytes. Default: it is stored as its
    /// UTF-8, and refused if it looks like hexadecimal or Base64.
    pub binary: Option<Binary>,

    /// Names for the fields, and computed columns: `a, tmp, b = tmp * 100`.
    pub columns: Option<String>,
    /// Leave out fields that match no column. Default: refuse them.
    pub ignore_unknown: bool,
    /// A field finds only the column of its own name, and a created column gets that name as it
    /// is. Default: `Order ID` also finds, and makes, `order_id`.
    pub exact_names: bool,
    /// The `--where` condition. Rows for which it is not true are left out.
    pub filter: Option<String>,
    /// The only partitions that rows may go to. Default: any.
    pub partitions: Vec<String>,
    /// A text column that gets each row's file path. A corrected file then replaces its rows.
    pub file_column: Option<String>,

    /// How many rows may be refused. Default: none, unless a ratio is given.
    pub max_rejects: Option<u64>,
    /// What share of the rows may be refused, from 0 to 1.
    pub max_reject_ratio: Option<f64>,
    /// Where to keep refused records. Their reasons go to the same name plus `.reasons.jsonl`.
    pub rejects: Option<PathBuf>,

    /// Create the table from the input if it does not exist.
    pub create: bool,
    /// The columns by which changes find their rows, and the key of a created table.
    /// Default: the table's own key.
    pub key: Vec<String>,
    /// Each `COLUMN=TYPE`, in the server's words, for a column that is created or added.
    pub types: Vec<String>,
    /// Add a nullable column for each field that the table lacks.
    pub add_columns: bool,
    /// What to remove once the input has passed its checks.
    pub clear: Clear,
    /// Make all of the rows visible at once, or none.
    pub atomic: bool,
    /// Removes the old rows first and then loads in batches, where a replacement would otherwise
    /// be all or nothing.
    pub no_atomic: bool,
    /// What to do with a row whose key is already there, where the table does not decide that.
    pub on_duplicate: OnDuplicate,
    /// As [`OnDuplicate::Update`], but a key that the table lacks is a refused row.
    pub update_only: bool,
    /// As [`OnDuplicate::Update`], but a record for which this condition is true deletes its key.
    pub delete_when: Option<String>,
    /// The fields in whose order a key's records apply. Default: the input's order.
    pub order_by: Vec<String>,
    /// As [`OnDuplicate::Update`], and then deletes each row whose key the input lacks.
    pub sync: bool,
    /// With `sync`, only rows for which this condition is true can be deleted.
    pub within: Option<String>,
    /// How many rows may go. Default: any number, but for the guards of `sync`.
    pub max_deletes: Option<MaxDeletes>,
    /// As in Stream Load, a change by key replaces the whole row, so a column that its record lacks
    /// gets its default. By default that column keeps its value.
    pub whole_rows: bool,
    /// As in Stream Load's partial updates, a JSON record that lacks one of the mapped fields gives
    /// that column its default. By default the column keeps its value.
    pub fixed_columns: bool,
    /// The most rows in a batch. Default: what suits the server.
    pub batch_rows: Option<u64>,
    /// Batches in flight at once, up to 64. Default: what suits the server.
    pub connections: Option<usize>,
    /// The form in which rows travel.
    pub send: Form,

    /// The load's name. Default: the input's.
    pub label: Option<String>,
    /// What decides which rows are loaded already.
    pub rerun: Rerun,
    /// End the load as [`Loader::verify`](crate::Loader::verify) does.
    pub verify: bool,
    /// Where the journals are kept. Default: `rowferry` in the platform's state folder.
    pub state_dir: Option<PathBuf>,
}

pub(crate) const MAX_CONNECTIONS: usize = 64;

impl Options {
    /// Fails on the first option that makes no sense, or that clashes with another.
    pub(crate) fn validate(&self) -> Result<()> {
        self.validate_texts()?;
        self.validate_numbers()?;
        self.validate_choices()?;
        self.validate_changes()
    }

    /// Whether records are changes to the rows of their keys, and not just rows to add.
    pub(crate) fn is_by_key(&self) -> bool {
        self.on_duplicate == OnDuplicate::Update
            || !self.order_by.is_empty()
            || self.must_be_whole()
    }

    /// Whether the options ask for changes that are applied all or not at all.
    pub(crate) fn must_be_whole(&self) -> bool {
        self.sync || self.update_only || self.delete_when.is_some()
    }

    fn validate_changes(&self) -> Result<()> {
        let clears = self.clear != Clear::Nothing;
        let deletes = self.sync || self.delete_when.is_some();

        let clashes = [
            (
                self.is_by_key() && self.on_duplicate == OnDuplicate::Skip,
                "--on-duplicate skip changes no row, so it takes no --sync, --delete-when, --update-only or --order-by",
            ),
            (
                self.must_be_whole() && clears,
                "--sync, --delete-when and --update-only change the rows that are there, so they take no --truncate or --clear",
            ),
            (
                self.sync && self.growing,
                "--sync needs the whole export, so it takes no --growing",
            ),
            (self.within.is_some() && !self.sync, "--within needs --sync"),
            (
                self.max_deletes.is_some() && !deletes && !clears,
                "--max-deletes needs --sync, --delete-when, --truncate or --clear",
            ),
            (
                deletes && !self.partitions.is_empty(),
                "--partitions does not limit what is deleted; use --sync with --within",
            ),
            (
                matches!(self.max_deletes, Some(MaxDeletes::Percent(share)) if !(0.0..=100.0).contains(&share)),
                "--max-deletes takes a share from 0% to 100%",
            ),
        ];

        match clashes.into_iter().find(|(is_asked, _)| *is_asked) {
            Some((_, message)) => Err(Error::usage(message)),
            None => Ok(()),
        }
    }

    fn validate_texts(&self) -> Result<()> {
        let is_empty = |text: &Option<String>| text.as_deref() == Some("");
        if is_empty(&self.delimiter) {
            return Err(Error::usage("--delimiter is empty"));
        }
        if is_empty(&self.line_delimiter) {
            return Err(Error::usage("--line-delimiter is empty"));
        }
        if is_empty(&self.label) {
            return Err(Error::usage("--label is empty"));
        }

        if self.delimiter.is_some() && self.delimiter == self.line_delimiter {
            return Err(Error::usage("--delimiter and --line-delimiter must differ"));
        }

        let is_ascii = |byte: Option<u8>| byte.is_none_or(|byte| byte.is_ascii());
        if !is_ascii(self.escape) || !is_ascii(self.quote.byte()) {
            return Err(Error::usage(
                "--quote and --escape take one ASCII character",
            ));
        }
        Ok(())
    }

    fn validate_numbers(&self) -> Result<()> {
        if !matches!(self.decimal_mark, None | Some('.' | ',')) {
            return Err(Error::usage("--decimal-mark is . or ,"));
        }
        if let Some(ratio) = self.max_reject_ratio
            && !(0.0..=1.0).contains(&ratio)
        {
            return Err(Error::usage("--max-reject-ratio is a number from 0 to 1"));
        }

        let is_part_of_number = |c: char| c.is_ascii_digit() || "+-.,()".contains(c);
        if self.strip.contains(is_part_of_number) {
            return Err(Error::usage(
                "--strip takes no digit, sign, bracket or decimal mark, since those are part of a number",
            ));
        }
        Ok(())
    }

    fn validate_choices(&self) -> Result<()> {
        if self.add_columns && self.ignore_unknown {
            return Err(Error::usage(
                "--add-columns and --ignore-unknown exclude each other",
            ));
        }
        if self.atomic && self.no_atomic {
            return Err(Error::usage("--atomic and --no-atomic exclude each other"));
        }

        if self.batch_rows == Some(0) {
            return Err(Error::usage("--batch-rows is at least 1"));
        }
        if let Some(count) = self.connections
            && !(1..=MAX_CONNECTIONS).contains(&count)
        {
            return Err(Error::usage("--connections is from 1 to 64"));
        }

        if self.clear == Clear::Truncate && !self.partitions.is_empty() {
            return Err(Error::usage(
                "--truncate empties the whole table, not only --partitions; use --clear",
            ));
        }
        if self.grok.is_some() && self.format.is_some() {
            return Err(Error::usage(
                "--grok reads log lines, so it takes no --format",
            ));
        }
        Ok(())
    }
}

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Delimited text.
    Csv,
    /// Delimited text with tabs.
    Tsv,
    /// As `SELECT INTO OUTFILE`, psql's COPY and Hive write text: with backslash escapes, raw
    /// bytes and no quotes.
    Escaped,
    /// JSON Lines, one array, or objects one after another.
    Json,
    /// A list of rows, or a map of named rows.
    Yaml,
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
}

impl FromStr for Format {
    type Err = Error;

    /// Takes a format's name or a file extension, in any case.
    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "escaped" => Ok(Self::Escaped),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "yaml" | "yml" => Ok(Self::Yaml),
            "parquet" => Ok(Self::Parquet),
            "orc" => Ok(Self::Orc),
            _ => Err(Error::usage(
                "the formats are csv, tsv, escaped, json, yaml, parquet and orc",
            )),
        }
    }
}

/// What encloses a field that holds delimiters or line ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quote {
    /// `"`, unless the file gives reason to doubt that: then the load stops and asks.
    #[default]
    Usual,
    /// This ASCII character.
    Byte(u8),
    /// Nothing: quotes are data.
    None,
}

impl Quote {
    pub(crate) fn byte(self) -> Option<u8> {
        match self {
            Self::Usual => Some(b'"'),
            Self::Byte(byte) => Some(byte),
            Self::None => None,
        }
    }
}

/// How text spells the bytes of a binary column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binary {
    /// Two digits a byte, with or without `\x` or `0x` in front.
    Hex,
    /// The standard alphabet, with padding.
    Base64,
    /// The text's own UTF-8.
    Text,
}

impl FromStr for Binary {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "hex" => Ok(Self::Hex),
            "base64" => Ok(Self::Base64),
            "text" => Ok(Self::Text),
            _ => Err(Error::usage("the spellings are hex, base64 and text")),
        }
    }
}

/// What to do with spaces around unquoted fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spaces {
    /// Keep them, but for one space that follows every delimiter of the file.
    #[default]
    Detect,
    /// Keep them all.
    Keep,
    /// Drop them all.
    Trim,
}

/// What to remove from the table before loading.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clear {
    /// Nothing.
    #[default]
    Nothing,
    /// Every row.
    Truncate,
    /// Whatever this statement removes.
    Statement {
        /// One statement, with a `?` for each parameter.
        sql: String,
        /// Values for the `?` marks. They enter it as quoted literals.
        params: Vec<String>,
    },
}

/// What to do with a row whose key is already in the table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDuplicate {
    /// Refuse the batch.
    #[default]
    Error,
    /// Change the columns that the record gives.
    Update,
    /// Keep the row that is there.
    Skip,
}

/// How many of a table's rows a load may remove.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MaxDeletes {
    /// This many.
    Rows(u64),
    /// This many of every hundred that are in reach.
    Percent(f64),
}

impl MaxDeletes {
    /// Whether so many rows may go, out of those in reach.
    pub(crate) fn allows(self, deleted: u64, in_reach: u64) -> bool {
        match self {
            Self::Rows(most) => deleted <= most,
            Self::Percent(most) => 100.0 * deleted as f64 <= most * in_reach as f64,
        }
    }
}

impl FromStr for MaxDeletes {
    type Err = Error;

    /// Takes `400` or `40%`.
    fn from_str(text: &str) -> Result<Self> {
        let limit = match text.strip_suffix('%') {
            Some(share) => share.parse().ok().map(Self::Percent),
            None => text.parse().ok().map(Self::Rows),
        };
        limit.ok_or_else(|| Error::usage("give a number of rows, or a share such as 40%"))
    }
}

/// How rows travel to the server. The table ends the same in every form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Form {
    /// `Bulk` for a large input, and `Values` for a small one.
    #[default]
    Auto,
    /// As the VALUES of an INSERT.
    Values,
    /// As packed rows on Doris and StarRocks, and by LOAD DATA on MySQL and MariaDB. Where that
    /// might not be exact, as `Values`, with a note.
    Bulk,
}

impl FromStr for Form {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "values" => Ok(Self::Values),
            "bulk" => Ok(Self::Bulk),
            _ => Err(Error::usage("the forms are auto, values and bulk")),
        }
    }
}

/// What decides which rows are loaded already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rerun {
    /// The receipts and the table, which must agree. Otherwise the load stops.
    #[default]
    Careful,
    /// Nothing: load every row once more.
    Again,
    /// Either: skip a row that has a receipt or is in the table.
    AssumeLoaded,
    /// The table alone: load exactly the rows that it lacks.
    OnlyMissing,
    /// The receipts alone, unless the table is empty.
    NoCompare,
}
