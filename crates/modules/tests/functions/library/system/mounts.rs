use std::fs;

use super::{ended, strange_lines};
use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn mounts_are_managed_as_by_a_stock_minion() {
    replay("mount");
}

#[test]
fn every_other_line_of_the_fstab_stays() {
    in_debian_root(|minion| {
        for seed in 0..100 {
            let old = strange_lines(
                seed,
                &["/dev/sdb ", "/srv/a ", "ext4 ", "ro,x ", "0 ", "# /dev/sda /a\\040b x y"],
            );
            fs::write("/etc/fstab", &old).unwrap();
            assert_eq!(minion.text(&["mount.set_fstab", "/a b", "/dev/sda", "ext4"]), "new", "seed {seed}");
            assert_eq!(minion.text(&["mount.set_fstab", "/a b", "/dev/sda", "xfs"]), "change", "seed {seed}");
            assert!(
                minion.text(&["mount.fstab"]).contains(r"'/a\\040b': {'device': '/dev/sda'"),
                "seed {seed}"
            );
            minion.text(&["mount.rm_fstab", "/a b", "/dev/sda"]);
            assert_eq!(fs::read("/etc/fstab").unwrap(), ended(&old), "seed {seed}");
        }
    });
}

#[test]
fn options_converge_however_the_kernel_spells_them() {
    in_debian_root(|minion| {
        let state = |options| {
            format!("mount.mounted '/srv/a b' device=scratch fstype=tmpfs mkmnt=True opts={options}")
        };
        let live = || shell(r"grep -F '/srv/a\040b' /proc/mounts");
        let first = state("size=1000000,mode=0750,exec,noatime,nr_inodes=1k,x-systemd.automount,noauto");
        expect(minion, &first, true, "successfully mounted");
        assert_eq!(expect(minion, &first, true, "already exists"), "{}");

        expect(minion, &state("size=2M,noexec,noatime"), true, "Updated the entry");
        assert!(live().contains("noexec") && live().contains("size=2048k"), "{}", live());
        let changes = expect(minion, &state("size=2M,noatime"), true, "Updated the entry");
        assert!(changes.contains("options (noexec) changed") && !live().contains("noexec"), "{changes}");
        assert_eq!(expect(minion, &state("size=2M,noatime"), true, "already exists"), "{}");

        shell("mount -o remount,ro,size=1m '/srv/a b'");
        let changes = expect(minion, &state("rw,size=2M,noatime"), true, "already mounted");
        assert!(changes.contains("options (rw,size=2048k) changed"), "{changes}");
        assert_eq!(expect(minion, &state("size=2M,nonsense"), false, "mount:"), "{}");
        assert!(!shell("cat /etc/fstab").contains("nonsense"));
    });
}

#[test]
fn a_bind_mount_follows_its_source_and_is_kept_if_the_new_one_is_missing() {
    in_debian_root(|minion| {
        shell("mkdir /srv/one /srv/two /srv/at; touch /srv/one/1 /srv/two/2");
        let state = |source, options| {
            format!("mount.mounted /srv/at device=/srv/{source} fstype=none opts={options}")
        };
        expect(minion, &state("one", "bind"), true, "successfully mounted");
        assert_eq!(expect(minion, &state("none", "bind"), false, "stays mounted"), "{}");
        expect(minion, &state("two", "bind"), true, "Updated the entry");
        expect(minion, &state("two", "bind,ro"), true, "Updated the entry");
        assert_eq!(expect(minion, &state("two", "bind,ro"), true, "already exists"), "{}");
        assert_eq!(
            shell("ls /srv/at; touch /srv/two/3; touch /srv/at/4 2>/dev/null || echo read-only"),
            "2\nread-only\n"
        );
        expect(minion, "mount.unmounted /srv/at device=/srv/one", false, "and not /srv/one");
        expect(minion, "mount.unmounted /srv/at/ device=/srv/two persist=True", true, "Removed target");
        assert_eq!(shell("ls /srv/at; grep /srv /etc/fstab || true"), "");
    });
}

#[test]
fn bad_input_mounts_nothing_and_a_swap_keeps_its_options() {
    in_debian_root(|minion| {
        let listed = "/srv/swap none swap sw,pri=5 0 0 # fast\n";
        fs::write("/etc/fstab", listed).unwrap();
        shell(r"printf '#!/bin/sh\necho no such luck >&2; exit 1\n' > /usr/sbin/swapon");
        for (line, comment) in [
            ("mount.mounted /srv device=--all fstype=tmpfs", "device must be"),
            (r#"mount.mounted /srv device=x fstype=tmpfs opts='"ro\n/a /b"'"#, "one line"),
            ("mount.mounted /srv device=x fstype=tmpfs match_on=colour", "match_on must be"),
            ("mount.mounted /srv device=x fstype=tmpfs config=/etc/none", "Bad config file"),
            ("mount.mounted /srv device=/dev/none fstype=ext4 opts=nofail", "mount"),
            ("mount.swap /srv/other", "failed to activate: no such luck"),
        ] {
            assert_eq!(expect(minion, line, false, comment), "{}");
        }
        shell(r"printf 'Filename\n/srv/swap file 4 0 5\n' > /run/swaps; mount --bind /run/swaps /proc/swaps");
        assert_eq!(expect(minion, "mount.swap /srv/swap", true, "already active"), "{}");
        assert_eq!(shell("cat /etc/fstab; grep ' /srv ' /proc/mounts || true"), listed);
    });
}

#[test]
fn a_device_whose_name_the_kernel_escapes_stays_mounted() {
    in_debian_root(|minion| {
        shell("touch /etc/fstab");
        let state = "mount.mounted /srv/a device='x#y' fstype=tmpfs mkmnt=True";
        expect(minion, state, true, "successfully mounted");
        assert_eq!(expect(minion, state, true, "already mounted"), "{}");
    });
}
