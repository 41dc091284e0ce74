//! Turns an input's bytes into records.
//!
//! An [`Input`] says where the bytes are. The [`Opener`] picks the reader for their format and
//! returns a [`Source`], which pushes the records into a sink. No reader knows the table. It is
//! told only what a header might look like, through [`Expected`].

#[cfg(feature = "archives")]
mod archive;
mod clutter;
#[cfg(feature = "columnar")]
mod columnar;
mod compression;
mod declared;
mod delimited;
mod detect;
mod end_mark;
mod escaped;
mod finite;
pub(crate) mod folder;
mod growing;
mod input;
mod json;
mod json_extent;
mod json_path;
mod layout;
mod log;
mod opener;
mod order;
pub(crate) mod query;
mod region;
mod relay;
mod sniff;
mod split;
pub(crate) mod spool;
#[cfg(test)]
mod tests;
mod window;
#[cfg(feature = "workbooks")]
mod workbook;
mod yaml;

pub(crate) use self::declared::Declared;
pub use self::input::Input;
pub(crate) use self::input::Naming;
pub(crate) use self::layout::{Layout, Names, Printing, QueryColumn};
pub(crate) use self::opener::Opener;
pub(crate) use self::order::is_listed_too_early;
use crate::model::error::{Error, Result};
use crate::model::options::Options;
use crate::model::record::{Field, Halt, Sink};

/// Why a record is refused if it holds bytes that are not text.
const NOT_UTF8: &str = "is not valid UTF-8; name the file's encoding with --encoding, such as gb18030 or windows-1252, or pass --format escaped if a server wrote it";

/// What the fields are expected to be, as far as that helps to find a delimiter and a header.
pub(crate) trait Expected {
    /// The names that fields get by position.
    fn positions(&self) -> &[String];

    /// Whether a field of this name has somewhere to go.
    fn knows(&self, name: &str) -> bool;

    /// Whether the field suits the column of this name. It is `None` where any text would.
    fn fits(&self, name: &str, field: Field<'_>) -> Option<bool>;
}

/// Pushes every record into the sink, and returns how many lines it passed over.
type Scan<'a> = Box<dyn FnOnce(&mut Sink<'_>) -> Result<u64, Halt> + 'a>;

/// An input that is open at its first record.
pub(crate) struct Source<'a> {
    pub(crate) layout: Layout,
    scan: Scan<'a>,
}

impl Source<'_> {
    /// Pushes the records into the sink. Returns the number of lines passed over, or `None` if
    /// the sink had enough before the end.
    pub(crate) fn scan(self, sink: &mut Sink<'_>) -> Result<Option<u64>> {
        match (self.scan)(sink) {
            Ok(passed_over) => Ok(Some(passed_over)),
            Err(Halt::Enough) => Ok(None),
            Err(Halt::Failed(error)) => Err(*error),
        }
    }

    /// Whether the input has no record, and no header or schema to show that this is meant.
    fn proves_void(self) -> bool {
        if self.layout.is_declared {
            return false;
        }

        // The sink stops at the first record, so the scan reaches the end only if there is none.
        let scanned = self.scan(&mut |_| Err(Halt::Enough));
        matches!(scanned, Ok(Some(_)))
    }
}

/// The name of each sheet of a workbook, and whether it has data. It is `None` for any other input.
pub(crate) fn sheets(input: &Input) -> Result<Option<Vec<(String, bool)>>> {
    let bytes = input.open()?;
    if !detect::is_workbook(&bytes) {
        return Ok(None);
    }

    #[cfg(feature = "workbooks")]
    let sheets = workbook::sheets(input, bytes)?
        .into_iter()
        .map(|sheet| (sheet.name, sheet.has_data))
        .collect();
    #[cfg(not(feature = "workbooks"))]
    let sheets = Vec::new();

    Ok(Some(sheets))
}

/// Fails on an input with no header and no record. A failed export leaves such a file, so it must
/// never replace the rows of `table`. Any other fault is left for the checking pass to name.
pub(crate) fn refuse_void<'i>(
    inputs: impl Iterator<Item = &'i Input>,
    options: &Options,
    table: &str,
) -> Result<()> {
    let opener = Opener::new(options)?;

    for input in inputs {
        if opener.open(input, None).is_ok_and(Source::proves_void) {
            let reason = format!(
                "is empty, so {table} was left as it is; a header alone, or [], would empty it"
            );
            return Err(Error::input(input.to_string(), reason));
        }
    }
    Ok(())
}
