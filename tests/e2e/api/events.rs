//! `/events` and `/hook`.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{SECRET, Served, as_user};
use crate::events::Watcher;
use crate::fleet::Http;

/// Each event's `{tag, data}`, until the stream ends.
fn stream(http: &Http) -> impl Iterator<Item = Value> + use<> {
    let answer = http.open("GET", "/events", &[], "");
    assert_eq!(
        (answer.status().as_u16(), answer.headers()["content-type"].as_ref()),
        (200, &b"text/event-stream"[..])
    );
    let mut lines = BufReader::new(answer.into_body().into_reader()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "retry: 400");
    std::iter::from_fn(move || {
        let [tag, data, blank] = [lines.next()?, lines.next()?, lines.next()?];
        let event: Value = data.strip_prefix("data: ").unwrap().parse().unwrap();
        assert_eq!((tag.strip_prefix("tag: "), &*blank), (event["tag"].as_str(), ""));
        Some(event)
    })
}

#[test]
fn the_stream_has_jobs_and_hooks_and_no_secret_and_ends_with_its_token() {
    let Served { http, top, .. } = &Served::start(json!({}));
    let admin = as_user(http, "admin");
    let events = stream(&admin);
    top.exec(r#"web1 test.echo '"one\n\ndata: two"'"#);
    let password = json!({"eauth": "sharedsecret", "username": "admin", "password": SECRET});
    let mut low = password.clone();
    (low["client"], low["fun"]) = ("runner".into(), "jobs.active".into());
    http.post("/run", &low).ok();
    admin.post("/keys", &json!({"mid": "new1"})).has_status(200);
    let headers = [("Content-Type", "application/x-www-form-urlencoded"), ("x-github-event", "push")];
    admin.send("POST", "/hook/build/a%20b/", &headers, "ref=main&n=1&n=2").ok();
    admin.post("/hook/line%0Abreak", &json!({})).has_status(400);
    let mut events = events.inspect(|event| {
        for secret in [SECRET, "PRIVATE KEY", admin.token.as_ref().unwrap()] {
            assert!(!event.to_string().contains(secret), "{event}");
        }
    });
    let mut data_of =
        |end: &str| events.find(|it| it["tag"].as_str().unwrap().ends_with(end)).unwrap()["data"].take();
    assert_eq!(data_of("/ret/web1")["fun"], "test.echo");
    let hook = data_of("salt/netapi/hook/build/a b");
    assert_eq!(
        (&hook["post"], &hook["body"]),
        (&json!({"ref": "main", "n": ["1", "2"]}), &json!("ref=main&n=1&n=2"))
    );
    assert_eq!(hook["headers"]["X-Github-Event"], "push");
    admin.post("/logout", &Value::Null).ok();
    assert_eq!(events.find(|event| event["tag"] == "never"), None);
}

#[test]
fn open_hooks_need_no_login_and_open_nothing_else() {
    let settings = json!({"rest_cherrypy": {"webhook_disable_auth": true, "webhook_url": "/ci/in"}});
    let Served { http, top, .. } = &Served::start(settings);
    let watcher = Watcher::at(top);
    http.send("POST", "/ci/in/deploy", &[("Authorization", "Basic c2lnbg==")], r#"{"version": 2}"#).ok();
    let data = watcher.wait_for("salt/netapi/hook/deploy");
    assert_eq!(
        (&data["post"]["version"], &data["headers"]["Authorization"]),
        (&json!(2), &json!("Basic c2lnbg=="))
    );
    http.post("/hook/deploy", &json!({})).has_status(404);
    http.post("/ci/inner", &json!({})).has_status(404);
    http.get("/events").has_status(401);
}
