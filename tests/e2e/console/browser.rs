//! Headless Chromium, driven through WebDriver.

use std::os::unix::process::CommandExt;
use std::path::Path;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Uid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fleet::{Answer, Http, Running, program, wait_for};

pub const TAB: &str = "\u{E004}";
pub const ENTER: &str = "\u{E007}";
pub const ESCAPE: &str = "\u{E00C}";
/// Control and A, and then Backspace.
const ERASE: &str = "\u{E009}a\u{E000}\u{E003}";

/// The browser reaches nothing but loopback, and ends when the driver's pipe closes.
const FLAGS: [&str; 12] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-pipe",
    "--window-size=1280,900",
];

/// Finds a control as a user would: by its name, among those that are shown, and in the dialog if one is open.
const FIND_CONTROL: &str = r#"
    const name = (it) => it.getAttribute("aria-label") ?? (it.labels?.[0] ?? it).innerText;
    const all = (document.querySelector("dialog[open]") ?? document).querySelectorAll("a, button, input, select");
    const isNamed = (it) => name(it).replace(/\s+/g, " ").trim().startsWith(arguments[0]);
    return [...all].find((it) => it.checkVisibility() && !it.disabled && isNamed(it)) ?? null;"#;

pub struct Browser {
    driver: Running,
    session: Http,
    _home: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut command = program(Path::new("chromedriver"));
        command.arg("--port=0").env("HOME", home.path()).env("TMPDIR", home.path()).process_group(0);
        let driver = Running::start(&mut command);
        let port: u16 = wait_for("chromedriver to listen", || {
            let said = driver.stdout();
            let port = said.split_once("successfully on port ").and_then(|(_, rest)| rest.split_once('.'));
            port.and_then(|(port, _)| port.parse().ok()).ok_or(said)
        });
        let session = Http { url: format!("http://127.0.0.1:{port}/session"), token: None };
        let mut browser = Self { driver, session, _home: home };
        let flags: Vec<_> =
            FLAGS.into_iter().chain(Uid::effective().is_root().then_some("--no-sandbox")).collect();
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).unwrap();
        browser.session.url += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url })).unwrap();
    }

    #[track_caller]
    pub fn script(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []})).unwrap()
    }

    /// The text that is shown in each element that matches, with its white space collapsed.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = r#"return [...document.querySelectorAll(arguments[0])]
            .map((it) => it.innerText.replace(/\s+/g, " ").trim())"#;
        let texts = self.post("/execute/sync", json!({"script": script, "args": [selector]})).unwrap();
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until some element that matches shows the text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) -> &Self {
        self.wait(&format!("{text:?} in `{selector}`"), || {
            self.texts(selector).iter().any(|it| it.contains(text))
        })
    }

    /// Waits until the elements that match show exactly these texts.
    #[track_caller]
    pub fn sees_only(&self, selector: &str, texts: &[&str]) -> &Self {
        self.wait(&format!("{texts:?} in `{selector}`"), || self.texts(selector) == texts)
    }

    #[track_caller]
    pub fn click(&self, name: &str) -> &Self {
        self.use_control(name, "click", json!({}))
    }

    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) -> &Self {
        self.use_control(name, "value", json!({ "text": format!("{ERASE}{text}") }))
    }

    /// Picks from a list by typing, as a keyboard does.
    #[track_caller]
    pub fn pick(&self, name: &str, option: &str) -> &Self {
        self.use_control(name, "value", json!({ "text": option }))
    }

    /// Types wherever the focus is.
    pub fn press(&self, keys: &str) -> &Self {
        let stroke = |key: char| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let strokes: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}))
            .unwrap();
        self
    }

    /// Presses Tab until the control that has this name for a screen reader has the focus.
    #[track_caller]
    pub fn tab_to(&self, name: &str) -> &Self {
        self.wait(&format!("Tab to reach {name:?}"), || {
            let focused = value_of(self.session.get("/element/active")).map(|it| element_path(&it));
            let label = focused.and_then(|path| value_of(self.session.get(&format!("{path}/computedlabel"))));
            let is_there = label.is_ok_and(|it| it.as_str().is_some_and(|it| it.trim().starts_with(name)));
            if !is_there {
                self.press(TAB);
            }
            is_there
        })
    }

    /// No script has failed, and the page has tried nothing that its policy forbids.
    #[track_caller]
    pub fn assert_no_errors(&self) {
        let log = self.post("/se/log", json!({"type": "browser"})).unwrap();
        let errors: Vec<_> = log.as_array().unwrap().iter().filter(|it| it["source"] != "network").collect();
        assert!(errors.is_empty(), "{errors:#?}");
    }

    #[track_caller]
    fn use_control(&self, name: &str, action: &str, body: Value) -> &Self {
        self.wait(&format!("a control named {name:?}"), || {
            let found = self.post("/execute/sync", json!({"script": FIND_CONTROL, "args": [name]})).unwrap();
            !found.is_null() && self.post(&format!("{}/{action}", element_path(&found)), body.clone()).is_ok()
        })
    }

    #[track_caller]
    fn wait(&self, what: &str, mut holds: impl FnMut() -> bool) -> &Self {
        wait_for(what, || if holds() { Ok(self) } else { Err(self.texts("body").concat()) })
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        value_of(self.session.post(path, &body))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = killpg(self.driver.pid(), Signal::SIGKILL);
    }
}

fn value_of(answer: Answer) -> Result<Value, Value> {
    let value = serde_json::from_str::<Value>(&answer.text).unwrap()["value"].take();
    if answer.status == 200 { Ok(value) } else { Err(value) }
}

fn element_path(reference: &Value) -> String {
    format!("/element/{}", reference.as_object().unwrap().values().next().unwrap().as_str().unwrap())
}
