//! `config`: a setting from wherever it is found first.

use std::sync::Arc;

use brine_target::Glob;
use brine_value::{Map, Value};

use crate::error::Result;
use crate::function::{Context, functions};
use crate::grains::Delimiter;
use crate::grains::tree::find;
use crate::merge::Strategy;

functions!(
    /// Looks for a key in the minion's config, its grains, its pillar and the pillar's `master`, in that order.
    ///
    /// merge: recurse or overwrite merges all four first, with the earlier on top.
    ///
    /// CLI Example: `salt '*' config.get app:port 8080`
    #[function("config.get", Reads)]
    fn get(
        cx: &mut Context,
        key: String,
        #[default_to("")] default: Value,
        #[default_to(":")] delimiter: Delimiter,
        merge: Option<String>,
        #[default_to(false)] omit_opts: bool,
        #[default_to(false)] omit_pillar: bool,
        #[default_to(false)] omit_master: bool,
        #[default_to(false)] omit_grains: bool,
    ) -> Result<Value> {
        let Some(merge) = merge else {
            let omitted = [omit_opts, omit_grains, omit_pillar, omit_master];
            return Ok(
                first(cx, omitted, |layer| find(layer, &key, &delimiter.0).cloned())?.unwrap_or(default)
            );
        };
        let lists = cx.settings.flag("pillar_merge_lists");
        let strategy = if merge == "overwrite" { Strategy::Overwrite } else { Strategy::Recurse { lists } };
        let root = key.split(&delimiter.0).next().unwrap_or_default();
        let mut merged = Map::new();
        for layer in layers(cx, [false; 4]).rev() {
            let part = layer?.iter().filter(|(name, _)| name.to_string() == root).map(cloned).collect();
            strategy.apply(&mut merged, part);
        }
        Ok(find(&merged, &key, &delimiter.0).cloned().unwrap_or(default))
    }

    /// Like `config.get`, for a top-level key. With wildcard=True it gives all the keys that match a glob.
    ///
    /// CLI Example: `salt '*' config.option mysql.host`
    #[function("config.option", Reads)]
    fn option(
        cx: &mut Context,
        value: String,
        default: Option<Value>,
        #[default_to(false)] omit_opts: bool,
        #[default_to(false)] omit_grains: bool,
        #[default_to(false)] omit_pillar: bool,
        #[default_to(false)] omit_master: bool,
        #[default_to(false)] omit_all: bool,
        #[default_to(false)] wildcard: bool,
    ) -> Result<Value> {
        let omitted = [omit_opts, omit_grains, omit_pillar, omit_master].map(|omit| omit || omit_all);
        if !wildcard {
            return Ok(first(cx, omitted, |layer| layer.get_str(&value).cloned())?
                .or(default)
                .unwrap_or("".into()));
        }
        let (glob, mut found) = (Glob::new(&value), Map::new());
        for layer in layers(cx, omitted).rev() {
            found.extend(layer?.iter().filter(|(name, _)| glob.matches(&name.to_string())).map(cloned));
        }
        Ok(default.filter(|_| found.is_empty()).unwrap_or(found.into()))
    }
);

/// The config, grains, pillar and master's config. Pillar is fetched only if it is reached.
fn layers(cx: &Context, omitted: [bool; 4]) -> impl DoubleEndedIterator<Item = Result<Arc<Map>>> {
    type Reader = fn(&Context) -> Result<Arc<Map>>;
    let readers: [Reader; 4] = [
        |cx| Ok(if cx.is_test { Arc::new(cx.opts()) } else { cx.options() }),
        |cx| Ok(cx.host.grains()),
        |cx| cx.sound_pillar(),
        |cx| {
            Ok(Arc::new(
                cx.sound_pillar()?.get_str("master").and_then(Value::as_map).cloned().unwrap_or_default(),
            ))
        },
    ];
    readers.into_iter().zip(omitted).filter(|(_, omit)| !omit).map(|(read, _)| read(cx))
}

fn first(cx: &Context, omitted: [bool; 4], look: impl Fn(&Map) -> Option<Value>) -> Result<Option<Value>> {
    layers(cx, omitted).find_map(|layer| layer.map(|layer| look(&layer)).transpose()).transpose()
}

fn cloned((key, value): (&Value, &Value)) -> (Value, Value) {
    (key.clone(), value.clone())
}
