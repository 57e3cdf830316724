//! Parameters that turn something on or off, where Python's own idea of truth will not do.

use brine_value::Value;

use super::FromValue;

/// Salt's `is_true`: of the texts, only `true` in any case and a positive number are true.
#[derive(Clone, Copy)]
pub struct Switch(pub bool);

/// An argument that Salt honours and we do not. Any true value is an error, since ignoring it would mislead.
pub struct Unsupported;

impl FromValue for Switch {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        Ok(Self(match &value {
            Value::Str(text) => text.parse::<f64>().map_or(text.eq_ignore_ascii_case("true"), |it| it > 0.0),
            other => other.is_truthy(),
        }))
    }
}

impl FromValue for Unsupported {
    const OPTIONAL: bool = true;
    const REFUSED: bool = true;

    fn from_value(value: Value) -> Result<Self, &'static str> {
        if value.is_truthy() { Err("left out: Brine does not support it") } else { Ok(Self) }
    }
}
