//! Dpkg's selections: what each package is marked for.

use brine_value::{Map, Value, map, yaml};

use super::run_when_unlocked;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, functions};
use crate::pkg::request::package_name;
use crate::pkg::{Family, fetch, inventory, list, require, reread_inventory};
use crate::process::Tool;

const SELECTIONS: [&str; 4] = ["install", "hold", "deinstall", "purge"];

functions!(
    /// Names the packages that dpkg has marked install, hold, deinstall or purge, or only those in one state.
    ///
    /// CLI Example: `salt '*' pkg.get_selections 'linux-*' state=hold`
    #[function("pkg.get_selections", Reads)]
    fn get_selections(cx: &mut Context, pattern: Option<String>, state: Option<String>) -> Result<Map> {
        require(cx, Family::Apt, "pkg.get_selections")?;
        let pattern = pattern.filter(|it| !it.is_empty()).unwrap_or_else(|| "*".into());
        let output = Tool::find("dpkg")?.args(["--get-selections"]).operands([pattern]).run(cx)?.checked()?;
        let marked = |wanted: &str| -> Value {
            parse(&output).into_iter().filter(|(_, state)| state == wanted).map(|(name, _)| name).collect()
        };
        Ok(match state {
            Some(state) => map! { &*state => marked(&state) },
            None => SELECTIONS.into_iter().map(|it| (it, marked(it))).filter(|it| it.1.is_truthy()).collect(),
        })
    }

    /// Marks packages, from a file in the form of `dpkg --get-selections` or from a dictionary of lists.
    ///
    /// clear: True first marks every package that is not essential deinstall.
    ///
    /// CLI Example: `salt '*' pkg.set_selections selection='{hold: [kubelet]}'`
    #[function("pkg.set_selections", Changes)]
    fn set_selections(
        cx: &mut Context,
        path: Option<String>,
        selection: Option<Value>,
        #[default_to(false)] clear: bool,
        saltenv: Option<String>,
    ) -> Result<Map> {
        require(cx, Family::Apt, "pkg.set_selections")?;
        let wanted = match (path, selection.filter(Value::is_truthy)) {
            (None, None) => return Ok(Map::new()),
            (Some(_), Some(_)) => {
                return Err(Error::Invocation("Only one of path and selection is allowed".into()));
            }
            (None, Some(selection)) => unpack(selection).ok_or_else(|| {
                Error::Invocation("selection must be a dictionary of lists, as in {hold: [kubelet]}".into())
            })?,
            (Some(url), None) => {
                let file = fetch(cx, &url, saltenv.as_deref(), true)?;
                let file =
                    file.ok_or_else(|| Error::Execution(format!("Unable to cache {url}: file not found")))?;
                parse(&fs_err::read_to_string(file)?)
            }
        };
        let invalid =
            list(wanted.iter().map(|(_, state)| state).filter(|it| !SELECTIONS.contains(&it.as_str())));
        if !invalid.is_empty() {
            return Err(Error::Invocation(format!("Invalid state(s): {invalid}")));
        }
        let line =
            |(name, state): &(String, String)| package_name(cx, name).map(|_| format!("{name} {state}\n"));
        let lines = wanted.iter().map(line).collect::<Result<String>>()?;

        let old = inventory(cx)?;
        if clear {
            run_when_unlocked(cx, &Tool::find("dpkg")?.args(["--clear-selections"]))?.checked()?;
        }
        run_when_unlocked(cx, &Tool::find("dpkg")?.args(["--set-selections"]).stdin(lines.into_bytes()))?
            .checked()?;
        let new = reread_inventory(cx)?;
        let changed = new.selections.iter().filter(|(name, state)| !old.is_marked(name, state));
        let change = |name, state: &str| map! { "old" => old.selections.get(name).cloned(), "new" => state };
        Ok(changed.map(|(name, state)| (&**name, change(name, state))).collect())
    }
);

fn parse(text: &str) -> Vec<(String, String)> {
    let pairs =
        text.lines().filter(|line| !line.starts_with('#')).filter_map(|it| it.split_once([' ', '\t']));
    pairs.map(|(name, state)| (name.to_owned(), state.trim().to_owned())).collect()
}

fn unpack(selection: Value) -> Option<Vec<(String, String)>> {
    let selection = if let Value::Str(text) = &selection { yaml::load(text).ok()? } else { selection };
    let mut pairs = Vec::new();
    for (state, names) in Map::from_value(selection).ok()? {
        pairs
            .extend(Vec::<String>::from_value(names).ok()?.into_iter().map(|name| (name, state.to_string())));
    }
    Some(pairs)
}
