//! The hosts file. An edit rewrites only lines of the address that it is about.

use std::net::IpAddr;

use brine_value::{Map, map};

use crate::error::{Error, Result};
use crate::file::shared::{self, push_line};
use crate::function::Context;

#[derive(Clone)]
pub struct Table {
    /// Each with its line ending.
    lines: Vec<Vec<u8>>,
}

struct Entry {
    ip: String,
    aliases: Vec<String>,
    comment: Vec<u8>,
}

impl Table {
    pub fn read(cx: &mut Context) -> Result<Self> {
        Ok(Self::new(&shared::read(path(cx)?)?.unwrap_or_default()))
    }

    pub fn edit<T>(cx: &mut Context, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut outcome = None;
        shared::edit(path(cx)?, |old| {
            let mut table = Self::new(old.unwrap_or_default());
            outcome = Some(change(&mut table)?);
            Ok(table.lines.concat())
        })?;
        outcome.ok_or_else(|| Error::Exception("the hosts file was not edited".into()))
    }

    fn new(bytes: &[u8]) -> Self {
        Self { lines: shared::lines(bytes).map(Vec::from).collect() }
    }

    /// The return of `hosts.list_hosts`.
    pub fn describe(&self) -> Map {
        let (mut described, mut comments) = (Map::new(), 0..);
        let mut addresses = std::collections::HashMap::<String, (Vec<String>, Vec<u8>)>::new();
        for line in &self.lines {
            if let Some(Entry { ip, aliases, comment }) = Entry::parse(line) {
                described.set(ip.as_str(), Map::new());
                let known = addresses.entry(ip).or_default();
                known.0.extend(aliases);
                if !comment.is_empty() {
                    known.1 = comment;
                }
            } else if let Some(number) =
                line.trim_ascii().starts_with(b"#").then(|| comments.next()).flatten()
            {
                described.set(format!("comment-{number}"), vec![text(line.trim_ascii())]);
            }
        }
        for (ip, (aliases, comment)) in addresses {
            let mut fields = map! { "aliases" => aliases };
            fields.extend((!comment.is_empty()).then(|| ("comment".into(), text(&comment).into())));
            described.set(ip, fields);
        }
        described
    }

    pub fn aliases(&self, ip: &str) -> Vec<String> {
        self.entries_of(ip).into_iter().flat_map(|(_, entry)| entry.aliases).collect()
    }

    pub fn has(&self, ip: &str, alias: &str) -> bool {
        self.aliases(ip).iter().any(|listed| listed == alias)
    }

    pub fn addresses(&self, alias: &str) -> Vec<String> {
        let mut addresses = Vec::new();
        for entry in self.lines.iter().filter_map(|line| Entry::parse(line)) {
            if entry.aliases.iter().any(|listed| listed == alias) && !addresses.contains(&entry.ip) {
                addresses.push(entry.ip);
            }
        }
        addresses
    }

    /// Says whether it was missing.
    pub fn add(&mut self, ip: &str, alias: &str) -> Result<bool> {
        if self.has(ip, alias) {
            return Ok(false);
        }
        require_address(ip, alias)?;
        match self.entries_of(ip).pop() {
            Some((at, mut entry)) => {
                entry.aliases.push(alias.into());
                self.rewrite(at, &entry.line());
            }
            None => self.append(&Entry { ip: ip.into(), aliases: vec![alias.into()], comment: Vec::new() }),
        }
        Ok(true)
    }

    /// Says whether it was there. A line that is left without a name goes.
    pub fn remove(&mut self, ip: &str, alias: &str) -> bool {
        let was_there = self.has(ip, alias);
        for (at, mut entry) in self.entries_of(ip) {
            let count = entry.aliases.len();
            entry.aliases.retain(|listed| listed != alias);
            match entry.aliases.len() {
                left if left == count => {}
                0 => self.lines[at].clear(),
                // Salt's spacing here, so that hosts under either have the same file.
                _ => self.rewrite(at, &entry.line_with(" ", "")),
            }
        }
        was_there
    }

    /// Leaves the address one line, or without aliases none.
    pub fn set(&mut self, ip: &str, aliases: Vec<String>, comment: &str) -> Result<()> {
        let mut places = self.entries_of(ip).into_iter().map(|(at, _)| at);
        if let Some(alias) = aliases.first() {
            require_address(ip, alias)?;
            let entry = Entry { ip: ip.into(), aliases, comment: comment.into() };
            match places.next() {
                Some(at) => self.rewrite(at, &entry.line()),
                None => self.append(&entry),
            }
        }
        places.for_each(|at| self.lines[at].clear());
        Ok(())
    }

    /// Says whether it differed, or gives `None` if the address has no line. Of several comments, the last counts.
    pub fn set_comment(&mut self, ip: &str, comment: &str) -> Option<bool> {
        let (at, mut entry) =
            self.entries_of(ip).into_iter().max_by_key(|(_, entry)| !entry.comment.is_empty())?;
        let differs = entry.comment != comment.trim().as_bytes();
        if differs {
            entry.comment = comment.trim().into();
            self.rewrite(at, &entry.line());
        }
        Some(differs)
    }

    fn entries_of(&self, ip: &str) -> Vec<(usize, Entry)> {
        let candidates =
            self.lines.iter().enumerate().filter(|(_, it)| it.trim_ascii_start().starts_with(ip.as_bytes()));
        candidates
            .filter_map(|(at, line)| Some((at, Entry::parse(line).filter(|entry| entry.ip == ip)?)))
            .collect()
    }

    fn rewrite(&mut self, at: usize, line: &[u8]) {
        let ending: &[u8] = if self.lines[at].ends_with(b"\r\n") { b"\r\n" } else { b"\n" };
        self.lines[at] = [line, ending].concat();
    }

    fn append(&mut self, entry: &Entry) {
        let mut bytes = self.lines.concat();
        push_line(&mut bytes, &entry.line());
        *self = Self::new(&bytes);
    }
}

impl Entry {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut parts = line.splitn(2, |byte| *byte == b'#');
        let fields = text(parts.next()?);
        let mut words = fields.split_ascii_whitespace().map(String::from);
        let comment = parts.next().unwrap_or_default().trim_ascii().into();
        Some(Self { ip: words.next()?, aliases: words.collect(), comment })
    }

    fn line(&self) -> Vec<u8> {
        self.line_with("", "\t\t")
    }

    fn line_with(&self, after_aliases: &str, before_comment: &str) -> Vec<u8> {
        let mut line = format!("{}\t\t{}{after_aliases}", self.ip, self.aliases.join(" ")).into_bytes();
        if !self.comment.is_empty() {
            line.extend([before_comment.as_bytes(), b"# ", &self.comment].concat());
        }
        line
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn path(cx: &mut Context) -> Result<String> {
    let configured = cx.call("config.option", &["hosts.file".into()], &Map::new())?;
    Ok(if configured.is_truthy() { configured.to_string() } else { "/etc/hosts".into() })
}

/// It may name an interface, as in `fe80::1%eth0`.
fn require_address(ip: &str, alias: &str) -> Result<()> {
    match ip.split('%').next().unwrap_or(ip).parse::<IpAddr>() {
        Ok(_) if !ip.contains('#') => Ok(()),
        _ => Err(Error::Execution(format!("Invalid IP Address for {alias} ({ip})"))),
    }
}
