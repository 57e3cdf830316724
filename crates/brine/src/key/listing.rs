//! Choosing keys, and laying them out under their states as Salt does.

use std::collections::BTreeMap;

use brine_proto::Fingerprint;
use brine_proto::local::{KeyInfo, KeyState};
use brine_target::Glob;
use brine_value::{Map, Value};

/// In the order of Salt's listing.
pub const STATES: [KeyState; 4] =
    [KeyState::Accepted, KeyState::Pending, KeyState::Rejected, KeyState::Denied];

/// Ids, globs and fingerprints, separated by commas. A fingerprint tells apart two keys of one id.
pub struct Pattern {
    globs: Vec<(String, Glob)>,
    fingerprints: Vec<Fingerprint>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self {
            globs: text.split(',').map(|item| (item.to_owned(), Glob::new(item))).collect(),
            fingerprints: text.split(',').filter_map(|item| item.parse().ok()).collect(),
        }
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.globs.iter().any(|(text, glob)| text == name || glob.matches(name))
    }

    pub fn matches(&self, key: &KeyInfo) -> bool {
        self.fingerprints.contains(&key.fingerprint) || self.matches_name(key.id.as_str())
    }
}

/// The ids under each of `states`, whether or not it has any.
pub fn ids(keys: &[KeyInfo], states: &[KeyState]) -> Map {
    let list = |state| by_id(keys, state).map(|(id, _)| id).collect::<Value>();
    states.iter().map(|&state| (heading(state), list(state))).collect()
}

/// Id → `detail` under each state that has keys. An id with several denied keys gets a list.
pub fn details(keys: &[KeyInfo], detail: fn(&KeyInfo) -> String) -> Map {
    let of_id = |keys: Vec<&KeyInfo>| match keys[..] {
        [only] => Value::from(detail(only)),
        _ => keys.into_iter().map(detail).collect(),
    };
    let of_state = |state| by_id(keys, state).map(|(id, keys)| (id, of_id(keys))).collect::<Map>();
    states_of(keys).into_iter().map(|state| (heading(state), of_state(state))).collect()
}

pub fn states_of(keys: &[KeyInfo]) -> Vec<KeyState> {
    STATES.into_iter().filter(|state| keys.iter().any(|key| key.state == *state)).collect()
}

pub fn fingerprint(key: &KeyInfo) -> String {
    key.fingerprint.to_string()
}

pub fn public_key(key: &KeyInfo) -> String {
    brine_node::public_pem(&key.public_key)
}

fn heading(state: KeyState) -> &'static str {
    match state {
        KeyState::Accepted => "minions",
        KeyState::Pending => "minions_pre",
        KeyState::Rejected => "minions_rejected",
        KeyState::Denied => "minions_denied",
    }
}

/// Sorted without regard to case, as in Salt.
fn by_id(keys: &[KeyInfo], state: KeyState) -> impl Iterator<Item = (&str, Vec<&KeyInfo>)> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for key in keys.iter().filter(|key| key.state == state) {
        groups.entry((key.id.as_str().to_lowercase(), key.id.as_str())).or_default().push(key);
    }
    groups.into_iter().map(|((_, id), keys)| (id, keys))
}

#[cfg(test)]
pub mod tests {
    use brine_proto::Role;
    use brine_value::map;

    use super::*;

    pub fn key(id: &str, state: KeyState, byte: u8) -> KeyInfo {
        KeyInfo {
            id: id.parse().unwrap(),
            state,
            role: Role::Minion,
            site: "global/eu".parse().unwrap(),
            fingerprint: Fingerprint([byte; 32]),
            public_key: vec![byte; 3].into(),
        }
    }

    #[test]
    fn patterns_hold_globs_ids_and_fingerprints() {
        let pattern = Pattern::new(&format!("web?,db[1],{}", Fingerprint([7; 32])));
        for (id, byte, expected) in
            [("web1", 0, true), ("db[1]", 0, true), ("x", 7, true), ("web10", 0, false)]
        {
            assert_eq!(pattern.matches(&key(id, KeyState::Pending, byte)), expected, "{id}");
        }
        assert!(!Pattern::new("").matches_name("web1"));
    }

    #[test]
    fn an_id_is_listed_once_with_all_its_keys() {
        let keys =
            [key("B", KeyState::Denied, 1), key("B", KeyState::Denied, 2), key("a", KeyState::Denied, 3)];
        let expected = map! { "minions" => Value::List(vec![]), "minions_denied" => vec!["a", "B"] };
        assert_eq!(ids(&keys, &[KeyState::Accepted, KeyState::Denied]), expected);

        let [first, second, third] = keys.each_ref().map(fingerprint);
        let expected = map! { "minions_denied" => map! { "a" => third, "B" => vec![first, second] } };
        assert_eq!(details(&keys, fingerprint), expected);
    }

    #[test]
    fn public_keys_are_pem() {
        let pem = public_key(&key("a", KeyState::Accepted, 0));
        assert_eq!(pem, "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----");
    }
}
