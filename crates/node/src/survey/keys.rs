//! The view `keys`: how many keys are in each state, and a page of those in one.

use anyhow::{Result, ensure};
use brine_proto::keys::KeyRecord;
use brine_proto::local::{KeyState, Request};
use brine_value::{Map, map};

use super::{Page, Survey};
use crate::hub::Hub;
use crate::lowstate::Fields;
use crate::runners::Misuse;

const STATES: [(KeyState, &str); 4] = [
    (KeyState::Pending, "pending"),
    (KeyState::Accepted, "accepted"),
    (KeyState::Rejected, "rejected"),
    (KeyState::Denied, "denied"),
];

impl Survey<'_> {
    pub(super) async fn keys(&self, mut low: Fields) -> Result<Map> {
        let name = low.parsed("state")?.unwrap_or_else(|| "pending".to_owned());
        let (wanted, _) = STATES
            .into_iter()
            .find(|(_, known)| *known == name)
            .ok_or_else(|| Misuse("`state` must be pending, accepted, rejected or denied".into()))?;
        let (page, find) = (Page::read(&mut low)?, low.parsed::<String>("find")?.unwrap_or_default());
        low.finish()?;
        self.authorise(&Request::ListKeys).await?;
        let list = move |hub: &mut Hub| {
            let (mut counts, mut total, mut rows) = ([0_usize; STATES.len()], 0, Vec::new());
            let has_keys = hub.visit_keys(|record| {
                let index = STATES.iter().position(|(state, _)| Some(*state) == record.state);
                index.into_iter().for_each(|index| counts[index] += 1);
                if record.state == Some(wanted) && record.name.id.as_str().contains(&find) {
                    rows.extend(page.has(total).then(|| row(record)));
                    total += 1;
                }
            });
            ensure!(
                has_keys,
                Misuse(format!("{} is a syndic; keys are managed at a master", hub.config().id))
            );
            let counts: Map = STATES.iter().map(|(_, name)| *name).zip(counts).collect();
            Ok(map! { "state" => name, "counts" => counts, "total" => total, "keys" => rows })
        };
        self.hub.ask(list).await?
    }
}

fn row(record: &KeyRecord) -> Map {
    map! {
        "id" => record.name.id.as_str(),
        "fingerprint" => record.name.key.to_string(),
        "role" => record.role.as_str(),
        "site" => record.site.as_str(),
    }
}
