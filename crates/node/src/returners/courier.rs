//! The thread that empties one lane, in order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use brine_modules::ReturnerNews;
use brine_returners::{Refused, Returner};
use brine_value::Value;

use super::shelf::Shelf;
use super::{Delivery, Queue};
use crate::backoff::doubled;
use crate::clock;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const MAX_WAITING_DAYS: u64 = 7;
/// After so many failures of one return, a later one is tried too, to learn whether the fault is the destination's.
const FAILURES_BEFORE_DOUBT: u32 = 7;
/// A return is suspect once it has failed after each of so many later ones that were taken.
const MAX_OVERTAKEN: u32 = 3;
/// It then gets so many more attempts in a row, since a balancer may pass every other request to a broken server.
const LAST_CHANCES: u32 = 3;
const PILLAR_MAX_AGE: Duration = Duration::from_secs(60);
/// A whole fleet may be retrying.
const PILLAR_MAX_AGE_IN_OUTAGE: Duration = Duration::from_secs(600);

pub struct Courier {
    queue: Arc<Queue>,
    shelf: Shelf,
    /// With the count of the settings' changes when it was opened.
    returner: Option<(Box<dyn Returner>, u64)>,
    first: Trials,
}

/// What has been tried since the oldest return became that.
#[derive(Default)]
struct Trials {
    failures: u32,
    failures_behind: usize,
    overtaken: u32,
    last_chances: u32,
}

impl Courier {
    pub fn new(queue: Arc<Queue>, shelf: Shelf) -> Self {
        Self { queue, shelf, returner: None, first: Trials::default() }
    }

    pub fn run(mut self) {
        while self.queue.host().is_some()
            && let Some(number) = self.queue.first_or_close(&self.shelf)
        {
            let changes = self.queue.changes();
            if self.attempt(number, true) {
                self.first = Trials::default();
                continue;
            }
            self.first.failures = self.first.failures.saturating_add(1);
            if self.first.overtaken >= MAX_OVERTAKEN && self.first.last_chances < LAST_CHANCES {
                self.first.last_chances += 1;
            } else if !self.is_overtaken() {
                self.queue.rest(doubled(FIRST_RETRY, self.first.failures - 1, LONGEST_RETRY), changes);
            }
        }
    }

    fn is_overtaken(&mut self) -> bool {
        let later = self.queue.behind_first(&self.shelf, self.first.failures_behind);
        let Some(later) = later.filter(|_| self.first.failures >= FAILURES_BEFORE_DOUBT) else {
            return false;
        };
        let has_left = self.attempt(later, false);
        self.first.failures_behind += usize::from(!has_left);
        has_left
    }

    /// Whether the return has left the queue.
    fn attempt(&mut self, number: u64, is_first: bool) -> bool {
        let delivery = self.shelf.read(number);
        let jid = delivery.as_ref().map_or(Value::Null, Delivery::jid);
        let is_hopeless = is_first
            && delivery.as_ref().is_ok_and(|delivery| {
                let waited = clock::since_epoch().as_secs().saturating_sub(delivery.made_unix_seconds);
                self.first.last_chances == LAST_CHANCES || waited > MAX_WAITING_DAYS * 86_400
            });
        let stored = delivery.and_then(|delivery| {
            let stored = catch_unwind(AssertUnwindSafe(|| self.store(&delivery)));
            stored.unwrap_or_else(|_| Err(anyhow!("a bug in Brine; the node's stderr says where")))
        });
        let Err(error) = stored else {
            self.first.overtaken += u32::from(!is_first);
            // An outage lasts while the oldest fails.
            if is_first && self.queue.set_outage(&self.shelf, None).is_some() {
                self.queue.report(&self.shelf, ReturnerNews::Recovered, jid, "");
            }
            self.queue.finish(&self.shelf, number, Ok(()));
            return true;
        };
        let (reason, is_given_up) = (format!("{error:#}"), is_hopeless || error.is::<Refused>());
        if is_given_up {
            self.queue.report(&self.shelf, ReturnerNews::Dropped, jid, &reason);
            self.queue.finish(&self.shelf, number, Err(reason));
        } else if is_first {
            match self.queue.set_outage(&self.shelf, Some(reason.clone())) {
                None => self.queue.report(&self.shelf, ReturnerNews::Failing, jid, &reason),
                Some(before) if before != reason => {
                    log::warn!("{} still fails: {reason}", self.shelf.returner())
                }
                Some(_) => {}
            }
        }
        is_given_up
    }

    fn store(&mut self, delivery: &Delivery) -> Result<()> {
        let changes = self.queue.changes();
        let mut returner = match self.returner.take() {
            Some((returner, opened_at)) if opened_at == changes => returner,
            _ => {
                let host = self.queue.host().context("the node is stopping")?;
                let max_age = if self.first.failures > 0 { PILLAR_MAX_AGE_IN_OUTAGE } else { PILLAR_MAX_AGE };
                delivery.open(&host, self.queue.pillar(&host, max_age))?
            }
        };
        delivery.store_in(&mut *returner)?;
        self.returner = Some((returner, changes));
        Ok(())
    }
}
