//! The web console: its pages in a real browser, and the routes behind them.

mod browser;
mod pages;
mod routes;

use serde_json::{Value, json};

use self::browser::{Browser, ENTER};
use crate::fleet::{Fleet, Http, Node, wait_for};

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
        let top = fleet.relay("top").with("netapi_enable_clients", clients);
        let http = serve(&fleet, &top);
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

/// Gives the relay a console and its users, from its next start.
pub fn serve(fleet: &Fleet, relay: &Node) -> Http {
    let users = json!({
        "admin": [".*", "@runner", "@wheel"],
        "webmaster": [{"web*": ["test.*"]}],
        "auditor": [{"@runner": ["manage.status", "jobs.list_job.?"]}, {"@wheel": ["key.list_all"]}],
    });
    relay.set("external_auth", json!({ "sharedsecret": users })).set("sharedsecret", PASSWORD);
    fleet.serve_http(relay, json!({}))
}

/// Waits until the console gives each minion of the job the outcome that `jobs.status` gives it.
#[track_caller]
pub fn assert_agrees_with_runner(http: &Http, relay: &Node, jid: &str) {
    let admin = http.logged_in("sharedsecret", "admin", PASSWORD);
    let outcome = |row: &Value| {
        let (id, standing) = (row["id"].as_str().unwrap(), row["standing"].as_str().unwrap());
        let outcome = if ["succeeded", "failed"].contains(&standing) { "returned" } else { standing };
        (id.trim_end_matches(" (syndic)").to_owned(), outcome.to_owned())
    };
    wait_for("the console to agree with jobs.status", || {
        let rows = admin.get(&format!("/console/api/jobs/{jid}/minions")).ok();
        let shown: Value = rows["minions"].as_array().unwrap().iter().map(outcome).collect();
        let status = relay.json(&format!("run jobs.status {jid}"));
        if shown == status { Ok(()) } else { Err(format!("{shown} is not {status}")) }
    });
}

#[track_caller]
fn sign_in(browser: &Browser, user: &str, password: &str) {
    browser.sees("form button:enabled", "Sign in").fill("User name", user);
    browser.fill("Password", &format!("{password}{ENTER}")).sees(".top", user);
}
