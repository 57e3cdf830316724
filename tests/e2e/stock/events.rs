//! Stock minions' events.

use serde_json::json;

use super::{IDS, Site};
use crate::events::Watcher;
use crate::fleet::{Fleet, wait_until};

#[test]
fn stock_minions_events_climb_the_tree_under_their_own_names() {
    let site = Site::without_minions_running(Fleet::with_default_ports());
    let watcher = Watcher::at(&site.top);
    let Site { top, fleet, .. } = &site.with_minions_running();
    top.exec("-t 60 '*' event.send salt/key");
    top.exec("-t 60 '*' event.send app/x version=2");
    wait_until("the events", || watcher.seen("app/x").len() == IDS.len());
    for id in IDS {
        watcher.wait_for(&format!("salt/minion/{id}/start"));
        let event = watcher.seen("app/x").into_iter().find(|event| event["id"] == id).unwrap();
        assert_eq!(event["_origin"], json!({"id": id, "address": fleet.ip(id), "site": "eu"}));
        assert_eq!(event["data"]["version"], 2);
    }
    assert!(watcher.seen("salt/key").iter().all(|event| event["act"] == "accept"));
}
