//! `brine tree`: the sites, their relays and the links between them.

use std::collections::HashMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use brine_proto::SitePath;
use brine_proto::local::{Request, Response, Tree, TreeRelay, TreeSite, Waiting};
use brine_topology::Config;
use brine_value::{Map, Value, map};

use crate::client;
use crate::options::ConfigArgs;
use crate::printer::{OutputArgs, Printer};
use crate::program::{Program, Verb};

/// Show the sites below this relay: their relays, links, round-trip times and minion counts
#[derive(clap::Parser, Debug)]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-run", "salt"];

    fn run(self, _: Program) -> Result<ExitCode> {
        let config = self.config.load()?;
        client::require_relay(&config)?;
        let mut printer = Printer::new(&self.output, &config)?;
        let tree = fetch(&config)?;
        if printer.has_format() {
            printer.value(&to_value(&tree));
        } else {
            printer.text(&Picture::draw(&tree));
        }
        printer.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

pub fn fetch(config: &Config) -> Result<Tree> {
    match client::ask(config, &Request::Tree)? {
        Response::Tree(tree) => Ok(tree),
        _ => Err(client::unexpected()),
    }
}

fn to_value(tree: &Tree) -> Value {
    let link = |rtt: Option<Duration>| map! { "up" => rtt.is_some(), "rtt_ms" => rtt.map(milliseconds) };
    let relay = |relay: &TreeRelay| {
        map! {
            "address" => relay.address.as_ref().map(ToString::to_string),
            "reachable" => relay.reachable,
            "minions" => relay.minions,
            "links" => relay.links.iter().map(|(parent, rtt)| (parent.as_str(), link(*rtt))).collect::<Map>(),
            "cut_seconds" => relay.cut_for.map(|time| time.as_secs_f64()),
            "outbox" => relay.outbox.map(|it| map! { "outcomes" => it.outcomes, "age_seconds" => it.age.as_secs_f64() }),
        }
    };
    let site = |site: &TreeSite| {
        map! {
            "name" => site.path.name(),
            "path" => site.path.as_str(),
            "parent" => site.path.parent().map(|parent| parent.name().to_owned()),
            "minions_known" => site.minions_known,
            "minions_connected" => site.minions_connected,
            "waiting" => map! { "jobs" => site.waiting.jobs, "queued" => site.waiting.queued, "unknown" => site.waiting.unknown },
            "relays" => site.relays.iter().map(|each| (each.id.as_str(), relay(each))).collect::<Map>(),
        }
    };
    map! { "asked" => tree.asked.as_str(), "sites" => tree.sites.iter().map(site).collect::<Value>() }.into()
}

fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

struct Picture<'a> {
    tree: &'a Tree,
    children: HashMap<SitePath, Vec<&'a TreeSite>>,
    lines: Vec<String>,
}

impl<'a> Picture<'a> {
    fn draw(tree: &'a Tree) -> String {
        let mut children: HashMap<_, _> = tree.sites.iter().map(|site| (site.path.clone(), vec![])).collect();
        let mut tops = Vec::new();
        for site in &tree.sites {
            site.path.parent().and_then(|parent| children.get_mut(&parent)).unwrap_or(&mut tops).push(site);
        }
        let mut picture = Self { tree, children, lines: Vec::new() };
        for site in tops {
            picture.add_site(site, "", "");
        }
        picture.lines.join("\n") + "\n"
    }

    /// `branch` leads to the site's own line, and `stem` stands before the lines under it.
    fn add_site(&mut self, site: &TreeSite, branch: &str, stem: &str) {
        let children = self.children.remove(&site.path).unwrap_or_default();
        let below = || self.tree.sites.iter().filter(|other| site.path.contains(&other.path));
        let connected: usize = below().map(|site| site.minions_connected).sum();
        let known = count(below().map(|site| site.minions_known).sum(), "minion");
        let here = if children.is_empty() {
            String::new()
        } else {
            format!(", {} of {} in this site itself", site.minions_connected, site.minions_known)
        };
        let (name, waiting) = (site.path.name(), describe_waiting(site.waiting));
        self.lines.push(format!("{branch}{name}: {connected} of {known} connected{here}{waiting}"));

        let id_width = site.relays.iter().map(|relay| relay.id.as_str().chars().count()).max().unwrap_or(0);
        let beside = if children.is_empty() { "  " } else { "│ " };
        for relay in &site.relays {
            let facts = self.relay_facts(relay).join("  ");
            self.lines.push(format!("{stem}{beside}{:id_width$}  {facts}", relay.id));
        }
        for (position, child) in children.iter().enumerate() {
            let (fork, line) =
                if position + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.add_site(child, &format!("{stem}{fork}"), &format!("{stem}{line}"));
        }
    }

    fn relay_facts(&self, relay: &TreeRelay) -> Vec<String> {
        let mut facts: Vec<_> = relay.address.iter().map(ToString::to_string).collect();
        facts.push(match relay.cut_for {
            Some(time) => format!("OUT OF REACH for {}", roughly(time)),
            None => count(relay.minions, "minion"),
        });
        facts.extend(relay.links.iter().map(|(parent, rtt)| match rtt {
            Some(rtt) => format!("↑ {parent} {:.1} ms", milliseconds(*rtt)),
            None => format!("↑ {parent} down"),
        }));
        facts.extend(
            relay
                .outbox
                .map(|it| format!("outbox: {}, {} old", count(it.outcomes, "outcome"), roughly(it.age))),
        );
        if relay.id == self.tree.asked {
            facts.push("(this node)".to_owned());
        }
        facts
    }
}

fn describe_waiting(Waiting { jobs, queued, unknown }: Waiting) -> String {
    match jobs {
        0 => String::new(),
        _ => format!("; {} waiting ({queued} queued, {unknown} unknown)", count(jobs, "job")),
    }
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(path: &str, relay: &str, minions: usize, link: Option<(&str, Option<u64>)>) -> TreeSite {
        let reachable = link.is_none_or(|(_, rtt)| rtt.is_some());
        let minions_connected = if reachable { minions } else { 0 };
        let links = link.map(|(parent, rtt)| (parent.parse().unwrap(), rtt.map(Duration::from_micros)));
        let relay = TreeRelay {
            id: relay.parse().unwrap(),
            address: Some(format!("{relay}.example.com").parse().unwrap()),
            reachable,
            minions: minions_connected,
            links: links.into_iter().collect(),
            cut_for: (!reachable).then_some(Duration::from_secs(200)),
            outbox: None,
        };
        TreeSite {
            path: path.parse().unwrap(),
            minions_known: minions,
            minions_connected,
            relays: vec![relay],
            waiting: if reachable { Waiting::default() } else { Waiting { jobs: 2, queued: 4, unknown: 1 } },
        }
    }

    fn tree() -> Tree {
        let sites = vec![
            site("global", "top", 0, None),
            site("global/eu", "eu-1", 2, Some(("top", Some(81_260)))),
            site("global/us", "us-1", 4, Some(("top", None))),
            site("global/eu/paris", "paris-1", 1, Some(("eu-1", Some(900)))),
        ];
        Tree { asked: "top".parse().unwrap(), sites }
    }

    #[test]
    fn sites_nest_and_count_all_below_them() {
        let expected = "\
global: 3 of 7 minions connected, 0 of 0 in this site itself
│ top  top.example.com:4507  0 minions  (this node)
├─ eu: 3 of 3 minions connected, 2 of 2 in this site itself
│  │ eu-1  eu-1.example.com:4507  2 minions  ↑ top 81.3 ms
│  └─ paris: 1 of 1 minion connected
│       paris-1  paris-1.example.com:4507  1 minion  ↑ eu-1 0.9 ms
└─ us: 0 of 4 minions connected; 2 jobs waiting (4 queued, 1 unknown)
     us-1  us-1.example.com:4507  OUT OF REACH for 3 min  ↑ top down
";
        assert_eq!(Picture::draw(&tree()), expected);
    }

    #[test]
    fn a_syndics_picture_starts_at_its_own_site() {
        let mut tree = tree();
        tree.sites.retain(|site| site.path.as_str().starts_with("global/eu"));
        assert!(Picture::draw(&tree).starts_with("eu: 3 of 3"));
    }
}
