//! What state runs do beyond stock Salt's returns: their errors, their bounds, and their turns.

use std::path::PathBuf;
use std::sync::Arc;

use brine_modules::Host;
use brine_value::{Map, Value, map};
use tempfile::TempDir;

use crate::minion::{Minion, field, settings, wait_for, wait_for_death};
use crate::observed::Observed;

/// A minion with the roots `files` (base), `prod` and `pillar`, and a folder for its states to work in.
pub struct Site {
    pub minion: Minion,
    roots: TempDir,
}

impl Site {
    pub fn with_options(mut options: Map) -> Self {
        let roots = tempfile::tempdir().unwrap();
        let root = |name| {
            std::fs::create_dir(roots.path().join(name)).unwrap();
            vec![roots.path().join(name).to_str().unwrap().to_owned()]
        };
        root("dir");
        options.set("file_roots", map! { "base" => root("files"), "prod" => root("prod") });
        options.set("pillar_roots", map! { "base" => root("pillar") });
        Self { minion: Minion::with_options(options), roots }
    }

    fn with_sls(text: &str) -> Self {
        let site = Self::with_options(Map::new());
        site.write("files/a.sls", text);
        site
    }

    pub fn dir(&self) -> String {
        self.path("").to_str().unwrap().trim_end_matches('/').to_owned()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.roots.path().join("dir").join(name)
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.roots.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.replace("@DIR@", &self.dir())).unwrap();
    }

    /// The errors of a run that must not start.
    fn refusal(&self, words: &[&str]) -> String {
        let (errors, retcode) = self.minion.call(words);
        assert_eq!(retcode, 1, "{errors}");
        let lines = errors.one_or_many();
        lines.iter().map(Value::to_string).collect::<Vec<_>>().join("\n")
    }
}

fn results(returned: &Value) -> Vec<&Value> {
    returned.as_map().unwrap_or_else(|| panic!("{returned}")).values().collect()
}

#[test]
fn a_template_gets_a_shell_only_if_it_asks() {
    let name = |call: &str, options| {
        let site = Site::with_options(options);
        site.write("files/a.sls", &format!("a:\n  test.nop:\n    - name: {{{{ salt.{call} | json }}}}"));
        field(results(&site.minion.call(&["state.apply", "a"]).0)[0], "name").to_string()
    };
    for function in ["cmd.run", "cmd.run_stdout"] {
        assert_eq!(name(&format!("{function}('echo a; echo b')"), Map::new()), "a; echo b");
    }
    assert_eq!(name("cmd.run('echo a; echo b', python_shell=None)", Map::new()), "a; echo b");
    assert_eq!(name("cmd.run('echo a; echo b', python_shell=True)", Map::new()), "a\nb");
    assert_eq!(name("cmd.shell('echo a; echo b')", Map::new()), "a\nb");
    assert_eq!(name("cmd.run('echo a; echo b')", map! { "cmd_safe" => false }), "a\nb");
}

#[test]
fn an_event_that_cannot_be_sent_fails_no_state() {
    let site = Site::with_sls("a:\n  test.nop:\n    - fire_event: done");
    let (returned, retcode) = site.minion.call(&["state.apply", "a"]);
    assert_eq!(retcode, 0);
    assert_eq!(results(&returned)[0].as_map().unwrap().get_str("warnings"), None);
}

#[test]
fn an_error_names_the_file_the_line_the_state_and_the_fix_and_nothing_runs() {
    let cases = [
        (
            "web:\n  test.nop:\n    - require:\n      - test: frist",
            "at salt://a.sls:5, state `web`\nhint: did you mean `first`?",
        ),
        (
            "web:\n  test.nop:\n    - watch:\n      - test: first",
            "state `web`\nhint: did you mean `cmd: first`?",
        ),
        ("include:\n  - b", "at salt://a.sls:1, state `first`\n  at salt://b.sls:2\nhint: rename one"),
        ("include:\n  - live", "at salt://a.sls:4\nhint: it is in the environment `prod`"),
        (
            "extend:\n  fist:\n    cmd: [{cwd: /}]",
            "at salt://a.sls:4, state `fist`\nhint: did you mean `first`?",
        ),
        ("web:\n  test.nop:\n", "at salt://a.sls:3, state `web`"),
        ("{% if true %}web: {test: []}{% endif %}", "at salt://a.sls:3 (as rendered), state `web`"),
        ("web: {{ prot }}", "'prot' is undefined; line 3\n  at salt://a.sls:3"),
        (
            "x: {test.nop: [{require: [y]}]}\ny: {test.nop: [{watch: [x]}]}",
            "at salt://a.sls:3, state `x` waits for `y`\n  at salt://a.sls:4, state `y` waits for `x`",
        ),
    ];
    for (rest, expected) in cases {
        let site = Site::with_sls(&format!("first:\n  cmd.run: [{{name: touch @DIR@/ran}}]\n{rest}"));
        site.write("files/b.sls", "\nfirst: test.nop");
        site.write("prod/live.sls", "");
        let errors = site.refusal(&["state.apply", "a"]);
        assert!(errors.contains(expected), "{errors}");
        assert!(!site.path("ran").exists());
    }
}

#[test]
fn a_slip_on_the_command_line_applies_nothing() {
    let site = Site::with_sls("touch @DIR@/ran: cmd.run");
    assert!(site.refusal(&["state.apply", "a", "env=prod"]).ends_with("did you mean `saltenv`?"));
    assert!(site.refusal(&["state.apply", "a", "tset=True"]).ends_with("did you mean `test`?"));
    assert!(site.refusal(&["state.apply", "a.sls"]).ends_with("write `a`"));
    assert!(site.refusal(&["state.apply", "a", "pillar=port"]).contains("must be formatted as a dictionary"));
    site.write("files/top.sls", "base: {{ nope }}");
    assert!(site.refusal(&["state.apply"]).contains("at salt://top.sls:1"));
    assert!(!site.path("ran").exists());
}

#[test]
fn a_stray_argument_gets_one_warning_with_its_line() {
    let site =
        Site::with_sls("conf:\n  file.managed:\n    - name: @DIR@/f\n    - contents: x\n    - mdoe: 600\n");
    let (returned, retcode) = site.minion.call(&["state.apply", "a"]);
    let warning = "`file.managed` has no argument `mdoe`\n  at salt://a.sls:5, state `conf`\nhint: did you mean `mode`?";
    assert_eq!((field(results(&returned)[0], "warnings"), retcode), (&vec![warning].into(), 0));
}

#[test]
fn every_requisite_takes_globs_and_sls_names() {
    let site = Site::with_sls(
        "include: [b]\nc: {test.succeed_with_changes: [{watch_in: [{test: 'w*'}]}]}\nl: {test.nop: [{listen: [{sls: b}]}]}",
    );
    site.write("files/b.sls", "w1: test.nop\nw2: test.nop\nv: test.nop");
    let (returned, _) = site.minion.call(&["state.apply", "a"]);
    let fired = results(&returned)
        .into_iter()
        .filter(|it| field(it, "comment").as_str() == Some("Watch statement fired."));
    assert_eq!(
        fired.map(|it| field(it, "__id__").to_string()).collect::<Vec<_>>(),
        ["w1", "w2", "listener_l"]
    );
}

#[test]
fn a_handler_with_onfail_stop_false_makes_up_for_a_failure() {
    for (handler, retcode) in [("nop", 0), ("fail_without_changes", 2)] {
        let text = format!(
            "f: test.fail_without_changes\nx: {{test.{handler}: [{{onfail: [f]}}, {{onfail_stop: false}}]}}"
        );
        assert_eq!(Site::with_sls(&text).minion.call(&["state.apply", "a"]).1, retcode);
    }
}

#[test]
fn a_prereq_that_fails_keeps_its_target_from_running() {
    let site = Site::with_sls(
        "c: {cmd.run: [{name: touch @DIR@/ran}]}\nx: {test.fail_without_changes: [{prereq: [c]}]}",
    );
    let (returned, _) = site.minion.call(&["state.apply", "a"]);
    assert_eq!(field(results(&returned)[1], "comment").to_string(), "One or more requisite failed: a.x");
    assert!(!site.path("ran").exists());
}

#[test]
fn a_long_chain_of_requisites_needs_no_stack() {
    let chain: String =
        (0..5000).map(|at| format!("s{at}: {{test.nop: [{{require: [s{}]}}]}}\n", at + 1)).collect();
    let site = Site::with_sls(&format!("{chain}s5000: test.fail_without_changes"));
    assert_eq!(site.minion.call(&["state.sls_id", "s3000", "a"]).0.as_map().unwrap().len(), 2001);
    site.write("files/a.sls", &format!("{chain}s5000: {{test.nop: [{{require: [s0]}}]}}"));
    assert!(site.refusal(&["state.apply", "a"]).starts_with("Recursive requisites were found"));
}

#[test]
fn includes_requisites_and_nested_runs_are_bounded() {
    let site = Site::with_sls("x: {module.run: [{state.apply: [a]}]}");
    let (returned, retcode) = site.minion.call(&["state.apply", "a"]);
    assert_eq!(retcode, 2, "{returned}");
    (0..300).for_each(|at| site.write(&format!("files/i{at}.sls"), &format!("include: [i{}]", at + 1)));
    assert!(site.refusal(&["state.apply", "i0"]).starts_with("Includes nest more than"));
    let names = |prefix| (0..1500).map(|at| format!("{prefix}{at}")).collect::<Vec<_>>().join(",");
    let text = format!(
        "x: {{test.nop: [{{names: [{}]}}]}}\nw: {{test.nop: [{{names: [{}]}}, {{require: [x]}}]}}",
        names("x"),
        names("w")
    );
    site.write("files/a.sls", &text);
    assert!(site.refusal(&["state.apply", "a"]).starts_with("Requisites join more than"));
}

#[test]
fn a_parallel_state_waits_for_its_requisites_without_holding_up_the_run() {
    let site = Site::with_sls(
        "x: {cmd.run: [{name: 'until test -e @DIR@/go; do sleep 0.01; done; touch @DIR@/x'}, {timeout: 60}, {parallel: true}]}\n\
         w: {cmd.run: [{name: test -e @DIR@/x}, {require: [x]}, {parallel: true}]}\ntouch @DIR@/go: cmd.run",
    );
    let (returned, retcode) = site.minion.call(&["state.apply", "a"]);
    assert_eq!((results(&returned).len(), retcode), (3, 0), "{returned}");
}

#[test]
fn stopping_a_run_ends_its_parallel_commands_and_starts_no_more() {
    let sleeper = |id| {
        format!("{id}: {{cmd.run: [{{name: 'echo $$ > @DIR@/{id}; exec sleep 600'}}, {{parallel: true}}]}}\n")
    };
    let site =
        Site::with_sls(&(sleeper("p") + &sleeper("q") + "touch @DIR@/ran: {cmd.run: [{onfail: [p]}]}"));
    std::thread::scope(|scope| {
        let run = scope.spawn(|| site.minion.call(&["state.apply", "a"]));
        wait_for(|| {
            ["p", "q"]
                .iter()
                .all(|id| std::fs::read(site.path(id)).is_ok_and(|pid| !pid.is_empty()))
                .then_some(())
        });
        site.minion.daemon.jobs.lock().unwrap()[0].1.signal(libc::SIGTERM);
        assert_eq!(run.join().unwrap().1, 128 + libc::SIGTERM);
    });
    ["p", "q"].iter().for_each(|id| wait_for_death(&site.path(id)));
    assert!(!site.path("ran").exists());
}

#[test]
fn runs_take_turns_in_order_or_are_refused() {
    let site = Site::with_sls(
        "x: {cmd.run: [{name: 'until test -e @DIR@/go; do sleep 0.01; done'}, {timeout: 60}]}",
    );
    let await_runs =
        |count| wait_for(|| (site.minion.call(&["state.running"]).0.as_list()?.len() == count).then_some(()));
    let log = |word: &str, option| {
        site.minion.call(&["state.single", "cmd.run", &format!("echo {word} >> {}/log", site.dir()), option])
    };
    // What a run that was killed leaves behind.
    let tickets = site.minion.folder.path().join("cache/state-runs");
    std::fs::create_dir_all(&tickets).unwrap();
    std::fs::write(tickets.join("0"), "gone").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(site.minion.call(&["state.apply", "a"]).1, 0));
        await_runs(1);
        assert!(
            site.refusal(&["state.apply", "a"]).starts_with("The function \"state.apply\" is running as PID")
        );
        for (ahead, word) in [(1, "second"), (2, "third")] {
            scope.spawn(move || log(word, "queue=True"));
            await_runs(ahead + 1);
        }
        assert_eq!(log("refused", "queue=3").1, 1);
        assert_eq!(log("first", "concurrent=True").1, 0);
        std::fs::write(site.path("go"), "").unwrap();
    });
    assert_eq!(std::fs::read_to_string(site.path("log")).unwrap(), "first\nsecond\nthird\n");
}

#[test]
fn what_salt_was_told_to_disable_stays_disabled() {
    let site = Site::with_sls("touch @DIR@/ran: cmd.run");
    site.minion.text(&["grains.setval", "state_runs_disabled", "[highstate, 'cmd.*']"]);
    assert!(site.refusal(&["state.apply"]).contains("currently disabled"));
    assert_eq!(site.minion.call(&["state.apply", "a"]).1, 2);
    assert!(!site.path("ran").exists());
}

#[test]
fn a_module_that_the_config_excludes_has_no_states() {
    let site = Site::with_options(map! { "disable_modules" => vec!["file"] });
    site.write("files/a.sls", "x: {file.directory: [{name: @DIR@/made}]}");
    assert_eq!(site.minion.call(&["state.apply", "a"]).1, 2);
    assert!(!site.path("made").exists());
}

#[test]
fn every_state_is_listed_and_documented() {
    let minion = Minion::new();
    let docs = minion.call(&["sys.state_doc"]).0;
    let names = minion.call(&["sys.list_state_functions"]).0;
    assert!(names.as_list().unwrap().iter().all(|name| field(&docs, &name.to_string()).is_truthy()));
    assert_eq!(minion.text(&["sys.list_state_functions", "cmd.wait*"]), "['cmd.wait', 'cmd.wait_script']");
}

#[test]
fn the_age_of_cached_files_reaches_the_operator_once() {
    let mut site = Site::with_sls("x: test.nop\nw: test.nop");
    let roots =
        map! { "file_roots" => map! { "base" => vec![site.roots.path().join("files").to_str().unwrap()] } };
    site.minion.host = Host::new(
        settings(site.minion.folder.path(), roots),
        Arc::new(Observed { staleness: Some(AGE), ..Observed::default() }),
    );
    for (option, count) in [("terse=False", 2), ("terse=True", 1)] {
        let (returned, retcode) = site.minion.call(&["state.apply", "a", option]);
        assert_eq!((results(&returned).len(), retcode), (count, 0));
        assert_eq!(*field(results(&returned)[0], "warnings"), vec![AGE].into());
        assert_eq!(returned.to_string().matches(AGE).count(), 1);
    }
    assert!(site.refusal(&["state.apply", "new"]).ends_with(AGE));
}

const AGE: &str = "The files are an hour old.";
