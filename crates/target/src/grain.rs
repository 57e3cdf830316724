//! Tests of grains, and likewise of pillar, by the rules of Salt's `subdict_match`.
//!
//! Nothing says where the grain's name ends and the value begins: `a:b:c` is tried both as `a:b` = `c` and
//! as `a` = `b:c`. Names are case-sensitive and values are not.

use brine_value::{Map, Value, yaml};

use crate::error::quote;
use crate::fact::{Fact, Signature, lowercase};
use crate::facts::Test;
use crate::regex::Regex;
use crate::{Error, Glob, MAX_BACKTRACK_STEPS, MAX_GRAIN_LEVELS, packed};

pub(crate) const DEFAULT_DELIMITER: &str = ":";

#[derive(Debug)]
pub(crate) struct GrainTest {
    text: String,
    delimiter: String,
    /// The grain that the test starts from. `None` for `*`: any grain.
    name: Option<String>,
    /// Each tail of `text` that may be compared with a value, after its length.
    patterns: Vec<(usize, Pattern)>,
    needs: Needs,
}

/// What a grain must hold to match. Every way to a match in [`Search`] ends in a tail that matches a key or an
/// item, but for a `*` that stands for a key, and for a list or dict whose whole text is compared.
#[derive(Debug)]
enum Needs {
    Unknown,
    /// A term that some tail matches.
    Term,
    /// A term that equals some tail. These are the tails' signatures.
    Literal(Vec<Signature>),
}

#[derive(Debug)]
enum Pattern {
    Glob(Glob),
    Regex(Regex),
}

impl GrainTest {
    pub fn glob(text: &str, delimiter: &str) -> Result<Self, Error> {
        let mut test = Self::new(text, delimiter, |tail| Ok(Pattern::Glob(Glob::new(tail))))?;
        let tails = || test.patterns.iter().map(|(length, _)| &text[text.len() - length..]);
        // A set could match the `[` of a list, and a key that is found by a set's own text does not match it.
        let is_plain = !text.contains('[') && !tails().any(|tail| tail.starts_with(['*', '?', '{']));
        test.needs = if !is_plain || test.may_start_anywhere() {
            Needs::Unknown
        } else if Glob::is_literal(text) {
            Needs::Literal(tails().map(|tail| Signature::of(&tail.to_lowercase())).collect())
        } else {
            Needs::Term
        };
        Ok(test)
    }

    pub fn regex(text: &str, delimiter: &str) -> Result<Self, Error> {
        Self::new(text, delimiter, |tail| Regex::new(tail).map(Pattern::Regex))
    }

    fn new(text: &str, delimiter: &str, compile: fn(&str) -> Result<Pattern, Error>) -> Result<Self, Error> {
        if delimiter.is_empty() {
            return Err(Error::EmptyDelimiter);
        }
        let Some((name, value)) = text.split_once(delimiter) else {
            return Err(Error::GrainWithoutValue { target: quote(text), delimiter: delimiter.to_owned() });
        };
        let mut tails: Vec<&str> = [delimiter, DEFAULT_DELIMITER]
            .into_iter()
            .flat_map(|delimiter| splits(text, delimiter).take(MAX_GRAIN_LEVELS + 1).map(|(_, tail)| tail))
            .collect();
        tails.sort_by_key(|tail| tail.len());
        tails.dedup();
        Error::check_limit(tails.len(), MAX_GRAIN_LEVELS, "delimiters in a grain test")?;
        let name = (name != "*").then(|| name.to_owned());
        tails.extend(name.is_none().then_some(text));

        // A tail may be cut from the middle of a regular expression, as in `os:(?:a|b)`: one must compile.
        let compile = |tail: &str| compile(&tail.to_lowercase());
        let mut patterns: Vec<_> =
            tails.iter().filter_map(|tail| Some((tail.len(), compile(tail).ok()?))).collect();
        if patterns.is_empty() && !tails.contains(&"*") {
            patterns.push((value.len(), compile(value)?));
        }
        Ok(Self {
            text: text.to_owned(),
            delimiter: delimiter.to_owned(),
            name,
            patterns,
            needs: Needs::Unknown,
        })
    }

    /// Tests one grain. A minion matches if any one of its grains does.
    pub fn matches(&self, name: &Value, value: Value) -> Result<bool, Error> {
        let grains = Map::from_iter([(name.clone(), value)]);
        Search { test: self, steps: 0 }.by_path(&grains, &self.text, &self.delimiter)
    }

    /// Whether some cut of the text may leave `*` for a path.
    fn may_start_anywhere(&self) -> bool {
        self.name.is_none() || self.delimiter == "*"
    }

    fn compare(&self, lowercase_text: &str, tail_length: usize) -> Result<bool, Error> {
        let pattern = self.patterns.iter().find(|(length, _)| *length == tail_length);
        pattern.map_or(Ok(false), |(_, pattern)| pattern.matches(lowercase_text))
    }
}

impl Test for GrainTest {
    /// A name that is no string is left to [`Self::matches`].
    fn concerns(&self, name: &Value) -> bool {
        self.name.as_deref().zip(name.as_str()).is_none_or(|(wanted, name)| wanted == name)
    }

    fn may_pass(&self, fact: &Fact) -> bool {
        let Needs::Literal(tails) = &self.needs else { return true };
        tails.iter().any(|&tail| fact.signature.may_hold(tail))
    }

    fn passes(&self, name: &Value, fact: &Fact) -> Result<bool, Error> {
        // No path leads into a string, so only the first cut counts.
        if let Some((name, text)) = name.as_str().zip(packed::as_str(&fact.packed))
            && !self.may_start_anywhere()
        {
            return self
                .compare(&lowercase(text.into()), self.text.len() - name.len() - self.delimiter.len());
        }
        let has_term = || any(fact.terms(), |term| any(&self.patterns, |(_, tail)| tail.matches(&term)));
        Ok((matches!(self.needs, Needs::Unknown) || has_term()?) && self.matches(name, fact.unpack()?)?)
    }
}

impl Pattern {
    fn matches(&self, text: &str) -> Result<bool, Error> {
        match self {
            Self::Glob(glob) => Ok(glob.matches(text)),
            Self::Regex(regex) => regex.matches(text),
        }
    }
}

/// One walk through a grain. Every `text` and `pattern` below is a tail of the test's text.
struct Search<'a> {
    test: &'a GrainTest,
    steps: usize,
}

impl Search<'_> {
    fn by_path(&mut self, map: &Map, text: &str, delimiter: &str) -> Result<bool, Error> {
        any(splits(text, delimiter), |(path, pattern)| {
            if path == "*" {
                return Ok(!map.is_empty() && self.in_map(map, text)?);
            }
            match descend(map, path, delimiter) {
                None => Ok(false),
                Some(Value::Map(inner)) => Ok(!inner.is_empty() && self.in_map(inner, pattern)?),
                Some(Value::List(items)) => any(items, |item| match item {
                    Value::Map(inner) if self.in_map(inner, pattern)? => Ok(true),
                    _ => self.compare(item, pattern),
                }),
                Some(value) => self.compare(value, pattern),
            }
        })
    }

    /// From here on Salt splits at `:`, whatever delimiter the target chose.
    fn in_map(&mut self, map: &Map, pattern: &str) -> Result<bool, Error> {
        self.steps += 1;
        if self.steps > MAX_BACKTRACK_STEPS {
            return Err(Error::Backtracking(quote(&self.test.text)));
        }
        let under_any_key = pattern.strip_prefix("*:");
        let pattern = under_any_key.unwrap_or(pattern);
        if pattern == "*"
            || map.get_str(pattern).is_some()
            || any(map.keys(), |key| self.compare(key, pattern))?
            || self.by_path(map, pattern, DEFAULT_DELIMITER)?
        {
            return Ok(true);
        }
        if under_any_key.is_none() {
            return Ok(false);
        }
        any(map.values(), |value| match value {
            Value::Map(inner) => self.in_map(inner, pattern),
            Value::List(items) => any(items, |item| self.compare(item, pattern)),
            _ => self.compare(value, pattern),
        })
    }

    fn compare(&self, value: &Value, pattern: &str) -> Result<bool, Error> {
        let text = value.as_str().map_or_else(|| value.to_string().into(), Into::into);
        self.test.compare(&lowercase(text), pattern.len())
    }
}

/// Every way to cut `text` in two at a delimiter.
fn splits<'a>(text: &'a str, delimiter: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    text.match_indices(delimiter).map(|(at, found)| (&text[..at], &text[at + found.len()..]))
}

fn descend<'a>(map: &'a Map, path: &str, delimiter: &str) -> Option<&'a Value> {
    let mut keys = path.split(delimiter);
    let first = entry(map, keys.next()?)?;
    keys.try_fold(first, |value, key| match value {
        Value::Map(map) => entry(map, key),
        Value::List(items) => item(items, key),
        _ => None,
    })
}

/// A key such as `80` or `true` also finds the number or boolean that it spells.
fn entry<'a>(map: &'a Map, key: &str) -> Option<&'a Value> {
    map.get_str(key).or_else(|| {
        let has_other_keys = map.keys().any(|key| key.as_str().is_none());
        has_other_keys.then(|| map.get(&yaml::load(key).ok()?))?
    })
}

/// Looks in the dicts of a list first, and only then takes a number as an index.
fn item<'a>(items: &'a [Value], key: &str) -> Option<&'a Value> {
    let mut maps = items.iter().filter_map(Value::as_map);
    let Ok(index) = key.trim().parse::<i64>() else { return maps.find_map(|map| map.get_str(key)) };
    maps.find_map(|map| map.get(&Value::from(index))).or_else(|| {
        let from_start = if index < 0 { index + items.len() as i64 } else { index };
        items.get(usize::try_from(from_start).ok()?)
    })
}

/// `Iterator::any` for a test that can fail.
pub(crate) fn any<T>(
    items: impl IntoIterator<Item = T>,
    mut test: impl FnMut(T) -> Result<bool, Error>,
) -> Result<bool, Error> {
    for item in items {
        if test(item)? {
            return Ok(true);
        }
    }
    Ok(false)
}
