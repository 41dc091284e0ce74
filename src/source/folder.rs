//! The data files of a folder, and the values that `name=value` folders give them.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::clutter::{is_clutter, is_unfinished};
use super::order::sort_naturally;
use crate::model::error::{Error, Result};

const MAX_DEPTH: usize = 32;
/// How Hive and Spark name the folder of a NULL.
pub(crate) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The name and the value of a `name=value` folder. A value of `None` is NULL.
pub(crate) type FolderValue = (String, Option<String>);

/// The name of each folder in a path, and last that of its file.
pub(super) fn names(path: &Path) -> impl Iterator<Item = String> {
    path.components().filter_map(|part| match part {
        Component::Normal(name) => Some(name.to_string_lossy().into_owned()),
        _ => None,
    })
}

/// The default table for a folder's files: the innermost name in its path that is no `name=value`.
pub(super) fn table_name(folder: &Path) -> Result<String> {
    let real = folder
        .canonicalize()
        .map_err(|cause| unreadable(folder, cause))?;

    let mut outwards = real.iter().rev().map(|name| name.to_string_lossy());
    let name = outwards.find(|name| !name.contains('='));
    Ok(name.unwrap_or_default().into_owned())
}

/// The `name=value` folders that this path of a file names, from the outermost inwards.
pub(super) fn values(file: &Path) -> Vec<FolderValue> {
    let folders = names(file.parent().unwrap_or(file));
    folders.filter_map(|folder| parse_value(&folder)).collect()
}

fn parse_value(folder: &str) -> Option<FolderValue> {
    let (name, value) = folder.split_once('=')?;
    if name.is_empty() {
        return None;
    }

    let value = (value != NULL_FOLDER).then(|| percent_decoded(value));
    Some((percent_decoded(name), value))
}

/// Text whose escapes do not spell UTF-8 stays as it is.
fn percent_decoded(text: &str) -> String {
    match percent_decode_str(text).decode_utf8() {
        Ok(decoded) => decoded.into_owned(),
        Err(_) => text.to_owned(),
    }
}

/// The `name=value` folders that a file is in, whichever folder the command runs in.
///
/// A link may have such a name itself, or lead to a folder that has. Both count, and for a name
/// that both have, the path as it was given wins.
pub(super) fn values_on_disk(file: &Path) -> Vec<FolderValue> {
    let given = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());

    let real_folder = given.parent().and_then(|folder| folder.canonicalize().ok());
    let mut all = match real_folder {
        Some(folder) => values(&folder.join("file")),
        None => Vec::new(),
    };

    // A path with `..` names folders that the file is not in.
    let goes_up = given.components().any(|part| part == Component::ParentDir);
    if !goes_up {
        let as_given = values(&given);
        all.retain(|(name, _)| as_given.iter().all(|(other, _)| other != name));
        all.extend(as_given);
    }
    all
}

pub(crate) fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::usage(format!("cannot read {}: {cause}", path.display()))
}

/// The files and folders directly in this folder, in order, without the clutter.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();

    for entry in fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
        let entry = entry.map_err(|cause| unreadable(folder, cause))?;
        let is_clutter = is_clutter(Path::new(&entry.file_name()))
            .map_err(|reason| Error::input(folder.display().to_string(), reason))?;
        if !is_clutter {
            paths.push(entry.path());
        }
    }

    sort_naturally(&mut paths, |path| path.to_string_lossy().into_owned());
    Ok(paths)
}

/// The files of a folder at any depth, in order, without the clutter.
pub(super) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    collect_files(folder, 0, &mut found)?;
    Ok(found)
}

/// A file that is still being written, in any folder that has one of these files.
pub(super) fn unfinished_beside(files: &[PathBuf]) -> Result<Option<PathBuf>> {
    let folders: BTreeSet<&Path> = files.iter().filter_map(|file| file.parent()).collect();

    for folder in folders {
        for entry in fs::read_dir(folder).map_err(|cause| unreadable(folder, cause))? {
            let entry = entry.map_err(|cause| unreadable(folder, cause))?;
            if is_unfinished(&entry.file_name().to_string_lossy()) {
                return Ok(Some(entry.path()));
            }
        }
    }
    Ok(None)
}

fn collect_files(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    if depth > MAX_DEPTH {
        let reason = "is deeper than the limit of 32 folders; look for a link that leads back up";
        return Err(Error::input(folder.display().to_string(), reason));
    }

    for path in entries(folder)? {
        if path.is_dir() {
            collect_files(&path, depth + 1, found)?;
        } else {
            found.push(path);
        }
    }
    Ok(())
}
