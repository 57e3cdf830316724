//! Each request proves who sends it, and counts once.

use std::time::SystemTime;

use brine_stock_client::{Admission, pack};
use brine_value::{Map, Value, map};
use serde_json::json;

use super::{
    KEY, OTHER_KEY, Site, ask, assert_bad_load, changed, done, is_served, wait_for_admission, without,
};

const COMMANDS: [&str; 10] = [
    "_return",
    "_minion_event",
    "_pillar",
    "_file_envs",
    "_file_list",
    "_serve_file",
    "_master_opts",
    "_mine",
    "_mine_get",
    "revoke_auth",
];

#[test]
fn a_replayed_request_is_refused_on_any_connection() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let load = web1.load("_minion_event", map! { "tag" => "deploy/done", "data" => Map::new() });
    let envelope = web1.envelope(&load).unwrap();
    assert_eq!(done(web1.send(&load)), Some(Value::Null));

    assert_bad_load(&mut web1, envelope.clone(), "the same connection");
    assert_bad_load(&mut site.client("eavesdropper", &OTHER_KEY), envelope.clone(), "another connection");
    assert_eq!(done(web1.sign_in()), Admission::Accepted);
    assert_bad_load(&mut web1, envelope, "after a new sign-in");
    assert!(is_served(&mut web1));
}

/// Nonces are not stored, so only the time tells that an earlier run may have served a request.
#[test]
fn a_replay_is_refused_after_a_restart() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let load = web1.load("_file_envs", Map::new());
    let envelope = web1.envelope(&load).unwrap();
    assert!(done(web1.send(&load)).is_some());

    site.top.kill();
    site.start_top();
    assert_bad_load(&mut web1, envelope, "after a restart");
    assert_eq!(done(web1.request("_file_envs", Map::new())), vec!["base"].into());
}

#[test]
fn a_replay_is_refused_after_the_same_key_is_accepted_again() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let load = web1.load("revoke_auth", Map::new());
    let envelope = web1.envelope(&load).unwrap();
    assert_eq!(done(web1.send(&load)), Some(true.into()));
    site.top.wait_for_json("key -l accepted", &json!({"minions": []}));

    assert_eq!(done(web1.sign_in()), Admission::Pending);
    site.top.accept(&["web1"]);
    wait_for_admission(&mut web1, Admission::Accepted);
    assert_bad_load(&mut web1, envelope, "under the new acceptance");
    assert_eq!(done(web1.request("_file_envs", Map::new())), vec!["base"].into());
}

#[test]
fn every_command_needs_the_callers_own_proof() {
    let site = Site::start();
    let (mut web1, mut rogue) = (site.signed_in("web1", &KEY), site.signed_in("rogue", &OTHER_KEY));
    let publish_key = rogue.session().unwrap().publish_key.clone();
    for cmd in COMMANDS {
        let own = || rogue.load(cmd, Map::new());
        let as_web1 = || web1.load(cmd, Map::new());
        let seal = |load: Map| rogue.envelope(&load).unwrap();
        let shared = Value::Bytes(publish_key.seal(&pack(&as_web1().into())).unwrap());
        let mut damaged = rogue.session().unwrap().key.seal(&pack(&own().into())).unwrap();
        *damaged.last_mut().unwrap() ^= 1;
        for (case, envelope) in [
            ("another's tok", seal(changed(own(), map! { "tok" => Value::Bytes(KEY.tok.clone()) }))),
            ("an empty tok", seal(changed(own(), map! { "tok" => "" }))),
            ("no tok", seal(without(own(), "tok"))),
            ("no nonce", seal(without(own(), "nonce"))),
            ("a short nonce", seal(changed(own(), map! { "nonce" => "0" }))),
            ("no id in the load", seal(without(own(), "id"))),
            ("another's id in the load", seal(changed(own(), map! { "id" => "web1" }))),
            ("another's id and tok in the load", seal(as_web1())),
            ("another's id in both", changed(seal(as_web1()), map! { "id" => "web1" })),
            ("an id that has no key", changed(seal(own()), map! { "id" => "nobody" })),
            ("the publish key", changed(seal(own()), map! { "id" => "web1", "load" => shared })),
            ("a damaged box", changed(seal(own()), map! { "load" => Value::Bytes(damaged) })),
        ] {
            assert_bad_load(&mut rogue, envelope, &format!("`{cmd}` with {case}"));
        }
    }
    assert!(is_served(&mut web1) && is_served(&mut rogue));
}

#[test]
fn older_envelopes_are_refused() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let sign_in = map! { "enc" => "clear", "version" => 3, "load" => web1.sign_in_load() };
    let load = web1.load("_file_envs", Map::new());
    let shared = web1.session().unwrap().publish_key.seal(&pack(&load.clone().into())).unwrap();
    for (case, envelope) in [
        ("a sign-in", sign_in),
        ("under the session key", web1.envelope(&load).unwrap()),
        ("under the publish key", map! { "enc" => "aes", "version" => 3, "load" => Value::Bytes(shared) }),
    ] {
        for version in [2, 1] {
            assert_bad_load(&mut web1, changed(envelope.clone(), map! { "version" => version }), case);
        }
        assert_bad_load(&mut web1, without(envelope, "version"), case);
    }
    assert!(done(web1.send(&load)).is_some());
}

#[test]
fn an_old_request_is_refused_only_with_request_server_ttl() {
    let an_hour_ago = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() - 3600;
    for (ttl, is_taken) in [(0, true), (600, false)] {
        let site = Site::start_with(|top| top.with("request_server_ttl", ttl));
        let mut web1 = site.signed_in("web1", &KEY);
        assert_eq!(ask(&mut web1, "_file_envs", map! { "ts" => an_hour_ago }).is_some(), is_taken, "{ttl}");
        assert!(is_served(&mut web1));
    }
}

#[test]
fn a_return_is_dropped_for_its_signature_as_the_settings_say() {
    for (setting, kept) in [
        ("require_minion_sign_messages", "test.missigned"),
        ("drop_messages_signature_fail", "test.unsigned"),
    ] {
        let site = Site::start_with(|top| top.with(setting, true));
        let mut web1 = site.signed_in("web1", &KEY);
        let unsigned = map! { "jid" => "req", "fun" => "test.unsigned", "return" => true, "retcode" => 0 };
        let signature = map! { "fun" => "test.missigned", "sig" => Value::Bytes(vec![1; 256]) };
        for fields in [unsigned.clone(), changed(unsigned, signature)] {
            ask(&mut web1, "_return", fields).unwrap();
        }
        let jobs = site.top.json("run jobs.list_jobs");
        let functions: Vec<_> = jobs.as_object().unwrap().values().map(|job| &job["Function"]).collect();
        assert_eq!(functions, [kept], "{setting}");
    }
}

#[test]
fn nothing_is_served_in_clear() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let job = map! { "fun" => "test.ping", "arg" => Value::List(Vec::new()), "tgt" => "*", "user" => "root" };
    for cmd in COMMANDS.into_iter().chain(["publish", "runner", "wheel", "mk_token", "get_token"]) {
        let envelope = map! { "enc" => "clear", "version" => 3, "load" => web1.load(cmd, job.clone()) };
        assert_eq!(done(web1.exchange(envelope)), Map::new().into(), "{cmd}");
    }
    assert_eq!(site.top.json("run jobs.list_jobs"), json!({}));
    assert!(is_served(&mut web1));
}
