//! Stock minions are targeted, batched and accounted for as native ones are.

use serde_json::{Value, json};

use super::{IDS, Site, assert_starts, each, starts, wait_for_answers};
use crate::fleet::{Fleet, HELD_JOB, MARKING_JOB, Stock, names, wait_until};

const MIXED: [&str; 4] = ["native", "s3006", "s3007", "s3008"];

#[test]
fn a_mixed_fleet_is_accepted_at_the_top_targeted_and_batched() {
    let Site { top, minions, fleet, .. } = &Site::without_minions_running(Fleet::with_default_ports());
    let native = fleet.minion("native", "eu-1").with("grains", json!({"role": "web"})).started();
    for (minion, role) in minions.iter().zip(["web", "db", "web"]) {
        minion.node.set("grains", json!({ "role": role }));
        minion.start();
    }
    MIXED.iter().for_each(|id| top.wait_for_key("minions_pre", id));
    top.brine("exec '*' test.ping").exits(2);
    top.brine("key -y -A").succeeds();
    wait_for_answers(top, &MIXED);
    assert_eq!(top.json("run manage.up"), json!(MIXED));
    let releases: Value = minions.iter().map(|minion| (minion.id(), minion.release)).collect();
    assert_eq!(top.exec("'s*' test.version"), releases);

    top.wait_for_json("exec --preview-target -G 'role:*'", &json!(MIXED));
    let by_address = format!("-S {}", fleet.ip("s3008"));
    for (target, matched) in [
        ("-G role:web", &["native", "s3006", "s3008"][..]),
        ("-C 'G@role:web and not G@saltversion:3006.*'", &["native", "s3008"]),
        ("-C 'P@role:d.+ or E@nat.*'", &["native", "s3007"]),
        (&by_address, &["s3008"]),
        ("--site eu '*6'", &["s3006"]),
    ] {
        assert_eq!(names(&top.exec(&format!("{target} {MARKING_JOB}"))), matched, "{target}");
    }
    assert_starts(top, minions, [2, 1, 3]);
    native.assert_starts(top, 3);

    for window in [1, 2] {
        let log = fleet.path(&format!("window-{window}"));
        let job = format!("cmd.run 'echo 1 >> {0}; sleep 0.5; echo -1 >> {0}'", log.display());
        assert_eq!(names(&top.exec(&format!("-b {window} '*' {job}"))), MIXED);
        let steps = fs_err::read_to_string(log).unwrap();
        assert_eq!(steps.lines().count(), 8);
        let mut running = 0;
        for step in steps.lines() {
            running += step.parse::<i32>().unwrap();
            assert!(running <= window, "-b {window}:\n{steps}");
        }
    }

    let failing = "cmd.run 'echo >> $SALT_CONFIG_DIR/starts; exit 3'";
    let ran = top.brine(&format!("exec -b 1 --failhard --static --out=json 's*' {failing}")).exits(1);
    assert_eq!(["s3007", "s3008"].map(|id| ran.absence(id)), ["cancelled"; 2]);
    assert_starts(top, minions, [4, 2, 4]);
}

#[test]
fn arguments_and_returns_cross_unchanged() {
    // The minion itself replaces a return above this size, 1 MiB by default, with `VALUE_TRIMMED`.
    let site = Site::without_minions_running(Fleet::with_default_ports()).with("max_event_size", 16 << 20);
    let Site { top, minions, fleet, .. } = &site.with_minions_running();
    let echoed = top.exec("'*' test.arg_clean 1 2.5 '[a, {b: null}]' größe name=True");
    let expected = json!({"args": [1, 2.5, ["a", {"b": null}], "größe"], "kwargs": {"name": true}});
    assert_eq!(echoed, each(&IDS, expected));
    let both = json!({"test.echo": "hello", "test.ping": true});
    assert_eq!(top.exec("'*' test.echo,test.ping hello ,"), each(&IDS, both));

    let path = fleet.path("returns");
    let options = format!("--return-config other --return-kwargs '{}'", json!({ "filename": path }));
    top.exec(&format!("'*' test.true --return rawfile_json {options}"));
    wait_until("their returners", || {
        fs_err::read_to_string(&path).unwrap_or_default().matches(r#""ret_config": "other""#).count() == 3
    });

    // 6.9 MB from each.
    let returns = top.exec("'*' cmd.run 'seq 1000000'");
    for id in IDS {
        let numbers = returns[id].as_str().unwrap().lines().map(str::parse::<u32>);
        assert!(numbers.eq((1..=1_000_000).map(Ok)), "{id} returned {:.200}", returns[id].to_string());
    }

    // `cmd.run` replaces what is not UTF-8, and `file.read` returns the bytes.
    let path = fleet.path("latin-1");
    fs_err::write(&path, b"caf\xe9 \xff\x00.").unwrap();
    let text = top.exec(&format!("'*' cmd.run 'cat {}'", path.display()));
    assert_eq!(text, each(&IDS, "caf\u{fffd} \u{fffd}\0."));
    let ran = top.brine(&format!("exec --out=raw '*' file.read {} binary=True", path.display())).succeeds();
    minions.iter().fold(ran, |ran, minion| ran.prints(&format!(r"'{}': b'caf\xe9 \xff\x00.'", minion.id())));
}

#[test]
fn a_running_job_is_awaited_beyond_the_timeout_and_can_be_cancelled() {
    let Site { top, minions, .. } = &Site::start();
    assert_eq!(top.exec("-t 15 '*' cmd.run 'sleep 18; echo done'"), each(&IDS, "done"));

    let jid = top.issue(&format!("'*' {HELD_JOB}"));
    top.wait_for_status(&jid, each(&IDS, "running"));
    top.brine(&format!("run jobs.cancel {jid} timeout=1"));
    top.wait_for_json("exec --static '*' saltutil.running", &each(&IDS, json!([])));
    assert_starts(top, minions, [1; 3]);
}

#[test]
fn minions_that_do_not_answer_are_named() {
    let Site { top, minions: minions @ [down, silent, _], fleet, .. } = &Site::start();
    down.kill();
    top.wait_for_connected(2);
    fleet.network().cut(&[silent.id()], &["eu-1"]);
    let ran = top.brine(&format!("exec -t 10 --static --show-jid --out=json '*' {MARKING_JOB}")).exits(1);
    assert_eq!([down, silent].map(|minion| ran.absence(minion.id())), ["cancelled", "unknown"]);
    assert_eq!(starts(minions)[..2], [0, 0]);
    top.wait_for_returns(&ran.jid(), json!({"s3008": ""}));

    down.start();
    top.wait_for_json("exec --static s3006 test.ping", &json!({"s3006": true}));
    assert_starts(top, std::array::from_ref(down), [0]);
}

#[test]
fn a_ttl_waits_for_offline_minions_but_never_repeats_a_job() {
    let Site { top, minions, .. } = &Site::start();
    let broken_off = top.issue(&format!("--ttl 600 '*' {HELD_JOB}"));
    minions.iter().for_each(|minion| minion.node.wait_for_start());
    minions.iter().for_each(Stock::kill);
    top.wait_for_connected(0);
    let [brief, queued] = [1, 600].map(|ttl| top.issue(&format!("--ttl {ttl} '*' {MARKING_JOB}")));
    top.wait_for_status(&brief, each(&IDS, "expired"));
    top.wait_for_status(&queued, each(&IDS, "queued"));

    minions.iter().for_each(Stock::start);
    top.wait_for_status(&queued, each(&IDS, "returned"));
    top.wait_for_status(&broken_off, each(&IDS, "unknown"));
    assert_starts(top, minions, [2; 3]);
}
