//! Which files of a folder go to which table.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::options::Options;
use crate::schema::{Table, fold};
use crate::source::{self, Input};

/// One table's files.
#[derive(Default)]
pub(super) struct Fixture {
    pub(super) inputs: Vec<Input>,
    /// Some file is plainly data, so its table must exist.
    pub(super) is_data: bool,
    folders: Vec<PathBuf>,
}

pub(super) fn unreadable(path: &Path, cause: std::io::Error) -> Error {
    Error::usage(format!("cannot read {}: {cause}", path.display()))
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()
    });
    let mut paths = listed.map_err(|cause| unreadable(folder, cause))?;
    // The last two are what Spark and Hadoop leave beside their output.
    paths.retain(|path| {
        let name = name_of(path);
        !name.starts_with(['.', '~']) && name != "_SUCCESS" && name != "_temporary"
    });
    paths.sort();
    Ok(paths)
}

impl Fixture {
    fn gather(&mut self, path: PathBuf) -> Result<()> {
        if path.is_dir() {
            entries(&path)?.into_iter().try_for_each(|entry| self.gather(entry))?;
            self.folders.push(path);
            return Ok(());
        }
        let input = Input::file(path)?;
        if !matches!(input.extension().as_str(), "sql" | "md") {
            self.is_data |= input.format().is_some();
            self.inputs.push(input);
        }
        Ok(())
    }

    pub(super) fn check_not_void(&self, table: &str, options: &Options) -> Result<()> {
        match self.folders.last().filter(|_| self.inputs.is_empty()) {
            Some(folder) => Err(Error::input(
                folder.display().to_string(),
                format!(
                    "has no data file, so {table} was left as it is; a file with a header alone would empty it"
                ),
            )),
            None => source::refuse_void(self.inputs.iter(), options, table),
        }
    }

    /// A partitioned export keeps a column's values only in the names of its folders.
    pub(super) fn check_folder_names(&self, table: &Table) -> Result<()> {
        let names_column = |folder: &&PathBuf| {
            name_of(folder)
                .split_once('=')
                .is_some_and(|(name, _)| table.column_named(&fold(name)).is_some())
        };
        self.folders.iter().find(names_column).map_or(Ok(()), |folder| {
            let reason = "gives a column's value in its name, which seed does not read; put that column into the files, and rename the folder";
            Err(Error::input(folder.display().to_string(), reason))
        })
    }
}

/// By table.
pub(super) fn fixtures(folder: &Path) -> Result<BTreeMap<String, Fixture>> {
    let mut tables: BTreeMap<String, Fixture> = BTreeMap::new();
    for path in entries(folder)? {
        let name =
            if path.is_dir() { name_of(&path) } else { Input::file(&path)?.stem().to_owned() };
        tables.entry(name).or_default().gather(path)?;
    }
    tables.retain(|_, fixture| !fixture.inputs.is_empty() || !fixture.folders.is_empty());
    Ok(tables)
}
