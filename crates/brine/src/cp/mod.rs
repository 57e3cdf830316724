//! `brine cp`: sends files to minions, in the arguments of jobs.

mod chunked;
mod jobs;
mod plain;
mod sources;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use brine_value::Map;

use self::chunked::Chunking;
use self::jobs::Issuer;
use crate::options::{self, ConfigArgs, SaltFlag};
use crate::printer::{OutputArgs, Printer, to_stderr};
use crate::program::{Program, Verb};
use crate::target::{self, TargetArgs};
use crate::{EXIT_USAGE, client, usage};

/// Salt's exit code for a source that does not exist.
const EXIT_MISSING_SOURCE: u8 = 42;

/// Copy files to the minions that a target matches, as salt-cp does
#[derive(clap::Parser, Debug)]
// In salt-cp, -C is --chunked.
#[command(mut_arg("compound", |arg| arg.short(None)))]
pub struct Args {
    /// Which minions, the files here, and the file or folder there
    #[arg(value_name = "TARGET SOURCE... DEST")]
    words: Vec<String>,
    /// Send in pieces: for folders, and for large or binary files. It keeps the modes of files
    #[arg(short = 'C', long)]
    chunked: bool,
    /// Do not compress the pieces
    #[arg(short, long)]
    no_compression: bool,
    /// The opposite of --no-compression, as a Saltfile names it
    #[arg(long, hide = true, value_parser = clap::builder::BoolishValueParser::new())]
    gzip: Option<bool>,
    /// How long to wait for a silent minion [default: `timeout` in the config]
    #[arg(short, long, value_name = "SECONDS", value_parser = options::seconds)]
    timeout: Option<Duration>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

/// What became of a copy.
#[derive(Default)]
struct Report {
    /// Id → path → `True`, or what went wrong.
    minions: Map,
    has_failures: bool,
    /// What ended the copy early, for all minions.
    error: Option<anyhow::Error>,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-cp"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[options::OUTPUT, &[target::RANGE, target::HOSTS]];

    fn run(self, _: Program) -> Result<ExitCode> {
        match self.copy() {
            Err(error) if error.is::<sources::Missing>() => {
                to_stderr(format_args!("error: {error}"));
                Ok(ExitCode::from(EXIT_MISSING_SOURCE))
            }
            result => result,
        }
    }
}

impl Args {
    fn copy(&self) -> Result<ExitCode> {
        let (expression, sources, dest) = self.operands()?;
        let target = self.target.spec(expression)?;
        let config = self.config.load()?;
        client::require_relay(&config)?;
        let timeout = self.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(config.timeout);
        let sources: Vec<PathBuf> =
            sources.iter().map(|path| sources::resolve(path)).collect::<Result<_>>()?;
        let printer = Printer::new(&self.output, &config)?;
        let report = if self.chunked {
            let chunking = Chunking::new(&config.master_options, self.compresses())?;
            let entries = sources::list(&sources, dest)?;
            chunked::copy(&Issuer::new(&config, timeout)?, target, &entries, chunking)
        } else {
            let files = plain::read(&sources)?;
            plain::copy(&Issuer::new(&config, timeout)?, target, files, dest)?
        };
        report.show(printer)
    }

    fn operands(&self) -> Result<(&str, &[String], &str)> {
        match &self.words[..] {
            [target, sources @ .., dest] if !sources.is_empty() && !dest.is_empty() => {
                Ok((target, sources, dest))
            }
            _ => Err(usage(
                "a target, a source and a destination are needed\nhint: try `brine cp '*' motd /etc/motd`",
            )),
        }
    }

    fn compresses(&self) -> bool {
        !self.no_compression && self.gzip != Some(false)
    }
}

impl Report {
    fn show(self, mut printer: Printer) -> Result<ExitCode> {
        let is_empty = self.minions.is_empty();
        if !is_empty || (self.error.is_none() && printer.is_for_programs()) {
            printer.value(&self.minions.into());
        }
        printer.flush()?;
        if let Some(error) = self.error {
            Err(error)
        } else if is_empty {
            to_stderr("error: no minions matched the target");
            Ok(ExitCode::from(EXIT_USAGE))
        } else if self.has_failures {
            to_stderr("error: not every minion got every file");
            Ok(ExitCode::FAILURE)
        } else {
            Ok(ExitCode::SUCCESS)
        }
    }
}

#[cfg(test)]
mod tests {
    use brine_proto::TargetKind;

    use super::*;

    fn parse(line: &str) -> Args {
        options::parse_line(line).unwrap()
    }

    #[test]
    fn capital_c_is_chunked_and_compound_has_only_its_long_name() {
        let kind = |args: &Args| args.target.spec("a").unwrap().kind;
        let (chunked, compound) = (parse("-Cn a b c"), parse("--compound a b c"));
        assert_eq!((chunked.chunked, chunked.compresses(), kind(&chunked)), (true, false, TargetKind::Glob));
        assert_eq!((compound.chunked, kind(&compound)), (false, TargetKind::Compound));
        assert!(compound.compresses() && !parse("--gzip=False a b c").compresses());
    }
}
