//! Sorts more entries than fit in memory: sorted runs go to one temporary file, then are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::error::{Error, Result};

/// 8 MiB of entries.
const RUN_ENTRIES: usize = 1 << 18;
/// What all runs together may buffer while they are merged.
const MERGE_ENTRIES: usize = 1 << 17;

/// A 128-bit hash in the first two words, then whatever orders entries of equal hash.
pub(crate) type Entry = [u64; 4];

pub(crate) fn entry(hash: u128, order: u64, payload: u64) -> Entry {
    [(hash >> 64) as u64, (hash << 64 >> 64) as u64, order, payload]
}

#[derive(Default)]
pub(crate) struct Sorter {
    entries: Vec<Entry>,
    file: Option<File>,
    /// Where each run is in the file, counted in entries.
    runs: Vec<Range<usize>>,
}

impl Sorter {
    #[inline]
    pub(crate) fn push(&mut self, entry: Entry) -> Result<()> {
        self.entries.push(entry);
        if self.entries.len() < RUN_ENTRIES { Ok(()) } else { self.spill().map_err(Error::spool) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.entries.len());
        self.entries.sort_unstable();
        let mut writer = BufWriter::with_capacity(1 << 16, self.file.insert(file));
        for entry in self.entries.drain(..) {
            writer.write_all(entry.map(u64::to_ne_bytes).as_flattened())?;
        }
        writer.flush()
    }

    /// Visits every entry in order.
    pub(crate) fn drain(mut self, mut visit: impl FnMut(Entry) -> Result<()>) -> Result<()> {
        if self.file.is_some() {
            self.spill().map_err(Error::spool)?;
        }
        let Some(file) = self.file else {
            self.entries.sort_unstable();
            return self.entries.into_iter().try_for_each(visit);
        };
        drop(self.entries);
        let buffered = (MERGE_ENTRIES / self.runs.len()).max(16);
        let mut runs: Vec<Run> = self.runs.into_iter().map(Run::new).collect();
        let count = runs.len();
        let mut next = |index: usize| runs[index].next(&file, buffered).map_err(Error::spool);
        let mut heads = BinaryHeap::new();
        for index in 0..count {
            heads.extend(next(index)?.map(|entry| Reverse((entry, index))));
        }
        while let Some(mut head) = heads.peek_mut() {
            let Reverse((entry, index)) = *head;
            visit(entry)?;
            match next(index)? {
                Some(entry) => *head = Reverse((entry, index)),
                None => _ = PeekMut::pop(head),
            }
        }
        Ok(())
    }
}

struct Run {
    unread: Range<usize>,
    /// In reverse, so that the next entry is the last.
    buffer: Vec<[[u8; 8]; 4]>,
}

impl Run {
    fn new(unread: Range<usize>) -> Self {
        Self { unread, buffer: Vec::new() }
    }

    fn next(&mut self, mut file: &File, buffered: usize) -> io::Result<Option<Entry>> {
        if self.buffer.is_empty() {
            self.buffer.resize(self.unread.len().min(buffered), [[0; 8]; 4]);
            file.seek(SeekFrom::Start((self.unread.start * size_of::<Entry>()) as u64))?;
            file.read_exact(self.buffer.as_flattened_mut().as_flattened_mut())?;
            self.unread.start += self.buffer.len();
            self.buffer.reverse();
        }
        Ok(self.buffer.pop().map(|words| words.map(u64::from_ne_bytes)))
    }
}

#[cfg(test)]
mod tests {
    use super::{RUN_ENTRIES, Sorter};

    #[test]
    fn entries_come_back_in_order_whether_or_not_they_were_spilled() {
        for count in [0, 5, RUN_ENTRIES, 2 * RUN_ENTRIES + 7] {
            let mut rng = fastrand::Rng::with_seed(1);
            let mut entries: Vec<_> = (0..count).map(|_| [0; 4].map(|_| rng.u64(..99))).collect();
            let (mut sorter, mut sorted) = (Sorter::default(), Vec::new());
            entries.iter().for_each(|entry| sorter.push(*entry).unwrap());
            let keep = |entry| {
                sorted.push(entry);
                Ok(())
            };
            sorter.drain(keep).unwrap();
            entries.sort_unstable();
            assert!(sorted == entries, "{count} entries");
        }
    }
}
