//! `saltutil`: the minion's own jobs and caches.

use brine_proto::local::RunningJob;
use brine_target::Glob;
use brine_value::{Map, Value};

use crate::error::{Error, Result};
use crate::function::{Context, functions};

functions!(
    /// Lists the other jobs that the minion is running.
    ///
    /// CLI Example: `salt '*' saltutil.running`
    #[function("saltutil.running", Reads)]
    fn running(cx: &mut Context) -> Result<Value> {
        Ok(other_jobs(cx).map(|running| describe(cx, &running)).collect())
    }

    /// Lists the running jobs that call a function, which may be given as a glob.
    ///
    /// CLI Example: `salt '*' saltutil.is_running 'cmd.*'`
    #[function("saltutil.is_running", Reads)]
    fn is_running(cx: &mut Context, fun: String) -> Result<Value> {
        let pattern = Glob::new(&fun);
        let calls_it = |running: &RunningJob| {
            running.job.work.calls().iter().any(|call| pattern.matches(&call.function))
        };
        Ok(other_jobs(cx).filter(calls_it).map(|running| describe(cx, &running)).collect())
    }

    /// Describes a job if it is running, and otherwise gives an empty dictionary.
    ///
    /// CLI Example: `salt '*' saltutil.find_job 20260102030405678901`
    #[function("saltutil.find_job", Reads)]
    fn find_job(cx: &mut Context, jid: String) -> Result<Map> {
        Ok(find(cx, &jid).map(|running| describe(cx, &running)).unwrap_or_default())
    }

    /// Sends a signal, by number, to a job's processes. HUP, INT, QUIT, KILL and TERM also end the job.
    ///
    /// CLI Example: `salt '*' saltutil.signal_job 20260102030405678901 15`
    #[function("saltutil.signal_job", Changes)]
    fn signal_job(cx: &mut Context, jid: String, sig: i32) -> Result<String> {
        if !(0..=libc::SIGRTMAX()).contains(&sig) {
            return Err(Error::Invocation(format!("{sig} is not the number of a signal")));
        }
        Ok(find(cx, &jid).map(|running| signal(cx, &running, sig)).unwrap_or_default())
    }

    /// Ends a job with SIGTERM.
    ///
    /// CLI Example: `salt '*' saltutil.term_job 20260102030405678901`
    #[function("saltutil.term_job", Changes)]
    fn term_job(cx: &mut Context, jid: String) -> Result<String> {
        signal_job(cx, jid, libc::SIGTERM)
    }

    /// Ends a job with SIGKILL.
    ///
    /// CLI Example: `salt '*' saltutil.kill_job 20260102030405678901`
    #[function("saltutil.kill_job", Changes)]
    fn kill_job(cx: &mut Context, jid: String) -> Result<String> {
        signal_job(cx, jid, libc::SIGKILL)
    }

    /// Ends every other job with SIGTERM.
    ///
    /// CLI Example: `salt '*' saltutil.term_all_jobs`
    #[function("saltutil.term_all_jobs", Changes)]
    fn term_all_jobs(cx: &mut Context) -> Result<Value> {
        Ok(other_jobs(cx).map(|running| signal(cx, &running, libc::SIGTERM)).collect())
    }

    /// Ends every other job with SIGKILL.
    ///
    /// CLI Example: `salt '*' saltutil.kill_all_jobs`
    #[function("saltutil.kill_all_jobs", Changes)]
    fn kill_all_jobs(cx: &mut Context) -> Result<Value> {
        Ok(other_jobs(cx).map(|running| signal(cx, &running, libc::SIGKILL)).collect())
    }

    /// Detects the grains again, runs the custom ones, rereads the static ones, and reports them for targeting.
    ///
    /// CLI Example: `salt '*' saltutil.refresh_grains`
    #[function("saltutil.refresh_grains", Reads)]
    fn refresh_grains(
        cx: &mut Context,
        #[default_to(true)] refresh_pillar: bool,
        #[default_to(false)] _clean_pillar_cache: bool,
    ) -> Result<bool> {
        crate::extensions::grains::refresh(cx)?;
        if refresh_pillar {
            cx.forget_pillar();
            cx.renew_standing_orders();
        }
        Ok(true)
    }

    /// Empties the minion's cache of the master's files.
    ///
    /// CLI Example: `salt '*' saltutil.clear_cache`
    #[function("saltutil.clear_cache", Changes)]
    fn clear_cache(cx: &mut Context) -> Result<bool> {
        cx.sources()?.clear_cache().map(|()| true).map_err(Error::Execution)
    }

    /// Reads the pillar's schedule and beacons again, and renews the copy that a syndic keeps for a partition.
    /// Jobs and targets are always fresh.
    ///
    /// CLI Example: `salt '*' saltutil.refresh_pillar`
    #[function("saltutil.refresh_pillar", Reads)]
    fn refresh_pillar(
        cx: &mut Context,
        #[default_to(false)] _wait: bool,
        #[default_to(30)] _timeout: Value,
        #[default_to(true)] _clean_cache: bool,
    ) -> Result<bool> {
        cx.forget_pillar();
        if !cx.renew_standing_orders() {
            // As in Salt, it is the next use that reports a failure.
            let _ = cx.pillar();
        }
        Ok(true)
    }
);

fn other_jobs(cx: &Context) -> impl Iterator<Item = RunningJob> {
    cx.host.node().running_jobs().into_iter().filter(|running| running.job.jid != cx.job.jid)
}

fn find(cx: &Context, jid: &str) -> Option<RunningJob> {
    other_jobs(cx).find(|running| running.job.jid.to_string() == jid)
}

fn describe(cx: &Context, running: &RunningJob) -> Map {
    let mut description = cx.publication(&running.job);
    description.set("pid", running.pid);
    description
}

fn signal(cx: &Context, RunningJob { job, pid }: &RunningJob, signal: i32) -> String {
    if cx.host.node().signal_job(job.jid, signal) {
        format!("Signal {signal} sent to job {} at pid {pid}", job.jid)
    } else {
        format!("Job {} was not running and job data has been cleaned up", job.jid)
    }
}
