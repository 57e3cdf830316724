//! The packages, made from this build's binary, and installed by dpkg and rpm in throwaway hosts.

mod debian;
mod restarts;
mod upgrades;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use self::debian::Debian;
use crate::fleet::{Ran, Running, binary, program};

const SALT_NAMES: &str =
    "salt salt-api salt-call salt-cloud salt-cp salt-key salt-master salt-minion salt-run salt-syndic";

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[track_caller]
fn shell(folder: &Path, script: &str) -> Ran {
    Running::start(program("sh".as_ref()).args(["-ec", script]).env("BRINE", binary()).current_dir(folder))
        .finish()
}

/// Its folders `1` and `2` hold the packages of those revisions. The second is also a repository for apt.
fn packages() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let script = r#"out=target/test-packages; rm -rf $out
            for revision in 1 2; do
                packaging/build --binary "$BRINE" --uncompressed --revision $revision --out $out/$revision
            done
            cd $out/2; dpkg-scanpackages . >Packages"#;
        shell(repository(), script).succeeds();
        repository().join("target/test-packages")
    })
}

#[test]
fn the_deb_runs_the_demo_on_a_host_without_rust_or_python() {
    let host = Debian::with_brine();
    for absent in ["cargo", "python3", "node"] {
        host.try_run(&format!("command -v {absent}")).exits(127);
    }
    host.run("setpriv --reuid nobody --regid nogroup --clear-groups brine demo")
        .prints("5 of 5 minions connected")
        .prints("web1.eu  returned");
    host.run("dpkg-query --show --showformat '${Depends}' brine").prints("libc6 (>= 2.");
    host.run("zcat /usr/share/man/man1/brine-exec.1.gz").prints(r"\-\-batch");
    let completed = r#"bash -c '. /usr/share/bash-completion/completions/brine
        COMP_WORDS=(brine exec --tt) COMP_CWORD=2; _brine brine --tt exec; echo "${COMPREPLY[@]}"'"#;
    assert_eq!(host.run(completed).stdout, "--ttl\n");
}

#[test]
fn a_first_install_starts_nothing_and_leaves_salt_as_it_is() {
    let host = Debian::with_brine();
    host.try_run("systemctl is-enabled brine").prints("disabled");
    host.try_run("systemctl is-active brine").prints("inactive");
    host.try_run("systemctl start brine").exits(1).says("Assertion failed");

    host.run(
        r"mkdir -p /tmp/salt/DEBIAN /tmp/salt/usr/bin /etc/salt; touch /tmp/salt/usr/bin/salt-call
        printf 'Package: salt-common\nVersion: 3008.4\nArchitecture: all\n' >/tmp/salt/DEBIAN/control
        dpkg-deb --build /tmp/salt; dpkg --install /tmp/salt.deb
        printf 'id: from-salt\nmaster: 127.0.0.1\n' >/etc/salt/minion",
    );
    host.run("brine call --local grains.get id").prints("from-salt");
    // Nothing listens at its master's address.
    host.run("systemctl start brine; systemctl status brine").prints("from-salt is running as a minion");
    host.run("systemctl reload brine");
    host.try_run("echo 'master: [' >/etc/salt/minion; systemctl reload brine").exits(1);
    host.run("systemctl is-active brine; echo 'master: 127.0.0.1' >/etc/salt/minion");

    host.try_run("dpkg --install /srv/1/brine-salt_*.deb").exits(1).says("conflicts with salt-common");
    host.run("apt-get install --yes /srv/1/brine-salt_*.deb").prints("Removing salt-common");
    host.run("salt-call --version").prints("salt-call 3008.4 (Brine");
    host.run(&format!(
        "for name in {SALT_NAMES}; do
            $name --help; cd /usr/share; ls man/man1/$name.1.gz bash-completion/completions/$name
            ls zsh/vendor-completions/_$name fish/vendor_completions.d/$name.fish
        done"
    ));
}

#[test]
fn removal_stops_the_node_and_a_purge_spares_only_the_config_and_pinned_keys() {
    let host = Debian::with_brine();
    let remains = "find /etc/brine /etc/systemd/system /var/cache /var/log -path '*brine*' -type f,l";
    let install_as = |file: &str, config: &str| {
        host.run(&format!(
            "rm -f /etc/brine/minion; dpkg --install /srv/1/brine_*.deb; echo '{config}' >/etc/brine/{file}
            systemctl enable --now brine"
        ))
    };

    install_as("minion", "master: 127.0.0.1");
    host.run("dpkg --remove brine");
    host.try_run("systemctl is-active brine").prints("inactive");
    host.run(remains).prints("/etc/brine/pki/node.key");
    host.run("dpkg --purge brine");
    assert_eq!(host.run(remains).stdout, "/etc/brine/minion\n");

    install_as("master", "{interface: 127.0.0.1, syndic_master: 127.0.0.2}");
    host.run("touch /etc/brine/pki/stock.pem; dpkg --purge brine; test -e /etc/brine/pki/stock.pem");
    host.run("rm -r /etc/brine/pki");

    install_as("master", "interface: 127.0.0.1");
    host.run("brine key -L; dpkg --purge brine").prints("Keeping /etc/brine/pki");
    host.run(remains).prints("/etc/brine/pki/ca.key");
}

#[test]
fn the_guides_switch_from_salt_leaves_one_minion_running_whatever_fails() {
    let (_, rest) = include_str!("../../docs/migration.md").split_once("-b 10 cmd.run \"").unwrap();
    let switch = rest.split('"').next().unwrap().replace("--on-active=5", "--unit=switch");
    let host = Debian::with_brine();
    let leaves = |running: &str, stopped: &str| {
        host.wait_for("! systemctl is-active switch");
        host.run(&format!("systemctl is-active {running}; systemctl is-enabled {running}"));
        host.try_run(&format!("systemctl is-active {stopped}")).exits(3);
        host.try_run(&format!("systemctl is-enabled {stopped}")).exits(1);
    };
    host.run(
        r"cd /etc/systemd/system; mkdir brine.service.d /etc/salt; echo 'master: [' >/etc/salt/minion
        printf '[Service]\nExecStartPre=false\n' >brine.service.d/fails.conf
        printf '[Service]\nExecStart=sleep 600\n[Install]\nWantedBy=multi-user.target\n' >salt-minion.service
        systemctl enable --now salt-minion",
    );
    host.try_run(&switch).exits(1).says("invalid YAML");
    leaves("salt-minion", "brine");

    host.run(&format!("echo 'master: 127.0.0.1' >/etc/salt/minion; {switch}"));
    leaves("salt-minion", "brine");

    host.run(&format!("rm /etc/systemd/system/brine.service.d/*; systemctl daemon-reload; {switch}"));
    leaves("brine", "salt-minion");
}

/// Debian's rpm knows none of the host's files, so the dependencies are only read.
#[test]
fn the_rpm_installs_and_its_upgrade_restarts_a_node_that_has_no_systemd() {
    let script = r#"cd "$0"
        rpm --query --package --requires 1/brine-[0-9]*.rpm
        rpm --query --package --conflicts 1/brine-salt-*.rpm | sed 's/^/conflicts with /'
        rpm --install --nodeps 1/*.rpm
        echo '{id: top, interface: 127.0.0.1, stock_minions: false}' >/etc/brine/master
        touch /etc/brine/minion
        NOTIFY_SOCKET=@inherited brine node --daemon
        until salt top test.ping; do sleep 0.1; done
        salt top cmd.run "rpm --upgrade --nodeps $0/2/*.rpm && echo upgraded to \$(rpm --query brine)"
        until [ "/proc/$(cat /run/brine.pid)/exe" -ef /usr/bin/brine ] && salt top test.ping; do sleep 0.1; done
        rpm --erase brine brine-salt
        while [ -e /run/brine.pid ]; do sleep 0.1; done
        [ ! -e /usr/bin/brine ] && [ -e /etc/brine/pki/ca.key ]"#;
    let mut enter = program(&repository().join("crates/modules/tests/debian-root/enter"));
    // `target` may be a link that leads out of the repository.
    let packages = fs_err::canonicalize(packages()).unwrap();
    Running::start(enter.env("SHARE", &packages).args(["sh", "-ec", script]).arg(&packages))
        .finish()
        .succeeds()
        .prints("libc.so.6(GLIBC_2.")
        .prints("conflicts with salt-minion")
        .prints(&format!("upgraded to brine-{}-2.", env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_program_that_needs_another_library_is_not_packaged() {
    let ran = shell(repository(), r#"packaging/build --binary "$(command -v openssl)""#);
    ran.exits(1).says("beyond the C runtime: libssl");
}
