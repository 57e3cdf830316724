//! Minions whose relay goes away, or whose own address does.

use brine_topology::ring;
use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, Node, Region, wait_for};

const RELAYS: [&str; 3] = ["eu-1", "eu-2", "eu-3"];
const MINIONS: [&str; 6] = ["m1", "m2", "m3", "m4", "m5", "m6"];

/// A site of three relays, with each minion at its first choice.
struct Site {
    minions: [Node; 6],
    relays: [Node; 3],
    top: Node,
    _fleet: Fleet,
}

impl Site {
    fn start(fleet: Fleet) -> Self {
        let fleet = fleet.site("global", None, &["top"]).site("eu", Some("global"), &RELAYS);
        let (top, relays) = (fleet.relay("top").started(), RELAYS.map(|id| fleet.relay(id).started()));
        top.accept(&RELAYS);
        let minions = MINIONS.map(|id| fleet.minion(id, choices(id)[0]).started());
        top.admit(&MINIONS);
        let site = Self { minions, relays, top, _fleet: fleet };
        site.wait_for_ring_without(None);
        site
    }

    /// The relay of the first minion.
    fn victim(&self) -> &Node {
        self.relays.iter().find(|relay| relay.id == choices(MINIONS[0])[0]).unwrap()
    }

    #[track_caller]
    fn wait_for_ring_without(&self, dead: Option<&str>) {
        for minion in &self.minions {
            let due = choices(&minion.id).into_iter().find(|relay| Some(*relay) != dead).unwrap();
            wait_for(&format!("{} to attach to {due}", minion.id), || {
                let links = links(minion);
                if links.last().is_some_and(|last| last == due) { Ok(()) } else { Err(links.join(", ")) }
            });
        }
        self.top.wait_for_minions(&MINIONS);
    }
}

fn choices(minion: &str) -> Vec<&'static str> {
    let order = ring::preference(&minion.parse().unwrap(), &RELAYS.map(|id| id.parse().unwrap()));
    order.into_iter().map(|index| RELAYS[index]).collect()
}

/// The relays that a minion has linked to, in order.
fn links(minion: &Node) -> Vec<String> {
    minion.log().split("linked to ").skip(1).map(|rest| rest.split(' ').next().unwrap().to_owned()).collect()
}

#[test]
fn with_default_settings_only_a_dead_relays_share_moves_and_it_drifts_back() {
    let site = Site::start(Fleet::networked());
    let (top, victim) = (&site.top, site.victim());
    let others: Vec<_> = site.minions.iter().filter(|minion| choices(&minion.id)[0] != victim.id).collect();
    let others_links = || others.iter().copied().map(links).collect::<Vec<_>>();
    let before = others_links();
    assert!(!before.is_empty());
    let running = top.issue(&format!("'*' {HELD_JOB}"));
    site.minions.iter().for_each(Node::wait_for_start);

    victim.kill();
    site.minions.iter().for_each(Node::release);
    let sent_to_the_dead = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    for jid in [running, sent_to_the_dead] {
        top.wait_for_returns(&jid, MINIONS.into_iter().map(|id| (id, "released")).collect());
    }
    site.wait_for_ring_without(Some(&victim.id));

    victim.start();
    site.wait_for_ring_without(None);
    assert_eq!(others_links(), before);
    site.minions.iter().for_each(|minion| minion.assert_starts(top, 2));
}

#[test]
fn after_a_clean_stop_minions_move_without_waiting_for_a_timeout() {
    let site = Site::start(Fleet::networked().patient());
    site.victim().stop();
    site.wait_for_ring_without(Some(&site.victim().id));
}

#[test]
fn a_starting_minion_passes_over_a_silent_relay() {
    let site = Site::start(Fleet::networked().patient());
    let minion = &site.minions[0];
    minion.stop();
    site.victim().kill();
    minion.start();
    site.top.wait_for_minions(&[&minion.id]);
    assert_eq!(links(minion).last().unwrap(), choices(&minion.id)[1]);
}

#[test]
fn a_minion_whose_address_changes_keeps_its_link_and_its_job() {
    let Region { top, minions: [minion], fleet, .. } =
        &Region::start_in(Fleet::networked().patient().with("keepalive_interval", 0.5), ["web1"]);
    let jid = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    let before = links(minion);

    fleet.network().renumber("web1");
    assert_eq!(top.exec("web1 test.ping"), json!({"web1": true}));
    minion.release();
    top.wait_for_returns(&jid, json!({"web1": "released"}));
    assert_eq!(links(minion), before);
}
