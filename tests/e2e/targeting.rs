//! Targets, resolved at the master against what real minions have reported.

use serde_json::json;

use crate::fleet::{Fleet, MARKING_JOB, Node, Region, names};

const CASES: &[(&str, &[&str])] = &[
    ("'*'", &["db1", "web1", "web2"]),
    ("'web*'", &["web1", "web2"]),
    ("'[dw]*1'", &["db1", "web1"]),
    (r"-E 'w.b\d$'", &["web1", "web2"]),
    ("-L db1,web2", &["db1", "web2"]),
    ("-G roles:cache", &["web2"]),
    ("-G 'tags:env:PROD*'", &["db1", "web1"]),
    ("-G 'tags|env|test' --delimiter '|'", &["web2"]),
    ("-G kernel:Linux", &["db1", "web1", "web2"]),
    ("-P 'roles:(db|cache)'", &["db1", "web2"]),
    ("-S 192.0.2.0/24", &["db1", "web1"]),
    ("-S 198.51.100.7", &["web2"]),
    ("-N live_webs", &["web1"]),
    ("--site us '*'", &["web2"]),
    ("--site eu,us 'web*'", &["web1", "web2"]),
    ("--site global -G roles:db", &["db1"]),
    ("-C 'C@eu and not G@roles:db'", &["web1"]),
    ("-C '( E@^db or L@web2,absent ) and not S@198.51.100.0/24'", &["db1"]),
    ("-C 'N@live_webs or P@roles:cach. or nobody*'", &["web1", "web2"]),
];

#[test]
fn every_kind_of_target_selects_its_minions() {
    let fleet = Fleet::new().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).site("us", Some("global"), &["us-1"]);
    let top =
        fleet.relay("top").with("nodegroups", json!({"live_webs": "web* and G@tags:env:prod"})).started();
    let _syndics = ["eu-1", "us-1"].map(|id| fleet.relay(id).started());
    top.accept(&["eu-1", "us-1"]);
    let minions = [
        ("web1", "eu-1", json!({"roles": ["web"], "tags": {"env": "prod"}, "ipv4": ["192.0.2.1"]})),
        ("db1", "eu-1", json!({"roles": ["db"], "tags": {"env": "prod"}, "ipv4": ["192.0.2.2"]})),
        (
            "web2",
            "us-1",
            json!({"roles": ["web", "cache"], "tags": {"env": "test"}, "ipv4": ["198.51.100.7"]}),
        ),
    ];
    let minions = minions.map(|(id, relay, grains)| fleet.minion(id, relay).with("grains", grains).started());
    top.admit(&["web1", "db1", "web2"]);

    for (target, expected) in CASES {
        assert_eq!(
            names(&top.json(&format!("exec --preview-target {target} {MARKING_JOB}"))),
            *expected,
            "{target}"
        );
    }
    assert_eq!(minions.each_ref().map(Node::starts), [0; 3], "a preview runs nothing");
    for (target, expected) in CASES {
        assert_eq!(names(&top.exec(&format!("{target} {MARKING_JOB}"))), *expected, "{target}");
    }
    for minion in &minions {
        let selected = CASES.iter().filter(|(_, ids)| ids.contains(&minion.id.as_str())).count();
        assert_eq!(minion.starts(), selected, "{} ran a job that was not for it", minion.id);
    }
}

#[test]
fn a_malformed_target_is_wrong_usage() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    for (target, named) in [
        ("-C 'web1 and'", "where a target should follow"),
        ("-E 'web('", "web("),
        ("-S 10.0.0.0/99", "10.0.0.0/99"),
        ("-N absent", "absent"),
        ("--site mars '*'", "mars"),
        ("-C 'not C@mars'", "mars"),
    ] {
        top.brine(&format!("exec {target} {MARKING_JOB}")).exits(2).says(named);
    }
    assert_eq!(minion.starts(), 0);
}

#[test]
fn a_changed_grain_can_be_targeted_at_once() {
    let Region { top, syndic, minions, .. } = &Region::start(["web1", "web2"]);
    for round in 0..10 {
        top.exec(&format!("web1 grains.setval round r{round}"));
        for relay in [top, syndic] {
            assert_eq!(names(&relay.exec(&format!("-G round:r{round} test.ping"))), ["web1"]);
        }
    }
    top.exec("web1 grains.delkey round");
    top.brine("exec -G 'round:*' test.ping").exits(2);

    minions[1].brine("call grains.setval set_by call").succeeds();
    top.wait_for_json("exec --preview-target -G set_by:call", &json!(["web2"]));
}

#[test]
fn a_minion_that_is_down_still_matches_by_its_grains() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    top.exec("web1 grains.setval role web");
    minion.stop();
    top.stop();
    top.start();
    top.brine("exec -G role:web test.ping").exits(1).prints("web1").prints("Minion did not return");
}
