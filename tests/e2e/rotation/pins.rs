//! `master_finger` and join tokens from before and after a rotation.

use serde_json::{Value, json};

use crate::fleet::{Node, Region};

fn finger(master: &Node) -> Value {
    master.json("key -F")["local"]["master.pub"].clone()
}

fn token(master: &Node) -> Value {
    master.json("key --create-token")["join_token"].clone()
}

#[test]
fn an_old_finger_goes_on_working_and_an_old_token_until_its_ca_is_retired() {
    let Region { top, syndic, fleet, .. } = &Region::start([]);
    let (old_finger, old_token) = (finger(top), token(top));
    top.rotate_ca();
    top.wait_for_stragglers(&[]);
    let join = |id, finger: &Value, token: &Value| {
        let minion = fleet.minion(id, "eu-1").with("master_finger", finger.clone());
        minion.with("join_token", token.clone()).started()
    };
    let early = join("early", &old_finger, &old_token);
    top.wait_for_minions(&["early"]);
    top.brine("key -y --retire-ca").succeeds();
    syndic.wait_for_retirement(0);

    let late = join("late", &old_finger, &old_token);
    let _mixed = join("mixed", &old_finger, &token(top));
    let _new = join("new", &finger(top), &token(top));
    let wrong = join("wrong", &json!(["ab"; 32].join(":")), &token(top));
    late.wait_for_log("or its CA is retired");
    wrong.wait_for_log("but master_finger or join_token says ab:ab");
    early.stop();
    early.start();
    top.wait_for_minions(&["early", "mixed", "new"]);
    assert_eq!(top.json("key -L")["minions_pre"], json!(["late"]));
}

#[test]
fn a_minion_that_was_away_can_be_told_the_new_ca_by_hand() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.stop();
    top.rotate_ca();
    minion.set("master_finger", finger(top));
    minion.brine("node").exits(1).says("to skip to a later CA");
    for name in ["ca.crt", "node.crt"] {
        fs_err::remove_file(minion.pki_dir().join(name)).unwrap();
    }
    minion.start();
    top.wait_for_minions(&["web1"]);
    assert_eq!(minion.ca_number(), 1);
}
