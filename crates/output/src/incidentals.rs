//! The parts of a return that differ between hosts which did the same thing.
//!
//! They are known by the shape of the data around them, since a state run or a command's result may stand at any
//! depth: under a function's name, or in a state's changes.

use brine_value::{Map, Value};

/// `parallel` states make it depend on timing.
const RUN_NUMBER: &str = "__run_num__";
const OF_A_STATE: [&str; 3] = ["start_time", "duration", RUN_NUMBER];
/// What `cmd.run_all` returns, and a `cmd` state has for its changes.
const COMMAND_RESULT: [&str; 4] = ["pid", "retcode", "stdout", "stderr"];

/// States are left in running order.
pub fn remove(value: &mut Value) {
    each_map(value, &|map| {
        if is_state_run(map) {
            map.sort_by_cached_key(|_, state| state.as_map()?.get_str(RUN_NUMBER)?.as_int());
            for state in maps_in(map) {
                state.retain(|key, _| !key.as_str().is_some_and(|key| OF_A_STATE.contains(&key)));
            }
        } else if COMMAND_RESULT.iter().all(|key| map.get_str(key).is_some()) {
            map.remove_str("pid");
        }
    });
}

/// Gives back the running order to readers that do not keep the order of keys.
pub fn renumber_states(value: &mut Value) {
    each_map(value, &|map| {
        if is_state_run(map) {
            maps_in(map).enumerate().for_each(|(number, state)| state.set(RUN_NUMBER, number));
        }
    });
}

fn is_state_run(map: &Map) -> bool {
    map.iter().all(|(tag, state)| {
        tag.as_str().is_some_and(|tag| tag.contains("_|-"))
            && state.as_map().is_some_and(|state| state.get_str("result").is_some())
    })
}

fn maps_in(map: &mut Map) -> impl Iterator<Item = &mut Map> {
    map.values_mut().filter_map(|value| if let Value::Map(map) = value { Some(map) } else { None })
}

fn each_map(value: &mut Value, change: &impl Fn(&mut Map)) {
    match value {
        Value::List(items) => items.iter_mut().for_each(|item| each_map(item, change)),
        Value::Map(map) => {
            change(map);
            map.values_mut().for_each(|item| each_map(item, change));
        }
        _ => {}
    }
}
