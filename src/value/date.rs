//! Dates and times as ISO 8601, spreadsheets and logs write them, in English and Chinese.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::date_syntax::{self, Clock, NANO_DIGITS, WrittenDate};
use super::spelling::{Guess, Reading, Spelling};

/// A clock reading, and the offset that came with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    /// The date and time as written, in no zone.
    pub(crate) civil: DateTime,
    pub(crate) offset: Option<Offset>,
    /// Whether a time of day was written.
    pub(crate) has_time: bool,
    /// Set if the text has digits beyond the nanosecond, which `civil` cannot hold. Adding so many
    /// nanoseconds to `civil` gives the nearest one.
    pub(crate) beyond_nanos: Option<i32>,
}

const OUT_OF_RANGE: &str = "is outside the years 0000 to 9999";

impl Moment {
    /// What the clocks of `zone` show when those at `offset` show `civil`.
    ///
    /// The result is not computed from a `Timestamp`, because that type ends a day short of the
    /// common date 9999-12-31.
    pub(crate) fn in_zone(
        civil: DateTime,
        offset: Offset,
        zone: &TimeZone,
    ) -> Result<DateTime, String> {
        let instant = offset.to_timestamp(civil).unwrap_or(Timestamp::MAX);
        shift(civil, zone.to_offset(instant).duration_since(offset))
    }
}

/// Moves a clock reading, and fails if it leaves the years that the servers hold.
pub(crate) fn shift(civil: DateTime, by: SignedDuration) -> Result<DateTime, String> {
    match civil.checked_add(by) {
        Ok(moved) if moved.year() >= 0 => Ok(moved),
        _ => Err(OUT_OF_RANGE.into()),
    }
}

/// How many nanoseconds the last digit is worth, in a fraction of a second with so many digits.
#[inline]
pub(crate) fn nanos_per_last_digit(digits: u8) -> i32 {
    10_i32.pow(NANO_DIGITS.saturating_sub(digits).into())
}

/// How many digits a fraction of a second needs.
pub(crate) fn fraction_digits(nanos: i32) -> u8 {
    (0..NANO_DIGITS)
        .find(|digits| nanos % nanos_per_last_digit(*digits) == 0)
        .unwrap_or(NANO_DIGITS)
}

/// Whether `text` is a real day written `YYYY-MM-DD`, followed by ` HH:MM:SS` if `with_time`.
///
/// This is a shortcut for the commonest dates. It says no to every 29 February, and leaves the
/// leap years to [`read`].
#[inline]
pub(crate) fn is_canonical(text: &str, with_time: bool) -> bool {
    const DAYS_IN_MONTH: [u8; 13] = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

    let bytes = text.as_bytes();
    let form = if with_time {
        "YYYY-MM-DD HH:MM:SS"
    } else {
        "YYYY-MM-DD"
    };
    if bytes.len() != form.len() || bytes[4] != b'-' || bytes[7] != b'-' {
        return false;
    }

    let pair_at = |at: usize| two_digits(bytes[at], bytes[at + 1]);
    let has_year = pair_at(0) != NOT_DIGITS && pair_at(2) != NOT_DIGITS;
    let month = usize::from(pair_at(5));
    let last_day = DAYS_IN_MONTH.get(month).copied().unwrap_or(0);
    if !has_year || !(1..=last_day).contains(&pair_at(8)) {
        return false;
    }
    if !with_time {
        return true;
    }

    let has_separators = [bytes[10], bytes[13], bytes[16]] == *b" ::";
    has_separators && pair_at(11) < 24 && pair_at(14) < 60 && pair_at(17) < 60
}

/// What [`two_digits`] gives for other bytes. It is too large for any part of a date.
const NOT_DIGITS: u8 = u8::MAX;

#[inline]
fn two_digits(tens: u8, ones: u8) -> u8 {
    let tens = tens.wrapping_sub(b'0');
    let ones = ones.wrapping_sub(b'0');
    if tens <= 9 && ones <= 9 {
        tens * 10 + ones
    } else {
        NOT_DIGITS
    }
}

/// Reads a date, with or without a time. `spelling` settles whether the day comes first.
pub(crate) fn read(text: &str, spelling: &mut Spelling) -> Result<Moment, String> {
    let written = date_syntax::read_moment(text).ok_or_else(|| why_not_a_date(text))?;

    let date = calendar_day(&written.date, text, spelling)?;
    let time = time_of_day(written.clock.unwrap_or_default()).ok_or("has no such time of day")?;

    Ok(Moment {
        civil: date.to_datetime(time),
        offset: written.offset,
        has_time: written.clock.is_some(),
        beyond_nanos: written.clock.and_then(|clock| clock.beyond_nanos),
    })
}

fn why_not_a_date(text: &str) -> &'static str {
    if text.parse::<f64>().is_ok() {
        "is a number, not a date; pass --date-format excel, epoch or epoch-ms"
    } else {
        "is not a date in a known spelling; describe it with --date-format"
    }
}

#[inline]
fn calendar_day(
    written: &WrittenDate<'_>,
    text: &str,
    spelling: &mut Spelling,
) -> Result<Date, String> {
    let year = match written.year.parse::<i16>() {
        Ok(year) if written.year.len() == "YYYY".len() => year,
        _ => return Err("has no four-digit year; describe it with --date-format".into()),
    };

    let mut month = written.month;
    let mut day = written.day;
    let order_matters = written.either_order && day != month;
    if order_matters && choose_order(year, written, text, spelling)? == Reading::MonthFirst {
        std::mem::swap(&mut day, &mut month);
    }

    if month == 0 && day == 0 {
        return Err("is a zero date; load it as NULL with --null".into());
    }

    // The year 0 is a leap year to jiff, but not to the servers.
    let is_leap_day_of_year_0 = (year, month, day) == (0, 2, 29);
    match Date::new(year, month, day) {
        Ok(date) if !is_leap_day_of_year_0 => Ok(date),
        _ => Err("is not a day of the calendar".into()),
    }
}

/// Decides whether the day or the month comes first, and tells `spelling` what this date shows.
fn choose_order(
    year: i16,
    written: &WrittenDate<'_>,
    text: &str,
    spelling: &mut Spelling,
) -> Result<Reading, String> {
    let fits_day_first = Date::new(year, written.month, written.day).is_ok();
    let fits_month_first = Date::new(year, written.day, written.month).is_ok();

    let only_reading = match (fits_day_first, fits_month_first) {
        (true, false) => Reading::DayFirst,
        (false, true) => Reading::MonthFirst,
        (true, true) => return Ok(spelling.choose(text, Reading::DayFirst, Guess::Arbitrary)),
        // The caller refuses this date in either order.
        (false, false) => return Ok(Reading::DayFirst),
    };

    if !spelling.prove(only_reading, text) {
        return Err(format!(
            "has {}, unlike its column; see --date-format",
            only_reading.name()
        ));
    }
    Ok(only_reading)
}

#[inline]
fn time_of_day(clock: Clock) -> Option<Time> {
    let hour = i8::try_from(clock.hour).ok()?;
    Time::new(hour, clock.minute, clock.second, clock.nanos).ok()
}

/// Reads a time of day or a length of time, as a TIME column holds them.
pub(crate) fn read_span(text: &str) -> Option<SignedDuration> {
    let after_minus = text.strip_prefix('-');
    let clock = date_syntax::read_clock(after_minus.unwrap_or(text))?;

    let seconds =
        i64::from(clock.hour) * 3600 + i64::from(clock.minute) * 60 + i64::from(clock.second);
    let span = SignedDuration::new(seconds, clock.nanos);
    Some(if after_minus.is_some() { -span } else { span })
}

/// Whether a text starts like a date that has its day or its month first, as `31.12.23` does. Such
/// texts do not sort as their dates do.
pub(crate) fn looks_local(text: &str) -> bool {
    let mut parts = text.splitn(3, ['.', '/', '-', ' ']);
    let (Some(first), Some(second), Some(rest)) = (parts.next(), parts.next(), parts.next()) else {
        return false;
    };

    let is_small = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
    let is_word = |part: &str| part.len() >= 3 && part.chars().all(char::is_alphabetic);
    let has_day_and_month = (is_small(first) && (is_small(second) || is_word(second)))
        || (is_word(first) && is_small(second.trim_end_matches(',')));
    has_day_and_month && rest.starts_with(|c: char| c.is_ascii_digit())
}
