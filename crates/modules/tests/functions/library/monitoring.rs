//! `status`, `disk` and `ps`. The root has its own processes, so signals reach no others.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use brine_value::Value;

use crate::debian_root::{expect, in_debian_root, replay, shell};
use crate::minion::{field, wait_for};

#[test]
fn status_matches_salt() {
    replay("status");
}

#[test]
fn disk_matches_salt() {
    replay("disk");
}

#[test]
fn ps_matches_salt() {
    replay("ps");
}

fn start_sleeper(title: &str) -> Child {
    let child = Command::new("sleep").arg0(title).arg("600").spawn().unwrap();
    wait_for(|| shell(&format!("cat /proc/{}/cmdline", child.id())).starts_with(title).then_some(()));
    child
}

#[test]
fn signals_reach_only_the_processes_that_match() {
    in_debian_root(|minion| {
        let say = |words: &[&str]| minion.call(words).0.to_string();
        let [mut first, mut second, mut third] = ["first-one", "second-one", "third-one"].map(start_sleeper);
        assert!(say(&["ps.pkill", "pattern=' '", "full=True"]).contains("pattern must be"));
        assert!(say(&["ps.kill_pid", "0", "signal=0"]).contains("pid must be above 0"));
        assert!(say(&["ps.pkill", "first-one", "signal=99"]).contains("signal must be"));
        assert_eq!(say(&["ps.pgrep", "first-one", "full=True"]), format!("[{}]", first.id()));
        assert_eq!(say(&["status.pid", "^root.*first-o"]), first.id().to_string());

        expect(minion, "process.absent first-one test=True", None::<bool>, "1 processes will be killed");
        expect(minion, "process.absent first-one user=nobody", true, "No matching");
        let changes = expect(minion, "process.absent first-one", true, "Killed 1 processes");
        assert_eq!(changes, format!("{{'killed': [{}]}}", first.id()));
        expect(minion, "process.absent first-one test=True", true, "No matching");
        assert_eq!(say(&["ps.status", "zombie"]), format!("[{{'pid': {}, 'name': 'sleep'}}]", first.id()));

        assert_eq!(
            say(&["ps.pkill", "second-one", "full=True", "signal=10"]),
            format!("{{'killed': [{}]}}", second.id())
        );
        assert_eq!(say(&["ps.kill_pid", &third.id().to_string(), "9"]), "True");
        let signals = [&mut first, &mut second, &mut third].map(|child| child.wait().unwrap().signal());
        assert_eq!(signals, [15, 10, 9].map(Some));
    });
}

#[test]
fn a_process_may_have_any_name() {
    in_debian_root(|minion| {
        let name = "a) S (b long enough to be cut";
        std::fs::copy("/usr/bin/sleep", format!("/run/{name}")).unwrap();
        let mut child = Command::new(format!("/run/{name}")).arg("600").spawn().unwrap();
        let pid = child.id().to_string();
        wait_for(|| (minion.call(&["ps.pgrep", name]).0.to_string() == format!("[{pid}]")).then_some(()));
        let (info, _) = minion.call(&["ps.proc_info", &pid]);
        assert_eq!(*field(&info, "ppid"), Value::from(std::process::id()));
        assert_eq!(field(field(&info, "environ"), "HOME").to_string(), "/root");
        assert!(
            minion
                .call(&["ps.proc_info", &pid, "attrs=[memory_maps]"])
                .0
                .to_string()
                .contains("attrs must be among")
        );
        child.kill().unwrap();
        child.wait().unwrap();
    });
}

#[test]
fn figures_that_salt_gets_wrong() {
    in_debian_root(|minion| {
        let get = |words: &[&str], key| field(&minion.call(words).0, key).to_string();
        assert_eq!(get(&["status.uptime"], "users"), "0");
        let last_counter = shell("awk 'NR == 1 { printf $NF }' /proc/net/netstat");
        assert!(get(&["status.netstats"], "TcpExt").contains(&format!("'{last_counter}': ")));
        assert!(get(&["status.all_status"], "loadavg").contains("15-min"));

        shell("mkdir '/mnt/a b'; mount -t tmpfs -o size=1m small '/mnt/a b'; mkdir '/mnt/a b/folder'");
        assert_eq!(get(&["disk.percent"], "/mnt/a b"), "0%");
        assert_eq!(minion.text(&["disk.fstype", "/mnt/a b/folder"]), "tmpfs");
        let in_kibibytes = "disk.status '/mnt/a b/folder' absolute=True free=True minimum=2000KB";
        expect(minion, in_kibibytes, false, "below minimum of 2000 KB at 1024 KB");
        expect(
            minion,
            "status.loadavg 1-min minimum=900000 maximum=1000000.0",
            false,
            "below minimum of 900000 at",
        );
    });
}
