//! Salt's filters for text and regular expressions.

use std::rc::Rc;

use brine_target::Glob;
use brine_value::text::is_space;

use crate::builtins::python::strings::{capitalize, encode};
use crate::builtins::{Args, Builtin};
use crate::context::normalize;
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::limits::push;
use crate::object::Obj;
use crate::object::arithmetic::{parse_float, parse_int, truncate};
use crate::regex::{self, Flags, Match, Regex};

pub const TESTS: &[Builtin] = &[Builtin("match", "rgx ignorecase multiline", |cx, text, args| {
    Ok(pattern(cx, args)?.match_start(text.expect_str()?)?.is_some().into())
})];

pub const FILTERS: &[Builtin] = &[
    Builtin("regex_search", "rgx ignorecase multiline", |cx, text, args| {
        Ok(groups(pattern(cx, args)?.search(text.expect_str()?)?))
    }),
    Builtin("regex_match", "rgx ignorecase multiline", |cx, text, args| {
        Ok(groups(pattern(cx, args)?.match_start(text.expect_str()?)?))
    }),
    Builtin("regex_replace", "rgx val ignorecase multiline", |cx, text, args| {
        Ok(pattern(cx, args)?.subn(args.str("val")?, text.expect_str()?, 0)?.0.into())
    }),
    Builtin("regex_escape", "", |_, text, _| Ok(regex::escape(text.expect_str()?).into())),
    Builtin("skip", "", |_, _, _| Ok("".into())),
    Builtin("quote", "", |_, value, _| {
        let text = if value.is_true()? { value.expect_str()? } else { "" };
        let is_safe =
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
        Ok(if is_safe { text.into() } else { format!("'{}'", text.replace('\'', "'\"'\"'")).into() })
    }),
    Builtin("to_bool", "", |_, value, _| {
        Ok(Obj::Bool(match value.defined()? {
            Obj::Str(text) | Obj::Markup(text) => ["yes", "1", "true"].contains(&&*text.to_lowercase()),
            _ if value.as_list().is_some() || value.as_dict().is_some() => value.is_true()?,
            _ => value.as_int().is_some_and(|number| number > 0),
        }))
    }),
    Builtin("to_num str_to_num", "", |_, value, _| match value.as_str() {
        Some(text) => Ok(to_number(text)),
        None => Ok(value.as_int().or(truncate(value.expect_float()?)).into()),
    }),
    Builtin("to_bytes", "encoding errors", |_, value, args| match value {
        Obj::Bytes(_) => Ok(value.clone()),
        _ => encode(value.expect_str()?, args.str_or("encoding", "utf-8")?),
    }),
    Builtin("is_hex", "", |_, value, _| {
        // Digests are longer than any of our integers.
        let is_hex = |text: &str| {
            parse_int(text, 16).is_some()
                || (text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
        };
        Ok(value.as_str().is_some_and(is_hex).into())
    }),
    Builtin("contains_whitespace", "", |_, text, _| Ok(text.expect_str()?.contains(is_space).into())),
    Builtin("human_to_bytes", "default_unit handle_metric", |_, size, args| {
        Ok(Obj::Int(
            size_in_bytes(
                size.text()?.trim(),
                args.str_or("default_unit", "B")?,
                args.flag("handle_metric")?,
            )
            .unwrap_or(0),
        ))
    }),
    Builtin("to_snake_case", "", |_, text, _| Ok(snake_case(text.expect_str()?).into())),
    Builtin("to_camelcase", "uppercamel", |_, text, args| {
        let kept = usize::from(!args.flag("uppercamel")?);
        let words = text.expect_str()?.split('_').enumerate();
        Ok(String::from_iter(
            words.map(|(index, word)| if index < kept { word.into() } else { capitalize(word) }),
        )
        .into())
    }),
    Builtin("path_join", "* use_posixpath", |_, first, args| {
        let mut path = normalize(first.expect_str()?);
        for part in &args.positional {
            push(&mut path, &format!("/{}", normalize(part.expect_str()?)))?;
        }
        Ok(normalize(&path).into())
    }),
    Builtin("check_whitelist_blacklist", "whitelist blacklist", |cx, value, args| {
        let [allowed, denied] = ["whitelist", "blacklist"]
            .map(|list| is_listed(cx, value.expect_str()?, &args.or(list, Obj::None)));
        Ok((allowed? != Some(false) && denied? != Some(true)).into())
    }),
];

fn pattern(cx: &Interpreter, args: &Args) -> Result<Rc<Regex>> {
    let flag = |name, flag| args.flag(name).map(|is_set| if is_set { flag } else { Flags::NONE });
    cx.session.regex(
        args.str("rgx")?,
        flag("ignorecase", Flags::IGNORECASE)? | flag("multiline", Flags::MULTILINE)?,
    )
}

fn groups(found: Option<Match>) -> Obj {
    found.map_or(Obj::None, |found| match found.groups() {
        groups if groups.is_empty() => Obj::tuple([found.group(0).into()]),
        groups => Obj::tuple(Vec::from_iter(groups.into_iter().map(Obj::from))),
    })
}

pub fn to_number(text: &str) -> Obj {
    parse_int(text, 10)
        .map(Obj::Int)
        .or_else(|| parse_float(text).map(Obj::Float))
        .unwrap_or_else(|| text.into())
}

fn size_in_bytes(size: &str, default_unit: &str, is_metric: bool) -> Option<i128> {
    let unit = size.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &size[..size.len() - unit.len()];
    let unit = if unit.is_empty() { default_unit } else { unit.trim_start() }.to_lowercase();
    let power = "bkmgtpezy".find(unit.chars().next()?)? as u32;
    let base: i128 = match &unit[1..] {
        "b" if power > 0 && is_metric => 1000,
        "b" | "ib" if power > 0 => 1024,
        "" => 1024,
        _ => return None,
    };
    match number.parse::<i128>() {
        Ok(whole) => whole.checked_mul(base.pow(power)),
        Err(_) => truncate(number.parse::<f64>().ok()? * base.pow(power) as f64),
    }
}

fn snake_case(text: &str) -> String {
    let (chars, mut out) = (Vec::from_iter(text.chars()), String::new());
    let is_lower = |index: usize| chars.get(index).is_some_and(|c| c.is_lowercase());
    for (index, c) in chars.iter().enumerate() {
        out.extend(
            (index > 0 && c.is_uppercase() && (is_lower(index - 1) || is_lower(index + 1))).then_some('_'),
        );
        out.extend(c.to_lowercase());
    }
    out
}

/// Whether any of the patterns matches, as a glob or as a regular expression. `None` if there are none.
fn is_listed(cx: &Interpreter, text: &str, patterns: &Obj) -> Result<Option<bool>> {
    if !patterns.is_true()? {
        return Ok(None);
    }
    for pattern in if patterns.as_str().is_some() { vec![patterns.clone()] } else { patterns.items()? } {
        let pattern = pattern.expect_str()?;
        let whole =
            || cx.session.regex(&format!("\\A{pattern}\\Z"), Flags::NONE).ok()?.match_start(text).ok()?;
        if Glob::new(pattern).matches(text) || whole().is_some() {
            return Ok(Some(true));
        }
    }
    Ok(Some(false))
}
