//! What a recording cannot show of `cmd`: processes, limits and users.

use brine_proto::Work;
use nix::sys::signal::SigSet;
use nix::unistd::{User, dup, geteuid};

use crate::minion::{MAX_OUTPUT_BYTES, Minion, call, field, wait_for, wait_for_death};

#[test]
fn a_timeout_kills_the_whole_group_and_fails() {
    let minion = Minion::new();
    let pid_file = minion.folder.path().join("pid");
    let command = format!("sleep 600 & echo $! > {}; wait", pid_file.display());
    let (value, retcode) = minion.call(&["cmd.run", &command, "timeout=2"]);
    assert_eq!((value, retcode), (format!("{command} : Timed out after 2 seconds").into(), 1));
    wait_for_death(&pid_file);
}

#[test]
fn a_timeout_ends_a_command_that_closed_its_output_or_never_pauses() {
    for command in ["exec >&- 2>&-; sleep 600", "cat /dev/zero"] {
        let (value, _) = Minion::new().call(&["cmd.run", command, "timeout=0.1"]);
        assert!(value.to_string().ends_with("Timed out after 0.1 seconds"), "{command}");
    }
}

#[test]
fn large_input_does_not_deadlock_whether_or_not_it_is_read() {
    let input = "x".repeat(MAX_OUTPUT_BYTES);
    for (command, expected) in [("cat", input.as_str()), ("echo unread", "unread")] {
        let mut call = call(&["cmd.run", command]);
        call.kwargs.set("stdin", input.as_str());
        assert!(Minion::new().run(Work::Single(call)) == (expected.into(), 0), "{command}");
    }
}

#[test]
fn a_flood_is_cut_and_marked_and_the_command_runs_to_its_end() {
    let command = r"head -c 5000000 /dev/zero | tr '\0' '\377'; echo done >&2; exit 3";
    let (value, retcode) = Minion::new().call(&["cmd.run_all", command]);
    assert!(field(&value, "stdout").to_string().contains("\u{fffd}\n[output cut: it had 5000000 bytes"));
    assert_eq!((field(&value, "stderr"), retcode), (&"done".into(), 3));
}

#[test]
fn a_child_inherits_no_descriptor_signal_setting_or_raised_limit() {
    let minion = Minion::new();
    let _inheritable = dup(std::io::stderr()).unwrap();
    SigSet::all().thread_block().unwrap();
    let direct = |command| minion.text(&["cmd.run", command, "python_shell=False"]);
    // The fourth is the folder that `ls` is reading.
    assert_eq!(direct("ls /proc/self/fd"), "0\n1\n2\n3");
    assert_eq!(direct(r"grep -cE '^Sig(Blk|Ign):\s0+$' /proc/self/status"), "2");
    assert!(minion.text(&["cmd.run", "ulimit -n"]).parse::<u32>().unwrap() <= 1024);
}

#[test]
fn runas_takes_on_the_user_or_says_why_not() {
    let minion = Minion::new();
    let user = User::from_name("nobody").unwrap().unwrap();
    let (value, _) =
        minion.call(&["cmd.exec_code", "sh", "echo $(id -u) $(id -G) $USER $HOME", "runas=nobody"]);
    let expected = if geteuid().is_root() || geteuid() == user.uid {
        format!("{} {} nobody {}", user.uid, user.gid, user.dir.display())
    } else {
        "ERROR: Only a minion that runs as root can run as 'nobody'".to_owned()
    };
    assert_eq!(value, expected.into());
}

#[test]
fn background_code_outlives_its_job() {
    let minion = Minion::new();
    let folder = minion.folder.path();
    let code = "until [ -e go ] || [ ! -d \"$PWD\" ]; do sleep 0.01; done; cp \"$0\" copy";
    assert_eq!(minion.text(&["cmd.exec_code", "sh", code, folder.to_str().unwrap(), "bg=True"]), "");
    std::fs::write(folder.join("go"), "").unwrap();
    wait_for(|| folder.join("copy").exists().then_some(()));
}

#[test]
fn bad_arguments_are_named() {
    for (argument, message) in [
        ("template=mako", "unavailable engine mako"),
        ("use_vt=True", "use_vt is not supported"),
        ("timeout=soon", "timeout must be a number of seconds"),
        ("timeout=-1", "timeout must be a number of seconds"),
        ("env=A=b", "env must be a dictionary"),
        ("output_encoding=ebcdic", "output_encoding must be"),
        ("success_retcodes=one", "success_retcodes must be"),
        ("python_shell=False", "unclosed quotation"),
        ("group=no-such-group", "Group 'no-such-group' is not available"),
    ] {
        let (value, retcode) = Minion::new().call(&["cmd.run", "echo it's", argument]);
        assert!(value.to_string().contains(message) && retcode == 1, "{argument}: {value}");
    }
    assert!(Minion::new().call(&["cmd.run", "LANG=C date"]).0.to_string().contains("write cmd='LANG=...'"));
}

#[test]
fn true_and_false_are_commands() {
    let minion = Minion::new();
    assert_eq!(minion.call(&["cmd.retcode", "true"]), (0.into(), 0));
    assert_eq!(minion.call(&["cmd.retcode", "false"]), (1.into(), 1));
}
