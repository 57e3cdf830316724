//! `brine run`.

use serde_json::json;

use crate::fleet::{HELD_JOB, Region, names};

#[test]
fn jobs_runners_read_the_job_cache() {
    let Region { top, minions: [slow, quick], .. } = &Region::start(["slow", "quick"]);
    let echo = top.issue("'q*' test.echo hello");
    top.wait_for_status(&echo, json!({"quick": "returned"}));
    quick.release();
    let held = top.issue(&format!("'*' {HELD_JOB}"));
    top.wait_for_status(&held, json!({"slow": "running", "quick": "returned"}));

    let listed = &top.json("run jobs.list_jobs")[&echo];
    assert_eq!([&listed["Function"], &listed["Target"], &listed["Target-type"]], ["test.echo", "q*", "glob"]);
    assert_eq!(listed["Arguments"], json!(["hello"]));
    assert_eq!(names(&top.json("run jobs.list_jobs search_function='cmd.*'")), [held.as_str()]);

    let printed = &top.json(&format!("run jobs.print_job {echo}"))[&echo];
    assert_eq!(printed["Minions"], json!(["quick"]));
    assert_eq!(printed["Result"], json!({"quick": {"return": "hello", "retcode": 0, "success": true}}));
    let with_missing = top.json(&format!("run jobs.lookup_jid {held} missing=True"));
    assert_eq!(with_missing, json!({"quick": "released", "slow": "Minion did not return"}));

    assert_eq!(top.json(&format!("run jobs.exit_success {held}")), json!({"quick": true, "slow": false}));
    assert_eq!(top.json("run jobs.last_run function=test.echo")[&echo], *printed);
    assert_eq!(names(&top.json("run jobs.last_run")), [held.as_str()]);
    assert_eq!(top.json("run jobs.last_run target=nothing"), false);

    let active = top.json("run jobs.active");
    assert_eq!(names(&active), [held.as_str()]);
    assert_eq!(names(&active[&held]["Running"][0]), ["slow"]);
    assert_eq!(active[&held]["Returned"], json!(["quick"]));
    slow.release();
    top.wait_for_json("run jobs.active", &json!({}));
}

#[test]
fn manage_runners_tell_up_from_down() {
    let Region { top, syndic, minions, .. } = &Region::start(["here", "gone"]);
    minions[1].stop();
    top.wait_for_connected(1);
    for relay in [top, syndic] {
        assert_eq!(relay.json("run manage.up"), json!(["here"]));
        assert_eq!(relay.json("run manage.down"), json!(["gone"]));
        assert_eq!(relay.json("run manage.present"), json!(["here"]));
        assert_eq!(relay.json("run manage.not_present"), json!(["gone"]));
        assert_eq!(relay.json("run manage.present subset=gone,other"), json!([]));
        assert_eq!(relay.json("run manage.status"), json!({"up": ["here"], "down": ["gone"]}));
    }
    let versions =
        json!({"Master": "3008.4", "Up to date": {"here": "3008.4"}, "Minion offline": {"gone": false}});
    assert_eq!(top.json("run manage.versions"), versions);

    assert_eq!(top.json("run manage.down removekeys=True"), json!(["gone"]));
    assert_eq!(top.json("key -L")["minions"], json!(["eu-1", "here"]));
}

#[test]
fn a_wrong_runner_call_says_what_is_wrong() {
    let Region { top, .. } = &Region::start([]);
    top.brine("run jobs.absent").exits(1).says("'jobs.absent' is not available");
    top.brine("run jobs.status").exits(2).says("job id");
    top.brine("run manage.up colour=red").exits(2).says("colour");
    top.brine("run jobs.status 20200102030405000123").exits(1).says("not in this relay's cache");
    top.brine("run -d manage").succeeds().prints("manage.versions");
}
