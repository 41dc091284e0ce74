//! Values that only a server can work out, and that the client needs before it can compare.

use crate::encode::Cell;
use crate::model::schema::Column;

/// PostgreSQL takes at most 1,664 in one SELECT.
pub(crate) const MOST_ASKS: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) enum Ask<'a> {
    /// The result of a computed column's cell.
    Result(Cell<'a>),
    /// The key form of a value of this column.
    KeyForm(&'a Column, &'a str),
}

pub(crate) enum Answers {
    /// The text of each, or `None` for NULL.
    Given(Vec<Option<String>>),
    /// The server has failed on one of the values, or has warned of it.
    Refused,
    /// The server is not asked such things.
    Unsupported,
}
