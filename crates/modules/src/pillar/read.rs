//! `pillar`: the functions that read it.

use std::sync::Arc;

use brine_value::{Map, Value};

use super::ERRORS;
use crate::error::{Error, Result};
use crate::function::{Argument, Bound, Context, Rest, Signature, argument_group, functions};
use crate::gpg;
use crate::grains::Delimiter;
use crate::grains::read::choose;
use crate::grains::tree::find;
use crate::merge::{Strategy, add_missing};

const MASK: &str = "**********";

argument_group!(
    /// Which pillar to read, and whether to show its values.
    pub struct View {
        pillarenv: Option<String>,
        saltenv: Option<String>,
        unmask: Option<bool>,
    }
);

argument_group!(
    pub struct Selection {
        keys: Rest,
        pillar: Option<Map>,
        pillar_enc: Option<String>,
        view: View,
    }
);

functions!(
    /// Gives one value, or `default`. In the key, `a:b` reaches into a dictionary and `a:0` into a list.
    ///
    /// merge: True lays the value over `default`, if both are dictionaries or both are lists.
    /// unmask: True shows the values. Templates and states always see them.
    ///
    /// CLI Example: `salt '*' pillar.get db:port unmask=True`
    #[function("pillar.get", Reads)]
    fn get(
        cx: &mut Context,
        key: String,
        default: Fallback,
        #[default_to(false)] merge: bool,
        merge_nested_lists: Option<bool>,
        #[default_to(":")] delimiter: Delimiter,
        view: View,
    ) -> Result<Value> {
        let pillar = view.pillar(cx)?;
        if key != ERRORS {
            cx.refuse_broken(&pillar)?;
        }
        let lists = merge_nested_lists.unwrap_or_else(|| cx.settings.flag("pillar_merge_lists"));
        let value = match (find(&pillar, &key, &delimiter.0).cloned(), default.0) {
            (Some(Value::Map(found)), Some(Value::Map(default))) if merge => {
                Strategy::Recurse { lists }.merged(default, found).into()
            }
            (Some(Value::List(found)), Some(Value::List(mut default))) if merge => {
                add_missing(&mut default, found);
                default.into()
            }
            (Some(found), _) if key == ERRORS => return Ok(found),
            (Some(value), _) | (None, Some(value)) => value,
            (None, None) if cx.settings.flag("pillar_raise_on_missing") => return Err(not_found(&key)),
            (None, None) => "".into(),
        };
        Ok(if view.hides(cx) { masked(value) } else { value })
    }

    /// Another name for `pillar.get`.
    ///
    /// CLI Example: `salt '*' pillar.fetch db:port`
    #[function("pillar.fetch", Reads)]
    fn fetch(
        cx: &mut Context,
        key: String,
        default: Fallback,
        #[default_to(false)] merge: bool,
        merge_nested_lists: Option<bool>,
        #[default_to(":")] delimiter: Delimiter,
        view: View,
    ) -> Result<Value> {
        get(cx, key, default, merge, merge_nested_lists, delimiter, view)
    }

    /// Gives the whole pillar, or the named keys. `pillar` is laid over it, after `pillar_enc=gpg` has decrypted it.
    ///
    /// CLI Example: `salt '*' pillar.items pillarenv=prod unmask=True`
    #[function("pillar.items", Reads)]
    fn items(cx: &mut Context, selection: Selection) -> Result<Map> {
        let Selection { keys, pillar, pillar_enc, view } = selection;
        if !keys.0.is_empty() {
            return item(cx, keys, None, None, view);
        }
        let mut overrides = Value::from(pillar.unwrap_or_default());
        if let Some(renderer) = pillar_enc {
            gpg::decrypt_within(cx, &mut overrides, &renderer)
                .map_err(|error| Error::Execution(format!("Failed to decrypt pillar override: {error}")))?;
        }
        let pillar =
            Arc::unwrap_or_clone(view.pillar_with(cx, overrides.as_map().cloned().unwrap_or_default())?);
        note_errors(cx, &pillar);
        Ok(view.shown(cx, pillar))
    }

    /// Another name for `pillar.items`.
    ///
    /// CLI Example: `salt '*' pillar.data`
    #[function("pillar.data", Reads)]
    fn data(cx: &mut Context, selection: Selection) -> Result<Map> {
        items(cx, selection)
    }

    /// Like `pillar.items`, with the name of its type in place of each value.
    ///
    /// CLI Example: `salt '*' pillar.obfuscate`
    #[function("pillar.obfuscate", Reads)]
    fn obfuscate(cx: &mut Context, selection: Selection) -> Result<Value> {
        Ok(map_scalars(items(cx, selection)?.into(), &|value| format!("<{}>", value.type_name()).into()))
    }

    /// Lists the top-level keys.
    ///
    /// CLI Example: `salt '*' pillar.ls`
    #[function("pillar.ls", Reads)]
    fn ls(cx: &mut Context, selection: Selection) -> Result<Value> {
        Ok(items(cx, selection)?.keys().cloned().collect())
    }

    /// Gives the named values as a dictionary, with `default` for those that are missing.
    ///
    /// CLI Example: `salt '*' pillar.item role db:port`
    #[function("pillar.item", Reads)]
    fn item(
        cx: &mut Context,
        keys: Rest,
        default: Option<Value>,
        delimiter: Option<Delimiter>,
        view: View,
    ) -> Result<Map> {
        let (pillar, default, delimiter) =
            (view.pillar(cx)?, default.unwrap_or("".into()), delimiter.unwrap_or_default());
        cx.refuse_broken(&pillar)?;
        let entries = keys.0.into_iter().map(|key| {
            let value = find(&pillar, &key.to_string(), &delimiter.0).unwrap_or(&default).clone();
            (key, value)
        });
        Ok(view.shown(cx, entries.collect()))
    }

    /// Gives the whole pillar, or one top-level key, unmasked.
    ///
    /// CLI Example: `salt '*' pillar.raw`
    #[function("pillar.raw", Reads)]
    fn raw(cx: &mut Context, key: Option<Value>, unmask: Option<bool>) -> Result<Value> {
        let pillar = cx.pillar()?;
        note_errors(cx, &pillar);
        let value = match key.filter(Value::is_truthy) {
            Some(key) => pillar.get(&key).cloned().unwrap_or_else(|| Map::new().into()),
            None => Map::clone(&pillar).into(),
        };
        Ok(if unmask == Some(false) { masked(value) } else { value })
    }

    /// Lists the keys of a dictionary in the pillar.
    ///
    /// CLI Example: `salt '*' pillar.keys users`
    #[function("pillar.keys", Reads)]
    fn keys(
        cx: &mut Context,
        key: String,
        #[default_to(":")] delimiter: Delimiter,
        _unmask: Option<bool>,
    ) -> Result<Value> {
        match find(&*cx.sound_pillar()?, &key, &delimiter.0) {
            Some(Value::Map(map)) => Ok(map.keys().cloned().collect()),
            Some(_) => Err(Error::Exception(format!("Pillar value in key {key} is not a dict"))),
            None => Err(not_found(&key)),
        }
    }

    /// Like `grains.filter_by`, but looks up the value of a pillar key.
    ///
    /// CLI Example: `salt '*' pillar.filter_by '{web: nginx, db: postgresql}' role`
    #[function("pillar.filter_by", Reads)]
    fn filter_by(
        cx: &mut Context,
        lookup_dict: Map,
        pillar: String,
        merge: Option<Value>,
        #[default_to("default")] default: Value,
        base: Option<Value>,
    ) -> Result<Value> {
        choose(&lookup_dict, find(&*cx.sound_pillar()?, &pillar, ":"), merge, &default, base)
    }

    /// Says whether this host's own `pillar_roots` have a file. It is meant for pillar templates.
    ///
    /// CLI Example: `salt '*' pillar.file_exists hosts/web1.sls`
    #[function("pillar.file_exists", Reads)]
    fn file_exists(cx: &mut Context, path: String, saltenv: Option<String>) -> Result<bool> {
        let exists = || {
            let roots =
                cx.templates.roots.clone().map_or_else(|| crate::local::pillar_roots(&cx.settings), Ok)?;
            for saltenv in saltenv.map_or_else(|| roots.environments(), |only| Ok(vec![only]))? {
                if roots.fetch(&saltenv, &path)?.is_some() {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        exists().map_err(Error::Execution)
    }
);

impl Context<'_> {
    /// The job's pillar, for a function that must not take a failed render for missing keys.
    pub fn sound_pillar(&self) -> Result<Arc<Map>> {
        let pillar = self.pillar()?;
        self.refuse_broken(&pillar)?;
        Ok(pillar)
    }

    /// Only the function that the job names refuses: a state run has made its own check, which `force` waives.
    fn refuse_broken(&self, pillar: &Map) -> Result<()> {
        let Some(errors) = pillar.get_str(ERRORS).filter(|_| self.call_depth == 0) else { return Ok(()) };
        let lines: Vec<_> = errors.as_list().unwrap_or_default().iter().map(Value::to_string).collect();
        Err(Error::Execution(format!(
            "Pillar failed to render with the following messages:\n{}",
            lines.join("\n")
        )))
    }
}

impl View {
    fn pillar(&self, cx: &Context) -> Result<Arc<Map>> {
        self.pillar_with(cx, Map::new())
    }

    fn pillar_with(&self, cx: &Context, overrides: Map) -> Result<Arc<Map>> {
        let implied = self.saltenv.clone().filter(|_| cx.settings.flag("pillarenv_from_saltenv"));
        match self.pillarenv.clone().or(implied) {
            None if overrides.is_empty() => cx.pillar(),
            pillarenv => cx.fetch_pillar(None, pillarenv, overrides).map(Arc::new),
        }
    }

    fn hides(&self, cx: &Context) -> bool {
        let is_configured = cx.settings.options.get_str("pillar_mask_output").is_none_or(Value::is_truthy);
        self.unmask.map_or(cx.call_depth == 0 && is_configured, |unmask| !unmask)
    }

    fn shown(&self, cx: &Context, mut pillar: Map) -> Map {
        if self.hides(cx) {
            for (_, value) in pillar.iter_mut().filter(|(key, _)| key.as_str() != Some(ERRORS)) {
                *value = masked(std::mem::take(value));
            }
        }
        pillar
    }
}

/// A `default` that tells `None` from not being given.
struct Fallback(Option<Value>);

impl Fallback {
    const NOT_SET: &str = "<Constant.NOT_SET>";
}

impl Argument for Fallback {
    fn declare(name: &'static str, signature: &mut Signature) {
        Value::declare(name, signature);
        signature.default_to(Self::NOT_SET);
    }

    fn take(name: &'static str, bound: &mut Bound) -> Result<Self> {
        Ok(Self(Some(Value::take(name, bound)?).filter(|value| value.as_str() != Some(Self::NOT_SET))))
    }
}

fn note_errors(cx: &mut Context, pillar: &Map) {
    if pillar.get_str(ERRORS).is_some() {
        cx.retcode = 1;
    }
}

fn not_found(key: &str) -> Error {
    Error::Exception(format!("Pillar key not found: {key}"))
}

fn masked(value: Value) -> Value {
    map_scalars(value, &|value| if value.is_truthy() { MASK.into() } else { value })
}

fn map_scalars(value: Value, change: &dyn Fn(Value) -> Value) -> Value {
    match value {
        Value::List(items) => items.into_iter().map(|item| map_scalars(item, change)).collect(),
        Value::Map(map) => {
            Value::Map(map.into_iter().map(|(key, item)| (key, map_scalars(item, change))).collect())
        }
        scalar => change(scalar),
    }
}
