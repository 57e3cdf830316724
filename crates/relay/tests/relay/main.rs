//! The relay core's promises: in whole trees under seeded faults, and rule by rule.

mod bounds;
mod custody;
mod minion;
mod rollout;
mod simulation;
mod support;
mod violations;
