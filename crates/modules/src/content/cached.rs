//! `file.cached` and `file.not_cached`.

use std::path::Path;

use brine_value::{Map, map};

use super::http::{Download, redact};
use crate::error::Result;
use crate::file::digest::hash;
use crate::file::outcome::{change, refuse};
use crate::file::path::Name;
use crate::file::source::{Retrieval, Source};
use crate::file::write::Content;
use crate::function::{Context, Plan, Report, Unsupported, states};

states!(
    /// Puts a copy of a file from the web or the master into the minion's cache.
    #[state("file.cached")]
    fn cached(
        cx: &mut Context,
        name: String,
        retrieval: Retrieval,
        saltenv: Option<String>,
        _source_hash_sig: Unsupported,
    ) -> Result<Plan> {
        let (saltenv, shown) = (saltenv.unwrap_or_else(|| cx.saltenv()), redact(&name));
        let Some(mut source) = Source::find_in(cx, &name, &saltenv)? else {
            match local_path(&name) {
                Some(path) => refuse!("File {path} is not present on the minion"),
                None => refuse!("Failed to cache {name}, check minion log for more information"),
            }
        };
        let expected = retrieval.checksum(cx, &source, None, "")?;
        retrieval.govern_download(&mut source, expected.as_ref(), false)?;
        if let Some(expected) = expected.as_ref().filter(|_| source.download().is_none()) {
            expected.verify(&source.fetch(cx)?, &shown)?;
        }
        if let Some(path) = local_path(&name) {
            let with_hash = expected.map(|it| format!(" and has hash {}", it.digits)).unwrap_or_default();
            return Ok(Plan::unchanged(format!("File {path} is present on the minion{with_hash}")));
        }
        let kind = expected.as_ref().map_or("sha256", |expected| expected.kind);
        let hash_of = move |path: &str| hash(&Content::File(path.into()), kind);
        let is_verified = expected.is_some();
        let describe = move |path: &str, hash: &str| match is_verified {
            true => format!("File is already cached to {path} with hash {hash}"),
            false => format!("File is cached to {path}"),
        };
        let place = call(cx, "cp.is_cached", &name, &saltenv)?;
        let old = (!place.is_empty()).then(|| hash_of(&place)).transpose()?;
        // Only the server can say whether a download with no hash is current.
        if let Some(old) = old.as_ref().filter(|_| is_verified || source.download().is_none())
            && source.is_at(cx, Path::new(&place), fs_err::metadata(&place)?.len())?
        {
            return Ok(Plan::unchanged(describe(&place, old)));
        }
        Ok(change(
            Report::pending(format!("File will be cached: {shown}"), Map::new()),
            move |cx, changes| {
                let place = match source.download() {
                    Some(download) => download.cache(cx)?.display().to_string(),
                    None => call(cx, "cp.cache_file", &name, &saltenv)?,
                };
                let new = hash_of(&place)?;
                if old.as_ref() != Some(&new) {
                    changes.set("hash", map! { "old" => old, "new" => new.as_str() });
                }
                Ok(describe(&place, &new))
            },
        ))
    }

    /// Removes a file that `file.cached`, a `cp` function or a download has left in the minion's cache.
    #[state("file.not_cached")]
    fn not_cached(cx: &mut Context, name: String, saltenv: Option<String>) -> Result<Plan> {
        if let Some(path) = local_path(&name) {
            return Ok(Plan::unchanged(format!("File {path} is a local path, no action taken")));
        }
        let saltenv = saltenv.unwrap_or_else(|| cx.saltenv());
        let place = call(cx, "cp.is_cached", &name, &saltenv)?;
        if !Path::new(&place).is_file() {
            return Ok(Plan::unchanged(format!("{} is not cached", redact(&name))));
        }
        let deleted = map! { "deleted" => true };
        Ok(Plan::change(Report::pending(format!("{place} would be deleted"), deleted.clone()), move |_| {
            Download::forget(Path::new(&place))?;
            Ok(Report::done(format!("{place} was deleted"), deleted))
        }))
    }
);

fn call(cx: &mut Context, function: &str, url: &str, saltenv: &str) -> Result<String> {
    Ok(cx.call(function, &[url.into(), saltenv.into()], &Map::new())?.to_string())
}

fn local_path(url: &str) -> Option<Name> {
    let path = url.strip_prefix("file://").unwrap_or(url);
    (!path.contains("://")).then(|| Name::new(path))
}
