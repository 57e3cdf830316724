//! `source_hash` in all its forms: a hash, `type=hash`, or a file that lists hashes.

use brine_value::{Map, Value, map};

use super::http::{Url, redact};
use crate::error::Result;
use crate::file::digest::Checksum;
use crate::file::document;
use crate::file::outcome::refuse;
use crate::file::path::{Name, basename};
use crate::file::source::{Retrieval, Source};
use crate::function::{Context, Unsupported, functions};

/// The names under which a list may have a file's hash, best first. Any may be empty.
pub struct Listed<'a> {
    pub source_hash_name: &'a str,
    pub file_name: &'a str,
    pub source: &'a str,
}

functions!(
    /// Gives the `hash_type` and `hsum` that a state's `source_hash` stands for.
    ///
    /// CLI Example: `salt '*' file.get_source_sum source=salt://app.tgz source_hash=salt://SHA256SUMS`
    #[function("file.get_source_sum", Reads)]
    fn get_source_sum(
        cx: &mut Context,
        #[default_to("")] file_name: String,
        #[default_to("")] source: String,
        source_hash: Option<String>,
        source_hash_name: Option<String>,
        #[default_to("base")] saltenv: String,
        #[default_to(true)] verify_ssl: bool,
        _source_hash_sig: Unsupported,
    ) -> Result<Map> {
        let source_hash_name = source_hash_name.as_deref().unwrap_or_default();
        let listed = Listed { source_hash_name, file_name: &file_name, source: &source };
        listed.resolve(cx, &source_hash.unwrap_or_default(), &saltenv, verify_ssl).map(report)
    }

    /// Finds a hash in a local list of them, by `source_hash_name`, `file_name` or `source`, or else the first.
    ///
    /// CLI Example: `salt '*' file.extract_hash /srv/SHA256SUMS sha256 app.tgz`
    #[function("file.extract_hash", Reads)]
    fn extract_hash(
        _: &mut Context,
        hash_fn: Name,
        #[default_to("sha256")] hash_type: String,
        #[default_to("")] file_name: String,
        #[default_to("")] source: String,
        source_hash_name: Option<String>,
    ) -> Result<Option<Map>> {
        let source_hash_name = source_hash_name.as_deref().unwrap_or_default();
        let listed = Listed { source_hash_name, file_name: &file_name, source: &source };
        Ok(listed.find(&document::read(&hash_fn)?, &hash_type).map(report))
    }

    /// Gives the first of a list of sources that exists, and its hash.
    ///
    /// CLI Example: `salt '*' file.source_list '[salt://a, salt://b]' '' base`
    #[function("file.source_list", Reads)]
    fn source_list(
        cx: &mut Context,
        source: Value,
        source_hash: Value,
        saltenv: String,
    ) -> Result<Vec<Value>> {
        let Value::List(candidates) = &source else { return Ok(vec![source, source_hash]) };
        let (found, own_hash) = Retrieval::default().first_of(cx, candidates, &saltenv)?;
        Ok(vec![found.written.into(), own_hash.map_or(source_hash, Value::from)])
    }
);

impl Listed<'_> {
    pub fn resolve(
        &self,
        cx: &Context,
        source_hash: &str,
        saltenv: &str,
        verify_ssl: bool,
    ) -> Result<Checksum> {
        let (source_hash, shown) = (source_hash.trim(), redact(source_hash));
        let found = if source_hash.starts_with('/') || source_hash.contains("://") {
            let Some(mut list) = Source::find_in(cx, source_hash, saltenv)? else {
                refuse!("Source hash file {shown} not found")
            };
            list.set_verify_ssl(verify_ssl);
            self.find(&document::read(&list.fetch(cx)?)?, "")
        } else {
            Checksum::parse(source_hash)
        };
        let Some(found) = found else {
            refuse!(
                "Source hash {shown} format is invalid. Give a hash, <hash_type>=<hash>, or a file of hashes."
            )
        };
        Ok(found)
    }

    /// An empty `kind` admits any.
    fn find(&self, list: &[u8], kind: &str) -> Option<Checksum> {
        let text = String::from_utf8_lossy(list);
        let hash_in = |line: &str| {
            let mut hashes = line.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(Checksum::parse);
            hashes.find(|hash| kind.is_empty() || hash.kind == kind)
        };
        let source = self.source.split('?').next().unwrap_or_default();
        let source = if Url::is_web(source) { source.split('#').next().unwrap_or_default() } else { source };
        let names =
            [self.source_hash_name, self.file_name, basename(self.file_name), source, basename(source)];
        let named = names.into_iter().filter(|name| !name.is_empty()).find_map(|name| {
            // `linux/app` is a worse match for `app` than `app` is.
            let with =
                |marks| text.lines().filter(|line| is_about(line.trim(), name, marks)).find_map(hash_in);
            with(" \t*").or_else(|| with("/\\"))
        });
        named.or_else(|| text.lines().find_map(hash_in))
    }
}

/// The name ends the line after one of the marks, begins it, or stands in BSD's brackets.
fn is_about(line: &str, name: &str, marks: &str) -> bool {
    line.strip_suffix(name).is_some_and(|front| front.ends_with(|c| marks.contains(c)))
        || line.strip_prefix(name).is_some_and(|rest| rest.starts_with([' ', '\t']))
        || line.contains(&format!("({name})"))
}

fn report(checksum: Checksum) -> Map {
    map! { "hash_type" => checksum.kind, "hsum" => checksum.digits }
}
