//! A copy of text files in one job.

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use brine_proto::wire::MAX_JOB_BYTES;
use brine_proto::{Outcome, TargetSpec};
use brine_value::{Map, Value, map};

use super::jobs::Issuer;
use super::{Report, sources};

const HINT: &str = "hint: use --chunked";

/// Leaves room in the job for the destination and the rest.
const MAX_TOTAL_BYTES: usize = MAX_JOB_BYTES - (64 << 10);

/// Name → text.
pub fn read(paths: &[PathBuf]) -> Result<Map> {
    let (mut files, mut room) = (Map::new(), MAX_TOTAL_BYTES);
    for path in paths {
        if path.is_dir() {
            bail!("{} is a folder\n{HINT}", path.display());
        }
        let (name, mut bytes) = (sources::name(path)?, Vec::new());
        sources::open(path)?.take(room as u64 + 1).read_to_end(&mut bytes)?;
        room = room.checked_sub(name.len() + bytes.len()).with_context(|| {
            format!("the files are more than one job may hold ({} MiB)\n{HINT}", MAX_JOB_BYTES >> 20)
        })?;
        let Ok(text) = String::from_utf8(bytes) else {
            bail!("{} is not UTF-8 text\n{HINT}", path.display())
        };
        if files.get_str(name).is_some_and(|other| other.as_str() != Some(&text)) {
            bail!("two different sources are named {name}, and one would replace the other");
        }
        files.set(name, text);
    }
    Ok(files)
}

pub fn copy(issuer: &Issuer, target: TargetSpec, files: Map, dest: &str) -> Result<Report> {
    // Without the slash, a minion that lacks the folder would write each file over the one before.
    let slash = if files.len() > 1 && !sources::names_a_folder(dest) { "/" } else { "" };
    let arguments = map! { "files" => files, "dest" => format!("{dest}{slash}") };
    let mut report = Report::default();
    for (id, outcome) in issuer.run(target, "cp.recv", arguments)? {
        let value = match &outcome {
            Outcome::Returned(result) => result.value(),
            absent => absent.absence().into(),
        };
        // A stock minion's return code is 0 whatever happened.
        let written = value.as_map().is_some_and(|paths| paths.values().all(|it| *it == Value::Bool(true)));
        report.has_failures |= !written;
        report.minions.set(id.as_str(), value);
    }
    Ok(report)
}
