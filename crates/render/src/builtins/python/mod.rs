//! The methods of Python's types.

pub mod containers;
mod fields;
pub mod numbers;
pub mod strings;
