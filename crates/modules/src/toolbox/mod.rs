//! Small functions that templates compute with.

mod hashutil;
mod random;

use brine_value::Value;

use crate::function::{FromValue, Subject};

pub const SUBJECT: Subject = Subject {
    title: "Hashes and random values",
    functions: &[hashutil::FUNCTIONS, random::FUNCTIONS],
    states: &[],
};

/// Bytes, or the UTF-8 of any other scalar but `None`.
struct Data(Vec<u8>);

impl FromValue for Data {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        match value {
            Value::Bytes(bytes) => Ok(Self(bytes)),
            Value::Null => Err("a string"),
            text => String::from_value(text).map(|text| Self(text.into_bytes())),
        }
    }
}
