//! Getting a certificate without an operator, pinning the CA, and renewal.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, Node, Region, Running, program, wait_until};

fn token(master: &Node, limits: &str) -> String {
    master.brine(&format!("key --create-token {limits}")).succeeds().stdout.trim().to_owned()
}

fn certificate(node: &Node) -> String {
    fs_err::read_to_string(node.pki_dir().join("node.crt")).unwrap()
}

fn has_expired(node: &Node) -> bool {
    let mut openssl = program(Path::new("openssl"));
    openssl.args(["x509", "-noout", "-checkend", "0", "-in"]).arg(node.pki_dir().join("node.crt"));
    Running::start(&mut openssl).finish().stdout.contains("will expire")
}

#[test]
fn master_finger_pins_the_ca() {
    let Region { top, fleet, .. } = &Region::start([]);
    let finger = top.json("key -F")["local"]["master.pub"].as_str().unwrap().to_owned();
    let wrong = fleet.minion("wrong", "eu-1").with("master_finger", ["ab"; 32].join(":")).started();
    let _right = fleet.minion("right", "eu-1").with("master_finger", finger).started();
    top.admit(&["right"]);

    wrong.wait_for_log("master_finger");
    assert_eq!(top.json("key -L")["minions_pre"], json!([]));
    assert!(!wrong.pki_dir().join("ca.crt").exists());
}

#[test]
fn a_minion_keeps_to_the_ca_that_it_first_met() {
    let Region { minions: [minion], .. } = &Region::start(["web1"]);
    let other_fleet = Fleet::new();
    let other = other_fleet.relay("top").with("auto_accept", true).started();
    let pinned = certificate(minion);
    minion.stop();
    minion.set("master", other_fleet.address("top")).start();

    minion.wait_for_log(&format!("cannot link to {}", other_fleet.address("top")));
    assert_eq!(other.json("key -L")["minions"], json!([]));
    assert_eq!(certificate(minion), pinned);
}

#[test]
fn autosign_and_autoreject_files_decide_for_the_ids_they_list() {
    let Region { top, fleet, .. } = &Region::start([]);
    for (file, ids) in [("autosign_file", "# front ends\nweb*\n"), ("autoreject_file", "web-old\n")] {
        top.write(file, ids);
        fs_err::set_permissions(top.path(file), PermissionsExt::from_mode(0o644)).unwrap();
        top.set(file, json!(top.path(file)));
    }
    top.reload();
    let _minions = ["web1", "web-old", "db1"].map(|id| fleet.minion(id, "eu-1").started());
    top.wait_for_minions(&["web1"]);
    top.wait_for_key("minions_rejected", "web-old");
    top.wait_for_key("minions_pre", "db1");
}

#[test]
fn a_join_token_admits_only_the_ids_and_uses_it_allows() {
    let Region { top, fleet, .. } = &Region::start([]);
    let token = token(top, "--token-uses 1 --token-ids 'web*'");
    let join = |id| fleet.minion(id, "eu-1").with("join_token", token.as_str()).started();

    let stranger = join("db1");
    stranger.wait_for_log("the join token is for other ids");
    let first = join("web1");
    top.wait_for_minions(&["web1"]);
    top.stop();
    top.start();
    let second = join("web2");
    second.wait_for_log("the join token is used up");

    assert_eq!(top.json("key -L")["minions"], json!(["eu-1", "web1"]));
    for node in [top, &stranger, &first, &second] {
        assert!(!node.log().contains(&token), "{} logged the token", node.id);
    }
}

#[test]
fn an_expired_join_token_admits_nobody() {
    let Region { top, fleet, .. } = &Region::start([]);
    let token = token(top, "--token-ttl 1");
    // Its end is rounded up to a whole second.
    std::thread::sleep(std::time::Duration::from_secs(3));
    let minion = fleet.minion("late", "eu-1").with("join_token", token).started();
    minion.wait_for_log("expired");
    assert_eq!(top.json("key -L")["minions_pre"], json!(["late"]));
}

#[test]
fn certificates_renew_themselves_even_after_expiry() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let top = fleet.relay("top").with("certificate_lifetime", 4).started();
    let (syndic, minion) = (fleet.relay("eu-1").started(), fleet.minion("web1", "eu-1").started());
    top.accept(&["eu-1"]);
    top.admit(&["web1"]);
    let first = [&syndic, &minion].map(|node| (node, certificate(node)));
    for (node, first) in first {
        wait_until(&format!("{} to renew", node.id), || certificate(node) != first);
    }
    top.wait_for_minions(&["web1"]);

    // With the master away, expiry does not break the site's own links.
    top.stop();
    wait_until("both certificates to expire", || has_expired(&syndic) && has_expired(&minion));
    minion.stop();
    minion.start();
    syndic.wait_for_minions(&["web1"]);

    top.set("certificate_lifetime", 3600).start();
    wait_until("both to be renewed", || !has_expired(&syndic) && !has_expired(&minion));
    top.wait_for_minions(&["web1"]);
}
