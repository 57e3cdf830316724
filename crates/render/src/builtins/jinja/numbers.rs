//! Jinja's filters for numbers.

use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail, fault};
use crate::object::Obj;
use crate::object::arithmetic::{Operator, parse_float, parse_int, truncate};

pub const FILTERS: &[Builtin] = &[
    Builtin("abs", "", |_, number, _| {
        Operator::Multiply
            .apply(number, &Obj::Int(if number.expect_float()?.is_sign_negative() { -1 } else { 1 }))
    }),
    Builtin("int", "default base", |_, value, args| {
        let base = u32::try_from(args.int_or("base", 10)?).unwrap_or(u32::MAX);
        let exact = value.defined()?.as_int().or_else(|| parse_int(value.as_str()?, base));
        Ok(exact
            .or_else(|| truncate(to_float(value)?))
            .map_or_else(|| args.or("default", Obj::Int(0)), Obj::Int))
    }),
    Builtin("float", "default", |_, value, args| {
        Ok(to_float(value.defined()?).map_or_else(|| args.or("default", 0.0), Obj::Float))
    }),
    Builtin("round", "precision method", |_, value, args| round(value, args)),
    Builtin("filesizeformat", "binary", |_, value, args| {
        let bytes = to_float(value.defined()?).ok_or_else(|| fault!("expected a number of bytes"))?;
        Ok(file_size(bytes, args.flag("binary")?).into())
    }),
];

pub fn to_float(value: &Obj) -> Option<f64> {
    value.as_float().or_else(|| parse_float(value.as_str()?))
}

fn round(value: &Obj, args: &Args) -> Result<Obj> {
    let (number, places) = (value.expect_float()?, args.int_or("precision", 0)?.clamp(-300, 300) as i32);
    let scale = 10f64.powi(places.abs());
    let scaled = |round: fn(f64) -> f64| {
        if places < 0 { round(number / scale) * scale } else { round(number * scale) / scale }
    };
    Ok(match (args.str_or("method", "common")?, value.as_int()) {
        ("ceil", _) => (scaled(f64::ceil) + 0.0).into(),
        ("floor", _) => scaled(f64::floor).into(),
        ("common", Some(whole)) => {
            Obj::Int(if places < 0 { scaled(f64::round_ties_even) as i128 } else { whole })
        }
        ("common", None) if places < 0 => scaled(f64::round_ties_even).into(),
        // Through decimal digits, because scaling would round twice.
        ("common", None) => format!("{number:.*}", places as usize).parse().unwrap_or(number).into(),
        _ => bail!("method must be common, ceil or floor"),
    })
}

fn file_size(bytes: f64, is_binary: bool) -> String {
    let (base, prefixes, suffix) =
        if is_binary { (1024f64, "KMGTPEZY", "iB") } else { (1000.0, "kMGTPEZY", "B") };
    match (1..=8).take_while(|&power| bytes >= base.powi(power)).zip(prefixes.chars()).last() {
        Some((power, prefix)) => format!("{:.1} {prefix}{suffix}", bytes / base.powi(power)),
        None if bytes == 1.0 => "1 Byte".into(),
        None => format!("{} Bytes", bytes as i128),
    }
}
