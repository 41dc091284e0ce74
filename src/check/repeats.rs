//! Finds out whether any key occurs twice, in memory that does not grow with the input.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use xxhash_rust::xxh3::xxh3_128_with_seed;

const RUN_ENTRIES: usize = 1 << 18;
const BUCKETS: usize = 256;

/// An input's index and a line in it.
pub(super) type Place = (usize, u64);

/// A key's hash, then its place; all big-endian, so that byte order is their order.
type Entry = [u8; 24];

pub(super) enum Repeats {
    /// While each key is greater than the last, none can repeat.
    Ascending(Vec<String>),
    Hashed(Hashes),
}

#[derive(Default)]
pub(super) struct Hashes {
    entries: Vec<Entry>,
    file: Option<File>,
    /// For each sorted run in the file, where each bucket starts and where the last ends.
    runs: Vec<Vec<usize>>,
}

impl Repeats {
    /// Notes a value of the table's key with this index. False if the keys are not ascending
    /// after all, and the pass must start again with `Hashed`.
    #[inline]
    pub(super) fn add(
        &mut self,
        key: usize,
        value: &str,
        (input, line): Place,
    ) -> io::Result<bool> {
        match self {
            Self::Ascending(last) => {
                let ascends = (value.len(), value) > (last[key].len(), &last[key]);
                last[key].clear();
                last[key].push_str(value);
                Ok(ascends)
            }
            Self::Hashed(hashes) => {
                let mut entry = [0; 24];
                entry[..16].copy_from_slice(
                    &xxh3_128_with_seed(value.as_bytes(), key as u64).to_be_bytes(),
                );
                entry[16..].copy_from_slice(&((input as u64) << 40 | line).to_be_bytes());
                hashes.entries.push(entry);
                if hashes.entries.len() == RUN_ENTRIES {
                    hashes.spill()?;
                }
                Ok(true)
            }
        }
    }

    /// The earliest record that repeats a key, and the record that it repeats.
    pub(super) fn first(self) -> io::Result<Option<(Place, Place)>> {
        let Self::Hashed(mut hashes) = self else { return Ok(None) };
        if hashes.file.is_some() {
            hashes.spill()?;
        }
        let Some(mut file) = hashes.file else { return Ok(first_repeat(&mut hashes.entries)) };
        let mut found = Vec::new();
        for bucket in 0..BUCKETS {
            hashes.entries.clear();
            for run in &hashes.runs {
                let held = hashes.entries.len();
                hashes.entries.resize(held + run[bucket + 1] - run[bucket], [0; 24]);
                file.seek(SeekFrom::Start((run[bucket] * size_of::<Entry>()) as u64))?;
                file.read_exact(hashes.entries[held..].as_flattened_mut())?;
            }
            found.extend(first_repeat(&mut hashes.entries));
        }
        Ok(found.into_iter().min())
    }
}

impl Hashes {
    fn spill(&mut self) -> io::Result<()> {
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile()?,
        };
        self.entries.sort_unstable_by_key(|entry| entry[0]);
        let start = self.runs.last().map_or(0, |run| run[BUCKETS]);
        let bucket_start =
            |bucket| start + self.entries.partition_point(|entry| usize::from(entry[0]) < bucket);
        self.runs.push((0..=BUCKETS).map(bucket_start).collect());
        let mut writer = BufWriter::new(self.file.insert(file));
        writer.write_all(self.entries.as_flattened())?;
        self.entries.clear();
        writer.flush()
    }
}

fn first_repeat(entries: &mut [Entry]) -> Option<(Place, Place)> {
    let place = |entry: &Entry| {
        let bits = entry[16..].iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte));
        ((bits >> 40) as usize, bits & ((1 << 40) - 1))
    };
    entries.sort_unstable();
    entries
        .windows(2)
        .filter(|pair| pair[0][..16] == pair[1][..16])
        .map(|pair| (place(&pair[1]), place(&pair[0])))
        .min()
}
