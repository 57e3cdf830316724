use brine_proto::{TargetKind, TargetSpec};
use brine_value::{Value, map};
use fastrand::Rng;

use super::*;
use crate::Nodegroups;
use crate::facts::Test;
use crate::grain::GrainTest;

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
    assert!(inventory.sites().eq([&site("global/eu")]));
    assert_eq!(inventory.grains(&id("a")), Some(map! { "os" => "Debian" }));
    assert!(inventory.has_grain(&id("a"), "os") && !inventory.has_grain(&id("a"), "kernel"));

    inventory.remove(&id("a"));
    inventory.set_grains(&id("a"), map! { "os" => "Debian" });
    assert_eq!(inventory.grains(&id("a")), None);
}

#[test]
fn holds_exactly_the_values_in_use_through_any_changes() {
    let mut random = Rng::with_seed(1);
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
        let distinct: std::collections::HashSet<_> = model.values().flat_map(|own| own.values()).collect();
        assert_eq!(inventory.grains.counts()[1], distinct.len());
        assert!(model.iter().all(|(minion, grains)| inventory.grains(minion).as_ref() == Some(grains)));
    }
    model.keys().for_each(|minion| inventory.remove(minion));
    assert_eq!(
        (inventory.sites().count(), inventory.grains.counts(), inventory.pillar.counts()),
        (0, [0; 2], [0; 2])
    );
}

#[test]
fn pillar_and_grains_are_told_apart() {
    let mut inventory = Inventory::default();
    let (web, db) = (map! { "app" => map! { "role" => "web" } }, map! { "app" => map! { "role" => "db" } });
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
        assert_eq!(inventory.select(&target).unwrap(), [&id("b")], "{text}");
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
        assert_eq!(inventory.select(&target).unwrap(), [&id("b")], "{text}");
    }
}

#[test]
fn packed_grains_are_news_once_and_come_back_as_they_came() {
    let mut inventory = Inventory::default();
    inventory.insert(id("a"), site("global"));
    // A short float, which our own packing would widen, and a name that comes twice.
    let packed = b"\x83\xa1f\xca\x3f\x00\x00\x00\xa1x\x01\xa1x\x02";
    let grains = PackedMap::new(packed).unwrap();
    assert_eq!([(); 2].map(|()| inventory.set_packed_grains(&id("a"), &grains)), [true, false]);
    assert!(!inventory.set_packed_grains(&id("unknown"), &grains));
    assert_eq!(inventory.packed_grains(&id("a")).unwrap(), packed);
    for (text, count) in [("f:0.5", 1), ("x:1", 0), ("x:2", 1)] {
        let target = Target::parse(&TargetSpec::new(TargetKind::Grain, text), &Nodegroups::default());
        assert_eq!(inventory.select(&target.unwrap()).unwrap().len(), count, "{text}");
    }
    let changed = PackedMap::new(b"\x83\xa1f\xca\x3f\x00\x00\x00\xa1x\x01\xa1x\x03").unwrap();
    assert!(inventory.set_packed_grains(&id("a"), &changed));
}

/// Texts for keys, values and the parts of a grain test.
const WORDS: [&str; 30] = [
    "a", "A", "b", "ab", "a:b", "a/b", "", "0", "1", "-1", "0.5", "true", "None", "ΑΣ", "ας", "İ", "*", "a*",
    "*b", "?", "a?", "[ab]", "a[b]", "[[]*", "{*", "{}", "[]", "b'a'", "ipv4", "10.0.0.1",
];

fn word(random: &mut Rng) -> &'static str {
    let common = if random.bool() { 3 } else { WORDS.len() };
    WORDS[random.usize(..common)]
}

fn value(random: &mut Rng, levels: u8) -> Value {
    match random.u8(..if levels == 0 { 12 } else { 24 }) {
        0 => [Value::Null, true.into(), 0.5.into(), Value::Bytes(b"a".into())][random.usize(..4)].clone(),
        1..3 => random.i32(-1..2).into(),
        3..12 => word(random).into(),
        12..17 => (0..random.u8(..4)).map(|_| value(random, levels - 1)).collect(),
        _ => dict(random, levels - 1).into(),
    }
}

fn dict(random: &mut Rng, levels: u8) -> Map {
    (0..random.u8(..4)).map(|_| (value(random, 0), value(random, levels))).collect()
}

fn expression(random: &mut Rng, levels: u8) -> Expression {
    let parts = |random: &mut Rng| (0..random.u8(1..4)).map(|_| expression(random, levels - 1)).collect();
    match random.u8(..if levels == 0 { 20 } else { 26 }) {
        0 => Expression::Ids((0..random.u8(1..9)).map(|_| format!("m{}", random.u16(..400))).collect()),
        1 => Expression::Glob(crate::Glob::new(["*", "*1", "m?2*"][random.usize(..3)])),
        2 => Expression::Site(format!("s{}", random.u8(..3))),
        3 => Expression::Network(crate::network::Network::parse("10.0.0.0/8").unwrap()),
        kind @ 4..20 => {
            let delimiter = [":", ":", ":", "/", "::", "*"][random.usize(..6)];
            let text = (0..random.u8(2..5)).map(|_| word(random)).collect::<Vec<_>>().join(delimiter);
            let compile = if kind < 6 { GrainTest::regex } else { GrainTest::glob };
            match compile(&text, delimiter) {
                Ok(test) if random.u8(..8) == 0 => Expression::Pillar(test.into()),
                Ok(test) => Expression::Grain(test.into()),
                Err(_) => expression(random, levels),
            }
        }
        20..22 => Expression::Not(expression(random, levels - 1).into()),
        22..24 => Expression::All(parts(random)),
        _ => Expression::Any(parts(random)),
    }
}

struct Host {
    site: SitePath,
    grains: Map,
    pillar: Map,
}

/// The rules, with nothing packed, shared or ruled out early.
fn plainly_matches(expression: &Expression, id: &NodeId, host: &Host) -> bool {
    let passes = |test: &GrainTest, facts: &Map| {
        facts.iter().any(|(name, value)| test.concerns(name) && test.matches(name, value.clone()).unwrap())
    };
    match expression {
        Expression::Ids(ids) => ids.contains(id.as_str()),
        Expression::Glob(glob) => glob.matches(id.as_str()),
        Expression::Regex(regex) => regex.matches(id.as_str()).unwrap(),
        Expression::Grain(test) => passes(test, &host.grains),
        Expression::Pillar(test) => passes(test, &host.pillar),
        Expression::Network(it) => {
            host.grains.get_str(it.grain_name()).is_some_and(|own| it.contains_any(own))
        }
        Expression::Site(wanted) => host.site.names().any(|name| name == wanted),
        Expression::Not(inner) => !plainly_matches(inner, id, host),
        Expression::All(parts) => parts.iter().all(|part| plainly_matches(part, id, host)),
        Expression::Any(parts) => parts.iter().any(|part| plainly_matches(part, id, host)),
    }
}

#[test]
fn selects_what_a_plain_scan_does_through_any_changes() {
    let mut random = Rng::with_seed(1);
    let (mut inventory, mut hosts, mut rare) = (Inventory::default(), BTreeMap::new(), 0);
    for round in 0..3000 {
        let minion = id(&format!("m{}", random.u16(..400)));
        if random.u8(..5) == 0 {
            inventory.remove(&minion);
            hosts.remove(&minion);
        } else {
            let site = site(&format!("global/s{}", random.u8(..3)));
            let mut host = Host { site, grains: dict(&mut random, 3), pillar: dict(&mut random, 2) };
            if random.u8(..20) == 0 {
                host.grains.set("ipv4", vec![word(&mut random), "10.0.0.1"]);
            }
            inventory.insert(minion.clone(), host.site.clone());
            inventory.set_packed_grains(&minion, &PackedMap::new(&msgpack::pack(&host.grains)).unwrap());
            inventory.set_pillar(&minion, host.pillar.clone());
            hosts.insert(minion, host);
        }
        let target = Target(expression(&mut random, 2));
        let matching = hosts.iter().filter(|(id, host)| plainly_matches(&target.0, id, host));
        let expected: Vec<_> = matching.map(|(id, _)| id).collect();
        assert_eq!(inventory.select(&target).unwrap(), expected, "round {round}: {target:?}");
        rare += usize::from(matches!(target.0, Expression::Grain(_)) && (1..10).contains(&expected.len()));
    }
    assert!(rare > 150, "only {rare} grain tests picked out a few minions");
}
