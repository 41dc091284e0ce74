//! The work on one table: check every input, then plan and write until nothing is left.
//!
//! A [`Job`] has the checked inputs. A [`Driver`] runs the loop that loads them, and writes through
//! a [`Channel`]. For changes by key, a [`Changer`] runs a loop of its own.

mod batching;
mod channel;
mod clearing;
mod driver;
mod explain;
mod form;
mod identity;
mod job;
mod keyed;
mod merge;
mod narrow;
mod recording;
mod send;
mod shrinking;
mod tally;
mod verify;
mod write;

pub(crate) use self::channel::Channel;
pub(crate) use self::driver::Driver;
pub(crate) use self::identity::{claim, identities};
pub(crate) use self::job::Job;
pub(crate) use self::keyed::{Changer, Member};
