//! `hashutil` and `random`.

use std::collections::BTreeSet;

use crate::debian_root::replay;
use crate::minion::Minion;

#[test]
fn hashes_and_seeded_numbers_match_salt() {
    replay("toolbox");
}

#[test]
fn a_random_string_has_all_of_its_alphabet_and_no_more() {
    let minion = Minion::new();
    let alphabet = |options: &[&str]| {
        let text = minion.text(&[&["random.get_str", "20000"], options].concat());
        assert_eq!(text.chars().count(), 20_000);
        String::from_iter(BTreeSet::from_iter(text.chars()))
    };
    assert_eq!(alphabet(&[]), String::from_iter('!'..='~'));
    assert_eq!(alphabet(&["lowercase=False", "uppercase=False", "punctuation=False"]), "0123456789");
    assert_eq!(alphabet(&["chars=éab"]), "abé");
    assert_eq!(alphabet(&["chars=a", "printable=True"]).len(), 100);
}

#[test]
fn bad_input_is_refused() {
    let minion = Minion::new();
    for (line, complaint) in [
        ("random.get_str 9 None False False False False", "no characters"),
        ("random.get_str 99999999999", "length must be at most"),
        ("random.seed 0", "range must be above 0"),
        ("random.rand_int 2 1", "end must not be below start"),
        ("random.sample [a] 2", "larger than population"),
        ("hashutil.base64_b64decode abcde", "must be Base64"),
        ("hashutil.github_signature a b c", "must start with"),
    ] {
        let (answer, retcode) = minion.call(&line.split(' ').collect::<Vec<_>>());
        assert!(retcode != 0 && answer.to_string().contains(complaint), "{line}: {answer}");
    }
}
