//! Apt's sources and their keys.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use brine_value::map;

use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};

/// Signs the repository `stable` with a new key, and gives its fingerprint.
fn publish_signed() -> String {
    let script = ": >/var/lib/dpkg/status; publish stable alpha 1; rm /etc/apt/sources.list.d/* /etc/apt/trusted.gpg.d/*
        gpg -q --batch --passphrase '' --quick-generate-key test ed25519 sign never
        cd /run/repo/stable; gpg --clearsign -o InRelease Release; gpg --armor --export >/srv/salt/key.asc
        gpg --export >/srv/salt/key.gpg; gpg --list-keys --with-colons | awk -F: '/^fpr/ { printf $10 }'";
    shell(script)
}

/// Answers every request with the key, and gives its address.
fn serve_key() -> String {
    let (listener, key) = (TcpListener::bind("127.0.0.1:0").unwrap(), shell("cat /srv/salt/key.asc"));
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .for_each(drop);
            write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n{key}", key.len()).unwrap();
        }
    });
    address
}

#[test]
fn sources_are_managed_as_by_a_stock_minion() {
    replay("pkgrepo-apt");
}

#[test]
fn apt_trusts_a_key_from_a_file_a_text_a_url_or_a_keyserver() {
    in_debian_root(|minion| {
        let (fingerprint, server) = (publish_signed(), serve_key());
        let state = |keyring: &str, key: &str| {
            format!(
                "pkgrepo.managed name='deb {keyring} copy:/run/repo/stable ./' file=/etc/apt/sources.list.d/a.list {key}"
            )
        };
        let changes = expect(minion, &state("", ""), false, "is not signed");
        assert_eq!(changes, "{'files': ['/etc/apt/sources.list.d/a.list']}");

        let text = format!("key_text='{:?}'", shell("cat /srv/salt/key.asc"));
        for (keyring, key) in [
            ("[signed-by=/etc/apt/keyrings/a.gpg]", "key_url=salt://key.asc aptkey=False"),
            ("[signed-by=/etc/apt/keyrings/b.asc]", "key_url=salt://key.gpg"),
            ("[signed-by=/etc/apt/keyrings/c.asc]", &text),
            ("[signed-by=/etc/apt/keyrings/d.gpg]", &format!("key_url=http://{server}/key.asc")),
            ("[signed-by=/etc/apt/new/e.gpg]", &format!("keyid={fingerprint} keyserver=hkp://{server}")),
            ("", &format!("keyid=0x{fingerprint} keyserver=hkp://{server}")),
        ] {
            let before = shell("rm -rf /var/lib/apt/lists/*; find /etc/apt -type f | xargs cksum");
            expect(minion, &state(keyring, &format!("{key} test=True")), None::<bool>, "would be configured");
            assert_eq!(shell("find /etc/apt -type f | xargs cksum"), before);
            expect(minion, &state(keyring, key), true, "Configured");
            expect(minion, &state(keyring, key), true, "already configured");
        }
        let absent = format!("pkgrepo.absent 'deb copy:/run/repo/stable ./' keyid={fingerprint}");
        expect(minion, &absent, true, "and keyid");
        assert_eq!(minion.text(&["pkg.get_repo_keys"]), "{}");

        let signed = |key| state("[signed-by=/run/key.gpg]", key);
        shell("echo '<html>' >/srv/salt/page");
        assert_eq!(expect(minion, &signed("key_url=salt://page"), false, "no OpenPGP public key"), "{}");
        assert_eq!(expect(minion, &signed("key_url=salt://none"), false, "file not found"), "{}");
        expect(minion, &signed("key_url=salt://key.asc"), true, "Configured");
        shell("rm /run/key.gpg");
        let changes = expect(minion, &signed("key_url=salt://key.asc"), true, "Configured");
        assert_eq!(changes, "{'key': {'old': None, 'new': '/run/key.gpg'}}");
    });
}

#[test]
fn a_source_that_apt_could_not_read_is_refused() {
    in_debian_root(|minion| {
        for (arguments, comment) in [
            ("'deb file:/a stable'", "needs components"),
            ("'deb file:/a ./ main'", "needs components"),
            ("'deb file:/a stable main' comps=a#b", "not a valid source"),
            ("'deb file:/a stable main' architectures=a]", "not a valid source"),
            (r#"'"deb file:/a stable main\ndeb file:/b stable main"'"#, "is not valid"),
            (r#"'deb file:/a stable main' comments='"a\nb"'"#, "comments must be"),
            ("'deb file:/a stable main' file=a.list", "absolute"),
            ("'deb file:/a stable main' clean_file=True", "needs a file"),
            ("'deb file:/a stable main' keyid=--help keyserver=localhost", "keyid must be"),
            ("'deb file:/a stable main' keyid=0123ABCD", "both keyserver and keyid"),
            ("'deb file:/a stable main' key_url=salt://key aptkey=False", "signed-by="),
            ("'deb file:/a stable main' key_url=http://localhost/key allow_insecure_key=False", "using http"),
            ("x ppa=owner/project", "cannot parse"),
        ] {
            assert_eq!(expect(minion, &format!("pkgrepo.managed {arguments}"), false, comment), "{}");
        }
        assert_eq!(minion.text(&["pkg.list_repos"]), "{}");
    });
}

#[test]
fn a_stanza_is_split_so_that_its_other_suites_stay() {
    in_debian_root(|minion| {
        let stanza = |types, suites, comps| {
            format!(
                "Types: {types}\nURIs: file:/a\nSuites: {suites}\n# Ours\nComponents: {comps}\nSigned-By:\n key\n .\n"
            )
        };
        let path = "/etc/apt/sources.list.d/a.sources";
        std::fs::write(path, stanza("deb deb-src", "one two", "main")).unwrap();
        expect(minion, "pkgrepo.managed 'deb file:/a two main'", true, "already configured");
        expect(minion, "pkgrepo.managed 'deb file:/a two main' keyid= dist= ppa= file=None", true, "already");
        let state = "pkgrepo.managed 'deb file:/a two main extra' refresh=False";
        expect(minion, state, true, "Configured");
        expect(minion, state, true, "already configured");
        let split = [
            stanza("deb deb-src", "one", "main"),
            stanza("deb-src", "two", "main"),
            stanza("deb", "two", "main extra"),
        ];
        assert_eq!(shell(&format!("cat {path}")), split.join("\n"));

        let whole = format!(
            "pkgrepo.managed 'deb file:/b one main' file={path} suites='[one, two]' clean_file=True refresh=False"
        );
        expect(minion, &whole, true, "Configured");
        expect(minion, &whole, true, "already configured");
        assert_eq!(
            shell(&format!("cat {path}")),
            "Types: deb\nURIs: file:/b\nSuites: one two\nComponents: main\n"
        );
    });
}

#[test]
fn lines_are_consolidated_and_moved() {
    in_debian_root(|minion| {
        shell(
            r"cd /etc/apt; printf '# Ours\ndeb file:/a one main' >sources.list
            printf 'deb file:/a one extra\ndeb file:/b one main\n' >sources.list.d/b.list",
        );
        let state = "pkgrepo.managed 'deb file:/a one more' consolidate=True refresh=False";
        expect(minion, state, true, "Configured");
        expect(minion, state, true, "already configured");
        let all = "cd /etc/apt; tail -n +1 sources.list $(find sources.list.d -type f)";
        assert_eq!(shell(all), "# Ours\ndeb file:/a one main more extra\ndeb file:/b one main\n");

        let state = "pkgrepo.managed 'deb file:/b one main' dist=two file=/etc/apt/sources.list.d/c.list refresh=False";
        expect(minion, state, true, "Configured");
        expect(minion, state, true, "already configured");
        assert!(shell(all).ends_with("extra\n\n==> sources.list.d/c.list <==\ndeb file:/b two main\n"));
    });
}

#[test]
fn a_list_keeps_every_line_that_is_not_ours() {
    in_debian_root(|minion| {
        shell("ln -s /bin/true /run/bin/apt-get");
        let mut random = fastrand::Rng::with_seed(1);
        let others: [&[u8]; 8] = [
            b"# caf\xe9\n",
            b"\n",
            b"deb  file:/a\tone contrib # main\r\n",
            b"deb-src file:/a one main\n",
            b"deb [ arch=i386 ] file:/ab one main\n",
            b"deb cdrom:[A disc]/ one main\n",
            b"deb [ file:/a one main\n",
            b"# deb is a format\n",
        ];
        let read = || std::fs::read("/etc/apt/sources.list").unwrap();
        for _ in 0..40 {
            let mut some = || {
                (0..random.usize(..5)).flat_map(|_| others[random.usize(..others.len())]).copied().collect()
            };
            let [before, after]: [Vec<u8>; 2] = [some(), some()];
            let file = |ours: &[u8]| [&*before, ours, &after, b"# no newline"].concat();
            std::fs::write("/etc/apt/sources.list", file(b"#deb file:/a/ one main\n")).unwrap();
            expect(minion, "pkgrepo.managed 'deb file:/a one main'", true, "Configured");
            assert_eq!(read(), file(b"deb file:/a one main\n"));
            expect(minion, "pkgrepo.absent 'deb file:/a one main'", true, "Removed");
            assert_eq!(read(), file(b""));
        }
    });
}

#[test]
fn a_ppa_is_added_by_ubuntus_own_program() {
    in_debian_root(|_| {
        let minion = &minion_with(map! { "grains" => map! { "os" => "Ubuntu", "oscodename" => "noble" } });
        expect(minion, "pkgrepo.managed x ppa=ann/tools", false, "'add-apt-repository' cannot be found");
        shell(
            r#"ln -s /bin/true /run/bin/apt-get; cat >/run/bin/add-apt-repository <<'END'
#!/bin/sh
printf 'Types: deb\nURIs: https://ppa.launchpadcontent.net/%s/ubuntu/\nSuites: noble\nComponents: main\nSigned-By:\n a\n b\n' \
    "${3#ppa:}" >/etc/apt/sources.list.d/ppa.sources
END
chmod +x /run/bin/add-apt-repository"#,
        );
        assert_eq!(
            expect(minion, "pkgrepo.managed x ppa=ann/tools", true, "Configured"),
            "{'repo': 'ppa:ann/tools'}"
        );
        expect(minion, "pkgrepo.managed x ppa=ann/tools", true, "already configured");
        expect(minion, "pkgrepo.managed x ppa=ann/tools disabled=True", true, "Configured");
        assert!(shell("cat /etc/apt/sources.list.d/*").ends_with("Signed-By:\n a\n b\nEnabled: no\n"));
        expect(minion, "pkgrepo.absent x ppa=ann/tools", true, "Removed repo ppa:ann/tools");
        assert_eq!(shell("ls /etc/apt/sources.list.d"), "");
    });
}
