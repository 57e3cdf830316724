//! Jobs that the demo follows, to tell each minion's outcome as it changes.

use std::collections::BTreeMap;

use anyhow::Result;
use brine_proto::local::{Request, Response};
use brine_proto::{Call, Outcome};
use brine_topology::Config;
use brine_value::Map;

use crate::client;

pub struct Watch {
    jid: String,
    /// By minion, what was last told.
    outcomes: BTreeMap<String, String>,
}

impl Watch {
    pub fn new(jid: &str) -> Self {
        Self { jid: jid.to_owned(), outcomes: BTreeMap::new() }
    }

    /// A line for each outcome that has changed since the last call.
    pub fn news(&mut self, master: &Config) -> Result<Vec<String>> {
        let (status, returns) = (self.ask(master, "jobs.status")?, self.ask(master, "jobs.lookup_jid")?);
        let mut lines = Vec::new();
        for (id, outcome) in &status {
            let (id, outcome) = (id.to_string(), outcome.to_string());
            let result = returns.get_str(&id).filter(|_| outcome == "returned");
            let result = result.map(|result| format!(": {result}")).unwrap_or_default();
            if self.outcomes.insert(id.clone(), outcome.clone()).as_ref() != Some(&outcome) {
                lines.push(format!("  {}  {id:8} {outcome}{result}", self.jid));
            }
        }
        Ok(lines)
    }

    /// The minions that have no final outcome yet.
    pub fn awaited(&self, master: &Config) -> Result<Vec<String>> {
        let status = self.ask(master, "jobs.status")?;
        Ok(status.iter().filter(|(_, it)| is_open(&it.to_string())).map(|(id, _)| id.to_string()).collect())
    }

    /// Whether every minion's final outcome has been told.
    pub fn has_ended(&self) -> bool {
        !self.outcomes.values().any(|outcome| is_open(outcome))
    }

    fn ask(&self, master: &Config, runner: &str) -> Result<Map> {
        let call = Call { function: runner.into(), args: vec![self.jid.as_str().into()], kwargs: Map::new() };
        match client::ask(master, &Request::Run(call))? {
            Response::Value { value, .. } => value.as_map().cloned().ok_or_else(client::unexpected),
            _ => Err(client::unexpected()),
        }
    }
}

fn is_open(outcome: &str) -> bool {
    [Outcome::Queued, Outcome::Running, Outcome::Unknown].iter().any(|open| open.name() == outcome)
}
