//! What minions watch on their hosts, and the events that they fire about it.

use serde_json::{Value, json};

use crate::events::Watcher;
use crate::fleet::{Fleet, Node, Region, wait_until};
use crate::schedule::{assert_converges, call};

/// Gives the changes that a beacon has reported, with paths from the minion's folder.
fn changes(watcher: &Watcher, minion: &Node) -> Vec<String> {
    let describe = |event: &Value| {
        let path = event["path"].as_str().unwrap().strip_prefix(minion.dir().to_str().unwrap()).unwrap();
        format!("{} {path}", event["change"].as_str().unwrap())
    };
    watcher.seen("salt/beacon/a/inotify/").iter().map(describe).collect()
}

/// Makes files until one is reported. By then, all earlier changes have been.
fn catch_up(watcher: &Watcher, minion: &Node, stem: &str) {
    let mut count = 0;
    wait_until(stem, || {
        count += 1;
        minion.write(&format!("watched/{stem}{count}"), "");
        changes(watcher, minion).iter().any(|change| change.contains(stem))
    });
}

#[test]
fn each_kind_has_salts_tag_and_fields_and_a_bad_one_stops_no_other() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    a.set(
        "beacons",
        json!({
            "load": [{"averages": {"1m": [1e6, 2e6]}}],
            "memusage": [{"percent": "0%"}],
            "diskusage": [{"/": "0%"}, {"interval": 60}],
            "ps": [{"processes": {"brine": "running", "no-such": "stopped", "nor-this": "running"}}, {"run_once": true}],
            "status": [{"loadavg": ["1-min"]}, {"time": ["all"]}],
            "never": [{"beacon_module": "memusage"}, {"percent": 101}],
            "off": [{"beacon_module": "status"}, {"enabled": false}],
            "inotify": [{"files": {"/": {"mask": ["eaten"]}}}],
        }),
    );
    a.reload();
    let first = |name: &str| watcher.wait_for(&format!("salt/beacon/a/{name}/"));
    assert!(first("load")["15m"].is_f64() && first("memusage")["memusage"].is_f64());
    assert_eq!((&first("diskusage")["mount"], &first("diskusage")["id"]), (&json!("/"), &json!("a")));
    assert!(first("status")["data"]["loadavg"]["1-min"].is_f64());
    a.wait_for_log(
        "the beacon inotify is not started: Configuration for inotify beacon invalid mask option eaten.",
    );
    wait_until("further rounds", || watcher.seen("salt/beacon/a/load/").len() >= 3);
    let of_processes = watcher.seen("salt/beacon/a/ps/");
    assert_eq!(
        (&of_processes[0]["brine"], &of_processes[1]["no-such"]),
        (&json!("Running"), &json!("Stopped"))
    );
    let counts =
        ["ps", "diskusage", "never", "off"].map(|name| watcher.seen(&format!("salt/beacon/a/{name}/")).len());
    assert_eq!(counts, [2, 1, 0, 0]);
}

#[test]
fn inotify_follows_new_folders_and_replaced_files_and_ignores_state_runs() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    a.write("watched/old/file", "");
    a.write("single", "");
    a.write("outside/file", "");
    std::os::unix::fs::symlink(a.path("outside"), a.path("watched/link")).unwrap();
    let [watched, single] = ["watched", "single"].map(|name| a.path(name).display().to_string());
    let exclude = json!([format!("{watched}/skipped"), "*.tmp", {"\\.sw[px]$": {"regex": true}}]);
    let files = json!({&watched: {"recurse": true, "auto_add": true, "exclude": exclude}, &single: {"mask": ["modify"]}});
    let config = json!([{"files": files}, {"interval": 0.05}, {"disable_during_state_run": true}]);
    top.write("srv/pillar/top.sls", "base: {'*': [own]}");
    top.write("srv/pillar/own.sls", &json!({"beacons": {"inotify": config}}).to_string());
    top.exec("a saltutil.refresh_pillar");
    catch_up(&watcher, a, "first");

    for name in ["old/file", "new/deep/file", "skipped/file", "a.tmp", "a.swp", "link/file", "../draft"] {
        a.write(&format!("watched/{name}"), "x");
    }
    fs_err::rename(a.path("draft"), a.path("single")).unwrap();
    catch_up(&watcher, a, "second");
    a.write("single", "y");
    catch_up(&watcher, a, "third");
    call(a, &format!("state.single file.managed {watched}/managed contents=x"));
    catch_up(&watcher, a, "fourth");

    let seen = changes(&watcher, a);
    for change in [
        "IN_MODIFY /watched/old/file",
        "IN_CREATE|IN_ISDIR /watched/new",
        "IN_CREATE /watched/new/deep/file",
        "IN_IGNORED /single",
        "IN_MODIFY /single",
    ] {
        assert!(seen.contains(&change.to_owned()), "{change} is not among {seen:?}");
    }
    for part in ["skipped", ".tmp", ".swp", "link", "managed"] {
        assert!(!seen.concat().contains(part), "{part} is among {seen:?}");
    }
    watcher.wait_for(&format!("salt/beacon/a/inotify/{single}"));
    assert_eq!(call(a, "beacons.delete inotify")["result"], false);
}

#[test]
fn a_users_beacon_starts_once_it_is_synced_and_a_service_is_reported_when_it_changes() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    let service =
        json!([{"services": {"web": {"onchangeonly": true, "uncleanshutdown": "/"}}}, {"interval": 0.1}]);
    top.write(
        "srv/salt/_beacons/own.py",
        "def beacon(config):\n    return [{'tag': 'end', 'got': config}]\n",
    );
    // It stands in for an init system.
    let status =
        format!("import os\ndef status(name):\n    return os.path.exists('{}')\n", a.path("up").display());
    top.write("srv/salt/_modules/service.py", &status);
    a.set("beacons", json!({"own": [{"size": 2}]})).reload();
    a.wait_for_log("Beacon \"own\" is not available.");
    top.exec("a saltutil.sync_all");
    assert_eq!(watcher.wait_for("salt/beacon/a/own/end")["got"][0], json!({"size": 2}));

    assert_eq!(call(a, &format!("beacons.add service '{service}'"))["comment"], "Added beacon: service.");
    watcher.wait_for("salt/beacon/a/service/web");
    a.write("up", "");
    let seen =
        || watcher.seen("salt/beacon/a/service/web").iter().map(|it| it["web"].clone()).collect::<Vec<_>>();
    wait_until("the change", || seen().len() > 1);
    assert_eq!(seen(), [json!({"running": false, "uncleanshutdown": true}), json!({"running": true})]);
}

#[test]
fn functions_and_states_change_the_beacons_and_saved_ones_outlast_a_restart() {
    let a = &Fleet::new().minion("a", "top").with("file_client", "local").started();
    let comment = |line: &str| call(a, &format!("beacons.{line}"))["comment"].take();
    let listed = || call(a, "beacons.list return_yaml=False");
    assert_eq!(comment("add memusage '[{percent: 101}]'"), "Added beacon: memusage.");
    assert!(comment("add load '[{}]'").to_string().contains("invalid, not adding"));
    assert_eq!(comment("modify memusage '[{percent: 102}]'"), "Modified beacon: memusage.");
    assert_eq!(comment("disable_beacon memusage"), "Disabled beacon memusage on minion.");
    assert_eq!(listed(), json!({"memusage": [{"percent": 102}, {"enabled": false}]}));
    assert_converges(a, "beacon.enabled memusage", "Enabled memusage from beacons");
    assert_converges(a, "beacon.present memusage percent=103", "Modifying memusage in beacons");
    assert_converges(a, "beacon.present memusage percent=103 save=True", "Beacon memusage saved");
    assert_eq!(comment("delete memusage"), "Deleted beacon: memusage.");
    assert_eq!(listed(), json!({}));
    a.stop();
    a.start();
    assert_eq!(listed(), json!({"memusage": [{"percent": 103}]}));
    assert_converges(a, "beacon.absent memusage", "Removed memusage from beacons");
}
