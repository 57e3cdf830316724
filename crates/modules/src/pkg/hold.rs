//! Holds, which keep packages at their versions: dpkg's selection `hold`, or dnf's versionlock.

use brine_value::{Map, Value, map};

use super::request::{Entries, Request};
use super::{Family, dnf, family, inventory, manager, reread_inventory, strings};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, functions, states};

argument_group!(
    pub struct Packages {
        name: Option<String>,
        pkgs: Option<Entries>,
        sources: Option<Entries>,
    }
);

functions!(
    /// Keeps packages at their versions.
    ///
    /// CLI Example: `salt '*' pkg.hold pkgs='[kubelet, kubeadm]'`
    #[function("pkg.hold", Changes)]
    fn hold(cx: &mut Context, packages: Packages) -> Result<Map> {
        packages.set_held(cx, true)
    }

    /// Lets held packages be upgraded again.
    ///
    /// CLI Example: `salt '*' pkg.unhold kubelet`
    #[function("pkg.unhold", Changes)]
    fn unhold(cx: &mut Context, packages: Packages) -> Result<Map> {
        packages.set_held(cx, false)
    }

    /// Names the held packages. On dnf it gives each lock whole, with its version, unless full=False.
    ///
    /// pattern: a regular expression for the packages' names.
    ///
    /// CLI Example: `salt '*' pkg.list_holds full=False`
    #[function("pkg.list_holds" | "pkg.get_locked_packages", Reads)]
    fn list_holds(
        cx: &mut Context,
        pattern: Option<String>,
        #[default_to(true)] full: bool,
    ) -> Result<Vec<String>> {
        let pattern = fancy_regex::Regex::new(pattern.as_deref().unwrap_or_default())
            .map_err(|_| Error::Invocation("pattern is not a usable regular expression".into()))?;
        let holds = all_holds(cx)?.into_iter().filter(|(name, _)| pattern.is_match(name).unwrap_or(false));
        Ok(holds.map(|(name, lock)| if full { lock } else { name }).collect())
    }
);

states!(
    /// Keeps packages at the versions that they have. A version in the state is only shown.
    ///
    /// replace: True releases every other held package.
    #[state("pkg.held")]
    fn held(
        cx: &mut Context,
        name: String,
        version: Option<String>,
        pkgs: Option<Entries>,
        #[default_to(false)] replace: bool,
    ) -> Result<Plan> {
        let requests = requests(cx, &name, version, pkgs)?;
        if requests.is_empty() && !replace {
            return Ok(Plan::unchanged("No packages to be held provided"));
        }
        let names = names_of(requests.clone());
        let already = manager(cx)?.held(cx, &strings(&names))?;
        let mut others = if replace { held_names(cx)? } else { Vec::new() };
        others.retain(|name| !names.contains(name));
        plan(cx, requests.into_iter().filter(|it| !already.contains(&it.name)).collect(), others)
    }

    /// Lets held packages be upgraded again, or with all=True, every held package.
    #[state("pkg.unheld")]
    fn unheld(
        cx: &mut Context,
        name: String,
        version: Option<String>,
        pkgs: Option<Entries>,
        #[default_to(false)] all: bool,
    ) -> Result<Plan> {
        let held = if all {
            held_names(cx)?
        } else {
            let names = names_of(requests(cx, &name, version, pkgs)?);
            if names.is_empty() {
                return Ok(Plan::unchanged("No packages to be unheld provided"));
            }
            manager(cx)?.held(cx, &strings(&names))?.into_iter().collect()
        };
        plan(cx, Vec::new(), held)
    }
);

impl Packages {
    fn set_held(self, cx: &mut Context, is_held: bool) -> Result<Map> {
        let requests =
            Request::for_packages_or_files(cx, self.name.as_deref(), None, self.pkgs, self.sources)?;
        Ok(set_holds(cx, &strings(&names_of(requests)), is_held)?.into_iter().map(entry).collect())
    }
}

fn requests(
    cx: &Context,
    name: &str,
    version: Option<String>,
    pkgs: Option<Entries>,
) -> Result<Vec<Request>> {
    match pkgs {
        Some(pkgs) if pkgs.0.is_empty() => Ok(Vec::new()),
        pkgs => Request::for_packages(cx, Some(name), version.as_deref(), pkgs),
    }
}

fn plan(cx: &mut Context, to_hold: Vec<Request>, to_release: Vec<String>) -> Result<Plan> {
    if to_hold.is_empty() && to_release.is_empty() {
        return Ok(Plan::unchanged("No changes made"));
    }
    check_support(cx, true)?;
    let holds = to_hold.iter().map(|Request { name, version, .. }| {
        let version = version.as_ref().map(|it| format!(" (version = {})", it.text)).unwrap_or_default();
        format!("The following package would be held: {name}{version}")
    });
    let releases = to_release.iter().map(|name| format!("The following package would be unheld: {name}"));
    let predicted = Report::pending(holds.chain(releases).collect::<Vec<_>>().join("\n"), Map::new());
    Ok(Plan::change(predicted, move |cx| {
        let held = set_holds(cx, &strings(&names_of(to_hold)), true)?;
        let released = set_holds(cx, &strings(&to_release), false)?;
        let is_done = |report: &Report| report.result == Some(true);
        let holds = held.iter().map(|(name, report)| match is_done(report) {
            true => format!("Package {name} is now being held"),
            false => format!("Package {name} was not held: {}", report.comment),
        });
        let lines: Vec<_> = holds.chain(released.iter().map(|(_, report)| report.comment.clone())).collect();
        let (done, failed): (Vec<_>, Vec<_>) =
            held.into_iter().chain(released).partition(|it| is_done(&it.1));
        let changes = done.into_iter().map(entry).collect();
        Ok(Report { result: Some(failed.is_empty()), ..Report::done(lines.join("\n"), changes) })
    }))
}

fn names_of(requests: Vec<Request>) -> Vec<String> {
    requests.into_iter().map(|request| request.name).collect()
}

fn entry((name, Report { result, comment, changes, .. }): (String, Report)) -> (String, Map) {
    let entry = map! { "name" => &*name, "changes" => changes, "result" => result, "comment" => comment };
    (name, entry)
}

/// Each held package's name, and its lock.
fn all_holds(cx: &mut Context) -> Result<Vec<(String, String)>> {
    if family(cx)? == Family::Dnf {
        return dnf::locks::read();
    }
    let inventory = inventory(cx)?;
    let held = inventory.selections.keys().filter(|name| inventory.is_marked(name, "hold"));
    Ok(held.map(|name| (name.clone(), name.clone())).collect())
}

fn held_names(cx: &mut Context) -> Result<Vec<String>> {
    let mut seen = std::collections::BTreeSet::new();
    Ok(all_holds(cx)?.into_iter().map(|(name, _)| name).filter(|name| seen.insert(name.clone())).collect())
}

/// Without dnf's plugin nothing is held, so only holding needs it.
pub fn check_support(cx: &Context, is_held: bool) -> Result<()> {
    if is_held && family(cx)? == Family::Dnf { dnf::locks::require_plugin() } else { Ok(()) }
}

/// What [`set_holds`] would report under `test=True`.
pub fn predict_holds(cx: &mut Context, names: &[&str], is_held: bool) -> Result<Vec<(String, Report)>> {
    let (family, inventory, held) = (family(cx)?, inventory(cx)?, manager(cx)?.held(cx, names)?);
    let (settled, pending) = match (is_held, family) {
        (true, _) => ("is already set to be held", "is set to be held"),
        (false, Family::Apt) => ("is already set not to be held", "is set not to be held"),
        (false, Family::Dnf) => ("is not being held", "is set to be unheld"),
    };
    let predict = |name: &str| {
        if family == Family::Apt && !is_held && !inventory.selections.contains_key(name) {
            Report::failed(format!("Package {name} does not have a state."), Map::new())
        } else if held.contains(name) == is_held {
            Report::done(format!("Package {name} {settled}."), Map::new())
        } else {
            Report::pending(format!("Package {name} {pending}."), Map::new())
        }
    };
    Ok(names.iter().map(|name| ((*name).to_owned(), predict(name))).collect())
}

/// Runs the package manager once for all.
pub fn set_holds(cx: &mut Context, names: &[&str], is_held: bool) -> Result<Vec<(String, Report)>> {
    let (family, manager, old) = (family(cx)?, manager(cx)?, inventory(cx)?);
    let mut reports = predict_holds(cx, names, is_held)?;
    let pending: Vec<_> = reports.iter().filter(|it| it.1.result.is_none()).map(|it| it.0.as_str()).collect();
    if pending.is_empty() {
        return Ok(reports);
    }
    check_support(cx, is_held)?;
    let complaint = manager.set_held(cx, &pending, is_held).err().map(Error::into_text);
    let (new, held) = (reread_inventory(cx)?, manager.held(cx, &pending)?);
    for (name, report) in reports.iter_mut().filter(|it| it.1.result.is_none()) {
        if held.contains(name) != is_held {
            let verb = if is_held { "held" } else { "unheld" };
            let comment =
                complaint.clone().unwrap_or_else(|| format!("Package {name} was unable to be {verb}."));
            *report = Report::failed(comment, Map::new());
            continue;
        }
        let [before, after] = match family {
            Family::Apt => [&old, &new].map(|it| Value::from(it.selections.get(name).cloned())),
            Family::Dnf => [!is_held, is_held].map(|is_held| if is_held { "hold" } else { "" }.into()),
        };
        let fate = match (is_held, family) {
            (true, _) => "now being held",
            (false, Family::Apt) => "no longer being held",
            (false, Family::Dnf) => "no longer held",
        };
        *report =
            Report::done(format!("Package {name} is {fate}."), map! { "old" => before, "new" => after });
    }
    Ok(reports)
}
