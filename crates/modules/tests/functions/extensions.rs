//! Users' Python, run by the real `python3`.

use std::path::Path;

use brine_modules::{Host, PythonBeacon, Settings};
use brine_proto::{Job, JobId, Work};
use brine_value::{Map, Value, map, yaml};

use crate::debian_root::{expect, in_debian_root, minion_with, replay, shell};
use crate::minion::{Minion, call, field, settings, wait_for, wait_for_death};

/// A masterless minion whose roots hold these files. Nothing is synced yet.
fn minion(options: &str, files: &[(&str, &str)]) -> Minion {
    let mut all = map! { "file_client" => "local" };
    all.extend(yaml::load(options).unwrap().as_map().unwrap().clone());
    let minion = Minion::with_options(all);
    files.iter().for_each(|(path, text)| write(&minion, path, text));
    minion
}

fn synced(options: &str, files: &[(&str, &str)]) -> Minion {
    let minion = minion(options, files);
    minion.text(&["saltutil.sync_all"]);
    minion
}

/// `HOME` in the text becomes the minion's folder.
fn write(minion: &Minion, path: &str, text: &str) {
    let home = minion.folder.path();
    let path = home.join("srv/salt").join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text.replace("HOME", home.to_str().unwrap())).unwrap();
}

#[track_caller]
fn fails_with(minion: &Minion, words: &[&str], parts: &[&str]) {
    let (value, retcode) = minion.call(words);
    let text = value.to_string();
    assert!(retcode != 0 && parts.iter().all(|part| text.contains(part)), "{words:?}: {retcode} {text}");
}

/// The same minion after a restart, with other settings.
fn restarted(minion: Minion, change: impl FnOnce(Settings) -> Settings) -> Minion {
    let settings = change(settings(minion.folder.path(), map! { "file_client" => "local" }));
    Minion { host: Host::new(settings, minion.daemon.clone()), ..minion }
}

fn without_python(mut settings: Settings) -> Settings {
    settings.options.set("python_executable", "/no/python");
    settings
}

const FAULTY: &str = "
import ctypes, os, subprocess, sys, time
def fine():
    print('noise'); os.write(1, b'\\0\\0\\0\\1x'); subprocess.run(['cat'])
    return 'fine'
def crash(): return 1 / 0
def quit(): sys.exit(3)
def vanish(): os._exit(4)
def segfault(): ctypes.string_at(0)
def hang():
    with open('HOME/child.new', 'w') as file: file.write(str(subprocess.Popen(['sleep', '600']).pid))
    os.rename('HOME/child.new', 'HOME/child')
    time.sleep(600)
def endless(): return __salt__['slsutil.renderer'](string='{{ salt.faulty.endless() }}')
def cyclic():
    data = []; data.append(data)
    return data
def pair(one, two): return one + two
def hang_in_node(): return __salt__['cmd.run']('sleep 600')
def unlucky():
    __context__['retcode'] = 7
def pid(): return os.getpid()
def published(**kwargs): return [kwargs['__pub_fun'], kwargs['__pub_user']]
def hang_in_parallel():
    line = 'touch HOME/started; sleep 30; touch HOME/ended'
    return __salt__['state.high']({line: {'cmd': ['run', {'parallel': True}]}})
";

#[test]
fn extensions_behave_as_in_salt() {
    replay("python");
}

#[test]
fn syncs_return_what_salts_do() {
    replay("python-sync");
}

#[test]
fn a_fault_fails_its_own_call_alone() {
    let minion = synced("{}", &[("_modules/faulty.py", FAULTY), ("_modules/typo.py", "def f(:\n")]);
    for (function, parts) in [
        (
            "faulty.crash",
            &["caused an exception: Traceback", "faulty.py\", line 6, in crash", "ZeroDivisionError"][..],
        ),
        ("faulty.quit", &["in quit", "SystemExit: 3"]),
        ("faulty.vanish", &["exited with code 4"]),
        ("faulty.segfault", &["SIGSEGV", "line 9 in segfault"]),
        ("faulty.endless", &["deep"]),
        ("faulty.cyclic", &["nests over"]),
        ("faulty.pair", &["Passed invalid arguments to faulty.pair: pair() missing 2"]),
        ("faulty.none", &["'faulty.none' is not available."]),
        ("typo.f", &["'typo' failed to load", "SyntaxError"]),
    ] {
        let (value, retcode) = minion.run(Work::Multiple(vec![call(&[function]), call(&["faulty.fine"])]));
        let text = field(&value, function).to_string();
        assert!(retcode == 1 && parts.iter().all(|part| text.contains(part)), "{text}");
        assert_eq!(*field(&value, "faulty.fine"), "fine".into());
    }
    fails_with(&minion, &["faulty.pair", "1", "a"], &["Traceback", "in pair"]);
    fails_with(&minion, &["faulty.pair", "1", "2", "three=3"], &["keyword arguments are not valid: three=3"]);
    assert_eq!(minion.call(&["faulty.unlucky"]), (Value::Null, 7));
    assert_eq!(minion.text(&["faulty.published"]), "['faulty.published', 'ada']");
    assert!(
        !Path::new(&format!("/proc/{}", minion.text(&["faulty.pid"]))).exists(),
        "Python outlives its job"
    );
}

#[test]
fn a_hang_ends_at_the_timeout_with_its_place() {
    let minion = restarted(synced("{}", &[("_modules/faulty.py", FAULTY)]), |mut settings| {
        settings.options.set("python_timeout", 5);
        settings
    });
    fails_with(
        &minion,
        &["faulty.hang"],
        &["timed out after 5 seconds", "`python_timeout`", "line 13 in hang"],
    );
    wait_for_death(&minion.folder.path().join("child"));
}

#[test]
fn the_timeout_covers_what_python_asks_of_the_node() {
    let minion = restarted(synced("{}", &[("_modules/faulty.py", FAULTY)]), |mut settings| {
        settings.options.set("python_timeout", 5);
        settings
    });
    fails_with(&minion, &["faulty.hang_in_node"], &["timed out after 5 seconds", "`python_timeout`"]);
}

#[test]
fn the_timeout_covers_parallel_states() {
    let minion = restarted(synced("{}", &[("_modules/faulty.py", FAULTY)]), |mut settings| {
        settings.options.set("python_timeout", 5);
        settings
    });
    fails_with(&minion, &["faulty.hang_in_parallel"], &["timed out after 5 seconds"]);
    assert_eq!(["started", "ended"].map(|name| minion.folder.path().join(name).exists()), [true, false]);
}

#[test]
fn a_jobs_signal_reaches_its_python() {
    let minion = synced("{}", &[("_modules/faulty.py", FAULTY)]);
    let child = minion.folder.path().join("child");
    std::thread::scope(|scope| {
        let job = scope.spawn(|| minion.call(&["faulty.hang"]));
        wait_for(|| child.exists().then_some(()));
        minion.text(&["saltutil.term_all_jobs"]);
        assert_eq!(job.join().unwrap().1, 128 + libc::SIGTERM);
    });
    wait_for_death(&child);
}

#[test]
fn only_what_an_extension_defines_needs_python() {
    let own = "import salt.modules.test\ndef echo(text): return 'own ' + salt.modules.test.echo(text)\n";
    let minion =
        minion("{}", &[("_modules/test.py", own), ("top.sls", "base: {'*': [a]}"), ("a.sls", "a: test.nop")]);
    let traits = |minion: &Minion, name| {
        let traits = minion.host.traits(&Work::Single(call(&[name])));
        [traits.instant, traits.read_only]
    };
    assert_eq!(["test.echo", "no.such"].map(|name| traits(&minion, name)), [[true; 2]; 2]);
    minion.text(&["state.apply"]);
    assert_eq!(["test.echo", "no.such"].map(|name| traits(&minion, name)), [[false; 2]; 2]);
    assert_eq!(traits(&minion, "test.ping"), [true; 2]);
    assert_eq!(minion.text(&["test.echo", "word"]), "own word");

    let minion = restarted(minion, without_python);
    assert_eq!(minion.text(&["test.ping"]), "True");
    minion.text(&["state.apply"]);
    fails_with(&minion, &["test.other"], &["cannot start /no/python", "`python_executable`"]);
    fails_with(&minion, &["test.echo", "word"], &["cannot start /no/python"]);
}

#[test]
fn python_executable_brings_its_libraries_and_not_its_salt() {
    in_debian_root(|plain| {
        shell(
            "mkdir -p /srv/salt/_modules; printf 'import jinja2, salt\\ndef f(): return salt.__name__' > /srv/salt/_modules/m.py",
        );
        plain.text(&["saltutil.sync_modules"]);
        fails_with(plain, &["m.f"], &["hint: install it", "`python_executable`"]);
        let venv = format!("{}/3008.4", std::env::var("SALT_VENVS").unwrap());
        let minion = minion_with(map! { "python_executable" => venv, "module_dirs" => vec!["/srv/salt"] });
        assert_eq!(minion.text(&["m.f"]), "brine");
    });
}

#[test]
fn the_minions_policy_covers_extensions() {
    let caller = "def run(name): return __salt__[name]()\n";
    let files = [("_modules/one.py", caller), ("_modules/two.py", "def f(): return 2\n")];
    for options in ["disable_modules: [two, cmd]", "whitelist_modules: [one, saltutil]"] {
        let minion = synced(options, &files);
        fails_with(&minion, &["two.f"], &["not available"]);
        fails_with(&minion, &["one.run", "two.f"], &["KeyError"]);
        fails_with(&minion, &["one.run", "cmd.run"], &["KeyError"]);
    }
}

#[test]
fn a_highstate_syncs_cleans_and_renders_with_the_new_grains() {
    let files = [
        ("top.sls", "base: {'*': [a]}"),
        ("a.sls", "{{ grains.rack }}-{{ pillar.rack }}-{{ salt['kit.word']() }}: test.nop"),
        ("../pillar/top.sls", "base: {'*': [a]}"),
        ("../pillar/a.sls", "rack: {{ grains.get('rack') }}"),
        ("_grains/rack.py", "import os\ndef dies(): os._exit(1)\ndef rack(): return {'rack': 'r7'}\n"),
        ("_modules/kit/__init__.py", "from .part import word\n"),
        ("_modules/kit/part.py", "import shared\ndef word(): return shared.WORD\n"),
        ("_utils/shared.py", "WORD = 'w'\n"),
    ];
    fails_with(&minion("autoload_dynamic_modules: false", &files), &["state.apply"], &["rack"]);
    assert!(minion("{}", &files).text(&["state.apply", "a", "sync_mods=all"]).contains("r7-r7-w"));
    let minion = minion("{}", &files);
    assert!(minion.text(&["state.apply"]).contains("r7-r7-w"));
    assert_eq!(*field(&minion.call(&["saltutil.list_extmods"]).0, "grains"), vec!["rack"].into());

    let minion = restarted(minion, without_python);
    minion.host.refresh_grains().unwrap();
    assert_eq!(minion.text(&["grains.get", "rack"]), "r7");
    minion.text(&["saltutil.refresh_grains"]);
    assert_eq!(minion.text(&["grains.get", "rack"]), "r7");
    std::fs::remove_dir_all(minion.folder.path().join("srv/salt/_grains")).unwrap();
    minion.text(&["saltutil.sync_all"]);
    assert_eq!(minion.text(&["grains.get", "rack"]), "");
}

#[test]
fn reload_modules_finds_a_library_that_the_run_installed() {
    let state = "
import sys
sys.path.append('HOME/lib')
try: import fresh
except ImportError: fresh = None
def __virtual__(): return (bool(fresh), 'it needs fresh')
def works(name): return dict(name=name, result=True, changes={}, comment='works')
";
    let sls = "
early: late.works
mkdir HOME/lib && touch HOME/lib/fresh.py: {cmd.run: [reload_modules: true]}
then: late.works
";
    let minion = synced("{}", &[("_states/late.py", state), ("a.sls", sls)]);
    let (results, _) = minion.call(&["state.apply", "a"]);
    let comment = |id| field(field(&results, &format!("late_|-{id}_|-{id}_|-works")), "comment").to_string();
    assert!(
        comment("early").contains("Reason: 'late' __virtual__ returned False: it needs fresh"),
        "{results}"
    );
    assert_eq!(comment("then"), "works");
}

#[test]
fn python_sees_what_its_own_calls_have_changed() {
    let module = "
import os
def f():
    before = __grains__.get('colour')
    __salt__['grains.setval']('colour', 'red')
    __salt__['environ.setval']('SHADE', 'dark')
    return [before, __grains__['colour'], os.environ['SHADE']]
";
    assert_eq!(synced("{}", &[("_modules/m.py", module)]).text(&["m.f"]), "[None, 'red', 'dark']");
}

#[test]
fn a_rendering_fault_names_its_file_and_line() {
    let files = [
        ("a.sls", "#!py\ndef run():\n    return {}['x']\n"),
        ("b.sls", "#!py\n"),
        ("t.py", "def run(): return 1\n"),
    ];
    let minion = minion("{}", &files);
    fails_with(&minion, &["state.apply", "a"], &["\"salt://a.sls\", line 3", "KeyError"]);
    fails_with(&minion, &["state.apply", "b"], &["no function `run`"]);
    let out = minion.folder.path().join("out");
    fails_with(
        &minion,
        &["cp.get_template", "salt://t.py", out.to_str().unwrap(), "py"],
        &["must return a string"],
    );
}

#[test]
fn a_check_reads_extensions_and_runs_none() {
    let trap = "open('HOME/ran', 'w')\n";
    let module =
        format!("{trap}__virtualname__ = 'acme'\n__func_alias__ = {{'list_': 'list'}}\ndef list_(): pass\n");
    let files = [
        ("_modules/acme_linux.py", &*module),
        ("_states/site.py", &format!("{trap}def present(name): pass\n")),
        ("_grains/g.py", trap),
        ("top.sls", "base: {'*': [a, b]}"),
        ("a.sls", "a{{ salt['acme.list']() }}: site.present"),
        ("b.sls", &format!("#!py\n{trap}")),
    ];
    let minion = restarted(minion("{}", &files), |settings| Settings { is_rehearsal: true, ..settings });
    let work = Work::Single(call(&["state.apply"]));
    let job = Job { jid: JobId::next(None, 0, 0), origin: "top".parse().unwrap(), user: "ada".into(), work };
    let findings = brine_modules::check_states(&minion.host, &job).unwrap();
    assert!(findings.is_sound(), "{findings}");
    write(&minion, "a.sls", "a: site.absent");
    write(&minion, "_engines/e.py", "");
    let findings = brine_modules::check_states(&minion.host, &job).unwrap().to_string();
    assert!(findings.contains("`site.absent`") && findings.contains("`_engines`"), "{findings}");
    assert!(!minion.folder.path().join("ran").exists());
}

#[test]
fn a_check_refreshes_no_list_of_packages() {
    in_debian_root(|_| {
        shell(r#"echo 'APT::Update::Pre-Invoke {"touch /tmp/refreshed";};' >/etc/apt/apt.conf.d/trap"#);
        let files = [("a.sls", "{% do salt.pkg.refresh_db() %}{% do salt.pkg.latest_version('bash') %}")];
        let minion = restarted(minion("{}", &files), |settings| Settings { is_rehearsal: true, ..settings });
        let work = Work::Single(call(&["state.apply"]));
        let job =
            Job { jid: JobId::next(None, 0, 0), origin: "top".parse().unwrap(), user: "ada".into(), work };
        let findings = brine_modules::check_states(&minion.host, &job).unwrap();
        assert_eq!(findings.to_string(), "Checked 1 file: 0 errors, 0 warnings.");
        assert!(!Path::new("/tmp/refreshed").exists());
    });
}

#[test]
fn external_pillar_is_merged_in_its_turn_and_its_failure_counts() {
    let files = [
        (
            "_pillar/db.py",
            "def ext_pillar(minion_id, pillar, key): return {key: minion_id, 'saw': pillar.get('who')}\n",
        ),
        ("../pillar/top.sls", "base: {'*': [a]}"),
        ("../pillar/a.sls", "{who: file, seen: {{ pillar.get('who', 'nothing') }} }"),
    ];
    let items = |options: &str| synced(options, &files).text(&["pillar.items", "unmask=True"]);
    for given in ["who", "[who]", "{key: who}"] {
        assert_eq!(
            items(&format!("ext_pillar: [db: {given}]")),
            "{'who': 'web1', 'seen': 'nothing', 'saw': 'file'}"
        );
    }
    assert_eq!(
        items("{ext_pillar: [db: who], ext_pillar_first: true}"),
        "{'who': 'file', 'saw': None, 'seen': 'web1'}"
    );
    let minion = synced("ext_pillar: [db: [[]]]", &files);
    fails_with(&minion, &["state.apply", "a"], &["Pillar failed to render", "ext_pillar db", "unhashable"]);
}

#[test]
fn a_returner_gets_the_return_and_cannot_spoil_it() {
    let note = "def returner(ret):\n    with open('HOME/noted', 'w') as f: print(ret['id'], ret['fun'], ret['fun_args'], ret['return'], ret['success'], file=f)\n";
    let files =
        [("_returners/note.py", note), ("_returners/bad.py", "def returner(ret): raise SystemExit\n")];
    let minion = synced("return: [bad, gone, note]", &files);
    assert!(!minion.host.traits(&Work::Single(call(&["test.ping"]))).instant);
    assert_eq!(minion.text(&["test.echo", "hi"]), "hi");
    assert_eq!(
        std::fs::read_to_string(minion.folder.path().join("noted")).unwrap(),
        "web1 test.echo ['hi'] hi True\n"
    );
}

#[test]
fn a_beacon_keeps_its_context_between_polls() {
    let source = "
def validate(config): return (isinstance(config, list), 'give a list')
def beacon(config):
    __context__['count'] = __context__.get('count', 0) + config[0]
    return [{'count': __context__['count']}]
";
    let Minion { host, .. } = &synced("{}", &[("_beacons/tally.py", source)]);
    assert!(PythonBeacon::load(host, "other").unwrap().is_none());
    let (beacon, config) = (PythonBeacon::load(host, "tally").unwrap().unwrap(), vec![2].into());
    assert_eq!(beacon.validate(host, &Map::new().into()), Err("give a list".into()));
    assert_eq!(beacon.validate(host, &config), Ok(()));
    for count in [2, 4] {
        assert_eq!(beacon.poll(host, &config), Ok(vec![map! { "count" => count }]));
    }
}

#[test]
fn an_installed_salt_runs_what_we_lack() {
    in_debian_root(|plain| {
        shell(
            "mkdir -p /srv/salt /srv/pillar; cd /srv/salt; echo '<a><b>old</b></a>' > /tmp/x.xml
            echo \"base: {'*': [a]}\" > ../pillar/top.sls; echo 'word: secret' > ../pillar/a.sls
            echo '{% set all = [grains.role, pillar.word] %}' > map.jinja",
        );
        let state = "xml.value_present name=/tmp/x.xml xpath=.//b value=new";
        fails_with(plain, &["state.single", "xml.value_present", "x"], &["was not found"]);
        for release in ["3006.29", "3007.16"] {
            shell("echo '<a><b>old</b></a>' > /tmp/x.xml");
            let salt = format!("{}/{release}", std::env::var("SALT_VENVS").unwrap());
            let minion = &minion_with(map! { "salt_fallback" => salt, "grains" => map! { "role" => "db" } });
            expect(minion, &format!("{state} test=True"), Value::Null, "will be updated");
            expect(minion, state, true, "updated");
            assert_eq!(minion.text(&["xml.get_value", "/tmp/x.xml", ".//b"]), "new");
            assert_eq!(minion.text(&["jinja.load_map", "map.jinja", "all"]), "['db', 'secret']");
            assert_eq!(minion.text(&["sys.list_functions", "xml"]), "[]");
            fails_with(minion, &["no.such"], &["'no.such' is not available."]);
        }
        fails_with(
            &minion_with(map! { "salt_fallback" => "/no/salt" }),
            &["xml.get_value"],
            &["`salt_fallback`"],
        );
    });
}
