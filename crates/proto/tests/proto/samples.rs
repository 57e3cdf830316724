//! A value of every variant that travels or is stored. The fixtures hold these in the same order.

use std::time::Duration;

use brine_proto::keys::*;
use brine_proto::local::KeyState;
use brine_proto::record::{IssuedJob, JournalEntry, KnownMember, Stage};
use brine_proto::wire::*;
use brine_proto::*;
use brine_value::{Map, Value};
use bytes::Bytes;

const BLOB: Bytes = Bytes::from_static(b"\x00\xffblob");
const SPAN: Duration = Duration::new(90, 500);
const GENERATION: Generation = Generation { epoch: 2, moves: 3 };

pub fn ups() -> Vec<Up> {
    let report = |(outcome, from_minion)| Report { jid: jid(), member: member(), outcome, from_minion };
    let reports = outcomes().into_iter().zip([true, false].into_iter().cycle()).map(report).collect();
    vec![
        Up::Clock(Moment(1 << 40)),
        Up::Grains(BLOB),
        Up::Outcome { jid: jid(), origin: origin(), outcome: Outcome::Running },
        Up::Batch(Batch { serial: 300, origin: origin(), reports }),
        Up::Presence(vec![
            Presence::Known { member: member(), connected: true, certificate: BLOB, grains: Some(BLOB) },
            Presence::Left(member()),
            Presence::Retired(member()),
        ]),
        Up::Apply(SignedApplication { body: BLOB, signature: Bytes::from_static(b"signed") }),
        Up::Status(vec![RelayStatus {
            id: member().id,
            site: member().site,
            minions: 9,
            parents: vec![(origin(), SPAN)],
        }]),
        Up::Keys(key_records()),
    ]
}

pub fn downs() -> Vec<Down> {
    let relays = vec![(origin(), "[2001:db8::1]:4507".parse().unwrap())];
    let terms = |may_queue, withdrawn| Terms { deadline: Moment(77), may_queue, withdrawn, repeat: false };
    let verdict = |verdict| Down::Verdict { name: member().key_name(), verdict };
    vec![
        Down::Welcome { relays: relays.clone(), max_return_bytes: 64 << 20 },
        Down::Order { parcel: Parcel::new(&job(Work::Single(call()))), terms: terms(true, false) },
        Down::Dispatch {
            parcel: Parcel::new(&job(Work::Multiple(vec![call(), call()]))),
            terms: terms(false, true),
            targets: vec![member()],
        },
        Down::Settled(vec![jid()]),
        Down::Delivered(300),
        verdict(Verdict::Granted { certificate: BLOB, relays }),
        verdict(Verdict::Pending("wait".into())),
        verdict(Verdict::Refused("no".into())),
        Down::Revoked(revocations()),
        Down::Reapply(member()),
    ]
}

pub fn applications() -> Vec<Application> {
    let terms =
        TokenTerms { serial: 5, expires_unix_seconds: 1 << 31, uses: Some(2), ids: Some("web*".into()) };
    vec![Application {
        id: member().id,
        role: Role::Minion,
        public_key: BLOB,
        asked_at: member().site,
        move_from: Some(GENERATION),
        token: Some(TokenProof { terms, tag: BLOB }),
    }]
}

pub fn issued_jobs() -> Vec<IssuedJob> {
    use TargetKind::*;
    let issued = |kind| IssuedJob {
        job: job(if kind == Glob { Work::Single(call()) } else { Work::Multiple(Vec::new()) }),
        target: TargetSpec { sites: vec!["eu".into()], ..TargetSpec::new(kind, "web*") },
        ttl: SPAN,
        batched: kind == List,
    };
    [Glob, Pcre, List, Grain, GrainPcre, Ipcidr, Nodegroup, Compound].map(issued).into()
}

/// The last is large enough to be compressed.
pub fn known_members() -> Vec<KnownMember> {
    let known = |grains| KnownMember { member: member(), certificate: BLOB, grains };
    vec![known(None), known(Some(vec![b'g'; 5000].into()))]
}

pub fn journal_entries() -> Vec<JournalEntry> {
    let stages = [Stage::Started, Stage::Settled].into_iter().chain(outcomes().map(Stage::Ended));
    stages.map(|stage| JournalEntry { jid: jid(), origin: origin(), keep_for: SPAN, stage }).collect()
}

pub fn key_records() -> Vec<KeyRecord> {
    use KeyState::*;
    let record = |(state, role): (_, Role)| KeyRecord {
        name: member().key_name(),
        public_key: BLOB,
        state,
        role,
        site: member().site,
        generation: GENERATION,
        was_accepted: true,
        was_relay: role.is_relay(),
        token: state.map(|_| 5),
    };
    let states = [Some(Accepted), Some(Pending), Some(Rejected), Some(Denied), None];
    states
        .into_iter()
        .zip([Role::Master, Role::Syndic, Role::Minion].into_iter().cycle())
        .map(record)
        .collect()
}

pub fn revocations() -> Vec<Revocation> {
    vec![Revocation { name: member().key_name(), valid_from: GENERATION, was_relay: true }]
}

pub fn job(work: Work) -> Job {
    Job { jid: jid(), origin: origin(), user: "root".into(), work }
}

pub fn call() -> Call {
    let mut kwargs = Map::new();
    kwargs.set("cwd", "/srv");
    let list = Value::List(vec![Value::Null, Value::Bool(true), Value::Bytes(vec![0xff])]);
    Call {
        function: "cmd.run".into(),
        args: vec!["né".into(), Value::Int(-3), Value::Float(0.5), list],
        kwargs,
    }
}

fn outcomes() -> [Outcome; 7] {
    use Outcome::*;
    [Returned(Return::new(&"up".into(), -1)), Running, Queued, Expired, Interrupted, Cancelled, Unknown]
}

fn jid() -> JobId {
    "20260102030405678009".parse().unwrap()
}

fn origin() -> NodeId {
    "top-1".parse().unwrap()
}

fn member() -> Member {
    Member { id: "web1".parse().unwrap(), key: Fingerprint([0xab; 32]), site: "global/eu".parse().unwrap() }
}
