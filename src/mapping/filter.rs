//! A condition such as that of `--where`, with SQL's three-valued logic.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::like::{Glob, like};
use crate::model::error::{Result, shown};
use crate::model::report::Reject;
use crate::model::schema::Table;
use crate::model::syntax::Syntax;
use crate::value::number::Number;
use crate::value::spelling::Spelling;
use crate::value::{self, date};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Null,
    /// Nothing is known of it, not even whether it is NULL.
    Lacking,
    Text(String),
    /// The plain text of a number.
    Number(String),
    Moment(DateTime),
    /// The text of a TIME column's value.
    Span(String),
}

#[derive(Clone, Debug)]
pub(super) enum Operand {
    /// An index into the filter's names.
    Field(usize),
    Literal(Value),
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Box<Test>),
    /// True when the operands' order is one of these.
    Compare(Operand, &'static [Ordering], Operand),
    IsNull(Operand),
    Like(Operand, Vec<Glob>),
}

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    /// The option that has it, for messages.
    pub(super) option: &'static str,
    /// The folded names that the condition reads.
    pub(crate) names: Vec<String>,
    pub(super) test: Test,
}

/// Gives the value of the filter's name with this index.
pub(crate) type Lookup<'a> = dyn FnMut(usize) -> Result<Value, Box<Reject>> + 'a;

impl Filter {
    pub(crate) fn parse(
        option: &'static str,
        text: &str,
        table: &Table,
        syntax: Syntax,
    ) -> Result<Self> {
        super::condition::parse(option, text, table, syntax)
    }

    /// Whether the condition is true.
    pub(crate) fn selects(&self, lookup: &mut Lookup<'_>) -> Result<bool, Box<Reject>> {
        Ok(self.test.run(self.option, lookup)? == Some(true))
    }

    /// Whether the condition is true or unknown.
    pub(crate) fn may_select(&self, lookup: &mut Lookup<'_>) -> Result<bool, Box<Reject>> {
        Ok(self.test.run(self.option, lookup)? != Some(false))
    }

    /// Whether it asks if the name with this index is less or greater than something.
    pub(crate) fn orders(&self, name: usize) -> bool {
        let Some(Test::Compare(_, orders, _)) = self.test.reader_of(name) else {
            return false;
        };
        orders.contains(&Ordering::Less) != orders.contains(&Ordering::Greater)
    }

    /// Whether it asks if the name with this index is NULL.
    pub(crate) fn tests_for_null(&self, name: usize) -> bool {
        matches!(self.test.reader_of(name), Some(Test::IsNull(_)))
    }

    /// Whether it compares anything to just this text.
    pub(crate) fn names_text(&self, text: &str) -> bool {
        let is_wanted =
            |it: &Operand| matches!(it, Operand::Literal(Value::Text(own)) if own == text);
        self.test.find(&is_wanted).is_some()
    }

    /// The name's index and its possible values, for each name that the condition holds to a list.
    pub(crate) fn listed_values(&self) -> Vec<(usize, Vec<&Value>)> {
        let conjuncts = match &self.test {
            Test::All(tests) => tests.as_slice(),
            other => std::slice::from_ref(other),
        };

        let mut listed = Vec::new();
        for conjunct in conjuncts {
            let choices = match conjunct {
                Test::Any(tests) => tests.as_slice(),
                other => std::slice::from_ref(other),
            };
            let equalities: Option<Vec<_>> = choices.iter().map(Test::as_equality).collect();

            if let Some(equalities) = equalities
                && let Some(&(name, _)) = equalities.first()
                && equalities
                    .iter()
                    .all(|(other, _)| self.names[*other] == self.names[name])
            {
                listed.push((
                    name,
                    equalities.into_iter().map(|(_, value)| value).collect(),
                ));
            }
        }
        listed
    }
}

impl Operand {
    fn value(&self, lookup: &mut Lookup<'_>) -> Result<Value, Box<Reject>> {
        match self {
            Self::Field(index) => lookup(*index),
            Self::Literal(value) => Ok(value.clone()),
        }
    }
}

impl Test {
    fn reader_of(&self, name: usize) -> Option<&Self> {
        self.find(&|it| matches!(it, Operand::Field(own) if *own == name))
    }

    /// The first of its simple tests that has such an operand.
    fn find(&self, is_wanted: &impl Fn(&Operand) -> bool) -> Option<&Self> {
        match self {
            Self::All(tests) | Self::Any(tests) => tests.iter().find_map(|it| it.find(is_wanted)),
            Self::Not(test) => test.find(is_wanted),
            Self::Compare(left, _, right) => (is_wanted(left) || is_wanted(right)).then_some(self),
            Self::IsNull(operand) | Self::Like(operand, _) => is_wanted(operand).then_some(self),
        }
    }

    /// The name's index and the literal, if the test is `name = literal`.
    fn as_equality(&self) -> Option<(usize, &Value)> {
        match self {
            Self::Compare(Operand::Field(name), [Ordering::Equal], Operand::Literal(value)) => {
                Some((*name, value))
            }
            _ => None,
        }
    }

    /// Whether the test holds. `None` is SQL's unknown.
    fn run(&self, option: &str, lookup: &mut Lookup<'_>) -> Result<Option<bool>, Box<Reject>> {
        Ok(match self {
            Self::All(tests) => {
                any_gives(false, tests, option, lookup)?.map(|has_false| !has_false)
            }
            Self::Any(tests) => any_gives(true, tests, option, lookup)?,
            Self::Not(test) => test.run(option, lookup)?.map(|truth| !truth),
            Self::Compare(left, orders, right) => {
                let order = order(&left.value(lookup)?, &right.value(lookup)?)
                    .map_err(|reason| Reject::of_row(format!("{option} {reason}")))?;
                order.map(|order| orders.contains(&order))
            }
            Self::IsNull(operand) => match operand.value(lookup)? {
                Value::Lacking => None,
                value => Some(value == Value::Null),
            },
            Self::Like(operand, pattern) => is_like(&operand.value(lookup)?, pattern),
        })
    }
}

/// Whether any of the tests gives this truth. The answer is unknown if none does and one is unknown.
#[inline]
fn any_gives(
    truth: bool,
    tests: &[Test],
    option: &str,
    lookup: &mut Lookup<'_>,
) -> Result<Option<bool>, Box<Reject>> {
    let mut has_unknown = false;
    for test in tests {
        let result = test.run(option, lookup)?;
        if result == Some(truth) {
            return Ok(Some(true));
        }
        has_unknown |= result.is_none();
    }
    Ok(if has_unknown { None } else { Some(false) })
}

#[inline]
fn is_like(value: &Value, pattern: &[Glob]) -> Option<bool> {
    match value {
        Value::Null | Value::Lacking => None,
        Value::Text(text) | Value::Number(text) | Value::Span(text) => Some(like(text, pattern)),
        Value::Moment(moment) => {
            if like(&moment.strftime("%F %T%.f").to_string(), pattern) {
                return Some(true);
            }

            // A moment at midnight may be a date, which is written without a time.
            let is_midnight = *moment == moment.start_of_day();
            Some(is_midnight && like(&moment.date().to_string(), pattern))
        }
    }
}

/// Text takes the type of what it is compared with; where it cannot, the row is refused.
/// Empty text is then NULL, as it would be in a column of that type.
fn order(left: &Value, right: &Value) -> Result<Option<Ordering>, String> {
    Ok(match (left, right) {
        (Value::Null | Value::Lacking, _) | (_, Value::Null | Value::Lacking) => None,
        (Value::Text(left), Value::Text(right)) => Some(left.cmp(right)),
        (Value::Text(text), _) | (_, Value::Text(text)) if text.is_empty() => None,
        (Value::Text(left) | Value::Number(left), Value::Text(right) | Value::Number(right)) => {
            Some(as_number(left)?.compare(&as_number(right)?))
        }
        (Value::Span(_), _) | (_, Value::Span(_)) => Some(as_span(left)?.cmp(&as_span(right)?)),
        _ => Some(as_moment(left)?.cmp(&as_moment(right)?)),
    })
}

fn incomparable(text: &str, other: &str) -> String {
    format!("compares {} with {other}", shown(text))
}

/// A boolean counts as 1 or 0.
#[inline]
fn as_number(text: &str) -> Result<Number<'_>, String> {
    let from_boolean = || {
        let truth = value::boolean(text.trim())?;
        Number::parse(if truth { "1" } else { "0" })
    };
    let number = Number::parse(text.trim()).or_else(from_boolean);
    number.ok_or_else(|| incomparable(text, "a number"))
}

#[inline]
fn as_span(value: &Value) -> Result<SignedDuration, String> {
    let (Value::Text(text) | Value::Number(text) | Value::Span(text)) = value else {
        return Err(incomparable("a date", "a time"));
    };
    date::read_span(text.trim()).ok_or_else(|| incomparable(text, "a time; write it as 'HH:MM:SS'"))
}

/// Text is taken only if it has no offset, and can be read without a guess about its spelling.
#[inline]
fn as_moment(value: &Value) -> Result<DateTime, String> {
    let text = match value {
        Value::Text(text) | Value::Number(text) | Value::Span(text) => text,
        Value::Moment(moment) => return Ok(*moment),
        Value::Null | Value::Lacking => return Err(incomparable("NULL", "a date")),
    };

    let mut spelling = Spelling::default();
    match date::read(text.trim(), &mut spelling) {
        Ok(moment) if moment.offset.is_none() && spelling.is_untouched() => Ok(moment.civil),
        _ => Err(incomparable(
            text,
            "a date; write it as YYYY-MM-DD HH:MM:SS",
        )),
    }
}
