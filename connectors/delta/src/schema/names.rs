//! What a field's column is called, and which names count as the same.

use super::Column;

/// The column by which a table is partitioned: the UTC date of each row's time.
pub(crate) const PARTITION_COLUMN: &str = "dt";

/// The characters that Delta does not allow in a column's name, beside control characters.
const FORBIDDEN_CHARACTERS: &str = " ,;{}()=";

/// The name of a field's column. Forbidden characters become `_`. An empty name gains a `_`, and so
/// does a top-level field that has the partition column's name.
pub(super) fn column_name(field_name: &str, is_top_level: bool) -> String {
    let is_forbidden = |letter: char| letter.is_control() || FORBIDDEN_CHARACTERS.contains(letter);
    let name = field_name.replace(is_forbidden, "_");
    if name.is_empty() || (is_top_level && name.eq_ignore_ascii_case(PARTITION_COLUMN)) {
        name + "_"
    } else {
        name
    }
}

/// Whether two names mean the same column. Delta does not tell names apart by case.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    if one == other {
        return true;
    }
    let one_lowered = one.chars().flat_map(char::to_lowercase);
    let other_lowered = other.chars().flat_map(char::to_lowercase);
    if one_lowered.eq(other_lowered) {
        return true;
    }
    // The kernel lowers whole names, which differs from lowering each letter in that a last `Σ`
    // becomes `ς`.
    let has_sigma = one.contains('Σ') || other.contains('Σ');
    has_sigma && one.to_lowercase() == other.to_lowercase()
}

/// The index of a field's column. Most records have their fields in one order, so the caller can
/// usually tell `likely_index`, which saves the search.
#[inline]
pub(crate) fn find_column(
    columns: &[Column],
    field_name: &str,
    likely_index: usize,
    is_top_level: bool,
) -> Option<usize> {
    let is_exact = |column: &Column| column.name == field_name;
    if columns.get(likely_index).is_some_and(is_exact) {
        return Some(likely_index);
    }
    if let Some(index) = columns.iter().position(is_exact) {
        return Some(index);
    }
    if columns.is_empty() {
        return None;
    }

    let name = column_name(field_name, is_top_level);
    columns
        .iter()
        .position(|column| is_same_name(&column.name, &name))
}
