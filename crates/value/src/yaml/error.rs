/// What is wrong with a document, and where. Lines and columns count from 1.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct Error {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// A place in a document, counted from 1.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { line: self.line, column: self.column, message: message.into() }
    }
}

/// Spaces that come from web pages and word processors, and that YAML takes for letters.
pub(super) fn is_false_space(c: char) -> bool {
    matches!(c, '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}' | '\u{3000}')
}

pub(super) fn false_space_hint(c: char) -> String {
    format!("a non-breaking or other special space (U+{:04X}); replace it with a plain space", u32::from(c))
}

impl Error {
    /// Adds the likely cause to one of libyaml's syntax errors, which only name the symptom.
    pub(super) fn with_hint(mut self, source: &str) -> Self {
        if let Some(hint) = self.hint(source) {
            self.message = format!("{}; {hint}", self.message);
        }
        self
    }

    fn hint(&self, source: &str) -> Option<String> {
        let line = |number: usize| source.lines().nth(number.checked_sub(1)?);
        let here = line(self.line).unwrap_or_default();
        let found = here.chars().nth(self.column - 1);
        if found == Some('\t') || here.trim_start_matches(' ').starts_with('\t') {
            return Some("YAML does not allow tabs here: indent with spaces".into());
        }
        // A false space spoils its own line, which libyaml often notices only on the next.
        for number in [self.line, self.line - 1] {
            if let Some(space) = line(number).and_then(|text| text.chars().find(|&c| is_false_space(c))) {
                return Some(format!("line {number} has {}", false_space_hint(space)));
            }
        }
        let says = |symptom| self.message.contains(symptom);
        let hint = if here.contains("{%") || here.contains("{{") {
            "this looks like Jinja that was not rendered"
        } else if says("mapping values are not allowed") {
            "check the indentation and the colon on the line above, or quote a value that contains `: `"
        } else if says("could not find expected ':'") {
            "a key needs a colon and then a space"
        } else if says("unknown escape character") || says("hexdecimal number") {
            "write `\\\\` for a backslash, or use single quotes"
        } else if says("cannot start any token") || says("while scanning an alias") {
            "quote a value that starts with `*`, `%`, `@` or a backtick"
        } else if says("while parsing a block") {
            "check the indentation and the quotes"
        } else {
            return None;
        };
        Some(hint.into())
    }
}
