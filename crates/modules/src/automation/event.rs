//! `event`: a minion's word to the relays above it.

use brine_proto::{Job, Return, event};
use brine_value::{Map, Value, map};

use crate::error::Result;
use crate::function::{Context, Keywords, Plan, Report, Unsupported, argument_group, functions, states};

argument_group!(
    /// What else goes into an event: each all, or the listed keys.
    pub struct Extras {
        _preload: Unsupported,
        #[default_to(false)]
        with_env: Value,
        #[default_to(false)]
        with_grains: Value,
        #[default_to(false)]
        with_pillar: Value,
    }
);

functions!(
    /// Sends an event up the tree. It is on the minion's disk when this returns, and waits there for as long as it must.
    ///
    /// Other keywords are added to `data`.
    /// with_env, with_grains, with_pillar: True, or a list of keys, adds those to the data.
    /// with_env_opts: adds `saltenv` and `pillarenv`.
    ///
    /// CLI Example: `salt '*' event.send app/deployed version=2`
    #[function("event.send", Changes)]
    fn send(
        cx: &mut Context,
        tag: String,
        data: Option<Value>,
        extras: Extras,
        #[default_to(false)] with_env_opts: bool,
        others: Keywords,
    ) -> Result<bool> {
        let mut all = extras.gather(cx)?;
        if with_env_opts {
            all.extend(
                ["saltenv", "pillarenv"].map(|key| (key.into(), cx.options().get_str(key).cloned().into())),
            );
        }
        all.extend(others.0);
        if cx.call_depth == 0 {
            all.extend(
                cx.publication(cx.job).into_iter().map(|(key, value)| (format!("__pub_{key}").into(), value)),
            );
        }
        match data {
            Some(Value::Map(data)) => all.extend(data),
            Some(other) if other.is_truthy() => {
                log::warn!("the data of the event {tag:?} are left out: they are no dict")
            }
            _ => {}
        }
        // As in Salt, a minion with no master fires it into the void.
        Ok(fire_master(cx, all.into(), tag, Unsupported)? || cx.is_masterless())
    }

    /// Sends an event whose data may be of any type.
    ///
    /// CLI Example: `salt '*' event.fire_master '{version: 2}' app/deployed`
    #[function("event.fire_master", Changes)]
    fn fire_master(cx: &mut Context, data: Value, tag: String, _preload: Unsupported) -> Result<bool> {
        if cx.is_masterless() {
            log::warn!("the event {tag:?} is not sent: this minion has no master");
            return Ok(false);
        }
        cx.send_event(&tag, data).map(|()| true)
    }
);

states!(
    /// Sends the event that `name` tags, on every run. It takes the arguments of the function.
    ///
    /// show_changed: False keeps the event out of the changes.
    #[state("event.send" | "event.fire_master")]
    fn send_state(
        _: &mut Context,
        name: String,
        data: Option<Value>,
        extras: Extras,
        #[default_to(true)] show_changed: bool,
        others: Keywords,
    ) -> Result<Plan> {
        let changes = if show_changed {
            map! { "tag" => name.as_str(), "data" => data.clone() }
        } else {
            Map::new()
        };
        Ok(Plan::change(Report::pending("Event would have been fired", changes.clone()), move |cx| {
            send(cx, name, data, extras, false, others)?;
            Ok(Report::done("Event fired", changes))
        }))
    }

    /// Like `event.send`, but only when a `watch` or `listen` fires.
    #[state("event.wait")]
    fn wait(_: &mut Context, _name: Value, _others: Keywords) -> Result<Plan> {
        Ok(Plan::unchanged(""))
    }

    /// Sends the event.
    #[state("event.mod_watch")]
    fn mod_watch(
        cx: &mut Context,
        name: String,
        _sfun: Value,
        data: Option<Value>,
        extras: Extras,
        #[default_to(true)] show_changed: bool,
        others: Keywords,
    ) -> Result<Plan> {
        send_state(cx, name, data, extras, show_changed, others)
    }
);

impl Extras {
    fn gather(&self, cx: &Context) -> Result<Map> {
        let mut data = Map::new();
        let mut add = |name: &str, wanted: &Value, mut all: Map| {
            all.retain(|key, _| wanted.as_list().is_none_or(|keys| keys.contains(key)));
            data.set(name, all);
        };
        if self.with_env.is_truthy() {
            let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
            add(
                "environ",
                &self.with_env,
                std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
            );
        }
        if self.with_grains.is_truthy() {
            add("grains", &self.with_grains, Map::clone(&cx.host.grains()));
        }
        if self.with_pillar.is_truthy() {
            add("pillar", &self.with_pillar, Map::clone(&*cx.pillar()?));
        }
        Ok(data)
    }
}

impl Context<'_> {
    pub fn is_masterless(&self) -> bool {
        self.settings.text("file_client").as_deref() == Some("local")
    }

    /// In the envelope that a Salt minion puts around it.
    pub fn send_event(&self, tag: &str, data: Value) -> Result<()> {
        self.send_in(Map::new(), tag, data)
    }

    /// Fires the event of a state's result, as `fire_event` or `state_events` asks. A failure is only logged.
    pub fn announce_state(&self, fire_event: &Value, result: &Map, total: usize) {
        let for_all = || self.options().get_str("state_events").is_some_and(Value::is_truthy);
        if self.is_masterless() || !(fire_event.is_truthy() || for_all()) {
            return;
        }
        let (jid, id, field) =
            (self.job.jid, &self.settings.id, |key| result.get_str(key).unwrap_or(&Value::Null));
        let mut data = map! { "ret" => result.clone() };
        let tag = match fire_event {
            Value::Bool(true) => format!("salt/state_result/{jid}/{id}/{}", field("name")),
            Value::Str(end) => format!("salt/state_result/{jid}/{id}/{end}"),
            _ => {
                data.set("len", total);
                format!("salt/job/{jid}/prog/{id}/{}", field("__run_num__"))
            }
        };
        // A name may be a whole script.
        let tag = tag.replace(char::is_control, " ");
        let tag = &tag[..tag.floor_char_boundary(event::MAX_TAG_BYTES)];
        if let Err(error) = self.send_in(map! { "jid" => jid.to_string() }, tag, data.into()) {
            log::error!("the event of the state {} is not sent: {}", field("__id__"), error.into_text());
        }
    }

    fn send_in(&self, mut envelope: Map, tag: &str, data: Value) -> Result<()> {
        envelope
            .extend(map! { "cmd" => "_minion_event", "pretag" => Value::Null, "data" => data, "tag" => tag });
        self.ask(map! { "client" => "send", "tag" => tag, "data" => envelope }).map(drop)
    }
}

/// The request that tells the relays of a job which the minion started itself. More may be added to its `data`.
pub fn report_of(job: &Job, result: &Return) -> Map {
    let data = map! {
        "cmd" => "_return",
        "jid" => job.jid.to_string(),
        "fun" => job.function_value(),
        "fun_args" => job.arguments_value(),
        "user" => job.user.as_str(),
        "return" => result.value(),
        "retcode" => result.retcode,
        "success" => result.retcode == 0,
    };
    map! { "client" => "report", "tag" => event::return_tag(job.jid, &job.origin), "data" => data }
}
