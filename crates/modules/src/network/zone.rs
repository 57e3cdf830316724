//! `dnsutil.parse_zone`.

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::file::shared;
use crate::function::{Context, functions};

functions!(
    /// Gives the records of a zone file, or of the text `zone`, by type and name.
    ///
    /// CLI Example: `salt '*' dnsutil.parse_zone /var/lib/bind/example.com.zone`
    #[function("dnsutil.parse_zone", Reads)]
    fn parse_zone(_: &mut Context, zonefile: Option<String>, zone: Option<String>) -> Result<Value> {
        let bytes = zonefile.and_then(|path| shared::read(path).ok().flatten());
        let text = bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).or(zone);
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return Ok("Error: Zone data was not found".into());
        };
        let (mut zone, mut owner) = (Map::new(), String::new());
        for entry in entries(&text) {
            add(&mut zone, &mut owner, &entry).ok_or_else(|| {
                Error::Execution(format!("The zone has a malformed entry: {}", entry.join(" ").trim()))
            })?;
        }
        Ok(zone.into())
    }
);

/// The words of each entry, without comments and parentheses. The first is empty if the entry is indented.
fn entries(text: &str) -> Vec<Vec<String>> {
    let (mut entries, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let (mut is_quoted, mut is_continued) = (false, false);
    let mut chars = text.chars().chain(['\n']).peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => word.extend([c].into_iter().chain(chars.next())),
            _ if c == '"' || is_quoted => {
                is_quoted ^= c == '"';
                word.push(c);
            }
            ';' => while chars.next_if(|c| *c != '\n').is_some() {},
            '(' | ')' => is_continued = c == '(',
            _ if !c.is_whitespace() => word.push(c),
            _ => {
                if !word.is_empty() || words.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if c == '\n' && !is_continued {
                    entries.push(std::mem::take(&mut words));
                }
            }
        }
    }
    entries.push(words);
    entries.retain(|words| words.iter().any(|word| !word.is_empty()));
    entries
}

/// `owner` is the name of the latest record, which an indented one shares.
fn add(zone: &mut Map, owner: &mut String, entry: &[String]) -> Option<()> {
    let origin = zone.get_str("ORIGIN").map(Value::to_string);
    let (name, rest) = entry.split_first()?;
    if let Some(directive) = name.strip_prefix('$') {
        zone.set(directive, rest.first()?.as_str());
        return Some(());
    }
    *owner = match (name.as_str(), &origin) {
        ("", _) => owner.clone(),
        ("@", Some(origin)) => origin.clone(),
        (name, Some(origin)) if !name.ends_with('.') => format!("{name}.{}", origin.trim_start_matches('.')),
        (name, _) => name.into(),
    };
    let is_ttl = |word: &&String| word.starts_with(|c: char| c.is_ascii_digit());
    let is_class = |word: &&String| ["IN", "CH", "HS"].iter().any(|class| word.eq_ignore_ascii_case(class));
    let (settings, rest) = rest.split_at(rest.iter().position(|word| !is_ttl(&word) && !is_class(&word))?);
    let (kind, data) = rest.split_first()?;
    let data: Vec<_> =
        data.iter().map(|it| origin.as_ref().filter(|_| it == "@").unwrap_or(it).as_str()).collect();

    let kind = kind.to_uppercase();
    let value: Value = match (kind.as_str(), &data[..], settings.iter().find(is_ttl)) {
        ("SOA", [source, contact, serial, refresh, retry, expire, minimum], _) => {
            zone.extend(map! {
                "ORIGIN" => owner.as_str(),
                "NETWORK" => settings.iter().find(is_class).map_or("IN", String::as_str),
                "SOURCE" => *source,
                "CONTACT" => contact.replacen('.', "@", 1),
                "SERIAL" => *serial,
                "REFRESH" => seconds(refresh)?,
                "RETRY" => seconds(retry)?,
                "EXPIRE" => seconds(expire)?,
                "MINTTL" => seconds(minimum)?,
            });
            return Some(());
        }
        ("MX", [priority, host], _) => map! { "priority" => *priority, "host" => *host }.into(),
        ("SOA" | "MX", ..) | (_, [], _) => return None,
        ("A" | "AAAA", [address], Some(ttl)) => map! { "TARGET" => *address, "TTL" => ttl.as_str() }.into(),
        _ => data.join(" ").into(),
    };
    let empty =
        if matches!(kind.as_str(), "NS" | "MX") { Value::List(Vec::new()) } else { Map::new().into() };
    match zone.entry(kind.into()).or_insert(empty) {
        Value::List(records) => records.push(value),
        Value::Map(records) => records.set(owner.as_str(), value),
        _ => return None,
    }
    Some(())
}

/// Such as `3600` or `1h30m`.
fn seconds(time: &str) -> Option<u64> {
    let units = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
    time.to_lowercase().split_inclusive(char::is_alphabetic).try_fold(0_u64, |sum, part| {
        let with_unit = units.iter().find_map(|(letter, unit)| Some((part.strip_suffix(*letter)?, *unit)));
        let (count, unit) = with_unit.unwrap_or((part, 1));
        sum.checked_add(count.parse::<u64>().ok()?.checked_mul(unit)?)
    })
}
