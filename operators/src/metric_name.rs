//! Names for the metrics that operators register by themselves.

/// The name of a metric of the operator with this id.
pub fn metric_name(id: &str, what: &str) -> String {
    let id = id
        .trim_start_matches(|letter: char| !letter.is_ascii_alphabetic())
        .to_ascii_lowercase();
    let name = format!(
        "{:.80}_{what}",
        id.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
    );
    name.trim_start_matches('_').to_owned()
}
