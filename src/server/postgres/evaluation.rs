//! Has PostgreSQL work out results, and say which texts are one value to it.

use super::pool::Pool;
use super::{quote, reply, values};
use crate::model::error::Result;
use crate::model::schema::{KeyForm, Looseness};
use crate::server::evaluation::{Answers, Ask};

/// How a column compares its values. `loose_collation` is the name of its collation if that is not
/// deterministic, and otherwise empty.
pub(super) fn looseness(declared: &str, loose_collation: &str) -> Looseness {
    let form = |before: &str, after: &str| KeyForm {
        before: before.into(),
        after: after.into(),
    };

    // No function gives a collation's sort key, but a hash under it is made from that.
    if !loose_collation.is_empty() {
        let hashes =
            "(SELECT hashtextextended(x, 1) || ':' || hashtextextended(x, 2) FROM (SELECT ";
        return Looseness::Collation(form(
            hashes,
            &format!("::text COLLATE {loose_collation} AS x) s)"),
        ));
    }

    match declared {
        "citext" => Looseness::Type(form("lower(", "::text COLLATE \"default\")")),
        "inet" => Looseness::Type(form("", "::inet::text")),
        _ => Looseness::None,
    }
}

pub(super) fn evaluate(pool: &Pool, asks: &[Ask<'_>]) -> Result<Answers> {
    let mut items = Vec::new();
    for ask in asks {
        items.push(match *ask {
            Ask::Result(cell) => format!("({})::text", values::expression(cell)),
            Ask::KeyForm(column, text) => column.looseness.form_of(&quote::string(text)),
        });
    }

    // JSON tells NULL from an empty text.
    match pool.query(&format!("SELECT to_json(ARRAY[{}])", items.join(","))) {
        Ok(rows) => {
            Ok(serde_json::from_str(&rows.concat().concat())
                .map_or(Answers::Refused, Answers::Given))
        }
        Err(error) if reply::refuses_data(&error) => Ok(Answers::Refused),
        Err(error) => Err(error.during("work out the keys and the computed columns")),
    }
}
