//! Salt's reading of a function's arguments on the command line.

use crate::{Map, Value, text, yaml};

/// The key that marks a dict among the positional arguments as keyword arguments.
pub const KWARG_MARKER: &str = "__kwarg__";

/// Splits words into positional and keyword arguments. Keywords named in `no_parse` stay strings.
pub fn parse(words: &[String], no_parse: &[String]) -> (Vec<Value>, Map) {
    let mut positional = Vec::new();
    let mut keywords = Map::new();
    let mut marked = Map::new();
    for word in words {
        match split_keyword(word) {
            Some((name, text)) if no_parse.iter().any(|raw| raw == name) => keywords.set(name, text),
            Some((name, text)) => keywords.set(name, yamlify(text)),
            None => match yamlify(word) {
                Value::Map(mut map) => match map.remove_str(KWARG_MARKER) {
                    Some(Value::Bool(true)) => marked.extend(map),
                    _ => positional.push(map.into()),
                },
                Value::Int(number) if looks_like_job_id(number) => positional.push(number.to_string().into()),
                value => positional.push(value),
            },
        }
    }
    // `name=value` beats a marked dict, wherever each stands.
    marked.extend(keywords);
    (positional, marked)
}

fn looks_like_job_id(number: i128) -> bool {
    number.to_string().len() == 20
}

/// Splits `name=value`. Neither `a==b` nor a value of several lines makes a keyword argument.
pub fn split_keyword(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let value = value.strip_suffix('\n').unwrap_or(value);
    let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'));
    (is_name && !value.starts_with('=') && !value.contains('\n')).then_some((name, value))
}

/// Reads one argument as YAML, unless it is more likely meant as text.
pub fn yamlify(word: &str) -> Value {
    interpret(word).unwrap_or_else(|| word.into())
}

fn interpret(word: &str) -> Option<Value> {
    let trimmed = word.trim_matches(text::is_space);
    let is_grouped_digits = word.contains('_') && trimmed.chars().all(|c| c.is_ascii_digit() || c == '_');
    if matches!(trimmed, "" | "---" | "...") || is_grouped_digits || word.contains(['\t', '\r', '\n']) {
        return None;
    }
    if word == "None" {
        return Some(Value::Null);
    }
    let value = yaml::load(word).ok()?;
    let is_meant = match &value {
        // YAML would drop what follows a `#` from a shell command.
        _ if word.contains('#') => !matches!(value, Value::Str(_) | Value::Null),
        Value::Map(_) => word.starts_with('{'),
        Value::List(_) => word.starts_with('['),
        Value::Bytes(_) => false,
        _ => !matches!(word, "|" | "!"),
    };
    is_meant.then_some(value)
}
