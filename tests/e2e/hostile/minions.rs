//! A minion that oversteps its certificate.

use brine_proto::files::{Answer, Catalogue, FileInfo, Query};
use brine_proto::wire::{ALPN, Batch, Close, Down, Presence, Report, Up};
use brine_proto::{JobId, Moment, Outcome, codec};
use serde_json::json;

use super::peer::Peer;
use super::{
    AT_ANY_TIME, accepted_record, application, assert_answers, credentials_of, forged_job, issue, returned,
    take_over, under_foreign_ca, unissued_jid,
};
use crate::fleet::{Region, names};

fn outcome(jid: JobId, outcome: Outcome) -> Up {
    Up::Outcome { jid, origin: "top".parse().unwrap(), outcome }
}

fn next_order(peer: &mut Peer<Down>) -> JobId {
    peer.hear(|message| if let Down::Order { parcel, .. } = message { Some(parcel.jid) } else { None })
}

#[test]
fn a_certificate_from_a_foreign_ca_gets_no_link() {
    let Region { minions: [honest], top, syndic, fleet } = Region::start(["web1"]);
    for (real, relay) in [(&honest, &syndic), (&syndic, &top)] {
        let forged = under_foreign_ca(&credentials_of(real));
        // In TLS 1.3 the dialler may finish its handshake before it is refused.
        let ended = Peer::try_dial(fleet.port(&relay.id), Some(&forged), ALPN)
            .map_or_else(|refusal| refusal, |peer| peer.ended());
        assert!(ended.to_string().contains("not from our CA"), "{ended}");
        relay.wait_for_log(&format!("the certificate of {} is not from our CA", real.id));
        assert!(!real.log().contains("is this host a clone"));
    }
    assert_answers(&top, "web1");
}

#[test]
fn a_minion_returns_only_as_itself_and_only_for_its_own_jobs() {
    let region = Region::start(["web1", "rogue"]);
    let (top, port) = (&region.top, region.fleet.port("eu-1"));
    let [victim, rogue] = region.minions.each_ref().map(take_over);
    let (victims_job, made_up) = (issue(top, "web1 test.echo real"), unissued_jid());

    let mut peer = Peer::join(port, &rogue);
    let member = victim.identity.member();
    let report = Report { jid: victims_job, member, outcome: returned("forged"), from_minion: true };
    peer.send(&Up::Batch(Batch {
        serial: 1,
        origin: "top".parse().unwrap(),
        reports: vec![report],
        only_via: None,
    }));
    peer.assert_expelled("as if it were a relay");

    let mut peer = Peer::join(port, &rogue);
    let shared_job = issue(top, "'*' test.echo real");
    assert_eq!(next_order(&mut peer), shared_job, "it was shown another minion's job");
    for jid in [victims_job, made_up, shared_job] {
        peer.send(&outcome(jid, returned("forged")));
    }
    // The others were sent first, so they have been judged too.
    top.wait_for_json(&format!("run jobs.lookup_jid {shared_job}"), &json!({"rogue": "forged"}));
    assert_eq!(top.json(&format!("run jobs.lookup_jid {victims_job}")), json!({}));
    assert!(!top.brine(&format!("run jobs.lookup_jid {made_up}")).stdout.contains("forged"));
    assert!(!names(&top.json("run jobs.list_jobs")).contains(&made_up.to_string()));

    region.minions[0].start();
    top.wait_for_json(&format!("run jobs.lookup_jid {victims_job}"), &json!({"web1": "real"}));
    let both = json!({"rogue": "forged", "web1": "real"});
    top.wait_for_json(&format!("run jobs.lookup_jid {shared_job}"), &both);
}

#[test]
fn a_minion_cannot_take_back_its_return_or_take_another_id_by_its_grains() {
    let region = Region::start(["web1", "rogue"]);
    let top = &region.top;
    let mut peer = Peer::join(region.fleet.port("eu-1"), &take_over(&region.minions[1]));
    peer.send(&Up::Grains(brine_proto::codec::pack(&json!({"id": "web1", "mask": "on"})).into()));
    top.wait_for_json("exec --preview-target -G mask:on", &json!(["rogue"]));
    assert_answers(top, "web1");

    let [first, second] = [(); 2].map(|()| issue(top, "rogue test.ping"));
    assert_eq!([next_order(&mut peer), next_order(&mut peer)], [first, second]);
    peer.send(&outcome(first, returned("first word")));
    top.wait_for_json(&format!("run jobs.lookup_jid {first}"), &json!({"rogue": "first word"}));
    peer.send(&outcome(first, returned("second word")));
    peer.send(&outcome(second, returned("done")));
    top.wait_for_json(&format!("run jobs.lookup_jid {second}"), &json!({"rogue": "done"}));
    assert_eq!(top.json(&format!("run jobs.lookup_jid {first}")), json!({"rogue": "first word"}));
}

#[test]
fn a_minion_can_neither_send_a_job_upward_nor_speak_as_a_relay() {
    let region = Region::start(["web1", "rogue"]);
    let ([honest, rogue], port) = (&region.minions, region.fleet.port("eu-1"));
    let (victim, rogue) = (credentials_of(honest), take_over(rogue));
    let (parcel, member) = (forged_job("top", honest), victim.identity.member());
    for job in [
        Down::Order { parcel: parcel.clone(), terms: AT_ANY_TIME },
        Down::Dispatch { parcel, terms: AT_ANY_TIME, targets: vec![member.clone()] },
    ] {
        let mut peer = Peer::join(port, &rogue);
        peer.send(&job);
        peer.assert_expelled("malformed");
    }
    for (message, reason) in [
        (Up::Presence(vec![Presence::Left(member)]), "no minion may send"),
        (Up::Status(Vec::new()), "no minion may send"),
        (Up::Keys(vec![accepted_record(&rogue)]), "no minion may send"),
        (application("friend", "global/eu"), "may not apply for friend"),
        (outcome(unissued_jid(), Outcome::Queued), "cannot report a job as queued"),
    ] {
        let mut peer = Peer::join(port, &rogue);
        peer.send(&message);
        peer.assert_expelled(reason);
    }
    let mut peer = Peer::dial(region.fleet.port("top"), Some(&rogue));
    peer.send(&Up::Clock(Moment(0)));
    peer.assert_closed(Close::Misplaced, "rogue is a minion of site global/eu");

    assert_answers(&region.top, "web1");
    assert!(!honest.path("obeyed").exists());
    assert_eq!(region.top.json("key -L")["minions_pre"], json!([]));
    assert!(!region.syndic.log().contains("lost the link to top"));
}

#[test]
fn a_revoked_certificate_loses_its_link_and_gets_no_other() {
    let region = Region::start(["web1", "rogue"]);
    let (rogue, port) = (take_over(&region.minions[1]), region.fleet.port("eu-1"));
    let peer = Peer::join(port, &rogue);
    region.top.brine("key -y -d rogue").succeeds();
    peer.assert_closed(Close::Revoked, "revoked");

    // The syndic knows it from its own disk, with no master to ask.
    region.top.stop();
    region.syndic.stop();
    region.syndic.start();
    region.syndic.wait_for_minions(&["web1"]);
    let mut peer = Peer::dial(port, Some(&rogue));
    peer.send(&Up::Clock(Moment(0)));
    peer.assert_closed(Close::Revoked, "the certificate of rogue is revoked");
    assert_eq!(region.syndic.exec("'*' test.ping"), json!({"web1": true}));
}

#[test]
fn a_false_size_clears_no_room_in_a_syndics_cache() {
    let region = Region::start(["rogue"]);
    region.top.write("srv/salt/motd", "Hello\n");
    let peer = Peer::join(region.fleet.port("eu-1"), &take_over(&region.minions[0]));
    let Answer::Catalogue(Some(packed), _) =
        peer.ask(&Query::Catalogue { saltenv: "base".into(), known: None })
    else {
        panic!("no list of files")
    };
    let file = codec::unpack::<Catalogue>(&packed).unwrap().infos["motd"];
    assert_eq!(peer.ask(&Query::Content { file, offset: 0 }), Answer::Content);
    let cached = region.syndic.cache_dir().join("files").join(file.content.to_string());
    let whole_cache = FileInfo { size: 10 << 30, ..file };
    assert!(matches!(peer.ask(&Query::Content { file: whole_cache, offset: 0 }), Answer::Failed(_)));
    assert!(cached.exists());
}
