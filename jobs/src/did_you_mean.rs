//! Suggestions for a misspelt name.

/// Only this much of a name is compared, because the name is outside input and may be very long.
const MAX_COMPARED_CHARS: usize = 100;

/// A known name is suggested only if its Jaro-Winkler similarity, in thousandths, is above this.
const SIMILARITY_THRESHOLD: u16 = 800;

/// Returns the remedy for a name that is none of `known`: the nearest known name if one is near,
/// and otherwise the list of them all.
pub fn did_you_mean<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let given: String = given.chars().take(MAX_COMPARED_CHARS).collect();
    let similarity = |name: &str| (strsim::jaro_winkler(name, &given) * 1000.0) as u16;

    match known.iter().max_by_key(|name| similarity(name)) {
        None => "there are none".to_owned(),
        Some(nearest) if similarity(nearest) > SIMILARITY_THRESHOLD => {
            format!("did you mean `{nearest}`?")
        }
        Some(_) => format!("there are: {}", known.join(", ")),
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
