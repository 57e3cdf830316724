//! Writes a value as Salt's `safe_dump` does.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::emitter::Emitter;
use super::error::is_false_space;
use super::quoting::{self, Quotes};
use crate::{Map, Value, repr};

/// A longer key is set apart from its value by `?`.
const MAX_INLINE_KEY_BYTES: usize = 128;
const BYTES_PER_BASE64_LINE: usize = 57;

/// The default is block style, indented by two.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// `{a: [1, 2]}` rather than a line for each entry.
    pub flow: bool,
    /// From 2 to 9. Anything else means 2.
    pub indent: usize,
}

/// Writes one document, with its keys sorted where they can be compared, and a final newline.
pub fn dump(value: &Value, style: &Style) -> String {
    write(value, style, &Layout::default(), true)
}

/// PyYAML's `default_flow_style=None`: a list or dict of scalars alone is in flow style.
pub fn dump_with_flow_leaves(value: &Value, style: &Style) -> String {
    write(value, style, &Layout { flow_leaves: true, ..Layout::default() }, true)
}

/// What a writer of shared values knows beyond the value itself.
#[derive(Debug, Default)]
pub struct Layout {
    /// As in [`dump_with_flow_leaves`].
    pub flow_leaves: bool,
    /// For the lists and dicts, which are counted from 0 in the order they are written.
    pub labels: HashMap<usize, Label>,
}

#[derive(Clone, Copy, Debug)]
pub enum Label {
    Anchor(usize),
    /// Written in place of the list or dict.
    Alias(usize),
}

/// Writes one document, with its keys in their own order.
pub fn dump_laid_out(value: &Value, style: &Style, layout: &Layout) -> String {
    write(value, style, layout, false)
}

fn write(value: &Value, style: &Style, layout: &Layout, sorts_keys: bool) -> String {
    let step = if (2..=9).contains(&style.indent) { style.indent } else { 2 };
    let mut dumper =
        Dumper { out: Emitter::new(), flow: style.flow, layout, sorts_keys, containers: 0, step };
    dumper.node(value, Place::Root, 0);
    dumper.out.finish()
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Place {
    Root,
    /// Of a list in block style.
    Item,
    Member,
    InlineKey,
    /// After `?`.
    ExplicitKey,
}

struct Dumper<'a> {
    out: Emitter,
    flow: bool,
    layout: &'a Layout,
    sorts_keys: bool,
    containers: usize,
    step: usize,
}

impl Dumper<'_> {
    /// `outer` is the indentation of the container that holds `value`.
    fn node(&mut self, value: &Value, place: Place, outer: usize) {
        if self.layout.flow_leaves && !self.flow && is_leaf(value) {
            self.flow = true;
            self.node(value, place, outer);
            self.flow = false;
            return;
        }
        if let Value::List(_) | Value::Map(_) = value {
            self.containers += 1;
            match self.layout.labels.get(&(self.containers - 1)) {
                Some(Label::Anchor(number)) => self.out.word(&format!("&id{number:03}")),
                Some(Label::Alias(number)) => return self.out.word(&format!("*id{number:03}")),
                None => {}
            }
        }
        let inner = outer + self.step;
        let block_indent = if place == Place::Root { 0 } else { inner };
        match value {
            Value::Null => self.out.word("null"),
            Value::Bool(flag) => self.out.word(if *flag { "true" } else { "false" }),
            Value::Int(number) => self.out.word(&number.to_string()),
            Value::Float(number) => self.out.word(&float(*number)),
            Value::Str(text) => {
                let is_key = matches!(place, Place::InlineKey | Place::ExplicitKey);
                let quotes = match quoting::choose(text, self.flow && place != Place::Root) {
                    // Unquoted, our reader would refuse it as bad indentation.
                    Quotes::None if is_key && text.starts_with(is_false_space) => Quotes::Single,
                    quotes => quotes,
                };
                self.out.string(text, quotes, inner, place != Place::InlineKey);
            }
            Value::Bytes(bytes) => self.binary(bytes, place, inner),
            Value::List(items) if self.flow || items.is_empty() => self.flow_list(items, inner),
            // A list under `key:` stands at the key's own indentation.
            Value::List(items) => {
                let is_under_key = place != Place::Item && !self.out.in_margin();
                self.block_list(items, if is_under_key { outer } else { block_indent })
            }
            Value::Map(map) if self.flow || map.is_empty() => self.flow_map(map, inner),
            Value::Map(map) => self.block_map(map, block_indent),
        }
    }

    fn binary(&mut self, bytes: &[u8], place: Place, indent: usize) {
        let lines: String =
            bytes.chunks(BYTES_PER_BASE64_LINE).map(|line| STANDARD.encode(line) + "\n").collect();
        self.out.word("!!binary");
        if bytes.is_empty() || (self.flow && place != Place::Root) {
            self.out.string(&lines, Quotes::Double, indent, false);
        } else {
            self.out.literal_block(&lines, indent);
        }
    }

    fn block_list(&mut self, items: &[Value], indent: usize) {
        for item in items {
            self.out.marker("-", indent);
            self.node(item, Place::Item, indent);
        }
    }

    fn block_map(&mut self, map: &Map, indent: usize) {
        for (key, value) in entries(map, self.sorts_keys) {
            if fits_inline(key) {
                self.out.start_line(indent);
                self.inline_key(key, indent);
            } else {
                self.out.marker("?", indent);
                self.node(key, Place::ExplicitKey, indent);
                self.out.marker(":", indent);
            }
            self.node(value, Place::Member, indent);
        }
    }

    fn flow_list(&mut self, items: &[Value], indent: usize) {
        self.out.open_bracket("[");
        for (index, item) in items.iter().enumerate() {
            self.start_flow_member(index, indent);
            self.node(item, Place::Member, indent);
        }
        self.out.attach("]");
    }

    fn flow_map(&mut self, map: &Map, indent: usize) {
        self.out.open_bracket("{");
        for (index, (key, value)) in entries(map, self.sorts_keys).into_iter().enumerate() {
            self.start_flow_member(index, indent);
            if fits_inline(key) {
                self.inline_key(key, indent);
            } else {
                self.out.word("?");
                self.node(key, Place::ExplicitKey, indent);
                self.out.fold_if_long(indent);
                self.out.word(":");
            }
            self.node(value, Place::Member, indent);
        }
        self.out.attach("}");
    }

    fn start_flow_member(&mut self, index: usize, indent: usize) {
        if index > 0 {
            self.out.attach(",");
        }
        self.out.fold_if_long(indent);
    }

    fn inline_key(&mut self, key: &Value, indent: usize) {
        self.node(key, Place::InlineKey, indent);
        self.out.attach(":");
    }
}

fn is_leaf(value: &Value) -> bool {
    let is_scalar = |value: &Value| !matches!(value, Value::Bytes(_) | Value::List(_) | Value::Map(_));
    match value {
        Value::List(items) => items.iter().all(is_scalar),
        Value::Map(map) => map.keys().chain(map.values()).all(is_scalar),
        _ => false,
    }
}

fn entries(map: &Map, sorts_keys: bool) -> Vec<(&Value, &Value)> {
    sorts_keys.then(|| map.sorted_entries()).flatten().unwrap_or_else(|| map.iter().collect())
}

fn fits_inline(key: &Value) -> bool {
    match key {
        Value::Str(text) => text.len() <= MAX_INLINE_KEY_BYTES && !text.contains(quoting::is_break),
        Value::Bytes(_) | Value::List(_) | Value::Map(_) => !key.is_truthy(),
        _ => true,
    }
}

fn float(number: f64) -> String {
    let text = repr::float(number);
    if !number.is_finite() {
        text.replace("inf", ".inf").replace("nan", ".nan")
    } else if text.contains('.') {
        text
    } else {
        // Without a dot it would read back as a string.
        text.replace('e', ".0e")
    }
}
