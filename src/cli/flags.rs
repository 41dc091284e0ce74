//! The groups of options that commands share. The doc comments are the help text.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use rowferry::{Binary, Form, Format, MaxDeletes, Quote, SslMode};

use super::values;

#[derive(Args)]
pub(super) struct Files {
    /// CSV, JSON, YAML, workbooks, Parquet, ORC or logs, also compressed, in archives or in folders; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub(super) paths: Vec<PathBuf>,
    /// The table [default: the file's name without its extension]
    #[arg(short, long, value_name = "[DB.]TABLE")]
    pub(super) table: Option<String>,
    /// The sheet of a workbook [default: the only one with data]
    #[arg(long, value_name = "NAME")]
    pub(super) sheet: Option<String>,
}

#[derive(Args)]
pub(super) struct RowArgs {
    #[command(flatten)]
    pub(super) reading: Reading,
    #[command(flatten)]
    pub(super) values: Values,
    #[command(flatten)]
    pub(super) mapping: Mapping,
    #[command(flatten)]
    pub(super) bad_rows: BadRows,
}

#[derive(Args)]
pub(super) struct LoadArgs {
    #[command(flatten)]
    pub(super) rows: RowArgs,
    #[command(flatten)]
    pub(super) writing: Writing,
    #[command(flatten)]
    pub(super) changes: Changes,
    #[command(flatten)]
    pub(super) sending: Sending,
    #[command(flatten)]
    pub(super) reruns: Reruns,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub(super) struct Reading {
    /// csv, tsv, escaped, json, yaml, parquet or orc [default: detected]
    #[arg(long)]
    pub(super) format: Option<Format>,
    /// What separates the fields, such as '::', '\t' or '\x01' [default: detected]
    #[arg(long, value_name = "TEXT", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub(super) delimiter: Option<String>,
    /// What ends a record [default: LF, CRLF or CR]
    #[arg(long, value_name = "TEXT", value_parser = values::delimiter, allow_hyphen_values = true)]
    pub(super) line_delimiter: Option<String>,
    /// The quote character, or none [default: "]
    #[arg(long, value_name = "CHAR", value_parser = values::quote)]
    pub(super) quote: Option<Quote>,
    /// The escape character, as '\' in MySQL and Hive dumps
    #[arg(long, value_name = "CHAR", value_parser = values::character)]
    pub(super) escape: Option<u8>,
    /// There is a header row [default: detected]
    #[arg(long, conflicts_with = "no_header")]
    pub(super) header: bool,
    /// There is no header row; fields go by position
    #[arg(long)]
    pub(super) no_header: bool,
    /// Pass over this many lines at the start of each file
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub(super) skip_lines: u64,
    /// Drop spaces around unquoted fields
    #[arg(long, conflicts_with = "keep_spaces")]
    pub(super) trim: bool,
    /// Keep a space even if one follows every delimiter
    #[arg(long)]
    pub(super) keep_spaces: bool,
    /// gb18030, windows-1252 or another WHATWG name [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub(super) encoding: Option<String>,
    /// Where the records are in each JSON document, such as $.results
    #[arg(long, value_name = "PATH")]
    pub(super) json_root: Option<String>,
    /// A JSON array with a path for each field: '["$.id","$.user.name"]'
    #[arg(long, value_name = "PATHS")]
    pub(super) json_paths: Option<String>,
    /// Read log lines with a grok pattern, or a regex with named groups
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    pub(super) grok: Option<String>,
    /// The files are still being written: a last line without its line end waits for the next run
    #[arg(long)]
    pub(super) growing: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Values")]
pub(super) struct Values {
    /// A further spelling of NULL; may be repeated
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub(super) nulls: Vec<String>,
    /// . or , [default: settled for each column]
    #[arg(long, value_name = "CHAR")]
    pub(super) decimal_mark: Option<char>,
    /// A pattern such as %d/%m/%y, or day-first, month-first, epoch, epoch-ms, epoch-us or excel; may be repeated
    #[arg(long = "date-format", value_name = "[COLUMN=]FORMAT")]
    pub(super) date_formats: Vec<String>,
    /// Drop these characters from the ends of numbers, such as '$%'
    #[arg(long, value_name = "CHARS")]
    pub(super) strip: Option<String>,
    /// Round values that have more digits than their column
    #[arg(long)]
    pub(super) round: bool,
    /// How text spells the bytes of a binary column: hex, base64 or text
    #[arg(long, value_name = "SPELLING")]
    pub(super) binary: Option<Binary>,
}

#[derive(Args)]
#[command(next_help_heading = "Mapping")]
pub(super) struct Mapping {
    /// Names for the fields, and computed columns: "id, tmp, cents = tmp * 100"
    #[arg(long, value_name = "LIST")]
    pub(super) columns: Option<String>,
    /// Leave out fields that match no column
    #[arg(long)]
    pub(super) ignore_unknown: bool,
    /// Take names as they are: "Order ID" neither finds nor makes order_id
    #[arg(long)]
    pub(super) exact_names: bool,
    /// Load only the rows for which this is true
    #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
    pub(super) filter: Option<String>,
    /// The only partitions that rows may go to
    #[arg(long, value_name = "P1,P2", value_delimiter = ',')]
    pub(super) partitions: Vec<String>,
    /// Put each row's file path in this column; a corrected file then replaces its rows
    #[arg(long, value_name = "NAME")]
    pub(super) file_column: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Bad rows")]
pub(super) struct BadRows {
    /// Load the other rows if at most N are refused [default: 0]
    #[arg(long, value_name = "N")]
    pub(super) max_rejects: Option<u64>,
    /// Load the other rows if at most this share, 0 to 1, is refused
    #[arg(long, value_name = "R")]
    pub(super) max_reject_ratio: Option<f64>,
    /// Keep refused records here, and their reasons in FILE.reasons.jsonl
    #[arg(long, value_name = "FILE")]
    pub(super) rejects: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum OnDuplicate {
    Error,
    Update,
    Skip,
}

#[derive(Args)]
#[command(next_help_heading = "Writing", group = ArgGroup::new("shaping").multiple(true))]
pub(super) struct Writing {
    /// Create the table from the input if it does not exist
    #[arg(long, group = "shaping")]
    pub(super) create: bool,
    /// Add a nullable column for each field that the table lacks
    #[arg(long, group = "shaping")]
    pub(super) add_columns: bool,
    /// The type of a column that is created or added; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE", requires = "shaping")]
    pub(super) types: Vec<String>,
    /// Replace all of the table's rows, or none if anything fails
    #[arg(long, conflicts_with = "clear")]
    pub(super) truncate: bool,
    /// Replace the rows that this DELETE removes
    #[arg(long, value_name = "SQL")]
    pub(super) clear: Option<String>,
    /// A value for the next ? of --clear and --query; may be repeated
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    pub(super) params: Vec<String>,
    /// Make all of the rows visible at once, or none
    #[arg(long)]
    pub(super) atomic: bool,
    /// Remove the old rows first, then load in batches; a failure leaves the table incomplete
    #[arg(long, conflicts_with = "atomic")]
    pub(super) no_atomic: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Changes by key")]
pub(super) struct Changes {
    /// For a key that is there already: update changes the columns that the record gives, skip keeps the row
    #[arg(long, value_name = "WHAT", default_value = "error")]
    pub(super) on_duplicate: OnDuplicate,
    /// Insert and update, then delete each row whose key the input lacks
    #[arg(long)]
    pub(super) sync: bool,
    /// With --sync, delete only rows for which this is true
    #[arg(
        long,
        value_name = "CONDITION",
        requires = "sync",
        allow_hyphen_values = true
    )]
    pub(super) within: Option<String>,
    /// Insert and update, but a record for which this is true deletes its key
    #[arg(long, value_name = "CONDITION", allow_hyphen_values = true)]
    pub(super) delete_when: Option<String>,
    /// Update, and refuse a key that the table lacks
    #[arg(long)]
    pub(super) update_only: bool,
    /// Apply a key's records in the order of these fields, and pass over those older than its row
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) order_by: Vec<String>,
    /// The columns that find a row, and the key of a created table [default: the table's key]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) key: Vec<String>,
    /// Stop if more rows would go, such as 400 or 40% [default for --sync: 10 rows, or 20%]
    #[arg(long, value_name = "N")]
    pub(super) max_deletes: Option<MaxDeletes>,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub(super) struct Sending {
    /// The most rows in a batch [default: what suits the server and the form]
    #[arg(long, value_name = "N")]
    pub(super) batch_rows: Option<u64>,
    /// Batches in flight [default: 4 for VALUES on Doris and StarRocks, else 2]
    #[arg(long, value_name = "N")]
    pub(super) connections: Option<usize>,
    /// How rows travel: values, bulk, or auto for bulk from 1000 rows [default: auto]
    #[arg(
        long,
        value_name = "FORM",
        env = "ROWFERRY_SEND",
        hide_env_values = true
    )]
    pub(super) send: Option<Form>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Reruns")]
pub(super) struct Reruns {
    /// Load it as other data: only the receipts of this name count
    #[arg(long, value_name = "NAME")]
    pub(super) label: Option<String>,
    /// Load exactly the rows that the table lacks
    #[arg(long, group = "rerun")]
    pub(super) only_missing: bool,
    /// Skip a row if it has a receipt or is in the table
    #[arg(long, group = "rerun")]
    pub(super) assume_loaded: bool,
    /// Go by receipts alone, so that equal rows count as new ones
    #[arg(long, group = "rerun")]
    pub(super) no_compare: bool,
    /// Load every row once more
    #[arg(long, group = "rerun")]
    pub(super) again: bool,
    /// End by comparing every row with the table, as `verify` does
    #[arg(long)]
    pub(super) verify: bool,
}

#[derive(Args)]
pub(super) struct Common {
    /// Where journals are kept [default: the platform's state folder]
    #[arg(
        long,
        value_name = "DIR",
        env = "ROWFERRY_STATE_DIR",
        hide_env_values = true,
        help_heading = "Reruns"
    )]
    pub(super) state_dir: Option<PathBuf>,
    #[command(flatten)]
    pub(super) connection: Connection,
    #[command(flatten)]
    pub(super) output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub(super) struct Connection {
    /// mysql://, doris://, starrocks://, postgres:// or clickhouse://USER:PASSWORD@HOST:PORT,.../DB [default: $ROWFERRY_URL]
    #[arg(long)]
    pub(super) url: Option<String>,
    /// The host, or several with commas [default: 127.0.0.1]
    #[arg(short = 'h', long)]
    pub(super) host: Option<String>,
    /// The query port; 9030 on Doris and StarRocks [default: 3306]
    #[arg(short = 'P', long)]
    pub(super) port: Option<u16>,
    /// A Unix socket to use instead of a host
    #[arg(short = 'S', long, value_name = "PATH")]
    pub(super) socket: Option<String>,
    /// The user [default: root]
    #[arg(short, long)]
    pub(super) user: Option<String>,
    /// Ask for the password, or give it as -pSECRET [default: $MYSQL_PWD]
    #[arg(short, long, require_equals = true)]
    pub(super) password: Option<Option<String>>,
    /// The database
    #[arg(short = 'D', long)]
    pub(super) database: Option<String>,
    /// Read this option file instead of ~/.my.cnf
    #[arg(long, value_name = "FILE")]
    pub(super) defaults_file: Option<PathBuf>,
    /// Read no option file
    #[arg(long, conflicts_with = "defaults_file")]
    pub(super) no_defaults: bool,
    /// disabled, preferred, required or verify-identity [default: preferred]
    #[arg(long, value_name = "MODE")]
    pub(super) ssl_mode: Option<SslMode>,
    /// A certificate authority to trust; implies verify-identity
    #[arg(long, value_name = "FILE")]
    pub(super) ssl_ca: Option<PathBuf>,
    /// Allow the clear-text login that LDAP needs; implies TLS
    #[arg(long)]
    pub(super) enable_cleartext_plugin: bool,
    /// The limit on one statement, and on any one wait [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub(super) timeout: Option<Duration>,
    /// Wait this long for a server that is still starting
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub(super) wait: Option<Duration>,
    /// The zone that times with an offset are converted to [default: the server's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub(super) timezone: Option<String>,
}

#[derive(Args, Clone, Copy, Default)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// Print the result as one JSON object on standard output
    #[arg(long)]
    pub(super) json: bool,
    /// Print only refused rows, guesses that change values, warnings and errors
    #[arg(short, long, conflicts_with = "verbose")]
    pub(super) quiet: bool,
    /// Also print each batch's label as it commits, and for check each row that would change
    #[arg(short, long)]
    pub(super) verbose: bool,
}
