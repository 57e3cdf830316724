//! Parsing a command's options as Salt does, and the options that several commands share.

mod salt_flags;
mod saltfile;

use std::ffi::OsString;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use brine_proto::Call;
use brine_proto::local::MAX_REQUEST_BYTES;
use brine_topology::Config;
use brine_value::{Map, map};
use clap::{ArgMatches, Command};

pub use self::salt_flags::{EXECUTORS, OUTPUT, PROFILING, SaltFlag};
use self::saltfile::Saltfile;
use crate::logging::LogArgs;
use crate::program::{Program, Verb};
use crate::usage;

/// Ten years: far above any real wait, and far below what would overflow a deadline.
const MAX_SECONDS: f64 = 10.0 * 365.0 * 86_400.0;

// Fields here and in the commands are named as Salt names its options' values, which are a Saltfile's keys.
#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Configuration")]
pub struct ConfigArgs {
    /// The config folder [default: $SALT_CONFIG_DIR, else /etc/brine, else /etc/salt]
    #[arg(short, long, value_name = "DIR")]
    pub config_dir: Option<PathBuf>,
    /// A file of default options [default: $SALT_SALTFILE, else ./Saltfile, else ~/.salt/Saltfile]
    #[arg(long, value_name = "FILE")]
    saltfile: Option<PathBuf>,
    #[command(flatten)]
    pub log: LogArgs,
}

impl ConfigArgs {
    pub fn dir(&self) -> PathBuf {
        brine_topology::config_dir(self.config_dir.as_deref())
    }

    /// Starts logging, and reads the config folder.
    pub fn load(&self) -> Result<Config> {
        self.log.start()?;
        let config = Config::load(&self.dir(), None)?;
        self.log.restyle(&config);
        for warning in &config.warnings {
            log::warn!("{warning}");
        }
        Ok(config)
    }

    /// For work that needs no config folder.
    pub fn load_or_default(&self) -> Result<Config> {
        let dir = self.dir();
        if dir.try_exists().unwrap_or(true) {
            return self.load();
        }
        // The defaults are what an empty folder gives.
        self.log.start()?;
        Ok(Config { dir, ..Config::load(tempfile::tempdir()?.path(), None)? })
    }
}

#[derive(clap::Args, Debug)]
pub struct RootArgs {
    /// With --local or --states: take this folder for the base environment's files
    #[arg(long, value_name = "DIR")]
    pub file_root: Vec<PathBuf>,
    /// The same for pillar
    #[arg(long, value_name = "DIR")]
    pillar_root: Vec<PathBuf>,
}

impl RootArgs {
    pub fn is_empty(&self) -> bool {
        self.file_root.is_empty() && self.pillar_root.is_empty()
    }

    pub fn apply(&self, options: &mut Map) -> Result<()> {
        for (key, folders) in [("file_roots", &self.file_root), ("pillar_roots", &self.pillar_root)] {
            let absolute = |folder| Ok(std::path::absolute(folder)?.to_string_lossy().into_owned());
            if let folders @ [_, ..] = &folders.iter().map(absolute).collect::<Result<Vec<_>>>()?[..] {
                options.set(key, map! { "base" => folders.to_vec() });
            }
        }
        Ok(())
    }
}

#[derive(clap::Args, Debug)]
pub struct CallArgs {
    /// Keep the values of these keyword arguments as text
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    no_parse: Vec<String>,
    /// Read more options and arguments from stdin, one a line
    #[arg(long)]
    args_stdin: bool,
}

impl CallArgs {
    pub fn call(&self, function: &str, words: &[String]) -> Call {
        let no_parse: Vec<_> = self.no_parse.iter().map(|name| name.trim().to_owned()).collect();
        let (args, kwargs) = brine_value::args::parse(words, &no_parse);
        Call { function: function.to_owned(), args, kwargs }
    }
}

/// Reads the options from `words`, stdin and the Saltfile. Help, the version and syntax errors exit here.
pub fn parse<V: Verb>(program: Program, mut words: Vec<OsString>) -> Result<V> {
    let mut command = command::<V>(program);
    let mut matches = matches_or_exit(&mut command, &words);
    if matches!(matches.try_get_one("args_stdin"), Ok(Some(true))) {
        words.extend(words_from_stdin()?);
        matches = matches_or_exit(&mut command, &words);
    }
    if let Ok(named) = matches.try_get_one::<PathBuf>("saltfile")
        && let Some(saltfile) = Saltfile::find(named.cloned())?
    {
        let sections = match &program {
            Program::Salt(name) => std::slice::from_ref(name),
            Program::Brine(_) => V::SECTIONS,
        };
        words.splice(..0, saltfile.options(sections, &mut command, &matches)?);
        matches = matches_or_exit(&mut command, &words);
    }
    salt_flags::<V>().try_for_each(|flag| flag.check(&matches))?;
    Ok(V::from_arg_matches_mut(&mut matches)?)
}

/// Like Salt's parser, it takes any unambiguous prefix of a long option, and the last of a repeated one.
fn command<V: Verb>(program: Program) -> Command {
    program
        .name_command(V::command())
        .args(salt_flags::<V>().map(SaltFlag::arg))
        .no_binary_name(true)
        .infer_long_args(true)
        .args_override_self(true)
}

fn salt_flags<V: Verb>() -> impl Iterator<Item = &'static SaltFlag> {
    V::SALT_FLAGS.iter().copied().flatten()
}

fn matches_or_exit(command: &mut Command, words: &[OsString]) -> ArgMatches {
    command.try_get_matches_from_mut(words).unwrap_or_else(|error| error.exit())
}

fn words_from_stdin() -> Result<Vec<OsString>> {
    let mut text = String::new();
    let limit = MAX_REQUEST_BYTES as u64 + 1;
    std::io::stdin().take(limit).read_to_string(&mut text).context("cannot read arguments from stdin")?;
    if text.len() > MAX_REQUEST_BYTES {
        return Err(usage(format!("the arguments on stdin are above {} MiB", MAX_REQUEST_BYTES >> 20)));
    }
    Ok(text.lines().map(OsString::from).collect())
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    match text.trim().parse() {
        Ok(seconds @ 0.0..=MAX_SECONDS) => Ok(Duration::from_secs_f64(f64::abs(seconds))),
        _ => Err("expected a number of seconds, from 0 to ten years"),
    }
}

/// Parses a command line that is split at spaces, with no Saltfile.
#[cfg(test)]
pub fn parse_line<V: Verb>(line: &str) -> Result<V> {
    let matches = command::<V>(Program::Brine("test")).try_get_matches_from(line.split_whitespace())?;
    salt_flags::<V>().try_for_each(|flag| flag.check(&matches))?;
    Ok(V::from_arg_matches(&matches)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{call, check, cloud, demo, exec, key, node, run, tree};

    #[test]
    fn no_command_has_clashing_options() {
        let program = Program::Brine("test");
        command::<call::Args>(program).debug_assert();
        command::<check::Args>(program).debug_assert();
        command::<cloud::Args>(program).debug_assert();
        command::<demo::Args>(program).debug_assert();
        command::<exec::Args>(program).debug_assert();
        command::<key::Args>(program).debug_assert();
        command::<node::Args>(program).debug_assert();
        command::<run::Args>(program).debug_assert();
        command::<tree::Args>(program).debug_assert();
    }

    #[test]
    fn a_salt_flag_is_refused_only_if_it_would_have_mattered() {
        assert!(parse_line::<exec::Args>("--state-output terse --hard-crash * test.ping").is_ok());
        for line in ["-R %web test.ping", "* test.ping --metadata=other"] {
            let error = parse_line::<exec::Args>(line).unwrap_err();
            assert!(error.is::<crate::Usage>() && error.to_string().contains("lacks"), "{line}: {error}");
        }
    }

    #[test]
    fn seconds_are_finite_and_not_negative() {
        assert_eq!(seconds("1.5"), Ok(Duration::from_millis(1500)));
        assert_eq!(seconds("-0"), Ok(Duration::ZERO));
        for text in ["", "-1", "nan", "inf", "1e30", "5s"] {
            assert!(seconds(text).is_err(), "{text}");
        }
    }
}
