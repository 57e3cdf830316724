//! Salt's filters for lists and dicts.

use std::collections::HashSet;

use super::text::to_number;
use crate::builtins::python::strings::map;
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail, fault};
use crate::limits::{Walk, to_count};
use crate::object::arithmetic::Operator;
use crate::object::compare::{position, sort_by};
use crate::object::{Dict, Key, Obj, SeqKind};
use crate::random::Random;

pub const FILTERS: &[Builtin] = &[
    Builtin("is_list", "", |_, value, _| Ok(value.as_list().is_some().into())),
    Builtin("is_iter", "", |_, value, _| Ok(is_collection(value.defined()?).into())),
    Builtin("sequence", "", |_, value, _| match value {
        Obj::Seq(seq) if matches!(seq.kind, SeqKind::List | SeqKind::Tuple | SeqKind::Set) => {
            Ok(value.clone())
        }
        Obj::Dict(_) => Ok(value.clone()),
        _ => Ok(Obj::list(vec![value.clone()])),
    }),
    Builtin("min", "", |_, items, _| extreme(items, |item, best| item.is_less(best))),
    Builtin("max", "", |_, items, _| extreme(items, |item, best| best.is_less(item))),
    Builtin("avg", "", |_, value, _| match value.as_list() {
        Some(list) => {
            let total = list
                .to_vec()
                .iter()
                .try_fold(Obj::Int(0), |total, item| Operator::Add.apply(&total, item))?;
            Operator::Divide.apply(&total, &list.len().into())
        }
        None => value.expect_float().map(Obj::Float),
    }),
    Builtin("unique", "", |_, items, _| distinct(items.items()?, [items, items])),
    Builtin("union", "lst2", |_, a, args| combine(a, args, |_, _| true)),
    Builtin("intersect", "lst2", |_, a, args| combine(a, args, |in_a, in_b| in_a && in_b)),
    Builtin("difference", "lst2", |_, a, args| combine(a, args, |_, in_b| !in_b)),
    Builtin("symmetric_difference", "lst2", |_, a, args| combine(a, args, |in_a, in_b| in_a != in_b)),
    Builtin("flatten", "levels preserve_nulls", |_, items, args| {
        let mut flat = Vec::new();
        flatten(items, args.limit("levels")?, args.flag("preserve_nulls")?, &mut flat, &mut Walk::default())?;
        Ok(Obj::list(flat))
    }),
    Builtin("sorted_ignorecase", "", |_, items, _| {
        sort_by(items.items()?, false, |item| map(item, str::to_lowercase)).map(Obj::list)
    }),
    Builtin("substring_in_list", "list_to_search", |_, part, args| {
        let texts = args.required("list_to_search")?.items()?;
        texts.iter().try_fold(false, |found, text| Ok(found || text.contains(part)?)).map(Obj::Bool)
    }),
    Builtin("exactly_n_true exactly_one_true", "amount", |_, items, args| {
        let truths =
            items.items()?.iter().map(|item| item.is_true().map(i128::from)).sum::<Result<i128>>()?;
        Ok((truths == args.int_or("amount", 1)?).into())
    }),
    Builtin("compare_lists", "new", |_, old, args| {
        let (new, changes) = (args.required("new")?, Dict::default());
        for (label, these, those) in [("new", new, old), ("old", old, new)] {
            let only = keep(these.items()?, |item| Ok(!those.contains(item)?))?;
            if !only.is_empty() {
                changes.set(label, Obj::list(only));
            }
        }
        Ok(changes.into())
    }),
    Builtin("compare_dicts", "new", |_, old, args| {
        compare_dicts(old.expect_dict()?, args.required("new")?.expect_dict()?)
    }),
    Builtin("to_entries", "", |_, data, _| {
        let values = data.as_dict().map_or_else(|| data.items(), |dict| Ok(dict.values()))?;
        let keys =
            data.as_dict().map_or_else(|| (0..values.len()).map(Obj::from).collect(), |dict| dict.keys());
        Ok(keys
            .into_iter()
            .zip(values)
            .map(|(key, value)| Dict::of([("key", key), ("value", value)]))
            .collect())
    }),
    Builtin("from_entries", "", |_, entries, _| {
        let dict = Dict::default();
        for entry in entries.items()? {
            let fields = entry.expect_dict()?.to_vec();
            let field = |name| {
                fields
                    .iter()
                    .find(|(key, _)| key.value().as_str().is_some_and(|key| key.eq_ignore_ascii_case(name)))
            };
            let named =
                ["key", "name"].into_iter().filter_map(field).find(|(_, key)| key.is_true().unwrap_or(false));
            if let Some((_, key)) = named {
                dict.set(Key::new(key)?, field("value").map(|(_, value)| value.clone()).into());
            }
        }
        Ok(dict.into())
    }),
    Builtin("json_encode_list json_decode_list json_encode_dict json_decode_dict", "", |_, data, _| {
        encoded(data, &mut Walk::default())
    }),
    Builtin("mysql_to_dict", "key", |_, lines, args| table_rows(&lines.items()?, args.str("key")?)),
    Builtin("method_call", "f_name * **", |cx, owner, args| {
        match cx.own_attribute(owner, args.str("f_name")?) {
            Some(method) => {
                let (session, rest) =
                    (cx.session, Args::new(args.positional.get(1..).unwrap_or_default(), &args.keywords));
                session.budget.nested(|| cx.call(&method, rest))
            }
            None => Ok(Obj::None),
        }
    }),
    Builtin("random_shuffle", "seed", |_, items, args| sample(items, items.length()?, args)),
    Builtin("random_sample", "size seed", |_, items, args| sample(items, to_count(args.int("size")?), args)),
];

fn is_collection(value: &Obj) -> bool {
    value.is_iterable() && value.as_str().is_none()
}

fn keep(items: Vec<Obj>, mut wanted: impl FnMut(&Obj) -> Result<bool>) -> Result<Vec<Obj>> {
    items
        .into_iter()
        .filter_map(|item| wanted(&item).map(|is_wanted| is_wanted.then_some(item)).transpose())
        .collect()
}

fn extreme(items: &Obj, beats: fn(&Obj, &Obj) -> Result<bool>) -> Result<Obj> {
    let mut items = items.items()?.into_iter();
    let first = items.next().ok_or_else(|| fault!("the sequence is empty"))?;
    items.try_fold(first, |best, item| Ok(if beats(&item, &best)? { item } else { best }))
}

/// Tells membership quickly for the values that can be hashed.
#[derive(Default)]
struct Members {
    hashable: HashSet<Key>,
    others: Vec<Obj>,
}

impl Members {
    fn of(items: &[Obj]) -> Result<Self> {
        let mut members = Self::default();
        items.iter().try_for_each(|item| members.add(item).map(drop)).map(|()| members)
    }

    fn has(&self, item: &Obj) -> Result<bool> {
        Key::new(item).map_or_else(
            |_| Ok(position(&self.others, item)?.is_some()),
            |key| Ok(self.hashable.contains(&key)),
        )
    }

    /// Whether it is new.
    fn add(&mut self, item: &Obj) -> Result<bool> {
        if let Ok(key) = Key::new(item) {
            return Ok(self.hashable.insert(key));
        }
        let is_new = !self.has(item)?;
        self.others.extend(is_new.then(|| item.clone()));
        Ok(is_new)
    }
}

/// A list, or a set where Python could hash both `sources`.
fn distinct(items: Vec<Obj>, sources: [&Obj; 2]) -> Result<Obj> {
    let is_hashable = |source: &&Obj| match source {
        Obj::Seq(seq) => !matches!(seq.kind, SeqKind::List | SeqKind::Set | SeqKind::Keys | SeqKind::Items),
        _ => source.as_dict().is_none(),
    };
    let (kind, mut seen) =
        (if sources.iter().all(is_hashable) { SeqKind::Set } else { SeqKind::List }, Members::default());
    Ok(Obj::seq(kind, keep(items, |item| seen.add(item))?))
}

fn combine(a: &Obj, args: &Args, wanted: fn(bool, bool) -> bool) -> Result<Obj> {
    let b = args.required("lst2")?;
    let (ours, theirs) = (a.items()?, b.items()?);
    let (in_a, in_b) = (Members::of(&ours)?, Members::of(&theirs)?);
    distinct(keep([ours, theirs].concat(), |item| Ok(wanted(in_a.has(item)?, in_b.has(item)?)))?, [a, b])
}

fn flatten(
    items: &Obj,
    levels: usize,
    keeps_nulls: bool,
    flat: &mut Vec<Obj>,
    walk: &mut Walk,
) -> Result<()> {
    let items = items.items()?;
    walk.enter(items.len(), |walk| {
        for item in items {
            if is_collection(&item) && levels > 0 {
                flatten(&item, levels - 1, keeps_nulls, flat, walk)?;
            } else if keeps_nulls || !(item.is_none() || matches!(item.as_str(), Some("None" | "null"))) {
                flat.push(item);
            }
        }
        Ok(())
    })
}

fn compare_dicts(old: &Dict, new: &Dict) -> Result<Obj> {
    let changes = Dict::default();
    for (key, _) in [new.to_vec(), old.to_vec()].concat() {
        let change = match (old.get_key(&key), new.get_key(&key)) {
            (Some(old), Some(new)) if old.equals(&new)? => continue,
            (Some(old), None) => [("new", "".into()), ("old", old)],
            (old, new) => [("old", old.unwrap_or("".into())), ("new", new.into())],
        };
        changes.set(key, Dict::of(change).into());
    }
    Ok(changes.into())
}

fn encoded(value: &Obj, walk: &mut Walk) -> Result<Obj> {
    match value {
        Obj::Str(text) | Obj::Markup(text) => {
            walk.copy_text(text.len()).map(|()| Obj::Bytes(text.as_bytes().into()))
        }
        Obj::Seq(seq) => {
            walk.enter(seq.len(), |walk| seq.to_vec().iter().map(|item| encoded(item, walk)).collect())
        }
        Obj::Dict(dict) => walk.enter(dict.len(), |walk| {
            let entries = dict
                .to_vec()
                .into_iter()
                .map(|(key, value)| Ok((Key::new(&encoded(key.value(), walk)?)?, encoded(&value, walk)?)));
            Ok(Dict::of(entries.collect::<Result<Vec<_>>>()?).into())
        }),
        _ => Ok(value.clone()),
    }
}

/// The rows of a table that `mysql` has printed, by one of its columns.
fn table_rows(lines: &[Obj], column: &str) -> Result<Obj> {
    let lines = lines.iter().map(Obj::expect_str).collect::<Result<Vec<_>>>()?;
    let mut rows = lines
        .iter()
        .filter(|line| line.starts_with('|'))
        .map(|line| line.trim_matches('|').split('|').map(str::trim));
    let (headers, table) = (Vec::from_iter(rows.next().into_iter().flatten()), Dict::default());
    for cells in rows {
        let row = Dict::of(headers.iter().copied().zip(cells.map(to_number)));
        table.set(Key::new(&row.get_str(column).ok_or_else(|| fault!("KeyError: '{column}'"))?)?, row.into());
    }
    Ok(table.into())
}

fn sample(items: &Obj, size: usize, args: &Args) -> Result<Obj> {
    let seed = args.given("seed").map(Obj::text).transpose()?;
    let mut random = seed.map_or_else(Random::unseeded, |seed| Random::from_hash_of(seed.as_bytes()));
    let Some(items) = random.sample(&items.items()?, size) else { bail!("Sample larger than population") };
    Ok(Obj::list(items))
}
