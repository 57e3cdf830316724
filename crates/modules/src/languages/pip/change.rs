//! Installs, upgrades and removes packages.

use brine_value::{Map, map};

use super::options::{ExtraArgs, Install, Network};
use super::requirement::Requirement;
use super::requirements_file::RequirementsFiles;
use super::{Items, Pip, Terminal};
use crate::error::Result;
use crate::function::{Context, argument_group, functions};
use crate::languages::{Variables, describe_run};
use crate::process::Output;

argument_group!(
    pub struct Uninstall {
        requirements: Items,
        bin_env: Option<String>,
        network: Network,
        user: Option<String>,
        cwd: Option<String>,
        saltenv: Option<String>,
        _terminal: Terminal,
        extra_args: ExtraArgs,
    }
);

functions!(
    /// Installs packages, requirements files (local or `salt://`) or editable projects, and gives pip's output.
    ///
    /// bin_env: a virtualenv, a Python or a pip. In `pkgs`, commas part packages, and semicolons versions.
    ///
    /// CLI Example: `salt '*' pip.install 'requests>=2;<3' bin_env=/srv/app/venv`
    #[function("pip.install", Changes)]
    fn install(cx: &mut Context, pkgs: Items, install: Install) -> Result<Map> {
        if [&pkgs, &install.requirements, &install.editable].iter().all(|items| items.0.is_empty()) {
            return Ok(map! { "retcode" => 0, "stdout" => "No packages to install." });
        }
        let output = run_install(cx, &install, &pkgs)?;
        Ok(describe_run(cx, output))
    }

    /// Removes packages, or those in requirements files, and gives pip's output.
    ///
    /// CLI Example: `salt '*' pip.uninstall requests bin_env=/srv/app/venv`
    #[function("pip.uninstall", Changes)]
    fn uninstall(cx: &mut Context, pkgs: Items, uninstall: Uninstall) -> Result<Map> {
        let output = uninstall.run(cx, &pkgs.0)?;
        Ok(describe_run(cx, output))
    }

    /// Upgrades every package that has a newer version.
    ///
    /// CLI Example: `salt '*' pip.upgrade /srv/app/venv`
    #[function("pip.upgrade", Changes)]
    fn upgrade(cx: &mut Context, pip: Pip, _terminal: Terminal) -> Result<Map> {
        upgrade_all(cx, &pip, &pip.upgrades(cx)?)
    }
);

pub fn run_install(cx: &Context, install: &Install, packages: &Items) -> Result<Output> {
    let files = install.files(cx)?;
    install
        .command(cx, &files)?
        .operands(packages.0.iter().map(|text| Requirement::with_commas(text)))
        .run(cx)
}

impl Uninstall {
    pub fn pip(&self) -> Pip {
        Pip { bin_env: self.bin_env.clone(), user: self.user.clone(), cwd: self.cwd.clone() }
    }

    pub fn run(&self, cx: &Context, packages: &[String]) -> Result<Output> {
        let saltenv = self.saltenv.clone().unwrap_or_else(|| cx.saltenv());
        let files = RequirementsFiles::gather(cx, &self.pip(), &self.requirements.0, &saltenv)?;
        let tool = self.pip().tool(&Variables::default())?.args(["uninstall", "--yes"]).args(&files.options);
        self.network.apply(cx, tool).args(&self.extra_args.0).operands(packages).run(cx)
    }
}

/// One at a time, so that a package that fails holds back no other.
pub(super) fn upgrade_all(cx: &Context, pip: &Pip, outdated: &Map) -> Result<Map> {
    let none = Variables::default();
    let (old, mut is_success, mut comment) = (pip.installed(cx, &none, None)?, true, String::new());
    for name in outdated.keys() {
        let output = pip.tool(&none)?.args(["install", "--upgrade"]).operands([name.to_string()]).run(cx)?;
        is_success &= output.is_success;
        comment += &output.stderr;
    }
    let new = pip.installed(cx, &none, None)?;
    let changed = new.keys().chain(old.keys()).filter(|name| old.get(*name) != new.get(*name));
    let version = |all: &Map, name| all.get(name).cloned().unwrap_or("".into());
    let changes: Map = changed
        .map(|name| (name.clone(), map! { "old" => version(&old, name), "new" => version(&new, name) }))
        .collect();
    Ok(map! { "changes" => changes, "result" => is_success, "comment" => comment })
}
