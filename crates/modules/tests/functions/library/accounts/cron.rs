use crate::debian_root::{expect, in_debian_root, replay, shell};

const SPOOL: &str = "/var/spool/cron/crontabs/root";
const MARKER: &[u8] = b"# Lines below here are managed by Salt, do not edit\n";

#[test]
fn crontabs_are_managed_as_by_salt() {
    replay("cron");
}

#[test]
fn other_lines_stay_byte_for_byte() {
    let lines: [&[u8]; 10] = [
        b"\n",
        b"# note\r\n",
        b"# caf\xe9\n",
        b"# SALT_CRON_IDENTIFIER:other\n",
        b"#DISABLED#@daily /bin/off\n",
        b"1\t2  * * *   /bin/a  \xff \n",
        b"@reboot  /bin/b \\r\n",
        b"A = b\n",
        b"#DISABLED#\n",
        b"  \t\n",
    ];
    in_debian_root(|minion| {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..25 {
            let mut some =
                |count| (0..count).flat_map(|_| lines[random.usize(..lines.len())]).copied().collect();
            let old: Vec<u8> = [some(2), MARKER.to_vec(), some(8)].concat();
            std::fs::write("/run/tab", &old).unwrap();
            shell("crontab /run/tab");
            let set = |hour| {
                minion.text(&["cron.set_job", "root", "0", hour, "*", "*", "*", "/bin/x", "comment=mine"])
            };
            let shown = String::from_utf8_lossy(&old);
            assert_eq!([set("1"), set("2"), set("2")], ["new", "updated", "present"], "{shown}");
            assert_eq!(minion.text(&["cron.set_env", "root", "B", "1"]), "new");
            assert_eq!(minion.text(&["cron.rm_job", "root", "/bin/x"]), "removed");
            assert_eq!(minion.text(&["cron.rm_env", "root", "B"]), "removed");
            shell(&format!("tail -n +4 {SPOOL} >/run/tab"));
            assert_eq!(std::fs::read("/run/tab").unwrap(), old, "{shown}");
        }
    });
}

#[test]
fn a_second_run_changes_nothing_where_salts_does() {
    in_debian_root(|minion| {
        for state in [
            "cron.present /bin/a minute=random hour='\"9:11\"' daymonth=random",
            "cron.present 'echo \"a  b\"' special=@daily comment='\"#1 \\n\"'",
            "cron.present /bin/b identifier=None",
            "cron.env_present EMPTY",
            "cron.env_present NUMBER value=5",
        ] {
            expect(minion, state, true, "added");
            assert_eq!(expect(minion, state, true, "already present"), "{}");
        }
        let hour = shell("crontab -l | grep ' /bin/a' | cut -d' ' -f2");
        assert!((9..=11).contains(&hour.trim().parse().unwrap()), "{hour}");
        expect(
            minion,
            "cron.absent 'echo \"a  b\"' special=@daily test=True",
            None::<bool>,
            "set to be removed",
        );
    });
}

#[test]
fn a_refused_change_leaves_the_crontab_as_it_was() {
    in_debian_root(|minion| {
        expect(minion, "cron.present /bin/a minute=1", true, "added");
        shell("echo broken >/run/broken");
        let before = std::fs::read(SPOOL).unwrap();
        expect(minion, "cron.present /bin/a minute=61", false, "bad minute");
        expect(minion, "cron.present /bin/a minute='1 2'", false, "minute must be");
        expect(minion, "cron.present '\"a\\nb\"'", false, "name must be");
        expect(minion, "cron.env_present A value='\"a\\nb\"'", false, "value must be");
        expect(minion, "cron.present /bin/a user=-r", false, "user must be");
        expect(minion, "cron.file /run/broken", false, "Unable to update");
        expect(minion, "cron.file /run/broken backup=minion", false, "does not support");
        assert_eq!(std::fs::read(SPOOL).unwrap(), before);
    });
}

#[test]
fn concurrent_jobs_lose_no_line() {
    in_debian_root(|minion| {
        std::thread::scope(|scope| {
            for number in 0..8 {
                scope.spawn(move || {
                    minion.text(&["cron.set_special", "root", "@daily", &format!("/bin/{number}")])
                });
            }
        });
        assert_eq!(shell("crontab -l | grep -c @daily"), "8\n");
    });
}
