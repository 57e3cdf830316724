//! The mine across the tree, and what minions may ask of each other.

use brine_proto::record;
use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Region, names, wait_until};

#[track_caller]
fn call(minion: &Node, line: &str) -> Value {
    minion.json(&format!("call {line}"))["local"].take()
}

#[track_caller]
fn send(minion: &Node, name: &str, value: &str) {
    assert_eq!(call(minion, &format!("mine.send {name} mine_function=test.echo {value}")), true);
}

#[test]
fn minions_read_each_other_across_sites() {
    let Region { top, syndic, minions: [a, b], fleet } = &Region::start(["a", "b"]);
    let configured = json!({"test.ping": [], "word": [{"mine_function": "test.echo"}, "far"], "no.such": {}});
    let far = &fleet.minion("far", "top").with("mine_functions", configured).started();
    top.admit(&["far"]);
    top.write("srv/pillar/top.sls", "base: {a: [own]}");
    top.write(
        "srv/pillar/own.sls",
        "role: web\nmine_functions: {word: {mine_function: test.echo, text: near}}",
    );
    assert_eq!(top.json("run mine.update '*'"), json!({"a": true, "b": null, "far": true}));
    assert_eq!(names(&call(far, "mine.valid")), ["test.ping", "word"]);

    let words = json!({"a": "near", "far": "far"});
    assert_eq!(
        [call(b, "mine.get '*' word"), call(far, "mine.get '*' word")],
        [words.clone(), words.clone()]
    );
    assert_eq!(syndic.json("run mine.get '*' word"), words);
    assert_eq!(call(a, "mine.get '*' word exclude_minion=True"), json!({"far": "far"}));
    assert_eq!(
        call(a, "mine.get id:far word,test.ping grain"),
        json!({"word": {"far": "far"}, "test.ping": {"far": true}})
    );
    assert_eq!(call(b, "mine.get role:web word pillar"), json!({"a": "near"}));
    b.brine("call mine.get 'I@role:w*' word compound").exits(1).prints("only exactly");

    send(far, "secret", "s allow_tgt=b");
    assert_eq!(
        [call(a, "mine.get far secret"), call(b, "mine.get far secret")],
        [json!({}), json!({"far": "s"})]
    );
    send(far, "relayed", "s allow_tgt=eu-1");
    for relay in [top, syndic] {
        assert_eq!(relay.json("run mine.get far secret,relayed"), json!({}));
    }
    call(far, "mine.delete relayed");
    top.write("srv/pillar/top.sls", "base: {'a or b': [seen]}");
    let seen = "secret: {{ salt['mine.get']('*', 'secret') | json }}
words: {{ salt['saltutil.runner']('mine.get', tgt='*', fun='word') | json }}";
    top.write("srv/pillar/seen.sls", seen);
    assert_eq!(call(a, "pillar.items unmask=True"), json!({"secret": {}, "words": words}));
    assert_eq!(call(b, "pillar.get secret unmask=True"), json!({"far": "s"}));

    top.set("mine_get", json!({"b$": ["test"]})).reload();
    assert_eq!(call(b, "mine.get far word,test.ping"), json!({"test.ping": {"far": true}}));
    assert_eq!(call(a, "mine.get far test.ping"), json!({}));

    call(far, "mine.delete secret");
    assert_eq!(top.json("run cache.mine far"), json!({"far": {"test.ping": true, "word": "far"}}));
    call(far, "mine.flush");
    top.kill();
    top.start();
    assert_eq!(top.json("run mine.get '*' word"), json!({"a": "near"}));

    top.brine("key -y -d a").succeeds();
    assert_eq!(top.json("run mine.get '*' word"), json!({}));
    wait_until("its file to go", || fs_err::read_dir(syndic.cache_dir().join("mine")).unwrap().count() == 0);
}

#[test]
fn a_minion_renews_its_entries_at_its_start_and_by_the_clock() {
    let Region { top, fleet, .. } = &Region::start([]);
    top.write("word", "old");
    let functions =
        json!({"file.read": [top.path("word")], "test.ping": {"allow_tgt": ["not", "a", "glob"]}});
    let _far =
        fleet.minion("far", "top").with("mine_functions", functions).with("mine_interval", 0.02).started();
    top.admit(&["far"]);
    top.wait_for_json("run mine.get far file.read", &json!({"far": "old"}));
    top.write("word", "new");
    top.wait_for_json("run mine.get far file.read", &json!({"far": "new"}));
    assert_eq!(names(&top.json("run cache.mine far")["far"]), ["file.read"]);
}

#[test]
fn a_minion_has_a_bounded_share_and_a_masterless_one_keeps_its_own() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    a.write("large", &"x".repeat(600 << 10));
    let large = |name| {
        a.brine(&format!("call mine.send {name} mine_function=file.read {}", a.path("large").display()))
    };
    large("first").succeeds();
    large("second").exits(1).prints("the limit is 1048576");
    assert_eq!(names(&top.json("run cache.mine a")["a"]), ["first"]);

    call(a, "--local mine.send test.ping");
    assert_eq!(call(a, "--local mine.get a test.ping"), json!({"a": true}));
    assert_eq!(call(a, "--local mine.get b test.ping"), json!({}));
    assert_eq!(call(a, "mine.get a test.ping"), json!({}));
}

#[test]
fn a_cut_off_site_reads_its_own_news_and_the_last_of_the_rest() {
    let Region { top, syndic, minions: [a, b], fleet } =
        &Region::start_in(Fleet::networked().impatient(), ["a", "b"]);
    let far = &fleet.minion("far", "top").started();
    top.admit(&["far"]);
    send(far, "word", "old");
    send(far, "secret", "s allow_tgt=b");
    wait_until("the mirror", || {
        call(a, "mine.get far word");
        let kept = fs_err::read_dir(syndic.cache_dir().join("last/mine")).into_iter().flatten().flatten();
        let mut kept =
            kept.filter_map(|it| record::decode::<brine_value::Value>(&fs_err::read(it.path()).ok()?).ok());
        kept.any(|it| it.to_string().contains("secret"))
    });

    fleet.network().cut(&["top"], &["eu-1"]);
    send(far, "word", "new");
    send(a, "word", "cut");
    syndic.kill();
    syndic.start();
    syndic.wait_for_minions(&["a", "b"]);
    assert_eq!(call(b, "mine.get kernel:Linux word grain"), json!({"a": "cut", "far": "old"}));
    assert_eq!(
        [call(a, "mine.get far secret"), call(b, "mine.get far secret")],
        [json!({}), json!({"far": "s"})]
    );

    fleet.network().heal();
    top.wait_for_json("run mine.get '*' word", &json!({"a": "cut", "far": "new"}));
}

#[test]
fn peers_may_ask_only_what_the_master_allows() {
    let Region { top, minions: [a, b, ca], .. } = &Region::start(["a", "b", "ca"]);
    assert_eq!(
        [call(a, "publish.publish b test.ping"), call(a, "publish.runner test.arg")],
        [json!({}), json!({})]
    );

    let peer = json!({"a": ["test.e.*", {"b": ["test.ping"]}, "publish.*"], "b": ["", {"": [".*"]}], "c": [".*", "("], "": [".*"]});
    top.set("peer", peer).set("peer_run", json!({"a": ["test.arg"]})).reload();
    assert_eq!(call(a, "publish.publish 'b*' test.ping timeout=30"), json!({"b": true}));
    assert_eq!(call(a, "publish.full_data ca test.echo hello timeout=30")["ca"]["ret"], "hello");
    assert_eq!(call(a, "publish.runner test.arg arg='[1]'"), json!({"args": [1], "kwargs": {}}));
    for (minion, line) in [
        (a, "publish '*' test.ping"),
        (a, "publish b cmd.run true"),
        (a, "publish b publish.runner test.arg"),
        (a, "publish b test.ping arg='[{__kwarg__: true, __pub_ret: local}]'"),
        (a, "runner jobs.list_jobs"),
        (b, "publish a test.echo hello"),
        (b, "runner test.arg"),
        (ca, "publish b test.echo hello"),
    ] {
        assert_eq!(call(minion, &format!("publish.{line}")), json!({}), "{line}");
    }
}
