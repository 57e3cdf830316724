//! Errors say where and what to do, and no template can crash the process.

use brine_value::Map;

use crate::host::{Fixture, on_full_stack, session, sls};

fn error_of(template: &str) -> String {
    let mut host = Fixture::new();
    host.files.set("loop.jinja", "{% include 'loop.jinja' %}");
    host.files.set("broken.jinja", "\n\n{% macro m() %}{{ 1 / 0 }}{% endmacro %}");
    let result = session(&Map::new()).render_data(&mut host, sls(template.as_bytes()), "jinja|yaml");
    assert!(host.reads.iter().all(|path| !path.starts_with('/') && !path.contains("..")), "{:?}", host.reads);
    result.expect_err(template).to_string()
}

#[test]
fn errors_name_the_place_and_the_fix() {
    assert_eq!(
        error_of("{% set port = 1 %}\na: {{ prot }}"),
        "Jinja variable 'prot' is undefined; line 2\n  at salt://web/conf/site.sls:2\nhint: did you mean `port`?"
    );
    for (template, expected) in [
        ("{{ pillar.app.hots }}", "did you mean `hosts`?"),
        ("{{ 1 | yml }}", "did you mean `yaml`?"),
        ("\n{% if 1 %}\n", "the `if` on line 2 needs its `endif`"),
        (
            "{% from 'broken.jinja' import m %}\n{{ m() }}",
            "at salt://broken.jinja:3\n  from salt://web/conf/site.sls:2",
        ),
        (
            "{{ salt['test.echo']() }}",
            "Problem running salt function in Jinja template: test.echo needs text",
        ),
        ("{% include 'unreachable.jinja' ignore missing %}", "the master is away"),
        ("{% include '/etc/passwd' %}", "only files under the roots"),
        ("{% include 'lib/../../secret' %}", "only files under the roots"),
        ("{{ salt.slsutil.renderer('salt://../secret') }}", "does not exist"),
        ("{{ salt.pkg.nothing() }}", "has no attribute 'pkg.nothing'"),
        ("#jinja2: {\"lstrip_blocks\": true}\n\n{{ nothing }}", "site.sls:3"),
        ("#!jinja\n#jinja2: {\"trim_blocks\": true}\n{% if %}", "site.sls:3"),
        ("#!mako\n", "The renderer \"mako\" is not available"),
        ("a: {{ 'b: c' }}", "which reads `a: b: c`"),
    ] {
        let error = error_of(template);
        assert!(error.contains(expected), "{template} gave {error}");
    }
}

#[test]
fn every_bound_is_an_error() {
    on_full_stack(|| {
        let grow = |turns, step| {
            format!(
                "{{% set n = namespace(x=[]) %}}{{% for _ in range({turns}) %}}{{% set n.x = {step} %}}{{% endfor %}}"
            )
        };
        let chain = " | string".repeat(240);
        for (template, expected) in [
            ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}".into(), "recursion"),
            (format!("{{% macro m() %}}{{{{ m(){chain} }}}}{{% endmacro %}}{{{{ m() }}}}"), "recursion"),
            ("{% include 'loop.jinja' %}".into(), "recursion"),
            (format!("{{{{ {} }}}}", "[".repeat(5000) + &"]".repeat(5000)), "nested more than"),
            ("{% if 1 %}".repeat(5000), "nested more than"),
            (format!("{{{{ 1{} }}}}", " + 1".repeat(5000)), "chains more than"),
            ("{{ 'x' * 10 ** 12 }}".into(), "longer than 64 MiB"),
            (
                "{% set s = 'x' * 10 ** 7 %}{% for _ in range(9) %}{{ s }}{% endfor %}".into(),
                "longer than 64 MiB",
            ),
            ("{{ [0] * 10 ** 12 }}".into(), "items"),
            ("{{ 9 ** 999 }}".into(), "128 bits"),
            (grow(999, "'x' * 10 ** 7"), "steps"),
            (grow(100_000, "[n.x]") + "{{ n.x }}", "nested more than"),
            ("{% set l = [] %}{% do l.append(l) %}{{ l | json }}".into(), "holds itself"),
        ] {
            let error = error_of(&template);
            assert!(error.contains(expected), "{template:.80} gave {error}");
        }
    });
}

#[test]
fn mutated_templates_never_panic() {
    on_full_stack(|| {
        let cases = include_str!("../cases.txt").replace('⏎', "\r");
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let split = |case: &str| {
            let chars = Vec::from_iter(case.chars());
            Vec::from_iter(chars.chunk_by(|a, b| is_word(*a) && is_word(*b)).map(String::from_iter))
        };
        // Mutants of the loop that feeds itself run until their steps give out, which is slow.
        let cases = Vec::from_iter(cases.lines().filter(|case| !case.contains("l.append(i + 1)")).map(split));
        let odd =
            ["é", "''", "-1", "0", "none", "[]", "{}", "(2 ** 126)", "(-2 ** 127)", "1e999", "nope", "'é🧂'"];
        let (mut host, mut rendered) = (Fixture::new(), 0);
        for seed in 0..5000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut tokens = rng.choice(&cases).unwrap().clone();
            let values = Vec::from_iter((0..tokens.len()).filter(|&at| tokens[at].starts_with(is_word)));
            let at = if rng.bool() { rng.choice(values).unwrap() } else { rng.usize(..tokens.len()) };
            let donor = rng.choice(&cases).unwrap();
            tokens[at] = match rng.u8(..4) {
                0 => String::new(),
                1 => rng.choice(donor).unwrap().clone(),
                _ => rng.choice(odd).unwrap().into(),
            };
            let template = tokens.concat();
            let render = || session(&Map::new()).render_data(&mut host, sls(template.as_bytes()), "jinja");
            match std::panic::catch_unwind(std::panic::AssertUnwindSafe(render)) {
                Ok(Ok(_)) => rendered += 1,
                Ok(Err(error)) => assert!(error.file().is_some(), "seed {seed}: {template} gave {error}"),
                Err(_) => panic!("seed {seed}: {template}"),
            }
        }
        assert!(rendered > 1000, "too few of the mutants run: {rendered}");
    });
}
