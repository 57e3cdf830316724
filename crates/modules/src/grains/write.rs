//! `grains`: the functions that change them.

use brine_value::{Map, Value, map};

use super::Delimiter;
use super::file::{GrainsFile, MAX_GRAIN_DEPTH, too_deep};
use super::tree::find;
use crate::error::Result;
use crate::function::{Context, functions};

functions!(
    /// Stores several top-level grains in the grains file. With destructive=True, a None removes its grain.
    ///
    /// CLI Example: `salt '*' grains.setvals '{rack: 12, role: web}'`
    #[function("grains.setvals", Changes)]
    fn setvals(
        cx: &mut Context,
        grains: Map,
        #[default_to(false)] destructive: bool,
        #[default_to(true)] _refresh_pillar: bool,
    ) -> Result<Map> {
        GrainsFile::lock(cx)?.store(&grains, destructive)?;
        Ok(grains)
    }

    /// Stores one top-level grain in the grains file.
    ///
    /// CLI Example: `salt '*' grains.setval role web`
    #[function("grains.setval", Changes)]
    fn setval(
        cx: &mut Context,
        key: Value,
        val: Value,
        #[default_to(false)] destructive: bool,
        #[default_to(true)] refresh_pillar: bool,
    ) -> Result<Map> {
        setvals(cx, map! { key => val }, destructive, refresh_pillar)
    }

    /// Sets a grain at any depth. Replacing a list or a dictionary, or replacing with one, needs force=True.
    ///
    /// CLI Example: `salt '*' grains.set apps:shop:port 8080`
    #[function("grains.set", Changes)]
    fn set(
        cx: &mut Context,
        key: String,
        #[default_to("")] val: Value,
        #[default_to(false)] force: bool,
        #[default_to(false)] destructive: bool,
        #[default_to(":")] delimiter: Delimiter,
    ) -> Result<Map> {
        set_grain(cx, &key, val, force, destructive, &delimiter)
    }

    /// Adds a value, or a list of them, to a list grain. With convert=True, a lone value becomes a list first.
    ///
    /// CLI Example: `salt '*' grains.append roles cache`
    #[function("grains.append", Changes)]
    fn append(
        cx: &mut Context,
        key: String,
        val: Value,
        #[default_to(false)] convert: bool,
        #[default_to(":")] delimiter: Delimiter,
    ) -> Result<Value> {
        append_to_list(cx, &key, val, convert, &delimiter)
    }

    /// Takes a value out of a list grain.
    ///
    /// CLI Example: `salt '*' grains.remove roles cache`
    #[function("grains.remove", Changes)]
    fn remove(
        cx: &mut Context,
        key: String,
        val: Value,
        #[default_to(":")] delimiter: Delimiter,
    ) -> Result<Value> {
        let place = Place::lock(cx, &key, &delimiter)?;
        let mut items = match place.value() {
            None => Vec::new(),
            Some(Value::List(items)) => items.clone(),
            Some(_) => return Ok(not_a_list(&key)),
        };
        let Some(index) = items.iter().position(|item| *item == val) else {
            return Ok(format!("The val {val} was not in the list {key}").into());
        };
        items.remove(index);
        place.store_list(items)
    }

    /// Sets a grain to None, or with destructive=True removes it. A list or a dictionary needs force=True.
    ///
    /// CLI Example: `salt '*' grains.delval role`
    #[function("grains.delval", Changes)]
    fn delval(
        cx: &mut Context,
        key: String,
        #[default_to(false)] destructive: bool,
        #[default_to(false)] force: bool,
    ) -> Result<Map> {
        set(cx, key, Value::Null, force, destructive, Delimiter::default())
    }

    /// Removes a grain from the grains file. A list or a dictionary needs force=True.
    ///
    /// CLI Example: `salt '*' grains.delkey role`
    #[function("grains.delkey", Changes)]
    fn delkey(cx: &mut Context, key: String, #[default_to(false)] force: bool) -> Result<Map> {
        delval(cx, key, true, force)
    }
);

/// Gives the return of `grains.set`.
pub fn set_grain(
    cx: &Context,
    key: &str,
    val: Value,
    force: bool,
    destructive: bool,
    delimiter: &Delimiter,
) -> Result<Map> {
    let place = Place::lock(cx, key, delimiter)?;
    let report = |result: bool, comment: String, changes: Map| {
        Ok(map! { "comment" => comment, "changes" => changes, "result" => result })
    };
    let refuse =
        |reason: String| report(false, format!("{reason}. Use 'force=True' to overwrite."), Map::new());
    let is_container = |value: &Value| matches!(value, Value::List(_) | Value::Map(_));
    let removing = destructive && val == Value::Null;
    match place.value() {
        Some(old) if *old == val && !removing => {
            return report(true, "Grain is already set".into(), Map::new());
        }
        Some(old) if !force && is_container(old) => {
            return refuse(format!("The key '{key}' exists but is a dict or a list"));
        }
        Some(old) if !force && *old != Value::Null && is_container(&val) => {
            return refuse(format!("The key '{key}' exists and the given value is a dict or a list"));
        }
        _ => {}
    }
    match place.enclose(val, force, removing) {
        Ok(changes) => {
            place.file.store(&changes, destructive)?;
            report(true, String::new(), changes)
        }
        Err(reason) => refuse(reason),
    }
}

/// Gives the top-level grain that changed, or a text that says why none did.
pub fn append_to_list(
    cx: &Context,
    key: &str,
    val: Value,
    convert: bool,
    delimiter: &Delimiter,
) -> Result<Value> {
    let place = Place::lock(cx, key, delimiter)?;
    let mut items = match place.value() {
        None => Vec::new(),
        Some(Value::List(items)) => items.clone(),
        Some(Value::Null) if convert => Vec::new(),
        Some(item) if convert => vec![item.clone()],
        Some(_) => return Ok(not_a_list(key)),
    };
    if items.contains(&val) {
        return Ok(format!("The val {val} was already in the list {key}").into());
    }
    match val {
        Value::List(more) => items.extend(more),
        item => items.push(item),
    }
    place.store_list(items)
}

/// Takes every copy of these values out of a list grain.
pub fn remove_all(cx: &Context, key: &str, unwanted: &[Value], delimiter: &Delimiter) -> Result<()> {
    let place = Place::lock(cx, key, delimiter)?;
    let Some(items) = place.value().and_then(Value::as_list) else { return Ok(()) };
    let kept = items.iter().filter(|item| !unwanted.contains(item)).cloned().collect();
    place.store_list(kept).map(drop)
}

fn not_a_list(key: &str) -> Value {
    format!("The key {key} is not a valid list").into()
}

/// A grain at any depth that is about to be changed.
struct Place<'a> {
    file: GrainsFile<'a>,
    key: &'a str,
    delimiter: &'a str,
}

impl<'a> Place<'a> {
    fn lock(cx: &Context<'a>, key: &'a str, Delimiter(delimiter): &'a Delimiter) -> Result<Self> {
        if key.matches(delimiter).count() > MAX_GRAIN_DEPTH {
            return Err(too_deep());
        }
        Ok(Self { file: GrainsFile::lock(cx)?, key, delimiter })
    }

    fn value(&self) -> Option<&Value> {
        find(&self.file.grains, self.key, self.delimiter)
    }

    /// The top-level grain as it would be with `value` in this place, or what stands in the way.
    fn enclose(&self, mut value: Value, force: bool, removing: bool) -> std::result::Result<Map, String> {
        let mut key = self.key;
        while let Some((outer_key, name)) = key.rsplit_once(self.delimiter) {
            let outer = find(&self.file.grains, outer_key, self.delimiter).cloned();
            value = match outer.unwrap_or_else(|| Map::new().into()) {
                Value::Map(mut outer) if removing && value == Value::Null => {
                    outer.remove_str(name);
                    outer.into()
                }
                Value::Map(mut outer) => {
                    outer.set(name, value);
                    outer.into()
                }
                Value::List(items) => set_in_list(items, name, value),
                outer if force || outer.as_str() == Some(name) => map! { name => value }.into(),
                outer => {
                    return Err(format!(
                        "The key '{outer_key}' value is '{outer}', which is different from the provided key '{name}'"
                    ));
                }
            };
            key = outer_key;
        }
        Ok(map! { key => value })
    }

    fn store_list(self, items: Vec<Value>) -> Result<Value> {
        let Ok(changes) = self.enclose(Value::List(items), false, false) else {
            return Ok(not_a_list(self.key));
        };
        self.file.store(&changes, false)?;
        Ok(changes.into())
    }
}

/// Treats a list as Salt does: as names, each alone or with a value in a dictionary.
fn set_in_list(mut items: Vec<Value>, name: &str, value: Value) -> Value {
    let mut found = false;
    for item in &mut items {
        match item {
            Value::Str(text) if text == name => *item = map! { name => value.clone() }.into(),
            Value::Map(map) if map.get_str(name).is_some() => map.set(name, value.clone()),
            _ => continue,
        }
        found = true;
    }
    if !found {
        items.push(map! { name => value }.into());
    }
    Value::List(items)
}
