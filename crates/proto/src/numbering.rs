//! Numbers in place of members, on one link between relays, so that a job costs it about a byte for each minion.
//!
//! The child gives a member its number when it announces it. The parent may use that number from then on, and the
//! child once the parent has: only then does it know that the announcement has arrived and was believed. A number
//! never changes its meaning while the link lives, so a rebuilt host inherits no job that is on its way.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::codec::Malformed;
use crate::wire::{Batch, Down, Member, Parcel, Report, Terms, Up};
use crate::{JobId, NodeId, Outcome};

/// Further members of a link travel by name.
const MAX_NUMBERS: usize = 1 << 21;
/// A larger batch travels by name, since few bytes of numbers stand for many of members.
const MAX_NUMBERED_REPORTS: usize = 1 << 16;

/// An item of a list of members.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Mention {
    /// Its number, less the last number before it in the list, or zero. Runs then compress to nearly nothing.
    #[serde(rename = "1")]
    Step(i32),
    #[serde(rename = "2")]
    Named(Box<Member>),
}

/// A [`Batch`] in two columns, which compress better than its rows.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub struct NumberedBatch {
    pub serial: u64,
    pub origin: NodeId,
    pub only_via: Option<NodeId>,
    pub members: Vec<Mention>,
    /// The rest of each member's [`Report`].
    pub news: Vec<(JobId, Outcome, bool)>,
}

/// The child's end of a link.
#[derive(Default)]
pub struct Announcer(Table);

/// The parent's end.
#[derive(Default)]
pub struct Audience(Table);

#[derive(Default)]
struct Table {
    /// Each with whether both ends are known to have it.
    members: HashMap<u32, (Member, bool)>,
    latest: HashMap<NodeId, u32>,
}

impl Announcer {
    /// The number to announce the member with.
    pub fn number(&mut self, member: &Member) -> Option<u32> {
        let known = self.0.find(member).map(|(number, _)| number);
        known.or_else(|| self.0.insert(self.0.members.len() as u32, member, false))
    }

    /// The targets of [`Down::NumberedDispatch`].
    pub fn targets(&mut self, mentions: Vec<Mention>) -> Result<Vec<Member>, Malformed> {
        self.0.resolve(mentions)
    }

    pub fn batch(&self, batch: Batch) -> Up {
        if batch.reports.len() > MAX_NUMBERED_REPORTS {
            return Up::Batch(batch);
        }
        let Batch { serial, origin, reports, only_via } = batch;
        let (members, news): (Vec<_>, _) = reports
            .into_iter()
            .map(|it| (self.0.shared_number(it.member), (it.jid, it.outcome, it.from_minion)))
            .unzip();
        Up::NumberedBatch(NumberedBatch { serial, origin, only_via, members: mentions(members), news })
    }
}

impl Audience {
    /// The caller has checked that the child may speak for the member.
    pub fn learn(&mut self, number: u32, member: &Member) {
        if self.0.find(member).is_none() {
            self.0.insert(number, member, true);
        }
    }

    pub fn dispatch(&self, parcel: Parcel, terms: Terms, targets: Vec<Member>) -> Down {
        let mut targets: Vec<_> = targets.into_iter().map(|member| self.0.shared_number(member)).collect();
        targets.sort_by_key(|target| target.as_ref().ok().copied());
        Down::NumberedDispatch { parcel, terms, targets: mentions(targets) }
    }

    pub fn batch(&mut self, batch: NumberedBatch) -> Result<Batch, Malformed> {
        let NumberedBatch { serial, origin, only_via, members, news } = batch;
        if members.len() != news.len() || members.len() > MAX_NUMBERED_REPORTS {
            return Err(Malformed(format!(
                "a batch has {} members for {} reports",
                members.len(),
                news.len()
            )));
        }
        let report = |(member, (jid, outcome, from_minion))| Report { jid, member, outcome, from_minion };
        let reports = self.0.resolve(members)?.into_iter().zip(news).map(report).collect();
        Ok(Batch { serial, origin, reports, only_via })
    }
}

impl Table {
    fn insert(&mut self, number: u32, member: &Member, is_shared: bool) -> Option<u32> {
        let is_free = (number as usize) < MAX_NUMBERS && !self.members.contains_key(&number);
        is_free.then(|| {
            self.members.insert(number, (member.clone(), is_shared));
            self.latest.insert(member.id.clone(), number);
            number
        })
    }

    fn find(&self, member: &Member) -> Option<(u32, bool)> {
        let number = *self.latest.get(&member.id)?;
        let (known, is_shared) = self.members.get(&number)?;
        (known == member).then_some((number, *is_shared))
    }

    fn shared_number(&self, member: Member) -> Result<u32, Box<Member>> {
        match self.find(&member) {
            Some((number, true)) => Ok(number),
            _ => Err(member.into()),
        }
    }

    fn resolve(&mut self, mentions: Vec<Mention>) -> Result<Vec<Member>, Malformed> {
        let (mut number, mut members) = (0_u32, Vec::with_capacity(mentions.len()));
        for mention in mentions {
            members.push(match mention {
                Mention::Named(member) => *member,
                Mention::Step(step) => {
                    number = number.wrapping_add_signed(step);
                    let unknown = || Malformed(format!("no minion on this link has the number {number}"));
                    let (member, is_shared) = self.members.get_mut(&number).ok_or_else(unknown)?;
                    *is_shared = true;
                    member.clone()
                }
            });
        }
        Ok(members)
    }
}

fn mentions(members: Vec<Result<u32, Box<Member>>>) -> Vec<Mention> {
    let mut last = 0;
    let mut step_to = |number: u32| number.wrapping_sub(std::mem::replace(&mut last, number)).cast_signed();
    members.into_iter().map(|it| it.map_or_else(Mention::Named, |it| Mention::Step(step_to(it)))).collect()
}
