//! Prometheus's own judgement of the page and the example rules.

use std::collections::BTreeSet;
use std::path::Path;

use super::{SERVER, curl, get, wait_for_values, watched};
use crate::fleet::{Ran, Region, Running, in_repository, program};

/// `tests/run` unpacks it.
fn promtool(line: &str, input: &Path) -> Ran {
    let mut command = program(&in_repository("target/promtool"));
    command.args(line.split(' ')).current_dir(in_repository("monitoring"));
    Running::start(command.stdin(fs_err::File::open(input).unwrap().into_file())).finish()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
}

fn metrics_in(text: &str) -> BTreeSet<String> {
    let names = words(text).filter(|word| word.starts_with("brine_") || word.starts_with("process_"));
    let family = |name: &str| {
        ["_bucket", "_sum", "_count"]
            .iter()
            .find_map(|part| name.strip_suffix(part))
            .unwrap_or(name)
            .to_owned()
    };
    // The Rust modules that a log names are no metrics.
    names.filter(|name| *name != "brine_node").map(family).collect()
}

fn read(path: &str) -> String {
    fs_err::read_to_string(in_repository(path)).unwrap()
}

#[test]
fn the_example_rules_are_valid_and_each_fires_when_it_should() {
    for line in ["check config prometheus.yml", "check rules alerts.yml", "test rules alerts_test.yml"] {
        promtool(line, "/dev/null".as_ref()).succeeds();
    }
    let alerts = |text: &str| -> BTreeSet<_> {
        words(text).filter(|word| word.starts_with("Brine") && *word != "Brine").map(String::from).collect()
    };
    assert_eq!(alerts(&read("monitoring/alerts.yml")), alerts(&read("monitoring/alerts_test.yml")));
}

#[test]
fn a_live_page_is_valid_and_has_what_the_rules_and_the_manual_name() {
    let Region { top, syndic, minions: _minions, fleet } = &Region::start_in(watched(), ["a"]);
    top.set("master_job_cache", "pgjsonb").set("returner.pgjsonb.host", "/no/such/socket").reload();
    for relay in [top, syndic] {
        wait_for_values(relay, &[("brine_link_up{child=eu-1,parent=top}", 1)]);
        fs_err::write(fleet.path("page"), get(relay, "/metrics").1).unwrap();
        promtool("check metrics", &fleet.path("page")).succeeds();
    }
    assert!(curl(top, &["--head", &format!("{SERVER}/metrics")]).contains("text/plain; version=0.0.4"));

    let (_, page) = get(top, "/metrics");
    let samples: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
    let (served, rules) = (metrics_in(&samples.join("\n")), read("monitoring/alerts.yml"));
    assert_eq!(metrics_in(&read("docs/monitoring.md")), served);
    assert_eq!(metrics_in(&rules).difference(&served).next(), None);
    // A rule that selects a label which never occurs would stay silent for ever.
    for (before, after) in
        rules.lines().filter_map(|line| line.split_once("\"}")).filter_map(|it| it.0.rsplit_once('{'))
    {
        let name = words(before).last().unwrap();
        let is_served = |line: &&str| line.starts_with(name) && line.contains(after);
        assert!(
            after.starts_with("job=") || after.contains("!~") || samples.iter().any(is_served),
            "{name} {after}"
        );
    }
}
