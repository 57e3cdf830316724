//! `ext_pillar`: pillar that users' Python gives, or else one of our own sources.

use brine_value::{Map, Value};

use super::Kind;
use crate::Strategy;
use crate::function::Context;
use crate::pillar::external::BuiltIn;

/// Merges what each entry gives into the pillar, and returns the errors.
pub fn merge_external(cx: &mut Context, pillar: &mut Map, strategy: Strategy) -> Vec<String> {
    let settings = cx.settings.clone();
    let Some(listed) = settings.options.get_str("ext_pillar").filter(|it| it.is_truthy()) else {
        return Vec::new();
    };
    let entries =
        listed.as_list().and_then(|entries| entries.iter().map(Value::as_map).collect::<Option<Vec<_>>>());
    let Some(entries) = entries else { return vec!["The \"ext_pillar\" option is malformed".into()] };
    let excluded =
        settings.options.get_str("exclude_ext_pillar").and_then(Value::as_list).unwrap_or_default();
    let (mut errors, mut built_in) = (Vec::new(), BuiltIn::new(&settings, strategy));
    for (name, given) in entries.into_iter().flatten().filter(|(name, _)| !excluded.contains(name)) {
        match call(cx, &mut built_in, &name.to_string(), given, pillar) {
            Ok(data) => strategy.apply(pillar, data),
            Err(why) => {
                log::error!("ext_pillar {name} failed for {}: {why}", settings.id);
                // As in Salt, the minion is told the exception. Its traceback may quote others' secrets.
                let is_traceback = why.contains("\n  File ");
                let why = why
                    .lines()
                    .rfind(|line| !line.is_empty() && !line.starts_with("hint: "))
                    .filter(|_| is_traceback)
                    .unwrap_or(&why);
                errors.push(format!("Failed to load ext_pillar {name}: {why}"));
            }
        }
    }
    errors.extend(built_in.errors);
    errors
}

fn call(
    cx: &mut Context,
    built_in: &mut BuiltIn,
    name: &str,
    given: &Value,
    pillar: &Map,
) -> Result<Map, String> {
    let function = match cx.extension(Kind::Pillar, &format!("{name}.ext_pillar")) {
        Ok(function) => function,
        Err(Some(reason)) => return Err(reason),
        Err(None) => {
            let missing =
                "there is no such module\nhint: put it in `_pillar`, and run `saltutil.sync_pillar`";
            return built_in.call(cx, name, given).ok_or(missing)?.map_err(|error| error.into_text());
        }
    };
    let (mut args, mut kwargs) = (vec![cx.settings.id.as_str().into(), pillar.clone().into()], Map::new());
    match given.clone() {
        Value::Map(keywords) => kwargs = keywords,
        Value::List(items) => args.extend(items),
        other => args.push(other),
    }
    match function.call(cx, &args, &kwargs, Map::new()).map_err(|error| error.into_text())?.0 {
        Value::Map(data) => Ok(data),
        other if other.is_truthy() => Err(format!("it returned a {}, and not a dict", other.type_name())),
        _ => Ok(Map::new()),
    }
}
