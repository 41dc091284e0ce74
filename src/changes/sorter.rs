//! Sorts entries of any size, in memory that does not grow with their number.
//!
//! Sorted runs go to one temporary file, and are merged whenever they are read. Entries with equal
//! keys keep their order. Those that come in order already make one run, and need no merging.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use tempfile::SpooledTempFile;

use crate::model::error::{Error, Result};
use crate::server::lock;

/// How many bytes are sorted in memory at a time.
const RUN_BYTES: usize = 4 << 20;
/// A smaller result never touches the disk.
const UNSPILLED_BYTES: usize = 256 << 10;
/// What all runs together may buffer while they are merged, and the limits for one of them.
const MERGE_BYTES: usize = 4 << 20;
const LEAST_BUFFER_BYTES: usize = 4 << 10;
const MOST_BUFFER_BYTES: usize = 256 << 10;
/// An entry starts with the lengths of its key and of its payload.
const HEAD_BYTES: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) key: &'a [u8],
    pub(super) payload: &'a [u8],
}

/// The lengths of the key and the payload of the entry that these bytes start with.
#[inline]
fn lengths(bytes: &[u8]) -> Option<(usize, usize)> {
    let head = u64::from_ne_bytes(*bytes.first_chunk()?);
    Some(((head >> 32) as usize, (head << 32 >> 32) as usize))
}

impl<'a> Entry<'a> {
    /// The entry that these bytes start with, if they hold all of it.
    #[inline]
    fn read(bytes: &'a [u8]) -> Option<Self> {
        let (key_length, payload_length) = lengths(bytes)?;
        let (key, rest) = bytes[HEAD_BYTES..].split_at_checked(key_length)?;
        Some(Self {
            key,
            payload: rest.get(..payload_length)?,
        })
    }

    #[inline]
    fn size(self) -> usize {
        HEAD_BYTES + self.key.len() + self.payload.len()
    }
}

/// Where an entry is in the buffer. The first bytes of its key nearly always decide its order.
#[derive(Clone, Copy)]
struct Slot {
    prefix: u64,
    start: usize,
}

pub(super) struct Sorter {
    buffer: Vec<u8>,
    slots: Vec<Slot>,
    file: SpooledTempFile,
    runs: Vec<Range<u64>>,
    /// The greatest key of the last run.
    last_key: Vec<u8>,
}

impl Default for Sorter {
    fn default() -> Self {
        Self {
            buffer: Vec::new(),
            slots: Vec::new(),
            file: SpooledTempFile::new(UNSPILLED_BYTES),
            runs: Vec::new(),
            last_key: Vec::new(),
        }
    }
}

impl Sorter {
    /// `write_payload` appends the entry's payload to the bytes that it is given.
    #[inline]
    pub(super) fn push(
        &mut self,
        key: &[u8],
        write_payload: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let start = self.buffer.len();
        self.buffer.extend([0; HEAD_BYTES]);
        self.buffer.extend_from_slice(key);
        write_payload(&mut self.buffer);

        let payload_length = self.buffer.len() - start - HEAD_BYTES - key.len();
        let head = (key.len() as u64) << 32 | payload_length as u64;
        self.buffer[start..start + HEAD_BYTES].copy_from_slice(&head.to_ne_bytes());

        let mut first_bytes = [0; 8];
        let known = key.len().min(first_bytes.len());
        first_bytes[..known].copy_from_slice(&key[..known]);
        let prefix = u64::from_be_bytes(first_bytes);
        self.slots.push(Slot { prefix, start });

        if self.buffer.len() >= RUN_BYTES {
            self.spill().map_err(Error::spool)?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let buffer = &self.buffer;
        let entry = |slot: &Slot| Entry::read(&buffer[slot.start..]).expect("it was pushed whole");
        self.slots.sort_unstable_by(|a, b| {
            let by_rest = || entry(a).key.cmp(entry(b).key).then(a.start.cmp(&b.start));
            a.prefix.cmp(&b.prefix).then_with(by_rest)
        });

        let (Some(first), Some(last)) = (self.slots.first(), self.slots.last()) else {
            return Ok(());
        };
        let start = self.runs.last().map_or(0, |run| run.end);
        let end = start + buffer.len() as u64;
        match self.runs.last_mut() {
            Some(run) if self.last_key.as_slice() <= entry(first).key => run.end = end,
            _ => self.runs.push(start..end),
        }
        entry(last).key.clone_into(&mut self.last_key);

        let mut writer = BufWriter::with_capacity(MOST_BUFFER_BYTES, &mut self.file);
        for slot in self.slots.drain(..) {
            writer.write_all(&buffer[slot.start..slot.start + entry(&slot).size()])?;
        }
        writer.flush()?;

        self.buffer.clear();
        Ok(())
    }

    pub(super) fn seal(mut self) -> Result<Sorted> {
        self.spill().map_err(Error::spool)?;
        Ok(Sorted {
            file: Mutex::new(self.file),
            runs: self.runs,
        })
    }
}

/// Entries that can be read in order, any number of times.
pub(super) struct Sorted {
    file: Mutex<SpooledTempFile>,
    runs: Vec<Range<u64>>,
}

impl Sorted {
    pub(super) fn cursor(&self) -> Result<Cursor<'_>> {
        let share = MERGE_BYTES / self.runs.len().max(1);
        let mut cursor = Cursor {
            file: &self.file,
            buffer_bytes: share.clamp(LEAST_BUFFER_BYTES, MOST_BUFFER_BYTES),
            runs: Vec::new(),
            queue: Vec::new(),
        };

        for (index, unread) in self.runs.iter().enumerate() {
            cursor.runs.push(Run {
                unread: unread.clone(),
                buffer: Vec::new(),
                start: 0,
            });
            cursor.enqueue(index).map_err(Error::spool)?;
        }
        Ok(cursor)
    }
}

struct Run {
    unread: Range<u64>,
    buffer: Vec<u8>,
    /// Where its next entry starts in the buffer.
    start: usize,
}

impl Run {
    #[inline]
    fn entry(&self) -> Option<Entry<'_>> {
        Entry::read(&self.buffer[self.start..])
    }

    /// Reads on, at least to the end of the next entry if its length is known.
    fn refill(&mut self, file: &Mutex<SpooledTempFile>, usual_bytes: usize) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;

        let needed = lengths(&self.buffer).map_or(0, |(key, payload)| HEAD_BYTES + key + payload);
        let wanted = needed.max(usual_bytes);
        let count = ((wanted - self.buffer.len()) as u64).min(self.unread.end - self.unread.start);

        let kept = self.buffer.len();
        self.buffer
            .resize(kept + usize::try_from(count).unwrap_or(0), 0);
        self.buffer.shrink_to(wanted);

        let mut file = lock(file);
        file.seek(SeekFrom::Start(self.unread.start))?;
        file.read_exact(&mut self.buffer[kept..])?;
        self.unread.start += count;
        Ok(())
    }
}

pub(super) struct Cursor<'a> {
    file: &'a Mutex<SpooledTempFile>,
    buffer_bytes: usize,
    runs: Vec<Run>,
    /// The runs that have entries left. The last has the least.
    queue: Vec<usize>,
}

impl Cursor<'_> {
    /// `None` after the last entry.
    #[inline]
    pub(super) fn entry(&self) -> Option<Entry<'_>> {
        self.runs[*self.queue.last()?].entry()
    }

    #[inline]
    pub(super) fn advance(&mut self) -> Result<()> {
        let Some(index) = self.queue.pop() else {
            return Ok(());
        };

        let run = &mut self.runs[index];
        run.start += run.entry().map_or(0, Entry::size);
        self.enqueue(index).map_err(Error::spool)
    }

    /// Gives the run its place in the queue, unless it has ended.
    #[inline]
    fn enqueue(&mut self, index: usize) -> io::Result<()> {
        let run = &mut self.runs[index];
        while run.entry().is_none() {
            if run.unread.is_empty() {
                run.buffer = Vec::new();
                return Ok(());
            }
            run.refill(self.file, self.buffer_bytes)?;
        }

        let rank = |index: usize| (self.runs[index].entry().map(|entry| entry.key), index);
        let own = rank(index);
        let place = match self.queue.last() {
            Some(&least) if rank(least) < own => {
                self.queue.partition_point(|other| rank(*other) > own)
            }
            _ => self.queue.len(),
        };
        self.queue.insert(place, index);
        Ok(())
    }
}

/// Takes the numbers of a payload off its front, in the order in which they were written.
pub(super) struct Numbers<'a>(pub(super) &'a [u8]);

impl Numbers<'_> {
    /// Writes seven bits to a byte, so that a small number takes little room.
    #[inline]
    pub(super) fn write(numbers: &[u64], out: &mut Vec<u8>) {
        for mut number in numbers.iter().copied() {
            while number >= 0x80 {
                out.push(number.to_le_bytes()[0] | 0x80);
                number >>= 7;
            }
            out.push(number.to_le_bytes()[0]);
        }
    }

    #[inline]
    pub(super) fn take(&mut self) -> u64 {
        let mut number = 0;
        let mut shift = 0;
        while let Some(byte) = self.0.split_off_first() {
            number |= u64::from(byte & 0x7f) << shift;
            shift += 7;
            if byte & 0x80 == 0 {
                break;
            }
        }
        number
    }

    #[inline]
    pub(super) fn take_index(&mut self) -> usize {
        usize::try_from(self.take()).unwrap_or(usize::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_of_any_size_come_back_in_order_and_equal_keys_keep_theirs() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut sorter = Sorter::default();
        let mut expected = Vec::new();

        for number in 0..3000 {
            let key = format!("a long prefix {}", random.u32(..500)).into_bytes();
            let filler = if number % 500 == 0 {
                2 * MOST_BUFFER_BYTES
            } else {
                random.usize(..8000)
            };
            let write = |out: &mut Vec<u8>| {
                Numbers::write(&[number], out);
                out.resize(out.len() + filler, 0);
            };
            sorter.push(&key, write).unwrap();
            expected.push((key, number, filler));
        }
        expected.sort();

        let sorted = sorter.seal().unwrap();
        assert!(sorted.runs.len() > 2);

        for _ in 0..2 {
            let mut cursor = sorted.cursor().unwrap();
            let mut found = Vec::new();
            while let Some(entry) = cursor.entry() {
                let mut numbers = Numbers(entry.payload);
                found.push((entry.key.to_vec(), numbers.take(), numbers.0.len()));
                cursor.advance().unwrap();
            }
            assert_eq!(found, expected);
        }
    }
}
