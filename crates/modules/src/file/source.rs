//! Where a state's content comes from, and its rendering as a template.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use brine_proto::files::FileInfo;
use brine_value::{Map, Value};

use super::access::Mode;
use super::digest::Checksum;
use super::outcome::refuse;
use super::{diff, document};
use crate::content::checksums::Listed;
use crate::content::http::{Download, Url};
use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl, argument_group};

/// A source that exists, or is on the web and has not been asked for yet.
pub struct Source {
    /// Without any password.
    pub url: String,
    pub written: String,
    /// A file on the web has none.
    pub mode: Option<Mode>,
    place: Place,
}

enum Place {
    Master(SaltUrl, FileInfo),
    Local(PathBuf),
    Web(Box<Web>),
}

struct Web {
    download: Download,
    /// Whether a cached copy will do, with no word from the server.
    trusts_cache: bool,
    /// Whether the cached copy outlives the state.
    is_kept: bool,
    fetched: OnceCell<PathBuf>,
}

argument_group!(
    /// The arguments that say how a source is fetched and checked.
    pub struct Retrieval {
        pub source_hash: Option<String>,
        source_hash_name: Option<String>,
        #[default_to(true)]
        pub keep_source: bool,
        #[default_to(false)]
        pub skip_verify: bool,
        #[default_to(true)]
        verify_ssl: bool,
        #[default_to(false)]
        use_etag: bool,
    }
);

impl Source {
    /// `None` if there is no such file. It fetches nothing.
    pub fn find(cx: &Context, url: &str) -> Result<Option<Self>> {
        Self::find_in(cx, url, &cx.saltenv())
    }

    pub fn find_in(cx: &Context, url: &str, saltenv: &str) -> Result<Option<Self>> {
        let found = |mode, place| Self { url: url.into(), written: url.into(), mode, place };
        if let Some(parsed) = SaltUrl::parse(url, saltenv) {
            let info = cx.sources()?.describe(&parsed.saltenv, &parsed.path).map_err(Error::Execution)?;
            return Ok(info.map(|info| found(Some(Mode(info.mode)), Place::Master(parsed, info))));
        } else if Url::is_web(url) {
            let download = Download::new(url, saltenv)?;
            let url = download.url.to_string();
            let web = Web { download, trusts_cache: false, is_kept: true, fetched: OnceCell::new() };
            return Ok(Some(Self { url, ..found(None, Place::Web(web.into())) }));
        }
        let path = PathBuf::from(match url.split_once("://") {
            Some(("file", path)) => path,
            // Not the whole URL, which may hold a password.
            Some((scheme, _)) if !url.starts_with('/') => {
                refuse!(
                    "{scheme}:// sources are not supported; use salt://, http(s)://, file:// or a local path"
                )
            }
            _ => url,
        });
        match fs_err::metadata(&path) {
            Ok(file) if file.is_file() => Ok(Some(found(Some(Mode::of(&file)), Place::Local(path)))),
            Ok(_) => refuse!("Local file source {} is not a regular file", path.display()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub fn describe_missing(cx: &Context, url: &str) -> String {
        match SaltUrl::parse(url, &cx.saltenv()) {
            Some(parsed) => {
                let hint = hint_for_missing(cx, &parsed).unwrap_or_default();
                format!("Source file {url} not found in saltenv '{}'{hint}", parsed.saltenv)
            }
            None => format!("Local file source {} does not exist", url.trim_start_matches("file://")),
        }
    }

    pub fn is_on_master(&self) -> bool {
        matches!(self.place, Place::Master(..))
    }

    pub fn download(&self) -> Option<&Download> {
        if let Place::Web(web) = &self.place { Some(&web.download) } else { None }
    }

    pub fn set_verify_ssl(&mut self, verify_ssl: bool) {
        if let Place::Web(web) = &mut self.place {
            web.download.verify_ssl = verify_ssl;
        }
    }

    /// With `keep_source: False`, the path is good only while the source lives.
    pub fn fetch(&self, cx: &Context) -> Result<PathBuf> {
        match &self.place {
            Place::Local(path) => Ok(path.clone()),
            Place::Master(url, _) => cx
                .fetch(url)?
                .ok_or_else(|| Error::Execution(format!("Source file '{}' not found", self.url))),
            Place::Web(web) => {
                let Web { download, trusts_cache, fetched, .. } = &**web;
                let known = fetched.get().cloned().or_else(|| download.cached(cx).filter(|_| *trusts_cache));
                let path = known.map_or_else(|| download.cache(cx), Ok)?;
                Ok(fetched.get_or_init(|| path).clone())
            }
        }
    }

    /// Whether the file at `path`, of `size` bytes, is a copy. It fetches only a download that has no hash.
    pub fn is_at(&self, cx: &Context, path: &Path, size: u64) -> Result<bool> {
        let id = |path: &Path| brine_files::content_of(fs_err::File::open(path)?).map(|(id, _)| id);
        Ok(match &self.place {
            Place::Master(_, info) => info.size == size && info.content == id(path)?,
            Place::Web(web) if web.download.expected.is_some() => web.download.is_at(path)?,
            _ => id(&self.fetch(cx)?)? == id(path)?,
        })
    }

    /// As in Salt, a binary file passes unchanged.
    pub fn render(&self, cx: &mut Context, template: &str, variables: Map) -> Result<Vec<u8>> {
        let bytes = document::read(&self.fetch(cx)?)?;
        if (diff::is_binary(&bytes) || bytes.contains(&0)) && str::from_utf8(&bytes).is_err() {
            return Ok(bytes);
        }
        let (saltenv, path) = match &self.place {
            Place::Master(url, _) => (url.saltenv.clone(), url.path.clone()),
            _ => (cx.saltenv(), super::path::shown(&self.fetch(cx)?)),
        };
        render(cx, template, &saltenv, &path, &bytes, variables).map(String::into_bytes)
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        if let Some(Err(error)) =
            self.fetched.get().filter(|_| !self.is_kept).map(|path| Download::forget(path))
        {
            log::warn!("{error}");
        }
    }
}

impl Default for Retrieval {
    fn default() -> Self {
        Self {
            source_hash: None,
            source_hash_name: None,
            keep_source: true,
            skip_verify: false,
            verify_ssl: true,
            use_etag: false,
        }
    }
}

impl Retrieval {
    /// The first of a list that exists, with the hash that the list gives for it.
    pub fn first_of(
        &self,
        cx: &Context,
        candidates: &[Value],
        saltenv: &str,
    ) -> Result<(Source, Option<String>)> {
        for candidate in candidates {
            let (url, hash) =
                candidate.as_map().and_then(|map| map.first()).unwrap_or((candidate, &Value::Null));
            let Some(mut source) = Source::find_in(cx, &url.to_string(), saltenv)? else { continue };
            source.set_verify_ssl(self.verify_ssl);
            if source.download().map_or(Ok(true), |download| download.exists(cx))? {
                return Ok((source, hash.is_truthy().then(|| hash.to_string())));
            }
        }
        refuse!("none of the specified sources were found")
    }

    /// A `source` argument, which is one URL or a list.
    pub fn locate(&self, cx: &Context, given: &Value, destination: &str) -> Result<Source> {
        let (mut source, listed_hash) = match (given, given.to_string()) {
            (Value::List(candidates), _) => self.first_of(cx, candidates, &cx.saltenv())?,
            (_, url) => (
                Source::find(cx, &url)?
                    .ok_or_else(|| Error::Execution(Source::describe_missing(cx, &url)))?,
                None,
            ),
        };
        self.apply_to(cx, &mut source, listed_hash, destination)?;
        Ok(source)
    }

    /// Checks a local source now, and has one on the web checked as it arrives. Gives the hash that it must have.
    /// As in Salt, the master's own files are not checked.
    pub fn apply_to(
        &self,
        cx: &Context,
        source: &mut Source,
        listed_hash: Option<String>,
        destination: &str,
    ) -> Result<Option<Checksum>> {
        if source.is_on_master() {
            return Ok(None);
        }
        let expected = self.checksum(cx, source, listed_hash, destination)?;
        if let (Place::Local(path), Some(expected)) = (&source.place, &expected) {
            expected.verify(path, &source.url)?;
        }
        self.govern_download(source, expected.as_ref(), true).map(|()| expected)
    }

    /// The hash that a source must have.
    pub fn checksum(
        &self,
        cx: &Context,
        source: &Source,
        listed_hash: Option<String>,
        destination: &str,
    ) -> Result<Option<Checksum>> {
        let given = listed_hash
            .as_ref()
            .or(self.source_hash.as_ref())
            .filter(|hash| !hash.is_empty() && !self.skip_verify);
        let source_hash_name = self.source_hash_name.as_deref().unwrap_or_default();
        let listed = Listed { source_hash_name, file_name: destination, source: &source.url };
        given.map(|hash| listed.resolve(cx, hash, &cx.saltenv(), self.verify_ssl)).transpose()
    }

    /// `reuses_unverified`: whether with `skip_verify` a cached copy will do.
    pub fn govern_download(
        &self,
        source: &mut Source,
        expected: Option<&Checksum>,
        reuses_unverified: bool,
    ) -> Result<()> {
        let Place::Web(web) = &mut source.place else { return Ok(()) };
        if expected.is_none() && !self.skip_verify && !self.use_etag {
            refuse!(
                "Unable to verify upstream hash of source file {}, please set source_hash or set skip_verify to True",
                source.url
            );
        }
        web.download.expected = expected.cloned();
        (web.download.verify_ssl, web.download.use_etag) = (self.verify_ssl, self.use_etag);
        web.trusts_cache = reuses_unverified && self.skip_verify && !self.use_etag;
        web.is_kept = self.keep_source;
        Ok(())
    }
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
    if !matches!(template, "jinja" | "py") {
        refuse!("Specified template format {template} is not supported");
    }
    let sls = context.get_str("sls").map(Value::to_string);
    cx.render_with(template, brine_render::Source { saltenv, path, sls: sls.as_deref(), bytes, context })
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
        source_hash: Option<String>,
        #[default_to("jinja")]
        template: Option<String>,
        sources: Option<Vec<String>>,
        source_hashes: Option<Vec<Option<String>>>,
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
        let hashes = self.source.iter().map(|_| &self.source_hash).chain(self.source_hashes.iter().flatten());
        let text = |(url, hash): (&String, &Option<String>)| {
            let Some(mut source) = Source::find(cx, url)? else {
                refuse!("Failed to load template file {url}")
            };
            // Salt checks no hash here, so none is needed, and only a download's counts.
            if source.download().is_some() && hash.as_ref().is_some_and(|hash| !hash.is_empty()) {
                Retrieval::default().apply_to(cx, &mut source, hash.clone(), "")?;
            }
            let bytes = match &self.template {
                Some(template) => source.render(cx, template, variables.clone())?,
                None => document::read(&source.fetch(cx)?)?,
            };
            String::from_utf8(bytes)
                .map_err(|_| Error::Execution(format!("{} is not UTF-8 text", source.url)))
        };
        self.source
            .iter()
            .chain(self.sources.iter().flatten())
            .zip(hashes.chain(std::iter::repeat(&None)))
            .map(text)
            .collect()
    }
}

/// A value of the pillar, by its path.
pub fn pillar_value(cx: &mut Context, path: &str, delimiter: &str) -> Result<Option<Value>> {
    Ok(crate::grains::tree::find(&*cx.pillar()?, path, delimiter).cloned())
}

/// A line that says where a missing file may be found.
fn hint_for_missing(cx: &Context, url: &SaltUrl) -> Option<String> {
    if let Some((path, saltenv)) = url.path.split_once("?env=") {
        return Some(format!("\nhint: write `salt://{path}?saltenv={saltenv}`"));
    }
    let (sources, path) = (cx.sources().ok()?, &url.path);
    let has_it = |saltenv: &String| matches!(sources.describe(saltenv, path), Ok(Some(_)));
    let other = sources.environments().ok()?.into_iter().find(has_it)?;
    Some(format!("\nhint: it is in the environment `{other}`: write `salt://{path}?saltenv={other}`"))
}
