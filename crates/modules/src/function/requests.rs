//! What a job asks of its node: jobs for other minions, runners and events, in Salt's "lowstate" form.

use std::time::{Duration, Instant};

use brine_value::{Map, Value};

use super::Context;
use crate::error::{Error, Result};
use crate::host::{Replies, Reply};

/// How often a waiting job looks whether it was stopped.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// Dropping it tells the node that nobody is waiting.
pub struct Submission(Box<dyn Replies>);

impl Context<'_> {
    pub fn submit(&self, mut low: Map) -> Result<Submission> {
        low.set("__cause__", self.job.jid.to_string());
        self.host.node().submit(&self.job.user, low).map(Submission).map_err(Error::Execution)
    }

    /// For a request that has one answer.
    pub fn ask(&self, low: Map) -> Result<Value> {
        Ok(self.submit(low)?.next(self, None)?.map(|(value, _)| value).unwrap_or_default())
    }
}

impl Submission {
    /// A value and its retcode. `None` at the end, or at the deadline.
    pub fn next(&mut self, cx: &Context, deadline: Option<Instant>) -> Result<Option<(Value, i32)>> {
        while cx.control.stopped_by().is_none() {
            let left =
                deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            match self.0.next(left.min(STOP_CHECK_INTERVAL)).map_err(Error::Execution)? {
                Reply::Value(value, retcode) => return Ok(Some((value, retcode))),
                Reply::Silence if !left.is_zero() => {}
                Reply::Silence | Reply::End => return Ok(None),
            }
        }
        Err(Error::Execution("the job was stopped".into()))
    }
}
