use std::fs::File;
use std::io::Write;

use tar::EntryType::{self, Link, Regular, Symlink};

use crate::debian_root::{expect, in_debian_root, replay, shell};

/// Of names, kinds and the targets of links, which the library would not let through.
fn raw_tar(members: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, kind, target) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o644);
        header.set_size(0);
        header.set_cksum();
        archive.append(&header, std::io::empty()).unwrap();
    }
    archive.into_inner().unwrap()
}

#[test]
fn archives_do_what_salt_does() {
    replay("archive");
}

#[test]
fn no_member_lands_outside_the_destination() {
    in_debian_root(|minion| {
        let before = shell("mkdir /srv/out; echo kept >/srv/out/f; ls /opt");
        let cases: [&[_]; 6] = [
            &[("a/../../../srv/out/f", Regular, "")],
            &[("/srv/out/f", Regular, "")],
            &[("a/link", Symlink, "/srv/out"), ("a/link/f", Regular, "")],
            &[("a/twin", Link, "/srv/out/f")],
            &[("a/link", Symlink, "../../../srv/out"), ("a/twin", Link, "a/link/f")],
            &[("a/link", Symlink, "/srv/out"), ("a/twin", Link, "a/link"), ("a/twin/f", Regular, "")],
        ];
        for members in cases {
            std::fs::write("/tmp/a.tar", raw_tar(&[&[("a/first", Regular, "")], members].concat())).unwrap();
            for options in ["", "options=--no-same-permissions"] {
                let state =
                    format!("archive.extracted /opt/x source=/tmp/a.tar enforce_toplevel=False {options}");
                expect(minion, &state, false, "Illegal path");
            }
        }
        let mut archive = zip::ZipWriter::new(File::create("/tmp/a.zip").unwrap());
        archive.start_file("../../srv/out/f", zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(b"lost").unwrap();
        archive.finish().unwrap();
        assert!(
            minion.call(&["archive.unzip", "/tmp/a.zip", "/opt/x"]).0.to_string().contains("Illegal path")
        );
        assert_eq!(shell("ls /opt"), before);

        // A link that leads out is made, and a file of its name replaces it.
        let members =
            [("a/link", Symlink, "/srv/out/f"), ("a/f", Symlink, "/srv/out/f"), ("a/f", Regular, "")];
        std::fs::write("/tmp/a.tar", raw_tar(&members)).unwrap();
        expect(minion, "archive.extracted /opt/x source=/tmp/a.tar user=nobody", true, "extracted to");
        assert_eq!(shell("stat -c %U /srv/out/f; cat /opt/x/a/link /opt/x/a/f"), "root\nkept\n");
    });
}

#[test]
fn a_users_link_in_the_destination_is_not_followed() {
    in_debian_root(|minion| {
        std::fs::write("/tmp/a.tar", raw_tar(&[("a/f", Regular, "")])).unwrap();
        shell(
            "useradd -m ada; mkdir /srv/out; ln -s /home/ada /srv/home
             su ada -c 'cd; mkdir own; ln -s own near; ln -s /srv/out far; ln -s /srv/out a'",
        );
        let extracted = |rest| format!("archive.extracted {rest} source=/tmp/a.tar user=ada");
        expect(minion, &extracted("/home/ada/far"), false, "a user's link to another's folder");
        expect(minion, &extracted("/home/ada"), false, "incorrect type");
        expect(minion, &extracted("/home/ada force=True"), true, "extracted to");
        expect(minion, &extracted("/srv/home/near"), true, "extracted to");
        assert_eq!(shell("ls /srv/out; ls /home/ada/a; ls /home/ada/own/a"), "f\nf\n");

        shell("cd /home/ada; zip -qr /tmp/a.zip own");
        let denied = minion.call(&["archive.unzip", "/tmp/a.zip", "/srv/out", "runas=ada"]).0.to_string();
        assert!(denied.contains("Permission denied"), "{denied}");
    });
}

#[test]
fn a_bad_archive_changes_nothing_and_a_failure_halfway_is_reported() {
    in_debian_root(|minion| {
        shell(
            "mkdir -p /tmp/a /opt/x/a /opt/small; cd /tmp; touch a/1 /opt/x/a/kept; head -c 300000 /dev/urandom >a/2
             tar --sort=name -cf a.tar a; gzip -c a.tar | head -c 100000 >cut.tgz; zip -qr -P 'se cret' a.zip a
             mount -t tmpfs -o size=64k small /opt/small",
        );
        expect(minion, "archive.extracted /opt/x source=/tmp/cut.tgz clean=True", false, "Unable to list");
        expect(
            minion,
            "archive.extracted /opt/x source=/tmp/a.zip clean=True password=wrong",
            false,
            "password",
        );
        let mut endless = tar::Header::new_gnu();
        endless.set_entry_type(EntryType::GNULongName);
        endless.set_size(1 << 32);
        endless.set_cksum();
        std::fs::write("/tmp/endless.tar", endless.as_bytes()).unwrap();
        shell("truncate -s 20M /tmp/endless.tar");
        expect(minion, "archive.extracted /opt/x source=/tmp/endless.tar", false, "header is too long");
        assert_eq!(shell("ls /opt/x/a"), "kept\n");
        let with_unzip = "archive.extracted /opt/x source=/tmp/a.zip 'password=se cret' use_cmd_unzip=True";
        expect(minion, with_unzip, true, "extracted to");
        let changes =
            expect(minion, "archive.extracted /opt/small source=/tmp/a.tar", false, "No space left");
        assert_eq!(
            (changes, shell("ls -A /opt/small/a")),
            ("{'extracted_files': ['a', 'a/1']}".into(), "1\n".into())
        );
    });
}

#[test]
fn every_compression_is_read_and_a_dry_run_is_true() {
    in_debian_root(|minion| {
        shell(
            "mkdir /tmp/a; cd /tmp; echo one >a/$(printf %0200d 1); mkfifo -m 666 a/pipe; tar -cf a.tar a
             lzma -c a.tar >/srv/salt/a.tar.lzma; tar --format=pax -czf /srv/salt/pax.tgz a; base64 a.tar >a.b64",
        );
        zstd::stream::copy_encode(
            File::open("/tmp/a.tar").unwrap(),
            File::create("/srv/salt/a.tar.zst").unwrap(),
            1,
        )
        .unwrap();
        for name in ["a.tar.lzma", "a.tar.zst", "pax.tgz"] {
            let state = format!("archive.extracted /opt/{name} source=salt://{name}");
            expect(minion, &format!("{state} test=True"), None::<bool>, "would be extracted");
            shell(&format!("test ! -e /opt/{name}"));
            expect(minion, &state, true, "extracted to");
            expect(minion, &format!("{state} test=True"), true, "already present");
            expect(minion, &format!("{state} user=nobody test=True"), None::<bool>, "Ownership would be");
            assert_eq!(shell(&format!("cd /opt/{name}/a; cat 0*1; stat -c %A pipe")), "one\nprw-rw-rw-\n");
        }
        assert!(minion.text(&["archive.list", "/tmp/a.b64", "tar", "options=base64 -d"]).contains("a/pipe"));
        minion.text(&["archive.list", "/tmp/a.tar", "clean=True"]);
        shell("test -e /tmp/a.tar");
    });
}

#[test]
fn force_keeps_a_link_of_the_system_that_an_archive_passes_through() {
    in_debian_root(|minion| {
        std::fs::write("/tmp/a.tar", raw_tar(&[("lib/f", Regular, "")])).unwrap();
        shell("mkdir -p /opt/usr/lib; ln -s usr/lib /opt/lib");
        expect(minion, "archive.extracted /opt source=/tmp/a.tar force=True", false, "/opt/lib is a link");
        assert_eq!(shell("readlink /opt/lib; ls /opt/usr/lib"), "usr/lib\n");
    });
}
