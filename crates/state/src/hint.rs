//! Guesses what a misspelt name was meant to be.

/// The likeliest of `known` in place of `name`, if any is near.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let most_edits = (name.len() / 3).clamp(1, 2);
    let near = known.into_iter().filter(|other| name.len() < 200 && other.len().abs_diff(name.len()) <= 2);
    let (edits, best) = near.map(|other| (strsim::osa_distance(name, other), other)).min()?;
    (1..=most_edits).contains(&edits).then_some(best)
}

/// A line to append to a message, or nothing.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(name, known).map(|best| format!("\nhint: did you mean `{best}`?")).unwrap_or_default()
}
