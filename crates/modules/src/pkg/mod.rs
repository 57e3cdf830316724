//! `pkg`: packages. Salt's functions and states are written once, over a [`Manager`] for each family of systems.

mod alternatives;
mod apt;
mod change;
mod constraint;
mod debconf;
mod dnf;
mod hold;
mod inspect;
mod installed;
mod inventory;
mod options;
mod query;
mod removed;
mod repo;
mod request;
mod upgraded;
mod watch;

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brine_value::{Map, Value, map};

use self::inventory::{Inventory, Versions};
use self::options::{Scope, Transaction};
use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl, Switch};
use crate::process::Tool;

/// What a job remembers about packages.
#[derive(Default)]
pub struct Memory {
    inventory: Option<Arc<Inventory>>,
    /// The stamp that the repositories' definitions had at the last refresh.
    refreshed: Option<u64>,
    rpm_database: OnceCell<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Apt,
    Dnf,
}

/// A package manager. A method that changes packages and fails may have done part of its work.
trait Manager {
    /// Differs whenever [`Self::read_inventory`] might give something new, and costs far less.
    fn stamp(&self, cx: &Context) -> Result<u64>;
    fn read_inventory(&self, cx: &Context) -> Result<Inventory>;
    /// Drops an architecture that goes without saying.
    fn normalize<'a>(&self, cx: &Context, name: &'a str) -> &'a str;
    fn compare(&self, left: &str, right: &str) -> Ordering;
    /// Has the repositories' indexes fetched anew, now or when they are next needed.
    fn refresh(&self, cx: &Context, scope: &Scope) -> Result<()>;
    /// The version that would be chosen, for each name that has one.
    fn candidates(&self, cx: &Context, names: &[&str], scope: &Scope) -> Result<Versions>;
    /// The versions that could be chosen, highest first.
    fn offers(&self, cx: &Context, names: &[&str], scope: &Scope) -> Result<BTreeMap<String, Vec<String>>>;
    /// The versions that an upgrade would bring.
    fn upgrades(&self, cx: &Context, how: &Transaction) -> Result<Versions>;
    fn version_of_file(&self, cx: &Context, path: &Path) -> Result<String>;
    fn install(&self, cx: &Context, items: &[Item], how: &Transaction) -> Result<()>;
    /// Of all packages, if there are no `names`.
    fn upgrade(&self, cx: &Context, names: &[String], how: &Transaction) -> Result<()>;
    fn remove(&self, cx: &Context, targets: &[Removal], purge: bool, how: &Transaction) -> Result<()>;
    /// Those of `names` that are held.
    fn held(&self, cx: &mut Context, names: &[&str]) -> Result<BTreeSet<String>>;
    fn set_held(&self, cx: &Context, names: &[&str], is_held: bool) -> Result<()>;
}

/// One thing to install.
struct Item<'a> {
    name: &'a str,
    version: Option<String>,
    file: Option<PathBuf>,
    step: Step,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Install,
    Downgrade,
    Reinstall,
}

struct Removal {
    name: String,
    /// Where several are installed side by side, as kernels are. `None` stands for all.
    version: Option<String>,
}

fn family(cx: &Context) -> Result<Family> {
    match cx.host.grains().get_str("os_family").and_then(Value::as_str) {
        Some("Debian") => Ok(Family::Apt),
        Some("RedHat") => Ok(Family::Dnf),
        family => Err(Error::Execution(format!(
            "Brine manages packages only with apt, dnf and yum, and this host's os_family is {}",
            family.unwrap_or("unknown")
        ))),
    }
}

/// `feature` is what the error names.
fn require(cx: &Context, needed: Family, feature: &str) -> Result<()> {
    let program = if needed == Family::Apt { "apt" } else { "dnf or yum" };
    let is_met = family(cx)? == needed;
    is_met
        .then_some(())
        .ok_or_else(|| Error::Execution(format!("{feature} is available only with {program}")))
}

fn manager(cx: &Context) -> Result<&'static dyn Manager> {
    Ok(match family(cx)? {
        Family::Apt => &apt::Apt,
        Family::Dnf => &dnf::Dnf,
    })
}

fn grain(cx: &Context, name: &str) -> String {
    cx.host.grains().get_str(name).map(Value::to_string).unwrap_or_default()
}

/// Read once for a job, and again only after something, such as a `cmd.run`, has changed it.
fn inventory(cx: &mut Context) -> Result<Arc<Inventory>> {
    let manager = manager(cx)?;
    let stamp = manager.stamp(cx)?;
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

/// Differs once one of the files is written, made or removed.
fn stamp_of(files: impl IntoIterator<Item = PathBuf>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for file in files.into_iter().filter_map(|path| path.metadata().ok()).filter(|file| file.size() > 0) {
        (file.ino(), file.size(), file.mtime(), file.mtime_nsec()).hash(&mut hasher);
    }
    hasher.finish()
}

/// A state that does not say refreshes unless the run has done so since the repositories last changed.
fn refresh_if(cx: &mut Context, wanted: Option<Switch>, scope: &Scope) -> Result<()> {
    let stamp = || Some(repo::stamp(cx).unwrap_or_default());
    if !cx.settings.is_rehearsal && wanted.map_or_else(|| cx.packages.refreshed != stamp(), |wanted| wanted.0)
    {
        // Also if it fails, so that one broken repository does not fail every state.
        cx.packages.refreshed = stamp();
        manager(cx)?.refresh(cx, scope)?;
    }
    Ok(())
}

/// Where a `salt://`, HTTP or local file can be read, if there is one.
fn fetch(cx: &mut Context, source: &str, saltenv: Option<&str>, verify_ssl: bool) -> Result<Option<PathBuf>> {
    let local = source.strip_prefix("file://").unwrap_or(source);
    if let Some(url) = SaltUrl::parse(source, &saltenv.map_or_else(|| cx.saltenv(), str::to_owned)) {
        cx.fetch(&url)
    } else if local.starts_with('/') {
        Ok(Some(PathBuf::from(local)).filter(|path| path.is_file()))
    } else if source.contains("://") {
        let cached = cx.call("cp.cache_file", &[source.into()], &map! { "verify_ssl" => verify_ssl })?;
        Ok(cached.as_str().filter(|path| !path.is_empty()).map(PathBuf::from))
    } else {
        Err(Error::Invocation(format!("Path {source} is either not absolute or an invalid protocol")))
    }
}

/// Readies a command that changes packages. In a scope of its own, it survives one that restarts the minion's unit.
fn transaction(cx: &Context, mut tool: Tool, how: &Transaction) -> Result<Tool> {
    tool = how.env.iter().fold(tool, |tool, (name, value)| tool.env(name, value));
    if let Some(timeout) = how.timeout {
        tool = tool.timeout(timeout);
    }
    let wants_scope = cx.settings.options.get_str("systemd.scope").is_none_or(Value::is_truthy);
    if wants_scope && crate::service::is_systemd_running() {
        tool = tool.under(Tool::find("systemd-run")?.args(["--quiet", "--scope"]));
    }
    Ok(tool)
}

/// Package managers know a package file by its extension, which one in the cache lacks.
fn with_extension(file: &Path, extension: &str, folder: &Path, number: usize) -> Result<String> {
    let copy = folder.join(format!("{number}.{extension}"));
    fs_err::copy(file, &copy)?;
    Ok(copy.to_string_lossy().into_owned())
}

fn list<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    names.into_iter().map(|name| name.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

fn strings<S: AsRef<str>>(items: &[S]) -> Vec<&str> {
    items.iter().map(AsRef::as_ref).collect()
}

/// The function's return: its one answer, or if there are several, a dictionary of them.
fn one_or_all(mut answers: Map) -> Value {
    if answers.len() > 1 { answers.into() } else { answers.pop().map_or("".into(), |(_, answer)| answer) }
}

pub const SUBJECT: crate::function::Subject = crate::function::Subject {
    title: "Packages",
    functions: &[
        alternatives::FUNCTIONS,
        apt::selections::FUNCTIONS,
        change::FUNCTIONS,
        debconf::FUNCTIONS,
        dnf::groups::FUNCTIONS,
        hold::FUNCTIONS,
        inspect::FUNCTIONS,
        query::FUNCTIONS,
        repo::FUNCTIONS,
        repo::keys::FUNCTIONS,
    ],
    states: &[
        alternatives::STATES,
        debconf::STATES,
        dnf::groups::STATES,
        hold::STATES,
        installed::STATES,
        removed::STATES,
        repo::STATES,
        upgraded::STATES,
        watch::STATES,
    ],
};
