//! Targets from end to end: against what stock Salt matches, and where we are stricter or go further.

use brine_proto::TargetKind::{self, Compound, Glob, Grain, GrainPcre, Ipcidr, List, Nodegroup, Pcre};
use brine_proto::{NodeId, TargetSpec};
use brine_target::{
    Error, Inventory, MAX_GRAIN_LEVELS, MAX_NESTING, MAX_PATTERN_BYTES, MAX_TARGET_BYTES, MAX_WORDS,
    Nodegroups, Target,
};
use brine_value::{Map, Value, map, yaml};

const KINDS: [TargetKind; 8] = [Glob, Pcre, List, Grain, GrainPcre, Ipcidr, Nodegroup, Compound];

#[derive(Default)]
struct Fleet {
    inventory: Inventory,
    nodegroups: Nodegroups,
}

impl Fleet {
    fn small(nodegroups: &str) -> Self {
        let nodegroups = Nodegroups::from_value(&yaml::load(nodegroups).unwrap()).unwrap();
        let mut fleet = Self { nodegroups, ..Self::default() };
        for (id, site) in [("a", "global"), ("b", "global/eu"), ("c", "global/eu/paris"), ("d", "global/eu2")]
        {
            fleet.inventory.insert(id.parse().unwrap(), site.parse().unwrap());
        }
        fleet
    }

    fn add(&mut self, id: &str, grains: Map) {
        let id: NodeId = id.parse().unwrap();
        self.inventory.insert(id.clone(), "global".parse().unwrap());
        self.inventory.set_grains(&id, grains);
    }

    fn select_spec(&self, spec: &TargetSpec) -> Result<String, Error> {
        let ids = self.inventory.select(&Target::parse(spec, &self.nodegroups)?)?;
        Ok(ids.into_iter().map(NodeId::as_str).collect::<Vec<_>>().join(" "))
    }

    fn select(&self, kind: TargetKind, text: &str) -> Result<String, Error> {
        self.select_spec(&TargetSpec::new(kind, text))
    }
}

#[test]
fn selects_what_salt_selects() {
    let Value::Map(recorded) = yaml::load(include_str!("recorded.yaml")).unwrap() else {
        panic!("not a dict")
    };
    let nodegroups = Nodegroups::from_value(recorded.get_str("nodegroups").unwrap()).unwrap();
    let mut fleet = Fleet { nodegroups, ..Fleet::default() };
    for (id, grains) in recorded.get_str("minions").and_then(Value::as_map).unwrap() {
        fleet.add(&id.to_string(), grains.as_map().unwrap().clone());
    }
    let mut differences = Vec::new();
    for case in recorded.get_str("cases").and_then(Value::as_list).unwrap() {
        let [kind, text, delimiter, salt_complained, expected] = case.as_list().unwrap() else {
            panic!("{case}")
        };
        let kind = KINDS.into_iter().find(|known| kind.as_str() == Some(known.as_str())).unwrap();
        let spec = TargetSpec { delimiter: delimiter.to_string(), ..TargetSpec::new(kind, text.to_string()) };
        let outcome = fleet.select_spec(&spec);
        let agrees = match &outcome {
            Ok(ids) => expected.as_str() == Some(ids),
            Err(_) => salt_complained.is_truthy() && !expected.is_truthy(),
        };
        if !agrees {
            differences.push(format!("{case}: we give {outcome:?}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn a_site_includes_those_below_it() {
    let fleet = Fleet::small("");
    assert_eq!(fleet.select(Compound, "C@eu").unwrap(), "b c");
    assert_eq!(fleet.select(Compound, "C@global not C@paris").unwrap(), "a b d");
    let in_sites =
        |text| TargetSpec { sites: vec!["paris".into(), "eu2".into()], ..TargetSpec::new(Compound, text) };
    assert_eq!(fleet.select_spec(&in_sites("*")).unwrap(), "c d");
    assert_eq!(fleet.select_spec(&in_sites("a or d")).unwrap(), "d");
    assert_eq!(fleet.select_spec(&in_sites("")), Err(Error::Empty));

    let groups = Fleet::small("abroad: not C@us").nodegroups;
    let target = Target::parse(&in_sites("N@abroad or C@paris"), &groups).unwrap();
    assert_eq!(target.sites(), ["eu2", "paris", "us"]);
}

#[test]
fn a_nodegroup_acts_as_if_in_parentheses() {
    let fleet = Fleet::small("- pair: a or b\n- 7: [c, 101]");
    assert_eq!(fleet.select(Compound, "not N@pair").unwrap(), "c d");
    assert_eq!(fleet.select(Compound, "N@pair and C@eu").unwrap(), "b");
    assert_eq!(fleet.select(Nodegroup, "7").unwrap(), "c");
}

#[test]
fn nodegroups_of_the_wrong_shape_are_refused() {
    for text in ["web*", "[web1, web2]", "web: {a: b}", "web: [[a]]"] {
        let outcome = Nodegroups::from_value(&yaml::load(text).unwrap());
        assert!(matches!(outcome, Err(Error::MalformedNodegroups(_))), "{text}");
    }
}

#[test]
fn lists_are_split_as_on_salts_command_line() {
    let fleet = Fleet::small("");
    for text in ["c,a", "c, a,", "c a", "c,\na\n"] {
        assert_eq!(fleet.select(List, text).unwrap(), "a c", "{text:?}");
    }
}

#[test]
fn a_list_of_100_000_ids_works() {
    let mut fleet = Fleet::default();
    let ids: Vec<_> = (0..100_000).map(|number| format!("web{number:06}.example.com")).collect();
    ids.iter().step_by(1000).for_each(|id| fleet.add(id, Map::new()));
    for (kind, prefix) in [(List, ""), (Compound, "web* and L@")] {
        assert_eq!(
            fleet.select(kind, &format!("{prefix}{}", ids.join(","))).unwrap().split(' ').count(),
            100
        );
    }
}

#[test]
fn an_empty_target_is_an_error() {
    for kind in KINDS {
        for text in ["", " \n"] {
            assert_eq!(Fleet::small("").select(kind, text), Err(Error::Empty), "{kind:?}");
        }
    }
}

#[test]
fn a_mistake_is_explained_even_under_not() {
    let fleet = Fleet::small("{loop: N@back, back: a or N@loop, blank: , broken: a or}");
    for (text, explanation) in [
        ("not I@role", "has no value"),
        ("not J|@", "nothing follows"),
        ("not R@%cluster", "range (R@) targets are not supported"),
        ("not N@absent", "there is no nodegroup `absent`"),
        ("not N@loop", "in nodegroup `back`: nodegroup `loop` contains itself"),
        ("not N@blank", "in nodegroup `blank`: the target is empty"),
        ("not N@broken", "in nodegroup `broken`: invalid compound target: it ends"),
        ("not G@os", "write it as NAME:VALUE"),
        ("not G@", "nothing follows `G@`"),
        ("not L@,", "the target is empty"),
        ("not E@(", "`(` is not a valid regular expression"),
        ("not P@os:(", "`(` is not a valid regular expression"),
        ("not S@10.0.0.1/8", "did you mean 10.0.0.0/8?"),
        ("not (a or b)", "put spaces around each parenthesis"),
        ("not ( )", "expected a target before `)`"),
        ("not ( a", "a `(` is never closed"),
        ("not a )", "a `)` closes nothing"),
        ("not a b", "expected `and` or `or` before `b`"),
    ] {
        let message = fleet.select(Compound, text).unwrap_err().to_string();
        assert!(message.contains(explanation), "{text}: {message}");
    }
    let spec = TargetSpec { delimiter: String::new(), ..TargetSpec::new(Grain, "os:*") };
    assert_eq!(fleet.select_spec(&spec), Err(Error::EmptyDelimiter));
}

#[test]
fn every_limit_is_an_error() {
    let doubling: String = (0..40).map(|n| format!("g{n}: N@g{0} or N@g{0}\n", n + 1)).collect();
    let fleet = Fleet::small(&format!("{doubling}g40: a"));
    let nested = |depth| format!("{}a{}", "( ".repeat(depth), " )".repeat(depth));
    assert_eq!(fleet.select(Compound, &nested(MAX_NESTING)).unwrap(), "a");
    for (kind, text, expected) in [
        (Compound, nested(MAX_NESTING + 1), MAX_NESTING),
        (Compound, "a or ".repeat(MAX_WORDS / 2) + "a", MAX_WORDS),
        (Nodegroup, "g0".to_owned(), MAX_WORDS),
        (Glob, "*".repeat(MAX_PATTERN_BYTES + 1), MAX_PATTERN_BYTES),
        (Grain, "a:".repeat(MAX_GRAIN_LEVELS + 1), MAX_GRAIN_LEVELS),
        (List, "a".repeat(MAX_TARGET_BYTES + 1), MAX_TARGET_BYTES),
    ] {
        let outcome = fleet.select(kind, &text);
        assert!(matches!(outcome, Err(Error::TooLarge { limit, .. }) if limit == expected), "{outcome:?}");
    }
    assert!(matches!(fleet.select(Pcre, &"(".repeat(50_000)), Err(Error::Regex { .. })));
}

#[test]
fn runaway_backtracking_is_an_error_and_not_a_miss() {
    let mut fleet = Fleet::default();
    let long = "a".repeat(60);
    // Without a `b` anywhere in it, the grain would be ruled out before any search.
    let nested = (0..40).fold(map! { "b" => 1 }, |inner, _| map! { "a" => inner });
    fleet.add(&long, map! { "name" => long.as_str(), "a" => nested });
    for (kind, text) in [(Pcre, r"(a|aa)+\1(?!a)[^a]"), (GrainPcre, r"name:(a|aa)+\1(?!a)[^a]")] {
        assert!(matches!(fleet.select(kind, text), Err(Error::Backtracking(_))), "{text}");
    }
    assert!(matches!(fleet.select(Grain, &("a:".repeat(30) + "b")), Err(Error::Backtracking(_))));
    assert_eq!(fleet.select(Glob, &("*a".repeat(30) + "b")).unwrap(), "");
}

#[test]
fn any_text_is_an_error_or_splits_the_fleet_with_its_negation() {
    let pieces = [
        " and ", " or ", " not ", "( ", " )", "G@", "P|@", "E@", "L@", "S@", "N@", "C@", "a", "b", "eu", ":",
        "|", "*", "[", "]", "!", "-", "é", "İ", ",", "\\", "@", "0", "::/0",
    ];
    let mut fleet = Fleet::small("a: b or c");
    fleet.add("a", map! { "a" => map! { "b" => vec!["é", "0"] }, "ipv6" => vec!["::1", "junk"] });
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let text: String = (0..random.usize(1..8)).map(|_| random.choice(pieces).unwrap()).collect();
        let Ok(inside) = fleet.select(Compound, &text) else { continue };
        let outside = fleet.select(Compound, &format!("not ( {text} )")).unwrap();
        let mut all: Vec<_> = inside.split_whitespace().chain(outside.split_whitespace()).collect();
        all.sort_unstable();
        assert_eq!(all, ["a", "b", "c", "d"], "{text}");
    }
}
