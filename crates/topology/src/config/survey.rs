//! What a node would make of each key in its config folder, even one with errors.

use std::net::{IpAddr, UdpSocket};
use std::path::{Path, PathBuf};

use brine_proto::Role;
use brine_value::{Map, Value};

use super::folder::Folder;
use super::keys::{self, Known, RESTRICTS, Reader, Treatment};
use super::options::Mention;
use super::{Config, Serving};
use crate::problem::Report;
use crate::{Problem, Problems};

pub struct Survey {
    /// Defaults stand in for what is wrong.
    pub config: Config,
    pub errors: Vec<Problem>,
    /// Those of `master` and then of `minion`, each in the order of reading.
    pub findings: Vec<Finding>,
}

/// The verdict on one key in one file. It never holds the key's value.
#[derive(Debug)]
pub struct Finding {
    pub key: String,
    pub side: Side,
    pub file: PathBuf,
    pub line: Option<usize>,
    pub verdict: Verdict,
    /// Why, or what to do instead. Empty if there is nothing to say.
    pub note: String,
    pub stops_node: bool,
}

/// The main file that a key's file is, or belongs to.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Side {
    Master,
    Minion,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verdict {
    Honoured,
    /// Nothing is lost without it.
    Irrelevant,
    Unsupported,
    Unknown,
}

impl Config {
    pub fn options(&self, side: Side) -> &Map {
        match side {
            Side::Master => &self.master_options,
            Side::Minion => &self.minion_options,
        }
    }

    /// A relay's folder as Salt has it: with no `topology.yaml`, and whatever restrictions it sets.
    pub fn load_as_salts(dir: &Path) -> Result<Self, Problems> {
        let mut report = Report::default();
        let folder = Folder::read(dir, None, &mut report)?;
        let topology_file = folder.topology_file();
        report.errors.retain(|error| error.file != topology_file);
        let (config, mut report) =
            Self::read(Folder { topology: None, has_topology_file: false, ..folder }, None, report);
        report.errors.retain(|error| !error.message.contains(RESTRICTS));
        report.finish().map(|_| config)
    }
}

impl Survey {
    /// Fails only if there is no folder to read.
    pub fn of(dir: &Path) -> Result<Self, Problem> {
        let mut report = Report::default();
        let folder = Folder::read(dir, None, &mut report)?;
        let mentions = [(Side::Master, folder.master.mentions()), (Side::Minion, folder.minion.mentions())];
        let (has_master, has_minion) = (folder.master.exists(), folder.minion.exists());
        let (mut config, Report { errors, warnings }) = Config::read(folder, None, report);
        config.warnings = Report { errors: Vec::new(), warnings }.finish().unwrap_or_default();
        let errors = Report { errors, warnings: Vec::new() }.finish().err().map_or(Vec::new(), |it| it.0);

        let is_masters =
            if config.role.is_relay() { has_master || !has_minion } else { has_master && !has_minion };
        let judge = Judge {
            config: &config,
            errors: &errors,
            own: if is_masters { Side::Master } else { Side::Minion },
        };
        let mut findings = Vec::new();
        for (side, mentions) in mentions {
            findings.extend(mentions.into_iter().map(|mention| judge.finding(side, mention)));
        }
        Ok(Self { config, errors, findings })
    }
}

struct Judge<'a> {
    config: &'a Config,
    errors: &'a [Problem],
    /// Where the node takes the keys that both files may have.
    own: Side,
}

impl Judge<'_> {
    fn finding(&self, side: Side, Mention { key, file, line, replaced_by }: Mention) -> Finding {
        let (name, block) = (format!("`{key}` "), format!("` of `{key}` "));
        let is_about = |it: &&Problem| (&it.file, it.line) == (&file, line) && it.message.starts_with(&name);
        let is_within = |it: &&Problem| it.file == file && it.message.contains(&block);
        let error = self.errors.iter().find(|it| is_about(it) || is_within(it));
        let warnings = || self.config.warnings.iter();
        let (verdict, note) = match (Known::find(&key), replaced_by) {
            (None, _) if key.starts_with("auth.") => {
                (Verdict::Unsupported, "`external_auth` has only `pam`, `file` and `sharedsecret`".into())
            }
            (None, _) if keys::is_alternative(&key) => {
                (Verdict::Honoured, "for the jobs that choose it, as by `--return-config`".into())
            }
            (None, _) => {
                let otherwise = "Brine does not read it; templates and your own Python can";
                (Verdict::Unknown, keys::nearest(&key).unwrap_or(otherwise.into()))
            }
            (Some(_), Some(by)) => {
                let by = by.strip_prefix(&self.config.dir).unwrap_or(&by);
                (Verdict::Irrelevant, format!("replaced by the value in {}", by.display()))
            }
            (Some(known), None) => match (known.treatment, error.or(warnings().find(is_about))) {
                (Treatment::Read(_), Some(it)) => {
                    (Verdict::Unsupported, format!("{}; {}", it.message, it.hint))
                }
                (Treatment::Read(reader), None) => self.unread(side, &key, reader).unwrap_or_else(|| {
                    let parts: Vec<_> = warnings().filter(is_within).map(|it| it.message.as_str()).collect();
                    (Verdict::Honoured, if parts.is_empty() { known.note.into() } else { parts.join("; ") })
                }),
                (Treatment::Ignored, _) => (Verdict::Irrelevant, known.note.into()),
                (Treatment::Refused | Treatment::NoEffect, _) => lacking(&known, self.config.options(side)),
            },
        };
        Finding { stops_node: error.is_some(), key, side, file, line, verdict, note }
    }

    /// The verdict on a key that Brine has, if this node does not take it from that file.
    fn unread(&self, side: Side, key: &str, reader: Reader) -> Option<(Verdict, String)> {
        let Config { role, runs_jobs, id, .. } = self.config;
        let irrelevant = |note: &str| Some((Verdict::Irrelevant, note.to_owned()));
        let unsupported = |note: &str| Some((Verdict::Unsupported, note.to_owned()));
        let value = self.config.options(side).get_str(key).unwrap_or(&Value::Null);
        let is_relays_minion = role.is_relay() && side != self.own;
        match (reader, key) {
            (_, "id")
                if side == Side::Minion
                    && self
                        .config
                        .master_options
                        .get_str(key)
                        .is_some_and(|it| it.is_truthy() && it != value) =>
            {
                unsupported(&format!("one node has one id, and `master` makes it {id}: remove `id` there"))
            }
            (_, "id") => None,
            _ if *role == Role::Minion && side != self.own => {
                irrelevant("this node is a minion, and reads `minion`")
            }
            (Reader::Both | Reader::Minion, _) if is_relays_minion && !runs_jobs => {
                unsupported("a relay runs jobs only if its folder has a file `minion`: make an empty one")
            }
            (_, "master") if role.is_relay() && side == Side::Minion => Some(self.own_minions_master(value)),
            (_, "master") if !role.is_relay() => None,
            (_, "reactor") if side == Side::Minion && value.is_truthy() => {
                unsupported("a minion has no reactor: react at a relay, with `local` reactions")
            }
            (_, "transport") if side == Side::Minion => irrelevant("a native node always links by QUIC"),
            (_, "syndic_master") if self.config.topology.is_some() => {
                irrelevant("topology.yaml names the parents")
            }
            (Reader::Both, _) => None,
            (Reader::Minion, _) if side == Side::Master => {
                irrelevant("it is a minion's setting, and counts in `minion`")
            }
            (Reader::Minion, _) => None,
            (Reader::Relay | Reader::Top | Reader::Master | Reader::Stock, _) if !role.is_relay() => {
                irrelevant("it is a relay's setting, and this node is a minion")
            }
            (Reader::Master | Reader::Stock, _) if side == Side::Minion => {
                irrelevant("it is a relay's setting, and counts in `master`")
            }
            (Reader::Stock, _) if self.config.stock.serving == Serving::No => {
                irrelevant("this relay serves no stock minions")
            }
            (Reader::Master | Reader::Stock, _) => None,
            (_, "master_finger" | "syndic_finger" | "join_token") if role.is_relay() => {
                (*role == Role::Master).then(|| (Verdict::Irrelevant, "a master holds the CA itself".into()))
            }
            _ if side != self.own && self.config.options(self.own).get_str(key) == Some(value) => None,
            (_, "user") if side != self.own => {
                unsupported("one node is relay and minion here, and runs as the `user` in `master`")
            }
            _ if side != self.own => {
                irrelevant("one node is relay and minion here, and takes it from `master`")
            }
            (Reader::Top, _) if *role == Role::Syndic && value.is_truthy() => {
                unsupported("masters decide on the keys of the whole tree: set it there")
            }
            (Reader::Top, _) if *role == Role::Syndic => {
                irrelevant("masters decide on the keys of the whole tree")
            }
            (Reader::Node | Reader::Relay | Reader::Top, _) => None,
        }
    }

    /// Salt's minion on a master's host may obey another master. No name server is asked whose a name is.
    fn own_minions_master(&self, value: &Value) -> (Verdict, String) {
        let hosts = value.one_or_many();
        let mut ips = hosts.iter().filter_map(|host| host.as_str()?.parse::<IpAddr>().ok());
        let note = "a relay's own minion takes jobs from that relay's tree";
        if self.config.role == Role::Syndic {
            (Verdict::Irrelevant, note.into())
        } else if ips.any(|ip| !ip.is_loopback() && UdpSocket::bind((ip, 0)).is_err()) {
            (Verdict::Unsupported, format!("{note}, so the master on that other host loses it"))
        } else {
            (Verdict::Irrelevant, format!("{note}; make sure that this names no master outside it"))
        }
    }
}

/// The verdict on a key of a feature that Brine lacks.
fn lacking(known: &Known, options: &Map) -> (Verdict, String) {
    match known.tunes.and_then(Known::find) {
        Some(main) if main.is_in_use(options) => (Verdict::Unsupported, format!("it tunes `{}`", main.key)),
        Some(main) => (Verdict::Irrelevant, format!("it tunes `{}`, which is not in use", main.key)),
        None if known.is_in_use(options) => (Verdict::Unsupported, known.note.into()),
        None => (Verdict::Irrelevant, "at this value it asks for nothing that Brine lacks".into()),
    }
}
