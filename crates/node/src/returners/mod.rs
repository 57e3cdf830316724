//! Takes returns to the built-in returners: from a queue on disk in a node, and directly in `call`.
//!
//! The settings are looked up for each attempt, so mending them also helps the returns that are waiting.

mod courier;
mod queue;
mod shelf;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_modules::Host;
use brine_returners::{Options, Refused, Returner};
use brine_value::{Map, Value, map};
use serde::{Deserialize, Serialize};

pub use self::queue::Queue;
use crate::clock;

/// The pauses between the attempts of a `call` that has no node.
const DIRECT_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// One return for one returner. It is also the record on disk.
#[derive(Clone, Deserialize, Serialize)]
pub struct Delivery {
    pub returner: String,
    fields: Map,
    /// `ret_kwargs`. They may hold a password, so they are no part of what is delivered.
    overrides: Map,
    made_unix_seconds: u64,
}

impl Delivery {
    /// `None` if there is no built-in returner of that name.
    pub fn new(returner: &str, fields: &Map) -> Option<Self> {
        let (returner, mut fields) = (brine_returners::main_name(returner)?.to_owned(), fields.clone());
        let overrides =
            fields.remove_str("ret_kwargs").and_then(|it| it.as_map().cloned()).unwrap_or_default();
        Some(Self { returner, fields, overrides, made_unix_seconds: clock::since_epoch().as_secs() })
    }

    /// Asks a node to queue it.
    pub fn request(&self) -> Map {
        let mut fields = self.fields.clone();
        fields.set("ret_kwargs", self.overrides.clone());
        map! { "client" => "returner", "name" => self.returner.as_str(), "data" => fields }
    }

    /// Tries a few times, with no queue.
    pub fn make_now(&self, host: &Host) -> Result<()> {
        let mut pillar = brine_modules::sound_pillar(host);
        // Salt's messages bear the name of the program.
        pillar.iter_mut().for_each(|it| _ = it.entry("syslog.tag".into()).or_insert("salt-call".into()));
        let mut returner = self.open(host, pillar)?;
        for pause in DIRECT_PAUSES {
            match self.store_in(&mut *returner) {
                Err(error) if !error.is::<Refused>() => std::thread::sleep(pause),
                done => return done,
            }
        }
        self.store_in(&mut *returner)
    }

    fn alternative(&self) -> Option<String> {
        self.fields.get_str("ret_config").map(Value::to_string)
    }

    fn jid(&self) -> Value {
        self.fields.get_str("jid").cloned().unwrap_or_default()
    }

    /// The sources are those of `config.option`.
    fn open(&self, host: &Host, pillar: Result<Map, String>) -> Result<Box<dyn Returner>> {
        let sources = vec![host.options(), Map::clone(&host.grains())];
        let mut options =
            Options { sources, alternative: self.alternative(), overrides: self.overrides.clone() };
        match pillar {
            Ok(pillar) => {
                let of_master = pillar.get_str("master").and_then(Value::as_map).cloned();
                options.sources.extend([pillar].into_iter().chain(of_master));
            }
            // Or the return would go to a default place that nobody has chosen.
            Err(reason) => ensure!(
                brine_returners::has_place(&self.returner, &options),
                "its settings may be in the pillar, which cannot be read: {reason}"
            ),
        }
        brine_returners::open(&self.returner, &options)?.context("this release has no such returner")
    }

    fn store_in(&self, returner: &mut dyn Returner) -> Result<()> {
        returner.store_returns(std::slice::from_ref(&self.fields))
    }
}
