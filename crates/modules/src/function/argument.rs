//! The types that a parameter may have.

use brine_value::{Map, Value};

use super::{Bound, Signature};
use crate::error::{Error, Result};

/// A type that stands for one or more of a function's parameters.
pub trait Argument: Sized {
    fn declare(name: &'static str, signature: &mut Signature);
    fn take(name: &'static str, bound: &mut Bound) -> Result<Self>;
}

/// A type that is read from one argument.
pub trait FromValue: Sized {
    /// Whether the argument may be left out, and is then `None`.
    const OPTIONAL: bool = false;
    /// Whether it stands only to refuse an argument of Salt's.
    const REFUSED: bool = false;
    /// Whether a null, which a template leaves where it has nothing to say, stands for the parameter's default.
    const NULL_IS_DEFAULT: bool = false;

    /// The error is what was expected, as in "an integer".
    fn from_value(value: Value) -> std::result::Result<Self, &'static str>;
}

/// Python's `*args`.
pub struct Rest<T = Value>(pub Vec<T>);

/// Python's `**kwargs`.
pub struct Keywords(pub Map);

/// Names the argument and not its value, which may be secret.
fn convert<T: FromValue>(name: &str, value: Value) -> Result<T> {
    let name = name.trim_start_matches('_');
    T::from_value(value).map_err(|expected| Error::Invocation(format!("{name} must be {expected}")))
}

impl<T: FromValue> Argument for T {
    fn declare(name: &'static str, signature: &mut Signature) {
        signature.add(name, T::OPTIONAL.then_some(Value::Null), T::REFUSED);
        if T::NULL_IS_DEFAULT {
            signature.null_is_default();
        }
    }

    fn take(name: &'static str, bound: &mut Bound) -> Result<Self> {
        convert(name, bound.take(name))
    }
}

impl<T: FromValue> Argument for Rest<T> {
    fn declare(_: &'static str, signature: &mut Signature) {
        signature.takes_rest = true;
    }

    fn take(_: &'static str, bound: &mut Bound) -> Result<Self> {
        bound.rest.drain(..).map(|value| convert("each argument", value)).collect::<Result<_>>().map(Self)
    }
}

impl Argument for Keywords {
    fn declare(_: &'static str, signature: &mut Signature) {
        signature.takes_keywords = true;
    }

    fn take(_: &'static str, bound: &mut Bound) -> Result<Self> {
        Ok(Self(std::mem::take(&mut bound.keywords)))
    }
}

impl FromValue for Value {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        if value == Value::Null { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

/// Any value, by its truth in Python.
impl FromValue for bool {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(value.is_truthy())
    }
}

/// Any scalar, since the command line makes a number of whatever looks like one.
impl FromValue for String {
    const NULL_IS_DEFAULT: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::Str(text) => Ok(text),
            Value::Bytes(bytes) => Self::from_utf8(bytes).map_err(|_| "UTF-8 text"),
            Value::List(_) | Value::Map(_) => Err("a string; quote it if it was read as YAML"),
            Value::Null => Err("a string, and not null"),
            scalar => Ok(scalar.to_string()),
        }
    }
}

impl FromValue for Map {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        if let Value::Map(map) = value { Ok(map) } else { Err("a dictionary") }
    }
}

/// A list, or a lone value as a list of one.
impl<T: FromValue> FromValue for Vec<T> {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::List(items) => items.into_iter().map(T::from_value).collect(),
            item => Ok(vec![T::from_value(item)?]),
        }
    }
}

/// Python's `int(value)`.
fn integer<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let number = match value {
        Value::Int(number) => *number,
        Value::Bool(flag) => i128::from(*flag),
        Value::Float(number) if number.is_finite() => *number as i128,
        Value::Str(text) => text.trim().parse().ok()?,
        _ => return None,
    };
    number.try_into().ok()
}

impl FromValue for i32 {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        integer(&value).ok_or("a 32-bit integer")
    }
}

impl FromValue for u64 {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        integer(&value).ok_or("an integer, 0 or more")
    }
}

impl FromValue for i64 {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        integer(&value).ok_or("an integer")
    }
}

/// Python's `float(value)`, if it is finite.
impl FromValue for f64 {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let number = match value {
            Value::Int(number) => Some(number as Self),
            Value::Float(number) => Some(number),
            Value::Str(text) => text.trim().parse().ok(),
            _ => None,
        };
        number.filter(|number| number.is_finite()).ok_or("a number")
    }
}
