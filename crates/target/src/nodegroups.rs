use std::collections::BTreeMap;

use brine_value::Value;

use crate::Error;
use crate::compound::OPERATORS;
use crate::error::quote;

/// The `nodegroups` of a master's config, each as the words of a compound target.
///
/// A group is parsed when a target uses it, so a mistake in one leaves the others working.
#[derive(Clone, Debug, Default)]
pub struct Nodegroups(BTreeMap<String, Vec<String>>);

impl Nodegroups {
    /// Reads a dict of groups, or a list of such dicts.
    pub fn from_value(value: &Value) -> Result<Self, Error> {
        let mut groups = BTreeMap::new();
        for part in value.one_or_many() {
            match part {
                Value::Null => {}
                Value::Map(map) => {
                    for (name, definition) in map {
                        let name = name.to_string();
                        let words = read_words(&name, definition)?;
                        groups.insert(name, with_implied_prefix(words));
                    }
                }
                other => {
                    let found = other.type_name();
                    let message = format!("`nodegroups` must map names to targets, but holds a {found}");
                    return Err(Error::MalformedNodegroups(message));
                }
            }
        }
        Ok(Self(groups))
    }

    pub(crate) fn words(&self, name: &str) -> Option<&[String]> {
        self.0.get(name).map(Vec::as_slice)
    }
}

/// An item of a list is one word even if it has spaces, which is the only way to write such a word.
fn read_words(name: &str, definition: &Value) -> Result<Vec<String>, Error> {
    let word = |value: &Value| match value {
        Value::Map(_) | Value::List(_) => Err(Error::MalformedNodegroups(format!(
            "nodegroup {} must be a string or a list of words, but holds a {}",
            quote(name),
            value.type_name()
        ))),
        scalar => Ok(scalar.to_string()),
    };
    match definition {
        Value::Null => Ok(Vec::new()),
        Value::List(items) => items.iter().map(word).collect(),
        other => Ok(word(other)?.split_whitespace().map(str::to_owned).collect()),
    }
}

/// Salt takes a group with no operator, prefix or `*` for a list of ids or, by its look, a regular expression.
fn with_implied_prefix(words: Vec<String>) -> Vec<String> {
    let is_compound = |word: &String| {
        OPERATORS.contains(&word.as_str())
            || word.contains('*')
            || matches!(word.as_bytes(), [b'A'..=b'Z', b'@', ..] | [b'G' | b'P' | b'I' | b'J', _, b'@', ..])
    };
    if words.is_empty() || words.iter().any(is_compound) {
        return words;
    }
    let joined = words.join(",");
    let prefix = if joined.contains(['(', ')', '[', ']', '{', '}', '\\', '?']) { 'E' } else { 'L' };
    vec![format!("{prefix}@{joined}")]
}
