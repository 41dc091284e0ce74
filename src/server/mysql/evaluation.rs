//! Has MySQL or MariaDB work out results, and say which texts its collations take for equal.

use super::reply::Reply;
use crate::model::error::Result;
use crate::model::schema::{KeyForm, Looseness};
use crate::server::evaluation::{Answers, Ask};
use crate::server::wire::{Pool, insert, quote};

/// How a text column of this collation compares its values.
pub(super) fn looseness(collation: &str) -> Looseness {
    let Some((charset, _)) = collation.split_once('_') else {
        return Looseness::None;
    };

    let pads = !collation.contains("_nopad_") && !collation.contains("_0900_");
    if collation.ends_with("_bin") {
        return if pads {
            Looseness::TrailingSpaces
        } else {
            Looseness::None
        };
    }

    let collated = format!(" USING {charset}) COLLATE {collation}");
    if !pads {
        return Looseness::Collation(KeyForm {
            before: "HEX(WEIGHT_STRING(CONVERT(".into(),
            after: format!("{collated}))"),
        });
    }

    // A no-break space may weigh as much as a space, and then counts for as little at the end.
    let space = format!("WEIGHT_STRING(CONVERT(' '{collated})");
    Looseness::Collation(KeyForm {
        before: format!("HEX(TRIM(TRAILING {space} FROM WEIGHT_STRING(RTRIM(CONVERT("),
        after: format!("{collated}))))"),
    })
}

pub(super) fn evaluate(pool: &Pool, asks: &[Ask<'_>]) -> Result<Answers> {
    // Without a name of its own, each would be named by its whole text.
    let mut items = Vec::new();
    for ask in asks {
        let mut sql = String::new();
        match *ask {
            Ask::Result(cell) => insert::write_expression(cell, &mut sql),
            Ask::KeyForm(column, text) => sql = column.looseness.form_of(&quote::string(text)),
        }
        items.push(format!("({sql}) a"));
    }
    let select = format!("SELECT {}", items.join(","));

    // A SELECT only warns of what would stop an INSERT.
    let answered = pool.retrying(|session| {
        let answers = session.query(&select)?;
        let has_warned = session.open()?.0.warnings() > 0;
        Ok((!has_warned).then_some(answers))
    });

    let rows = match answered {
        Ok(Some(rows)) => rows,
        Ok(None) => return Ok(Answers::Refused),
        Err(error) if Reply::of(&error) == Reply::Refused => return Ok(Answers::Refused),
        Err(error) => return Err(error.during("work out the keys and the computed columns")),
    };

    // Bytes that are no text have been changed on their way here.
    let texts: Vec<Option<String>> = rows.iter().flat_map(|row| row.cells().to_vec()).collect();
    if texts
        .iter()
        .flatten()
        .any(|text| text.contains(char::REPLACEMENT_CHARACTER))
    {
        return Ok(Answers::Refused);
    }
    Ok(Answers::Given(texts))
}
