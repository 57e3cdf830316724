//! The publish key changes, and running minions follow it.

use serde_json::json;

use super::{IDS, Site, assert_starts, sign_ins, wait_for_answers};
use crate::fleet::{Fleet, Node, RELEASES, names, wait_until};

const ROTATED: &str = "rotated the publish key";

/// Does something that rotates the key. The first job after it must run, on minions that signed in for it.
#[track_caller]
fn assert_minions_follow(site: &Site, earlier_jobs: usize, cause: impl FnOnce()) {
    let rotations = |relay: &Node| relay.log().matches(ROTATED).count();
    let (rotations_before, sign_ins_before) = (rotations(&site.syndic), sign_ins(&site.syndic));
    cause();
    wait_until("a rotation", || rotations(&site.syndic) > rotations_before);
    assert_starts(&site.top, &site.minions, [earlier_jobs; 3]);
    assert!(sign_ins(&site.syndic).iter().zip(sign_ins_before).all(|(now, before)| *now > before));
}

#[test]
fn deleting_a_key_rotates_the_publish_key_and_shuts_that_minion_out() {
    let site @ Site { top, fleet, .. } = &Site::start();
    let deleted = fleet.stock_minion("deleted", RELEASES[2], "eu-1").started();
    top.accept(&["deleted"]);
    wait_for_answers(top, &["deleted", IDS[0], IDS[1], IDS[2]]);

    assert_minions_follow(site, 0, || drop(top.brine("key -y -d deleted").succeeds()));
    top.brine("exec deleted test.ping").exits(2);
    assert_eq!(names(&top.exec("'*' test.ping")), IDS);
    deleted.run("salt-call test.ping").exits(2);
    top.wait_for_key("minions_pre", "deleted");

    top.accept(&["deleted"]);
    top.wait_for_json("exec --static deleted test.ping", &json!({"deleted": true}));
}

#[test]
fn the_publish_key_rotates_every_publish_session() {
    // A job is dropped if the key changes again before the minion has signed in, so this is not shorter.
    let site = Site::start_in(Fleet::with_default_ports().with("publish_session", 20));
    assert_minions_follow(&site, 0, || ());
}
