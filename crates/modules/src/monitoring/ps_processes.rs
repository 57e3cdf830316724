//! `ps`: finds, describes and signals processes.

use std::cmp::Reverse;
use std::io;
use std::os::unix::fs::MetadataExt;

use brine_value::{Map, Value, map};

use super::readers::processes::{Process, pids};
use super::readers::system::{Memory, boot_time, uptime_seconds};
use super::readers::{counts, fields, page_bytes, ticks_to_seconds};
use super::status::named;
use super::{searcher, wait};
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};
use crate::process::Tool;

const ATTRIBUTES: &str = "pid ppid name cmdline exe cwd status username uids gids terminal nice create_time \
    cpu_num cpu_times cpu_percent memory_info memory_percent num_threads num_fds num_ctx_switches io_counters environ";

functions!(
    /// Lists the ids of all processes.
    ///
    /// CLI Example: `salt '*' ps.get_pid_list`
    #[function("ps.get_pid_list", Reads)]
    fn get_pid_list(_: &mut Context) -> Result<Vec<i32>> {
        Ok(pids()?)
    }

    /// Lists the ids of the processes whose name has `pattern` in it, or with `full` their command line. Gives None
    /// if there is none.
    ///
    /// CLI Example: `salt '*' ps.pgrep nginx user=www-data`
    #[function("ps.pgrep", Reads)]
    fn pgrep(
        cx: &mut Context,
        pattern: String,
        user: Option<String>,
        #[default_to(false)] full: bool,
        #[default_to(false)] pattern_is_regex: bool,
    ) -> Result<Option<Value>> {
        let regex = pattern_is_regex.then(|| searcher(&pattern)).transpose()?;
        let is_match =
            |text: &str| regex.as_ref().map_or_else(|| text.contains(&pattern), |finds| finds(text));
        let found = find(cx, user.as_deref(), full, is_match)?;
        Ok(Some(found.iter().map(|process| process.pid).collect()).filter(Value::is_truthy))
    }

    /// Signals the processes that `ps.pgrep` would list. Gives their ids as `killed`, or None.
    ///
    /// CLI Example: `salt '*' ps.pkill nginx signal=1`
    #[function("ps.pkill", Changes)]
    fn pkill(
        cx: &mut Context,
        pattern: Pattern,
        user: Option<String>,
        #[default_to(15)] signal: Signal,
        #[default_to(false)] full: bool,
    ) -> Result<Option<Map>> {
        match signal.send_to_all(&find(cx, user.as_deref(), full, |text| text.contains(&pattern.0))?) {
            (killed, None) => Ok((!killed.is_empty()).then(|| map! { "killed" => killed })),
            (killed, Some(why)) => Err(Error::Execution(format!("{why}\nThese were signalled: {killed:?}"))),
        }
    }

    /// Signals one process, and says whether it existed.
    ///
    /// CLI Example: `salt '*' ps.kill_pid 2731 signal=9`
    #[function("ps.kill_pid", Changes)]
    fn kill_pid(_: &mut Context, pid: i32, #[default_to(15)] signal: Signal) -> Result<bool> {
        // The others stand for groups of processes, or for all.
        if pid <= 0 {
            return Err(Error::Invocation("pid must be above 0".into()));
        }
        signal.send(pid).map_err(Error::Execution)
    }

    /// Describes a process. `attrs` lists what to give, by psutil's names; by default it is all that Brine has.
    ///
    /// CLI Example: `salt '*' ps.proc_info 2731 attrs='[name, cmdline, memory_info]'`
    #[function("ps.proc_info", Reads)]
    fn proc_info(_: &mut Context, pid: i32, attrs: Option<Vec<String>>) -> Result<Map> {
        let process = Process::read(pid)
            .ok_or_else(|| Error::Execution(format!("process PID not found (pid={pid})")))?;
        let all = || ATTRIBUTES.split(' ').map(str::to_owned).collect();
        let names = attrs.filter(|names| !names.is_empty()).unwrap_or_else(all);
        names.iter().map(|name| Ok((name.as_str(), attribute(&process, name)?))).collect()
    }

    /// Lists the processes that use the most processor time during `interval` seconds.
    ///
    /// CLI Example: `salt '*' ps.top 10 interval=1`
    #[function("ps.top", Reads)]
    fn top(
        cx: &mut Context,
        #[default_to(5)] num_processes: u64,
        #[default_to(3)] interval: f64,
    ) -> Result<Vec<Map>> {
        let own_ticks = |process: &Process| process.ticks[0] + process.ticks[1];
        let before: Vec<_> = Process::all()?.map(|process| (process.pid, own_ticks(&process))).collect();
        wait(cx, interval)?;
        let mut after: Vec<_> =
            before.into_iter().filter_map(|(pid, ticks)| Some((Process::read(pid)?, ticks))).collect();
        after.sort_by_key(|(process, ticks)| Reverse(own_ticks(process).saturating_sub(*ticks)));
        let entry = |(process, _): &(Process, _)| {
            let command = if process.arguments.is_empty() { "name" } else { "cmdline" };
            Ok(map! {
                "cmd" => attribute(process, command)?,
                "user" => process.user(),
                "status" => process.status(),
                "pid" => process.pid,
                "create_time" => attribute(process, "create_time")?,
                "cpu" => named("user system children_user children_system iowait", process.ticks.map(ticks_to_seconds)),
                "mem" => named("rss vms shared text lib data dirty", memory_bytes(process)),
            })
        };
        after.iter().take(num_processes.try_into().unwrap_or(usize::MAX)).map(entry).collect()
    }

    /// Lists the id and name of the processes in a status, such as running, sleeping, stopped or zombie.
    ///
    /// CLI Example: `salt '*' ps.status zombie`
    #[function("ps.status", Reads)]
    fn status(_: &mut Context, status: String) -> Result<Value> {
        if status.is_empty() {
            return Err(Error::Invocation("Filter is required for ps.status".into()));
        }
        let found = Process::all()?.filter(|process| process.status() == status);
        Ok(found.map(|process| map! { "pid" => process.pid, "name" => process.name }).collect())
    }

    /// Gives `name`, the lines of `ps aux` that this regular expression finds, and their count.
    ///
    /// CLI Example: `salt '*' ps.psaux 'www-data.+nginx'`
    #[function("ps.psaux", Reads)]
    fn psaux(cx: &mut Context, name: String) -> Result<Vec<Value>> {
        let (is_match, printed) = (searcher(&name)?, Tool::find("ps")?.args(["auxww"]).run(cx)?.checked()?);
        let lines: Vec<_> =
            printed.lines().filter(|line| is_match(line) && !line.contains(" ps.psaux ")).collect();
        let count = format!("{} occurrence(s).", lines.len());
        Ok(vec![name.into(), lines.into(), count.into()])
    }

    /// Gives `name`, and the lines of `netstat -nap` that have it.
    ///
    /// CLI Example: `salt '*' ps.netstat nginx`
    #[function("ps.netstat", Reads)]
    fn netstat(cx: &mut Context, name: String) -> Result<Vec<Value>> {
        lines_with(cx, Tool::find("netstat")?.args(["-nap"]), &name)
    }

    /// Gives `name`, and the lines of `ss -neap` that have it.
    ///
    /// CLI Example: `salt '*' ps.ss nginx`
    #[function("ps.ss", Reads)]
    fn ss(cx: &mut Context, name: String) -> Result<Vec<Value>> {
        lines_with(cx, Tool::find("ss")?.args(["-neap"]), &name)
    }
);

/// Not blank, since that would stand for nearly every process.
pub struct Pattern(pub String);

#[derive(Clone, Copy)]
pub struct Signal(pub i32);

/// Without the process of `brine call`, whose own command line has the pattern.
pub fn candidates(cx: &Context) -> io::Result<impl Iterator<Item = Process> + use<>> {
    let excluded = cx.settings.is_call.then(|| std::process::id().cast_signed());
    Ok(Process::all()?.filter(move |process| Some(process.pid) != excluded))
}

pub fn find(
    cx: &Context,
    user: Option<&str>,
    full: bool,
    is_match: impl Fn(&str) -> bool,
) -> Result<Vec<Process>> {
    let matching =
        candidates(cx)?.filter(|it| if full { is_match(&it.command_line()) } else { is_match(&it.name) });
    Ok(matching.filter(|process| user.is_none_or(|user| process.user() == user)).collect())
}

impl Signal {
    /// Gives the ids of those that got it, and why another did not.
    pub fn send_to_all(self, processes: &[Process]) -> (Vec<i32>, Option<String>) {
        let (mut signalled, mut failure) = (Vec::new(), None);
        for process in processes.iter().filter(|process| process.is_alive()) {
            match self.send(process.pid) {
                Ok(existed) => signalled.extend(existed.then_some(process.pid)),
                Err(why) => failure = Some(why),
            }
        }
        (signalled, failure)
    }

    fn send(self, pid: i32) -> std::result::Result<bool, String> {
        // SAFETY: `kill` touches no memory. It is called directly because nix has no real-time signals.
        match nix::errno::Errno::result(unsafe { libc::kill(pid, self.0) }) {
            Ok(_) => Ok(true),
            Err(nix::errno::Errno::ESRCH) => Ok(false),
            Err(error) => Err(format!("Cannot signal process {pid}: {}", error.desc())),
        }
    }
}

impl FromValue for Signal {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let number = i32::from_value(value).ok().filter(|number| (0..=libc::SIGRTMAX()).contains(number));
        number.map(Self).ok_or("the number of a signal")
    }
}

impl FromValue for Pattern {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let text = Option::<String>::from_value(value)?;
        text.filter(|text| !text.trim().is_empty()).map(Self).ok_or("more than spaces")
    }
}

/// None for what the minion may not read.
fn attribute(process: &Process, name: &str) -> Result<Value> {
    let listed = |file, keys: &str| -> Value {
        let values = |text: String| -> Value {
            let value = |key| fields(&text).find(|(name, _)| *name == key).map(|it| counts::<1>(it.1)[0]);
            keys.split(' ').map(value).collect()
        };
        process.file(file).map(values).into()
    };
    Ok(match name {
        "pid" => process.pid.into(),
        "ppid" => process.parent.into(),
        "name" => process.name.as_str().into(),
        "cmdline" => process.arguments.clone().into(),
        "exe" | "cwd" => process.link(name).into(),
        "status" => process.status().into(),
        "username" => process.user().into(),
        "uids" => process.uids.into_iter().collect(),
        "gids" => process.gids.into_iter().collect(),
        "terminal" => terminal_path(process.terminal).into(),
        "nice" => process.nice.into(),
        "create_time" => (ticks_to_seconds(process.start_ticks) + boot_time()? as f64).into(),
        "cpu_num" => process.processor.into(),
        "cpu_times" => process.ticks.into_iter().map(ticks_to_seconds).collect(),
        "cpu_percent" => {
            let age = uptime_seconds()? - ticks_to_seconds(process.start_ticks);
            let share = ticks_to_seconds(process.ticks[0] + process.ticks[1]) / age.max(0.01);
            ((share * 1000.0).round() / 10.0).into()
        }
        "memory_info" => memory_bytes(process).into_iter().collect(),
        "memory_percent" => {
            (memory_bytes(process)[0] as f64 / Memory::read()?.total.max(1) as f64 * 100.0).into()
        }
        "num_threads" => process.threads.into(),
        "num_fds" => process.open_files().count().into(),
        "num_ctx_switches" => listed("status", "voluntary_ctxt_switches nonvoluntary_ctxt_switches"),
        "io_counters" => listed("io", "syscr syscw read_bytes write_bytes rchar wchar"),
        "environ" => {
            let variables =
                |text: String| text.split('\0').filter_map(|it| it.split_once('=')).collect::<Map>();
            process.file("environ").map(variables).into()
        }
        _ => {
            return Err(Error::Invocation(format!(
                "attrs must be among these, and not '{name}': {ATTRIBUTES}"
            )));
        }
    })
}

/// The resident size comes first.
fn memory_bytes(process: &Process) -> [u64; 7] {
    let mut pages = counts(&process.file("statm").unwrap_or_default());
    pages.swap(0, 1);
    pages.map(|pages| pages.saturating_mul(page_bytes()))
}

fn terminal_path(device: u64) -> Option<String> {
    let entries = ["/dev/pts", "/dev"].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let mut entries = entries.take_while(|_| device != 0);
    Some(
        entries
            .find(|entry| entry.metadata().is_ok_and(|it| it.rdev() == device))?
            .path()
            .display()
            .to_string(),
    )
}

fn lines_with(cx: &Context, tool: Tool, text: &str) -> Result<Vec<Value>> {
    Ok(vec![text.into(), tool.run(cx)?.checked()?.lines().filter(|line| line.contains(text)).collect()])
}
