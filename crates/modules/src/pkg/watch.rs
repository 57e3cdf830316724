//! What `watch` and `listen` do to a `pkg` state.

use brine_value::Map;

use crate::error::Result;
use crate::function::{Context, Keywords, Plan, State, states};

states!(
    /// Runs the watching state again.
    #[state("pkg.mod_watch")]
    fn mod_watch(cx: &mut Context, sfun: String, arguments: Keywords) -> Result<Plan> {
        let name = format!("pkg.{sfun}");
        let can_watch = ["installed", "latest", "removed", "purged"].contains(&sfun.as_str());
        let Some(state) = State::all_states().find(|state| can_watch && state.name == name) else {
            return Ok(Plan::failed(format!("{name} does not work with the watch requisite")));
        };
        let signature = state.signature();
        let own = signature.names().filter_map(|name| Some((name, arguments.0.get_str(name)?.clone())));
        state.call(cx, &[], &own.collect::<Map>())
    }
);
