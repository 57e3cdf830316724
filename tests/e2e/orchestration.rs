//! Orchestrations across sites, and the runners that act at a relay's desk.

use serde_json::{Value, json};

use crate::fleet::{Fleet, Node, Region, names, wait_until};

const NOTE: &str = "{{ opts.root_dir }}/note:\n  file.managed:\n    - contents: v{{ pillar.version }}\n";
const DEPLOY: &str = "
deploy:
  salt.state:
    - tgt: '*'
    - sls: [note]
    - batch: 1
    - pillar: {version: {{ pillar.version }}}
announce:
  salt.function:
    - name: event.send
    - tgt: a,near
    - tgt_type: list
    - arg: [app/ready]
    - require: [deploy]
pause:
  cmd.run:
    - name: 'true'
app/rea*:
  salt.wait_for_event:
    - id_list: [a, near]
    - timeout: 20
test.arg:
  salt.runner:
    - arg: [1]
    - two: 2
key.list:
  salt.wheel:
    - match: accepted
";

/// The results by id, of an orchestration that must end with this code.
#[track_caller]
fn orchestrate(relay: &Node, arguments: &str, code: i32) -> Value {
    let all = relay.brine(&format!("run state.orch {arguments} --out=json")).exits(code).json();
    assert_eq!((&all["outputter"], &all["retcode"]), (&json!("highstate"), &json!(code)));
    let results = all["data"]["top_master"].as_object().unwrap().iter();
    results.map(|(tag, result)| (tag.split("_|-").nth(1).unwrap(), result.clone())).collect()
}

#[test]
fn steps_run_in_order_across_sites() {
    let Region { top, minions: [a], fleet, .. } = &Region::start(["a"]);
    let near = fleet.minion("near", "top").started();
    top.admit(&["near"]);
    top.write("srv/salt/note.sls", NOTE);
    top.write("srv/salt/deploy.sls", DEPLOY);

    let dry = orchestrate(top, "deploy test=True pillar='{version: 1}'", 0);
    assert!(dry.as_object().unwrap().values().all(|step| step["result"].is_null()), "{dry}");
    assert!(!a.path("note").exists());

    let steps = orchestrate(top, "deploy pillar='{version: 1}'", 0);
    assert_eq!(steps["deploy"]["comment"], "States ran successfully. Updating a, near.");
    assert_eq!(names(&steps["deploy"]["changes"]["ret"]), ["a", "near"]);
    assert_eq!(steps["announce"]["changes"], json!({"ret": {"a": true, "near": true}}));
    assert_eq!(steps["app/rea*"]["changes"]["minions_seen"].as_array().unwrap().len(), 2);
    assert_eq!(steps["test.arg"]["changes"], json!({"return": {"args": [1], "kwargs": {"two": 2}}}));
    assert!(steps["key.list"]["changes"]["return"]["minions"].as_array().unwrap().contains(&json!("near")));
    assert_eq!(fs_err::read_to_string(near.path("note")).unwrap(), "v1\n");

    let again = orchestrate(top, "deploy pillar='{version: 1}'", 0);
    assert_eq!(again["deploy"]["comment"], "States ran successfully. No changes made to a, near.");
    let shown = top.brine("run state.orchestrate deploy pillar='{version: 2}'").succeeds();
    shown.prints("\n              Summary for near\n").prints("\nSummary for top_master\n");

    top.write("srv/salt/outer.sls", "state.orch: {salt.runner: [{mods: deploy}, {pillar: {version: 3}}]}");
    top.brine("run state.sls outer").succeeds().prints("\n              Summary for top_master\n");
    let rendered = top.json("run state.orchestrate_show_sls outer");
    assert_eq!(names(&rendered["top_master"]), ["state.orch"]);
}

#[test]
fn a_step_fails_without_an_answer_from_each_minion() {
    let Region { top, minions: [_a, b], .. } = &Region::start(["a", "b"]);
    b.stop();
    top.write("srv/salt/fine.sls", "fine: test.nop");
    top.write(
        "srv/salt/steps.sls",
        "
absent: {salt.state: [{tgt: '*'}, {sls: fine}, {timeout: 1}]}
after: {salt.function: [{name: test.ping}, {tgt: a}, {require: [absent]}]}
excused: {salt.state: [{tgt: '*'}, {sls: fine}, {timeout: 1}, {fail_minions: b}]}
silent: {salt.function: [{name: test.ping}, {tgt: '*'}, {timeout: 1}]}
nobody: {salt.state: [{tgt: x}, {sls: fine}]}
none: {salt.function: [{name: test.ping}, {tgt: x}]}
broken: {salt.state: [{tgt: a}, {sls: missing}]}
refuted: {salt.function: [{name: test.false}, {tgt: a}]}
never: {salt.wait_for_event: [{id_list: [a]}, {timeout: 0.1}]}
no.such: salt.runner
both: {salt.parallel_runners: [{runners: {test.arg: null, bad: [{name: no.such}]}}]}
ssh: {salt.function: [{name: test.ping}, {tgt: a}, {ssh: true}]}
",
    );
    let steps = orchestrate(top, "steps", 1);
    for (id, comment) in [
        ("absent", "Run failed on minions: b\nMinion b did not return a state result."),
        ("after", "One or more requisite failed"),
        ("silent", "Running function test.ping failed on minions: b Function test.ping ran on a, b."),
        ("nobody", "No minions returned"),
        ("none", "No minions responded"),
        ("broken", "Run failed on minions: a\nMinion a returned errors: "),
        ("refuted", "Running function test.false failed on minions: a"),
        ("never", "Timeout value reached."),
        ("no.such", "Runner function 'no.such' failed."),
        ("both", "Runner bad failed."),
        ("ssh", "ssh must be left out"),
    ] {
        let step = &steps[id];
        assert!(step["result"] == false && step["comment"].as_str().unwrap().contains(comment), "{step}");
    }
    assert_eq!(steps["excused"]["result"], true);
    top.brine("run state.orch missing").exits(1).prints("Data failed to compile");
}

#[test]
fn a_halted_batch_fails_its_step_though_absences_are_overlooked() {
    let Region { top, minions: [_a, _b], .. } = &Region::start(["a", "b"]);
    let step = json!([
        {"name": "test.false"}, {"tgt": "*"}, {"batch": 1}, {"failhard": true},
        {"fail_minions": "a"}, {"expect_minions": false},
    ]);
    top.write("srv/salt/steps.sls", &json!({"halted": {"salt.function": step}}).to_string());
    let comment = orchestrate(top, "steps", 1)["halted"]["comment"].take();
    assert!(comment.as_str().unwrap().contains("failed on minions: b"), "{comment}");
}

#[test]
fn orchestrations_run_side_by_side() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").started();
    let waits = "
{{ opts.root_dir }}/waiting: file.touch
go: {salt.wait_for_event: [{id_list: [x]}, {timeout: 30}]}
";
    top.write("srv/salt/waits.sls", waits);
    top.write("srv/salt/fires.sls", "event.send: {salt.runner: [{tag: go}, {data: {id: x}}]}");
    let mut waiting = top.spawn("run state.orch waits");
    wait_until("the first to start", || top.path("waiting").exists());
    wait_until("the first to end", || orchestrate(&top, "fires", 0).is_object() && !waiting.is_running());
    waiting.finish().succeeds().prints("All events seen");
}

#[test]
fn a_reaction_orchestrates_and_endless_nesting_ends() {
    let fleet = Fleet::new();
    let top = fleet.relay("top").with("reactor", json!([{"app/go": ["salt://react.sls"]}]));
    let reaction =
        "go: {runner.state.orchestrate: [{args: [{mods: mark}, {pillar: {name: {{ data.name }} }}]}]}";
    top.write("srv/salt/react.sls", reaction);
    top.write("srv/salt/mark.sls", "{{ opts.root_dir }}/{{ pillar.name }}: file.touch");
    top.write("srv/salt/again.sls", "state.orch: {salt.runner: [{mods: again}]}");
    top.start();
    top.brine("run state.orch again --out=quiet").exits(1);
    top.brine("run event.send app/go '{name: marked}'").succeeds();
    wait_until("the orchestration", || top.path("marked").exists());
}

#[test]
fn runners_reach_functions_and_what_the_relay_knows() {
    let Region { top, minions: _minions, .. } = &Region::start(["a"]);
    top.write("srv/pillar/top.sls", "base: {a: [own]}");
    top.write("srv/pillar/own.sls", "role: {{ grains.get('role', 'none') }}");
    for (line, expected) in [
        ("salt.cmd test.echo hello", json!("hello")),
        ("salt.cmd saltutil.runner test.arg x=1", json!({"args": [], "kwargs": {"x": 1}})),
        ("salt.execute a test.echo arg='[hello]'", json!({"a": "hello"})),
        ("pillar.show_top a", json!({"base": ["own"]})),
        ("pillar.show_pillar a role=db", json!({"role": "db"})),
        ("pillar.show_pillar stranger", json!({})),
        ("cache.pillar", json!({"a": {"role": "none"}})),
        ("cache.clear_all", json!(false)),
        ("cache.clear_all a", json!(true)),
    ] {
        assert_eq!(top.json(&format!("run {line}")), expected, "{line}");
    }
    assert_eq!(top.json("run cache.grains a")["a"]["id"], "a");
    assert_eq!(top.json("run salt.cmd saltutil.cmd a test.ping")["a"]["ret"], true);
    top.brine("run salt.cmd test.retcode 3").exits(1);
    top.brine("run state.orchestrate_single salt.function test.ping tgt=a").succeeds().prints("Succeeded: 1");
    top.brine("run state.orchestrate_high '{bad: {test: [fail_without_changes]}}'").exits(1);
}
