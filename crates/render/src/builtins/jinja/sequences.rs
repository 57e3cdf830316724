//! Jinja's filters for sequences and dicts.

use crate::builtins::python::strings::join;
use crate::builtins::{self, Args, Builtin, TESTS};
use crate::error::{Result, bail, fault};
use crate::interpreter::Interpreter;
use crate::limits::{check_items, to_count};
use crate::object::arithmetic::Operator;
use crate::object::compare::{sort, sort_by};
use crate::object::{Cause, Obj, SeqKind};

pub const FILTERS: &[Builtin] = &[
    Builtin("default d", "default_value boolean", |_, value, args| {
        let is_missing = value.is_undefined() || (args.flag("boolean")? && !value.is_true()?);
        Ok(if is_missing { args.or("default_value", "") } else { value.clone() })
    }),
    Builtin("attr", "name", |cx, owner, args| {
        let name = args.str("name")?;
        Ok(cx.own_attribute(owner.defined()?, name).unwrap_or_else(|| cx.missing(owner, name.into())))
    }),
    Builtin("length count", "", |_, value, _| value.length().map(Obj::from)),
    Builtin("list", "", |_, value, _| value.items().map(Obj::list)),
    Builtin("first", "", |cx, value, _| pick(cx, value, "first", |_| 0)),
    Builtin("last", "", |cx, value, _| pick(cx, value, "last", |length| length - 1)),
    Builtin("random", "", |cx, value, _| pick(cx, value, "random", |length| fastrand::usize(..length))),
    Builtin("reverse", "", |_, value, _| match value {
        Obj::Str(_) | Obj::Markup(_) => value.slice([None, None, Some(-1)]),
        // Python can reverse a generator only by way of a list.
        Obj::Seq(seq) if seq.kind == SeqKind::Generator => Ok(value.items()?.into_iter().rev().collect()),
        _ => Ok(Obj::generator(value.items()?.into_iter().rev().collect())),
    }),
    Builtin("items", "", |_, value, _| {
        Ok(Obj::generator(if value.is_undefined() { vec![] } else { value.expect_dict()?.pairs() }))
    }),
    Builtin("join", "d attribute", |cx, value, args| {
        Ok(join(&plucked(cx, value, args)?, &args.or("d", "").text()?)?.into())
    }),
    Builtin("sum", "attribute start", |cx, value, args| {
        let start = args.or("start", Obj::Int(0));
        plucked(cx, value, args)?
            .iter()
            .try_fold(start, |total, item| cx.charge(Operator::Add.apply(&total, item)?))
    }),
    Builtin("sort", "reverse case_sensitive attribute", |cx, value, args| {
        let paths = match args.given("attribute") {
            Some(Obj::Str(paths)) => paths.split(',').map(Obj::from).collect(),
            other => vec![other.cloned().into()],
        };
        let key = |item: &Obj| paths.iter().map(|path| folded(pluck(cx, item, path, None)?, args)).collect();
        sort_by(value.items()?, args.flag("reverse")?, key).map(Obj::list)
    }),
    Builtin("dictsort", "case_sensitive by reverse", |cx, value, args| {
        let side = ["key", "value"].iter().position(|side| Some(*side) == args.str_or("by", "key").ok());
        let side = side.ok_or_else(|| fault!("You can only sort by either \"key\" or \"value\""))?.into();
        sort_by(value.expect_dict()?.pairs(), args.flag("reverse")?, |pair| {
            folded(cx.item(pair, &side)?, args)
        })
        .map(Obj::list)
    }),
    Builtin("groupby", "attribute default case_sensitive", group_by),
    Builtin("batch", "linecount fill_with", |_, value, args| {
        let (items, size) = (value.items()?, to_count(args.int("linecount")?).max(1));
        check_items(size)?;
        Ok(Obj::generator(items.chunks(size).map(|batch| filled(batch, size, args)).collect()))
    }),
    Builtin("slice", "slices fill_with", |_, value, args| {
        let (items, slices) = (value.items()?, to_count(args.int("slices")?));
        check_items(slices)?;
        let size =
            items.len().checked_div(slices).ok_or_else(|| fault!("integer division or modulo by zero"))?;
        let start = |index: usize| index * size + index.min(items.len() % slices);
        Ok(Obj::generator(
            (0..slices).map(|index| filled(&items[start(index)..start(index + 1)], size + 1, args)).collect(),
        ))
    }),
    Builtin("map", "* **", map),
    Builtin("select", "* **", |cx, value, args| select(cx, value, &Obj::None, &args.positional, args, true)),
    Builtin("reject", "* **", |cx, value, args| select(cx, value, &Obj::None, &args.positional, args, false)),
    Builtin("selectattr", "attribute * **", |cx, value, args| {
        select(
            cx,
            value,
            args.required("attribute")?,
            args.positional.get(1..).unwrap_or_default(),
            args,
            true,
        )
    }),
    Builtin("rejectattr", "attribute * **", |cx, value, args| {
        select(
            cx,
            value,
            args.required("attribute")?,
            args.positional.get(1..).unwrap_or_default(),
            args,
            false,
        )
    }),
];

fn pick(cx: &Interpreter, value: &Obj, which: &str, index: fn(usize) -> usize) -> Result<Obj> {
    let item = match value {
        Obj::Seq(seq) if seq.len() == 0 => None,
        Obj::Seq(seq) if seq.kind == SeqKind::Generator => {
            let index = index(seq.len());
            Some(seq.items.borrow_mut().remove(index))
        }
        Obj::Seq(seq) => seq.get(index(seq.len())),
        _ => Some(value.items()?)
            .filter(|items| !items.is_empty())
            .map(|items| items[index(items.len())].clone()),
    };
    Ok(item.unwrap_or_else(|| cx.undefined(Cause::Other(format!("No {which} item, sequence was empty.")))))
}

/// Follows a path such as `user.groups.0`. `None` is the empty path.
fn pluck(cx: &Interpreter, item: &Obj, path: &Obj, default: Option<&Obj>) -> Result<Obj> {
    let step = |owner: Obj, key: Obj| match (cx.item(&owner, &key)?, default) {
        (Obj::Undefined(_), Some(default)) => Ok(default.clone()),
        (found, _) => Ok(found),
    };
    let key = |part: &str| part.parse::<usize>().map_or_else(|_| part.into(), Obj::from);
    match path.as_str() {
        Some(path) => path.split('.').map(key).try_fold(item.clone(), step),
        None if path.is_none() => Ok(item.clone()),
        None => step(item.clone(), path.clone()),
    }
}

fn plucked(cx: &Interpreter, value: &Obj, args: &Args) -> Result<Vec<Obj>> {
    let path = args.or("attribute", Obj::None);
    value.items()?.iter().map(|item| pluck(cx, item, &path, args.given("default"))).collect()
}

fn folded(key: Obj, args: &Args) -> Result<Obj> {
    Ok(match key.as_str() {
        Some(text) if !args.flag("case_sensitive")? => text.to_lowercase().into(),
        _ => key,
    })
}

fn filled(items: &[Obj], size: usize, args: &Args) -> Obj {
    let filling = args.given("fill_with").into_iter().cycle().take(size - items.len());
    items.iter().chain(filling).cloned().collect()
}

fn group_by(cx: &mut Interpreter, value: &Obj, args: &Args) -> Result<Obj> {
    let label = |item: &Obj| pluck(cx, item, args.required("attribute")?, args.given("default"));
    let keyed = value
        .items()?
        .into_iter()
        .map(|item| Ok((folded(label(&item)?, args)?, item)))
        .collect::<Result<_>>()?;
    let sorted = sort(keyed, false)?;
    let groups = sorted.chunk_by(|(a, _), (b, _)| a.equals(b).unwrap_or(false));
    let members = |group: &[(Obj, Obj)]| group.iter().map(|(_, item)| item.clone()).collect();
    groups.map(|group| Ok(Obj::seq(SeqKind::Group, vec![label(&group[0].1)?, members(group)]))).collect()
}

fn map(cx: &mut Interpreter, value: &Obj, args: &Args) -> Result<Obj> {
    if !value.is_true()? {
        return Ok(Obj::generator(vec![]));
    }
    let items = match args.positional.split_first() {
        Some((name, rest)) => {
            let name = name.expect_str()?;
            let filter = builtins::FILTERS.get(name).ok_or_else(|| builtins::FILTERS.unknown(name))?;
            value.items()?.iter().map(|item| filter.call(cx, item, Args::new(rest, &args.keywords))).collect()
        }
        None if args.get("attribute").is_some() => plucked(cx, value, args),
        None => bail!("map requires a filter argument"),
    };
    items.map(Obj::generator)
}

/// `test` is a test's name and arguments, or nothing for plain truth.
fn select(
    cx: &mut Interpreter,
    value: &Obj,
    path: &Obj,
    test: &[Obj],
    args: &Args,
    keeps: bool,
) -> Result<Obj> {
    let mut kept = Vec::new();
    for item in if value.is_true()? { value.items()? } else { vec![] } {
        let mut verdict = pluck(cx, &item, path, None)?;
        if let Some((name, rest)) = test.split_first() {
            let name = name.expect_str()?;
            verdict = TESTS.get(name).ok_or_else(|| TESTS.unknown(name))?.call(
                cx,
                &verdict,
                Args::new(rest, &args.keywords),
            )?;
        }
        kept.extend((verdict.is_true()? == keeps).then_some(item));
    }
    Ok(Obj::generator(kept))
}
