//! Jobs, returns and events in the shapes that Salt gives them.

use std::collections::HashSet;

use brine_proto::event::{self, Event};
use brine_proto::record::IssuedJob;
use brine_proto::wire::Kind;
use brine_proto::{NodeId, Outcome, Return};
use brine_returners::postgres::{History, Job};
use brine_store::JobExport;
use brine_value::{Map, Value, map};

pub fn history(exports: Vec<JobExport>) -> History {
    let mut history = History::default();
    for JobExport { job: cached, targets, is_new, outcomes, guests } in exports {
        let IssuedJob { job, target, .. } = &cached.issued;
        let (syndics, minions): (Vec<_>, Vec<_>) =
            targets.iter().partition(|it| it.kind == Kind::StockSyndic);
        let mut add_return = |unix_micros, id: &NodeId, result: &Return| {
            let mut fields = event::return_data(job, id, result.value(), result.retcode);
            fields.set("_stamp", event::stamp(unix_micros));
            history.add_return(fields, unix_micros);
        };
        // A syndic may send outcomes for anyone, and a stock syndic returns.
        let (matched, mut absent): (HashSet<_>, _) = (minions.iter().map(|it| &it.id).collect(), Map::new());
        for (time, id, outcome) in outcomes.iter().filter(|(_, id, _)| matched.contains(id)) {
            match outcome {
                Outcome::Returned(result) => add_return(*time, id, result),
                other => absent.set(id.as_str(), other.name()),
            }
        }
        for (time, guest, result) in &guests {
            if !matched.contains(&guest.id) && syndics.iter().any(|syndic| syndic.speaks_for(guest)) {
                add_return(*time, &guest.id, result);
            }
        }
        let mut load = map! {
            "cmd" => "publish",
            "jid" => job.jid.to_string(),
            "fun" => job.function_value(),
            "arg" => job.arguments_value(),
            "tgt" => target.value(),
            "tgt_type" => target.kind.as_str(),
            "ret" => job.work.returners(),
            "user" => job.user.as_str(),
            "origin" => job.origin.as_str(),
            "Minions" => minions.iter().map(|it| it.id.as_str()).collect::<Value>(),
        };
        if !syndics.is_empty() {
            load.set("Syndics", syndics.iter().map(|it| it.id.as_str()).collect::<Value>());
        }
        // The relay speaks for itself here, and not for a node below, which may choose any job id.
        load.set("firsthand", cached.issued_below.is_none());
        let is_authoritative = is_new && cached.issued_below.is_none();
        history.jobs.push(Job { jid: job.jid.to_string(), load, is_authoritative, outcomes: absent });
    }
    history
}

pub fn events(events: Vec<(u64, Event)>, relay: &NodeId) -> Vec<brine_returners::Event> {
    let convert = |(arrival, event): (u64, Event)| {
        let is_redated = event.fired.unix_micros.abs_diff(arrival) > brine_returners::Event::MAX_SKEW_MICROS;
        brine_returners::Event {
            data: event.payload().map_or_else(|error| error.to_string().into(), Value::from),
            unix_micros: if is_redated { arrival } else { event.fired.unix_micros },
            is_redated,
            tag: event.fired.tag,
            master_id: relay.to_string(),
        }
    };
    events.into_iter().map(convert).collect()
}
