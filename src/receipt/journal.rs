//! The local record of one table's loads into Doris or StarRocks.
//!
//! It is JSON Lines: a header with the format's number, then entries. It holds labels, names
//! and partition ids, and never a row or a password.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::history::{Attempt, Entry, History, Load, Outcome, State};
use super::label::Label;
use crate::error::{Error, Result};
use crate::progress::Patience;

const FORMAT: u32 = 1;
/// Older than this, a load's labels are gone from any server with default settings.
const COMPACT_AFTER_SECONDS: i64 = 7 * 86_400;
/// Several receipts, not one, still tell an edited file from a new one.
const RECEIPTS_KEPT: usize = 8;

#[derive(Serialize, Deserialize)]
struct Header {
    rowferry_journal: u32,
    server: String,
    table: String,
}

pub(crate) struct Journal {
    path: PathBuf,
    header: Header,
}

/// A journal that this process has locked.
pub(crate) struct Writer {
    path: PathBuf,
    /// `None` after a failed write: nothing may follow a torn line.
    file: Option<File>,
    _lock: File,
}

fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).truncate(false).write(true);
    options
}

fn line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::io(format!("use the journal {} (--state-dir chooses its folder)", path.display()), cause)
}

impl Journal {
    pub(crate) fn locate(state_dir: Option<&Path>, server: &str, table: &str) -> Result<Self> {
        let default = || {
            dirs::state_dir().or_else(dirs::data_local_dir).map(|folder| folder.join("rowferry"))
        };
        let folder = state_dir.map(Path::to_owned).or_else(default);
        let folder = folder.ok_or_else(|| {
            Error::usage("this user has no state folder for the journal; pass --state-dir")
        })?;
        let readable: String = table
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .take(40)
            .collect();
        let path = folder.join(format!(
            "{readable}-{:016x}.journal",
            xxh3_64(format!("{server}/{table}").as_bytes())
        ));
        Ok(Self {
            path,
            header: Header {
                rowferry_journal: FORMAT,
                server: server.to_owned(),
                table: table.to_owned(),
            },
        })
    }

    /// The history, and how many bytes of the file hold it: a torn last line is left out.
    fn parse(&self) -> io::Result<(History, usize)> {
        let bytes = match fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read?,
        };
        let (mut history, mut sound) = (History::default(), 0);
        for (index, line) in bytes
            .split_inclusive(|byte| *byte == b'\n')
            .enumerate()
            .filter(|(_, line)| line.ends_with(b"\n"))
        {
            let parsed = match index {
                0 => serde_json::from_slice::<serde_json::Value>(line)
                    .map(|header| header["rowferry_journal"] == FORMAT),
                _ => serde_json::from_slice(line).map(|entry| history.apply(entry)).map(|()| true),
            };
            match parsed {
                Ok(true) => sound += line.len(),
                Ok(false) => {
                    return Err(io::Error::other("it was written by a newer release of rowferry"));
                }
                Err(_) if sound + line.len() == bytes.len() => {}
                Err(cause) => {
                    return Err(io::Error::other(format!(
                        "line {} is damaged: {cause}",
                        index + 1
                    )));
                }
            }
        }
        Ok((history, sound))
    }

    /// A look at the journal that does not wait for a running load.
    pub(crate) fn read(&self) -> Result<History> {
        self.parse().map(|(history, _)| history).map_err(|cause| unusable(&self.path, cause))
    }

    pub(crate) fn open(self, mut patience: Patience<'_>, now: i64) -> Result<(Writer, History)> {
        let fail = |cause| unusable(&self.path, cause);
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(self.folder()).map_err(fail)?;
        // The lock has a file of its own, since compaction replaces the journal's.
        let lock = private().open(self.path.with_extension("lock")).map_err(fail)?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock)
                    if patience.wait("another rowferry is loading this table")? => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(fail(io::Error::other(
                        "another rowferry is still loading this table",
                    )));
                }
                Err(TryLockError::Error(cause)) => return Err(fail(cause)),
            }
        }
        let (mut history, sound) = self.parse().map_err(fail)?;
        if sound == 0 || history.loads.values().any(|load| is_compactable(load, now)) {
            self.rewrite(&snapshot(&history, now)).map_err(fail)?;
            history = self.read()?;
        } else {
            private().open(&self.path).and_then(|file| file.set_len(sound as u64)).map_err(fail)?;
        }
        let file = private().append(true).open(&self.path).map_err(fail)?;
        Ok((Writer { path: self.path, file: Some(file), _lock: lock }, history))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn rewrite(&self, entries: &[Entry]) -> io::Result<()> {
        let mut file = io::BufWriter::new(tempfile::NamedTempFile::new_in(self.folder())?);
        file.write_all(&line(&self.header)?)?;
        entries.iter().try_for_each(|entry| file.write_all(&line(entry)?))?;
        let file = file.into_inner()?;
        file.as_file().sync_all()?;
        file.persist(&self.path)?;
        #[cfg(unix)]
        File::open(self.folder())?.sync_all()?;
        Ok(())
    }
}

impl Writer {
    /// Returns once the entry is on disk.
    pub(crate) fn append(&mut self, entry: &Entry) -> Result<()> {
        let mut append = || {
            let mut file =
                self.file.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
            file.write_all(&line(entry)?)?;
            file.sync_data()?;
            self.file = Some(file);
            Ok(())
        };
        append().map_err(|cause| unusable(&self.path, cause))
    }
}

fn is_compactable(load: &Load, now: i64) -> bool {
    let is_old = !load.begun.is_empty() && now - load.begun_at > COMPACT_AFTER_SECONDS;
    is_old && load.is_finished() && merged(load).len() < load.receipts().count()
}

/// A finished load's receipts joined into a few. Digests add up, so these still prove the same.
fn merged(load: &Load) -> Vec<(Label, u64)> {
    let batches = |state: &State| if let State::Loaded { batches } = state { *batches } else { 0 };
    let share = load
        .receipts()
        .map(|receipt| batches(&receipt.state))
        .sum::<u64>()
        .div_ceil(RECEIPTS_KEPT as u64);
    let mut joined: Vec<(Label, u64)> = Vec::new();
    for receipt in load.receipts() {
        let (next, count) = (&receipt.label, batches(&receipt.state));
        match joined.last_mut() {
            Some((last, held))
                if *held + count <= share
                    && (last.range.end, last.input, last.shape)
                        == (next.range.start, next.input, next.shape) =>
            {
                (last.range.end, last.rows, last.digest) =
                    (next.range.end, last.rows + next.rows, last.digest.wrapping_add(next.digest));
                *held += count;
            }
            _ => joined.push((next.clone(), count)),
        }
    }
    joined
}

/// The fewest entries that give this history, with old loads compacted.
fn snapshot(history: &History, now: i64) -> Vec<Entry> {
    let mut runs: BTreeMap<_, Vec<&Load>> = BTreeMap::new();
    for load in history.loads.values() {
        runs.entry((load.begun_at, load.ended, Arc::clone(&load.partitions)))
            .or_default()
            .push(load);
    }
    let mut entries = Vec::new();
    for ((at, ended, partitions), loads) in runs {
        let named = |load: &&Load| {
            load.begun
                .iter()
                .map(|label| (label.clone(), load.name.clone().unwrap_or_default()))
                .collect::<Vec<_>>()
        };
        entries.push(Entry::Begin {
            at,
            loads: loads.iter().flat_map(named).collect(),
            partitions: (*partitions).clone(),
        });
        entries.extend(ended.then(|| Entry::End { partitions: (*partitions).clone() }));
        for load in loads {
            let mut receipts = Vec::new();
            for receipt in load.receipts() {
                match receipt.state {
                    State::Loaded { batches } => receipts.push((receipt.label.clone(), batches)),
                    State::Short { stored } => {
                        let attempt = Attempt::new(
                            receipt.label.to_string(),
                            vec![receipt.label.clone()],
                            at,
                            0,
                        );
                        let label = attempt.label.clone();
                        entries.extend([
                            Entry::Sent(attempt),
                            Entry::Outcome { label, outcome: Outcome::Short(stored) },
                        ]);
                    }
                    State::InDoubt { .. } => {}
                }
            }
            if is_compactable(load, now) {
                receipts = merged(load);
            }
            receipts.extend(load.closing.clone().map(|label| (label, 0)));
            entries.push(Entry::Loaded { receipts });
        }
    }
    entries.extend(history.attempts.values().cloned().map(Entry::Sent));
    entries.extend(history.staging.iter().map(|table| Entry::Staging { table: table.clone() }));
    entries
}
