//! Python's `json.dumps`.

use brine_value::json;

use crate::builtins::Args;
use crate::error::{Result, bail};
use crate::limits::{Walk, push, repeat};
use crate::object::compare::sort;
use crate::object::{Obj, SeqKind};

pub struct Style {
    indent: Option<String>,
    /// After a member, and after a key.
    separators: [String; 2],
    sorts_keys: bool,
    ensure_ascii: bool,
}

impl Style {
    /// The flags are what holds where the arguments are silent.
    pub fn from_args(args: &Args, sorts_keys: bool, ensure_ascii: bool) -> Result<Self> {
        let indent = args.given("indent").map(|indent| match indent.as_str() {
            Some(text) => Ok(text.to_owned()),
            None => repeat(" ", indent.expect_int()?),
        });
        let separators = match args.given("separators").map(Obj::items).transpose()?.as_deref() {
            Some([member, key]) => [member.expect_str()?, key.expect_str()?].map(String::from),
            Some(_) => bail!("separators must be a pair"),
            None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
        };
        Ok(Self {
            indent: indent.transpose()?,
            separators,
            sorts_keys: args.flag_or("sort_keys", sorts_keys)?,
            ensure_ascii: args.flag_or("ensure_ascii", ensure_ascii)?,
        })
    }

    fn write(&self, value: &Obj, depth: usize, out: &mut String, walk: &mut Walk) -> Result<()> {
        let (brackets, members): (_, Vec<_>) = match value.defined()? {
            Obj::Seq(seq) if seq.kind == SeqKind::List || seq.kind.is_tuple() => {
                (["[", "]"], seq.to_vec().into_iter().map(|item| (Obj::None, item)).collect())
            }
            Obj::Dict(dict) => {
                let entries =
                    dict.to_vec().into_iter().map(|(key, value)| (key.value().clone(), value)).collect();
                (["{", "}"], if self.sorts_keys { sort(entries, false)? } else { entries })
            }
            _ => return push(out, &self.scalar(value)?),
        };
        out.push_str(brackets[0]);
        for (index, (key, member)) in members.iter().enumerate() {
            push(out, if index > 0 { &self.separators[0] } else { "" })?;
            self.new_line(depth + 1, out)?;
            if value.as_dict().is_some() {
                let key = if key.as_str().is_some() { key.clone() } else { self.scalar(key)?.into() };
                push(out, &(self.scalar(&key)? + &self.separators[1]))?;
            }
            walk.enter(1, |walk| self.write(member, depth + 1, out, walk))?;
        }
        if !members.is_empty() {
            self.new_line(depth, out)?;
        }
        push(out, brackets[1])
    }

    fn scalar(&self, value: &Obj) -> Result<String> {
        if let Obj::Seq(_) | Obj::Bytes(_) | Obj::Special(_) = value {
            let error = crate::error::fault!("Object of type {} is not JSON serializable", value.type_name());
            return Err(if let Obj::Seq(_) = value {
                error.hint("pass it through `| list` first")
            } else {
                error
            });
        }
        Ok(json::dump(
            &value.to_value()?,
            &json::Style { ensure_ascii: self.ensure_ascii, ..Default::default() },
        ))
    }

    fn new_line(&self, depth: usize, out: &mut String) -> Result<()> {
        let Some(indent) = &self.indent else { return Ok(()) };
        out.push('\n');
        (0..depth).try_for_each(|_| push(out, indent))
    }
}

pub fn dump(value: &Obj, style: &Style) -> Result<String> {
    let mut out = String::new();
    style.write(value, 0, &mut out, &mut Walk::default()).map(|()| out)
}
