//! The web console: its pages in a real browser, and the routes behind them.

mod browser;
mod pages;
mod routes;

use serde_json::json;

use self::browser::{Browser, ENTER};
use crate::fleet::{Fleet, Http, Node};

const PASSWORD: &str = "correct horse";

/// The master `top` with its console, and minions that are attached to it.
struct Site<const N: usize> {
    minions: [Node; N],
    top: Node,
    http: Http,
    fleet: Fleet,
}

impl<const N: usize> Site<N> {
    fn start(ids: [&str; N]) -> Self {
        Self::with_clients(ids, &["local_async", "runner", "wheel"])
    }

    fn with_clients(ids: [&str; N], clients: &[&str]) -> Self {
        let fleet = Fleet::new().site("global", None, &["top"]);
        let users = json!({
            "admin": [".*", "@runner", "@wheel"],
            "webmaster": [{"web*": ["test.*"]}],
            "auditor": [{"@runner": ["manage.status", "jobs.list_job.?"]}, {"@wheel": ["key.list_all"]}],
        });
        let top = fleet
            .relay("top")
            .with("netapi_enable_clients", clients)
            .with("external_auth", json!({ "sharedsecret": users }))
            .with("sharedsecret", PASSWORD);
        let http = fleet.serve_http(&top, json!({}));
        top.start();
        let minion = |id: &str| {
            let role = id.trim_end_matches(char::is_numeric);
            fleet.minion(id, "top").with("grains", json!({ "role": role })).started()
        };
        let minions = ids.map(minion);
        if N > 0 {
            top.admit(&ids);
        }
        Self { minions, top, http, fleet }
    }

    /// A browser in which the user has signed in, at this page.
    fn browse(&self, user: &str, page: &str) -> Browser {
        let browser = Browser::start();
        browser.open(&format!("{}/console/#/{page}", self.http.url));
        sign_in(&browser, user, PASSWORD);
        browser
    }
}

#[track_caller]
fn sign_in(browser: &Browser, user: &str, password: &str) {
    browser.sees("form button:enabled", "Sign in").fill("User name", user);
    browser.fill("Password", &format!("{password}{ENTER}")).sees(".top", user);
}
