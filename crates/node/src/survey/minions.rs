//! The view `minions`: those that a target matches, counted by site, with a page of them.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use brine_proto::local::{Request, Response};
use brine_proto::wire::Member;
use brine_proto::{Call, NodeId, SitePath};
use brine_target::Target;
use brine_value::{Map, Value, map};

use super::{Page, Survey, returns, shortened};
use crate::access::Family;
use crate::hub::Hub;
use crate::lowstate::{Fields, next, read_target};
use crate::runners::Misuse;
use crate::socket::Client;

/// In a larger fleet, a search is not repeated unless the user asks.
const MAX_WATCHED_MINIONS: usize = 5000;
const MAX_GRAIN_BYTES: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Grains {
    None,
    Brief,
    All,
}

struct Search {
    page: Page,
    connected: Option<bool>,
    grains: Grains,
    /// Whether the user may read the grains of any minion, and not only where `grains.items` is permitted.
    has_all_grains: bool,
}

impl Survey<'_> {
    pub(super) async fn minions(&self, mut low: Fields) -> Result<Map> {
        let (target, page) = (read_target(&mut low)?, Page::read(&mut low)?);
        let grains = match low.parsed::<String>("grains")?.as_deref() {
            None => Grains::None,
            Some("brief") => Grains::Brief,
            Some("all") if page.limit == 1 => Grains::All,
            Some(_) => bail!(Misuse("`grains` must be brief, or with a `limit` of 1, all".into())),
        };
        let has_all_grains = self.is_granted(Family::Runner, "cache.grains", None);
        let search = Search { page, connected: low.parsed("connected")?, grains, has_all_grains };
        let is_preview = low.parsed("preview")?.unwrap_or(false);
        low.finish()?;

        let (mut deputy, mut responses) = self.client.deputy();
        let uses_pillar =
            Target::parse(&target, &self.services.config().nodegroups).is_ok_and(|it| it.uses_pillar());
        // That runner names every minion. A target of pillar can spell out secrets, so it needs its own right.
        if !is_preview && !uses_pillar && self.is_granted(Family::Runner, "manage.status", None) {
            deputy.rights = None;
        }
        self.services.answer(Request::Preview(target), deputy);
        let Response::Matched(ids) = next(&mut responses, self.client).await? else {
            bail!("the node is stopping")
        };
        let client = self.client.clone();
        let describe = move |hub: &mut Hub| {
            let is_costly =
                uses_pillar || hub.rights_use_pillar(&client) || hub.fleet_size() > MAX_WATCHED_MINIONS;
            let mut found = search.among(hub, &ids, &client);
            found.extend(map! { "is_costly" => is_costly, "has_stock_syndics" => hub.has_stock_syndics() });
            found
        };
        self.hub.ask(describe).await
    }
}

impl Search {
    fn among(&self, hub: &Hub, ids: &[NodeId], client: &Client) -> Map {
        let (mut sites, mut listed, mut page) = (BTreeMap::<_, (usize, usize)>::new(), 0, Vec::new());
        hub.visit_members(ids, |member, is_connected| {
            let (matched, connected) = sites.entry(&member.site).or_default();
            *matched += 1;
            *connected += usize::from(is_connected);
            if self.connected.is_none_or(|wanted| wanted == is_connected) {
                page.extend(self.page.has(listed).then_some((member, is_connected)));
                listed += 1;
            }
        });
        let is_permitted = (self.grains != Grains::None)
            .then(|| hub.where_permitted(client, Call::from_salt("grains.items".into(), Vec::new())));
        let row = |(member, is_connected): (&Member, bool)| {
            let is_shown = is_permitted.as_ref().is_some_and(|it| self.has_all_grains || it(&member.id));
            map! {
                "id" => member.id.as_str(),
                "site" => member.site.as_str(),
                "is_connected" => is_connected,
                "is_stock" => member.is_stock(),
                "grains" => is_shown.then(|| self.show_grains(hub.grains_of(&member.id))),
            }
        };
        let site = |(path, (matched, connected)): (&&SitePath, &(usize, usize))| {
            map! { "path" => path.as_str(), "matched" => *matched, "connected" => *connected }
        };
        map! {
            "sites" => sites.iter().map(site).collect::<Value>(),
            "total" => listed,
            "minions" => page.into_iter().map(row).collect::<Value>(),
        }
    }

    fn show_grains(&self, grains: Map) -> Map {
        if self.grains == Grains::All {
            return returns::as_entries(&grains);
        }
        let first = |names: [&str; 2]| names.into_iter().find_map(|name| grains.get_str(name));
        let text = |value: Option<&Value>| value.map(|it| shortened(&it.to_string(), MAX_GRAIN_BYTES));
        let addresses = grains.get_str("ipv4").and_then(Value::as_list).unwrap_or_default();
        let is_outward = |address: &&Value| address.as_str().is_some_and(|it| !it.starts_with("127."));
        map! {
            "os" => text(first(["osfinger", "os"])),
            "version" => text(first(["brineversion", "saltversion"])),
            "address" => text(addresses.iter().find(is_outward).or(addresses.first())),
        }
    }
}
