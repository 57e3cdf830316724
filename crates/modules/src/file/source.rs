//! Where a state's content comes from, and its rendering as a template.

use std::path::PathBuf;

use brine_proto::files::FileInfo;
use brine_value::{Map, Value};

use super::access::Mode;
use super::digest::{self, Checksum};
use super::outcome::refuse;
use super::path::basename;
use super::write::Content;
use super::{diff, document};
use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl, argument_group};

/// A source that exists.
pub struct Source {
    pub url: String,
    pub mode: Mode,
    place: Place,
}

enum Place {
    Master(SaltUrl, FileInfo),
    Local(PathBuf),
}

impl Source {
    /// `None` if there is no such file. It fetches nothing.
    pub fn find(cx: &Context, url: &str) -> Result<Option<Self>> {
        Self::find_in(cx, url, &cx.saltenv())
    }

    pub fn find_in(cx: &Context, url: &str, saltenv: &str) -> Result<Option<Self>> {
        if let Some(parsed) = SaltUrl::parse(url, saltenv) {
            let info = cx.sources()?.describe(&parsed.saltenv, &parsed.path).map_err(Error::Execution)?;
            let found = |info: FileInfo| Self {
                url: url.into(),
                mode: Mode(info.mode),
                place: Place::Master(parsed, info),
            };
            return Ok(info.map(found));
        }
        let path = PathBuf::from(match url.split_once("://") {
            Some(("file", path)) => path,
            // Not the whole URL, which may hold a password.
            Some((scheme, _)) if !url.starts_with('/') => {
                refuse!("{scheme}:// sources are not supported; use salt://, file:// or a local path")
            }
            _ => url,
        });
        match fs_err::metadata(&path) {
            Ok(found) if found.is_file() => {
                Ok(Some(Self { url: url.into(), mode: Mode::of(&found), place: Place::Local(path) }))
            }
            Ok(_) => refuse!("Local file source {} is not a regular file", path.display()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The first of a list that exists, with the hash that the list gives for it.
    pub fn first_of(cx: &Context, candidates: &[Value]) -> Result<(Self, Option<String>)> {
        for candidate in candidates {
            let (url, hash) =
                candidate.as_map().and_then(|map| map.first()).unwrap_or((candidate, &Value::Null));
            if let Some(source) = Self::find(cx, &url.to_string())? {
                return Ok((source, hash.is_truthy().then(|| hash.to_string())));
            }
        }
        refuse!("none of the specified sources were found")
    }

    /// A `source` argument, which is one URL or a list.
    pub fn require(cx: &Context, given: &Value) -> Result<(Self, Option<String>)> {
        if let Value::List(candidates) = given {
            return Self::first_of(cx, candidates);
        }
        let url = given.to_string();
        Ok((Self::find(cx, &url)?.ok_or_else(|| Error::Execution(Self::describe_missing(cx, &url)))?, None))
    }

    pub fn describe_missing(cx: &Context, url: &str) -> String {
        match SaltUrl::parse(url, &cx.saltenv()) {
            Some(parsed) => format!("Source file {url} not found in saltenv '{}'", parsed.saltenv),
            None => format!("Local file source {} does not exist", url.trim_start_matches("file://")),
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Local(_))
    }

    pub fn fetch(&self, cx: &Context) -> Result<PathBuf> {
        match &self.place {
            Place::Local(path) => Ok(path.clone()),
            Place::Master(url, _) => cx
                .fetch(url)?
                .ok_or_else(|| Error::Execution(format!("Source file '{}' not found", self.url))),
        }
    }

    /// Whether the file at `path`, of `size` bytes, is a copy. It fetches nothing.
    pub fn is_at(&self, path: &std::path::Path, size: u64) -> Result<bool> {
        let id =
            |path: &std::path::Path| brine_files::content_of(fs_err::File::open(path)?).map(|(id, _)| id);
        Ok(match &self.place {
            Place::Master(_, info) => info.size == size && info.content == id(path)?,
            Place::Local(own) => id(own)? == id(path)?,
        })
    }

    /// `source_hash` is a hash, or a file of them with a line for `listed_as`, the destination or the source.
    /// As in Salt, the master's own files are not checked.
    pub fn verify(
        &self,
        cx: &Context,
        source_hash: &str,
        listed_as: Option<&str>,
        destination: &str,
    ) -> Result<()> {
        if !self.is_local() || source_hash.is_empty() {
            return Ok(());
        }
        let names: Vec<_> = listed_as.into_iter().chain([destination, &self.url]).collect();
        let expected = match Checksum::parse(source_hash) {
            None if source_hash.contains('/') => listed_checksum(cx, source_hash, &names)?,
            given => given,
        };
        let Some(Checksum { kind, digits }) = expected else {
            refuse!(
                "Source hash {source_hash} format is invalid. Give a hash, <hash_type>=<hash>, or a \
                 file of hashes."
            )
        };
        let actual = digest::hash(&Content::File(self.fetch(cx)?), kind)?;
        if actual != digits {
            refuse!(
                "Specified {kind} checksum for {} ({digits}) does not match actual checksum ({actual})",
                self.url
            );
        }
        Ok(())
    }

    /// As in Salt, a binary file passes unchanged.
    pub fn render(&self, cx: &mut Context, template: &str, variables: Map) -> Result<Vec<u8>> {
        let bytes = document::read(&self.fetch(cx)?)?;
        if diff::is_binary(&bytes) && str::from_utf8(&bytes).is_err() {
            return Ok(bytes);
        }
        let (saltenv, path) = match &self.place {
            Place::Master(url, _) => (url.saltenv.clone(), url.path.clone()),
            Place::Local(path) => (cx.saltenv(), super::path::shown(path)),
        };
        render(cx, template, &saltenv, &path, &bytes, variables).map(String::into_bytes)
    }
}

fn listed_checksum(cx: &Context, url: &str, names: &[&str]) -> Result<Option<Checksum>> {
    let Some(list) = Source::find(cx, url)? else { refuse!("Source hash file {url} not found") };
    let bytes = document::read(&list.fetch(cx)?)?;
    let text = String::from_utf8_lossy(&bytes);
    let in_line = |line: &str| line.split(|c: char| !c.is_ascii_alphanumeric()).find_map(Checksum::parse);
    let named = names.iter().find_map(|name| {
        let has_name =
            |line: &&str| line.split([' ', '\t', '/', '*', '(', ')']).any(|word| word == basename(name));
        text.lines().filter(has_name).find_map(in_line)
    });
    Ok(named.or_else(|| text.lines().find_map(in_line)))
}

/// `path` is empty for text that came from no file.
pub fn render(
    cx: &mut Context,
    template: &str,
    saltenv: &str,
    path: &str,
    bytes: &[u8],
    context: Map,
) -> Result<String> {
    if template != "jinja" {
        refuse!("Specified template format {template} is not supported");
    }
    let sls = context.get_str("sls").map(Value::to_string);
    cx.render_text(brine_render::Source { saltenv, path, sls: sls.as_deref(), bytes, context })
}

/// A template's own variables: `context` over `defaults`.
pub fn variables(defaults: Option<&Value>, context: Option<&Value>) -> Result<Map> {
    let mut variables = Map::new();
    for (label, given) in [("Defaults", defaults.filter(|it| it.is_truthy())), ("Context", context)] {
        match given {
            Some(Value::Map(map)) => variables.extend(map.clone()),
            Some(_) => refuse!("{label} must be formed as a dict"),
            None => {}
        }
    }
    Ok(variables)
}

argument_group!(
    /// The arguments by which a state that edits a file takes its text from templates.
    pub struct Texts {
        source: Option<String>,
        // Salt checks no hash here.
        _source_hash: Option<Value>,
        #[default_to("jinja")]
        template: Option<String>,
        sources: Option<Vec<String>>,
        _source_hashes: Option<Value>,
        defaults: Option<Value>,
        context: Option<Value>,
    }
);

impl Texts {
    /// One for each source.
    pub fn render(&self, cx: &mut Context) -> Result<Vec<String>> {
        if self.source.is_some() && self.sources.as_ref().is_some_and(|list| !list.is_empty()) {
            refuse!("source and sources are mutually exclusive");
        }
        let variables = variables(self.defaults.as_ref(), self.context.as_ref())?;
        let text = |url: &String| {
            let Some(source) = Source::find(cx, url)? else { refuse!("Failed to load template file {url}") };
            let bytes = match &self.template {
                Some(template) => source.render(cx, template, variables.clone())?,
                None => document::read(&source.fetch(cx)?)?,
            };
            String::from_utf8(bytes).map_err(|_| Error::Execution(format!("{url} is not UTF-8 text")))
        };
        self.source.iter().chain(self.sources.iter().flatten()).map(text).collect()
    }
}

/// A value of the pillar, by its path.
pub fn pillar_value(cx: &mut Context, path: &str, delimiter: &str) -> Result<Option<Value>> {
    Ok(crate::grains::tree::find(&*cx.pillar()?, path, delimiter).cloned())
}
