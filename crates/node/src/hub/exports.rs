//! The hub's side of `master_job_cache` and `event_return`.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use brine_proto::event::Event;
use brine_store::{Cache, Change, ExportChange, JOBS_QUEUE};

use super::Hub;
use crate::export::{Courier, Pace, Plan, Tags};

#[derive(Default)]
pub(super) struct Exporting {
    /// By queue.
    couriers: BTreeMap<String, Courier>,
    tags: Tags,
    pace: Pace,
}

impl Exporting {
    pub fn lags(&self) -> Vec<(String, Duration)> {
        self.couriers.iter().map(|(queue, courier)| (queue.clone(), courier.lag())).collect()
    }

    pub fn takes_events(&self) -> bool {
        self.event_queues().next().is_some()
    }

    pub fn takes_event(&self, tag: &str) -> bool {
        self.takes_events() && self.tags.admit(tag)
    }

    pub fn queue_events(&self, events: &[Event]) -> impl Iterator<Item = Change> {
        let queues = self.event_queues().filter(|_| !events.is_empty());
        queues.map(|queue| Change::Export(ExportChange::Events(queue.clone(), events.to_vec())))
    }

    /// Call it as the changes go to the store, which a courier can read only after them.
    pub fn announce(&self, changes: &[Change]) {
        let mut has_jobs = false;
        for change in changes {
            match change {
                Change::Issued(_, targets) => self.pace.expect(targets.len()),
                Change::Outcomes(_, outcomes) => self.pace.receive(outcomes.len()),
                Change::FromBelow(..) | Change::Guest(..) | Change::MinionsOwn(..) => {}
                Change::Export(ExportChange::Events(queue, _)) => {
                    self.wake(queue);
                    continue;
                }
                _ => continue,
            }
            has_jobs = true;
        }
        if has_jobs {
            self.wake(JOBS_QUEUE);
        }
    }

    fn wake(&self, queue: &str) {
        self.couriers.get(queue).inspect(|courier| courier.wake());
    }

    fn event_queues(&self) -> impl Iterator<Item = &String> {
        self.couriers.keys().filter(|queue| *queue != JOBS_QUEUE)
    }
}

impl Hub {
    pub(super) fn configure_exports(&mut self) -> Result<()> {
        let Plan { destinations, tags } = Plan::read(self.config())?;
        self.commit_export(ExportChange::Queues(destinations.keys().cloned().collect()), drop);
        self.exporting.tags = tags;
        self.exporting.couriers.retain(|queue, _| destinations.contains_key(queue));
        for (queue, destination) in destinations {
            if let Some(courier) = self.exporting.couriers.get(&queue) {
                courier.redirect(destination);
            } else {
                let (relay, hub) = (self.config().id.clone(), self.handle.clone());
                let courier =
                    Courier::start(queue.clone(), relay, hub, destination, self.exporting.pace.clone())?;
                self.exporting.couriers.insert(queue, courier);
            }
        }
        Ok(())
    }

    pub fn commit_export(
        &mut self,
        change: ExportChange,
        then: impl FnOnce(Result<(), String>) + Send + 'static,
    ) {
        self.commit(vec![Change::Export(change)], |_, synced| then(synced));
    }

    /// Unlike [`super::HubHandle::read`], it hurries no commit.
    pub fn read_store(&self, read: impl FnOnce(&Cache) + Send + 'static) {
        self.store.read(read);
    }
}
