//! Global functions, Salt's among them, and the methods of what they make.

use std::cell::Cell;

use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail, fault};
use crate::interpreter::Special;
use crate::limits::{MAX_RANGE, exceeded};
use crate::object::{Dict, Obj, Seq, SeqKind};

pub const GLOBALS: &[Builtin] = &[
    Builtin("range", "start stop step", |_, _, args| range(args)),
    Builtin("dict", "* **", |_, _, args| Ok(dict(args, false)?.into())),
    Builtin("odict", "* **", |_, _, args| Ok(dict(args, true)?.into())),
    Builtin("namespace", "* **", |_, _, args| Ok(Special::Namespace(dict(args, false)?.into()).into())),
    Builtin("cycler", "first *", |_, _, args| {
        args.required("first")?;
        Ok(Special::Cycler {
            items: Seq::new(SeqKind::Tuple, args.positional.clone()),
            position: Cell::new(0),
        }
        .into())
    }),
    Builtin("joiner", "sep", |_, _, args| {
        Ok(Special::Joiner { separator: args.or("sep", ", ").text()?, is_used: Cell::new(false) }.into())
    }),
    Builtin("raise", "msg", |_, _, args| bail!("{}", args.required("msg")?.text()?)),
    Builtin("show_full_context", "", |cx, _, _| Ok(cx.context())),
    Builtin("ifelse", "* **", |cx, _, args| cx.call_host("match.ifelse", args)),
];

pub const LOOP_METHODS: &[Builtin] = &[
    Builtin("cycle", "*", |_, receiver, args| match special(receiver) {
        Some(Special::Loop(state)) if let Some(index) = state.index().checked_rem(args.positional.len()) => {
            Ok(args.positional[index].clone())
        }
        _ => bail!("no items for cycling given"),
    }),
    Builtin("changed", "*", |cx, receiver, args| {
        let Some(Special::Loop(state)) = special(receiver) else { bail!("expected a loop") };
        let now = Obj::tuple(args.positional.clone());
        cx.session.note_change(&now);
        Ok((!state.remembered.replace(Some(now.clone())).map_or(Ok(false), |before| before.equals(&now))?)
            .into())
    }),
];

pub const CYCLER_METHODS: &[Builtin] = &[
    Builtin("next", "", |_, receiver, _| {
        let (items, position) = cycler(receiver)?;
        Ok(items.get(position.replace((position.get() + 1) % items.len().max(1))).into())
    }),
    Builtin("reset", "", |_, receiver, _| {
        cycler(receiver).map(|(_, position)| position.set(0)).map(|()| Obj::None)
    }),
];

fn special(value: &Obj) -> Option<&Special> {
    if let Obj::Special(special) = value { Some(special) } else { None }
}

fn cycler(value: &Obj) -> Result<(&Seq, &Cell<usize>)> {
    match special(value) {
        Some(Special::Cycler { items, position }) => Ok((items, position)),
        _ => Err(fault!("expected a cycler")),
    }
}

fn dict(args: &Args, is_ordered: bool) -> Result<Dict> {
    let dict = Dict::new(is_ordered);
    args.update(&dict).map(|()| dict)
}

fn range(args: &Args) -> Result<Obj> {
    let (start, stop) = match args.get("stop") {
        Some(stop) => (args.int("start")?, stop.expect_int()?),
        None => (0, args.int("start")?),
    };
    let step = args.int_or("step", 1)?;
    if step == 0 {
        bail!("range() arg 3 must not be zero");
    }
    let numbers = std::iter::successors(Some(start), |number| number.checked_add(step));
    let numbers = numbers.take_while(|&number| if step > 0 { number < stop } else { number > stop });
    let items: Vec<_> = numbers.take(MAX_RANGE + 1).map(Obj::Int).collect();
    if items.len() > MAX_RANGE {
        return Err(exceeded(format!("Range too big: it has more than {MAX_RANGE} numbers")));
    }
    Ok(Obj::seq(SeqKind::Range, items))
}
