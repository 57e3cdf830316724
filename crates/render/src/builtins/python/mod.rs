//! The methods of Python's types.

pub mod containers;
mod fields;
pub mod strings;
