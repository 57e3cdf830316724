//! The `beacon` states.

use brine_value::Map;

use super::{Beacon, as_list, configure, read, remove, switch};
use crate::automation::standing::{Orders, Table};
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, Report, states};

states!(
    /// Ensures that a beacon is configured. The other arguments are its settings.
    ///
    /// save: also writes the beacons to `minion.d/beacons.conf`, so that they outlast a restart.
    #[state("beacon.present")]
    fn present(
        cx: &mut Context,
        name: String,
        #[default_to(false)] save: bool,
        config: Keywords,
    ) -> Result<Plan> {
        let orders = read(cx)?;
        let done = match orders.get(&name) {
            Some(_) => format!("Modifying {name} in beacons"),
            None => format!("Adding {name} to beacons"),
        };
        let plan = configure(cx, orders, &name, as_list(config.0), save, with_saving(done, &name, save));
        if save { also_saved(cx, name, plan) } else { Ok(plan) }
    }

    /// Ensures that a beacon is not configured.
    ///
    /// save: also writes the beacons to `minion.d/beacons.conf`.
    #[state("beacon.absent")]
    fn absent(
        cx: &mut Context,
        name: String,
        #[default_to(false)] save: bool,
        _config: Keywords,
    ) -> Result<Plan> {
        let orders = read(cx)?;
        let plan = match orders.get(&name) {
            Some(_) => {
                remove(orders, &name, save, with_saving(format!("Removed {name} from beacons"), &name, save))
            }
            None => Plan::unchanged(format!("{name} not configured in beacons")),
        };
        if save { also_saved(cx, name, plan) } else { Ok(plan) }
    }

    /// Ensures that a beacon is enabled, if it is configured.
    #[state("beacon.enabled")]
    fn enabled(cx: &mut Context, name: String, _config: Keywords) -> Result<Plan> {
        Ok(ensure(read(cx)?, &name, true, format!("Enabled {name} from beacons")))
    }

    /// Ensures that a beacon is disabled, if it is configured.
    #[state("beacon.disabled")]
    fn disabled(cx: &mut Context, name: String, _config: Keywords) -> Result<Plan> {
        Ok(ensure(read(cx)?, &name, false, format!("Disabled beacon {name}.")))
    }
);

fn ensure(orders: Orders, name: &str, is_wanted: bool, done: String) -> Plan {
    match orders.get(name).map(Beacon::is_enabled) {
        None => Plan::unchanged(format!("{name} not a configured beacon")),
        Some(is_on) if is_on == is_wanted => Plan::unchanged(format!("Job {name} in correct state")),
        Some(_) => switch(orders, name, is_wanted, done),
    }
}

fn with_saving(done: String, name: &str, save: bool) -> String {
    if save { format!("{done}\nBeacon {name} saved") } else { done }
}

/// A beacon that is as it should be in the node may yet differ in the file.
fn also_saved(cx: &Context, name: String, plan: Plan) -> Result<Plan> {
    if !matches!(plan, Plan::Settled(Report { result: Some(true), .. })) {
        return Ok(plan);
    }
    let (orders, saved) = (read(cx)?, Table::Beacons.load(&Table::Beacons.path(&cx.settings)));
    if saved.map_err(Error::Execution)?.unwrap_or_default().get_str(&name) == orders.own.get_str(&name) {
        return Ok(plan);
    }
    let changes = Map::from_iter([(name.as_str(), "saved")]);
    Ok(Plan::change(Report::pending(format!("Beacon {name} would be saved"), changes.clone()), move |cx| {
        orders.save(cx).map(|()| Report::done(format!("Beacon {name} saved"), changes))
    }))
}
