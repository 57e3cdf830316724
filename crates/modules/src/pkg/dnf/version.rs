//! The order of rpm's versions, `[epoch:]version[-release]`, as rpm-version(7) defines it.

use std::cmp::Ordering;

/// In rising order.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Segment<'a> {
    Tilde,
    End,
    Caret,
    Letters(&'a str),
    /// The count of its digits, and those, so that it may be of any length.
    Number(usize, &'a str),
}

/// A version without a release equals every release of it.
pub fn compare(left: &str, right: &str) -> Ordering {
    let (left, right) = (parts(left), parts(right));
    let count = if left[2].is_empty() || right[2].is_empty() { 2 } else { 3 };
    let orders =
        left.into_iter().zip(right).take(count).map(|(left, right)| segments(left).cmp(segments(right)));
    orders.fold(Ordering::Equal, Ordering::then)
}

fn parts(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
    let (version, release) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, version, release]
}

fn segments(mut text: &str) -> impl Iterator<Item = Segment<'_>> {
    let next = move || {
        text = text.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && c != '~' && c != '^');
        let first = text.chars().next()?;
        let length = match first {
            '~' | '^' => Some(1),
            '0'..='9' => text.find(|c: char| !c.is_ascii_digit()),
            _ => text.find(|c: char| !c.is_ascii_alphabetic()),
        };
        let run;
        (run, text) = text.split_at(length.unwrap_or(text.len()));
        let digits = run.trim_start_matches('0');
        Some(match first {
            '~' => Segment::Tilde,
            '^' => Segment::Caret,
            '0'..='9' => Segment::Number(digits.len(), digits),
            _ => Segment::Letters(run),
        })
    };
    std::iter::from_fn(next).chain([Segment::End])
}
