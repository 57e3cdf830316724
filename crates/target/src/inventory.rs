use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};

use brine_proto::{NodeId, SitePath};
use brine_value::{Map, Value};

use crate::expression::Expression;
use crate::grain::{GrainTest, any};
use crate::pool::{Handle, Pool};
use crate::{Error, Target};

/// The minions that a relay can target, with their sites, grains and pillar.
///
/// Most values are equal across hosts, so each distinct value is kept once, and tested once per selection.
#[derive(Debug, Default)]
pub struct Inventory {
    minions: BTreeMap<NodeId, Minion>,
    sites: Pool<SitePath>,
    /// Whole lists of names: a fleet has only a few.
    names: Pool<Vec<Value>>,
    values: Pool<Value>,
}

#[derive(Debug)]
struct Minion {
    site: Handle,
    grains: Option<Facts>,
    /// Boxed, since a fleet has none until a target asks about it.
    pillar: Option<Box<Facts>>,
}

/// Grains, or pillar.
#[derive(Debug)]
struct Facts {
    names: Handle,
    /// In the order of the names.
    values: Box<[Handle]>,
}

impl Inventory {
    /// Adds a minion, or moves a known one to `site` and keeps its grains and pillar.
    pub fn insert(&mut self, id: NodeId, site: SitePath) {
        let site = self.sites.intern(site);
        match self.minions.entry(id) {
            Entry::Occupied(known) => self.sites.release(std::mem::replace(&mut known.into_mut().site, site)),
            Entry::Vacant(new) => {
                new.insert(Minion { site, grains: None, pillar: None });
            }
        }
    }

    pub fn remove(&mut self, id: &NodeId) {
        if let Some(minion) = self.minions.remove(id) {
            self.sites.release(minion.site);
            self.release(minion.grains);
            self.release(minion.pillar.map(|pillar| *pillar));
        }
    }

    /// Replaces a minion's grains. An unknown id is passed over: a late report must not bring a minion back.
    pub fn set_grains(&mut self, id: &NodeId, grains: Map) {
        let Some(minion) = self.minions.get_mut(id) else { return };
        let old = minion.grains.replace(Facts::intern(grains, &mut self.names, &mut self.values));
        self.release(old);
    }

    /// Replaces a minion's pillar, which is empty until then. An unknown id is passed over.
    pub fn set_pillar(&mut self, id: &NodeId, pillar: Map) {
        let Some(minion) = self.minions.get_mut(id) else { return };
        let old = minion.pillar.replace(Facts::intern(pillar, &mut self.names, &mut self.values).into());
        self.release(old.map(|pillar| *pillar));
    }

    /// `None` until the minion has reported its grains.
    pub fn grains(&self, id: &NodeId) -> Option<Map> {
        let minion = self.minions.get(id).filter(|minion| minion.grains.is_some())?;
        Some(
            self.entries(minion.grains.as_ref())
                .map(|(name, value)| (name.clone(), self.values[value].clone()))
                .collect(),
        )
    }

    pub fn grain(&self, id: &NodeId, name: &str) -> Option<&Value> {
        self.grain_of(self.minions.get(id)?, name)
    }

    /// The minions that match, in id order.
    pub fn select(&self, target: &Target) -> Result<Vec<NodeId>, Error> {
        let candidates: Box<dyn Iterator<Item = _>> = match target.0.candidates() {
            Some(ids) => Box::new(ids.iter().filter_map(|id| self.minions.get_key_value(id.as_str()))),
            None => Box::new(self.minions.iter()),
        };
        let mut selection = Selection { inventory: self, verdicts: HashMap::new() };
        let mut matched = Vec::new();
        for (id, minion) in candidates {
            if selection.matches(&target.0, id.as_str(), minion)? {
                matched.push(id.clone());
            }
        }
        Ok(matched)
    }

    fn entries<'a>(&'a self, facts: Option<&'a Facts>) -> impl Iterator<Item = (&'a Value, Handle)> {
        facts.into_iter().flat_map(|facts| self.names[facts.names].iter().zip(facts.values.iter().copied()))
    }

    fn grain_of(&self, minion: &Minion, wanted: &str) -> Option<&Value> {
        let (_, value) =
            self.entries(minion.grains.as_ref()).find(|(name, _)| name.as_str() == Some(wanted))?;
        Some(&self.values[value])
    }

    fn release(&mut self, facts: Option<Facts>) {
        if let Some(Facts { names, values }) = facts {
            self.names.release(names);
            values.iter().for_each(|&value| self.values.release(value));
        }
    }
}

impl Facts {
    fn intern(facts: Map, names: &mut Pool<Vec<Value>>, values: &mut Pool<Value>) -> Self {
        let (keys, handles): (Vec<_>, Vec<_>) =
            facts.into_iter().map(|(name, value)| (name, values.intern(value))).unzip();
        Self { names: names.intern(keys), values: handles.into() }
    }
}

/// One run of a target over the inventory.
struct Selection<'a> {
    inventory: &'a Inventory,
    /// What each grain test, known by its address, said of a name and a value that several minions share.
    verdicts: HashMap<(*const GrainTest, &'a Value, Handle), bool>,
}

impl<'a> Selection<'a> {
    fn matches(&mut self, expression: &Expression, id: &str, minion: &'a Minion) -> Result<bool, Error> {
        let inventory = self.inventory;
        Ok(match expression {
            Expression::Ids(ids) => ids.contains(id),
            Expression::Glob(glob) => glob.matches(id),
            Expression::Regex(regex) => regex.matches(id)?,
            Expression::Grain(test) => self.passes(test, minion.grains.as_ref())?,
            Expression::Pillar(test) => self.passes(test, minion.pillar.as_deref())?,
            Expression::Network(network) => {
                inventory.grain_of(minion, network.grain_name()).is_some_and(|own| network.contains_any(own))
            }
            Expression::Site(wanted) => inventory.sites[minion.site].names().any(|name| name == wanted),
            Expression::Not(inner) => !self.matches(inner, id, minion)?,
            Expression::All(parts) => !any(parts, |part| Ok(!self.matches(part, id, minion)?))?,
            Expression::Any(parts) => any(parts, |part| self.matches(part, id, minion))?,
        })
    }

    fn passes(&mut self, test: &GrainTest, facts: Option<&'a Facts>) -> Result<bool, Error> {
        let concerned = self.inventory.entries(facts).filter(|(name, _)| test.concerns(name));
        any(concerned, |(name, value)| self.verdict(test, name, value))
    }

    fn verdict(&mut self, test: &GrainTest, name: &'a Value, value: Handle) -> Result<bool, Error> {
        let values = &self.inventory.values;
        if !values.is_shared(value) {
            return test.matches(name, &values[value]);
        }
        let key = (std::ptr::from_ref(test), name, value);
        if let Some(&known) = self.verdicts.get(&key) {
            return Ok(known);
        }
        let verdict = test.matches(name, &values[value])?;
        self.verdicts.insert(key, verdict);
        Ok(verdict)
    }
}

#[cfg(test)]
mod tests {
    use brine_proto::{TargetKind, TargetSpec};
    use brine_value::map;

    use super::*;
    use crate::Nodegroups;

    fn id(text: &str) -> NodeId {
        text.parse().unwrap()
    }

    fn site(path: &str) -> SitePath {
        path.parse().unwrap()
    }

    #[test]
    fn a_move_keeps_grains_and_a_removal_forgets_them() {
        let mut inventory = Inventory::default();
        inventory.insert(id("a"), site("global"));
        assert_eq!(inventory.grains(&id("a")), None);
        inventory.set_grains(&id("a"), map! { "os" => "Debian" });
        inventory.insert(id("a"), site("global/eu"));
        assert_eq!(inventory.grain(&id("a"), "os"), Some(&"Debian".into()));
        assert_eq!(inventory.grain(&id("a"), "kernel"), None);

        inventory.remove(&id("a"));
        inventory.set_grains(&id("a"), map! { "os" => "Debian" });
        assert_eq!(inventory.grains(&id("a")), None);
    }

    #[test]
    fn holds_exactly_the_values_in_use_through_any_changes() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut inventory = Inventory::default();
        let mut model = BTreeMap::new();
        for _ in 0..3000 {
            let minion = id(&format!("m{}", random.u8(..12)));
            if random.u8(..4) == 0 {
                inventory.remove(&minion);
                model.remove(&minion);
            } else {
                let grains: Map = (0..random.u32(..4)).map(|n| (format!("g{n}"), random.u32(..20))).collect();
                inventory.insert(minion.clone(), site(&format!("s{}", random.u8(..3))));
                inventory.set_grains(&minion, grains.clone());
                inventory.set_pillar(&minion, grains.clone());
                model.insert(minion, grains);
            }
            let distinct: std::collections::HashSet<_> =
                model.values().flat_map(|own| own.values()).collect();
            assert_eq!(inventory.values.len(), distinct.len());
            assert!(model.iter().all(|(minion, grains)| inventory.grains(minion).as_ref() == Some(grains)));
        }
        model.keys().for_each(|minion| inventory.remove(minion));
        assert_eq!([inventory.sites.len(), inventory.names.len(), inventory.values.len()], [0; 3]);
    }

    #[test]
    fn pillar_and_grains_are_told_apart() {
        let mut inventory = Inventory::default();
        let (web, db) =
            (map! { "app" => map! { "role" => "web" } }, map! { "app" => map! { "role" => "db" } });
        for (minion, grains, pillar) in [("a", &web, &db), ("b", &db, &web)] {
            inventory.insert(id(minion), site("global"));
            inventory.set_grains(&id(minion), grains.clone());
            inventory.set_pillar(&id(minion), pillar.clone());
        }
        let cases = [
            (TargetKind::Pillar, "app:role:w*", true),
            (TargetKind::PillarPcre, "app:role:(web|mail)", true),
            (TargetKind::Compound, "I@app:role:web and G@app:role:db", true),
            (TargetKind::Compound, "not ( J/@app/role/d. )", true),
            (TargetKind::Compound, "G@app:role:db", false),
        ];
        for (kind, text, uses_pillar) in cases {
            let target = Target::parse(&TargetSpec::new(kind, text), &Nodegroups::default()).unwrap();
            assert_eq!(inventory.select(&target).unwrap(), [id("b")], "{text}");
            assert_eq!(target.uses_pillar(), uses_pillar, "{text}");
        }
    }

    #[test]
    fn a_shared_value_is_judged_apart_for_each_name_and_test() {
        let mut inventory = Inventory::default();
        for (minion, grains) in [("a", map! { "x" => 1, "y" => 2 }), ("b", map! { "x" => 2, "y" => 1 })] {
            inventory.insert(id(minion), site("global"));
            inventory.set_grains(&id(minion), grains);
        }
        for text in ["G@*:y:1", "G@x:* and not G@x:1"] {
            let spec = TargetSpec::new(TargetKind::Compound, text);
            let target = Target::parse(&spec, &Nodegroups::default()).unwrap();
            assert_eq!(inventory.select(&target).unwrap(), [id("b")], "{text}");
        }
    }
}
