use brine_proto::NodeId;
use brine_topology::ring::preference;

use crate::id;

fn relays(count: usize) -> Vec<NodeId> {
    (1..=count).map(|number| id(&format!("eu-{number}"))).collect()
}

/// A change here would move minions between relays on upgrade.
#[test]
fn placements_are_pinned() {
    let orders = ["web1", "web2", "db1.eu", "eu-1"].map(|minion| preference(&id(minion), &relays(4)));
    assert_eq!(orders, [[2, 3, 1, 0], [0, 3, 1, 2], [2, 1, 3, 0], [0, 2, 3, 1]]);
    assert_eq!(preference(&id("web1"), &relays(1)), [0]);
    assert_eq!(preference(&id("web1"), &[]), [0; 0]);
}

#[test]
fn minions_spread_evenly_and_a_lost_relay_moves_only_its_own() {
    let all = relays(4);
    let rest: Vec<_> = all[1..].iter().rev().cloned().collect();
    let mut load = [0; 4];
    for number in 0..600 {
        let minion = id(&format!("web{number}"));
        let order = preference(&minion, &all);
        load[order[0]] += 1;
        let before: Vec<_> = order.iter().filter(|&&index| index != 0).map(|&index| &all[index]).collect();
        let after: Vec<_> = preference(&minion, &rest).iter().map(|&index| &rest[index]).collect();
        assert_eq!(before, after);
    }
    assert!(load.iter().all(|count| (110..190).contains(count)), "{load:?}");
}
