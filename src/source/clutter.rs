//! Tells the data files of a folder or an archive from what tools and people leave beside them.

use std::path::Path;

use super::folder::names;
use crate::model::options::Format;

/// How the names start that Hadoop, Spark, Impala and macOS give to files of their own.
const TOOL_PREFIXES: [&str; 9] = [
    "_success",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "_committed",
    "_started",
    "_logs",
    "_impala_insert_staging",
    "__macosx",
];

/// How the names of backups, checksums and unfinished copies end.
const LEFTOVER_SUFFIXES: [&str; 7] = [
    "_$folder$",
    "~",
    ".bak",
    ".orig",
    ".crc",
    "._copying_",
    ".tmp",
];

/// Whether a path inside a folder or an archive is clutter, or lies in a folder that is.
///
/// The error is the reason to refuse a folder whose log, and not its listing, says which files
/// hold the rows.
pub(super) fn is_clutter(inner_path: &Path) -> Result<bool, &'static str> {
    if names(inner_path).any(|name| is_table_log(&name)) {
        return Err(
            "is a table with a log of its own, as of Delta, Hudi or Iceberg, so its files may hold rows that were deleted; export it, or name the files",
        );
    }
    Ok(names(inner_path).any(|name| is_clutter_name(&name)))
}

/// Whether Delta, Hudi, Spark's streams, Iceberg or Hive keep a table's changes under this name.
fn is_table_log(name: &str) -> bool {
    matches!(name, "_delta_log" | ".hoodie" | "_spark_metadata")
        || name.ends_with(".metadata.json")
        || name.starts_with("delete_delta_")
        || name.starts_with("delta_0")
}

fn is_clutter_name(name: &str) -> bool {
    let name = name.to_lowercase();

    let is_hidden = name.starts_with(['.', '~']);
    let is_leftover = LEFTOVER_SUFFIXES.iter().any(|end| name.ends_with(end));
    let is_of_windows = matches!(name.as_str(), "thumbs.db" | "desktop.ini");
    if is_hidden || is_leftover || is_of_windows {
        return true;
    }

    // These names may also be those of tables, as in `_logs.csv` or `license.json`.
    let stem = name.split('.').next().unwrap_or_default();
    let is_document = matches!(stem, "readme" | "license" | "licence");
    let is_of_tool = TOOL_PREFIXES.iter().any(|start| name.starts_with(start));
    (is_document || is_of_tool) && !has_data_extension(&name)
}

/// Whether a tool is still writing the file or the folder of this name, or has died doing so.
pub(super) fn is_unfinished(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with(".tmp") || name.ends_with("._copying_") || name == "_temporary"
}

fn has_data_extension(name: &str) -> bool {
    let mut extensions = name.split('.').skip(1);
    extensions.any(|extension| extension.parse::<Format>().is_ok())
}
