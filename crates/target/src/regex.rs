use fancy_regex::{RegexBuilder, RegexInput};

use crate::error::quote;
use crate::{Error, MAX_BACKTRACK_STEPS};

/// A regular expression, applied as Python's `re.match` does: anchored at the start alone.
#[derive(Debug)]
pub(crate) struct Regex(Box<fancy_regex::Regex>);

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        match RegexBuilder::new(&from_python(pattern)).backtrack_limit(MAX_BACKTRACK_STEPS).build() {
            Ok(regex) => Ok(Self(Box::new(regex))),
            Err(error) => Err(Error::Regex { pattern: quote(pattern), reason: error.to_string() }),
        }
    }

    pub fn matches(&self, text: &str) -> Result<bool, Error> {
        // Not `is_match_input`, which disregards `anchored` for simple patterns.
        let found = self.0.find_input(RegexInput::new(text).anchored(true));
        found.map(|found| found.is_some()).map_err(|_| Error::Backtracking(quote(self.0.as_str())))
    }
}

/// Keeps literal what Python takes literally and our engine would not: `\<`, `\>`, and `[`, `&`, `~` in a set.
fn from_python(pattern: &str) -> String {
    let mut ours = String::with_capacity(pattern.len());
    let mut chars = pattern.chars().peekable();
    let mut in_set = false;
    while let Some(c) = chars.next() {
        match c {
            '\\' => match chars.next() {
                Some(bracket @ ('<' | '>')) => ours.push(bracket),
                escaped => ours.extend([c].into_iter().chain(escaped)),
            },
            '[' | '&' | '~' if in_set => ours.extend(['\\', c]),
            '[' => {
                in_set = true;
                ours.push(c);
                ours.extend(chars.next_if_eq(&'^'));
                ours.extend(chars.next_if_eq(&']'));
            }
            _ => {
                in_set &= c != ']';
                ours.push(c);
            }
        }
    }
    ours
}
