//! Which command was asked for: by the name the binary was called as, or else by a verb.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use brine_modules::SALT_VERSION;
use clap::{Arg, ArgAction, Command};

use crate::options::{self, SaltFlag};
use crate::{call, check, cloud, cp, demo, exec, key, manual, node, run, tree, usage};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A command's parsed options, and what it does with them.
pub trait Verb: clap::Parser {
    /// The Saltfile sections that it reads: the first of them that the file has.
    const SECTIONS: &[&str];
    /// The flags of its Salt counterpart that have no field here.
    const SALT_FLAGS: &[&[SaltFlag]] = &[];

    fn run(self, program: Program) -> Result<ExitCode>;
}

/// The name that a command runs under.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Program {
    /// `brine` with this verb.
    Brine(&'static str),
    /// One of Salt's programs, such as `salt-key`.
    Salt(&'static str),
}

impl Program {
    /// How this operator would call a runner.
    pub fn runner(self) -> &'static str {
        match self {
            Self::Brine(_) => "brine run",
            Self::Salt(_) => "salt-run",
        }
    }

    /// Gives a command its name, and `--version`. Scripts read Salt's release from the second word.
    pub fn name_command(self, command: Command) -> Command {
        let (name, typed, version) = match self {
            Self::Brine(verb) => (
                "brine",
                format!("brine {verb}").trim_end().to_owned(),
                format!("{VERSION} (follows Salt {SALT_VERSION})"),
            ),
            Self::Salt(name) => (name, name.to_owned(), format!("{SALT_VERSION} (Brine {VERSION})")),
        };
        let flag = Arg::new("version").short('V').long("version").alias("versions-report");
        command
            .name(name)
            .bin_name(typed)
            .version(&*version.leak())
            .disable_version_flag(true)
            .arg(flag.action(ArgAction::Version).help("Print the version"))
    }
}

struct Entry {
    verb: &'static str,
    salt_names: &'static [&'static str],
    command: fn() -> Command,
    main: fn(Program, Vec<OsString>) -> Result<ExitCode>,
}

const fn entry<V: Verb>(verb: &'static str, salt_names: &'static [&'static str]) -> Entry {
    Entry {
        verb,
        salt_names,
        command: V::command,
        main: |program, words| options::parse::<V>(program, words)?.run(program),
    }
}

const ENTRIES: &[Entry] = &[
    entry::<node::Args>("node", &["salt-master", "salt-syndic", "salt-minion", "salt-api"]),
    entry::<exec::Args>("exec", &["salt"]),
    entry::<cp::Args>("cp", &["salt-cp"]),
    entry::<key::Args>("key", &["salt-key"]),
    entry::<call::Args>("call", &["salt-call"]),
    entry::<run::Args>("run", &["salt-run"]),
    entry::<cloud::Args>("cloud", &["salt-cloud"]),
    entry::<tree::Args>("tree", &[]),
    entry::<check::Args>("check", &[]),
    entry::<demo::Args>("demo", &[]),
    entry::<manual::ManArgs>("man", &[]),
    entry::<manual::CompletionsArgs>("completions", &[]),
];

/// Salt's programs that have no counterpart, by the name or verb that asks for them.
const LACKING: &[(&[&str], &str)] =
    &[(&["salt-ssh"], "running over SSH (salt-ssh)"), (&["salt-proxy"], "proxy minions (salt-proxy)")];

/// Runs the command that `argv` asks for. Only that command's parser is built, since start-up time counts.
pub fn dispatch(argv: Vec<OsString>) -> Result<ExitCode> {
    let mut argv = argv.into_iter();
    let path = argv.next().unwrap_or_default();
    let called_as = Path::new(&path).file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let mut words: Vec<_> = argv.collect();

    if called_as == brine_node::PAM_HELPER {
        return brine_node::answer_for_pam();
    }
    refuse_lacking(called_as)?;
    for entry in ENTRIES {
        if let Some(name) = entry.salt_names.iter().find(|name| **name == called_as) {
            return (entry.main)(Program::Salt(name), words);
        }
    }
    if let Some((position, entry)) = find_verb(&words) {
        words.remove(position);
        return (entry.main)(Program::Brine(entry.verb), words);
    }
    refuse_lacking(words.first().and_then(|word| word.to_str()).unwrap_or_default())?;

    // What is left asks for help or the version, or is a mistake: clap words all three, and exits.
    overview().no_binary_name(true).get_matches_from(words);
    Err(usage("no command was given\nhint: `brine --help` lists them"))
}

/// `brine`, with every verb below it.
pub fn overview() -> Command {
    let overview = Command::new("brine")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommands(ENTRIES.iter().map(|entry| (entry.command)().name(entry.verb)))
        .arg_required_else_help(true);
    Program::Brine("").name_command(overview)
}

/// Each of Salt's programs, with the verb that it stands for.
pub fn salt_commands() -> impl Iterator<Item = (String, Command)> {
    ENTRIES.iter().flat_map(|entry| {
        let command = move |name: &&'static str| Program::Salt(name).name_command((entry.command)());
        entry.salt_names.iter().map(move |name| (entry.verb.to_owned(), command(name)))
    })
}

fn refuse_lacking(name: &str) -> Result<()> {
    match LACKING.iter().find(|(names, _)| names.contains(&name)) {
        Some((_, feature)) => Err(usage(format!("this release of Brine lacks {feature}"))),
        None => Ok(()),
    }
}

/// The verb is the first word, unless options stand before it.
fn find_verb(words: &[OsString]) -> Option<(usize, &'static Entry)> {
    const TAKE_A_PATH: [&str; 4] = ["-c", "--config-dir", "--saltfile", "--log-file"];
    let options_first = words.first()?.as_encoded_bytes().starts_with(b"-");
    let candidates = if options_first { words } else { &words[..1] };
    candidates.iter().enumerate().find_map(|(position, word)| {
        let is_path = position > 0 && TAKE_A_PATH.iter().any(|option| words[position - 1] == *option);
        ENTRIES.iter().find(|entry| !is_path && word == entry.verb).map(|entry| (position, entry))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verb_of(line: &str) -> Option<(usize, &'static str)> {
        let words: Vec<_> = line.split_whitespace().map(OsString::from).collect();
        find_verb(&words).map(|(position, entry)| (position, entry.verb))
    }

    #[test]
    fn the_verb_may_follow_options() {
        assert_eq!(verb_of("exec run test.ping"), Some((0, "exec")));
        assert_eq!(verb_of("-c demo --out json key -L"), Some((4, "key")));
        assert_eq!(verb_of("help exec"), None);
        assert_eq!(verb_of("--version"), None);
        assert_eq!(verb_of(""), None);
    }

    #[test]
    fn programs_without_a_counterpart_say_so() {
        for argv in [&["/usr/bin/salt-ssh", "*"][..], &["brine", "salt-proxy"]] {
            let error = dispatch(argv.iter().map(OsString::from).collect()).unwrap_err();
            assert!(error.is::<crate::Usage>() && error.to_string().contains("lacks"), "{error}");
        }
    }
}
