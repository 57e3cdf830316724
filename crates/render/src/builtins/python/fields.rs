//! `str.format`.

use crate::builtins::Args;
use crate::error::{Result, bail, fault};
use crate::interpreter::Interpreter;
use crate::limits::push;
use crate::object::Obj;
use crate::object::format::with_spec;

pub fn format(cx: &Interpreter, pattern: &str, args: &Args) -> Result<String> {
    Fields { cx, args, next: 0 }.expand(pattern, 0)
}

struct Fields<'a, 'i> {
    cx: &'a Interpreter<'i>,
    args: &'a Args,
    /// The argument that `{}` takes.
    next: usize,
}

impl Fields<'_, '_> {
    fn expand(&mut self, mut rest: &str, depth: usize) -> Result<String> {
        let mut out = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            let (brace, after) = rest[at..].split_at(1);
            out.push_str(&rest[..at]);
            if let Some(after) = after.strip_prefix(brace) {
                out.push_str(brace);
                rest = after;
                continue;
            }
            let mut open = 1;
            let end = after.find(|c| {
                open += i32::from(c == '{') - i32::from(c == '}');
                open == 0
            });
            let Some(end) = end.filter(|_| brace == "{" && depth < 2) else {
                return Err(fault!("Single '{brace}' encountered in format string")
                    .hint("write a literal brace twice"));
            };
            push(&mut out, &self.field(&after[..end], depth)?)?;
            rest = &after[end + 1..];
        }
        Ok(out + rest)
    }

    fn field(&mut self, field: &str, depth: usize) -> Result<String> {
        let (path, spec) = field.split_once(':').unwrap_or((field, ""));
        let value = match path.split_once('!') {
            None => self.lookup(path)?,
            Some((path, "s")) => self.lookup(path)?.text()?.into(),
            Some((path, "r" | "a")) => self.lookup(path)?.repr()?.into(),
            Some((_, other)) => bail!("Unknown conversion specifier {other}"),
        };
        with_spec(&value, &self.expand(spec, depth + 1)?)
    }

    fn lookup(&mut self, path: &str) -> Result<Obj> {
        let mut steps = path.split(['.', '[']);
        let first = steps.next().unwrap_or_default();
        let value = match first.parse::<usize>() {
            Ok(index) => self.args.positional.get(index),
            Err(_) if first.is_empty() => {
                self.next += 1;
                self.args.positional.get(self.next - 1)
            }
            Err(_) => self.args.get(first),
        };
        let value = value.ok_or_else(|| fault!("format() has no argument for {{{first}}}"))?;
        steps.try_fold(value.clone(), |owner, step| match step.strip_suffix(']') {
            Some(key) => self.cx.item(&owner, &key.parse().map_or_else(|_| key.into(), Obj::Int)),
            None => self.cx.attribute(&owner, &step.into()),
        })
    }
}
