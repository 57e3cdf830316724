//! Whole jobs: several calls, bounds, signals and traits.

use brine_modules::{Traits, traits};
use brine_proto::{Call, Work};
use brine_value::{MAX_DEPTH, Map, Value, map};

use crate::minion::{MAX_OUTPUT_BYTES, Minion, call, field, wait_for, wait_for_death};

fn multiple(calls: &[&[&str]]) -> Work {
    Work::Multiple(calls.iter().map(|words| call(words)).collect())
}

fn echo(value: Value) -> Work {
    Work::Single(Call { function: "test.echo".into(), args: vec![value], kwargs: Map::new() })
}

#[test]
fn several_calls_all_run_and_the_first_failure_counts() {
    let work = multiple(&[&["test.retcode", "3"], &["no.such"], &["test.echo", "a"]]);
    let expected =
        map! { "test.retcode" => true, "no.such" => "'no.such' is not available.", "test.echo" => "a" };
    assert_eq!(Minion::new().run(work.clone()), (expected.clone().into(), 3));
    let ordered = Minion::with_options(map! { "multifunc_ordered" => true });
    assert_eq!(ordered.run(work).0, expected.values().cloned().collect());
}

#[test]
fn several_calls_share_the_output_cap() {
    let flood = "head -c 2000000 /dev/zero";
    let (value, _) =
        Minion::new().run(multiple(&[&["cmd.run", flood], &["cmd.shell", flood], &["test.ping"]]));
    assert!(field(&value, "cmd.shell").to_string().contains("[output cut"));
    assert_eq!(field(&value, "test.ping"), &true.into());
}

#[test]
fn any_return_is_bounded_in_size_and_depth() {
    let minion = Minion::new();
    let long = Value::from("é".repeat(MAX_OUTPUT_BYTES));
    for (value, expected_retcode) in [(long.clone(), 0), (vec![long].into(), 1)] {
        let (value, retcode) = minion.run(echo(value));
        assert!(value.to_string().contains("é\n[output cut") && retcode == expected_retcode);
    }
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| vec![inner].into());
    assert_eq!(minion.run(echo(nested(MAX_DEPTH - 1))), (nested(MAX_DEPTH - 1), 0));
    assert!(minion.run(echo(nested(MAX_DEPTH))).0.to_string().starts_with("ERROR: the return nests"));
}

#[test]
fn a_running_command_is_found_and_killed_with_its_group() {
    let minion = Minion::new();
    let pid_file = minion.folder.path().join("pid");
    let command = format!("sleep 600 & echo $! > {}; wait", pid_file.display());
    std::thread::scope(|scope| {
        let job = scope.spawn(|| minion.call(&["cmd.run", &command]));
        wait_for(|| std::fs::read_to_string(&pid_file).ok().filter(|text| text.ends_with('\n')));
        let running = wait_for(|| {
            let jobs = minion.call(&["saltutil.is_running", "cmd.*"]).0;
            jobs.as_list()?.first().filter(|job| field(job, "pid").is_truthy()).cloned()
        });
        let (jid, pid) = (field(&running, "jid").to_string(), field(&running, "pid"));
        let found = minion.call(&["saltutil.find_job", &jid]).0;
        let sent = minion.text(&["saltutil.kill_job", &jid]);
        assert_eq!(found, running);
        assert_eq!(field(&found, "arg"), &vec![command.as_str()].into());
        assert_eq!(sent, format!("Signal 9 sent to job {jid} at pid {pid}"));
        assert_eq!(job.join().unwrap(), ("ERROR: The job was stopped by signal 9 (SIGKILL)".into(), 137));
    });
    wait_for_death(&pid_file);
}

#[test]
fn a_signal_wakes_a_sleep_and_stops_the_calls_after_it() {
    let minion = Minion::new();
    std::thread::scope(|scope| {
        let job = scope.spawn(|| {
            minion.run(multiple(&[&["test.sleep", "18446744073709551615"], &["grains.setval", "a", "b"]]))
        });
        wait_for(|| minion.call(&["saltutil.term_all_jobs"]).0.is_truthy().then_some(()));
        assert_eq!(job.join().unwrap().1, 143);
    });
    assert_eq!(minion.text(&["grains.has_value", "a"]), "False");
}

#[test]
fn traits_are_those_of_the_heaviest_call() {
    let of = |names: &[&str]| traits(&Work::Multiple(names.iter().map(|name| call(&[name])).collect()));
    assert_eq!(of(&["test.ping", "grains.item", "no.such"]), Traits { read_only: true, instant: true });
    assert_eq!(of(&["test.ping", "test.sleep"]), Traits { read_only: true, instant: false });
    assert_eq!(of(&["cmd.run", "test.ping"]), Traits { read_only: false, instant: false });
}

#[test]
fn restrictions_hold_through_indirect_calls() {
    let minion = Minion::with_options(map! { "disable_modules" => "cmd" });
    assert_eq!(
        minion.call(&["test.cross_test", "cmd.run", "[pwd]"]),
        ("ERROR: 'cmd.run' is not available.".into(), 1)
    );
    let modules = minion.text(&["sys.list_modules"]);
    assert!(modules.contains("'test'") && !modules.contains("'cmd'"), "{modules}");

    let minion = Minion::with_options(map! { "cmd_whitelist_glob" => vec!["echo *"] });
    assert_eq!(minion.text(&["cmd.run", "echo a"]), "a");
    assert!(minion.call(&["cmd.exec_code", "sh", "echo a"]).0.to_string().ends_with("is not permitted"));
}

#[test]
fn test_functions_show_their_arguments_and_compute() {
    let minion = Minion::new();
    let first = |words: &[&str]| minion.call(words).0.as_list().unwrap()[0].to_string();
    assert_eq!(minion.text(&["test.try", "test.echo", "text=a"]), "a");
    assert_eq!(first(&["test.fib", "184"]), "127127879743834334146972278486287885163");
    assert_eq!(first(&["test.collatz", "6"]), "[6, 3, 10, 5, 16, 8, 4, 2]");
    assert_eq!(field(&minion.call(&["test.arg_repr", "a"]).0, "args"), &"('a',)".into());
    assert_eq!(field(&minion.call(&["test.kwarg"]).0, "__pub_user"), &"ada".into());
    assert_eq!(field(&minion.call(&["test.pin"]).0, "test.pin"), &"'test.pin' is not available.".into());
}

#[test]
fn no_arguments_make_a_function_panic() {
    let minion = Minion::new();
    let names = minion.call(&["sys.list_functions", "grains", "sys", "test", "saltutil"]).0;
    let names: Vec<_> = names
        .as_list()
        .unwrap()
        .iter()
        .filter_map(Value::as_str)
        .filter(|name| !name.contains("sleep"))
        .collect();
    let words = [
        "''",
        "a",
        "a:0",
        "a:-9",
        ":",
        "0",
        "-1",
        "1.5",
        "null",
        "[]",
        "[a]",
        "{a: {b: 1}}",
        "*[",
        "99999999999999999999",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..1500 {
        let mut line = vec![names[random.usize(..names.len())]];
        line.extend((0..random.usize(..5)).map(|_| words[random.usize(..words.len())]));
        assert!(!minion.call(&line).0.to_string().contains("a bug in Brine"), "{line:?}");
    }
}
