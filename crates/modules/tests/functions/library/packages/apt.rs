use brine_value::map;

use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};

/// Apt and dpkg are much faster without the root's own packages.
const EMPTY_HOST: &str = ": >/var/lib/dpkg/status; rm /etc/apt/apt.conf.d/70debconf";

#[test]
fn packages_are_inspected_and_held_as_by_a_stock_minion() {
    replay("pkg-apt");
}

#[test]
fn only_the_named_packages_are_upgraded() {
    in_debian_root(|minion| {
        shell(EMPTY_HOST);
        shell("for name in alpha beta gamma; do publish stable $name 1:1.0; done");
        expect(minion, "pkg.installed x pkgs='[alpha, beta, gamma]'", true, "installed/updated");
        shell("for name in alpha beta gamma; do publish stable $name 1:2.0; done");
        let changes = expect(minion, "pkg.uptodate x pkgs='[alpha]' refresh=True", true, "successfully");
        assert_eq!(changes, "{'alpha': {'old': '1:1.0', 'new': '1:2.0'}}");
        assert_eq!(minion.text(&["pkg.upgrade", "beta"]), "{'beta': {'old': '1:1.0', 'new': '1:2.0'}}");
        assert!(
            minion.call(&["pkg.upgrade", "exclude=gamma"]).0.to_string().contains("only with dnf or yum")
        );
        expect(minion, "pkg.installed gamma version=1.*", true, "already installed");

        expect(minion, "pkg.held gamma test=True", None::<bool>, "would be held: gamma");
        assert_eq!(expect(minion, "pkg.held nothing", false, "was not held"), "{}");
        assert_eq!(minion.text(&["pkg.list_holds"]), "[]");
        assert_eq!(minion.text(&["pkg.list_repo_pkgs"]).matches("['1:2.0', '1:1.0']").count(), 3);
    });
}

#[test]
fn a_package_that_failed_to_configure_is_removed() {
    in_debian_root(|minion| {
        shell(EMPTY_HOST);
        shell(r#"POSTINST='test "$READY"' publish stable picky 1"#);
        expect(minion, "pkg.installed picky", false, "returned an error code");
        assert_eq!(
            expect(minion, "pkg.removed picky", true, "were removed"),
            "{'picky': {'old': '1', 'new': ''}}"
        );
        expect(minion, "pkg.removed picky", true, "already absent");
        expect(minion, "pkg.installed picky env='{READY: 1}'", true, "installed/updated");
    });
}

#[test]
fn a_run_refreshes_again_once_its_sources_have_changed() {
    in_debian_root(|minion| {
        shell(EMPTY_HOST);
        shell(
            "publish stable alpha 1; publish backports beta 1; mv /etc/apt/sources.list.d/backports.list /run
            cat >/srv/salt/tree.sls <<END
alpha: pkg.installed
mv /run/backports.list /etc/apt/sources.list.d: cmd.run
beta: pkg.installed
END",
        );
        let (run, retcode) = minion.call(&["state.apply", "tree"]);
        assert_eq!(retcode, 0, "{run}");
    });
}

#[test]
fn what_templates_leave_blank_counts_as_left_out() {
    in_debian_root(|minion| {
        shell(EMPTY_HOST);
        shell("publish stable alpha 1");
        expect(
            minion,
            "pkg.latest alpha fromrepo=False cache_valid_time=None",
            true,
            "successfully installed",
        );
        expect(minion, "pkg.removed 'remove old packages' pkgs='[]'", true, "already absent");
        expect(minion, "pkg.purged 'purge old packages' pkgs=None", true, "None of the targeted");
        expect(minion, "pkgrepo.absent old keyid=''", true, "is absent");
    });
}

#[test]
fn a_dry_run_counts_on_what_earlier_states_would_add() {
    in_debian_root(|minion| {
        shell(EMPTY_HOST);
        expect(
            minion,
            "pkg.installed alpha fromrepo=backports test=True",
            None::<bool>,
            "would be installed",
        );
        expect(minion, "pkg.installed alpha fromrepo=backports", false, "'backports' is invalid");
        expect(minion, "alternatives.auto viewer test=True", None::<bool>, "will be put in auto mode");
        expect(minion, "alternatives.auto viewer", false, "no alternatives for viewer");

        let ubuntu = minion_with(map! { "grains" => map! { "os" => "Ubuntu" } });
        expect(&ubuntu, "pkgrepo.managed x ppa=ada/tools test=True", None::<bool>, "would be configured");
        expect(&ubuntu, "pkgrepo.managed x ppa=ada/tools", false, "'add-apt-repository' cannot be found");
    });
}

#[test]
fn the_type_of_a_source_can_be_overridden() {
    in_debian_root(|minion| {
        let state = "pkgrepo.managed 'deb file:/srv/a ./' type=deb-src refresh=False";
        expect(minion, state, true, "Configured");
        expect(minion, state, true, "already configured");
        assert_eq!(shell("cat /etc/apt/sources.list"), "deb-src file:/srv/a ./\n");
    });
}
