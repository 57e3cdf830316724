//! The reactor.

use serde_json::json;

use super::Watcher;
use crate::fleet::{Fleet, Node, Region, wait_for, wait_until};

/// Has the relay, once it reads its config, write each `app/*` event's sender and number to its file `seen`.
fn note_events(relay: &Node) {
    relay.write("seen", "");
    relay.write(
        "note.sls",
        "note:\n  caller.file.append:\n    - args: [{{ opts.root_dir }}/seen, {{ data.id }}-{{ data.data.n }}]\n",
    );
    relay.set("reactor", json!([{"app/*": [relay.path("note.sls")]}]));
}

fn noted(relay: &Node) -> Vec<String> {
    let mut lines: Vec<_> =
        fs_err::read_to_string(relay.path("seen")).unwrap().lines().map(String::from).collect();
    lines.sort();
    lines
}

#[track_caller]
fn wait_for_notes(relay: &Node, expected: &[&str]) {
    wait_for("the reactions", || if noted(relay) == expected { Ok(()) } else { Err(noted(relay).join(" ")) });
}

fn send(minion: &Node, number: usize) {
    minion.brine(&format!("call event.send app/note n={number}")).succeeds();
}

fn spooled(minion: &Node) -> usize {
    fs_err::read_dir(minion.cache_dir().join("events")).unwrap().count()
}

#[test]
fn reactions_of_every_kind_run_in_both_styles_and_data_stay_data() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    top.write(
        "srv/salt/react.sls",
        r#"
new: {local.event.send: [{tgt: {{ data.id }}}, {args: [{tag: got/local-new}, {text: {{ data.data.text | tojson }}}]}]}
old: {cmd.event.send: [{tgt: 'L@a'}, {tgt_type: compound}, {arg: [got/local-old, n=1]}, {kwarg: {of: {{ tag }}}}]}
runner-new: {runner.event.send: [{args: [{tag: got/runner-new}, {data: {id: {{ salt['config.get']('__role') }}}}]}]}
runner-old: {runner.event.send: [{tag: got/runner-old}]}
caller: {caller.event.send: [{args: [got/caller]}]}
broken: {runner.no.such: []}
"#,
    );
    top.write(
        "master.d/reactor.conf",
        "reactor:\n  - 'app/*':\n    - /no/such.sls\n    - salt://react.sls\n",
    );
    top.reload();
    let watcher = Watcher::at(top);
    let text = "{{ 6 * 7 }} {% raise %}";
    a.brine(&format!("call --no-parse=text event.send app/x 'text={text}'")).succeeds();

    assert_eq!(watcher.wait_for("got/local-new")["data"]["text"], text);
    let old = watcher.wait_for("got/local-old");
    assert_eq!((&old["data"]["n"], &old["data"]["of"]), (&json!(1), &json!("app/x")));
    assert_eq!(watcher.wait_for("got/runner-new")["id"], "master");
    watcher.wait_for("got/runner-old");
    watcher.wait_for("got/caller");
    top.wait_for_log("in /no/such.sls: there is no such file");
    top.wait_for_log("'no.such' is not available");
    assert_eq!(watcher.wait_for("salt/reactor/failed")["tag"], "app/x");

    top.write("master.d/reactor.conf", "reator: []\nreactor: {app: x}\n");
    top.brine("check").exits(1).says("did you mean `reactor`").says("must be a list");
}

#[test]
fn an_event_from_a_partition_is_reacted_to_once_although_the_syndic_loses_its_disk() {
    let Region { top, syndic, minions: [a], fleet } =
        &Region::start_in(Fleet::networked().impatient(), ["a"]);
    for relay in [top, syndic] {
        note_events(relay);
        relay.reload();
    }
    fleet.network().cut(&["top"], &["eu-1"]);
    send(a, 1);
    wait_for_notes(syndic, &["a-1"]);
    a.kill();
    a.start();
    send(a, 2);
    wait_for_notes(syndic, &["a-1", "a-2"]);

    syndic.kill();
    fs_err::remove_dir_all(syndic.cache_dir()).unwrap();
    send(a, 3);
    syndic.start();
    fleet.network().heal();
    wait_for_notes(top, &["a-1", "a-2", "a-3"]);
    wait_until("the minion to drop its events", || spooled(a) == 0);
    top.stop();
    top.start();
    send(a, 4);
    wait_for_notes(top, &["a-1", "a-2", "a-3", "a-4"]);
}

#[test]
fn only_a_sites_first_relay_reacts_and_events_wait_for_it_or_for_another_to_be_first() {
    let topology = |fleet: Fleet, relays: &[&str]| {
        fleet.site("global", None, &["top"]).site("eu", Some("global"), relays)
    };
    let fleet = topology(Fleet::new().impatient(), &["eu-1", "eu-2"]);
    let [top, first, second] = ["top", "eu-1", "eu-2"].map(|id| fleet.relay(id));
    for relay in [&top, &first, &second] {
        note_events(relay);
        relay.start();
    }
    top.accept(&["eu-1", "eu-2"]);
    let a = &fleet.minion("a", "eu-1").started();
    top.admit(&["a"]);
    send(a, 1);
    wait_for_notes(&first, &["a-1"]);

    first.stop();
    send(a, 2);
    wait_for_notes(&top, &["a-1", "a-2"]);
    first.start();
    wait_for_notes(&first, &["a-1", "a-2"]);
    assert_eq!(noted(&second), [""; 0]);

    first.stop();
    send(a, 3);
    wait_for_notes(&top, &["a-1", "a-2", "a-3"]);
    topology(fleet, &["eu-2", "eu-1"]).give_topology(&second);
    second.reload();
    wait_for_notes(&second, &["a-3"]);

    wait_until("the minion to drop its events", || spooled(a) == 0);
    first.start();
    // Each now takes itself for the first, so only what was claimed while one was away is sure to run once.
    let watcher = Watcher::at(&first);
    second.brine("run event.send test/last").succeeds();
    watcher.wait_for("test/last");
    first.brine("run event.send app/note '{id: own, data: {n: 4}}'").succeeds();
    wait_for_notes(&first, &["a-1", "a-2", "own-4"]);
}

#[test]
fn a_loop_through_minions_is_stopped_and_reported() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    top.write("again.sls", "again:\n  local.event.send:\n    - tgt: a\n    - arg: [app/again]\n");
    top.set("reactor", json!([{"app/again": top.path("again.sls")}])).reload();
    let watcher = Watcher::at(top);
    a.brine("call event.send app/again").succeeds();
    assert_eq!(watcher.wait_for("salt/reactor/loop")["files"], json!([top.path("again.sls")]));
    top.wait_for_log("a loop of reactions was stopped");
    top.exec("a event.send app/last");
    watcher.wait_for("app/last");
    assert_eq!(watcher.seen("app/again").len(), 17);
}

#[test]
fn a_reaction_that_a_crash_cuts_short_is_reported_and_not_run_again() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    note_events(top);
    let seen = top.path("seen");
    let command =
        format!("echo held >> {0}; while test -e {0} && kill -0 $PPID; do sleep 0.05; done", seen.display());
    top.write("hold.sls", &json!({"hold": {"caller.cmd.shell": [{"args": [command]}]}}).to_string());
    top.set("reactor", json!([{"app/*": top.path("note.sls")}, {"hold": top.path("hold.sls")}])).reload();
    a.brine("call event.send hold").succeeds();
    wait_for_notes(top, &["held"]);
    top.kill();
    top.start();
    top.wait_for_log("the reaction to \"hold\" was cut short");
    send(a, 1);
    wait_for_notes(top, &["a-1", "held"]);
}

#[test]
fn a_template_that_hangs_holds_up_no_other_event_and_a_stop_lets_it_finish() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    note_events(top);
    let wait =
        format!("echo held >> {0}/seen; until test -e {0}/go; do sleep 0.05; done", top.dir().display());
    top.write(
        "hold.sls",
        &format!("{{% do salt.cmd.shell('{wait}', timeout=60) %}}\nlate: {{local.test.echo: [tgt: a]}}"),
    );
    top.set("reactor", json!([{"app/*": top.path("note.sls")}, {"hold": top.path("hold.sls")}])).reload();
    a.brine("call event.send hold").succeeds();
    send(a, 1);
    wait_for_notes(top, &["a-1", "held"]);
    top.begin_stop();
    top.write("go", "");
    top.finish();
    assert!(fs_err::read_to_string(top.path("var/log/brine/audit.log")).unwrap().contains("test.echo"));
}
