//! The command line as it is typed. The doc comments are the help text.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum};
use rowferry::{Binary, Dialect, Format, Quote, SslMode};

use super::values;

const EXAMPLES: &str = "\
Examples:
  export ROWFERRY_URL=doris://root@127.0.0.1/shop
  rowferry load orders.csv
  rowferry load 2024-*.jsonl.gz --table events --max-rejects 10
  rowferry check orders.csv --print-sql
  rowferry verify orders.csv
  rowferry load export.csv --table leads --create
  rowferry seed tests/fixtures --wait 120s

Exit status:
  0    every accepted row is in the table and can be read
  1    the input was refused, or verify or doctor found a fault
  2    wrong usage
  3    connection or server failure; the same command resumes
  4    a rerun needs a decision
  130  interrupted; the same command resumes";

/// Load files into Apache Doris, StarRocks and MySQL through the SQL port:
/// exactly once, checked first, with no silent change to a value.
#[derive(Parser)]
#[command(name = "rowferry", version, after_help = EXAMPLES, disable_help_flag = true, max_term_width = 100)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    /// Print help (-h is the host)
    #[arg(long, global = true, action = ArgAction::HelpShort, help_heading = "Output")]
    help: Option<bool>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Check files, then load what is not in the table yet
    #[command(after_help = EXAMPLES)]
    Load {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        load: LoadArgs,
    },
    /// Compare files with the table, and list the lines that it lacks
    Verify {
        #[command(flatten)]
        files: Files,
        #[command(flatten)]
        rows: RowArgs,
        /// Compare as for a load with this option: only a key's last row, or only keys
        #[arg(long, value_name = "WHAT", default_value = "error")]
        on_duplicate: OnDuplicate,
        #[command(flatten)]
        common: Common,
    },
    /// Check files against the live table, and write nothing
    Check {
        #[command(flatten)]
        files: Files,
        /// Print the INSERT statements of a first load
        #[arg(long, conflicts_with = "json")]
        print_sql: bool,
        #[command(flatten)]
        load: LoadArgs,
    },
    /// Show the loads, when they ran, and the batches in doubt
    Status {
        /// The table [default: every table of the database]
        #[arg(short, long, value_name = "[DB.]TABLE")]
        table: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// Load a query's rows from MySQL, MariaDB, Doris, StarRocks or PostgreSQL
    #[command(
        after_help = "Example:\n  rowferry copy --from postgres://app@127.0.0.1/shop --table sales \\\n    \
        --query 'SELECT * FROM sales WHERE day = ?' \\\n    --clear 'DELETE FROM sales WHERE day = ?' --param 2024-03-01"
    )]
    Copy {
        /// The source; its password may be in ROWFERRY_FROM_PASSWORD
        #[arg(long, value_name = "URL")]
        from: String,
        /// The SELECT to run there
        #[arg(long, value_name = "SQL")]
        query: String,
        /// The target table
        #[arg(short, long, value_name = "[DB.]TABLE")]
        table: String,
        #[command(flatten)]
        load: LoadArgs,
    },
    /// Run a Stream Load job file through the SQL port
    Run {
        /// A streamLoad.json, or the folder that holds one
        job: PathBuf,
        /// gb18030, windows-1252 or another WHATWG name [default: utf-8]
        #[arg(long, value_name = "NAME")]
        encoding: Option<String>,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        sending: Sending,
        #[command(flatten)]
        reruns: Reruns,
        #[command(flatten)]
        common: Common,
    },
    /// Run a folder's schema.sql, then empty and load a table for each file
    Seed {
        /// The folder of fixtures
        folder: PathBuf,
        /// Empty tables even if the database is not named test, dev, ci or fixture
        #[arg(long)]
        yes: bool,
        /// Load once the rows that several files of a table have
        #[arg(long, group = "rerun")]
        only_missing: bool,
        /// Load such rows from each file
        #[arg(long, group = "rerun")]
        no_compare: bool,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        sending: Sending,
        #[command(flatten)]
        common: Common,
    },
    /// Print a CREATE TABLE that holds every value of the files
    Ddl {
        #[command(flatten)]
        files: Files,
        /// Write for this server, without connecting: doris, starrocks, mysql or mariadb
        #[arg(long)]
        dialect: Option<Dialect>,
        /// The columns of the primary or unique key
        #[arg(long, value_name = "A,B", value_delimiter = ',')]
        key: Vec<String>,
        /// Names for the fields
        #[arg(long, value_name = "LIST")]
        columns: Option<String>,
        #[command(flatten)]
        reading: Reading,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        common: Common,
    },
    /// Try the promises on your server, in scratch tables that are dropped again
    Doctor {
        #[command(flatten)]
        common: Common,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(super) struct Files {
    /// CSV, JSON, Parquet, ORC or logs, also .gz and .zst; - is standard input
    #[arg(required = true, value_name = "FILE")]
    pub(super) paths: Vec<PathBuf>,
    /// The table [default: the file's name without its extension]
    #[arg(short, long, value_name = "[DB.]TABLE")]
    pub(super) table: Option<String>,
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
    pub(super) sending: Sending,
    #[command(flatten)]
    pub(super) reruns: Reruns,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Args)]
#[command(next_help_heading = "Reading")]
pub(super) struct Reading {
    /// csv, tsv, json, parquet or orc [default: detected]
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
#[command(next_help_heading = "Writing")]
pub(super) struct Writing {
    /// Create the table from the input if it does not exist
    #[arg(long)]
    pub(super) create: bool,
    /// The primary or unique key of the created table
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "create")]
    pub(super) key: Vec<String>,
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
    /// What MySQL does with a row whose key is there already
    #[arg(long, value_name = "WHAT", default_value = "error")]
    pub(super) on_duplicate: OnDuplicate,
}

#[derive(Args)]
#[command(next_help_heading = "Writing")]
pub(super) struct Sending {
    /// The most rows in a batch [default: 10000 on StarRocks, else 5000]
    #[arg(long, value_name = "N")]
    pub(super) batch_rows: Option<u64>,
    /// Batches in flight [default: 4 on Doris and StarRocks, else 2]
    #[arg(long, value_name = "N")]
    pub(super) connections: Option<usize>,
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
    /// mysql://, doris:// or starrocks://USER:PASSWORD@HOST:PORT,.../DB [default: $ROWFERRY_URL]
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
    /// Also print each batch's label as it commits
    #[arg(short, long)]
    pub(super) verbose: bool,
}

/// Turns the `mysql` client's `-pSECRET` into `--password=SECRET`. With a space after `-p`,
/// the next word is a file, and the password is asked for.
pub(super) fn attach_password(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut are_options = true;
    let attach = |arg: OsString| {
        are_options &= arg != "--";
        match arg.to_str().and_then(|text| text.strip_prefix("-p")) {
            Some(password) if are_options && !password.is_empty() => {
                format!("--password={password}").into()
            }
            _ => arg,
        }
    };
    args.map(attach).collect()
}

/// Messages are written for `load`. This says which of the options that they name the command
/// at hand lacks.
pub(super) fn options_lacking(args: &[OsString], advice: &str) -> Option<String> {
    let cli = Cli::command();
    let (own, load) = (cli.find_subcommand(args.get(1)?)?, cli.find_subcommand("load")?);
    let is_named = |name: &&str| {
        let mut words = advice.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        words.any(|word| word.strip_prefix("--") == Some(name))
    };
    let is_lacking = |name: &&str| own.get_arguments().all(|it| it.get_long() != Some(name));
    let lacking =
        load.get_arguments().filter_map(|it| it.get_long()).filter(is_named).filter(is_lacking);
    let names: Vec<String> = lacking.map(|name| format!("--{name}")).collect();
    (!names.is_empty()).then(|| {
        format!(
            "note: `{}` itself has no {}; `rowferry load` has",
            own.get_name(),
            names.join(" or ")
        )
    })
}
