//! Runs a minion's beacons, each on a thread of its own, so that one which hangs holds up no other.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use brine_modules::{Beacon, Host};
use brine_value::{Map, Value, map};

use crate::lowstate::submit_to_agent;
use crate::minion::AgentHandle;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// By name, with its config. A thread ends when its sender is dropped.
#[derive(Default)]
pub struct Beacons(BTreeMap<String, (Value, Sender<Infallible>)>);

impl Beacons {
    /// A beacon whose config has not changed goes on, with what it remembers.
    pub fn update(&mut self, mut wanted: Map, host: &Arc<Host>, agent: &AgentHandle) {
        let are_enabled = wanted.remove_str("enabled").is_none_or(|it| it.is_truthy());
        wanted.retain(|_, config| are_enabled && Beacon::is_enabled(config));
        self.0.retain(|name, (config, _)| wanted.get_str(name) == Some(config));
        for (name, config) in wanted.into_iter().map(|(name, config)| (name.to_string(), config)) {
            if self.0.contains_key(&name) {
                continue;
            }
            let ((stop, stopped), host, agent) = (mpsc::channel(), host.clone(), agent.clone());
            self.0.insert(name.clone(), (config.clone(), stop));
            let work = move || {
                if let Some(beacon) = prepare(&name, &config, &host, &stopped) {
                    watch(&name, beacon, &host, &agent, &stopped);
                }
            };
            if let Err(error) = std::thread::Builder::new().name("beacon".into()).spawn(work) {
                log::error!("a beacon is not started: no thread can be made ({error})");
            }
        }
    }
}

/// Keeps trying, since a user's module may have yet to be synced.
fn prepare(name: &str, config: &Value, host: &Host, stopped: &Receiver<Infallible>) -> Option<Beacon> {
    let mut wait = FIRST_RETRY;
    loop {
        match Beacon::new(host, name, config) {
            Ok(beacon) => return Some(beacon),
            Err(reason) if wait == FIRST_RETRY => log::error!("the beacon {name} is not started: {reason}"),
            Err(_) => {}
        }
        lasts(wait, stopped).then_some(())?;
        wait = LONGEST_RETRY.min(wait * 2);
    }
}

/// Sleeps. False if the beacon is stopped first.
fn lasts(wait: Duration, stopped: &Receiver<Infallible>) -> bool {
    matches!(stopped.recv_timeout(wait), Err(RecvTimeoutError::Timeout))
}

fn watch(name: &str, mut beacon: Beacon, host: &Host, agent: &AgentHandle, stopped: &Receiver<Infallible>) {
    let send = |(tag, data): (String, Map)| {
        submit_to_agent(agent, map! { "client" => "send", "tag" => tag, "data" => data }).err()
    };
    let mut last_failure = None;
    loop {
        let failure = beacon
            .poll(host)
            .map_or_else(Some, |events| events.into_iter().filter_map(send).reduce(|first, _| first));
        if let Some(reason) = failure.as_ref().filter(|_| failure != last_failure) {
            log::error!("the beacon {name}: {reason}");
        }
        let is_done = beacon.runs_once && failure.is_none();
        if is_done || !lasts(beacon.interval, stopped) {
            return;
        }
        last_failure = failure;
    }
}
