//! What processes cost, as the kernel counts it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::interrupt;
use crate::report::Series;

/// Two of the default keep-alive intervals, since links that began together send theirs together.
const IDLE_SAMPLE: Duration = Duration::from_secs(8);
const IDLE_SAMPLES: usize = 3;

/// The share of a core that some processes take together while nothing is asked of them.
pub fn idle_cpu(name: &str, pids: &[Pid]) -> Result<Series> {
    let used = || pids.iter().map(|pid| cpu_time(*pid)).sum::<Result<Duration>>();
    let sample = |_| {
        let (start, before) = (Instant::now(), used()?);
        interrupt::sleep(IDLE_SAMPLE)?;
        Ok(100.0 * (used()? - before).div_duration_f64(start.elapsed()))
    };
    interrupt::sleep(IDLE_SAMPLE)?;
    Ok(Series::new(name, "%", (0..IDLE_SAMPLES).map(sample).collect::<Result<_>>()?))
}

/// The sum of `/proc/PID/task/*/schedstat`, plus the threads that have ended, which that would lose.
pub fn cpu_time(pid: Pid) -> Result<Duration> {
    Ok(ClockId::pid_cpu_clock_id(pid)?.now()?.into())
}

/// Of all the children that have been waited for.
pub fn finished_children_cpu_time() -> Result<Duration> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok(Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds().try_into()?))
}

/// A process and all its descendants.
pub fn process_tree(root: Pid) -> Result<Vec<Pid>> {
    let parentage = |entry: fs_err::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let parent = field(&fs_err::read_to_string(entry.path().join("status")).ok()?, "PPid")?;
        Some((Pid::from_raw(pid), Pid::from_raw(parent.parse().ok()?)))
    };
    let all: Vec<_> = fs_err::read_dir("/proc")?.flatten().filter_map(parentage).collect();
    let (mut tree, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(pid) = unvisited.pop() {
        tree.push(pid);
        unvisited.extend(all.iter().filter(|(_, parent)| *parent == pid).map(|(child, _)| child));
    }
    Ok(tree)
}

/// The proportional set size of a process and all its descendants.
pub fn tree_pss_mib(root: Pid) -> Result<f64> {
    let pss_kib = |pid: &Pid| -> Option<f64> {
        let rollup = fs_err::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        field(&rollup, "Pss")?.strip_suffix(" kB")?.parse().ok()
    };
    let own = pss_kib(&root).with_context(|| format!("cannot read Pss in /proc/{root}/smaps_rollup"))?;
    // A descendant that has just ended holds nothing.
    let descendants: f64 = process_tree(root)?[1..].iter().filter_map(pss_kib).sum();
    Ok((own + descendants) / 1024.0)
}

/// A size in `/proc/PID/status`, such as `VmRSS` or its peak, `VmHWM`.
pub fn status_mib(pid: Pid, name: &str) -> Result<f64> {
    let status = fs_err::read_to_string(format!("/proc/{pid}/status"))?;
    let size = field(&status, name).with_context(|| format!("process {pid} has no {name}"))?;
    Ok(size.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

/// The space that a file or a folder takes.
pub fn disk_mib(path: &Path) -> Result<f64> {
    let metadata = fs_err::symlink_metadata(path)?;
    if metadata.is_dir() {
        return fs_err::read_dir(path)?.map(|entry| disk_mib(&entry?.path())).sum();
    }
    Ok(metadata.blocks() as f64 * 512.0 / f64::from(1 << 20))
}

/// The value on the first `name: value` line of a file in `/proc`.
pub fn field(text: &str, name: &str) -> Option<String> {
    let (_, value) =
        text.lines().filter_map(|line| line.split_once(':')).find(|(key, _)| key.trim() == name)?;
    Some(value.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::command;
    use crate::sandbox::Sandbox;

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        assert_eq!(field("Pss_Anon: 1 kB\nPss:   20 kB\n", "Pss").as_deref(), Some("20 kB"));
    }

    #[test]
    fn a_tree_holds_descendants_and_no_others() {
        let mut sandbox = Sandbox::new().unwrap();
        let shell = sandbox.start("shell", command("sh").args(["-c", "sleep 60 & echo $!; wait"])).unwrap();
        let sleeper = Pid::from_raw(shell.read_line().unwrap().parse().unwrap());
        assert_eq!(process_tree(shell.pid()).unwrap(), [shell.pid(), sleeper]);
        assert!(tree_pss_mib(shell.pid()).unwrap() > 0.0);
    }
}
