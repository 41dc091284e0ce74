//! Numbers as exact decimal digits. No value is changed by passing through a float.

use std::cmp::Ordering;
use std::fmt::LowerExp;

pub(crate) use super::local_number::{Locale, not_a_number, read, stripped};

/// The number of digits of the largest `i128`.
pub(crate) const MAX_INTEGER_DIGITS: i64 = 39;

/// Every decimal with at most this many significant digits survives a 32-bit float.
const SURE_SINGLE_DIGITS: u8 = 6;
/// Every decimal with at most this many significant digits survives a 64-bit float.
pub(crate) const SURE_DOUBLE_DIGITS: u8 = 15;
/// Below this power of ten, in either direction, no float overflows or loses precision.
const ORDINARY_EXPONENT: i64 = 30;
/// The greatest power of ten that a double holds exactly.
const MAX_EXACT_POWER_OF_TEN: i64 = 22;
/// The exact value of a double never needs more digits than this.
const MAX_PRINTED_PLACES: usize = 1100;

/// A decimal number of any size, borrowed from its text.
///
/// Its significant digits are `head` followed by `tail`, with no zero at either end. They are two
/// slices because the text has a decimal point between them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number<'a> {
    pub(crate) negative: bool,
    head: &'a str,
    tail: &'a str,
    /// How many digits stand before the decimal point: 2 for 12.5, 0 for 0.5 and -1 for 0.05.
    point: i64,
}

/// A text with its leading `+` or `-` taken off.
pub(super) struct Signed<'a> {
    pub(super) negative: bool,
    pub(super) rest: &'a str,
}

#[inline]
pub(super) fn split_sign(text: &str) -> Signed<'_> {
    match text.as_bytes().first() {
        Some(b'-') => Signed {
            negative: true,
            rest: &text[1..],
        },
        Some(b'+') => Signed {
            negative: false,
            rest: &text[1..],
        },
        _ => Signed {
            negative: false,
            rest: text,
        },
    }
}

fn digit_count(digits: &str) -> i64 {
    i64::try_from(digits.len()).unwrap_or(i64::MAX)
}

/// Takes the leading digits off `text`, and returns them.
#[inline]
fn take_digits<'a>(text: &mut &'a str) -> &'a str {
    let end = text.bytes().position(|byte| !byte.is_ascii_digit());
    let (digits, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest;
    digits
}

#[inline]
fn without_leading_zeros(digits: &str) -> &str {
    let first = digits.bytes().position(|byte| byte != b'0');
    &digits[first.unwrap_or(digits.len())..]
}

#[inline]
fn without_trailing_zeros(digits: &str) -> &str {
    let last = digits.bytes().rposition(|byte| byte != b'0');
    &digits[..last.map_or(0, |last| last + 1)]
}

/// Adds one to the last digit, and carries.
fn increment(digits: &mut [u8]) {
    for digit in digits.iter_mut().rev() {
        if *digit != b'9' {
            *digit += 1;
            return;
        }
        *digit = b'0';
    }
}

impl<'a> Number<'a> {
    /// Reads a number as programs write it: sign, digits, point, exponent.
    #[inline]
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let Signed { negative, mut rest } = split_sign(text);
        let whole = take_digits(&mut rest);
        let mut fraction = "";
        if let Some(after_point) = rest.strip_prefix('.') {
            rest = after_point;
            fraction = take_digits(&mut rest);
        }
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }

        let exponent = match rest.as_bytes().first() {
            None => 0,
            Some(b'e' | b'E') => rest[1..].parse::<i32>().ok()?,
            Some(_) => return None,
        };

        let mut number = Self::from_digits(whole, fraction, exponent);
        number.negative = negative;
        Some(number)
    }

    /// The positive number with these digits before and after the point.
    #[inline]
    fn from_digits(whole: &'a str, fraction: &'a str, exponent: i32) -> Self {
        let mut head = without_leading_zeros(whole);
        let mut tail = without_trailing_zeros(fraction);
        let mut point = digit_count(head) + i64::from(exponent);

        if head.is_empty() && tail.is_empty() {
            point = 0;
        } else if head.is_empty() {
            let significant = without_leading_zeros(tail);
            point -= digit_count(tail) - digit_count(significant);
            tail = significant;
        } else if tail.is_empty() {
            head = without_trailing_zeros(head);
        }

        Self {
            negative: false,
            head,
            tail,
            point,
        }
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.significant_digits() == 0
    }

    /// Unlike `negative`, this is false for `-0`.
    #[inline]
    pub(crate) fn is_below_zero(&self) -> bool {
        self.negative && !self.is_zero()
    }

    pub(crate) fn significant_digits(&self) -> usize {
        self.head.len() + self.tail.len()
    }

    pub(crate) fn whole_digits(&self) -> i64 {
        self.point.max(0)
    }

    pub(crate) fn decimal_places(&self) -> i64 {
        (digit_count(self.head) + digit_count(self.tail) - self.point).max(0)
    }

    /// This number times ten to the `power`.
    pub(crate) fn shifted(self, power: i64) -> Self {
        let point = if self.is_zero() {
            0
        } else {
            self.point + power
        };
        Self { point, ..self }
    }

    fn digits(&self) -> impl Iterator<Item = char> {
        self.head.chars().chain(self.tail.chars())
    }

    /// The digit that is worth ten to the `power`, in ASCII.
    fn digit(&self, power: i64) -> u8 {
        let Ok(index) = usize::try_from(self.point - 1 - power) else {
            return b'0';
        };
        if let Some(digit) = self.head.as_bytes().get(index) {
            return *digit;
        }

        let in_tail = self.tail.as_bytes().get(index - self.head.len());
        in_tail.copied().unwrap_or(b'0')
    }

    /// Writes the shortest form without an exponent. The caller must first limit the digits
    /// before and after the point, since `1e999999999` would fill the memory.
    #[inline]
    pub(crate) fn write(&self, out: &mut String) {
        if self.is_below_zero() {
            out.push('-');
        }

        let point_follows_head = self.point > 0 && self.point == digit_count(self.head);
        if point_follows_head {
            out.push_str(self.head);
            if !self.tail.is_empty() {
                out.push('.');
                out.push_str(self.tail);
            }
            return;
        }

        for power in (-self.decimal_places()..self.point.max(1)).rev() {
            if power == -1 {
                out.push('.');
            }
            out.push(char::from(self.digit(power)));
        }
    }

    /// This number rounded half away from zero, as a text for [`Number::parse`]. The caller must
    /// first limit the digits before the point.
    pub(crate) fn rounded(&self, places: i64) -> String {
        // The highest of these powers gives a leading zero, which takes a carry.
        let powers = (-places..=self.whole_digits()).rev();
        let mut digits: Vec<u8> = powers.map(|power| self.digit(power)).collect();

        let first_dropped = self.digit(-places - 1);
        if first_dropped >= b'5' {
            increment(&mut digits);
        }

        let sign = if self.negative { "-" } else { "" };
        format!("{sign}{}e-{places}", String::from_utf8_lossy(&digits))
    }

    /// Returns `None` if the number has a fraction or is too large.
    pub(crate) fn to_integer(self) -> Option<i128> {
        if self.decimal_places() > 0 || self.point > MAX_INTEGER_DIGITS {
            return None;
        }

        // Each digit gets the sign, because `i128::MIN` has no positive counterpart.
        let sign = if self.negative { -1 } else { 1 };
        let mut value = 0_i128;
        for power in (0..self.point).rev() {
            let digit = i128::from(self.digit(power) - b'0');
            value = value.checked_mul(10)?.checked_add(sign * digit)?;
        }
        Some(value)
    }

    pub(crate) fn compare(&self, other: &Number<'_>) -> Ordering {
        let by_sign = self.signum().cmp(&other.signum());
        let by_size = self
            .point
            .cmp(&other.point)
            .then_with(|| self.digits().cmp(other.digits()));

        by_sign.then(if self.negative {
            by_size.reverse()
        } else {
            by_size
        })
    }

    /// Writes bytes that sort as the numbers do. No number's bytes are the start of another's.
    pub(crate) fn write_sortable(&self, out: &mut Vec<u8>) {
        out.push((self.signum() + 1).cast_unsigned());

        let start = out.len();
        out.extend((self.point ^ i64::MIN).to_be_bytes());
        out.extend(self.head.bytes().chain(self.tail.bytes()));
        out.push(0);

        if self.is_below_zero() {
            for byte in &mut out[start..] {
                *byte = !*byte;
            }
        }
    }

    fn signum(&self) -> i8 {
        if self.is_zero() {
            0
        } else if self.negative {
            -1
        } else {
            1
        }
    }

    /// Whether the count of digits alone shows that a float keeps this number. `single` asks
    /// about a 32-bit float, and not a 64-bit one.
    pub(crate) fn surely_fits_float(&self, single: bool) -> bool {
        let sure_digits = if single {
            SURE_SINGLE_DIGITS
        } else {
            SURE_DOUBLE_DIGITS
        };
        self.significant_digits() <= sure_digits.into() && self.point.abs() < ORDINARY_EXPONENT
    }

    /// Whether even a simple parser finds the right double. It does if the digits and the power
    /// of ten are both exact as doubles, since it then rounds only once.
    pub(crate) fn is_easy_double(&self) -> bool {
        self.significant_digits() <= SURE_DOUBLE_DIGITS.into()
            && self.whole_digits() <= SURE_DOUBLE_DIGITS.into()
            && self.decimal_places() <= MAX_EXACT_POWER_OF_TEN
    }

    /// Whether a double keeps this number, whose plain text is `text`.
    pub(crate) fn fits_double(&self, text: &str) -> bool {
        self.surely_fits_float(false)
            || text.parse().is_ok_and(|float: f64| self.survives_as(float))
    }

    /// Whether `float` gives this number back, when it is printed in its shortest form or to as
    /// many digits as this number has.
    pub(crate) fn survives_as(&self, float: impl LowerExp) -> bool {
        if self.equals_text(&format!("{float:e}")) {
            return true;
        }

        let places = self
            .significant_digits()
            .saturating_sub(1)
            .min(MAX_PRINTED_PLACES);
        self.equals_text(&format!("{float:.places$e}"))
    }

    fn equals_text(&self, text: &str) -> bool {
        Number::parse(text).is_some_and(|other| other.compare(self).is_eq())
    }
}
