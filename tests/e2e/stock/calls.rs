//! Stock `salt-call`, which signs in by itself under its minion's id.

use serde_json::{Value, json};

use super::{IDS, Site, each, wait_for_answers};
use crate::fleet::{Fleet, Running, Stock, names, wait_for};

/// Runs the command on every host at once, and gives what each printed under `local`.
#[track_caller]
fn call(minions: &[Stock; 3], arguments: &str) -> [Value; 3] {
    let calls = minions.each_ref().map(|minion| minion.spawn(&format!("salt-call --out=json {arguments}")));
    calls.map(|mut call| call.finish().succeeds().json()["local"].take())
}

#[test]
fn salt_call_applies_for_a_key_and_its_returns_reach_the_job_cache() {
    let Site { top, minions, .. } = &Site::without_minions_running(Fleet::with_default_ports());
    let mut refused = minions.each_ref().map(|minion| minion.spawn("salt-call test.ping"));
    refused.iter_mut().map(Running::finish).for_each(|ran| drop(ran.exits(2)));
    IDS.iter().for_each(|id| top.wait_for_key("minions_pre", id));
    let listed = top.json("key -f 's*'");
    assert_eq!(call(minions, "--local key.finger"), IDS.map(|id| listed["minions_pre"][id].clone()));

    minions.iter().for_each(Stock::start);
    top.accept(&IDS);
    wait_for_answers(top, &IDS);
    assert_eq!(call(minions, "test.echo called"), ["called"; 3]);
    let jids = wait_for("the calls to be listed as jobs", || {
        let listed = top.json("run jobs.list_jobs search_function=test.echo");
        if names(&listed).len() == 3 { Ok(names(&listed)) } else { Err(listed.to_string()) }
    });
    let mut returns = json!({});
    for jid in jids {
        let (id, value) = wait_for("the call's return", || {
            let found = top.json(&format!("run jobs.lookup_jid {jid}"));
            found.as_object().unwrap().clone().into_iter().next().ok_or_else(String::new)
        });
        returns[id] = value;
    }
    assert_eq!(returns, each(&IDS, "called"));

    // The calls' own connections have come and gone, and the daemons' are as they were.
    let asked = top.exec("'*' event.send,pillar.items,cp.list_master my/tag , ,");
    assert_eq!(asked, each(&IDS, json!({"event.send": true, "pillar.items": {}, "cp.list_master": []})));
}
