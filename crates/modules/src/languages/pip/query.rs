//! What is installed, and what could be.

use brine_value::Map;
use pep440_rs::{PrereleaseKind, Version};

use super::options::with_urls;
use super::{Pip, Terminal, normal_name};
use crate::error::{Error, Result};
use crate::function::{Context, Word, functions};
use crate::languages::Variables;

functions!(
    /// Gives pip's version. `bin_env` is a virtualenv, a Python or a pip; by default it is the system's python3.
    ///
    /// CLI Example: `salt '*' pip.version /srv/app/venv`
    #[function("pip.version", Reads)]
    fn version(
        cx: &mut Context,
        bin_env: Option<String>,
        cwd: Option<String>,
        user: Option<String>,
    ) -> Result<String> {
        let printed =
            Pip { bin_env, user, cwd }.tool(&Variables::default())?.args(["--version"]).run(cx)?.stdout;
        let version = printed.strip_prefix("pip ").and_then(|rest| rest.split(' ').next());
        version.map(String::from).ok_or_else(|| Error::Execution("Could not find a `pip` binary".into()))
    }

    /// Gives the version of each installed package whose name begins with `prefix`.
    ///
    /// CLI Example: `salt '*' pip.list bin_env=/srv/app/venv`
    #[function("pip.list" | "pip.list_freeze_parse", Reads)]
    fn list(cx: &mut Context, prefix: Option<String>, pip: Pip, env_vars: Variables) -> Result<Map> {
        let (mut installed, prefix) =
            (pip.installed(cx, &env_vars, None)?, normal_name(&prefix.unwrap_or_default()));
        installed.retain(|name, _| name.to_string().starts_with(&prefix));
        Ok(installed)
    }

    /// Gives the installed packages as the lines of a requirements file.
    ///
    /// CLI Example: `salt '*' pip.freeze /srv/app/venv`
    #[function("pip.freeze", Reads)]
    fn freeze(cx: &mut Context, pip: Pip, _terminal: Terminal, env_vars: Variables) -> Result<Vec<String>> {
        pip.freeze(cx, &env_vars)
    }

    /// Says whether a package is installed.
    ///
    /// CLI Example: `salt '*' pip.is_installed requests`
    #[function("pip.is_installed", Reads)]
    fn is_installed(cx: &mut Context, pkgname: String, pip: Pip) -> Result<bool> {
        Ok(pip.installed(cx, &Variables::default(), None)?.get_str(&normal_name(&pkgname)).is_some())
    }

    /// Gives the newest version of each package that has a newer one.
    ///
    /// CLI Example: `salt '*' pip.list_upgrades /srv/app/venv`
    #[function("pip.list_upgrades", Reads)]
    fn list_upgrades(cx: &mut Context, pip: Pip) -> Result<Map> {
        pip.upgrades(cx)
    }

    /// Says whether a package has a newer version.
    ///
    /// CLI Example: `salt '*' pip.upgrade_available requests`
    #[function("pip.upgrade_available", Reads)]
    fn upgrade_available(cx: &mut Context, pkg: String, pip: Pip) -> Result<bool> {
        Ok(pip.upgrades(cx)?.keys().any(|name| normal_name(&name.to_string()) == normal_name(&pkg)))
    }

    /// Lists the versions of a package in the index, oldest first, or gives None. It needs pip 21.2.
    ///
    /// CLI Example: `salt '*' pip.list_all_versions requests include_rc=True`
    #[function("pip.list_all_versions", Reads)]
    fn list_all_versions(
        cx: &mut Context,
        pkg: Word,
        bin_env: Option<String>,
        #[default_to(false)] include_alpha: bool,
        #[default_to(false)] include_beta: bool,
        #[default_to(false)] include_rc: bool,
        user: Option<String>,
        cwd: Option<String>,
        index_url: Option<String>,
        extra_index_url: Option<String>,
    ) -> Result<Option<Vec<String>>> {
        let tool = Pip { bin_env, user, cwd }
            .tool(&Variables::default())?
            .args(["index", "versions", "--pre", &pkg]);
        let tool = with_urls(
            with_urls(tool, "index-url", index_url.as_slice()),
            "extra-index-url",
            extra_index_url.as_slice(),
        );
        let output = tool.run(cx)?;
        if output.stderr.contains("No matching distribution") {
            return Ok(None);
        }
        let printed = output.checked()?;
        let is_wanted = |version: &Version| match version.pre().map(|pre| pre.kind) {
            Some(PrereleaseKind::Alpha) => include_alpha,
            Some(PrereleaseKind::Beta) => include_beta,
            Some(PrereleaseKind::Rc) => include_rc,
            None => !version.is_dev(),
        };
        let newest_first = printed.lines().find_map(|line| line.strip_prefix("Available versions: "));
        let versions = newest_first.into_iter().flat_map(|list| list.rsplit(", "));
        let versions: Vec<_> =
            versions.filter(|it| it.parse().is_ok_and(|it| is_wanted(&it))).map(String::from).collect();
        Ok((!versions.is_empty()).then_some(versions))
    }

    /// Gives a package's name in its normal form.
    ///
    /// CLI Example: `salt '*' pip.normalize Zope.Interface`
    #[function("pip.normalize", Instant)]
    fn normalize(_: &mut Context, name: String) -> Result<String> {
        Ok(normal_name(&name))
    }
);
