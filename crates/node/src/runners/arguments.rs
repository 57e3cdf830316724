//! A runner's arguments, bound to its parameters as Python would bind them.

use std::collections::BTreeMap;
use std::time::Duration;

use brine_proto::{Call, JobId};
use brine_value::{Map, Value};

use super::Runner;

/// The call itself is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// Among a runner's parameters, these take the surplus arguments. They come last.
pub const REST: &str = "*args";
pub const KEYWORDS: &str = "**kwargs";

/// An argument that is `None` counts as not given.
pub struct Arguments(BTreeMap<&'static str, Value>);

impl Arguments {
    pub fn bind(runner: &Runner, mut call: Call) -> Result<Self, Misuse> {
        let parameters = &runner.parameters[..runner.parameters.partition_point(|it| !it.starts_with('*'))];
        let (mut rest, mut others) = (Vec::new(), Map::new());
        if runner.parameters.contains(&REST) {
            rest = call.args.split_off(parameters.len().min(call.args.len()));
        }
        if call.args.len() > parameters.len() {
            return Err(Misuse(format!("it takes at most {} arguments", parameters.len())));
        }
        let mut bound: BTreeMap<_, _> = parameters.iter().copied().zip(call.args).collect();
        for (keyword, value) in call.kwargs {
            let Some(name) = parameters.iter().find(|name| keyword.as_str() == Some(name)) else {
                if runner.parameters.contains(&KEYWORDS) {
                    others.set(keyword, value);
                    continue;
                }
                return Err(Misuse(format!(
                    "it has no argument `{keyword}`; it takes: {}",
                    parameters.join(", ")
                )));
            };
            if bound.insert(name, value).is_some() {
                return Err(Misuse(format!("`{name}` is given twice")));
            }
        }
        bound.retain(|_, value| *value != Value::Null);
        bound.extend([(REST, rest.into()), (KEYWORDS, others.into())]);
        Ok(Self(bound))
    }

    pub fn rest(&self) -> Vec<Value> {
        self.value(REST).and_then(Value::as_list).unwrap_or_default().to_vec()
    }

    pub fn keywords(&self) -> Map {
        self.value(KEYWORDS).and_then(Value::as_map).cloned().unwrap_or_default()
    }

    /// Those that are given for named parameters.
    pub fn by_name(&self) -> Map {
        self.0
            .iter()
            .filter(|(name, _)| !name.starts_with('*'))
            .map(|(name, value)| (*name, value.clone()))
            .collect()
    }

    pub fn value(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.value(name).map(Value::to_string)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.value(name).map_or(default, Value::is_truthy)
    }

    /// A list, or text with commas.
    pub fn list(&self, name: &str) -> Option<Vec<String>> {
        Some(match self.value(name)? {
            Value::List(items) => items.iter().map(Value::to_string).collect(),
            other => other.to_string().split(',').map(|item| item.trim().to_owned()).collect(),
        })
    }

    pub fn seconds(&self, name: &str) -> Result<Option<Duration>, Misuse> {
        let parse = |text: String| {
            let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            seconds.ok_or_else(|| Misuse(format!("`{name}` must be a number of seconds, not {text}")))
        };
        self.text(name).map(parse).transpose()
    }

    pub fn jid(&self) -> Result<JobId, Misuse> {
        let text = self.text("jid").ok_or_else(|| Misuse("give a job id".into()))?;
        text.parse().map_err(|error: brine_proto::InvalidName| Misuse(error.to_string()))
    }

    /// Refuses arguments that Salt honours and we do not.
    pub fn unsupported(&self, names: &[&str]) -> Result<(), Misuse> {
        match names.iter().find(|name| self.flag(name, false)) {
            Some(name) => Err(Misuse(format!("`{name}` is not supported by this release"))),
            None => Ok(()),
        }
    }
}
