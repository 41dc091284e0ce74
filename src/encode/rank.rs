//! A record's place in the order of `--order-by`, as bytes that sort in that order.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::mapping::filter::Value;
use crate::model::error::shown;
use crate::value::date::{self, Moment};
use crate::value::date_format::UNIX_EPOCH;
use crate::value::number::Number;
use crate::value::spelling::Spelling;

/// Values of two kinds have no order between them.
#[derive(Clone, Copy)]
enum Kind {
    Number,
    ClockReading,
    Instant,
    Span,
    /// Texts are in a sure order only if they are equally long: `9` comes after `10`.
    Text,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Rank {
    /// No field's bytes are the start of another value's, so the fields sort one after the other.
    pub(crate) bytes: Vec<u8>,
    /// Two ranks can be compared as far as their shapes are the same.
    pub(crate) shape: Vec<u8>,
}

impl Rank {
    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.shape.clear();
    }

    /// Adds the value of the next field. The error is the rest of a sentence about that field.
    pub(crate) fn push(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Null | Value::Lacking => Err("has no value".into()),
            Value::Number(text) => {
                let number = Number::parse(text).ok_or("is not a number that has an order")?;
                self.push_number(&number);
                Ok(())
            }
            Value::Moment(civil) => {
                self.push_time(Kind::ClockReading, civil.duration_since(UNIX_EPOCH));
                Ok(())
            }
            Value::Text(text) | Value::Span(text) => self.push_text(text.trim()),
        }
    }

    /// A text goes by what it looks like, since no column gives it a type.
    fn push_text(&mut self, text: &str) -> Result<(), String> {
        if text.is_empty() {
            return Err("has no value".into());
        }

        // With an `e`, it may as well be hexadecimal.
        if let Some(number) = Number::parse(text).filter(|_| !text.contains(['e', 'E'])) {
            self.push_number(&number);
            return Ok(());
        }

        let mut spelling = Spelling::default();
        if let Ok(Moment { civil, offset, .. }) = date::read(text, &mut spelling) {
            if !spelling.is_untouched() {
                return Err(unsure_date(text));
            }

            let reading = civil.duration_since(UNIX_EPOCH);
            match offset {
                Some(offset) => {
                    self.push_time(Kind::Instant, reading - SignedDuration::from(offset))
                }
                None => self.push_time(Kind::ClockReading, reading),
            }
        } else if date::looks_local(text) {
            return Err(unsure_date(text));
        } else if let Some(span) = date::read_span(text) {
            self.push_time(Kind::Span, span);
        } else {
            self.start(Kind::Text);
            self.shape.extend(text.len().to_le_bytes());
            self.bytes.extend(text.as_bytes());
            self.bytes.push(0);
        }
        Ok(())
    }

    fn start(&mut self, kind: Kind) {
        self.bytes.push(kind as u8);
        self.shape.push(kind as u8);
    }

    fn push_number(&mut self, number: &Number<'_>) {
        self.start(Kind::Number);
        number.write_sortable(&mut self.bytes);
    }

    fn push_time(&mut self, kind: Kind, time: SignedDuration) {
        self.start(kind);

        // With its sign bit flipped, a negative number sorts before the others.
        self.bytes
            .extend((time.as_nanos() ^ i128::MIN).to_be_bytes());
    }
}

fn unsure_date(text: &str) -> String {
    format!(
        "is {}, which may start with the day or the month; write it as YYYY-MM-DD",
        shown(text)
    )
}

/// If `text` is an instant at which the zone's clocks show this reading for the second time, the
/// last reading of that hour. It comes after all that they showed the first time.
pub(super) fn end_of_repeated_hour(
    reading: DateTime,
    text: &str,
    zone: &TimeZone,
) -> Option<DateTime> {
    let AmbiguousOffset::Fold { before, .. } = zone.to_ambiguous_timestamp(reading).offset() else {
        return None;
    };
    let moment = date::read(text.trim(), &mut Spelling::default()).ok()?;
    let instant = moment.offset?.to_timestamp(moment.civil).ok()?;

    let first_time = before.to_timestamp(reading).ok()?;
    let change = zone.following(first_time).next()?.timestamp();
    let end = before.to_datetime(change - SignedDuration::from_nanos(1));
    (instant >= change).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(text: &str) -> Rank {
        let mut rank = Rank::default();
        rank.push(&Value::Text(text.into())).unwrap();
        rank
    }

    #[test]
    fn values_of_one_kind_sort_by_their_meaning() {
        let numbers = [
            "-100", "-10.5", "-10", "-9", "-0.01", "0", "0.001", "0.01", "9", "10", "10.5", "100",
        ];
        let instants = [
            "1969-12-31T00:00:00Z",
            "2024-03-01T12:00:00+02:00",
            "2024-03-01T11:00:00Z",
        ];

        for ascending in [
            &numbers[..],
            &instants,
            &["9:05:00", "10:00:00"],
            &["0A", "0B"],
        ] {
            for pair in ascending.windows(2) {
                let (earlier, later) = (rank(pair[0]), rank(pair[1]));
                assert!(earlier.bytes < later.bytes, "{pair:?}");
                assert_eq!(earlier.shape, later.shape, "{pair:?}");
            }
        }
    }

    #[test]
    fn values_without_a_sure_order_differ_in_shape() {
        for (one, other) in [("v9", "v10"), ("0010", "001A"), ("0012E5", "001300")] {
            assert_ne!(rank(one).shape, rank(other).shape);
        }
    }
}
