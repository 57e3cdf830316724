//! The audit log: a line of JSON for each job, runner, key decision, login and refusal. It has no arguments, which may be secret.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use brine_topology::Config;
use brine_value::{Map, json, map};
use fs_err::os::unix::fs::OpenOptionsExt;

use crate::socket::Client;

/// Above it, the file becomes `.1`, in place of the one before.
const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_TEXT_CHARS: usize = 1024;
const MAX_REFUSED_CHARS: usize = 120;

pub fn record(config: &Config, user: &str, action: &str, details: Map) {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let mut entry = map! { "time" => jiff::Timestamp::now().to_string(), "user" => user, "action" => action };
    entry.extend(details);
    let line = json::dump(&entry.into(), &json::Style { ensure_ascii: true, ..Default::default() }) + "\n";
    let written = append(&config.audit_log_file, &line);
    if !HAS_FAILED.swap(written.is_err(), Ordering::Relaxed) {
        let _ = written.inspect_err(|error| log::error!("the audit log misses entries: {error}"));
    }
}

/// Records it, and gives the words for the client. They start with Salt's, which scripts match on.
pub fn refusal(config: &Config, client: &Client, what: &str) -> String {
    // Anyone on the host can cause these lines, so each is short.
    let what: String =
        what.chars().map(|c| if c.is_ascii_graphic() { c } else { ' ' }).take(MAX_REFUSED_CHARS).collect();
    client.note_denial();
    record(config, &client.user, "refused", map! { "what" => what.as_str() });
    format!(
        "Authorization error occurred: permission denied for {}: {what}\nhint: see `publisher_acl`, its blacklist and `external_auth` at {}",
        client.user, config.id
    )
}

pub fn shortened(text: &str) -> String {
    text.chars().take(MAX_TEXT_CHARS).collect()
}

/// It is opened each time, so it can be rotated from outside without a signal.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let mut file = fs_err::File::options().append(true).create(true).mode(0o600).open(path)?;
    file.write_all(line.as_bytes())?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        fs_err::rename(path, path.with_added_extension("1"))?;
    }
    Ok(())
}
