//! What a `git` state has done so far.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report};

#[derive(Default)]
pub struct Progress {
    pub steps: Vec<String>,
    pub changes: Map,
}

impl Progress {
    /// `apply` gives the comment. If it fails, the result still has what it did.
    pub fn plan(
        predicted: Report,
        apply: impl FnOnce(&Context, &mut Self) -> Result<String> + 'static,
    ) -> Plan {
        Plan::change(predicted, |cx| {
            let mut progress = Self::default();
            Ok(match apply(cx, &mut progress) {
                Ok(comment) => Report::done(comment, progress.changes),
                Err(error) => Report::failed(
                    progress.after(error.into_text(), "Changes already made"),
                    progress.changes,
                ),
            })
        })
    }

    pub fn note(&mut self, step: impl Into<String>) {
        self.steps.push(step.into());
    }

    pub fn moved(&mut self, key: &str, old: impl Into<Value>, new: impl Into<Value>) {
        self.changes.set(key, map! { "old" => old.into(), "new" => new.into() });
    }

    pub fn summary(&self) -> String {
        self.steps.join(". ") + if self.steps.len() > 1 { "." } else { "" }
    }

    /// The comment, and then any steps under a heading.
    pub fn after(&self, comment: String, heading: &str) -> String {
        if self.steps.is_empty() { comment } else { format!("{comment}\n\n{heading}: {}", self.summary()) }
    }

    pub fn pending(self) -> Report {
        Report::pending(self.summary(), self.changes)
    }
}

/// Puts words in front of an error.
pub fn prefixed(words: &str) -> impl Fn(Error) -> Error {
    move |error| Error::Execution(format!("{words}{error}"))
}
