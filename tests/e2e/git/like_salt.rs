//! What is listed and served, against what stock Salt did with the same repositories.

use std::path::Path;

use brine_value::{json, yaml};
use serde_json::{Value, json};

use super::{Repository, masterless};
use crate::fleet::{Fleet, Running, in_repository, program};

#[test]
fn files_and_pillar_are_those_that_salt_gives() {
    let (fleet, folder) = (Fleet::new(), in_repository("tests/e2e/git"));
    let (here, read) = (fleet.path("here"), |name| fs_err::read_to_string(folder.join(name)).unwrap());
    fs_err::create_dir(&here).unwrap();
    Running::start(program(Path::new("sh")).arg(folder.join("repositories.sh")).arg(&here))
        .finish()
        .succeeds();
    let commit = Repository(here.join("one")).git("rev-parse heads/dev");
    fs_err::write(here.join("survey"), read("survey.jinja").replace("COMMIT", &commit[..10])).unwrap();
    let cases = yaml::load(&read("cases.yaml").replace("HERE", here.to_str().unwrap())).unwrap();
    let cases: Value = serde_json::from_str(&json::dump(&cases, &Default::default())).unwrap();
    let recorded: Value = serde_json::from_str(&read("recorded.json")).unwrap();

    let mut differences = Vec::new();
    for (name, case) in cases.as_object().unwrap() {
        let backend = if case.get("gitfs_remotes").is_some() { "gitfs" } else { "roots" };
        let minion = masterless(&fleet, "web1")
            .with("cachedir", json!(fleet.path("cache")))
            .with("fileserver_backend", json!([backend]))
            .with("file_roots", json!({"base": [here.join("roots")]}))
            .with("pillar_roots", json!({"base": [here.join("pillar_roots")]}));
        for (key, value) in case.as_object().unwrap() {
            minion.set(key, value.clone());
        }
        let ran = minion.brine(&format!("call --out=json slsutil.renderer {}/survey", here.display()));
        let found = serde_json::from_str::<Value>(&ran.stdout).unwrap_or_default()["local"].take();
        if found != recorded[name] {
            differences.push(format!("{name}:\nours   {found}\nSalt's {}\n{}", recorded[name], ran.stderr));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
