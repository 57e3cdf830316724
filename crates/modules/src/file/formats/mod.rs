//! The serializers other than YAML and JSON. They take no options.

mod ini;
mod toml;

use brine_value::{Map, Value, json, msgpack, text};

use super::outcome::refuse;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Serializer {
    Toml,
    ConfigParser,
    KeyValue,
    Python,
    Msgpack,
}

impl Serializer {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "toml" => Self::Toml,
            "configparser" => Self::ConfigParser,
            "keyvalue" => Self::KeyValue,
            "python" => Self::Python,
            "msgpack" => Self::Msgpack,
            _ => return None,
        })
    }

    /// Text, or for msgpack bytes.
    pub fn write(self, data: &Value) -> Result<Value> {
        Ok(match (self, data) {
            (Self::Msgpack, _) => Value::Bytes(msgpack::pack(data)),
            (Self::Python, _) => python(data)?.into(),
            (Self::Toml, Value::Map(table)) => toml::write(table)?.into(),
            (Self::ConfigParser, Value::Map(sections)) => ini::write(sections)?.into(),
            (Self::KeyValue, Value::Map(pairs)) => write_pairs(pairs)?.into(),
            _ => refuse!("This serializer can only serialize dictionaries, not {}", data.type_name()),
        })
    }

    pub fn read(self, bytes: &[u8]) -> Result<Value> {
        let text = || text::decode(bytes).map_err(failure);
        match self {
            Self::Msgpack => msgpack::unpack(bytes).map_err(failure),
            Self::Python => refuse!("The python serializer cannot read data"),
            Self::Toml => toml::read(&text()?).map(Value::from),
            Self::ConfigParser => ini::read(&text()?).map(Value::from),
            Self::KeyValue => {
                let pairs: Option<Map> = text()?.lines().map(|line| line.split_once('=')).collect();
                pairs.map(Value::from).ok_or_else(|| failure("a line has no '='"))
            }
        }
    }
}

fn failure(reason: impl ToString) -> Error {
    Error::Execution(reason.to_string())
}

/// As in Salt, it passes through JSON, which makes every key a string.
fn python(data: &Value) -> Result<String> {
    let data = json::parse(&json::dump(data, &json::Style::default())).map_err(failure)?;
    let options = brine_output::Options::default();
    Ok(brine_output::render(brine_output::Format::Pprint, &data, &options).trim_end().into())
}

fn write_pairs(pairs: &Map) -> Result<String> {
    let lines: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
    if lines.iter().any(|line| line.contains('\n')) {
        refuse!("The keyvalue serializer cannot write a newline");
    }
    Ok(lines.join("\n"))
}
