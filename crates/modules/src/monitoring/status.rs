//! `status`: the kernel's figures, much as `/proc` has them.

use brine_target::Glob;
use brine_value::{Map, Value, map};
use jiff::{SignedDuration, Timestamp};

use super::ps_processes::candidates;
use super::readers::counters::{DiskCounters, InterfaceCounters};
use super::readers::filesystems::{Mount, Usage};
use super::readers::logins::logins;
use super::readers::processes::Process;
use super::readers::system::{ProcessorTime, load, uptime_seconds};
use super::readers::{counts, fields, read_proc};
use super::{format_time, searcher};
use crate::cmd::which;
use crate::error::{Error, Result};
use crate::file::access::user_name;
use crate::function::{Context, FromValue, Rest, functions};
use crate::process::Tool;

const DAY_SECONDS: i64 = 86_400;

functions!(
    /// Gives the time since boot, the time of boot in UTC, and the number of logins.
    ///
    /// CLI Example: `salt '*' status.uptime`
    #[function("status.uptime", Reads)]
    fn uptime(_: &mut Context) -> Result<Map> {
        let seconds = uptime_seconds()? as i64;
        let boot = Timestamp::now().checked_sub(SignedDuration::from_secs(seconds)).unwrap_or_default();
        Ok(map! {
            "seconds" => seconds,
            "since_iso" => boot.strftime("%Y-%m-%dT%H:%M:%S.%6f").to_string(),
            "since_t" => boot.as_second(),
            "days" => seconds / DAY_SECONDS,
            "time" => format!("{}:{}", seconds % DAY_SECONDS / 3600, seconds % 3600 / 60),
            "users" => logins()?.len(),
        })
    }

    /// Gives the load averages over 1, 5 and 15 minutes.
    ///
    /// CLI Example: `salt '*' status.loadavg`
    #[function("status.loadavg", Reads)]
    fn loadavg(_: &mut Context) -> Result<Map> {
        load_by_name()
    }

    /// Gives each value in `/proc/meminfo`, with its unit.
    ///
    /// CLI Example: `salt '*' status.meminfo`
    #[function("status.meminfo", Reads)]
    fn meminfo(_: &mut Context) -> Result<Map> {
        let entry =
            |value: &str| ["value", "unit"].into_iter().zip(value.split_whitespace()).collect::<Map>();
        Ok(fields(&read_proc("meminfo")?).map(|(name, value)| (name, entry(value))).collect())
    }

    /// Gives what `/proc/cpuinfo` says of the last processor.
    ///
    /// CLI Example: `salt '*' status.cpuinfo`
    #[function("status.cpuinfo", Reads)]
    fn cpuinfo(_: &mut Context) -> Result<Map> {
        let entry = |name, value: &str| -> Value {
            if name == "flags" { value.split_whitespace().collect() } else { value.into() }
        };
        let text = read_proc("cpuinfo")?;
        Ok(fields(&text).map(|(name, value)| (name, entry(name, value))).collect())
    }

    /// Gives the counters in `/proc/stat`. Of a single processor, it gives only the ticks in user mode.
    ///
    /// CLI Example: `salt '*' status.cpustats`
    #[function("status.cpustats", Reads)]
    fn cpustats(_: &mut Context) -> Result<Map> {
        let entry = |name: &str, values: &str| -> Value {
            let mut numbers = values.split_whitespace().map(number);
            match name {
                "cpu" => named(ProcessorTime::NAMES, counts::<8>(values)).into(),
                "intr" => map! { "total" => numbers.next(), "irqs" => numbers.collect::<Value>() }.into(),
                "softirq" => {
                    map! { "total" => numbers.next(), "softirqs" => numbers.collect::<Value>() }.into()
                }
                _ => numbers.next().into(),
            }
        };
        Ok(pairs(&read_proc("stat")?).map(|(name, values)| (name, entry(name, values))).collect())
    }

    /// Gives the counters of each disk and partition.
    ///
    /// CLI Example: `salt '*' status.diskstats`
    #[function("status.diskstats", Reads)]
    fn diskstats(_: &mut Context) -> Result<Map> {
        let entry = |DiskCounters { name, major, minor, counts }| {
            let mut entry = map! { "major" => major, "minor" => minor, "device" => name.as_str() };
            entry.extend(named(DiskCounters::NAMES, counts));
            (name, entry)
        };
        Ok(DiskCounters::read()?.into_iter().map(entry).collect())
    }

    /// Gives the total and the available bytes of every mount, or of paths and of the types that match globs.
    ///
    /// CLI Example: `salt '*' status.diskusage /srv 'ext?'`
    #[function("status.diskusage", Reads)]
    fn diskusage(_: &mut Context, selectors: Rest<String>) -> Result<Map> {
        let is_all = selectors.0.is_empty();
        let (mut paths, kinds): (Vec<_>, Vec<_>) =
            selectors.0.into_iter().partition(|it| it.starts_with('/'));
        let is_selected =
            |mount: &Mount| is_all || kinds.iter().any(|kind| Glob::new(kind).matches(&mount.kind));
        paths.extend(
            Mount::all()?.into_iter().filter(|it| !it.is_automount() && is_selected(it)).map(|it| it.point),
        );
        paths.retain(|path| std::path::Path::new(path).exists());
        Ok(paths.iter().map(|path| (path.as_str(), room(Usage::read(path).ok().as_ref()))).collect())
    }

    /// Gives the counters in `/proc/vmstat`.
    ///
    /// CLI Example: `salt '*' status.vmstats`
    #[function("status.vmstats", Reads)]
    fn vmstats(_: &mut Context) -> Result<Map> {
        Ok(pairs(&read_proc("vmstat")?).map(|(name, value)| (name, number(value))).collect())
    }

    /// Gives the counters in `/proc/net/netstat`.
    ///
    /// CLI Example: `salt '*' status.netstats`
    #[function("status.netstats", Reads)]
    fn netstats(_: &mut Context) -> Result<Map> {
        let text = read_proc("net/netstat")?;
        let lines: Vec<_> = fields(&text).collect();
        let tables = lines.as_chunks().0.iter();
        Ok(tables
            .map(|[(table, names), (_, values)]| (*table, named(names, values.split(' ').map(number))))
            .collect())
    }

    /// Gives the counters of each network interface.
    ///
    /// CLI Example: `salt '*' status.netdev`
    #[function("status.netdev", Reads)]
    fn netdev(_: &mut Context) -> Result<Map> {
        let entry = |InterfaceCounters { name, counts }| {
            let mut entry = map! { "iface" => name.as_str() };
            entry.extend(named(InterfaceCounters::NAMES, counts));
            (name, entry)
        };
        Ok(InterfaceCounters::read()?.into_iter().map(entry).collect())
    }

    /// Gives the number of processors that the minion may run on.
    ///
    /// CLI Example: `salt '*' status.nproc`
    #[function("status.nproc", Reads)]
    fn nproc(_: &mut Context) -> Result<u32> {
        let status = read_proc("self/status")?;
        let mask = fields(&status).find(|(name, _)| *name == "Cpus_allowed").map_or("", |(_, mask)| mask);
        let allowed: u32 = mask.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum();
        // The mask also has those that could be plugged in.
        Ok(allowed.min(ProcessorTime::read(true)?.len() as u32))
    }

    /// Gives each process's user and command, by its id.
    ///
    /// CLI Example: `salt '*' status.procs`
    #[function("status.procs", Reads)]
    fn procs(_: &mut Context) -> Result<Map> {
        let entry =
            |it: Process| (it.pid.to_string(), map! { "user" => effective_user(&it), "cmd" => command(&it) });
        Ok(Process::all()?.map(entry).collect())
    }

    /// Gives the ids, one a line, of the processes that a regular expression finds in `USER PID PPID COMMAND`.
    ///
    /// CLI Example: `salt '*' status.pid 'nginx: master'`
    #[function("status.pid", Reads)]
    fn pid(cx: &mut Context, sig: String) -> Result<String> {
        matching_pids(cx, &sig)
    }

    /// Gives the local time, in a format of `strftime`.
    ///
    /// CLI Example: `salt '*' status.time %s`
    #[function("status.time", Reads)]
    fn time(_: &mut Context, #[default_to("%A, %d. %B %Y %I:%M%p")] format: String) -> Result<String> {
        format_time(Timestamp::now(), &format)
    }

    /// Gives the kernel's version, and how it was built.
    ///
    /// CLI Example: `salt '*' status.version`
    #[function("status.version", Reads)]
    fn version(_: &mut Context) -> Result<String> {
        Ok(read_proc("version")?.trim().into())
    }

    /// Lists who is logged in and what they run, as `w` prints it.
    ///
    /// CLI Example: `salt '*' status.w`
    #[function("status.w", Reads)]
    fn w(cx: &mut Context) -> Result<Vec<Map>> {
        let printed = Tool::find("w")?.env("PROCPS_USERLEN", "32").run(cx)?.checked()?;
        let mut lines = printed.lines().skip(1);
        let header = lines.next().unwrap_or_default();
        Ok(lines.map(|line| parse_session(header, line)).collect())
    }

    /// Gives the returns of most `status` functions at once.
    ///
    /// CLI Example: `salt '*' status.all_status`
    #[function("status.all_status", Reads)]
    fn all_status(cx: &mut Context) -> Result<Map> {
        Ok(map! {
            "cpuinfo" => cpuinfo(cx)?,
            "cpustats" => cpustats(cx)?,
            "diskstats" => diskstats(cx)?,
            "diskusage" => diskusage(cx, Rest(Vec::new()))?,
            "loadavg" => loadavg(cx)?,
            "meminfo" => meminfo(cx)?,
            "netdev" => netdev(cx)?,
            "netstats" => netstats(cx)?,
            "uptime" => uptime(cx)?,
            "vmstats" => vmstats(cx)?,
            "w" => which::find("w").map(|_| w(cx)).transpose()?.unwrap_or_default(),
        })
    }

    /// Gives the keys that settings such as `status.meminfo.custom: [MemFree]` pick from those functions' returns.
    ///
    /// CLI Example: `salt '*' status.custom`
    #[function("status.custom", Reads)]
    fn custom(cx: &mut Context) -> Result<Map> {
        let (pillar, mut picked) = (cx.pillar()?, Map::new());
        let mut settings = pillar.get_str("master").and_then(Value::as_map).cloned().unwrap_or_default();
        settings.extend(Map::clone(&cx.options()));
        for (setting, keys) in settings {
            let setting = setting.to_string();
            let name = setting.rsplit_once('.').map_or("", |(name, _)| name);
            if !name.starts_with("status.") || name == "status.custom" || cx.function(name).is_none() {
                continue;
            }
            let all = cx.call(name, &[], &Map::new())?;
            let keys = Vec::<String>::from_value(keys);
            for key in keys.map_err(|_| Error::Execution(format!("{setting} must be a list of keys")))? {
                let value = all.as_map().and_then(|all| all.get_str(&key)).cloned();
                picked.set(key, value.unwrap_or("UNKNOWN".into()));
            }
        }
        Ok(picked)
    }
);

pub fn load_by_name() -> Result<Map> {
    Ok(named("1-min 5-min 15-min", load()?))
}

pub fn room(usage: Option<&Usage>) -> Map {
    map! { "available" => usage.map(|it| it.bytes.available), "total" => usage.map(|it| it.bytes.total) }
}

pub fn matching_pids(cx: &Context, pattern: &str) -> Result<String> {
    let is_match = searcher(pattern)?;
    let line = |it: &Process| format!("{} {} {} {}", effective_user(it), it.pid, it.parent, command(it));
    let pids: Vec<_> =
        candidates(cx)?.filter(|it| is_match(&line(it))).map(|it| it.pid.to_string()).collect();
    Ok(pids.join("\n"))
}

/// `names` has spaces between them.
pub fn named<T: Into<Value>>(names: &str, values: impl IntoIterator<Item = T>) -> Map {
    names.split(' ').zip(values).collect()
}

fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' '))
}

fn number(word: &str) -> Value {
    word.parse().map_or_else(|_| word.into(), Value::Int)
}

fn effective_user(process: &Process) -> String {
    user_name(process.uids[1] as u32).to_string()
}

/// As `ps` prints it.
fn command(process: &Process) -> String {
    match process.command_line() {
        line if !line.is_empty() => line.split_whitespace().collect::<Vec<_>>().join(" "),
        _ if process.state == 'Z' => format!("[{}] <defunct>", process.name),
        _ => format!("[{}]", process.name),
    }
}

/// Whether `w` has a column `FROM` depends on how it was built, and a session of logind may have no terminal.
fn parse_session(header: &str, line: &str) -> Map {
    let has_terminal = header.find("TTY").and_then(|at| line.as_bytes().get(at)) != Some(&b' ');
    let mut words = line.split_whitespace();
    let mut session =
        map! { "user" => words.next(), "tty" => if has_terminal { words.next() } else { Some("") } };
    let mut words = words.skip(header.contains("FROM").into());
    session.extend(named("login idle jcpu pcpu", words.by_ref()));
    session.set("what", words.collect::<Vec<_>>().join(" "));
    session
}
