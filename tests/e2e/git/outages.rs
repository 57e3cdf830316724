//! Remotes that are gone, silent or wrong.

use std::net::TcpListener;

use serde_json::json;

use super::{Repository, masterless, with_gitfs};
use crate::fleet::{Fleet, Running};

const STATES: [(&str, &str); 2] = [
    ("top.sls", "base: {'*': [a]}"),
    ("a.sls", "of-{{ pillar.get('key') }}:\n  test.succeed_without_changes\n"),
];

#[test]
fn the_last_commit_stays_in_service_and_an_unfetched_remote_is_not_an_empty_one() {
    let fleet = Fleet::new();
    let states = Repository::new(&fleet, "states", &STATES);
    let pillar = Repository::new(&fleet, "pillar", &[STATES[0], ("a.sls", "key: pillar")]);
    let [top, alone] = [fleet.relay("top"), masterless(&fleet, "b")].map(|node| {
        with_gitfs(node, json!([states.url()])).with("ext_pillar", json!([{"git": [pillar.url()]}]))
    });
    top.start();
    let _minion = fleet.minion("a", "top").started();
    top.admit(&["a"]);
    let runs = [(&top, "exec --out=json a state.apply"), (&alone, "call --out=json state.apply")];
    for (node, line) in runs {
        assert!(!node.brine(line).succeeds().prints("of-pillar").stdout.contains("unreachable"));
    }

    top.stop();
    for repository in [&states, &pillar] {
        fs_err::rename(&repository.0, repository.0.with_extension("away")).unwrap();
    }
    top.start();
    top.wait_for_minions(&["a"]);
    top.brine("run fileserver.update").succeeds().says("warning: the gitfs remote").says("stays in service");
    assert_eq!(top.json("run git_pillar.update"), json!({pillar.url(): false}));
    top.wait_for_log("does not appear to be a git repository");
    for (node, line) in runs {
        node.brine(line)
            .succeeds()
            .prints("of-pillar")
            .prints("The gitfs remote")
            .prints("The git_pillar remote");
    }

    // It takes connections, and never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("git://{}/states", silent.local_addr().unwrap());
    fs_err::rename(states.0.with_extension("away"), &states.0).unwrap();
    top.set("gitfs_remotes", json!([url, states.url()])).set("git_timeout", 2).reload();
    top.brine("run fileserver.update").exits(1).says("never been fetched").says("timed out");
    top.brine("exec a state.apply").exits(1).prints("never been fetched");
    top.brine("exec --out=json a state.apply a").succeeds().prints("never been fetched");
    top.brine("run fileserver.file_list saltenv=prod").exits(1).says("never been fetched");

    alone.set("gitfs_remotes", json!([fleet.path("missing")]));
    assert_eq!(alone.brine("call state.apply").exits(1).stdout.matches("never been fetched").count(), 1);
    for (remote, complaint) in [
        (format!("master {}", fleet.path("missing").display()), "never been fetched"),
        (format!("dev {}", states.url()), "has no branch or tag 'dev'"),
    ] {
        alone
            .set("ext_pillar", json!([{"git": [remote]}]))
            .brine("call pillar.items")
            .exits(1)
            .prints(complaint);
    }
}

#[test]
fn a_wrong_remote_or_a_missing_program_is_named() {
    let fleet = Fleet::new();
    let top = with_gitfs(fleet.relay("top"), json!([]));
    for (remote, complaint) in [
        (json!("ext::true"), "it must be a file"),
        (json!("--upload-pack=x:y"), "it must be a file"),
        (json!({"/a": [{"mountpont": "x"}]}), "no setting `mountpont`"),
        (json!({"/a": [{"root": "../x"}]}), "no `..`"),
        (json!({"/a": [{"ref_types": ["twig"]}]}), "not `twig`"),
        (json!({"/a": [{"update_interval": -1}]}), "seconds"),
        (json!({"http://127.0.0.1/a": [{"user": "me"}, {"password": "hunter2"}]}), "insecure_auth"),
        (json!("https://me:hunter2/x@127.0.0.1/a"), "cannot hold that password"),
        (json!("https://127.0.0.1/a?token=hunter2"), "cannot have a query"),
    ] {
        let ran = top.set("gitfs_remotes", json!([remote])).brine("check").exits(1).says(complaint);
        assert!(!ran.to_string().contains("hunter2"), "{ran}");
    }
    let alone = with_gitfs(masterless(&fleet, "a"), json!([fleet.path("states")]));
    let mut command = alone.command("call cp.list_master");
    let ran = Running::start(command.env("PATH", fleet.path("nothing"))).finish();
    ran.exits(1).prints("need the `git` program");
}

#[test]
fn a_remote_without_its_base_is_named_and_salts_settings_are_taken() {
    let fleet = Fleet::new();
    let states = Repository::new(&fleet, "states", &[STATES[0], ("a.sls", "key: pillar")]);
    states.git("branch -m main");
    let top =
        with_gitfs(fleet.relay("top"), json!([states.url()])).with("gitfs_update_interval", 0).started();
    top.wait_for_log("has no branch or tag 'master'");
    top.brine("run fileserver.update").succeeds().says("`gitfs_base`").says("such as `main`");
    for settings in [json!([{"saltenv_whitelist": ["main"]}]), json!([{"base": "main"}])] {
        top.set("gitfs_remotes", json!([{states.url(): settings}])).reload();
        assert_eq!(top.brine("run fileserver.update").succeeds().stderr, "");
    }
    assert_eq!(top.json("run fileserver.file_list"), json!(["a.sls", "top.sls"]));

    let settings = json!([{"env": "base"}, {"ref_types": ["branch"]}, {"disable_saltenv_mapping": false}]);
    let sources = json!([{"git": [{format!("main {}", states.url()): settings}]}]);
    let alone = masterless(&fleet, "a").with("ext_pillar", sources);
    assert_eq!(alone.json("call pillar.items unmask=True")["local"], json!({"key": "pillar"}));
    alone.set("ext_pillar", json!([{"git": [format!("main {}", states.url())]}]));
    alone.brine("call -l warning pillar.items").succeeds().says("set `git_pillar_base: main`");
}
