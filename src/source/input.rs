//! Where an input's bytes are, and what it is called.
//!
//! Every input can be read more than once, since it is checked before it is sent.

use std::fmt;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::folder::{self, FolderValue};
use super::region::Region;
use super::{QueryColumn, compression};
use crate::model::error::{Error, Result, suggestion};
use crate::model::options::Format;

/// A file, a stream or a list of rows to load.
///
/// What cannot be read twice is first copied to a private temporary file.
#[derive(Clone, Debug)]
pub struct Input {
    /// What messages call the input.
    display: String,
    /// The name that its receipts are filed under.
    name: String,
    naming: Naming,
    size: u64,
    origin: Origin,
    /// The name of the folder or archive that it came from, which is then its default table.
    group: Option<String>,
    folder_values: Vec<FolderValue>,
    sheet: Option<String>,
    /// A file of its folder that was left out, since it is still being written.
    pub(crate) unfinished_sibling: Option<PathBuf>,
}

/// Whether an input's name says that it is a later version of an earlier input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    /// A file of the same name is a later version.
    File,
    /// The same query may well give new rows.
    Query,
    /// The name of standard input or of another pipe says nothing of its rows.
    Stream,
}

#[derive(Clone, Debug)]
enum Origin {
    /// A file on disk, which is opened anew for each reading.
    Path(PathBuf),
    /// A copy of a stream, or of a file in an archive.
    Bytes(Region),
    /// The rows that a program gave to [`Input::rows`].
    JsonLines(Region),
    /// A query's rows, in the format of the spool.
    Records(Region, Vec<QueryColumn>),
}

impl Input {
    /// The data files of a folder at any depth, or of a zip or tar archive, or this one file.
    pub fn files(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::file(path)?.unpack();
        }

        let group = folder::table_name(path)?;
        let mut inputs = Vec::new();
        let files = folder::files(path)?;
        for file in &files {
            let input = Self::file(file)?.named_by_folders();
            inputs.extend(input.unpack()?);
        }

        let unfinished = folder::unfinished_beside(&files)?;
        for input in &mut inputs {
            input.unfinished_sibling.clone_from(&unfinished);
        }
        Self::grouped(inputs, &group, &path.display().to_string())
    }

    /// Puts the `name=value` folders before the input's name. Each partition of a data set has a
    /// `part-0` of its own, and their receipts must be told apart.
    pub(crate) fn named_by_folders(self) -> Self {
        let mut folders = String::new();
        for (name, value) in &self.folder_values {
            let value = value.as_deref().unwrap_or_default();
            folders += &format!("{name}={value}/");
        }
        self.with_prefix(&folders)
    }

    /// This sheet of a workbook, in any case. An input that is no workbook stays as it is.
    pub fn sheet(self, name: &str) -> Result<Self> {
        let Some(sheets) = super::sheets(&self)? else {
            return Ok(self);
        };

        let names: Vec<&str> = sheets.iter().map(|(name, _)| name.as_str()).collect();
        let wanted = name.to_lowercase();
        let Some(&found) = names.iter().find(|name| name.to_lowercase() == wanted) else {
            let nearest = suggestion(name, names.iter().copied());
            return Err(Error::usage(format!(
                "{self} has no sheet {name:?}{nearest}; it has {names:?}"
            )));
        };

        Ok(Self {
            display: format!("{self}#{found}"),
            sheet: Some(found.to_owned()),
            ..self
        })
    }

    /// Puts `prefix` before the name that the input's receipts are filed under.
    pub(crate) fn with_prefix(self, prefix: &str) -> Self {
        Self {
            name: format!("{prefix}{}", self.name),
            ..self
        }
    }

    pub(crate) fn chosen_sheet(&self) -> Option<&str> {
        self.sheet.as_deref()
    }

    /// Marks the inputs as the files of one folder or archive, which messages call `place`.
    fn grouped(mut inputs: Vec<Self>, group: &str, place: &str) -> Result<Vec<Self>> {
        if inputs.is_empty() {
            return Err(Error::input(place, "holds no data file"));
        }

        for input in &mut inputs {
            input.group = Some(group.to_owned());
        }
        Ok(inputs)
    }

    /// The data files of this input if it is a zip or tar archive, and otherwise itself.
    pub fn unpack(self) -> Result<Vec<Self>> {
        #[cfg(feature = "archives")]
        if matches!(self.origin, Origin::Path(_) | Origin::Bytes(_))
            && let Some(members) = super::archive::unpack(&self)?
        {
            let inputs = members
                .into_iter()
                .map(|member| self.member_input(member))
                .collect();

            let stem = self.stem();
            let group = stem
                .strip_suffix(".tar")
                .or(stem.strip_suffix(".csv"))
                .unwrap_or(stem);
            return Self::grouped(inputs, group, &self.display);
        }

        Ok(vec![self])
    }

    /// The input for one file of this archive.
    #[cfg(feature = "archives")]
    fn member_input(&self, member: super::archive::Member) -> Self {
        let mut folder_values = self.folder_values.clone();
        folder_values.extend(folder::values(Path::new(&member.path)));

        let name = member.path.rsplit('/').next().unwrap_or_default();
        let size = member.bytes.size();
        let input = Self {
            display: format!("{self}/{}", member.path),
            naming: self.naming,
            folder_values,
            ..Self::spooled(name, size, Origin::Bytes(member.bytes))
        };
        input.named_by_folders()
    }

    /// A file in any format that rowferry reads, compressed or not. Folders in its path that are
    /// called `name=value` fill the columns of those names.
    pub fn file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let display = path.display().to_string();
        let unreadable = |cause| folder::unreadable(path, cause);

        let metadata = path.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(Error::usage(format!(
                "{display} is a folder, and not a file"
            )));
        }

        let file = File::open(path).map_err(unreadable)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();

        // A pipe or a device can be read only once, so it is copied like any stream.
        if !metadata.is_file() {
            return Ok(Self {
                display,
                naming: Naming::Stream,
                ..Self::reader(&name, file)?
            });
        }

        Ok(Self {
            display,
            name: name.into_owned(),
            naming: Naming::File,
            size: metadata.len(),
            origin: Origin::Path(path.to_owned()),
            group: None,
            folder_values: folder::values_on_disk(path),
            sheet: None,
            unfinished_sibling: None,
        })
    }

    /// A stream, read to its end now. `name` stands in for a file name, unless it is `stdin`.
    pub fn reader(name: &str, mut reader: impl Read) -> Result<Self> {
        let mut spool = tempfile::tempfile().map_err(Error::spool)?;

        let action = format!("copy {name} to a temporary file (TMPDIR or TMP chooses its folder)");
        let size = io::copy(&mut reader, &mut spool).map_err(|cause| Error::io(action, cause))?;

        let origin = Origin::Bytes(Region::whole(spool));
        Ok(Self::spooled(name, size, origin))
    }

    /// Rows that serialise as structs or maps (by name) or as tuples (by position).
    pub fn rows<T: Serialize>(name: &str, rows: impl IntoIterator<Item = T>) -> Result<Self> {
        let mut spool = BufWriter::new(tempfile::tempfile().map_err(Error::spool)?);

        for (number, row) in (1_u64..).zip(rows) {
            let json = row_as_json(&row)
                .map_err(|reason| Error::input(format!("{name}:{number}"), reason))?;

            // The outer array keeps a tuple from being read as a list of records.
            let written = if json.starts_with('[') {
                writeln!(spool, "[{json}]")
            } else {
                writeln!(spool, "{json}")
            };
            written.map_err(Error::spool)?;
        }

        let Flushed { bytes, size } = Flushed::new(spool)?;
        Ok(Self::spooled(name, size, Origin::JsonLines(bytes)))
    }

    /// The rows of a query, which have all been written to `spool`.
    pub(super) fn records(
        name: String,
        spool: BufWriter<File>,
        columns: Vec<QueryColumn>,
    ) -> Result<Self> {
        let Flushed { bytes, size } = Flushed::new(spool)?;
        Ok(Self {
            display: "query".into(),
            naming: Naming::Query,
            ..Self::spooled(&name, size, Origin::Records(bytes, columns))
        })
    }

    /// An input whose bytes are in a temporary file.
    fn spooled(name: &str, size: u64, origin: Origin) -> Self {
        let naming = if name == "stdin" {
            Naming::Stream
        } else {
            Naming::File
        };

        Self {
            display: name.to_owned(),
            name: name.to_owned(),
            naming,
            size,
            origin,
            group: None,
            folder_values: Vec::new(),
            sheet: None,
            unfinished_sibling: None,
        }
    }

    /// The table that it goes to by default: the name of its folder or archive, or its own without
    /// the format and the compression.
    pub fn stem(&self) -> &str {
        match &self.group {
            Some(group) => group,
            None => FileName::parse(&self.name).stem,
        }
    }

    /// What the `name=value` folders of the input's path say, from the outermost inwards.
    pub(crate) fn folder_values(&self) -> &[FolderValue] {
        &self.folder_values
    }

    /// The extension in lower case, without that of any compression: `csv` for `a.CSV.gz`.
    pub(crate) fn extension(&self) -> String {
        FileName::parse(&self.name).extension.to_ascii_lowercase()
    }

    /// The format that is known without a look at the bytes.
    pub(crate) fn format(&self) -> Option<Format> {
        if self.is_json_lines() {
            Some(Format::Json)
        } else {
            self.extension().parse().ok()
        }
    }

    /// Whether the input's name plainly says that it holds rows.
    pub(crate) fn is_data(&self) -> bool {
        self.format().is_some() || matches!(self.extension().as_str(), "xlsx" | "xls" | "ods")
    }

    pub(super) fn is_json_lines(&self) -> bool {
        matches!(self.origin, Origin::JsonLines(_))
            || matches!(self.extension().as_str(), "jsonl" | "ndjson")
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn naming(&self) -> Naming {
        self.naming
    }

    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    /// Whether a program gave the rows. Then an input without rows is no failed export.
    pub(super) fn is_from_program(&self) -> bool {
        matches!(self.origin, Origin::JsonLines(_))
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Path(path) => Some(path),
            _ => None,
        }
    }

    /// The columns of the result, if the input is a query.
    pub(super) fn spooled_columns(&self) -> Option<&[QueryColumn]> {
        match &self.origin {
            Origin::Records(_, columns) => Some(columns),
            _ => None,
        }
    }

    /// The bytes from their start, still compressed if they came so.
    pub(super) fn open(&self) -> Result<Region> {
        match &self.origin {
            Origin::Path(path) => File::open(path)
                .map(Region::whole)
                .map_err(|cause| self.unreadable(&cause)),
            Origin::Bytes(bytes) | Origin::JsonLines(bytes) | Origin::Records(bytes, _) => {
                Ok(bytes.from(0))
            }
        }
    }

    pub(super) fn unreadable(&self, cause: &dyn fmt::Display) -> Error {
        Error::input(self.to_string(), format!("cannot be read: {cause}"))
    }

    /// An error about one line of the input.
    pub(crate) fn fault(&self, line: u64, reason: impl ToString) -> Error {
        Error::input(format!("{self}:{line}"), reason)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.display)
    }
}

/// The parts of a file's name.
struct FileName<'a> {
    stem: &'a str,
    /// It is empty if the name has none.
    extension: &'a str,
}

impl<'a> FileName<'a> {
    /// Leaves out the extension of a compression, so that `a.csv.gz` is `a` and `csv`.
    fn parse(name: &'a str) -> Self {
        let outer = Self::split_at_last_dot(name);
        let is_compressed = compression::EXTENSIONS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(outer.extension));

        if is_compressed {
            Self::split_at_last_dot(outer.stem)
        } else {
            outer
        }
    }

    fn split_at_last_dot(name: &'a str) -> Self {
        match name.rsplit_once('.') {
            Some((stem, extension)) if !stem.is_empty() => Self { stem, extension },
            _ => Self {
                stem: name,
                extension: "",
            },
        }
    }
}

/// A temporary file that is written in full and ready to be read.
struct Flushed {
    bytes: Region,
    size: u64,
}

impl Flushed {
    fn new(spool: BufWriter<File>) -> Result<Self> {
        let mut file = spool
            .into_inner()
            .map_err(|failure| Error::spool(failure.into_error()))?;
        let size = file.stream_position().map_err(Error::spool)?;

        Ok(Self {
            bytes: Region::whole(file),
            size,
        })
    }
}

/// One row as a line of JSON. The error is why the row is refused.
fn row_as_json(row: &impl Serialize) -> Result<String, String> {
    let json = serde_json::to_string(row).map_err(|cause| cause.to_string())?;

    // serde_json writes NaN and the infinities as null, which would change them in silence.
    if json.contains("null") {
        row.serialize(super::finite::Finite)
            .map_err(|cause| cause.to_string())?;
    }
    Ok(json)
}
