//! Minions with a list of masters, in a site of two relays.

use serde_json::{Value, json};

use super::{IDS, assert_starts, each, one_of_each, sign_ins, starts, wait_for_answers, wait_for_recovery};
use crate::fleet::{Fleet, HELD_JOB, Node, Stock, wait_until};

const RELAYS: [&str; 2] = ["eu-1", "eu-2"];

struct Site {
    minions: [Stock; 3],
    relays: [Node; 2],
    top: Node,
    _fleet: Fleet,
}

impl Site {
    fn start(settings: &[(&str, Value)]) -> Self {
        let fleet = Fleet::with_default_ports().impatient().site("global", None, &["top"]);
        let fleet = fleet.site("eu", Some("global"), &RELAYS).serving_stock("eu");
        let (top, relays) = (fleet.relay("top").started(), RELAYS.map(|id| fleet.relay(id).started()));
        top.accept(&RELAYS);
        let minions = one_of_each(&fleet, IDS, RELAYS[0]);
        for minion in &minions {
            minion.node.set("master", RELAYS.map(|id| fleet.ip(id).to_string()));
            for (key, value) in settings {
                minion.node.set(key, value.clone());
            }
            minion.start();
        }
        top.accept(&IDS);
        wait_for_answers(&top, &IDS);
        Self { minions, relays, top, _fleet: fleet }
    }
}

#[track_caller]
fn wait_for_sign_ins(relay: &Node) {
    wait_until(&format!("every minion to sign in at {}", relay.id), || !sign_ins(relay).contains(&0));
}

#[test]
fn in_failover_mode_minions_move_to_the_relay_that_is_left() {
    let settings =
        [("master_type", json!("failover")), ("master_alive_interval", json!(3)), ("retry_dns", json!(0))];
    let Site { top, relays: [first, second], minions, .. } = &Site::start(&settings);
    assert_starts(top, minions, [0; 3]);
    assert_starts(second, minions, [1; 3]);

    first.kill();
    wait_for_sign_ins(second);
    second.wait_for_connected(3);
    wait_for_recovery(top, minions);
    assert_eq!(starts(minions), [2; 3]);
}

#[test]
fn connected_to_all_relays_at_once_a_minion_runs_each_job_once() {
    let Site { top, relays: relays @ [first, second], minions, .. } = &Site::start(&[]);
    relays.iter().for_each(wait_for_sign_ins);
    for (earlier, origin) in [top, first, second].into_iter().enumerate() {
        assert_starts(origin, minions, [earlier; 3]);
    }

    // The relay that is left must not publish again what the dead one has.
    let held = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    top.wait_for_status(&held, each(&IDS, "running"));
    first.kill();
    wait_for_recovery(top, minions);
    top.wait_for_status(&held, each(&IDS, "running"));
    assert_eq!(starts(minions), [4; 3]);
}
