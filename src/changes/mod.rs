//! Works out what changes by key do to a table. Nothing here writes to a server.
//!
//! The inputs' records and the table's rows are each sorted by key, on disk if need be. Each key's
//! records are then folded over its stored row, into one insert, update or delete, or into nothing.
//! That one walk gives the counts, the guards and the statements, for every server.

mod evaluate;
mod fold;
mod guards;
mod key;
mod list;
mod outcome;
mod plan;
mod records;
mod scope;
mod sorter;
mod stored;
mod walk;

pub(crate) use self::list::{ChangeList, Counts, Stage, Statement};
pub(crate) use self::plan::{ChangePlan, Planner, Replay};
pub(crate) use self::records::{Collector, Records};
