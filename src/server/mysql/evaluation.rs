//! Has MySQL or MariaDB work out results, and say which texts its collations take for equal.

use super::reply::{HARMLESS_WARNINGS, Reply};
use crate::model::error::Result;
use crate::model::schema::{Column, KeyForm, Looseness};
use crate::server::error::ServerError;
use crate::server::evaluation::{Answers, Ask, MOST_ASKS};
use crate::server::wire::{Pool, Session, insert, quote};

/// Fewer key forms do not repay a table of numbers.
const SHARED_ASKS: usize = 50;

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

/// The column and the texts, if nothing is asked but the key forms of one column.
fn of_one_column<'a>(asks: &[Ask<'a>]) -> Option<(&'a Column, Vec<&'a str>)> {
    let Ask::KeyForm(column, _) = *asks.first()? else {
        return None;
    };

    let mut texts = Vec::new();
    for ask in asks {
        match *ask {
            Ask::KeyForm(own, text) if own.name == column.name => texts.push(text),
            _ => return None,
        }
    }
    Some((column, texts))
}

/// The SELECT for a row of each text's number, from 1, and its key form. Preparing a form costs the
/// server many times as much as working it out, so all texts share one.
fn select_rows(column: &Column, texts: &[&str]) -> String {
    const _: () = assert!(MOST_ASKS <= 1000, "the numbers have three digits");

    let digits: Vec<String> = (0..10).map(|digit| format!("SELECT {digit} d")).collect();
    let digits = digits.join(" UNION ALL ");
    let number = "100*a.d+10*b.d+c.d+1";

    let literals: Vec<String> = texts.iter().map(|text| quote::string(text)).collect();
    let text = format!("ELT({number},{})", literals.join(","));
    format!(
        "SELECT {number} n,{} f FROM ({digits}) a,({digits}) b,({digits}) c WHERE {number}<={}",
        column.looseness.form_of(&text),
        texts.len()
    )
}

/// The SELECT for one row with all the answers.
fn select_cells(asks: &[Ask<'_>]) -> String {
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
    format!("SELECT {}", items.join(","))
}

/// MySQL also warns each time that a deprecated character set is named, as utf8mb3 is.
fn has_warned(session: &mut Session) -> Result<bool, ServerError> {
    let count = usize::from(session.open()?.0.warnings());
    if count == 0 {
        return Ok(false);
    }

    // The server lists only so many, and any of the others could be about a value.
    let listed = session.query("SHOW WARNINGS")?;
    let harmless = listed
        .iter()
        .filter(|it| HARMLESS_WARNINGS.contains(&it.get("Code")));
    Ok(harmless.count() < count)
}

pub(super) fn evaluate(pool: &Pool, asks: &[Ask<'_>]) -> Result<Answers> {
    let keys = of_one_column(asks).filter(|_| asks.len() >= SHARED_ASKS);
    let select = match &keys {
        Some((column, texts)) => select_rows(column, texts),
        None => select_cells(asks),
    };

    // A SELECT only warns of what would stop an INSERT.
    let answered = pool.retrying(|session| {
        let answers = session.query(&select)?;
        Ok((!has_warned(session)?).then_some(answers))
    });

    let rows = match answered {
        Ok(Some(rows)) => rows,
        Ok(None) => return Ok(Answers::Refused),
        Err(error) if Reply::of(&error) == Reply::Refused => return Ok(Answers::Refused),
        Err(error) => return Err(error.during("work out the keys and the computed columns")),
    };

    let texts: Vec<Option<String>> = if keys.is_some() {
        // An ORDER BY would pass the forms through a temporary table, which might cut them.
        let mut numbered: Vec<_> = rows.iter().collect();
        numbered.sort_by_cached_key(|row| row.at(0).parse::<usize>().ok());
        numbered.iter().map(|row| row.cells()[1].clone()).collect()
    } else {
        rows.iter().flat_map(|row| row.cells().to_vec()).collect()
    };

    // Bytes that are no text have been changed on their way here.
    if texts
        .iter()
        .flatten()
        .any(|text| text.contains(char::REPLACEMENT_CHARACTER))
    {
        return Ok(Answers::Refused);
    }
    Ok(Answers::Given(texts))
}
