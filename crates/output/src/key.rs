//! `salt-key`'s listing: ids, or ids with their fingerprints, under a heading for each state.

use brine_value::Value;

use crate::nested::{label, sorted_entries};
use crate::paint::{Color, Page};

/// `None` if `value` is not such a listing.
pub fn render(value: &Value, in_color: bool) -> Option<String> {
    let mut page = Page::new(in_color);
    for (state, keys) in sorted_entries(value.as_map()?) {
        let (heading, heading_color, color) = match state.as_str()? {
            "local" => ("Local Keys:", Color::BoldMagenta, Color::Magenta),
            "minions" => ("Accepted Keys:", Color::BoldGreen, Color::Green),
            "minions_denied" => ("Denied Keys:", Color::BoldMagenta, Color::Magenta),
            "minions_pre" => ("Unaccepted Keys:", Color::BoldRed, Color::Red),
            "minions_rejected" => ("Rejected Keys:", Color::BoldBlue, Color::Blue),
            _ => return None,
        };
        page.line(0, heading_color, &[heading]);
        if let Value::Map(details) = keys {
            for (id, detail) in sorted_entries(details) {
                page.line(0, color, &[&label(id), ":  ", &label(detail)]);
            }
        } else {
            let mut ids: Vec<_> = keys.as_list()?.iter().map(label).collect();
            ids.sort_unstable();
            ids.iter().for_each(|id| page.line(0, color, &[id]));
        }
    }
    Some(page.text)
}
