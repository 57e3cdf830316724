//! Reads and checks `topology.yaml`.
//!
//! Values come from serde_yaml, whose YAML 1.2 leaves a site named `no` a string. They are walked by hand,
//! because a derived reader stops at the first mistake. Lines come from our own loader.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;

use brine_proto::{Address, NodeId, ORIGIN_TAGS, SitePath};
use brine_target::Glob;
use brine_value::yaml::Lines;
use serde_yaml::Value;

use super::{Site, Topology};
use crate::problem::{Report, suggestion};
use crate::{Problem, Problems, document};

/// Each relay needs a tag of its own in job ids.
const MAX_RELAYS: usize = ORIGIN_TAGS as usize;
const SITE_KEYS: [&str; 4] = ["parent", "relays", "minions", "stock_minions"];
const RELAYS_HINT: &str = "list them as `relays: {ID: \"HOST:PORT\"}`";

impl Topology {
    /// Returns the topology and its warnings. `file` is only named in messages.
    pub fn parse(text: &str, file: &Path) -> Result<(Self, Vec<Problem>), Problems> {
        let (_, lines) = document::parse(text, file)?;
        let top = serde_yaml::from_str::<Value>(text).and_then(|mut top| top.apply_merge().map(|()| top));
        let top = top.map_err(|error| {
            document::invalid_yaml(file, &error.to_string()).at(error.location().map(|place| place.line()))
        })?;
        let mut reader = Reader { file, lines, report: Report::default(), owners: HashMap::new() };
        let entries = reader.entries(&top);
        let sites = reader.arrange(&entries);
        reader.report.finish().map(|warnings| (Self { sites }, warnings))
    }
}

/// A site as it is written, before its place in the tree is known.
struct Entry {
    name: String,
    parent: Parent,
    /// Has the path of a root until it is arranged.
    site: Site,
}

#[derive(PartialEq)]
enum Parent {
    None,
    Named(String),
    /// Already reported: the site is then neither a root nor an orphan.
    Unreadable,
}

/// What only one site or relay may have.
#[derive(Eq, Hash, PartialEq)]
enum Exclusive {
    Site(String),
    Relay(NodeId),
    Address(Address),
    Pattern(String),
}

struct Reader<'a> {
    file: &'a Path,
    lines: Lines,
    report: Report,
    owners: HashMap<Exclusive, String>,
}

impl Reader<'_> {
    fn entries(&mut self, top: &Value) -> Vec<Entry> {
        self.refuse_unknown_keys(&[], top, &["sites"]);
        let Some(sites) = top["sites"].as_mapping().filter(|sites| !sites.is_empty()) else {
            self.refuse(&["sites"], "the topology has no sites", "put each site's name under `sites:`");
            return Vec::new();
        };
        let entries: Vec<_> = (0..)
            .zip(sites)
            .filter_map(|(position, (name, body))| self.entry(position, name, body))
            .collect();
        if entries.iter().map(|entry| entry.site.relays.len().max(1)).sum::<usize>() > MAX_RELAYS {
            self.refuse(&["sites"], format!("there are more than {MAX_RELAYS} relays"), "use fewer relays");
            return Vec::new();
        }
        entries
    }

    fn entry(&mut self, position: usize, name: &Value, body: &Value) -> Option<Entry> {
        let name = self.text(&["sites"], name, "a site's name")?;
        let at = ["sites", &name];
        let path = SitePath::root(&name).map_err(|error| self.refuse(&at, error, "rename the site")).ok()?;
        if self.owners.insert(Exclusive::Site(name.clone()), name.clone()).is_some() {
            self.refuse(&at, format!("site `{name}` is listed twice"), "merge the two, or rename one");
            return None;
        }
        let has_unknown_keys = self.refuse_unknown_keys(&at, body, &SITE_KEYS);
        let parent = match &body["parent"] {
            Value::Null if has_unknown_keys || !body.is_mapping() => Parent::Unreadable,
            Value::Null => Parent::None,
            parent => {
                let parent = self.text(&["sites", &name, "parent"], parent, "`parent`");
                parent.map_or(Parent::Unreadable, Parent::Named)
            }
        };
        let relays = self.relays(&name, &body["relays"]);
        let minions = body.get("minions").map(|patterns| self.minions(&name, patterns));
        let stock_minions = self.stock_minions(&name, &body["stock_minions"]);
        Some(Entry { name, parent, site: Site { path, relays, stock_minions, minions, position } })
    }

    fn relays(&mut self, site: &str, relays: &Value) -> Vec<(NodeId, Address)> {
        let message = match relays {
            Value::Mapping(relays) if !relays.is_empty() => {
                return relays.iter().filter_map(|(id, address)| self.relay(site, id, address)).collect();
            }
            Value::Mapping(_) | Value::Null => format!("site `{site}` has no relays"),
            _ => format!("the relays of site `{site}` must map ids to addresses"),
        };
        self.refuse(&["sites", site, "relays"], message, RELAYS_HINT);
        Vec::new()
    }

    fn relay(&mut self, site: &str, id: &Value, address: &Value) -> Option<(NodeId, Address)> {
        let name = self.text(&["sites", site, "relays"], id, "a relay's id")?;
        let at = ["sites", site, "relays", &name];
        let id: NodeId = name.parse().map_err(|error| self.refuse(&at, error, "rename the relay")).ok()?;
        if let Some(first) = self.owners.insert(Exclusive::Relay(id.clone()), site.to_owned()) {
            let message = format!("relay `{id}` is already listed in site `{first}`");
            self.refuse(&at, message, "a relay serves one site; remove one of the two");
        }
        let hint = "give the \"HOST:PORT\" at which other nodes reach this relay";
        let address = parse_address(address)
            .map_err(|reason| self.refuse(&at, format!("relay `{id}` has a bad address: {reason}"), hint))
            .ok()?;
        if let Some(first) = self.owners.insert(Exclusive::Address(canonical(&address)), name.clone()) {
            let message = format!("relay `{id}` has the same address as `{first}`: {address}");
            self.refuse(&at, message, "give each relay its own host or port");
        }
        Some((id, address))
    }

    fn minions(&mut self, site: &str, patterns: &Value) -> Vec<Glob> {
        let at = ["sites", site, "minions"];
        if patterns.is_null() {
            self.refuse(
                &at,
                "`minions` is empty",
                "write `[]` for none, or leave it out for any unclaimed id",
            );
            return Vec::new();
        }
        let mut globs = Vec::new();
        for pattern in patterns.as_sequence().map_or(std::slice::from_ref(patterns), Vec::as_slice) {
            let Some(pattern) = self.text(&at, pattern, "a pattern in `minions`") else { continue };
            let first = self.owners.insert(Exclusive::Pattern(pattern.clone()), site.to_owned());
            if let Some(first) = first.filter(|first| first != site) {
                let message = format!("sites `{first}` and `{site}` both claim the minions `{pattern}`");
                self.refuse(&at, message, "give each site its own patterns, or leave `minions` out of both");
            }
            globs.push(Glob::new(&pattern));
        }
        globs
    }

    /// Also takes the spellings of YAML 1.1, which Salt's files beside this one use.
    fn stock_minions(&mut self, site: &str, value: &Value) -> bool {
        let at = ["sites", site, "stock_minions"];
        match (value, value.as_str().map(str::to_lowercase).as_deref()) {
            (Value::Bool(true), _) | (_, Some("yes" | "on" | "true")) => return true,
            (Value::Bool(false) | Value::Null, _) | (_, Some("no" | "off" | "false")) => {}
            _ => self.refuse(&at, "`stock_minions` must be true or false", "write `true`, or leave it out"),
        }
        false
    }

    /// Puts the sites in depth-first order with their full paths, and refuses whatever is not one tree.
    fn arrange(&mut self, entries: &[Entry]) -> Vec<Site> {
        let mut roots = entries.iter().filter(|entry| entry.parent == Parent::None);
        let mut sites = Vec::new();
        if let Some(root) = roots.next() {
            self.descend(entries, root, root.site.path.clone(), &mut sites);
            for Entry { name, .. } in roots {
                let message = format!("sites `{}` and `{name}` both have no parent", root.name);
                self.refuse(&["sites", name], message, "only the masters' site has none; set `parent`");
            }
        }
        entries.iter().for_each(|entry| self.check_ancestry(entries, entry));
        sites
    }

    fn descend(&mut self, entries: &[Entry], entry: &Entry, path: SitePath, sites: &mut Vec<Site>) {
        sites.push(Site { path: path.clone(), ..entry.site.clone() });
        let parent = Parent::Named(entry.name.clone());
        for child in entries.iter().filter(|child| child.parent == parent) {
            match path.child(&child.name) {
                Ok(path) => self.descend(entries, child, path, sites),
                Err(error) => self.refuse(&["sites", &child.name, "parent"], error, "flatten the tree"),
            }
        }
    }

    /// Refuses an unknown parent, and a cycle at the first listed of its sites.
    fn check_ancestry(&mut self, entries: &[Entry], entry: &Entry) {
        let at = ["sites", &entry.name, "parent"];
        let mut chain = vec![entry.name.as_str()];
        let mut current = entry;
        while let Parent::Named(name) = &current.parent {
            let Some(parent) = entries.iter().find(|other| other.name == *name) else {
                if chain.len() == 1 {
                    let others =
                        entries.iter().map(|other| &*other.name).filter(|other| *other != entry.name);
                    let hint = suggestion(name, others).unwrap_or_else(|| "add it under `sites`".to_owned());
                    self.refuse(&at, format!("site `{}` has an unknown parent `{name}`", entry.name), hint);
                }
                return;
            };
            if *name == entry.name {
                let message = format!("the sites form a cycle: {} -> {name}", chain.join(" -> "));
                return self.refuse(&at, message, "parents must lead up to the one site that has none");
            }
            if parent.site.position < entry.site.position || chain.contains(&name.as_str()) {
                return;
            }
            chain.push(name);
            current = parent;
        }
    }

    /// Returns whether there were any.
    fn refuse_unknown_keys(&mut self, at: &[&str], body: &Value, known: &[&str]) -> bool {
        let before = self.report.errors.len();
        for key in body.as_mapping().into_iter().flat_map(|body| body.keys()) {
            let Some(key) = self.text(at, key, "a key").filter(|key| !known.contains(&key.as_str())) else {
                continue;
            };
            let hint = suggestion(&key, known.iter().copied())
                .unwrap_or_else(|| format!("check its indentation; the keys here are: {}", known.join(", ")));
            self.refuse(&[at, &[&key]].concat(), format!("unknown key `{key}`"), hint);
        }
        self.report.errors.len() > before
    }

    fn text(&mut self, at: &[&str], value: &Value, what: &str) -> Option<String> {
        match value {
            Value::String(text) if !text.is_empty() => return Some(text.clone()),
            Value::Number(number) if !number.is_f64() => return Some(number.to_string()),
            _ => self.refuse(at, format!("{what} must be a string that is not empty"), "put it in quotes"),
        }
        None
    }

    fn refuse(&mut self, at: &[&str], message: impl ToString, hint: impl Into<String>) {
        self.report.errors.push(self.problem(at, message, hint));
    }

    /// Points at the key `at`, or at the nearest key above it that the file has.
    fn problem(&self, at: &[&str], message: impl ToString, hint: impl Into<String>) -> Problem {
        let line = (1..=at.len()).rev().find_map(|length| self.lines.of(&at[..length]));
        Problem::new(self.file, message.to_string(), hint).at(line.or(Some(1)))
    }
}

fn parse_address(value: &Value) -> Result<Address, String> {
    let text = value.as_str().ok_or("expected a string")?;
    let address = text.parse::<Address>().map_err(|error| error.to_string())?;
    let Address { host, .. } = &address;
    match host.parse::<IpAddr>() {
        Ok(ip) if ip.is_unspecified() => Err(format!("{host} cannot be dialled")),
        Err(_) if host.chars().all(|c| c.is_ascii_digit() || c == '.') => {
            Err(format!("{host} is not an IP address"))
        }
        _ => Ok(address),
    }
}

/// One spelling for addresses that are plainly the same.
fn canonical(Address { host, port }: &Address) -> Address {
    let host = host.parse::<IpAddr>().map_or_else(|_| host.to_lowercase(), |ip| ip.to_string());
    Address { host, port: *port }
}
