//! Mail aliases.

use std::fs;

use brine_value::map;

use crate::debian_root::{expect, in_debian_root, minion_with, replay};

#[test]
fn aliases_change_as_in_salt() {
    replay("aliases");
}

#[test]
fn what_would_not_read_back_is_refused() {
    in_debian_root(|minion| {
        expect(minion, "alias.present a:b target=root", false, "without ':'");
        expect(minion, "alias.present a target=[]", false, "target must be");
        let (value, retcode) = minion.call(&["aliases.set_target", "a", "\"b\\nroot: c\""]);
        assert!(retcode == 1 && value.to_string().contains("one line"), "{value}");
        assert!(!fs::exists("/etc/aliases").unwrap());
    });
}

#[test]
fn an_edit_keeps_every_other_byte() {
    in_debian_root(|_| {
        let minion = minion_with(map! { "aliases.file" => "/run/aliases" });
        let others: [&[u8]; 6] = [
            b"# ours: \xff\n",
            b"\n",
            b"crlf:\ta\r\n",
            b"long: a,\n\tours: b\n",
            b"no colon\n",
            b"ourselves: \"a #b\"\n",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let [before, after] = [0; 2].map(|_| {
                (0..random.usize(..5)).flat_map(|_| others[random.usize(..6)]).copied().collect::<Vec<_>>()
            });
            fs::write("/run/aliases", [&before[..], b"ours: a,\n  b\n", &after].concat()).unwrap();
            assert_eq!(minion.text(&["aliases.get_target", "ours"]), "a, b");
            minion.text(&["aliases.set_target", "ours", "c"]);
            assert_eq!(fs::read("/run/aliases").unwrap(), [&before[..], b"ours: c\n", &after].concat());
            minion.text(&["aliases.rm_alias", "ours"]);
            assert_eq!(fs::read("/run/aliases").unwrap(), [before, after].concat());
        }
    });
}
