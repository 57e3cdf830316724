use std::fs;

use super::{ended, strange_lines};
use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn hosts_are_managed_as_by_a_stock_minion() {
    replay("hosts");
}

#[test]
fn every_other_line_stays() {
    in_debian_root(|minion| {
        for seed in 0..100 {
            let old = strange_lines(seed, &["192.0.2.70 ", "::1 ", "cache ", "# 192.0.2.7 cache"]);
            fs::write("/etc/hosts", &old).unwrap();
            expect(minion, "host.present cache ip=192.0.2.7 comment=ours", true, "Added");
            assert_eq!(minion.text(&["hosts.get_alias", "192.0.2.7"]), "['cache']", "seed {seed}");
            assert!(minion.text(&["hosts.list_hosts"]).contains("'comment': 'ours'"), "seed {seed}");
            expect(minion, "host.absent cache ip=192.0.2.7", true, "Removed");
            assert_eq!(fs::read("/etc/hosts").unwrap(), ended(&old), "seed {seed}");
        }
    });
}

#[test]
fn a_mounted_file_is_edited_and_bad_input_is_refused() {
    in_debian_root(|minion| {
        shell(r"printf '192.0.2.7 a # x # y\r\n' > /run/hosts; mount --bind /run/hosts /etc/hosts");
        for (line, comment) in [
            ("host.present cache ip='[192.0.2.8, 192.0.2]'", "Invalid IP Address for cache (192.0.2)"),
            ("host.present cache ip=nowhere test=True", "Invalid IP Address"),
            ("host.present 'a#b' ip=192.0.2.8", "name must be"),
            (r#"host.present cache ip=192.0.2.8 comment='"a\n0.0.0.0 b"'"#, "one line"),
            (r#"host.only 192.0.2.8 hostnames='"a\n0.0.0.0 b"'"#, "one line"),
        ] {
            assert_eq!(expect(minion, line, false, comment), "{}");
        }
        expect(minion, "host.present a ip=192.0.2.7 comment=new test=True", None::<bool>, "would be added");
        expect(minion, "host.present b ip=192.0.2.7", true, "Added");
        assert_eq!(shell("cat /run/hosts"), "192.0.2.7\t\ta b\t\t# x # y\r\n");
        let result = minion.text(&["state.single", "host.present", "a", "ip=192.0.2.9"]);
        assert!(result.contains("Host a present for IP address 192.0.2.7"), "{result}");
    });
}
