//! Static grains: the `grains` file, and `grains:` in the minion's config.

use std::path::Path;

use brine_value::{Map, Value};

use super::keys::RESTRICTION_HINT;
use super::options::Options;
use super::settings::Settings;
use crate::problem::Report;
use crate::{Problem, document};

/// With this grain set, Salt's minion refuses jobs.
const BLACKOUT: &str = "minion_blackout";
const BLACKOUT_MESSAGE: &str = "the `minion_blackout` grain restricts access, and Brine does not enforce it";

/// As in Salt, a grain of the config replaces the file's whole.
pub(super) fn read(dir: &Path, minion_options: &Map, report: &mut Report) -> Map {
    let mut grains = report.keep(read_file(&dir.join("grains"))).unwrap_or_default();
    grains.extend(minion_options.get_str("grains").and_then(Value::as_map).cloned().unwrap_or_default());
    grains
}

pub(super) fn check_options(minion: &Options, report: &mut Report) {
    match minion.get("grains") {
        Some(Value::Map(grains)) if is_blacked_out(grains) => {
            report.errors.push(minion.problem(&["grains", BLACKOUT], BLACKOUT_MESSAGE, RESTRICTION_HINT));
        }
        Some(Value::Map(_)) | None => {}
        Some(other) => {
            let hint = "indent `NAME: VALUE` lines under it, with no dashes";
            Settings::new(minion, report).wrong_type::<()>("grains", other, "a dict", hint);
        }
    }
}

fn read_file(path: &Path) -> Result<Map, Problem> {
    let Some(text) = document::read(path)? else { return Ok(Map::new()) };
    let (grains, lines) = document::parse(&text, path)?;
    if is_blacked_out(&grains) {
        return Err(Problem::new(path, BLACKOUT_MESSAGE, RESTRICTION_HINT).at(lines.of(&[BLACKOUT])));
    }
    Ok(grains)
}

fn is_blacked_out(grains: &Map) -> bool {
    grains.get_str(BLACKOUT).is_some_and(Value::is_truthy)
}
