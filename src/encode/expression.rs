//! Puts a record's fields into a computed column's expression.
//!
//! The server reads those fields by its own rules. So a field goes only in a form that means to the
//! server what it means in the input.

use bigdecimal::BigDecimal;

use super::cell::Checked;
use super::{Cell, Rules, Term};
use crate::mapping::Part;
use crate::model::error::shown;
use crate::model::record::{Field, Kind};
use crate::value;
use crate::value::number::{self, Locale, Number};
use crate::value::spelling::{Reading, Spelling};

/// The functions that treat a date as mere text, so that the server does not guess at its order.
const TEXT_FUNCTIONS: [&str; 14] = [
    "concat",
    "concat_ws",
    "left",
    "length",
    "md5",
    "regexp_replace",
    "replace",
    "right",
    "sha2",
    "split_part",
    "str_to_date",
    "substr",
    "substring",
    "substring_index",
];
/// The other words of SQL with which an expression gives the same result every time.
const REPEATABLE_WORDS: &str = "abs and as between bigint both case cast ceil ceiling char \
    char_length coalesce conv convert crc32 date date_add date_format date_sub date_trunc datetime \
    day decimal div double else end extract false floor for from from_unixtime greatest hex hour if \
    ifnull in initcap int integer interval is lcase leading least like lower lpad ltrim minute mod \
    month not null nullif numeric or pow power regexp_substr reverse round rpad rtrim second sha1 \
    sign signed text then to_char to_date to_number to_timestamp trailing translate trim true trunc \
    truncate ucase unsigned upper varchar when year";

const OPERATORS: [char; 4] = ['+', '-', '*', '/'];

/// A number with more digits than these, before or after the point, is not written out.
const MAX_WHOLE_DIGITS: i64 = 38;
const MAX_DECIMAL_PLACES: i64 = 400;

/// Whether an expression is known to give the same result for the same fields.
pub(super) fn is_repeatable(parts: &[Part]) -> bool {
    parts.iter().map(sql_of).all(has_only_repeatable_words)
}

/// As [`is_repeatable`], for the cell of an expression.
pub(crate) fn is_repeatable_cell(cell: Cell<'_>) -> bool {
    cell.terms().all(|term| match term {
        Term::Sql(sql) => has_only_repeatable_words(sql),
        Term::Text(_) | Term::Bytes(_) | Term::Null => true,
    })
}

fn has_only_repeatable_words(sql: &str) -> bool {
    let is_repeatable = |word: &str| {
        let mut known = TEXT_FUNCTIONS
            .into_iter()
            .chain(REPEATABLE_WORDS.split(' '));
        known.any(|known| known.eq_ignore_ascii_case(word))
    };

    // A variable's `@` counts as a letter, so that its name is never a known word.
    let words = sql.split(|c: char| !c.is_alphanumeric() && !"_@".contains(c));
    words
        .filter(|word| word.starts_with(|c: char| !c.is_ascii_digit()))
        .all(is_repeatable)
}

/// A field that an expression uses.
pub(super) struct Argument<'r> {
    pub(super) field: Field<'r>,
    /// Something suggests that the input has dates in this place.
    pub(super) may_be_date: bool,
}

/// Writes an expression as [`Term`]s. `argument_in` gives the field in a slot.
pub(super) fn write<'r>(
    parts: &[Part],
    argument_in: impl Fn(usize) -> Argument<'r>,
    rules: &Rules,
    out: &mut String,
) -> Checked {
    for (at, part) in parts.iter().enumerate() {
        match part {
            Part::Sql(sql) => Term::Sql(sql).write(out),
            Part::Text(text) => Term::Text(text).write(out),
            Part::Field(slot) => {
                let context = Context {
                    before: &parts[..at],
                    after: &parts[at + 1..],
                };
                write_argument(argument_in(*slot), context, rules, out)?;
            }
        }
    }
    Ok(())
}

/// A field as a number for arithmetic on the client, or `None` for NULL.
pub(super) fn operand(field: Field<'_>, rules: &Rules) -> Result<Option<BigDecimal>, String> {
    if field.kind == Kind::Missing || rules.is_null_as_text(field) || is_null_as_number(field) {
        return Ok(None);
    }

    match plain_digits(field, rules).and_then(|digits| digits.parse().ok()) {
        Some(number) => Ok(Some(number)),
        None => Err(format!(
            "{} is not a number to compute with",
            shown(field.text)
        )),
    }
}

fn write_argument(
    argument: Argument<'_>,
    context: Context<'_>,
    rules: &Rules,
    out: &mut String,
) -> Checked {
    let field = argument.field;
    if field.kind == Kind::Bytes {
        Term::Bytes(field.text).write(out);
        return Ok(());
    }
    if field.kind == Kind::Missing || rules.is_null_as_text(field) {
        Term::Null.write(out);
        return Ok(());
    }

    // A server takes the first number of any date for its year.
    if argument.may_be_date
        && starts_with_day_or_month(field.text)
        && !context.is_in_text_function()
    {
        return Err(format!(
            "the server would read {} year first in an expression; put the field in str_to_date(field, format)",
            shown(field.text)
        ));
    }

    if context.is_beside_operator() {
        write_operand(field, rules, out);
    } else {
        Term::Text(field.text).write(out);
    }
    Ok(())
}

/// Writes a field that the server is to compute with.
fn write_operand(field: Field<'_>, rules: &Rules, out: &mut String) {
    if is_null_as_number(field) {
        Term::Null.write(out);
        return;
    }

    let digits = plain_digits(field, rules).unwrap_or_default();
    let Some(number) = Number::parse(&digits) else {
        Term::Text(field.text).write(out);
        return;
    };

    // A server computes with a quoted number as a double, so a longer one goes without quotes.
    let fits_double = digits
        .parse::<f64>()
        .is_ok_and(|float| number.survives_as(float));
    if !fits_double {
        Term::Sql(&format!("({digits})")).write(out);
    } else if told_mark(field, rules).is_some() {
        Term::Text(&digits).write(out);
    } else {
        Term::Text(field.text).write(out);
    }
}

/// Whether a field is empty or a marker such as `NA`, which a column of numbers takes for NULL.
fn is_null_as_number(field: Field<'_>) -> bool {
    let text = field.text.trim();
    text.is_empty() || value::is_null_marker(text)
}

/// The reading that `--decimal-mark` gives. It does not apply to a number that a program wrote.
fn told_mark(field: Field<'_>, rules: &Rules) -> Option<Reading> {
    rules.decimal_mark.filter(|_| field.kind != Kind::Exact)
}

/// A field's plain digits, if it is a number as the server or `--decimal-mark` reads them.
fn plain_digits(field: Field<'_>, rules: &Rules) -> Option<String> {
    let text = field.text.trim();
    let told = told_mark(field, rules);
    let mut spelling = Spelling::new(told);
    let mut scratch = String::new();
    let (number, plain_text) =
        number::read(text, Locale::default(), &mut spelling, &mut scratch).ok()?;

    // One field cannot settle a local spelling, so that is taken only if the user has named it.
    let is_local = plain_text != text;
    if is_local && told.is_none() {
        return None;
    }
    if number.whole_digits() > MAX_WHOLE_DIGITS || number.decimal_places() > MAX_DECIMAL_PLACES {
        return None;
    }

    let mut digits = String::new();
    number.write(&mut digits);
    Some(digits)
}

/// Whether `text` starts with a date such as `1/2/2024`, whose first number is too short for a year.
fn starts_with_day_or_month(text: &str) -> bool {
    let date = text.split_whitespace().next().unwrap_or_default();
    let parts: Vec<&str> = date.split(['/', '.', '-']).collect();

    let is_number = |part: &&str| part.parse::<u16>().is_ok();
    parts.len() == 3 && parts[0].len() <= 2 && parts.iter().all(is_number)
}

/// The parts of an expression on either side of one field.
#[derive(Clone, Copy)]
struct Context<'a> {
    before: &'a [Part],
    after: &'a [Part],
}

impl Context<'_> {
    fn is_beside_operator(self) -> bool {
        let previous = self.before.iter().map(sql_of).rfind(|sql| !sql.is_empty());
        let next = self.after.iter().map(sql_of).find(|sql| !sql.is_empty());

        previous.is_some_and(|sql| sql.ends_with(OPERATORS))
            || next.is_some_and(|sql| sql.starts_with(OPERATORS))
    }

    /// Whether any call that is still open at the field is to one of [`TEXT_FUNCTIONS`].
    fn is_in_text_function(self) -> bool {
        let sql: String = self.before.iter().map(sql_of).collect();

        // Going backwards, each `)` hides the `(` that belongs to it.
        let mut closed = 0;
        for (at, bracket) in sql.rmatch_indices(['(', ')']) {
            if bracket == ")" {
                closed += 1;
            } else if closed > 0 {
                closed -= 1;
            } else if ends_in_text_function(&sql[..at]) {
                return true;
            }
        }
        false
    }
}

/// A part's SQL without outer spaces. A field or a string is a `?`, so that it cannot pass for SQL.
fn sql_of(part: &Part) -> &str {
    match part {
        Part::Sql(sql) => sql.trim(),
        Part::Text(_) | Part::Field(_) => "?",
    }
}

fn ends_in_text_function(sql: &str) -> bool {
    let mut words_from_end = sql.rsplit(|c: char| !c.is_alphanumeric() && c != '_');
    let name = words_from_end.next().unwrap_or_default().to_lowercase();
    TEXT_FUNCTIONS.contains(&name.as_str())
}
