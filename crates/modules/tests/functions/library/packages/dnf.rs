use brine_value::map;

use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};
use crate::minion::Minion;

fn red_hat() -> Minion {
    minion_with(map! { "grains" => map! { "os_family" => "RedHat", "os" => "Rocky", "osarch" => "x86_64" } })
}

#[test]
fn packages_are_managed_as_by_a_stock_minion() {
    replay("pkg-dnf");
}

#[test]
fn repositories_are_managed_as_by_a_stock_minion() {
    replay("pkgrepo-dnf");
}

#[test]
fn one_transaction_installs_and_downgrades_and_failures_say_what_changed() {
    in_debian_root(|_| {
        let minion = &red_hat();
        shell("publish-rpms");
        expect(minion, "pkg.installed alpha", true, "alpha");
        shell(
            r#"printf '#!/bin/sh\necho "$3" >>/run/calls; exec /usr/bin/dnf "$@"' >/run/bin/dnf; chmod +x /run/bin/dnf"#,
        );
        let state = r#"pkg.installed x pkgs='[{alpha: ">1.2,<1.10"}, {beta: "1.0"}, kernel]' refresh=False"#;
        assert!(
            expect(minion, state, true, "3 targeted")
                .starts_with("{'alpha': {'old': '1.10-1', 'new': '1.9-1'}")
        );
        expect(minion, state, true, "already installed");
        assert_eq!(shell("cat /run/calls"), "list\ninstall\n");

        assert_eq!(
            expect(minion, "pkg.installed nothing refresh=False", false, "Unable to find a match"),
            "{}"
        );
        expect(minion, "pkg.installed name=--all", false, "not a package name");
        expect(minion, "pkg.uptodate x exclude=alpha", true, "already up-to-date");
        expect(minion, "pkg.uptodate x cve=CVE-2000-0001", true, "already up-to-date");
        expect(minion, "pkg.installed omega fromrepo=pending test=True", None::<bool>, "would be installed");
        expect(minion, "pkg.held alpha", true, "now being held");
        expect(minion, "pkg.uptodate x", true, "already up-to-date");
        expect(minion, "pkg.installed beta reinstall=True refresh=False", true, "was reinstalled");

        shell("echo edited >/etc/beta-1.0.conf");
        expect(minion, "pkg.installed beta pkg_verify='[ignore_types: [config]]'", true, "already installed");
        expect(minion, "pkg.installed kernel version=1-1 refresh=False", true, "kernel");
        let changes = expect(minion, "pkg.removed kernel version='\"<2\"'", true, "removed");
        assert_eq!(changes, "{'kernel': {'old': '1-1,2-1', 'new': '2-1'}}");

        // Removing the native package leaves the foreign one.
        expect(minion, "pkg.installed beta.i686 refresh=False", true, "beta.i686");
        assert_eq!(
            expect(minion, "pkg.removed beta", true, "removed"),
            "{'beta': {'old': '2:1.0-1', 'new': ''}}"
        );

        shell(
            "rm /etc/dnf/plugins/versionlock.conf /usr/lib/python3/dist-packages/dnf-plugins/versionlock.py",
        );
        expect(minion, "pkg.installed alpha hold=False", true, "is not being held");
        let changes = expect(
            minion,
            "pkg.installed beta hold=True refresh=False",
            false,
            "versionlock is not installed",
        );
        assert_eq!(changes, "{'beta': {'old': '', 'new': '2:1.0-1'}}");
        assert_eq!(minion.text(&["pkg.autoremove"]), "{}");
    });
}

#[test]
fn the_locks_of_dnf_5_and_of_yum_are_read() {
    in_debian_root(|_| {
        let holds = || red_hat().text(&["pkg.list_holds", "full=False"]);
        shell(
            r"printf '# Ours\nlib-a-2:1.0-1.el9.*\n!b-0:1-1.*\nc-d-1.2*\ne-3-4.el9.*\n' >/etc/dnf/plugins/versionlock.list",
        );
        assert_eq!(holds(), "['lib-a', 'c-d', 'e']");
        shell(
            "mv /usr/bin/dnf /usr/bin/yum; mkdir -p /etc/yum/pluginconf.d; cd /etc/yum/pluginconf.d
            printf '[main]\nlocklist = /run/locks\n' >versionlock.conf; echo '0:lib-f-1.0-1.el7.*' >/run/locks",
        );
        assert_eq!(holds(), "['lib-f']");
        shell(
            r#"ln -s /bin/false /usr/bin/dnf5; cat >/etc/dnf/versionlock.toml <<END
version = "1.0"
[[packages]]
name = "g"
[[packages.conditions]]
key = "evr"
comparator = "="
value = "1-2.fc41"
[[packages]]
name = "excluded"
[[packages.conditions]]
key = "evr"
comparator = "!="
value = "1-1"
END"#,
        );
        assert_eq!(red_hat().text(&["pkg.list_holds"]), "['g-0:1-2.fc41.*']");
    });
}

#[test]
fn versions_are_in_the_order_that_rpm_gives_them() {
    in_debian_root(|_| {
        let (minion, mut random) = (red_hat(), fastrand::Rng::with_seed(1));
        let pieces =
            ["", "", "0", "01", "1", "9", "10", "99999999999999999999999", ".", "_", "~", "^", "a", "Z"];
        let mut version = || {
            let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
            let start = [pick(&["", "", "", "0:", "2:"]), "1", pick(&pieces), pick(&pieces), pick(&pieces)];
            start.concat() + pick(&["-1", "-1", "-1.el9", "-1~b"])
        };
        let pairs = [(); 500].map(|()| [version(), version()]);
        let script =
            pairs.iter().map(|[left, right]| format!("print(rpm.vercmp('{left}', '{right}') .. ' ')\n"));
        std::fs::write("/run/compare.lua", script.collect::<String>()).unwrap();
        let orders = shell(r#"rpm --eval '%{lua: dofile("/run/compare.lua")}'"#);
        assert_eq!(orders.split_whitespace().count(), pairs.len());
        for ([left, right], order) in pairs.iter().zip(orders.split_whitespace()) {
            assert_eq!(
                minion.text(&["pkg.version_cmp", &format!("'{left}'"), &format!("'{right}'")]),
                order,
                "{left} {right}"
            );
        }
    });
}

#[test]
fn a_repo_file_keeps_every_line_that_is_not_ours() {
    in_debian_root(|_| {
        let (minion, mut random) = (&red_hat(), fastrand::Rng::with_seed(1));
        shell("mkdir /etc/yum.repos.d");
        let path = "/etc/yum.repos.d/all.repo";
        let others: [&[u8]; 6] =
            [b"# caf\xe9\n", b"\n", b"; gpgcheck=0\n", b"cost = 5\r\n", b"gpgkey=a\n b\n", b"x=[y]\n"];
        for _ in 0..40 {
            let mut some = || {
                (0..random.usize(..4)).flat_map(|_| others[random.usize(..others.len())]).copied().collect()
            };
            let [a, b, c]: [Vec<u8>; 3] = [some(), some(), some()];
            let file = |ours: &[u8]| {
                [
                    b"[one]\n",
                    &*a,
                    b"[two]\nname=two\nenabled=yes\n",
                    &b,
                    ours,
                    &c,
                    b"[three]\ngpgcheck=0\nname=no newline",
                ]
                .concat()
            };
            std::fs::write(path, file(b"baseurl = file:///a\n\tfile:///b\n")).unwrap();
            let state = "pkgrepo.managed two baseurl='[file:///c, file:///d]'";
            expect(minion, state, true, "Configured");
            assert_eq!(std::fs::read(path).unwrap(), file(b"baseurl=file:///c\n file:///d\n"));
            expect(minion, state, true, "already configured");
        }

        let state = "pkgrepo.managed two password=hunter2 refresh=True";
        let changes = "{'password': {'old': None, 'new': '(hidden)'}}";
        assert_eq!(expect(minion, &format!("{state} test=True"), None::<bool>, "would be"), changes);
        assert_eq!(expect(minion, state, true, "Configured"), changes);
        expect(minion, "pkgrepo.managed ../up baseurl=file:///a", false, "is not a repository's id");
        expect(
            minion,
            r#"pkgrepo.managed two gpgkey='"a\n[other]"'"#,
            false,
            "must be a repository's setting",
        );
    });
}
