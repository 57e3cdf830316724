//! `brine man` and `brine completions`. Both derive from the parsers, so they list the options that exist.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Command, ValueEnum};
use clap_mangen::Man;

use crate::printer::to_stdout;
use crate::program::{self, Program, Verb};
use crate::usage;

/// What no parser knows, in roff.
const FILES: &str = include_str!("manual/files.roff");
const SIGNALS: &str = include_str!("manual/signals.roff");

/// Write the man pages
#[derive(clap::Parser, Debug)]
pub struct ManArgs {
    /// The folder for them, such as /usr/local/share/man/man1
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Write those of Salt's command names instead
    #[arg(long)]
    salt_names: bool,
}

/// Print a shell's completion script
#[derive(clap::Parser, Debug)]
pub struct CompletionsArgs {
    /// The shell that will read it
    shell: Shell,
    /// The command to complete: brine, or one of Salt's names for it
    #[arg(default_value = "brine")]
    name: String,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Bash,
    Fish,
    Zsh,
}

impl Verb for ManArgs {
    const SECTIONS: &[&str] = &[];

    fn run(self, _: Program) -> Result<ExitCode> {
        fs_err::create_dir_all(&self.folder)?;
        let pages: Vec<_> = if self.salt_names {
            program::salt_commands().collect()
        } else {
            let mut overview = program::overview().disable_help_subcommand(true);
            // This names each verb's page, as in `brine-exec`.
            overview.build();
            let verbs = overview.get_subcommands().map(|verb| (verb.get_name().to_owned(), verb.clone()));
            verbs.chain([(String::new(), overview.clone())]).collect()
        };
        for (verb, command) in pages {
            let name = command.get_display_name().unwrap_or(command.get_name()).to_owned();
            fs_err::write(self.folder.join(format!("{name}.1")), page(&name, &verb, command)?)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl Verb for CompletionsArgs {
    const SECTIONS: &[&str] = &[];

    fn run(self, _: Program) -> Result<ExitCode> {
        let commands = || program::salt_commands().map(|(_, command)| command).chain([program::overview()]);
        let Some(mut command) = commands().find(|command| command.get_name() == self.name) else {
            let names: Vec<_> = commands().map(|command| command.get_name().to_owned()).collect();
            return Err(usage(format!("`{}` is none of {}", self.name, names.join(", "))));
        };
        let shell = match self.shell {
            Shell::Bash => clap_complete::Shell::Bash,
            Shell::Fish => clap_complete::Shell::Fish,
            Shell::Zsh => clap_complete::Shell::Zsh,
        };
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut command, self.name, &mut script);
        to_stdout(String::from_utf8(script)?.trim_end())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// `verb` is empty for the page of `brine` itself.
fn page(name: &str, verb: &str, command: Command) -> Result<String> {
    let mut roff = Vec::new();
    Man::new(command)
        .title(name.to_uppercase())
        // An empty date would let the next two slip into its place.
        .date(" ")
        .source(concat!("Brine ", env!("CARGO_PKG_VERSION")))
        .manual("Brine Manual")
        .render(&mut roff)?;
    let mut page = String::from_utf8(roff)?;
    match verb {
        "" => return Ok(page + FILES),
        "node" => page += SIGNALS,
        _ => {}
    }
    page += ".SH \"SEE ALSO\"\n";
    if name != format!("brine-{verb}") {
        page += &format!(".BR brine\\-{verb} (1),\n");
    }
    Ok(page + ".BR brine (1)\n")
}
