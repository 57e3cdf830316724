//! Apt and dpkg, on Debian and its kin.

pub mod inspect;
pub mod selections;
mod status;
mod version;

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, Instant};

use brine_value::{Map, Value};

use super::inventory::{Inventory, Versions};
use super::options::{Scope, Transaction};
use super::{Item, Manager, Removal, Step, grain, inventory, list, transaction, with_extension};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Output, Tool};

const INDEXES: &str = "/var/lib/apt/lists";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Apt;

/// What the repositories have of one package.
#[derive(Default)]
struct Policy {
    candidate: Option<String>,
    /// Highest first.
    versions: Vec<String>,
}

impl Manager for Apt {
    fn stamp(&self, _: &Context) -> Result<u64> {
        Ok(status::stamp()?)
    }

    fn read_inventory(&self, cx: &Context) -> Result<Inventory> {
        Ok(status::read(&grain(cx, "osarch"))?)
    }

    fn normalize<'a>(&self, cx: &Context, name: &'a str) -> &'a str {
        match name.rsplit_once(':') {
            Some((bare, suffix)) if ["all", "any", &grain(cx, "osarch")].contains(&suffix) => bare,
            _ => name,
        }
    }

    fn compare(&self, left: &str, right: &str) -> Ordering {
        version::compare(left, right)
    }

    fn refresh(&self, cx: &Context, scope: &Scope) -> Result<()> {
        update(cx, scope.max_age, false).map(drop)
    }

    fn candidates(&self, cx: &Context, names: &[&str], scope: &Scope) -> Result<Versions> {
        let policies = policies(cx, names, scope)?.into_iter();
        Ok(policies.filter_map(|(name, policy)| Some((name, policy.candidate?))).collect())
    }

    fn offers(&self, cx: &Context, names: &[&str], _: &Scope) -> Result<BTreeMap<String, Vec<String>>> {
        let policies = policies(cx, names, &Scope::default())?.into_iter();
        Ok(policies.map(|(name, policy)| (name, policy.versions)).collect())
    }

    fn upgrades(&self, cx: &Context, how: &Transaction) -> Result<Versions> {
        let rehearsal =
            apt("apt-get")?.args(release_option(&how.scope)).args(["--just-print", upgrade_verb(how)]);
        let output = rehearsal.run(cx)?;
        if let Some(complaint) = output.complaint() {
            return Err(Error::Execution(format!("Failed to get upgrades: {complaint}")));
        }
        let upgrade = |line: &str| {
            let (name, rest) = line.strip_prefix("Conf ")?.split_once(" (")?;
            Some((name.to_owned(), rest.split(' ').next()?.to_owned()))
        };
        Ok(output.stdout.lines().filter_map(upgrade).collect())
    }

    fn version_of_file(&self, cx: &Context, path: &Path) -> Result<String> {
        Tool::find("dpkg-deb")?
            .args(["--field"])
            .operands([&path.to_string_lossy(), "Version"])
            .run(cx)?
            .checked()
    }

    fn install(&self, cx: &Context, items: &[Item], how: &Transaction) -> Result<()> {
        let copies = tempfile::Builder::new().prefix("brine-packages-").tempdir()?;
        let operand = |(number, item): (usize, &Item)| match (&item.file, &item.version) {
            (Some(file), _) => with_extension(file, "deb", copies.path(), number),
            (None, Some(version)) => Ok(format!("{}={version}", item.name)),
            (None, None) => Ok(item.name.to_owned()),
        };
        let operands = items.iter().enumerate().map(operand).collect::<Result<Vec<_>>>()?;
        let allow_downgrades = items.iter().any(|item| item.step == Step::Downgrade);
        let options = options(&Transaction { allow_downgrades, ..how.clone() });
        transact(cx, apt("apt-get")?.args(options).args(["install"]).operands(operands), how)
    }

    fn upgrade(&self, cx: &Context, names: &[String], how: &Transaction) -> Result<()> {
        let verb: &[_] = if names.is_empty() { &[upgrade_verb(how)] } else { &["--only-upgrade", "install"] };
        transact(cx, apt("apt-get")?.args(options(how)).args(verb).operands(names), how)
    }

    fn remove(&self, cx: &Context, targets: &[Removal], purge: bool, how: &Transaction) -> Result<()> {
        let command = apt("apt-get")?.args(options(how)).args([if purge { "purge" } else { "remove" }]);
        transact(cx, command.operands(targets.iter().map(|target| &target.name)), how)
    }

    fn held(&self, cx: &mut Context, names: &[&str]) -> Result<BTreeSet<String>> {
        let inventory = inventory(cx)?;
        Ok(names.iter().filter(|name| inventory.is_marked(name, "hold")).map(|&name| name.into()).collect())
    }

    fn set_held(&self, cx: &Context, names: &[&str], is_held: bool) -> Result<()> {
        let mark = apt("apt-mark")?.args([if is_held { "hold" } else { "install" }]).operands(names);
        run_when_unlocked(cx, &mark)?.checked().map(drop)
    }
}

/// Fetches the repositories' indexes, unless they are younger than `max_age`.
pub fn update(cx: &Context, max_age: Duration, must_reach_all: bool) -> Result<Map> {
    let age = Path::new(INDEXES).metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok());
    if age.is_some_and(|age| age < max_age) {
        return Ok(Map::new());
    }
    let output = run_when_unlocked(cx, &apt("apt-get")?.args(["update"]))?.checked()?;
    let (mut indexes, mut failed) = (Map::new(), Vec::new());
    for (word, index) in output.lines().filter_map(|line| line.split_once(' ')) {
        match word.split(':').next() {
            Some("Get") => indexes.set(without_size(index), true),
            Some("Hit") => indexes.set(index, Value::Null),
            Some("Ign" | "Err") => indexes.set(index, false),
            _ => {}
        }
        failed.extend(word.starts_with("Err").then_some(index));
    }
    if must_reach_all && !failed.is_empty() {
        return Err(Error::Execution(format!("Error getting repos: {}", list(failed))));
    }
    Ok(indexes)
}

pub fn unneeded(cx: &Context) -> Result<Vec<String>> {
    let rehearsal = apt("apt-get")?.args(["--just-print", "autoremove"]).run(cx)?.checked()?;
    let names = rehearsal.lines().filter_map(|line| line.strip_prefix("Remv ")?.split(' ').next());
    Ok(names.map(str::to_owned).collect())
}

/// One of apt's programs, set to ask nothing, and not to try an unknown name as a regular expression.
fn apt(program: &str) -> Result<Tool> {
    let tool = Tool::find(program)?.args(["-q", "-o", "APT::Cmd::Pattern-Only=true"]);
    let tool = tool.env("DEBIAN_FRONTEND", "noninteractive").env("UCF_FORCE_CONFFOLD", "1");
    Ok(tool.env("APT_LISTBUGS_FRONTEND", "none").env("APT_LISTCHANGES_FRONTEND", "none"))
}

fn upgrade_verb(how: &Transaction) -> &'static str {
    if how.dist_upgrade { "dist-upgrade" } else { "upgrade" }
}

fn release_option(scope: &Scope) -> Option<String> {
    scope.repo.as_ref().map(|repo| format!("--target-release={repo}"))
}

fn options(how: &Transaction) -> Vec<String> {
    let options = [
        (true, "-y"),
        (how.replace_config, "--option=DPkg::Options::=--force-confnew"),
        (!how.replace_config, "--option=DPkg::Options::=--force-confold"),
        (!how.replace_config, "--option=DPkg::Options::=--force-confdef"),
        (how.recommends == Some(true), "--install-recommends"),
        (how.recommends == Some(false), "--no-install-recommends"),
        (how.skip_verify, "--allow-unauthenticated"),
        (how.force_yes, "--force-yes"),
        (how.only_upgrade, "--only-upgrade"),
        (how.reinstall, "--reinstall"),
        (how.allow_downgrades, "--allow-downgrades"),
        (how.download_only, "--download-only"),
    ];
    let chosen = options.into_iter().filter(|(applies, _)| *applies).map(|(_, option)| option.to_owned());
    chosen.chain(release_option(&how.scope)).collect()
}

fn transact(cx: &Context, tool: Tool, how: &Transaction) -> Result<()> {
    run_when_unlocked(cx, &transaction(cx, tool, how)?)?.checked().map(drop)
}

fn run_when_unlocked(cx: &Context, tool: &Tool) -> Result<Output> {
    let start = Instant::now();
    loop {
        let output = tool.run(cx)?;
        let is_locked =
            ["Could not get lock", "locked by another process"].map(|it| output.stderr.contains(it));
        if output.is_success || !is_locked.contains(&true) || start.elapsed() > LOCK_TIMEOUT {
            return Ok(output);
        }
        cx.control.sleep(LOCK_RETRY_INTERVAL);
    }
}

fn without_size(index: &str) -> &str {
    index.rsplit_once(" [").filter(|(_, size)| size.ends_with("B]")).map_or(index, |(index, _)| index)
}

/// In the output of `apt-cache policy`, a line's indentation tells what it is.
fn policies(cx: &Context, names: &[&str], scope: &Scope) -> Result<Vec<(String, Policy)>> {
    let output =
        apt("apt-cache")?.args(release_option(scope)).args(["policy"]).operands(names).run(cx)?.checked()?;
    let mut offers: Vec<(String, Policy)> = Vec::new();
    for line in output.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|name| !name.contains(' ')) {
            offers.push((name.to_owned(), Policy::default()));
        }
        let Some((_, offer)) = offers.last_mut() else { continue };
        if let Some(candidate) = line.strip_prefix("  Candidate: ") {
            offer.candidate = (candidate != "(none)").then(|| candidate.to_owned());
        } else if let Some(row) = line.strip_prefix("     ").or_else(|| line.strip_prefix(" *** ")) {
            offer.versions.extend(row.split(' ').next().filter(|word| !word.is_empty()).map(str::to_owned));
        }
    }
    Ok(offers)
}
