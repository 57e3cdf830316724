//! Grains: the facts about a host, detected or set by its owner.

mod detect;
mod file;
pub mod read;
mod states;
pub mod tree;
pub mod write;

pub use detect::detect_grains;

use brine_value::Value;

use crate::function::FromValue;

/// What parts the levels of a grain's name.
pub struct Delimiter(pub String);

impl Default for Delimiter {
    fn default() -> Self {
        Self(":".to_owned())
    }
}

impl FromValue for Delimiter {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        String::from_value(value)
            .ok()
            .filter(|text| !text.is_empty())
            .map(Self)
            .ok_or("one or more characters")
    }
}

pub const SUBJECT: crate::function::Subject = crate::function::Subject {
    title: "Grains",
    functions: &[read::FUNCTIONS, write::FUNCTIONS],
    states: &[states::STATES],
};
