//! The filters that Salt takes from Python's `itertools`.

use crate::builtins::{Args, Builtin};
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::limits::{check_items, to_count};
use crate::object::Obj;

pub const FILTERS: &[Builtin] = &[
    Builtin("zip", "*", |_, first, args| zip(first, args, usize::min)),
    Builtin("zip_longest", "* fillvalue", |_, first, args| zip(first, args, usize::max)),
    Builtin("compress", "selectors", |_, items, args| {
        let selectors =
            args.required("selectors")?.items()?.iter().map(Obj::is_true).collect::<Result<Vec<_>>>()?;
        Ok(Obj::generator(
            items
                .items()?
                .into_iter()
                .zip(selectors)
                .filter_map(|(item, keeps)| keeps.then_some(item))
                .collect(),
        ))
    }),
    Builtin("product", "* repeat", |cx, first, args| {
        let pools = pools(first, args)?;
        arrange(cx, &pools, pools.len().saturating_mul(to_count(args.int_or("repeat", 1)?)), |_, _| true)
    }),
    Builtin("permutations", "r", |cx, items, args| {
        let items = items.items()?;
        let length = to_count(args.int_or("r", items.len() as i128)?);
        arrange(cx, &[items], length, |chosen, next| !chosen.contains(&next))
    }),
    Builtin("combinations", "r", |cx, items, args| {
        arrange(cx, &[items.items()?], to_count(args.int("r")?), |chosen, next| chosen.last() < Some(&next))
    }),
    Builtin("combinations_with_replacement", "r", |cx, items, args| {
        arrange(cx, &[items.items()?], to_count(args.int("r")?), |chosen, next| chosen.last() <= Some(&next))
    }),
];

fn pools(first: &Obj, args: &Args) -> Result<Vec<Vec<Obj>>> {
    let mut total = 0;
    let pool = |source: &Obj| {
        let items = source.items()?;
        total += items.len();
        check_items(total).map(|()| items)
    };
    [first].into_iter().chain(&args.positional).map(pool).collect()
}

fn zip(first: &Obj, args: &Args, length: fn(usize, usize) -> usize) -> Result<Obj> {
    let (pools, fill) = (pools(first, args)?, args.or("fillvalue", Obj::None));
    let length = pools.iter().map(Vec::len).reduce(length).unwrap_or(0);
    check_items(length * pools.len())?;
    let row = |index| {
        Obj::tuple(Vec::from_iter(
            pools.iter().map(|pool: &Vec<Obj>| Obj::clone(pool.get(index).unwrap_or(&fill))),
        ))
    };
    Ok(Obj::generator((0..length).map(row).collect()))
}

/// Every tuple of `length` items, one from each pool in turn, whose indices `allows` lets follow one another.
fn arrange(
    cx: &Interpreter,
    pools: &[Vec<Obj>],
    length: usize,
    allows: fn(&[usize], usize) -> bool,
) -> Result<Obj> {
    let mut choices = vec![vec![]];
    for (place, pool) in pools.iter().cycle().take(length).enumerate() {
        cx.spend((1 + choices.len() * pool.len()).saturating_mul(place + 1))?;
        let extensions = |chosen: Vec<usize>| {
            Vec::from_iter(
                (0..pool.len())
                    .filter(|&next| allows(&chosen, next))
                    .map(|next| [&chosen[..], &[next]].concat()),
            )
        };
        choices = choices.into_iter().flat_map(extensions).collect();
    }
    let tuple = |chosen: &Vec<usize>| {
        Obj::tuple(Vec::from_iter(
            chosen.iter().zip(pools.iter().cycle()).map(|(&index, pool)| pool[index].clone()),
        ))
    };
    Ok(Obj::generator(choices.iter().map(tuple).collect()))
}
