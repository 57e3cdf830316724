//! The view `tree`: what `brine tree` shows.

use std::time::Instant;

use anyhow::Result;
use brine_proto::local::{Request, Tree, TreeRelay, TreeSite, Waiting};
use brine_value::{Map, Value, map};
use tokio::sync::Mutex;

use super::Survey;
use super::recent::Recent;
use crate::hub::Hub;
use crate::lowstate::Fields;

/// Counting the tree walks through every minion, so all who watch it share one count.
pub type LastTree = Mutex<Option<Recent<Tree>>>;

impl Survey<'_> {
    pub(super) async fn tree(&self, low: Fields) -> Result<Map> {
        low.finish()?;
        self.authorise(&Request::Tree).await?;
        let mut last = self.services.surveys.tree.lock().await;
        if let Some(recent) = last.as_ref().filter(|it| it.is_fresh()) {
            return Ok(describe(&recent.value));
        }
        let count = |hub: &mut Hub| {
            let start = Instant::now();
            Recent::new(hub.tree(), start.elapsed())
        };
        Ok(describe(&last.insert(self.hub.ask(count).await?).value))
    }
}

fn describe(tree: &Tree) -> Map {
    map! { "sites" => tree.sites.iter().map(site).collect::<Value>() }
}

fn site(site: &TreeSite) -> Map {
    let Waiting { jobs, queued, unknown } = site.waiting;
    map! {
        "path" => site.path.as_str(),
        "known" => site.minions_known,
        "connected" => site.minions_connected,
        "waiting" => map! { "jobs" => jobs, "queued" => queued, "unknown" => unknown },
        "relays" => site.relays.iter().map(relay).collect::<Value>(),
    }
}

fn relay(relay: &TreeRelay) -> Map {
    let links = relay.links.iter().map(|(to, round_trip)| {
        map! { "to" => to.as_str(), "round_trip" => round_trip.map(|time| time.as_secs_f64()) }
    });
    map! {
        "id" => relay.id.as_str(),
        "address" => relay.address.as_ref().map(ToString::to_string),
        "is_reachable" => relay.reachable,
        "minions" => relay.minions,
        "cut_for" => relay.cut_for.map(|time| time.as_secs()),
        "outbox" => relay.outbox.map(|it| map! { "outcomes" => it.outcomes, "age" => it.age.as_secs() }),
        "links" => links.collect::<Value>(),
    }
}
