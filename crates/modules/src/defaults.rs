//! `defaults`: a formula's default settings. Called from a template, `merge` and `update` also change `dest`.

use brine_value::{Map, Value, json, text, yaml};

use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl, functions};
use crate::grains::tree::find;
use crate::merge::Strategy;

functions!(
    /// Gives a value from a formula's defaults.yaml or defaults.json. The key starts with the formula's folder.
    ///
    /// CLI Example: `salt '*' defaults.get nginx:worker:count 4`
    #[function("defaults.get", Reads)]
    fn get(cx: &mut Context, key: String, #[default_to("")] default: Value) -> Result<Value> {
        let (formula, key) = key.split_once(':').unwrap_or((&key, ""));
        let defaults = load(cx, formula)?;
        if key.is_empty() {
            return Ok(defaults);
        }
        Ok(defaults.as_map().and_then(|defaults| find(defaults, key, ":")).cloned().unwrap_or(default))
    }

    /// Lays `src` over `dest`, at every depth.
    ///
    /// CLI Example: `salt '*' defaults.merge '{db: {port: 5432}}' '{db: {tls: true}}'`
    #[function("defaults.merge", Reads)]
    fn merge(
        _: &mut Context,
        dest: Value,
        src: Value,
        #[default_to(false)] merge_lists: bool,
        #[default_to(true)] in_place: bool,
        #[default_to(true)] convert_none: bool,
    ) -> Result<Map> {
        let (dest, src) =
            (dictionary("dest", dest, convert_none && !in_place)?, dictionary("src", src, convert_none)?);
        Ok(Strategy::Recurse { lists: merge_lists }.merged(dest, src))
    }

    /// Lays each value of `dest` over its own copy of `defaults`.
    ///
    /// CLI Example: `salt '*' defaults.update '{a: {port: 81}, b: {}}' '{port: 80}'`
    #[function("defaults.update", Reads)]
    fn update(
        _: &mut Context,
        dest: Value,
        defaults: Value,
        #[default_to(true)] merge_lists: bool,
        #[default_to(true)] in_place: bool,
        #[default_to(true)] convert_none: bool,
    ) -> Result<Map> {
        let (strategy, defaults) =
            (Strategy::Recurse { lists: merge_lists }, dictionary("defaults", defaults, convert_none)?);
        let fill = |(name, own)| {
            Ok((
                name,
                strategy.merged(defaults.clone(), dictionary("each value of dest", own, convert_none)?),
            ))
        };
        dictionary("dest", dest, convert_none && !in_place)?.into_iter().map(fill).collect()
    }

    /// Gives a copy that a template can change without touching the original.
    ///
    /// CLI Example: `salt '*' defaults.deepcopy '{a: [1]}'`
    #[function("defaults.deepcopy", Instant)]
    fn deepcopy(_: &mut Context, source: Value) -> Result<Value> {
        Ok(source)
    }
);

fn dictionary(name: &str, value: Value, may_be_none: bool) -> Result<Map> {
    match value {
        Value::Map(map) => Ok(map),
        Value::Null if may_be_none => Ok(Map::new()),
        other => Err(Error::Signature(format!("{name} must be a dictionary, not {}", other.type_name()))),
    }
}

fn load(cx: &Context, formula: &str) -> Result<Value> {
    for format in ["yaml", "json"] {
        let url = SaltUrl { saltenv: "base".into(), path: format!("{formula}/defaults.{format}") };
        let Some(file) = cx.fetch(&url)? else { continue };
        let invalid = |why: String| Error::Execution(format!("salt://{}: {why}", url.path));
        let text = text::decode(&fs_err::read(file)?).map_err(|error| invalid(error.to_string()))?;
        let value = match format {
            "yaml" => yaml::load(&text).map_err(|error| invalid(error.to_string()))?,
            _ => json::parse(&text).map_err(|error| invalid(error.to_string()))?,
        };
        return Ok(if value.is_truthy() { value } else { Map::new().into() });
    }
    Ok(Value::Null)
}
