use std::fs;

use brine_proto::Work;
use brine_value::map;

use super::{ended, strange_lines};
use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};
use crate::minion::{call, field};

/// Logs its arguments.
const STAND_IN: &str =
    r#"printf '#!/bin/sh\necho "${0##*/} $*" >> /run/actions\n' > /run/stand-in; chmod +x /run/stand-in"#;

#[test]
fn modules_are_managed_as_by_a_stock_minion() {
    replay("kmod");
}

#[test]
fn the_zone_and_locale_are_managed_as_by_a_stock_minion() {
    replay("regional");
}

#[test]
fn power_the_clock_and_variables_are_managed_as_by_a_stock_minion() {
    replay("machine");
}

#[test]
fn a_module_may_be_built_in_spelt_with_a_hyphen_or_only_listed() {
    in_debian_root(|minion| {
        shell(STAND_IN);
        shell(
            r"cd /usr/sbin; rm lsmod modprobe rmmod; cp /run/stand-in modprobe; cp modprobe rmmod; cp modprobe lsmod
            echo 'echo Module; echo dm_crypt 1 0' > lsmod; sed -i '1i #!/bin/sh' lsmod
            folder=/lib/modules/$(uname -r); mkdir -p $folder; echo kernel/ext4.ko > $folder/modules.builtin
            printf 'floppy\nfloppy2' > /etc/modules",
        );
        expect(minion, "kmod.present x mods='[ext4, dm-crypt]'", true, "are already present");
        expect(minion, "kmod.present name=--first-time", false, "name must be that of a kernel module");
        let changes = expect(minion, "kmod.absent floppy persist=True comment=False", true, "Removed");
        assert_eq!(changes, "{'floppy': 'removed'}");
        assert_eq!(shell("test ! -e /run/actions; cat /etc/modules"), "floppy2");

        let with_systemd =
            minion_with(map! { "grains" => map! { "systemd" => map! { "version" => "252" } } });
        expect(&with_systemd, "kmod.present 'dm-crypt max=2' persist=True", true, "Loaded");
        let written = shell("cat /run/actions /etc/modules-load.d/salt_managed.conf");
        assert_eq!(written, "modprobe dm-crypt max=2\ndm-crypt\n");
    });
}

#[test]
fn a_copied_zone_is_recognised_and_an_unknown_one_fails() {
    in_debian_root(|minion| {
        shell(
            "cd /etc; rm localtime; cp /usr/share/zoneinfo/Asia/Kabul localtime; printf '1.5 2 0.0\\n3\\nLOCAL\\n' > adjtime",
        );
        assert_eq!(minion.text(&["timezone.get_zone"]), "Asia/Kabul");
        assert_eq!(expect(minion, "timezone.system Asia", false, "Zone does not exist"), "{}");
        expect(minion, "timezone.system ../../../etc/passwd", false, "name must be");
        let changes = expect(minion, "timezone.system Asia/Kabul", true, "Set UTC to True");
        assert_eq!(changes, "{'timezone': 'Asia/Kabul', 'utc': True}");
        assert_eq!(shell("cat /etc/adjtime /etc/timezone"), "1.5 2 0.0\n3\nUTC\nAsia/Kabul\n");
    });
}

#[test]
fn a_running_systemd_is_told() {
    in_debian_root(|_| {
        shell(STAND_IN);
        shell(
            "mkdir -p /run/systemd/system; printf 'LANG=C\\nLC_TIME=C.UTF-8\\n' > /etc/locale.conf
            for name in localectl timedatectl hostnamectl; do cp /run/stand-in /run/bin/$name; done",
        );
        let minion = minion_with(map! { "grains" => map! { "os_family" => "RedHat" } });
        expect(&minion, "locale.system en_GB.UTF-8", true, "Set system locale");
        expect(&minion, "locale.system en_GB.UTF-8", true, "already set");
        expect(&minion, "timezone.system Asia/Tokyo", true, "Set timezone");
        minion.text(&["system.set_computer_desc", "--help me"]);
        let told = "localectl set-locale LANG=en_GB.UTF-8 LC_TIME=C.UTF-8\ntimedatectl set-timezone Asia/Tokyo\n\
                    hostnamectl set-hostname --pretty -- --help me\n";
        assert_eq!(shell("cat /run/actions"), told);
    });
}

#[test]
fn a_locale_is_compiled_under_any_spelling_and_without_locale_gen() {
    in_debian_root(|minion| {
        expect(minion, "locale.present de_DE", true, "Generated");
        assert_eq!(shell("grep '^[a-z]' /etc/locale.gen; rm /etc/locale.gen"), "de_DE ISO-8859-1\n");
        expect(minion, "locale.present en_GB.iso885915", true, "Generated");
        expect(minion, "locale.present en_GB.ISO-8859-15", true, "already present");
        expect(minion, "locale.present 'x$(reboot)'", false, "name must be");
    });
}

#[test]
fn a_description_is_one_value_to_a_shell_and_leaves_the_other_lines() {
    in_debian_root(|minion| {
        let description = r#"a "b" $HOME `c` \n 'd'"#;
        for seed in 0..100 {
            let old = strange_lines(seed, &["A=", "\"", "'", "# PRETTY_HOSTNAME=x", "é"]);
            fs::write("/etc/machine-info", &old).unwrap();
            minion.text(&["system.set_computer_desc", description]);
            assert_eq!(minion.text(&["system.get_computer_desc"]), description, "seed {seed}");
            assert!(fs::read("/etc/machine-info").unwrap().starts_with(&ended(&old)), "seed {seed}");
        }
        assert_eq!(
            shell(r#"eval "$(tail -n1 /etc/machine-info)"; printf %s "$PRETTY_HOSTNAME""#),
            description
        );
    });
}

#[test]
fn a_bad_time_reaches_no_program_and_a_reboot_can_be_noted() {
    in_debian_root(|minion| {
        shell(STAND_IN);
        shell("rm -f /usr/sbin/shutdown /usr/sbin/hwclock; cp /run/stand-in /run/bin/shutdown");
        shell(
            r"printf '#!/bin/sh\ncase $1 in +*) echo 2020-02-03 04:05:06;; *) touch /run/actions; esac\n' > /usr/bin/date",
        );
        for words in [
            &["system.reboot", "at_time=--no-wall"][..],
            &["system.set_system_date_time", "days=31"],
            &["system.set_system_time", "'04:05'", "east"],
        ] {
            assert_eq!(minion.call(words).1, 1, "{words:?}");
        }
        shell("test ! -e /run/actions");
        assert_eq!(minion.call(&["system.get_reboot_required_witnessed"]).0, false.into());
        minion.text(&["system.set_reboot_required_witnessed"]);
        assert_eq!(minion.text(&["system.get_reboot_required_witnessed"]), "True");
    });
}

#[test]
fn a_variable_lasts_for_its_job_or_with_update_minion_for_all() {
    in_debian_root(|minion| {
        shell(
            r#"printf '#!/bin/sh\necho "$ONE,${HOME-unset},$LC_ALL,$PATH"\n' > /run/bin/locale; chmod +x /run/bin/locale"#,
        );
        let calls: [&[_]; 3] = [
            &["environ.setenv", "{ONE: a, HOME: False, LC_ALL: fr, PATH: /opt/bin}", "false_unsets=True"],
            &["cmd.run", "echo $ONE,${HOME-unset},$PATH"],
            &["locale.list_avail"],
        ];
        let (returns, _) = minion.run(Work::Multiple(calls.map(call).into()));
        assert_eq!(*field(&returns, "cmd.run"), "a,unset,/opt/bin".into());
        assert!(
            field(&returns, "locale.list_avail").to_string().starts_with("['a,unset,C,/opt/bin:"),
            "{returns}"
        );
        assert_eq!(minion.text(&["cmd.run", "echo $ONE,$HOME"]), ",/root");

        expect(
            minion,
            "environ.setenv ONE value=b update_minion=True test=True",
            None::<bool>,
            "will be changed",
        );
        assert_eq!(minion.text(&["environ.get", "ONE"]), "");
        expect(minion, "environ.setenv ONE value=b update_minion=True", true, "were set");
        assert_eq!(expect(minion, "environ.setenv ONE value=b update_minion=True", true, "already"), "{}");
        assert_eq!(minion.text(&["cmd.run", "echo $ONE"]), "b");
        assert!(std::env::var_os("ONE").is_none());

        minion.text(&["environ.setenv", "{TWO: 2}", "true", "clear_all=True", "update_minion=True"]);
        assert_eq!(minion.text(&["environ.items"]), "{'TWO': '2'}");
    });
}

#[test]
fn another_name_of_the_same_zone_is_no_change() {
    in_debian_root(|minion| {
        shell("ln -sf /usr/share/zoneinfo/Etc/UTC /etc/localtime; echo Etc/UTC > /etc/timezone");
        assert_eq!(expect(minion, "timezone.system UTC", true, "already set"), "{}");
    });
}
