//! Links, minions, the backlog, and certificates.

use std::time::SystemTime;

use serde_json::json;

use super::{get, scrape, wait_for_scrape, wait_for_values, watched};
use crate::fleet::{HELD_JOB, Node, Region, Running, program, wait_for};

const AGE: &str = "brine_outbox_age_seconds";
const ROUND_TRIP: &str = "brine_link_round_trip_seconds{child=eu-1,parent=top}";

fn assert_all_is_well(Region { top, syndic, .. }: &Region<2>) {
    for (relay, attached) in [(top, 0), (syndic, 2)] {
        let well = [
            ("brine_cut_off", 0),
            ("brine_link_up{child=eu-1,parent=top}", 1),
            ("brine_relay_up{relay=eu-1,site=eu}", 1),
            ("brine_relay_cut_seconds{relay=eu-1,site=eu}", 0),
            ("brine_minions_known{site=eu}", 2),
            ("brine_minions_connected{site=eu}", 2),
            ("brine_minions_attached", attached),
            ("brine_jobs_waiting{site=eu}", 0),
            ("brine_outbox_depth", 0),
            (AGE, 0),
            ("brine_outbox_event_bytes", 0),
        ];
        assert!(wait_for_values(relay, &well)[ROUND_TRIP] > 0.0);
    }
}

#[test]
fn a_cut_link_builds_a_backlog_that_ages_and_then_drains() {
    let region = Region::start_in(watched(), ["a", "b"]);
    let Region { top, syndic, minions: [a, b], fleet } = &region;
    assert_all_is_well(&region);
    let running = top.issue(&format!("'*' {HELD_JOB}"));
    top.wait_for_status(&running, json!({"a": "running", "b": "running"}));

    fleet.network().cut(&["top"], &["eu-1"]);
    top.wait_for_connected(0);
    let queued = top.issue("--ttl 600 a test.ping");
    let behind = [
        ("brine_cut_off", 0),
        ("brine_link_up{child=eu-1,parent=top}", 0),
        ("brine_relay_up{relay=eu-1,site=eu}", 0),
        ("brine_minions_known{site=eu}", 2),
        ("brine_minions_connected{site=eu}", 0),
        ("brine_jobs_waiting{site=eu}", 2),
        ("brine_jobs_waiting{site=global}", 0),
        ("brine_outcomes_waiting{site=eu,outcome=unknown}", 2),
        ("brine_outcomes_waiting{site=eu,outcome=queued}", 1),
    ];
    let at_top = wait_for_values(top, &behind);
    assert!(!at_top.contains_key(ROUND_TRIP) && at_top["brine_links_lost_total{peer=relay}"] >= 1.0);
    // It counts from the loss of the link, which came some 3 s after the cut, and not from the start.
    let cut = at_top["brine_relay_cut_seconds{relay=eu-1,site=eu}"];
    assert!(cut > 0.0 && cut < now() - at_top["process_start_time_seconds"] - 1.5, "{at_top:#?}");
    top.brine("tree").prints("2 jobs waiting (1 queued, 2 unknown)").prints("OUT OF REACH for ");
    assert_eq!(top.json("tree")["sites"][1]["waiting"], json!({"jobs": 2, "queued": 1, "unknown": 2}));

    wait_for_values(syndic, &[("brine_cut_off", 1), ("brine_link_up{child=eu-1,parent=top}", 0)]);
    assert_eq!(get(syndic, "/readyz").0, 200);
    a.release();
    wait_for_values(syndic, &[("brine_outbox_depth", 1)]);
    wait_for_scrape(syndic, "the outbox to age", |it| it[AGE] > 2.0);
    b.release();
    let before = wait_for_values(syndic, &[("brine_outbox_depth", 2)]);
    assert!(before[AGE] > 2.0);
    syndic.brine("tree").prints("outbox: 2 outcomes, ");
    syndic.exec("a event.send deploy/done");
    wait_for_scrape(syndic, "an event to wait", |it| {
        it["brine_outbox_event_bytes"] > before["brine_outbox_event_bytes"]
    });

    syndic.stop();
    syndic.start();
    let after = wait_for_scrape(syndic, "the outbox to be read", |it| it.contains_key(AGE));
    assert!(after["brine_outbox_depth"] >= 2.0 && after[AGE] > before[AGE], "{after:#?}");

    fleet.network().heal();
    top.wait_for_status(&queued, json!({"a": "returned"}));
    assert_all_is_well(&region);
    b.stop();
    top.brine("key -y -d a").succeeds();
    for relay in [top, syndic] {
        wait_for_values(
            relay,
            &[("brine_minions_known{site=eu}", 1), ("brine_minions_connected{site=eu}", 0)],
        );
    }
}

#[test]
fn the_tree_shows_the_outbox_of_a_syndic_whose_own_link_is_up() {
    let fleet = watched().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let fleet = fleet.site("paris", Some("eu"), &["paris-1"]);
    let [top, eu, _paris] = ["top", "eu-1", "paris-1"].map(|id| fleet.relay(id).started());
    let minion = fleet.minion("a", "paris-1").started();
    top.accept(&["eu-1", "paris-1"]);
    top.admit(&["a"]);
    wait_for_values(
        &top,
        &[("brine_link_up{child=paris-1,parent=eu-1}", 1), ("brine_minions_connected{site=paris}", 1)],
    );
    let wait_for_outbox = |outcomes| {
        wait_for("the outbox of paris-1", || {
            let relay = eu.json("tree")["sites"][1]["relays"]["paris-1"].take();
            if relay["outbox"]["outcomes"] == outcomes { Ok(()) } else { Err(relay.to_string()) }
        })
    };
    top.issue(&format!("a {HELD_JOB}"));
    minion.wait_for_start();
    top.kill();
    minion.release();
    wait_for_outbox(json!(1));
    top.start();
    wait_for_outbox(json!(null));
}

#[test]
fn without_a_topology_a_parent_goes_by_its_address() {
    let fleet = watched();
    let top = fleet.relay("top").started();
    let syndic = fleet.relay("eu-1").with("syndic_master", fleet.address("top")).started();
    top.accept(&["eu-1"]);
    let link = format!("brine_link_up{{child=eu-1,parent={}}}", fleet.address("top"));
    wait_for_values(&syndic, &[(&link, 1)]);
    wait_for_values(&top, &[("brine_link_up{child=eu-1,parent=top}", 1)]);
    top.stop();
    wait_for_values(&syndic, &[(&link, 0), ("brine_cut_off", 1)]);
}

#[test]
fn the_expiry_is_that_of_the_certificates_in_use() {
    const EXPIRY: &str = "brine_certificate_expiry_timestamp_seconds";
    const CA: &str = "brine_ca_certificate_expiry_timestamp_seconds";
    const RENEWAL: &str = "brine_certificate_renewal_timestamp_seconds";
    let Region { top, syndic, .. } = &Region::start_in(watched().with("certificate_lifetime", 4), []);
    let first = wait_for_scrape(syndic, "a certificate", |it| it.contains_key(EXPIRY));
    assert_eq!(first[EXPIRY] - first[RENEWAL], 2.0);
    top.set("certificate_lifetime", 1000).reload();
    let renewed =
        wait_for_scrape(syndic, "a renewal", |it| it.get(EXPIRY).is_some_and(|at| *at > now() + 500.0));
    assert_eq!(renewed[EXPIRY], expiry_of(syndic, "node.crt"));
    let old = expiry_of(top, "ca.crt");
    assert_eq!([top, syndic].map(|relay| scrape(relay)[CA]), [old; 2]);

    // The renewal took over a second, so the new CA ends later.
    top.brine("key -y --rotate-ca").succeeds();
    let new = expiry_of(top, "ca.crt");
    assert!(new > old);
    for relay in [top, syndic] {
        wait_for_scrape(relay, "the new CA", |it| it.get(CA) == Some(&new));
    }
}

#[test]
fn the_process_is_measured_as_the_kernel_sees_it() {
    let fleet = watched();
    let (before, top) = (now(), fleet.relay("top").started());
    let samples =
        wait_for_scrape(&top, "some processor time", |it| it.get("process_cpu_seconds_total") > Some(&0.0));
    let read = |file| fs_err::read_to_string(format!("/proc/{}/{file}", top.pid())).unwrap();
    let figure = |file, name: &str| {
        read(file).split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap()
    };
    let open_files = fs_err::read_dir(format!("/proc/{}/fd", top.pid())).unwrap().count();
    for (series, expected) in [
        ("process_resident_memory_bytes", figure("status", "VmRSS:") * 1024.0),
        ("process_virtual_memory_bytes", figure("status", "VmSize:") * 1024.0),
        ("process_threads", figure("status", "Threads:")),
        ("process_open_fds", open_files as f64),
        ("process_max_fds", figure("limits", "Max open files")),
    ] {
        assert!(
            (0.5..=2.0).contains(&(samples[series] / expected)),
            "{series} is not near {expected}\n{samples:#?}"
        );
    }
    // The kernel gives the time of boot in whole seconds.
    assert!((before - 2.0..now() + 2.0).contains(&samples["process_start_time_seconds"]));
    assert!(samples["process_cpu_seconds_total"] < (now() - before + 1.0) * samples["process_threads"]);
    assert_eq!(samples[&format!("brine_build_info{{version={}}}", env!("CARGO_PKG_VERSION"))], 1.0);
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

fn expiry_of(node: &Node, file: &str) -> f64 {
    let script = r#"date +%s -d "$(openssl x509 -noout -enddate -in "$0" | cut -d= -f2)""#;
    let ran =
        Running::start(program("sh".as_ref()).args(["-c", script]).arg(node.pki_dir().join(file))).finish();
    ran.succeeds().stdout.trim().parse().unwrap()
}
