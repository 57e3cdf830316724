//! Python's `pprint.pformat`.

use brine_value::text::{is_space, lines_with_ends};

use crate::error::Result;
use crate::limits::{Walk, push};
use crate::object::compare::sort;
use crate::object::{Dict, Key, Obj, SeqKind};

const WIDTH: usize = 80;

pub fn format(value: &Obj) -> Result<String> {
    let mut out = String::new();
    write(&sorted(value, &mut Walk::default())?, 0, 0, &mut out).map(|()| out)
}

fn sorted(value: &Obj, walk: &mut Walk) -> Result<Obj> {
    match value.defined()? {
        Obj::Seq(seq) => walk.enter(seq.len(), |walk| {
            Ok(Obj::seq(seq.kind, seq.to_vec().iter().map(|item| sorted(item, walk)).collect::<Result<_>>()?))
        }),
        Obj::Dict(dict) => walk.enter(dict.len(), |walk| {
            let entries = dict
                .to_vec()
                .into_iter()
                .map(|(key, value)| Ok((key.value().clone(), (key, sorted(&value, walk)?))));
            let entries: Vec<(Obj, (Key, Obj))> = entries.collect::<Result<_>>()?;
            let entries =
                if dict.is_ordered { entries } else { sort(entries.clone(), false).unwrap_or(entries) };
            let mut copy = Dict::of(entries.into_iter().map(|(_, entry)| entry));
            copy.is_ordered = dict.is_ordered;
            Ok(copy.into())
        }),
        _ => Ok(value.clone()),
    }
}

/// `indent` columns precede the value on its first line, and `trailing` follow it on its last.
fn write(value: &Obj, indent: usize, trailing: usize, out: &mut String) -> Result<()> {
    let flat = value.repr()?;
    let (open, members, close): (_, Vec<_>, _) = match value {
        _ if indent + flat.chars().count() + trailing <= WIDTH => return push(out, &flat),
        Obj::Str(text) => return write_text(text, indent, trailing, out),
        Obj::Dict(dict) if dict.is_ordered && dict.len() > 0 => {
            let opening = "OrderedDict(";
            out.push_str(opening);
            write(&Obj::list(dict.pairs()), indent + opening.len(), trailing + 1, out)?;
            return push(out, ")");
        }
        Obj::Dict(dict) if !dict.is_ordered => {
            ("{", dict.to_vec().into_iter().map(|(key, value)| (Some(key), value)).collect(), "}")
        }
        Obj::Seq(seq) if seq.kind == SeqKind::List => {
            ("[", seq.to_vec().into_iter().map(|item| (None, item)).collect(), "]")
        }
        Obj::Seq(seq) if seq.kind.is_tuple() => (
            "(",
            seq.to_vec().into_iter().map(|item| (None, item)).collect(),
            if seq.len() == 1 { ",)" } else { ")" },
        ),
        _ => return push(out, &flat),
    };
    out.push_str(open);
    for (index, (key, member)) in members.iter().enumerate() {
        if index > 0 {
            push(out, &format!(",\n{}", " ".repeat(indent + 1)))?;
        }
        let label =
            key.as_ref().map(|key| key.value().repr()).transpose()?.map_or(String::new(), |key| key + ": ");
        out.push_str(&label);
        let trailing = if index + 1 == members.len() { trailing + close.len() } else { 1 };
        write(member, indent + 1 + label.chars().count(), trailing, out)?;
    }
    push(out, close)
}

/// As adjacent literals, in brackets if they are the whole value.
fn write_text(text: &str, indent: usize, trailing: usize, out: &mut String) -> Result<()> {
    let is_root = indent == 0;
    let (indent, trailing) = (indent + usize::from(is_root), trailing + usize::from(is_root));
    let (mut literals, mut remaining) = (Vec::new(), text.len());
    for line in lines_with_ends(text) {
        let (mut start, mut end) = (0, 0);
        while end < line.len() {
            let next = line.len()
                - line[end..].trim_start_matches(|c| !is_space(c)).trim_start_matches(is_space).len();
            remaining -= next - end;
            let width = Obj::from(&line[start..next]).repr()?.chars().count();
            if start < end && indent + width + if remaining == 0 { trailing } else { 0 } > WIDTH {
                literals.push(Obj::from(&line[start..end]).repr()?.into());
                start = end;
            }
            end = next;
        }
        literals.push(Obj::from(&line[start..]).repr()?.into());
    }
    let joined = crate::builtins::python::strings::join(&literals, &format!("\n{}", " ".repeat(indent)))?;
    match literals.len() {
        0 => push(out, "''"),
        2.. if is_root => push(out, &format!("({joined})")),
        _ => push(out, &joined),
    }
}
