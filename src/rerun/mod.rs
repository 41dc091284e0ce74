//! What earlier runs committed, and what a command should therefore do. Nothing here does I/O.
//!
//! Start with `plan`. It takes the `facts`, finds the `standing` of each input among the earlier
//! loads, has `judge` and `doubts` weigh that against the table, and ends in a plan or a `stop`.

mod archive;
mod claims;
mod difference;
pub(crate) mod doubts;
pub(crate) mod facts;
mod judge;
pub(crate) mod plan;
pub(crate) mod replay;
pub(crate) mod standing;
pub(crate) mod stop;
