//! What a provider must be able to do.

use std::str::FromStr;

use anyhow::{Result, bail};
use brine_value::{Map, Value};

use crate::config::Provider;
use crate::ec2::Ec2;
use crate::host::Host;
use crate::settings::Settings;

/// One account, at one location.
pub(crate) trait Driver: Send + Sync {
    /// Equal for two drivers that see the same instances.
    fn place(&self) -> String;
    fn instances(&self, filter: Filter) -> Result<Vec<Instance>>;
    fn catalogue(&self, kind: Catalogue) -> Result<Map>;
    /// Judges the host's settings, and sends nothing.
    fn check(&self, host: &Host) -> Result<()>;
    /// What `launch` would ask for, fit to be shown in an event. It changes nothing.
    fn prepare(&self, host: &Host) -> Result<Map>;
    /// Calls with one `attempt` make one instance between them.
    fn launch(&self, host: &Host, request: &Map, user_data: Option<&str>, attempt: &str) -> Result<Instance>;
    /// Waits for the instance to run, and does what a launch cannot. It may be repeated.
    fn complete(&self, host: &Host, id: &str) -> Result<Map>;
    /// Succeeds once the provider has agreed.
    fn act(&self, instance: &Instance, action: Action) -> Result<Value>;
}

pub(crate) fn open(provider: &Provider, settings: &Settings) -> Result<Box<dyn Driver>> {
    match provider.driver.as_str() {
        "ec2" => Ok(Box::new(Ec2::new(settings)?)),
        other => bail!("this release of Brine lacks the driver `{other}`\nhint: it has `ec2`"),
    }
}

pub(crate) fn exists(provider: &Provider) -> bool {
    provider.driver == "ec2"
}

#[derive(Clone, Copy)]
pub(crate) enum Filter<'a> {
    All,
    Name(&'a str),
    Id(&'a str),
}

#[derive(Clone)]
pub(crate) struct Instance {
    pub id: String,
    /// The id, if it has no name.
    pub name: String,
    pub state: State,
    /// Of its launch.
    pub attempt: String,
    /// Known if it was launched to join, or with an id other than its name.
    pub minion_id: Option<String>,
    /// As `-F` shows it.
    pub details: Map,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum State {
    Starting,
    Running,
    Stopping,
    Stopped,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub enum Catalogue {
    Images,
    Locations,
    Sizes,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Action {
    Start,
    Stop,
    Reboot,
    Show,
    Destroy,
    Protect(bool),
}

const ACTIONS: [(&str, Action); 7] = [
    ("start", Action::Start),
    ("stop", Action::Stop),
    ("reboot", Action::Reboot),
    ("show_instance", Action::Show),
    ("destroy", Action::Destroy),
    ("enable_term_protect", Action::Protect(true)),
    ("disable_term_protect", Action::Protect(false)),
];

impl Action {
    pub fn name(self) -> &'static str {
        ACTIONS.iter().find(|(_, action)| *action == self).map_or("", |(name, _)| name)
    }
}

impl FromStr for Action {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = ACTIONS.iter().find(|(name, _)| *name == text).map(|(_, action)| *action);
        found.ok_or_else(|| format!("Brine has only {}", ACTIONS.map(|(name, _)| name).join(", ")))
    }
}
