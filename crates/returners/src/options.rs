//! Where a returner's settings come from.

use brine_value::{Map, Value};

#[derive(Clone, Default, PartialEq)]
pub struct Options {
    /// The first that has a setting wins. The node's config leads.
    pub sources: Vec<Map>,
    /// `--return-config`: the prefix of other settings, which win over the plain ones.
    pub alternative: Option<String>,
    /// `--return-kwargs`, which win over all.
    pub overrides: Map,
}

impl Options {
    pub fn of(config: &Map) -> Self {
        Self { sources: vec![config.clone()], ..Self::default() }
    }

    /// `SECTION.NAME`, or `NAME` in the dict `SECTION`. An empty value counts as not given.
    pub fn get(&self, section: &str, name: &str) -> Option<&Value> {
        let is_given = |value: &&Value| !matches!(value, Value::Null) && value.as_str() != Some("");
        let under = |section: &str| {
            self.sources.iter().find_map(|source| {
                let nested = source.get_str(section).and_then(|dict| dict.as_map()?.get_str(name));
                nested.filter(is_given).or(source.get_str(&format!("{section}.{name}")).filter(is_given))
            })
        };
        let alternative = || under(&format!("{}.{section}", self.alternative.as_ref()?));
        self.overrides.get_str(name).filter(is_given).or_else(alternative).or_else(|| under(section))
    }

    /// A key of the node's own, which neither grains nor pillar can set.
    pub fn in_config(&self, key: &str) -> Option<&Value> {
        self.sources.first()?.get_str(key).filter(|value| **value != Value::Null)
    }

    pub fn text(&self, section: &str, name: &str) -> Option<String> {
        self.get(section, name).map(Value::to_string)
    }

    pub fn parsed<T: std::str::FromStr>(&self, section: &str, name: &str) -> anyhow::Result<Option<T>> {
        let wrong = |text| anyhow::anyhow!("`{section}.{name}` cannot be {text:?}");
        self.text(section, name).map(|text| text.parse().map_err(|_| wrong(text))).transpose()
    }
}
