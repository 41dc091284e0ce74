//! Servers, databases and inputs for the tests.

pub(crate) mod clickhouse;
pub(crate) mod db;
pub(crate) mod frontend;
pub(crate) mod orphan;
pub(crate) mod postgres_proxy;
pub(crate) mod proxy;
pub(crate) mod run;
pub(crate) mod seeds;
pub(crate) mod servers;

use std::ops::Range;

use proptest::test_runner::{Config, RngSeed, TestRunner};

/// The table that [`csv`] fills.
pub(crate) const COLUMNS: &str = "id BIGINT NOT NULL, s VARCHAR(40)";

pub(crate) fn csv(ids: Range<u32>) -> String {
    ids.fold("id,s\n".to_owned(), |text, id| {
        text + &format!("{id},row {id}\n")
    })
}

/// The rows of [`csv`] as [`db::Db::rows`] returns them.
pub(crate) fn rows(ids: impl IntoIterator<Item = u32>) -> Vec<String> {
    sorted(ids.into_iter().map(|id| format!("{id}|row {id}")))
}

pub(crate) fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort();
    lines
}

pub(crate) const NOTHING: [&str; 0] = [];

/// Runs the same cases every time.
pub(crate) fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(20_240_301),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })
}

/// A file of the repository.
pub(crate) fn repository(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}
