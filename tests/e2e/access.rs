//! `publisher_acl`, the wheel and the audit log.

use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::unistd::User;
use serde_json::{Value, json};

use crate::events::Watcher;
use crate::fleet::{Fleet, Node, Ran, Region, Running, binary, names, program, wait_for};

const ACL: &str = r"
publisher_acl:
  nobody:
    - test.ping
    - 'web*':
      - network.*
      - test.echo: {args: ['ok-\d+']}
    - 'G@role:db': [test.arg]
    - '@runner': [manage.up]
  daemon%: ['.*']
  bin: ['.*']
publisher_acl_blacklist:
  users: [bin]
  modules: [cmd]
";

const REFUSED: &str = "Authorization error occurred";

fn spawn_as(user: &str, relay: &Node, line: &str) -> Running {
    // The build folder may be closed to other users.
    if !relay.path("brine").exists() {
        Running::start(program(Path::new("cp")).arg(binary()).arg(relay.path("brine"))).finish().succeeds();
    }
    let (user, mut command) = (User::from_name(user).unwrap().unwrap(), program(&relay.path("brine")));
    command.uid(user.uid.as_raw()).gid(user.gid.as_raw()).env("SUDO_USER", "root").current_dir("/");
    Running::start(command.args(shlex::split(line).unwrap()).arg("-c").arg(relay.dir()))
}

pub fn run_as(user: &str, relay: &Node, line: &str) -> Ran {
    spawn_as(user, relay, line).finish()
}

fn guarded() -> Region<2> {
    let region = Region::start(["db1", "web1"]);
    region.top.write("master.d/acl.conf", ACL);
    region.top.reload();
    region
}

pub fn audited(relay: &Node, action: &str) -> Vec<Value> {
    let log = fs_err::read_to_string(relay.path("var/log/brine/audit.log")).unwrap();
    log.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|it| it["action"] == action)
        .collect()
}

#[test]
fn a_user_runs_what_the_rules_permit_on_every_minion_that_the_target_means() {
    let Region { top, minions: _minions, .. } = &guarded();
    top.exec("db1 grains.setval role db");
    for line in [
        "exec '*' test.ping",
        "exec -E 'w.b' network.is_loopback 127.0.0.1",
        "exec -C 'not db1' test.echo ok-1",
        "exec db1 test.arg",
        "run manage.up",
    ] {
        run_as("nobody", top, line).succeeds();
    }
    let refused = [
        "exec '*' network.is_loopback 127.0.0.1",
        "exec -b 1 -C 'web* or db1' test.echo ok-1",
        "exec web1 test.echo 'ok-1; more'",
        "exec web1 test.echo text=ok-1",
        "exec web1 test.ping,test.version ,",
        "exec web1 test.arg",
        "exec none test.echo ok-1",
        "exec -I 'secret:a*' test.ping",
        "run manage.down",
        "run --async event.send app/x",
        "key -L",
        "key -yd web1",
        "tree",
    ];
    for line in refused {
        run_as("nobody", top, line).exits(1).says(REFUSED);
    }
    assert_eq!(audited(top, "refused").len(), refused.len());
    assert_eq!(audited(top, "job").iter().filter(|it| it["user"] == "nobody").count(), 5);

    run_as("daemon", top, "exec web1 test.version").succeeds();
    for (user, line) in [
        ("daemon", "exec web1 cmd.run true"),
        ("root", "exec web1 cmd.run true"),
        ("bin", "exec web1 test.ping"),
        ("sys", "exec web1 test.ping"),
    ] {
        run_as(user, top, line).exits(1).says(REFUSED);
    }
    for bad in
        ["{fred: ['*']}", "{fred: [{'web* and': [test.ping]}]}", "{fred: [{'*': [{cmd.run: {arg: [x]}}]}]}"]
    {
        top.write("master.d/acl.conf", &format!("publisher_acl: {bad}"));
        top.brine("check").exits(1).says("in `publisher_acl`: for fred");
    }
}

#[test]
fn a_user_sees_only_their_own_jobs_and_events() {
    let Region { top, minions: _minions, .. } = &guarded();
    let listener = spawn_as("nobody", top, "run state.event");
    let issue = || {
        run_as("nobody", top, "exec --async web1 test.echo ok-1")
            .succeeds()
            .stdout
            .split(": ")
            .nth(1)
            .unwrap()
            .trim()
            .to_owned()
    };
    let own = wait_for("the listener", || {
        Some(issue()).filter(|_| listener.stdout().contains("ok-1")).ok_or_else(|| listener.stderr())
    });
    let roots = top.issue("web1 event.send app/x word=secret");
    top.wait_for_returns(&roots, json!({"web1": true}));

    for runner in ["lookup_jid", "print_job", "status", "cancel", "retry", "wait"] {
        run_as("nobody", top, &format!("run jobs.{runner} {roots}")).exits(1).says(REFUSED);
    }
    run_as("nobody", top, &format!("run jobs.wait {own}")).succeeds().prints("ok-1");
    let listed = names(&run_as("nobody", top, "run jobs.list_jobs --out=json").json());
    assert!(listed.contains(&own) && !listed.contains(&roots));
    let last = format!("salt/job/{}/ret/web1", issue());
    wait_for("the last event", || {
        listener.stdout().contains(&last).then_some(()).ok_or_else(|| listener.stderr())
    });
    assert!(!listener.stdout().contains("secret"));
    assert!(!fs_err::read_to_string(top.path("var/log/brine/audit.log")).unwrap().contains("secret"));
}

#[test]
fn a_reactor_decides_on_minions_keys_and_never_admits_a_relay() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let top = fleet.relay("top");
    top.write(
        "keys.sls",
        "{% if data.act == 'pend' %}\nkey: {wheel.key.{{ 'reject' if data.id == 'db1' else 'accept' }}: [match: {{ data.id }}]}\n{% endif %}",
    );
    top.set("reactor", json!([{"salt/auth": top.path("keys.sls")}])).start();
    let watcher = Watcher::at(&top);
    let _nodes =
        [fleet.minion("web1", "top"), fleet.minion("db1", "top"), fleet.relay("eu-1")].map(Node::started);
    for expected in
        [json!({"minions": ["web1"]}), json!({"minions_rejected": ["db1"]}), json!({"minions_pre": ["eu-1"]})]
    {
        let is_there = || watcher.seen("salt/wheel/").iter().any(|event| event["return"] == expected);
        wait_for("the wheel's return", || is_there().then_some(()).ok_or_else(|| expected.to_string()));
    }
    top.wait_for_minions(&["web1"]);
    let mut decisions: Vec<_> = audited(&top, "key")
        .iter()
        .map(|it| format!("{} {} {}", it["user"], it["decision"], it["id"]))
        .collect();
    decisions.sort();
    assert_eq!(decisions, [r#""Reactor" "accept" "web1""#, r#""Reactor" "reject" "db1""#]);
}
