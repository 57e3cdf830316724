//! Holds what the master says of each job against what the job itself wrote down.
//!
//! Times are seconds since the boot, which a shell can read without starting a process.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

pub const HOST_VARIABLE: &str = "CHAOS_HOST";

/// How long a busy minion may take from its journal to a command's first line, or back from its last.
const JOURNAL_SECONDS: f64 = 2.0;
const FINAL_OUTCOMES: [&str; 4] = ["returned", "expired", "interrupted", "cancelled"];

const DOUBLE: &str = "double starts";
const LOST: &str = "lost returns";
const DENIED: &str = "starts recorded as expired or cancelled";
const OPEN: &str = "minions without a final outcome";
const LATE: &str = "starts after the TTL";
const UNFOUNDED: &str = "outcomes that nothing accounts for";

pub struct Job {
    /// What its command calls it, since the id is not known beforehand.
    pub tag: usize,
    pub jid: String,
    /// Each minion, after its host.
    pub targets: Vec<(usize, String)>,
    pub deadline: f64,
    pub is_cancelled: bool,
    /// From `jobs.status` and `jobs.lookup_jid`.
    pub status: Value,
    pub returns: Value,
}

pub struct Death {
    pub host: usize,
    pub at: f64,
}

/// By tag and host.
#[derive(Default)]
pub struct Effects(BTreeMap<(usize, usize), Run>);

#[derive(Default)]
struct Run {
    starts: Vec<f64>,
    end: Option<f64>,
}

pub struct Audit {
    pub starts: usize,
    pub outcomes: BTreeMap<String, usize>,
    /// By kind, a description of each.
    pub violations: BTreeMap<&'static str, Vec<String>>,
}

/// Appends a line to `$EFFECTS` when it starts and when it ends.
pub fn command(tag: usize, sleep_seconds: f64) -> String {
    let note =
        |what| format!("read now rest </proc/uptime; echo {what} {tag} ${HOST_VARIABLE} $now >>\"$EFFECTS\"");
    format!("{}; sleep {sleep_seconds}; {}; echo job {tag} on ${HOST_VARIABLE}", note("start"), note("end"))
}

pub fn uptime() -> Result<f64> {
    Ok(fs_err::read_to_string("/proc/uptime")?.split(' ').next().context("/proc/uptime is empty")?.parse()?)
}

impl Job {
    pub fn is_open(&self) -> bool {
        self.targets.iter().any(|(_, id)| !FINAL_OUTCOMES.contains(&self.outcome(id)))
    }

    fn outcome(&self, id: &str) -> &str {
        self.status[id].as_str().unwrap_or("missing")
    }
}

impl Effects {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&fs_err::read_to_string(path).context("no job ran")?)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut effects = Self::default();
        for line in text.lines() {
            let [what, tag, host, at] = line.split(' ').collect::<Vec<_>>()[..] else {
                bail!("a job wrote `{line}`");
            };
            let run = effects.0.entry((tag.parse()?, host.parse()?)).or_default();
            if what == "start" {
                run.starts.push(at.parse()?);
            } else {
                run.end = Some(at.parse()?);
            }
        }
        Ok(effects)
    }
}

impl Audit {
    pub fn of(jobs: &[Job], effects: &Effects, deaths: &[Death]) -> Self {
        let violations = [DOUBLE, LOST, DENIED, OPEN, LATE, UNFOUNDED].map(|kind| (kind, Vec::new())).into();
        let starts = effects.0.values().map(|run| run.starts.len()).sum();
        let mut audit = Self { starts, outcomes: BTreeMap::new(), violations };
        // From the effects alone, which also cover the jobs that got no id.
        for ((tag, host), run) in effects.0.iter().filter(|(_, run)| run.starts.len() > 1) {
            audit.add(DOUBLE, format!("job {tag} on host {host}, at {:?}", run.starts));
        }
        let never_ran = Run::default();
        for job in jobs {
            for (host, id) in &job.targets {
                let (run, outcome) =
                    (effects.0.get(&(job.tag, *host)).unwrap_or(&never_ran), job.outcome(id));
                *audit.outcomes.entry(outcome.to_owned()).or_default() += 1;
                for kind in judge(job, *host, id, run, deaths) {
                    let (jid, Run { starts, end }, result) = (&job.jid, run, &job.returns[id]);
                    audit.add(kind, format!("{jid} on {id} is {outcome} with {result}; it started {starts:?}, ended {end:?}, and had until {:.2}", job.deadline));
                }
            }
        }
        audit
    }

    fn add(&mut self, kind: &'static str, description: String) {
        self.violations.entry(kind).or_default().push(format!("{kind}: {description}"));
    }
}

/// The kinds of violation in one minion's part of a job.
fn judge(
    job: &Job,
    host: usize,
    id: &str,
    run: &Run,
    deaths: &[Death],
) -> impl Iterator<Item = &'static str> {
    let (outcome, start) = (job.outcome(id), run.starts.first().copied());
    // The command outlives its minion, and a start is journalled before the command's first line.
    let lifetime = start.unwrap_or(0.0) - JOURNAL_SECONDS..run.end.unwrap_or(f64::MAX) + JOURNAL_SECONDS;
    let was_killed = deaths.iter().any(|death| death.host == host && lifetime.contains(&death.at));
    let has_return = outcome == "returned" && job.returns[id] == format!("job {} on {host}", job.tag);
    let was_stopped = outcome == "returned" && job.is_cancelled && !job.returns[id].is_null();
    let is_accounted_for = match outcome {
        "returned" => was_stopped || (has_return && run.end.is_some()),
        "interrupted" => was_killed,
        "cancelled" => job.is_cancelled,
        _ => true,
    };
    let findings = [
        (LOST, run.end.is_some() && !(has_return || was_stopped || (was_killed && outcome == "interrupted"))),
        (DENIED, start.is_some() && matches!(outcome, "expired" | "cancelled")),
        (OPEN, !FINAL_OUTCOMES.contains(&outcome)),
        (LATE, start.is_some_and(|start| start > job.deadline + JOURNAL_SECONDS)),
        (UNFOUNDED, !is_accounted_for),
    ];
    findings.into_iter().filter_map(|(kind, is_found)| is_found.then_some(kind))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_broken_promise_is_found() {
        let ran = "start 7 0 10\nend 7 0 11\n";
        let cases: [(&str, &str, Option<f64>, &[&str]); 10] = [
            (ran, "returned", None, &[]),
            ("", "expired", None, &[]),
            (ran, "interrupted", Some(10.5), &[]),
            (ran, "interrupted", Some(30.0), &[LOST, UNFOUNDED]),
            (&ran.repeat(2), "returned", None, &[DOUBLE]),
            ("start 7 0 10\n", "expired", Some(10.5), &[DENIED]),
            (ran, "unknown", None, &[LOST, OPEN]),
            ("start 7 0 40\nend 7 0 41\n", "returned", None, &[LATE]),
            ("", "returned", None, &[UNFOUNDED]),
            ("", "cancelled", None, &[UNFOUNDED]),
        ];
        for (effects, outcome, death, expected) in cases {
            let job = Job {
                tag: 7,
                jid: "1".into(),
                targets: vec![(0, "web".into())],
                deadline: 20.0,
                is_cancelled: false,
                status: json!({"web": outcome}),
                returns: if outcome == "returned" { json!({"web": "job 7 on 0"}) } else { json!({}) },
            };
            let death = death.map(|at| Death { host: 0, at });
            let audit = Audit::of(&[job], &Effects::parse(effects).unwrap(), death.as_slice());
            let found = audit.violations.iter().filter(|(_, found)| !found.is_empty()).map(|(kind, _)| *kind);
            assert_eq!(found.collect::<Vec<_>>(), expected, "{outcome} after {effects:?}");
        }
    }
}
