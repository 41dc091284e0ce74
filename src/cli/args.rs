//! The commands as they are typed. The doc comments are the help text.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand};
use rowferry::Dialect;

use super::flags::{Changes, Common, Files, LoadArgs, Reading, Reruns, RowArgs, Sending, Values};

const EXAMPLES: &str = "\
Examples:
  export ROWFERRY_URL=doris://root@127.0.0.1/shop
  rowferry load orders.csv
  rowferry load 2024-*.jsonl.gz --table events --max-rejects 10
  rowferry check orders.csv --print-sql
  rowferry verify orders.csv
  rowferry load customers.csv --sync
  rowferry load export.csv --table leads --create
  rowferry seed tests/fixtures --wait 120s

Exit status:
  0    every accepted row is in the table and can be read
  1    the input was refused, or verify or doctor found a fault
  2    wrong usage
  3    connection or server failure; the same command resumes
  4    a rerun, or a delete, needs a decision
  130  interrupted; the same command resumes";

/// Load files into Apache Doris, StarRocks, MySQL, PostgreSQL and ClickHouse through the SQL port:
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
        #[command(flatten)]
        changes: Changes,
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
    /// Copy tables, or a query's rows, from MySQL, MariaDB, Doris, StarRocks or PostgreSQL
    #[command(
        after_help = "Example:\n  rowferry copy --from postgres://app@127.0.0.1/shop --table sales \\\n    \
        --query 'SELECT * FROM sales WHERE day = ?' \\\n    --clear 'DELETE FROM sales WHERE day = ?' --param 2024-03-01"
    )]
    Copy(CopyArgs),
    /// Run a Stream Load job file through the SQL port
    Run(RunArgs),
    /// Run a folder's schema.sql, then empty and load a table for each file
    Seed(SeedArgs),
    /// Print a CREATE TABLE that holds every value of the files
    Ddl(DdlArgs),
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
pub(super) struct CopyArgs {
    /// The source; its password may be in ROWFERRY_FROM_PASSWORD
    #[arg(long, value_name = "URL")]
    pub(super) from: String,
    /// The SELECT to run there
    #[arg(
        long,
        value_name = "SQL",
        required_unless_present = "tables",
        requires = "table"
    )]
    pub(super) query: Option<String>,
    /// The target table of the query
    #[arg(short, long, value_name = "[DB.]TABLE", requires = "query")]
    pub(super) table: Option<String>,
    /// Copy these tables to tables of the same names; '*' is all
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with_all = ["query", "table"])]
    pub(super) tables: Vec<String>,
    /// Copy only what the target lacks from its greatest value of this column on
    #[arg(long, value_name = "COLUMN")]
    pub(super) since: Option<String>,
    #[command(flatten)]
    pub(super) load: LoadArgs,
}

#[derive(Args)]
pub(super) struct RunArgs {
    /// A streamLoad.json, or the folder that holds one
    pub(super) job: PathBuf,
    /// gb18030, windows-1252 or another WHATWG name [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub(super) encoding: Option<String>,
    #[command(flatten)]
    pub(super) values: Values,
    #[command(flatten)]
    pub(super) sending: Sending,
    #[command(flatten)]
    pub(super) reruns: Reruns,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Args)]
pub(super) struct SeedArgs {
    /// The folder of fixtures
    pub(super) folder: PathBuf,
    /// Empty tables even if the database is not named test, dev, ci or fixture
    #[arg(long)]
    pub(super) yes: bool,
    /// Create each missing table from its files
    #[arg(long)]
    pub(super) create: bool,
    /// Load once the rows that several files of a table have
    #[arg(long, group = "rerun")]
    pub(super) only_missing: bool,
    /// Load such rows from each file
    #[arg(long, group = "rerun")]
    pub(super) no_compare: bool,
    #[command(flatten)]
    pub(super) reading: Reading,
    #[command(flatten)]
    pub(super) values: Values,
    #[command(flatten)]
    pub(super) sending: Sending,
    #[command(flatten)]
    pub(super) common: Common,
}

#[derive(Args)]
pub(super) struct DdlArgs {
    #[command(flatten)]
    pub(super) files: Files,
    /// Write for this server, without connecting: doris, starrocks, mysql, mariadb, postgres or clickhouse
    #[arg(long)]
    pub(super) dialect: Option<Dialect>,
    /// The columns of the primary or unique key
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub(super) key: Vec<String>,
    /// The type of a column; may be repeated
    #[arg(long = "type", value_name = "COLUMN=TYPE")]
    pub(super) types: Vec<String>,
    /// Keep names as they are, and do not turn "Order ID" into order_id
    #[arg(long)]
    pub(super) exact_names: bool,
    /// Names for the fields
    #[arg(long, value_name = "LIST")]
    pub(super) columns: Option<String>,
    #[command(flatten)]
    pub(super) reading: Reading,
    #[command(flatten)]
    pub(super) values: Values,
    #[command(flatten)]
    pub(super) common: Common,
}

/// Headings and options that a command shares with others, and that do nothing there. Scripts may
/// still pass them.
const IDLE: [(&str, &[&str]); 5] = [
    ("check", &["Reruns", "connections", "send"]),
    ("copy", &["Reading"]),
    ("ddl", &["Reruns"]),
    ("doctor", &["Reruns"]),
    ("verify", &["Reruns", "max-deletes"]),
];

/// The command line, whose help shows only what each command has a use for.
pub(super) fn command() -> clap::Command {
    let mut cli = Cli::command();
    for (name, idle) in IDLE {
        // Changing a subcommand would move it to the end of the help, so its place is set again.
        let subcommand = cli.find_subcommand(name);
        let order = subcommand.map_or(0, clap::Command::get_display_order);

        cli = cli.mut_subcommand(name, |subcommand| {
            subcommand
                .mut_args(|arg| hide_if_idle(arg, idle))
                .display_order(order)
        });
    }
    cli
}

fn hide_if_idle(arg: clap::Arg, idle: &[&str]) -> clap::Arg {
    let is_listed = |name: Option<&str>| name.is_some_and(|name| idle.contains(&name));
    let is_idle = is_listed(arg.get_help_heading()) || is_listed(arg.get_long());
    arg.hide(is_idle)
}

/// Turns the `mysql` client's `-pSECRET` into `--password=SECRET`. With a space after `-p`,
/// the next word is a file, and the password is asked for.
pub(super) fn attach_password(args: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut args: Vec<OsString> = args.collect();

    for option in args.iter_mut().take_while(|arg| *arg != "--") {
        if let Some(password) = option.to_str().and_then(|text| text.strip_prefix("-p"))
            && !password.is_empty()
        {
            *option = format!("--password={password}").into();
        }
    }
    args
}

/// A note on the options that `advice` recommends and the command at hand lacks. The library
/// writes its messages for `load`, which has them all.
pub(super) fn options_lacking(args: &[OsString], advice: &str) -> Option<String> {
    let cli = command();
    let own = cli.find_subcommand(args.get(1)?)?;
    let load = cli.find_subcommand("load")?;

    let lacking: Vec<String> = load
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .filter(|name| mentions_option(advice, name) && !offers_option(own, name))
        .map(|name| format!("--{name}"))
        .collect();
    if lacking.is_empty() {
        return None;
    }

    let mut note = format!(
        "note: `{}` itself has no {}; `rowferry load` has",
        own.get_name(),
        lacking.join(" or ")
    );
    if own.get_name() == "run" && mentions_option(advice, "delete-when") {
        note += ". A job gives that condition in `delete`, with the `merge_type` MERGE";
    }
    Some(note)
}

fn mentions_option(text: &str, name: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    words.any(|word| word.strip_prefix("--") == Some(name))
}

fn offers_option(command: &clap::Command, name: &str) -> bool {
    command
        .get_arguments()
        .any(|arg| arg.get_long() == Some(name) && !arg.is_hide_set())
}
