//! Guesses what a misspelt name was meant to be.

/// Longer input is cut to this many characters, since comparing takes quadratic time.
const MAX_LENGTH: usize = 100;

/// The Jaro-Winkler similarity above which a name is suggested.
const MIN_SIMILARITY: f64 = 0.8;

/// The known name that is most like `given`, if any is like it.
pub fn nearest_name<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let given: String = given.chars().take(MAX_LENGTH).collect();
    let scored = known.map(|name| (strsim::jaro_winkler(name, &given), name));
    let (similarity, name) = scored.max_by(|(one, _), (other, _)| one.total_cmp(other))?;
    (similarity > MIN_SIMILARITY).then_some(name)
}
