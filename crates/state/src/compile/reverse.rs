//! The `_in` requisites and `use`, which become arguments of other states.

use std::cell::LazyCell;
use std::collections::HashMap;

use brine_target::Glob;
use brine_value::{Map, Value, map};

use super::exclude::Exclusions;
use super::extend::{ByArgument, cannot_extend, extend};
use super::reference;
use crate::high::{declarations, first_entry, text};
use crate::hint::did_you_mean;
use crate::{Errors, High};

/// `listen_in` is left for the end of the run.
const REVERSED: [&str; 7] =
    ["require_in", "watch_in", "onfail_in", "onchanges_in", "prereq_in", "use", "use_in"];
const NEVER_LENT: [&str; 8] =
    ["name", "names", "require", "watch", "prereq", "onfail", "onfail_stop", "onchanges"];

/// An id's position in the high data, and one of its modules.
type Declaration = (usize, String);

impl High {
    pub(super) fn reverse_requisites(&mut self, exclusions: &Exclusions, disabled: &[String]) -> Errors {
        let (mut errors, mut additions) = (Errors::new(), Vec::<(Declaration, Vec<Value>)>::new());
        let finder = LazyCell::new(|| Finder::new(&self.states));
        for (position, (id, body)) in self.states.iter().enumerate() {
            let Some(origin) = body.as_map() else { continue };
            for (module, arguments) in declarations(body) {
                let reversed = arguments.iter().filter_map(first_entry);
                let reversed = reversed
                    .filter(|(key, _)| REVERSED.contains(key) && !disabled.iter().any(|it| it == key));
                for (key, (kind, name)) in
                    reversed.flat_map(|(key, items)| references(items).map(move |it| (key, it)))
                {
                    let own = (position, module.to_owned());
                    let requisite = key.trim_end_matches("_in");
                    let place = || self.places.of_state(origin, &id.to_string());
                    if let Some((module, _)) = kind.split_once('.') {
                        errors.push(format!(
                            "Invalid requisite in {requisite}: {kind} for {name}, in SLS '{}'. Requisites must not contain \
                             dots, did you mean '{module}'?{}",
                            text(origin, "__sls__"),
                            place()
                        ));
                        continue;
                    }
                    let targets = finder.find(kind, &name);
                    match key {
                        "use" => {
                            additions.extend(targets.iter().map(|it| (own.clone(), finder.lend(it, &own))))
                        }
                        "use_in" => {
                            additions.extend(targets.iter().map(|it| (it.clone(), finder.lend(&own, it))))
                        }
                        // Salt lets a bare id or an SLS be absent.
                        _ if targets.is_empty() && !matches!(kind, "id" | "sls") => {
                            errors.push(cannot_extend(&name, origin) + &place() + &finder.hint(&name));
                        }
                        _ if exclusions.covers(id, body) => {}
                        _ => {
                            let argument = map! { requisite => vec![map! { module => id.clone() }] };
                            additions
                                .extend(targets.into_iter().map(|it| (it, vec![argument.clone().into()])));
                        }
                    }
                }
            }
        }
        drop(finder);
        for ((position, module), arguments) in additions {
            extend(&mut self.states[position], &module.into(), &arguments.into());
        }
        errors
    }
}

fn references(items: &Value) -> impl Iterator<Item = (&str, String)> {
    let listed = items.as_list().unwrap_or_default().iter().filter_map(reference);
    let keyed = items.as_map().into_iter().flatten().filter_map(|(kind, name)| Some((kind.as_str()?, name)));
    listed.chain(keyed).map(|(kind, name)| (kind, name.to_string()))
}

struct Finder<'a> {
    states: &'a Map,
    by_argument: ByArgument,
    by_sls: HashMap<&'a str, Vec<usize>>,
}

impl<'a> Finder<'a> {
    fn new(states: &'a Map) -> Self {
        let mut by_sls = HashMap::<_, Vec<_>>::new();
        for (position, body) in states.values().enumerate() {
            by_sls.entry(body.as_map().map_or("", |body| text(body, "__sls__"))).or_default().push(position);
        }
        Self { states, by_argument: ByArgument::new(states), by_sls }
    }

    fn find(&self, kind: &str, name: &str) -> Vec<Declaration> {
        let by_id = self
            .states
            .get_index_of(&Value::from(name))
            .into_iter()
            .flat_map(|position| self.all_at(position));
        let mut by_id = by_id.filter(|(_, module)| kind == "id" || module == kind);
        let found: Vec<_> = match (kind, by_id.next()) {
            ("sls", _) => self
                .by_sls
                .get(name)
                .into_iter()
                .flatten()
                .flat_map(|&position| self.all_at(position))
                .collect(),
            (_, Some(found)) => vec![found],
            ("id", None) => self.by_argument.first_named(name).into_iter().collect(),
            (module, None) => {
                self.by_argument.find(module, name).into_iter().map(|it| (it, module.to_owned())).collect()
            }
        };
        if found.is_empty() && !Glob::is_literal(name) {
            self.find_matching(kind, &Glob::new(name))
        } else {
            found
        }
    }

    fn find_matching(&self, kind: &str, glob: &Glob) -> Vec<Declaration> {
        let matches = |value: &Value| value.as_str().is_some_and(|text| glob.matches(text));
        let is_wanted = |declaration: &Declaration| {
            let Some((id, Value::Map(body))) = self.states.get_index(declaration.0) else { return false };
            if kind == "sls" {
                return glob.matches(text(body, "__sls__"));
            }
            let mut arguments = self.arguments(declaration).iter().filter_map(first_entry);
            (kind == "id" || kind == declaration.1)
                && (matches(id) || arguments.any(|(key, it)| key == "name" && matches(it)))
        };
        (0..self.states.len()).flat_map(|position| self.all_at(position)).filter(is_wanted).collect()
    }

    fn all_at(&self, position: usize) -> impl Iterator<Item = Declaration> {
        declarations(&self.states[position]).map(move |(module, _)| (position, module.to_owned()))
    }

    fn arguments(&self, (position, module): &Declaration) -> &'a [Value] {
        declarations(&self.states[*position])
            .find(|(other, _)| other == module)
            .map_or(&[], |(_, arguments)| arguments)
    }

    /// The arguments that `borrower` takes from `lender`.
    fn lend(&self, lender: &Declaration, borrower: &Declaration) -> Vec<Value> {
        let is_own = |key| self.arguments(borrower).iter().filter_map(first_entry).any(|(own, _)| own == key);
        let is_lent = |key| !REVERSED.contains(&key) && !NEVER_LENT.contains(&key) && !is_own(key);
        self.arguments(lender)
            .iter()
            .filter(|it| first_entry(it).is_some_and(|(key, _)| is_lent(key)))
            .cloned()
            .collect()
    }

    fn hint(&self, name: &str) -> String {
        match self.find("id", name).first() {
            Some((_, module)) => format!("\nhint: did you mean `{module}: {name}`?"),
            None => did_you_mean(
                name,
                self.states.keys().filter_map(Value::as_str).chain(self.by_argument.all_names()),
            ),
        }
    }
}
