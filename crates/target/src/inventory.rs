#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use brine_proto::{NodeId, SitePath, codec};
use brine_value::{Map, msgpack};

use crate::expression::Expression;
use crate::facts::Facts;
use crate::pool::{Handle, Keyed, Pool};
use crate::{Error, PackedMap, Target, packed};

/// Sorting the matches beats a walk through all ids while they are fewer than one in this many.
const SORTED_SHARE: usize = 128;

/// The minions that a relay can target, with their sites, grains and pillar.
#[derive(Debug, Default)]
pub struct Inventory {
    rows: BTreeMap<NodeId, Row>,
    /// By row.
    minions: Vec<Option<Minion>>,
    vacant: Vec<Row>,
    sites: Pool<SitePath>,
    grains: Facts,
    pillar: Facts,
}

/// A minion's number. What is known of minions lies in this order, so a scan by row reads memory in order.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Row(u32);

#[derive(Debug)]
struct Minion {
    id: NodeId,
    site: Handle,
}

impl Inventory {
    /// Adds a minion, or moves a known one to `site` and keeps its grains and pillar.
    ///
    /// Returns the one copy of the site's path that all its minions can share.
    pub fn insert(&mut self, id: NodeId, site: SitePath) -> &SitePath {
        let site = self.sites.intern(site.key(), || site.clone());
        let (id, row) = match self.rows.entry(id) {
            Entry::Occupied(known) => (known.key().clone(), *known.get()),
            Entry::Vacant(new) => {
                let row = self.vacant.pop().unwrap_or_else(|| {
                    self.minions.push(None);
                    Row(u32::try_from(self.minions.len() - 1).expect("memory runs out before 2^32 minions"))
                });
                (new.key().clone(), *new.insert(row))
            }
        };
        if let Some(old) = self.minions[row.index()].replace(Minion { id, site }) {
            self.sites.release(old.site);
        }
        &self.sites[site]
    }

    pub fn remove(&mut self, id: &NodeId) {
        let Some(row) = self.rows.remove(id) else { return };
        self.sites.release(self.minion(row).site);
        self.minions[row.index()] = None;
        self.grains.clear(row);
        self.pillar.clear(row);
        self.vacant.push(row);
    }

    /// Replaces a minion's grains. An unknown id is passed over: a late report must not bring a minion back.
    pub fn set_grains(&mut self, id: &NodeId, grains: Map) {
        if let Some(&row) = self.rows.get(id) {
            set_unpacked(&mut self.grains, row, &grains);
        }
    }

    /// As [`Self::set_grains`], and much cheaper. Returns whether the bytes differ from those that it had.
    pub fn set_packed_grains(&mut self, id: &NodeId, grains: &PackedMap) -> bool {
        self.rows.get(id).is_some_and(|&row| self.grains.set(row, &grains.0))
    }

    /// Replaces a minion's pillar, which is empty until then. An unknown id is passed over.
    pub fn set_pillar(&mut self, id: &NodeId, pillar: Map) {
        if let Some(&row) = self.rows.get(id) {
            set_unpacked(&mut self.pillar, row, &pillar);
        }
    }

    /// `None` until the minion has reported its grains.
    pub fn grains(&self, id: &NodeId) -> Option<Map> {
        codec::unpack(&self.packed_grains(id)?).ok()
    }

    /// Each name and value as it came, so that the whole is never larger than it was.
    pub fn packed_grains(&self, id: &NodeId) -> Option<Vec<u8>> {
        Some(packed::join(&self.grains.entries(*self.rows.get(id)?)?.collect::<Vec<_>>()))
    }

    pub fn has_grain(&self, id: &NodeId, name: &str) -> bool {
        self.rows.get(id).is_some_and(|&row| self.grains.has(row, name))
    }

    /// The sites that have minions, in no order.
    pub fn sites(&self) -> impl Iterator<Item = &SitePath> {
        self.sites.items()
    }

    /// The minions that match, in id order.
    pub fn select(&self, target: &Target) -> Result<Vec<&NodeId>, Error> {
        let mut candidates = Vec::new();
        match target.0.candidates() {
            Some(ids) => {
                candidates.extend(ids.iter().filter_map(|id| self.rows.get(id.as_str())));
                candidates.sort_unstable();
            }
            None => candidates
                .extend((0..).map(Row).zip(&self.minions).filter(|it| it.1.is_some()).map(|it| it.0)),
        }
        let matched = self.filter(&candidates, &target.0)?;
        if matched.len() < self.rows.len() / SORTED_SHARE {
            let mut ids: Vec<_> = matched.into_iter().map(|row| &self.minion(row).id).collect();
            ids.sort_unstable();
            return Ok(ids);
        }
        let mut is_matched = vec![false; self.minions.len()];
        matched.into_iter().for_each(|row| is_matched[row.index()] = true);
        Ok(self.rows.iter().filter(|(_, row)| is_matched[row.index()]).map(|(id, _)| id).collect())
    }

    /// Rows come and go in order. As with `&&` and `||`, no part is tried on a minion that is already decided.
    fn filter(&self, rows: &[Row], expression: &Expression) -> Result<Vec<Row>, Error> {
        let id = |row: Row| self.minion(row).id.as_str();
        match expression {
            Expression::Ids(ids) if ids.len() < rows.len() => {
                let named = ids.iter().filter_map(|id| self.rows.get(id.as_str()).copied());
                let mut named: Vec<_> = named.filter(|row| rows.binary_search(row).is_ok()).collect();
                named.sort_unstable();
                Ok(named)
            }
            Expression::Ids(ids) => keep(rows, |row| Ok(ids.contains(id(row)))),
            Expression::Glob(glob) if glob.matches_everything() => Ok(rows.to_vec()),
            Expression::Glob(glob) => keep(rows, |row| Ok(glob.matches(id(row)))),
            Expression::Regex(regex) => keep(rows, |row| regex.matches(id(row))),
            Expression::Grain(test) => self.grains.filter(rows, &**test),
            Expression::Pillar(test) => self.pillar.filter(rows, &**test),
            Expression::Network(network) => self.grains.filter(rows, network),
            Expression::Site(wanted) => {
                let mut verdicts = self.sites.notes();
                keep(rows, |row| {
                    let site = self.minion(row).site;
                    let is_within = || self.sites[site].names().any(|name| name == wanted);
                    Ok(*verdicts[site.index()].get_or_insert_with(is_within))
                })
            }
            Expression::Not(inner) => Ok(without(rows, &self.filter(rows, inner)?)),
            Expression::All(parts) => {
                parts.iter().try_fold(rows.to_vec(), |left, part| self.filter(&left, part))
            }
            Expression::Any(parts) => {
                let unmatched = parts
                    .iter()
                    .try_fold(rows.to_vec(), |left, part| Ok(without(&left, &self.filter(&left, part)?)))?;
                Ok(without(rows, &unmatched))
            }
        }
    }

    fn minion(&self, row: Row) -> &Minion {
        self.minions[row.index()].as_ref().expect("a row is not used after its minion's removal")
    }
}

fn set_unpacked(facts: &mut Facts, row: Row, map: &Map) {
    let packed: Vec<_> =
        map.iter().map(|(name, value)| (msgpack::pack(name), msgpack::pack(value))).collect();
    facts.set(row, &packed.iter().map(|(name, value)| (&name[..], &value[..])).collect::<Vec<_>>());
}

fn keep(rows: &[Row], mut test: impl FnMut(Row) -> Result<bool, Error>) -> Result<Vec<Row>, Error> {
    rows.iter().filter_map(|&row| test(row).map(|passes| passes.then_some(row)).transpose()).collect()
}

/// `some` are among `rows`, in the same order.
fn without(rows: &[Row], some: &[Row]) -> Vec<Row> {
    let mut some = some.iter().peekable();
    rows.iter().filter(|row| some.next_if_eq(row).is_none()).copied().collect()
}

impl Row {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Keyed for SitePath {
    fn key(&self) -> &[u8] {
        self.as_str().as_bytes()
    }
}
