//! Functions on a real minion, from `exec` and from `call`.

use nix::unistd::Pid;
use serde_json::json;

use crate::fleet::{Fleet, HELD_JOB, Region, is_alive, names, wait_until};

#[test]
fn arguments_arrive_typed_and_options_reach_the_command() {
    let Region { top, .. } = &Region::start(["web1"]);
    let returned = &top.exec("web1 test.arg_clean 3 '[a, true]' text size=1.5 'map={k: null}'")["web1"];
    assert_eq!(
        *returned,
        json!({"args": [3, ["a", true], "text"], "kwargs": {"size": 1.5, "map": {"k": null}}})
    );
    let both = top.exec("web1 test.echo,grains.get hello , id");
    assert_eq!(both["web1"], json!({"test.echo": "hello", "grains.get": "web1"}));

    let command = "'pwd; cat; echo $WHO >&2; exit 7' cwd=/ stdin=fed 'env={WHO: me}'";
    let all =
        &top.brine(&format!("exec --static --out=json web1 cmd.run_all {command}")).exits(1).json()["web1"];
    assert_eq!(
        [&all["stdout"], &all["stderr"], &all["retcode"]],
        [&json!("/\nfed"), &json!("me"), &json!(7)]
    );
    top.brine("exec web1 sys.doc cmd.run").succeeds().prints("CLI Example");
}

#[test]
fn output_arrives_whole_up_to_the_cap_and_is_marked_beyond_it() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let output = || top.exec("web1 cmd.run 'seq 200000'")["web1"].as_str().unwrap().to_owned();
    assert!(output().lines().map(|line| line.parse::<u32>().unwrap()).eq(1..=200_000));

    minion.stop();
    minion.set("max_output_bytes", 4096).start();
    top.wait_for_minions(&["web1"]);
    let cut = output();
    assert!(cut.starts_with("1\n2\n") && cut.contains("[output cut") && cut.len() < 4096 + 256, "{cut}");
}

#[test]
fn a_timeout_kills_the_whole_process_group() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let command = "'sleep 300 & echo $! > $SALT_CONFIG_DIR/grandchild; wait'";
    top.brine(&format!("exec web1 cmd.run {command} timeout=3")).exits(1).prints("Timed out after 3 seconds");
    let pid = fs_err::read_to_string(minion.path("grandchild")).unwrap().trim().parse().unwrap();
    wait_until("the grandchild to die", || !is_alive(Pid::from_raw(pid)));
}

#[test]
fn slow_jobs_never_block_another() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    let jids: Vec<_> = (0..12).map(|_| top.issue(&format!("web1 {HELD_JOB}"))).collect();
    wait_until("all to run at once", || minion.starts() == jids.len());
    assert_eq!(top.exec("web1 cmd.run 'echo through'"), json!({"web1": "through"}));
    assert_eq!(top.exec("web1 saltutil.running")["web1"].as_array().unwrap().len(), jids.len());
}

#[test]
fn a_job_can_be_found_and_stopped() {
    let Region { top, minions: [minion], .. } = &Region::start(["web1"]);
    for (function, signal) in [("kill_job", 9), ("term_job", 15)] {
        let earlier = minion.starts();
        let jid = top.issue(&format!("web1 {HELD_JOB}"));
        wait_until("the job to start", || minion.starts() > earlier);
        let find = format!("web1 saltutil.find_job {jid}");
        assert_eq!(top.exec(&find)["web1"]["fun"], "cmd.run");
        assert_eq!(minion.json("call saltutil.running")["local"][0]["jid"], jid);

        top.exec(&format!("web1 saltutil.{function} {jid}"));
        top.wait_for_status(&jid, json!({"web1": "returned"}));
        top.brine(&format!("run jobs.lookup_jid {jid}")).prints(&format!("stopped by signal {signal}"));
        assert_eq!(top.exec(&find), json!({"web1": {}}));
    }
}

#[test]
fn call_runs_a_function_beside_the_daemon() {
    let Region { minions: [minion], .. } = &Region::start(["web1"]);
    assert_eq!(minion.brine("call test.ping").succeeds().stdout, "local:\n    True\n");
    assert_eq!(minion.json("call grains.get id"), json!({"local": "web1"}));
}

#[test]
fn call_local_needs_no_daemon() {
    let fleet = Fleet::new();
    let host = fleet.minion("alone", "absent");
    host.write("grains", "rack: 12\n");
    assert_eq!(host.json("call --local grains.item id rack"), json!({"local": {"id": "alone", "rack": 12}}));
    assert!(names(&host.json("call --local sys.list_functions")["local"]).contains(&"cmd.run".to_owned()));
    host.brine("call --local cmd.run 'exit 7'").exits(1);
    host.brine("call --local --retcode-passthrough cmd.run 'exit 7'").exits(7);
    host.brine("call --local no.such").exits(255);
}

#[test]
fn output_is_cut_at_64_mib_by_default() {
    let Region { top, .. } = &Region::start(["web1"]);
    let ran = top.brine("exec --out=newline_values_only web1 cmd.run 'head -c 70M /dev/zero | tr -c x x'");
    let (kept, rest) = ran.stdout.split_at(ran.stdout.find('\n').unwrap_or(0));
    assert_eq!((ran.code, kept.len()), (Some(0), 64 << 20), "{}", ran.stderr);
    assert!(rest.contains("[output cut: it had 73400320 bytes"), "{rest}");
}
