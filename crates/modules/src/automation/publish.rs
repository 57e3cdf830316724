//! `publish`: jobs and runners that a minion asks for, as far as the master's `peer` and `peer_run` allow.

use brine_value::{Map, Value, args, map};

use crate::error::Result;
use crate::function::{Context, Unsupported, argument_group, functions};

argument_group!(
    pub struct Publication {
        tgt: Value,
        fun: String,
        arg: Option<Value>,
        #[default_to("glob")]
        tgt_type: String,
        _returner: Unsupported,
        #[default_to(5)]
        timeout: f64,
    }
);

functions!(
    /// Runs a function on other minions, and gives the returns that come within `timeout` seconds, by id.
    /// It gives an empty dict unless the master's `peer` allows it.
    ///
    /// CLI Example: `salt '*' publish.publish 'db*' network.ip_addrs`
    #[function("publish.publish", Changes)]
    fn publish(cx: &mut Context, publication: Publication, _via_master: Unsupported) -> Result<Map> {
        let bare = |(id, full): (Value, Value)| (id, full.as_map().and_then(|it| it.get_str("ret")).cloned());
        Ok(full_data(cx, publication)?.into_iter().map(bare).collect())
    }

    /// Like `publish.publish`, with each return under `ret`, beside its `retcode` and `jid`.
    ///
    /// CLI Example: `salt '*' publish.full_data 'db*' test.ping`
    #[function("publish.full_data", Changes)]
    fn full_data(cx: &mut Context, publication: Publication) -> Result<Map> {
        let Publication { tgt, fun, arg, tgt_type, timeout, .. } = publication;
        if cx.is_masterless() {
            log::error!("{fun} is not published: this minion has no master");
            return Ok(Map::new());
        }
        let mut low = request("peer", fun, arg);
        low.extend(map! { "tgt" => tgt, "tgt_type" => tgt_type, "timeout" => timeout });
        Ok(cx.ask(low)?.as_map().cloned().unwrap_or_default())
    }

    /// Calls a runner at the master. It gives an empty dict unless the master's `peer_run` allows it.
    ///
    /// CLI Example: `salt '*' publish.runner manage.up`
    #[function("publish.runner", Changes)]
    fn runner(
        cx: &mut Context,
        fun: String,
        arg: Option<Value>,
        #[default_to(5)] _timeout: f64,
    ) -> Result<Value> {
        if cx.is_masterless() {
            return Ok("No access to master. If using salt-call with --local, please remove.".into());
        }
        cx.ask(request("peer_run", fun, arg))
    }
);

fn request(client: &str, fun: String, arg: Option<Value>) -> Map {
    let arg = arg.map(|arg| arg.as_str().map(args::yamlify).unwrap_or(arg));
    map! { "client" => client, "fun" => fun, "arg" => arg }
}
