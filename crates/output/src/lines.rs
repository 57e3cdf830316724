//! The outputters meant for `grep` and shell loops.

use brine_value::{Map, Value, text};

use crate::nested::label;
use crate::pprint;

/// Each line of a return, after its minion's id.
pub fn txt(value: &Value) -> String {
    let returns = match value {
        Value::Map(returns) => returns,
        Value::Str(text) => return text.clone(),
        _ => return pprint::render(value, 1),
    };
    let mut output = String::new();
    for (id, value) in returns {
        let id = label(id);
        let mut add_line = |line: &str| output.extend([&id, ": ", line, "\n"]);
        match value {
            Value::Str(text) => text::lines(text).for_each(add_line),
            Value::Bytes(bytes) => {
                byte_lines(bytes).for_each(|line| add_line(&Value::Bytes(line.into()).repr()))
            }
            _ => add_line(&value.repr()),
        }
    }
    output
}

/// Python's `bytes.splitlines()`.
fn byte_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').flat_map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r')
    })
}

/// Each return, or each item of a returned list, on a line without its minion's id.
pub fn values_only(returns: &Map) -> String {
    let values = returns.values().flat_map(Value::one_or_many);
    values.map(label).collect::<Vec<_>>().join("\n")
}
