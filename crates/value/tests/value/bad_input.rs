//! Errors, limits, and the places where we part from Salt.

use brine_value::{MAX_DEPTH, Value, json, msgpack, yaml};

#[test]
fn errors_name_the_place_and_the_fix() {
    for (text, line, column, words) in [
        ("a:\n\tb: 1\n", 2, 1, "indent with spaces"),
        ("a:\n  b: 1\n\tc: 2\n", 3, 1, "indent with spaces"),
        ("a: 1\nb: 2\na: 3\n", 3, 1, "conflicting ID 'a': a duplicate of the key on line 1"),
        ("a:\n\u{a0}\u{a0}b: 1\n", 2, 1, "U+00A0"),
        ("a: 1\nb:\u{a0}2\nc: 3\n", 3, 1, "line 2 has a non-breaking"),
        ("a: 1\nb:2\nc: 3\n", 3, 1, "a colon and then a space"),
        ("a: b: c\n", 1, 5, "quote a value"),
        ("a: 1\né: \x01\n", 2, 4, "U+0001"),
        ("a: \"C:\\dir\"\n", 1, 7, "single quotes"),
        ("a: 'open\nb: 1\n", 3, 1, "quoted scalar from line 1"),
        ("a: *.eu\n", 1, 5, "quote a value that starts with `*`"),
        ("a: {{ b }}\n", 1, 5, "cannot be a key"),
        ("{% if a %}\n", 1, 2, "Jinja"),
        ("a: !vault x\n", 1, 4, "`!vault`"),
        ("a: &x [*x]\n", 1, 8, "contains it"),
        ("a: 1\n---\nb: 2\n", 2, 1, "single document"),
    ] {
        let error = yaml::load(text).unwrap_err();
        assert!(
            (error.line, error.column) == (line, column) && error.message.contains(words),
            "{text:?}: {error}"
        );
    }
}

#[test]
fn keys_are_located() {
    let text = "# comment\nbase: &base\n  port: 1\n  2: x\nsites:\n  - eu\n  - <<: [*base]\n    name: us\n";
    let (_, lines) = yaml::load_located(text).unwrap();
    assert_eq!(lines.of(&["base"]), Some(2));
    assert_eq!(lines.of(&["base", "2"]), Some(4));
    assert_eq!(lines.of(&["sites", "1", "name"]), Some(8));
    assert_eq!(lines.of(&["sites", "1", "port"]), Some(3));
    assert_eq!(lines.of(&["port"]), None);
    assert_eq!(lines.of(&[]), None);
}

fn nest(inner: &str, depth: usize) -> String {
    format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn nesting_is_bounded() {
    let deepest = yaml::load(&nest("", MAX_DEPTH)).unwrap();
    assert_eq!(msgpack::unpack(&msgpack::pack(&deepest)).unwrap(), deepest);
    let through_alias = format!("- &x {}\n- {}\n", nest("", MAX_DEPTH / 2), nest("*x", MAX_DEPTH / 2));
    for text in [nest("", MAX_DEPTH + 1), nest("", 100_000), "- ".repeat(100_000), through_alias] {
        assert!(yaml::load(&text).unwrap_err().message.contains("levels deep"));
    }
    assert!(json::parse(&nest("", 100_000)).is_err());
}

#[test]
fn alias_expansion_is_bounded() {
    let mut text = format!("- &a0 {}\n", "x".repeat(10_000));
    for level in 1..10 {
        text += &format!("- &a{level} [{}]\n", format!("*a{},", level - 1).repeat(10));
    }
    assert!(yaml::load(&text).unwrap_err().message.contains("aliases expand"));
}

#[test]
fn the_first_of_overlapping_merges_wins() {
    assert_eq!(yaml::load("<<: [{a: 1}, {a: 2, b: 2}]").unwrap().repr(), "{'a': 1, 'b': 2}");
}

#[test]
fn a_set_is_a_list_and_a_huge_integer_is_text() {
    assert_eq!(yaml::load("!!set {b, a}").unwrap().repr(), "['b', 'a']");
    let digits = "9".repeat(40);
    assert_eq!(yaml::load(&digits).unwrap(), Value::Str(digits));
}
