//! Changes by key on Doris and StarRocks.
//!
//! The groups of a change set become a few steps, each of which is one kind of statement. Those go
//! batch by batch, or all at once: as a single statement, as a transaction of Doris, or as a single
//! statement that reads staging tables.

mod carrier;
mod deletion;
mod fillers;
pub(super) mod partial;
mod sending;
mod staged;
mod step;
mod vetting;

pub(super) use self::sending::apply;
pub(super) use self::vetting::vet;
