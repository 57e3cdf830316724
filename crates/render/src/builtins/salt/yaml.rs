//! Prepares a value for the YAML writer: the order of its keys, and the anchors of its shared parts.

use std::collections::HashMap;

use brine_value::yaml::{self, Label, Layout, Style};
use brine_value::{Map, Value};

use crate::builtins::Args;
use crate::error::Result;
use crate::limits::{Walk, to_count};
use crate::object::Obj;
use crate::object::compare::sort;

/// The `yaml` filter. Without a `flow`, only the innermost containers are in flow style.
pub fn dump(value: &Obj, flow: Option<&Obj>) -> Result<String> {
    let text = Preparer { sorts: |is_ordered| !is_ordered, ..Preparer::new() }.write(value, flow, 0)?;
    Ok(text.trim().into())
}

/// Salt's serializer, which sorts ordered dicts too.
pub fn serialize(value: &Obj, args: &Args) -> Result<String> {
    let preparer = if args.flag_or("sort_keys", true)? {
        Preparer::new()
    } else {
        Preparer { sorts: |_| false, ..Preparer::new() }
    };
    let text =
        preparer.write(value, args.given("default_flow_style"), to_count(args.int_or("indent", 2)?))?;
    let start = if args.flag("explicit_start")? {
        if text.starts_with(['{', '[']) { "--- " } else { "---\n" }
    } else {
        ""
    };
    Ok(format!("{start}{}", text.strip_suffix('\n').unwrap_or(&text)))
}

struct Preparer {
    /// Whether to sort a dict, given whether it is an ordered one.
    sorts: fn(bool) -> bool,
    /// The number of each container, by its address.
    seen: HashMap<usize, usize>,
    containers: usize,
    anchors: usize,
    labels: HashMap<usize, Label>,
}

impl Preparer {
    fn new() -> Self {
        Self { sorts: |_| true, seen: HashMap::new(), containers: 0, anchors: 0, labels: HashMap::new() }
    }

    fn write(mut self, value: &Obj, flow: Option<&Obj>, indent: usize) -> Result<String> {
        let value = self.prepare(value, &mut Walk::default())?;
        let style = Style { flow: flow.map_or(Ok(false), Obj::is_true)?, indent };
        Ok(yaml::dump_laid_out(&value, &style, &Layout { flow_leaves: flow.is_none(), labels: self.labels }))
    }

    fn prepare(&mut self, value: &Obj, walk: &mut Walk) -> Result<Value> {
        let (Obj::Seq(_) | Obj::Dict(_), Some(address)) = (value.defined()?, value.address()) else {
            return value.to_value_within(walk);
        };
        let number = self.containers;
        self.containers += 1;
        let first = *self.seen.entry(address).or_insert(number);
        if first != number {
            let (Label::Anchor(anchor) | Label::Alias(anchor)) =
                *self.labels.entry(first).or_insert_with(|| {
                    self.anchors += 1;
                    Label::Anchor(self.anchors)
                });
            self.labels.insert(number, Label::Alias(anchor));
            return Ok(Value::List(vec![]));
        }
        let dict = match value {
            Obj::Dict(dict) => dict,
            _ => return self.list(&value.items()?, walk),
        };
        let mut entries: Vec<_> =
            dict.to_vec().into_iter().map(|(key, value)| (key.value().clone(), value)).collect();
        if (self.sorts)(dict.is_ordered) {
            entries = sort(entries.clone(), false).unwrap_or(entries);
        }
        walk.enter(entries.len(), |walk| {
            let entries =
                entries.iter().map(|(key, value)| Ok((self.prepare(key, walk)?, self.prepare(value, walk)?)));
            entries.collect::<Result<Map>>().map(Value::Map)
        })
    }

    fn list(&mut self, items: &[Obj], walk: &mut Walk) -> Result<Value> {
        walk.enter(items.len(), |walk| items.iter().map(|item| self.prepare(item, walk)).collect())
    }
}
