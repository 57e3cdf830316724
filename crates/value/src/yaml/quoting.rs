//! Which quotes a string needs to read back as itself.

use super::scalar;

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Quotes {
    None,
    Single,
    Double,
}

/// The lightest quotes that libyaml would allow.
pub fn choose(text: &str, in_flow: bool) -> Quotes {
    let neighbours = || text.chars().zip(text.chars().skip(1));
    let has_space_at_break =
        || neighbours().any(|(a, b)| (a == ' ' && is_break(b)) || (is_break(a) && b == ' '));
    let has_break = text.contains(is_break);
    if !text.chars().all(is_printable) || (has_break && has_space_at_break()) {
        Quotes::Double
    } else if has_break
        || text.starts_with(' ')
        || text.ends_with(' ')
        || has_syntax(text, in_flow)
        || scalar::implicit_tag(text) != "str"
        || is_timestamp(text)
    {
        Quotes::Single
    } else {
        Quotes::None
    }
}

pub fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

fn has_syntax(text: &str, in_flow: bool) -> bool {
    text.starts_with(|c| "#,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|prefix| text.starts_with(prefix))
        || matches!(text, "-" | "?")
        || text.ends_with(':')
        || text.contains(": ")
        || text.contains(" #")
        || (in_flow && text.contains([',', '?', '[', ']', '{', '}', ':']))
}

/// Salt reads a date as a string, but quotes it for the readers that don't.
pub fn is_timestamp(text: &str) -> bool {
    let after_day = |least| {
        let month = digits(text, 4, 4)?.strip_prefix('-')?;
        digits(digits(month, least, 2)?.strip_prefix('-')?, least, 2)
    };
    after_day(2) == Some("") || after_day(1).and_then(after_time).is_some_and(is_zone)
}

fn after_time(text: &str) -> Option<&str> {
    let hour =
        text.strip_prefix(['T', 't']).or_else(|| Some(text.strip_prefix(' ')?.trim_start_matches(' ')))?;
    let minute = digits(hour, 1, 2)?.strip_prefix(':')?;
    let rest = digits(digits(minute, 2, 2)?.strip_prefix(':')?, 2, 2)?;
    rest.strip_prefix('.').map_or(Some(rest), |fraction| digits(fraction, 0, usize::MAX))
}

fn is_zone(text: &str) -> bool {
    let zone = text.trim_start_matches(' ');
    match zone.strip_prefix(['+', '-']).and_then(|hours| digits(hours, 1, 2)) {
        Some(rest) => {
            rest.is_empty() || rest.strip_prefix(':').and_then(|minutes| digits(minutes, 2, 2)) == Some("")
        }
        None => text.is_empty() || zone == "Z",
    }
}

/// What follows a run of `least` to `most` digits.
fn digits(text: &str, least: usize, most: usize) -> Option<&str> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    (least..=most).contains(&(text.len() - rest.len())).then_some(rest)
}
