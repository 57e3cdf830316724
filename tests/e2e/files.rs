//! Files and pillar on their way down the tree, and what a site has of them when it is cut off.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Ran, Region, names, wait_for, wait_until};

/// Gives the master a tree that writes each minion's secret into its `motd`.
pub fn plant_tree(top: &Node) {
    top.write("srv/salt/top.sls", "base:\n  '*': [motd]\n");
    top.write(
        "srv/salt/motd/init.sls",
        "{{ opts.root_dir }}/motd:\n  file.managed:\n    - source: salt://motd/text\n    - template: jinja\n",
    );
    top.write("srv/salt/motd/text", "Hello {{ pillar.secret }}\n");
    top.write("srv/pillar/top.sls", "base:\n  '*': [own]\n");
    top.write("srv/pillar/own.sls", "secret: for-{{ grains.id }}\n");
}

pub fn motd(minion: &Node) -> String {
    fs_err::read_to_string(minion.path("motd")).unwrap()
}

fn text_of(origin: &Node, id: &str, url: &str) -> Value {
    origin.exec(&format!("{id} cp.get_file_str {url}"))[id].take()
}

/// A master with [`plant_tree`], which the syndic finds at its start.
fn planted<const N: usize>(fleet: Fleet, minions: [&str; N]) -> Region<N> {
    let region = Region::start_in(fleet, minions);
    plant_tree(&region.top);
    region.syndic.brine("run fileserver.update").succeeds();
    region
}

#[test]
fn an_edit_at_the_master_shows_in_the_next_run() {
    let Region { top, minions: [a, b], .. } = &planted(Fleet::new(), ["a", "b"]);
    top.brine("exec '*' state.apply").succeeds().prints("Succeeded: 1 (changed=1)");
    assert_eq!([motd(a), motd(b)], ["Hello for-a\n", "Hello for-b\n"]);
    top.brine("exec a state.apply").succeeds().prints("Succeeded: 1\n");

    // Of the same length, and within the same second.
    for greeting in ["Howdy", "Salut", "Hallo"] {
        top.write("srv/salt/motd/text", &format!("{greeting} {{{{ pillar.secret }}}}\n"));
        top.write("srv/pillar/own.sls", &format!("secret: {greeting}\n"));
        top.exec("a state.apply");
        assert_eq!(motd(a), format!("{greeting} {greeting}\n"));
    }
    b.brine("call state.apply").succeeds();
    assert_eq!(motd(b), "Hallo Hallo\n");
}

#[test]
fn environments_and_roots_are_searched_in_order() {
    let Region { top, syndic, minions: _minions, .. } = &Region::start(["a"]);
    let roots = json!({"base": [top.path("first"), top.path("second")], "prod": [top.path("prod")]});
    for (path, text) in [("first/x", "1"), ("second/x", "2"), ("second/y", "3"), ("prod/x", "4")] {
        top.write(path, text);
    }
    top.set("file_roots", roots).reload();
    let texts = ["x", "y", "x?saltenv=prod"].map(|path| text_of(top, "a", &format!("salt://{path}")));
    assert_eq!(texts, ["1", "3", "4"]);
    for relay in [top, syndic] {
        assert_eq!(relay.json("run fileserver.envs"), json!(["base", "prod"]));
        assert_eq!(relay.json("run fileserver.file_list"), json!(["x", "y"]));
    }
    top.brine("run fileserver.envs backend=hgfs").exits(2).says("only `roots` and `gitfs`");
}

#[test]
fn a_url_cannot_leave_its_roots_nor_reach_pillar() {
    let Region { top, minions: _minions, .. } = &planted(Fleet::new(), ["a"]);
    top.write("srv/private", "private");
    symlink(top.path("srv/salt"), top.path("srv/salt/loop")).unwrap();
    let absolute = format!("salt://{}", top.path("srv/private").display());
    for url in
        ["salt://../private", "salt://motd/../../pillar/own.sls", "salt://private?saltenv=..", &absolute]
    {
        let ran = top.brine(&format!("exec a cp.get_file_str '{url}'"));
        assert!(!ran.stdout.contains("    private") && !ran.stdout.contains("secret"), "{ran}");
    }
    assert_eq!(text_of(top, "a", "salt://motd/text"), "Hello {{ pillar.secret }}\n");
}

#[test]
fn pillar_targets_and_a_failed_render_stops_everything() {
    let Region { top, syndic, minions: [a, _b], .. } = &planted(Fleet::new(), ["a", "b"]);
    for relay in [top, syndic] {
        assert_eq!(names(&relay.exec("-I secret:for-a test.ping")), ["a"]);
        assert_eq!(names(&relay.exec("-C 'not J@secret:for-a$' test.ping")), ["b"]);
    }
    top.write("srv/pillar/own.sls", "secret: {{ nowhere }}\n");
    top.brine("exec a state.apply").exits(1).prints("own");
    assert!(!a.path("motd").exists());
    top.brine("exec -C 'not I@secret:for-a' test.ping").exits(1).says("fails to render");
}

fn cut_off(fleet: &Fleet) {
    fleet.network().cut(&["top"], &["eu-1"]);
}

fn apply_from_cache(syndic: &Node, id: &str) -> Ran {
    syndic.brine(&format!("exec {id} state.apply")).succeeds().prints("ran from the cache").prints("old")
}

#[test]
fn a_cut_off_site_runs_from_its_cache_and_says_so() {
    // The link outlasts the test, so it is the silence that sends the syndic to its cache.
    let Region { top, syndic, minions: [a, b], fleet } = &planted(Fleet::networked().patient(), ["a", "b"]);
    top.exec("a state.apply");
    top.exec("b saltutil.refresh_pillar");

    cut_off(fleet);
    top.write("srv/salt/motd/text", "Changed\n");
    apply_from_cache(syndic, "b");
    assert_eq!(motd(b), "Hello for-b\n");

    fleet.network().heal();
    wait_for("the edit to arrive", || {
        let ran = syndic.brine("exec a state.apply");
        if motd(a) == "Changed\n" && !ran.stdout.contains("cache") { Ok(()) } else { Err(ran.to_string()) }
    });
}

#[test]
fn a_file_that_is_not_cached_never_reads_as_absent() {
    let Region { syndic, minions: _minions, fleet, .. } = &planted(Fleet::networked().impatient(), ["a"]);
    cut_off(fleet);
    syndic.brine("exec a cp.get_file_str salt://motd/text").exits(1).prints("has no copy");
    assert_eq!(text_of(syndic, "a", "salt://missing"), false);
}

#[test]
fn a_mirror_and_the_last_pillar_outlast_a_restart_in_a_partition() {
    let fleet = Fleet::networked().impatient().with("mirror_environments", json!(["b*"]));
    let Region { top, syndic, minions: [a], fleet } = &planted(fleet, ["a"]);
    top.exec("a saltutil.refresh_pillar");
    cut_off(fleet);
    syndic.kill();
    syndic.start();
    syndic.wait_for_minions(&["a"]);
    apply_from_cache(syndic, "a");
    assert_eq!(motd(a), "Hello for-a\n");
    syndic.brine("run fileserver.update").exits(1).says("cut");
}

fn noise(bytes: usize, seed: u64) -> Vec<u8> {
    let mut data = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut data);
    data
}

fn cached_bytes(node: &Node) -> u64 {
    let entries = fs_err::read_dir(node.cache_dir().join("files")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn a_transfer_goes_on_after_a_cut() {
    let Region { top, syndic, minions: [a], fleet } = &planted(Fleet::networked().impatient(), ["a"]);
    let data = noise(4 << 20, 1);
    fs_err::write(top.path("srv/salt/large"), &data).unwrap();
    top.host().run("tc qdisc add dev eth0 root tbf rate 4mbit burst 32k latency 200ms");
    let mut copy =
        syndic.spawn(&format!("exec -t 600 a cp.get_file salt://large {}", a.path("large").display()));
    wait_until("the transfer to begin", || cached_bytes(syndic) > 0);
    cut_off(fleet);
    top.wait_for_connected(0);
    assert!(cached_bytes(syndic) < data.len() as u64);

    top.host().run("tc qdisc del dev eth0 root");
    fleet.network().heal();
    copy.finish().succeeds();
    assert!(fs_err::read(a.path("large")).unwrap() == data);
}

#[test]
fn the_cache_keeps_to_its_limit() {
    const LIMIT: u64 = 3 << 20;
    let Region { top, syndic, minions: [a], .. } =
        &planted(Fleet::new().with("max_file_cache_bytes", LIMIT), ["a"]);
    let copy = format!("exec a cp.get_file salt://large {}", a.path("large").display());
    for seed in 0..5 {
        let data = noise(1 << 20, seed);
        fs_err::write(top.path("srv/salt/large"), &data).unwrap();
        top.brine(&copy).succeeds();
        assert!(fs_err::read(a.path("large")).unwrap() == data);
    }
    for node in [syndic, a] {
        assert!((1..=LIMIT).contains(&cached_bytes(node)), "{}", cached_bytes(node));
    }
    syndic.brine("run fileserver.clear_cache").succeeds();
    assert_eq!(cached_bytes(syndic), 0);
}

#[test]
fn a_run_fetches_its_formulas_ahead_and_no_others() {
    let Region { top, syndic, minions: [a], .. } = &planted(Fleet::new(), ["a"]);
    let [map, other] = [1000, 100_000].map(|length| "#".repeat(length));
    top.write("srv/salt/motd/unused.jinja", &map);
    top.write("srv/salt/other/map.jinja", &other);
    top.brine("exec a state.apply").succeeds();
    for node in [syndic, a] {
        assert!((1000..100_000).contains(&cached_bytes(node)), "{}", cached_bytes(node));
    }
    top.brine("exec a saltutil.clear_cache").succeeds();
    assert_eq!(cached_bytes(a), 0);
    top.brine("exec a state.apply").succeeds();
}

#[test]
fn a_master_takes_pushed_files_only_if_told_to_and_only_into_the_minions_folder() {
    let Region { top, minions: [a], .. } = &Region::start(["a"]);
    let data = noise(9 << 20, 1);
    a.write("logs/deep/small.log", "small");
    fs_err::write(a.path("logs/large"), &data).unwrap();
    let push = |rest: &str| top.brine(&format!("exec a cp.push {} {rest}", a.path("logs/large").display()));
    push("").exits(1).prints("set `file_recv: True`");

    top.set("file_recv", true).reload();
    let kept = top.cache_dir().join("minions/a/files");
    push("upload_path=/large").succeeds();
    assert!(fs_err::read(kept.join("large")).unwrap() == data);
    push("upload_path=/../../b/files/large").exits(1).prints("must not lead out");
    top.exec(&format!("a cp.push_dir {} glob='*.log' upload_path=/logs", a.path("logs").display()));
    assert_eq!(fs_err::read_to_string(kept.join("logs/deep/small.log")).unwrap(), "small");
    assert!(!kept.join("logs/large").exists());

    top.set("file_recv_max_size", 8).reload();
    push("remove_source=True").exits(1).prints("file_recv_max_size");
    assert!(a.path("logs/large").exists());
}

#[test]
fn a_file_in_another_environment_gets_a_hint() {
    let fleet = Fleet::new();
    let host = fleet.minion("alone", "absent");
    host.write("prod/motd", "Hello\n");
    let roots = format!("file_roots: {{base: [], prod: ['{}']}}", host.path("prod").display());
    host.write("own/minion", &format!("{roots}\nroot_dir: {}\n", host.path("").display()));
    let call = |line: &str| host.brine(&format!("call --local -c {} {line}", host.path("own").display()));
    for url in ["salt://motd", "salt://motd?env=prod"] {
        call(&format!("state.single file.managed {} source={url}", host.path("motd").display()))
            .prints("write `salt://motd?saltenv=prod`");
    }
    call("cp.get_file_str salt://motd env=prod").prints("did you mean `saltenv`?");
}
