//! An accepted minion speaks for itself alone.

use brine_stock_client::{Admission, Client, Job, Minion};
use brine_value::{Map, Value, map};
use serde_json::json;

use super::{KEY, OTHER_KEY, Site, ask, changed, done};
use crate::console;
use crate::fleet::Fleet;

#[test]
fn a_return_counts_once_and_only_from_a_minion_that_was_sent_the_job() {
    let site = Site::start();
    let (mut web1, mut rogue) = (site.puppet("web1", &KEY), site.puppet("rogue", &OTHER_KEY));
    site.signed_in("away", &OTHER_KEY);
    let jid = site.top.issue("--ttl 600 -L web1,away test.echo secret");
    let job = web1.run_until("test.echo");

    let unissued = Job { jid: "20990101000000000000".into(), ..job.clone() };
    let for_web1 = changed(job.returning("forged"), map! { "resource_id" => "web1" });
    for forged in [job.returning("forged"), for_web1, unissued.returning("forged")] {
        ask(rogue.client(), "_return", forged).unwrap();
    }
    // It is a target, but the job still waits for it.
    ask(&mut site.signed_in("away", &OTHER_KEY), "_return", job.returning("forged")).unwrap();
    for result in ["first", "second"] {
        ask(web1.client(), "_return", job.returning(result)).unwrap();
    }

    site.assert_answers(&mut rogue);
    assert_eq!(site.top.json(&format!("run jobs.lookup_jid {jid}")), json!({"web1": "first"}));
    assert_eq!(
        site.top.json(&format!("run jobs.status {jid}")),
        json!({"web1": "returned", "away": "queued"})
    );
    assert_eq!(site.top.json("run jobs.list_jobs").get(&unissued.jid), None);
}

#[test]
fn a_job_reaches_no_subscriber_but_its_targets() {
    let site = Site::start();
    let (mut web1, mut rogue) = (site.puppet("web1", &KEY), site.puppet("rogue", &OTHER_KEY));
    site.top.issue("--ttl 600 web1 test.echo secret");
    assert_eq!(web1.run_until("test.echo").args(), ["secret".into()]);
    site.top.issue("--ttl 600 rogue test.echo public");
    assert_eq!(rogue.run_until("test.echo").args(), ["public".into()]);
}

#[test]
fn only_a_configured_syndic_returns_for_others() {
    let (ports, mut http) = (Fleet::new(), None);
    let site = Site::start_with(|top| {
        http = Some(console::serve(&ports, &top));
        top.with("stock_syndics", json!({"syndic": ["below*"]}))
    });
    let (mut web1, mut rogue) = (site.puppet("web1", &KEY), site.puppet("rogue", &OTHER_KEY));
    let mut syndic = Minion::new(site.client("syndic", &KEY), Map::new());
    assert_eq!(done(syndic.client.sign_in()), Admission::Pending, "`auto_accept` admits no syndic");
    site.top.accept(&["syndic"]);
    let mut subscription = done(syndic.start());
    let pass_up = |sender: &mut Client, job: &Job, id: &str| {
        let returned =
            map! { id => map! { "return" => sender.id.as_str(), "retcode" => 0, "success" => true } };
        let entry = map! {
            "id" => "syndic", "jid" => job.jid.as_str(), "fun" => job.fun.as_str(), "load" => Map::new(),
            "master_id" => "top", "return" => returned,
        };
        ask(sender, "_syndic_return", map! { "load" => vec![entry] }).unwrap();
    };
    let probe = done(syndic.receive(&mut subscription));
    pass_up(&mut syndic.client, &probe, "below1");

    let jid = site.top.issue("--ttl 600 '*' test.echo hello");
    while done(syndic.receive(&mut subscription)).jid != jid {}
    let job = web1.run_until("test.echo");
    for id in ["below1", "below2", "web1", "rogue"] {
        pass_up(rogue.client(), &job, id);
    }
    for id in ["web1", "elsewhere", "below2"] {
        pass_up(&mut syndic.client, &job, id);
    }
    ask(web1.client(), "_return", job.returning("web1")).unwrap();
    site.top.wait_for_returns(&jid, json!({"web1": "web1", "below2": "syndic"}));
    console::assert_agrees_with_runner(&http.unwrap(), &site.top, &jid);
}

#[test]
fn an_event_may_not_imitate_the_master_or_another_minion() {
    let site = Site::start();
    let mut rogue = site.signed_in("rogue", &KEY);
    let mut is_refused = |tag: &str| {
        let event = map! { "tag" => tag, "data" => map! { "id" => "web1" } };
        [event.clone(), map! { "events" => vec![event] }].map(|fields| {
            let before = site.top.log().len();
            ask(&mut rogue, "_minion_event", changed(fields, map! { "pretag" => Value::Null })).unwrap();
            site.top.log()[before..].contains("refused the event")
        })
    };
    for tag in [
        "salt/job/20990101000000000000/new",
        "salt/job/20990101000000000000/ret/web1",
        "salt/job/20990101000000000000/ret/rogue",
        "salt/auth",
        "salt/key",
        "salt/run/20990101000000000000/ret",
        "salt/minion/web1/start",
        "salt/beacon/web1/load/",
        "salt/presence/change",
    ] {
        assert_eq!(is_refused(tag), [true; 2], "{tag}");
    }
    for tag in ["deploy/done", "minion_start", "salt/minion/rogue/start", "salt/beacon/rogue/load/"] {
        assert_eq!(is_refused(tag), [false; 2], "{tag}");
    }
}

#[test]
fn no_path_leaves_its_folder() {
    let site = Site::start();
    let mut rogue = site.signed_in("rogue", &KEY);
    site.top.write("secret", "secret");
    site.top.write("srv/salt/top.sls", "");
    let absolute = site.top.path("secret").display().to_string();
    for path in [&absolute, "../../secret", "a/../../../secret", "|../../secret", "top.sls\0/../../../secret"]
    {
        let fields = map! { "path" => path, "saltenv" => "base", "loc" => 0 };
        for (cmd, missing) in [
            ("_serve_file", map! { "data" => "", "dest" => "" }.into()),
            ("_file_find", map! { "path" => "", "rel" => "" }.into()),
            ("_file_hash", Value::from("")),
        ] {
            assert_eq!(ask(&mut rogue, cmd, fields.clone()), Some(missing), "{cmd} {path:?}");
        }
    }
    let planted = site.top.path("planted");
    let upload =
        map! { "path" => vec![planted.display().to_string()], "loc" => 0, "data" => "x", "size" => 1 };
    assert_eq!(ask(&mut rogue, "_file_recv", upload), Some(false.into()));
    assert!(!planted.exists());
}
