//! Which of a package's files differ from what rpm installed.

use brine_output::Format;
use brine_value::{Map, Value, map};

use super::inspect::select;
use crate::cmd::options::Separated;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};
use crate::process::Tool;

/// What each column of `rpm --verify` is about.
const MISMATCHES: &str =
    "size,mode,md5sum,device major/minor number,readlink path,user,group,mtime,capabilities";

/// A state's `pkg_verify`.
pub struct Verification {
    pub is_wanted: bool,
    ignored: Vec<String>,
    options: Vec<String>,
}

impl Verification {
    /// The altered files, as a comment shows them.
    pub fn run(&self, cx: &Context, name: &str) -> Result<Option<String>> {
        let files =
            Some(verify(cx, &[name.to_owned()], &self.ignored, &self.options)?).filter(|it| !it.is_empty());
        Ok(files.map(|it| {
            brine_output::render(Format::Nested, &it.into(), &Default::default()).trim_end().into()
        }))
    }
}

impl FromValue for Verification {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let setting = |key| {
            let given = value.as_list().unwrap_or_default().iter().find_map(|it| it.as_map()?.get_str(key));
            given.map_or(Ok(Vec::new()), |it| Separated::from_value(it.clone()).map(|it| it.0))
        };
        let is_wanted = value.is_truthy();
        Ok(Self { is_wanted, ignored: setting("ignore_types")?, options: setting("verify_options")? })
    }
}

pub fn verify(cx: &Context, names: &[String], ignored: &[String], options: &[String]) -> Result<Map> {
    // Others, such as `pipe`, would run a command.
    if let Some(option) =
        options.iter().find(|it| !it.starts_with("no") || !it.chars().all(char::is_alphanumeric))
    {
        return Err(Error::Invocation(format!(
            "'{option}' is not an option of rpm --verify, such as nodeps"
        )));
    }
    let command =
        Tool::find("rpm")?.args(["--verify"]).args(options.iter().map(|option| format!("--{option}")));
    let output = select(command, names).run(cx)?;
    let absent = output.stdout.lines().find(|line| line.ends_with(" is not installed")).map(str::to_owned);
    if let Some(complaint) = absent.or(output.complaint().filter(|_| output.stdout.is_empty())) {
        return Err(Error::Execution(format!("Failed to verify package(s): {complaint}")));
    }
    let mut files = Map::new();
    for (marks, path) in output.stdout.lines().filter_map(|line| Some(line.split_at(line.find(" /")? + 1))) {
        let mut words = marks.split_whitespace();
        let mut file = match words.next() {
            Some("missing") => map! { "missing" => true },
            Some(columns) if columns.len() == MISMATCHES.split(',').count() => {
                let differing =
                    columns.chars().zip(MISMATCHES.split(',')).filter(|(it, _)| !".?".contains(*it));
                map! { "mismatch" => differing.map(|(_, what)| what).collect::<Value>() }
            }
            _ => continue,
        };
        let kinds = ["config", "doc", "ghost", "license", "readme"];
        let kind = words.next().and_then(|letter| kinds.into_iter().find(|kind| kind.starts_with(letter)));
        file.extend(kind.map(|kind| ("type".into(), kind.into())));
        if !ignored.iter().any(|it| Some(it.as_str()) == kind) {
            files.set(path, file);
        }
    }
    Ok(files)
}
