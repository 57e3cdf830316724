//! Host ranges, and the folding of returns.

use std::collections::BTreeSet;

use brine_output::{Ending, Group, Groups, MAX_HEADING_ID_BYTES, host_ranges, patterns};
use brine_value::{Value, map, yaml};

const SUCCESS: Ending = Ending::Returned { retcode: 0 };

fn compact<Id: AsRef<str>>(ids: &[Id]) -> String {
    patterns(ids.iter().map(AsRef::as_ref)).collect::<Vec<_>>().join(",")
}

/// Reads patterns as the manual describes them.
fn expand(patterns: &str) -> Vec<String> {
    let (mut done, mut open) = (Vec::new(), vec![String::new()]);
    let mut letters = patterns.chars();
    while let Some(letter) = letters.next() {
        let choices = match letter {
            ',' => {
                done.extend(std::mem::replace(&mut open, vec![String::new()]));
                continue;
            }
            '[' => {
                let inside: String = letters.by_ref().take_while(|letter| *letter != ']').collect();
                inside.split(',').flat_map(expand_range).collect()
            }
            '\\' => vec![letters.next().unwrap().to_string()],
            ']' | ' ' => panic!("a bare {letter:?} in {patterns}"),
            _ => vec![letter.to_string()],
        };
        open = open.iter().flat_map(|start| choices.iter().map(move |it| format!("{start}{it}"))).collect();
    }
    [done, open].concat()
}

fn expand_range(range: &str) -> Vec<String> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let numbers = first.parse::<u64>().unwrap()..=last.parse().unwrap();
    numbers.map(|number| format!("{number:00$}", first.len())).collect()
}

fn group_of(ids: impl IntoIterator<Item = String>) -> Group<String> {
    let mut groups = Groups::default();
    ids.into_iter().for_each(|id| groups.add(id, SUCCESS, true.into()));
    groups.largest_first().remove(0)
}

fn fold(returns: &[(&'static str, Ending, &str)]) -> Vec<Group<&'static str>> {
    let mut groups = Groups::default();
    returns.iter().for_each(|(id, ending, text)| groups.add(*id, *ending, yaml::load(text).unwrap()));
    groups.largest_first()
}

fn headings(groups: &[Group<&str>]) -> Vec<String> {
    groups.iter().map(|group| group.heading(false).text).collect()
}

#[test]
fn ranges_read_as_an_operator_would_write_them() {
    for patterns in [
        "web1",
        "db,web,web[1-3,5,8-12]",
        "web[08-11,099-101]",
        "web[7,07,007]",
        "web-prod-[00001-00250,00300].dc[1-4].example.com",
        "web[1-6,8-9].dc[1-4],web7.dc[1,3-4]",
        "10.0.[1-2].[1-254]",
        "nœud[1-2]٣",
        r"a\,b[1-2],a\[[1-2]\],c\ d\\",
        "n[9999999999999999998-9999999999999999999]",
        "n10000000000000000000-[1-2],n10000000000000000001-1",
    ] {
        let mut ids = expand(patterns);
        ids.reverse();
        assert_eq!(compact(&ids), patterns);
    }
    assert_eq!(compact(&["a1", "a2", "a1"]), "a[1-2]");
    assert_eq!(host_ranges([]), []);
}

#[test]
fn ranges_expand_to_exactly_the_ids() {
    let pieces: Vec<_> =
        r"0|1|2|8|9|00|09|10|99|999999999999999999|a|a|-|.|[|]|,| |\|é|٣".split('|').collect();
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        // With few pieces, ids are alike enough to merge.
        let chosen: Vec<_> = (0..random.usize(1..7)).filter_map(|_| random.choice(&pieces)).collect();
        let count = random.usize(1..120);
        let mut id = || (0..random.usize(1..6)).map(|_| **random.choice(&chosen).unwrap()).collect();
        let ids = Vec::from_iter((0..count).map(|_| id()).collect::<BTreeSet<String>>());

        let mut expanded = expand(&compact(&ids));
        expanded.sort();
        assert_eq!(expanded, ids, "seed {seed}");
        for range in host_ranges(ids.iter().map(String::as_str)) {
            assert_eq!(expand(&range.pattern).len(), range.count, "seed {seed}");
        }
    }
}

#[test]
fn a_heading_stays_short_and_counts_what_it_leaves_out() {
    let scattered = |n: usize| format!("{}-{n:05}.dc{}.example.com", ["web", "api", "db"][n % 3], n % 10 + 1);
    let unlike = |n: usize| format!("i-{:016x}", fastrand::Rng::with_seed(n as u64).u64(..));
    for id in [scattered, unlike] {
        let group = group_of((0..50_000).map(id));
        let heading = group.heading(false);
        let (shown, rest) = heading.text.split_once(' ').unwrap();
        assert!(heading.is_cut && shown.len() <= MAX_HEADING_ID_BYTES, "{shown}");
        let shown = expand(shown);
        assert!(shown.len() > 5 && shown.iter().all(|id| group.minions.contains(id)), "{shown:?}");
        assert_eq!(rest, format!("and {} more (50000 minions)", 50_000 - shown.len()));

        let full = group.heading(true);
        assert!(!full.is_cut);
        assert_eq!(expand(full.text.strip_suffix(" (50000 minions)").unwrap()).len(), 50_000);
    }
}

#[test]
fn a_cut_heading_keeps_the_largest_range_or_at_least_one_id() {
    let long = |letter: &str| letter.repeat(255);
    let group = group_of((1..=900).map(|n| format!("web{n}")).chain([long("a")]));
    assert_eq!(group.heading(false).text, "web[1-900] and 1 more (901 minions)");
    assert_eq!(group_of([long("a")]).heading(false).text, format!("{} (1 minion)", long("a")));
    let both = group_of([long("a"), long("b")]);
    assert_eq!(both.heading(false).text, format!("{} and 1 more (2 minions)", long("a")));
}

#[test]
fn groups_differ_by_value_and_ending_but_not_by_the_order_of_keys() {
    let groups = fold(&[
        ("e", Ending::Absent("expired"), "{a: 1, b: 2}"),
        ("d", Ending::Returned { retcode: 3 }, "{a: 1, b: 2}"),
        ("c", Ending::Returned { retcode: 1 }, "{a: 1, b: 2}"),
        ("b", SUCCESS, "{a: true, b: 2}"),
        ("web2", SUCCESS, "{a: 1, b: 2}"),
        ("web1", SUCCESS, "{b: 2, a: 1}"),
    ]);
    let expected = [
        "web[1-2] (2 minions)",
        "b (1 minion)",
        "c (1 minion, failed)",
        "d (1 minion, failed with code 3)",
        "e (1 minion, no return)",
    ];
    assert_eq!(headings(&groups), expected);
}

#[test]
fn times_and_process_ids_part_neither_state_runs_nor_commands() {
    let run = |time: u32, first: u32, stdout: &str| {
        format!(
            "state.apply:
               cmd_|-a_|-a_|-run: {{result: true, __run_num__: {first}, start_time: '{time}', duration: {time},
                 changes: {{pid: {time}, retcode: 0, stdout: {stdout}, stderr: ''}}}}
               test_|-b_|-b_|-nop: {{result: true, __run_num__: 1, duration: {time}}}"
        )
    };
    let groups = fold(&[
        ("a1", SUCCESS, &run(1, 5, "same")),
        ("a2", SUCCESS, &run(2, 0, "same")),
        ("a3", SUCCESS, &run(1, 5, "odd")),
    ]);
    assert_eq!(headings(&groups), ["a[1-2] (2 minions)", "a3 (1 minion)"]);
    let changes = map! { "retcode" => 0, "stdout" => "same", "stderr" => "" };
    let states = map! {
        "test_|-b_|-b_|-nop" => map! { "result" => true, "__run_num__" => 0 },
        "cmd_|-a_|-a_|-run" => map! { "result" => true, "__run_num__" => 1, "changes" => changes },
    };
    assert_eq!(groups[0].value, Value::from(map! { "state.apply" => states }));
}

#[test]
fn other_times_and_process_ids_are_data() {
    for data in ["{pid: N}", "{duration: N, result: true}", "{backup: {start_time: N, result: true}}"] {
        let [one, two] = ["1", "2"].map(|number| data.replace('N', number));
        assert_eq!(fold(&[("a", SUCCESS, &one), ("b", SUCCESS, &two)]).len(), 2, "{data}");
    }
}
