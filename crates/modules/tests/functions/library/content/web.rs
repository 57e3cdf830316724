use brine_value::map;

use super::{asked, serve};
use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};
use crate::minion::Minion;

const ONE_MD5: &str = "5bbf5a52328e7439ae6e719dfe712200";

fn cached(minion: &Minion) -> String {
    shell(&format!("find {} -type f -path '*/extrn_files/*' -printf '%f '", minion.folder.path().display()))
}

#[test]
fn sources_and_queries_do_what_salt_does() {
    replay("http");
}

#[test]
fn a_download_that_is_wrong_or_cut_short_leaves_nothing() {
    in_debian_root(|minion| {
        serve();
        shell("echo two >/srv/www/a; echo old >/tmp/f");
        let managed = "file.managed /tmp/f source=http://127.0.0.1:8000";
        expect(
            minion,
            &format!("{managed}/a source_hash={ONE_MD5}"),
            false,
            "does not match actual checksum",
        );
        expect(minion, &format!("{managed}/a source_hash=md5=abc"), false, "format is invalid");
        expect(minion, &format!("{managed}/cut skip_verify=True"), false, "Failed to cache");
        expect(minion, &format!("{managed}/loop skip_verify=True"), false, "More than 10 redirects");
        let small = minion_with(map! { "http_max_body" => 3 });
        expect(&small, &format!("{managed}/a skip_verify=True"), false, "over 3 bytes");
        let hasty = minion_with(map! { "http_request_timeout" => 0.05 });
        expect(&hasty, &format!("{managed}/silent skip_verify=True"), false, "Timeout");
        let copied = minion.call(&[
            "cp.get_url",
            "http://127.0.0.1:8000/a",
            "/tmp/f",
            &format!("source_hash={ONE_MD5}"),
        ]);
        assert_eq!(copied.1, 1);
        assert_eq!((shell("cat /tmp/f"), cached(minion)), ("old\n".into(), String::new()));

        let place = minion.text(&["cp.cache_file", "http://127.0.0.1:8000/../www/a"]);
        assert!(place.contains("/extrn_files/base/127.0.0.18000/") && !place.contains(".."), "{place}");
    });
}

#[test]
fn nothing_is_fetched_or_kept_without_need() {
    in_debian_root(|minion| {
        serve();
        shell("echo one | tee /srv/www/a >/tmp/same");
        let source = "source=http://127.0.0.1:8000/a";
        expect(
            minion,
            &format!("file.managed /tmp/same {source} source_hash={ONE_MD5}"),
            true,
            "No changes made",
        );
        assert_eq!(asked(), "");
        expect(
            minion,
            &format!("file.managed /tmp/f {source} source_hash={ONE_MD5} keep_source=False"),
            true,
            "updated",
        );
        assert_eq!((asked(), cached(minion)), ("GET /a\n".into(), String::new()));

        let tagged = format!("file.managed /tmp/g {source} use_etag=True");
        expect(minion, &tagged, true, "updated");
        shell("rm /tmp/sent");
        expect(minion, &tagged, true, "correct state");
        shell("test ! -e /tmp/sent; echo two >/srv/www/a");
        assert!(expect(minion, &tagged, true, "updated").contains("+two"));
        // This server refuses HEAD.
        expect(
            minion,
            "file.managed /tmp/h 'source=[http://127.0.0.1:8000/none, http://127.0.0.1:8000/a]' skip_verify=True",
            true,
            "updated",
        );
    });
}

#[test]
fn a_password_reaches_only_its_own_origin() {
    in_debian_root(|minion| {
        serve();
        shell("echo one >/srv/www/a");
        let get =
            |path| minion.call(&["cp.get_file_str", &format!("http://ada:s%65cret@127.0.0.1:8000/{path}")]).0;
        assert_eq!(get("near"), "one\n".into());
        asked();
        assert_eq!(get("far"), "one\n".into());
        assert_eq!(asked(), "GET /far Basic YWRhOnNlY3JldA==\nGET /a\n");
        assert!(get("none").to_string().contains("http://<redacted>@127.0.0.1:8000/none: Error: HTTP 404"));
        let spoilt = minion.call(&["cp.get_file_str", "http://ada:se/cret@127.0.0.1:8000/a"]).0.to_string();
        assert!(spoilt.contains("not a valid") && !spoilt.contains("cret"), "{spoilt}");
        let split =
            minion.text(&["http.query", "http://127.0.0.1:8000/a", r#"header_dict={A: "b\r\nC: d"}"#]);
        assert!(split.contains("Invalid request"), "{split}");
    });
}

#[test]
fn https_is_verified_and_a_proxy_is_used() {
    in_debian_root(|minion| {
        serve();
        shell("echo one >/srv/www/a");
        let managed =
            |host, more| format!("file.managed /tmp/f source=https://{host}:8443/a use_etag=True {more}");
        expect(minion, &managed("localhost", ""), false, "invalid peer certificate");
        expect(minion, &managed("localhost", "verify_ssl=False"), true, "updated");
        let trusting = minion_with(map! { "ca_bundle" => "/tmp/cert.pem" });
        expect(&trusting, &managed("localhost", ""), true, "correct state");
        expect(&trusting, &managed("127.0.0.1", ""), false, "not valid for name");
        shell("cat /tmp/cert.pem >>/etc/ssl/certs/ca-certificates.crt");
        expect(minion, &managed("localhost", ""), true, "correct state");

        let proxied = minion_with(map! {
            "proxy_host" => "127.0.0.1",
            "proxy_port" => 8000,
            "proxy_username" => "ada",
            "proxy_password" => "secret",
            "no_proxy" => vec!["127.0.0.1"],
        });
        asked();
        for url in ["http://localhost:1/a", "https://localhost:8443/a", "http://127.0.0.1:8001/a"] {
            assert_eq!(proxied.text(&["cp.get_file_str", url]), "one\n");
        }
        let login = "Basic YWRhOnNlY3JldA==";
        assert_eq!(
            asked(),
            format!("GET http://localhost:1/a {login}\nCONNECT localhost:8443 {login}\nGET /a\nGET /a\n")
        );
    });
}

#[test]
fn packages_scripts_and_patches_come_from_the_web() {
    in_debian_root(|minion| {
        serve();
        shell(
            r"cd /srv/www; echo one >a; echo two | diff -u a - >p.diff || :; echo 'echo ran' >s.sh; md5sum * >/tmp/SUMS
              mkdir -p /tmp/p/DEBIAN; printf 'Package: p\nVersion: 1\nArchitecture: all\n' >/tmp/p/DEBIAN/control
              dpkg-deb -b /tmp/p p.deb",
        );
        let web = "http://127.0.0.1:8000";
        expect(
            minion,
            &format!("file.managed /tmp/f 'source=[{{\"{web}/a\": {ONE_MD5}}}]'"),
            true,
            "updated",
        );
        expect(
            minion,
            &format!("file.patch /tmp/f source={web}/p.diff source_hash=/tmp/SUMS"),
            true,
            "applied",
        );
        expect(
            minion,
            &format!("file.append /tmp/f source={web}/s.sh source_hash={ONE_MD5}"),
            false,
            "does not match",
        );
        assert!(expect(minion, &format!("cmd.script {web}/s.sh"), true, "").contains("'stdout': 'ran'"));
        expect(
            minion,
            &format!("pkg.installed p 'sources=[{{p: \"{web}/p.deb\"}}]' refresh=False"),
            true,
            "",
        );
        assert_eq!(shell("cat /tmp/f; dpkg-query -W p"), "two\np\t1\n");
    });
}

#[test]
fn a_wait_ends_when_the_server_is_ready() {
    in_debian_root(|minion| {
        serve();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                crate::minion::wait_for(|| std::fs::metadata("/tmp/asked").ok().filter(|it| it.len() > 20));
                shell("echo one >/srv/www/a");
            });
            let waiting =
                "http.wait_for_successful_query http://127.0.0.1:8000/a match=one request_interval=0.01";
            expect(minion, waiting, true, "was found");
        });
    });
}
