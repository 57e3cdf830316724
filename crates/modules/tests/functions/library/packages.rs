//! `pkg`, `pkgrepo`, `debconf` and `alternatives`.

mod apt;
mod dnf;
mod sources;

use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn debconf_is_managed_as_by_a_stock_minion() {
    replay("debconf");
}

#[test]
fn alternatives_are_managed_as_by_a_stock_minion() {
    replay("alternatives");
}

#[test]
fn debconf_files_converge_and_passwords_stay_hidden() {
    in_debian_root(|minion| {
        shell(
            r"printf '# Ours\ndemo demo/port string {{ port }}\ndemo demo/key password hunter2\n' >/srv/salt/a",
        );
        let state =
            "debconf.set_file x source=salt://a template=jinja defaults='{port: 1}' context='{port: 25}'";
        let predicted = expect(minion, &format!("{state} test=True"), None::<bool>, "would have been set");
        assert_eq!(predicted, "{'demo/port': 'New value: 25', 'demo/key': 'New value: (password hidden)'}");
        assert_eq!(
            expect(minion, state, true, "were set"),
            "{'demo/port': '25', 'demo/key': '(password hidden)'}"
        );
        assert_eq!(expect(minion, state, true, "already set"), "{}");

        let set = |details: &str| format!("debconf.set demo data='{{demo/x: {details}}}'");
        assert_eq!(
            expect(minion, &set(r#"{type: boolean, value: "false"}"#), true, ""),
            "{'demo/x': 'false'}"
        );
        expect(minion, &set(r#"{type: string, value: "a\nb"}"#), false, "must be one line");
        expect(minion, &set("{type: colour, value: red}"), false, "must be one of");
        expect(minion, &set("{value: red}"), false, "have a type and a value");

        shell(r"printf 'demo demo/port string 26\ndemo demo/y colour red\n' >/srv/salt/b");
        assert_eq!(
            expect(minion, "debconf.set_file x source=salt://b", false, "colour"),
            "{'demo/port': '26'}"
        );
    });
}

#[test]
fn alternatives_tell_similar_paths_apart_and_the_last_can_be_removed() {
    in_debian_root(|minion| {
        shell("touch /opt/a /opt/ab");
        expect(
            minion,
            "alternatives.install demo link=/usr/bin/demo path=/opt/ab priority=1",
            true,
            "set to path",
        );
        expect(minion, "alternatives.set demo path=/opt/a", false, "doesn't exist");
        assert_eq!(
            expect(minion, "alternatives.remove demo path=/opt/ab", true, "removed"),
            "{'path': None}"
        );
        assert_eq!(expect(minion, "alternatives.remove demo path=/opt/ab", true, "doesn't exist"), "{}");
        expect(minion, "alternatives.auto demo", false, "no alternatives for demo");
        expect(minion, "alternatives.auto name=--all", false, "name must be a generic name");
        expect(minion, "alternatives.set demo path=--all", false, "path must be an absolute path");
    });
}
