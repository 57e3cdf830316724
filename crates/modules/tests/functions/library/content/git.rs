use super::serve;
use crate::debian_root::{expect, in_debian_root, replay, shell};

fn commit(text: &str) {
    shell(&format!(
        "git config --system safe.directory '*'; git init -q -b main /srv/up; cd /srv/up; echo {text} >file
         git add .; git -c user.name=Ada -c user.email=ada@localhost commit -qm {text}"
    ));
}

#[test]
fn functions_and_settings_do_what_salt_does() {
    replay("git");
}

#[test]
fn states_do_what_salt_does() {
    replay("git-states");
}

#[test]
fn states_settle_and_report_where_salt_does_not() {
    in_debian_root(|minion| {
        commit("one");
        shell("cd /srv/up; git -c user.name=Ada -c user.email=a@localhost tag -am v1 v1; git branch side");
        commit("two");
        let settles = |state: &str, change: &str| {
            expect(minion, &format!("{state} test=True"), None::<bool>, "would");
            let changes = expect(minion, state, true, "");
            assert!(changes.contains(change), "{state}: {changes}");
            assert_eq!(expect(minion, &format!("{state} test=True"), true, ""), "{}");
            assert_eq!(expect(minion, state, true, ""), "{}");
        };
        let states = [
            "git.latest file:///srv/up target=/opt/shallow rev=main depth=1",
            "git.latest /srv/up target=/opt/bare bare=True",
            "git.latest /srv/up target=/opt/untagged fetch_tags=False",
        ];
        states.iter().for_each(|state| settles(state, "new"));
        commit("three");
        shell("git -C /srv/up tag v3");
        states.iter().for_each(|state| settles(state, "revision"));
        settles("git.latest file:///srv/up target=/opt/shallow rev=side branch=side depth=1", "revision");
        settles("git.latest /srv/up target=/opt/a", "new");
        shell("git -C /srv/up tag v4");
        settles("git.latest /srv/up target=/opt/a", "'new_tags': ['v4']");
        settles("git.latest file:///srv/up target=/opt/a", "'remote'");
        settles("git.latest file:///srv/up target=/opt/a branch=other", "'branch'");
        settles("git.detached /srv/up target=/opt/b rev=v1", "HEAD");
        settles(
            &format!(
                "git.detached /srv/up target=/opt/b rev=\"'{}'\"",
                shell("git -C /srv/up rev-parse --short HEAD").trim()
            ),
            "HEAD",
        );
        settles("git.cloned /srv/up target=/opt/c branch=v1", "new");
        settles("git.config a.b value=-x repo=/opt/a", "'new': ['-x']");
        settles("git.config_unset 'a\\..*' repo=/opt/a", "{'a.b': ['-x']}");

        shell("cd /srv/up; git reset -q --hard v1");
        commit("rewritten");
        expect(
            minion,
            "git.latest file:///srv/up target=/opt/a force_reset=True",
            false,
            "Set 'force_fetch' to True",
        );
        let changes =
            expect(minion, "git.latest /srv/up target=/opt/d rev=abcdef0", false, "Changes already made");
        assert!(changes.contains("/srv/up => /opt/d"), "{changes}");
        expect(
            minion,
            "git.latest /srv/up target=/opt/e rev=--upload-pack=id",
            false,
            "does not begin with '-'",
        );
        expect(minion, "git.present / force=True", false, "root directory");
        assert_eq!(minion.call(&["git.fetch", "/opt/a", "--upload-pack=id"]).1, 1);
    });
}

#[test]
fn submodules_follow() {
    in_debian_root(|minion| {
        commit("one");
        shell(
            "git config --system protocol.file.allow always; git clone -q /srv/up /srv/inner
             git -C /srv/up submodule -q add /srv/inner",
        );
        commit("two");
        expect(minion, "git.latest /srv/up target=/opt/a", true, "cloned");
        let state = "git.latest /srv/up target=/opt/a submodules=True";
        expect(minion, &format!("{state} test=True"), None::<bool>, "Submodules would be updated");
        assert_eq!(expect(minion, state, true, ""), "{'submodules': 'updated'}");
        assert_eq!(expect(minion, state, true, "up-to-date"), "{}");
        assert_eq!(shell("cat /opt/a/inner/file"), "one\n");
    });
}

#[test]
fn a_login_or_a_key_is_used_and_not_left_behind() {
    in_debian_root(|minion| {
        commit("one");
        serve();
        shell(
            "git clone -q --bare /srv/up /srv/www/up; git -C /srv/www/up update-server-info
             git config --system http.sslCAInfo /tmp/cert.pem; git config --system credential.helper store
             useradd -m ada; ssh-keygen -q -t ed25519 -N '' -f /srv/salt/key; install -D /srv/salt/key.pub ~/.ssh/authorized_keys
             rm -f /etc/ssh/ssh_host_*; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
             mkdir -p /run/sshd; /usr/sbin/sshd -o ListenAddress=127.0.0.1 -o UsePAM=no",
        );
        let state = "git.latest https://localhost:8443/private/up target=/home/ada/a user=ada";
        expect(minion, &format!("{state} https_user=ada https_pass=wrong"), false, "Authentication failed");
        expect(minion, &format!("{state} https_user=ada https_pass=secret"), true, "cloned");
        let in_url = "git.cloned https://ada:secret@localhost:8443/none target=/opt/a";
        expect(minion, &format!("{in_url} test=True"), None::<bool>, "https://<redacted>@localhost");

        crate::minion::wait_for(|| std::net::TcpStream::connect("127.0.0.1:22").ok());
        let state = "git.latest root@127.0.0.1:/srv/up target=/home/ada/b user=ada";
        expect(minion, &format!("{state} identity=/none"), false, "were not found: /none");
        expect(minion, &format!("{state} 'identity=[/none, salt://key]'"), true, "cloned");
        assert_eq!(shell("grep -rlw secret /home/ada || find /tmp -user ada; cat /home/ada/b/file"), "one\n");
    });
}

#[test]
fn status_leaves_the_index_alone() {
    in_debian_root(|minion| {
        shell(
            "git init -q /srv/r; cd /srv/r; echo a >f; touch -d 2020-01-01 f; git add f; touch -d 2021-01-01 f",
        );
        let before = shell("cksum /srv/r/.git/index");
        assert_eq!(minion.text(&["git.status", "/srv/r"]), "{'new': ['f']}");
        assert_eq!(shell("cksum /srv/r/.git/index"), before);
    });
}
