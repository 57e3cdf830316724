//! The packages of Python, Ruby and Node.js.

mod gem;
mod npm;
mod pip;
mod private_folder;
mod virtualenv;

use brine_value::{Map, Value, map};

use crate::error::Result;
use crate::function::{Context, FromValue, Subject};
use crate::process::{Output, Tool};

pub const SUBJECT: Subject = Subject {
    title: "Languages' packages",
    functions: &[
        pip::change::FUNCTIONS,
        pip::query::FUNCTIONS,
        virtualenv::FUNCTIONS,
        gem::FUNCTIONS,
        npm::FUNCTIONS,
    ],
    states: &[pip::states::STATES, virtualenv::STATES, gem::STATES, npm::STATES],
};

/// Further variables for a program: a dictionary, or a list of them.
#[derive(Clone, Default)]
pub struct Variables(Vec<(String, String)>);

impl FromValue for Variables {
    const OPTIONAL: bool = true;

    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        crate::cmd::options::Variables::from_value(value).map(|variables| Self(variables.0))
    }
}

impl Variables {
    fn apply(&self, tool: Tool) -> Tool {
        self.0.iter().fold(tool, |tool, (name, value)| tool.env(name, value))
    }
}

/// Packages' build scripts read UTF-8 files, which fails in the C locale.
fn tool(program: &str, user: Option<&str>) -> Result<Tool> {
    Tool::find(program)?.env("LC_ALL", "C.UTF-8").run_as(user.filter(|user| !user.is_empty()))
}

/// As `cmd.run_all` gives it, but for `pid`. A failure fails the job.
fn describe_run(cx: &mut Context, output: Output) -> Map {
    cx.retcode = output.code;
    map! { "retcode" => output.code, "stdout" => output.stdout, "stderr" => output.stderr }
}

/// For comments and changes, since a URL may hold a password.
fn without_credentials(text: &str) -> String {
    let parts = text.split_once("://").and_then(|(scheme, rest)| {
        let at = rest.split('/').next()?.rfind('@')?;
        Some((scheme, &rest[at..]))
    });
    parts.map_or(text.into(), |(scheme, rest)| format!("{scheme}://****{rest}"))
}
