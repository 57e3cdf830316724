//! Those who watch events as they come. They get nothing from before, and hold up nobody.

use brine_proto::event::{Event, Kind};
use brine_proto::local::Response;
use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::Hub;
use crate::socket::Client;

/// Events that wait for a listener which is not reading. Beyond it, the listener is dropped.
const MAX_BACKLOG_BYTES: usize = 64 << 20;

pub(super) struct Listener {
    tags: Vec<Glob>,
    client: Client,
}

impl Listener {
    pub fn wants(&self, tag: &str) -> bool {
        self.tags.iter().any(|glob| glob.matches(tag))
    }

    pub fn is_there(&self) -> bool {
        !self.client.has_hung_up()
    }
}

impl Hub {
    /// The client gets an empty value now, and then `{tag, data}` for each event. With restricted rights, it gets only
    /// the events of its own jobs.
    pub fn listen(&mut self, tags: Vec<Glob>, client: Client) {
        client.send(Response::Value { value: Map::new().into(), retcode: 0 });
        self.events.listeners.push(Listener { tags, client });
    }

    /// Their rules may have gone with a reload.
    pub(in crate::hub) fn dismiss_acl_listeners(&mut self) {
        for listener in self.events.listeners.extract_if(.., |listener| listener.client.is_by_acl) {
            listener.client.fail("the node has reloaded its rules; listen again");
        }
    }

    pub(super) fn tell_listeners(&mut self, event: &Event) {
        let (tag, mut payload) = (&event.fired.tag, None);
        let is_of_our_job = event.fired.kind == Kind::Relay
            && event.origin.id == self.config().id
            && tag.starts_with("salt/job/");
        self.events.listeners.retain(|listener| {
            if listener.client.backlog_bytes() > MAX_BACKLOG_BYTES {
                listener.client.fail("events were dropped, since they were not being read");
                return false;
            }
            if listener.wants(tag)
                && let Ok(data) = payload.get_or_insert_with(|| event.payload())
                && listener.client.sees_only_jobs_of().is_none_or(|user| {
                    is_of_our_job && user.is_some() && data.get_str("user").and_then(Value::as_str) == user
                })
            {
                let value = map! { "tag" => tag.as_str(), "data" => data.clone() }.into();
                // Unpacked, an event takes several times its size.
                listener.client.send_weighing(Response::Value { value, retcode: 0 }, 8 * event.fired.bytes());
            }
            true
        });
    }
}
