//! Builds a value from the parser's events.

use std::collections::HashMap;

use super::error::{Error, Position, false_space_hint, is_false_space};
use super::libyaml::{Event, Kind, Parser};
use super::lines::{Children, Lines};
use super::{quoting, scalar};
use crate::{MAX_DEPTH, Map, Value};

/// Roughly how much memory the copies that anchors and aliases make may take, in one document.
pub const MAX_ALIAS_BYTES: usize = 128 << 20;

/// Reads one document. An empty one is `None`.
pub fn load(text: &str) -> Result<Value, Error> {
    Ok(Loader::new(text, false).document()?.value)
}

/// The same for text from a stranger, whose aliases may take less.
pub fn load_within(text: &str, max_alias_bytes: usize) -> Result<Value, Error> {
    let copies = Copies { bytes: 0, max_bytes: max_alias_bytes };
    Ok(Loader { copies, ..Loader::new(text, false) }.document()?.value)
}

/// Reads one document, and notes where its keys stand.
pub fn load_located(text: &str) -> Result<(Value, Lines), Error> {
    let Node { value, lines } = Loader::new(text, true).document()?;
    Ok((value, lines))
}

/// Reads another program's file. A value that would mean something else once written back is an error.
pub fn load_to_rewrite(text: &str) -> Result<Value, Error> {
    let mut parser = Parser::new(text);
    loop {
        let Event { kind, at, .. } = parser.next()?;
        match kind {
            Kind::StreamEnd => return load(text),
            Kind::Scalar { text, plain: true } if is_octal(&text) || quoting::is_timestamp(&text) => {
                return Err(at.error("an octal number or a date cannot be kept as it is; quote it"));
            }
            _ => {}
        }
    }
}

fn is_octal(text: &str) -> bool {
    let digits = text.trim_start_matches(['0', '_']);
    text.starts_with('0') && digits.len() > 1 && digits.bytes().all(|it| matches!(it, b'0'..=b'7' | b'_'))
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    lines: Lines,
}

struct Loader<'a> {
    parser: Parser<'a>,
    notes_lines: bool,
    /// `None` while the anchored node is being read.
    anchors: HashMap<String, Option<Node>>,
    copies: Copies,
}

struct Copies {
    bytes: usize,
    max_bytes: usize,
}

impl<'a> Loader<'a> {
    fn new(text: &'a str, notes_lines: bool) -> Self {
        let copies = Copies { bytes: 0, max_bytes: MAX_ALIAS_BYTES };
        Self { parser: Parser::new(text), notes_lines, anchors: HashMap::new(), copies }
    }

    fn document(mut self) -> Result<Node, Error> {
        if let Kind::StreamEnd = self.parser.next()?.kind {
            return Ok(Node::default());
        }
        let first = self.parser.next()?;
        let root = self.node(first, 0)?;
        match self.parser.next()? {
            Event { kind: Kind::StreamEnd, .. } => Ok(root),
            Event { at, .. } => {
                Err(at.error("expected a single document, but found another; remove the `---`"))
            }
        }
    }

    /// The first event of a container's next member.
    fn next_member(&mut self) -> Result<Option<Event>, Error> {
        let event = self.parser.next()?;
        Ok((!matches!(event.kind, Kind::End)).then_some(event))
    }

    /// Reads the node that `first` opens, inside `depth` containers.
    fn node(&mut self, first: Event, depth: usize) -> Result<Node, Error> {
        let Event { kind, at, anchor, tag } = first;
        if let Some(name) = &anchor
            && self.anchors.insert(name.clone(), None).is_some()
        {
            return Err(at.error(format!("found duplicate anchor `&{name}`; rename one of them")));
        }
        let tag = tag.as_deref().filter(|&tag| tag != "!").map(short_tag);
        let node = match kind {
            Kind::Alias(name) => self.alias(&name, at, depth)?,
            Kind::Scalar { text, plain } => {
                let tag = tag.unwrap_or_else(|| if plain { scalar::implicit_tag(&text) } else { "str" });
                let value = scalar::construct(tag, text).map_err(|message| at.error(message))?;
                Node { value, lines: Lines::default() }
            }
            Kind::SequenceStart | Kind::MappingStart if depth == MAX_DEPTH => return Err(too_deep(at)),
            Kind::SequenceStart => self.sequence(depth + 1)?,
            Kind::MappingStart => self.mapping(depth + 1)?,
            Kind::DocumentStart | Kind::StreamEnd | Kind::End => return Err(at.error("expected a value")),
        };
        let node = apply_container_tag(node, tag).map_err(|message| at.error(message))?;
        if let Some(name) = anchor {
            charge_copy(&mut self.copies, &node.value, at, depth)?;
            self.anchors.insert(name, Some(node.clone()));
        }
        Ok(node)
    }

    fn alias(&mut self, name: &str, at: Position, depth: usize) -> Result<Node, Error> {
        match self.anchors.get(name) {
            Some(Some(node)) => {
                charge_copy(&mut self.copies, &node.value, at, depth)?;
                Ok(node.clone())
            }
            Some(None) => Err(at.error(format!("the alias `*{name}` refers to a value that contains it"))),
            None => {
                Err(at.error(format!("found undefined alias `*{name}`; quote text that starts with `*`")))
            }
        }
    }

    fn sequence(&mut self, depth: usize) -> Result<Node, Error> {
        let mut items = Vec::new();
        let mut lines = Children::new();
        while let Some(first) = self.next_member()? {
            let line = first.at.line;
            let item = self.node(first, depth)?;
            if self.notes_lines {
                lines.insert(items.len().to_string(), (line, item.lines));
            }
            items.push(item.value);
        }
        Ok(Node { value: Value::List(items), lines: Lines::new(lines) })
    }

    fn mapping(&mut self, depth: usize) -> Result<Node, Error> {
        let mut own = Map::new();
        let mut key_lines = Vec::new();
        let mut lines = Children::new();
        let mut merged = Merged::default();
        while let Some(first) = self.next_member()? {
            let at = first.at;
            let key = self.key(first, depth)?;
            let first = self.parser.next()?;
            let node = self.node(first, depth)?;
            let Some(key) = key else {
                merged.add(node, at)?;
                continue;
            };
            if let Some(index) = own.get_index_of(&key) {
                let first_line = key_lines[index];
                return Err(at.error(format!(
                    "found conflicting ID '{key}': a duplicate of the key on line {first_line}"
                )));
            }
            if self.notes_lines {
                lines.insert(key.to_string(), (at.line, node.lines));
            }
            key_lines.push(at.line);
            own.insert(key, node.value);
        }
        Ok(merged.beneath(own, lines))
    }

    /// `None` for `<<`.
    fn key(&mut self, mut first: Event, depth: usize) -> Result<Option<Value>, Error> {
        let at = first.at;
        match &mut first.kind {
            Kind::Scalar { .. } if first.tag.as_deref().map(short_tag) == Some("merge") => return Ok(None),
            Kind::Scalar { text, plain: true } if text == "<<" => return Ok(None),
            Kind::Scalar { text, plain } if text == "=" => *plain = false,
            Kind::Scalar { text, plain: true } => {
                // Salt takes it for part of the key, and so silently misreads the indentation.
                if let Some(space) = text.chars().next().filter(|&c| is_false_space(c)) {
                    return Err(at.error(format!("this key is indented with {}", false_space_hint(space))));
                }
            }
            _ => {}
        }
        match self.node(first, depth)?.value {
            Value::List(_) | Value::Map(_) => {
                Err(at.error("a list or dict cannot be a key; quote text that starts with `{` or `[`"))
            }
            key => Ok(Some(key)),
        }
    }
}

/// What `<<` has brought into a mapping.
#[derive(Default)]
struct Merged {
    entries: Vec<(Value, Value)>,
    lines: Children,
}

impl Merged {
    fn add(&mut self, source: Node, at: Position) -> Result<(), Error> {
        let Value::List(items) = source.value else {
            return self.add_mapping(source.value, &source.lines, at);
        };
        // Backwards, so that the first in the list wins.
        for (index, item) in items.into_iter().enumerate().rev() {
            self.add_mapping(item, &source.lines.within(&index.to_string()), at)?;
        }
        Ok(())
    }

    fn add_mapping(&mut self, value: Value, lines: &Lines, at: Position) -> Result<(), Error> {
        let Value::Map(map) = value else {
            return Err(at.error(format!("`<<` merges a dict or a list of dicts, not {}", value.type_name())));
        };
        self.entries.extend(map);
        self.lines.extend(lines.children());
        Ok(())
    }

    /// A mapping's own keys override merged ones, and follow them.
    fn beneath(mut self, own: Map, own_lines: Children) -> Node {
        if self.entries.is_empty() {
            return Node { value: own.into(), lines: Lines::new(own_lines) };
        }
        self.entries.retain(|(key, _)| !own.contains_key(key));
        self.lines.extend(own_lines);
        Node {
            value: Value::Map(self.entries.into_iter().chain(own).collect()),
            lines: Lines::new(self.lines),
        }
    }
}

fn short_tag(tag: &str) -> &str {
    tag.strip_prefix("tag:yaml.org,2002:").unwrap_or(tag)
}

/// Sets and tuples become lists.
fn apply_container_tag(node: Node, tag: Option<&str>) -> Result<Node, String> {
    let pair = |item| match item {
        Value::Map(map) if map.len() == 1 => {
            Ok(map.into_iter().flat_map(<[Value; 2]>::from).collect::<Value>())
        }
        _ => Err("each item of an ordered map must be a dict with one key".to_owned()),
    };
    let value = match (node.value, tag) {
        (Value::List(items), Some("omap" | "pairs")) => {
            items.into_iter().map(pair).collect::<Result<_, _>>()?
        }
        (Value::Map(map), Some("set")) => map.into_iter().map(|(key, _)| key).collect(),
        (Value::List(_), Some(tag)) if tag != "seq" => return Err(scalar::unfit_tag(tag, "a list")),
        (Value::Map(_), Some(tag)) if !matches!(tag, "map" | "omap") => {
            return Err(scalar::unfit_tag(tag, "a dict"));
        }
        (value, _) => value,
    };
    Ok(Node { value, lines: node.lines })
}

/// Checks that a copy of `value`, placed inside `depth` containers, stays within both limits.
fn charge_copy(copies: &mut Copies, value: &Value, at: Position, depth: usize) -> Result<(), Error> {
    copies.bytes += size_of::<Value>();
    match value {
        Value::Str(text) => copies.bytes += text.len(),
        Value::Bytes(bytes) => copies.bytes += bytes.len(),
        Value::List(_) | Value::Map(_) if depth == MAX_DEPTH => return Err(too_deep(at)),
        Value::List(items) => items.iter().try_for_each(|item| charge_copy(copies, item, at, depth + 1))?,
        Value::Map(map) => {
            copies.bytes += size_of_val(&**map);
            let mut members = map.iter().flat_map(<[&Value; 2]>::from);
            members.try_for_each(|member| charge_copy(copies, member, at, depth + 1))?;
        }
        _ => {}
    }
    if copies.bytes > copies.max_bytes {
        return Err(at.error(format!("aliases expand to more than {} MiB", copies.max_bytes >> 20)));
    }
    Ok(())
}

fn too_deep(at: Position) -> Error {
    at.error(format!("data is nested more than {MAX_DEPTH} levels deep"))
}
