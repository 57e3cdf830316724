//! A value of every variant that travels or is stored. The fixtures hold these in the same order.

use std::time::Duration;

use brine_proto::custody::{Anchor, Change, Note, Passed, Source};
use brine_proto::files::{self, Catalogue, ContentId, FileInfo, Names, Overview, PillarRequest, Query};
use brine_proto::keys::*;
use brine_proto::local::{self, KeyState, Share};
use brine_proto::numbering::{Mention, NumberedBatch};
use brine_proto::record::{HistoryEntry, HistoryPart, IssuedJob, JournalEntry, KnownMember, Stage};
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
        Up::Batch(Batch { serial: 300, origin: origin(), reports, only_via: Some(origin()) }),
        Up::Presence(vec![
            Presence::Known {
                member: member(),
                connected: true,
                certificate: BLOB,
                grains: Some(BLOB),
                number: None,
            },
            Presence::Left(member()),
            Presence::Retired(member()),
        ]),
        Up::Apply(SignedApplication { body: BLOB, signature: Bytes::from_static(b"signed") }),
        Up::Status(vec![RelayStatus {
            id: member().id,
            site: member().site,
            minions: 9,
            parents: vec![(origin(), SPAN)],
            outbox: None,
        }]),
        Up::Keys(key_records()),
        Up::History { through: 1 << 41, entries: history() },
        Up::Resign(Member { kind: Kind::Stock, ..member() }),
        Up::Fired { through: 300, events: vec![event(event::Kind::Minion).fired] },
        Up::Events {
            through: 300,
            events: [event::Kind::Return, event::Kind::Relay].map(event).into(),
            claimed: 1,
        },
        Up::Presence(vec![Presence::Known {
            member: member(),
            connected: false,
            certificate: BLOB,
            grains: None,
            number: Some(300),
        }]),
        Up::NumberedBatch(NumberedBatch {
            serial: 300,
            origin: origin(),
            only_via: None,
            members: mentions(),
            news: vec![(jid(), Outcome::Running, true); 3],
        }),
        Up::Status(vec![RelayStatus {
            id: member().id,
            site: member().site,
            minions: 9,
            parents: Vec::new(),
            outbox: Some(brine_proto::wire::OutboxStatus { outcomes: 7, age: SPAN }),
        }]),
        Up::Chain(vec![BLOB; 3]),
        Up::Holds(member(), 2),
        Up::Keys(vec![KeyRecord { ca: 2, ..key_records().remove(0) }]),
    ]
}

pub fn downs() -> Vec<Down> {
    let relays = vec![(origin(), "[2001:db8::1]:4507".parse().unwrap())];
    let verdict = |verdict| Down::Verdict { name: member().key_name(), verdict };
    vec![
        Down::Welcome { relays: relays.clone(), max_return_bytes: 64 << 20 },
        Down::Order { parcel: Parcel::new(&job(Work::Single(call()))), terms: terms()[0] },
        Down::Dispatch {
            parcel: Parcel {
                for_syndics: vec![(Member { kind: Kind::StockSyndic, ..member() }, SaltTarget::everyone())],
                ..Parcel::new(&job(Work::Multiple(vec![call(), call()])))
            },
            terms: terms()[1],
            targets: vec![member()],
        },
        Down::Settled(vec![jid()]),
        Down::Delivered(300),
        verdict(Verdict::Granted { certificate: BLOB, relays }),
        verdict(Verdict::Pending("wait".into())),
        verdict(Verdict::Refused("no".into())),
        Down::Revoked(revocations()),
        Down::Reapply(member()),
        Down::Hail,
        Down::Archived(1 << 41),
        Down::Order { parcel: Parcel::new(&job(Work::Single(call()))), terms: terms()[2] },
        Down::Closed(jid(), member()),
        verdict(Verdict::Barred("never".into())),
        Down::SiteKey(SiteKey { private: "private".into(), public: "public".into() }),
        Down::Endorsement(BLOB),
        Down::EventsStored(300),
        Down::EventsSettled(300),
        Down::EventsDeferred,
        Down::NumberedDispatch {
            parcel: Parcel::new(&job(Work::Single(call()))),
            terms: terms()[0],
            targets: mentions(),
        },
        Down::Chain(vec![BLOB; 3]),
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
        predecessor: Some(Predecessor { public_key: BLOB, signature: BLOB, site_key: None }),
        adoption: Some(vec![(member().id, BLOB, KeyState::Rejected)]),
    }]
}

pub fn issued_jobs() -> Vec<IssuedJob> {
    use TargetKind::*;
    let batch = |size, max_failures, site_order| local::Batch { size, wait: SPAN, max_failures, site_order };
    let issued = |kind| IssuedJob {
        job: job(if kind == Glob { Work::Single(call()) } else { Work::Multiple(Vec::new()) }),
        target: TargetSpec { sites: vec!["eu".into()], ..TargetSpec::new(kind, "web*") },
        ttl: SPAN,
        batch: match kind {
            List => Some(batch(Share::Count(3), None, Vec::new())),
            Grain => Some(batch(Share::Percent(12.5), Some(Share::Count(2)), vec!["eu".into(), "us".into()])),
            _ => None,
        },
    };
    [Glob, Pcre, List, Grain, GrainPcre, Ipcidr, Nodegroup, Compound].map(issued).into()
}

pub fn history() -> Vec<HistoryEntry> {
    let issued = HistoryPart::Issued(Box::new(issued_jobs().remove(0)), vec![member()]);
    let ended = HistoryPart::Outcomes(vec![(member().id, Outcome::Expired)]);
    let guest = HistoryPart::Guest(member().guest(origin()), Return::new(&"up".into(), 0));
    [issued, ended, guest].map(|part| HistoryEntry { jid: jid(), site: member().site, part }).into()
}

pub fn notes() -> Vec<(Anchor, Note)> {
    let taken = |(source, terms)| Note::Taken {
        parcel: Parcel::new(&job(Work::Single(call()))),
        terms,
        source,
        from: (source != Source::Own).then(origin),
        targets: vec![member()],
    };
    let taken = [Source::Own, Source::Parent, Source::Sibling].into_iter().zip(terms()).map(taken);
    let changes = [Passed::Never, Passed::Once(origin()), Passed::Beyond]
        .map(Change::Passed)
        .into_iter()
        .chain([Change::Wish(Wish::Stop), Change::Finished]);
    let changed = changes.map(|change| Note::Changed(change, vec![member().id]));
    let anchor = Anchor { boot: u64::MAX, moment: Moment(5), since_epoch: SPAN };
    taken.chain(changed).map(|note| (anchor, note)).collect()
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
        may_adopt: role == Role::Syndic,
        ca: 0,
    };
    let states = [Some(Accepted), Some(Pending), Some(Rejected), Some(Denied), None];
    states
        .into_iter()
        .zip([Role::Master, Role::Syndic, Role::Minion].into_iter().cycle())
        .map(record)
        .collect()
}

const FILE: FileInfo = FileInfo { content: ContentId([7; 32]), size: 1 << 33, mode: 0o644 };

pub fn queries() -> Vec<Query> {
    let (grains, overrides) = (call().kwargs, Map::new());
    let request = PillarRequest { grains, saltenv: None, pillarenv: Some("prod".into()), overrides };
    vec![
        Query::Overview,
        Query::Catalogue { saltenv: "base".into(), known: Some(FILE.content) },
        Query::Content { file: FILE, offset: 9 },
        Query::Pillar { member: Some(member()), request },
        Query::Bundle(vec![FILE]),
        Query::Upload {
            member: None,
            piece: files::Piece { path: "etc/motd".into(), offset: 9, bytes: BLOB },
        },
        Query::ClearCache,
        petition(mine::Petition::ChangeMine(mine::Change {
            clear: true,
            set: entries(),
            delete: Some("b".into()),
        })),
        petition(mine::Petition::ReadMine(mine::Wanted {
            only_open: false,
            target: everyone(),
            names: vec!["a".into()],
            is_by_name: false,
        })),
        petition(mine::Petition::Publish {
            target: everyone(),
            function: "a.b".into(),
            arg: vec![1.into()],
            timeout: SPAN,
        }),
        petition(mine::Petition::Run { function: "a.b".into(), arg: vec![1.into()] }),
        Query::Deposits(deposits()),
        Query::Mirror { site: member().site, known: Some(300) },
    ]
}

fn petition(petition: mine::Petition) -> Query {
    Query::Petition { member: Some(member()), petition }
}

fn everyone() -> TargetSpec {
    TargetSpec::new(TargetKind::Glob, "*")
}

fn entries() -> mine::Entries {
    [("a".into(), mine::Entry { data: BLOB, readers: Some(everyone()) })].into()
}

pub fn deposits() -> Vec<mine::Deposit> {
    vec![mine::Deposit { member: member(), unix_micros: 1 << 50, entries: entries() }]
}

pub fn mirrors() -> Vec<mine::Mirror> {
    vec![mine::Mirror {
        options: Map::new(),
        deposits: deposits().into_iter().map(|it| (it, BLOB)).collect(),
    }]
}

pub fn answers() -> Vec<files::Answer> {
    use files::Answer as To;
    let overview = Overview { environments: vec!["base".into()], options: call().kwargs, has_pillar: true };
    vec![
        To::Wait,
        To::Failed("no".into()),
        To::Overview(overview, None),
        To::Catalogue(Some(BLOB), Some(Duration::from_millis(1500))),
        To::Content,
        To::Stored("/var/cache/x".into()),
        To::Pillar(call().kwargs, None),
        To::Whole(BLOB),
        To::Done,
        To::Value(true.into()),
        To::Refused(vec![member().id]),
        To::Mirror(300, BLOB),
    ]
}

fn event(kind: event::Kind) -> event::Event {
    let (serial, tag) = (event::Serial { series: 1 << 60, number: 9 }, "app/deployed".into());
    event::Event {
        origin: event::Origin { id: member().id, address: Some([192, 0, 2, 7].into()), site: member().site },
        fired: event::Fired { serial, kind, unix_micros: 1 << 50, cause: Some(jid()), tag, data: BLOB },
    }
}

pub fn event_records() -> Vec<(event::Logged, event::Marks, event::ReactorMark)> {
    let span = event::Span { series: 1 << 60, first: 2, last: 9 };
    vec![(
        event::Logged { event: event(event::Kind::Minion), is_news: true, goes_on: false },
        event::Marks { heard: vec![span], passed_on: Vec::new() },
        event::ReactorMark { position: 300, under_way: vec!["app/deployed".into()] },
    )]
}

pub fn catalogues() -> Vec<Catalogue> {
    let links = [("b".into(), "a/x".into())].into();
    let names = Names { files: ["a/x".into()].into(), folders: ["a".into()].into(), links };
    vec![Catalogue { names, infos: [("a/x".into(), FILE)].into() }]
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

pub fn terms() -> [Terms; 3] {
    [
        (true, Wish::Start, Precedent::None),
        (false, Wish::Withdraw, Precedent::Yours),
        (true, Wish::Stop, Precedent::Others),
    ]
    .map(|(may_queue, wish, precedent)| Terms { deadline: Moment(77), may_queue, wish, precedent })
}

fn outcomes() -> [Outcome; 7] {
    use Outcome::*;
    [Returned(Return::new(&"up".into(), -1)), Running, Queued, Expired, Interrupted, Cancelled, Unknown]
}

pub fn jid() -> JobId {
    "20260102030405678009".parse().unwrap()
}

pub fn origin() -> NodeId {
    "top-1".parse().unwrap()
}

fn member() -> Member {
    Member {
        id: "web1".parse().unwrap(),
        key: Fingerprint([0xab; 32]),
        site: "global/eu".parse().unwrap(),
        kind: Kind::Native,
    }
}

fn mentions() -> Vec<Mention> {
    vec![Mention::Step(300), Mention::Named(member().into()), Mention::Step(-1)]
}
