//! `config`: a setting from wherever it is found first.

use std::sync::Arc;

use brine_target::Glob;
use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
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
            let found = first(cx, omitted, |layer| find(layer, &key, &delimiter.0).cloned())?;
            return found.map_or(Ok(default), |found| refuse_sdb(&key, found));
        };
        let lists = cx.settings.flag("pillar_merge_lists");
        let strategy = if merge == "overwrite" { Strategy::Overwrite } else { Strategy::Recurse { lists } };
        let root = key.split(&delimiter.0).next().unwrap_or_default();
        let mut merged = Map::new();
        for layer in layers(cx, [false; 4]).rev() {
            let part = layer?.iter().filter(|(name, _)| name.to_string() == root).map(cloned).collect();
            strategy.apply(&mut merged, part);
        }
        find(&merged, &key, &delimiter.0).map_or(Ok(default), |found| refuse_sdb(&key, found.clone()))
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

    /// Joins a top-level key's values in the minion's config, the pillar's `master` and the pillar.
    ///
    /// Lists are chained. Of dictionaries' keys and of other values, the first found wins.
    ///
    /// CLI Example: `salt '*' config.merge schedule`
    #[function("config.merge", Reads)]
    fn merge(
        cx: &mut Context,
        value: String,
        #[default_to("")] default: Value,
        #[default_to(false)] omit_opts: bool,
        #[default_to(false)] omit_master: bool,
        #[default_to(false)] omit_pillar: bool,
    ) -> Result<Value> {
        let readers = [(OPTIONS, omit_opts), (MASTER, omit_master), (PILLAR, omit_pillar)];
        let mut joined = Value::Null;
        for (read, _) in readers.into_iter().filter(|(_, omit)| !omit) {
            joined = match (joined, read(cx)?.get_str(&value).cloned().unwrap_or_default()) {
                (Value::Null, next) => next,
                (Value::Map(above), Value::Map(below)) => Strategy::Overwrite.merged(below, above).into(),
                (Value::List(first), Value::List(next)) => [first, next].concat().into(),
                (first, _) => first,
            };
        }
        if joined == Value::Null {
            Ok(MODULE_DEFAULTS(cx)?.get_str(&value).cloned().unwrap_or(default))
        } else {
            Ok(joined)
        }
    }

    /// Gives the minion's config, with the defaults of what it leaves out.
    ///
    /// CLI Example: `salt '*' config.items`
    #[function("config.items", Reads)]
    fn items(cx: &mut Context) -> Result<Map> {
        Ok(cx.opts())
    }

    /// Gives the keys of the minion's config, and of the pillar's `master`, that start with a word and a dot.
    ///
    /// CLI Example: `salt '*' config.dot_vals mysql`
    #[function("config.dot_vals", Reads)]
    fn dot_vals(cx: &mut Context, value: String) -> Result<Map> {
        let (prefix, master, options) = (format!("{value}."), MASTER(cx)?, OPTIONS(cx)?);
        let all = master.iter().chain(options.iter());
        Ok(all.filter(|(key, _)| key.to_string().starts_with(&prefix)).map(cloned).collect())
    }

    /// Gives `backup`, or if that is empty the option `backup_mode`.
    ///
    /// CLI Example: `salt '*' config.backup_mode`
    #[function("config.backup_mode", Reads)]
    fn backup_mode(cx: &mut Context, #[default_to("")] backup: Value) -> Result<Value> {
        Ok(if backup.is_truthy() {
            backup
        } else {
            cx.options().get_str("backup_mode").cloned().unwrap_or_default()
        })
    }

    /// Writes a file's mode with four digits.
    ///
    /// CLI Example: `salt '*' config.manage_mode 644`
    #[function("config.manage_mode", Instant)]
    fn manage_mode(_: &mut Context, mode: Value) -> Result<Option<String>> {
        let digits = mode.to_string().replace("0o", "0");
        Ok((mode != Value::Null)
            .then(|| format!("{:0>4}", digits.trim_matches(['"', '\'']).trim_start_matches('0'))))
    }

    /// Says whether a URL has a scheme that Salt knows for a file's source.
    ///
    /// CLI Example: `salt '*' config.valid_fileproto salt://motd`
    #[function("config.valid_fileproto", Instant)]
    fn valid_fileproto(_: &mut Context, uri: String) -> Result<bool> {
        let scheme = uri.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
        Ok(matches!(scheme.as_deref(), Some("salt" | "file" | "http" | "https" | "ftp" | "swift" | "s3")))
    }
);

/// Reads one layer of settings.
type Reader = fn(&Context) -> Result<Arc<Map>>;

const OPTIONS: Reader = |cx| Ok(if cx.is_test { Arc::new(cx.opts()) } else { cx.options() });
const GRAINS: Reader = |cx| Ok(cx.host.grains());
const PILLAR: Reader = |cx| cx.sound_pillar();
const MASTER: Reader = |cx| {
    Ok(Arc::new(cx.sound_pillar()?.get_str("master").and_then(Value::as_map).cloned().unwrap_or_default()))
};
const MODULE_DEFAULTS: Reader = |_| {
    Ok(Arc::new(map! {
        "aliases.file" => "/etc/aliases",
        "ca.cert_base_path" => "/etc/pki",
        "hosts.file" => "/etc/hosts",
        "test.foo" => "unconfigured",
    }))
};

/// The config, grains, pillar, master's config and modules' defaults. Pillar is fetched only if it is reached.
fn layers(cx: &Context, omitted: [bool; 4]) -> impl DoubleEndedIterator<Item = Result<Arc<Map>>> {
    let chosen = [OPTIONS, GRAINS, PILLAR, MASTER].into_iter().zip(omitted).filter(|(_, omit)| !omit);
    chosen.map(|(read, _)| read).chain([MODULE_DEFAULTS]).map(|read| read(cx))
}

/// The address must not be taken for the secret that it stands for.
fn refuse_sdb(key: &str, found: Value) -> Result<Value> {
    if found.as_str().is_some_and(|text| text.starts_with("sdb://")) {
        return Err(Error::Execution(format!("{key} is an sdb:// address, which is not supported")));
    }
    Ok(found)
}

fn first(cx: &Context, omitted: [bool; 4], look: impl Fn(&Map) -> Option<Value>) -> Result<Option<Value>> {
    layers(cx, omitted).find_map(|layer| layer.map(|layer| look(&layer)).transpose()).transpose()
}

fn cloned((key, value): (&Value, &Value)) -> (Value, Value) {
    (key.clone(), value.clone())
}
