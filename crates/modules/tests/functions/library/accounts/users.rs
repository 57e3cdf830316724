use crate::debian_root::{expect, in_debian_root, replay, shell};

#[test]
fn users_are_managed_as_by_salt() {
    replay("user");
}

#[test]
fn groups_are_managed_as_by_salt() {
    replay("group");
}

#[test]
fn passwords_are_managed_as_by_salt() {
    replay("shadow");
}

#[test]
fn one_run_is_enough_where_salt_needs_more() {
    in_debian_root(|minion| {
        let state = "user.present ada password=secret hash_password=True password_lock=True warndays=0 \
                     expire=2030-12-31";
        assert!(!expect(minion, state, true, "New user ada created").contains("secret"));
        assert_eq!(expect(minion, state, true, "up to date"), "{}");
        let entry = shell("getent shadow ada");
        assert!(entry.starts_with("ada:!$6$") && entry.ends_with(":0::22279:\n"), "{entry}");

        let state = "user.present ada password=secret hash_password=True password_lock=False maxdays=9";
        assert_eq!(expect(minion, state, true, "Updated"), "{'passwd': 'XXX-REDACTED-XXX', 'max': 9}");
        let is_accepted = "getent shadow ada | perl -F: -e 'print crypt(\"secret\", $F[1]) eq $F[1]'";
        assert_eq!(shell(is_accepted), "1");

        shell("rm -r /home/ada");
        assert_eq!(expect(minion, "user.present ada", true, "Updated"), "{'home': '/home/ada'}");
    });
}

#[test]
fn each_kind_of_hash_has_a_fresh_salt_and_is_what_the_system_makes() {
    in_debian_root(|minion| {
        for algorithm in ["sha512", "sha256", "md5"] {
            let hash = || minion.text(&["shadow.gen_password", "secret", &format!("algorithm={algorithm}")]);
            let first = hash();
            assert_ne!(first, hash());
            assert_eq!(shell(&format!("perl -e 'print crypt(\"secret\", shift)' '{first}'")), first);
        }
        let hash = minion.text(&["shadow.gen_password", "secret", "04$abcdefghijklmnopqrstuu", "blowfish"]);
        assert_eq!(shell(&format!("perl -e 'print crypt(\"secret\", shift)' '{hash}'")), hash);
        for (salt, algorithm) in
            [("é", "sha512"), ("a b", "md5"), ("a", "crypt"), ("04$a", "blowfish"), ("ab", "rot13")]
        {
            let (answer, retcode) = minion.call(&["shadow.gen_password", "secret", salt, algorithm]);
            assert!(retcode != 0 && answer.to_string().starts_with("ERROR"), "{salt}: {answer}");
        }
    });
}

#[test]
fn a_failure_halfway_reports_what_changed_and_why_the_rest_did_not() {
    in_debian_root(|minion| {
        shell("useradd -m ada; groupadd ops");
        let state = "user.present ada uid=0 allow_uid_change=True shell=/bin/bash";
        assert_eq!(expect(minion, state, false, "UID '0' already exists"), "{'shell': '/bin/bash'}");
        let changes = expect(minion, "group.present ops addusers=[stranger,ada]", false, "does not exist");
        assert_eq!(changes, "{'members': ['ada'], 'Failed': {'addusers': ['stranger']}}");
        let changes = expect(minion, "user.present bob password_lock=False", false, "created but");
        assert!(changes.contains("'name': 'bob'"), "{changes}");
        expect(minion, "group.present ops members=[ada] addusers=[bob]", false, "Conflicting options");
        expect(minion, "group.present ops addusers=[bob] delusers=[bob]", false, "Same user(s)");
    });
}

#[test]
fn values_are_neither_options_nor_further_lines() {
    in_debian_root(|minion| {
        shell("useradd ada");
        let accounts = || shell("cat /etc/passwd /etc/shadow /etc/group");
        let before = accounts();
        for words in [
            &["user.add", "name=--help"][..],
            &["user.chshell", "ada", "/bin/sh\nother"],
            &["user.chfullname", "ada", "Lovelace, Ada"],
            &["shadow.set_password", "ada", "x\nroot:y"],
            &["group.adduser", "users", "ada,root"],
            &["user.info", "ada", "root=relative"],
        ] {
            assert!(minion.call(words).0.to_string().starts_with("ERROR"), "{words:?}");
        }
        expect(minion, "user.present bob password=a:b", false, "password must be");
        assert_eq!(accounts(), before);
        expect(minion, "user.present ada fullname=--root createhome=False", true, "Updated");
    });
}

#[test]
fn root_names_another_systems_accounts() {
    in_debian_root(|minion| {
        shell("mkdir -p /image/etc; cd /etc; cp passwd shadow group gshadow login.defs /image/etc");
        shell("printf '\\n# note\\nbroken:x\\n' >>/image/etc/passwd");
        assert_eq!(minion.text(&["group.add", "ops", "root=/image"]), "True");
        assert_eq!(
            minion.text(&["user.add", "ada", "groups=ops", "createhome=False", "root=/image"]),
            "True"
        );
        assert_eq!(minion.text(&["shadow.set_password", "ada", "$6$a$b", "root=/image"]), "True");
        assert!(minion.text(&["user.info", "ada", "root=/image"]).contains("['ada', 'ops']"));
        assert!(minion.text(&["shadow.info", "ada", "root=/image"]).contains("$6$a$b"));
        assert_eq!(minion.text(&["user.info", "ada"]), "{}");
        expect(minion, "user.present ada local=True", false, "Command 'luseradd' cannot be found");
    });
}
