//! Unpacks the data files of a zip or tar archive.
//!
//! They go end to end into one private temporary file. No path from an archive is ever used on
//! disk, so none can reach outside that file.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::ops::Range;
use std::path::Path;

use super::region::Region;
use super::{Input, clutter, compression, detect};
use crate::model::error::{Error, Result};

const MAX_FILES: usize = 100_000;
/// Any archive may unpack to this many bytes.
const ALWAYS_ALLOWED_BYTES: u64 = 1 << 30;
/// Beyond that, it may unpack to this many times its size, which is more than deflate achieves.
const MAX_RATIO: u64 = 1100;

const TAR_BLOCK_BYTES: u64 = 512;
/// How much of what follows the end of a tar archive is looked at.
const MAX_PADDING_BYTES: u64 = 16 << 20;

/// One data file of an archive.
pub(super) struct Member {
    /// Its path inside the archive, with `/` between the folders.
    pub(super) path: String,
    pub(super) bytes: Region,
}

/// The archive's data files in the order of their paths, or `None` if the input is no archive.
pub(super) fn unpack(archive: &Input) -> Result<Option<Vec<Member>>> {
    let unreadable = |cause: io::Error| archive.unreadable(&cause);
    let bytes = archive.open()?;
    let magic = bytes.head(detect::MAGIC_BYTES).map_err(unreadable)?;

    // A tar archive may be compressed as a whole, so it shows only after decompression.
    let mut stream = compression::unpacked(&magic, bytes.clone()).map_err(unreadable)?;
    let mut first_block = Vec::new();
    (&mut stream)
        .take(TAR_BLOCK_BYTES)
        .read_to_end(&mut first_block)
        .map_err(unreadable)?;

    let is_zip = magic.starts_with(detect::ZIP_MAGIC) && !detect::is_workbook(&bytes);
    let is_tar = infer::archive::is_tar(&first_block) && first_block.contains(&0);
    if !is_zip && !is_tar {
        return Ok(None);
    }

    let mut unpacker = Unpacker::new(archive)?;
    if is_zip {
        unpacker.read_zip(&bytes)?;
    } else {
        unpacker.read_tar(Cursor::new(first_block).chain(stream))?;
    }
    unpacker.finish().map(Some)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryKind {
    File,
    Link,
}

/// A file that has been copied to the temporary file.
struct Unpacked {
    path: String,
    range: Range<u64>,
}

struct Unpacker<'a> {
    archive: &'a Input,
    spool: File,
    files: Vec<Unpacked>,
    written: u64,
}

impl<'a> Unpacker<'a> {
    fn new(archive: &'a Input) -> Result<Self> {
        Ok(Self {
            archive,
            spool: tempfile::tempfile().map_err(Error::spool)?,
            files: Vec::new(),
            written: 0,
        })
    }

    fn refusal(&self, reason: impl ToString) -> Error {
        Error::input(self.archive.to_string(), reason)
    }

    fn read_zip(&mut self, bytes: &Region) -> Result<()> {
        let archive = self.archive;
        let mut zip = zip::ZipArchive::new(BufReader::new(bytes.clone()))
            .map_err(|cause| archive.unreadable(&cause))?;

        // The library keeps only the last entry of each name, which would drop rows in silence.
        let directory = bytes.from(zip.central_directory_start());
        if count_zip_entries(directory) > zip.len() {
            return Err(self.refusal("holds two versions of a file; unpack it yourself"));
        }

        for index in 0..zip.len() {
            let entry = zip
                .by_index(index)
                .map_err(|cause| archive.unreadable(&cause))?;
            if entry.is_dir() {
                continue;
            }

            let path = entry
                .name()
                .map_err(|cause| archive.unreadable(&cause))?
                .into_owned();
            let kind = if entry.is_symlink() {
                EntryKind::Link
            } else {
                EntryKind::File
            };
            self.add(&path, kind, entry)?;
        }
        Ok(())
    }

    fn read_tar(&mut self, bytes: impl Read) -> Result<()> {
        let archive = self.archive;
        let unreadable = |cause: io::Error| archive.unreadable(&cause);
        let mut tar = tar::Archive::new(bytes);

        for entry in tar.entries().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let entry_type = entry.header().entry_type();
            if entry_type.is_dir() || entry_type.is_pax_global_extensions() {
                continue;
            }

            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let kind = if entry_type.is_symlink() || entry_type.is_hard_link() {
                EntryKind::Link
            } else {
                EntryKind::File
            };
            self.add(&path, kind, entry)?;
        }

        check_tar_end(tar.into_inner()).map_err(unreadable)
    }

    /// Copies one entry to the temporary file, unless it is clutter.
    fn add(&mut self, path: &str, kind: EntryKind, bytes: impl Read) -> Result<()> {
        let path = path.replace('\\', "/").trim_start_matches("./").to_owned();
        if clutter::is_clutter(Path::new(&path)).map_err(|reason| self.refusal(reason))? {
            return Ok(());
        }

        if kind == EntryKind::Link {
            return Err(self.refusal(format!(
                "holds {path}, which is a link; put the file itself in"
            )));
        }
        if self.files.len() == MAX_FILES {
            return Err(self.refusal("holds more than the limit of 100,000 files"));
        }

        // One byte more than the limit is copied, to tell a file that reaches it from a longer one.
        let limit = ALWAYS_ALLOWED_BYTES.max(self.archive.size().saturating_mul(MAX_RATIO));
        let start = self.written;
        self.written += io::copy(&mut bytes.take(limit - start + 1), &mut self.spool)
            .map_err(|cause| self.refusal(format!("cannot be unpacked at {path}: {cause}")))?;
        if self.written > limit {
            let reason = "unpacks to more than the limit of 1 GiB and of 1,100 times its size; unpack it yourself";
            return Err(self.refusal(reason));
        }

        let range = start..self.written;
        self.files.push(Unpacked { path, range });
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Member>> {
        super::order::sort_naturally(&mut self.files, |file| file.path.clone());
        for pair in self.files.windows(2) {
            let path = &pair[0].path;
            if *path == pair[1].path {
                return Err(
                    self.refusal(format!("holds two versions of {path}; unpack it yourself"))
                );
            }
        }

        let spool = Region::whole(self.spool);
        let members = self.files.into_iter().map(|file| Member {
            path: file.path,
            bytes: spool.part(file.range),
        });
        Ok(members.collect())
    }
}

/// Checks what the library has left unread of a tar archive.
///
/// The library takes an archive that is cut between two files for a whole one. A whole one ends in
/// two blocks of zeros, and the library has read only the first. Reading on also reaches the
/// checksum of any compression.
fn check_tar_end(rest: impl Read) -> io::Result<()> {
    let mut padding = Vec::new();
    rest.take(MAX_PADDING_BYTES).read_to_end(&mut padding)?;

    if padding.is_empty() {
        return Err(io::Error::other("it is cut short"));
    }
    if padding.iter().any(|byte| *byte != 0) {
        return Err(io::Error::other(
            "more follows its end; load joined archives one by one",
        ));
    }
    Ok(())
}

/// How many entries the central directory of a zip file has, with repeated names counted.
fn count_zip_entries(directory: Region) -> usize {
    const SIGNATURE: &[u8] = b"PK\x01\x02";
    const HEADER_BYTES: usize = 46;
    /// Where a header has the lengths of the name, the extra field and the comment that follow it.
    const LENGTH_OFFSETS: [usize; 3] = [28, 30, 32];

    let mut directory = BufReader::new(directory);
    let mut header = [0; HEADER_BYTES];
    let mut count = 0;

    while directory.read_exact(&mut header).is_ok() && header.starts_with(SIGNATURE) {
        let length_at = |at: usize| i64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let rest_of_entry = LENGTH_OFFSETS.into_iter().map(length_at).sum();
        if directory.seek_relative(rest_of_entry).is_err() {
            break;
        }
        count += 1;
    }
    count
}
