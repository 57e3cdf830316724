//! Python's `str` and `repr`, and what Salt makes of them between `{{` and `}}`.

use std::fmt::Write;
use std::rc::Rc;

use brine_value::Value;

use super::{Dict, Obj, Seq, SeqKind};
use crate::error::Result;
use crate::limits::{Walk, check_text, push};

impl Obj {
    /// Python's `str`.
    pub fn text(&self) -> Result<Rc<str>> {
        Ok(match self {
            Self::Str(text) | Self::Markup(text) => text.clone(),
            Self::Undefined(undefined) => undefined.tolerate().map(|()| "".into())?,
            Self::Special(special) => special.text(),
            _ => self.repr()?.into(),
        })
    }

    pub fn repr(&self) -> Result<String> {
        let mut out = String::new();
        Printer { out: &mut out, open: vec![], for_yaml: false }.value(self, &mut Walk::default())?;
        Ok(out)
    }

    /// As `str`, except that dicts come out in a form that YAML can read back.
    pub fn print(&self, out: &mut String) -> Result<()> {
        match self {
            Self::Seq(_) | Self::Dict(_) => {
                Printer { out, open: vec![], for_yaml: true }.value(self, &mut Walk::default())
            }
            _ => push(out, &self.text()?),
        }
    }
}

struct Printer<'a> {
    out: &'a mut String,
    /// The addresses of the containers being printed.
    open: Vec<Option<usize>>,
    for_yaml: bool,
}

impl Printer<'_> {
    fn value(&mut self, value: &Obj, walk: &mut Walk) -> Result<()> {
        let text = match value {
            Obj::Seq(_) if self.open.contains(&value.address()) => "[...]".into(),
            Obj::Dict(_) if self.open.contains(&value.address()) => "{...}".into(),
            Obj::Seq(seq) => {
                return walk.enter(seq.len(), |walk| self.within(value, |this| this.seq(seq, walk)));
            }
            Obj::Dict(dict) => {
                return walk.enter(dict.len(), |walk| self.within(value, |this| this.dict(dict, walk)));
            }
            Obj::Undefined(_) => "Undefined".into(),
            Obj::Markup(_) => format!("Markup({})", value.to_value()?.repr()),
            Obj::Special(special) => special.text().to_string(),
            _ => value.to_value()?.repr(),
        };
        push(self.out, &text)
    }

    fn within(&mut self, container: &Obj, print: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.open.push(container.address());
        print(self)?;
        self.open.pop();
        Ok(())
    }

    fn seq(&mut self, seq: &Seq, walk: &mut Walk) -> Result<()> {
        let (open, close) = match seq.kind {
            SeqKind::List | SeqKind::Generator => ("[", "]"),
            SeqKind::Tuple | SeqKind::Group => ("(", if seq.len() == 1 { ",)" } else { ")" }),
            SeqKind::Set if seq.len() == 0 => ("set(", ")"),
            SeqKind::Set => ("{", "}"),
            SeqKind::Range => return push(self.out, &range(seq)),
            SeqKind::Keys => ("dict_keys([", "])"),
            SeqKind::Values => ("dict_values([", "])"),
            SeqKind::Items => ("dict_items([", "])"),
        };
        self.out.push_str(open);
        for (index, item) in seq.items.borrow().iter().enumerate() {
            self.out.push_str(if index > 0 { ", " } else { "" });
            self.value(item, walk)?;
        }
        push(self.out, close)
    }

    fn dict(&mut self, dict: &Dict, walk: &mut Walk) -> Result<()> {
        let [open, between, colon, close] = match dict.len() {
            _ if self.for_yaml || !dict.is_ordered => ["{", ", ", ": ", "}"],
            0 => ["OrderedDict(", "", "", ")"],
            _ => ["OrderedDict([(", "), (", ", ", ")])"],
        };
        self.out.push_str(open);
        for (index, (key, value)) in dict.entries.borrow().iter().enumerate() {
            self.out.push_str(if index > 0 { between } else { "" });
            self.value(key.value(), walk)?;
            self.out.push_str(colon);
            match value {
                Obj::Str(text) if self.for_yaml && text.contains(['\n', '\r', '\t']) => {
                    push(self.out, &yaml_double_quoted(text, true))?;
                }
                Obj::Undefined(_) if self.for_yaml && self.open.len() == 1 => push(self.out, &value.text()?)?,
                _ => self.value(value, walk)?,
            }
        }
        push(self.out, close)
    }
}

fn range(seq: &Seq) -> String {
    let at = |index| seq.get(index).and_then(|item| item.as_int());
    let Some((first, last)) = at(0).zip(at(seq.len().saturating_sub(1))) else { return "range(0, 0)".into() };
    match at(1).map_or(1, |second| second.saturating_sub(first)) {
        1 => format!("range({first}, {})", last.saturating_add(1)),
        step => format!("range({first}, {}, {step})", last.saturating_add(step)),
    }
}

/// One line, however long.
pub fn yaml_double_quoted(text: &str, keeps_unicode: bool) -> String {
    const NAMED: [(char, char); 15] = [
        ('\0', '0'),
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\t', 't'),
        ('\n', 'n'),
        ('\x0b', 'v'),
        ('\x0c', 'f'),
        ('\r', 'r'),
        ('\x1b', 'e'),
        ('"', '"'),
        ('\\', '\\'),
        ('\u{85}', 'N'),
        ('\u{a0}', '_'),
        ('\u{2028}', 'L'),
        ('\u{2029}', 'P'),
    ];
    let mut out = String::from('"');
    for c in text.chars() {
        let is_plain = matches!(c, ' '..='~') || (keeps_unicode && matches!(c, '\u{a0}'..='\u{fffd}'));
        // Writing to a string cannot fail.
        let _ = match (c, NAMED.iter().find(|(named, _)| *named == c)) {
            _ if is_plain && !"\"\\\u{2028}\u{2029}\u{feff}".contains(c) => out.write_char(c),
            (_, Some((_, letter))) => write!(out, "\\{letter}"),
            (..='\u{ff}', _) => write!(out, "\\x{:02X}", u32::from(c)),
            (..='\u{ffff}', _) => write!(out, "\\u{:04X}", u32::from(c)),
            _ => write!(out, "\\U{:08X}", u32::from(c)),
        };
    }
    out + "\""
}

/// A value's text, made safe as HTML unless it is markup already.
pub fn escape_html(value: &Obj) -> Result<String> {
    let mut text = value.text()?.to_string();
    if !matches!(value, Obj::Markup(_)) {
        for (c, entity) in [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('\'', "&#39;"), ('"', "&#34;")] {
            text = text.replace(c, entity);
        }
    }
    check_text(text.len()).map(|()| text)
}

/// Python's `repr` of a float.
pub fn float(number: f64) -> String {
    Value::Float(number).repr()
}
