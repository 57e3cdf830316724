//! `ini`: files of sections and keys.

mod document;
pub mod states;

use brine_value::{Map, Value, map};
use document::Ini;

use crate::error::{Error, Result};
use crate::file::encoding::Encoding;
use crate::file::shared;
use crate::function::{Context, Line, argument_group, functions};

functions!(
    /// Sets keys, making the file and its sections as needed, and gives the `before` and `after` of what changed.
    ///
    /// sections: a dictionary of sections, each a dictionary. A plain value is a key above the first section.
    ///
    /// CLI Example: `salt '*' ini.set_option /etc/app.ini '{server: {port: 8080}}'`
    #[function("ini.set_option", Changes)]
    fn set_option(
        _: &mut Context,
        file_name: String,
        sections: Option<Map>,
        dialect: Dialect,
        #[default_to(false)] no_spaces: bool,
    ) -> Result<Map> {
        dialect.edit(&file_name, no_spaces, |ini| update(ini, &sections.unwrap_or_default()))
    }

    /// Gives the value of a key, or None. With the section None, it is a key above the first section.
    ///
    /// CLI Example: `salt '*' ini.get_option /etc/app.ini server port`
    #[function("ini.get_option", Reads)]
    fn get_option(
        _: &mut Context,
        file_name: String,
        section: Value,
        option: String,
        dialect: Dialect,
    ) -> Result<Option<String>> {
        Ok(dialect.read(&file_name)?.get(&section_name(&section), &option))
    }

    /// Removes a key, and gives the value that it had, or None.
    ///
    /// CLI Example: `salt '*' ini.remove_option /etc/app.ini server port`
    #[function("ini.remove_option", Changes)]
    fn remove_option(
        _: &mut Context,
        file_name: String,
        section: Value,
        option: String,
        dialect: Dialect,
    ) -> Result<Option<String>> {
        dialect.edit(&file_name, false, |ini| ini.remove(&section_name(&section), &option))
    }

    /// Gives the keys and values of a section.
    ///
    /// CLI Example: `salt '*' ini.get_section /etc/app.ini server`
    #[function("ini.get_section", Reads)]
    fn get_section(_: &mut Context, file_name: String, section: Value, dialect: Dialect) -> Result<Map> {
        Ok(dialect.read(&file_name)?.section(&section_name(&section)))
    }

    /// Removes a section, and gives what it held, or None.
    ///
    /// CLI Example: `salt '*' ini.remove_section /etc/app.ini server`
    #[function("ini.remove_section", Changes)]
    fn remove_section(
        _: &mut Context,
        file_name: String,
        section: String,
        dialect: Dialect,
    ) -> Result<Option<Map>> {
        dialect.edit(&file_name, false, |ini| Ok(ini.remove_section(&section)))
    }

    /// Gives a whole file as a dictionary.
    ///
    /// CLI Example: `salt '*' ini.get_ini /etc/app.ini`
    #[function("ini.get_ini", Reads)]
    fn get_ini(_: &mut Context, file_name: String, dialect: Dialect) -> Result<Map> {
        Ok(dialect.read(&file_name)?.to_map())
    }
);

argument_group!(
    pub struct Dialect {
        #[default_to("=")]
        separator: Line,
        encoding: Option<Encoding>,
    }
);

impl Dialect {
    /// A missing file is empty.
    fn read(&self, path: &str) -> Result<Ini> {
        self.parse(path, &shared::read(path)?.unwrap_or_default(), false)
    }

    fn edit<T>(&self, path: &str, no_spaces: bool, change: impl FnOnce(&mut Ini) -> Result<T>) -> Result<T> {
        let mut outcome = None;
        shared::edit(path, |old| {
            let old = old.unwrap_or_default();
            let mut ini = self.parse(path, old, no_spaces)?;
            let before = ini.to_bytes();
            outcome = Some(change(&mut ini)?);
            match (ini.to_bytes(), self.encoding) {
                (after, _) if after == before => Ok(old.into()),
                (after, Some(encoding)) => encoding.encode(&String::from_utf8_lossy(&after), "strict"),
                (after, None) => Ok(after),
            }
        })?;
        outcome.ok_or_else(|| Error::Execution(format!("Unable to write file '{path}'")))
    }

    fn parse(&self, path: &str, bytes: &[u8], no_spaces: bool) -> Result<Ini> {
        let misread = || Error::Execution(format!("{path} is not in the given encoding"));
        let text = self.encoding.map(|encoding| encoding.decode(bytes).ok_or_else(misread)).transpose()?;
        Ok(Ini::parse(text.as_ref().map_or(bytes, String::as_bytes), &self.separator, !no_spaces))
    }
}

/// Gives Salt's changes, in which a new section is one change.
fn update(ini: &mut Ini, sections: &Map) -> Result<Map> {
    let mut changes = Map::new();
    for (name, body) in sections {
        let (Value::Map(options), section) = (body, section_name(name)) else {
            changes.extend(set(ini, "", name, body)?);
            continue;
        };
        let (is_new, mut inner) = (!ini.has_section(&section), Map::new());
        ini.add_section(&section)?;
        for (key, value) in options {
            inner.extend(set(ini, &section, key, value)?);
        }
        if is_new {
            changes.set(name.clone(), difference(Value::Null, ini.section(&section)));
        } else if !inner.is_empty() {
            changes.set(name.clone(), inner);
        }
    }
    Ok(changes)
}

fn set(ini: &mut Ini, section: &str, key: &Value, value: &Value) -> Result<Option<(Value, Value)>> {
    if let Value::Map(_) = value {
        return Err(Error::Invocation(format!("{key} is a dictionary, but sections do not nest")));
    }
    let (name, text) = (key.to_string(), value.to_string());
    let new = text.trim_start_matches([' ', '\t']).trim_end();
    let old = ini.get(section, &name);
    if old.as_deref() == Some(new) {
        return Ok(None);
    }
    ini.set(section, &name, new)?;
    Ok(Some((key.clone(), difference(old, new))))
}

fn difference(before: impl Into<Value>, after: impl Into<Value>) -> Value {
    map! { "before" => before.into(), "after" => after.into() }.into()
}

fn section_name(given: &Value) -> String {
    if *given == Value::Null { String::new() } else { given.to_string() }
}
