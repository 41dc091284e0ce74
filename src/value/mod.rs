//! Reading numbers, dates and JSON from text. Nothing here knows a column or a file format.

pub(crate) mod date;
pub(crate) mod date_format;
pub(crate) mod json;
pub(crate) mod number;
pub(crate) mod spelling;
#[cfg(test)]
mod tests;

pub(crate) fn boolean(text: &str) -> Option<bool> {
    let is = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text {
        "1" => Some(true),
        "0" => Some(false),
        _ if is(["true", "t", "yes", "y"]) => Some(true),
        _ if is(["false", "f", "no", "n"]) => Some(false),
        _ => None,
    }
}

/// What R, spreadsheets and people write where a number or a date is lacking.
pub(crate) fn is_null_marker(text: &str) -> bool {
    matches!(text, "NA" | "N/A" | "n/a" | "#N/A")
}
