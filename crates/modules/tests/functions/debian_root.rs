//! Runs tests as root in the throwaway Debian of `tests/debian-root`, and replays there what stock Salt did.

use std::process::Command;

use brine_value::{Map, Value, json, map};
use fancy_regex::Regex;

use crate::minion::{Minion, field};

/// Set for the copy of a test that runs on its throwaway host.
pub const INSIDE: &str = "BRINE_ON_SCRATCH_HOST";

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// Runs the calling test again in a root of its own, and `test` only there.
pub fn in_debian_root(test: impl FnOnce(&Minion)) {
    if std::env::var_os(INSIDE).is_none() {
        return run_test_through(&format!("{TESTS}/debian-root/enter"), &[]);
    }
    assert!(std::fs::exists("/run/throwaway").unwrap(), "{INSIDE} is set, but this is no throwaway root");
    test(&minion_with(Map::new()));
}

/// For use inside the root.
pub fn minion_with(mut options: Map) -> Minion {
    options.set("file_roots", map! { "base" => vec!["/srv/salt"] });
    options.set("pillar_roots", map! { "base" => vec!["/srv/pillar"] });
    let grains = options.get_str("grains").map(to_json);
    let minion = Minion::with_options(options);
    if let Some(grains) = grains {
        std::fs::write(minion.folder.path().join("grains"), grains).unwrap();
    }
    minion
}

pub fn run_test_through(enter: &str, args: &[&str]) {
    let mut command = Command::new(enter);
    command.args(args).arg(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    let output = command.env(INSIDE, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
}

/// Replays what `tests/record/scenarios.py` recorded from a stock minion.
pub fn replay(scenario: &str) {
    in_debian_root(|_| {
        let recording =
            std::fs::read_to_string(format!("{TESTS}/recorded/scenarios/{scenario}.jsonl")).unwrap();
        let (mut minion, mut masks) = (minion_with(Map::new()), Vec::new());
        let mut differences = Vec::new();
        for step in recording.lines().map(|line| json::parse(line).unwrap()) {
            let (kind, input) = step.as_map().unwrap().iter().next().unwrap();
            let words = || input.as_list().unwrap().iter().filter_map(Value::as_str).collect::<Vec<_>>();
            let ours = match kind.as_str().unwrap() {
                "shell" => shell(&input.to_string()).into(),
                "words" => answer(&minion, &words()),
                "shape" => shape(&answer(&minion, &words())),
                "mask" => {
                    masks.push(Regex::new(&input.to_string()).unwrap());
                    continue;
                }
                "config" => {
                    minion = minion_with(input.as_map().unwrap().clone());
                    continue;
                }
                other => panic!("{other} is no kind of step"),
            };
            let masked = |value| {
                let text = to_json(&sorted(value));
                masks.iter().fold(text, |text, mask| mask.replace_all(&text, "*").into_owned())
            };
            let (theirs, ours) = (masked(field(&step, "return")), masked(&ours));
            if ours != theirs {
                differences.push(format!("{input}\nSalt: {theirs}\nours: {ours}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    });
}

fn to_json(value: &Value) -> String {
    json::dump(value, &json::Style::default())
}

/// With keys as JSON has them, and in order.
fn sorted(value: &Value) -> Value {
    match value {
        Value::Map(map) => {
            let mut entries: Vec<_> =
                map.iter().map(|(key, value)| (key.to_string(), sorted(value))).collect();
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.into_iter().collect::<Map>().into()
        }
        Value::List(items) => items.iter().map(sorted).collect(),
        scalar => scalar.clone(),
    }
}

/// Keys and types, and of a list only its first item's. The recorder does the same.
fn shape(value: &Value) -> Value {
    match value {
        Value::Map(map) => map.iter().map(|(key, value)| (key.clone(), shape(value))).collect::<Map>().into(),
        Value::List(items) => items.iter().take(1).map(shape).collect(),
        Value::Null => "NoneType".into(),
        Value::Bool(_) => "bool".into(),
        Value::Int(_) => "int".into(),
        Value::Float(_) => "float".into(),
        Value::Str(_) => "str".into(),
        Value::Bytes(_) => "bytes".into(),
    }
}

#[track_caller]
pub fn shell(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Of a run of one state, gives only its result, comment and changes.
pub fn answer(minion: &Minion, words: &[&str]) -> Value {
    let (value, _) = minion.call(words);
    match value.as_map().and_then(|states| states.values().next()).filter(|_| words[0] == "state.single") {
        Some(state) => ["result", "comment", "changes"]
            .map(|key| (key, field(state, key).clone()))
            .into_iter()
            .collect::<Map>()
            .into(),
        None => value,
    }
}

/// Runs a state, written as on the command line, and gives its changes.
#[track_caller]
pub fn expect(minion: &Minion, line: &str, result: impl Into<Value>, comment: &str) -> String {
    let words = shlex::split(&format!("state.single {line}")).unwrap();
    let state = answer(minion, &words.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(*field(&state, "result"), result.into(), "{line}: {state}");
    assert!(field(&state, "comment").to_string().contains(comment), "{line}: {state}");
    field(&state, "changes").to_string()
}
