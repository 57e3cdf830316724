//! `pip`: Python's packages.

pub mod change;
pub mod options;
pub mod query;
mod requirement;
pub mod requirements_file;
pub mod states;

use std::path::Path;

use brine_value::{Map, Value, json};

use super::Variables;
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Unsupported, argument_group};
use crate::process::Tool;

argument_group!(
    /// One Python's pip, and how to run it.
    pub struct Pip {
        pub bin_env: Option<String>,
        pub user: Option<String>,
        pub cwd: Option<String>,
    }
);

argument_group!(
    pub struct Terminal {
        _use_vt: Unsupported,
    }
);

/// A list, or text with commas between its items.
#[derive(Clone, Default)]
pub struct Items(pub Vec<String>);

impl FromValue for Items {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(Self(match value {
            _ if !value.is_truthy() => Vec::new(),
            Value::Str(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
            other => Vec::from_value(other)?,
        }))
    }
}

impl Pip {
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref().filter(|user| !user.is_empty())
    }

    /// `bin_env` is a virtualenv, a Python or a pip. Without it, the system's Python is meant.
    pub fn tool(&self, variables: &Variables) -> Result<Tool> {
        let bin_env = self.bin_env.as_deref().filter(|path| !path.is_empty());
        let virtualenv = bin_env.filter(|path| Path::new(path).is_dir());
        let program = match (virtualenv, bin_env) {
            (Some(folder), _) => ["python", "bin/python", "bin/python3"]
                .iter()
                .find_map(|name| which::find(&format!("{folder}/{name}")))
                .ok_or_else(|| format!("Could not find a pip binary in virtualenv {folder}")),
            (None, Some(path)) => {
                which::find(path).ok_or_else(|| format!("Could not find a pip binary at {path}"))
            }
            (None, None) => ["python3", "python"]
                .into_iter()
                .find_map(which::find)
                .ok_or("Could not find a `pip` binary".into()),
        };
        let program = program.map_err(Error::Execution)?;
        let is_python =
            program.rsplit('/').next().is_some_and(|name| name.contains("python") || name.contains("pypy"));
        let mut tool = super::tool(&program, self.user())?
            .args(if is_python { &["-m", "pip"][..] } else { &[] })
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("PIP_NO_INPUT", "1")
            .cwd(self.cwd.as_deref().filter(|cwd| !cwd.is_empty()).unwrap_or("/"));
        if let Some(folder) = virtualenv {
            tool = tool.env("VIRTUAL_ENV", folder);
        }
        Ok(variables.apply(tool))
    }

    /// Each package's version by its normal name, in the folder `target` if one is given.
    pub fn installed(&self, cx: &Context, variables: &Variables, target: Option<&str>) -> Result<Map> {
        let listing = listing(cx, self.tool(variables)?, target.map(|folder| format!("--path={folder}")))?;
        Ok(listing
            .iter()
            .map(|package| (normal_name(&field(package, "name")), field(package, "version")))
            .collect())
    }

    pub fn freeze(&self, cx: &Context, variables: &Variables) -> Result<Vec<String>> {
        let printed = self.tool(variables)?.args(["freeze", "--all"]).run(cx)?.checked()?;
        Ok(printed.lines().map(String::from).collect())
    }

    /// The newest version and its kind of file, for each package that has a newer one.
    fn upgrades(&self, cx: &Context) -> Result<Map> {
        let listing = listing(cx, self.tool(&Variables::default())?, Some("--outdated".into()))?;
        let latest = |it| format!("{} [{}]", field(it, "latest_version"), field(it, "latest_filetype"));
        Ok(listing.iter().map(|package| (field(package, "name"), latest(package))).collect())
    }
}

fn listing(cx: &Context, pip: Tool, option: Option<String>) -> Result<Vec<Value>> {
    let printed = pip.args(["list", "--format=json"]).args(option).run(cx)?.checked()?;
    match printed.lines().find(|line| line.starts_with('[')).map(json::parse) {
        Some(Ok(Value::List(packages))) => Ok(packages),
        _ => Err(Error::Execution(format!("pip did not list its packages as JSON: {printed}"))),
    }
}

fn field(package: &Value, key: &str) -> String {
    package.as_map().and_then(|package| package.get_str(key)).map(Value::to_string).unwrap_or_default()
}

/// PEP 503.
fn normal_name(name: &str) -> String {
    let mut letters: Vec<_> = name.to_lowercase().replace(['_', '.'], "-").chars().collect();
    letters.dedup_by(|a, b| (*a, *b) == ('-', '-'));
    letters.into_iter().collect()
}
