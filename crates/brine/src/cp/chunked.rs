//! A copy with one job for each chunk, each sent only to the minions that took the one before.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use brine_proto::wire::MAX_JOB_BYTES;
use brine_proto::{NodeId, Outcome, TargetSpec};
use brine_value::{Map, Value, map};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Report;
use super::jobs::{self, Issuer};
use super::sources::{self, Entry};
use crate::usage;

const DEFAULT_CHUNK_BYTES: usize = 96 << 10;
/// In Base64 it still fits a job.
const MAX_CHUNK_BYTES: usize = MAX_JOB_BYTES / 2;

#[derive(Clone, Copy)]
pub struct Chunking {
    bytes: usize,
    compressed: bool,
}

impl Chunking {
    pub fn new(config: &Map, compressed: bool) -> Result<Self> {
        let bytes = match config.get_str("salt_cp_chunk_size") {
            None | Some(Value::Null) => DEFAULT_CHUNK_BYTES,
            Some(&Value::Int(bytes)) if (1..=MAX_CHUNK_BYTES as i128).contains(&bytes) => bytes as usize,
            Some(_) => {
                return Err(usage(format!(
                    "`salt_cp_chunk_size` in the config must be a number of bytes, from 1 to {MAX_CHUNK_BYTES}"
                )));
            }
        };
        Ok(Self { bytes, compressed })
    }

    fn read(self, file: &mut impl Read) -> Result<Vec<u8>> {
        let mut chunk = Vec::new();
        file.take(self.bytes as u64).read_to_end(&mut chunk)?;
        Ok(chunk)
    }

    fn encode(self, chunk: &[u8]) -> Result<String> {
        if !self.compressed {
            return Ok(STANDARD.encode(chunk));
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(chunk)?;
        Ok(STANDARD.encode(encoder.finish()?))
    }
}

pub fn copy(issuer: &Issuer, target: TargetSpec, entries: &[Entry], chunking: Chunking) -> Report {
    let mut transfer = Transfer { issuer, target, chunking, minions: None, takers: BTreeSet::new() };
    let copied = entries.iter().try_for_each(|entry| {
        transfer
            .entry(entry)
            .with_context(|| format!("the copy ended at {}, which may be incomplete", entry.dest))
    });
    let mut report = Report { error: copied.err(), ..Report::default() };
    for (id, Minion { paths, .. }) in transfer.minions.into_iter().flatten() {
        if !paths.is_empty() {
            report.has_failures |= paths.values().any(|result| *result != Value::Bool(true));
            report.minions.set(id.as_str(), paths);
        }
    }
    report
}

struct Transfer<'a> {
    issuer: &'a Issuer<'a>,
    target: TargetSpec,
    chunking: Chunking,
    /// Those that the first job matched, once it has ended.
    minions: Option<BTreeMap<NodeId, Minion>>,
    /// Those that have all of the current entry so far.
    takers: BTreeSet<NodeId>,
}

#[derive(Default)]
struct Minion {
    /// Path → `True`, or what went wrong.
    paths: Map,
    /// It left a job unanswered. It gets no more, or each file would wait for it again.
    is_lost: bool,
}

impl Transfer<'_> {
    fn entry(&mut self, Entry { file, dest }: &Entry) -> Result<()> {
        for (id, minion) in self.minions.iter_mut().flatten() {
            if minion.is_lost {
                minion.paths.set(&**dest, "Not sent, as the minion did not return earlier.");
            } else {
                self.takers.insert(id.clone());
            }
        }
        match file {
            Some(path) => self.file(sources::open(path)?, dest)?,
            None => self.send(dest, map! { "chunk" => Value::Null }, false)?,
        }
        for id in std::mem::take(&mut self.takers) {
            self.minion(id).paths.set(&**dest, true);
        }
        Ok(())
    }

    /// The first chunk is sent even if it is empty, since it makes the file.
    fn file(&mut self, mut file: fs_err::File, dest: &str) -> Result<()> {
        let mode = file.metadata()?.permissions().mode() & 0o7777;
        let (mut chunk, mut append) = (self.chunking.read(&mut file)?, false);
        loop {
            let arguments = map! {
                "chunk" => self.chunking.encode(&chunk)?,
                "compressed" => self.chunking.compressed,
                "mode" => mode,
            };
            self.send(dest, arguments, append)?;
            (chunk, append) = (self.chunking.read(&mut file)?, true);
            if chunk.is_empty() || self.takers.is_empty() {
                return Ok(());
            }
        }
    }

    fn send(&mut self, dest: &str, mut arguments: Map, append: bool) -> Result<()> {
        let target = match self.minions {
            None => self.target.clone(),
            Some(_) if self.takers.is_empty() => return Ok(()),
            Some(_) => jobs::narrow(&self.target, self.takers.iter()),
        };
        arguments.set("dest", dest);
        arguments.set("append", append);
        let mut outcomes = self.issuer.run(target, "cp.recv_chunked", arguments)?;
        if self.minions.is_none() {
            self.takers = outcomes.keys().cloned().collect();
            self.minions = Some(self.takers.iter().map(|id| (id.clone(), Minion::default())).collect());
        }
        for id in std::mem::take(&mut self.takers) {
            // One whose key was deleted meanwhile has no outcome.
            let outcome = outcomes.remove(&id).unwrap_or(Outcome::Unknown);
            let (answer, is_lost) = match outcome {
                Outcome::Returned(result) => (result.value(), false),
                absent => (absent.absence().into(), true),
            };
            if answer == Value::Bool(true) {
                self.takers.insert(id);
                continue;
            }
            let minion = self.minion(id);
            minion.is_lost = is_lost;
            minion.paths.set(
                dest,
                if append { format!("{answer}\nThe file may be cut short.").into() } else { answer },
            );
        }
        Ok(())
    }

    fn minion(&mut self, id: NodeId) -> &mut Minion {
        self.minions.get_or_insert_default().entry(id).or_default()
    }
}
