//! A syndic that speaks for what is not its own, to a master and to another syndic.

use std::time::Duration;

use brine_pki::{Credentials, Identity};
use brine_proto::keys::{KeyRecord, Verdict};
use brine_proto::numbering::{Mention, NumberedBatch};
use brine_proto::record::{HistoryEntry, HistoryPart, IssuedJob};
use brine_proto::wire::{Batch, Close, Down, Member, Presence, RelayStatus, Report, Up};
use brine_proto::{Job, JobId, Moment, SitePath, TargetKind, TargetSpec, codec};
use serde_json::json;

use super::peer::Peer;
use super::{
    AT_ANY_TIME, accepted_record, application, assert_answers, credentials_of, forged_job, issue, returned,
    take_over, unissued_jid,
};
use crate::fleet::{Fleet, Node, Region, names, wait_for};

/// `web1` is a minion of `eu`. The rogues are `us-1`, beside `eu`, and `lab-1`, below it.
struct Mutiny {
    rogues: [Rogue; 2],
    web1: Node,
    syndic: Node,
    top: Node,
    fleet: Fleet,
}

struct Rogue {
    credentials: Credentials,
    parent_port: u16,
}

impl Mutiny {
    fn start() -> Self {
        let fleet = Fleet::new()
            .site("global", None, &["top"])
            .site("eu", Some("global"), &["eu-1"])
            .site("us", Some("global"), &["us-1"])
            .site("lab", Some("eu"), &["lab-1"]);
        let [top, syndic, us, lab] = ["top", "eu-1", "us-1", "lab-1"].map(|id| fleet.relay(id).started());
        let web1 = fleet.minion("web1", "eu-1").started();
        top.accept(&["eu-1", "us-1", "lab-1"]);
        top.admit(&["web1"]);
        let rogues = [(us, "top"), (lab, "eu-1")]
            .map(|(node, parent)| Rogue { credentials: take_over(&node), parent_port: fleet.port(parent) });
        Self { rogues, web1, syndic, top, fleet }
    }

    /// An honest syndic does not pay for what is said below it.
    #[track_caller]
    fn assert_unharmed(&self) {
        self.top.wait_for_minions(&["web1"]);
        assert!(!self.syndic.log().contains("lost the link to top"));
    }
}

impl Rogue {
    fn join(&self) -> Peer<Down> {
        Peer::join(self.parent_port, &self.credentials)
    }

    #[track_caller]
    fn assert_expelled_for(&self, message: &Up, reason: &str) {
        let mut peer = self.join();
        peer.send(message);
        peer.assert_expelled(reason);
    }

    /// The member, as if it were of the rogue's site.
    fn claim(&self, member: &Member) -> Member {
        Member { site: self.credentials.identity.site.clone(), ..member.clone() }
    }
}

fn forged_return(jid: JobId, member: Member) -> Up {
    let report = Report { jid, member, outcome: returned("forged"), from_minion: true };
    Up::Batch(Batch { serial: 1, origin: "top".parse().unwrap(), reports: vec![report], only_via: None })
}

#[test]
fn a_syndic_cannot_announce_another_sites_minion() {
    let mutiny = Mutiny::start();
    let victim = credentials_of(&mutiny.web1);
    let member = victim.identity.member();
    let arrival = |member| {
        let grains = Some(codec::pack(&json!({"id": "web1", "mask": "on"})).into());
        Presence::Known {
            member,
            connected: true,
            certificate: victim.certificate.clone(),
            grains,
            number: None,
        }
    };
    for rogue in &mutiny.rogues {
        for news in
            [arrival(member.clone()), Presence::Left(member.clone()), Presence::Retired(member.clone())]
        {
            rogue.assert_expelled_for(&Up::Presence(vec![news]), "it spoke for web1 of site global/eu");
        }
    }

    // A syndic checks the claim against the certificate, and a master against its records.
    let [us, lab] = &mutiny.rogues;
    let claim = |rogue: &Rogue| Up::Presence(vec![arrival(rogue.claim(&member))]);
    lab.assert_expelled_for(&claim(lab), "without that minion's certificate");
    let mut peer = us.join();
    peer.send(&claim(us));
    peer.hear(|message| matches!(message, Down::Reapply(_)).then_some(()));

    for relay in [&mutiny.top, &mutiny.syndic] {
        relay.brine("exec -G mask:on test.ping").exits(2);
        relay.brine("exec --site lab '*' test.ping").exits(2);
        assert_answers(relay, "web1");
    }
    mutiny.top.brine("exec --site us '*' test.ping").exits(2);
    mutiny.assert_unharmed();
}

#[test]
fn a_syndic_cannot_return_for_another_sites_minion() {
    let mutiny = Mutiny::start();
    let member = take_over(&mutiny.web1).identity.member();
    let jid = issue(&mutiny.top, "web1 test.echo real");
    for rogue in &mutiny.rogues {
        rogue.assert_expelled_for(&forged_return(jid, member.clone()), "reported for web1 of site global/eu");
        let as_minion = Up::Outcome { jid, origin: "top".parse().unwrap(), outcome: returned("forged") };
        rogue.assert_expelled_for(&as_minion, "as if it were a minion");
        let mut peer = rogue.join();
        peer.send(&forged_return(jid, rogue.claim(&member)));
        peer.hear(|message| (message == Down::Delivered(1)).then_some(()));
    }
    assert_eq!(mutiny.top.json(&format!("run jobs.lookup_jid {jid}")), json!({}));
    mutiny.web1.start();
    mutiny.top.wait_for_json(&format!("run jobs.lookup_jid {jid}"), &json!({"web1": "real"}));
    mutiny.assert_unharmed();
}

#[test]
fn a_syndic_cannot_add_series_to_the_metrics() {
    let Mutiny { top, fleet, rogues: [us, _], .. } = &Mutiny::start();
    top.stop();
    let http = fleet.serve_http(top, json!({}));
    top.start();
    let status = |id: &str, site: &str| RelayStatus {
        id: id.parse().unwrap(),
        site: site.parse().unwrap(),
        minions: 1,
        parents: vec![("phantom-parent".parse().unwrap(), Duration::ZERO)],
        outbox: None,
    };
    let mut peer = us.join();
    let claims = [("us-1", "global/us"), ("web1", "global/us"), ("phantom", "global/us/phantom-site")];
    peer.send(&Up::Status(claims.map(|(id, site)| status(id, site)).into()));
    let page = wait_for("us-1 to be heard", || {
        let page = http.get("/metrics").text;
        if page.contains(r#"brine_relay_up{relay="us-1",site="us"} 1"#) { Ok(page) } else { Err(page) }
    });
    assert!(!page.contains("phantom") && !page.contains("web1"), "{page}");
}

#[test]
fn a_syndic_has_no_say_over_keys_jobs_or_other_sites_relays() {
    let mutiny = Mutiny::start();
    let victim = credentials_of(&mutiny.web1);
    let deleted = KeyRecord { state: None, ..accepted_record(&victim) };
    let (id, site) = ("phantom".parse().unwrap(), victim.identity.site.clone());
    let status = RelayStatus { id, site, minions: 1, parents: Vec::new(), outbox: None };
    let (parcel, targets) = (forged_job("top", &mutiny.web1), vec![victim.identity.member()]);
    let job = Down::Dispatch { parcel, terms: AT_ANY_TIME, targets };
    for rogue in &mutiny.rogues {
        rogue.assert_expelled_for(&Up::Keys(vec![deleted.clone()]), "no syndic may send");
        rogue.assert_expelled_for(&Up::Status(vec![status.clone()]), "the relay phantom of site global/eu");
        for site in ["global", "global/eu"] {
            rogue.assert_expelled_for(&application("friend", site), "may not apply for friend");
        }
        let mut peer = rogue.join();
        peer.send(&job);
        peer.assert_expelled("malformed");
    }
    let [us, lab] = &mutiny.rogues;
    for (rogue, relay) in [(us, "eu-1"), (lab, "top")] {
        let mut peer = Peer::dial(mutiny.fleet.port(relay), Some(&rogue.credentials));
        peer.send(&Up::Clock(Moment(0)));
        peer.assert_closed(Close::Misplaced, "is a syndic of site");
    }
    let keys = mutiny.top.json("key -L");
    assert_eq!(names(&keys["minions"]), ["eu-1", "lab-1", "us-1", "web1"]);
    assert_eq!(keys["minions_pre"], json!([]));
    assert!(!mutiny.top.brine("tree").succeeds().stdout.contains("phantom"));
    mutiny.assert_unharmed();
    assert!(!mutiny.web1.path("obeyed").exists());
}

#[test]
fn a_syndic_cannot_report_under_a_number_that_was_not_believed() {
    let mutiny = Mutiny::start();
    let victim = credentials_of(&mutiny.web1);
    let [us, _] = &mutiny.rogues;
    let (member, certificate) = (us.claim(&victim.identity.member()), victim.certificate);
    let mut peer = us.join();
    let (connected, number) = (false, Some(0));
    peer.send(&Up::Presence(vec![Presence::Known { member, connected, certificate, grains: None, number }]));
    let news = vec![(issue(&mutiny.top, "web1 test.ping"), returned("forged"), true)];
    let (origin, members) = ("top".parse().unwrap(), vec![Mention::Step(0)]);
    peer.send(&Up::NumberedBatch(NumberedBatch { serial: 1, origin, only_via: None, members, news }));
    peer.assert_expelled("no minion on this link has the number 0");
    mutiny.assert_unharmed();
}

#[test]
fn a_syndic_sees_only_the_jobs_and_targets_of_its_own_subtree() {
    let mutiny = Mutiny::start();
    let [us, lab] = &mutiny.rogues;
    for (rogue, id) in [(us, "us-web"), (lab, "lab-web")] {
        // The rogue enrols a minion of its own, as any syndic may.
        let mut peer = rogue.join();
        peer.send(&application(id, rogue.credentials.identity.site.as_str()));
        mutiny.top.accept(&[id]);
        let certificate = peer.hear(|message| match message {
            Down::Verdict { verdict: Verdict::Granted { certificate, .. }, .. } => Some(certificate),
            _ => None,
        });
        let member = Identity::claimed_by(&certificate).unwrap().member();
        let arrival = Presence::Known {
            member: member.clone(),
            connected: true,
            certificate,
            grains: None,
            number: None,
        };
        peer.send(&Up::Presence(vec![arrival]));

        assert_answers(&mutiny.top, "web1");
        let shared_job = issue(&mutiny.top, &format!("-L web1,{id} test.ping"));
        let first_seen = peer.hear(|message| match message {
            Down::Dispatch { parcel, targets, .. } => Some((parcel.jid, targets)),
            _ => None,
        });
        assert_eq!(first_seen, (shared_job, vec![member]));
    }
}

#[test]
fn a_revoked_syndic_is_cut_off_at_any_depth() {
    let mutiny = Mutiny::start();
    for Rogue { credentials, parent_port } in &mutiny.rogues {
        let peer = Peer::join(*parent_port, credentials);
        mutiny.top.brine(&format!("key -y -d {}", credentials.identity.id)).succeeds();
        peer.assert_closed(Close::Revoked, "revoked");
        let mut peer = Peer::dial(*parent_port, Some(credentials));
        peer.send(&Up::Clock(Moment(0)));
        peer.assert_closed(Close::Revoked, "revoked");
    }
    mutiny.assert_unharmed();
}

#[test]
fn an_honest_syndic_is_not_expelled_for_returns_from_before_it_moved() {
    let Region { minions: [web1, web2], syndic, top, fleet } = Region::start(["web1", "web2"]);
    let mut peer = Peer::join(fleet.port("eu-1"), &take_over(&web2));
    top.stop();
    let outcome = returned("stranded");
    peer.send(&Up::Outcome { jid: unissued_jid(), origin: "top".parse().unwrap(), outcome });
    // Being expelled for what follows on the same stream shows that the return was read.
    peer.write_report(&[0xff; 8]);
    peer.assert_expelled("above the limit");
    syndic.stop();

    let fleet = fleet.site("hub", Some("global"), &["hub-1"]).site("eu", Some("hub"), &["eu-1"]);
    let hub = fleet.relay("hub-1").started();
    for relay in [&top, &syndic] {
        fleet.give_topology(relay);
        relay.start();
    }
    top.accept(&["hub-1"]);
    top.wait_for_minions(&[&web1.id]);
    assert!(!hub.log().contains("it reported for"));
}

/// A job's record and a return for it, as if it had been issued at `site`.
fn forged_history(job: Job, site: &SitePath, member: Member) -> Up {
    let (jid, target) = (job.jid, TargetSpec::new(TargetKind::Glob, "forged"));
    let outcomes = HistoryPart::Outcomes(vec![(member.id.clone(), returned("forged"))]);
    let issued = IssuedJob { job, target, ttl: Duration::ZERO, batch: None };
    let parts = [HistoryPart::Issued(issued.into(), vec![member]), outcomes];
    Up::History {
        through: 1,
        entries: parts.map(|part| HistoryEntry { jid, site: site.clone(), part }).into(),
    }
}

#[test]
fn a_syndic_cannot_tell_another_sites_history() {
    let mutiny = Mutiny::start();
    let member = credentials_of(&mutiny.web1).identity.member();
    let job = forged_job("eu-1", &mutiny.web1).open().unwrap();
    for rogue in &mutiny.rogues {
        for site in [&member.site, &member.site.parent().unwrap(), &rogue.credentials.identity.site] {
            rogue.assert_expelled_for(
                &forged_history(job.clone(), site, member.clone()),
                "is not its to tell",
            );
        }
    }
    for relay in [&mutiny.top, &mutiny.syndic] {
        assert_eq!(relay.json("run jobs.list_jobs search_target=forged"), json!({}));
    }
    mutiny.assert_unharmed();
}

#[test]
fn a_syndics_history_cannot_alter_a_job_issued_elsewhere() {
    let mutiny = Mutiny::start();
    let member = credentials_of(&mutiny.web1).identity.member();
    for origin in [&mutiny.top, &mutiny.syndic] {
        let jid = issue(origin, "web1 test.echo true-word");
        mutiny.top.wait_for_returns(&jid.to_string(), json!({"web1": "true-word"}));
        let record = || mutiny.top.json(&format!("run jobs.list_job {jid}"));
        let before = record();
        for rogue in &mutiny.rogues {
            let job = Job { jid, ..forged_job(&origin.id, &mutiny.web1).open().unwrap() };
            let mut peer = rogue.join();
            peer.send(&forged_history(job, &rogue.credentials.identity.site, rogue.claim(&member)));
            peer.hear(|message| matches!(message, Down::Archived(1)).then_some(()));
        }
        // History climbs in order, so the forgery is at the master when this is.
        let later = issue(&mutiny.syndic, "web1 test.ping");
        mutiny.top.wait_for_returns(&later.to_string(), json!({"web1": true}));
        assert_eq!(record(), before);
    }
    mutiny.assert_unharmed();
}
