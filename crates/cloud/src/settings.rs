//! Typed access to merged settings. An error names the key, and never quotes its value.

use anyhow::{Result, bail};
use brine_value::{Map, Value};

#[derive(Clone, Default)]
pub struct Settings(pub Map);

impl Settings {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get_str(key).filter(|value| **value != Value::Null)
    }

    /// An empty text counts as unset.
    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let text = self.get(key).map(|value| text_of(key, value)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub fn required(&self, key: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| anyhow::anyhow!("`{key}` is not set"))
    }

    /// A list of texts, or a single one.
    pub fn texts(&self, key: &str) -> Result<Vec<String>> {
        match self.get(key) {
            Some(Value::List(items)) => items.iter().map(|item| text_of(key, item)).collect(),
            _ => Ok(self.text(key)?.into_iter().collect()),
        }
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        match self.get(key) {
            None => Ok(None),
            Some(Value::Bool(flag)) => Ok(Some(*flag)),
            Some(other) => bail!("`{key}` must be True or False, but is a {}", other.type_name()),
        }
    }

    pub fn count(&self, key: &str, most: u64) -> Result<Option<u64>> {
        match self.text(key)?.map(|text| text.parse()) {
            None => Ok(None),
            Some(Ok(count)) if (1..=most).contains(&count) => Ok(Some(count)),
            Some(_) => bail!("`{key}` must be a whole number from 1 to {most}"),
        }
    }

    pub fn dict(&self, key: &str) -> Result<Map> {
        match self.get(key) {
            None => Ok(Map::new()),
            Some(Value::Map(map)) => Ok(map.clone()),
            Some(other) => bail!("`{key}` must hold keys and values, but is a {}", other.type_name()),
        }
    }

    pub fn dicts(&self, key: &str) -> Result<Vec<Self>> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        let dict = |item: &Value| item.as_map().cloned().map(Self);
        let dicts = value.as_list().and_then(|items| items.iter().map(dict).collect());
        dicts.ok_or_else(|| anyhow::anyhow!("`{key}` must be a list whose items hold keys and values"))
    }

    /// Fails if one of these is in use. Each comes with what to do instead.
    pub fn refuse(&self, lacking: &[(&str, &str)]) -> Result<()> {
        match lacking.iter().find(|(key, _)| self.get(key).is_some_and(Value::is_truthy)) {
            Some((key, hint)) => bail!("this release of Brine lacks `{key}`\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

fn text_of(key: &str, value: &Value) -> Result<String> {
    match value {
        Value::Str(text) if text.starts_with("sdb://") => {
            bail!("`{key}` is an sdb:// URI, which this release of Brine lacks\nhint: give the value itself")
        }
        Value::Str(_) | Value::Int(_) => Ok(value.to_string()),
        other => bail!("`{key}` must be text, but is a {}\nhint: put it in quotes", other.type_name()),
    }
}

/// An environment variable that is set, and not empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
