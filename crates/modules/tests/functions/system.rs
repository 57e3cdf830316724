//! `pkg`, `service` and `sysctl`, on the throwaway hosts of `tests/scratch-host`: real apt, dpkg, init scripts and
//! kernel settings, and a stand-in for systemd.

use brine_modules::Host;
use brine_value::{Map, Value, json, map};

use crate::debian_root::{INSIDE, answer, expect, run_test_through, shell};
use crate::minion::{Minion, field, settings, wait_for};

/// Runs the calling test again on a scratch host with this init system, and `test` only there.
fn on_scratch_host(init: &str, test: impl FnOnce(&Minion)) {
    if std::env::var_os(INSIDE).is_some() {
        assert!(std::fs::exists("/run/bin/publish").unwrap(), "{INSIDE} is set, but this is no scratch host");
        let roots = |folders: Vec<&str>| map! { "base" => folders };
        return test(&Minion::with_options(
            map! { "file_roots" => roots(vec!["/run/repo"]), "pillar_roots" => roots(vec![]) },
        ));
    }
    run_test_through(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scratch-host/enter"), &[init]);
}

/// Replays what `tests/record/system.py` recorded from a stock minion.
fn replay(init: &str, recording: &str) {
    on_scratch_host(init, |minion| {
        let mut differences = Vec::new();
        for step in recording.lines().map(|line| json::parse(line).unwrap()) {
            let ours = match step.as_map().unwrap().get_str("shell") {
                Some(script) => shell(&script.to_string()).into(),
                None => {
                    let words = field(&step, "words").as_list().unwrap().iter().filter_map(Value::as_str);
                    answer(minion, &words.collect::<Vec<_>>())
                }
            };
            if ours != *field(&step, "return") {
                differences.push(format!("Salt: {step}\nours: {}", ours.repr()));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    });
}

#[test]
fn packages_are_managed_as_by_a_stock_minion() {
    replay("sysv", include_str!("../recorded/pkg.jsonl"));
}

#[test]
fn init_scripts_are_managed_as_by_a_stock_minion() {
    replay("sysv", include_str!("../recorded/sysv.jsonl"));
}

#[test]
fn units_are_managed_as_by_a_stock_minion() {
    replay("systemd", include_str!("../recorded/systemd.jsonl"));
}

#[test]
fn sysctls_are_managed_as_by_a_stock_minion() {
    replay("sysv", include_str!("../recorded/sysctl.jsonl"));
}

#[test]
fn a_run_refreshes_once_and_sees_what_its_commands_install() {
    on_scratch_host("sysv", |minion| {
        shell(
            r#"for name in alpha beta gamma; do publish stable $name 1; done
            echo 'APT::Update::Pre-Invoke { "echo refresh >> /run/actions"; };' >> /etc/apt/apt.conf
            cat > /run/repo/tree.sls <<END
alpha: pkg.installed
beta: pkg.latest
dpkg -i /run/repo/stable/gamma_1.deb: cmd.run
gamma: pkg.installed
END"#,
        );
        let (run, retcode) = minion.call(&["state.apply", "tree"]);
        assert_eq!(retcode, 0, "{run}");
        assert_eq!(*field(field(&run, "pkg_|-gamma_|-gamma_|-installed"), "changes"), Map::new().into());
        assert_eq!(shell("cat /run/actions"), "refresh\n");

        // With nothing to do, it starts no program.
        shell("for name in apt-get apt-cache dpkg dpkg-query; do ln -s /bin/false /run/bin/$name; done");
        expect(minion, "pkg.installed x pkgs='[alpha, {beta: 1}]'", true, "already installed");
    });
}

#[test]
fn apt_is_waited_for_while_another_program_has_its_lock() {
    on_scratch_host("sysv", |minion| {
        let postinst = "touch /run/locked; until [ -s /run/refused ]; do sleep 0.1; done";
        shell(&format!("POSTINST='{postinst}' publish loose slow 1; publish stable alpha 1; apt-get update"));
        shell(
            r#"echo '#!/bin/sh
/usr/bin/apt-get "$@" || { echo once > /run/refused; exit 100; }' > /run/bin/apt-get; chmod +x /run/bin/apt-get"#,
        );
        std::thread::scope(|scope| {
            scope.spawn(|| shell("dpkg -i /run/repo/loose/slow_1.deb"));
            wait_for(|| std::fs::metadata("/run/locked").ok());
            assert_eq!(minion.text(&["pkg.install", "alpha"]).matches("'alpha'").count(), 1);
        });
    });
}

#[test]
fn a_range_or_a_file_may_downgrade_and_a_failure_keeps_the_hold() {
    on_scratch_host("sysv", |minion| {
        shell("for version in 1 2 3; do publish stable alpha $version; done");
        expect(minion, "pkg.installed alpha hold=True", true, "now being held");
        let changes = expect(minion, r#"pkg.installed alpha version='">1,<3"'"#, true, "installed/updated");
        assert_eq!(changes, "{'alpha': {'old': '3', 'new': '2'}}");
        let changes =
            expect(minion, "pkg.installed x sources='[alpha: salt://stable/alpha_1.deb]'", true, "alpha");
        assert_eq!(changes, "{'alpha': {'old': '2', 'new': '1'}}");
        expect(minion, "pkg.installed alpha version=9", false, "'9' for 'alpha' was not found");
        assert_eq!(shell("apt-mark showhold"), "alpha\n");
    });
}

#[test]
fn bad_arguments_are_refused_and_change_nothing() {
    on_scratch_host("sysv", |minion| {
        shell("publish stable alpha 1; publish stable beta 1; cp /run/bin/init-script /etc/init.d/web");
        expect(minion, "pkg.installed alpha", true, "alpha");
        for (line, comment) in [
            ("pkg.installed name=--purge", "is not a package name"),
            ("pkg.installed alpha-", "is not a package name"),
            ("pkg.installed 'beta; true'", "is not a package name"),
            ("pkg.removed '~i'", "is not a package name"),
            ("pkg.installed b.ta", "Unable to locate package b.ta"),
            ("pkg.installed alpha version=1-", "is not a version"),
            ("pkg.installed beta fromrepo=--yes", "'--yes' is invalid"),
            ("pkg.installed x pkgs='[beta, beta]'", "listed twice"),
            ("pkg.installed x pkgs='[[beta]]'", "pkgs must be a list of names"),
            ("pkg.installed x sources='[beta]'", "NAME: PATH_OR_URL"),
            ("pkg.installed x sources='[beta: beta.deb]'", "not absolute"),
            ("pkg.installed x sources='[beta: salt://none.deb]'", "file not found"),
            ("pkg.installed beta debconf=salt://answers", "file not found"),
            ("service.running name=--help", "name must be that of one service"),
            ("service.running ../init.d/web", "name must be that of one service"),
            ("service.running 'web stop'", "name must be that of one service"),
            ("service.running web sig='('", "sig is not a usable regular expression"),
            ("service.running web init_delay=soon", "init_delay must be a number of seconds"),
            ("sysctl.present net/../net/ipv4/ip_forward value=1", "name must be that of a sysctl"),
            (r#"sysctl.present net.ipv4.ip_forward value='"1\nother = 2"'"#, "one line"),
            ("sysctl.present net.ipv4.ip_forward value=1 config=here", "absolute"),
            ("sysctl.present net.ipv4.ip_forward value=maybe", "Invalid argument"),
        ] {
            assert_eq!(expect(minion, line, false, comment), "{}");
        }
        assert_eq!(shell("dpkg-query -W; test ! -e /run/actions; test ! -e /etc/sysctl.conf"), "alpha\t1\n");
    });
}

#[test]
fn an_unsupported_host_or_a_missing_program_is_named() {
    on_scratch_host("sysv", |minion| {
        let mut suse = Minion::new();
        let grains = map! { "os_family" => "Suse" };
        suse.host =
            Host::with_detected(settings(suse.folder.path(), Map::new()), suse.daemon.clone(), grains);
        expect(&suse, "pkg.installed alpha", false, "and this host's os_family is Suse");

        shell("cp /run/bin/init-script /etc/init.d/web; mount --bind /dev/null /usr/sbin/update-rc.d");
        expect(minion, "service.enabled web", false, "Command 'update-rc.d' cannot be found");
        shell("rm -r /etc/init.d");
        expect(minion, "service.dead web", false, "systemd is not running, and there is no /etc/init.d");
    });
}

#[test]
fn enable_registers_a_new_init_script_and_full_restart_stops_and_starts() {
    on_scratch_host("sysv", |minion| {
        shell("cp /run/bin/init-script /etc/init.d/web2");
        expect(minion, "service.running web2 enable=True test=True", Value::Null, "set to start");
        shell("test ! -e /etc/rc2.d; test ! -e /run/actions");
        assert_eq!(
            expect(minion, "service.running web2 enable=True", true, "has been enabled"),
            "{'web2': True}"
        );
        assert_eq!(expect(minion, "service.running web2 enable=True", true, "already running"), "{}");
        expect(minion, "service.running web2 enable=False", true, "has been disabled");
        expect(minion, "service.enabled web2", true, "has been enabled");
        assert_eq!(shell("ls /etc/rc0.d /etc/rc2.d"), "/etc/rc0.d:\nK01web2\n\n/etc/rc2.d:\nS01web2\n");

        expect(
            minion,
            "service.mod_watch web2 sfun=running full_restart=True",
            true,
            "Service fully restarted",
        );
        assert_eq!(shell("cat /run/actions"), "start web2\nstop web2\nstart web2\n");
    });
}

#[test]
fn a_daemon_that_keeps_its_output_open_does_not_hold_up_the_job() {
    on_scratch_host("sysv", |minion| {
        shell(
            "printf '#!/bin/sh\\nenv > /run/env\\nsleep infinity &\\n' > /etc/init.d/noisy; chmod +x /etc/init.d/noisy",
        );
        assert_eq!(minion.text(&["service.start", "noisy"]), "True");
        let env = shell("cat /run/env");
        assert!(env.contains("PATH=") && !env.contains(INSIDE), "{env}");
    });
}

#[test]
fn a_dry_run_does_not_have_systemd_read_a_new_unit() {
    on_scratch_host("systemd", |minion| {
        shell("echo new > /etc/systemd/system/web.service");
        expect(minion, "service.running web test=True", Value::Null, "Service web is set to start");
        shell("test ! -e /run/actions");
    });
}

#[test]
fn a_sysctl_file_keeps_its_link_its_mode_and_every_other_byte() {
    on_scratch_host("sysv", |minion| {
        let others = b"# caf\xe9\r\n; net.ipv4.ip_forward = 0\n";
        let last = b"net.ipv4.ip_forward_use_pmtu=0";
        let old = [others, &b"net.ipv4.ip_forward=1\nnet.ipv4.ip_forward=0\n"[..], last].concat();
        std::fs::write("/etc/real.conf", old).unwrap();
        shell("chmod 640 /etc/real.conf; ln -s real.conf /etc/sysctl.conf");
        expect(minion, "sysctl.present net.ipv4.ip_forward value=1", true, "Updated");
        expect(minion, "sysctl.present net/ipv4/tcp_syncookies value=0", true, "Updated");

        let ours = b"net.ipv4.ip_forward=1\nnet.ipv4.ip_forward = 1\n";
        let new = [others, &ours[..], last, b"\nnet/ipv4/tcp_syncookies = 0\n"].concat();
        assert_eq!(std::fs::read("/etc/real.conf").unwrap(), new);
        assert_eq!(shell("readlink /etc/sysctl.conf; stat -c %a /etc/real.conf"), "real.conf\n640\n");
        assert_eq!(*field(&minion.call(&["sysctl.show"]).0, "net.ipv4.tcp_syncookies"), "0".into());
    });
}
