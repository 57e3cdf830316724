//! `cp`: copies files from the master, to a given place or under `files` in the cache folder.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use brine_files::{content_of, is_relative_path};
use brine_proto::files::Names;
use brine_render::Source;
use brine_value::Value;

use super::{Origin, describe, environment, salt_url, write};
use crate::content::checksums::Listed;
use crate::content::http::{Download, Url, redact};
use crate::error::{Error, Result};
use crate::file::filter::Patterns;
use crate::file::write::Content;
use crate::function::{Context, Keywords, SaltUrl, functions};

const FILES: &str = "files";
/// Downloads and rendered templates.
pub const EXTERNAL_FILES: &str = "extrn_files";
const PRIVATE: u32 = 0o600;

functions!(
    /// Copies a salt:// file to `dest`, and gives its path: '' if there is no such file, False if no such folder.
    ///
    /// template: jinja renders the two paths first.
    ///
    /// CLI Example: `salt '*' cp.get_file salt://motd /etc/motd`
    #[function("cp.get_file", Changes)]
    fn get_file(
        cx: &mut Context,
        path: String,
        dest: String,
        saltenv: Option<String>,
        #[default_to(false)] makedirs: bool,
        template: Option<String>,
        _gzip: Option<Value>,
        _ignored: Keywords,
    ) -> Result<Value> {
        let (url, dest) = render_paths(cx, &path, &dest, saltenv, template)?;
        if describe(cx, &url)?.is_none() {
            return Ok("".into());
        }
        copy(cx, &url, &dest, makedirs).map(path_or_false)
    }

    /// Copies a salt:// folder into `dest`, and lists what it wrote.
    ///
    /// CLI Example: `salt '*' cp.get_dir salt://site/html /var/www`
    #[function("cp.get_dir", Changes)]
    fn get_dir(
        cx: &mut Context,
        path: String,
        dest: String,
        saltenv: Option<String>,
        template: Option<String>,
        _gzip: Option<Value>,
        _ignored: Keywords,
    ) -> Result<Vec<String>> {
        let (url, dest) = render_paths(cx, &path, &dest, saltenv, template)?;
        let (names, prefix) = (cx.names(&url.saltenv)?, format!("{}/", url.path));
        let skipped = url.path.rfind('/').map_or(0, |slash| slash + 1);
        let place = |path: &str| format!("{dest}/{}", &path[skipped..]);
        let is_inside = |path: &&String| path.starts_with(&prefix) && is_relative_path(path);
        let mut written = Vec::new();
        for path in names.files.iter().filter(is_inside) {
            written.extend(copy(cx, &beside(&url, path), &place(path), true)?);
        }
        for path in empty_folders(&names).filter(is_inside) {
            fs_err::create_dir_all(place(path))?;
            written.push(place(path));
        }
        written.sort();
        Ok(written)
    }

    /// Like `cp.get_file`, for salt://, http(s):// and file://. With no `dest` it caches the file, and with None gives its text.
    ///
    /// CLI Example: `salt '*' cp.get_url salt://motd /etc/motd`
    #[function("cp.get_url", Changes)]
    fn get_url(
        cx: &mut Context,
        path: String,
        #[default_to("")] dest: Option<String>,
        saltenv: Option<String>,
        #[default_to(false)] makedirs: bool,
        source_hash: Option<String>,
    ) -> Result<Value> {
        let Some(dest) = dest else { return get_file_str(cx, path, saltenv) };
        if Url::is_web(&path) {
            return save(cx, &download(cx, &path, saltenv, source_hash)?, &dest, makedirs).map(Value::from);
        }
        match Origin::parse(&path, &environment(cx, saltenv))? {
            Origin::Master(url) => copy(cx, &url, &dest, makedirs).map(path_or_false),
            Origin::Local(path) => Ok(path.into()),
        }
    }

    /// Gives the text of a salt://, http(s):// or local file, or False.
    ///
    /// CLI Example: `salt '*' cp.get_file_str salt://motd`
    #[function("cp.get_file_str", Reads)]
    fn get_file_str(cx: &mut Context, path: String, saltenv: Option<String>) -> Result<Value> {
        let Some(bytes) = read(cx, &path, &environment(cx, saltenv))? else { return Ok(false.into()) };
        let path = redact(&path);
        let text =
            String::from_utf8(bytes).map_err(|_| Error::Execution(format!("{path} is not UTF-8 text")))?;
        Ok(text.into())
    }

    /// Renders a file into `dest`, and gives its path, or ''. Further keywords become variables.
    ///
    /// CLI Example: `salt '*' cp.get_template salt://motd.j2 /etc/motd greeting=Hello`
    #[function("cp.get_template", Changes)]
    fn get_template(
        cx: &mut Context,
        path: String,
        dest: String,
        #[default_to("jinja")] template: String,
        saltenv: Option<String>,
        #[default_to(false)] makedirs: bool,
        variables: Keywords,
    ) -> Result<String> {
        if !matches!(&*template, "jinja" | "py") {
            return Err(Error::Invocation(format!(
                "the template engine {template} is not supported; use jinja or py"
            )));
        }
        let saltenv = environment(cx, saltenv);
        let is_web = Url::is_web(&path);
        let path = if is_web { shown(&Download::new(&path, &saltenv)?.cache(cx)?) } else { path };
        let origin = Origin::parse(&path, &saltenv)?;
        let Some(bytes) = origin.read(cx)? else { return Ok(String::new()) };
        cx.sound_pillar()?;
        let text = cx.render_with(
            &template,
            Source { saltenv: &saltenv, path: origin.path(), sls: None, bytes: &bytes, context: variables.0 },
        )?;
        let dest = match dest.as_str() {
            "" => make_cache_place(
                cx,
                EXTERNAL_FILES,
                &SaltUrl { saltenv, path: origin.path().trim_start_matches('/').into() },
            )?,
            _ if has_folder(Path::new(&dest), makedirs)? => dest.into(),
            _ => return Ok(String::new()),
        };
        write(&dest, &Content::Bytes(text.into_bytes()), (!dest.exists()).then_some(PRIVATE))?;
        Ok(shown(&dest))
    }

    /// Caches a salt:// or http(s):// file, and gives its path, or False.
    ///
    /// source_hash: the hash that a download must have. A cached copy that has it is not fetched again.
    ///
    /// CLI Example: `salt '*' cp.cache_file salt://app.tar.gz`
    #[function("cp.cache_file", Reads)]
    fn cache_file(
        cx: &mut Context,
        path: String,
        saltenv: Option<String>,
        source_hash: Option<String>,
        #[default_to(true)] verify_ssl: bool,
        #[default_to(false)] use_etag: bool,
    ) -> Result<Value> {
        if Url::is_web(&path) {
            let download = Download { verify_ssl, use_etag, ..download(cx, &path, saltenv, source_hash)? };
            return Ok(shown(&download.cache(cx)?).into());
        }
        get_url(cx, path, Some(String::new()), saltenv, true, source_hash)
    }

    /// Like `cp.cache_file`, for a list of files, or their names with commas between.
    ///
    /// CLI Example: `salt '*' cp.cache_files salt://a,salt://b`
    #[function("cp.cache_files", Reads)]
    fn cache_files(cx: &mut Context, paths: Value, saltenv: Option<String>) -> Result<Value> {
        let paths: Vec<_> = match paths {
            Value::List(items) => items.iter().map(Value::to_string).collect(),
            text => text.to_string().split(',').map(str::to_owned).collect(),
        };
        paths.into_iter().map(|path| cache_file(cx, path, saltenv.clone(), None, true, false)).collect()
    }

    /// Caches a salt:// folder. The patterns are globs, or regular expressions after `E@`.
    ///
    /// CLI Example: `salt '*' cp.cache_dir salt://site exclude_pat='*.bak'`
    #[function("cp.cache_dir", Reads)]
    fn cache_dir(
        cx: &mut Context,
        path: String,
        saltenv: Option<String>,
        #[default_to(false)] include_empty: bool,
        include_pat: Option<Vec<String>>,
        exclude_pat: Option<Vec<String>>,
    ) -> Result<Vec<String>> {
        let url = salt_url(&path, &environment(cx, saltenv))?;
        let (names, prefix) = (cx.names(&url.saltenv)?, format!("{}/", url.path));
        let (included, excluded) = (Patterns::new(include_pat)?, Patterns::new(exclude_pat)?);
        let mut cached = Vec::new();
        for path in names.files.iter().filter(|path| path.starts_with(&prefix)) {
            if (included.is_empty() || included.matches(path)?) && !excluded.matches(path)? {
                cached.extend(copy(cx, &beside(&url, path), "", true)?);
            }
        }
        for path in empty_folders(&names).filter(|path| include_empty && path.starts_with(&prefix)) {
            let folder = make_cache_place(cx, FILES, &beside(&url, path))?;
            fs_err::create_dir_all(&folder)?;
            cached.push(shown(&folder));
        }
        Ok(cached)
    }

    /// Caches a whole environment.
    ///
    /// CLI Example: `salt '*' cp.cache_master`
    #[function("cp.cache_master", Reads)]
    fn cache_master(cx: &mut Context, saltenv: Option<String>) -> Result<Value> {
        let saltenv = environment(cx, saltenv);
        let cache =
            |path: &String| copy(cx, &SaltUrl { saltenv: saltenv.clone(), path: path.clone() }, "", true);
        cx.names(&saltenv)?.files.iter().map(|path| cache(path).map(path_or_false)).collect()
    }

    /// Gives the path at which a `cp` function has cached a file, or ''.
    ///
    /// CLI Example: `salt '*' cp.is_cached salt://app.tar.gz`
    #[function("cp.is_cached", Reads)]
    fn is_cached(cx: &mut Context, path: String, saltenv: Option<String>) -> Result<String> {
        let saltenv = environment(cx, saltenv);
        if Url::is_web(&path) {
            return Ok(Download::new(&path, &saltenv)?
                .cached(cx)
                .map(|place| shown(&place))
                .unwrap_or_default());
        }
        let url = SaltUrl::parse(&path, &saltenv)
            .unwrap_or_else(|| SaltUrl { saltenv, path: path.trim_start_matches('/').into() });
        let mut places = [FILES, EXTERNAL_FILES].into_iter().filter_map(|area| cache_place(cx, area, &url));
        Ok(places.find(|place| place.exists()).map(|place| shown(&place)).unwrap_or_default())
    }
);

fn download(
    cx: &Context,
    url: &str,
    saltenv: Option<String>,
    source_hash: Option<String>,
) -> Result<Download> {
    let saltenv = environment(cx, saltenv);
    let listed = Listed { source_hash_name: "", file_name: "", source: url };
    let expected =
        source_hash.filter(|hash| !hash.is_empty()).map(|hash| listed.resolve(cx, &hash, &saltenv, true));
    Ok(Download { expected: expected.transpose()?, ..Download::new(url, &saltenv)? })
}

/// An empty `dest` is the cache. Gives the path, or nothing if its folder does not exist.
fn save(cx: &Context, download: &Download, dest: &str, makedirs: bool) -> Result<String> {
    let dest = match Path::new(dest) {
        _ if dest.is_empty() => return download.cache(cx).map(|place| shown(&place)),
        folder if dest.ends_with('/') || folder.is_dir() => {
            let name = download.url.target.rsplit('/').next().filter(|name| is_relative_path(name));
            folder.join(name.unwrap_or("index.html"))
        }
        file => file.to_owned(),
    };
    if !has_folder(&dest, makedirs)? {
        return Ok(String::new());
    }
    if !(dest.is_file() && download.is_at(&dest)?) {
        // Not beside `dest`, where another user might put something else in its place.
        fs_err::create_dir_all(&cx.settings.cache_dir)?;
        let mut staged = tempfile::NamedTempFile::new_in(&cx.settings.cache_dir)?;
        download.stream(cx, staged.as_file_mut(), u64::MAX)?;
        download.verify(staged.path())?;
        write(&dest, &Content::File(staged.path().into()), None)?;
    }
    Ok(shown(&dest))
}

fn read(cx: &Context, url: &str, saltenv: &str) -> Result<Option<Vec<u8>>> {
    if !Url::is_web(url) {
        return Origin::parse(url, saltenv)?.read(cx);
    }
    let mut bytes = Vec::new();
    Download::new(url, saltenv)?.stream(cx, &mut bytes, cx.settings.max_output_bytes as u64)?;
    Ok(Some(bytes))
}

fn render_paths(
    cx: &mut Context,
    path: &str,
    dest: &str,
    saltenv: Option<String>,
    engine: Option<String>,
) -> Result<(SaltUrl, String)> {
    let saltenv = environment(cx, saltenv);
    let url = salt_url(&cx.render_argument(path, engine.as_deref(), &saltenv)?, &saltenv)?;
    Ok((url, cx.render_argument(dest, engine.as_deref(), &saltenv)?))
}

/// Copies a file unless `dest` is the same already. An empty `dest` is the cache.
/// `None`: the file, or the folder for it, does not exist.
fn copy(cx: &Context, url: &SaltUrl, dest: &str, makedirs: bool) -> Result<Option<String>> {
    let Some(info) = describe(cx, url)? else { return Ok(None) };
    let (dest, mode) = match Path::new(dest) {
        _ if dest.is_empty() => (make_cache_place(cx, FILES, url)?, Some(PRIVATE)),
        folder if dest.ends_with('/') || folder.is_dir() => {
            (folder.join(url.path.rsplit('/').next().unwrap_or_default()), None)
        }
        file => (file.to_owned(), None),
    };
    let may_be_same = dest.metadata().is_ok_and(|old| old.is_file() && old.len() == info.size);
    if !may_be_same || content_of(fs_err::File::open(&dest)?)?.0 != info.content {
        if !has_folder(&dest, makedirs)? {
            return Ok(None);
        }
        let Some(source) = cx.fetch(url)? else { return Ok(None) };
        write(&dest, &Content::File(source), mode)?;
    }
    Ok(Some(shown(&dest)))
}

fn has_folder(file: &Path, makedirs: bool) -> Result<bool> {
    let Some(folder) = file.parent() else { return Ok(false) };
    if makedirs {
        fs_err::create_dir_all(folder)?;
    }
    Ok(folder.is_dir())
}

/// `None` if the URL would lead out of the cache.
pub fn cache_place(cx: &Context, area: &str, url: &SaltUrl) -> Option<PathBuf> {
    let relative = format!("{area}/{}/{}", url.saltenv, url.path);
    is_relative_path(&relative).then(|| cx.settings.cache_dir.join(relative))
}

/// Makes the folders, and clears what an older tree has left in the way.
pub fn make_cache_place(cx: &Context, area: &str, url: &SaltUrl) -> Result<PathBuf> {
    let place =
        cache_place(cx, area, url).ok_or_else(|| Error::Execution(format!("Invalid path: {}", url.path)))?;
    let mut folders = place.ancestors().skip(1).take_while(|folder| *folder != cx.settings.cache_dir);
    if let Some(file) = folders.find(|folder| folder.is_file()) {
        fs_err::remove_file(file)?;
    }
    if place.is_dir() {
        fs_err::remove_dir_all(&place)?;
    }
    let folder = place.parent().unwrap_or(&place);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map_err(|error| Error::Execution(format!("Unable to make {}: {error}", folder.display())))?;
    Ok(place)
}

fn empty_folders(names: &Names) -> impl Iterator<Item = &String> {
    names.folders.iter().filter(|folder| {
        let prefix = format!("{folder}/");
        let mut next_names =
            [&names.files, &names.folders].into_iter().filter_map(|all| all.range(prefix.clone()..).next());
        !next_names.any(|path| path.starts_with(&prefix))
    })
}

fn beside(url: &SaltUrl, path: &str) -> SaltUrl {
    SaltUrl { saltenv: url.saltenv.clone(), path: path.to_owned() }
}

fn path_or_false(path: Option<String>) -> Value {
    path.map_or(false.into(), Value::from)
}

fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
