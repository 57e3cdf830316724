//! What `/healthz` and `/readyz` say of a relay that cannot work, and what asking costs.

use std::time::Instant;

use nix::sys::signal::Signal;
use nix::sys::stat::Mode;

use super::{SERVER, curl, get, scrape, wait_for_answer, wait_for_scrape, wait_for_values, watched};
use crate::fleet::{HELD_JOB, Region, wait_until};

#[test]
fn a_syndic_is_ready_from_its_enrolment_until_it_stops() {
    let fleet = watched().site("global", None, &["top"]).site("eu", Some("global"), &["eu-1"]);
    let (top, syndic) = (fleet.relay("top").started(), fleet.relay("eu-1").started());
    wait_for_answer(&syndic, "/readyz", 503, "its key must first be accepted");
    assert_eq!(get(&syndic, "/healthz"), (200, "ok\n".into()));
    wait_for_values(&syndic, &[("brine_healthy", 1), ("brine_ready", 0)]);
    wait_for_values(&top, &[("brine_keys{state=pending}", 1), ("brine_keys{state=accepted}", 0)]);

    top.accept(&["eu-1"]);
    wait_for_answer(&syndic, "/readyz", 200, "ok");
    wait_for_values(&syndic, &[("brine_ready", 1), ("brine_relay_info{relay=eu-1,role=syndic,site=eu}", 1)]);
    let (minion, _other) = (fleet.minion("web1", "eu-1").started(), fleet.minion("web2", "eu-1").started());
    top.admit(&["web1"]);
    top.wait_for_key("minions_pre", "web2");
    top.brine("key -y -r web2").succeeds();
    let keys = [
        ("brine_keys{state=pending}", 0),
        ("brine_keys{state=accepted}", 2),
        ("brine_keys{state=rejected}", 1),
    ];
    wait_for_values(&top, &keys);

    // The job keeps it draining.
    top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    syndic.begin_stop();
    wait_for_answer(&syndic, "/readyz", 503, "stopping");
}

#[test]
fn a_relay_without_room_is_healthy_but_not_ready() {
    let fleet = watched();
    let (top, _minion) = (fleet.relay("top"), fleet.minion("web1", "top").started());
    let cache = top.cache_dir().display().to_string();
    top.host().run(&format!("mkdir -p {cache}; mount -t tmpfs -o size=16m,mode=700 small {cache}"));
    top.set("max_cache_bytes", 8 << 20).start();
    top.admit(&["web1"]);
    let before = wait_for_values(&top, &[("brine_ready", 1), ("brine_job_cache_limit_bytes", 8 << 20)]);
    top.exec("web1 cmd.run 'head -c 75000 /dev/urandom | base64 -w0'");
    let size = "brine_job_cache_bytes";
    wait_until("the job cache to grow", || scrape(&top)[size] > before[size] + 75_000.0);

    top.host().run(&format!("! head -c 32M /dev/zero > {cache}/ballast"));
    wait_for_answer(&top, "/readyz", 503, "full");
    top.brine("exec web1 test.ping").exits(1);
    assert_eq!(get(&top, "/healthz").0, 200);
    wait_for_values(&top, &[("brine_ready", 0), ("brine_jobs_total{result=refused}", 1)]);
    top.host().run(&format!("rm {cache}/ballast"));
    wait_for_answer(&top, "/readyz", 200, "ok");
}

#[test]
fn a_stuck_hub_fails_health_and_is_still_scraped() {
    let fleet = watched();
    let top = fleet.relay("top");
    top.write("minion", "");
    top.start();
    top.wait_for_minions(&["top"]);
    // As a disk that hangs would, a pipe that nobody reads holds up the hub when it writes its audit log.
    let audit_log = top.path("var/log/brine/audit.log");
    fs_err::remove_file(&audit_log).unwrap();
    nix::unistd::mkfifo(&audit_log, Mode::S_IRWXU).unwrap();
    let mut ping = top.spawn("exec top test.ping");
    let without_census =
        wait_for_scrape(&top, "the hub to fall silent", |it| !it.contains_key("brine_jobs_open"));
    assert!(without_census.contains_key("brine_jobs_total{result=issued}"));
    wait_for_answer(&top, "/healthz", 503, "stuck");
    wait_for_answer(&top, "/readyz", 503, "stuck");
    wait_for_values(&top, &[("brine_healthy", 0), ("brine_ready", 0)]);

    fs_err::read(&audit_log).unwrap();
    ping.finish().succeeds();
    wait_for_answer(&top, "/healthz", 200, "ok");
    wait_for_values(&top, &[("brine_healthy", 1), ("brine_jobs_open", 0)]);
}

#[test]
fn a_flood_of_scrapes_shares_the_hubs_answers() {
    let Region { top, .. } = &Region::start_in(watched(), []);
    top.signal(Signal::SIGUSR2);
    top.wait_for_log("timing profile started");
    let began = Instant::now();
    let pages = curl(top, &["--parallel", "--parallel-max", "8", &format!("{SERVER}/metrics?n=[1-200]")]);
    // However slow the machine, each answer serves for 50 ms.
    let most = began.elapsed().as_millis() / 50 + 1;
    assert_eq!(pages.matches("\nbrine_jobs_open 0\n").count(), 200);

    top.signal(Signal::SIGUSR2);
    top.wait_for_log("census for the metrics: ");
    let log = top.log();
    let (count, _) = log.split_once("census for the metrics: ").unwrap().1.split_once(' ').unwrap();
    assert!(count.parse::<u128>().unwrap() <= most, "{count} is above {most}");
}
