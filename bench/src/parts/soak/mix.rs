//! The soak's kinds of job: whom each is for, and what its right answer is.

use fastrand::Rng;
use serde_json::Value;

use super::SITES;
use crate::tree::domain;

pub const KINDS: [Kind; 10] = [
    Kind::PingAll,
    Kind::OneId,
    Kind::Grains,
    Kind::Command,
    Kind::PingSite,
    Kind::State,
    Kind::Batch,
    Kind::Event,
    Kind::PingByGrain,
    Kind::Async,
];

/// By path in the master's folder.
pub const FILES: [(&str, &str); 3] = [
    ("srv/pillar/top.sls", "base: {'*': [soak]}\n"),
    ("srv/pillar/soak.sls", "owner: {{ grains['id'] }}\n"),
    (
        "srv/salt/soak.sls",
        "soak:\n  test.succeed_without_changes:\n    - name: {{ pillar['owner'] }}/{{ pillar['token'] }}\n",
    ),
];
pub const EVENT_PREFIX: &str = "soak/";
const FEW: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    PingAll,
    PingSite,
    PingByGrain,
    OneId,
    Grains,
    State,
    Command,
    Batch,
    Event,
    Async,
}

pub struct Order {
    pub kind: Kind,
    /// Differs from job to job, so that one's answer cannot pass for another's.
    pub token: String,
    audience: Audience,
}

enum Audience {
    All,
    Site(usize),
    /// The start of the id, and of the grain `host`.
    Role(&'static str),
    List(Vec<String>),
}

impl Order {
    /// Lists are drawn from `present`.
    pub fn new(serial: usize, present: Vec<&String>, random: &mut Rng) -> Self {
        let kind = KINDS[serial % KINDS.len()];
        let mut list =
            |count| Audience::List(random.choose_multiple(present.iter().copied().cloned(), count));
        let audience = match kind {
            Kind::PingAll => Audience::All,
            Kind::PingSite => Audience::Site(serial / KINDS.len() % SITES),
            Kind::PingByGrain => Audience::Role("web-prod-"),
            Kind::Grains => Audience::Role("db-prod-"),
            Kind::Batch => Audience::Role("api-prod-"),
            Kind::Async => Audience::Role("cache-prod-"),
            Kind::OneId => list(1),
            Kind::State | Kind::Command | Kind::Event => list(FEW),
        };
        Self { kind, token: format!("job-{serial}"), audience }
    }

    /// What follows `brine exec`.
    pub fn arguments(&self) -> Vec<String> {
        let target = match &self.audience {
            Audience::All => vec!["*".into()],
            Audience::Site(site) => vec![format!("--site=dc{}", site + 1), "*".into()],
            Audience::Role(role) if self.kind == Kind::PingByGrain => {
                vec!["-G".into(), format!("host:{role}*")]
            }
            Audience::Role(role) => vec![format!("{role}*")],
            Audience::List(ids) if ids.len() == 1 => ids.clone(),
            Audience::List(ids) => vec!["-L".into(), ids.join(",")],
        };
        let token = self.token.as_str();
        let call: &[&str] = match self.kind {
            Kind::PingAll | Kind::PingSite | Kind::PingByGrain => &["test.ping"],
            Kind::OneId => &["test.echo", token],
            Kind::Grains => &["grains.items"],
            Kind::State => &["state.apply", "soak", &format!("pillar={{token: {token}}}")],
            Kind::Command => &["cmd.run", &format!("echo {token}"), "shell=/bin/sh"],
            Kind::Batch => &["test.echo", token, "-b", "25%"],
            Kind::Event => &["event.send", &format!("{EVENT_PREFIX}{token}")],
            Kind::Async => &["test.echo", token, "--async"],
        };
        target.into_iter().chain(call.iter().map(ToString::to_string)).collect()
    }

    pub fn is_for(&self, id: &str) -> bool {
        match &self.audience {
            Audience::All => true,
            Audience::Site(site) => id.ends_with(&domain(*site)),
            Audience::Role(role) => id.starts_with(role),
            Audience::List(ids) => ids.iter().any(|listed| listed == id),
        }
    }

    pub fn is_right(&self, id: &str, answer: &Value) -> bool {
        match self.kind {
            Kind::PingAll | Kind::PingSite | Kind::PingByGrain | Kind::Event => answer == true,
            Kind::OneId | Kind::Command | Kind::Batch | Kind::Async => *answer == *self.token,
            Kind::Grains => answer["id"] == id && answer["fqdn"] == id,
            Kind::State => {
                let key = format!("test_|-soak_|-{id}/{}_|-succeed_without_changes", self.token);
                answer[key]["result"] == true
            }
        }
    }
}
