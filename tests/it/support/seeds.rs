//! Runs random histories, each from a seed of its own.
//!
//! `ROWFERRY_HISTORIES` sets how many histories each test runs, and `ROWFERRY_FIRST_HISTORY` the
//! seed of the first.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

/// Lives every history to its end, and then fails with the seeds of those that have panicked.
pub(crate) fn live_histories(usual_count: u64, threads: usize, live: impl Fn(u64) + Sync) {
    let first = setting("ROWFERRY_FIRST_HISTORY", 0);
    let count = setting("ROWFERRY_HISTORIES", usual_count);
    let seeds = Mutex::new(first..first + count);
    let next_seed = || seeds.lock().unwrap().next();

    let failed = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    if catch_unwind(AssertUnwindSafe(|| live(seed))).is_err() {
                        failed.lock().unwrap().push(seed);
                    }
                }
            });
        }
    });

    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "of {count} histories, those of these seeds failed: {failed:?}"
    );
}
