//! One run of a runner or a wheel function: its id, its line in the audit log, its events and its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Result, bail};
use brine_proto::Call;
use brine_proto::local::Response;
use brine_value::{Map, Value, map};

use super::{Context, Misuse, Unavailable, dispatch};
use crate::access::{Family, audit};
use crate::hub::HubHandle;
use crate::socket::{Client, Services};

/// Its return has a private key, which is for the caller alone.
const SECRET_RETURN: &str = "wheel.key.gen_accept";

pub struct Run(Context);

pub fn has_secret_return(family: Family, function: &str) -> bool {
    SECRET_RETURN.split_once('.') == Some((family.name(), function))
}

pub async fn run(services: Services, hub: HubHandle, family: Family, call: Call, client: Client) {
    if let Ok(run) = Run::new(services, hub, family, &client).await {
        client.send(run.answer(call).await);
    }
}

impl Run {
    pub async fn new(services: Services, hub: HubHandle, family: Family, client: &Client) -> Result<Self> {
        let (chain, client) = (client.chain.clone(), client.clone());
        let jid = hub.ask(|hub| hub.next_jid(chain)).await?;
        Ok(Self(Context { services, family, jid, hub, client, has_failed: Arc::default() }))
    }

    pub async fn answer(self, call: Call) -> Response {
        match self.carry_out(call).await.1 {
            Ok(value) => Response::Value { value, retcode: self.0.has_failed.load(Ordering::Relaxed).into() },
            Err(error) => Response::Error { message: format!("{error:#}"), usage: error.is::<Misuse>() },
        }
    }

    /// `{tag, data}` as in its last event, whether it has failed or not.
    pub async fn report(self, call: Call) -> Result<Map> {
        let (mut data, ended) = self.carry_out(call).await;
        data.set(
            "return",
            match ended {
                Err(error) if error.is::<Unavailable>() => bail!(Misuse(error.to_string())),
                ended => ended.unwrap_or_else(|error| format!("{error:#}").into()),
            },
        );
        Ok(map! { "tag" => self.tag(), "data" => data })
    }

    /// Gives `{tag, jid}` at once. The result goes to the job cache.
    pub fn detach(mut self, call: Call) -> Map {
        let started = map! { "tag" => self.tag(), "jid" => self.0.jid.to_string() };
        let (client, mut lines) = self.0.client.deputy();
        self.0.client = client;
        tokio::spawn(async move { while lines.next().await.is_some() {} });
        tokio::spawn(async move {
            let (jid, (data, ended)) = (self.0.jid, self.carry_out(call).await);
            let data = for_others(data, &ended);
            self.0.hub.tell(move |hub| hub.record_runner(jid, data));
        });
        started
    }

    fn tag(&self) -> String {
        format!("salt/{}/{}", if self.0.family == Family::Runner { "run" } else { "wheel" }, self.0.jid)
    }

    /// Gives the data of its last event, and apart from that its return.
    async fn carry_out(&self, call: Call) -> (Map, Result<Value>) {
        let (Context { jid, hub, client, has_failed, family, services }, name) =
            (&self.0, call.function.clone());
        let details = map! { "jid" => jid.to_string(), "function" => audit::shortened(&name) };
        audit::record(&services.config(), &client.user, family.name(), details);
        let mut fun_args = call.args.clone();
        fun_args.extend((!call.kwargs.is_empty()).then(|| call.kwargs.clone().into()));
        let mut data = map! {
            "fun" => format!("{}.{name}", family.name()),
            "jid" => jid.to_string(),
            "user" => client.user.as_str(),
            "fun_args" => fun_args,
        };
        let fire = |step, data| {
            let (tag, cause) = (format!("{}/{step}", self.tag()), Some(*jid));
            hub.tell(move |hub| hub.fire(tag, data, cause))
        };
        fire("new", data.clone());
        let named =
            |error: anyhow::Error| if error.is::<Unavailable>() { error } else { error.context(name) };
        let ended = dispatch(self.0.clone(), call).await.map_err(named);
        data.set("_stamp", brine_proto::event::stamp(crate::clock::since_epoch().as_micros() as u64));
        data.set("success", ended.is_ok() && !has_failed.load(Ordering::Relaxed));
        fire("ret", for_others(data.clone(), &ended));
        (data, ended)
    }
}

fn for_others(mut data: Map, ended: &Result<Value>) -> Map {
    let shown = match ended {
        Ok(_) if data.get_str("fun") == Some(&SECRET_RETURN.into()) => Value::Null,
        Ok(value) => value.clone(),
        Err(error) => format!("{error:#}").into(),
    };
    data.set("return", shown);
    data
}
