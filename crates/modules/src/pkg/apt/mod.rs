//! Apt and dpkg, on Debian and its kin.

mod status;
mod version;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use brine_value::{Map, Value};

use super::inventory::Inventory;
use super::{Complaint, Item, Manager, Offer, Transaction, list};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::process::{Output, Tool};
use crate::service;

const INDEXES: &str = "/var/lib/apt/lists";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const LOCK_RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub struct Apt;

impl Manager for Apt {
    fn stamp(&self) -> Result<u64> {
        Ok(status::stamp()?)
    }

    fn read_inventory(&self, cx: &Context) -> Result<Inventory> {
        Ok(status::read(&native_architecture(cx))?)
    }

    fn normalize<'a>(&self, cx: &Context, name: &'a str) -> &'a str {
        match name.rsplit_once(':') {
            Some((bare, suffix)) if ["all", "any", &native_architecture(cx)].contains(&suffix) => bare,
            _ => name,
        }
    }

    fn compare(&self, left: &str, right: &str) -> Ordering {
        version::compare(left, right)
    }

    fn refresh(&self, cx: &Context, max_age: Duration, must_reach_all: bool) -> Result<Map> {
        let age =
            Path::new(INDEXES).metadata().ok().and_then(|folder| folder.modified().ok()?.elapsed().ok());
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

    fn offers(&self, cx: &Context, names: &[&str], repo: Option<&str>) -> Result<BTreeMap<String, Offer>> {
        if names.is_empty() {
            return Ok(BTreeMap::new());
        }
        let policy = apt("apt-cache")?.args(release_option(repo)).args(["policy"]).operands(names);
        Ok(parse_policy(&policy.run(cx)?.checked()?))
    }

    fn upgrades(&self, cx: &Context, is_full: bool, repo: Option<&str>) -> Result<BTreeMap<String, String>> {
        let rehearsal =
            apt("apt-get")?.args(release_option(repo)).args(["--just-print", upgrade_verb(is_full)]);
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

    fn install(&self, cx: &Context, items: &[Item], how: &Transaction) -> Result<Complaint> {
        let copies = tempfile::Builder::new().prefix("brine-packages-").tempdir()?;
        let operand = |(number, item): (usize, &Item)| match item {
            Item::Named { name, version: Some(version) } => Ok(format!("{name}={version}")),
            Item::Named { name, version: None } => Ok((*name).to_owned()),
            Item::File(path) => {
                // Apt knows a package file by its extension, which one in the cache lacks.
                let copy = copies.path().join(format!("{number}.deb"));
                fs_err::copy(path, &copy).map(|_| copy.to_string_lossy().into_owned())
            }
        };
        let operands = items.iter().enumerate().map(operand).collect::<std::io::Result<Vec<_>>>()?;
        transact(cx, apt("apt-get")?.args(options(how)).args(["install"]).operands(operands))
    }

    fn upgrade(&self, cx: &Context, is_full: bool, how: &Transaction) -> Result<Complaint> {
        transact(cx, apt("apt-get")?.args(options(how)).args([upgrade_verb(is_full)]))
    }

    fn remove(&self, cx: &Context, names: &[String], purge: bool) -> Result<Complaint> {
        transact(cx, apt("apt-get")?.args(["-y", if purge { "purge" } else { "remove" }]).operands(names))
    }

    fn set_held(&self, cx: &Context, name: &str, is_held: bool) -> Result<()> {
        let mark = apt("apt-mark")?.args([if is_held { "hold" } else { "install" }]).operands([name]);
        run_when_unlocked(cx, &mark)?.checked().map(drop)
    }
}

fn native_architecture(cx: &Context) -> String {
    cx.host.grains().get_str("osarch").map(Value::to_string).unwrap_or_default()
}

/// One of apt's programs, set to ask nothing, and not to try an unknown name as a regular expression.
fn apt(program: &str) -> Result<Tool> {
    let tool = Tool::find(program)?.args(["-q", "-o", "APT::Cmd::Pattern-Only=true"]);
    let tool = tool.env("DEBIAN_FRONTEND", "noninteractive").env("UCF_FORCE_CONFFOLD", "1");
    Ok(tool.env("APT_LISTBUGS_FRONTEND", "none").env("APT_LISTCHANGES_FRONTEND", "none"))
}

fn upgrade_verb(is_full: bool) -> &'static str {
    if is_full { "dist-upgrade" } else { "upgrade" }
}

fn release_option(repo: Option<&str>) -> Option<String> {
    repo.filter(|repo| !repo.is_empty()).map(|repo| format!("--target-release={repo}"))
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
    chosen.chain(release_option(how.repo.as_deref())).collect()
}

/// In a scope of its own, apt survives a package that restarts the minion's unit.
fn transact(cx: &Context, mut tool: Tool) -> Result<Complaint> {
    let wants_scope = cx.settings.options.get_str("systemd.scope").is_none_or(Value::is_truthy);
    if wants_scope && service::is_systemd_running() {
        tool = tool.under(Tool::find("systemd-run")?.args(["--quiet", "--scope"]));
    }
    Ok(run_when_unlocked(cx, &tool)?.complaint())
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
fn parse_policy(output: &str) -> BTreeMap<String, Offer> {
    let mut offers: Vec<(String, Offer)> = Vec::new();
    for line in output.lines() {
        if let Some(name) = line.strip_suffix(':').filter(|name| !name.contains(' ')) {
            offers.push((name.to_owned(), Offer::default()));
        }
        let Some((_, offer)) = offers.last_mut() else { continue };
        if let Some(candidate) = line.strip_prefix("  Candidate: ") {
            offer.candidate = (candidate != "(none)").then(|| candidate.to_owned());
        } else if let Some(row) = line.strip_prefix("     ").or_else(|| line.strip_prefix(" *** ")) {
            offer.versions.extend(row.split(' ').next().filter(|word| !word.is_empty()).map(str::to_owned));
        }
    }
    offers.into_iter().collect()
}
