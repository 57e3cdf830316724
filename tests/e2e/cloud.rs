//! `brine cloud` against moto. Every command has the endpoint in its environment, so none can reach AWS.

mod faults;
mod joining;
mod ledger;
mod moto;
mod namesakes;
mod settings;

use std::process::Command;

use serde_json::{Value, json};

use self::moto::Moto;
use crate::events::Watcher;
use crate::fleet::{Fleet, Node, Ran, Running, in_repository, names, wait_for};

const SECRET: &str = "dummy-secret";
const PROFILE: &str =
    "web: {provider: aws, image: ami-12c6146b, size: t3.micro, deploy: False, tag: {team: shop}}";

/// An operator at a master.
struct Operator<'a> {
    top: &'a Node,
    moto: &'a Moto,
}

/// One test, since moto takes seconds to start and to load its images.
#[test]
fn hosts_are_created_once_join_their_site_and_are_destroyed() {
    let fleet = Fleet::new().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let fleet = fleet.claiming("eu", &["*.eu"]);
    let (top, syndic) = (fleet.relay("top"), fleet.relay("eu-1"));
    top.write(
        "gone.sls",
        "gone:\n  caller.file.touch:\n    - args: [{{ opts.root_dir }}/gone-{{ data.name }}]\n",
    );
    top.set("reactor", json!([{"salt/cloud/*/destroyed": [top.path("gone.sls")]}]));
    top.set("file_roots", json!({"base": [top.path("roots")]}));
    top.start();
    syndic.start();
    top.accept(&["eu-1"]);
    let (moto, watcher) = (Moto::start(), Watcher::at(&top));
    let provider =
        json!({"driver": "ec2", "id": "testing", "key": SECRET, "location": "eu-west-1", "keyname": "ops"});
    top.write("cloud.providers", &json!({"aws": provider}).to_string());
    top.write("cloud.profiles", PROFILE);
    let operator = Operator { top: &top, moto: &moto };

    prints_and_fires_what_salt_does(&operator, &watcher);
    top.write("cloud.profiles.d/joiner.conf", "joiner: {extends: web, deploy: True}");
    joining::a_host_joins_and_leaves(&operator, &fleet);
    settings::files_merge_into_the_request(&operator);
    settings::mistakes_create_nothing(&operator);
    settings::keys_come_from_the_environment_or_the_role(&operator);
    faults::no_fault_makes_a_second_host(&operator);
    faults::failures_stay_with_their_host(&operator);
    namesakes::only_the_meant_host_and_key_go(&operator, &fleet);
    ledger::version_1_is_read_and_a_newer_one_refused(&operator);
    settings::a_map_in_file_roots_names_an_image(&operator);
    operator.assert_no_secret_in(&format!("{:?}{}", watcher.all(), top.log()));
}

fn prints_and_fires_what_salt_does(operator: &Operator, watcher: &Watcher) {
    operator.top.write("cloud", "query.selection: [instanceType, state]\n");
    operator.top.write("map", "web: [one, two]\n");
    let mut expected = Vec::new();
    for line in fs_err::read_to_string(in_repository("tests/e2e/cloud/stock.jsonl")).unwrap().lines() {
        let stock: Value = serde_json::from_str(line).unwrap();
        let ran = operator.run(stock["line"].as_str().unwrap()).exits(stock["code"].as_i64().unwrap() as i32);
        assert_eq!(steady(&ran.json()), steady(&stock["output"]), "{ran}");
        expected.extend(stock["events"].as_array().unwrap().iter().map(steady));
    }
    let fired = wait_for("the events", || {
        let all = watcher.all().into_iter().filter(|(tag, _)| tag.starts_with("salt/cloud/"));
        let fired: Vec<_> = all.map(|event| steady(&json!(event))).collect();
        if fired.len() >= expected.len() { Ok(fired) } else { Err(format!("{fired:#?}")) }
    });
    assert_eq!(fired, expected);

    let listed = |kind| operator.json(&format!("--list-{kind} aws"))["aws"]["ec2"].take();
    assert_eq!(listed("locations")["eu-west-1"]["name"], "eu-west-1");
    let size = json!({"id": "t3.micro", "cores": "2", "disk": "EBS", "ram": "1 GiB"});
    assert_eq!(listed("sizes")["General Purpose"]["t3.micro"], size);
    let images = listed("images");
    assert_eq!(images[&names(&images)[0]]["imageId"], names(&images)[0]);
}

/// Without what differs from run to run, what only Brine sends, and Salt's "error" about `deploy: False`.
fn steady(value: &Value) -> Value {
    const LEFT_OUT: [&str; 5] =
        ["_stamp", "_origin", "TagSpecification", "clientToken", "networkInterfaceSet"];
    let counts = |(key, value): &(&String, &Value)| {
        !LEFT_OUT.iter().any(|start| key.starts_with(start)) && value.get("No Deploy").is_none()
    };
    let is_random = |text: &str| {
        let is_id = text.len() > 16 && !text.contains([' ', '/']);
        is_id || text.parse::<std::net::Ipv4Addr>().is_ok()
    };
    match value {
        Value::Object(fields) => {
            fields.iter().filter(counts).map(|(key, value)| (key, steady(value))).collect()
        }
        Value::Array(items) => items.iter().map(steady).collect(),
        Value::String(text) if is_random(text) => json!("…"),
        other => other.clone(),
    }
}

impl Operator<'_> {
    fn command(&self, line: &str) -> Command {
        let mut command = self.top.command(&format!("cloud --out=json {line}"));
        command.env("AWS_ENDPOINT_URL", &self.moto.url).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &self.moto.url);
        command
    }

    #[track_caller]
    fn run(&self, line: &str) -> Ran {
        self.run_with(line, &[])
    }

    #[track_caller]
    fn run_with(&self, line: &str, variables: &[(&str, &str)]) -> Ran {
        let ran = Running::start(self.command(line).envs(variables.iter().copied())).finish();
        self.assert_no_secret_in(&ran.to_string());
        ran
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        self.run(line).succeeds().json()
    }

    #[track_caller]
    fn assert_no_secret_in(&self, text: &str) {
        // The last is how user data starts in base64.
        for secret in [SECRET, "join_token:", "IyEvYmluL3No"] {
            assert!(!text.contains(secret), "{secret} shows in {text}");
        }
    }
}
