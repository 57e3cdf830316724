//! Files of `NAME="value"` lines, which both shells and systemd read.

use crate::error::Result;
use crate::file::shared::{self, push_line};

/// What a backslash must precede within double quotes.
const SPECIAL: [char; 4] = ['"', '\\', '$', '`'];

/// In the file's order. A missing file has none.
pub fn read(path: &str) -> Result<Vec<(String, String)>> {
    Ok(shared::lines(&shared::read(path)?.unwrap_or_default()).filter_map(parse).collect())
}

pub fn get(path: &str, name: &str) -> Result<Option<String>> {
    Ok(read(path)?.into_iter().rfind(|(listed, _)| listed == name).map(|(_, value)| value))
}

/// `value` must have no newline.
pub fn set(path: &str, name: &str, value: &str) -> Result<()> {
    let escaped: String =
        value.chars().flat_map(|c| SPECIAL.contains(&c).then_some('\\').into_iter().chain([c])).collect();
    let ours = format!("{name}=\"{escaped}\"");
    let change = |old: Option<&[u8]>| {
        let (mut new, mut is_listed) = (Vec::new(), false);
        for line in shared::lines(old.unwrap_or_default()) {
            let listed = parse(line).filter(|(listed, _)| listed == name);
            is_listed |= listed.is_some();
            match listed {
                Some((_, old)) if old != value => push_line(&mut new, ours.as_bytes()),
                _ => new.extend(line),
            }
        }
        if !is_listed {
            push_line(&mut new, ours.as_bytes());
        }
        Ok(new)
    };
    shared::edit(path, change).map(drop)
}

fn parse(line: &[u8]) -> Option<(String, String)> {
    let line = String::from_utf8_lossy(line);
    let (name, rest) = line.trim().split_once('=').filter(|(name, _)| !name.starts_with('#'))?;
    let value = match rest.split_at_checked(1) {
        Some(("'", quoted)) => quoted.split('\'').next()?.into(),
        Some(("\"", quoted)) => unescape(quoted),
        _ => rest.split(" #").next()?.trim().into(),
    };
    Some((name.into(), value))
}

/// Up to the closing quote.
fn unescape(quoted: &str) -> String {
    let (mut value, mut rest) = (String::new(), quoted.chars().peekable());
    while let Some(c) = rest.next().filter(|c| *c != '"') {
        value.push(rest.next_if(|next| c == '\\' && SPECIAL.contains(next)).unwrap_or(c));
    }
    value
}
