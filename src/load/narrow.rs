//! Finds the rows at fault when a server refuses a statement.
//!
//! The statement's halves are tried within a transaction, and theirs in turn. A row that is refused
//! alone is set aside and tried again later, since it may only have come too early: before its
//! parent, or before the row that gives up its unique value.

use std::ops::Range;
use std::sync::Arc;

use crate::check::{Spot, Veto};
use crate::intent::Op;
use crate::server::batch::{Applied, Batch, CommitError, Destination, Rows};
use crate::server::form::FormWriter;
use crate::server::locked::Transaction;

/// So many more rows may wait for their turn, in a table where the order of rows can matter.
const MOST_WAITING: usize = 2000;

/// The way by which rows go into a transaction.
#[derive(Clone)]
pub(super) struct Lane<'a> {
    pub(super) to: Destination<'a>,
    pub(super) form: Arc<dyn FormWriter>,
}

/// A row that the server has refused alone.
pub(super) struct Fault {
    /// Its index among the rows of its statement.
    pub(super) row: usize,
    pub(super) reason: String,
}

/// Sends all that the server takes of these rows. It stops once it has found `most` faults.
pub(super) fn narrow(
    transaction: &dyn Transaction,
    lane: &Lane<'_>,
    rows: &Rows,
    most: usize,
) -> Result<(Applied, Vec<Fault>), CommitError> {
    let mut all = Applied::default();
    let mut faults = Vec::new();

    // The next to try is the last, so the rows go in their order.
    let mut untried: Vec<Range<usize>> = std::iter::once(0..rows.len()).collect();
    while faults.len() < most
        && let Some(range) = untried.pop()
    {
        let part = if range.len() == rows.len() {
            rows.clone()
        } else {
            rows.slice(range.clone())
        };

        match transaction.attempt(lane.to, Batch::of(part, Arc::clone(&lane.form))) {
            Ok(applied) => {
                all.matched += applied.matched;
                all.fallback = all.fallback.or(applied.fallback);
            }
            Err(CommitError::Refused(reason)) if range.len() == 1 => faults.push(Fault {
                row: range.start,
                reason,
            }),
            Err(CommitError::Refused(_)) => {
                let middle = range.start.midpoint(range.end);
                untried.extend([middle..range.end, range.start..middle]);
            }
            Err(error) => return Err(error),
        }
    }
    Ok((all, faults))
}

/// Whether a row that is refused may pass once other rows have gone in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    MayMatter,
    CannotMatter,
}

struct Aside<'a> {
    lane: Lane<'a>,
    row: Rows,
    spot: Spot,
    reason: String,
}

/// Sends one table's inserts and updates, and keeps those that are refused.
pub(super) struct Sieve<'a> {
    aside: Vec<Aside<'a>>,
    most: usize,
    may_pass_later: bool,
    /// The stored rows that updates have found.
    pub(super) matched: u64,
}

impl<'a> Sieve<'a> {
    /// `most` is how many refusals are worth finding.
    pub(super) fn new(most: usize, order: Order) -> Self {
        let may_pass_later = order == Order::MayMatter;
        Self {
            aside: Vec::new(),
            most: most.saturating_add(if may_pass_later { MOST_WAITING } else { 0 }),
            may_pass_later,
            matched: 0,
        }
    }

    /// Whether it has given up, so that some rows were never tried.
    pub(super) fn is_full(&self) -> bool {
        self.aside.len() >= self.most
    }

    /// `spot_of` gives the record of the row with an index. Returns why later rows should go as
    /// VALUES, if they should.
    pub(super) fn send(
        &mut self,
        transaction: &dyn Transaction,
        lane: &Lane<'a>,
        rows: &Rows,
        spot_of: impl Fn(usize) -> Spot,
    ) -> Result<Option<String>, CommitError> {
        let (applied, faults) = narrow(transaction, lane, rows, self.most - self.aside.len())?;
        self.matched += applied.matched;

        for Fault { row, reason } in faults {
            self.aside.push(Aside {
                lane: lane.clone(),
                row: rows.slice(row..row + 1),
                spot: spot_of(row),
                reason,
            });
        }
        Ok(applied.fallback)
    }

    /// Tries each refused row once more, and says whether the server has taken any.
    pub(super) fn retry(&mut self, transaction: &dyn Transaction) -> Result<bool, CommitError> {
        if !self.may_pass_later || self.is_full() {
            return Ok(false);
        }

        // Rows that each wait for the next one go in one turn if that starts at their end.
        let waiting = std::mem::take(&mut self.aside);
        let count = waiting.len();
        for Aside {
            lane, row, spot, ..
        } in waiting.into_iter().rev()
        {
            self.send(transaction, &lane, &row, |_| spot)?;
        }
        Ok(self.aside.len() < count)
    }

    pub(super) fn refused_updates(&self) -> Vec<&Rows> {
        let rows = self.aside.iter().map(|it| &it.row);
        rows.filter(|row| matches!(row.op, Op::Update { .. }))
            .collect()
    }

    /// The records of the new rows that were refused.
    pub(super) fn refused_inserts(&self) -> Vec<Spot> {
        let inserts = self.aside.iter().filter(|it| it.row.op == Op::Insert);
        inserts.map(|it| it.spot).collect()
    }

    pub(super) fn vetoes(&self) -> Vec<Veto> {
        self.aside
            .iter()
            .map(|it| Veto::by_server(it.spot, &it.reason))
            .collect()
    }
}
