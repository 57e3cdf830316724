//! `include_pat` and `exclude_pat`: globs, or regular expressions after `E@`.

use brine_render::regex::Regex;
use brine_target::Glob;

use super::document::pattern;
use crate::error::Result;

pub struct Patterns(Vec<Pattern>);

enum Pattern {
    Glob(Glob),
    Regex(Regex),
}

impl Patterns {
    pub fn new(patterns: Option<Vec<String>>) -> Result<Self> {
        let parse = |text: &String| match text.strip_prefix("E@") {
            Some(regex) => pattern(regex).map(Pattern::Regex),
            None => Ok(Pattern::Glob(Glob::new(text))),
        };
        patterns.iter().flatten().filter(|text| !text.is_empty()).map(parse).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, path: &str) -> Result<bool> {
        for pattern in &self.0 {
            let is_match = match pattern {
                Pattern::Glob(glob) => glob.matches(path),
                Pattern::Regex(regex) => regex.search(path)?.is_some(),
            };
            if is_match {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
