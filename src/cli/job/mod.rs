//! A Stream Load job file, read as a load through the SQL port. No HTTP request is ever made.

mod changes;
mod columns;
mod keys;

use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use rowferry::{ConnectOptions, Error, Format, Host, Options, Quote, Spaces, TableName};

use self::changes::Changes;
use self::keys::Keys;
use super::{BYTE_ORDER_MARK, values};

pub(super) struct Job {
    pub(super) connection: ConnectOptions,
    pub(super) table: TableName,
    pub(super) file: PathBuf,
    /// They lack the changes by key, whose options depend on the table.
    pub(super) options: Options,
    pub(super) changes: Changes,
}

/// Keys that only tune a backend, or say what is found anyway.
const TUNING: [&str; 25] = [
    "expect",
    "content-type",
    "load_dop",
    "load_stream_per_node",
    "group_commit",
    "enable_replicated_storage",
    "log_rejected_record_num",
    "transmission_compression_type",
    "warehouse",
    "cloud_cluster",
    "compute_group",
    "enable_merge_commit",
    "merge_commit_async",
    "merge_commit_interval_ms",
    "merge_commit_parallel",
    "load_mem_limit",
    "exec_mem_limit",
    "send_batch_parallelism",
    "load_to_single_tablet",
    "memtable_on_sink_node",
    "enable_profile",
    "comment",
    "compress_type",
    "compression",
    "partial_update_mode",
];

/// Keys that would change the result in a way that an INSERT cannot, each with what it asks for.
const REFUSED: [(&str, &str); 5] = [
    ("negative", "subtracts rows"),
    ("two_phase_commit", "leaves the commit to a later request"),
    ("temporary_partitions", "loads temporary partitions"),
    ("empty_field_as_null", "turns empty text into NULL"),
    ("sql", "runs a statement over the stream"),
];

/// Switches that change nothing here. Arrays are always read row by row and at any size.
const IDLE_SWITCHES: [&str; 5] = [
    "strip_outer_array",
    "read_json_by_line",
    "ignore_json_size",
    "fuzzy_parse",
    "num_as_string",
];

/// `path` is a job file, or the folder that holds one.
pub(super) fn read(path: &Path) -> Result<Job, Error> {
    let path = if path.is_dir() {
        path.join("streamLoad.json")
    } else {
        path.to_owned()
    };

    let text = fs::read_to_string(&path)
        .map_err(|cause| Error::Usage(format!("cannot read {}: {cause}", path.display())))?;
    parse(text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|reason| Error::Usage(format!("{}: {reason}", path.display())))
}

fn parse(text: &str) -> Result<Job, String> {
    let mut keys = Keys::parse(text)?;
    refuse_unsupported(&mut keys)?;

    let target = keys.take("url", Target::parse)?.ok_or("`url` is missing")?;
    let connection = connection(&mut keys, target.hosts)?;
    let options = options(&mut keys)?;
    let changes = Changes::parse(&mut keys, &options)?;
    let file = keys
        .take_text("file_path")
        .ok_or("`file_path` is missing")?;
    check_remaining(keys)?;

    Ok(Job {
        connection,
        table: target.table,
        file: file.into(),
        options,
        changes,
    })
}

fn refuse_unsupported(keys: &mut Keys) -> Result<(), String> {
    for (key, what) in REFUSED {
        let Some(text) = keys.take_text(key) else {
            continue;
        };

        if !text.eq_ignore_ascii_case("false") {
            return Err(format!("`{key}` {what}, which rowferry cannot do"));
        }
    }
    Ok(())
}

fn connection(keys: &mut Keys, hosts: Vec<Host>) -> Result<ConnectOptions, String> {
    let mut connection = ConnectOptions::default();
    connection.hosts = hosts;
    connection.port = keys.take("query_port", str::parse)?;

    connection.user = keys.take_text("user");
    connection.password = keys.take_text("password");
    connection.timezone = keys.take_text("timezone").or(keys.take_text("time_zone"));

    if let Some(timeout) = keys.take("timeout", values::duration)? {
        connection.timeout = timeout;
    }
    Ok(connection)
}

/// Doris and StarRocks have different keys for some options. Both are taken, so that neither is
/// left over as unknown.
fn options(keys: &mut Keys) -> Result<Options, String> {
    let format = keys
        .take("format", JobFormat::parse)?
        .unwrap_or(JobFormat::CSV);
    let skip_header = keys.take("skip_header", str::parse)?;
    let skip_lines = keys.take("skip_lines", str::parse)?;
    let line_delimiter = keys.take("line_delimiter", values::delimiter)?;
    let row_delimiter = keys.take("row_delimiter", values::delimiter)?;
    let delimiter = keys.take("column_separator", values::delimiter)?;
    let partitions = keys.take_text("partitions").unwrap_or_default();

    let mut options = Options {
        format: Some(format.format),
        delimiter: Some(delimiter.unwrap_or_else(|| format.default_delimiter.to_owned())),
        // LF is left to be detected, so that the CR of a CRLF does not stay in the last field.
        line_delimiter: line_delimiter.or(row_delimiter).filter(|it| it != "\n"),
        quote: keys.take("enclose", values::quote)?.unwrap_or(Quote::None),
        trim_double_quotes: keys.take_switch("trim_double_quotes")?,
        escape: keys.take("escape", values::character)?,
        plain_escapes: true,
        header: Some(false),
        skip_lines: format
            .header_lines
            .or(skip_header)
            .or(skip_lines)
            .unwrap_or(0),
        spaces: Spaces::Keep,
        columns: keys.take_text("columns"),
        ignore_unknown: true,
        exact_names: true,
        filter: keys.take_text("where"),
        partitions: values::names(partitions.split(',')),
        label: keys.take_text("label"),
        ..Options::default()
    };
    if keys.take_switch("trim_space")? {
        options.spaces = Spaces::Trim;
    }

    let json_root = keys.take_text("json_root");
    let json_paths = keys.take("jsonpaths", values::json_paths)?;
    if format.format == Format::Json {
        options.json_root = json_root;
        options.json_paths = json_paths.unwrap_or_default();
    }

    options.max_reject_ratio = keys.take("max_filter_ratio", str::parse)?;
    Ok(options)
}

/// Fails unless every key that is left can be ignored.
fn check_remaining(mut keys: Keys) -> Result<(), String> {
    for key in IDLE_SWITCHES {
        keys.take_switch(key)?;
    }
    for key in TUNING {
        keys.take_text(key);
    }

    match keys.first_left() {
        Some(unknown) => Err(format!(
            "the key {unknown:?} is not one that rowferry knows"
        )),
        None => Ok(()),
    }
}

/// What the key `format` says.
struct JobFormat {
    format: Format,
    /// The lines that Doris passes over, without reading the names in them.
    header_lines: Option<u64>,
    default_delimiter: &'static str,
}

impl JobFormat {
    const CSV: Self = Self {
        format: Format::Csv,
        header_lines: None,
        default_delimiter: "\t",
    };

    fn parse(name: &str) -> Result<Self, Error> {
        let mut format = Self::CSV;
        match name.to_lowercase().as_str() {
            "csv_with_names" => format.header_lines = Some(1),
            "csv_with_names_and_types" => format.header_lines = Some(2),
            "hive_text" => format.default_delimiter = "\u{1}",
            other => format.format = other.parse()?,
        }
        Ok(format)
    }
}

/// What the key `url` says.
struct Target {
    hosts: Vec<Host>,
    table: TableName,
}

impl Target {
    fn parse(url: &str) -> Result<Self, &'static str> {
        let without_scheme = url.strip_prefix("http://").or(url.strip_prefix("https://"));
        let address = without_scheme.unwrap_or_default().trim();
        let segments: Vec<&str> = address.trim_end_matches('/').split('/').collect();
        let [hosts, "api", database, table, "_stream_load"] = segments[..] else {
            return Err("it must be http://HOST:PORT/api/DB/TABLE/_stream_load");
        };

        // The URL's port is for HTTP, so it is of no use for SQL.
        let mut hosts = Host::list(hosts).map_err(|_| "its host must be NAME:PORT")?;
        for host in &mut hosts {
            host.port = None;
        }

        let decode = |name| percent_decode_str(name).decode_utf8_lossy();
        let table = TableName::qualified(decode(database), decode(table));
        Ok(Self { hosts, table })
    }
}
