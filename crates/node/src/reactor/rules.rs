//! The config's `reactor`: which files each tag leads to.

use anyhow::{Context, Result, bail};
use brine_target::Glob;
use brine_topology::Config;
use brine_value::{Map, Value, text, yaml};

const FORM: &str =
    "`reactor` must be a list of `- 'TAG': [FILE, ...]`, or the path of a file with such a list";

#[derive(Default)]
pub struct Rules(Vec<Rule>);

struct Rule {
    pattern: String,
    glob: Glob,
    files: Vec<String>,
}

impl Rules {
    pub fn read(config: &Config) -> Result<Self> {
        let listed = match config.master_options.get_str("reactor").filter(|_| config.role.is_relay()) {
            Some(Value::Str(path)) => {
                let text = text::decode(&fs_err::read(path)?).map_err(|error| anyhow::anyhow!(error.message));
                text.and_then(|text| Ok(yaml::load(&text)?))
                    .with_context(|| format!("cannot read the reactors in {path}"))?
            }
            other => other.cloned().unwrap_or_default(),
        };
        let mut rules = Vec::new();
        for entry in listed.as_list().or((!listed.is_truthy()).then_some(&[])).context(FORM)? {
            for (pattern, files) in entry.as_map().with_context(|| format!("{FORM}; `{entry}` is not"))? {
                let files = files.one_or_many().iter().filter(|file| file.is_truthy());
                let Some(files) = files.map(|file| file.as_str().map(str::to_owned)).collect() else {
                    bail!("{FORM}; what follows `{pattern}` is not");
                };
                let pattern = pattern.to_string();
                rules.push(Rule { glob: Glob::new(&pattern), pattern, files });
            }
        }
        Ok(Self(rules))
    }

    pub fn cover(&self, tag: &str) -> bool {
        self.0.iter().any(|rule| rule.glob.matches(tag))
    }

    /// False only if no tag that starts so is covered.
    pub fn may_cover(&self, start: &str) -> bool {
        let mut literals = self.0.iter().filter_map(|rule| rule.pattern.split(['*', '?', '[']).next());
        literals.any(|literal| literal.starts_with(start) || start.starts_with(literal))
    }

    /// Each once.
    pub fn files_for(&self, tag: &str) -> Vec<String> {
        let mut files = Vec::new();
        for file in self.0.iter().filter(|rule| rule.glob.matches(tag)).flat_map(|rule| &rule.files) {
            if !files.contains(file) {
                files.push(file.clone());
            }
        }
        files
    }

    pub fn value(&self) -> Value {
        self.0.iter().map(|rule| Map::from_iter([(rule.pattern.as_str(), rule.files.clone())])).collect()
    }
}
