//! Paths into nested dicts, and the ways of merging them.

use std::rc::Rc;

use brine_value::args::yamlify;

use crate::builtins::python::containers::insert;
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail};
use crate::interpreter::Interpreter;
use crate::limits::Walk;
use crate::object::arithmetic::parse_int;
use crate::object::compare::position;
use crate::object::{Dict, Key, Obj};

pub const FILTERS: &[Builtin] = &[
    Builtin("traverse", "key default delimiter", |_, data, args| {
        Ok(traverse(data, args.required("key")?, args)?.unwrap_or_else(|| args.or("default", Obj::None)))
    }),
    Builtin("set_dict_key_value", "keys value delimiter ordered_dict", |cx, data, args| {
        let (parent, key) = make_parents(cx, data, args)?;
        parent.set(key, args.required("value")?.clone());
        Ok(data.clone())
    }),
    Builtin("update_dict_key_value", "keys value delimiter ordered_dict", |cx, data, args| {
        let leaf = make_leaf(cx, data, args, Dict::new(args.flag("ordered_dict")?).into())?;
        cx.session.note_change(&leaf);
        leaf.expect_dict()?.update(args.required("value")?).map(|()| data.clone())
    }),
    Builtin("append_dict_key_value", "keys value delimiter ordered_dict", |cx, data, args| {
        let leaf = make_leaf(cx, data, args, Obj::list(vec![]))?;
        insert(cx, &leaf, i128::MAX, vec![args.required("value")?.clone()]).map(|_| data.clone())
    }),
    Builtin("extend_dict_key_value", "keys value delimiter ordered_dict", |cx, data, args| {
        let leaf = make_leaf(cx, data, args, Obj::list(vec![]))?;
        insert(cx, &leaf, i128::MAX, args.required("value")?.items()?).map(|_| data.clone())
    }),
];

/// Follows `a:b:0`, whose separator the argument `delimiter` may change.
pub fn traverse(data: &Obj, path: &Obj, args: &Args) -> Result<Option<Obj>> {
    let steps = match path.as_str() {
        Some(path) => path.split(args.str_or("delimiter", ":")?).map(Obj::from).collect(),
        None if path.as_int().is_some() => vec![path.clone()],
        None => path.items()?,
    };
    steps.iter().try_fold(Some(data.clone()), |here, key| here.map_or(Ok(None), |here| step(&here, key)))
}

fn step(here: &Obj, key: &Obj) -> Result<Option<Obj>> {
    let Some(list) = here.as_list() else {
        return match (here.item(key)?, key.as_str()) {
            // The key may be a number or a boolean.
            (None, Some(text)) if here.as_dict().is_some() => here.item(&Obj::from(&yamlify(text))),
            (found, _) => Ok(found),
        };
    };
    // The dicts in a list are searched before it is indexed.
    let key = key.as_str().and_then(|text| parse_int(text, 10)).map_or_else(|| key.clone(), Obj::Int);
    let hashable = Key::new(&key)?;
    let embedded = list.items.borrow().iter().find_map(|item| item.as_dict()?.get_key(&hashable));
    Ok(embedded.or(here.item(&key)?))
}

fn make_parents<'a>(cx: &Interpreter, data: &Obj, args: &'a Args) -> Result<(Rc<Dict>, &'a str)> {
    let mut keys = Vec::from_iter(args.str("keys")?.split(args.str_or("delimiter", ":")?));
    cx.spend(keys.len() * 8)?;
    let (last, mut here) = (keys.pop().unwrap_or_default(), data.expect_dict()?.clone());
    for key in keys {
        let inner = match here.get_str(key) {
            Some(Obj::Dict(inner)) => inner,
            _ => Dict::new(args.flag("ordered_dict")?).into(),
        };
        here.set(key, Obj::Dict(inner.clone()));
        here = inner;
    }
    cx.session.note_change(&Obj::Dict(here.clone()));
    Ok((here, last))
}

fn make_leaf(cx: &Interpreter, data: &Obj, args: &Args, empty: Obj) -> Result<Obj> {
    let (parent, key) = make_parents(cx, data, args)?;
    let leaf = parent.get_str(key).filter(|leaf| !leaf.is_none()).unwrap_or(empty);
    parent.set(key, leaf.clone());
    Ok(leaf)
}

/// Merges `source` into `target` in place, and returns `target`, which then shares parts with `source`.
pub fn update(cx: &Interpreter, target: &Obj, source: &Obj, merges_lists: bool) -> Result<Obj> {
    update_within(cx, target, source, merges_lists, &mut Walk::default())
}

fn update_within(
    cx: &Interpreter,
    target: &Obj,
    source: &Obj,
    merges_lists: bool,
    walk: &mut Walk,
) -> Result<Obj> {
    let (Obj::Dict(ours), Obj::Dict(theirs)) = (target.defined()?, source.defined()?) else {
        bail!("Cannot update using non-dict types: '{}' with '{}'", target.type_name(), source.type_name());
    };
    cx.session.note_change(target);
    cx.spend(theirs.len())?;
    walk.enter(theirs.len(), |walk| {
        for (key, new) in theirs.to_vec() {
            let merged = match (ours.get_key(&key), &new) {
                (Some(old @ Obj::Dict(_)), Obj::Dict(_)) => {
                    update_within(cx, &old, &new, merges_lists, walk)?
                }
                (Some(old), _) if merges_lists && old.as_list().and(new.as_list()).is_some() => {
                    extended(&old, &new)?
                }
                _ => new,
            };
            ours.set(key, merged);
        }
        Ok(target.clone())
    })
}

/// A copy of a list, with those of `new` that it lacks.
pub fn extended(old: &Obj, new: &Obj) -> Result<Obj> {
    let mut items = old.deep_copy()?.items()?;
    let known = items.len();
    for item in new.items()? {
        if position(&items[..known], &item)?.is_none() {
            items.push(item);
        }
    }
    Ok(Obj::list(items))
}

/// Merges into a copy of `a`.
pub fn merge(cx: &Interpreter, a: &Obj, b: &Obj, strategy: &str, merges_lists: bool) -> Result<Obj> {
    let (ours, theirs) = (a.expect_dict()?, b.expect_dict()?);
    let common =
        || ours.to_vec().into_iter().filter_map(|(key, old)| Some((theirs.get_key(&key)?, old, key)));
    match strategy {
        "list" => {
            let merged = Dict::of(ours.to_vec());
            common().for_each(|(new, old, key)| merged.set(key, Obj::list(vec![old, new])));
            return Ok(merged.into());
        }
        // Without the tags of the yamlex renderer, it stops at the top level.
        "aggregate" => {
            let merged = Dict { is_ordered: true, entries: ours.entries.clone() };
            return merged.update(b).map(|()| merged.into());
        }
        // Salt changes the original here.
        "overwrite" => {
            cx.session.note_change(a);
            common().for_each(|(new, _, key)| ours.set(key, new));
        }
        _ => {}
    }
    update(cx, &a.deep_copy()?, b, merges_lists && matches!(strategy, "smart" | "recurse" | "overwrite"))
}
