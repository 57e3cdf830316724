//! Files from git on their way down the tree, and what a run sees when the repository changes.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::{Repository, with_gitfs};
use crate::fleet::{Fleet, Node, RELEASES, wait_until};

/// Stops until it is released. Only then does it read two files, of which one is in an environment new to it.
const HELD: &str = "
hold:
  cmd.run:
    - name: touch held; while test -e held; do sleep 0.05; done
    - cwd: {{ opts.root_dir }}
{% for name, source in [('first', 'text'), ('second', 'other?saltenv=live')] %}
{{ opts.root_dir }}/{{ name }}:
  file.managed:
    - source: salt://{{ source }}
    - template: jinja
{% endfor %}
";

fn written(minion: &Node) -> [String; 2] {
    ["first", "second"].map(|name| fs_err::read_to_string(minion.path(name)).unwrap())
}

fn text_of(top: &Node, url: &str) -> Value {
    top.brine(&format!("exec --out=json --static a cp.get_file_str {url}")).json()["a"].take()
}

#[test]
fn a_run_keeps_to_its_commits_through_a_force_push() {
    let fleet = Fleet::with_default_ports().site("global", None, &["top"]);
    let fleet = fleet.site("eu", Some("global"), &["eu-1"]).serving_stock("eu");
    let states = Repository::new(&fleet, "states", &[("held.sls", HELD), ("text", "1"), ("other", "1b")]);
    let site = Repository::new(&fleet, "site", &[("own", "site 1")]);
    site.git("branch local");
    let remotes = json!([{states.url(): [{"saltenv": [{"live": [{"ref": "master"}]}]}]}]);
    let top = with_gitfs(fleet.relay("top"), remotes).started();
    let syndic = with_gitfs(fleet.relay("eu-1"), json!([site.url()])).started();
    top.accept(&["eu-1"]);
    let native = fleet.minion("a", "eu-1").started();
    let stock = fleet.stock_minion("s", RELEASES[2], "eu-1").started();
    top.accept(&["a", "s"]);
    wait_until("both to answer", || {
        top.brine("exec -t 5 -L a,s test.ping").stdout.matches("True").count() == 2
    });

    let (minions, mut run) = ([&native, &stock.node], top.spawn("exec -t 120 -L a,s state.apply held"));
    minions.iter().for_each(|minion| wait_until("the run to begin", || minion.path("held").exists()));
    states.commit("--amend", &[("text", "2"), ("other", "2b")]);
    site.commit("--amend", &[("own", "site 2"), ("other", "the site's")]);
    for relay in [&top, &syndic] {
        assert_eq!(relay.json("run fileserver.update"), true);
    }
    assert_eq!(syndic.json("run fileserver.file_list saltenv=live"), json!(["held.sls", "other", "text"]));
    // Other jobs go on meanwhile, and this one asks for pillar.
    top.exec("-t 120 -L a,s pillar.items");
    minions.iter().for_each(|minion| fs_err::remove_file(minion.path("held")).unwrap());
    run.finish().succeeds();
    for minion in minions {
        assert_eq!(written(minion), ["1", "1b"], "{}", minion.dir().display());
    }

    assert_eq!(top.exec("-t 120 -L a,s cp.get_file_str salt://text"), json!({"a": "2", "s": "2"}));
    assert_eq!([text_of(&top, "salt://own"), text_of(&top, "salt://other")], ["site 2", "the site's"]);

    // What a remote that was never fetched holds would be left out of a highstate.
    states.commit("", &[("top.sls", "base: {'*': [nothing]}"), ("nothing.sls", "nothing: test.nop")]);
    top.set("gitfs_remotes", json!([states.url(), fleet.path("missing")])).reload();
    top.brine("run fileserver.update").exits(1);
    top.brine("exec -t 120 s state.highstate").exits(1);
    top.brine("exec -t 120 s state.apply nothing").succeeds();

    top.stop();
    assert_eq!(syndic.exec("a cp.get_file_str salt://own?saltenv=local")["a"], "site 1");
}

#[test]
fn a_master_follows_its_remotes_and_serves_nothing_outside_them() {
    let fleet = Fleet::new();
    let files = [
        ("text", "git"),
        ("_modules/own.py", "def hello(): return 'from git'\n"),
        ("orch.sls", "step:\n  test.succeed_with_changes\n"),
        ("react.sls", "r:\n  local.file.touch:\n    - tgt: a\n    - arg: [{{ data.path }}]\n"),
    ];
    let states = Repository::new(&fleet, "states", &files);
    fs_err::write(fleet.path("private"), "private").unwrap();
    for (name, target) in
        [("absolute", fleet.path("private")), ("up", "../private".into()), ("loop", "loop".into())]
    {
        symlink(target, states.0.join(name)).unwrap();
    }
    states.commit("", &[]);
    states.git("branch old");
    let pillar = Repository::new(
        &fleet,
        "pillar",
        &[("top.sls", "{base: {'*': [a]}, dev: {'*': [b]}}"), ("a.sls", "key: 1")],
    );
    let top = with_gitfs(fleet.relay("top"), json!([{states.url(): [{"name": "main"}]}]))
        .with("ext_pillar", json!([{"git": [format!("master {}", pillar.url())]}]))
        .with("reactor", json!([{"touch": ["salt://react.sls"]}]));
    // Neither of these may apply.
    top.write(".gitconfig", "[url \"/nowhere/\"]\n  insteadOf = file://\n");
    top.write("srv/salt/text", "roots");
    top.start();
    let minion = fleet.minion("a", "top").started();
    top.admit(&["a"]);

    assert_eq!(text_of(&top, "salt://text"), "roots");
    assert_eq!(text_of(&top, "salt://text?saltenv=old"), "git");
    assert_eq!(top.json("run fileserver.file_list backend=roots"), json!(["text"]));
    assert_eq!(
        top.json("run fileserver.file_list backend=git"),
        json!(["_modules/own.py", "orch.sls", "react.sls", "text"])
    );
    assert_eq!(top.json("run fileserver.dir_list backend=gitfs"), json!(["_modules"]));
    assert_eq!(top.json("run fileserver.symlink_list")["up"], "../private");
    for path in ["absolute", "up", "loop", "../private"] {
        assert_ne!(text_of(&top, &format!("salt://{path}")), "private");
    }
    top.exec("a saltutil.sync_modules");
    assert_eq!(top.exec("a own.hello")["a"], "from git");
    top.brine("run state.orchestrate orch").succeeds().prints("changed=1");
    top.brine(&format!("run event.send touch '{}'", json!({"path": minion.path("touched")}))).succeeds();
    wait_until("the reaction", || minion.path("touched").exists());

    assert_eq!(top.json("run fileserver.envs backend=gitfs"), json!(["base", "old"]));
    states.git("branch -m old old/renamed");
    top.brine("run fileserver.update backend=roots").succeeds();
    assert_eq!(top.json("run fileserver.envs"), json!(["base", "old"]));
    top.brine("run fileserver.update remotes=other").exits(2).says("`other`");
    top.brine("run fileserver.update backend=gitfs remotes=main").succeeds();
    assert_eq!(top.json("run fileserver.envs"), json!(["base", "old/renamed"]));

    let (key, id) =
        (|| top.exec("a pillar.get key unmask=True")["a"].take(), format!("master {}", pillar.url()));
    pillar.commit("--amend", &[("a.sls", "key: 2")]);
    assert_eq!(key(), 1);
    assert_eq!(top.json("run git_pillar.update branch=master"), json!({&id: true}));
    assert_eq!((key(), top.json("run git_pillar.update")), (json!(2), json!({&id: null})));
    top.brine("run git_pillar.update branch=dev").exits(1).says("not found");

    top.set("gitfs_update_interval", 0.2).set("git_pillar_update_interval", 0.2).reload();
    for round in [3, 4] {
        let text = round.to_string();
        states.commit("", &[("new", &text)]);
        pillar.commit("", &[("a.sls", &format!("key: {round}"))]);
        wait_until("the next fetch", || text_of(&top, "salt://new") == text && key() == round);
    }
}
