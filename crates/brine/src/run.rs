//! `brine run`: a runner function, which the node carries out.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use brine_proto::local::{Request, Response};
use brine_value::map;

use crate::client::Client;
use crate::login::LoginArgs;
use crate::options::{self, CallArgs, ConfigArgs, SaltFlag};
use crate::printer::{OutputArgs, Printer, to_stdout};
use crate::program::{Program, Verb};
use crate::{client, usage};

/// These take `timeout`, as every `manage` runner does.
const WAITING_RUNNERS: [&str; 4] = ["jobs.active", "jobs.cancel", "jobs.retry", "jobs.wait"];

/// Call a runner on this master or syndic, as salt-run does
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// The runner, such as jobs.list_jobs, and its arguments
    #[arg(value_name = "FUNCTION [ARGUMENT]", allow_negative_numbers = true)]
    words: Vec<String>,
    /// Show the documentation of all runners, or of those whose names start so
    #[arg(short, long, alias = "documentation")]
    doc: bool,
    /// How long a runner waits for minions
    #[arg(short, long, value_name = "SECONDS", value_parser = options::seconds)]
    timeout: Option<Duration>,
    /// Print the tag of the run's events, and leave it running
    #[arg(long)]
    r#async: bool,
    /// Print nothing
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    login: LoginArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-run"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[
        options::OUTPUT,
        options::PROFILING,
        &[
            SaltFlag::value(&["jid"]).needs("job ids that the caller chooses"),
            SaltFlag::switch(&["skip-grains"]),
        ],
    ];

    fn run(self, _: Program) -> Result<ExitCode> {
        let wants_docs = self.doc || self.words.is_empty();
        let mut call = match &self.words[..] {
            [_, _, ..] if self.doc => {
                return Err(usage("You can only get documentation for one method at one time"));
            }
            [function, arguments @ ..] if !self.doc => self.call.call(function, arguments),
            _ => self.call.call("doc.runner", &[]),
        };
        if let Some(timeout) = self.timeout
            && (call.function.starts_with("manage.") || WAITING_RUNNERS.contains(&call.function.as_str()))
            && call.kwargs.get_str("timeout").is_none()
        {
            call.kwargs.set("timeout", timeout.as_secs_f64());
        }
        let config = self.config.load()?;
        client::require_relay(&config)?;
        self.login.apply(&config)?;
        let mut printer = Printer::new(&self.output, &config)?;
        let is_silent = self.quiet || call.function == "state.event";
        let name = call.function.clone();
        let request = match self.r#async {
            true => Request::Low(
                map! { "client" => "runner_async", "arg" => call.arguments_value(), "fun" => call.function },
            ),
            false => Request::Run(call),
        };
        let mut node = Client::send(&config, &request)?;
        let (value, retcode) = loop {
            match node.receive()? {
                Response::Line(line) => to_stdout(line)?,
                Response::Warning(text) => crate::printer::to_stderr(format_args!("warning: {text}")),
                Response::Value { value, retcode } => break (value, retcode),
                _ => return Err(client::unexpected()),
            }
        };
        if wants_docs {
            printer.docs(&crate::call::docs_starting_with(value, self.words.first()));
        } else if !is_silent {
            printer.of_runner(&name, &value, &self.output, &config.master_options)?;
        }
        printer.flush()?;
        Ok(crate::call::exit_code(retcode))
    }
}
