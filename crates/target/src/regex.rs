use fancy_regex::{RegexBuilder, RegexInput};

use crate::error::quote;
use crate::{Error, MAX_BACKTRACK_STEPS};

/// A regular expression, applied as Python's `re.match` does: anchored at the start alone.
#[derive(Debug)]
pub(crate) struct Regex(Box<fancy_regex::Regex>);

impl Regex {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        match RegexBuilder::new(pattern).backtrack_limit(MAX_BACKTRACK_STEPS).build() {
            Ok(regex) => Ok(Self(Box::new(regex))),
            Err(error) => Err(Error::Regex { pattern: quote(pattern), reason: error.to_string() }),
        }
    }

    pub fn matches(&self, text: &str) -> Result<bool, Error> {
        let input = RegexInput::new(text).anchored(true);
        self.0.is_match_input(input).map_err(|_| Error::Backtracking(quote(self.0.as_str())))
    }
}
