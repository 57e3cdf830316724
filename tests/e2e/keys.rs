//! `brine key`: an operator's decisions, for the whole tree.

use serde_json::json;

use crate::fleet::{Fleet, MARKING_JOB, Region, Running, names};

#[test]
fn keys_are_listed_accepted_and_rejected_through_a_syndic() {
    let Region { top, fleet, .. } = &Region::start([]);
    let minions = ["good", "bad", "waiting"].map(|id| fleet.minion(id, "eu-1").started());
    minions.iter().for_each(|minion| top.wait_for_key("minions_pre", &minion.id));
    top.brine("exec '*' test.ping").exits(2);

    top.brine("key -y -a good").succeeds().prints("Key for minion good accepted.");
    top.brine("key -y -r bad").succeeds().prints("Key for minion bad rejected.");
    let expected = json!({
        "minions": ["eu-1", "good"],
        "minions_pre": ["waiting"],
        "minions_rejected": ["bad"],
        "minions_denied": [],
    });
    assert_eq!(top.json("key -L"), expected);
    assert_eq!(top.json("key -l unaccepted"), json!({"minions_pre": ["waiting"]}));
    top.brine("key -L").succeeds().prints("Accepted Keys:\neu-1\ngood\n").prints("Rejected Keys:\nbad\n");
    top.wait_for_minions(&["good"]);
    assert_eq!(names(&top.exec("'*' test.ping")), ["good"]);
    minions[1].wait_for_log("rejected");

    top.brine("key -y -a bad").prints("does not match any unaccepted keys");
    top.brine("key -y -a bad --include-rejected").succeeds();
    top.wait_for_minions(&["bad"]);
}

#[test]
fn a_decision_is_confirmed_and_fingerprints_agree_at_both_ends() {
    let Region { top, fleet, .. } = &Region::start([]);
    let minion = fleet.minion("web1", "eu-1").started();
    top.wait_for_key("minions_pre", "web1");
    let listed = top.json("key -f web1");
    minion.brine("key --finger-local").succeeds().prints(listed["minions_pre"]["web1"].as_str().unwrap());

    for (answer, list) in [("n\n", "minions_pre"), ("y\n", "minions")] {
        top.write("answer", answer);
        let stdin = std::fs::File::open(top.path("answer")).unwrap();
        Running::start(top.command("key -a web1").stdin(stdin)).finish().succeeds().prints("Proceed?");
        assert!(names(&top.json("key -L")[list]).contains(&minion.id));
    }
}

#[test]
fn a_deleted_key_is_cut_off_and_only_an_operator_lets_it_back() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    top.set("auto_accept", true).reload();
    top.brine("key -y -d web1").succeeds().prints("Key for minion web1 deleted.");
    top.brine("exec web1 test.ping").exits(2);

    minion.wait_for_log("revoked");
    top.wait_for_key("minions_pre", "web1");
    syndic.brine("exec web1 test.ping").exits(2);
    top.admit(&["web1"]);
}

#[test]
fn a_key_deleted_while_its_site_is_away_is_cut_off_when_the_site_returns() {
    let Region { top, syndic, .. } = &Region::start(["web1", "web2"]);
    syndic.stop();
    top.brine("key -y -d web1").succeeds();
    syndic.start();
    top.wait_for_key("minions_pre", "web1");
    syndic.wait_for_json("exec --static '*' test.ping", &json!({"web2": true}));
}

#[test]
fn a_deleted_syndic_loses_its_site_until_it_is_accepted_again() {
    let Region { top, syndic, .. } = &Region::start(["web1"]);
    top.brine("key -y -d eu-1").succeeds();
    top.wait_for_key("minions_pre", "eu-1");
    top.brine("exec web1 test.ping").exits(1).prints("Minion did not return");
    syndic.brine("exec web1 test.ping").exits(1).says("brine key -a eu-1");

    top.accept(&["eu-1"]);
    top.wait_for_minions(&["web1"]);
}

#[test]
fn a_second_key_for_an_id_is_denied_until_it_replaces_the_first() {
    let Region { top, fleet, minions: [original], .. } = &Region::start(["web1"]);
    top.set("auto_accept", true).reload();
    let rebuilt = fleet.minion("web1", "eu-1").started();
    top.wait_for_key("minions_denied", "web1");
    let whose_folder = "exec --static web1 cmd.run 'echo $SALT_CONFIG_DIR'";
    assert_eq!(top.json(whose_folder), json!({"web1": original.dir()}));

    top.brine("key -y -a web1 --include-denied").succeeds();
    top.wait_for_json(whose_folder, &json!({"web1": rebuilt.dir()}));
}

#[test]
fn auto_accept_admits_minions_and_never_a_relay() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let top = fleet.relay("top").with("auto_accept", true).started();
    let _syndic = fleet.relay("eu-1").started();
    let _minions = [("near", "top"), ("far", "eu-1")].map(|(id, relay)| fleet.minion(id, relay).started());
    top.wait_for_minions(&["near"]);
    top.wait_for_key("minions_pre", "eu-1");

    top.brine("key -y -A").succeeds().prints("Admitted eu-1 as a relay");
    top.wait_for_minions(&["far"]);
}

#[test]
fn keys_are_managed_only_at_a_master() {
    let Region { syndic, minions: [minion], .. } = &Region::start(["web1"]);
    syndic.brine("key -L").exits(1).says("master");
    minion.brine("key -L").exits(1).says("master");
}

#[test]
fn a_rejected_key_loses_its_live_link_and_its_queued_jobs() {
    let Region { top, minions: [linked, away], .. } = &Region::start(["linked", "away"]);
    away.stop();
    top.wait_for_connected(1);
    let jid = top.issue(&format!("--ttl 600 away {MARKING_JOB}"));
    top.brine("key -y --include-accepted -r linked,away").succeeds();
    linked.wait_for_log("revoked");
    top.wait_for_status(&jid, json!({"away": "cancelled"}));

    away.start();
    away.wait_for_log("rejected");
    assert_eq!(away.starts(), 0);
}
