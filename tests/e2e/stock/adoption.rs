//! Brine starts on the config and keys of a stock daemon, in its place.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{IDS, Site, assert_starts, each, one_of_each, wait_for_answers, wait_for_recovery};
use crate::fleet::{Fleet, Stock, wait_for, wait_until};

/// Each path that is not Brine's own, with a digest of its content, mode and time of change.
pub fn salts_files(host: &Stock) -> BTreeMap<PathBuf, u64> {
    let mut files = BTreeMap::new();
    collect(host.node.dir(), &mut files);
    assert!(files.keys().any(|path| path.extension().is_some_and(|ending| ending == "pem")), "{files:?}");
    files
}

fn collect(folder: &Path, files: &mut BTreeMap<PathBuf, u64>) {
    for entry in fs_err::read_dir(folder).unwrap() {
        let (path, mut digest) = (entry.unwrap().path(), DefaultHasher::new());
        if path.file_stem().is_some_and(|name| name == "brine") {
            continue;
        }
        let metadata = fs_err::symlink_metadata(&path).unwrap();
        metadata.mode().hash(&mut digest);
        if metadata.is_dir() {
            collect(&path, files);
        } else {
            let content = metadata.is_file().then(|| fs_err::read(&path).unwrap());
            (content, metadata.ctime(), metadata.ctime_nsec()).hash(&mut digest);
        }
        files.insert(path, digest.finish());
    }
}

/// Accepts the minions at a stock master, and waits until they answer it.
#[track_caller]
pub fn accept_with_salt_key(master: &Stock, minions: &[Stock; 3]) {
    // Salt's commands are too slow to poll with.
    let pending = master.node.path("etc/salt/pki/master/minions_pre");
    wait_until("the keys to be pending", || minions.iter().all(|minion| pending.join(minion.id()).exists()));
    master.run("salt-key -y -a 's*'").succeeds();
    wait_for_answers_to_salt(master);
}

#[track_caller]
fn wait_for_answers_to_salt(master: &Stock) {
    wait_for("the minions to answer stock `salt`", || {
        let ran = master.run("salt -t 5 --static --out=json '*' test.ping");
        let printed = serde_json::from_str::<Value>(&ran.stdout);
        if printed.is_ok_and(|printed| printed == each(&IDS, true)) { Ok(()) } else { Err(ran.to_string()) }
    });
}

fn take_over_and_go_back(release: &'static str) {
    let fleet = Fleet::with_default_ports();
    let master = fleet.stock_master("top", release).started();
    let minions = &one_of_each(&fleet, IDS, "top").map(Stock::started);
    let never_accepted = fleet.stock_minion("waiting", release, "top");
    never_accepted.run("salt-call test.ping").exits(2);
    accept_with_salt_key(&master, minions);

    master.stop();
    let before = salts_files(&master);
    let top = &master.node;
    top.start();
    top.wait_for_connected(3);
    wait_for_recovery(top, minions);
    assert_eq!(top.json("key -L")["minions"], json!(IDS));
    top.wait_for_json("exec --static -G 'saltversion:3007.*' test.ping", &json!({"s3007": true}));
    never_accepted.run("salt-call test.ping").exits(2);
    top.wait_for_key("minions_pre", "waiting");
    top.stop();
    assert_eq!(salts_files(&master), before);

    master.start();
    wait_for_answers_to_salt(&master);
}

#[test]
fn brine_takes_over_from_a_running_3006_master_and_gives_way_again() {
    take_over_and_go_back("3006.29");
}

/// This release keeps its key under the master's id, with links to it.
#[test]
fn brine_takes_over_from_a_running_3008_master_and_gives_way_again() {
    take_over_and_go_back("3008.4");
}

#[test]
fn a_native_node_on_a_stock_minions_config_needs_no_new_acceptance() {
    let Site { top, minions, fleet, .. } = &Site::start();
    minions.iter().for_each(Stock::kill);
    top.wait_for_connected(0);
    // The id alone proves nothing.
    let namesake = fleet.minion(IDS[0], "eu-1").started();
    top.wait_for_key("minions_denied", IDS[0]);
    namesake.stop();

    let before = minions.each_ref().map(salts_files);
    minions.iter().for_each(|minion| minion.node.start());
    wait_for_answers(top, &IDS);
    assert_eq!(minions.each_ref().map(salts_files), before);
    let keys = top.json("key -L");
    assert_eq!(keys["minions"], json!(["eu-1", IDS[0], IDS[1], IDS[2]]));
    assert_eq!(keys["minions_pre"], json!([]));
    assert_starts(top, minions, [0; 3]);
}
