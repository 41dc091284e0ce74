//! The order in which the files of a folder or an archive are loaded.

/// Sorts by name, with the numbers in names by their value: `2.csv` comes before `10.csv`.
///
/// Names of one length need no such care. They go letter by letter, which is also right for
/// hexadecimal counters.
pub(super) fn sort_naturally<T>(items: &mut [T], name_of: impl Fn(&T) -> String) {
    items.sort_by_cached_key(&name_of);

    let mut lengths = items.iter().map(|item| name_of(item).len());
    let first = lengths.next();
    if lengths.any(|length| Some(length) != first) {
        items.sort_by(|a, b| alphanumeric_sort::compare_str(name_of(a), name_of(b)));
    }
}

/// Whether a file comes before one with a smaller and shorter number, as a shell lists `10.csv`
/// before `2.csv`.
pub(crate) fn is_listed_too_early(first: &str, second: &str) -> bool {
    let without_digits = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    first.len() != second.len()
        && without_digits(first) == without_digits(second)
        && alphanumeric_sort::compare_str(first, second).is_gt()
}
