//! The benchmarks, each of which gives one section of the report.

pub mod fleet;
pub mod memory;
pub mod single;
