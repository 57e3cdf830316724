//! Cutting a region off, issuing a job and healing: played once, or step by step at a prompt.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use brine_topology::Config;

use super::fleet::{self, REGIONS};
use super::watch::Watch;
use super::{Demo, Stopped};
use crate::printer::to_stdout;
use crate::signals::Wake;
use crate::tree;

const STORY: [&str; 5] = ["cut eu", "tree", "job", "heal eu", "tree"];

/// Its return shows when it ran.
const JOB: &str = "exec --async --ttl 600 '*' cmd.run 'date \"+ran at %T\"'";

const MENU: &str = "
At this prompt:

  cut eu, cut us      cut a region off from the master
  heal eu, heal us    bring it back
  job                 issue a job that may wait ten minutes, and follow it
  tree                show the tree
  quit                stop the nodes and remove the folder; so does Ctrl-C";

/// Long enough that the late returns show a later time.
const OUTAGE: Duration = Duration::from_secs(1);
const NEWS_INTERVAL: Duration = Duration::from_millis(200);
/// How long a step waits for the minions in reach, before later news has to come in at the prompt.
const RETURN_PATIENCE: Duration = Duration::from_secs(20);

impl Demo {
    pub(super) fn tell_story(&mut self) -> Result<()> {
        STORY.iter().try_for_each(|line| {
            if line.starts_with("heal") {
                self.pause(OUTAGE)?;
            }
            to_stdout(format_args!("\ndemo> {line}"))?;
            self.obey(line)
        })?;
        ensure!(self.jobs.is_empty(), "the job did not return everywhere\n{}", self.fleet.ends_of_logs());
        Ok(())
    }

    pub(super) fn converse(&mut self) -> Result<()> {
        to_stdout(format_args!(
            "{MENU}\n\nTry this, or just press Enter for each step: {}",
            STORY.join(", ")
        ))?;
        let mut story = STORY.into_iter().peekable();
        loop {
            let prompt = story.peek().map_or("demo> ".to_owned(), |next| format!("demo [{next}]> "));
            let Some(typed) = self.read_line(&prompt)? else { return Ok(()) };
            let typed = typed.split_whitespace().collect::<Vec<_>>().join(" ");
            let line = story.next_if(|next| typed.is_empty() || typed == *next).unwrap_or(&typed);
            if matches!(line, "quit" | "exit" | "q") {
                return Ok(());
            }
            match self.obey(line) {
                Err(error) if !error.is::<Stopped>() => to_stdout(format_args!("{error:#}"))?,
                outcome => outcome?,
            }
        }
    }

    fn obey(&mut self, line: &str) -> Result<()> {
        match line.split_once(' ').unwrap_or((line, "")) {
            ("", _) => Ok(()),
            ("cut", region) => self.set_cut(region, true),
            ("heal", region) => self.set_cut(region, false),
            ("job", "") => self.issue_job(),
            ("tree", "") => self.run("tree"),
            _ => bail!("There is no command `{line}`.\n{MENU}"),
        }
    }

    fn set_cut(&mut self, region: &str, is_cut: bool) -> Result<()> {
        fleet::set_cut(self.fleet.folder(), region, is_cut)?;
        to_stdout(super::describe_link(region, is_cut))?;
        let started = Instant::now();
        self.wait_until("the master to notice", |master| is_seen_as(master, region, !is_cut))?;
        let (state, seconds) = (if is_cut { "down" } else { "up" }, started.elapsed().as_secs_f64());
        to_stdout(format_args!("After {seconds:.1} s the master sees that the link is {state}."))?;
        self.follow_jobs()
    }

    fn issue_job(&mut self) -> Result<()> {
        to_stdout(format_args!("$ brine {JOB}"))?;
        let output = self.command(JOB)?.output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim_end());
        let said = String::from_utf8_lossy(&output.stdout);
        to_stdout(said.trim_end())?;
        self.jobs.push(Watch::new(said.split_whitespace().last().context("`exec` gave no job id")?));
        self.follow_jobs()?;
        if !self.jobs.is_empty() {
            to_stdout("The job is on the master's disk, and waits for the minions that are cut off.")?;
        }
        Ok(())
    }

    /// Waits for the minions that are not cut off, and tells where each job then stands.
    fn follow_jobs(&mut self) -> Result<()> {
        let deadline = Instant::now() + RETURN_PATIENCE;
        let cut_off = REGIONS.iter().filter(|site| fleet::is_cut(self.fleet.folder(), site.name));
        let cut_off: Vec<_> = cut_off.collect();
        for job in &self.jobs {
            while job.awaited(&self.master)?.iter().any(|id| !cut_off.iter().any(|site| site.has(id)))
                && Instant::now() < deadline
            {
                self.pause(super::POLL_INTERVAL)?;
            }
        }
        self.news()?.into_iter().try_for_each(to_stdout)
    }

    fn news(&mut self) -> Result<Vec<String>> {
        let news = self.jobs.iter_mut().map(|job| job.news(&self.master)).collect::<Result<Vec<_>>>()?;
        self.jobs.retain(|job| !job.has_ended());
        Ok(news.concat())
    }

    /// Tells of returns meanwhile, since another shell may heal a region. `None` is the end of input.
    fn read_line(&mut self, prompt: &str) -> Result<Option<String>> {
        let show_prompt = || write!(io::stdout(), "\n{prompt}").and_then(|()| io::stdout().flush());
        show_prompt()?;
        loop {
            let timeout = (!self.jobs.is_empty()).then_some(NEWS_INTERVAL);
            match self.signals.wait(Some(io::stdin().as_fd()), timeout)? {
                Wake::Signal(_) => return Err(Stopped.into()),
                // A terminal gives one line to a read, so none is left unseen in the buffer.
                Wake::Readable => {
                    let mut line = Vec::new();
                    let length = io::BufRead::read_until(&mut io::stdin().lock(), b'\n', &mut line);
                    return Ok(matches!(length, Ok(1..)).then(|| String::from_utf8_lossy(&line).into_owned()));
                }
                Wake::Timeout => {
                    let news = self.news()?;
                    if !news.is_empty() {
                        to_stdout(format_args!("\n{}", news.join("\n")))?;
                        show_prompt()?;
                    }
                }
            }
        }
    }
}

/// Whether the master sees the region's relays and minions all in reach, or else all out of it.
fn is_seen_as(master: &Config, region: &str, reachable: bool) -> Result<bool> {
    let sites = tree::fetch(master)?.sites;
    Ok(sites.iter().filter(|site| site.path.name() == region).all(|site| {
        (site.minions_connected > 0) == reachable && site.relays.iter().all(|it| it.reachable == reachable)
    }))
}
