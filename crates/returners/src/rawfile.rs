//! `rawfile_json`: a line of JSON for each return or event.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use brine_value::{Map, Value};

use crate::{Event, Options, Returner, document};

const DEFAULT_FILE: &str = "var/log/salt/events";
/// For a lock, and for room in a pipe.
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(10);

pub struct RawFile {
    path: PathBuf,
    /// Salt's package brings the default folder. Any other that is missing may be a disk that is not mounted.
    makes_folder: bool,
}

impl RawFile {
    pub fn new(options: &Options) -> Self {
        let given = options.text("rawfile_json", "filename");
        let root = options.in_config("root_dir").and_then(Value::as_str).unwrap_or("/");
        let makes_folder = given.is_none();
        Self { path: given.map_or_else(|| Path::new(root).join(DEFAULT_FILE), PathBuf::from), makes_folder }
    }

    fn store(&self, lines: impl Iterator<Item = String>) -> Result<()> {
        let text: String = lines.map(|line| line + "\n").collect();
        self.append(&text).with_context(|| format!("cannot append to {}", self.path.display()))
    }

    /// The file is opened afresh, so that it can be rotated.
    fn append(&self, text: &str) -> io::Result<()> {
        if let Some(folder) = self.path.parent().filter(|_| self.makes_folder) {
            std::fs::create_dir_all(folder)?;
        }
        // A pipe with no reader would block for ever.
        let mut file = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NONBLOCK)
            .open(&self.path)?;
        let began = Instant::now();
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::WouldBlock if began.elapsed() < TIMEOUT => std::thread::sleep(RETRY),
                TryLockError::WouldBlock => return Err(io::Error::other("another process keeps it locked")),
                TryLockError::Error(error) => return Err(error),
            }
        }
        let before = file.metadata()?;
        write_patiently(&mut file, text.as_bytes())
            .and_then(|()| if before.is_file() { file.sync_data() } else { Ok(()) })
            // Half a line would spoil the next.
            .inspect_err(|_| drop(file.set_len(before.len())))
    }
}

/// A pipe, such as a container's `/dev/stdout`, takes a long line in parts.
fn write_patiently(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    let mut progressed = Instant::now();
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => (bytes, progressed) = (&bytes[written..], Instant::now()),
            Err(error) if !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                return Err(error);
            }
            Err(_) if progressed.elapsed() < TIMEOUT => std::thread::sleep(RETRY),
            Err(_) => return Err(io::Error::other("its reader takes nothing")),
        }
    }
    Ok(())
}

impl Returner for RawFile {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        self.store(returns.iter().map(document::of_return))
    }

    fn store_events(&mut self, events: &[Event]) -> Result<()> {
        self.store(events.iter().map(document::of_event))
    }
}
