//! The outputters against what stock Salt printed (`tests/record/outputters.py`).

use brine_output::{
    Format, MAX_INDENT_COLUMNS, Options, Results, StateStyle, render, render_failed, render_keys,
    render_states,
};
use brine_value::{Value, json, map, yaml};

#[test]
fn output_matches_salt() {
    for line in [include_str!("recorded/3008.jsonl"), include_str!("recorded/3006.jsonl")].concat().lines() {
        let case = json::parse(line).unwrap();
        let field = |name| case.as_map().unwrap().get_str(name).unwrap();
        let format = field("out").to_string().parse().unwrap();
        let value = yaml::load(&field("value").to_string()).unwrap();
        let indent = field("indent").as_int().map(|indent| indent as i32);
        let options = Options { color: field("color").is_truthy(), indent };
        let render = if field("failed").is_truthy() { render_failed } else { render };
        assert_eq!(render(format, &value, &options), field("printed").to_string(), "{line}");
    }
}

#[test]
fn keys_and_fingerprints_cannot_carry_escape_sequences() {
    let options = Options::default();
    assert_eq!(render(Format::Nested, &map! { "\x1b[2J" => 1 }.into(), &options), "?[2J:\n    1\n");
    let listing = map! { "minions" => map! { "a" => "\x1b[2J" } };
    assert_eq!(render_keys(&listing.into(), &options), "Accepted Keys:\na:  ?[2J\n");
}

#[test]
fn nested_shows_bytes_that_are_not_utf8() {
    let value = Value::Bytes(b"caf\xe9".into());
    assert_eq!(render(Format::Nested, &value, &Options::default()), "caf\u{fffd}\n");
}

#[test]
fn indentation_is_bounded() {
    let options = Options { indent: Some(i32::MAX), ..Options::default() };
    let expected = format!("[\n{}1\n]\n", " ".repeat(MAX_INDENT_COLUMNS));
    assert_eq!(render(Format::Json, &vec![1].into(), &options), expected);
}

/// Recorded by `tests/record/states.py`.
#[test]
fn state_runs_print_as_in_salt() {
    for line in include_str!("recorded/highstate.jsonl").lines() {
        let case = json::parse(line).unwrap();
        let field = |name| case.as_map().unwrap().get_str(name).unwrap();
        let setting = |name| field("style").as_map().unwrap().get_str(name);
        let style = StateStyle {
            output: setting("state_output").map(|name| name.to_string().parse().unwrap()).unwrap_or_default(),
            verbose: setting("state_verbose").is_none_or(Value::is_truthy),
            profile: setting("state_output_profile").is_none_or(Value::is_truthy),
            terse: setting("state_output_terse").map(Results::named_in).unwrap_or_default(),
            excluded: setting("state_output_exclude").map(Results::named_in).unwrap_or_default(),
        };
        let returns = map! { "web1" => field("return").clone() }.into();
        let printed = render_states(&returns, &style, setting("color").is_some(), false);
        assert_eq!(printed, field("printed").to_string(), "{}", field("style"));
    }
}

#[test]
fn highstate_hides_no_warning_and_no_other_return_and_passes_no_escape() {
    let state = map! { "result" => true, "comment" => "\x1b[2J", "warnings" => vec!["a\nhint: b"] };
    let returns = map! { "db" => map! { "odd" => 1 }, "web" => map! { "m_|-i_|-n_|-f" => state } };
    let printed =
        render_states(&returns.into(), &StateStyle { verbose: false, ..StateStyle::default() }, false, false);
    assert!(printed.starts_with("db:\n    ----------\n    odd:\n        1\nweb:\n"), "{printed}");
    assert!(
        printed.contains("Comment: ?[2J\n") && printed.contains("Warnings: a\n              hint: b\n"),
        "{printed}"
    );
}
