//! What lasts from one file to the next, and what options and pipelines change.

use brine_value::{Map, map};

use crate::host::{Fixture, session, sls};

#[test]
fn pillar_keeps_changes_in_two_separate_copies() {
    let (session, mut host) = (session(&Map::new()), Fixture::new());
    host.render(
        &session,
        "{% do pillar.codes.update(a=1) %}{% do salt['pillar.get']('codes').update(b=2) %}",
    )
    .unwrap();
    let seen = host.render(&session, "{{ pillar.codes | list }} {{ salt['pillar.get']('codes') | list }}");
    assert_eq!(seen.unwrap(), "[404, 'a'] [404, 'b']");
}

#[test]
fn a_file_is_read_once_but_runs_for_each_sls() {
    let (session, mut host) = (session(&Map::new()), Fixture::new());
    let template = "{% from 'lib/state.jinja' import seen %}{% do seen.append(1) %}{{ seen }}{% include 'no' ignore missing %}";
    for _ in 0..2 {
        assert_eq!(host.render(&session, template).unwrap(), "[1]");
    }
    assert_eq!(host.reads, ["lib/state.jinja", "no"]);
}

#[test]
fn options_apply_to_sls_files_or_to_others() {
    let session =
        session(&map! { "jinja_sls_env" => map! { "trim_blocks" => true }, "allow_undefined" => true });
    let (template, mut host) = (b"{% if not nope %}\na{{ n }}{% endif %}", Fixture::new());
    assert_eq!(session.render_text(&mut host, sls(template)).unwrap(), "a");
    let file = brine_render::Source { sls: None, context: map! { "n" => 1 }, ..sls(template) };
    assert_eq!(session.render_text(&mut host, file).unwrap(), "\na1");
}

#[test]
fn pillar_from_a_master_is_sorted_in_yaml() {
    let session = session(&map! { "file_client" => "remote" });
    assert_eq!(
        Fixture::new().render(&session, "{{ pillar.app.db | yaml }}").unwrap(),
        "{host: db1, user: app}"
    );
}

#[test]
fn crlf_and_a_byte_order_mark_work() {
    let saved = "\u{feff}#!jinja|yaml\r\n{% set a = 'é' %}\r\nkey: {{ a }}\r\n";
    let rendered =
        session(&Map::new()).render_data(&mut Fixture::new(), sls(saved.as_bytes()), "json").unwrap();
    assert_eq!(rendered.value, map! { "key" => "é" }.into());
    assert_eq!((rendered.lines.of(&["key"]), rendered.was_templated), (Some(3), true));
}

#[test]
fn gpg_decrypts_each_message_or_fails() {
    let render = |line: &str| {
        let text = format!(
            "#!yaml|gpg\na:\n- |\n  -----BEGIN PGP MESSAGE-----\n  {line}\n  -----END PGP MESSAGE-----\n"
        );
        session(&Map::new()).render_data(&mut Fixture::new(), sls(text.as_bytes()), "jinja|yaml")
    };
    assert_eq!(render("sealed:x").unwrap().value.repr(), "{'a': ['x']}");
    assert!(render("other").unwrap_err().to_string().contains("no secret key"));
}
