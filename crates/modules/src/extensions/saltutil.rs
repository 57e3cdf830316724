//! The `saltutil` functions and states that bring extensions to a minion.

use std::collections::BTreeSet;

use brine_value::{Map, Value, map};

use super::grains;
use super::sync::{Choice, sync, synced_files};
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, Plan, Report, argument_group, functions, states};

argument_group!(
    pub struct Syncing {
        saltenv: Option<Value>,
        #[default_to(true)]
        refresh: bool,
        extmod_whitelist: Option<Value>,
        extmod_blacklist: Option<Value>,
        #[default_to(false)]
        _clean_pillar_cache: bool,
    }
);

functions!(
    /// Copies `_modules`, `_states`, `_grains` and their kin from the file roots, and names the files that changed.
    ///
    /// saltenv: environments, with commas between them; by default those that the top file gives this minion.
    /// refresh: also run the grains modules again if none has changed.
    /// extmod_whitelist, extmod_blacklist: the modules to take or to leave, or a dictionary of them by kind.
    ///
    /// CLI Example: `salt '*' saltutil.sync_all`
    #[function("saltutil.sync_all", Changes)]
    fn sync_all(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "all")
    }

    /// Like `saltutil.sync_all`, for `_modules` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_modules`
    #[function("saltutil.sync_modules", Changes)]
    fn sync_modules(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "modules")
    }

    /// Like `saltutil.sync_all`, for `_states` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_states`
    #[function("saltutil.sync_states", Changes)]
    fn sync_states(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "states")
    }

    /// Like `saltutil.sync_all`, for `_grains` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_grains`
    #[function("saltutil.sync_grains", Changes)]
    fn sync_grains(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "grains")
    }

    /// Like `saltutil.sync_all`, for `_utils` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_utils`
    #[function("saltutil.sync_utils", Changes)]
    fn sync_utils(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "utils")
    }

    /// Like `saltutil.sync_all`, for `_returners` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_returners`
    #[function("saltutil.sync_returners", Changes)]
    fn sync_returners(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "returners")
    }

    /// Like `saltutil.sync_all`, for `_beacons` alone.
    ///
    /// CLI Example: `salt '*' saltutil.sync_beacons`
    #[function("saltutil.sync_beacons", Changes)]
    fn sync_beacons(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "beacons")
    }

    /// Like `saltutil.sync_all`, for `_pillar` alone. Only for a masterless minion.
    ///
    /// CLI Example: `salt '*' saltutil.sync_pillar`
    #[function("saltutil.sync_pillar", Changes)]
    fn sync_pillar(cx: &mut Context, syncing: Syncing) -> Result<Value> {
        syncing.run(cx, "pillar")
    }

    /// Lists the extensions that have been synced, by kind.
    ///
    /// CLI Example: `salt '*' saltutil.list_extmods`
    #[function("saltutil.list_extmods", Reads)]
    fn list_extmods(cx: &mut Context) -> Result<Map> {
        let entries = std::fs::read_dir(cx.extension_folders().synced()).into_iter().flatten().flatten();
        let folders: BTreeSet<_> = entries.map(|entry| entry.path()).collect();
        let stem =
            |path: &std::path::PathBuf| path.file_prefix().unwrap_or_default().to_string_lossy().into_owned();
        let stems = |folder| synced_files(folder).iter().map(stem).collect::<BTreeSet<_>>();
        Ok(folders
            .iter()
            .map(|folder| (stem(folder), stems(folder).into_iter().collect::<Value>()))
            .collect())
    }

    /// Makes the rest of this job load its extensions again. Every new job does so anyway.
    ///
    /// CLI Example: `salt '*' saltutil.refresh_modules`
    #[function("saltutil.refresh_modules" | "sys.reload_modules", Reads)]
    fn refresh_modules(cx: &mut Context, _ignored: Keywords) -> Result<bool> {
        cx.reload_extensions();
        cx.host.extensions.forget();
        Ok(true)
    }
);

states!(
    /// Runs `saltutil.sync_all`, and takes its arguments.
    #[state("saltutil.sync_all")]
    fn synced_all(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("all"))
    }

    /// Runs `saltutil.sync_modules`, and takes its arguments.
    #[state("saltutil.sync_modules")]
    fn synced_modules(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("modules"))
    }

    /// Runs `saltutil.sync_states`, and takes its arguments.
    #[state("saltutil.sync_states")]
    fn synced_states(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("states"))
    }

    /// Runs `saltutil.sync_grains`, and takes its arguments.
    #[state("saltutil.sync_grains")]
    fn synced_grains(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("grains"))
    }

    /// Runs `saltutil.sync_utils`, and takes its arguments.
    #[state("saltutil.sync_utils")]
    fn synced_utils(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("utils"))
    }

    /// Runs `saltutil.sync_returners`, and takes its arguments.
    #[state("saltutil.sync_returners")]
    fn synced_returners(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("returners"))
    }

    /// Runs `saltutil.sync_beacons`, and takes its arguments.
    #[state("saltutil.sync_beacons")]
    fn synced_beacons(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("beacons"))
    }

    /// Runs `saltutil.sync_pillar`, and takes its arguments.
    #[state("saltutil.sync_pillar")]
    fn synced_pillar(_: &mut Context, _name: Value, syncing: Syncing) -> Result<Plan> {
        Ok(syncing.plan("pillar"))
    }
);

impl Syncing {
    fn run(self, cx: &mut Context, form: &str) -> Result<Value> {
        if form == "pillar" && cx.settings.text("file_client").as_deref() != Some("local") {
            return Err(Error::Execution("Pillar modules can only be synced to masterless minions".into()));
        }
        let Self { saltenv, extmod_whitelist: whitelist, extmod_blacklist: blacklist, refresh, .. } = self;
        let synced = sync(cx, form, &Choice { saltenv, whitelist, blacklist })?;
        let of_grains = if form == "grains" {
            Some(&synced)
        } else {
            synced.as_map().and_then(|it| it.get_str("grains"))
        };
        // New ones have just run.
        if refresh && of_grains.is_some_and(|changed| !changed.is_truthy()) {
            grains::refresh(cx)?;
        }
        if refresh && matches!(form, "all" | "pillar") {
            cx.forget_pillar();
            cx.renew_standing_orders();
        }
        Ok(synced)
    }

    fn plan(self, form: &'static str) -> Plan {
        Plan::change(
            Report::pending(format!("saltutil.sync_{form} would have been run"), Map::new()),
            move |cx| {
                let (mut changes, comment) = match self.run(cx, form) {
                    Ok(Value::Map(by_form)) => (by_form, "Sync performed".to_owned()),
                    Ok(changed) => (map! { form => changed }, format!("Updated {form}.")),
                    Err(error) => {
                        return Ok(Report::failed(format!("Failed to run sync_{form}: {error}"), Map::new()));
                    }
                };
                changes.retain(|_, changed| changed.is_truthy());
                Ok(Report::done(if changes.is_empty() { "No updates to sync" } else { &comment }, changes))
            },
        )
    }
}
