//! Compares what a tree asks for with the registry.

use brine_state::{is_for_any_state, nearest};
use brine_value::Value;

use super::findings::{Findings, Place, Severity};
use crate::extensions::Kind;
use crate::function::{Context, Function, Signature, State};

/// Those of Salt's that no `source` of ours can have.
const LACKING_SCHEMES: [&str; 3] = ["ftp", "s3", "swift"];
/// Any other `template` is no engine, as in `postgres_database.present`.
const LACKING_ENGINES: [&str; 4] = ["cheetah", "genshi", "mako", "wempy"];
/// Each kind of name, with the words before one that a render does not know.
const LACK_COMPLAINTS: [(&str, &str); 3] = [
    ("function", "AliasedLoader object' has no attribute '"),
    ("filter", "No filter named '"),
    ("test", "No test named '"),
];

/// Its value is `None` where only a run can tell.
pub struct Given<'a> {
    pub name: &'a str,
    pub value: Option<&'a Value>,
    pub place: Place<'a>,
}

impl Findings {
    pub(super) fn lacks(&mut self, kind: &str, name: &str, place: Place, meant: Option<&str>) {
        self.add(Severity::Error, format!("Brine lacks the {kind} `{name}`"), place, meant);
    }

    /// Takes a render's failure over a name that Brine lacks, which the template may have computed.
    pub(super) fn take_lack(&mut self, error: &str) -> bool {
        let lack = LACK_COMPLAINTS.into_iter().find_map(|(kind, words)| {
            let (name, rest) = error.split_once(words)?.1.split_once('\'')?;
            let place = rest.lines().find(|line| line.starts_with("  at "))?;
            Some((kind, name, place.trim_start().strip_prefix("at ")?.rsplit_once(':')?.0, place))
        });
        let Some((kind, name, file, place)) = lack else { return false };
        let meant = nearest(name, Function::all().map(|it| it.name)).filter(|_| kind == "function");
        self.lacks(kind, name, Place::Compiled(file, place), meant);
        true
    }

    pub(super) fn judge_call(&mut self, cx: &Context, name: &str, place: Place, keywords: &[Given]) {
        if cx.extension(Kind::Modules, name).is_ok() {
            return;
        }
        let Some(function) = Function::named(name) else {
            return self.lacks("function", name, place, nearest(name, Function::all().map(|it| it.name)));
        };
        let signature = function.signature();
        for given in keywords {
            let is_taken = signature.takes_keywords() || signature.names().any(|own| own == given.name);
            if !is_taken || is_refused(&signature, given) {
                self.lacks_argument(
                    name,
                    given,
                    nearest(given.name, signature.names()).filter(|_| !is_taken),
                );
            }
        }
    }

    pub(super) fn judge_state(&mut self, cx: &Context, name: &str, place: Place, arguments: &[Given]) {
        if cx.extension(Kind::States, name).is_ok() {
            return;
        }
        let Some(state) = State::all_states().find(|state| state.name == name) else {
            return self.lacks("state", name, place, nearest(name, State::all_states().map(|it| it.name)));
        };
        let signature = state.signature();
        // It passes on what it does not know.
        let heir = State::all_states().find(|it| name == "file.recurse" && it.name == "file.managed");
        let inherited = heir.map(|heir| heir.signature()).unwrap_or_default();
        let known = || signature.names().chain(inherited.names());
        for given in arguments {
            self.judge_value(cx, given);
            let is_known = known().any(|own| own == given.name) || is_for_any_state(given.name);
            if is_refused(&signature, given) || is_refused(&inherited, given) {
                self.lacks_argument(name, given, None);
            } else if !is_known && state.module() != "module" {
                let meant = nearest(given.name, known());
                // The others that take any keyword have a use for it, as options of their programs.
                if meant.is_some() || !signature.takes_keywords() || state.module() == "file" {
                    let message = format!("`{name}` has no argument `{}`", given.name);
                    self.add(Severity::Warning, message, given.place, meant);
                }
            }
        }
        if state.module() == "module" {
            let listed = arguments.iter().filter(|given| given.name.contains('.'));
            let mut called: Vec<_> =
                listed.map(|given| (given.name.split(':').next(), given.place)).collect();
            if called.is_empty() {
                let named = arguments.iter().filter(|given| given.name == "name");
                called.extend(named.map(|given| (given.value.and_then(Value::as_str), given.place)));
            }
            for (function, place) in called {
                function.inspect(|function| self.judge_call(cx, function, place, &[]));
            }
        }
    }

    fn judge_value(&mut self, cx: &Context, given: &Given) {
        let Some(value) = given.value else { return };
        for item in value.one_or_many() {
            match (given.name, item) {
                ("template", Value::Str(engine)) if LACKING_ENGINES.contains(&engine.as_str()) => {
                    self.lacks("template engine", engine, given.place, None)
                }
                ("source", Value::Str(url)) => {
                    let scheme =
                        url.split_once("://").map(|it| it.0).filter(|it| LACKING_SCHEMES.contains(it));
                    scheme.inspect(|scheme| {
                        self.lacks("kind of source", &format!("{scheme}://"), given.place, None)
                    });
                }
                ("onlyif" | "unless", Value::Map(guard)) => {
                    let function = guard.get_str("fun").and_then(Value::as_str);
                    function.inspect(|function| self.judge_call(cx, function, given.place, &[]));
                }
                (_, Value::Str(text)) => {
                    let call = text.strip_prefix("__slot__:salt:").and_then(|call| call.split_once('('));
                    call.inspect(|(function, _)| self.judge_call(cx, function, given.place, &[]));
                }
                _ => {}
            }
        }
    }

    fn lacks_argument(&mut self, function: &str, given: &Given, meant: Option<&str>) {
        let message = format!("Brine lacks the argument `{}` of `{function}`", given.name);
        self.add(Severity::Error, message, given.place, meant);
    }
}

fn is_refused(signature: &Signature, given: &Given) -> bool {
    signature.refused().any(|name| name == given.name) && given.value.is_none_or(Value::is_truthy)
}
