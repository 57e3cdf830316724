//! Programs that were written for salt-api.

use std::path::Path;

use serde_json::{Value, json};

use super::server::with_tls;
use super::{SECRET, Served, as_user};
use crate::fleet::{Running, Stock, program, wait_for};

#[test]
fn unmodified_pepper_runs_jobs_runners_and_look_ups_over_tls() {
    let Served { top, fleet, .. } = &Served::start(json!({}));
    let https = with_tls(fleet, top);
    top.stop();
    top.start();
    top.wait_for_minions(&["web1", "web2"]);
    let pepper = |user: &str, line: &str| {
        let mut pepper = program(&Stock::installed("pepper", "pepper"));
        pepper.env("HOME", top.dir()).env("SSL_CERT_FILE", top.path("api.crt")).env("no_proxy", "*");
        pepper.args(["-u", &https.url, "-a", "sharedsecret", "--username", user, "--password", SECRET]);
        Running::start(pepper.args(shlex::split(line).unwrap())).finish()
    };
    let result = |line: &str| pepper("admin", line).succeeds().json()["return"][0].take();

    let pings = result("'*' test.ping");
    assert_eq!([&pings["web1"]["ret"], &pings["web2"]["ret"]], [true, true]);
    assert_eq!(result("--run-uri -L web1,none test.echo text=hello")["web1"]["ret"], "hello");
    assert_eq!(result("--batch 1 web2 test.ping"), json!({"web2": true}));
    assert_eq!(result("--client runner manage.up")["data"]["return"], json!(["web1", "web2"]));
    assert_eq!(result("--client wheel key.list_all")["data"]["return"]["minions"], json!(["web1", "web2"]));
    assert_eq!(result("web1 cmd.run 'exit 3'")["web1"]["retcode"], 3);
    pepper("admin", "--fail-if-incomplete web1 test.echo polled").succeeds().prints("polled");
    for (line, id) in
        [("--client local_async web1 test.echo web2", "web1"), ("--client runner_async manage.up", "top")]
    {
        let look_up =
            format!("--client runner jobs.lookup_jid jid={}", result(line)["jid"].as_str().unwrap());
        wait_for(line, || {
            let found = result(&look_up)["data"]["return"].take();
            if found[id].to_string().contains("web2") { Ok(()) } else { Err(found.to_string()) }
        });
    }
    pepper("reader", "'*' cmd.run id").exits(1).says("Authentication denied");
}

#[test]
fn a_minion_joins_with_a_key_pair_from_the_api() {
    let Served { http, top, fleet, .. } = &Served::start(json!({}));
    let admin = as_user(http, "admin");
    let make = |body: Value| admin.post("/keys", &body);
    make(json!({"mid": "new1"})).has_status(200);
    make(json!({"mid": "new1"})).has_status(409);
    make(json!({"mid": "../new1"})).has_status(400);
    make(json!({"mid": "top", "force": true})).has_status(409);
    let minion = fleet.minion("new1", "top");
    minion.write(
        "etc/salt/pki/minion/keys.tar",
        &make(json!({"mid": "new1", "force": true})).has_status(200).text,
    );
    let mut tar = program(Path::new("tar"));
    Running::start(tar.args(["xf", "keys.tar"]).current_dir(minion.path("etc/salt/pki/minion")))
        .finish()
        .succeeds();
    minion.start();
    top.wait_for_minions(&["new1"]);
}

#[test]
fn a_dict_of_keys_touches_only_the_states_that_it_names() {
    let Served { http, .. } = &Served::start(json!({}));
    let admin = as_user(http, "admin");
    let delete = |keys: Value| {
        let low = json!({"client": "wheel", "fun": "key.delete_dict", "match": keys});
        admin.post("/", &low).ok()["return"][0]["data"]["success"].take()
    };
    let accepted = || admin.get("/keys").ok()["return"]["minions"].take();
    assert_eq!(delete(json!({"minions_denied": ["web1"], "minions": ["web*"]})), true);
    assert_eq!(delete(json!({"denied": ["web1"]})), false);
    assert_eq!(accepted(), json!(["web1", "web2"]));
    assert_eq!(delete(json!({"minions": ["web1"]})), true);
    assert_eq!(accepted(), json!(["web2"]));
}

#[test]
fn what_clients_send_by_habit_does_no_harm() {
    let clients = json!({"netapi_enable_clients": ["local", "runner", "wheel", "wheel_async"]});
    let Served { http, .. } = &Served::start(clients);
    let admin = as_user(http, "admin");
    let ping = json!({
        "client": "local", "tgt": "web1", "fun": "test.ping", "timeout": "", "batch": "", "show_jid": true,
        "verbose": true, "module_executors": ["direct_call"],
    });
    assert_eq!(admin.post("//", &ping).ok()["return"], json!([{"web1": true}]));
    let runner = |function| {
        admin.post("/", &json!({"client": "runner", "fun": function, "tgt": "web2"})).ok()["return"][0].take()
    };
    assert_eq!(runner("manage.up"), json!(["web2"]));
    let connected = admin.post("/", &json!({"client": "wheel", "fun": "minions.connected", "tgt": "*"})).ok();
    assert_eq!(connected["return"][0]["data"]["return"], json!(["web1", "web2"]));
    assert!(runner("jobs.list_jobs").is_object());
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    admin.send("POST", "/keys", &form, "mid=web1&force=false").has_status(409);
    admin
        .post("/", &json!({"client": "wheel_async", "fun": "key.gen_accept", "id_": "new1"}))
        .has_status(400);
}
