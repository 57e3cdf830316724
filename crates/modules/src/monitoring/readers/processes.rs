//! The running processes. Any of them may end while it is read, and its details are then empty.

use std::io;

use super::{counts, fields, read_proc};
use crate::file::access::user_name;

/// The kernel cuts a name to this length.
const MAX_NAME_BYTES: usize = 15;

pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    /// The letter that `ps` prints.
    pub state: char,
    /// Empty for a kernel thread and for a zombie.
    pub arguments: Vec<String>,
    /// Real, effective and saved.
    pub uids: [u64; 3],
    pub gids: [u64; 3],
    /// In user mode and in the kernel, the same for the children it has waited for, and waiting for disks.
    pub ticks: [u64; 5],
    /// After boot.
    pub start_ticks: u64,
    pub nice: i64,
    pub threads: u64,
    pub processor: u64,
    /// The device number of its terminal, or 0.
    pub terminal: u64,
}

/// In ascending order.
pub fn pids() -> io::Result<Vec<i32>> {
    let mut pids: Vec<_> = fs_err::read_dir("/proc")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect();
    pids.sort_unstable();
    Ok(pids)
}

impl Process {
    pub fn all() -> io::Result<impl Iterator<Item = Self>> {
        Ok(pids()?.into_iter().filter_map(Self::read))
    }

    pub fn read(pid: i32) -> Option<Self> {
        let file = |name| read_proc(&format!("{pid}/{name}")).ok();
        let (stat, status) = (file("stat")?, file("status")?);
        // The name may hold parentheses and spaces.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let numbers = counts::<40>(rest);
        // As proc_pid_stat(5) numbers them.
        let field = |number: usize| numbers[number - 3];
        let ids = |key| fields(&status).find(|(name, _)| *name == key).map(|(_, ids)| counts(ids));
        let arguments = split_arguments(&file("cmdline").unwrap_or_default());
        let program = arguments.first().and_then(|path| path.rsplit('/').next());
        let whole_name = program.filter(|program| name.len() >= MAX_NAME_BYTES && program.starts_with(name));
        Some(Self {
            pid,
            parent: field(4).try_into().ok()?,
            name: whole_name.unwrap_or(name).into(),
            state: rest.chars().next()?,
            uids: ids("Uid")?,
            gids: ids("Gid")?,
            ticks: [14, 15, 16, 17, 42].map(field),
            start_ticks: field(22),
            nice: rest.split(' ').nth(19 - 3)?.parse().ok()?,
            threads: field(20),
            processor: field(39),
            terminal: field(7),
            arguments,
        })
    }

    /// One of the files in its folder.
    pub fn file(&self, name: &str) -> Option<String> {
        read_proc(&format!("{}/{name}", self.pid)).ok()
    }

    pub fn link(&self, name: &str) -> Option<String> {
        Some(std::fs::read_link(format!("/proc/{}/{name}", self.pid)).ok()?.to_string_lossy().into_owned())
    }

    /// What each descriptor leads to: a path, or such as `socket:[1234]`.
    pub fn open_files(&self) -> impl Iterator<Item = String> {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", self.pid)).into_iter().flatten().flatten();
        entries.filter_map(|entry| self.link(&format!("fd/{}", entry.file_name().to_str()?)))
    }

    /// By its real id.
    pub fn user(&self) -> String {
        user_name(self.uids[0] as u32).to_string()
    }

    pub fn command_line(&self) -> String {
        self.arguments.join(" ")
    }

    /// Whether this very process has yet to end, and not a later one with its id.
    pub fn is_alive(&self) -> bool {
        Self::read(self.pid).is_some_and(|now| now.start_ticks == self.start_ticks && now.state != 'Z')
    }

    pub fn status(&self) -> &'static str {
        match self.state {
            'R' => "running",
            'S' => "sleeping",
            'D' => "disk-sleep",
            'T' => "stopped",
            't' => "tracing-stop",
            'Z' => "zombie",
            'X' | 'x' => "dead",
            'P' => "parked",
            'I' => "idle",
            _ => "?",
        }
    }
}

/// A daemon that has set its own title has spaces between the words, and may pad them with NULs.
fn split_arguments(text: &str) -> Vec<String> {
    let text = text.trim_end_matches('\0');
    text.split_terminator(if text.contains('\0') { '\0' } else { ' ' }).map(str::to_owned).collect()
}
