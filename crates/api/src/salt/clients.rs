//! Salt's clients: one request of a lowstate, and the shape of its results.

use std::time::Duration;

use axum::http::StatusCode;
use brine_node::Gate;
use brine_output::State;
use brine_proto::local::{Credentials, Password, Request};
use brine_value::{Map, Value, map};

use crate::body::read_form_arguments;
use crate::server::Peer;
use crate::{Caller, Failure};

/// The node has more, which are for its own use.
pub const NAMES: [&str; 8] =
    ["local", "local_async", "local_batch", "local_subset", "runner", "runner_async", "wheel", "wheel_async"];

/// A request whose client is enabled.
pub struct Chunk {
    client: &'static str,
    /// They are taken out of `low`, so that no function or event gets them.
    credentials: Option<Credentials>,
    low: Map,
}

impl Chunk {
    pub fn check(gate: &Gate, mut low: Map) -> Result<Self, Failure> {
        let name = low.get_str("client").unwrap_or(&Value::Null).to_string();
        let Some(client) = NAMES.into_iter().find(|known| *known == name) else {
            return Err(Failure::bad_request(format!("Invalid client specified: '{name}'")));
        };
        if !gate.enables_client(client) {
            return Err(Failure::bad_request(format!(
                "Client disabled: '{client}'. Add it to `netapi_enable_clients` in the master's config."
            )));
        }
        let (token, password) = (take_text(&mut low, "token"), take_password(&mut low));
        // With it, a request could pass for a reaction's.
        low.remove_str("__cause__");
        Ok(Self {
            client,
            credentials: token.map(Credentials::Token).or(password.map(Credentials::Password)),
            low,
        })
    }

    pub fn check_all(gate: &Gate, lows: Vec<Map>) -> Result<Vec<Self>, Failure> {
        lows.into_iter().map(|low| Self::check(gate, low)).collect()
    }

    /// By the credentials that it has brought.
    pub async fn own_caller(&self, gate: &Gate, Peer(from): Peer) -> Result<Caller, Failure> {
        let credentials = self.credentials.clone().ok_or_else(Failure::no_credentials)?;
        Ok(Caller { session: gate.authenticate(credentials, from).await?, gate: gate.clone() })
    }

    /// A batch has a result for each minion, and the other clients have one.
    pub async fn run(self, caller: &Caller) -> Result<Vec<Value>, Failure> {
        let Self { client, mut low, .. } = self;
        read_form_arguments(&mut low);
        let is_in_full = low.remove_str("full_return").is_some_and(|it| it.is_truthy());
        let mut default = |name: &str, value: &str| {
            if low.get_str(name).is_none_or(|given| *given == Value::Null) {
                low.set(name, value);
            }
        };
        match client {
            "local_batch" => default("batch", "10%"),
            "local_subset" => default("subset", "3"),
            _ => {}
        }
        Ok(vec![match client {
            "local" | "local_subset" => {
                returns(caller, low, is_in_full).await?.into_iter().collect::<Map>().into()
            }
            "local_batch" => {
                let returns = returns(caller, low, false).await?.into_iter();
                return Ok(returns.map(|(id, value)| map! { id => value }.into()).collect());
            }
            "runner" => runner(caller, low, is_in_full).await?,
            "wheel" => wheel(caller, low).await?,
            _ => caller.call(low).await?,
        }])
    }
}

/// Runs a request that a route has made up, and gives its one result.
pub async fn run_one(caller: &Caller, low: Map) -> Result<Value, Failure> {
    Ok(Chunk::check(&caller.gate, low)?.run(caller).await?.pop().unwrap_or_default())
}

/// A missing name or password is an empty one, which is wrong.
pub fn take_password(low: &mut Map) -> Option<Password> {
    let [eauth, username, password] = ["eauth", "username", "password"].map(|name| take_text(low, name));
    Some(Password {
        eauth: eauth?,
        username: username.unwrap_or_default(),
        password: password.unwrap_or_default(),
    })
}

/// YAML makes a number of a password that is all digits.
fn take_text(low: &mut Map, name: &str) -> Option<String> {
    low.remove_str(name).filter(|it| matches!(it, Value::Str(_) | Value::Int(_))).map(|it| it.to_string())
}

/// `Null` for what is not there.
pub fn take(value: &mut Value, name: &str) -> Value {
    if let Value::Map(fields) = value { fields.remove_str(name).unwrap_or_default() } else { Value::Null }
}

/// In the order in which they come.
async fn returns(caller: &Caller, low: Map, is_in_full: bool) -> Result<Vec<(Value, Value)>, Failure> {
    let (mut answers, mut returns) = (caller.ask(Request::Low(low)), Vec::new());
    // The first has the job's id, and is empty if nothing has matched.
    answers.value().await?;
    while let Some(mut entry) = answers.value().await? {
        let [id, ret, retcode, jid, failed] =
            ["id", "ret", "retcode", "jid", "failed"].map(|name| take(&mut entry, name));
        let value = match is_in_full {
            false => ret,
            true if failed.is_truthy() => {
                map! { "out" => "no_return", "ret" => ret, "retcode" => retcode }.into()
            }
            true if is_state_run(&ret) => {
                map! { "ret" => ret, "out" => "highstate", "retcode" => retcode, "jid" => jid }.into()
            }
            true => map! { "ret" => ret, "retcode" => retcode, "jid" => jid }.into(),
        };
        returns.push((id, value));
    }
    Ok(returns)
}

/// `timeout` is how long the client waits, and no argument of the runner's.
async fn runner(caller: &Caller, mut low: Map, is_in_full: bool) -> Result<Value, Failure> {
    let seconds = |given: Value| Duration::try_from_secs_f64(given.to_string().parse().ok()?).ok();
    let patience = low.remove_str("timeout").filter(Value::is_truthy).map_or(Some(Duration::MAX), seconds);
    let patience = patience.ok_or_else(|| Failure::bad_request("`timeout` must be a number of seconds"))?;
    let is_look_up = low.get_str("fun") == Some(&"jobs.lookup_jid".into());
    let too_late = |_| Failure::new(StatusCode::GATEWAY_TIMEOUT, "the runner has not ended within `timeout`");
    let (tag, mut data) = tokio::time::timeout(patience, report(caller, low)).await.map_err(too_late)??;
    if let Some(returns) = data.get_str_mut("return").filter(|_| is_look_up)
        && returns.as_map().is_some_and(|returns| returns.values().any(is_state_run))
    {
        *returns = map! { "outputter" => "highstate", "data" => std::mem::take(returns) }.into();
    }
    Ok(match is_in_full {
        true => map! { "data" => data, "tag" => format!("{tag}/ret") }.into(),
        false => data.remove_str("return").unwrap_or_default(),
    })
}

async fn wheel(caller: &Caller, low: Map) -> Result<Value, Failure> {
    let (tag, mut data) = report(caller, low).await?;
    data.remove_str("fun_args");
    // Salt stamps only a failure, and scripts compare whole answers.
    if data.get_str("success").is_some_and(Value::is_truthy) {
        data.remove_str("_stamp");
    }
    data.set("tag", tag.clone());
    Ok(map! { "tag" => tag, "data" => data }.into())
}

/// The tag and data of the run's last event.
async fn report(caller: &Caller, mut low: Map) -> Result<(Value, Map), Failure> {
    low.set("full_return", true);
    let mut report = caller.call(low).await?;
    let Value::Map(data) = take(&mut report, "data") else {
        return Err(Failure::internal("the run has no report"));
    };
    Ok((take(&mut report, "tag"), data))
}

fn is_state_run(value: &Value) -> bool {
    value.as_map().and_then(State::all_in).is_some_and(|states| !states.is_empty())
}
