//! Who gets in. The routes come from the OpenAPI description, so a new one is covered once it is listed.

use serde_json::{Value, json};

use super::{SECRET, Served, as_user, audited};
use crate::fleet::{Answer, Http, wait_until};

/// Each operation's method, path and whether it needs a token.
fn operations(http: &Http, jid: &str) -> Vec<(String, String, bool)> {
    let (description, mut operations) = (http.get("/openapi.json").ok(), Vec::new());
    for (path, methods) in description["paths"].as_object().unwrap() {
        let path = path.replace("{jid}", jid).replace(['{', '}'], "");
        for (method, operation) in methods.as_object().unwrap() {
            operations.push((method.to_uppercase(), path.clone(), operation["security"] != json!([])));
        }
    }
    operations
}

fn attempt(http: &Http, method: &str, path: &str) -> Answer {
    let job = json!({"client": "local", "tgt": "*", "fun": "cmd.run", "arg": ["true"]});
    let body = if path == "/keys" { json!({"mid": "new1"}) } else { job };
    http.send(method, path, &[("Content-Type", "application/json")], &body.to_string())
}

#[test]
fn every_route_refuses_a_missing_expired_or_under_privileged_token() {
    let Served { http, top, .. } = &Served::start(json!({"token_expire_user_override": true}));
    let started =
        as_user(http, "admin").post("/minions", &json!({"tgt": "*", "fun": "test.ping"})).has_status(202);
    let jid = started.text.parse::<Value>().unwrap()["return"][0]["jid"].as_str().unwrap().to_owned();
    let brief =
        json!({"eauth": "sharedsecret", "username": "admin", "password": SECRET, "token_expire": 0.01});
    let with = |token: &str| Http { token: Some(token.to_owned()), ..http.clone() };
    let expired = with(http.post("/login", &brief).ok()["return"][0]["token"].as_str().unwrap());
    wait_until("the token to expire", || expired.get("/keys").status == 401);
    let (ended, reader) = (as_user(http, "admin"), as_user(http, "reader"));
    ended.post("/logout", &json!({})).ok();

    let operations = operations(http, &jid);
    assert!(operations.len() > 15, "{operations:?}");
    for (method, path, needs_token) in &operations {
        if !needs_token {
            assert!(
                ![404, 405].contains(&attempt(http, method, path).status),
                "{method} {path} is only described"
            );
            continue;
        }
        for client in [http, &expired, &ended, &with(&"0".repeat(64)), &with("../../etc/passwd")] {
            let answer = attempt(client, method, path);
            assert_eq!(
                (answer.status, answer.header("x-brine-denied")),
                (401, ""),
                "{method} {path}: {answer}"
            );
        }
        // The console has tests of its own for what it shows to whom.
        if path != "/logout" && !path.starts_with("/console") {
            let answer = attempt(&reader, method, path);
            assert_eq!(
                (answer.status, answer.header("x-brine-denied")),
                (401, "rights"),
                "{method} {path}: {answer}"
            );
        }
    }
    for client in [&expired, &ended, &reader] {
        let low =
            json!({"client": "local", "tgt": "*", "fun": "cmd.run", "arg": "true", "token": client.token});
        http.post("/run", &low).has_status(401);
    }
    assert_eq!(audited(top, "job").iter().filter(|job| job["function"] == "cmd.run").count(), 0);
    assert!(audited(top, "refused").iter().any(|it| it["user"] == "reader" && it["what"] == "cmd.run on *"));
}

#[test]
fn only_enabled_clients_and_none_of_the_nodes_own_can_be_used() {
    let Served { http, top, .. } =
        &Served::start(json!({"netapi_enable_clients": ["local", "caller", "fire"]}));
    let admin = as_user(http, "admin");
    for client in ["runner", "wheel", "local_async", "caller", "call", "fire", "send", "survey", "mine_get"] {
        admin
            .post("/", &json!({"client": client, "tgt": "*", "fun": "test.ping", "tag": "x"}))
            .has_status(400);
    }
    assert!(admin.get("/keys").has_status(400).text.contains("netapi_enable_clients"));
    let jobs = audited(top, "job").len();
    let ping = json!({"client": "local", "tgt": "*", "fun": "test.ping"});
    admin.post("/", &json!([ping, {"client": "runner", "fun": "manage.up"}])).has_status(400);
    assert_eq!(audited(top, "job").len(), jobs);
}

#[test]
fn the_blacklist_and_a_reload_hold_for_tokens_that_are_out() {
    let Served { http, top, .. } = &Served::start(json!({"publisher_acl_blacklist": {"modules": ["cmd"]}}));
    let (admin, reader) = (as_user(http, "admin"), as_user(http, "reader"));
    let run = |user: &Http, function| {
        user.post("/", &json!({"client": "local", "tgt": "*", "fun": function})).status
    };
    assert_eq!(
        [run(&admin, "cmd.run"), run(&admin, "test.true"), run(&reader, "test.ping")],
        [401, 200, 200]
    );
    top.set("external_auth", json!({"sharedsecret": {"admin": ["test.ping"]}})).reload();
    assert_eq!(
        [run(&admin, "test.true"), run(&admin, "test.ping"), run(&reader, "test.ping")],
        [401, 200, 401]
    );
}

#[test]
fn the_cookie_serves_only_the_relays_own_pages() {
    let Served { http, .. } = &Served::start(json!({}));
    let login = http.try_login("sharedsecret", "admin", SECRET);
    let (cookie, attributes) = login.header("set-cookie").split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"), "{attributes}");
    let from = |origin| http.send("GET", "/keys", &[("Cookie", cookie), ("Origin", origin)], "");
    from(&http.url).ok();
    assert_eq!(from("http://127.0.0.1:1").has_status(401).header("access-control-allow-credentials"), "");
}

#[test]
fn a_rule_reaches_no_further_than_it_says() {
    let rules = json!({
        "cleaner": [{"@wheel": [{"key.delete": {"kwargs": {"match": "web1.*"}}}]}],
        "talker": ["event.*", "state.event"],
        "root": ["test.ping"],
    });
    let Served { http, top, .. } = &Served::start(json!({"external_auth": {"sharedsecret": rules}}));
    let delete = |keys: Value| {
        as_user(http, "cleaner").post("/", &json!({"client": "wheel", "fun": "key.delete", "match": keys}))
    };
    for keys in [json!("web1,web2"), json!(["web1", "web2"]), json!({"minions": ["web2"]}), json!([])] {
        delete(keys).has_status(401);
    }
    delete(json!(["web1a", "web1b"])).ok();

    let talker = as_user(http, "talker");
    talker.get("/events").has_status(401);
    talker.post("/hook/deploy", &json!({})).has_status(401);

    top.exec("web1 test.echo confidential");
    let jobs =
        top.brine(&format!("run -a sharedsecret --username root --password '{SECRET}' jobs.list_jobs"));
    assert!(!jobs.succeeds().stdout.contains("confidential"));
}
