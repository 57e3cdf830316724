//! Metrics, health and readiness, read as Prometheus and a load balancer would read them.

mod health;
mod jobs;
mod promtool;
mod stock;
mod tree;

use std::collections::BTreeMap;

use serde_json::json;

use crate::fleet::{Fleet, Node, Running, wait_for};

/// Each relay has a host, and so a loopback, of its own.
const SERVER: &str = "http://127.0.0.1:8000";

fn watched() -> Fleet {
    serving(Fleet::networked().impatient())
}

fn serving(fleet: Fleet) -> Fleet {
    fleet.with("rest_cherrypy", json!({"host": "127.0.0.1", "port": 8000, "disable_ssl": true}))
}

fn curl(relay: &Node, arguments: &[&str]) -> String {
    Running::start(relay.host().command("curl".as_ref()).arg("--silent").args(arguments)).finish().stdout
}

/// The status, which is 0 if nothing answers, and the body.
fn get(relay: &Node, path: &str) -> (u16, String) {
    let mut body = curl(relay, &["--write-out", "%{http_code}", &format!("{SERVER}{path}")]);
    (body.split_off(body.len() - 3).parse().unwrap(), body)
}

#[track_caller]
fn wait_for_answer(relay: &Node, path: &str, status: u16, text: &str) {
    wait_for(&format!("{path} at {} to answer {status} and {text:?}", relay.id), || match get(relay, path) {
        (code, body) if code == status && body.contains(text) => Ok(()),
        other => Err(format!("{other:?}")),
    });
}

/// Each sample by its name and labels, without the quotes: `brine_keys{state=pending}`.
type Samples = BTreeMap<String, f64>;

fn scrape(relay: &Node) -> Samples {
    let (_, page) = get(relay, "/metrics");
    let samples =
        page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    samples.map(|(series, value)| (series.replace('"', ""), value.parse().unwrap())).collect()
}

#[track_caller]
fn wait_for_scrape(relay: &Node, what: &str, holds: impl Fn(&Samples) -> bool) -> Samples {
    wait_for(&format!("{what} at {}", relay.id), || {
        let samples = scrape(relay);
        if holds(&samples) { Ok(samples) } else { Err(format!("{samples:#?}")) }
    })
}

#[track_caller]
fn wait_for_values(relay: &Node, expected: &[(&str, u32)]) -> Samples {
    let matches = |samples: &Samples| {
        expected.iter().all(|(series, value)| samples.get(*series) == Some(&f64::from(*value)))
    };
    wait_for_scrape(relay, &format!("{expected:?}"), matches)
}
