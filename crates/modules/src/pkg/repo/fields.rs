//! The fields of a deb822 stanza or an INI section. In both, an indented line goes on with the value above it.

use crate::file::shared::{end_line, lines};

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Deb822,
    Ini,
}

struct Field {
    key: String,
    value: String,
    /// The numbers of its lines, between which there may be comments.
    lines: Vec<usize>,
}

impl Syntax {
    pub fn fields(self, text: &[u8]) -> Vec<(String, String)> {
        self.parse(text).into_iter().map(|field| (field.key, field.value)).collect()
    }

    /// Keys are in any case, and the last of several counts.
    pub fn get(self, text: &[u8], key: &str) -> Option<String> {
        self.parse(text)
            .into_iter()
            .rfind(|field| field.key.eq_ignore_ascii_case(key))
            .map(|field| field.value)
    }

    /// Gives a field a value, or with `None` removes it. Every other line stays byte for byte.
    pub fn set(self, text: &[u8], key: &str, value: Option<&str>) -> Vec<u8> {
        let fields = self.parse(text);
        let ours = fields.iter().filter(|field| field.key.eq_ignore_ascii_case(key));
        let doomed: Vec<_> = ours.flat_map(|field| &field.lines).collect();
        // With no field yet, it follows the section's heading.
        let end =
            fields.last().and_then(|it| it.lines.last()).map_or(usize::from(self == Self::Ini), |it| it + 1);
        let place = doomed.first().map_or(end, |first| **first);

        let mut edited: Vec<_> = lines(text).take(place).flatten().copied().collect();
        if let Some(value) = value {
            end_line(&mut edited);
            let separator = if self == Self::Ini { "=" } else { ": " };
            edited.extend(format!("{key}{separator}{}\n", value.replace('\n', "\n ")).bytes());
        }
        let rest = lines(text).enumerate().skip(place).filter(|(number, _)| !doomed.contains(&number));
        edited.extend(rest.flat_map(|(_, line)| line));
        edited
    }

    fn parse(self, text: &[u8]) -> Vec<Field> {
        let mut fields = Vec::<Field>::new();
        for (number, line) in lines(text).map(String::from_utf8_lossy).enumerate() {
            let is_comment =
                line.starts_with('#') || (self == Self::Ini && line.trim_start().starts_with(['#', ';']));
            if is_comment || line.trim().is_empty() || line.starts_with('[') {
                continue;
            }
            if let Some(field) = fields.last_mut().filter(|_| line.starts_with([' ', '\t'])) {
                field.value = format!("{}\n{}", field.value, line.trim()).trim_start().to_owned();
                field.lines.push(number);
            } else if let Some((key, value)) = line.split_once(if self == Self::Ini { '=' } else { ':' }) {
                fields.push(Field {
                    key: key.trim().into(),
                    value: value.trim().into(),
                    lines: vec![number],
                });
            }
        }
        fields
    }
}

/// As apt and dnf read a switch.
pub fn truth(text: &str) -> Option<bool> {
    match &*text.to_lowercase() {
        "1" | "yes" | "true" | "on" | "with" | "enable" => Some(true),
        "0" | "no" | "false" | "off" | "without" | "disable" => Some(false),
        _ => None,
    }
}
