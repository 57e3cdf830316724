//! Jobs that nodes start by the clock, and at their own start.

use serde_json::{Value, json};

use crate::events::Watcher;
use crate::files::{motd, plant_tree};
use crate::fleet::{Fleet, Node, Region, wait_for, wait_until};

/// As [`crate::fleet::HELD_JOB`].
const HELD: &str = r#"cd "$SALT_CONFIG_DIR"; echo $$ >> starts
while test -e starts && test ! -e released; do sleep 0.05; done; echo released"#;

pub fn call(minion: &Node, line: &str) -> Value {
    minion.brine(&format!("call --no-return-event --out=json {line}")).json()["local"].take()
}

/// Gives the result of one state.
pub fn single(minion: &Node, line: &str) -> Value {
    call(minion, &format!("state.single {line}")).as_object().unwrap().values().next().unwrap().clone()
}

#[track_caller]
pub fn assert_converges(minion: &Node, line: &str, comment: &str) {
    assert_eq!(single(minion, &format!("{line} test=True"))["result"], Value::Null);
    let (first, second) = (single(minion, line), single(minion, line));
    assert_eq!((&first["result"], &first["comment"]), (&json!(true), &json!(comment)));
    assert_eq!((&second["result"], &second["changes"]), (&json!(true), &json!({})));
}

fn returns_of(watcher: &Watcher, name: &str) -> Vec<Value> {
    watcher.seen("salt/job/").into_iter().filter(|event| event["schedule"] == name).collect()
}

#[track_caller]
fn wait_for_return(watcher: &Watcher, name: &str) -> Value {
    wait_for(name, || returns_of(watcher, name).pop().ok_or_else(|| format!("{:?}", watcher.all())))
}

#[test]
fn jobs_from_the_config_run_and_are_reported_and_a_bad_one_stops_no_other() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    let watcher = Watcher::at(&top);
    let schedule = json!({
        "echo": {"function": "test.arg", "seconds": 1, "args": [1], "kwargs": {"a": 2}, "metadata": {"team": "x"}},
        "quiet": {"function": "event.send", "args": ["app/quiet"], "cron": "* * * * * *", "return_job": false},
        "bad": {"function": "test.ping", "cron": "often"},
    });
    let minion = fleet.minion("a", "top").with("schedule", schedule).started();
    top.admit(&["a"]);
    let event = wait_for_return(&watcher, "echo");
    assert_eq!((&event["id"], &event["metadata"]["team"]), (&json!("a"), &json!("x")));
    assert_eq!((&event["return"]["args"], &event["return"]["kwargs"]["a"]), (&json!([1]), &json!(2)));
    top.wait_for_returns(event["jid"].as_str().unwrap(), json!({"a": event["return"]}));
    wait_until("two quiet runs", || watcher.seen("app/quiet").len() >= 2);
    assert_eq!(returns_of(&watcher, "quiet"), [Value::Null; 0]);
    minion.wait_for_log("the scheduled job bad is left out: `cron` cannot be read");
}

#[test]
fn functions_change_the_schedule_and_it_outlasts_a_restart() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    let comment = |line: &str| call(a, &format!("schedule.{line}"))["comment"].take();
    let add = "add j function=test.echo job_args='[hi]' once=2099-01-02T03:04:05";
    assert_eq!(comment(&format!("{add} test=True")), "Job: j would be added to schedule.");
    assert_eq!(top.exec(&format!("a schedule.{add}"))["a"]["changes"], json!({"j": "added"}));
    assert_eq!(comment(add), "Job j already exists in schedule.");
    assert!(comment("add k function=test.ping when=never").to_string().contains("no time like"));
    assert_eq!(comment("add k function=test.ping persist=False"), "Added job: k to schedule.");

    a.stop();
    assert_eq!(comment("add later function=test.ping"), "Added job: later to schedule.");
    a.start();
    let listed = call(a, "schedule.list return_yaml=False where=opts");
    assert_eq!(crate::fleet::names(&listed), ["j", "later"]);
    assert_eq!(call(a, "schedule.show_next_fire_time j")["next_fire_time"], "2099-01-02T03:04:05");
    assert_eq!(comment("disable_job j"), "Disabled Job j in schedule.");
    assert_eq!(comment("run_job j"), "Job j is disabled.");
    assert_eq!(comment("run_job j force=True"), "Scheduling Job j on minion.");
    assert_eq!(wait_for_return(&watcher, "j")["return"], "hi");
    assert!(call(a, "schedule.job_status j")["_last_run"].is_string());

    assert_eq!(comment("disable"), "Disabled schedule on minion.");
    assert_eq!(call(a, "schedule.is_enabled"), false);
    assert_eq!(comment("modify later seconds=1"), "Modified job: later in schedule.");
    wait_until("a skipped run", || call(a, "schedule.job_status later")["_skip_reason"] == "disabled");
    assert_eq!(comment("enable"), "Enabled schedule on minion.");
    wait_for_return(&watcher, "later");
    assert_eq!(call(a, "schedule.purge")["changes"], json!({"j": "removed", "later": "removed"}));
    assert_eq!(comment("delete j"), "Job j does not exist.");

    a.write("minion.d/schedule.conf", "schedule: {fresh: {function: test.ping, days: 1}}");
    call(a, "schedule.reload");
    wait_for_return(&watcher, "fresh");
}

#[test]
fn the_states_converge() {
    let a = &Fleet::new().minion("a", "top").with("file_client", "local").started();
    assert_converges(a, "schedule.present j function=test.ping when=5pm", "Adding new job j to schedule");
    assert_converges(a, "schedule.present j function=test.ping when=6pm", "Modifying job j in schedule");
    assert_converges(a, "schedule.disabled j", "Disabled job j from schedule");
    assert_converges(a, "schedule.enabled j", "Enabled job j from schedule");
    assert_eq!(single(a, "schedule.present j function=test.ping when=6pm hours=1")["result"], false);
    assert_converges(a, "schedule.absent j", "Removed job j from schedule");
}

#[test]
fn a_scheduled_job_is_listed_limited_signalled_and_drained() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    a.set("schedule", json!({"held": {"function": "cmd.run", "args": [HELD], "seconds": 1}})).reload();
    a.wait_for_start();
    wait_until("a skipped run", || call(a, "schedule.job_status held")["_skip_reason"] == "maxrunning");
    assert_eq!(a.starts(), 1);
    let jid = top.exec("a saltutil.is_running cmd.run")["a"][0]["jid"].take();
    top.exec(&format!("a saltutil.kill_job {}", jid.as_str().unwrap()));
    assert_eq!(wait_for_return(&watcher, "held")["retcode"], 137);

    wait_until("the next run", || a.starts() == 2);
    a.begin_stop();
    a.release();
    a.finish().succeeds();
    a.set("schedule", json!({})).start();
    wait_until("its return", || returns_of(&watcher, "held").iter().any(|it| it["return"] == "released"));
}

#[test]
fn a_highstate_from_the_pillar_goes_on_in_a_partition_and_its_returns_arrive_later() {
    let Region { top, syndic, minions: [a], .. } = &Region::start(["a"]);
    plant_tree(top);
    top.write("srv/pillar/own.sls", "secret: s\nschedule: {high: {function: state.apply, seconds: 1}}");
    let watcher = Watcher::at(syndic);
    top.exec("a saltutil.refresh_pillar");
    wait_until("a first highstate", || returns_of(&watcher, "high").iter().any(|it| it["retcode"] == 0));
    assert_eq!(call(a, "schedule.delete high")["result"], false);

    top.stop();
    a.stop();
    fs_err::remove_file(a.path("motd")).unwrap();
    a.start();
    wait_until("a highstate from the cache", || a.path("motd").exists());
    assert_eq!(motd(a), "Hello s\n");
    let from_cache = |event: &Value| event["return"].to_string().contains("from the cache");
    let event =
        wait_for("its return", || returns_of(&watcher, "high").into_iter().find(from_cache).ok_or(a.log()));
    top.start();
    top.wait_for_returns(event["jid"].as_str().unwrap(), json!({"a": event["return"]}));
}

#[test]
fn the_pillars_schedule_outlasts_a_restart_with_no_master_and_a_pillar_that_breaks() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    top.write("srv/pillar/top.sls", "base: {'*': [own]}");
    top.write("srv/pillar/own.sls", "schedule: {j: {function: test.ping, days: 1}}");
    let (watcher, a) = (Watcher::at(&top), fleet.minion("a", "top").started());
    top.admit(&["a"]);
    wait_for_return(&watcher, "j");
    top.write("srv/pillar/own.sls", "{{ broken");
    top.exec("a saltutil.refresh_pillar");
    top.stop();
    a.stop();
    a.start();
    assert_eq!(call(&a, "schedule.is_enabled j")["days"], 1);

    top.write("srv/pillar/own.sls", "other: 1");
    top.start();
    wait_until("the job to go", || call(&a, "schedule.is_enabled j") == json!({}));
    assert!(!a.cache_dir().join("standing-pillar").exists());
}

#[test]
fn only_the_first_relay_of_a_site_runs_its_schedule() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1", "eu-2"]);
    let top = fleet.relay("top").started();
    let watcher = Watcher::at(&top);
    let schedule = json!({"tick": {"function": "event.send", "args": ["app/tick"], "seconds": 1}});
    let _syndics = ["eu-2", "eu-1"].map(|id| {
        let syndic = fleet.relay(id).with("schedule", schedule.clone()).started();
        top.accept(&[id]);
        syndic
    });
    wait_until("three runs", || watcher.seen("app/tick").len() >= 3);
    assert!(watcher.seen("app/tick").iter().all(|event| event["_origin"]["id"] == "eu-1"));
}

#[test]
fn startup_states_run_once_the_master_answers() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    plant_tree(&top);
    top.write("srv/salt/other.sls", "base: {'*': [motd]}");
    let watcher = Watcher::at(&top);
    let minions = [("highstate", "highstate"), ("sls", "sls"), ("top-file", "top")].map(|(id, kind)| {
        let minion = fleet.minion(id, "top").with("startup_states", kind);
        (kind, minion.with("sls_list", json!(["motd"])).with("top_file", "other.sls").started())
    });
    top.admit(&["highstate", "sls", "top-file"]);
    for (kind, minion) in &minions {
        let is_its_return = |it: &Value| it["id"] == *minion.id && it["fun"] == format!("state.{kind}");
        wait_until(kind, || watcher.seen("salt/job/").iter().any(is_its_return));
        assert_eq!(motd(minion), format!("Hello for-{}\n", minion.id));
    }
}

#[test]
fn states_fire_events_when_they_or_the_master_ask() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    let states =
        "one: {test.nop: [fire_event: true]}\ntwo: {test.nop: [fire_event: app/done]}\nthree: test.nop";
    top.write("srv/salt/loud.sls", states);
    let apply = || a.json("call --metadata state.apply loud")["local"]["jid"].as_str().unwrap().to_owned();
    let jid = apply();
    for (end, id) in [("one", "one"), ("app/done", "two")] {
        let event = watcher.wait_for(&format!("salt/state_result/{jid}/a/{end}"));
        assert_eq!((&event["data"]["ret"]["__id__"], &event["jid"]), (&json!(id), &json!(jid)));
    }
    watcher.wait_for(&format!("salt/job/{jid}/ret/a"));
    assert_eq!(watcher.seen(&format!("salt/job/{jid}/prog/")), [Value::Null; 0]);

    top.set("state_events", true).reload();
    assert_eq!(watcher.wait_for(&format!("salt/job/{}/prog/a/2", apply()))["data"]["len"], 3);
}
