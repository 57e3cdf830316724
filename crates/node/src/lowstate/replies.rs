//! Requests from a job's own thread.

use std::time::Duration;

use brine_modules::{Replies, Reply};
use brine_proto::local::{Request, Response};
use brine_value::Map;
use tokio::runtime::Handle;

use super::events;
use super::fields::Fields;
use crate::minion::AgentHandle;
use crate::socket::{Client, Responses, Services};

struct Waiting(Responses, Handle);

impl Services {
    pub fn submit(&self, user: &str, low: Map) -> Box<dyn Replies> {
        let (client, responses) = Client::new(user.to_owned());
        self.answer(Request::Low(low), client);
        Box::new(Waiting(responses, self.runtime.clone()))
    }
}

/// For an agent with no node around it, which can only fire events.
pub fn submit_to_agent(agent: &AgentHandle, low: Map) -> Result<Box<dyn Replies>, String> {
    let mut low = Fields(low);
    let (kind, cause) = (low.required("client").map_err(|error| error.0)?.to_string(), low.cause());
    events::spool(agent, &kind, low, cause).map_err(|error| format!("{error:#}"))?;
    let (client, responses) = Client::new(String::new());
    super::reply(&client, true, 0);
    client.send(Response::Done);
    Ok(Box::new(Waiting(responses, agent.runtime.clone())))
}

impl Replies for Waiting {
    fn next(&mut self, patience: Duration) -> Result<Reply, String> {
        let Self(responses, runtime) = self;
        match runtime.block_on(async { tokio::time::timeout(patience, responses.next()).await }) {
            Ok(Some(Response::Value { value, retcode })) => Ok(Reply::Value(value, retcode)),
            Ok(Some(Response::Done)) => Ok(Reply::End),
            Ok(Some(Response::Error { message, .. })) => Err(message),
            Ok(Some(_)) | Err(_) => Ok(Reply::Silence),
            Ok(None) => Err("the node is stopping".into()),
        }
    }
}
