//! Salt's default outputter: an indented outline.

use std::borrow::Cow;

use brine_value::{Map, Value, text};

use crate::paint::{Color, Page};

pub fn render(value: &Value, in_color: bool, failed: bool) -> String {
    let (key_color, list_color) = if failed { (Color::Red, Color::Red) } else { (Color::Cyan, Color::Green) };
    let mut outline = Outline { page: Page::new(in_color), key_color, list_color };
    outline.value(value, 0, "");
    outline.page.text
}

/// As a part of other output, `indent` columns in.
pub fn render_within(value: &Value, indent: usize, in_color: bool) -> String {
    let mut outline = Outline { page: Page::new(in_color), key_color: Color::Cyan, list_color: Color::Green };
    outline.value(value, indent, "");
    outline.page.text
}

struct Outline {
    page: Page,
    key_color: Color,
    list_color: Color,
}

impl Outline {
    fn value(&mut self, value: &Value, indent: usize, bullet: &str) {
        match value {
            Value::Str(text) => self.text(text, indent, bullet),
            Value::Bytes(bytes) => self.text(&String::from_utf8_lossy(bytes), indent, bullet),
            Value::List(items) => self.list(items, indent),
            Value::Map(map) => self.map(map, indent),
            _ => self.page.line(indent, Color::BoldYellow, &[bullet, &value.to_string()]),
        }
    }

    fn text(&mut self, text: &str, indent: usize, bullet: &str) {
        for (index, line) in text::lines(text).enumerate() {
            let margin = if index == 0 || bullet.is_empty() { bullet } else { "  " };
            self.page.line(indent, Color::Green, &[margin, line]);
        }
    }

    fn list(&mut self, items: &[Value], indent: usize) {
        for item in items {
            if matches!(item, Value::List(_) | Value::Map(_)) {
                self.page.line(indent, self.list_color, &["|_"]);
                self.value(item, indent + 2, "");
            } else {
                self.value(item, indent, "- ");
            }
        }
    }

    fn map(&mut self, map: &Map, indent: usize) {
        if indent > 0 {
            self.page.line(indent, self.key_color, &["----------"]);
        }
        for (key, value) in sorted_entries(map) {
            self.page.paint(indent, self.key_color, &[&label(key)]);
            self.page.text.push_str(":\n");
            self.value(value, indent + 4, "");
        }
    }
}

/// Keys that cannot be compared are sorted as they are printed.
pub fn sorted_entries(map: &Map) -> Vec<(&Value, &Value)> {
    map.sorted_entries().unwrap_or_else(|| {
        let mut entries: Vec<_> = map.iter().collect();
        entries.sort_by_cached_key(|(key, _)| label(key));
        entries
    })
}

pub fn label(key: &Value) -> Cow<'_, str> {
    key.as_str().map_or_else(|| key.to_string().into(), Cow::Borrowed)
}
