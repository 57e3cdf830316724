//! Job caches that are old, over their quota, on a full disk, or damaged.

use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Node, Region, wait_for};

/// Returns 300 kB that do not compress well.
const BULKY_JOB: &str = "cmd.run 'head -c 225000 /dev/urandom | base64 -w0'";

/// Every node's cache is on a small file system of its own.
fn region_with_small_disks() -> Region<1> {
    let region = Region::start_in(Fleet::networked().impatient(), ["web1"]);
    for node in [&region.minions[0], &region.syndic, &region.top] {
        node.stop();
        let cache = node.cache_dir().display().to_string();
        node.host().run(&format!("mkdir -p {cache}; mount -t tmpfs -o size=16m,mode=700 small {cache}"));
        node.start();
    }
    region.top.wait_for_minions(&["web1"]);
    region
}

fn fill_disk(node: &Node) {
    // The check keeps this from ever filling a real disk.
    let script = "test $(stat -f -c %T .) = tmpfs; ! head -c 32M /dev/zero > ballast";
    node.host().run(&format!("cd {}; {script}", node.cache_dir().display()));
}

fn free_disk(node: &Node) {
    node.host().run(&format!("rm {}/ballast", node.cache_dir().display()));
}

#[track_caller]
fn wait_for_refusal(relay: &Node, reason: &str) {
    wait_for(&format!("{} to refuse a job", relay.id), || {
        let ran = relay.brine("exec --async --ttl 0 '*' test.ping");
        let is_refused = ran.code == Some(1) && ran.stdout.is_empty() && ran.stderr.contains(reason);
        if is_refused { Ok(()) } else { Err(ran.to_string()) }
    });
}

/// A job is running when the relay's disk fills, and returns while it is full.
fn assert_full_disk_loses_nothing(relay: &Node, Region { top, minions: [minion], .. }: &Region<1>) {
    let earlier = relay.brine("exec --show-jid web1 test.echo kept").succeeds().jid();
    let job = HELD_JOB.replace("echo released", "head -c 225000 /dev/urandom | base64 -w0 | tee output");
    let running = top.issue(&format!("web1 {job}"));
    top.wait_for_status(&running, json!({"web1": "running"}));
    fill_disk(relay);
    minion.release();
    wait_for_refusal(relay, "full");
    relay.brine(&format!("exec web1 {MARKING_JOB}")).exits(1).says("full");

    free_disk(relay);
    top.wait_for_status(&running, json!({"web1": "returned"}));
    top.wait_for_returns(&running, json!({"web1": fs_err::read_to_string(minion.path("output")).unwrap()}));
    minion.assert_starts(relay, 1);
    relay.kill();
    relay.start();
    assert_eq!(relay.json(&format!("run jobs.lookup_jid {earlier}")), json!({"web1": "kept"}));
    assert!(!relay.log().contains("damaged"));
}

#[test]
fn a_master_with_a_full_disk_refuses_jobs_and_recovers() {
    let region = region_with_small_disks();
    assert_full_disk_loses_nothing(&region.top, &region);
}

#[test]
fn a_syndic_with_a_full_disk_refuses_jobs_and_recovers() {
    let region = region_with_small_disks();
    assert_full_disk_loses_nothing(&region.syndic, &region);
}

#[test]
fn a_job_sent_through_a_syndic_with_a_full_disk_runs_once() {
    let Region { top, syndic, minions: [minion], .. } = &region_with_small_disks();
    fill_disk(syndic);
    wait_for_refusal(syndic, "full");
    let padding: String = std::iter::repeat_with(fastrand::alphabetic).take(100_000).collect();
    let job = MARKING_JOB.replace("echo", &format!(": {padding}; echo"));
    let jid = top.issue(&format!("--ttl 600 web1 {job}"));
    syndic.wait_for_log("is the disk full?");

    free_disk(syndic);
    top.wait_for_status(&jid, json!({"web1": "returned"}));
    minion.assert_starts(top, 1);
}

#[test]
fn a_minion_with_a_full_disk_starts_nothing_that_it_cannot_journal() {
    let Region { top, minions: [minion], .. } = &region_with_small_disks();
    let running = top.issue(&format!("web1 {HELD_JOB}"));
    minion.wait_for_start();
    fill_disk(minion);
    let ran = top.brine(&format!("exec web1 {MARKING_JOB}")).exits(1);
    ran.prints("the job was not started").prints("No space left on device");
    assert_eq!(top.exec("web1 test.ping"), json!({"web1": true}));
    minion.release();
    top.wait_for_returns(&running, json!({"web1": "released"}));

    free_disk(minion);
    minion.assert_starts(top, 1);
}

#[test]
fn old_jobs_are_dropped_unless_they_are_still_open() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let open = top.issue(&format!("web1 {HELD_JOB}"));
    let done = top.issue("web1 test.ping");
    top.wait_for_returns(&done, json!({"web1": true}));
    top.set("keep_jobs_seconds", 1).reload();
    top.wait_for_returns(&done, json!({}));
    assert_eq!(top.json(&format!("run jobs.status {open}")), json!({"web1": "running"}));
    minion.release();
    top.wait_for_json("run jobs.list_jobs", &json!({}));
}

#[test]
fn a_master_over_its_quota_refuses_jobs_and_holds_returns_back_until_it_has_room() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    let held = top.issue(&format!("web1 {HELD_JOB}"));
    top.wait_for_status(&held, json!({"web1": "running"}));
    (0..6).for_each(|_| drop(top.exec(&format!("web1 {BULKY_JOB}"))));
    top.set("max_cache_bytes", 1 << 20).reload();
    wait_for_refusal(top, "raise max_cache_bytes");
    minion.release();
    syndic.wait_for_json("exec --static web1 saltutil.running", &json!({"web1": []}));
    assert_eq!(top.brine(&format!("run jobs.wait {held} timeout=1 --out=json")).absence("web1"), "running");

    top.set("max_cache_bytes", 1 << 30).reload();
    top.wait_for_returns(&held, json!({"web1": "released"}));
    minion.assert_starts(top, 1);

    top.set("max_cache_bytes", 1 << 20).reload();
    wait_for_refusal(top, "lower keep_jobs_seconds");
    top.set("keep_jobs_seconds", 1).reload();
    top.wait_for_minions(&["web1"]);
}

#[test]
fn a_cut_off_syndic_over_its_quota_refuses_jobs_and_loses_no_return() {
    let Region { top, syndic, minions: [minion], fleet } =
        &Region::start_in(Fleet::networked().impatient(), ["web1"]);
    syndic.set("max_cache_bytes", 1 << 20).reload();
    let job = HELD_JOB.replace("echo released", "head -c 225000 /dev/urandom | base64 -w0");
    let jids = [(); 16].map(|()| top.issue(&format!("web1 {job}")));
    jids.iter().for_each(|jid| top.wait_for_status(jid, json!({"web1": "running"})));
    fleet.network().cut(&["top"], &["eu-1"]);
    syndic.wait_for_log("lost the link to top");
    minion.release();
    syndic.wait_for_log("the job cache is full");
    wait_for_refusal(syndic, "raise max_cache_bytes");

    fleet.network().heal();
    for jid in jids {
        top.wait_for_status(&jid, json!({"web1": "returned"}));
        assert_eq!(top.json(&format!("run jobs.lookup_jid {jid}"))["web1"].as_str().unwrap().len(), 300_000);
    }
    minion.assert_starts(syndic, 16);
}

#[test]
fn a_damaged_job_cache_is_set_aside_and_the_keys_are_kept() {
    let Region { top, syndic, minions: [minion], .. } = &Region::start(["web1"]);
    for relay in [top, syndic] {
        let jid = relay.brine("exec --show-jid web1 test.ping").succeeds().jid();
        relay.stop();
        let file = relay.cache_dir().join("jobs/db");
        let noise = vec![0xa5; fs_err::read(&file).unwrap().len()];
        fs_err::write(file, noise).unwrap();

        relay.start();
        relay.wait_for_log("the job cache is damaged");
        let aside = relay.cache_dir().join("jobs.damaged-1");
        assert!(aside.join("db").is_file() && relay.log().contains(aside.to_str().unwrap()));
        assert_eq!(relay.json(&format!("run jobs.lookup_jid {jid}")), json!({}));
        top.wait_for_minions(&["web1"]);
    }
    minion.assert_starts(top, 0);
}
