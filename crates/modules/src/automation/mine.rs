//! `mine`: what a minion tells all the others.

use std::path::PathBuf;

use brine_proto::mine::{ALLOW_TARGET, ALLOW_TYPE, Wanted, restricted, split_restricted};
use brine_proto::{codec, file};
use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Rest, functions};

functions!(
    /// Runs the `mine_functions` of the config and the pillar, and sends what they give to the mine.
    ///
    /// clear: True drops the minion's other entries.
    /// mine_functions: runs these instead.
    ///
    /// CLI Example: `salt '*' mine.update`
    #[function("mine.update", Changes)]
    fn update(
        cx: &mut Context,
        #[default_to(false)] clear: bool,
        mine_functions: Option<Value>,
    ) -> Result<Option<bool>> {
        let definitions = definitions(cx, mine_functions)?;
        if definitions.is_empty() {
            return Ok(None);
        }
        let mut entries = Map::new();
        for (name, written) in definitions {
            let entry = Definition::read(&written).run(cx, &name.to_string());
            entries.extend(entry.map(|entry| (name, entry)));
        }
        change(cx, entries, None, clear).map(Some)
    }

    /// Runs one function with the other arguments, and sends what it gives to the mine.
    ///
    /// mine_function: the function, if `name` is an alias.
    /// allow_tgt, allow_tgt_type: the only minions that may read it.
    ///
    /// CLI Example: `salt '*' mine.send address mine_function=network.ip_addrs eth0`
    #[function("mine.send", Changes)]
    fn send(cx: &mut Context, name: String, args: Rest, kwargs: Keywords) -> Result<bool> {
        match Definition::new(args.0, kwargs.0).run(cx, &name) {
            Some(entry) => change(cx, map! { name => entry }, None, false),
            None => {
                cx.retcode = 1;
                Ok(false)
            }
        }
    }

    /// What the target's minions have sent under the name `fun`, by id. Several names give a dict for each.
    ///
    /// CLI Example: `salt '*' mine.get 'role:web' network.ip_addrs grain`
    #[function("mine.get", Reads)]
    fn get(
        cx: &mut Context,
        tgt: Value,
        fun: Value,
        #[default_to("glob")] tgt_type: String,
        #[default_to(false)] exclude_minion: bool,
    ) -> Result<Value> {
        let wanted = Wanted::from_salt(&tgt, &tgt_type, &fun).map_err(Error::Invocation)?;
        let own = cx.settings.id.clone();
        let mut found = if cx.is_masterless() {
            let mut entries = if cx.matches(&wanted.target, &own)? { read_local(cx)? } else { Map::new() };
            let of_own = |name: &String| {
                Some((name.clone(), own.clone(), split_restricted(entries.remove_str(name)?).0))
            };
            wanted.arrange(wanted.names.iter().filter_map(of_own))
        } else {
            let mut low = map! { "client" => "mine_get", "tgt" => tgt, "tgt_type" => tgt_type, "fun" => fun };
            if cx.is_at_desk() {
                low.set("reader", own.as_str());
            }
            cx.ask(low)?.as_map().cloned().unwrap_or_default()
        };
        if exclude_minion && wanted.is_by_name {
            for by_id in found.values_mut() {
                if let Value::Map(by_id) = by_id {
                    by_id.remove_str(own.as_str());
                }
            }
        } else if exclude_minion {
            found.remove_str(own.as_str());
        }
        Ok(found.into())
    }

    /// Takes one of this minion's entries out of the mine.
    ///
    /// CLI Example: `salt '*' mine.delete network.ip_addrs`
    #[function("mine.delete", Changes)]
    fn delete(cx: &mut Context, fun: String) -> Result<bool> {
        change(cx, Map::new(), Some(fun), false)
    }

    /// Takes all of this minion's entries out of the mine.
    ///
    /// CLI Example: `salt '*' mine.flush`
    #[function("mine.flush", Changes)]
    fn flush(cx: &mut Context) -> Result<bool> {
        change(cx, Map::new(), None, true)
    }

    /// Those of the `mine_functions` that this minion has.
    ///
    /// CLI Example: `salt '*' mine.valid`
    #[function("mine.valid", Reads)]
    fn valid(cx: &mut Context) -> Result<Option<Map>> {
        let (definitions, mut valid) = (definitions(cx, None)?, Map::new());
        for (name, written) in &definitions {
            let Definition { function, mut args, kwargs, .. } = Definition::read(written);
            let called = function.clone().unwrap_or_else(|| name.to_string());
            let listed = cx.call("sys.list_functions", &[called.as_str().into()], &Map::new())?;
            if listed.as_list().is_some_and(|names| names.contains(&called.into())) {
                args.extend(kwargs.into_iter().map(|(key, value)| map! { key => value }.into()));
                valid.set(name.clone(), function.map_or(written.clone(), |it| map! { it => args }.into()));
            }
        }
        Ok((!definitions.is_empty()).then_some(valid))
    }
);

/// One of the `mine_functions`.
struct Definition {
    function: Option<String>,
    args: Vec<Value>,
    kwargs: Map,
    readers: Option<(Value, Option<Value>)>,
}

impl Definition {
    fn new(args: Vec<Value>, mut kwargs: Map) -> Self {
        let [function, target, kind] = ["mine_function", ALLOW_TARGET, ALLOW_TYPE]
            .map(|key| kwargs.remove_str(key).filter(Value::is_truthy));
        Self {
            function: function.map(|it| it.to_string()),
            args,
            kwargs,
            readers: target.map(|it| (it, kind)),
        }
    }

    /// A dict of keywords, or a list in which the dicts are keywords.
    fn read(written: &Value) -> Self {
        let (mut args, mut kwargs) = (Vec::new(), written.as_map().cloned().unwrap_or_default());
        for item in written.as_list().unwrap_or_default() {
            match item {
                Value::Map(keywords) => kwargs.extend(keywords.clone()),
                other => args.push(other.clone()),
            }
        }
        Self::new(args, kwargs)
    }

    /// `None` if the function fails.
    fn run(self, cx: &mut Context, name: &str) -> Option<Value> {
        let function = self.function.as_deref().unwrap_or(name);
        let called = match function {
            "mine.update" | "mine.send" => Err(Error::Invocation("it would call itself".into())),
            _ => cx.call(function, &self.args, &self.kwargs),
        };
        let value =
            called.map_err(|error| log::error!("{function} gives nothing for the mine: {error}")).ok()?;
        Some(match self.readers {
            Some((target, kind)) => restricted(value, target, kind),
            None => value,
        })
    }
}

fn definitions(cx: &mut Context, given: Option<Value>) -> Result<Map> {
    let written = match given.filter(Value::is_truthy) {
        Some(given) => given,
        None => cx.call("config.merge", &["mine_functions".into()], &Map::new())?,
    };
    let entries = |item| match item {
        Value::Map(entries) => entries,
        name => map! { name => Map::new() },
    };
    Ok(match written {
        Value::Map(definitions) => definitions,
        Value::List(items) => items.into_iter().flat_map(entries).collect(),
        _ => Map::new(),
    })
}

fn change(cx: &Context, entries: Map, delete: Option<String>, clear: bool) -> Result<bool> {
    if cx.is_masterless() {
        let mut all = if clear { Map::new() } else { read_local(cx)? };
        all.extend(entries);
        delete.and_then(|name| all.remove_str(&name));
        file::replace(&local_path(cx), &codec::pack(&all), 0o600)?;
    } else if cx.is_at_desk() {
        return Err(Error::Execution("only a minion has entries in the mine".into()));
    } else {
        cx.ask(map! { "client" => "mine_change", "data" => entries, "delete" => delete, "clear" => clear })?;
    }
    Ok(true)
}

fn local_path(cx: &Context) -> PathBuf {
    cx.settings.cache_dir.join("local-mine")
}

fn read_local(cx: &Context) -> Result<Map> {
    let path = local_path(cx);
    let Some(bytes) = crate::file::shared::read(&path)? else { return Ok(Map::new()) };
    codec::unpack(&bytes)
        .map_err(|_| Error::Execution(format!("{} is damaged; run mine.flush", path.display())))
}

impl Context<'_> {
    /// Whether a relay runs this for itself: for a pillar, a reaction or an orchestration.
    fn is_at_desk(&self) -> bool {
        self.settings.text("__role").as_deref() == Some("master")
    }
}
