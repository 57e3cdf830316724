//! The runners that fire events, watch them, and list the reactors.

use anyhow::{Result, bail};
use brine_proto::local::{Request, Response};
use brine_target::Glob;
use brine_value::json::{self, Style};
use brine_value::{Map, Value, map};
use fancy_regex::Regex;

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner};
use crate::reactor::Rules;
use crate::socket::Responses;

/// Lines that wait for a terminal or a pipe. Beyond it, events wait, until the listener is dropped.
const MAX_UNPRINTED_BYTES: usize = 1 << 20;

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "event.send",
        parameters: &["tag", "data"],
        doc: "Fires an event as this relay.\n\nCLI Example: `salt-run event.send app/deployed '{version: 2}'`",
        body: |context, arguments| Box::pin(send(context, arguments)),
    },
    Runner {
        name: "reactor.is_leader",
        parameters: &[],
        doc: "Whether this relay runs its site's reactors.\n\nCLI Example: `salt-run reactor.is_leader`",
        body: |context, _| {
            Box::pin(async move { Ok(context.hub.ask(|hub| hub.is_first_relay()).await?.into()) })
        },
    },
    Runner {
        name: "reactor.list",
        parameters: &["saltenv", "test"],
        doc: "The tags that have reactors, each with its files.\n\nCLI Example: `salt-run reactor.list`",
        body: |context, _| Box::pin(async move { Ok(Rules::read(&context.services.config())?.value()) }),
    },
    Runner {
        name: "state.event",
        parameters: &["tagmatch", "count", "quiet", "sock_dir", "pretty", "node"],
        doc: "Prints each event's tag and data as it comes. `tagmatch` is a glob or a regular expression, and `count` ends \
              it after so many.\n\nCLI Example: `salt-run state.event 'salt/job/*' pretty=True`",
        body: |context, arguments| Box::pin(watch(context, arguments)),
    },
];

impl Context {
    /// A request in the name of whoever called the runner.
    pub(super) fn submit(&self, mut low: Map) -> Responses {
        let (deputy, responses) = self.client.deputy();
        low.set("__cause__", self.jid.to_string());
        self.services.answer(Request::Low(low), deputy);
        responses
    }

    /// Fails at the end of the answer, or when the caller has gone.
    pub(super) async fn next_value(&self, responses: &mut Responses) -> Result<Value> {
        match crate::lowstate::next(responses, &self.client).await? {
            Response::Value { value, .. } => Ok(value),
            _ => bail!("the node is stopping"),
        }
    }
}

async fn send(context: Context, arguments: Arguments) -> Result<Value> {
    let [tag, data] = ["tag", "data"].map(|name| arguments.value(name).cloned());
    context.next_value(&mut context.submit(map! { "client" => "fire", "tag" => tag, "data" => data })).await
}

async fn watch(context: Context, arguments: Arguments) -> Result<Value> {
    arguments.unsupported(&["sock_dir"])?;
    if arguments.text("node").is_some_and(|node| node != "master") {
        bail!(Misuse("only a relay's events can be watched".into()));
    }
    let pattern = arguments.text("tagmatch").unwrap_or_else(|| "*".into());
    let (glob, regex) = (Glob::new(&pattern), Regex::new(&format!("^(?:{pattern})$")).ok());
    let count = arguments.text("count").map(|count| count.parse::<i64>()).transpose();
    let mut left = count.map_err(|_| Misuse("`count` must be a whole number".into()))?.unwrap_or(-1);
    let is_pretty = arguments.flag("pretty", false);
    let style = Style { indent: is_pretty.then_some(4), sort_keys: is_pretty, ensure_ascii: false };
    let mut responses = context.submit(map! { "client" => "events" });
    context.next_value(&mut responses).await?;
    loop {
        let event = context.next_value(&mut responses).await?;
        let field = |name| event.as_map().and_then(|event| event.get_str(name)).unwrap_or(&Value::Null);
        let tag = field("tag").to_string();
        if !glob.matches(&tag) && !regex.as_ref().is_some_and(|regex| regex.is_match(&tag).unwrap_or(false)) {
            continue;
        }
        if !arguments.flag("quiet", false) {
            let line = format!("{tag}\t{}", json::dump(field("data"), &style));
            let bytes = line.len();
            context.client.send_weighing(Response::Line(line), bytes);
        }
        while context.client.backlog_bytes() > MAX_UNPRINTED_BYTES && !context.is_abandoned() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        left -= i64::from(left > 0);
        if left == 0 {
            return Ok(Value::Null);
        }
    }
}
