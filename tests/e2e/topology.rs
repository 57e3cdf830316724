//! Shapes of tree.

use serde_json::{Value, json};

use crate::fleet::{Fleet, MARKING_JOB, Node, Region, names, wait_for, wait_until};

fn two_regions() -> Fleet {
    let fleet = Fleet::new().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).claiming("eu", &["*.eu"]);
    fleet.site("us", Some("global"), &["us-1"]).claiming("us", &["*.us"])
}

fn three_levels() -> Fleet {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    fleet.site("paris", Some("eu"), &["paris-1"])
}

/// Waits until `tree` shows these numbers of minions attached to these relays.
#[track_caller]
fn wait_for_attached(asked: &Node, expected: Value) {
    wait_for(&format!("minions to be attached as {expected}"), || {
        let attached = attached(asked);
        if attached == expected { Ok(()) } else { Err(attached.to_string()) }
    });
}

fn attached(asked: &Node) -> Value {
    let tree = asked.json("tree");
    let relays =
        tree["sites"].as_array().unwrap().iter().flat_map(|site| site["relays"].as_object().unwrap());
    relays.map(|(id, relay)| (id, relay["minions"].clone())).collect()
}

#[test]
fn a_command_at_the_master_reaches_minions_behind_every_syndic() {
    let fleet = two_regions();
    let [top, eu, _us] = ["top", "eu-1", "us-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "us-1"]);
    let minions = [("a.eu", "eu-1"), ("b.eu", "eu-1"), ("c.us", "us-1")];
    let minions = minions.map(|(id, relay)| fleet.minion(id, relay).started());
    top.admit(&["a.eu", "b.eu", "c.us"]);

    assert_eq!(top.exec("'*' test.ping"), json!({"a.eu": true, "b.eu": true, "c.us": true}));
    let own_folders: Value = minions.iter().map(|minion| (&minion.id, json!(minion.dir()))).collect();
    assert_eq!(top.exec("'*' cmd.run 'echo $SALT_CONFIG_DIR'"), own_folders);
    assert_eq!(names(&eu.exec("'*' test.ping")), ["a.eu", "b.eu"], "a syndic sees only its own site");
}

#[test]
fn sites_nest_and_each_relay_reaches_all_below_it() {
    let fleet = three_levels();
    let [top, eu, paris] = ["top", "eu-1", "paris-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "paris-1"]);
    let minions = [("high", "top"), ("middle", "eu-1"), ("low", "paris-1")];
    let _minions = minions.map(|(id, relay)| fleet.minion(id, relay).started());
    top.admit(&["high", "middle", "low"]);

    assert_eq!(names(&top.exec("'*' test.ping")), ["high", "low", "middle"]);
    assert_eq!(names(&top.exec("--site eu '*' test.ping")), ["low", "middle"]);
    assert_eq!(names(&eu.exec("'*' test.ping")), ["low", "middle"]);
    assert_eq!(names(&paris.exec("'*' test.ping")), ["low"]);
}

#[test]
fn nodes_may_start_from_the_bottom_up() {
    let fleet = three_levels();
    let _minion = fleet.minion("low", "paris-1").started();
    let [_paris, _eu, top] = ["paris-1", "eu-1", "top"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "paris-1"]);
    top.admit(&["low"]);
    assert_eq!(top.exec("'*' test.echo up"), json!({"low": "up"}));
}

#[test]
fn salts_keys_imply_a_topology() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").with("order_masters", true).started();
    let syndic = fleet.relay("branch").with("syndic_master", fleet.address("top")).started();
    top.accept(&["branch"]);
    let _minions = [("near", "top"), ("far", "branch")].map(|(id, relay)| fleet.minion(id, relay).started());
    top.admit(&["near", "far"]);

    assert_eq!(names(&top.exec("--site branch '*' test.ping")), ["far"]);
    assert_eq!(names(&syndic.exec("'*' test.ping")), ["far"]);
    let tree = top.json("tree");
    assert_eq!([&tree["sites"][0]["path"], &tree["sites"][1]["path"]], ["global", "global/branch"]);
}

#[test]
fn a_relay_runs_jobs_only_if_it_has_a_minion_file() {
    let fleet = two_regions();
    let relays @ [top, eu, _] = &["top", "eu-1", "us-1"].map(|id| fleet.relay(id));
    for relay in [top, eu] {
        relay.write(
            "minion",
            &json!({"master": fleet.address("top"), "grains": {"role": "relay"}}).to_string(),
        );
    }
    relays.iter().for_each(Node::start);
    top.accept(&["eu-1", "us-1"]);
    let _minion = fleet.minion("a.us", "us-1").started();
    top.admit(&["a.us"]);
    top.wait_for_minions(&["top", "eu-1"]);

    assert_eq!(names(&top.exec("'*' test.ping")), ["a.us", "eu-1", "top"]);
    assert_eq!(names(&top.exec("-G role:relay test.ping")), ["eu-1", "top"]);
    assert_eq!(names(&eu.exec("'*' test.ping")), ["eu-1"]);
}

#[test]
fn minions_spread_over_a_sites_relays_and_move_when_one_stops() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1", "eu-2"]);
    let [top, first, second] = ["top", "eu-1", "eu-2"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "eu-2"]);
    let ids = ["m1", "m2", "m3", "m4", "m5", "m6", "m7", "m8"];
    let minions = ids.map(|id| fleet.minion(id, "eu-1").started());
    top.admit(&ids);
    wait_for("both relays to have minions", || {
        let attached = attached(&top);
        let counts = ["eu-1", "eu-2"].map(|id| attached[id].as_u64().unwrap());
        if !counts.contains(&0) && counts[0] + counts[1] == 8 { Ok(()) } else { Err(attached.to_string()) }
    });

    for origin in [&top, &first, &second] {
        origin.wait_for_minions(&ids);
        assert_eq!(names(&origin.exec(&format!("'*' {MARKING_JOB}"))), ids);
    }
    assert_eq!(minions.each_ref().map(Node::starts), [3; 8]);

    // It is the only relay that their config names.
    first.stop();
    wait_for_attached(&top, json!({"top": 0, "eu-1": 0, "eu-2": 8}));
    top.wait_for_minions(&ids);
}

#[test]
fn a_minion_that_dials_the_master_is_sent_to_its_site() {
    let fleet = two_regions();
    let [top, _eu, us] = ["top", "eu-1", "us-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "us-1"]);
    let minion = fleet.minion("a.us", "top").started();
    top.admit(&["a.us"]);
    wait_for_attached(&top, json!({"top": 0, "eu-1": 0, "us-1": 1}));

    // It remembers its site's relays, and the site works while it is cut off.
    top.stop();
    minion.stop();
    minion.start();
    us.wait_for_minions(&["a.us"]);
}

#[test]
fn a_new_topology_moves_a_minion_on_sighup() {
    let fleet = two_regions().claiming("eu", &["web*"]);
    let relays @ [top, eu, us] = &["top", "eu-1", "us-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "us-1"]);
    let _minion = fleet.minion("web1", "eu-1").started();
    top.admit(&["web1"]);

    let fleet = fleet.claiming("eu", &[]).claiming("us", &["web*"]);
    for relay in relays {
        fleet.give_topology(relay);
        relay.reload();
    }
    us.wait_for_minions(&["web1"]);
    top.wait_for_json("exec --static --site us '*' test.ping", &json!({"web1": true}));
    top.brine("exec --site eu '*' test.ping").exits(2);
    eu.wait_for_json("exec --preview-target '*'", &json!([]));
}

#[test]
fn two_masters_share_a_copied_ca_and_their_decisions() {
    let fleet = Fleet::new().site("global", None, &["top-1", "top-2"]).site("eu", Some("global"), &["eu-1"]);
    let [first, second, _syndic] = ["top-1", "top-2", "eu-1"].map(|id| fleet.relay(id).started());
    second.wait_for_log("copy ca.crt and ca.key from top-1");
    first.accept(&["eu-1"]);
    assert!(!second.pki_dir().join("ca.key").exists(), "only the first master makes a CA");
    for name in ["ca.key", "ca.crt"] {
        let staged = second.path(name);
        fs_err::copy(first.pki_dir().join(name), &staged).unwrap();
        fs_err::rename(staged, second.pki_dir().join(name)).unwrap();
    }

    let _minions = ["kept", "dropped"].map(|id| fleet.minion(id, "eu-1").started());
    first.admit(&["kept"]);
    second.admit(&["dropped"]);
    second.wait_for_minions(&["kept"]);
    first.wait_for_minions(&["dropped"]);

    second.brine("key -y -d dropped").succeeds();
    first.wait_for_key("minions_pre", "dropped");
    first.stop();
    assert_eq!(second.exec("'*' test.ping"), json!({"kept": true}));
}

#[test]
fn tree_shows_sites_links_and_counts() {
    let Region { top, syndic, minions, fleet } = &Region::start(["web1", "web2"]);
    minions[1].stop();
    top.wait_for_connected(1);
    wait_for_attached(top, json!({"top": 0, "eu-1": 1}));

    let site = &top.json("tree")["sites"][1];
    assert_eq!([&site["name"], &site["parent"]], ["eu", "global"]);
    assert_eq!([&site["minions_known"], &site["minions_connected"]], [2, 1]);
    let relay = &site["relays"]["eu-1"];
    assert_eq!(relay["address"], fleet.address("eu-1"));
    assert!(relay["links"]["top"]["rtt_ms"].as_f64().unwrap() > 0.0);
    top.brine("tree").succeeds().prints("eu: 1 of 2 minions connected").prints("↑ top");
    assert_eq!(syndic.json("tree")["sites"][0]["name"], "eu");

    syndic.stop();
    top.wait_for_connected(0);
    top.brine("tree").succeeds().prints("OUT OF REACH");
}

#[test]
fn a_relay_added_on_sighup_takes_its_share_of_minions() {
    let ids = ["m1", "m2", "m3", "m4", "m5", "m6"];
    let Region { minions: _minions, syndic, top, fleet } = Region::start(ids);
    let fleet = fleet.site("eu", Some("global"), &["eu-1", "eu-2"]);
    let _added = fleet.relay("eu-2").started();
    fleet.give_topology(&top);
    top.reload();
    top.accept(&["eu-2"]);
    wait_for_attached(&top, json!({"top": 0, "eu-1": 6, "eu-2": 0}));
    wait_until("eu-2 to link", || top.json("tree")["sites"][1]["relays"]["eu-2"]["reachable"] == true);

    fleet.give_topology(&syndic);
    syndic.reload();
    wait_until("a minion to move", || attached(&top)["eu-2"] != 0);
    top.wait_for_minions(&ids);
}

#[test]
fn a_minion_tries_each_master_in_its_list() {
    let Region { top, fleet, .. } = &Region::start([]);
    let masters = json!([fleet.address("absent"), fleet.address("eu-1")]);
    let _minion = fleet.minion("web1", "absent").with("master", masters).started();
    top.admit(&["web1"]);
}

#[test]
fn a_site_restarts_and_works_without_its_master() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    [top, minion, syndic].into_iter().for_each(Node::stop);
    syndic.start();
    syndic.brine("exec -G kernel:Linux test.ping").exits(1).prints("web1");
    minion.start();
    syndic.wait_for_minions(&["web1"]);
}

#[test]
fn only_the_operator_moves_a_syndic_that_has_no_topology() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    let syndic = |id, parent| fleet.relay(id).with("syndic_master", fleet.address(parent)).started();
    let [east, west, leaf] = [syndic("east", "top"), syndic("west", "top"), syndic("leaf", "east")];
    top.accept(&["east", "west", "leaf"]);
    let _minion = fleet.minion("web1", "leaf").started();
    top.admit(&["web1"]);

    [&east, &west].into_iter().for_each(Node::stop);
    west.set("quic_port", fleet.port("east")).start();
    leaf.wait_for_log("neither this relay's site global/east/leaf nor its parent");
    assert!(!leaf.log().contains("global/west/leaf"));

    west.stop();
    west.set("quic_port", fleet.port("west")).start();
    leaf.set("syndic_master", fleet.address("west")).reload();
    leaf.wait_for_log("received a certificate as a syndic of site global/west/leaf");
    west.wait_for_minions(&["web1"]);
}
