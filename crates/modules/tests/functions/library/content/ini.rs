use std::fs;

use crate::debian_root::{expect, replay};
use crate::minion::Minion;

#[test]
fn ini_files_do_what_salt_does() {
    replay("ini");
}

#[test]
fn what_would_read_back_otherwise_is_refused() {
    let minion = Minion::new();
    let path = minion.folder.path().join("a.ini");
    let file = path.to_str().unwrap();
    fs::write(&path, "[a]\nk=v").unwrap();
    for sections in [
        r#"{a: {k: "x\n[b]"}}"#,
        r#"{a: {k: "x\rj = y"}}"#,
        r#"{a: {"j=k": x}}"#,
        r#"{"b]\n[c": {}}"#,
        r##"{"#k": x}"##,
    ] {
        expect(
            &minion,
            &format!("ini.options_present {file} 'sections={sections}'"),
            false,
            "cannot be written",
        );
    }
    assert_eq!(
        expect(
            &minion,
            &format!("ini.options_present {file} 'sections={{a: {{k: v}}}}'"),
            true,
            "No anomaly"
        ),
        "{}"
    );
    expect(&minion, &format!("ini.sections_present {file} 'sections=[a, b]'"), true, "Changes take effect");
    expect(&minion, &format!("ini.sections_present {file} 'sections=[a, b]'"), true, "No anomaly");
    assert_eq!(fs::read_to_string(&path).unwrap(), "[a]\nk=v\n\n[b]\n");

    fs::write(&path, b"\xff\xfe[\0a\0]\0\n\0").unwrap();
    minion.text(&["ini.set_option", file, "{a: {k: é}}", "encoding=utf-16"]);
    assert_eq!(fs::read(&path).unwrap(), b"\xff\xfe[\0a\0]\0\n\0k\0 \0=\0 \0\xe9\0\n\0");
}

#[test]
fn setting_and_removing_a_key_keeps_every_other_byte() {
    let pieces: [&[u8]; 12] = [
        b"[a]",
        b" [b] ; why",
        b"k=1",
        b"  j = caf\xe9",
        b"\tmore",
        b"bare",
        b"",
        b"  ",
        b"# note",
        b";k = 2",
        b"=",
        b"[",
    ];
    let (minion, mut random) = (Minion::new(), fastrand::Rng::with_seed(6));
    let path = minion.folder.path().join("a.ini");
    let file = path.to_str().unwrap();
    for _ in 0..150 {
        let ending: &[u8] = if random.bool() { b"\r\n" } else { b"\n" };
        let mut lines: Vec<_> =
            (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        lines.insert(random.usize(..=lines.len()), b"[a]");
        let original = [&lines.join(ending), ending].concat();
        fs::write(&path, &original).unwrap();
        let shown = original.escape_ascii();
        minion.text(&["ini.set_option", file, "{a: {ours: x y}}"]);
        assert_eq!(minion.text(&["ini.set_option", file, "{a: {ours: x y}}"]), "{}", "{shown}");
        assert_eq!(minion.text(&["ini.remove_option", file, "a", "ours"]), "x y", "{shown}");
        assert_eq!(fs::read(&path).unwrap(), original, "{shown}");
    }
}
