//! EC2's answers as data, in the shape that Salt gives them: an element that repeats becomes a list.

use anyhow::{Result, ensure};
use brine_value::{Map, Value};
use roxmltree::{Document, Node};

/// EC2's own answers nest about ten deep.
const MAX_DEPTH: usize = 64;

/// The contents of the root element.
pub fn parse(text: &str) -> Result<Value> {
    convert(Document::parse(text)?.root_element(), 0)
}

fn convert(element: Node, depth: usize) -> Result<Value> {
    ensure!(depth < MAX_DEPTH, "it nests over {MAX_DEPTH} deep");
    let mut fields = Map::new();
    for child in element.children().filter(Node::is_element) {
        let (name, value) = (child.tag_name().name(), convert(child, depth + 1)?);
        match fields.get_str_mut(name) {
            None => fields.set(name, value),
            Some(Value::List(earlier)) => earlier.push(value),
            Some(first) => *first = Value::List(vec![std::mem::take(first), value]),
        }
    }
    Ok(if fields.is_empty() { element.text().into() } else { fields.into() })
}

/// `path` has dots between its names.
pub fn at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(value, |value, name| value.as_map()?.get_str(name))
}

/// Empty if it is not there.
pub fn text<'a>(value: &'a Value, path: &str) -> &'a str {
    at(value, path).and_then(Value::as_str).unwrap_or_default()
}

pub fn items<'a>(value: &'a Value, set: &str) -> &'a [Value] {
    let items = at(value, set).and_then(|set| at(set, "item"));
    items.map(Value::one_or_many).unwrap_or_default()
}
