//! Issuing one job of a copy, and waiting for its end.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_proto::local::{Exec, Progress, Request, Response};
use brine_proto::{Call, NodeId, Outcome, TargetKind, TargetSpec, Work};
use brine_topology::Config;
use brine_value::Map;
use nix::sys::signal::Signal;

use crate::client::{self, Client, Event};
use crate::signals::Signals;

pub struct Issuer<'a> {
    config: &'a Config,
    timeout: Duration,
    signals: Signals,
}

impl<'a> Issuer<'a> {
    pub fn new(config: &'a Config, timeout: Duration) -> Result<Self> {
        Ok(Self { config, timeout, signals: Signals::catch(&[Signal::SIGINT])? })
    }

    /// The outcome on each matched minion.
    ///
    /// All arguments are keywords, as a stock minion would take a path or Base64 with a `=` for one.
    pub fn run(&self, target: TargetSpec, function: &str, kwargs: Map) -> Result<BTreeMap<NodeId, Outcome>> {
        let request = Request::Exec(Box::new(Exec {
            target,
            work: Work::Single(Call { function: function.to_owned(), args: Vec::new(), kwargs }),
            // A queued job would write to the file after we have reported that it did not.
            ttl: Some(Duration::ZERO),
            timeout: self.timeout,
            detach: false,
            subset: None,
            batch: None,
            sudo_user: std::env::var("SUDO_USER").ok(),
        }));
        let mut client = Client::send(self.config, &request)?;
        let minions = match self.next(&mut client, Some(client::ANSWER_TIMEOUT))? {
            Response::Started { minions, .. } => minions,
            Response::NoMatch => return Ok(BTreeMap::new()),
            _ => return Err(client::unexpected()),
        };
        let mut outcomes = BTreeMap::new();
        loop {
            match self.next(&mut client, None)? {
                Response::Progress(news) => {
                    outcomes.extend(news.into_iter().filter_map(|(index, progress)| match progress {
                        Progress::Ended(outcome) => Some((minions.get(index as usize)?.0.clone(), outcome)),
                        Progress::Guest(id, outcome) => Some((id, outcome)),
                        Progress::Released | Progress::Running | Progress::Skipped | Progress::Dissolved => {
                            None
                        }
                    }));
                }
                Response::Done => return Ok(outcomes),
                _ => return Err(client::unexpected()),
            }
        }
    }

    fn next(&self, client: &mut Client, timeout: Option<Duration>) -> Result<Response> {
        match client.next(&self.signals, timeout)? {
            Event::Response(response) => Ok(response),
            Event::Timeout => Err(client::silent()),
            Event::Signal => bail!("interrupted"),
        }
    }
}

/// A target that matches these minions and no other, in the sites of `original`.
pub fn narrow<'a>(original: &TargetSpec, ids: impl Iterator<Item = &'a NodeId>) -> TargetSpec {
    // In a list, the id `a,b` would stand for two other minions.
    let is_special = |c: char| c.is_whitespace() || (c.is_ascii_punctuation() && !matches!(c, '-' | '_'));
    let (odd, plain): (Vec<_>, Vec<_>) =
        ids.map(NodeId::as_str).partition(|id| id.contains(|c| c != '.' && is_special(c)));
    let (kind, expression) = if odd.is_empty() {
        (TargetKind::List, plain.join(","))
    } else {
        let escape = |c: char| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        let patterns = odd.iter().map(|id| format!("E@^{}$", id.chars().map(escape).collect::<String>()));
        let list = (!plain.is_empty()).then(|| format!("L@{}", plain.join(",")));
        (TargetKind::Compound, list.into_iter().chain(patterns).collect::<Vec<_>>().join(" or "))
    };
    TargetSpec { kind, expression, ..original.clone() }
}
