//! Suggestions for a misspelt name.

use tejo_connectors::nearest_name;

/// Returns the remedy for a name that is none of `known`: the nearest known name if one is near,
/// and otherwise the list of them all.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    match nearest_name(given, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("there are: {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_gets_the_list() {
        let known = ["solar", "weather"];
        assert_eq!(did_you_mean("wether", known), "did you mean `weather`?");
        assert_eq!(did_you_mean("xyz", known), "there are: solar, weather");
        assert_eq!(did_you_mean("xyz", []), "there are none");
    }
}
