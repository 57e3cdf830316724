//! Events on their way up the tree, and the reactions to them.

mod reactor;

use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Region, Running, wait_for};

/// `run state.event` at a relay.
pub struct Watcher(Running);

impl Watcher {
    /// Returns once it is listening.
    pub fn at(relay: &Node) -> Self {
        let watcher = Self(relay.spawn("run state.event"));
        wait_for("the listener", || {
            relay.brine("run event.send test/listening").succeeds();
            if watcher.seen("test/listening").is_empty() { Err(watcher.0.stderr()) } else { Ok(()) }
        });
        watcher
    }

    pub fn all(&self) -> Vec<(String, Value)> {
        let parse = |line: &str| {
            let (tag, data) = line.split_once('\t')?;
            Some((tag.to_owned(), serde_json::from_str(data).ok()?))
        };
        self.0.stdout().lines().filter_map(parse).collect()
    }

    /// The data of the events whose tags start so.
    pub fn seen(&self, start: &str) -> Vec<Value> {
        self.all().into_iter().filter(|(tag, _)| tag.starts_with(start)).map(|(_, data)| data).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, start: &str) -> Value {
        wait_for(start, || self.seen(start).into_iter().next().ok_or_else(|| self.0.stdout()))
    }
}

fn python_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "NoneType",
        Value::Bool(_) => "bool",
        Value::Number(_) => "int",
        Value::String(_) => "str",
        Value::Array(_) => "list",
        Value::Object(_) => "dict",
    }
}

/// The commands are those of `tests/record/events.py`.
#[test]
fn events_have_the_tags_and_fields_of_a_stock_masters() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").with("presence_events", true).with("loop_interval", 0.5).started();
    let watcher = Watcher::at(&top);
    let minion = fleet.minion("web1", "top").started();
    top.admit(&["web1"]);
    top.exec("web1 test.echo hello");
    top.exec("web1 event.send app/deployed version=2");
    minion.brine("call event.send app/called version=2").succeeds();
    top.brine("run manage.versions").succeeds();
    top.brine("run event.send app/own").succeeds();

    let recorded: Value = serde_json::from_str(include_str!("events/recorded.json")).unwrap();
    let of_salts_insides = [
        "end",
        "key",
        "minion_start",
        "minion/refresh/web1",
        "resource/refresh/web1",
        "salt/job/JID/publish",
    ];
    for (tag, fields) in
        recorded.as_object().unwrap().iter().filter(|it| !of_salts_insides.contains(&it.0.as_str()))
    {
        let (start, end) = tag.split_once("JID").unwrap_or((tag, ""));
        let fits = |(ours, data): &(String, Value)| {
            let mut fields = fields.as_object().unwrap().iter();
            ours.starts_with(start)
                && ours.ends_with(end)
                && fields.all(|(name, kind)| data.get(name).is_some_and(|value| python_type(value) == kind))
        };
        wait_for(tag, || if watcher.all().iter().any(fits) { Ok(()) } else { Err(watcher.0.stdout()) });
    }
    assert_eq!(watcher.wait_for("app/deployed")["data"]["version"], 2);
    assert_eq!(watcher.wait_for("salt/auth")["act"], "pend");
    assert_eq!(watcher.wait_for("salt/presence/change")["new"], json!(["web1"]));
}

#[test]
fn the_relay_says_who_sent_an_event_and_a_minion_speaks_only_for_itself() {
    let Region { top, syndic, minions: [a], .. } = &Region::start(["a"]);
    let watchers = [top, syndic].map(Watcher::at);
    a.brine("call event.send app/x '{id: b, _origin: {id: b}}'").succeeds();
    for watcher in &watchers {
        let event = watcher.wait_for("app/x");
        assert_eq!((&event["id"], &event["data"]["id"]), (&json!("a"), &json!("b")));
        assert_eq!(event["_origin"], json!({"id": "a", "address": "127.0.0.1", "site": "eu"}));
    }
    for tag in ["salt/key", "salt/minion/b/start", "salt/job/20260102030405000123/ret/a"] {
        a.brine(&format!("call event.send {tag}"))
            .exits(1)
            .prints("belongs to a master, or to another minion");
    }
    for data in ["{id: \"*\"}", "{id: [a, b]}", "{id: a}"] {
        syndic.brine(&format!("run event.send app/of-syndic '{data}'")).succeeds();
    }
    assert_eq!(watchers[0].wait_for("app/of-syndic")["id"], "a");
    a.write("large", &"x".repeat(1 << 20));
    a.write(
        "large.sls",
        "{% do salt.event.send('app/large', {'text': salt.file.read(opts.root_dir ~ '/large')}) %}",
    );
    a.brine(&format!("call slsutil.renderer {}", a.path("large.sls").display()))
        .exits(1)
        .prints("the limit is 1048576");
}

#[test]
fn a_syndics_jobs_and_a_minions_own_reach_the_master() {
    let Region { top, syndic, minions: [a], .. } = &Region::start(["a"]);
    let watcher = Watcher::at(top);
    let jid = syndic.issue("a test.echo below");
    assert_eq!(watcher.wait_for(&format!("salt/job/{jid}/ret/a"))["return"], "below");

    let jid = a.json("call --metadata test.echo own")["local"]["jid"].as_str().unwrap().to_owned();
    assert_eq!(watcher.wait_for(&format!("salt/job/{jid}/ret/a"))["fun_args"], json!(["own"]));
    for relay in [top, syndic] {
        relay.wait_for_returns(&jid, json!({"a": "own"}));
    }
}

#[test]
fn a_listener_that_does_not_read_holds_up_nobody() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let (mut asleep, awake) = (Watcher::at(top), Watcher::at(top));
    asleep.0.signal(nix::sys::signal::Signal::SIGSTOP);
    let text = "x".repeat(100_000);
    for _ in 0..20 {
        a.brine(&format!("call --no-return-event event.send app/large text={text}")).succeeds();
    }
    top.exec("a event.send app/last");
    awake.wait_for("app/last");
    assert_eq!(awake.seen("app/large").len(), 20);
    asleep.0.signal(nix::sys::signal::Signal::SIGCONT);
    asleep.wait_for("app/last");
}
