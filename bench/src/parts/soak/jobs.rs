//! The soak's jobs. They overlap, so that one which waits for an absent minion does not lower the rate.

use std::collections::HashSet;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use super::hosts::Hosts;
use super::mix::{EVENT_PREFIX, Kind, Order};
use crate::process;
use crate::sandbox::START_TIMEOUT;
use crate::tree::MASTER;
use crate::tree::regions::Regions;

/// How long the command line waits for a silent minion. The machine may be busy with other work.
const TIMEOUT_SECONDS: &str = "30";
/// Without it, `exec` would withdraw a job from a minion that is slow to change relays.
const TTL_SECONDS: &str = "60";
const MAX_OPEN: usize = 64;
const MAX_JOB_TIME: Duration = Duration::from_secs(300);
/// Until every minion that stayed up must have answered. The job is still in the cache then.
const MAX_ANSWER_TIME: Duration = Duration::from_secs(super::KEEP_JOBS_SECONDS - 20);
const LOOKUP_DELAY: Duration = Duration::from_secs(30);
const JID_DIGITS: usize = 20;
const NO_RETURN: &str = "Minion did not return";

pub struct Jobs<'a> {
    pub issued: usize,
    pub right_answers: usize,
    /// Right, but not there at the first look, as when a link was lost for a moment.
    pub late_answers: usize,
    /// From minions that were away at some time during the job.
    pub excused: usize,
    pub mistakes: Vec<String>,
    brine: &'a Path,
    random: Rng,
    open: Vec<Job>,
    listener: Background,
    /// The tag and sender of each event that a minion said it had sent.
    events: Vec<(String, String)>,
}

struct Job {
    order: Order,
    issued: Instant,
    command: Background,
    /// Minions that stayed up, and had not answered at the first look.
    awaited: Vec<String>,
}

/// A command line that runs until it ends or is dropped.
struct Background {
    child: Child,
    /// Its stdout and stderr. A pipe would fill.
    outputs: [tempfile::NamedTempFile; 2],
}

impl<'a> Jobs<'a> {
    pub fn new(brine: &'a Path, regions: &Regions, random: Rng) -> Result<Self> {
        let tags = format!("{EVENT_PREFIX}*");
        let listener = Background::start(at_master(brine, regions, "run").args(["state.event", &tags]))?;
        regions.tree.sandbox.wait_for(START_TIMEOUT, || {
            regions.tree.run(&["run", "event.send", &format!("{EVENT_PREFIX}ready")])?.text()?;
            ensure!(!listener.read()?[0].is_empty(), "the listener has heard nothing");
            Ok(())
        })?;
        let (issued, right_answers, late_answers, excused, mistakes, open, events) = Default::default();
        Ok(Self {
            issued,
            right_answers,
            late_answers,
            excused,
            mistakes,
            brine,
            random,
            open,
            listener,
            events,
        })
    }

    pub fn are_done(&self) -> bool {
        self.open.is_empty()
    }

    pub fn issue(&mut self, regions: &Regions, hosts: &Hosts) -> Result<()> {
        let issued = Instant::now();
        let present: Vec<_> = hosts.steady_since(issued).collect();
        if self.open.len() >= MAX_OPEN || present.is_empty() {
            return Ok(());
        }
        let order = Order::new(self.issued, present, &mut self.random);
        let mut command = at_master(self.brine, regions, "exec");
        command.args(["-t", TIMEOUT_SECONDS, "--ttl", TTL_SECONDS, "--show-jid", "--static", "--out=json"]);
        command.args(order.arguments());
        self.open.push(Job { order, issued, command: Background::start(&mut command)?, awaited: Vec::new() });
        self.issued += 1;
        Ok(())
    }

    /// Checks the jobs that have ended.
    pub fn collect(&mut self, regions: &Regions, hosts: &mut Hosts) {
        for mut job in std::mem::take(&mut self.open) {
            match job.answers(regions) {
                Ok(None) => self.open.push(job),
                Ok(Some(answers)) => {
                    job.awaited = match job.awaited.is_empty() {
                        true => self.check(&job, &answers, hosts),
                        false => self.check_awaited(&job, &answers, hosts),
                    };
                    hosts.note_answers(job.issued, &answers);
                    self.open.extend((!job.awaited.is_empty()).then_some(job));
                }
                Err(error) => self.blame(&job.order, &format!("{error:#}")),
            }
        }
    }

    /// Returns how many events were sent, and how many of them the listener did not hear exactly once.
    pub fn count_events(&self) -> Result<(usize, usize)> {
        let [text, _] = self.listener.read()?;
        let (mut heard, mut repeats) = (HashSet::new(), 0);
        for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
            let (tag, data) = line.split_once('\t').context("an event has no tab")?;
            if let Some(id) = serde_json::from_str::<Value>(data)?["id"].as_str() {
                repeats += usize::from(!heard.insert((tag.to_owned(), id.to_owned())));
            }
        }
        let lost = self.events.iter().filter(|event| !heard.contains(*event)).count();
        Ok((self.events.len(), lost + repeats))
    }

    /// Returns the minions that still owe an answer.
    fn check(&mut self, Job { order, issued, .. }: &Job, answers: &Value, hosts: &Hosts) -> Vec<String> {
        let mut unlisted: HashSet<_> = hosts.steady_since(*issued).filter(|id| order.is_for(id)).collect();
        let mut awaited = Vec::new();
        for (id, answer) in answers.as_object().into_iter().flatten() {
            let was_steady = unlisted.remove(id);
            if !order.is_for(id) || hosts.was_retired_by(id, *issued) {
                self.blame(order, &format!("{id} should not have matched"));
            } else if is_return(answer) {
                self.check_return(order, id, answer);
            } else if was_steady {
                awaited.push(id.clone());
            } else {
                self.excused += 1;
            }
        }
        // A lookup lists only returns, but `exec` accounts for every minion.
        match order.kind {
            Kind::Async => awaited.extend(unlisted.into_iter().cloned()),
            _ => unlisted.into_iter().for_each(|id| self.blame(order, &format!("{id} is missing"))),
        }
        awaited
    }

    /// The same, for a later look.
    fn check_awaited(&mut self, job: &Job, answers: &Value, hosts: &Hosts) -> Vec<String> {
        let steady: HashSet<_> = hosts.steady_since(job.issued).collect();
        let mut awaited = Vec::new();
        for id in &job.awaited {
            if let Some(answer) = answers.get(id).filter(|answer| is_return(answer)) {
                self.late_answers += 1;
                self.check_return(&job.order, id, answer);
            } else if !steady.contains(id) {
                self.excused += 1;
            } else if job.issued.elapsed() < MAX_ANSWER_TIME {
                awaited.push(id.clone());
            } else {
                self.blame(&job.order, &format!("{id} has not answered in {MAX_ANSWER_TIME:?}"));
            }
        }
        awaited
    }

    fn check_return(&mut self, order: &Order, id: &str, answer: &Value) {
        if !order.is_right(id, answer) {
            return self.blame(order, &format!("{id} gave {:.300}", answer.to_string()));
        }
        self.right_answers += 1;
        if order.kind == Kind::Event {
            self.events.push((format!("{EVENT_PREFIX}{}", order.token), id.to_owned()));
        }
    }

    fn blame(&mut self, order: &Order, mistake: &str) {
        self.mistakes.push(format!("{} ({:?}): {mistake}", order.token, order.kind));
    }
}

impl Job {
    /// `None` while they are not due.
    fn answers(&mut self, regions: &Regions) -> Result<Option<Value>> {
        let Some(status) = self.command.child.try_wait()? else {
            ensure!(self.issued.elapsed() < MAX_JOB_TIME, "it has not ended in {MAX_JOB_TIME:?}");
            return Ok(None);
        };
        if self.order.kind == Kind::Async && self.issued.elapsed() < LOOKUP_DELAY {
            return Ok(None);
        }
        let [output, errors] = self.command.read()?;
        // Nothing matched, which is right if the job's minions have just been replaced.
        if status.code() == Some(2) {
            return Ok(Some(Value::Null));
        }
        let failure = || format!("{status}: {}", errors.trim_end());
        if self.order.kind == Kind::Async || !self.awaited.is_empty() {
            let mut numbers =
                [&errors, &output].into_iter().flat_map(|text| text.split(|it: char| !it.is_ascii_digit()));
            let jid = numbers.find(|number| number.len() == JID_DIGITS).with_context(failure)?;
            return regions.ask("jobs.lookup_jid", jid).map(Some);
        }
        serde_json::from_str(&output).with_context(failure).map(Some)
    }
}

impl Background {
    fn start(command: &mut Command) -> Result<Self> {
        let outputs = [tempfile::NamedTempFile::new()?, tempfile::NamedTempFile::new()?];
        command.stdin(Stdio::null()).stdout(outputs[0].reopen()?).stderr(outputs[1].reopen()?);
        Ok(Self { child: command.spawn()?, outputs })
    }

    fn read(&self) -> Result<[String; 2]> {
        let [output, errors] = self.outputs.each_ref().map(fs_err::read_to_string);
        Ok([output?, errors?])
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn is_return(answer: &Value) -> bool {
    !answer.as_str().is_some_and(|text| text.starts_with(NO_RETURN))
}

fn at_master(brine: &Path, regions: &Regions, subcommand: &str) -> Command {
    let mut command = process::command(brine);
    command.args([subcommand, "-c"]).arg(regions.tree.sandbox.dir(MASTER));
    command
}
