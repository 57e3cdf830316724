use std::fs;
use std::path::Path;

use brine_topology::{Problems, Topology};

use crate::{assert_problems, id};

fn parse(text: &str) -> Result<Topology, Problems> {
    Topology::parse(text, Path::new("topology.yaml")).map(|(topology, _)| topology)
}

fn place<'a>(topology: &'a Topology, minion: &str, asked_at: &str) -> Option<&'a str> {
    topology.place_minion(&id(minion), &asked_at.parse().unwrap()).map(|site| site.path.name())
}

#[test]
fn every_example_loads_without_warnings() {
    let examples: Vec<_> =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../topology")).unwrap().collect();
    assert!(!examples.is_empty());
    for example in examples {
        let path = example.unwrap().path();
        let (_, warnings) = Topology::parse(&fs::read_to_string(&path).unwrap(), &path).unwrap();
        assert_problems(&warnings, &[]);
    }
}

#[test]
fn sites_come_parents_first_with_relays_as_listed() {
    let text = "sites:
  oslo: {parent: no, relays: {z: h1, 7: 'h2:9'}, stock_minions: yes}
  us: {parent: global, relays: {u: h3}}
  no: {parent: global, relays: {n: h4}}
  global: {relays: {t: h5}}";
    let (topology, warnings) = Topology::parse(text, Path::new("topology.yaml")).unwrap();
    let paths: Vec<_> = topology.sites().iter().map(|site| site.path.as_str()).collect();
    assert_eq!(paths, ["global", "global/us", "global/no", "global/no/oslo"]);
    let oslo = topology.site_of_relay(&id("7")).unwrap();
    assert_eq!(oslo.relays, [(id("z"), "h1:4507".parse().unwrap()), (id("7"), "h2:9".parse().unwrap())]);
    assert_eq!(topology.site(&oslo.path), Some(oslo));
    assert!(oslo.stock_minions);
    assert_problems(&warnings, &[]);
}

#[test]
fn a_minion_is_placed_by_claim_then_by_where_it_asked() {
    let topology = parse(
        "sites:
  lab: {parent: us, relays: {l: h1}}
  global: {relays: {t: h2}, minions: []}
  us: {parent: global, relays: {u: h3}, minions: 'db*'}
  eu: {parent: global, relays: {e: h4}}
  paris: {parent: eu, relays: {p: h5}, minions: ['*.fr']}
  asia: {parent: global, relays: {a: h6}, minions: ['*.jp']}",
    )
    .unwrap();
    for (minion, asked_at, expected) in [
        ("web.fr", "global/us", "paris"),
        ("db.fr", "global/us", "us"),
        ("db.fr", "global", "paris"),
        ("db.jp", "global", "us"),
        ("other", "global/eu", "eu"),
        ("other", "global/eu/paris", "eu"),
        ("other", "global/asia", "lab"),
    ] {
        assert_eq!(place(&topology, minion, asked_at), Some(expected), "{minion} at {asked_at}");
    }
    let closed = parse("sites: {global: {relays: {t: h}, minions: ['web*']}}").unwrap();
    assert_eq!(place(&closed, "db1", "global"), None);
}

#[test]
fn each_mistake_is_refused_once_at_its_line() {
    let start = "sites:\n  global:\n    relays: {top: Top.example}\n    minions: ['*.hq']\n  eu:\n";
    for (rest, line, text) in [
        ("parent: globl\nrelays: {e: h}", 6, "did you mean `global`?"),
        ("parent: eu\nrelays: {e: h}", 6, "cycle: eu -> eu"),
        ("parnet: global\nrelays: {e: h}", 6, "did you mean `parent`?"),
        ("relays: {e: h}", 5, "`global` and `eu` both have no parent"),
        ("parent: [global]\nrelays: {e: h}", 6, "`parent` must be a string"),
        ("parent: global", 5, "site `eu` has no relays"),
        ("parent: global\nrelays: [e]", 7, "must map ids to addresses"),
        ("parent: global\nrelays:\n  top: h", 8, "already listed in site `global`"),
        ("parent: global\nrelays:\n  e: h1\n  e: h2", 9, "invalid YAML"),
        ("parent: global\nrelays:\n  e: top.example:4507", 8, "same address as `top`"),
        ("parent: global\nrelays:\n  e: h:99999", 8, "from 1 to 65535"),
        ("parent: global\nrelays:\n  e: 0.0.0.0:4507", 8, "cannot be dialled"),
        ("parent: global\nrelays:\n  e: 192.0.2.300", 8, "not an IP address"),
        ("parent: global\nrelays:\n  e:", 8, "bad address"),
        ("parent: global\nrelays:\n  a/b: h", 8, "not a valid id"),
        ("parent: global\nrelays: {e: h}\nminions: ['*.hq']", 8, "both claim the minions `*.hq`"),
        ("parent: global\nrelays: {e: h}\nminions:", 8, "`minions` is empty"),
        ("parent: global\nrelays: {e: h}\nminions: [*.eu]", 8, "quote a value that starts with `*`"),
        ("parent: global\nrelays: {e: h}\nstock_minions: maybe", 8, "true or false"),
    ] {
        let Problems(problems) =
            parse(&format!("{start}    {}\n", rest.replace('\n', "\n    "))).unwrap_err();
        assert_problems(&problems, &[(&format!("topology.yaml:{line}"), text)]);
    }
    assert_problems(&parse("").unwrap_err().0, &[("topology.yaml:1", "no sites")]);
    let repeated = "sites:\n  a: {relays: {a: h1}}\n  a: {relays: {b: h2}}";
    assert_problems(&parse(repeated).unwrap_err().0, &[("topology.yaml:3", "invalid YAML")]);
}

#[test]
fn all_mistakes_show_in_one_run() {
    let text = "sites:
  below: {parent: b, relays: {w: h1}}
  a: {parent: b, relays: {x: h2}}
  b: {parent: a, relays: {y: 'h3:0'}}
version: 2";
    let expected = [
        ("topology.yaml:3", "cycle: a -> b -> a"),
        ("topology.yaml:4", "bad address"),
        ("topology.yaml:5", "`version`"),
    ];
    assert_problems(&parse(text).unwrap_err().0, &expected);
}

#[test]
fn depth_and_relays_are_bounded() {
    let sites = |count: usize, parent: fn(usize) -> usize| {
        let site = |n| format!("  s{n}: {{parent: s{}, relays: {{r{n}: h{n}}}}}\n", parent(n));
        parse(&format!("sites:\n  s0: {{relays: {{r0: h0}}}}\n{}", (1..count).map(site).collect::<String>()))
    };
    assert_eq!(sites(64, |n| n - 1).unwrap().sites().len(), 64);
    assert_problems(&sites(65, |n| n - 1).unwrap_err().0, &[("topology.yaml:66", "more than 64 deep")]);
    assert_problems(&sites(1001, |_| 0).unwrap_err().0, &[("topology.yaml:1", "more than 1000 relays")]);
}

#[test]
fn any_graph_is_refused_or_becomes_one_whole_tree() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut trees = 0;
    for _ in 0..1000 {
        let count = random.usize(1..6);
        let mut text = "sites:\n".to_owned();
        for n in 0..count {
            let parent =
                if random.u8(..4) == 0 { "~".to_owned() } else { format!("s{}", random.usize(..=count)) };
            text += &format!("  s{n}: {{parent: {parent}, relays: {{r{n}: h{n}}}}}\n");
        }
        if let Ok(topology) = parse(&text) {
            trees += 1;
            let sites = topology.sites();
            assert_eq!(sites.len(), count, "{text}");
            assert!(sites.iter().all(|site| sites[0].path.contains(&site.path)), "{text}");
        }
    }
    assert!(trees > 50);
}
