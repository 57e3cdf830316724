use std::fs;

use super::strange_lines;
use crate::debian_root::{expect, in_debian_root, replay, shell};
use crate::minion::{Minion, field};

#[test]
fn functions_and_attributes_are_as_on_a_stock_minion() {
    replay("file-functions");
}

#[test]
fn data_is_serialized_as_by_a_stock_minion() {
    replay("file-formats");
}

#[test]
fn cosmetic_changes_set_off_what_they_do_on_a_stock_minion() {
    replay("file-cosmetic");
}

#[test]
fn a_change_counts_unless_its_own_kind_is_ignored() {
    in_debian_root(|minion| {
        shell(
            "cat > /srv/salt/app.sls <<'END'
/run/a: {file.managed: [contents: {{ pillar.a | json }}, ignore_whitespace: True]}
/run/b: {file.managed: [contents: {{ pillar.b | json }}]}
echo ran >> /run/actions: {cmd.run: [onchanges: [/run/a, /run/b]]}
END",
        );
        for (pillar, runs) in [
            ("{a: [x, y], b: p}", 1),
            ("{a: [' x', y], b: p}", 1),
            ("{a: [y, x], b: p}", 2),
            ("{a: [' y', x], b: q}", 3),
        ] {
            minion.text(&["state.apply", "app", &format!("pillar={pillar}")]);
            assert_eq!(shell("cat /run/actions").lines().count(), runs, "{pillar}");
        }
    });
}

/// Outside the throwaway root, whose user namespace may not set the flag.
#[test]
fn an_immutable_file_gets_its_new_content_and_stays_immutable() {
    let minion = Minion::new();
    let path = minion.folder.path().join("f").display().to_string();
    let apply = |contents: &str, more: &str| {
        minion.call(&["state.single", "file.managed", &path, contents, "attrs=i", more]).1
    };
    let retcodes = [
        apply("contents=a", "mode=600"),
        apply("contents=b", "mode=640"),
        apply("contents=c", "check_cmd=/bin/false"),
    ];
    let is_locked = fs::write(&path, "").is_err();
    minion.text(&["file.chattr", &path, "operator=remove", "attributes=i"]);
    assert_eq!((retcodes, is_locked), ([0, 0, 2], true));
    assert_eq!(fs::read_to_string(&path).unwrap(), "b\n");
}

#[test]
fn an_edit_keeps_bytes_that_are_not_utf8() {
    in_debian_root(|minion| {
        let padding = b"# Enough text not to be taken for a binary file.\n".repeat(9);
        for seed in 0..50 {
            let others = [&padding[..], &strange_lines(seed, &["é", "\u{10ffe9}", "a"])].concat();
            fs::write("/run/f", [&others[..], b"\nport=1\n"].concat()).unwrap();
            expect(minion, "file.replace /run/f pattern=port=1 repl=port=é", true, "Changes were made");
            assert_eq!(
                fs::read("/run/f").unwrap(),
                [&others[..], "\nport=é\n".as_bytes()].concat(),
                "seed {seed}"
            );
        }
        fs::write("/run/f", b"caf\xe9 au lait\n").unwrap();
        expect(minion, "file.replace /run/f pattern=lait repl=€ encoding=latin-1 test=True", false, "lacks");
        expect(
            minion,
            "file.replace /run/f pattern=lait repl=x encoding=utf-8 test=True",
            false,
            "not in the encoding",
        );
        assert!(
            expect(minion, "file.comment /run/f regex=^caf", true, "Commented").contains("+#café au lait")
        );
        assert_eq!(fs::read("/run/f").unwrap(), b"#caf\xe9 au lait\n");
    });
}

#[test]
fn toml_has_the_layout_of_pythons_package_and_is_merged() {
    in_debian_root(|minion| {
        let data = r#"{a: {b: {c: 1}, x: 1.5}, top: [1, "t\"\n"], "k.y": true, none: null, r: [{n: 1, s: {d: e}}, {n: 2}], e: {}}"#;
        let text = "top = [ 1, \"t\\\"\\n\",]\n\"k.y\" = true\n[[r]]\nn = 1\n\n[r.s]\nd = \"e\"\n[[r]]\nn = 2\n\n\
                    [a]\nx = 1.5\n\n[e]\n\n[a.b]\nc = 1\n";
        assert_eq!(minion.text(&["slsutil.serialize", "toml", data]), text);
        fs::write("/run/f", text).unwrap();
        let state = "file.serialize /run/f serializer=toml merge_if_exists=True dataset='{a: {x: 2}}'";
        assert_eq!(expect(minion, state, true, "updated"), "{'diff': {'a': {'x': {'old': 1.5, 'new': 2}}}}");
        assert_eq!(expect(minion, state, true, "correct state"), "{}");
        assert_eq!(fs::read_to_string("/run/f").unwrap(), text.replace("1.5", "2") + "\n");
        fs::write("/run/f", "when = 2020-01-01").unwrap();
        expect(minion, state, false, "dates and times");
    });
}

#[test]
fn names_and_patterns_are_never_options_and_parts_are_read_and_written() {
    in_debian_root(|minion| {
        shell(
            "mkdir /run/t /run/kept; cd /run/t; echo 'a -v b' > 'x -l'; ln -s /run/kept link; touch /run/kept/f",
        );
        assert_eq!(*field(&minion.call(&["file.grep", "/run/t/x*", "-v"]).0, "stdout"), "a -v b".into());
        let listed = minion.text(&["file.find", "/run/t", "grep=-v b$", "exec=wc -c {}"]);
        assert_eq!(listed, r"['wc -c /run/t/x -l:\n7 /run/t/x -l\n\n']");
        assert_eq!(minion.text(&["file.find", "/run/t", "mindepth=1", "delete=d"]), "['/run/t/link']");
        for criterion in ["size=+5", "mtime=3", "delete=x", "print=colour", "owner=no-one"] {
            assert_eq!(minion.call(&["file.find", "/run/t", criterion, "delete"]).1, 1, "{criterion}");
        }
        assert_eq!(minion.text(&["file.seek_write", "/run/t/x -l", "+w", "2"]), "2");
        assert_eq!(minion.text(&["file.seek_read", "/run/t/x -l", "4", "1"]), "b' +w '");
        let _open = fs::File::open("/run/kept/f").unwrap();
        assert!(
            minion.text(&["file.open_files"]).contains(&format!("'/run/kept/f': [{}]", std::process::id()))
        );
    });
}
