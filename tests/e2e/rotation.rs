//! Moving a tree to a new CA, with no key accepted again.

mod absences;
mod masters;
mod pins;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use brine_pki::Authority;
use serde_json::json;

use crate::access::run_as;
use crate::fleet::{Fleet, HELD_JOB, Node, Region, Running, names, program, wait_until};

fn keys_in_ca_key(master: &Node) -> usize {
    fs_err::read_to_string(master.pki_dir().join("ca.key")).unwrap().matches("BEGIN PRIVATE KEY").count()
}

fn new_ca() -> Authority {
    let (certificate, key) =
        Authority::generate(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()).unwrap();
    Authority::from_pem(&certificate, &key).unwrap()
}

/// Stops a loop on another thread, even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[test]
fn a_running_tree_changes_its_ca_without_losing_a_link_or_a_job() {
    let fleet = Fleet::new().patient().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let fleet = fleet.site("lab", Some("eu"), &["lab-1"]);
    let [top, eu, lab] = ["top", "eu-1", "lab-1"].map(|id| fleet.relay(id));
    // `lab-1` runs no jobs, so the master hears of it only as a relay.
    for relay in [&top, &eu] {
        relay.write("minion", &json!({"id": relay.id, "root_dir": relay.dir()}).to_string());
    }
    [&top, &eu, &lab].into_iter().for_each(Node::start);
    let minions =
        [("near", "top"), ("web1", "eu-1"), ("far", "lab-1")].map(|(id, at)| fleet.minion(id, at).started());
    top.accept(&["eu-1", "lab-1", "near", "web1", "far"]);
    let takers = ["eu-1", "far", "near", "top", "web1"];
    top.wait_for_minions(&takers);
    let (keys, first) = (top.json("key -L"), top.json("key -F")["local"]["master.pub"].clone());
    let nodes = || [&eu, &lab].into_iter().chain(&minions);
    let links = || nodes().map(|node| node.log().matches("linked to").count()).collect::<Vec<_>>();
    let (links_before, held) = (links(), top.issue(&format!("far {HELD_JOB}")));
    minions[2].wait_for_start();

    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _finish = Finish(&is_done);
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                assert_eq!(names(&top.exec("'*' test.ping")), takers);
            }
        });
        top.rotate_ca();
        assert_eq!(keys_in_ca_key(&top), 2);
        top.wait_for_stragglers(&[]);
        top.brine("key -y --retire-ca")
            .succeeds()
            .prints("CA 1, current: 6 nodes")
            .prints("CA 0, retired: 0");
        nodes().for_each(|node| node.wait_for_retirement(0));
    });
    minions[2].release();
    top.wait_for_returns(&held, json!({"far": "released"}));
    assert_eq!((links(), top.json("key -L"), keys_in_ca_key(&top)), (links_before, keys, 1));
    let second = top.json("key -F")["local"]["master.pub"].clone();
    let cas = top.json("key --ca-status")["cas"].clone();
    assert_eq!([&cas[0]["fingerprint"], &cas[1]["fingerprint"]], [&second, &first]);
    assert_eq!(cas[0]["nodes"]["lab-1"], json!({"role": "syndic", "site": "lab"}));
    let audit = fs_err::read_to_string(top.path("var/log/brine/audit.log")).unwrap();
    assert!(audit.contains("\"rotate\"") && audit.contains("\"retire\""), "{audit}");

    for node in nodes().chain([&top]) {
        assert_eq!(node.json("key --finger-local")["local"]["ca.crt"], second);
        node.stop();
        node.start();
    }
    top.wait_for_minions(&takers);
    assert!(nodes().all(|node| node.ca_number() == 1));
}

#[test]
fn the_tree_moves_to_an_operators_own_ca() {
    let Region { top, minions: [minion], fleet, .. } = &Region::start(["web1"]);
    let (folder, profile) = (fleet.path("own"), concat!(env!("CARGO_MANIFEST_DIR"), "/../certs/ca.cnf"));
    let shell = |script: &str| {
        let mut command = program("sh".as_ref());
        command
            .args(["-ec", script])
            .env("PROFILE", profile)
            .env("NODE", minion.pki_dir())
            .current_dir(&folder);
        Running::start(&mut command).finish().succeeds();
    };
    let rotate = || top.brine(&format!("key -y --rotate-ca --ca-from {}", folder.display()));
    rotate().exits(1).says("own/ca.crt");
    fs_err::create_dir(&folder).unwrap();
    shell(
        r#"openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384 -out root.key
        openssl req -x509 -config /dev/null -key root.key -subj /CN=Root -out root.crt \
            -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign
        openssl genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out own.key
        openssl req -new -config "$PROFILE" -key own.key -out ca.csr
        openssl x509 -req -in ca.csr -CA root.crt -CAkey root.key -days 30 \
            -extfile "$PROFILE" -extensions brine_ca -out ca.crt
        cat root.crt >> ca.crt; cp root.key ca.key"#,
    );
    rotate().exits(1).says("the key does not belong to the certificate");
    shell("cp own.key ca.key; mv ca.crt good.crt");
    let long_comment = format!("nsComment={}", "x".repeat(40_000));
    let unusable = [
        ("'nameConstraints=critical,permitted;URI:.example.com'", "name constraints"),
        (long_comment.as_str(), "above 32768 bytes"),
    ];
    for (extension, reason) in unusable {
        shell(&format!(
            r#"openssl req -x509 -config "$PROFILE" -key ca.key -addext {extension} -out ca.crt"#
        ));
        rotate().exits(1).says(reason);
        assert!(!top.pki().trust().unwrap().unwrap().has_history());
    }
    shell("mv good.crt ca.crt");
    rotate().succeeds();
    top.wait_for_stragglers(&[]);
    shell(r#"openssl verify -purpose sslclient -CAfile root.crt -untrusted "$NODE/ca.crt" "$NODE/node.crt""#);
    assert!(!top.log().contains("PRIVATE KEY"));

    top.rotate_ca();
    rotate().exits(1).says("has had the CA");
    top.wait_for_stragglers(&[]);
    top.wait_for_minions(&["web1"]);
    assert_eq!(minion.ca_number(), 2);
}

#[test]
fn the_ca_changes_only_when_an_operator_says_so_at_a_master() {
    let Region { top, syndic, .. } = &Region::start([]);
    top.brine("key --rotate-ca").exits(1).says("the CA is unchanged");
    top.brine("key -y --retire-ca").exits(1).says("no older CA is left to retire");
    syndic.brine("key -y --rotate-ca").exits(1).says("keys are managed at a master");
    for line in ["--force", "--ca-status --force", "--retire-ca --ca-from .", "--rotate-ca --retire-ca"] {
        top.brine(&format!("key -y {line}")).exits(2);
    }
    top.set("publisher_acl", json!({"nobody": [".*", "@wheel", "@runner"]})).reload();
    run_as("nobody", top, "key --ca-status").succeeds();
    for step in ["--rotate-ca", "--retire-ca"] {
        run_as("nobody", top, &format!("key -y {step}")).exits(1).says("changes of the CA");
    }
    assert_eq!(top.json("key --ca-status")["cas"].as_array().unwrap().len(), 1);
}

/// Each pair of files is written one after the other, so this puts back what a crash between them leaves.
#[test]
fn a_crash_at_any_step_loses_nothing() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start_in(Fleet::new().impatient(), ["web1"]);
    let unwritten = |node: &Node, name: &str, step: &dyn Fn()| {
        let path = node.pki_dir().join(name);
        let before = fs_err::read(&path).unwrap();
        step();
        node.kill();
        fs_err::write(path, before).unwrap();
        node.start();
    };
    syndic.stop();
    unwritten(top, "ca.crt", &|| top.rotate_ca());
    syndic.start();
    top.wait_for_minions(&["web1"]);
    assert_eq!(top.json("key --ca-status")["cas"].as_array().unwrap().len(), 1);

    unwritten(minion, "node.crt", &|| {
        top.rotate_ca();
        top.kill();
        top.start();
        top.wait_for_minions(&["web1"]);
        top.wait_for_stragglers(&[]);
    });
    wait_until("web1 to catch up again", || minion.ca_number() == 1);

    unwritten(top, "ca.key", &|| drop(top.brine("key -y --retire-ca").succeeds()));
    minion.wait_for_retirement(0);
    top.wait_for_minions(&["web1"]);
    assert_eq!(keys_in_ca_key(top), 1);
}

#[test]
fn the_longest_history_fits_a_handshake() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    minion.stop();
    let folder = top.pki();
    while folder.rotate(&folder.authority().unwrap().unwrap(), &new_ca()).is_ok() {}
    top.brine("key -y --rotate-ca").exits(1).says("the history of CAs would be above 32768 bytes");
    top.wait_for_stragglers(&["web1"]);
    top.brine("key -y --retire-ca --force").succeeds();
    minion.start();
    top.wait_for_minions(&["web1"]);
    assert!(minion.ca_number() >= 50);
}
