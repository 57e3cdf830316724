//! Brings a file from the web to this host. It appears whole and verified, or not at all.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_files::is_relative_path;
use sha2::{Digest, Sha256};
use tempfile::Builder;

use super::Url;
use super::client::{Client, Request, Response, describe_status, header};
use crate::cp::get::{EXTERNAL_FILES, cache_place, make_cache_place};
use crate::error::{Error, Result};
use crate::file::digest::Checksum;
use crate::file::tree;
use crate::function::{Context, SaltUrl};

const MAX_SILENCE: Duration = Duration::from_secs(300);
/// Leaves room in a file's name for a suffix.
const MAX_CACHE_PATH_BYTES: usize = 250;

pub struct Download {
    pub url: Url,
    pub saltenv: String,
    pub expected: Option<Checksum>,
    pub verify_ssl: bool,
    /// Whether to ask the server if the cached copy is current.
    pub use_etag: bool,
}

impl Download {
    pub fn new(url: &str, saltenv: &str) -> Result<Self> {
        Ok(Self {
            url: Url::parse(url)?,
            saltenv: saltenv.into(),
            expected: None,
            verify_ssl: true,
            use_etag: false,
        })
    }

    /// The copy in the cache, whatever it holds.
    pub fn cached(&self, cx: &Context) -> Option<PathBuf> {
        cache_place(cx, EXTERNAL_FILES, &self.cache_name()).filter(|place| place.is_file())
    }

    /// Whether a file has the expected hash. With none expected, it has not.
    pub fn is_at(&self, path: &Path) -> Result<bool> {
        self.expected.as_ref().map_or(Ok(false), |expected| expected.is_of(path))
    }

    pub fn verify(&self, path: &Path) -> Result<()> {
        self.expected.as_ref().map_or(Ok(()), |expected| expected.verify(path, &self.url.to_string()))
    }

    /// Gives the path of a copy in the cache, which is fresh unless the old one has the expected hash.
    pub fn cache(&self, cx: &Context) -> Result<PathBuf> {
        let place = make_cache_place(cx, EXTERNAL_FILES, &self.cache_name())?;
        if place.is_file() && self.is_at(&place)? {
            return Ok(place);
        }
        let (tag_file, mut request) =
            (place.with_added_extension("etag"), Request::new("GET", self.url.clone()));
        let may_stay = self.use_etag && self.expected.is_none() && place.is_file();
        let old_tag = fs_err::read_to_string(&tag_file).ok().filter(|_| may_stay);
        request.headers.extend(old_tag.iter().map(|tag| ("If-None-Match".into(), tag.trim().into())));
        let client = self.client(cx)?;
        let response = client.send(request).map_err(|error| self.failure(error))?;
        if response.status() == 304 && old_tag.is_some() {
            return Ok(place);
        }
        let new_tag = header(&response, "etag").filter(|_| self.use_etag);
        let mut staged = Builder::new().prefix(".brine-").tempfile_in(place.parent().unwrap_or(&place))?;
        self.receive(cx, &client, response, staged.as_file_mut())?;
        self.verify(staged.path())?;
        staged.as_file().sync_all()?;
        // No tag may outlive its content.
        tree::remove(&tag_file)?;
        staged.persist(&place).map_err(|failure| failure.error)?;
        if let Some(tag) = new_tag {
            fs_err::write(tag_file, tag)?;
        }
        Ok(place)
    }

    /// Past the cache, and unverified.
    pub fn stream(&self, cx: &Context, output: &mut impl Write, max_bytes: u64) -> Result<()> {
        let mut client = self.client(cx)?;
        client.max_body_bytes = client.max_body_bytes.min(max_bytes);
        let response =
            client.send(Request::new("GET", self.url.clone())).map_err(|error| self.failure(error))?;
        self.receive(cx, &client, response, output)
    }

    /// Whether the server offers the file. No body is read.
    pub fn exists(&self, cx: &Context) -> Result<bool> {
        let client = self.client(cx)?;
        let status =
            |method| Some(client.send(Request::new(method, self.url.clone())).ok()?.status().as_u16());
        // A signed URL is often good for one method only.
        let status = status("HEAD")
            .and_then(|it| if [403, 405, 501].contains(&it) { status("GET") } else { Some(it) });
        Ok(matches!(status, Some(200..300)))
    }

    /// Removes the copy in the cache.
    pub fn forget(place: &Path) -> Result<()> {
        tree::remove(&place.with_added_extension("etag"))?;
        tree::remove(place).map(drop)
    }

    fn client(&self, cx: &Context) -> Result<Client> {
        let mut client = Client::new(&cx.settings.options)?;
        (client.tls.verifies, client.max_silence) = (self.verify_ssl, Some(MAX_SILENCE));
        Ok(client)
    }

    fn receive(
        &self,
        cx: &Context,
        client: &Client,
        response: Response,
        output: &mut impl Write,
    ) -> Result<()> {
        match response.status() {
            status if status.is_success() => client.receive(cx, response, output),
            status => Err(Error::Execution(describe_status(status))),
        }
        .map_err(|error| self.failure(error))
    }

    fn failure(&self, error: Error) -> Error {
        let (url, problem) = (&self.url, error.into_text());
        Error::Execution(format!("Failed to cache {url}: Error: {problem} reading {}", url.path()))
    }

    /// As in Salt, unless the URL makes no plain path.
    fn cache_name(&self) -> SaltUrl {
        let mut name = self.url.target[1..].replacen('?', "-", 1);
        if name.len() > MAX_CACHE_PATH_BYTES || !is_relative_path(&name) {
            name = hex::encode(Sha256::digest(&self.url.target));
        }
        SaltUrl {
            saltenv: self.saltenv.clone(),
            path: format!("{}/{name}", self.url.authority.replace(':', "")),
        }
    }
}
