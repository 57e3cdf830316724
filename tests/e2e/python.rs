//! Users' Python in running nodes, and the client that pip installs.

use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fleet::{Node, Region, Running, names, wait_for, wait_until};

const INVENTORY: &str = "
import logging, os, signal
import salt.client, salt.runner
def pid(): return os.getpid()
def port(host):
    'Gives a port.'
    logging.getLogger(__name__).warning('asked for %s', host)
    return {'a': 2201}[host]
def survey(**kwargs):
    return {
        'own': __salt__['inventory.port']('a'),
        'native': __salt__['manage.up'](),
        'nested': salt.runner.RunnerClient(__opts__).cmd('inventory.port', ['a']),
        'minions': salt.client.get_local_client().cmd('a', 'test.ping'),
        'user': kwargs['__pub_user'],
    }
def vanish(): os._exit(9)
def linger(path):
    os.symlink(str(os.getpid()), path)
    signal.pause()
";

const SCRIPT: &str = "
import json, sys
import brine as salt
top, minion = sys.argv[1:]
opts = salt.config.client_config(top + '/master')
events = salt.utils.event.get_event('master', sock_dir=opts['sock_dir'], opts=opts)
local, runner = salt.client.LocalClient(top + '/master'), salt.runner.RunnerClient(opts)
jid = local.cmd_async('a', 'test.echo', ['late'])
seen = {
    'event': events.get_event(wait=60, tag='salt/job/%s/ret/' % jid)['return'],
    'silence': events.get_event(wait=0.01, tag='nothing'),
    'cmd': local.cmd(['a', 'b'], 'cmd.run', ['echo $X'], tgt_type='list', kwarg={'env': {'X': 'x'}}),
    'none': [local.cmd('z', 'test.ping'), local.cmd_async('z', 'test.ping')],
    'iter': sorted((name, it['ret'], it['retcode']) for one in local.cmd_iter('*', 'test.ping') for name, it in one.items()),
    'batch': list(local.cmd_batch('*', 'test.echo', ['hi'], batch='1')),
    'runner': runner.cmd('manage.up', print_event=False),
    'wheel': salt.wheel.WheelClient(opts).cmd('key.name_match', ['a']),
    'later': events.get_event(wait=60, tag=runner.cmd_async({'fun': 'manage.up'})['tag'] + '/ret')['return'],
    'caller': salt.client.Caller(minion + '/minion').cmd('grains.get', 'id'),
}
events.fire_event({'n': 1}, 'own/tag')
seen['fired'] = events.get_event(wait=60, tag='own/*', match_type='fnmatch')['n']
try:
    local.cmd('*', 'test.ping', tgt_type='odd')
except salt.exceptions.SaltClientError as error:
    seen['refused'] = str(error)
print(json.dumps(seen))
";

fn children(node: &Node) -> usize {
    let tasks = fs_err::read_dir(format!("/proc/{}/task", node.pid())).unwrap();
    let listed =
        tasks.map(|task| fs_err::read_to_string(task.unwrap().path().join("children")).unwrap_or_default());
    listed.map(|pids| pids.split_whitespace().count()).sum()
}

#[test]
fn a_minion_runs_what_it_has_synced_and_is_targeted_by_its_grains() {
    let Region { top, minions: [a, b], .. } = &Region::start(["a", "b"]);
    let note = format!("def returner(ret): print(ret['return'], file=open({:?}, 'w'))\n", a.path("noted"));
    top.write(
        "srv/salt/_grains/rack.py",
        &format!("def rack(): return {{'rack': open({:?}).read()}}\n", a.path("rack")),
    );
    top.write("srv/salt/_modules/test.py", "def ping(): return 'own'\n");
    top.write("srv/salt/_returners/note.py", &note);
    a.write("rack", "r7");
    assert_eq!(top.exec("a saltutil.sync_all")["a"]["grains"], json!(["grains.rack"]));
    assert_eq!(top.exec("'*' test.ping"), json!({"a": "own", "b": true}));
    top.wait_for_json("exec -G rack:r7 test.true", &json!({"a": true}));
    assert_eq!(top.exec("a test.echo kept --return note"), json!({"a": "kept"}));
    wait_until("the returner", || fs_err::read_to_string(a.path("noted")).is_ok_and(|it| it == "kept\n"));
    wait_until("its Python to end", || children(a) == 0);

    a.stop();
    a.write("rack", "r8");
    a.start();
    top.wait_for_json("exec -G rack:r8 test.true", &json!({"a": true}));

    // The daemon learns of what `call` has synced.
    b.brine("call saltutil.sync_modules").succeeds();
    top.wait_for_json("exec b test.ping", &json!({"b": "own"}));
    b.write("more/hello.py", "def say():\n    print('aside')\n    return 'hello'\n");
    b.brine(&format!("call -m {} hello.say", b.path("more").display()))
        .succeeds()
        .prints("hello")
        .says("aside");
}

#[test]
fn a_relay_runs_python_runners_and_its_pillar_asks_them() {
    let Region { top, minions: _minions, .. } = &Region::start(["a"]);
    top.write("srv/salt/_runners/inventory.py", INVENTORY);
    top.write(
        "srv/salt/_pillar/db.py",
        "def ext_pillar(minion_id, pillar, key): return {key: pillar['port'] + 1}\n",
    );
    top.brine("run inventory.port a").exits(1).says("not available");
    assert_eq!(top.json("run saltutil.sync_all")["runners"], json!(["runners.inventory"]));
    let surveyed =
        json!({"own": 2201, "native": ["a"], "nested": 2201, "minions": {"a": true}, "user": "root"});
    assert_eq!(top.json("run inventory.survey"), surveyed);
    top.wait_for_log("asked for a");
    top.brine("run -d inventory").succeeds().prints("Gives a port.");
    top.brine("run inventory.port z").exits(1).prints("KeyError").prints("in port");
    top.brine("run inventory.vanish").exits(1).prints("exited with code 9");
    assert_eq!(top.json("run inventory.pid"), top.json("run inventory.pid"), "the worker is kept warm");

    let mut lingering = top.spawn(&format!("run inventory.linger {}", top.path("pid").display()));
    let pid =
        wait_for("the runner", || fs_err::read_link(top.path("pid")).map_err(|error| error.to_string()));
    lingering.signal(Signal::SIGKILL);
    wait_until("the runner ends with its caller", || !Path::new("/proc").join(&pid).exists());

    top.write("srv/pillar/top.sls", "base: {'*': [port]}");
    top.write(
        "srv/pillar/port.sls",
        "#!py\nimport salt.runner\ndef run():\n    \
         return {'port': salt.runner.RunnerClient(__opts__).cmd('inventory.port', [__grains__['id']])}\n",
    );
    top.set("ext_pillar", json!([{"db": "next"}])).reload();
    top.wait_for_json("exec a pillar.items unmask=True", &json!({"a": {"port": 2201, "next": 2202}}));
    assert_eq!(names(&top.exec("-I port:2201 test.ping")), ["a"]);

    top.write("own/inventory.py", "def pid(): return 'edited'\n");
    top.set("runner_dirs", json!([top.path("own")])).reload();
    wait_until("the folder is read", || top.json("run inventory.pid") == "edited");
}

#[test]
fn a_script_for_salt_runs_on_the_installed_client() {
    let Region { top, fleet, minions: [a, _b], .. } = &Region::start(["a", "b"]);
    let run = |command: &mut Command| Running::start(command).finish().succeeds();
    let (source, venv) = (fleet.path("source"), fleet.path("venv"));
    // pip builds inside the folder that it installs from.
    run(Command::new("cp")
        .arg("-r")
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../python"))
        .arg(&source));
    run(Command::new("python3").args(["-m", "venv"]).arg(&venv));
    run(Command::new(venv.join("bin/pip")).args(["install", "--quiet"]).arg(&source));
    let seen =
        run(Command::new(venv.join("bin/python")).args(["-I", "-c", SCRIPT]).args([top.dir(), a.dir()]));
    let expected = json!({
        "event": "late",
        "silence": null,
        "cmd": {"a": "x", "b": "x"},
        "none": [{}, 0],
        "iter": [["a", true, 0], ["b", true, 0]],
        "batch": [{"a": "hi"}, {"b": "hi"}],
        "runner": ["a", "b"],
        "wheel": {"minions": ["a"]},
        "later": ["a", "b"],
        "caller": "a",
        "fired": 1,
        "refused": "there is no tgt_type `odd`",
    });
    assert_eq!(seen.json(), expected);
}
