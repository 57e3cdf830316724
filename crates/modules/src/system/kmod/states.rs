//! The `kmod` states.

use std::collections::BTreeSet;

use brine_value::{Map, Value};

use super::{Module, available, built_in, loaded, persisted};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, Report, states};

states!(
    /// Loads a kernel module, or each of `mods`. With `persist`, also at boot.
    #[state("kmod.present")]
    fn present(
        cx: &mut Context,
        name: Value,
        #[default_to(false)] persist: bool,
        mods: Option<Vec<Module>>,
    ) -> Result<Plan> {
        let (loaded, persisted, built_in) = (loaded(cx)?, persisted(cx)?, built_in()?);
        let (present, missing): (Vec<_>, Vec<_>) = wanted(name, mods)?.into_iter().partition(|it| {
            it.is_among(&built_in) || (it.is_among(&loaded) && (!persist || it.is_among(&persisted)))
        });
        let mut lines = Vec::from_iter(sentence(&present, "already present"));
        let Some(forecast) = sentence(&missing, "set to be loaded") else {
            return Ok(Plan::unchanged(lines.concat()));
        };
        let predicted = Report::pending([&lines[..], &[forecast]].concat().join("\n"), Map::new());
        Ok(Plan::change(predicted, move |cx| {
            let available = available(cx)?;
            let (loadable, unavailable): (Vec<_>, Vec<_>) =
                missing.into_iter().partition(|it| available.contains(&it.name) || it.is_among(&loaded));
            lines.extend(sentence(&unavailable, "unavailable"));
            let mut report = each(loadable, ["load", "Loaded"], lines, |it, all| it.load(cx, persist, all));
            report.result = report.result.min(Some(unavailable.is_empty()));
            Ok(report)
        }))
    }

    /// Unloads a kernel module, or each of `mods`.
    ///
    /// persist: True also makes its line for the boot a comment, or with comment=False removes it.
    #[state("kmod.absent")]
    fn absent(
        cx: &mut Context,
        name: Value,
        #[default_to(false)] persist: bool,
        #[default_to(true)] comment: bool,
        mods: Option<Vec<Module>>,
    ) -> Result<Plan> {
        let (loaded, persisted) = (loaded(cx)?, persisted(cx)?);
        let (present, absent): (Vec<_>, Vec<_>) = wanted(name, mods)?
            .into_iter()
            .partition(|it| it.is_among(&loaded) || (persist && it.is_among(&persisted)));
        let Some(forecast) = sentence(&present, "set to be removed") else {
            return Ok(Plan::unchanged(sentence(&absent, "already removed").unwrap_or_default()));
        };
        Ok(Plan::change(Report::pending(forecast, Map::new()), move |cx| {
            Ok(each(present, ["remove", "Removed"], Vec::new(), |it, all| {
                it.unload(cx, persist, comment, all)
            }))
        }))
    }
);

/// With `mods`, the name is only a label.
fn wanted(name: Value, mods: Option<Vec<Module>>) -> Result<Vec<Module>> {
    let named =
        || Vec::from_value(name).map_err(|expected| Error::Invocation(format!("name must be {expected}")));
    mods.map_or_else(named, Ok)
}

/// Goes on after a failure, and reports every module that was affected.
fn each(
    modules: Vec<Module>,
    [verb, past]: [&str; 2],
    mut lines: Vec<String>,
    mut act: impl FnMut(&Module, &mut BTreeSet<String>) -> Result<()>,
) -> Report {
    let (mut done, mut failures, mut affected) = (Vec::new(), Vec::new(), BTreeSet::new());
    for module in modules {
        let failure = format!("Failed to {verb} kernel module {}", module.written);
        match act(&module, &mut affected) {
            Ok(()) if module.is_among(&affected) => done.push(module),
            // Such as one that modprobe.d has replaced by a command.
            Ok(()) => failures.push(failure),
            Err(error) => failures.push(format!("{failure}: {error}")),
        }
    }
    lines.extend(names(&done).map(|names| format!("{past} kernel {names}")));
    let result = Some(failures.is_empty());
    let changes = affected.into_iter().map(|name| (name, past.to_lowercase())).collect();
    Report { result, ..Report::done([lines, failures].concat().join("\n"), changes) }
}

fn names(modules: &[Module]) -> Option<String> {
    let names: Vec<_> = modules.iter().map(|module| module.written.as_str()).collect();
    (!names.is_empty())
        .then(|| format!("module{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", ")))
}

fn sentence(modules: &[Module], condition: &str) -> Option<String> {
    Some(format!("Kernel {} {} {condition}", names(modules)?, if modules.len() == 1 { "is" } else { "are" }))
}
