//! How a server's refusal reaches the caller.

use brine_value::Map;

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report};

/// Salt's words for one change.
pub struct Change {
    pub predicted: String,
    pub done: String,
    /// The server's reason is added to it.
    pub failed: String,
    pub changes: Map,
}

impl Change {
    /// For work that the server does either whole or not at all.
    pub fn by(self, work: impl FnOnce(&Context) -> Result<()> + 'static) -> Plan {
        Plan::change(Report::pending(self.predicted, Map::new()), move |cx| {
            Ok(match work(cx) {
                Ok(()) => Report::done(self.done, self.changes),
                Err(error) => failure(&self.failed, error, Map::new()),
            })
        })
    }
}

pub fn failure(summary: &str, reason: Error, changes: Map) -> Report {
    Report::failed(format!("{summary} ({reason})"), changes)
}

/// As in Salt, a function answers a refusal with something empty or false, since templates ask before the
/// server is set up. The job fails, and the log says why.
pub fn or_empty<T: Default>(cx: &mut Context, work: impl FnOnce(&Context) -> Result<T>) -> Result<T> {
    match work(cx) {
        Err(Error::Execution(reason)) => {
            log::error!("{reason}");
            cx.retcode = 1;
            Ok(T::default())
        }
        other => other,
    }
}

/// Says whether the server did it.
pub fn succeeds(cx: &mut Context, work: impl FnOnce(&Context) -> Result<()>) -> Result<bool> {
    or_empty(cx, |cx| work(cx).map(|()| true))
}
