//! pip, gem and npm, with the real programs and packages that the tests build.

use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn pip_answers_as_in_salt() {
    replay("pip");
}

#[test]
fn gem_answers_as_in_salt() {
    replay("gem");
}

#[test]
fn npm_answers_as_in_salt() {
    replay("npm");
}

#[test]
fn pip_installs_a_users_requirements_and_hides_the_index_password() {
    in_debian_root(|minion| {
        shell(
            r#"useradd -m ada; runuser -u ada -- python3 -m venv --without-pip --system-site-packages /home/ada/venv
            mkdir -p /srv/wheels/alpha-1.0.dist-info /srv/salt/app; cd /srv/wheels
            printf 'Metadata-Version: 2.1\nName: alpha\nVersion: 1.0\n' >alpha-1.0.dist-info/METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >alpha-1.0.dist-info/WHEEL
            touch alpha-1.0.dist-info/RECORD; zip -qr alpha-1.0-py3-none-any.whl alpha-1.0.dist-info
            echo '-r ../base.txt # shared' >/srv/salt/app/all.txt; echo alpha >/srv/salt/base.txt
            printf '#!/bin/sh\necho "$@" >>/tmp/arguments; echo $PIP_INDEX_URL >/tmp/index; echo []\n' >/srv/pip
            chmod +x /srv/pip"#,
        );
        let venv = "bin_env=/home/ada/venv user=ada no_index=True";
        let state =
            format!("pip.installed all requirements=salt://app/all.txt find_links=/srv/wheels {venv}");
        expect(minion, &format!("{state} test=True"), None::<bool>, "will be processed");
        assert_eq!(expect(minion, &state, true, "Successfully processed"), "{'requirements': True}");
        expect(minion, &format!("{state} test=True"), true, "already installed");
        assert_eq!(shell("find /home/ada/venv ! -user ada"), "");

        let wheel =
            format!("pip.installed /srv/wheels/alpha-1.0-py3-none-any.whl target=/home/ada/lib {venv}");
        assert_eq!(expect(minion, &wheel, true, "successfully installed"), "{'alpha==1.0': 'Installed'}");
        expect(minion, &wheel, true, "already installed");

        shell(
            "cd /srv/wheels; mv alpha-1.0.dist-info alpha-1.1.dist-info; sed -i s/1.0/1.1/ alpha-1.1.dist-info/METADATA
            zip -qr alpha-1.1-py3-none-any.whl alpha-1.1.dist-info",
        );
        let upgrade = format!("pip.installed alpha upgrade=True find_links=/srv/wheels {venv}");
        assert_eq!(expect(minion, &upgrade, true, "successfully installed"), "{'alpha==1.1': 'Installed'}");
        assert_eq!(expect(minion, &upgrade, true, "up-to-date"), "{}");

        minion.call(&["pip.install", "--pre", "bin_env=/srv/pip", "index_url=http://ada:secret@127.0.0.1/"]);
        assert_eq!(
            shell("cat /tmp/arguments /tmp/index"),
            "install -- --pre\nhttp://ada:secret@127.0.0.1/\n"
        );
        let url = "pip.installed git+http://ada:secret@127.0.0.1/x bin_env=/srv/pip test=True";
        expect(minion, url, None::<bool>, "git+http://****@127.0.0.1/x");
        expect(minion, "pip.installed name=--pre bin_env=/srv/pip", false, "not the name of a package");
    });
}

#[test]
fn gem_and_npm_judge_ranges_and_report_failures() {
    in_debian_root(|minion| {
        shell(
            r#"mkdir -p /srv/package /srv/app; cd /srv; echo '{"name": "@x/alpha", "version": "1.2.0"}' >package/package.json
            tar czf alpha.tgz package; echo offline=true >/root/.npmrc; echo ':sources: []' >/root/.gemrc
            echo '{"dependencies": {"@x/alpha": "file:../alpha.tgz"}}' >app/package.json"#,
        );
        expect(minion, "npm.bootstrap /srv/app test=True", None::<bool>, "set to be bootstrapped");
        assert_eq!(shell("ls /srv/app"), "package.json\n");
        assert_eq!(
            expect(minion, "npm.bootstrap /srv/app", true, "successfully"),
            "{'/srv/app': 'Bootstrapped'}"
        );
        assert_eq!(expect(minion, "npm.bootstrap /srv/app", true, "already"), "{}");
        expect(minion, "npm.installed \"'@x/alpha@^1.1'\" dir=/srv/app", true, "satisfied by @x/alpha@1.2.0");
        expect(
            minion,
            "npm.installed \"'@x/alpha@^2'\" dir=/srv/app test=True",
            None::<bool>,
            "set to be installed",
        );

        // This gem comes with Ruby.
        expect(minion, "gem.installed json \"version='~> 2.0'\"", true, "meets version requirements");
        assert_eq!(expect(minion, "gem.removed json", false, "Could not remove gem."), "{}");
        assert_eq!(expect(minion, "gem.installed nonesuch", false, "Could not find"), "{}");
        expect(minion, "gem.installed name=--local", false, "does not start with '-'");

        shell(
            r#"useradd -m ada; mkdir -p /home/ada/.rbenv/bin
            printf '#!/bin/sh\necho $USER $RBENV_VERSION "$@"; cat $GEMRC\n' >/home/ada/.rbenv/bin/rbenv
            chmod +x /home/ada/.rbenv/bin/rbenv"#,
        );
        assert_eq!(
            minion.text(&[
                "gem.install",
                "alpha",
                "3.3.1",
                "runas=ada",
                "source=http://ada:secret@127.0.0.1/"
            ]),
            "ada 3.3.1 exec gem install alpha --no-document\n{\"install\": \"--source=http://ada:secret@127.0.0.1/\"}"
        );
    });
}
