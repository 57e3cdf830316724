//! What a state is. It looks at the host and makes a [`Plan`], so that `test=True` needs no code of its own.

use brine_value::Map;

use super::{Context, Function};
use crate::SUBJECTS;
use crate::error::Result;

/// An entry of the registry of states, made by [`states!`](super::states).
pub type State = Function<Plan>;

/// Salt's result of one state.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// `None`: it would change something.
    pub result: Option<bool>,
    pub comment: String,
    pub changes: Map,
    /// Any further keys, such as `warnings`.
    pub extra: Map,
}

type Apply = Box<dyn FnOnce(&mut Context) -> Result<Report>>;

pub enum Plan {
    /// There is nothing to do, or it cannot be done.
    Settled(Report),
    /// `predicted` is the result under `test=True`. `apply` reports what really changed, even if it fails halfway.
    Change { predicted: Report, apply: Apply },
}

impl Report {
    pub fn done(comment: impl Into<String>, changes: Map) -> Self {
        Self { result: Some(true), comment: comment.into(), changes, extra: Map::new() }
    }

    pub fn failed(comment: impl Into<String>, changes: Map) -> Self {
        Self { result: Some(false), ..Self::done(comment, changes) }
    }

    pub fn pending(comment: impl Into<String>, changes: Map) -> Self {
        Self { result: None, ..Self::done(comment, changes) }
    }
}

impl Plan {
    pub fn unchanged(comment: impl Into<String>) -> Self {
        Self::Settled(Report::done(comment, Map::new()))
    }

    pub fn failed(comment: impl Into<String>) -> Self {
        Self::Settled(Report::failed(comment, Map::new()))
    }

    pub fn change(predicted: Report, apply: impl FnOnce(&mut Context) -> Result<Report> + 'static) -> Self {
        Self::Change { predicted, apply: Box::new(apply) }
    }

    pub fn carry_out(self, cx: &mut Context, is_test: bool) -> Result<Report> {
        match self {
            Self::Change { apply, .. } if !is_test => apply(cx),
            Self::Settled(report) | Self::Change { predicted: report, .. } => Ok(report),
        }
    }
}

impl State {
    pub fn all_states() -> impl Iterator<Item = &'static Self> {
        SUBJECTS.iter().flat_map(|subject| subject.states).copied().flatten()
    }
}
