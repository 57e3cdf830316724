//! The Saltfile: default options, in a section for each command.

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Result;
use brine_value::yaml::{self, Lines};
use brine_value::{Map, Value, text};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::usage;

const MAX_SALTFILE_BYTES: usize = 1 << 20;

pub struct Saltfile {
    path: PathBuf,
    sections: Map,
    lines: Lines,
}

impl Saltfile {
    /// Reads the file that was named, or else one from the usual places. An empty name asks for none.
    pub fn find(named: Option<PathBuf>) -> Result<Option<Self>> {
        let usual = || {
            let in_home = std::env::home_dir().map(|home| home.join(".salt/Saltfile"));
            [PathBuf::from("Saltfile")].into_iter().chain(in_home).find(|path| path.is_file())
        };
        let path = named.or_else(|| std::env::var_os("SALT_SALTFILE").map(PathBuf::from)).or_else(usual);
        let Some(path) = path.filter(|path| !path.as_os_str().is_empty()) else { return Ok(None) };

        let mut bytes = Vec::new();
        fs_err::File::open(&path)
            .and_then(|file| file.take(MAX_SALTFILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| usage(format!("cannot read the Saltfile {}: {error}", path.display())))?;
        Self::parse(path, &bytes).map(Some)
    }

    fn parse(path: PathBuf, bytes: &[u8]) -> Result<Self> {
        let invalid = |reason: &dyn std::fmt::Display| usage(format!("{}: {reason}", path.display()));
        if bytes.len() > MAX_SALTFILE_BYTES {
            return Err(invalid(&"a Saltfile may hold at most 1 MiB"));
        }
        let text = text::decode(bytes).map_err(|error| invalid(&error))?;
        let (document, lines) = yaml::load_located(&text).map_err(|error| invalid(&error))?;
        let sections = match document {
            Value::Null => Map::new(),
            Value::Map(sections) => sections,
            _ => return Err(invalid(&"expected a section for each command, such as `salt:`")),
        };
        Ok(Self { path, sections, lines })
    }

    /// The first of `sections` that exists, as command-line options, without those that `given` overrides.
    ///
    /// Keys that name no option are passed over: commands share sections, and Salt allows any key.
    pub fn options(
        &self,
        sections: &[&str],
        command: &mut Command,
        given: &ArgMatches,
    ) -> Result<Vec<OsString>> {
        let found = sections.iter().find_map(|name| Some((name, self.sections.get_str(name)?)));
        let (section, entries) = match found {
            None | Some((_, Value::Null)) => return Ok(Vec::new()),
            Some((section, Value::Map(entries))) => (section, entries),
            Some((section, _)) => {
                return Err(self.mistake(&[section], "expected `option: value` lines under it"));
            }
        };
        let mut options = Vec::new();
        for (key, value) in entries {
            let (key, value) = match (key.to_string(), value) {
                // Salt keeps `--hide-timeout` as its opposite.
                (key, Value::Bool(show)) if key == "show_timeout" => {
                    ("hide_timeout".to_owned(), &Value::Bool(!show))
                }
                // YAML reads the key `yes` as a boolean.
                (_, value) if *key == Value::Bool(true) => ("yes".to_owned(), value),
                entry => entry,
            };
            let Some(arg) = find_arg(command, &key).filter(|arg| !is_overridden(arg, command, given)) else {
                continue;
            };
            let words = words_for(arg, value);
            if let Err(error) = command.try_get_matches_from_mut(&words) {
                let message = error.to_string();
                let reason = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
                let reason = match error.kind() {
                    ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => "it cannot be a default",
                    _ => reason,
                };
                return Err(self.mistake(&[section, &key], reason));
            }
            options.extend(words);
        }
        Ok(options)
    }

    fn mistake(&self, keys: &[&str], reason: &str) -> anyhow::Error {
        let line = self.lines.of(keys).unwrap_or(1);
        usage(format!("{}: line {line}: `{}`: {reason}", self.path.display(), keys.join(":")))
    }
}

fn find_arg<'a>(command: &'a Command, key: &str) -> Option<&'a Arg> {
    let long = key.replace('_', "-");
    let is_named = |arg: &&Arg| {
        arg.get_id() == key
            || arg.get_long() == Some(&long)
            || arg.get_all_aliases().is_some_and(|aliases| aliases.contains(&long.as_str()))
    };
    command.get_arguments().filter(|arg| !arg.is_positional()).find(is_named)
}

/// Whether the command line has this option, or one that excludes it.
fn is_overridden(arg: &Arg, command: &Command, given: &ArgMatches) -> bool {
    let is_given = |id: &clap::Id| given.value_source(id.as_str()) == Some(ValueSource::CommandLine);
    is_given(arg.get_id())
        || command.get_groups().any(|group| {
            group.get_args().any(|id| id == arg.get_id())
                && !group.clone().is_multiple()
                && group.get_args().any(is_given)
        })
}

fn words_for(arg: &Arg, value: &Value) -> Vec<OsString> {
    let long = arg.get_long().unwrap_or_default();
    let with_value = |value: &Value| format!("--{long}={value}").into();
    match value {
        _ if !arg.get_action().takes_values() => {
            value.is_truthy().then(|| format!("--{long}").into()).into_iter().collect()
        }
        Value::Null => Vec::new(),
        Value::Str(text) if text.is_empty() => Vec::new(),
        Value::List(items) if matches!(arg.get_action(), ArgAction::Append) => {
            items.iter().map(with_value).collect()
        }
        value => vec![with_value(value)],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::Program;

    fn options(text: &str, line: &str) -> Result<String> {
        let mut command = crate::options::command::<crate::exec::Args>(Program::Salt("salt"));
        let given = command.try_get_matches_from_mut(line.split_whitespace())?;
        let options =
            Saltfile::parse("Saltfile".into(), text.as_bytes())?.options(&["salt"], &mut command, &given)?;
        Ok(options.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn keys_are_salts_names_or_long_options() {
        let text = "salt:\n  config_dir: /x\n  output: json\n  cli_summary: true\n  static: false\n  \
                    show_timeout: false\n  site: [eu, us]\n  out-indent: -1\n  color_theme: x\n\
                    salt-key:\n  yes: true\n";
        assert_eq!(
            options(text, "").unwrap(),
            "--config-dir=/x --out=json --summary --hide-timeout --site=eu --site=us --out-indent=-1"
        );
    }

    #[test]
    fn the_command_line_wins() {
        let text = "salt: {timeout: 9, grain: true, site: eu, verbose: true}";
        assert_eq!(options(text, "-t 1 -L --site us").unwrap(), "--verbose");
    }

    #[test]
    fn mistakes_name_the_file_and_key() {
        let error = options("salt:\n  timeout: soon", "").unwrap_err().to_string();
        assert!(error.starts_with("Saltfile: line 2: `salt:timeout`: invalid value 'soon'"), "{error}");
        for text in ["salt: 3", "[salt]", "salt: {", "salt: {help: true}"] {
            assert!(options(text, "").unwrap_err().to_string().starts_with("Saltfile: "), "{text}");
        }
        assert_eq!(options("", "").unwrap(), "");
    }
}
