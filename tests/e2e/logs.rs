//! The log as JSON, and in Salt's templates.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::fleet::{Fleet, Node};

/// It tries to end its string, its object and its line, and to drive a terminal.
const HOSTILE: &str = "a\", \"level\": \"forged\"}\n{\"message\": \"b\\\r\u{1b}[2J\u{85}\u{2028}é %(jid)s \\";

#[track_caller]
fn objects(log: &str) -> Vec<Value> {
    assert!(log.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)), "{log}");
    let parse = |line| serde_json::from_str(line).ok().filter(Value::is_object);
    log.lines().map(|line| parse(line).unwrap_or_else(|| panic!("not an object: {line}"))).collect()
}

#[track_caller]
fn entry(log: &str, message: &str) -> Value {
    let found = objects(log).into_iter().find(|entry| entry["message"] == message);
    found.unwrap_or_else(|| panic!("no entry says {message:?}\n{log}"))
}

/// Has a minion log the hostile text in a job, and gives the job's id.
fn log_hostile_text(top: &Node) -> String {
    let argument = shlex::try_quote(HOSTILE).unwrap();
    top.brine(&format!("exec --show-jid web1 log.warning {argument}")).succeeds().jid()
}

#[test]
fn json_is_one_object_a_line_on_the_console_and_in_the_file() {
    let fleet = Fleet::new().with("log_format", "json").with("no_such_setting", 1);
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top").started());
    top.write("srv/pillar/top.sls", "{% do salt['log.error']('no secrets') %}\nbase: {}\n");
    top.admit(&["web1"]);
    let jid = log_hostile_text(&top);
    top.exec("web1 pillar.items");
    top.signal(Signal::SIGUSR1);
    top.wait_for_log("running jobs");

    let [of_minion, of_top] = [&minion, &top].map(|node| {
        node.signal(Signal::SIGTERM);
        let console = node.finish().succeeds().stderr;
        assert_eq!(console, node.log());
        console
    });
    let hostile = entry(&of_minion, HOSTILE);
    assert_eq!([&hostile["level"], &hostile["node"], &hostile["jid"]], ["warning", "web1", &jid]);
    let time = hostile["time"].as_str().unwrap();
    assert!(time.starts_with(&jid[..4]) && time.ends_with('Z'), "{time}");
    let compiling = entry(&of_top, "no secrets");
    assert_eq!([&compiling["level"], &compiling["node"], &compiling["minion_id"]], ["error", "top", "web1"]);
    assert_eq!(entry(&of_top, "top is running as a master").get("jid"), None);
}

#[test]
fn a_failure_to_start_is_json_too() {
    let fleet = Fleet::new().with("log_format", "json");
    let top = fleet.relay("top").started();
    let complaints = objects(&top.brine("node").exits(1).stderr);
    assert!(complaints[0]["message"].as_str().unwrap().starts_with("a node is already running"));
    // A command's errors are for whoever typed it.
    assert!(top.brine("exec --site nowhere '*' test.ping").stderr.starts_with("error: "));
}

#[test]
fn a_template_that_spells_out_json_has_its_fields_escaped() {
    let fleet = Fleet::new();
    let (top, minion) = (fleet.relay("top").started(), fleet.minion("web1", "top").started());
    top.admit(&["web1"]);
    let template = r#"{"message": "%(message)s", "cut": "%(message).2s", "bare": %(message)r, "error": %(exc_info)s,
        "level": "%(levelname)s", "number": %(levelno)03d, "job": "%(jid)s", "at": "%(asctime)s"}"#;
    minion.set("log_fmt_logfile", template).set("log_fmt_jid", "#%(jid)s").set("log_datefmt_logfile", "\"%%");
    let plain = minion.log().len();
    minion.reload();
    let jid = log_hostile_text(&top);
    let expected = json!({
        "message": HOSTILE, "cut": "a\"", "bare": HOSTILE, "error": null,
        "level": "WARNING", "number": 30, "job": format!("#{jid}"), "at": "\"%",
    });
    assert_eq!(entry(&minion.log()[plain..], HOSTILE), expected);
    minion.signal(Signal::SIGTERM);
    minion.finish().says("[WARNING] reloaded the config");
}

#[test]
fn a_template_is_filled_as_salt_fills_it() {
    let template = "%(levelname)-8s|%(levelname)9s|%(levelname).4s|%(levelno)03d|%(levelno)s|%(levelno)6.1f|\
                    %(bracketlevel)s|%(jid)s|%(minion_id)s|100%%|%(message)r|%(asctime)s|%(message)s";
    let fleet = Fleet::new();
    let minion = fleet.minion("web1", "top").with("log_fmt_console", template).with("log_datefmt", "at %%");
    let ran = minion.brine("call --local -l warning log.warning \"it's é\"").succeeds();
    // From salt-call 3008.4.
    assert_eq!(
        ran.stderr,
        "WARNING |  WARNING|WARN|030|30|  30.0|[WARNING ]|||100%|\"it's é\"|at %|it's é\n"
    );

    // Salt's default for the file, which many configs repeat.
    let usual =
        "%(asctime)s,%(msecs)03d [%(name)-17s:%(lineno)-4d][%(levelname)-8s][%(process)d] %(message)s";
    let top = fleet.relay("top").with("log_fmt_logfile", usual).started();
    top.wait_for_log(&format!("][INFO    ][{}] top is running as a master", top.pid()));
    let shape = top.log().replace(|letter: char| letter.is_ascii_digit(), "0");
    assert!(shape.starts_with("0000-00-00 00:00:00,000 [brine_node::"), "{shape}");
}

#[test]
fn a_format_that_cannot_work_is_an_error() {
    let fleet = Fleet::new();
    for (key, value, complaint) in [
        ("log_format", "xml", "cannot be `xml`"),
        ("log_fmt_console", "%(mesage)s", "has no `mesage`"),
        ("log_fmt_logfile", "100% %(message)s", "not followed by `(name)`"),
        ("log_fmt_logfile", "%(message)d", "`message` is not a number"),
        ("log_fmt_logfile", "%(message)", "must end in"),
        ("log_fmt_jid", "%(jid)99999999999s", "a width of at most"),
    ] {
        fleet.relay("top").with(key, value).brine("check").exits(1).says(key).says(complaint).says("master:");
    }
}
