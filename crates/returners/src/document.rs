//! Returns and events as JSON text, spelled as Python spells it.

use brine_value::{Map, Value, json, map};

use crate::Event;

/// Salt's word for a value that had to be left out.
pub const TRIMMED: &str = "VALUE_TRIMMED";

pub fn text(value: &Value) -> String {
    json::dump(&plain(value), &json::Style::default())
}

pub fn ascii(value: &Value) -> String {
    json::dump(&plain(value), &json::Style { ensure_ascii: true, ..Default::default() })
}

pub fn of_return(fields: &Map) -> String {
    text(&fields.clone().into())
}

pub fn of_event(event: &Event) -> String {
    text(&map! { "data" => event.data.clone(), "tag" => event.tag.as_str() }.into())
}

pub fn field<'a>(fields: &'a Map, name: &str) -> &'a Value {
    fields.get_str(name).unwrap_or(&Value::Null)
}

/// A return without the parts that can be large.
pub fn trimmed(fields: &Map) -> Map {
    let mut fields = fields.clone();
    fields.extend(map! { "return" => TRIMMED, "fun_args" => vec![TRIMMED] });
    fields
}

/// JSON has no bytes, and no number that is not finite.
fn plain(value: &Value) -> Value {
    match value {
        Value::Bytes(bytes) => str::from_utf8(bytes).map_or_else(|_| value.repr().into(), Value::from),
        Value::Float(number) if !number.is_finite() => json::dump(value, &json::Style::default()).into(),
        Value::List(items) => items.iter().map(plain).collect(),
        Value::Map(map) => Value::Map(map.iter().map(|(key, value)| (plain(key), plain(value))).collect()),
        other => other.clone(),
    }
}
