//! The `pip` states.

use brine_value::{Map, Value, map};

use super::change::{Uninstall, run_install, upgrade_all};
use super::options::Install;
use super::requirement::Requirement;
use super::{Items, Pip, Terminal};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, states};
use crate::languages::{Variables, without_credentials};
use crate::process::{Account, Output};

const REQUIREMENTS_ARE_MET: &str = "Requirements were already installed.";

states!(
    /// Installs the package `name`, or those in `pkgs`, unless their installed versions fit. With `requirements`
    /// or `editable`, it installs those in their place. The other arguments are those of `pip.install`.
    #[state("pip.installed")]
    fn installed(
        cx: &mut Context,
        name: String,
        pkgs: Option<Value>,
        pip_bin: Option<String>,
        _repo: Option<Value>,
        install: Install,
    ) -> Result<Plan> {
        let mut install = install;
        install.bin_env = install.bin_env.or(pip_bin);
        if let Some(user) = install.pip().user().filter(|user| Account::look_up(Some(user), None).is_err()) {
            return Ok(Plan::failed(format!("User {user} does not exist")));
        }
        let before = match install.list(cx) {
            Ok(before) => before,
            Err(error) => {
                return Ok(Plan::failed(format!(
                    "Error installing '{}': {}",
                    without_credentials(&name),
                    error.into_text()
                )));
            }
        };
        if !install.requirements.0.is_empty() || !install.editable.0.is_empty() {
            return from_files(cx, install, before);
        }
        let texts = match pkgs.filter(Value::is_truthy) {
            None => vec![name],
            Some(Value::List(items)) => items.iter().map(package_text).collect(),
            Some(_) => return Ok(Plan::failed("pkgs argument must be formatted as a list")),
        };
        let wanted = texts.iter().map(|text| Requirement::parse(text).map_err(Error::Execution));
        from_names(cx, install, wanted.collect::<Result<_>>()?, before)
    }

    /// Removes a package.
    #[state("pip.removed")]
    fn removed(cx: &mut Context, name: String, uninstall: Uninstall) -> Result<Plan> {
        let package = Requirement::parse(&name).map_err(Error::Execution)?;
        let pip = uninstall.pip();
        let is_installed =
            move |cx: &Context| Ok(package.is_met(&pip.installed(cx, &Variables::default(), None)?));
        match is_installed(cx) {
            Err(error) => {
                return Ok(Plan::failed(format!("Error uninstalling '{name}': {}", Error::into_text(error))));
            }
            Ok(false) => return Ok(Plan::unchanged("Package is not installed.")),
            Ok(true) => {}
        }
        Ok(Plan::change(
            Report::pending(format!("Package {name} is set to be removed"), Map::new()),
            move |cx| {
                let Output { stdout, stderr, .. } = uninstall.run(cx, std::slice::from_ref(&name))?;
                // pip succeeds when it leaves alone a package outside of its environment.
                Ok(if is_installed(cx)? {
                    Report::failed(format!("Could not remove package. {stdout} {stderr}"), Map::new())
                } else {
                    Report::done("Package was successfully removed.", map! { name => "Removed" })
                })
            },
        ))
    }

    /// Upgrades every package that has a newer version.
    #[state("pip.uptodate")]
    fn uptodate(cx: &mut Context, _name: String, pip: Pip, _terminal: Terminal) -> Result<Plan> {
        let outdated = pip.upgrades(cx)?;
        if outdated.is_empty() {
            return Ok(Plan::unchanged("System is already up-to-date."));
        }
        Ok(Plan::change(Report::pending("System update will be performed", Map::new()), move |cx| {
            let outcome = upgrade_all(cx, &pip, &outdated)?;
            let part = |key| outcome.get_str(key).cloned().unwrap_or_default();
            Ok(match part("changes") {
                Value::Map(changes) if !part("result").is_truthy() => {
                    Report::failed(part("comment").to_string(), changes)
                }
                _ => Report::done("Upgrade successful.", outcome),
            })
        }))
    }
);

impl Install {
    fn list(&self, cx: &Context) -> Result<Map> {
        self.pip().installed(cx, &self.env_vars, self.target.as_deref())
    }

    /// Asks pip, under `test=True` alone, whether it has nothing to do. A pip before 22.2 cannot say.
    pub fn is_foreseen_idle(&self, cx: &Context, packages: &[&str]) -> Result<bool> {
        if !cx.is_test || !self.editable.0.is_empty() || packages.iter().any(|text| text.contains('/')) {
            return Ok(false);
        }
        let files = self.files(cx)?;
        Ok(files.are_plain && {
            let output = self.command(cx, &files)?.args(["--dry-run"]).operands(packages).run(cx)?;
            output.is_success
                && output.stdout.contains("already satisfied")
                && !output.stdout.contains("Would install")
        })
    }
}

/// YAML makes a dictionary of `- name: version`.
fn package_text(item: &Value) -> String {
    item.as_map()
        .and_then(|pair| pair.first())
        .map_or(item.to_string(), |(name, version)| format!("{name} {version}"))
}

fn has_installed(output: &Output) -> bool {
    output.stdout.lines().any(|line| line.starts_with("Successfully installed"))
}

fn from_files(cx: &Context, install: Install, before: Map) -> Result<Plan> {
    if install.is_foreseen_idle(cx, &[])? {
        return Ok(Plan::unchanged(REQUIREMENTS_ARE_MET));
    }
    let shown = |items: &[String]| {
        (!items.is_empty())
            .then(|| items.iter().map(|it| without_credentials(it)).collect::<Vec<_>>().join(","))
    };
    let (files, editable) = (shown(&install.requirements.0), shown(&install.editable.0));
    let sentences = |parts: [Option<String>; 2]| parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let predicted = sentences([
        files.as_ref().map(|it| format!("Requirements file '{it}' will be processed.")),
        (editable.as_ref()).map(|it| {
            format!(
                "Package will be installed in editable mode (i.e. setuptools \"develop mode\") from {it}."
            )
        }),
    ]);
    Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
        let output = run_install(cx, &install, &Items::default())?;
        let is_changed = has_installed(&output) || (!output.is_success && install.list(cx)? != before);
        let kinds = [files.as_ref().and(Some("requirements")), editable.as_ref().and(Some("editable"))];
        let changes = kinds.into_iter().flatten().filter(|_| is_changed).map(|kind| (kind, true)).collect();
        if !output.is_success {
            let summary = sentences([
                files.map(|it| format!("Unable to process requirements file \"{it}\"")),
                editable.map(|it| format!("Unable to install from VCS checkout {it}.")),
            ]);
            return Ok(Report::failed(
                format!("{summary} Error: {} {}", output.stdout, output.stderr),
                changes,
            ));
        }
        let processed = |it| format!("Successfully processed requirements file {it}.");
        let comment = sentences([
            files.map(|it| if is_changed { processed(it) } else { REQUIREMENTS_ARE_MET.into() }),
            editable.map(|it| format!("Package successfully installed from VCS checkout {it}.")),
        ]);
        Ok(Report::done(comment, changes))
    }))
}

fn from_names(cx: &Context, install: Install, wanted: Vec<Requirement>, before: Map) -> Result<Plan> {
    let is_forced = install.force_reinstall || install.ignore_installed;
    let is_met = |package: &Requirement| !is_forced && package.is_met(&before);
    let texts: Vec<_> = wanted.iter().map(|package| package.text.as_str()).collect();
    let settled = format!(
        "{}All specified packages are already installed{}",
        already_installed(wanted.iter()),
        if install.upgrade { " and up-to-date" } else { "" }
    );
    if wanted.iter().all(is_met) && (!install.upgrade || install.is_foreseen_idle(cx, &texts)?) {
        return Ok(Plan::unchanged(settled));
    }
    let shown: Vec<_> = texts.iter().map(|text| without_credentials(text)).collect();
    let predicted = match &shown[..] {
        [only] => format!("Python package {only} is set to be installed"),
        several => format!("Python package(s) set to be installed:\n{}", several.join("\n")),
    };
    let needs_pip: Vec<_> = wanted.iter().map(|package| install.upgrade || !is_met(package)).collect();
    Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
        let chosen =
            || wanted.iter().zip(&needs_pip).filter(|(_, needs)| **needs).map(|(package, _)| package);
        let output =
            install.command(cx, &install.files(cx)?)?.operands(chosen().map(|it| &it.text)).run(cx)?;
        let after = install.list(cx)?;
        let (is_done, is_named) =
            (output.is_success && has_installed(&output), |it: &Requirement| it.name.is_some());
        let is_changed = |it: &Requirement| {
            it.version_in(&before) != it.version_in(&after) || (is_done && (is_forced || !is_named(it)))
        };
        let label = |it: &Requirement| match (&it.name, it.version_in(&after)) {
            (Some(name), Some(version)) => format!("{name}=={version}"),
            _ => format!("{}==???", without_credentials(&it.text)),
        };
        let mut changes: Map =
            chosen().filter(|it| is_changed(it)).map(|it| (label(it), "Installed")).collect();
        // Dependencies count only where they are all that changed, or pip stopped halfway.
        if changes.is_empty() || !output.is_success {
            let new = after.iter().filter(|(name, version)| before.get(*name) != Some(version));
            changes
                .extend(new.map(|(name, version)| (format!("{name}=={version}").into(), "Installed".into())));
        }
        let kept =
            already_installed(wanted.iter().filter(|it| !is_forced && it.is_met(&before) && !is_changed(it)));
        Ok(if !output.is_success {
            let names = chosen().map(|it| without_credentials(&it.text)).collect::<Vec<_>>().join(", ");
            let Output { stdout, stderr, .. } = output;
            Report::failed(
                format!("{kept}Failed to install packages: {names}. Error: {stdout} {stderr}"),
                changes,
            )
        } else if changes.is_empty() {
            Report::done(settled, changes)
        } else {
            Report::done(format!("{kept}All packages were successfully installed"), changes)
        })
    }))
}

fn already_installed<'a>(packages: impl Iterator<Item = &'a Requirement>) -> String {
    let lines = packages
        .map(|it| format!("Python package {} was already installed\n", without_credentials(&it.text)));
    lines.collect::<Vec<_>>().concat()
}
