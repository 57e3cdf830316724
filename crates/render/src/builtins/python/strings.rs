//! The methods of strings and bytes.

use brine_value::text::{is_space, lines, lines_with_ends};

use super::fields;
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail, fault};
use crate::limits::{check_items, check_text, push, repeat};
use crate::object::Obj;
use crate::object::lookup::clamp;

pub const METHODS: &[Builtin] = &[
    Builtin("lower casefold", "", |_, text, _| map(text, str::to_lowercase)),
    Builtin("upper", "", |_, text, _| map(text, str::to_uppercase)),
    Builtin("capitalize", "", |_, text, _| map(text, capitalize)),
    Builtin("title", "", |_, text, _| map(text, title)),
    Builtin("swapcase", "", |_, text, _| map(text, |text| recase(text, |_, c| c.is_lowercase()))),
    Builtin("strip", "chars", |_, text, args| strip(text, args, [true, true])),
    Builtin("lstrip", "chars", |_, text, args| strip(text, args, [true, false])),
    Builtin("rstrip", "chars", |_, text, args| strip(text, args, [false, true])),
    Builtin("removeprefix", "prefix", |_, text, args| {
        Ok(text.expect_str()?.strip_prefix(args.str("prefix")?).map_or(text.clone(), |rest| text.like(rest)))
    }),
    Builtin("removesuffix", "suffix", |_, text, args| {
        Ok(text.expect_str()?.strip_suffix(args.str("suffix")?).map_or(text.clone(), |rest| text.like(rest)))
    }),
    Builtin("split", "sep maxsplit", |_, text, args| split(text.expect_str()?, args, false)),
    Builtin("rsplit", "sep maxsplit", |_, text, args| split(text.expect_str()?, args, true)),
    Builtin("splitlines", "keepends", |_, text, args| {
        let text = text.expect_str()?;
        check_items(lines(text).count())?;
        Ok(if args.flag("keepends")? { lines_with_ends(text).collect() } else { lines(text).collect() })
    }),
    Builtin("partition", "sep", |_, text, args| {
        let (text, sep) = (text.expect_str()?, separator(args.str("sep")?)?);
        Ok(Obj::tuple(
            text.split_once(sep).map_or([text, "", ""], |(head, tail)| [head, sep, tail]).map(Obj::from),
        ))
    }),
    Builtin("rpartition", "sep", |_, text, args| {
        let (text, sep) = (text.expect_str()?, separator(args.str("sep")?)?);
        Ok(Obj::tuple(
            text.rsplit_once(sep).map_or(["", "", text], |(head, tail)| [head, sep, tail]).map(Obj::from),
        ))
    }),
    Builtin("join", "items", |_, text, args| {
        let items = args.required("items")?.items()?;
        items.iter().try_for_each(|item| item.expect_str().map(drop))?;
        Ok(text.like(join(&items, text.expect_str()?)?))
    }),
    Builtin("replace", "old new count", |_, text, args| {
        Ok(text.like(replace(text.expect_str()?, args.str("old")?, args.str("new")?, args.limit("count")?)?))
    }),
    Builtin("startswith", "affix start end", |_, text, args| {
        has_affix(text, args, |text, affix| text.starts_with(affix))
    }),
    Builtin("endswith", "affix start end", |_, text, args| {
        has_affix(text, args, |text, affix| text.ends_with(affix))
    }),
    Builtin("find", "sub start end", |_, text, args| Ok(find(text, args, false)?.unwrap_or(Obj::Int(-1)))),
    Builtin("rfind", "sub start end", |_, text, args| Ok(find(text, args, true)?.unwrap_or(Obj::Int(-1)))),
    Builtin("index", "sub start end", |_, text, args| {
        find(text, args, false)?.ok_or_else(|| fault!("substring not found"))
    }),
    Builtin("rindex", "sub start end", |_, text, args| {
        find(text, args, true)?.ok_or_else(|| fault!("substring not found"))
    }),
    Builtin("count", "sub start end", |_, text, args| {
        Ok(window(text, args)?.1.matches(args.str("sub")?).count().into())
    }),
    Builtin("ljust", "width fillchar", |_, text, args| {
        pad(text, args.int("width")?, args.str_or("fillchar", " ")?, |_, _| 0)
    }),
    Builtin("rjust", "width fillchar", |_, text, args| {
        pad(text, args.int("width")?, args.str_or("fillchar", " ")?, |missing, _| missing)
    }),
    Builtin("center", "width fillchar", |_, text, args| {
        center(text, args.int("width")?, args.str_or("fillchar", " ")?)
    }),
    Builtin("zfill", "width", |_, text, args| {
        let zeros = repeat("0", args.int("width")?.saturating_sub(text.length()? as i128))?;
        let text = text.expect_str()?;
        let (sign, digits) = text.split_at(text.starts_with(['+', '-']).into());
        Ok([sign, &zeros, digits].concat().into())
    }),
    Builtin("expandtabs", "tabsize", |_, text, args| {
        expand_tabs(text.expect_str()?, args.int_or("tabsize", 8)?)
    }),
    Builtin("format", "* **", |cx, text, args| Ok(text.like(fields::format(cx, text.expect_str()?, args)?))),
    Builtin("format_map", "mapping", |cx, text, args| {
        let entries = args.required("mapping")?.expect_dict()?.to_vec().into_iter();
        let keywords =
            entries.map(|(key, value)| Ok((key.value().text()?, value))).collect::<Result<Vec<_>>>()?;
        Ok(text.like(fields::format(cx, text.expect_str()?, &Args::new(&[], &keywords))?))
    }),
    Builtin("encode", "encoding errors", |_, text, args| {
        encode(text.expect_str()?, args.str_or("encoding", "utf-8")?)
    }),
    Builtin("isalpha", "", |_, text, _| consists_of(text, char::is_alphabetic)),
    Builtin("isalnum", "", |_, text, _| consists_of(text, char::is_alphanumeric)),
    Builtin("isdigit isdecimal isnumeric", "", |_, text, _| consists_of(text, char::is_numeric)),
    Builtin("isspace", "", |_, text, _| consists_of(text, is_space)),
    Builtin("isascii", "", |_, text, _| Ok(text.expect_str()?.is_ascii().into())),
    Builtin("isprintable", "", |_, text, _| Ok((!text.expect_str()?.contains(char::is_control)).into())),
    Builtin("islower", "", |_, text, _| Ok(is_cased_as(text.expect_str()?, str::to_lowercase).into())),
    Builtin("isupper", "", |_, text, _| Ok(is_cased_as(text.expect_str()?, str::to_uppercase).into())),
    Builtin("istitle", "", |_, text, _| Ok(is_cased_as(text.expect_str()?, title).into())),
    Builtin("isidentifier", "", |_, text, _| match text.expect_str()?.starts_with(char::is_numeric) {
        true => Ok(false.into()),
        false => consists_of(text, |c| c.is_alphanumeric() || c == '_'),
    }),
];

pub const BYTES_METHODS: &[Builtin] = &[
    Builtin("decode", "encoding errors", |_, bytes, args| {
        let bytes = bytes_of(bytes)?;
        match codec(args.str_or("encoding", "utf-8")?).as_str() {
            "latin1" | "iso88591" => Ok(String::from_iter(bytes.iter().map(|&byte| char::from(byte))).into()),
            "utf8" | "ascii" => {
                str::from_utf8(bytes).map(Obj::from).map_err(|error| fault!("cannot decode bytes: {error}"))
            }
            other => bail!("unknown encoding: {other}"),
        }
    }),
    Builtin("hex", "", |_, bytes, _| Ok(hex::encode(bytes_of(bytes)?).into())),
];

/// Bytes, or a string's UTF-8.
pub fn bytes_of(value: &Obj) -> Result<&[u8]> {
    if let Obj::Bytes(bytes) = value { Ok(bytes) } else { value.expect_str().map(str::as_bytes) }
}

fn codec(name: &str) -> String {
    name.to_lowercase().replace(['-', '_'], "")
}

pub fn encode(text: &str, encoding: &str) -> Result<Obj> {
    let narrow = |most: char| text.chars().map(|c| u8::try_from(c).ok().filter(|_| c <= most)).collect();
    let bytes: Option<Vec<u8>> = match codec(encoding).as_str() {
        "utf8" => Some(text.into()),
        "ascii" => narrow('\x7f'),
        "latin1" | "iso88591" => narrow('\u{ff}'),
        "utf16le" => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        _ => bail!("unknown encoding: {encoding}"),
    };
    Ok(Obj::Bytes(bytes.ok_or_else(|| fault!("'{encoding}' codec can't encode a character"))?.into()))
}

/// Changes a value's text.
pub fn map(value: &Obj, change: impl FnOnce(&str) -> String) -> Result<Obj> {
    Ok(value.like(change(&value.text()?)))
}

/// `is_upper` is given each character and the one before it.
pub fn recase(text: &str, is_upper: impl Fn(Option<char>, char) -> bool) -> String {
    let (mut out, mut previous) = (String::new(), None);
    for c in text.chars() {
        if is_upper(previous.replace(c), c) {
            out.extend(c.to_uppercase())
        } else {
            out.extend(c.to_lowercase())
        }
    }
    out
}

pub fn capitalize(text: &str) -> String {
    recase(text, |previous, _| previous.is_none())
}

fn title(text: &str) -> String {
    recase(text, |previous, _| !previous.is_some_and(is_cased))
}

fn is_cased(c: char) -> bool {
    c.is_lowercase() || c.is_uppercase()
}

pub fn is_cased_as(text: &str, case: fn(&str) -> String) -> bool {
    text.contains(is_cased) && case(text) == text
}

fn consists_of(text: &Obj, class: fn(char) -> bool) -> Result<Obj> {
    Ok((text.is_true()? && text.expect_str()?.chars().all(class)).into())
}

pub fn strip(value: &Obj, args: &Args, [start, end]: [bool; 2]) -> Result<Obj> {
    let (text, chars) = (value.text()?, args.optional_str("chars")?);
    let is_stripped = |c| chars.map_or_else(|| is_space(c), |chars| chars.contains(c));
    Ok(value.like(
        text.trim_start_matches(|c| start && is_stripped(c)).trim_end_matches(|c| end && is_stripped(c)),
    ))
}

fn separator(text: &str) -> Result<&str> {
    if text.is_empty() { Err(fault!("empty separator")) } else { Ok(text) }
}

fn split(text: &str, args: &Args, from_end: bool) -> Result<Obj> {
    let most = args.limit("maxsplit")?.min(crate::limits::MAX_ITEMS) + 1;
    let mut parts: Vec<&str> = match args.optional_str("sep")?.map(separator).transpose()? {
        Some(sep) if from_end => text.rsplitn(most, sep).collect(),
        Some(sep) => text.splitn(most, sep).collect(),
        None => words(text, most, from_end),
    };
    if from_end {
        parts.reverse();
    }
    Ok(parts.into_iter().collect())
}

fn words(mut rest: &str, most: usize, from_end: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        rest = if from_end { rest.trim_end_matches(is_space) } else { rest.trim_start_matches(is_space) };
        let cut = if from_end {
            rest.rsplit_once(is_space).map(|(rest, word)| (word, rest))
        } else {
            rest.split_once(is_space)
        };
        let Some((word, after)) = cut.filter(|_| words.len() + 1 < most) else { break };
        words.push(word);
        rest = after;
    }
    words.extend((!rest.is_empty()).then_some(rest));
    words
}

pub fn join(items: &[Obj], separator: &str) -> Result<String> {
    let mut out = String::new();
    for (index, item) in items.iter().enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        push(&mut out, &item.text()?)?;
    }
    Ok(out)
}

pub fn replace(text: &str, old: &str, new: &str, count: usize) -> Result<String> {
    check_text(text.matches(old).take(count).count().saturating_mul(new.len()))?;
    Ok(text.replacen(old, new, count))
}

/// The part between the arguments `start` and `end`, and how many characters precede it.
fn window<'a>(value: &'a Obj, args: &Args) -> Result<(usize, &'a str)> {
    let text = value.expect_str()?;
    if args.positional.len() < 2 {
        return Ok((0, text));
    }
    let length = value.length()?;
    let start = clamp(args.int_or("start", 0)?, length);
    let end = clamp(args.int_or("end", i128::MAX)?, length).max(start);
    let byte = |index| text.char_indices().nth(index).map_or(text.len(), |(at, _)| at);
    Ok((start, &text[byte(start)..byte(end)]))
}

fn has_affix(text: &Obj, args: &Args, has: fn(&str, &str) -> bool) -> Result<Obj> {
    let (_, text) = window(text, args)?;
    let affixes = match args.required("affix")? {
        Obj::Seq(seq) if seq.kind.is_tuple() => seq.to_vec(),
        affix => vec![affix.clone()],
    };
    affixes.iter().try_fold(false, |found, affix| Ok(found || has(text, affix.expect_str()?))).map(Obj::Bool)
}

fn find(text: &Obj, args: &Args, from_end: bool) -> Result<Option<Obj>> {
    let ((skipped, text), sub) = (window(text, args)?, args.str("sub")?);
    let at = if from_end { text.rfind(sub) } else { text.find(sub) };
    Ok(at.map(|at| (skipped + text[..at].chars().count()).into()))
}

fn pad(value: &Obj, width: i128, fill: &str, on_left: fn(i128, i128) -> i128) -> Result<Obj> {
    let text = value.text()?;
    let missing = width.saturating_sub(text.chars().count() as i128).max(0);
    let left = on_left(missing, width);
    Ok(value.like([&repeat(fill, left)?, &*text, &repeat(fill, missing - left)?].concat()))
}

pub fn center(value: &Obj, width: i128, fill: &str) -> Result<Obj> {
    pad(value, width, fill, |missing, width| missing / 2 + (missing & width & 1))
}

fn expand_tabs(text: &str, size: i128) -> Result<Obj> {
    let (mut out, mut column) = (String::new(), 0);
    for c in text.chars() {
        if c != '\t' {
            out.push(c);
            column = if matches!(c, '\n' | '\r') { 0 } else { column + 1 };
        } else if size > 0 {
            push(&mut out, &repeat(" ", size - column % size)?)?;
            column = 0;
        }
    }
    Ok(out.into())
}
