//! The benchmarks, each of which gives one section of the report.

pub mod backlog;
pub mod chaos;
pub mod fleet;
pub mod highstate;
pub mod history;
pub mod memory;
pub mod million;
pub mod nats;
pub mod reactor;
pub mod scale;
pub mod single;
pub mod soak;
pub mod states;
pub mod stock;
pub mod syndics;
pub mod transfer;
pub mod wan;
