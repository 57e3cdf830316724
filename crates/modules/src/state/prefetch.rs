//! Names the files that a run will need, so that its round trips do not grow with its states.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use brine_state::{Chunk, Matches};
use brine_target::Glob;
use brine_value::Value;

use crate::function::{Context, SaltUrl, Sources};

/// What an SLS includes or imports. Their paths are often computed, and mostly lie in the SLS's own top folder.
const IMPORTED: [&str; 6] = [".sls", ".jinja", ".j2", ".yaml", ".yml", ".json"];

pub fn formulas(cx: &Context, matches: &Matches) {
    let Some(sources) = remote_sources(cx) else { return };
    for (saltenv, patterns) in &matches.0 {
        let Ok(names) = sources.names(saltenv) else { continue };
        let tops = patterns.iter().filter_map(|pattern| pattern.split(['.', '/']).next());
        let (literals, globs): (BTreeSet<_>, BTreeSet<_>) = tops.partition(|top| Glob::is_literal(top));
        let globs: Vec<_> = globs.into_iter().map(Glob::new).collect();
        let is_wanted = |path: &&str| {
            let top = path.split_once('/').map_or(path.trim_end_matches(".sls"), |(top, _)| top);
            IMPORTED.iter().any(|ending| path.ends_with(ending))
                && (literals.contains(top) || globs.iter().any(|glob| glob.matches(top)))
        };
        sources.prefetch(saltenv, &mut names.files.iter().map(String::as_str).filter(is_wanted));
    }
}

pub fn sources_of(cx: &Context, chunks: &[Chunk]) {
    let mut named = BTreeMap::<_, BTreeSet<_>>::new();
    for Chunk(chunk) in chunks {
        let Some(source) = chunk.get_str("source") else { continue };
        let saltenv = chunk.get_str("saltenv").or(chunk.get_str("__env__")).and_then(Value::as_str);
        let urls = source.one_or_many().iter().filter_map(Value::as_str);
        for url in urls.filter_map(|url| SaltUrl::parse(url, saltenv.unwrap_or("base"))) {
            named.entry(url.saltenv).or_default().insert(url.path);
        }
    }
    for (saltenv, paths) in named {
        let Some(sources) = remote_sources(cx) else { return };
        let Ok(names) = sources.names(&saltenv) else { continue };
        let below =
            paths.iter().flat_map(|folder| names.files.range(format!("{folder}/")..format!("{folder}0")));
        sources.prefetch(&saltenv, &mut paths.iter().chain(below).map(String::as_str));
    }
}

/// Listing local roots would cost more than it saves.
fn remote_sources(cx: &Context) -> Option<Arc<dyn Sources>> {
    cx.sources().ok().filter(|_| cx.settings.text("file_client").as_deref() != Some("local"))
}
