//! Where one job stands on each of its minions, with equal returns folded together.
//!
//! A tally keeps no return, only a digest and the place in the job cache. It takes each record in once.

use std::collections::{BTreeMap, HashMap};

use brine_output::Ending;
use brine_proto::wire::{Kind, Member};
use brine_proto::{NodeId, Outcome, Return, SitePath, codec};
use brine_value::Map;

use super::returns;

/// The first folds of every tally. `unread` is for minions whose records the tally has yet to come to.
const ABSENCES: [&str; 7] = ["unknown", "unread", "running", "queued", "expired", "interrupted", "cancelled"];
const UNKNOWN: usize = 0;
const UNREAD: usize = 1;

/// The outcomes as the console tells them apart, the most urgent first.
pub const STANDINGS: [&str; 9] =
    ["failed", "interrupted", "expired", "unknown", "queued", "running", "unread", "cancelled", "succeeded"];

pub struct Tally {
    pub rows: BTreeMap<NodeId, Row>,
    pub sites: Vec<SitePath>,
    /// A fold keeps its index, by which the browser names it.
    pub folds: Vec<Fold>,
    fold_by_digest: HashMap<(i32, [u8; 32]), usize>,
    /// Each with its index into `sites`.
    stock_syndics: Vec<(Member, usize)>,
    /// Otherwise returns are told apart by their codes alone, and never decoded.
    compares_returns: bool,
}

pub struct Row {
    pub site: usize,
    pub fold: usize,
    /// Of its outcome, once that is final.
    pub place: Option<Place>,
}

pub struct Fold {
    pub ending: Ending,
    /// Its index into [`STANDINGS`].
    pub standing: usize,
    pub gist: String,
}

/// A record in the job cache.
#[derive(Clone, Copy)]
pub struct Place {
    pub source: usize,
    pub number: u64,
}

pub enum Record {
    Outcomes(Vec<(NodeId, Outcome)>),
    Guest(Member, Return),
}

/// How many minions have each of the [`STANDINGS`].
#[derive(Clone, Copy, Default)]
pub struct Counts(pub [usize; STANDINGS.len()]);

impl Tally {
    pub fn new(targets: Vec<Member>, compares_returns: bool) -> Self {
        let (mut sites, mut indexes, mut stock_syndics) = (Vec::new(), HashMap::new(), Vec::new());
        let row = |member: Member| {
            let site = *indexes.entry(member.site.clone()).or_insert_with(|| {
                sites.push(member.site.clone());
                sites.len() - 1
            });
            let row = Row { site, fold: UNREAD, place: None };
            if member.kind != Kind::StockSyndic {
                return (member.id, row);
            }
            (apart(&stock_syndics.push_mut((member, site)).0.id), row)
        };
        let rows = targets.into_iter().map(row).collect();
        let folds = ABSENCES.map(|name| Fold::new(Ending::Absent(name), String::new())).into();
        Self { rows, sites, folds, fold_by_digest: HashMap::new(), stock_syndics, compares_returns }
    }

    pub fn absorb(&mut self, place: Place, record: Record) {
        match record {
            Record::Outcomes(outcomes) => {
                outcomes.into_iter().for_each(|(id, outcome)| self.absorb_outcome(place, &id, &outcome));
            }
            Record::Guest(guest, result) => {
                let syndic = self.stock_syndics.iter().find(|(syndic, _)| syndic.speaks_for(&guest));
                if let Some(&(_, site)) = syndic
                    && self.rows.get(&guest.id).is_none_or(|row| row.place.is_none() && row.site == site)
                {
                    let fold = self.fold_of(&Outcome::Returned(result));
                    self.rows.insert(guest.id, Row { site, fold, place: Some(place) });
                }
            }
        }
    }

    /// Gives each minion without a final outcome the one that the hub has for it.
    pub fn set_open(&mut self, open: Vec<(NodeId, Outcome)>, is_all_read: bool) {
        let otherwise = if is_all_read { UNKNOWN } else { UNREAD };
        self.rows.values_mut().filter(|row| row.place.is_none()).for_each(|row| row.fold = otherwise);
        for (id, outcome) in open {
            let (id, fold) =
                (self.stock_syndic(&id).map_or(id.clone(), |_| apart(&id)), self.fold_of(&outcome));
            self.rows
                .get_mut(&id)
                .into_iter()
                .filter(|row| row.place.is_none())
                .for_each(|row| row.fold = fold);
        }
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        self.rows.values().for_each(|row| counts.0[self.folds[row.fold].standing] += 1);
        counts
    }

    /// Whether no outcome can change any more.
    pub fn is_settled(&self) -> bool {
        self.rows.values().all(|row| row.place.is_some())
    }

    fn absorb_outcome(&mut self, place: Place, id: &NodeId, outcome: &Outcome) {
        let id = match (self.stock_syndic(id), outcome) {
            // It gives way to the minions that it lists.
            (Some(site), Outcome::Returned(list)) => {
                self.rows.remove(&apart(id));
                for guest in codec::unpack::<Vec<NodeId>>(&list.data).unwrap_or_default() {
                    self.rows.entry(guest).or_insert(Row { site, fold: UNKNOWN, place: None });
                }
                return;
            }
            (Some(_), _) => &apart(id),
            (None, _) => id,
        };
        if let Some(site) = self.rows.get(id).map(|row| row.site) {
            let fold = self.fold_of(outcome);
            self.rows.insert(id.clone(), Row { site, fold, place: Some(place) });
        }
    }

    /// Its site, if the id is that of one.
    fn stock_syndic(&self, id: &NodeId) -> Option<usize> {
        self.stock_syndics.iter().find(|(syndic, _)| syndic.id == *id).map(|(_, site)| *site)
    }

    fn fold_of(&mut self, outcome: &Outcome) -> usize {
        let Outcome::Returned(result) = outcome else {
            return ABSENCES.iter().position(|name| *name == outcome.name()).unwrap_or(UNKNOWN);
        };
        let digest = if self.compares_returns { returns::digest(result.value()) } else { [0; 32] };
        *self.fold_by_digest.entry((result.retcode, digest)).or_insert_with(|| {
            let gist = if self.compares_returns { returns::gist(&result.value()) } else { String::new() };
            self.folds.push(Fold::new(Ending::Returned { retcode: result.retcode }, gist));
            self.folds.len() - 1
        })
    }
}

/// The name of a stock syndic's row. The minion on its host has its id.
fn apart(id: &NodeId) -> NodeId {
    format!("{id} (syndic)").parse().unwrap_or_else(|_| id.clone())
}

impl Fold {
    fn new(ending: Ending, gist: String) -> Self {
        let name = match ending {
            Ending::Returned { retcode: 0 } => "succeeded",
            Ending::Returned { .. } => "failed",
            Ending::Absent(name) => name,
        };
        Self { ending, standing: STANDINGS.iter().position(|known| *known == name).unwrap_or_default(), gist }
    }

    pub fn retcode(&self) -> Option<i32> {
        if let Ending::Returned { retcode } = self.ending { Some(retcode) } else { None }
    }
}

impl Record {
    pub fn return_of(self, id: &NodeId) -> Option<Return> {
        match self {
            Self::Outcomes(outcomes) => match outcomes.into_iter().rfind(|(of, _)| of == id)? {
                (_, Outcome::Returned(result)) => Some(result),
                _ => None,
            },
            Self::Guest(guest, result) => (guest.id == *id).then_some(result),
        }
    }

    /// About what it takes in memory.
    pub fn bytes(&self) -> usize {
        let bytes = |(id, outcome): &(NodeId, Outcome)| {
            let data = if let Outcome::Returned(result) = outcome { result.data.len() } else { 0 };
            size_of::<(NodeId, Outcome)>() + id.as_str().len() + data
        };
        match self {
            Self::Outcomes(outcomes) => outcomes.iter().map(bytes).sum(),
            Self::Guest(_, result) => size_of::<Member>() + result.data.len(),
        }
    }
}

impl Counts {
    /// Leaves out the standings that no minion has.
    pub fn to_map(self) -> Map {
        STANDINGS.into_iter().zip(self.0).filter(|(_, count)| *count > 0).collect()
    }
}
