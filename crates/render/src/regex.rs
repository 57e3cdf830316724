//! Python's `re`: its patterns, flags and replacement templates, over `fancy_regex`.

use std::ops::Range;

use fancy_regex::{RegexBuilder, RegexInput};

const MAX_BACKTRACK_STEPS: usize = 10_000_000;
/// How much longer than its input the result of a substitution may be.
const MAX_GROWTH_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("bad regular expression '{pattern}': {reason}")]
    Pattern { pattern: String, reason: String },
    #[error("bad replacement '{template}': {reason}")]
    Replacement { template: String, reason: String },
    #[error("the regular expression '{0}' backtracks too much")]
    Backtracking(String),
    #[error("the replacements add more than {} MiB", MAX_GROWTH_BYTES >> 20)]
    TooLong,
}

/// Python's flags, by their numbers.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
pub struct Flags(pub u32);

impl Flags {
    pub const NONE: Self = Self(0);
    pub const IGNORECASE: Self = Self(2);
    pub const MULTILINE: Self = Self(8);
    pub const DOTALL: Self = Self(16);
    pub const VERBOSE: Self = Self(64);
    pub const ASCII: Self = Self(256);

    /// `MULTILINE`, `M` and so on, in either case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_uppercase().as_str() {
            "I" | "IGNORECASE" => Self::IGNORECASE,
            "M" | "MULTILINE" => Self::MULTILINE,
            "S" | "DOTALL" => Self::DOTALL,
            "X" | "VERBOSE" => Self::VERBOSE,
            "A" | "ASCII" => Self::ASCII,
            "U" | "UNICODE" | "L" | "LOCALE" | "NOFLAG" => Self::NONE,
            _ => return None,
        })
    }

    fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }
}

impl std::ops::BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A compiled Python pattern.
#[derive(Debug)]
pub struct Regex {
    pattern: String,
    engine: fancy_regex::Regex,
}

/// One match and its groups.
#[derive(Debug)]
pub struct Match<'t>(fancy_regex::Captures<'t, str>);

impl<'t> Match<'t> {
    /// In bytes.
    pub fn range(&self) -> Range<usize> {
        self.0.get(0).map_or(0..0, |whole| whole.range())
    }

    /// Group 0 is the whole match.
    pub fn group(&self, number: usize) -> Option<&'t str> {
        self.0.get(number).map(|group| group.as_str())
    }

    /// The groups from 1 on.
    pub fn groups(&self) -> Vec<Option<&'t str>> {
        (1..self.0.len()).map(|number| self.group(number)).collect()
    }
}

impl Regex {
    pub fn new(pattern: &str, flags: Flags) -> Result<Self, Error> {
        match RegexBuilder::new(&translate(pattern, flags)).backtrack_limit(MAX_BACKTRACK_STEPS).build() {
            Ok(engine) => Ok(Self { pattern: pattern.into(), engine }),
            Err(error) => Err(Error::Pattern { pattern: pattern.into(), reason: error.to_string() }),
        }
    }

    /// `re.search`.
    pub fn search<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>, Error> {
        self.find(RegexInput::new(text))
    }

    /// `re.match`.
    pub fn match_start<'t>(&self, text: &'t str) -> Result<Option<Match<'t>>, Error> {
        Ok(self.find(RegexInput::new(text).anchored(true))?.filter(|found| found.range().start == 0))
    }

    /// `re.finditer`. Unlike Rust's engines, Python lets an empty match follow another match directly.
    pub fn find_iter<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Match<'t>, Error>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let found = self.find(RegexInput::new(text).from_pos(next.take()?)).transpose()?;
            if let Ok(found) = &found {
                let Range { start, end } = found.range();
                next = if start < end {
                    Some(end)
                } else {
                    text[end..].chars().next().map(|c| end + c.len_utf8())
                };
            }
            Some(found)
        })
    }

    /// `re.subn`: the new text and the number of replacements. A `count` of 0 replaces every match.
    pub fn subn(&self, template: &str, text: &str, count: usize) -> Result<(String, usize), Error> {
        let replacement = self.replacement(template)?;
        let (mut out, mut copied, mut made) = (String::new(), 0, 0);
        for found in self.find_iter(text).take(if count == 0 { usize::MAX } else { count }) {
            let found = found?;
            out.push_str(&text[copied..found.range().start.max(copied)]);
            for piece in replacement.pieces(&found) {
                out.push_str(piece);
                if out.len() > text.len() + MAX_GROWTH_BYTES {
                    return Err(Error::TooLong);
                }
            }
            (copied, made) = (found.range().end, made + 1);
        }
        Ok((out + &text[copied..], made))
    }

    /// Reads a template with `\1`, `\g<name>` and escapes such as `\n`.
    pub fn replacement(&self, template: &str) -> Result<Replacement, Error> {
        let mut pieces = Vec::new();
        let mut rest = template;
        while let Some((text, escape)) = rest.split_once('\\') {
            let (piece, length) = self
                .escaped(escape)
                .map_err(|reason| Error::Replacement { template: template.into(), reason })?;
            pieces.extend([Piece::Text(text.into()), piece]);
            rest = &escape[length..];
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Replacement(pieces))
    }

    /// What the text after a backslash stands for, and how many bytes of it do.
    fn escaped(&self, text: &str) -> Result<(Piece, usize), String> {
        let group = |name: &str| {
            let named = || self.engine.capture_names().position(|known| known == Some(name));
            let number = name.parse().ok().filter(|&number| number < self.engine.captures_len());
            number.or_else(named).map(Piece::Group).ok_or_else(|| format!("invalid group reference {name}"))
        };
        let first = text.chars().next().ok_or("bad escape (end of pattern)")?;
        if let Some((c, length)) = octal(text) {
            return Ok((Piece::Text(c.into()), length));
        }
        let literal = match first {
            'g' => {
                let (name, _) =
                    text.strip_prefix("g<").and_then(|rest| rest.split_once('>')).ok_or("missing <name>")?;
                return Ok((group(name)?, name.len() + 3));
            }
            '1'..='9' => {
                let length = text.bytes().take(2).take_while(u8::is_ascii_digit).count();
                return Ok((group(&text[..length])?, length));
            }
            'a' => '\x07',
            'b' => '\x08',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'A'..='Z' | 'a'..='z' => return Err(format!("bad escape \\{first}")),
            '\\' => '\\',
            _ => return Ok((Piece::Text("\\".into()), 0)),
        };
        Ok((Piece::Text(literal.into()), 1))
    }

    fn find<'t>(&self, input: RegexInput<'t, str>) -> Result<Option<Match<'t>>, Error> {
        let found = self.engine.captures_input(input);
        found.map(|found| found.map(Match)).map_err(|_| Error::Backtracking(self.pattern.clone()))
    }
}

/// What `re.sub` puts in place of a match.
#[derive(Debug)]
pub struct Replacement(Vec<Piece>);

#[derive(Debug)]
enum Piece {
    Text(String),
    Group(usize),
}

impl Replacement {
    pub fn expand(&self, found: &Match) -> String {
        self.pieces(found).collect()
    }

    fn pieces<'a>(&'a self, found: &'a Match) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text,
            Piece::Group(number) => found.group(*number).unwrap_or_default(),
        })
    }
}

/// `re.escape`.
pub fn escape(text: &str) -> String {
    let special = |c| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c);
    text.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The digits after a backslash, where they are a character's number and not a group's.
fn octal(text: &str) -> Option<(char, usize)> {
    let length = text.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    let code = u8::from_str_radix(&text[..length], 8).ok()?;
    (length == 3 || text.starts_with('0')).then_some((code.into(), length))
}

/// Rewrites a Python pattern and its flags for `fancy_regex`.
pub fn translate(pattern: &str, flags: Flags) -> String {
    let (mut rest, flags) = leading_flags(pattern, flags);
    let mut out = String::new();
    for (flag, inline) in [(Flags::IGNORECASE, "(?i)"), (Flags::MULTILINE, "(?m)"), (Flags::DOTALL, "(?s)")] {
        out.extend(flags.has(flag).then_some(inline));
    }
    let mut in_set = false;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\\' => rest = &rest[translate_escape(rest, in_set, flags, &mut out)..],
            '[' | '&' | '~' | '#' if in_set => out.extend(['\\', c]),
            '-' if in_set && out.ends_with('-') => out.push_str("\\-"),
            _ if in_set => {
                in_set = c != ']';
                out.push(c);
            }
            '[' => {
                in_set = true;
                out.push(c);
                for (mark, ours) in [('^', "^"), (']', "\\]")] {
                    if let Some(after) = rest.strip_prefix(mark) {
                        out.push_str(ours);
                        rest = after;
                    }
                }
            }
            '#' if flags.has(Flags::VERBOSE) => rest = rest.split_once('\n').map_or("", |(_, after)| after),
            _ if flags.has(Flags::VERBOSE) && c.is_ascii_whitespace() => {}
            // It also matches before a final newline.
            '$' if !flags.has(Flags::MULTILINE) && !pattern.contains("(?m:") => out.push_str("(?=\\n?\\z)"),
            '{' => match repeat(rest) {
                Some(counts) => {
                    out.extend(["{", if counts.starts_with(',') { "0" } else { "" }, counts, "}"]);
                    rest = &rest[counts.len() + 1..];
                }
                None => out.push_str("\\{"),
            },
            _ => out.push(c),
        }
    }
    out
}

fn leading_flags(mut pattern: &str, mut flags: Flags) -> (&str, Flags) {
    while let Some((letters, rest)) = pattern.strip_prefix("(?").and_then(|rest| rest.split_once(')'))
        && letters.chars().all(|letter| "aiLmsux".contains(letter))
    {
        flags =
            letters.chars().filter_map(|letter| Flags::named(&letter.to_string())).fold(flags, |a, b| a | b);
        pattern = rest;
    }
    (pattern, flags)
}

/// The counts of `{2,3}`, given what follows its brace.
fn repeat(text: &str) -> Option<&str> {
    let counts = &text[..text.find(|c: char| !c.is_ascii_digit() && c != ',')?];
    (text[counts.len()..].starts_with('}') && !counts.is_empty() && counts.matches(',').count() < 2)
        .then_some(counts)
}

/// Returns how many bytes of `text`, which follows a backslash, it has used.
fn translate_escape(text: &str, in_set: bool, flags: Flags, out: &mut String) -> usize {
    if let Some((c, length)) = octal(text) {
        out.push_str(&format!("\\x{{{:x}}}", u32::from(c)));
        return length;
    }
    let Some(c) = text.chars().next() else {
        out.push('\\');
        return 0;
    };
    match c {
        'Z' => out.push_str("\\z"),
        'b' if in_set => out.push_str("\\x08"),
        'd' | 'w' | 's' | 'D' | 'W' | 'S' if flags.has(Flags::ASCII) => {
            let members = match c.to_ascii_lowercase() {
                'd' => "0-9",
                'w' => "0-9A-Za-z_",
                _ => " \\t-\\r",
            };
            out.extend([if c.is_uppercase() { "[^" } else { "[" }, members, "]"]);
        }
        _ if c.is_ascii_alphanumeric() => out.extend(['\\', c]),
        _ => out.push_str(&format!("\\x{{{:x}}}", u32::from(c))),
    }
    c.len_utf8()
}
