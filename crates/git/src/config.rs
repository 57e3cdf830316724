//! A remote's entry in the config, whose settings come before the global ones.

use std::time::Duration;

use brine_files::is_relative_path;
use brine_value::{Map, Value};

use crate::Result;
use crate::remote::without_login;

/// What a remote of either kind may set. Those of the last line mean nothing here.
const COMMON: &str = "all_saltenvs base fallback insecure_auth mountpoint name passphrase password privkey \
    proxy refspecs root ssl_verify update_interval user \
    depth pubkey";
const MAX_SECONDS: f64 = 365.0 * 86_400.0;

pub struct Entry<'a> {
    /// The URL, or for pillar `BRANCH URL`. It may hold a password.
    pub id: String,
    pub own: Map,
    pub options: &'a Map,
    /// What the global keys start with.
    pub family: &'static str,
}

impl<'a> Entry<'a> {
    /// `further` are the settings that only this family has.
    pub fn read(given: &Value, options: &'a Map, family: &'static str, further: &str) -> Result<Self> {
        let (id, settings) = match given {
            Value::Str(id) => (id.clone(), &Value::Null),
            Value::Map(map) if map.len() == 1 => (map.keys().map(Value::to_string).collect(), &map[0]),
            _ => {
                return Err(
                    "a remote must be a URL, or a URL with a list of settings indented below it".into()
                );
            }
        };
        let shown = without_login(&id);
        let own =
            flatten(settings).ok_or_else(|| format!("the settings of {shown} must be `- key: value`"))?;
        let known = || COMMON.split_whitespace().chain(further.split_whitespace());
        if let Some(key) = own.keys().find(|key| !known().any(|it| key.as_str() == Some(it))) {
            let mut known: Vec<_> = known().collect();
            known.sort_unstable();
            return Err(format!("{shown} has no setting `{key}`; there are: {}", known.join(", ")));
        }
        Ok(Self { id: id.trim().to_owned(), own, options, family })
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        let global = || self.options.get_str(&format!("{}_{key}", self.family));
        self.own.get_str(key).or_else(global).filter(|value| **value != Value::Null)
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key).and_then(text_of)
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        match self.text(key).map(|text| text.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("true" | "1") => Ok(true),
            Some("false" | "0") => Ok(false),
            Some(_) => Err(format!("`{key}` must be True or False")),
        }
    }

    /// A list, or text with commas.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        self.get(key).filter(|value| value.is_truthy()).map(words)
    }

    pub fn folder(&self, key: &str) -> Result<String> {
        folder(key, self.get(key).unwrap_or(&Value::Null))
    }
}

pub fn text_of(value: &Value) -> Option<String> {
    (*value != Value::Null).then(|| value.to_string()).filter(|text| !text.is_empty())
}

pub fn words(value: &Value) -> Vec<String> {
    match value {
        Value::List(items) => items.iter().map(Value::to_string).collect(),
        other => other.to_string().split(',').map(|word| word.trim().to_owned()).collect(),
    }
}

pub fn seconds(key: &str, value: Option<&Value>, default: u64) -> Result<Duration> {
    let Some(text) = value.and_then(text_of) else { return Ok(Duration::from_secs(default)) };
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds > 0.0);
    let seconds = seconds.ok_or_else(|| format!("`{key}` must be a number of seconds above 0"))?;
    Ok(Duration::from_secs_f64(seconds.min(MAX_SECONDS)))
}

/// A `root` or `mountpoint`, with no slash at either end.
pub fn folder(key: &str, value: &Value) -> Result<String> {
    let text = text_of(value).unwrap_or_default();
    let parts = text.trim_start_matches("salt://").split('/').filter(|part| !matches!(*part, "" | "."));
    let path = parts.collect::<Vec<_>>().join("/");
    match path.is_empty() || is_relative_path(&path) {
        true => Ok(path),
        false => Err(format!("`{key}` must be a folder's path with no `..` in it")),
    }
}

/// Salt writes a dict as a list of dicts.
pub fn flatten(value: &Value) -> Option<Map> {
    match value {
        Value::Null => Some(Map::new()),
        Value::Map(map) => Some(map.clone()),
        Value::List(items) => {
            let maps: Option<Vec<_>> = items.iter().map(|item| item.as_map().cloned()).collect();
            Some(maps?.into_iter().flatten().collect())
        }
        _ => None,
    }
}
