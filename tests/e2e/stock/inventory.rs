//! The manual's example of events and Python, on a native and a stock minion.

use std::path::Path;

use serde_json::json;

use super::wait_for_answers;
use crate::events::Watcher;
use crate::fleet::{Fleet, Node, Running, program, wait_for};

const HOSTS: [&str; 2] = ["native", "stock"];

fn reports(top: &Node) -> [String; 2] {
    HOSTS.map(|id| {
        fs_err::read_to_string(top.path(&format!("var/lib/inventory/{id}.jsonl"))).unwrap_or_default()
    })
}

#[track_caller]
fn wait_for_ports(top: &Node, ports: &[u16]) {
    let expected: String = ports.iter().map(|port| format!("{{\"ssh_port\": {port}}}\n")).collect();
    let is_right = || reports(top).iter().all(|lines| *lines == expected);
    wait_for("the inventory", || is_right().then_some(()).ok_or_else(|| reports(top).join(" and ")));
}

#[test]
fn hosts_report_to_the_inventory_once_even_from_a_partition() {
    let fleet =
        Fleet::with_default_ports().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let fleet = fleet.serving_stock("eu");
    let (top, example) =
        (fleet.relay("top"), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/inventory"));
    fs_err::create_dir(top.path("srv")).unwrap();
    for (from, to) in [("salt", "srv"), ("pillar", "srv"), ("master.d", ".")] {
        Running::start(program(Path::new("cp")).arg("-r").arg(example.join(from)).arg(top.path(to)))
            .finish()
            .succeeds();
    }
    top.start();
    top.brine("run saltutil.sync_all").succeeds();
    let syndic = fleet.relay("eu-1").started();
    top.accept(&["eu-1"]);
    let (native, stock) =
        (fleet.minion("native", "eu-1").started(), fleet.stock_minion("stock", "3008.4", "eu-1").started());
    let set_port = |port| {
        [&native, &stock.node].map(|host| host.write("etc/ssh/sshd_config", &format!("Port {port}\n")))
    };
    set_port(2200);
    top.accept(&HOSTS);
    wait_for_answers(&top, &HOSTS);
    let watcher = Watcher::at(&top);

    top.brine("exec -t 120 '*' state.apply").succeeds().prints("changed=1");
    wait_for_ports(&top, &[2200]);
    assert_eq!(top.json("run inventory.get stock"), json!({"ssh_port": 2200}));
    assert!(!top.brine("exec -t 120 '*' state.apply").succeeds().stdout.contains("changed="));

    fleet.network().cut(&["top"], &["eu-1"]);
    set_port(2201);
    syndic.brine("exec -t 120 '*' saltutil.refresh_grains").succeeds();
    syndic.brine("exec -t 120 '*' state.apply").succeeds().prints("changed=1");
    wait_for_ports(&top, &[2200]);
    fleet.network().heal();
    wait_for_ports(&top, &[2200, 2201]);
    syndic.brine("run event.send app/last").succeeds();
    watcher.wait_for("app/last");
    assert_eq!(watcher.seen("inventory/report").len(), 4);
}
