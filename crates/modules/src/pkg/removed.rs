//! The states `pkg.removed` and `pkg.purged`.

use brine_value::Map;

use super::change::remove_all;
use super::inventory::{Inventory, transition};
use super::options::Process;
use super::request::{Entries, Request};
use super::{inventory, list, manager};
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, states};

argument_group!(
    pub struct Unwanted {
        name: String,
        version: Option<String>,
        pkgs: Option<Entries>,
        _normalize: Option<bool>,
        ignore_epoch: Option<bool>,
        process: Process,
    }
);

states!(
    /// Removes packages, and on apt leaves their config files. One with a version is removed only if it is at it.
    #[state("pkg.removed")]
    fn removed(cx: &mut Context, unwanted: Unwanted) -> Result<Plan> {
        plan(cx, unwanted, false)
    }

    /// Removes packages with their config files. One with a version is removed only if it is at it.
    #[state("pkg.purged")]
    fn purged(cx: &mut Context, unwanted: Unwanted) -> Result<Plan> {
        plan(cx, unwanted, true)
    }
);

fn plan(cx: &mut Context, unwanted: Unwanted, purge: bool) -> Result<Plan> {
    let Unwanted { name, version, pkgs, ignore_epoch, process, .. } = unwanted;
    // A template's list may come out empty, and leave only an id such as `remove old packages`.
    let is_label =
        pkgs.as_ref().is_none_or(|pkgs| pkgs.0.is_empty()) && name.contains(' ') && !name.contains(',');
    let mut requests =
        if is_label { Vec::new() } else { Request::for_packages(cx, Some(&name), version.as_deref(), pkgs)? };
    requests.sort_by(|left, right| left.name.cmp(&right.name));
    let (manager, before) = (manager(cx)?, inventory(cx)?);
    let removals =
        move |inventory: &Inventory, it: &Request| it.removals(manager, inventory, purge, ignore_epoch);
    let is_present = move |inventory: &Inventory, request: &Request| !removals(inventory, request).is_empty();
    let (targets, absent): (Vec<_>, Vec<_>) = requests.into_iter().partition(|it| is_present(&before, it));
    if targets.is_empty() {
        return Ok(Plan::unchanged(if purge {
            "None of the targeted packages are installed or partially installed"
        } else if absent.iter().any(|request| before.installed.contains_key(&request.name)) {
            "All specified packages (matching specified versions) are already absent"
        } else {
            "All specified packages are already absent"
        }));
    }

    let verb = if purge { "purge" } else { "remove" };
    let names: Vec<_> = targets.iter().map(|request| request.name.clone()).collect();
    let changes: Map = names.iter().map(|name| (&**name, transition("", &format!("{verb}d")))).collect();
    let predicted =
        Report::pending(format!("The following packages will be {verb}d: {}.", list(&names)), changes);
    Ok(Plan::change(predicted, move |cx| {
        let doomed: Vec<_> = targets.iter().flat_map(|request| removals(&before, request)).collect();
        let outcome = remove_all(cx, &doomed, purge, &process.transaction())?;
        let after = inventory(cx)?;
        let left = list(targets.iter().filter(|it| is_present(&after, it)).map(|request| &request.name));
        Ok(if let Some(failure) = outcome.failure() {
            failure
        } else if !left.is_empty() {
            Report::failed(format!("The following packages failed to {verb}: {left}."), outcome.changes)
        } else if absent.is_empty() {
            Report::done(format!("All targeted packages were {verb}d."), outcome.changes)
        } else {
            let (absent, names) = (list(absent.iter().map(|request| &request.name)), list(names));
            let comment = format!(
                "The following packages were not installed: {absent} The following packages were {verb}d: {names}."
            );
            Report::done(comment, outcome.changes)
        })
    }))
}
