//! Members by number: both ends of a link must always mean the same one.

use std::collections::VecDeque;

use brine_proto::numbering::{Announcer, Audience, Mention, NumberedBatch};
use brine_proto::wire::{Batch, Down, Kind, Member, Parcel, Report, Up};
use brine_proto::{Fingerprint, Outcome, Return, Work, frame};

use crate::samples;

fn member(host: usize, key: u8) -> Member {
    let id = format!("web-prod-{host:05}.dc1.example.com").parse().unwrap();
    Member { id, key: Fingerprint([key; 32]), site: "top/dc1".parse().unwrap(), kind: Kind::Native }
}

fn dispatch(parent: &Audience, targets: Vec<Member>) -> Down {
    parent.dispatch(Parcel::new(&samples::job(Work::Single(samples::call()))), samples::terms()[0], targets)
}

fn batch(members: Vec<Member>) -> Batch {
    let (jid, outcome) = (samples::jid(), Outcome::Returned(Return::new(&true.into(), 0)));
    let report = |member| Report { jid, member, outcome: outcome.clone(), from_minion: true };
    Batch {
        serial: 1,
        origin: samples::origin(),
        reports: members.into_iter().map(report).collect(),
        only_via: None,
    }
}

fn targets_of(child: &mut Announcer, dispatch: Down) -> Vec<Member> {
    let Down::NumberedDispatch { targets, .. } = dispatch else { panic!("{dispatch:?}") };
    child.targets(targets).unwrap()
}

fn batch_of(parent: &mut Audience, sent: Up) -> Batch {
    match sent {
        Up::NumberedBatch(batch) => parent.batch(batch).unwrap(),
        Up::Batch(batch) => batch,
        other => panic!("{other:?}"),
    }
}

/// Announcements, jobs and reports each have a stream, and overtake each other. Hosts are rebuilt meanwhile, and
/// the parent does not believe every announcement.
#[test]
fn both_ends_agree_whatever_overtakes_what() {
    let mut numbered_reports = 0;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut child, mut parent) = (Announcer::default(), Audience::default());
        let (mut announcements, mut jobs, mut reports) = (VecDeque::new(), VecDeque::new(), VecDeque::new());
        for _ in 0..600 {
            let count = random.usize(1..6);
            let mut some: Vec<_> = (0..count).map(|_| member(random.usize(..6), random.u8(..2))).collect();
            match random.u8(..6) {
                0 => announcements.push_back((child.number(&some[0]).unwrap(), some.remove(0))),
                1 => {
                    let believed = announcements.pop_front().filter(|_| random.u8(..4) > 0);
                    believed.inspect(|(number, member)| parent.learn(*number, member));
                }
                2 => {
                    let sent = dispatch(&parent, some.clone());
                    some.sort();
                    jobs.push_back((sent, some));
                }
                3 => {
                    let Some((sent, meant)) = jobs.pop_front() else { continue };
                    let mut understood = targets_of(&mut child, sent);
                    understood.sort();
                    assert_eq!(understood, meant, "seed {seed}");
                }
                4 => reports.push_back((child.batch(batch(some.clone())), batch(some))),
                _ => {
                    let Some((sent, meant)) = reports.pop_front() else { continue };
                    if let Up::NumberedBatch(NumberedBatch { members, .. }) = &sent {
                        numbered_reports +=
                            members.iter().filter(|it| matches!(it, Mention::Step(_))).count();
                    }
                    assert_eq!(batch_of(&mut parent, sent), meant, "seed {seed}");
                }
            }
        }
    }
    assert!(numbered_reports > 1000, "{numbered_reports}");
}

#[test]
fn a_site_that_answers_in_any_order_costs_a_few_bytes_for_each_minion() {
    let (mut child, mut parent) = (Announcer::default(), Audience::default());
    let mut site: Vec<_> = (0..5000).map(|host| member(host, host as u8)).collect();
    site.iter().for_each(|member| parent.learn(child.number(member).unwrap(), member));
    fastrand::Rng::with_seed(1).shuffle(&mut site);
    let down = dispatch(&parent, site.clone());
    assert!(frame::encode(&down, 0).len() < 250);
    targets_of(&mut child, down);
    assert!(frame::encode(&child.batch(batch(site)), 0).len() < 5 * 5000);
}

#[test]
fn a_batch_too_large_for_numbers_travels_by_name() {
    let (child, mut parent) = (Announcer::default(), Audience::default());
    let large = batch(vec![member(1, 1); 70_000]);
    assert!(batch_of(&mut parent, child.batch(large.clone())) == large);
}

#[test]
fn unknown_numbers_and_uneven_columns_are_refused() {
    let mut parent = Audience::default();
    parent.learn(0, &member(0, 0));
    // A number keeps its first meaning.
    parent.learn(0, &member(1, 0));
    let mut receive = |steps: Vec<i32>, reports| {
        let news = vec![(samples::jid(), Outcome::Running, true); reports];
        let members = steps.into_iter().map(Mention::Step).collect();
        let batch = NumberedBatch { serial: 1, origin: samples::origin(), only_via: None, members, news };
        parent.batch(batch).map(|it| it.reports[0].member.clone()).map_err(|error| error.to_string())
    };
    assert_eq!(receive(vec![0], 1), Ok(member(0, 0)));
    for steps in [vec![0, 1], vec![0, -1], vec![i32::MIN, i32::MAX]] {
        assert!(receive(steps, 2).unwrap_err().contains("no minion on this link has the number"));
    }
    assert!(receive(vec![0, 0], 1).unwrap_err().contains("2 members for 1 reports"));
    assert!(receive(vec![0; 70_000], 70_000).is_err());
    assert!(Announcer::default().targets(vec![Mention::Step(0)]).is_err());
}
