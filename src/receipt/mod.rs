//! What earlier runs committed, and what a rerun should therefore do.

pub(crate) mod history;
pub(crate) mod journal;
pub(crate) mod label;
pub(crate) mod listing;
pub(crate) mod plan;
pub(crate) mod stop;
#[cfg(test)]
mod tests;

/// Seconds since 1970.
pub(crate) fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
