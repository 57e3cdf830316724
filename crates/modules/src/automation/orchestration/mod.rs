//! The `salt` states, which are the steps of an orchestration, and the functions behind them.

pub mod minions;
pub mod relay;
pub mod waiting;
