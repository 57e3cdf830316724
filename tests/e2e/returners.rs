//! The built-in returners, against real servers. `recorded.json` is from `tests/record/returners.py`.

mod databases;
mod queue;
mod receiver;
mod webhook;

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde_json::{Value, json};

use crate::events::Watcher;
use crate::fleet::{Fleet, Node, wait_for, wait_until};

/// The arguments of the recorded job.
const RECORDED_JOB: &str = r#"web1 test.echo 'é "x"'"#;

fn recorded(name: &str, jid: &str) -> Value {
    let text = include_str!("returners/recorded.json").replace("JID", jid);
    serde_json::from_str::<Value>(&text).unwrap()[name].take()
}

/// Gives the id of a job that must succeed.
fn run(top: &Node, arguments: &str) -> String {
    top.brine(&format!("exec --show-jid {arguments}")).succeeds().jid()
}

fn start(top: &Node, minion: &Node) {
    top.start();
    minion.start();
    top.admit(&[&minion.id]);
}

/// Waits until a node's file has that many lines of JSON.
#[track_caller]
fn lines(node: &Node, name: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} lines in {name}"), || {
        let text = fs_err::read_to_string(node.path(name)).unwrap_or_default();
        let lines: Vec<_> = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        if lines.len() == count { Ok(lines) } else { Err(text) }
    })
}

fn wait_for_empty_queue(minion: &Node) {
    wait_until("an empty queue", || {
        fs_err::read_dir(minion.cache_dir().join("returners")).unwrap().count() == 0
    });
}

fn syslog_of(node: &Node) -> impl Fn() -> String + use<> {
    node.set("syslog.socket", json!(node.path("log")));
    let socket = UnixDatagram::bind(node.path("log")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    move || {
        let mut bytes = vec![0; 1 << 16];
        let length = socket.recv(&mut bytes).unwrap();
        let mut message = String::from_utf8_lossy(&bytes[..length]).into_owned();
        let time = message.find('>').unwrap() + 1;
        message.replace_range(time..time + "Jan  2 03:04:05".len(), "TIME");
        message
    }
}

#[test]
fn files_and_syslog_get_salts_lines_by_flag_schedule_and_config() {
    let fleet = Fleet::new();
    let (top, web1) = (fleet.relay("top"), fleet.minion("web1", "top"));
    let next_message = syslog_of(&web1);
    web1.set("syslog", json!({"level": "LOG_NOTICE", "facility": "LOG_LOCAL3"}));
    web1.set("grains", json!({"rawfile_json.filename": web1.path("returns")}));
    top.write("srv/pillar/top.sls", "base: {'*': [returners]}");
    top.write(
        "srv/pillar/returners.sls",
        &json!({"other.rawfile_json.filename": web1.path("other")}).to_string(),
    );
    top.set("pillar_roots", json!({"base": [top.path("srv/pillar")]}));
    top.set("file_roots", json!({"base": [top.path("srv/salt")]}));
    top.set("event_return", "rawfile_json").set("event_return_whitelist", "app/*");
    let own = json!({"filename": top.path("runs")});
    let job = json!({"function": "manage.down", "days": 1, "returner": "rawfile_json", "return_kwargs": own});
    top.set("schedule", json!({ "down": job }));
    start(&top, &web1);
    let watcher = Watcher::at(&top);
    assert!(!web1.cache_dir().join("returners").exists());

    let jid = run(&top, &format!("{RECORDED_JOB} --return syslog,rawfile_json"));
    assert_eq!(next_message(), recorded("syslog", &jid));
    lines(&web1, "returns", 1);
    assert_eq!(fs_err::read_to_string(web1.path("returns")).unwrap(), recorded("rawfile_json", &jid));
    top.brine("run event.send app/one").succeeds();
    let event = &lines(&top, "var/log/salt/events", 1)[0];
    assert_eq!(json!(event.as_object().unwrap().keys().collect::<Vec<_>>()), recorded("event keys", ""));
    assert_eq!(lines(&top, "runs", 1)[0]["schedule"], "down");

    run(&top, "web1 test.arg a=1 --return rawfile_json --return_config other");
    let line = &lines(&web1, "other", 1)[0];
    assert_eq!(
        (&line["ret_config"], &line["fun_args"]),
        (&json!("other"), &json!([{"a": 1, "__kwarg__": true}]))
    );
    run(&top, "web1 test.true --return syslog_return --return-kwargs '{tag: mine, options: [LOG_PID]}'");
    let message = next_message();
    assert!(message.starts_with(&format!("<157>TIME mine[{}]: {{", web1.pid())), "{message}");
    assert!(!message.contains("LOG_PID"), "{message}");
    run(&top, "web1 cmd.run 'seq 500000' --out=quiet --return syslog");
    assert!(next_message().contains(r#""return": "VALUE_TRIMMED""#));
    top.brine("exec web1 test.true --return syslog --return-kwargs secret").exits(2).says("must be a dict");

    let jid = run(&top, "web1 test.true --return nowhere");
    let event = watcher.wait_for("salt/minion/web1/returner/dropped");
    assert_eq!((&event["returner"], &event["jid"]), (&json!("nowhere"), &json!(jid)));
    web1.wait_for_log("the returner nowhere failed");

    web1.set("schedule_returner", "rawfile_json").reload();
    top.exec("web1 schedule.add tick function=test.false days=1 returner=syslog return_config=other");
    assert!(next_message().contains(r#""schedule": "tick""#));
    assert_eq!(lines(&web1, "other", 2)[1]["return"], false);
    top.exec("web1 schedule.delete tick");
    web1.set("return", json!(["rawfile_json"])).reload();
    top.exec("web1 test.ping");
    assert_eq!(lines(&web1, "returns", 2)[1]["fun"], "test.ping");
    web1.brine("call test.echo called").succeeds();
    assert!(fs_err::read_to_string(web1.path("returns")).unwrap().contains("called"));
    web1.set("schedule_returner", "syslog").reload();
    top.exec("web1 schedule.add tock function=test.false days=1");
    assert!(next_message().contains(r#""schedule": "tock""#));
    top.exec("web1 schedule.delete tock");
    wait_for_empty_queue(&web1);
    assert!(!fs_err::read_to_string(web1.path("returns")).unwrap().contains(r#""schedule": "tock""#));

    // The user's own wins, and the job's return does not wait for it.
    let (gate, noted) = (web1.path("gate"), web1.path("noted"));
    let source = format!(
        "import os, time\ndef returner(ret):\n    while not os.path.exists({gate:?}): time.sleep(0.02)\n    \
         print(ret['ret_kwargs']['n'], file=open({noted:?}, 'w'))\n"
    );
    top.write("srv/salt/_returners/syslog.py", &source);
    top.exec("web1 saltutil.sync_returners");
    run(&top, "web1 test.true --return syslog --return-kwargs '{n: 7}'");
    web1.begin_stop();
    web1.write("gate", "");
    web1.finish().succeeds();
    assert_eq!(lines(&web1, "noted", 1), [7]);
}

#[test]
fn call_without_a_node_warns_and_keeps_its_exit_code() {
    let web1 = Fleet::new().minion("web1", "top");
    let next_message = syslog_of(&web1);
    web1.brine("call --local test.echo hello --return rawfile_json,syslog").succeeds();
    assert_eq!(lines(&web1, "var/log/salt/events", 1)[0]["return"], "hello");
    assert!(next_message().starts_with("<14>TIME salt-call: {"));

    web1.set("rawfile_json.filename", json!(web1.path("missing/file"))).set("syslog.level", "loud");
    web1.set("redis", json!({"host": "127.0.0.1", "cluster_mode": true}))
        .set("webhook.url", "ftp://x/secret");
    let ran = web1.brine("call --local test.echo hello --return rawfile_json,syslog,redis,webhook,nowhere");
    let ran = ran.succeeds().prints("hello").says("missing/file").says("LOG_INFO").says("cluster_mode");
    let ran = ran.says("`webhook.url` is no").says("nowhere");
    assert!(!ran.stderr.contains("secret"), "{ran}");
    web1.brine("call --local --retcode-passthrough cmd.run 'exit 3' --return syslog")
        .exits(3)
        .says("syslog.level");
}

#[test]
fn only_one_who_may_run_anything_may_redirect_a_returner() {
    let fleet = Fleet::new();
    let (top, web1) = (fleet.relay("top"), fleet.minion("web1", "top"));
    let users =
        json!({"admin": [".*"], "fred": ["test.*", "schedule.add", "cmd.run"], "web": [{"web*": [".*"]}]});
    top.set("external_auth", json!({ "sharedsecret": users })).set("sharedsecret", "secret");
    top.set("netapi_enable_clients", json!(["local"])).set("peer", json!({".*": [".*"]}));
    let http = fleet.serve_http(&top, json!({}));
    start(&top, &web1);
    let own = json!({"filename": web1.path("chosen")});
    let post = |user: &str, more: Value| {
        let mut low = json!({"client": "local", "tgt": "web1", "fun": "test.arg", "ret": "rawfile_json"});
        low.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        http.logged_in("sharedsecret", user, "secret").post("/", &low)
    };
    post("fred", json!({ "ret_kwargs": own })).has_status(401);
    post("web", json!({ "ret_kwargs": own })).has_status(401);
    post("fred", json!({"fun": "schedule.add", "arg": ["a"], "kwarg": {"return_kwargs": own}}))
        .has_status(401);
    let hidden = json!({"__pub_ret": "rawfile_json", "__pub_ret_fields": {"ret_kwargs": own}});
    post("fred", json!({"kwarg": hidden, "ret_config": "other"})).ok();
    assert_eq!(lines(&web1, "var/log/salt/events", 1)[0]["user"], "fred");
    let mut keywords = hidden;
    keywords["__kwarg__"] = true.into();
    assert_eq!(
        web1.json(&format!("call publish.publish web1 test.arg 'arg=[{keywords}]'")),
        json!({"local": {}})
    );

    post("admin", json!({ "ret_kwargs": own })).ok();
    assert_eq!(lines(&web1, "chosen", 1)[0]["user"], "admin");
}
