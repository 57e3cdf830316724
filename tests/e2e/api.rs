//! The HTTP interface, and `external_auth`.

mod clients;
mod events;
mod like_salt;
mod logins;
mod refusals;
mod server;

use serde_json::{Value, json};

use crate::access::audited;
use crate::fleet::{Fleet, Http, Node};

const SECRET: &str = "open sesame";

/// A master that serves HTTP, with the minions `web1` and `web2`.
struct Served {
    http: Http,
    _minions: [Node; 2],
    top: Node,
    fleet: Fleet,
}

impl Served {
    /// `settings` go in the master's config, over the defaults here.
    fn start(settings: Value) -> Self {
        let fleet = Fleet::new();
        let (top, http) = master(&fleet, settings);
        top.start();
        let minions = ["web1", "web2"].map(|id| fleet.minion(id, "top").started());
        top.admit(&["web1", "web2"]);
        Self { http, _minions: minions, top, fleet }
    }
}

/// It is not started yet.
fn master(fleet: &Fleet, settings: Value) -> (Node, Http) {
    let users = json!({"admin": [".*", "@runner", "@wheel"], "reader": ["test.ping"]});
    let clients = ["local", "local_async", "local_batch", "runner", "runner_async", "wheel"];
    let top = fleet.relay("top").with("sharedsecret", SECRET).with("netapi_enable_clients", clients.to_vec());
    top.set("external_auth", json!({"sharedsecret": users}));
    for (key, value) in settings.as_object().unwrap() {
        top.set(key, value.clone());
    }
    let http = fleet.serve_http(&top, settings["rest_cherrypy"].clone());
    (top, http)
}

fn as_user(http: &Http, user: &str) -> Http {
    http.logged_in("sharedsecret", user, SECRET)
}
