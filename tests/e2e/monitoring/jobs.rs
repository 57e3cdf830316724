//! The counts of jobs, files and pillar.

use serde_json::json;

use super::{get, scrape, wait_for_values, watched};
use crate::fleet::{HELD_JOB, Region};

#[test]
fn each_outcome_counts_once_at_the_jobs_origin() {
    let Region { top, syndic, minions: [a, b], .. } = &Region::start_in(watched(), ["alpha", "bravo"]);
    // Counters start with the process, so this leaves out the pings of the set-up.
    top.stop();
    top.start();
    top.wait_for_connected(2);
    top.exec("'*' test.ping");
    top.brine("exec alpha cmd.run false").exits(1);
    top.brine("exec bravo no_such.function").exits(1);
    top.exec("alpha cmd.run 'sleep 1.1'");
    let timed = scrape(top);
    assert_eq!(timed["brine_job_latency_seconds_bucket{le=+Inf}"], 5.0);
    assert!(timed["brine_job_latency_seconds_bucket{le=1}"] <= 4.0);
    assert!((1.1..300.0).contains(&timed["brine_job_latency_seconds_sum"]));
    assert_eq!(timed["brine_job_latency_seconds_bucket{le=300}"], 5.0);
    assert!(timed["brine_disk_commit_seconds_count"] >= 8.0 && timed["brine_disk_commit_seconds_sum"] > 0.0);

    b.stop();
    top.wait_for_connected(1);
    top.wait_for_status(&top.issue("--ttl 0 bravo test.ping"), json!({"bravo": "expired"}));
    top.brine("exec bravo test.ping").exits(1);
    let held = top.issue(&format!("alpha {HELD_JOB}"));
    a.wait_for_start();
    // A job that runs is open, and does not wait.
    wait_for_values(top, &[("brine_jobs_open", 1), ("brine_jobs_waiting{site=eu}", 0)]);
    a.kill();
    a.start();
    top.wait_for_status(&held, json!({"alpha": "interrupted"}));
    syndic.exec("alpha test.ping");
    let all = [
        ("brine_jobs_total{result=issued}", 7),
        ("brine_job_outcomes_total{outcome=succeeded}", 3),
        ("brine_job_outcomes_total{outcome=failed}", 2),
        ("brine_job_outcomes_total{outcome=expired}", 1),
        ("brine_job_outcomes_total{outcome=cancelled}", 1),
        ("brine_job_outcomes_total{outcome=interrupted}", 1),
        ("brine_job_latency_seconds_count", 5),
        ("brine_jobs_open", 0),
    ];
    wait_for_values(top, &all);
    let own = [("brine_jobs_total{result=issued}", 1), ("brine_job_outcomes_total{outcome=succeeded}", 1)];
    assert!(wait_for_values(syndic, &own)["brine_links_lost_total{peer=minion}"] >= 1.0);

    for (_, page) in [top, syndic].map(|relay| get(relay, "/metrics")) {
        assert!(["alpha", "bravo", "no_such", "cmd.run"].iter().all(|word| !page.contains(word)), "{page}");
    }
}

#[test]
fn a_file_is_a_miss_once_and_then_a_hit() {
    let Region { top, syndic, .. } = &Region::start_in(watched(), ["a", "b", "c"]);
    let expect = |relay, [hits, misses, own]: [u32; 3]| {
        let series =
            ["hit", "miss", "own"].map(|it| format!("brine_file_cache_requests_total{{result={it}}}"));
        wait_for_values(relay, &[(&series[0], hits), (&series[1], misses), (&series[2], own)]);
    };
    top.write("srv/salt/large", &"large\n".repeat(200_000));
    top.exec("a cp.cache_file salt://large");
    expect(syndic, [0, 1, 0]);
    top.exec("'*' cp.cache_file salt://large");
    // The first minion has its own copy.
    expect(syndic, [2, 1, 0]);
    expect(top, [0, 0, 1]);

    // Small files travel in bundles, and these three minions ask at once.
    top.write("srv/salt/app/init.sls", "include: [app.more]\none: test.succeed_without_changes\n");
    top.write("srv/salt/app/more.sls", "two: test.succeed_without_changes\n");
    top.exec("'*' state.apply app");
    expect(syndic, [6, 3, 0]);
    expect(top, [0, 0, 3]);
}

#[test]
fn pillar_is_fresh_cached_or_failed() {
    let Region { top, syndic, fleet, .. } = &Region::start_in(watched(), ["a"]);
    let count = |relay, result| scrape(relay)[&format!("brine_pillar_requests_total{{result={result}}}")];
    top.write("srv/pillar/top.sls", "base: {'*': [own]}\n");
    top.write("srv/pillar/own.sls", "{{ 1 / }}\n");
    assert_eq!(count(top, "failed"), 0.0);
    top.brine("exec a pillar.items");
    assert!(count(top, "failed") >= 1.0 && count(syndic, "failed") >= 1.0);

    top.write("srv/pillar/own.sls", "secret: 1\n");
    let fresh = count(syndic, "fresh");
    top.exec("a pillar.items");
    assert!(count(syndic, "fresh") > fresh && count(syndic, "cached") == 0.0);

    fleet.network().cut(&["top"], &["eu-1"]);
    assert!(syndic.exec("a pillar.items")["a"].get("secret").is_some());
    assert!(count(syndic, "cached") >= 1.0);
}
