//! `npm`: the packages of Node.js.

use brine_value::{Map, Value, json, map};

use super::{Variables, tool, without_credentials};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, Report, Word, argument_group, functions, states};
use crate::process::Tool;

argument_group!(
    /// A project's packages, or without `dir` the global ones.
    pub struct Npm {
        dir: Option<String>,
        runas: Option<String>,
        env: Variables,
    }
);

/// A name with or without `@version`, a path or a URL.
struct Package(String);

functions!(
    /// Installs packages globally, or in the project `dir`. Without packages, it installs the project's own.
    ///
    /// CLI Example: `salt '*' npm.install typescript@5.4.5`
    #[function("npm.install", Changes)]
    fn install(
        cx: &mut Context,
        pkg: Option<Package>,
        pkgs: Option<Vec<Package>>,
        dir: Option<String>,
        runas: Option<String>,
        registry: Option<String>,
        env: Variables,
        #[default_to(false)] dry_run: bool,
        #[default_to(true)] _silent: bool,
    ) -> Result<Value> {
        let packages = pkg.map(|only| vec![only]).or(pkgs).unwrap_or_default();
        Npm { dir, runas, env }.install(cx, &packages, registry.as_deref(), dry_run)
    }

    /// Removes a package, globally or from the project `dir`.
    ///
    /// CLI Example: `salt '*' npm.uninstall typescript`
    #[function("npm.uninstall", Changes)]
    fn uninstall(cx: &mut Context, pkg: Package, npm: Npm) -> Result<bool> {
        npm.uninstall(cx, &pkg).map(|()| true)
    }

    /// Describes the installed packages, or the one named.
    ///
    /// CLI Example: `salt '*' npm.list dir=/srv/app depth=0`
    #[function("npm.list", Reads)]
    fn list(cx: &mut Context, pkg: Option<Package>, npm: Npm, depth: Option<u64>) -> Result<Map> {
        npm.list(cx, pkg.as_ref(), depth)
    }

    /// Empties npm's cache, which it does only with force=True.
    ///
    /// CLI Example: `salt '*' npm.cache_clean force=True`
    #[function("npm.cache_clean", Changes)]
    fn cache_clean(
        cx: &mut Context,
        path: Option<Word>,
        runas: Option<String>,
        env: Variables,
        #[default_to(false)] force: bool,
    ) -> Result<bool> {
        let command = npm(runas.as_deref(), &env)?.args(["cache", "clean"]).args(force.then_some("--force"));
        Ok(command.args(path).run(cx)?.is_success)
    }

    /// Gives the keys in npm's cache, one on each line.
    ///
    /// CLI Example: `salt '*' npm.cache_list`
    #[function("npm.cache_list", Reads)]
    fn cache_list(
        cx: &mut Context,
        path: Option<Word>,
        runas: Option<String>,
        env: Variables,
    ) -> Result<String> {
        npm(runas.as_deref(), &env)?.args(["cache", "ls"]).args(path).run(cx)?.checked()
    }

    /// Gives the folder of npm's cache.
    ///
    /// CLI Example: `salt '*' npm.cache_path`
    #[function("npm.cache_path", Reads)]
    fn cache_path(cx: &mut Context, runas: Option<String>, env: Variables) -> Result<String> {
        npm(runas.as_deref(), &env)?.args(["config", "get", "cache"]).run(cx)?.checked()
    }
);

states!(
    /// Installs the package `name`, or those in `pkgs`, globally or in the project `dir`. Each may end in
    /// `@version` or `@range`.
    #[state("npm.installed")]
    fn installed(
        cx: &mut Context,
        name: Package,
        pkgs: Option<Vec<Package>>,
        dir: Option<String>,
        user: Option<String>,
        #[default_to(false)] force_reinstall: bool,
        registry: Option<String>,
        env: Variables,
    ) -> Result<Plan> {
        let npm = Npm { dir, runas: user, env };
        let before = match npm.list(cx, None, Some(0)) {
            Ok(before) => before,
            Err(error) => {
                return Ok(Plan::failed(format!(
                    "Error looking up '{}': {}",
                    name.shown(),
                    error.into_text()
                )));
            }
        };
        let wanted = pkgs.filter(|pkgs| !pkgs.is_empty()).unwrap_or_else(|| vec![name]);
        let all = shown(&wanted).join(", ");
        let (mut missing, mut satisfying) = (Vec::new(), Vec::new());
        for package in wanted {
            match npm.satisfying(cx, &package, &before)?.filter(|_| !force_reinstall) {
                Some(found) => satisfying.push(found),
                None => missing.push(package),
            }
        }
        let satisfied = format!("Package(s) '{all}' satisfied by {}", satisfying.join(", "));
        if missing.is_empty() {
            return Ok(Plan::unchanged(satisfied));
        }
        let (names, changes) = (shown(&missing).join(", "), listed_as_new(shown(&missing)));
        let predicted =
            Report::pending(format!("NPM package(s) '{names}' are set to be installed"), changes.clone());
        Ok(Plan::change(predicted, move |cx| {
            if let Err(error) = npm.install(cx, &missing, registry.as_deref(), false) {
                return Ok(Report::failed(format!("Error installing '{all}': {error}"), Map::new()));
            }
            // Only now is it known what a tag, a path or a URL stands for.
            Ok(if !force_reinstall && npm.list(cx, None, Some(0))? == before {
                Report::done(format!("Package(s) '{all}' satisfied by what is installed"), Map::new())
            } else {
                Report::done(format!("Package(s) '{names}' successfully installed"), changes)
            })
        }))
    }

    /// Removes a package, globally or from the project `dir`.
    #[state("npm.removed")]
    fn removed(cx: &mut Context, name: Package, dir: Option<String>, user: Option<String>) -> Result<Plan> {
        let (npm, label) = (Npm { dir, runas: user, env: Variables::default() }, name.shown());
        if version_of(&npm.list(cx, None, Some(0))?, &name.0).is_none() {
            return Ok(Plan::unchanged(format!("Package '{label}' is not installed")));
        }
        Ok(Plan::change(
            Report::pending(format!("Package '{label}' is set to be removed"), Map::new()),
            move |cx| {
                Ok(match npm.uninstall(cx, &name) {
                    Ok(()) => Report::done(
                        format!("Package '{label}' was successfully removed"),
                        map! { label => "Removed" },
                    ),
                    Err(error) => {
                        Report::failed(format!("Error removing package '{label}': {error}"), Map::new())
                    }
                })
            },
        ))
    }

    /// Installs what the package.json in the folder `name` asks for.
    #[state("npm.bootstrap")]
    fn bootstrap(
        cx: &mut Context,
        name: String,
        user: Option<String>,
        #[default_to(true)] _silent: bool,
    ) -> Result<Plan> {
        let npm = Npm { dir: Some(name.clone()), runas: user, env: Variables::default() };
        let folder = name.clone();
        let run = move |cx: &Context, is_dry| {
            let failure = |error: Error| Error::Execution(format!("Error Bootstrapping '{folder}': {error}"));
            npm.install(cx, &[], None, is_dry).map(|counts| has_changes(&counts)).map_err(failure)
        };
        if cx.is_test && !run(cx, true)? {
            return Ok(Plan::unchanged(format!("{name} is already bootstrapped")));
        }
        Ok(Plan::change(
            Report::pending(format!("{name} is set to be bootstrapped"), Map::new()),
            move |cx| {
                Ok(match run(cx, false)? {
                    true => Report::done(
                        "Directory was successfully bootstrapped",
                        map! { name => "Bootstrapped" },
                    ),
                    false => Report::done("Directory is already bootstrapped", Map::new()),
                })
            },
        ))
    }
);

fn npm(user: Option<&str>, variables: &Variables) -> Result<Tool> {
    Ok(variables.apply(tool("npm", user)?.env("npm_config_update_notifier", "false")))
}

impl Npm {
    fn command(&self, verb: &str) -> Result<Tool> {
        let command = npm(self.runas.as_deref(), &self.env)?.args([verb, "--json"]);
        Ok(match self.dir.as_deref().filter(|dir| !dir.is_empty()) {
            Some(dir) if std::path::Path::new(dir).is_dir() => command.cwd(dir),
            Some(dir) => return Err(Error::Execution(format!("The folder {dir} does not exist"))),
            None => command.args(["--global"]),
        })
    }

    /// Gives npm's counts of packages.
    fn install(
        &self,
        cx: &Context,
        packages: &[Package],
        registry: Option<&str>,
        is_dry: bool,
    ) -> Result<Value> {
        let mut command = self.command("install")?.args(["--no-audit", "--no-fund"]);
        // Other users could read its password among the arguments.
        if let Some(registry) = registry {
            command = command.env("npm_config_registry", registry);
        }
        let dry = if is_dry { &["--dry-run", "--ignore-scripts"][..] } else { &[] };
        let printed = command.args(dry).operands(packages.iter().map(|it| &it.0)).run(cx)?.checked()?;
        // A project's own scripts print before it.
        let start = printed.rfind("\n{").unwrap_or(0);
        Ok(json::parse(&printed[start..]).unwrap_or_else(|_| printed.as_str().into()))
    }

    fn uninstall(&self, cx: &Context, package: &Package) -> Result<()> {
        self.command("uninstall")?.args(["--no-audit"]).operands([&package.0]).run(cx)?.checked().map(drop)
    }

    /// npm fails if a dependency is missing, and still lists the rest.
    fn list(&self, cx: &Context, only: Option<&Package>, depth: Option<u64>) -> Result<Map> {
        let command = self.command("list")?.args(depth.map(|depth| format!("--depth={depth}")));
        let output = command.operands(only.map(|package| &package.0)).run(cx)?;
        match json::parse(&output.stdout) {
            Ok(Value::Map(tree)) => {
                Ok(tree.get_str("dependencies").and_then(Value::as_map).cloned().unwrap_or_default())
            }
            _ => Err(Error::Execution(
                output.complaint().unwrap_or("npm did not list its packages as JSON".into()),
            )),
        }
    }

    /// The installed `name@version` that fits, if that can be told without the registry. npm judges a range.
    fn satisfying(&self, cx: &Context, package: &Package, installed: &Map) -> Result<Option<String>> {
        let at = package.0.rfind('@').filter(|at| *at > 0);
        let (name, wanted) =
            at.map_or((package.0.as_str(), ""), |at| (&package.0[..at], &package.0[at + 1..]));
        let Some(version) = version_of(installed, name) else { return Ok(None) };
        let is_range = wanted.starts_with(|c: char| c.is_ascii_digit() || "^~<>=*".contains(c));
        let fits = wanted.is_empty()
            || wanted == version
            || (is_range && version_of(&self.list(cx, Some(package), Some(0))?, name).is_some());
        Ok(fits.then(|| format!("{name}@{version}")))
    }
}

impl Package {
    fn shown(&self) -> String {
        without_credentials(&self.0)
    }
}

impl FromValue for Package {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let text = Some(String::from_value(value)?).filter(|text| !text.is_empty() && !text.starts_with('-'));
        text.map(Self).ok_or("a package, which does not start with '-'")
    }
}

fn shown(packages: &[Package]) -> Vec<String> {
    packages.iter().map(Package::shown).collect()
}

fn listed_as_new(names: Vec<String>) -> Map {
    map! { "old" => Value::List(Vec::new()), "new" => names }
}

fn version_of<'a>(installed: &'a Map, name: &str) -> Option<&'a str> {
    installed.get_str(name)?.as_map()?.get_str("version")?.as_str()
}

/// npm 6 has lists where later releases have counts. Any other answer may mean a change.
fn has_changes(counts: &Value) -> bool {
    let is_any = |counts: &Map| {
        ["added", "removed", "changed", "updated"]
            .iter()
            .any(|key| counts.get_str(key).is_some_and(Value::is_truthy))
    };
    counts.as_map().is_none_or(is_any)
}
