use crate::debian_root::{expect, in_debian_root, replay, shell};

const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIMqXgRLKG73K+sIxs5oj3E2nhu/4FHxOcrmAd4Wv7ki7";
const OTHER_KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAID4j6BYAOVlKM4lPZWThsTSLvXoAiNQsSstz7q7VnACd";

#[test]
fn authorized_keys_are_managed_as_by_salt() {
    replay("ssh-auth");
}

#[test]
fn known_hosts_are_managed_as_by_salt() {
    replay("ssh-known-hosts");
}

#[test]
fn other_lines_of_authorized_keys_stay_byte_for_byte() {
    let commented = format!("\n# ssh-ed25519 {KEY}\n");
    let pieces: [&[u8]; 12] = [
        b"\n",
        b"\r\n",
        b" ",
        b"#",
        b"\xff",
        b"\"",
        b"\\",
        b"no-pty,",
        b"ssh-rsa ",
        b"AAAA",
        "\u{a0}".as_bytes(),
        commented.as_bytes(),
    ];
    in_debian_root(|minion| {
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..60 {
            let mut old: Vec<u8> =
                (0..20).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
            std::fs::write("/run/keys", &old).unwrap();
            let set = |comment| {
                minion.text(&["ssh.set_auth_key", "root", KEY, "ed25519", comment, "config=/run/keys"])
            };
            assert_eq!([set("a"), set("b"), set("b")], ["new", "replace", "no change"], "{old:?}");
            assert_eq!(minion.text(&["ssh.rm_auth_key", "root", KEY, "/run/keys"]), "Key removed");
            old.extend((!old.ends_with(b"\n")).then_some(b'\n'));
            assert_eq!(std::fs::read("/run/keys").unwrap(), old);
        }
    });
}

#[test]
fn options_are_read_as_sshd_reads_them_and_add_no_line() {
    in_debian_root(|minion| {
        let state = format!(
            "ssh_auth.present name='command=\"ssh-add -l\",from=\"a,b\" ssh-ed25519 {KEY} a  b' user=root"
        );
        expect(minion, &state, true, "was added");
        expect(minion, &state, true, "already present");
        let listed = minion.text(&["ssh.auth_keys", "root"]);
        assert!(listed.contains(r#"['command="ssh-add -l"', 'from="a,b"']"#), "{listed}");
        for argument in ["comment='\"a\\nb\"'", "options='[command=a b]'"] {
            expect(minion, &format!("ssh_auth.present {OTHER_KEY} user=root {argument}"), false, "Invalid");
        }
        assert_eq!(shell("wc -l </root/.ssh/authorized_keys"), "1\n");
    });
}

#[test]
fn a_users_symlink_leads_only_to_what_is_theirs() {
    in_debian_root(|minion| {
        shell("useradd -m ada; mkdir -p /private; echo secret >/private/file");
        let as_ada = |script: &str| shell(&format!("su ada -c 'cd; rm -rf .ssh; {script}'"));
        let authorize = format!("ssh_auth.present {KEY} user=ada enc=ed25519");
        let know = format!("ssh_known_hosts.present host user=ada key={KEY} enc=ssh-ed25519");
        for links in [
            "ln -s /private .ssh",
            "ln -s /private/new/folder .ssh",
            "mkdir .ssh; for name in authorized_keys known_hosts id_rsa; do ln -s /private/file .ssh/$name; done",
        ] {
            as_ada(links);
            expect(minion, &authorize, false, "do not own");
            expect(minion, &know, false, "do not own");
            assert_eq!(minion.text(&["ssh.user_keys", "ada"]), "{}");
            assert_eq!(shell("ls -A /private; cat /private/file"), "file\nsecret\n");
        }
        as_ada("mkdir .ssh; mkfifo .ssh/authorized_keys; ln -s known_hosts .ssh/known_hosts");
        expect(minion, &authorize, false, "not a regular file");
        expect(minion, &know, false, "symbolic links");

        as_ada(
            "mkdir dotfiles; ln -s dotfiles .ssh; touch keys; chmod 640 keys; ln -s ../keys .ssh/authorized_keys",
        );
        expect(minion, &authorize, true, "was added");
        assert_eq!(shell("cd /home/ada; stat -c '%U %a' keys; wc -l <keys"), "ada 640\n1\n");
    });
}

#[test]
fn files_for_all_users_can_be_read_by_all() {
    in_debian_root(|minion| {
        shell("useradd -m ada");
        expect(
            minion,
            &format!("ssh_auth.present {KEY} user=ada config=/etc/ssh/keys/%u"),
            true,
            "was added",
        );
        expect(minion, &format!("ssh_known_hosts.present host key={KEY} enc=ed25519"), true, "saved");
        let access = shell("cd /etc/ssh; stat -c '%U %a' keys keys/ada ssh_known_hosts");
        assert_eq!(access, "root 755\nada 600\nroot 644\n");
    });
}

#[test]
fn other_lines_of_known_hosts_stay_byte_for_byte() {
    in_debian_root(|minion| {
        let others = format!(
            "# note\r\n\n*.example.com ssh-ed25519 {OTHER_KEY}\n@revoked a.example.com ssh-ed25519 {OTHER_KEY}\n\
             broken\nb.example.com ssh-ed25519 {OTHER_KEY} note\n"
        );
        std::fs::write("/run/hosts", format!("a.example.com ssh-ed25519 {OTHER_KEY} old\n{others}")).unwrap();
        let state = format!("ssh_known_hosts.present a.example.com key={KEY} enc=ed25519 config=/run/hosts");
        expect(minion, &state, true, "saved");
        expect(minion, &state, true, "already exists");
        let file = || std::fs::read_to_string("/run/hosts").unwrap();
        assert!(file().starts_with(&format!("{others}|1|")), "{}", file());
        expect(minion, "ssh_known_hosts.absent a.example.com config=/run/hosts", true, "updated");
        expect(minion, "ssh_known_hosts.absent a.example.com config=/run/hosts", true, "already absent");
        assert_eq!(file(), others);
        expect(minion, "ssh_known_hosts.present name=-f config=/run/hosts", false, "name must be");
    });
}

#[test]
fn a_fingerprint_vouches_for_one_key_only() {
    in_debian_root(|minion| {
        let fingerprint = shell(
            "mkdir -p /run/sshd; cd /run; ssh-keygen -q -t ed25519 -N '' -f a; ssh-keygen -q -t ecdsa -N '' -f b
             /usr/sbin/sshd -f /dev/null -h /run/a -h /run/b -o ListenAddress=127.0.0.1
             timeout 20 sh -c 'until ssh-keyscan 127.0.0.1 >/dev/null 2>&1; do :; done'
             ssh-keygen -l -f a.pub | cut -d' ' -f2",
        );
        let state = format!("ssh_known_hosts.present 127.0.0.1 fingerprint={fingerprint}");
        expect(minion, &state, true, "saved");
        expect(minion, &state, true, "already exists");
        assert_eq!(shell("cut -d' ' -f2 /etc/ssh/ssh_known_hosts"), "ssh-ed25519\n");
        expect(minion, "ssh_known_hosts.present 127.0.0.1 test=True", None::<bool>, "set to be updated");

        shell("ssh-keygen -q -t ed25519 -a 1 -N passphrase -f /run/c");
        assert_eq!(
            ["/run/a", "/run/c"].map(|key| minion.text(&["ssh.key_is_encrypted", key])),
            ["False", "True"]
        );
    });
}

#[test]
fn a_null_takes_away_no_key_and_no_password() {
    in_debian_root(|minion| {
        expect(minion, &format!("ssh_auth.present {KEY} user=root"), true, "was added");
        let files = || shell("ls /root; cat /root/.ssh/authorized_keys /etc/shadow");
        let before = files();
        expect(minion, "ssh_auth.manage x user=root ssh_keys=None", false, "must be a list of keys");
        expect(minion, "ssh_auth.manage x user=root ssh_keys='[null]'", false, "must be a list of keys");
        expect(minion, &format!("ssh_auth.present {KEY} user=root config=None"), true, "already present");
        assert!(
            minion.call(&["shadow.set_password", "root", "None"]).0.to_string().contains("password must be")
        );
        assert_eq!(files(), before);
    });
}
