//! Hands a job's return to users' `_returners`.

use std::collections::BTreeSet;

use brine_proto::{Return, Work};
use brine_value::{Map, Value, map};

use super::Kind;
use crate::Settings;
use crate::function::{Context, FromValue};

/// Those of the setting `return`, and those that the job names.
pub fn of(settings: &Settings, work: &Work) -> BTreeSet<String> {
    let given = settings.options.get_str("return").filter(|it| it.is_truthy()).cloned();
    let configured = given.and_then(|it| Vec::<String>::from_value(it).ok()).unwrap_or_default();
    let names = configured.iter().map(String::as_str).chain([work.returners()]).flat_map(|it| it.split(','));
    names.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect()
}

/// A returner that fails is logged, and changes nothing of the job's return.
pub fn deliver(cx: &mut Context, names: &BTreeSet<String>, result: &Return) {
    for name in names {
        let data = map! {
            "id" => cx.settings.id.as_str(),
            "jid" => cx.job.jid.to_string(),
            "fun" => cx.job.function_value(),
            "fun_args" => cx.job.arguments_value(),
            "return" => result.value(),
            "retcode" => result.retcode,
            "success" => result.retcode == 0,
        };
        let delivered = match cx.extension(Kind::Returners, &format!("{name}.returner")) {
            Ok(returner) => returner
                .call(cx, &[Value::Map(data)], &Map::new(), Map::new())
                .map_err(|error| error.into_text()),
            Err(reason) => Err(reason.unwrap_or_else(|| "it is not among the synced `_returners`".into())),
        };
        if let Err(why) = delivered {
            log::error!("job {}: the returner {name} failed: {why}", cx.job.jid);
        }
    }
}
