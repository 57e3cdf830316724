//! The step that waits for events.

use std::time::{Duration, Instant};

use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, Submission, states};

/// A run with more waiting steps than this listens ahead for the next ones only.
const MAX_LISTENERS: usize = 64;

states!(
    /// Waits until an event whose tag matches `name` has come for each of `id_list`. Events since the start of the
    /// last step that ran a job, a runner or a wheel function count.
    ///
    /// event_id: the field of the event that holds the id.
    /// timeout: the seconds after which it fails.
    #[state("salt.wait_for_event")]
    fn wait_for_event(
        _: &mut Context,
        name: String,
        id_list: Vec<Value>,
        #[default_to("id")] event_id: String,
        #[default_to(300)] timeout: f64,
        #[default_to("master")] node: String,
    ) -> Result<Plan> {
        if node != "master" {
            return Err(Error::Invocation("node must be master: only a relay has events to wait for".into()));
        }
        let predicted = Report::pending(format!("Orchestration would wait for event '{name}'"), Map::new());
        Ok(Plan::change(predicted, move |cx| wait(cx, &name, id_list, &event_id, timeout)))
    }
);

impl Context<'_> {
    /// Called before a step that may cause events, so that a step which waits for them misses none.
    pub(super) fn listen_ahead(&mut self) -> Result<()> {
        let lowstate = self.lowstate.clone();
        let has = |chunk: &Map, key, text| chunk.get_str(key).and_then(Value::as_str) == Some(text);
        let is_ahead = |(position, chunk): &(usize, &Map)| {
            has(chunk, "state", "salt")
                && has(chunk, "fun", "wait_for_event")
                && self.listeners.get(position).is_none_or(Option::is_some)
        };
        let ahead: Vec<_> = lowstate.iter().enumerate().filter(is_ahead).take(MAX_LISTENERS).collect();
        for (position, chunk) in ahead {
            let listener = listen(self, &chunk.get_str("name").map(Value::to_string).unwrap_or_default())?;
            self.listeners.insert(position, Some(listener));
        }
        Ok(())
    }
}

fn listen(cx: &Context, tag: &str) -> Result<Submission> {
    let mut events = cx.submit(map! { "client" => "events", "tags" => tag })?;
    events.next(cx, None)?;
    Ok(events)
}

fn wait(cx: &mut Context, tag: &str, mut missing: Vec<Value>, field: &str, seconds: f64) -> Result<Report> {
    let start = Instant::now();
    let deadline = Duration::try_from_secs_f64(seconds.max(0.0)).ok().and_then(|it| start.checked_add(it));
    let early = cx.listeners.insert(cx.low_index, None).flatten();
    let (mut events, mut seen) = (early.map_or_else(|| listen(cx, tag), Ok)?, Vec::new());
    while !missing.is_empty()
        && let Some((event, _)) = events.next(cx, deadline)?
    {
        // As text, since YAML makes a number of an id that looks like one.
        let ids: Vec<_> = ids_in(&event, field).unwrap_or_default().iter().map(Value::to_string).collect();
        seen.extend(missing.extract_if(.., |id| ids.contains(&id.to_string())));
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            break;
        }
    }
    let changes = if seen.is_empty() {
        Map::new()
    } else {
        map! { "minions_seen" => seen }
    };
    Ok(match missing.is_empty() {
        true => {
            Report::done(format!("All events seen in {} seconds.", start.elapsed().as_secs_f64()), changes)
        }
        false => Report::failed("Timeout value reached.", changes),
    })
}

/// A minion's own data lie one level down.
fn ids_in<'a>(event: &'a Value, field: &str) -> Option<&'a [Value]> {
    let data = event.as_map()?.get_str("data")?.as_map()?;
    let own = data.get_str(field).filter(|it| **it != Value::Null);
    let found = own.or_else(|| data.get_str("data")?.as_map()?.get_str(field))?;
    Some(found.one_or_many())
}
