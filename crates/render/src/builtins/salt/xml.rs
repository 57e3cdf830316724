//! The `xml` filter: a dict is an element, its scalars are attributes, and a list repeats an element.

use brine_value::Value;

use crate::error::{Error, Kind, Result, bail};
use crate::limits::push;
use crate::object::Obj;

pub fn dump(value: &Obj) -> Result<String> {
    let Value::Map(roots) = value.defined()?.to_value()? else {
        return Err(Error::new(Kind::Syntax, "Value is not a dict or list. Cannot render as XML"));
    };
    let mut out = String::from("<?xml version=\"1.0\" ?>\n");
    match roots.iter().last() {
        None | Some((_, Value::List(_))) => bail!("an XML document has one root element"),
        Some((tag, content)) => element(name(tag)?, content, 0, &mut out).map(|()| out),
    }
}

fn element(tag: &str, content: &Value, depth: usize, out: &mut String) -> Result<()> {
    let indent = " ".repeat(depth);
    let members = match content {
        Value::List(items) => return items.iter().try_for_each(|item| element(tag, item, depth, out)),
        Value::Map(members) => members,
        Value::Null => bail!("the XML element '{tag}' is None"),
        Value::Str(text) if text.is_empty() => return push(out, &format!("{indent}<{tag}/>\n")),
        text => return push(out, &format!("{indent}<{tag}>{}</{tag}>\n", escaped(text))),
    };
    let (children, attributes): (Vec<_>, Vec<_>) =
        members.iter().partition(|(_, member)| matches!(member, Value::List(_) | Value::Map(_)));
    push(out, &format!("{indent}<{tag}"))?;
    for (key, text) in attributes {
        push(out, &format!(" {}=\"{}\"", name(key)?, escaped(text)))?;
    }
    if children.is_empty() {
        return push(out, "/>\n");
    }
    push(out, ">\n")?;
    children.into_iter().try_for_each(|(key, child)| element(name(key)?, child, depth + 1, out))?;
    push(out, &format!("{indent}</{tag}>\n"))
}

fn name(key: &Value) -> Result<&str> {
    let may_start = |c: char| c.is_alphabetic() || c == '_';
    let may_follow = |c: char| c.is_alphanumeric() || "_-.:".contains(c);
    match key.as_str() {
        Some(name) if name.starts_with(may_start) && name.chars().all(may_follow) => Ok(name),
        _ => bail!("{} is not a name in XML", key.repr()),
    }
}

fn escaped(text: &Value) -> String {
    text.to_string().replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;").replace('>', "&gt;")
}
