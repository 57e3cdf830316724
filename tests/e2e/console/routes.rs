//! The routes behind the pages: what they refuse, and how they page, count and fold.

use serde_json::{Value, json};

use super::{PASSWORD, Site, assert_agrees_with_runner, serve};
use crate::fleet::{Answer, HELD_JOB, Http, Region, wait_for};

struct User(Http);

impl User {
    fn at<const N: usize>(site: &Site<N>, name: &str) -> Self {
        Self(site.http.logged_in("sharedsecret", name, PASSWORD))
    }

    /// With a body, it is a POST.
    fn send(&self, path: &str, body: Option<&Value>) -> Answer {
        let path = format!("/console/api/{path}");
        body.map_or_else(|| self.0.get(&path), |body| self.0.post(&path, body))
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.send(path, None).ok()
    }

    #[track_caller]
    fn wait_for(&self, path: &str, pointer: &str, expected: Value) -> Value {
        wait_for(&format!("{expected} at {pointer}"), || {
            let answer = self.get(path);
            if answer.pointer(pointer) == Some(&expected) { Ok(answer) } else { Err(answer.to_string()) }
        })
    }

    #[track_caller]
    fn is_denied(&self, path: &str, body: Option<&Value>) {
        let answer = self.send(path, body);
        assert_eq!((answer.status, answer.header("X-Brine-Denied")), (401, "rights"), "{path}: {answer}");
    }

    #[track_caller]
    fn is_told(&self, path: &str, body: Option<&Value>, text: &str) {
        let answer = self.send(path, body);
        assert!(answer.status == 400 && answer.text.contains(text), "{path}: {answer}");
    }
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn ping(target: &str) -> Value {
    json!({"tgt": target, "function": "test.ping"})
}

fn decision(decision: &str, key: &Value) -> Value {
    json!({"decision": decision, "keys": [{"id": key["id"], "fingerprint": key["fingerprint"]}]})
}

#[test]
fn every_route_needs_a_token_and_the_rights_of_its_command() {
    let site = Site::start(["db1", "web1"]);
    let [admin, webmaster, auditor] = ["admin", "webmaster", "auditor"].map(|name| User::at(&site, name));
    let jid = site.top.issue("'*' test.echo secret");
    let delete = decision("delete", &admin.get("keys?state=accepted")["keys"][0]);
    let reads = ["tree", "keys", "jobs/J", "jobs/J/minions", "jobs/J/return?minion=web1"];
    let reads = reads.map(|path| (path.replace('J', &jid), None));
    let writes = [("jobs", ping("*")), ("keys", delete), ("jobs/J/cancel", json!({}))];
    let writes = writes.map(|(path, body)| (path.replace('J', &jid), Some(body)));
    let open_to_all = ["session", "jobs", "minions?tgt=*"].map(|path| (path.to_owned(), None));

    for token in [None, Some("0".repeat(64))] {
        let stranger = User(Http { token, ..site.http.clone() });
        for (path, body) in reads.iter().chain(&writes).chain(&open_to_all) {
            assert_eq!(stranger.send(path, body.as_ref()).status, 401, "{path}");
        }
    }
    reads.iter().chain(&writes).for_each(|(path, body)| webmaster.is_denied(path, body.as_ref()));
    assert_eq!(webmaster.get("jobs")["jobs"], json!([]));
    let seen = webmaster.get("minions?tgt=*&grains=brief");
    assert_eq!((column(&seen["minions"], "id"), &seen["sites"][0]["matched"]), (json!(["web1"]), &json!(1)));
    assert_eq!(seen["minions"][0]["grains"], Value::Null);

    auditor.wait_for(&format!("jobs/{jid}"), "/counts", json!({"succeeded": 2}));
    reads.iter().for_each(|(path, _)| drop(auditor.get(path)));
    writes.iter().for_each(|(path, body)| auditor.is_denied(path, body.as_ref()));
    assert_eq!(column(&auditor.get("minions?tgt=*&grains=brief")["minions"], "grains"), json!([null, null]));
    assert_eq!(auditor.get("minions?tgt=*&preview=true")["total"], 0);
    for by_pillar in ["minions?tgt=a:b*&tgt_type=pillar", "minions?tgt=not%20J@a:b&tgt_type=compound"] {
        [&webmaster, &auditor].iter().for_each(|user| user.is_denied(by_pillar, None));
        admin.get(by_pillar);
    }
    assert_eq!(site.top.json("key -L")["minions"], json!(["db1", "web1"]));

    let log = || fs_err::read_to_string(site.top.path("var/log/brine/audit.log")).unwrap();
    let before = log();
    reads.iter().chain(&open_to_all).for_each(|(path, _)| drop(admin.get(path)));
    assert_eq!(log(), before, "reading is audited");
    admin.send("jobs", Some(&ping("*"))).ok();
    assert!(log()[before.len()..].contains(r#""user": "admin", "action": "job""#), "{}", log());
}

#[test]
fn with_no_client_enabled_it_only_reads() {
    let site = Site::with_clients(["web1"], &[]);
    let (admin, jid) = (User::at(&site, "admin"), site.top.issue("web1 test.ping"));
    let delete = decision("delete", &admin.get("keys?state=accepted")["keys"][0]);
    for (path, body) in [("jobs", ping("*")), ("keys", delete), (&format!("jobs/{jid}/cancel"), json!({}))] {
        admin.is_told(path, Some(&body), "netapi_enable_clients");
    }
    assert_eq!(admin.get("tree")["sites"][0]["connected"], 1);
}

#[test]
fn lists_come_in_pages_and_returns_fold_as_on_the_command_line() {
    let site = Site::start(["db1", "web1", "web2", "web3"]);
    let admin = User::at(&site, "admin");
    let page = admin.get("minions?tgt=web*&offset=1&limit=1");
    assert_eq!((column(&page["minions"], "id"), &page["total"]), (json!(["web2"]), &json!(3)));
    assert_eq!(column(&admin.get("keys?state=accepted&find=web&offset=2")["keys"], "id"), json!(["web3"]));

    // Process ids differ, and do not count.
    site.minions[0].write("odd", "");
    let mixed = site.top.issue(r#"'*' cmd.run_all 'test ! -e "$SALT_CONFIG_DIR/odd"'"#);
    let job = admin.wait_for(&format!("jobs/{mixed}"), "/is_settled", json!(true));
    assert_eq!(column(&job["folds"], "ranges"), json!([["db1"], ["web[1-3]"]]));
    assert_eq!(column(&job["folds"], "standing"), json!(["failed", "succeeded"]));
    assert_eq!(
        column(&admin.get(&format!("jobs/{mixed}?standing=succeeded&find=3"))["folds"], "first"),
        json!(["web3"])
    );
    let members = admin.get(&format!("jobs/{mixed}/minions?fold={}&offset=1", job["folds"][1]["fold"]));
    assert_eq!(column(&members["minions"], "id"), json!(["web2", "web3"]));

    // More than is read in one go, counted in the list, or shown of one return.
    let large = site.top.issue("'*' cmd.run 'seq 400000'");
    admin.wait_for(&format!("jobs/{large}"), "/folds/0/count", json!(4));
    admin.wait_for(&format!("jobs/{large}"), "/counts", json!({"succeeded": 4}));
    let shown = admin.get(&format!("jobs/{large}/return?minion=web2"));
    let text = shown["text"].as_str().unwrap();
    assert!(shown["is_cut"] == true && text.starts_with("1\n2\n") && text.len() < 1 << 20);

    site.minions[3].stop();
    site.top.wait_for_connected(3);
    let held = site.top.issue(&format!("--ttl 600 'web[23]' {HELD_JOB}"));
    admin.wait_for(&format!("jobs/{held}"), "/counts", json!({"queued": 1, "running": 1}));
    assert_eq!(column(&admin.get("minions?tgt=*&connected=false")["minions"], "id"), json!(["web3"]));

    let newest = admin.wait_for("jobs?limit=2", "/jobs/1/minions", json!(4));
    assert_eq!(column(&newest["jobs"], "jid"), json!([held, large]));
    let older = format!("jobs?find=cmd.run&before={}", newest["next"].as_str().unwrap());
    let older = admin.wait_for(&older, "/jobs/0/counts", json!({"failed": 1, "succeeded": 3}));
    assert_eq!((column(&older["jobs"], "jid"), &older["next"]), (json!([mixed]), &Value::Null));
    site.minions[2].release();
}

#[test]
fn a_syndic_shows_its_own_part_and_its_jobs_show_above_it() {
    let Region { minions: _minions, syndic, top, fleet } = Region::start(["web1", "web2"]);
    let [above, below] = [&top, &syndic].map(|relay| {
        let http = serve(&fleet, relay);
        relay.stop();
        relay.start();
        http
    });
    top.wait_for_minions(&["web1", "web2"]);
    let [at_top, at_syndic] =
        [&above, &below].map(|http| User(http.logged_in("sharedsecret", "admin", PASSWORD)));
    assert_eq!(column(&at_syndic.get("tree")["sites"], "path"), json!(["global/eu"]));
    at_syndic.is_told("keys", None, "managed at a master");

    let jid = syndic.issue("'*' test.echo local");
    let listed = at_top.wait_for("jobs?find=test.echo", "/jobs/0/counts", json!({"succeeded": 2}));
    assert_eq!(listed["jobs"][0]["origin"], "eu-1");
    assert_agrees_with_runner(&above, &top, &jid);
    assert_eq!(at_top.get(&format!("jobs/{jid}/return?minion=web2"))["text"], "local");
    assert_eq!(at_top.get(&format!("jobs/{jid}"))["may_cancel"], false);
}

#[test]
fn bad_requests_are_explained_and_a_decision_falls_only_on_the_key_that_it_names() {
    let site = Site::start(["web1"]);
    let admin = User::at(&site, "admin");
    for (path, text) in [
        ("minions?tgt=*&limit=201", "at most 200"),
        ("minions?tgt=*&offset=-1", "`offset`"),
        ("minions?tgt=(&tgt_type=pcre", "regular expression"),
        ("tree?colour=red", "`colour`"),
        ("tree?client=wheel", "`client`"),
        ("keys?state=lost", "`state`"),
        ("jobs/soon", "`jid`"),
        ("jobs/20200101000000000000", "not in this relay's cache"),
    ] {
        admin.is_told(path, None, text);
    }
    admin.is_told("jobs", Some(&ping("db*")), "No minion matches");
    admin.is_told("jobs", Some(&json!({"tgt": "*", "function": "test.ping", "batch": "0"})), "`batch`");
    admin.is_told("jobs", Some(&json!({"tgt": "*", "function": "test.ping", "tset": true})), "`tset`");

    let mut key = admin.get("keys?state=accepted")["keys"][0].take();
    let mut rivals = decision("accept", &key);
    key["fingerprint"] = ["00"; 32].join(":").into();
    assert_eq!(admin.send("keys", Some(&decision("delete", &key))).ok(), json!({"changed": []}));
    rivals["keys"].as_array_mut().unwrap().push(decision("accept", &key)["keys"][0].take());
    admin.is_told("keys", Some(&rivals), "only one can be accepted");
    assert_eq!(site.top.json("key -L")["minions"], json!(["web1"]));
}

#[test]
fn the_command_in_a_waiting_minions_log_accepts_that_key_alone() {
    const ID: &str = "-it's $(id); x,*";
    let site = Site::start([]);
    let odd = site.fleet.minion("odd", "top").with("id", ID).started();
    let _other = site.fleet.minion("web1", "top").started();
    site.top.wait_for_key("minions_pre", "web1");
    odd.wait_for_log("` at the master");
    let log = odd.log();
    let (command, _) = log.split_once("run `brine ").unwrap().1.split_once("` at the master").unwrap();
    site.top.brine(&format!("{command} -y")).succeeds();
    assert_eq!(site.top.json("key -L")["minions"], json!([ID]));
}

#[test]
fn the_page_is_served_under_a_policy_that_allows_nothing_from_outside() {
    let site = Site::start([]);
    let get = |path: &str| site.http.get(&format!("/console/{path}"));
    let page = get("");
    let policy = page.header("Content-Security-Policy");
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{policy}");
    assert!(!["unsafe", "*", ":"].iter().any(|opening| policy.contains(opening)), "{policy}");
    assert_eq!(get("main.js").header("X-Content-Type-Options"), "nosniff");
    get("%2e%2e/master").has_status(404);
}
