//! `aliases` and the `alias` states: where mail for local names goes.

use brine_value::{Map, Value, map};

use crate::error::Result;
use crate::file::shared::{self, push_line};
use crate::function::{Context, FromValue, Line, Plan, Report, Word, functions, states};
use crate::process::{Output, Tool};

functions!(
    /// Gives each alias with its target. The option `aliases.file` names the file, by default /etc/aliases.
    ///
    /// CLI Example: `salt '*' aliases.list_aliases`
    #[function("aliases.list_aliases", Reads)]
    fn list_aliases(cx: &mut Context) -> Result<Map> {
        let file = shared::read(path(cx)?)?.unwrap_or_default();
        Ok(entries(&file).into_iter().filter_map(Entry::parse).map(|it| (it.name, it.target)).collect())
    }

    /// Gives an alias's target, or an empty string.
    ///
    /// CLI Example: `salt '*' aliases.get_target root`
    #[function("aliases.get_target", Reads)]
    fn get_target(cx: &mut Context, alias: String) -> Result<String> {
        Ok(list_aliases(cx)?.get_str(&alias).map(Value::to_string).unwrap_or_default())
    }

    /// Says whether an alias has exactly this target, or list of targets.
    ///
    /// CLI Example: `salt '*' aliases.has_target root ops@example.com`
    #[function("aliases.has_target", Reads)]
    fn has_target(cx: &mut Context, alias: String, target: Target) -> Result<bool> {
        Ok(get_target(cx, alias)? == target.text)
    }

    /// Adds or replaces an alias, and runs `newaliases` if there is such a program.
    ///
    /// CLI Example: `salt '*' aliases.set_target root ops@example.com`
    #[function("aliases.set_target", Changes)]
    fn set_target(cx: &mut Context, alias: Alias, target: Target) -> Result<bool> {
        rewrite(cx, &alias.0, Some(&target.text)).map(|()| true)
    }

    /// Removes an alias, and runs `newaliases` if there is such a program.
    ///
    /// CLI Example: `salt '*' aliases.rm_alias root`
    #[function("aliases.rm_alias", Changes)]
    fn rm_alias(cx: &mut Context, alias: String) -> Result<bool> {
        rewrite(cx, &alias, None).map(|()| true)
    }
);

states!(
    /// Sends mail for a name to a target, or to a list of targets.
    #[state("alias.present")]
    fn present(cx: &mut Context, name: Alias, target: Target) -> Result<Plan> {
        let (name, Target { text: target, shown }) = (name.0, target);
        if get_target(cx, name.clone())? == target {
            return Ok(Plan::unchanged(format!("Alias {name} already present")));
        }
        let predicted = Report::pending(format!("Alias {name} -> {shown} is set to be added"), Map::new());
        Ok(Plan::change(predicted, move |cx| {
            rewrite(cx, &name, Some(&target))?;
            Ok(Report::done(format!("Set email alias {name} -> {shown}"), map! { "alias" => name }))
        }))
    }

    /// Removes a mail alias.
    #[state("alias.absent")]
    fn absent(cx: &mut Context, name: String) -> Result<Plan> {
        if get_target(cx, name.clone())?.is_empty() {
            return Ok(Plan::unchanged(format!("Alias {name} already absent")));
        }
        Ok(Plan::change(
            Report::pending(format!("Alias {name} is set to be removed"), Map::new()),
            move |cx| {
                rewrite(cx, &name, None)?;
                Ok(Report::done(format!("Removed alias {name}"), map! { "alias" => name }))
            },
        ))
    }
);

struct Alias(String);

impl FromValue for Alias {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let name = Word::from_value(value)?.0;
        if name.contains([':', '#']) { Err("a name without ':' or '#'") } else { Ok(Self(name)) }
    }
}

struct Target {
    text: String,
    /// As it was given.
    shown: String,
}

impl FromValue for Target {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let shown = value.to_string();
        let parts: Vec<_> = Vec::<Line>::from_value(value)?.into_iter().map(|part| part.0).collect();
        let target = parts.join(", ").trim().to_owned();
        let (whole, _) = split_comment(&target);
        if target.is_empty() || whole != target {
            Err("text without a comment")
        } else {
            Ok(Self { text: target, shown })
        }
    }
}

struct Entry {
    name: String,
    target: String,
    /// That of the first line, with the space before it.
    comment: String,
}

impl Entry {
    fn parse(lines: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(lines);
        let (name, rest) = text.split_once(':').filter(|(name, _)| !name.contains(['#', '\n']))?;
        let parts: Vec<_> = rest.lines().map(split_comment).collect();
        let targets: Vec<_> =
            parts.iter().map(|(target, _)| target.trim()).filter(|it| !it.is_empty()).collect();
        let comment = parts.first().map_or("", |(_, comment)| comment).to_owned();
        Some(Self { name: name.trim().to_owned(), target: targets.join(" "), comment })
    }
}

/// A comment starts at a `#` that begins a word outside quotes.
fn split_comment(line: &str) -> (&str, &str) {
    let before = |at: usize| &line[..at];
    let mut marks = line.match_indices('#').map(|(at, _)| before(at));
    let start = marks.find(|text| {
        text.chars().last().is_none_or(char::is_whitespace) && text.matches('"').count() % 2 == 0
    });
    line.split_at(start.map_or(line.len(), |text| text.trim_end().len()))
}

/// Each line by itself, except that an alias has the indented lines that continue it.
fn entries(file: &[u8]) -> Vec<&[u8]> {
    let (mut entries, mut end, mut is_open) = (Vec::<&[u8]>::new(), 0, false);
    for line in shared::lines(file) {
        end += line.len();
        let is_indented = matches!(line, [b' ' | b'\t', ..]) && !line.trim_ascii().is_empty();
        match entries.last_mut() {
            Some(last) if is_open && is_indented => *last = &file[end - line.len() - last.len()..end],
            _ => {
                is_open = Entry::parse(line).is_some();
                entries.push(line);
            }
        }
    }
    entries
}

fn path(cx: &mut Context) -> Result<String> {
    Ok(cx.call("config.option", &["aliases.file".into()], &Map::new())?.to_string())
}

fn rewrite(cx: &mut Context, name: &str, mut target: Option<&str>) -> Result<()> {
    let is_changed = shared::edit(path(cx)?, |old| {
        let mut new = Vec::new();
        for lines in entries(old.unwrap_or_default()) {
            match Entry::parse(lines).filter(|entry| entry.name == name).map(|entry| (entry, target.take())) {
                None => new.extend(lines),
                Some((entry, Some(target))) if entry.target == target => new.extend(lines),
                Some((entry, Some(target))) => {
                    new.extend(format!("{name}: {target}{}\n", entry.comment).bytes())
                }
                Some((_, None)) => {}
            }
        }
        if let Some(target) = target {
            push_line(&mut new, format!("{name}: {target}").as_bytes());
        }
        Ok(new)
    })?;
    // The file is right even if a mail server that is not set up yet cannot index it.
    if is_changed
        && let Ok(newaliases) = Tool::find("newaliases")
        && let Err(error) = newaliases.run(cx).and_then(Output::checked)
    {
        log::warn!("{error}");
    }
    Ok(())
}
