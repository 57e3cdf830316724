//! What the `schedule` and `beacons` functions ask of the node, as the client `standing`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use brine_modules::Table;
use brine_value::{Map, Value, map};

use super::Standing;
use crate::module_settings;

impl Standing {
    pub async fn answer(self: Arc<Self>, request: Map) -> Result<Value> {
        if request.get_str("fun") != Some(&"refresh".into()) {
            return tokio::task::spawn_blocking(move || self.manage(request)).await?;
        }
        self.agent.returns.settings_changed();
        let refreshed = self.refresh().await;
        match &refreshed {
            Ok(true) => self.update_mine(),
            Ok(false) => {}
            Err(error) => {
                log::warn!("the pillar cannot be read, so its last schedule and beacons stay: {error:#}")
            }
        }
        Ok(refreshed.is_ok().into())
    }

    fn manage(&self, mut request: Map) -> Result<Value> {
        let [fun, table, name, value, persist] = ["fun", "table", "name", "value", "persist"]
            .map(|key| request.remove_str(key).unwrap_or_default());
        let table = Table::ALL
            .into_iter()
            .find(|it| table.as_str() == Some(it.key()))
            .context("`table` is missing")?;
        let save = |entries: &Map| table.save(&module_settings(&self.config()), entries);
        let mut orders = self.orders();
        let mut own = orders.own[table as usize].clone();
        match fun.as_str() {
            Some("list") => return Ok(map! { "own" => own, "pillar" => table.within(&orders.pillar) }.into()),
            Some("status") => return Ok(self.scheduler.status(&name.to_string()).into()),
            Some("run") => self.take(self.scheduler.claim(&name.to_string())?, &orders),
            Some("save") => save(&own)?,
            Some("set") => {
                match value {
                    Value::Null => drop(own.shift_remove(&name)),
                    value => own.set(name, value),
                }
                // First, so that what cannot be saved does not take effect.
                persist.is_truthy().then(|| save(&own)).transpose()?;
                orders.own[table as usize] = own;
                self.enact(&mut orders);
            }
            _ => bail!("the client `standing` has no function {fun}"),
        }
        Ok(true.into())
    }
}
