//! `brine exec`: issues a job, and shows what becomes of it. The node does the waiting and the batching.

mod args;
mod progress;
mod report;

use std::process::ExitCode;

use anyhow::{Result, bail};
use brine_output::patterns;
use brine_proto::local::{Batch, Exec, Request, Response, Share};
use brine_proto::{NodeId, TargetSpec};
use brine_topology::Config;
use brine_value::{Map, Value};
use nix::sys::signal::Signal;

pub use self::args::Args;
use self::progress::ProgressLine;
use self::report::Report;
use crate::EXIT_USAGE;
use crate::client::{self, Client, Event};
use crate::options::{self, SaltFlag};
use crate::printer::{Printer, to_stderr, to_stdout};
use crate::program::{Program, Verb};
use crate::signals::Signals;

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[options::OUTPUT, options::EXECUTORS, args::SALT_FLAGS];

    fn run(self, program: Program) -> Result<ExitCode> {
        if self.report.group && self.pace.detach {
            return Err(crate::usage("--group folds the returns, and --async does not wait for them"));
        }
        let target = self.target()?;
        let work = if self.preview_target {
            None
        } else {
            let fields = brine_value::map! { "ret_config" => self.return_config.clone(), "ret_kwargs" => self.return_kwargs()? };
            Some(self.work()?.with_returners(self.returners.as_deref()).with_returner_fields(fields))
        };
        let config = self.config.load()?;
        client::require_relay(&config)?;
        self.login.apply(&config)?;
        let mut printer = Printer::new(&self.output, &config)?;
        let Some(work) = work else { return preview(&config, target, self.report.group, printer) };
        printer.expect(&work, &self.output, &config.master_options)?;

        let batch = self.batch(&config, &target, &mut printer)?;
        let merges_docs =
            !printer.has_format() && matches!(work.calls(), [call] if call.function == "sys.doc");
        let request = Request::Exec(Box::new(Exec {
            target,
            work,
            ttl: self.pace.ttl,
            timeout: self.pace.timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(config.timeout),
            detach: self.pace.detach,
            subset: self.subset.filter(|count| *count > 0),
            batch,
            sudo_user: std::env::var("SUDO_USER").ok(),
        }));

        let runner = self.runner_command(program);
        let signals = Signals::catch(&[Signal::SIGINT])?;
        let mut client = Client::send(&config, &request)?;
        let answer = client.next(&signals, Some(client::ANSWER_TIMEOUT));
        match answer.map_err(|error| {
            if client::is_lost(&error) { error.context(may_have_started(&runner)) } else { error }
        })? {
            Event::Response(Response::Started { jid, .. }) if self.pace.detach => {
                printer.flush()?;
                to_stdout(format_args!("Executed command with job ID: {jid}"))?;
                Ok(ExitCode::SUCCESS)
            }
            Event::Response(Response::Started { jid, sites, minions }) => {
                let mut report = Report::new(jid, minions, self.report, runner, printer);
                if merges_docs {
                    report.merge_docs();
                }
                follow(client, &signals, report, ProgressLine::new(sites))
            }
            Event::Response(Response::NoMatch) => {
                printer.note("No minions matched the target. No command was sent, no jid was assigned.");
                if self.report.group {
                    printer.groups(Vec::new(), false);
                } else if printer.is_for_programs() {
                    printer.value(&Map::new().into());
                }
                nothing_matched(printer)
            }
            Event::Response(_) => Err(client::unexpected()),
            Event::Timeout => Err(client::silent().context(may_have_started(&runner))),
            Event::Signal => bail!("interrupted; {}", may_have_started(&runner)),
        }
    }
}

impl Args {
    fn batch(&self, config: &Config, target: &TargetSpec, printer: &mut Printer) -> Result<Option<Batch>> {
        let pace = &self.pace;
        let whole_sites = (!pace.site_order.is_empty()).then_some(Share::Percent(100.0));
        let size = self.batch_size(config, target, printer)?.or(whole_sites);
        if size.is_none() && pace.max_failures.is_some() && pace.batch_safe_limit.is_none() {
            return Err(crate::usage("--max-failures can halt only a rollout; add -b or --site-order"));
        }
        Ok(size.map(|size| Batch {
            size,
            wait: pace.batch_wait,
            max_failures: if pace.failhard { Some(Share::Count(1)) } else { pace.max_failures },
            site_order: pace.site_order.iter().map(|site| site.trim().to_owned()).collect(),
        }))
    }

    fn batch_size(
        &self,
        config: &Config,
        target: &TargetSpec,
        printer: &mut Printer,
    ) -> Result<Option<Share>> {
        if self.pace.batch.is_none()
            && let Some(limit @ 2..) = self.pace.batch_safe_limit
            && matching(config, target.clone())?.len() >= limit
        {
            printer.note("\nNOTICE: Too many minions targeted, switching to batch execution.");
            return Ok(Some(self.pace.batch_safe_size));
        }
        Ok(self.pace.batch)
    }

    /// The start of a command that calls a runner on the same node.
    fn runner_command(&self, program: Program) -> String {
        let dir = self.config.config_dir.as_ref().map(|dir| dir.to_string_lossy());
        match dir.as_deref().and_then(|dir| shlex::try_quote(dir).ok()) {
            Some(dir) => format!("{} -c {dir}", program.runner()),
            None => program.runner().to_owned(),
        }
    }
}

fn may_have_started(runner: &str) -> String {
    format!("the job may have been issued (`{runner} jobs.list_jobs` would show it)")
}

/// Shows news until the job is done, the operator interrupts, or the node goes away.
fn follow(
    mut client: Client,
    signals: &Signals,
    mut report: Report,
    mut line: ProgressLine,
) -> Result<ExitCode> {
    let ending = loop {
        if report.printer.has_screen_output() {
            line.clear();
        }
        report.printer.flush()?;
        let until_redraw = line.draw_if_due(report.minions());
        match client.next(signals, until_redraw) {
            Ok(Event::Response(Response::Progress(news))) => {
                report.update(news);
                line.mark_stale();
            }
            Ok(Event::Response(Response::Done)) => break Ok(Ending::Done),
            Ok(Event::Response(_)) => break Err(client::unexpected()),
            Ok(Event::Timeout) => {}
            Ok(Event::Signal) => break Ok(Ending::Interrupted),
            Err(error) => break Err(error),
        }
    };
    line.clear();
    let succeeded = report.finish(matches!(ending, Ok(Ending::Interrupted)));
    report.printer.flush()?;
    match ending {
        // Only a stock syndic could have had a match.
        Ok(Ending::Done) if report.minions().is_empty() => return nothing_matched(report.printer),
        Ok(Ending::Done) if succeeded => return Ok(ExitCode::SUCCESS),
        Ok(Ending::Done) => to_stderr("ERROR: Minions returned with non-zero exit code"),
        Ok(Ending::Interrupted) => {
            to_stderr(format_args!("\nExiting gracefully on Ctrl-c\n{}", report.how_to_resume()));
        }
        Err(error) => to_stderr(format_args!("error: {error:#}\n{}", report.how_to_resume())),
    }
    Ok(ExitCode::FAILURE)
}

enum Ending {
    Done,
    Interrupted,
}

fn matching(config: &Config, target: TargetSpec) -> Result<Vec<NodeId>> {
    match client::ask(config, &Request::Preview(target))? {
        Response::Matched(ids) => Ok(ids),
        _ => Err(client::unexpected()),
    }
}

fn preview(config: &Config, target: TargetSpec, as_ranges: bool, mut printer: Printer) -> Result<ExitCode> {
    let ids = matching(config, target)?;
    let names = ids.iter().map(NodeId::as_str);
    printer.value(&if as_ranges { patterns(names).collect::<Value>() } else { names.collect() });
    if ids.is_empty() {
        return nothing_matched(printer);
    }
    printer.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn nothing_matched(mut printer: Printer) -> Result<ExitCode> {
    printer.flush()?;
    to_stderr("ERROR: No return received");
    Ok(ExitCode::from(EXIT_USAGE))
}
