//! Two masters that are down in turn, and a master that is restored from a backup.

use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, MARKING_JOB, Region, Running, names, program};

fn copy(from: &Path, to: &Path) {
    fs_err::create_dir_all(to.parent().unwrap()).unwrap();
    Running::start(program("cp".as_ref()).arg("-a").args([from, to])).finish().succeeds();
}

#[test]
fn each_master_works_while_the_other_is_down_and_they_converge() {
    let fleet = Fleet::new().impatient().site("global", None, &["top-1", "top-2"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]);
    let [first, _syndic] = ["top-1", "eu-1"].map(|id| fleet.relay(id).started());
    first.accept(&["eu-1"]);
    let second = fleet.relay("top-2");
    ["ca.crt", "ca.key"]
        .iter()
        .for_each(|name| copy(&first.pki_dir().join(name), &second.pki_dir().join(name)));
    second.start();
    let [old, dropped] = ["old", "dropped"].map(|id| fleet.minion(id, "eu-1").started());
    first.admit(&["old", "dropped"]);
    second.wait_for_minions(&["old", "dropped"]);

    second.kill();
    let _one = fleet.minion("one", "eu-1").started();
    first.admit(&["one"]);
    first.brine("key -y -d dropped").succeeds();
    old.brine("call mine.send test.ping").succeeds();
    old.stop();
    let from_first = first.issue(&format!("--ttl 600 old {MARKING_JOB}"));
    first.kill();

    second.start();
    let _two = fleet.minion("two", "eu-1").started();
    second.admit(&["two"]);
    let from_second = second.issue(&format!("--ttl 600 old {MARKING_JOB}"));
    old.start();
    second.wait_for_status(&from_second, json!({"old": "returned"}));
    dropped.wait_for_log("the master that answered does not know");

    first.start();
    first.wait_for_status(&from_first, json!({"old": "returned"}));
    for master in [&first, &second] {
        master.wait_for_key("minions_pre", "dropped");
        master.wait_for_minions(&["old", "one", "two"]);
        master.wait_for_json("run mine.get '*' test.ping", &json!({"old": true}));
        assert_eq!(names(&master.exec("'*' test.ping")), ["old", "one", "two"]);
    }
    first.wait_for_json("key -L", &second.json("key -L"));
    old.assert_starts(&first, 2);
}

#[test]
fn a_master_is_restored_from_a_copy_of_its_pki_dir() {
    let Region { top, minions: [kept, _deleted], fleet, .. } =
        &Region::start_in(Fleet::new().impatient(), ["kept", "deleted"]);
    top.brine("key -y -d deleted").succeeds();
    top.wait_for_key("minions_pre", "deleted");
    let keys = top.json("key -L");
    copy(&top.pki_dir(), &fleet.path("backup"));
    let _newer = fleet.minion("newer", "eu-1").started();
    top.admit(&["newer"]);
    top.kill();

    let restored = fleet.relay("top");
    copy(&fleet.path("backup"), &restored.pki_dir());
    restored.start();
    kept.assert_starts(&restored, 0);
    assert_eq!(restored.json("key -L")["minions"], keys["minions"]);
    restored.wait_for_key("minions_pre", "deleted");
    // What was accepted after the backup has to be accepted again.
    restored.admit(&["newer"]);
}
