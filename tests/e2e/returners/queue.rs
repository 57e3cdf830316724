//! What waits for a returner, across a start, a broken pillar and a stop; and where the settings come from.

use std::sync::{Mutex, mpsc};

use serde_json::json;

use super::receiver::Receiver;
use super::{lines, run, start, syslog_of};
use crate::fleet::{Fleet, HELD_JOB};

/// A return for syslog in format 1, with alternative settings and overrides. Never regenerate it.
const DELIVERY_1: &[u8] = include_bytes!("fixtures/delivery-1");

const OWN_RETURNER: &str = "
import salt.returners
import salt.utils.jid
import salt.utils.json


def returner(ret):
    options = salt.returners.get_returner_options(
        'own',
        ret,
        {name: name for name in ('file', 'host', 'port', 'db', 'tls', 'unset', 'profile')},
        __salt__=__salt__,
        __opts__=__opts__,
        defaults={'port': 1, 'db': 'default', 'unasked': 2},
        profile_attr='profile',
        profile_attrs={'user': 'login'},
    )
    options['time'] = salt.utils.jid.jid_to_time('20260102030405000006')
    options['jids'] = [salt.utils.jid.is_jid(it) for it in (ret['jid'], 'req')]
    with open(options.pop('file'), 'a') as file:
        print(salt.utils.json.dumps(options), file=file)
";

const ORCHESTRATION: &str = "step:
  salt.function: [name: test.ping, tgt: web1, ret: own, ret_config: audit, ret_kwargs: {port: 3}]
";

#[test]
fn returns_outlast_an_upgrade_a_broken_pillar_and_a_stop() {
    let (gate, opened) = mpsc::channel::<()>();
    let opened = Mutex::new(opened);
    let receiver = Receiver::start(move |_| opened.lock().unwrap().recv().map_or(500, |()| 200));
    let fleet = Fleet::new();
    let (top, web1) = (fleet.relay("top"), fleet.minion("web1", "top").with("webhook.url", &*receiver.url));
    top.set("pillar_roots", json!({"base": [top.path("srv/pillar")]}));
    top.write("srv/pillar/top.sls", "base: {'*': [returners]}");
    top.write("srv/pillar/returners.sls", "key: {{ secret.is.missing }}");
    let next_message = syslog_of(&web1);
    let [old, newer] = ["syslog.old/0", "syslog.newer/0"].map(|name| {
        web1.write(&format!("var/cache/brine/returners/{name}"), "");
        web1.cache_dir().join("returners").join(name)
    });
    let format_2 = [&[2], &DELIVERY_1[1..]].concat();
    fs_err::write(old, DELIVERY_1).unwrap();
    fs_err::write(&newer, &format_2).unwrap();
    web1.write("var/cache/brine/returners/notes.txt", "someone's");
    start(&top, &web1);

    let message = next_message();
    let fields = json!({
        "success": true, "return": "é", "retcode": 0, "jid": "20261231035803602020", "fun": "test.echo",
        "fun_args": ["é"], "user": "root", "ret_config": "audit", "id": "a",
    });
    let document = message.strip_prefix("<14>TIME old: ").unwrap_or(&message);
    assert_eq!(serde_json::from_str(document).ok(), Some(fields), "{message}");
    web1.wait_for_log(
        "syslog.newer/0: it has format version 2, and this release reads up to 1; upgrade Brine",
    );

    run(&top, "web1 test.echo waited --return rawfile_json");
    web1.wait_for_log("its settings may be in the pillar, which cannot be read");
    let pillar = json!({"rawfile_json": {"filename": web1.path("returns")}});
    top.write("srv/pillar/returners.sls", &pillar.to_string());
    top.exec("web1 saltutil.refresh_pillar");
    assert_eq!(lines(&web1, "returns", 1)[0]["return"], "waited");
    assert!(!web1.log().contains("secret") && !web1.path("var/log/salt/events").exists());

    let mut held = top.spawn(&format!("exec web1 {HELD_JOB} --return webhook"));
    web1.wait_for_start();
    web1.begin_stop();
    web1.release();
    held.finish().succeeds().prints("released");
    gate.send(()).unwrap();
    web1.finish().succeeds();
    assert_eq!(receiver.posts()[0].body["return"], "released");
    assert!(!web1.cache_dir().join("returners/webhook/0").exists());
    assert_eq!(fs_err::read(newer).unwrap(), format_2);
}

/// The options are those that Salt 3006.29 gives.
#[test]
fn a_users_returner_finds_its_settings_as_in_salt() {
    let fleet = Fleet::new();
    let (top, web1) = (fleet.relay("top"), fleet.minion("web1", "top"));
    top.set("file_roots", json!({"base": [top.path("srv/salt")]}));
    top.write("srv/salt/_returners/own.py", OWN_RETURNER);
    top.write("srv/salt/steps.sls", ORCHESTRATION);
    web1.set("own", json!({"file": web1.path("noted"), "host": "nested"}));
    web1.set("own.host", "flat").set("own.tls", false).set("own.port", 2).set("audit.own.profile", "shared");
    web1.set("grains", json!({"audit.own": {"host": "other"}, "shared": {"own.login": "me"}}));
    web1.set("audit.rawfile_json.filename", json!(web1.path("audit")))
        .set("returner.pgjsonb.host", "127.0.0.1");
    start(&top, &web1);
    top.exec("web1 saltutil.sync_returners");

    run(&top, "web1 test.ping --return own");
    let mut options = json!({
        "host": "nested", "port": 2, "db": "default", "tls": false,
        "time": "2026, Jan 02 03:04:05.000006", "jids": [true, false],
    });
    assert_eq!(lines(&web1, "noted", 1)[0], options);
    top.brine("run state.orchestrate steps").succeeds();
    let changes = json!({"host": "other", "port": 3, "profile": "shared", "user": "me"});
    options.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    assert_eq!(lines(&web1, "noted", 2)[1], options);

    let report = web1.brine("check").stdout;
    for key in ["audit.rawfile_json.filename", "returner.pgjsonb.host"] {
        assert!(report.lines().any(|line| line.starts_with("honoured") && line.contains(key)), "{report}");
    }
}
