//! Replacing the tree's CA, seeing who has yet to follow, and retiring the old one.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use brine_proto::keys::{CaFiles, CaRequest, CaStatus};
use brine_proto::local::{Request, Response};
use brine_topology::Config;
use brine_value::{Map, Value, map};

use super::decide::confirm;
use crate::printer::Printer;
use crate::{client, usage};

/// Far above any CA with its chain, and far below what the node's socket takes.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Changing the CA")]
pub struct CaArgs {
    /// Rotate to the ca.crt and ca.key in this folder [default: the master makes a CA]
    #[arg(long, value_name = "DIR")]
    ca_from: Option<PathBuf>,
    /// Rotate though another master is out of reach, or retire though nodes have yet to follow
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Status,
    Rotate,
    Retire,
}

impl CaArgs {
    pub fn check(&self, step: Option<Step>) -> Result<()> {
        if self.ca_from.is_some() && step != Some(Step::Rotate) {
            return Err(usage("--ca-from goes with --rotate-ca"));
        }
        if self.force && !matches!(step, Some(Step::Rotate | Step::Retire)) {
            return Err(usage("--force goes with --rotate-ca or --retire-ca"));
        }
        Ok(())
    }

    pub fn run(
        &self,
        step: Step,
        yes: bool,
        quiet: bool,
        config: &Config,
        mut printer: Printer,
    ) -> Result<ExitCode> {
        let force = self.force;
        let (request, question) = match (step, &self.ca_from) {
            (Step::Status, _) => (CaRequest::Status, None),
            (Step::Rotate, None) => (
                CaRequest::Rotate { successor: None, force },
                Some("The tree is going to move to a new, self-signed CA.".to_owned()),
            ),
            (Step::Rotate, Some(folder)) => (
                CaRequest::Rotate { successor: Some(read(folder)?), force },
                Some(format!("The tree is going to move to the CA in {}.", folder.display())),
            ),
            (Step::Retire, _) => (
                CaRequest::Retire { force },
                Some("Every CA but the newest is going to be retired, with its join tokens.".to_owned()),
            ),
        };
        if let Some(question) = question.filter(|_| !yes) {
            printer.note(&format!("{question} This cannot be undone."));
            printer.flush()?;
            if !confirm(&printer, false, "the CA is unchanged")? {
                return Ok(ExitCode::SUCCESS);
            }
        }
        let Response::Cas(cas) = client::ask(config, &Request::Ca(request))? else {
            return Err(client::unexpected());
        };
        if !quiet {
            if printer.has_format() {
                printer.value(&record(&cas))
            } else {
                printer.text(&table(&cas))
            }
            if step == Step::Rotate {
                printer.note(&format!(
                    "Back up ca.crt and ca.key in {}. Copy both to every other master, and send it SIGHUP.\n\
                     Once `brine key --ca-status` shows no node under an older CA, run `brine key --retire-ca`.",
                    config.pki_dir.display()
                ));
            } else if step == Step::Retire {
                printer.note(
                    "Back up ca.crt and ca.key again: an earlier copy still trusts what is now retired.",
                );
            }
        }
        printer.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn read(folder: &Path) -> Result<CaFiles> {
    let text = |name| {
        let path = folder.join(name);
        let metadata = fs_err::metadata(&path)?;
        ensure!(metadata.is_file() && metadata.len() <= MAX_FILE_BYTES, "{} is no PEM file", path.display());
        Ok(fs_err::read_to_string(path)?.trim_start_matches('\u{feff}').to_owned())
    };
    Ok(CaFiles { certificate: text("ca.crt")?, key: text("ca.key")? })
}

/// Each CA with its number and state, newest first.
fn listed(cas: &[CaStatus]) -> impl Iterator<Item = (usize, &'static str, &CaStatus)> {
    cas.iter().enumerate().rev().map(|(number, ca)| match ca {
        _ if number + 1 == cas.len() => (number, "current", ca),
        CaStatus { is_retired: true, .. } => (number, "retired", ca),
        _ => (number, "trusted", ca),
    })
}

fn record(cas: &[CaStatus]) -> Value {
    let describe = |(number, state, ca): (usize, &str, &CaStatus)| -> Value {
        let holders = ca
            .holders
            .iter()
            .map(|(id, role, site)| (id.as_str(), map! { "role" => role.as_str(), "site" => site.name() }));
        map! {
            "number" => number,
            "state" => state,
            "fingerprint" => ca.fingerprint.to_string(),
            "expires" => ca.expires_unix_seconds,
            "nodes" => holders.collect::<Map>(),
        }
        .into()
    };
    map! { "cas" => listed(cas).map(describe).collect::<Value>() }.into()
}

/// It names only the nodes that have yet to follow.
fn table(cas: &[CaStatus]) -> String {
    let mut text = String::new();
    for (number, state, CaStatus { fingerprint, holders, .. }) in listed(cas) {
        let (count, plural) = (holders.len(), if holders.len() == 1 { "" } else { "s" });
        let _ = writeln!(text, "CA {number}, {state}: {count} node{plural}\n  {fingerprint}");
        for (id, role, site) in holders.iter().filter(|_| number + 1 < cas.len()) {
            let _ = writeln!(text, "  - {id}, a {role} of site {}", site.name());
        }
    }
    text
}
