//! `network`, `bridge`, `iptables`, `dig` and `dnsutil`, in the root's own network namespace.

use std::net::{TcpListener, TcpStream, UdpSocket};

use brine_value::map;

use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};
use crate::minion::{Minion, field};

#[test]
fn interfaces_and_routes_match_salt() {
    replay("network");
}

#[test]
fn bridges_match_salt() {
    replay("bridge");
}

#[test]
fn dns_matches_salt() {
    replay("dns");
}

#[test]
fn iptables_functions_match_salt() {
    replay("iptables");
}

#[test]
fn iptables_states_match_salt() {
    replay("iptables-states");
}

#[test]
fn the_legacy_back_end_matches_salt() {
    replay("iptables-legacy");
}

#[track_caller]
fn assert_says(minion: &Minion, words: &[&str], part: &str) {
    let text = minion.call(words).0.to_string();
    assert!(text.contains(part), "{words:?}: {text}");
}

#[test]
fn sockets_are_listed_probed_and_woken() {
    in_debian_root(|minion| {
        let _listener = TcpListener::bind("[::1]:7000").unwrap();
        let client = TcpStream::connect("[::1]:7000").unwrap();
        let port = client.local_addr().unwrap().port();
        let ours =
            format!("'local_addr': '::1', 'local_port': {port}, 'remote_addr': '::1', 'remote_port': 7000");
        assert_says(minion, &["network.active_tcp"], &ours);
        assert_says(minion, &["network.netstat"], &format!("'program': '{}/", std::process::id()));

        let (server, mut packet) = (UdpSocket::bind("127.0.0.1:7001").unwrap(), [0; 200]);
        assert_says(minion, &["network.wol", "02-00-00-00-00-0a", "127.0.0.1", "7001"], "True");
        let length = server.recv(&mut packet).unwrap();
        assert_eq!(packet[..length], [vec![0xff; 6], [2, 0, 0, 0, 0, 10].repeat(16)].concat());
        std::thread::spawn(move || server.send_to(b"hello", server.recv_from(&mut packet).unwrap().1));
        assert_says(minion, &["network.connect", "127.0.0.1", "7001", "proto=udp"], "Successfully");
        assert_says(minion, &["network.connect", "127.0.0.1", "7002", "proto=udp"], "Unable to connect");
        assert_says(minion, &["network.connect", "127.0.0.1", "70000"], "at most 65535");
    });
}

#[test]
fn values_are_never_options_and_only_bridges_change() {
    in_debian_root(|minion| {
        for function in ["network.ping", "network.traceroute", "network.dig", "dig.PTR"] {
            assert_says(minion, &[function, "host=-V"], "host must be a host name or an address");
        }
        assert_eq!(minion.call(&["dig.A", "host=-v"]).0.to_string(), "[]");
        assert_says(minion, &["bridge.add", "br=-V"], "br must be one word");
        assert_says(minion, &["network.mod_hostname", "a b"], "hostname must be");
        assert_says(minion, &["network.get_route", "192.0.2.1"], "There is no route");
        assert_eq!(minion.call(&["network.default_route"]).0.to_string(), "[]");

        shell(
            "rm /usr/sbin/brctl /usr/bin/dig; ip link add v0 type veth peer v1; ip link add br0 type bridge",
        );
        assert_eq!(minion.call(&["bridge.delete", "v0"]).1, 1);
        assert_says(minion, &["bridge.addif", "v1", "v0"], "bridge v1 does not exist");
        assert_says(minion, &["bridge.stp", "v0", "enable"], "bridge v0 does not exist");
        assert_says(minion, &["network.interfaces"], "'v0': {");
        assert_eq!(minion.call(&["bridge.interfaces", "br0"]).0.to_string(), "[]");
        assert_says(minion, &["dig.A", "web1"], "Command 'dig' cannot be found");
        assert_says(minion, &["dnsutil.A", "web1"], "['127.0.1.1']");
    });
}

#[test]
fn renaming_the_host_changes_only_its_name_in_the_hosts_file() {
    in_debian_root(|minion| {
        let hosts = |name| format!("# web1\r\n127.0.0.1  localhost\n127.0.1.1 \t{name} web10 # web1");
        std::fs::write("/etc/hosts", hosts("web1")).unwrap();
        shell("mkdir -p /etc/sysconfig; printf 'A=1\\nHOSTNAME=web1\\n' >/etc/sysconfig/network");
        assert_says(minion, &["network.mod_hostname", "web2"], "True");
        assert_eq!(shell("cat /etc/hosts"), hosts("web2"));
        assert_eq!(
            shell("hostname; cat /etc/hostname /etc/sysconfig/network"),
            "web2\nweb2\nA=1\nHOSTNAME=web2\n"
        );
    });
}

#[test]
fn adding_and_removing_a_name_keeps_the_rest_of_any_hosts_file() {
    in_debian_root(|minion| {
        let pieces: [&[u8]; 9] =
            [b"10.0.0.1", b" ", b"\t", b"\n", b"\r\n", b"# ours ", b"other", b"\xff", b"#"];
        for seed in 0..100 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut before: Vec<u8> =
                (0..rng.usize(..30)).flat_map(|_| rng.choice(pieces).unwrap()).copied().collect();
            std::fs::write("/run/hosts", &before).unwrap();
            for outcome in ["The following line", "No additional hosts"] {
                assert_says(
                    minion,
                    &["dnsutil.hosts_append", "/run/hosts", "192.0.2.1", "new1,new2"],
                    outcome,
                );
            }
            minion.call(&["dnsutil.hosts_remove", "/run/hosts", "new1"]);
            assert!(std::fs::read("/run/hosts").unwrap().ends_with(b"192.0.2.1 new2\n"), "seed {seed}");
            minion.call(&["dnsutil.hosts_remove", "/run/hosts", "new2"]);
            before.extend(before.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
            assert_eq!(std::fs::read("/run/hosts").unwrap(), before, "seed {seed}");
        }
        assert_says(minion, &["dnsutil.hosts_append", "/run/hosts", "192.0.2.1", "a\nb"], "entries must be");
    });
}

#[test]
fn zones_and_saved_rules_of_any_form_are_read_or_refused() {
    in_debian_root(|minion| {
        let zone = "$ORIGIN a.test.\n@ SOA ns root.a.test. 1 30m 1h 2w 1h30m\n  MX 10 m1\n  MX 20 m2\nt TXT \"a; b\"\n";
        std::fs::write("/run/text", zone).unwrap();
        let zone = minion.call(&["dnsutil.parse_zone", "/run/text"]).0;
        assert_eq!(
            ["EXPIRE", "MINTTL", "MX", "TXT"].map(|key| field(&zone, key).to_string()).join(" "),
            "1209600 5400 [{'priority': '10', 'host': 'm1'}, {'priority': '20', 'host': 'm2'}] {'t.a.test.': '\"a; b\"'}"
        );
        let pieces: Vec<_> =
            "\n|\n| | |(|)|\"|\\|;|@|$A|SOA|MX|A|IN|1|é|*t|:c|-A c |!|-s|[1:2] ".split('|').collect();
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String = (0..rng.usize(..25)).map(|_| *rng.choice(&pieces).unwrap()).collect();
            std::fs::write("/run/text", text).unwrap();
            for function in ["dnsutil.parse_zone", "iptables.get_saved_rules"] {
                let (answer, _) = minion.call(&[function, "/run/text"]);
                assert!(!answer.to_string().contains("exception"), "seed {seed}: {answer}");
            }
        }
    });
}

#[test]
fn spf_joins_long_records_and_ends_a_loop() {
    in_debian_root(|minion| {
        shell(
            "dnsmasq -C /dev/null -R -h -z -a 127.0.0.1 --local=/test/ '--txt-record=long.test,v=spf1 ip4:192.0,.2.1' \
             --txt-record=long.test,other '--txt-record=loop.test,v=spf1 include:loop.test'",
        );
        assert_says(minion, &["dig.SPF", "long.test"], "['192.0.2.1']");
        assert_says(minion, &["dig.SPF", "loop.test", "TXT"], "more than 100 records");
    });
}

#[test]
fn a_rule_holds_only_what_its_keywords_say() {
    in_debian_root(|minion| {
        let odd = r#"iptables.append r chain=INPUT jump=DROP 'comment=-j" -j ACCEPT \ #1'"#;
        expect(minion, odd, true, "Set iptables rule");
        expect(minion, odd, true, "already set");
        assert_says(
            minion,
            &["iptables.get_rules"],
            r#"'comment': ['-j" -j ACCEPT \\ #1'], 'jump': ['DROP']"#,
        );
        expect(
            minion,
            "iptables.append r chain=INPUT 'source=10.0.0.1 -j ACCEPT'",
            false,
            "must not hold an option",
        );
        expect(
            minion,
            "iptables.append r chain=INPUT dports=1,2 jump=DROP",
            false,
            "protocol must be specified",
        );
        expect(minion, "iptables.append r chain=INPUT jump=DROP family=inet6", false, "ipv4 or ipv6");
        expect(minion, "iptables.insert r chain=INPUT jump=DROP", false, "Position needs");
        expect(minion, "iptables.flush r chain=-Z", false, "chain must be one word");
        assert_eq!(shell("iptables -S INPUT | grep -c ^-A"), "1\n");
        let (run, _) =
            minion.call(&["state.single", "iptables.append", "r", "chain=INPUT", "match=state", "test=True"]);
        assert!(!run.to_string().contains("warnings"), "{run}");
    });
}

#[test]
fn rules_converge_and_report_what_changed() {
    in_debian_root(|minion| {
        shell("for to in ACCEPT DROP DROP; do iptables -A INPUT -j $to; done");
        // The rule at that position is another.
        let delete = "iptables.delete r chain=INPUT position=1 jump=DROP";
        expect(minion, delete, true, "Delete iptables rule");
        assert_eq!(expect(minion, delete, true, "already absent"), "{}");
        assert_eq!(shell("iptables -S INPUT"), "-P INPUT ACCEPT\n-A INPUT -j ACCEPT\n");

        let saving = "iptables.append r chain=INPUT jump=ACCEPT save=True";
        expect(minion, &format!("{saving} test=True"), None::<bool>, "need to be saved");
        assert!(!std::fs::exists("/etc/iptables").unwrap());
        assert_eq!(
            expect(minion, saving, true, "Saved iptables rule"),
            "{'saved': '/etc/iptables/rules.v4'}"
        );
        assert_eq!(expect(minion, saving, true, "already set"), "{}");
        let unsaved = "iptables.append r chain=OUTPUT jump=ACCEPT save=/etc/hostname/rules";
        assert_eq!(expect(minion, unsaved, false, "Failed to save"), "{'locale': 'r'}");

        let rules = "iptables.append all 'rules=[{name: a, chain: NONE, jump: DROP}, {name: b, chain: FORWARD, jump: DROP}]'";
        assert_eq!(expect(minion, rules, false, "Failed to set iptables rule for a"), "{'locale': ['b']}");

        shell("iptables -N USED; iptables -A USED -j DROP; iptables -A INPUT -j USED");
        assert_eq!(
            expect(minion, "iptables.chain_absent USED", false, "Failed to delete"),
            "{'flushed': 'USED'}"
        );
        expect(minion, "iptables.flush all", true, "Flush");
        assert_eq!(expect(minion, "iptables.flush all", true, "already flushed"), "{}");

        let on_suse = minion_with(map! { "grains" => map! { "os_family" => "Suse" } });
        expect(&on_suse, saving, false, "has no usual file");
        shell("rm /usr/sbin/iptables");
        expect(minion, saving, false, "Command 'iptables' cannot be found");
    });
}

#[test]
fn a_word_that_begins_with_not_negates_nothing() {
    in_debian_root(|minion| {
        let rule = minion.text(&["iptables.build_rule", "if=notify0", "of=not eth0", "jump=DROP"]);
        assert_eq!(rule, "-i notify0 ! -o eth0 --jump DROP");
    });
}
