//! The sources for `ext_pillar` that Brine has built in.
//!
//! A minion chooses its own id and grains, so they stay text in a command, a URL and a path. An error goes to the
//! minion, so it quotes nothing that a source has given.

mod command;
mod file_tree;
mod git;
mod http_json;

use brine_git::PillarRun;
use brine_value::{Map, Value, json, yaml};

pub use self::git::git_trees;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};
use crate::local::fetches_for_call;
use crate::{Settings, Strategy};

/// Of what one source gives for one minion.
const MAX_BYTES: u64 = 64 << 20;

/// Serves one compile.
pub struct BuiltIn<'a> {
    git: PillarRun<'a>,
    strategy: Strategy,
    /// Of single files, in a source that has given the rest.
    pub errors: Vec<String>,
}

/// An entry's arguments, bound as Python would bind them.
struct Arguments(Map);

impl<'a> BuiltIn<'a> {
    pub fn new(settings: &'a Settings, strategy: Strategy) -> Self {
        Self { git: reader(settings), strategy, errors: Vec::new() }
    }

    /// `None` if there is no such source.
    pub fn call(&mut self, cx: &mut Context, name: &str, given: &Value) -> Option<Result<Map>> {
        Some(match name {
            "cmd_json" => command::run(cx, given).and_then(|text| from_json(&text)),
            "cmd_yaml" => command::run(cx, given).and_then(|text| from_yaml(&text)),
            "file_tree" => file_tree::read(cx, given),
            "git" => self.render_git(cx, given),
            "http_json" => http_json::get(cx, given),
            _ => return None,
        })
    }
}

impl Arguments {
    /// `parameters` are in positional order.
    fn bind(given: &Value, parameters: &str) -> Result<Self> {
        let names: Vec<_> = parameters.split_whitespace().collect();
        let wrong = |what: String| Error::Execution(format!("{what}; it takes: {}", names.join(", ")));
        let positional = match given {
            Value::Map(keywords) => {
                return match keywords.keys().find(|key| !names.iter().any(|it| key.as_str() == Some(it))) {
                    Some(key) => Err(wrong(format!("it has no argument `{key}`"))),
                    None => Ok(Self(keywords.clone())),
                };
            }
            other => other.one_or_many(),
        };
        if positional.len() > names.len() {
            return Err(wrong("it is given too many arguments".into()));
        }
        Ok(Self(names.iter().copied().zip(positional.iter().cloned()).collect()))
    }

    fn get<T: FromValue>(&self, name: &str) -> Result<Option<T>> {
        Option::from_value(self.0.get_str(name).cloned().unwrap_or_default())
            .map_err(|expected| Error::Execution(format!("`{name}` must be {expected}")))
    }

    fn required(&self, name: &str) -> Result<String> {
        let given = self.get::<String>(name)?.filter(|text| !text.is_empty());
        given.ok_or_else(|| Error::Execution(format!("it needs `{name}`")))
    }

    fn flag(&self, name: &str) -> bool {
        self.0.get_str(name).is_some_and(Value::is_truthy)
    }
}

fn reader(settings: &Settings) -> PillarRun<'_> {
    PillarRun::new(&settings.options, &settings.cache_dir, fetches_for_call(settings))
}

/// `saltenv` or `pillarenv`, as the minion has asked for it.
fn asked(cx: &Context, key: &str) -> Option<String> {
    cx.options().get_str(key).filter(|value| value.is_truthy()).map(Value::to_string)
}

fn parse_json(text: &str) -> Result<Value> {
    json::parse(text.trim_start_matches('\u{feff}')).map_err(|error| malformed("JSON", error.line()))
}

fn from_json(text: &str) -> Result<Map> {
    if text.trim().is_empty() { Ok(Map::new()) } else { into_dict(parse_json(text)?) }
}

fn from_yaml(text: &str) -> Result<Map> {
    into_dict(yaml::load(text).map_err(|error| malformed("YAML", error.line))?)
}

fn malformed(format: &str, line: usize) -> Error {
    Error::Execution(format!("what it gave is not valid {format}, at line {line}"))
}

fn into_dict(value: Value) -> Result<Map> {
    match value {
        Value::Map(data) => Ok(data),
        other if other.is_truthy() => {
            Err(Error::Execution(format!("it gave a {}, and not a dict", other.type_name())))
        }
        _ => Ok(Map::new()),
    }
}
