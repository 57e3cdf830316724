//! `pkg`: packages. Salt's functions and states are written once, over a [`Manager`] for each family of systems.

mod apt;
pub mod change;
mod constraint;
pub mod installed;
mod inventory;
pub mod query;
pub mod removed;
mod request;
pub mod upgraded;
pub mod watch;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use brine_value::{Map, Value};

use self::inventory::Inventory;
use crate::error::{Error, Result};
use crate::function::{Context, Switch};

/// What a job remembers about packages.
#[derive(Default)]
pub struct Memory {
    inventory: Option<Arc<Inventory>>,
    has_refreshed: bool,
}

/// A package manager. A method that returns a [`Complaint`] may have done part of its work.
trait Manager {
    /// Differs whenever [`Self::read_inventory`] might give something new, and costs far less.
    fn stamp(&self) -> Result<u64>;
    fn read_inventory(&self, cx: &Context) -> Result<Inventory>;
    /// Drops an architecture that goes without saying.
    fn normalize<'a>(&self, cx: &Context, name: &'a str) -> &'a str;
    fn compare(&self, left: &str, right: &str) -> Ordering;
    /// Fetches the repositories' indexes, unless they are younger than `max_age`.
    fn refresh(&self, cx: &Context, max_age: Duration, must_reach_all: bool) -> Result<Map>;
    /// Leaves out the names that no repository knows.
    fn offers(&self, cx: &Context, names: &[&str], repo: Option<&str>) -> Result<BTreeMap<String, Offer>>;
    /// Name → the version that an upgrade would bring.
    fn upgrades(&self, cx: &Context, is_full: bool, repo: Option<&str>) -> Result<BTreeMap<String, String>>;
    fn version_of_file(&self, cx: &Context, path: &Path) -> Result<String>;
    fn install(&self, cx: &Context, items: &[Item], how: &Transaction) -> Result<Complaint>;
    fn upgrade(&self, cx: &Context, is_full: bool, how: &Transaction) -> Result<Complaint>;
    fn remove(&self, cx: &Context, names: &[String], purge: bool) -> Result<Complaint>;
    fn set_held(&self, cx: &Context, name: &str, is_held: bool) -> Result<()>;
}

/// What the package manager said, if it failed.
type Complaint = Option<String>;

/// What the repositories have of one package.
#[derive(Default)]
struct Offer {
    /// The version that would be chosen.
    candidate: Option<String>,
    /// Highest first.
    versions: Vec<String>,
}

/// One thing to install.
enum Item<'a> {
    Named { name: &'a str, version: Option<String> },
    File(&'a Path),
}

/// How to install or upgrade.
#[derive(Clone, Default)]
struct Transaction {
    repo: Option<String>,
    recommends: Option<bool>,
    skip_verify: bool,
    force_yes: bool,
    replace_config: bool,
    only_upgrade: bool,
    reinstall: bool,
    allow_downgrades: bool,
    download_only: bool,
}

fn manager(cx: &Context) -> Result<&'static dyn Manager> {
    match cx.host.grains().get_str("os_family").and_then(Value::as_str) {
        Some("Debian") => Ok(&apt::Apt),
        family => Err(Error::Execution(format!(
            "Brine manages packages only with apt, and this host's os_family is {}",
            family.unwrap_or("unknown")
        ))),
    }
}

/// Read once for a job, and again only after something, such as a `cmd.run`, has changed it.
fn inventory(cx: &mut Context) -> Result<Arc<Inventory>> {
    let manager = manager(cx)?;
    let stamp = manager.stamp()?;
    if let Some(known) = cx.packages.inventory.as_ref().filter(|known| known.stamp == stamp) {
        return Ok(known.clone());
    }
    let fresh = Inventory { stamp, ..manager.read_inventory(cx)? };
    Ok(cx.packages.inventory.insert(Arc::new(fresh)).clone())
}

/// For after a change of ours, which a coarse clock could hide from the stamp.
fn reread_inventory(cx: &mut Context) -> Result<Arc<Inventory>> {
    cx.packages.inventory = None;
    inventory(cx)
}

fn refresh(cx: &mut Context, max_age_seconds: u64, must_reach_all: bool) -> Result<Map> {
    cx.packages.has_refreshed = true;
    manager(cx)?.refresh(cx, Duration::from_secs(max_age_seconds), must_reach_all)
}

/// A state that does not say refreshes if it is the run's first to need the repositories.
fn refresh_if(cx: &mut Context, wanted: Option<Switch>, max_age_seconds: u64) -> Result<()> {
    if wanted.map_or(!cx.packages.has_refreshed, |wanted| wanted.0) {
        refresh(cx, max_age_seconds, false)?;
    }
    Ok(())
}

fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

pub const SUBJECT: crate::function::Subject = crate::function::Subject {
    title: "Packages",
    functions: &[change::FUNCTIONS, query::FUNCTIONS],
    states: &[installed::STATES, removed::STATES, upgraded::STATES, watch::STATES],
};
