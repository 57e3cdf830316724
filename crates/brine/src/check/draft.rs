//! `check --write-topology`: the tree that Salt's config folders describe, as a `topology.yaml`.
//!
//! No site claims ids, so each minion stays with the relay that it dials, as under Salt. Sites have the names
//! that they have without a topology.

mod relays;

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use brine_proto::{Address, NodeId, file};
use brine_topology::{Serving, Topology};

use self::relays::{Relay, join, syndics_known_to, warn_of_missing_syndics};
use crate::printer::{to_stderr, to_stdout};
use crate::usage;

const FILE: &str = "topology.yaml";

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Writing a topology")]
pub struct DraftArgs {
    /// Write the tree that Salt's config describes to topology.yaml in the config folder, to FILE, or to stdout for -
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    write_topology: Option<Option<PathBuf>>,
    /// Add the master or syndic whose config folder this is a copy of
    #[arg(long, value_name = "DIR", requires = "write_topology")]
    relay: Vec<PathBuf>,
    /// Add a syndic directly below this host
    #[arg(long, value_name = "ID[=HOST[:PORT]]", requires = "write_topology", value_parser = named)]
    syndic: Vec<(NodeId, Option<Given>)>,
    /// Where other nodes reach this relay
    #[arg(long, value_name = "ID=HOST[:PORT]", requires = "write_topology", value_parser = addressed)]
    address: Vec<(NodeId, Given)>,
    /// Replace the file if it exists
    #[arg(long, requires = "write_topology")]
    force: bool,
}

#[derive(Clone, Debug)]
struct Given {
    host: String,
    /// `None`: the relay's `quic_port`.
    port: Option<u16>,
}

impl DraftArgs {
    pub fn is_wanted(&self) -> bool {
        self.write_topology.is_some()
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        let mut relays = vec![Relay::read(dir)?];
        for copy in &self.relay {
            let relay = Relay::read_copy(copy)?;
            ensure!(
                find(&relays, &relay.id).is_none(),
                "{} is the second folder with the id {}",
                copy.display(),
                relay.id
            );
            relays.push(relay);
        }
        self.add_named(&mut relays)?;
        join(&mut relays)?;
        warn_of_missing_syndics(&relays);
        let text = render(&relays)?;

        let path = self.write_topology.clone().flatten().unwrap_or_else(|| dir.join(FILE));
        Topology::parse(&text, &path).with_context(|| format!("this topology would be refused:\n{text}"))?;
        if path == Path::new("-") {
            return to_stdout(text.trim_end());
        }
        if self.force {
            file::replace(&path, text.as_bytes(), 0o644)?
        } else {
            create(&path, &text)?
        }
        to_stdout(format_args!(
            "{text}\nWrote {}. Check its addresses, and copy it to every relay.",
            path.display()
        ))
    }

    /// Adds the syndics that have no folder here, and the addresses that the operator gave.
    fn add_named(&self, relays: &mut Vec<Relay>) -> Result<()> {
        let known = relays[0].config.iter().flat_map(syndics_known_to).map(|id| (id, None));
        for (id, address) in known.chain(self.syndic.iter().cloned()).collect::<Vec<_>>() {
            let at = find(relays, &id).unwrap_or_else(|| {
                relays.push(Relay { id, address: None, config: None, parent: Some(0) });
                relays.len() - 1
            });
            if let Some(Given { host, port }) = address {
                relays[at].stand_at(&host, port);
            }
        }
        for (id, Given { host, port }) in &self.address {
            let unknown = || {
                usage(format!(
                    "--address names {id}, which is no relay here; add it with --syndic or --relay"
                ))
            };
            let at = find(relays, id).ok_or_else(unknown)?;
            relays[at].stand_at(host, *port);
        }
        Ok(())
    }
}

fn render(relays: &[Relay]) -> Result<String> {
    let (masters, syndics): (Vec<_>, Vec<_>) = relays.iter().partition(|relay| relay.is_master());
    let mut text = String::from("sites:\n");
    for site in [&masters[..]].into_iter().chain(syndics.chunks(1)) {
        writeln!(text, "  {}:", scalar(site[0].site()))?;
        if let Some(parent) = site[0].parent {
            writeln!(text, "    parent: {}", scalar(relays[parent].site()))?;
        }
        text.push_str("    relays:\n");
        for relay in site {
            let (id, (address, is_guess)) = (&relay.id, relay.whereabouts()?);
            writeln!(text, "      {}: \"{address}\"", scalar(id.as_str()))?;
            if is_guess {
                to_stderr(format_args!(
                    "warning: the id {id} is taken for that host's name\n\
                     hint: native nodes must reach it there; if they cannot, add --address {id}=HOST"
                ));
            }
        }
        let serves_stock =
            |relay: &&Relay| relay.config.as_ref().is_none_or(|it| it.stock.serving != Serving::No);
        writeln!(text, "    stock_minions: {}", site.iter().any(serves_stock))?;
    }
    Ok(text)
}

/// Quoted unless every YAML reads it as this text.
fn scalar(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        && brine_value::yaml::load(name).is_ok_and(|value| value.as_str() == Some(name));
    if is_plain { name.to_owned() } else { format!("'{}'", name.replace('\'', "''")) }
}

fn create(path: &Path, text: &str) -> Result<()> {
    match fs_err::OpenOptions::new().write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(
                "{} exists\nhint: --force replaces it, and `--write-topology -` prints the new one",
                path.display()
            )
        }
        opened => Ok(opened?.write_all(text.as_bytes())?),
    }
}

fn find(relays: &[Relay], id: &NodeId) -> Option<usize> {
    relays.iter().position(|relay| relay.id == *id)
}

fn named(text: &str) -> Result<(NodeId, Option<Given>)> {
    let (id, address) = text.split_once('=').map_or((text, None), |(id, address)| (id, Some(address)));
    let given = |text: &str| {
        let Address { host, port } = text.parse()?;
        let names_port = text.trim_matches(['[', ']']) != host;
        anyhow::Ok(Given { host, port: names_port.then_some(port) })
    };
    Ok((id.parse()?, address.map(given).transpose()?))
}

fn addressed(text: &str) -> Result<(NodeId, Given)> {
    let (id, address) = named(text)?;
    Ok((id, address.context("expected ID=HOST")?))
}
