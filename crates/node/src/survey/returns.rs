//! A return as the console shows it. All of it becomes text here, so no minion decides the shape of an answer.

use brine_output::{Format, Options, State};
use brine_value::{Map, Value, map, msgpack};
use sha2::{Digest, Sha256};

use super::shortened;

const MAX_GIST_BYTES: usize = 120;
/// Of one return, in all.
const MAX_TEXT_BYTES: usize = 512 << 10;
/// States, or grains.
const MAX_ROWS: usize = 2000;
const MAX_NAME_BYTES: usize = 512;
/// The verdicts on a state, with the words that count them.
const VERDICTS: [(&str, &str); 4] =
    [("failed", "failed"), ("pending", "would change"), ("changed", "changed"), ("clean", "unchanged")];

/// The same for all returns that `exec --group` folds together.
pub fn digest(mut value: Value) -> [u8; 32] {
    brine_output::remove_incidentals(&mut value);
    sort_keys(&mut value);
    Sha256::digest(msgpack::pack(&value)).into()
}

fn sort_keys(value: &mut Value) {
    match value {
        Value::List(items) => items.iter_mut().for_each(sort_keys),
        Value::Map(map) => {
            map.sort_by_cached_key(|key, _| msgpack::pack(key));
            map.values_mut().for_each(sort_keys);
        }
        _ => {}
    }
}

/// One short line.
pub fn gist(value: &Value) -> String {
    if let Some(states) = states_in(value) {
        let count = |(name, words): (&str, &str)| {
            let count = states.iter().filter(|state| verdict(state) == name).count();
            (count > 0).then(|| format!("{count} {words}"))
        };
        let counts: Vec<_> = VERDICTS.into_iter().filter_map(count).collect();
        return format!("States: {}", counts.join(", "));
    }
    let start = shortened(value.to_string().trim_start(), MAX_GIST_BYTES);
    start.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A state run as `states`, and anything else as `text`.
pub fn show(value: &Value) -> Map {
    let mut room = Room::new();
    let Some(states) = states_in(value) else {
        return map! { "text" => room.take(&text(value)), "is_cut" => room.is_exceeded };
    };
    room.is_exceeded = states.len() > MAX_ROWS;
    // Where not all fit, what failed is what the reader came for.
    let mut order: Vec<_> = states.iter().enumerate().collect();
    order.sort_by_key(|(_, state)| VERDICTS.iter().position(|(name, _)| *name == verdict(state)));
    let mut shown: Vec<_> =
        order.into_iter().take(MAX_ROWS).map(|(index, state)| (index, room.state(state))).collect();
    shown.sort_by_key(|(index, _)| *index);
    map! {
        "states" => shown.into_iter().map(|(_, state)| state).collect::<Value>(),
        "is_cut" => room.is_exceeded,
    }
}

/// For grains: each name with its value on one line, in order of name.
pub fn as_entries(map: &Map) -> Map {
    let (mut room, mut entries) = (Room::new(), Vec::from_iter(map));
    room.is_exceeded = entries.len() > MAX_ROWS;
    entries.truncate(MAX_ROWS);
    entries.sort_by_cached_key(|(name, _)| name.to_string());
    let line = |value: &Value| match value {
        Value::List(items) => items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    };
    let entry = |(name, value)| vec![room.take(&line(name)), room.take(&line(value))];
    map! { "entries" => entries.into_iter().map(entry).collect::<Value>(), "is_cut" => room.is_exceeded }
}

fn text(value: &Value) -> String {
    match value {
        Value::Str(text) => text.clone(),
        Value::Map(map) if map.is_empty() => value.to_string(),
        Value::List(items) if items.is_empty() => value.to_string(),
        _ => brine_output::render(Format::Nested, value, &Options::default()),
    }
}

fn states_in(value: &Value) -> Option<Vec<State<'_>>> {
    value.as_map().and_then(State::all_in).filter(|states| !states.is_empty())
}

fn verdict(state: &State) -> &'static str {
    match state.result {
        Some(false) => "failed",
        None => "pending",
        Some(true) if state.changes().is_some() => "changed",
        Some(true) => "clean",
    }
}

/// What is left of an answer's text.
struct Room {
    bytes: usize,
    is_exceeded: bool,
}

impl Room {
    fn new() -> Self {
        Self { bytes: MAX_TEXT_BYTES, is_exceeded: false }
    }

    fn take(&mut self, text: &str) -> String {
        let taken = shortened(text, self.bytes);
        self.is_exceeded |= text.len() > self.bytes;
        self.bytes = self.bytes.saturating_sub(text.len());
        taken
    }

    fn state(&mut self, state: &State) -> Map {
        let mut changes = state.changes().cloned();
        let mut diff = None;
        if let Some(Value::Map(changes)) = &mut changes
            && changes.get_str("diff").is_some_and(|diff| diff.as_str().is_some())
        {
            diff = changes.remove_str("diff");
        }
        map! {
            "id" => shortened(state.id, MAX_NAME_BYTES),
            "name" => shortened(state.name, MAX_NAME_BYTES),
            "function" => shortened(&format!("{}.{}", state.module, state.function), MAX_NAME_BYTES),
            "verdict" => verdict(state),
            "comment" => self.take(state.text("comment").trim()),
            "warnings" => state.warnings().map(|warnings| self.take(&warnings)),
            "diff" => diff.map(|diff| self.take(&text(&diff))),
            "changes" => changes.filter(Value::is_truthy).map(|changes| self.take(&text(&changes))),
        }
    }
}
