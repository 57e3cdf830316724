//! Jinja's filters for text.

use brine_value::text::{is_space, lines};

use crate::builtins::python::strings::{capitalize, center, map, recase, replace, strip};
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail};
use crate::limits::{push, repeat, to_count};
use crate::object::format::percent;
use crate::object::{Dict, Obj};

pub const FILTERS: &[Builtin] = &[
    Builtin("string", "", |_, value, _| Ok(value.like(value.text()?))),
    Builtin("lower", "", |_, value, _| map(value, str::to_lowercase)),
    Builtin("upper", "", |_, value, _| map(value, str::to_uppercase)),
    Builtin("capitalize", "", |_, value, _| map(value, capitalize)),
    Builtin("title", "", |_, value, _| {
        Ok(recase(&value.text()?, |previous, _| previous.is_none_or(|c| is_space(c) || "-({[<".contains(c)))
            .into())
    }),
    Builtin("trim", "chars", |_, value, args| strip(value, args, [true, true])),
    Builtin("center", "width", |_, value, args| center(value, args.int_or("width", 80)?, " ")),
    Builtin("replace", "old new count", |_, value, args| {
        let (old, new) = (args.required("old")?.text()?, args.required("new")?.text()?);
        Ok(replace(&value.text()?, &old, &new, args.limit("count")?)?.into())
    }),
    Builtin("format", "* **", |_, value, args| {
        let operand = match (&args.positional[..], &args.keywords[..]) {
            (positional, []) => Obj::tuple(positional),
            ([], keywords) => Dict::of(keywords.iter().cloned()).into(),
            _ => bail!("can't handle positional and keyword arguments at the same time"),
        };
        Ok(value.like(percent(&value.text()?, &operand)?))
    }),
    Builtin("indent", "width first blank", |_, value, args| indent(value, args)),
    Builtin("truncate", "length killwords end leeway", |_, value, args| truncate(value, args)),
    Builtin("wordcount", "", |_, value, _| {
        Ok(value.text()?.split(|c| !is_word(c)).filter(|word| !word.is_empty()).count().into())
    }),
    Builtin("wordwrap", "width break_long_words wrapstring break_on_hyphens", |_, value, args| {
        wrap(value.expect_str()?, args)
    }),
];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn indent(value: &Obj, args: &Args) -> Result<Obj> {
    let margin = match args.get("width").and_then(Obj::as_str) {
        Some(margin) => margin.into(),
        None => repeat(" ", args.int_or("width", 4)?)?,
    };
    let (first, blank, mut out) = (args.flag("first")?, args.flag("blank")?, String::new());
    for (index, line) in lines(&format!("{}\n", value.expect_str()?)).enumerate() {
        out.extend((index > 0).then_some('\n'));
        let is_indented = if index == 0 { first } else { blank || !line.is_empty() };
        out.push_str(if is_indented { &margin } else { "" });
        push(&mut out, line)?;
    }
    Ok(value.like(out))
}

fn truncate(value: &Obj, args: &Args) -> Result<Obj> {
    let (length, end) = (to_count(args.int_or("length", 255)?), args.str_or("end", "...")?);
    let Some(kept) = length.checked_sub(end.chars().count()) else {
        bail!("expected length >= {}", end.len())
    };
    if value.length()? <= length.saturating_add(to_count(args.int_or("leeway", 5)?)) {
        return Ok(value.clone());
    }
    let head: String = value.expect_str()?.chars().take(kept).collect();
    let words = head.rsplit_once(' ').map_or(&*head, |(words, _)| words);
    Ok(value.like([if args.flag("killwords")? { &head } else { words }, end].concat()))
}

fn wrap(text: &str, args: &Args) -> Result<Obj> {
    let (width, newline) = (to_count(args.int_or("width", 79)?), args.str_or("wrapstring", "\n")?);
    if width == 0 {
        bail!("invalid width (must be > 0)");
    }
    let (breaks_words, at_hyphens) =
        (args.flag_or("break_long_words", true)?, args.flag_or("break_on_hyphens", true)?);
    let mut out = String::new();
    for (number, paragraph) in lines(text).enumerate() {
        push(&mut out, if number > 0 { newline } else { "" })?;
        let chars: Vec<char> = paragraph.chars().collect();
        for (index, line) in fill(chunks(&chars, at_hyphens), width, breaks_words).iter().enumerate() {
            push(&mut out, if index > 0 { newline } else { "" })?;
            out.push_str(line);
        }
    }
    Ok(out.into())
}

/// Words and the gaps between them, the last first.
fn chunks(chars: &[char], at_hyphens: bool) -> Vec<&[char]> {
    let letters = |range: std::ops::Range<usize>| {
        chars.get(range).is_some_and(|run| run.iter().all(|c| c.is_alphabetic()))
    };
    let after_hyphen =
        |at: usize| at >= 3 && chars[at - 1] == '-' && letters(at - 3..at - 1) && letters(at..at + 2);
    let is_boundary = |&at: &usize| {
        at == 0 || is_space(chars[at - 1]) != is_space(chars[at]) || (at_hyphens && after_hyphen(at))
    };
    let mut end = chars.len();
    (0..end)
        .rev()
        .filter(is_boundary)
        .map(|start| &chars[start..std::mem::replace(&mut end, start)])
        .collect()
}

fn fill(mut chunks: Vec<&[char]>, width: usize, breaks_words: bool) -> Vec<String> {
    let is_gap = |chunk: &mut &[char]| chunk.iter().all(|&c| is_space(c));
    let mut lines = Vec::new();
    while !chunks.is_empty() {
        chunks.pop_if(|chunk| !lines.is_empty() && is_gap(chunk));
        let (mut line, mut room) = (Vec::new(), width);
        while let Some(chunk) = chunks.pop_if(|chunk| chunk.len() <= room) {
            room -= chunk.len();
            line.push(chunk);
        }
        if let Some(long) = chunks.pop_if(|chunk| chunk.len() > width && (breaks_words || line.is_empty())) {
            let (head, tail) = long.split_at(if breaks_words { room } else { long.len() });
            line.push(head);
            chunks.extend((!tail.is_empty()).then_some(tail));
        }
        line.pop_if(is_gap);
        lines.extend((!line.is_empty()).then(|| String::from_iter(line.concat())));
    }
    lines
}
