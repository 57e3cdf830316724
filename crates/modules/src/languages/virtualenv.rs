//! `virtualenv`: Python's virtual environments.

use std::path::Path;

use brine_value::{Map, Value, map};

use super::pip::change::run_install;
use super::pip::options::Install;
use super::pip::{Items, Terminal};
use super::{describe_run, tool};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, Unsupported, argument_group, functions, states};
use crate::process::Output;

argument_group!(
    pub struct Creation {
        venv_bin: Option<String>,
        #[default_to(false)]
        system_site_packages: bool,
        _distribute: Unsupported,
        #[default_to(false)]
        clear: bool,
        python: Option<String>,
        extra_search_dir: Items,
        never_download: Option<bool>,
        prompt: Option<String>,
        // Every new environment has it.
        _pip: Option<bool>,
        symlinks: Option<bool>,
    }
);

argument_group!(
    /// Arguments of `pip.install` that the state has under other names.
    pub struct Renamed {
        _pip_download: Unsupported,
        pip_download_cache: Option<String>,
        pip_exists_action: Option<String>,
        #[default_to(false)]
        pip_ignore_installed: bool,
        #[default_to(false)]
        pip_upgrade: bool,
        #[default_to(false)]
        pip_no_cache_dir: bool,
        pip_cache_dir: Option<String>,
    }
);

functions!(
    /// Makes a virtual environment, with `venv_bin`: by default virtualenv if it is installed, else Python's venv.
    ///
    /// CLI Example: `salt '*' virtualenv.create /srv/app/venv user=app`
    #[function("virtualenv.create", Changes)]
    fn create(
        cx: &mut Context,
        path: String,
        creation: Creation,
        upgrade: Option<bool>,
        user: Option<String>,
        _terminal: Terminal,
        _saltenv: Option<String>,
    ) -> Result<Map> {
        let output = creation.run(cx, &path, user.as_deref(), upgrade == Some(true))?;
        Ok(describe_run(cx, output))
    }

    /// Gives the folder of a virtual environment's packages.
    ///
    /// CLI Example: `salt '*' virtualenv.get_site_packages /srv/app/venv`
    #[function("virtualenv.get_site_packages", Reads)]
    fn get_site_packages(cx: &mut Context, venv: String) -> Result<String> {
        ask_python(cx, &venv, None, &["-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])
    }
);

states!(
    /// Makes a virtual environment, and installs `requirements` and `pip_pkgs` in it. With clear=True, it is
    /// emptied on every run. It also takes the arguments of `pip.install`.
    #[state("virtualenv.managed" | "virtualenv.manage")]
    fn managed(
        cx: &mut Context,
        name: String,
        creation: Creation,
        pip_pkgs: Items,
        renamed: Renamed,
        install: Install,
    ) -> Result<Plan> {
        let install = renamed.merge(install, &name);
        // A missing file is found out before anything changes.
        install.files(cx)?;
        let exists = Path::new(&name).join("bin/python").exists();
        let has_packages = !pip_pkgs.0.is_empty() || !install.requirements.0.is_empty();
        let packages: Vec<_> = pip_pkgs.0.iter().map(String::as_str).collect();
        let predicted = match (exists, creation.clear) {
            (false, _) => Report::pending(format!("Virtualenv {name} is set to be created"), Map::new()),
            (true, true) => Report::pending(format!("Virtualenv {name} is set to be cleared"), Map::new()),
            _ if has_packages && !install.is_foreseen_idle(cx, &packages)? => {
                Report::pending(format!("Packages are set to be installed in virtualenv {name}"), Map::new())
            }
            _ => Report::done(format!("Virtualenv {name} is already created"), Map::new()),
        };
        Ok(crate::file::outcome::change(predicted, move |cx, changes| {
            let (pip, mut comment) = (install.pip(), "virtualenv exists");
            let freeze = |cx: &Context| pip.freeze(cx, &install.env_vars);
            let python_version = |cx: &Context| ask_python(cx, &name, pip.user(), &["-V"]);
            if !exists || creation.clear {
                // What is to be cleared may be broken.
                let old = exists.then(
                    || map! { "cleared_packages" => freeze(cx).ok(), "old" => python_version(cx).ok() },
                );
                creation.run(cx, &name, pip.user(), false)?.checked()?;
                changes.extend(old.unwrap_or_default());
                changes.set("new", python_version(cx)?);
                comment = if exists { "Cleared existing virtualenv" } else { "Created new virtualenv" };
            }
            if has_packages {
                let (before, output, after) =
                    (freeze(cx)?, run_install(cx, &install, &pip_pkgs)?, freeze(cx)?);
                if before != after {
                    changes.set(
                        "packages",
                        map! { "new" => only_in(&after, &before), "old" => only_in(&before, &after) },
                    );
                }
                if !output.is_success {
                    return Err(Error::Execution(format!("{comment}\n{}\n{}", output.stdout, output.stderr)));
                }
            }
            Ok(comment.into())
        }))
    }
);

impl Renamed {
    fn merge(self, mut install: Install, folder: &str) -> Install {
        install.bin_env = Some(folder.into());
        install.download_cache = self.pip_download_cache.or(install.download_cache);
        install.exists_action = self.pip_exists_action.or(install.exists_action);
        install.cache_dir = self.pip_cache_dir.or(install.cache_dir);
        install.ignore_installed |= self.pip_ignore_installed;
        install.upgrade |= self.pip_upgrade;
        install.no_cache_dir |= self.pip_no_cache_dir;
        install
    }
}

impl Creation {
    fn run(&self, cx: &Context, path: &str, user: Option<&str>, upgrade: bool) -> Result<Output> {
        let configured = || cx.pillar().ok()?.get_str("venv_bin").map(Value::to_string);
        let program = (self.venv_bin.clone().or_else(configured).or_else(|| cx.settings.text("venv_bin")))
            .or_else(|| which::find("virtualenv"))
            .unwrap_or_else(|| "venv".into());
        let python = self.python.as_deref().map(str::trim).filter(|python| !python.is_empty());
        if let Some(python) = python.filter(|python| which::find(python).is_none()) {
            return Err(Error::Execution(format!("Cannot find requested python ({python}).")));
        }
        let is_python =
            program.rsplit('/').next().is_some_and(|it| it.starts_with("python") || it.starts_with("pypy"));
        let command = match program.as_str() {
            "venv" => tool(python.unwrap_or("python3"), user)?.args(["-m", "venv"]),
            _ if is_python => {
                tool(&program, user)?.args(["-m", "venv"]).args(python.map(|it| format!("--python={it}")))
            }
            _ => tool(&program, user)?.args(python.map(|python| format!("--python={python}"))),
        };
        // Each program refuses the options that only the other has.
        let switches = [
            ("--system-site-packages", self.system_site_packages),
            ("--clear", self.clear),
            ("--never-download", self.never_download == Some(true)),
            ("--symlinks", self.symlinks == Some(true)),
            ("--upgrade", upgrade),
        ];
        let existed = Path::new(path).exists();
        let output = command
            .args(switches.iter().filter(|(_, is_on)| *is_on).map(|(switch, _)| switch))
            .args(self.extra_search_dir.0.iter().map(|folder| format!("--extra-search-dir={folder}")))
            .args(self.prompt.as_ref().map(|prompt| format!("--prompt={prompt}")))
            .operands([path])
            .run(cx)?;
        // The next run would take half an environment for a whole one. Its user removes it, not root.
        if !output.is_success && !existed && path.starts_with('/') {
            tool("rm", user)?.args(["-rf"]).operands([path]).run(cx)?;
        }
        Ok(output)
    }
}

fn ask_python(cx: &Context, venv: &str, user: Option<&str>, args: &[&str]) -> Result<String> {
    let python = format!("{venv}/bin/python");
    if !Path::new(&python).exists() {
        return Err(Error::Execution(format!(
            "Path '{venv}' does not appear to be a virtualenv: '{python}' not found."
        )));
    }
    tool(&python, user)?.args(args).run(cx)?.checked()
}

/// As in Salt, an empty text if there are none.
fn only_in(lines: &[String], others: &[String]) -> Value {
    let own: Value = lines.iter().filter(|line| !others.contains(line)).map(String::as_str).collect();
    if own.is_truthy() { own } else { "".into() }
}
