//! The methods of dicts, lists and tuples.

use std::cell::RefMut;

use crate::builtins::{Args, Builtin};
use crate::error::{Result, fault};
use crate::interpreter::Interpreter;
use crate::limits::check_items;
use crate::object::compare::{position, sort_by};
use crate::object::lookup::{clamp, resolve};
use crate::object::{Dict, Key, Obj, SeqKind};

pub const DICT_METHODS: &[Builtin] = &[
    Builtin("get", "key default", |_, dict, args| {
        Ok(dict.expect_dict()?.get(args.required("key")?)?.unwrap_or_else(|| args.or("default", Obj::None)))
    }),
    Builtin("keys", "", |_, dict, _| Ok(Obj::seq(SeqKind::Keys, dict.expect_dict()?.keys()))),
    Builtin("values", "", |_, dict, _| Ok(Obj::seq(SeqKind::Values, dict.expect_dict()?.values()))),
    Builtin("items", "", |_, dict, _| Ok(Obj::seq(SeqKind::Items, dict.expect_dict()?.pairs()))),
    Builtin("copy", "", |_, dict, _| Ok(dict.expect_dict()?.copy().into())),
    Builtin("fromkeys", "keys value", |_, _, args| {
        let keys = args.required("keys")?.items()?.iter().map(Key::new).collect::<Result<Vec<_>>>()?;
        Ok(Dict::of(keys.into_iter().map(|key| (key, args.or("value", Obj::None)))).into())
    }),
    Builtin("update", "* **", |cx, dict, args| {
        cx.session.note_change(dict);
        let before = dict.length()?;
        args.update(dict.expect_dict()?)?;
        cx.spend(dict.length()? - before).map(|()| Obj::None)
    }),
    Builtin("setdefault", "key default", |cx, dict, args| {
        cx.session.note_change(dict);
        let key = Key::new(args.required("key")?)?;
        Ok(dict
            .expect_dict()?
            .entries
            .borrow_mut()
            .entry(key)
            .or_insert(args.or("default", Obj::None))
            .clone())
    }),
    Builtin("pop", "key default", |_, dict, args| {
        let key = Key::new(args.required("key")?)?;
        let value = dict.expect_dict()?.entries.borrow_mut().shift_remove(&key);
        value
            .or_else(|| args.get("default").cloned())
            .ok_or_else(|| fault!("KeyError: {}", key.value().repr().unwrap_or_default()))
    }),
    Builtin("popitem", "", |_, dict, _| {
        let (key, value) = dict
            .expect_dict()?
            .entries
            .borrow_mut()
            .pop()
            .ok_or_else(|| fault!("popitem(): dictionary is empty"))?;
        Ok(Obj::tuple([key.value().clone(), value]))
    }),
    Builtin("clear", "", |_, dict, _| {
        dict.expect_dict()?.entries.take();
        Ok(Obj::None)
    }),
];

pub const SEQUENCE_METHODS: &[Builtin] = &[
    Builtin("index", "value start stop", |_, seq, args| {
        let items = seq.items()?;
        let start = clamp(args.int_or("start", 0)?, items.len());
        let stop = clamp(args.int_or("stop", i128::MAX)?, items.len()).max(start);
        Ok((start + index_of(&items[start..stop], args.required("value")?)?).into())
    }),
    Builtin("count", "value", |_, seq, args| {
        let wanted = args.required("value")?;
        Ok(seq
            .items()?
            .iter()
            .map(|item| item.equals(wanted).map(usize::from))
            .sum::<Result<usize>>()?
            .into())
    }),
];

pub const LIST_METHODS: &[Builtin] = &[
    Builtin("append", "item", |cx, list, args| {
        insert(cx, list, i128::MAX, vec![args.required("item")?.clone()])
    }),
    Builtin("extend", "items", |cx, list, args| {
        insert(cx, list, i128::MAX, args.required("items")?.items()?)
    }),
    Builtin("insert", "index item", |cx, list, args| {
        insert(cx, list, args.int("index")?, vec![args.required("item")?.clone()])
    }),
    Builtin("pop", "index", |_, list, args| {
        let index = resolve(args.int_or("index", -1)?, list.length()?)
            .ok_or_else(|| fault!("pop index out of range"))?;
        Ok(edit(list)?.remove(index))
    }),
    Builtin("remove", "value", |_, list, args| {
        let index = index_of(&list.items()?, args.required("value")?)?;
        edit(list)?.remove(index);
        Ok(Obj::None)
    }),
    Builtin("clear", "", |_, list, _| edit(list).map(|mut items| items.clear()).map(|()| Obj::None)),
    Builtin("reverse", "", |_, list, _| edit(list).map(|mut items| items.reverse()).map(|()| Obj::None)),
    Builtin("copy", "", |_, list, _| list.items().map(Obj::list)),
    Builtin("sort", "* key reverse", |cx, list, args| {
        let sorted = sort_by(list.items()?, args.flag("reverse")?, |item| match args.given("key") {
            Some(key) => cx.call(key, Args::new(std::slice::from_ref(item), &[])),
            None => Ok(item.clone()),
        })?;
        *edit(list)? = sorted;
        Ok(Obj::None)
    }),
];

fn edit(list: &Obj) -> Result<RefMut<'_, Vec<Obj>>> {
    Ok(list
        .as_list()
        .ok_or_else(|| fault!("expected a list, not '{}'", list.type_name()))?
        .items
        .borrow_mut())
}

pub fn insert(cx: &Interpreter, list: &Obj, index: i128, new: Vec<Obj>) -> Result<Obj> {
    cx.spend(new.len())?;
    cx.session.note_change(list);
    let mut items = edit(list)?;
    check_items(items.len() + new.len())?;
    let index = clamp(index, items.len());
    items.splice(index..index, new);
    Ok(Obj::None)
}

fn index_of(items: &[Obj], wanted: &Obj) -> Result<usize> {
    position(items, wanted)?.ok_or_else(|| fault!("{} is not in list", wanted.repr().unwrap_or_default()))
}
