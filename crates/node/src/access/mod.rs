//! Who may ask the node for what, and the record of who did.
//!
//! - Root and the node's own user have no [`Rights`], which means all. Anyone else has those of `publisher_acl`,
//!   and whoever logs in those of `external_auth`.
//! - A job is checked against the minions that its target has resolved to, in `hub/permits.rs`.
//! - A rule that cannot be read stops the node, and an empty one grants nothing.

mod acl;
pub mod audit;
pub mod eauth;
mod logins;
mod rights;
mod tokens;
mod users;

use brine_proto::Call;
use brine_proto::keys::CaRequest;
use brine_proto::local::Request;
use brine_value::Map;

pub use self::acl::Acl;
pub use self::logins::{LoginError, Logins, Session, Source};
pub use self::rights::{Family, Rights};
pub use self::tokens::Login;
use crate::socket::{Client, Services};

/// These show a restricted user only their own jobs.
const RUNNERS_FOR_ALL: [&str; 10] = [
    "doc.runner",
    "jobs.cancel",
    "jobs.list_job",
    "jobs.list_jobs",
    "jobs.lookup_jid",
    "jobs.print_job",
    "jobs.retry",
    "jobs.status",
    "jobs.wait",
    "state.event",
];

impl Services {
    /// Refuses the request, or gives the client to carry it out for. A runner that is granted acts with all rights.
    pub fn authorise(&self, request: &Request, mut client: Client) -> Option<Client> {
        let Some(rights) = client.rights.clone() else { return Some(client) };
        let grants = |family, function: &str| rights.grants(family, &bare(function));
        // The bus has every job's returns, and starts reactions. Only one who rules every minion gains nothing by it.
        let may_use_bus = |function| {
            grants(Family::Runner, function)
                || [function, "cmd.run"].iter().all(|it| rights.reach_all(&bare(it)))
        };
        let (is_granted, what) = match request {
            Request::Exec(_) | Request::Preview(_) => return Some(client),
            Request::Run(call) if rights.grants(Family::Runner, call) => (true, call.function.as_str()),
            Request::Run(call) if RUNNERS_FOR_ALL.contains(&call.function.as_str()) => return Some(client),
            Request::Run(call) => (false, call.function.as_str()),
            Request::Low(low) => match client_of(low) {
                "events" if grants(Family::Runner, "state.event") => (true, ""),
                "all_events" => (may_use_bus("state.event"), "events"),
                "hook" => (may_use_bus("event.send"), "hooks"),
                // Each is checked when it has been read.
                "events" | "local" | "local_async" | "local_batch" | "local_subset" | "runner"
                | "runner_async" | "survey" | "wheel" | "wheel_async" => {
                    return Some(client);
                }
                other => (false, other),
            },
            Request::ListKeys => (grants(Family::Wheel, "key.list_all"), "key.list_all"),
            Request::DecideKeys { decision, .. } => {
                // The rights stay, since they do not reach to relays' keys.
                if grants(Family::Wheel, &format!("key.{}", decision.name())) {
                    return Some(client);
                }
                (false, "decisions on keys")
            }
            Request::Tree => (grants(Family::Runner, "manage.status"), "tree"),
            Request::CreateToken { .. } => (false, "join tokens"),
            Request::Ca(CaRequest::Status) => (grants(Family::Wheel, "key.list_all"), "key.list_all"),
            Request::Ca(_) => (false, "changes of the CA"),
            Request::As(_) | Request::LogIn(_) => (false, "a second login"),
            Request::RunningJobs
            | Request::SignalJob { .. }
            | Request::RefreshGrains
            | Request::Library(_) => (false, "the node's own minion"),
        };
        if !is_granted {
            client.fail(audit::refusal(&self.config(), &client, what));
            return None;
        }
        client.rights = None;
        Some(client)
    }

    /// The same for a runner or a wheel function that comes by another way. The error is for the client.
    pub fn grant(&self, family: Family, call: &Call, client: &mut Client) -> Result<(), String> {
        match client.rights.take_if(|rights| rights.grants(family, call)) {
            None if client.rights.is_some() => Err(audit::refusal(&self.config(), client, &call.function)),
            _ => Ok(()),
        }
    }
}

impl Client {
    pub fn may_read_all_pillar(&self) -> bool {
        self.rights.as_ref().is_none_or(|rights| rights.reach_all(&bare("pillar.items")))
    }

    /// With restricted rights: the user whose jobs alone it may see, if anyone's.
    pub fn sees_only_jobs_of(&self) -> Option<Option<&str>> {
        self.rights.as_ref().map(|_| self.is_name_proven.then_some(&*self.user))
    }
}

fn bare(function: &str) -> Call {
    Call::from_salt(function.into(), Vec::new())
}

fn client_of(low: &Map) -> &str {
    low.get_str("client").and_then(|client| client.as_str()).unwrap_or_default()
}
