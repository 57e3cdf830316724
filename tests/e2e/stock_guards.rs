//! The guards of the listener for stock minions, tried with a client that can send what no minion would.
//!
//! Each test also sends the sound form of what is refused, so that a refusal shows the guard and not a broken
//! request.

mod claims;
mod frames;
mod keys;
mod proofs;

use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use brine_stock_client::zmtp::Connection;
use brine_stock_client::{Admission, Client, Job, KeyPair, Minion};
use brine_value::{Map, Value, map};
use tokio::runtime::{Builder, Runtime};

use crate::fleet::{Fleet, Node, wait_until};

const DEADLINE: Duration = Duration::from_secs(90);

/// Keys are slow to make, so clients share these.
static KEY: LazyLock<Arc<KeyPair>> = LazyLock::new(|| KeyPair::generate().unwrap().into());
static OTHER_KEY: LazyLock<Arc<KeyPair>> = LazyLock::new(|| KeyPair::generate().unwrap().into());

/// A master with no topology, which accepts every key unless its settings say otherwise.
struct Site {
    top: Node,
    requests: SocketAddr,
    publications: SocketAddr,
    _fleet: Fleet,
}

/// A minion that has started, and acts only when the test tells it to.
struct Puppet {
    minion: Minion,
    subscription: Connection,
}

impl Site {
    fn start() -> Self {
        Self::start_with(|top| top)
    }

    fn start_with(configure: impl FnOnce(Node) -> Node) -> Self {
        let fleet = Fleet::new();
        let top = configure(fleet.stock_relay("top").with("auto_accept", true));
        let (requests, publications) = fleet.stock_addresses("top");
        let site = Self { top, requests, publications, _fleet: fleet };
        site.start_top();
        site
    }

    /// A request that is dated before the listener opens could be a replay, and costs a sign-in.
    fn start_top(&self) {
        self.top.start();
        wait_until("the listener to greet", || ended(Connection::requester(self.requests)).is_ok());
    }

    fn client(&self, id: &str, key: &Arc<KeyPair>) -> Client {
        Client::new(id, key.clone(), self.requests)
    }

    #[track_caller]
    fn signed_in(&self, id: &str, key: &Arc<KeyPair>) -> Client {
        let mut client = self.client(id, key);
        wait_for_admission(&mut client, Admission::Accepted);
        client
    }

    /// Returns once the relay knows whose the subscription is.
    #[track_caller]
    fn puppet(&self, id: &str, key: &Arc<KeyPair>) -> Puppet {
        let mut minion = Minion::new(self.client(id, key), map! { "id" => id });
        let subscription = done(minion.start());
        let mut puppet = Puppet { minion, subscription };
        puppet.run_until("test.ping");
        puppet
    }

    #[track_caller]
    fn assert_answers(&self, puppet: &mut Puppet) {
        let id = puppet.minion.client.id.clone();
        let jid = self.top.issue(&format!("--ttl 600 {id} test.ping"));
        while puppet.run_until("test.ping").jid != jid {}
        self.top.wait_for_returns(&jid, serde_json::json!({ id: true }));
    }
}

impl Puppet {
    /// Runs jobs up to the next one of this function. Any but the few that it knows then waits for a return.
    #[track_caller]
    fn run_until(&mut self, function: &str) -> Job {
        loop {
            let job = done(self.minion.receive(&mut self.subscription));
            done(self.minion.run(&job));
            if job.fun == function {
                return job;
            }
        }
    }

    fn client(&mut self) -> &mut Client {
        &mut self.minion.client
    }
}

/// Waits for what must succeed.
#[track_caller]
fn done<T, E: Debug>(work: impl Future<Output = Result<T, E>>) -> T {
    ended(work).unwrap()
}

#[track_caller]
fn ended<T>(work: impl Future<Output = T>) -> T {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_all().build().unwrap();
    }
    let in_time = async { tokio::time::timeout(DEADLINE, work).await };
    RUNTIME.with(|runtime| runtime.block_on(in_time)).expect("the relay is silent")
}

#[track_caller]
fn wait_for_admission(client: &mut Client, wanted: Admission) {
    wait_until(&format!("{:?} to be {wanted:?}", client.id), || done(client.sign_in()) == wanted);
}

/// The result of one request, or `None` if it is refused. The client does not sign in again.
#[track_caller]
fn ask(client: &mut Client, cmd: &str, fields: Map) -> Option<Value> {
    done(client.send(&client.load(cmd, fields)))
}

#[track_caller]
fn is_served(client: &mut Client) -> bool {
    ask(client, "_file_envs", Map::new()).inspect(|envs| assert_eq!(*envs, vec!["base"].into())).is_some()
}

#[track_caller]
fn assert_bad_load(client: &mut Client, envelope: Map, case: &str) {
    assert_eq!(done(client.exchange(envelope)), "bad load".into(), "{case}");
}

fn changed(mut map: Map, changes: Map) -> Map {
    map.extend(changes);
    map
}

fn without(mut map: Map, name: &str) -> Map {
    map.remove_str(name).unwrap();
    map
}
