//! The grammar of targets. `not` binds tightest, then `and`, then `or`; `a not b` means `a and not b`.

use std::iter::Peekable;

use brine_proto::TargetKind;

use crate::error::quote;
use crate::expression::Expression;
use crate::grain::{DEFAULT_DELIMITER, GrainTest};
use crate::network::Network;
use crate::regex::Regex;
use crate::{Error, Glob, MAX_NESTING, MAX_PATTERN_BYTES, MAX_TARGET_BYTES, MAX_WORDS, Nodegroups};

pub(crate) const OPERATORS: [&str; 5] = ["and", "or", "not", "(", ")"];

type Words<'a> = Peekable<std::vec::IntoIter<&'a str>>;

/// Parses one target. Its limits span all nodegroups, since nested ones can multiply.
pub(crate) struct Parser<'a> {
    nodegroups: &'a Nodegroups,
    open_nodegroups: Vec<&'a str>,
    depth: usize,
    words: usize,
    bytes: usize,
}

impl<'a> Parser<'a> {
    pub fn new(nodegroups: &'a Nodegroups) -> Self {
        Self { nodegroups, open_nodegroups: Vec::new(), depth: 0, words: 0, bytes: 0 }
    }

    pub fn term(&mut self, kind: TargetKind, text: &'a str, delimiter: &str) -> Result<Expression, Error> {
        if text.trim().is_empty() {
            return Err(Error::Empty);
        }
        if !matches!(kind, TargetKind::List | TargetKind::Compound) {
            Error::check_limit(text.len(), MAX_PATTERN_BYTES, "bytes in a pattern")?;
        }
        Ok(match kind {
            TargetKind::Glob if Glob::is_literal(text) => Expression::Ids([text.to_owned()].into()),
            TargetKind::Glob => Expression::Glob(Glob::new(text)),
            TargetKind::Pcre => Expression::Regex(Regex::new(text)?),
            TargetKind::List => Expression::ids(text.split(','))?,
            TargetKind::Grain => Expression::Grain(GrainTest::glob(text, delimiter)?.into()),
            TargetKind::GrainPcre => Expression::Grain(GrainTest::regex(text, delimiter)?.into()),
            TargetKind::Pillar => Expression::Pillar(GrainTest::glob(text, delimiter)?.into()),
            TargetKind::PillarPcre => Expression::Pillar(GrainTest::regex(text, delimiter)?.into()),
            TargetKind::Ipcidr => Expression::Network(Network::parse(text)?),
            TargetKind::Nodegroup => self.nodegroup(text)?,
            TargetKind::Compound => self.compound(text.split_whitespace())?,
        })
    }

    /// A nodegroup acts as if it stood in parentheses.
    fn nodegroup(&mut self, name: &'a str) -> Result<Expression, Error> {
        let words = self.nodegroups.words(name).ok_or_else(|| Error::UnknownNodegroup(quote(name)))?;
        if self.open_nodegroups.contains(&name) {
            return Err(Error::NodegroupCycle(quote(name)));
        }
        self.open_nodegroups.push(name);
        let expression = self.nested(|parser| parser.compound(words.iter().map(String::as_str)));
        self.open_nodegroups.pop();
        expression.map_err(|error| match error {
            Error::InNodegroup { .. } | Error::TooLarge { .. } => error,
            cause => Error::InNodegroup { name: quote(name), cause: cause.into() },
        })
    }

    fn compound(&mut self, words: impl Iterator<Item = &'a str>) -> Result<Expression, Error> {
        let words: Vec<_> = words.take(MAX_WORDS + 1).collect();
        if words.is_empty() {
            return Err(Error::Empty);
        }
        self.words += words.len();
        self.bytes += words.iter().map(|word| word.len()).sum::<usize>();
        Error::check_limit(self.words, MAX_WORDS, "words; name many ids as L@a,b,c")?;
        Error::check_limit(self.bytes, MAX_TARGET_BYTES, "bytes")?;
        self.alternatives(&mut words.into_iter().peekable(), None)
    }

    /// Reads up to and including `end`: a closing parenthesis, or no word at all.
    fn alternatives(&mut self, words: &mut Words<'a>, end: Option<&str>) -> Result<Expression, Error> {
        let mut alternatives = vec![self.conjunction(words)?];
        let mistake = loop {
            match words.next() {
                Some("or") => alternatives.push(self.conjunction(words)?),
                word if word == end => return Ok(Expression::any(alternatives)),
                None => break "a `(` is never closed; put spaces around each parenthesis".to_owned(),
                Some(")") => break "a `)` closes nothing; put spaces around each parenthesis".to_owned(),
                Some(word) => break format!("expected `and` or `or` before {}", quote(word)),
            }
        };
        Err(Error::Syntax(mistake))
    }

    fn conjunction(&mut self, words: &mut Words<'a>) -> Result<Expression, Error> {
        let mut parts = Vec::new();
        loop {
            let negated = words.next_if_eq(&"not").is_some();
            let operand = self.operand(words)?;
            parts.push(if negated { Expression::Not(operand.into()) } else { operand });
            if words.next_if_eq(&"and").is_none() && words.peek() != Some(&"not") {
                return Ok(if parts.len() == 1 { parts.remove(0) } else { Expression::All(parts) });
            }
        }
    }

    fn operand(&mut self, words: &mut Words<'a>) -> Result<Expression, Error> {
        let mistake = match words.next() {
            Some("(") => return self.nested(|parser| parser.alternatives(words, Some(")"))),
            None => "it ends where a target should follow".to_owned(),
            Some(word) if OPERATORS.contains(&word) => format!("expected a target before `{word}`"),
            Some(word) if word.starts_with('(') => {
                format!("put spaces around each parenthesis, as in `( a or b )`; found {}", quote(word))
            }
            Some(word) => return self.word(word),
        };
        Err(Error::Syntax(mistake))
    }

    fn word(&mut self, word: &'a str) -> Result<Expression, Error> {
        let (prefix, delimiter, text) = split_prefix(word).unwrap_or(("", DEFAULT_DELIMITER, word));
        let kind = match prefix {
            "R" => return Err(Error::Unsupported("range (R@)")),
            "T" | "M" => return Err(Error::Unsupported("resource (T@, M@)")),
            "C" | "E" | "G" | "I" | "J" | "L" | "N" | "P" | "S" if text.is_empty() => {
                return Err(Error::Syntax(format!("nothing follows {}", quote(word))));
            }
            "C" => return Ok(Expression::Site(text.to_owned())),
            "E" => TargetKind::Pcre,
            "G" => TargetKind::Grain,
            "I" => TargetKind::Pillar,
            "J" => TargetKind::PillarPcre,
            "L" => TargetKind::List,
            "N" => TargetKind::Nodegroup,
            "P" => TargetKind::GrainPcre,
            "S" => TargetKind::Ipcidr,
            // An id may contain `@`.
            _ => return self.term(TargetKind::Glob, word, delimiter),
        };
        self.term(kind, text, delimiter)
    }

    fn nested(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Expression, Error>,
    ) -> Result<Expression, Error> {
        self.depth += 1;
        Error::check_limit(self.depth, MAX_NESTING, "levels of parentheses and nodegroups")?;
        let expression = parse(self);
        self.depth -= 1;
        expression
    }
}

/// Splits `G@text` or `G|@text` into the prefix, the delimiter and the text.
fn split_prefix(word: &str) -> Option<(&str, &str, &str)> {
    let (prefix, rest) = word.split_at_checked(1)?;
    let (delimiter, after_delimiter) = rest.split_at(rest.chars().next()?.len_utf8());
    match after_delimiter.strip_prefix('@') {
        Some(text) if matches!(prefix, "G" | "P" | "I" | "J") => Some((prefix, delimiter, text)),
        _ => Some((prefix, DEFAULT_DELIMITER, rest.strip_prefix('@')?)),
    }
}
