//! Process groups that jobs leave behind when the minion is killed.
//!
//! Each running job's current child is noted in a small file. The files are not synced: a host that loses
//! them has also lost the processes.

use std::io;
use std::path::{Path, PathBuf};

use brine_proto::{JobId, file};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::clock;

#[derive(Clone)]
pub struct Groups(PathBuf);

/// What tells a process group from a later one with its number.
#[derive(Debug, Eq, PartialEq)]
struct Process {
    group: u64,
    session: u64,
    /// In clock ticks since the boot.
    started: u64,
}

impl Groups {
    pub fn new(cache_dir: &Path) -> Self {
        Self(cache_dir.join("running"))
    }

    /// Notes the job's current child, which leads its own group, or that it has none.
    pub fn note(&self, jid: JobId, leader: Option<u32>) {
        let path = self.0.join(jid.to_string());
        let Some(Process { group, session, started }) = leader.and_then(|pid| process(pid.into())) else {
            return drop(std::fs::remove_file(path));
        };
        let text = format!("1 {} {group} {session} {started}\n", clock::anchor().boot);
        let written = file::create_folder(&self.0).and_then(|()| fs_err::write(path, text));
        let _ =
            written.inspect_err(|error| log::warn!("job {jid} would outlive a crash of the minion: {error}"));
    }

    /// Kills the groups that an earlier life of the minion left.
    pub fn kill_all(&self) -> io::Result<()> {
        let files = match fs_err::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            files => files?,
        };
        for file in files {
            let path = file?.path();
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            let numbers: Vec<u64> = text.split_whitespace().map_while(|word| word.parse().ok()).collect();
            if let [1, boot, group, session, started] = numbers[..]
                && boot == clock::anchor().boot
                && is_alive(&Process { group, session, started })
                && let Ok(group @ 2..) = i32::try_from(group)
            {
                log::warn!("killing process group {group}, of the interrupted job {}", path.display());
                let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
            }
            fs_err::remove_file(path)?;
        }
        Ok(())
    }
}

/// A group may outlive its leader. Its number is then not reused, and its members are no older than the leader.
fn is_alive(leader: &Process) -> bool {
    if let Some(holder) = process(leader.group) {
        return holder == *leader;
    }
    let pids = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    pids.filter_map(|entry| process(entry.file_name().to_str()?.parse().ok()?))
        .any(|it| (it.group, it.session) == (leader.group, leader.session) && it.started >= leader.started)
}

fn process(pid: u64) -> Option<Process> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name before these may hold anything.
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let [group, session, started] = [2, 3, 19].map(|index| fields.get(index)?.parse().ok());
    Some(Process { group: group?, session: session?, started: started? })
}
