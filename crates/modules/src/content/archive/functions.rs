//! The `archive` functions.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::listing::Listing;
use super::pack::{as_user, write_zip};
use super::read::{Archive, Format};
use super::unpack::Unpacking;
use crate::content::folder::Folder;
use crate::content::http::{Download, redact};
use crate::error::{Error, Result};
use crate::file::access::Access;
use crate::file::outcome::refuse;
use crate::function::{Context, FromValue, functions};
use crate::process::{Account, Output, Tool};

const DEFAULT_TRIM: usize = 100;

/// `trim_output`: how many names to list, if not all.
pub struct Trim(pub Option<usize>);

/// A list, or one text with commas between the items.
#[derive(Default)]
pub struct Items(pub Vec<String>);

functions!(
    /// Lists the members of a tar or zip archive, which may be local, on the master or on the web.
    ///
    /// options: a command that prints the plain tar, for a compression other than gzip, bzip2, xz, lzma and zstd.
    /// clean: removes the cached copy afterwards.
    /// verbose: gives `dirs`, `files` and `links`, and those at the top level.
    ///
    /// CLI Example: `salt '*' archive.list salt://app.tar.gz`
    #[function("archive.list", Changes)]
    fn list(
        cx: &mut Context,
        name: String,
        archive_format: Option<String>,
        options: Option<String>,
        strip_components: Option<u64>,
        #[default_to(false)] clean: bool,
        #[default_to(false)] verbose: bool,
        #[default_to("base")] saltenv: String,
        source_hash: Option<String>,
        #[default_to(false)] use_etag: bool,
    ) -> Result<Value> {
        let Some(format) = archive_format.as_deref().or_else(|| Format::guess(&name)) else {
            refuse!("Unable to guess archive format, please pass an 'archive_format' argument.")
        };
        let Some(format) = Format::named(format) else { refuse!("Unsupported archive format '{format}'") };
        let archive =
            Archive { path: cache(cx, &name, saltenv, source_hash, use_etag)?, format, password: None };
        let strip = strip_components.unwrap_or(0).try_into().unwrap_or(usize::MAX);
        let names = Listing::with_fallback(cx, &archive, strip, options.as_deref())?.names();
        forget_copy(&name, &archive, clean)?;
        if verbose {
            return Ok(names.report().into());
        }
        let mut all: Vec<_> = [names.dirs, names.files, names.links].into_iter().flatten().collect();
        all.sort();
        Ok(all.into())
    }

    /// Says whether a zip archive needs a password.
    ///
    /// CLI Example: `salt '*' archive.is_encrypted /srv/app.zip`
    #[function("archive.is_encrypted", Reads)]
    fn is_encrypted(
        cx: &mut Context,
        name: String,
        #[default_to(false)] clean: bool,
        #[default_to("base")] saltenv: String,
        source_hash: Option<String>,
        #[default_to(false)] use_etag: bool,
    ) -> Result<bool> {
        let path = cache(cx, &name, saltenv, source_hash, use_etag)?;
        let archive = Archive { path, format: Format::Zip, password: None };
        let is_encrypted = Listing::of(cx, &archive, 0)?.is_encrypted();
        forget_copy(&name, &archive, clean).map(|()| is_encrypted)
    }

    /// Runs `tar`, and gives the lines that it prints. The sources may be globs.
    ///
    /// CLI Example: `salt '*' archive.tar czvf /tmp/etc.tar.gz /etc/hosts,/etc/fstab`
    #[function("archive.tar", Changes)]
    fn tar(
        cx: &mut Context,
        options: String,
        tarfile: String,
        sources: Option<Items>,
        dest: Option<String>,
        cwd: Option<String>,
        template: Option<String>,
        runas: Option<String>,
    ) -> Result<Vec<String>> {
        if options.is_empty() {
            return Err(Error::Invocation("Tar options can not be empty".into()));
        }
        let mut tool =
            Tool::find("tar")?.args(options.split_whitespace()).args([render(cx, &tarfile, &template)?]);
        if let Some(dest) = &dest {
            tool = tool.args(["-C", &render(cx, dest, &template)?]);
        }
        let sources =
            sources.unwrap_or_default().expand(cx, &template, dest.as_deref().or(cwd.as_deref()))?;
        run(cx, tool.operands(sources), cwd, runas)
    }

    /// Compresses a file with `gzip`, in place.
    ///
    /// CLI Example: `salt '*' archive.gzip /var/log/app.log options=-9`
    #[function("archive.gzip", Changes)]
    fn gzip(
        cx: &mut Context,
        sourcefile: String,
        template: Option<String>,
        runas: Option<String>,
        options: Option<String>,
    ) -> Result<Vec<String>> {
        let tool = Tool::find("gzip")?.args(split(options)?).operands([render(cx, &sourcefile, &template)?]);
        run(cx, tool, None, runas)
    }

    /// Decompresses a file with `gunzip`, in place.
    ///
    /// CLI Example: `salt '*' archive.gunzip /var/log/app.log.gz`
    #[function("archive.gunzip", Changes)]
    fn gunzip(
        cx: &mut Context,
        gzipfile: String,
        template: Option<String>,
        runas: Option<String>,
        options: Option<String>,
    ) -> Result<Vec<String>> {
        let tool = Tool::find("gunzip")?.args(split(options)?).operands([render(cx, &gzipfile, &template)?]);
        run(cx, tool, None, runas)
    }

    /// Makes a zip archive with the `zip` program, and gives the lines that it prints.
    ///
    /// CLI Example: `salt '*' archive.cmd_zip /tmp/site.zip html cwd=/var/www`
    #[function("archive.cmd_zip", Changes)]
    fn cmd_zip(
        cx: &mut Context,
        zip_file: String,
        sources: Items,
        template: Option<String>,
        cwd: Option<String>,
        runas: Option<String>,
    ) -> Result<Vec<String>> {
        let tool = Tool::find("zip")?.args(["-r", &as_operand(&render(cx, &zip_file, &template)?)]);
        let sources = sources.expand(cx, &template, cwd.as_deref())?;
        run(cx, tool.operands(sources), cwd, runas)
    }

    /// Makes a zip archive, and lists its members. Their names are relative to `cwd`, or else to the root.
    ///
    /// CLI Example: `salt '*' archive.zip /tmp/site.zip html cwd=/var/www`
    #[function("archive.zip", Changes)]
    fn zip(
        cx: &mut Context,
        zip_file: String,
        sources: Items,
        template: Option<String>,
        cwd: Option<String>,
        runas: Option<String>,
        #[default_to(false)] _zip64: bool,
    ) -> Result<Vec<String>> {
        let (file, sources) =
            (render(cx, &zip_file, &template)?, sources.expand(cx, &template, cwd.as_deref())?);
        match &cwd {
            Some(cwd) if !cwd.starts_with('/') => Err(Error::Invocation("cwd must be absolute".into())),
            None if sources.iter().any(|source| !source.starts_with('/')) => {
                Err(Error::Invocation("Relative paths require the 'cwd' parameter".into()))
            }
            _ => as_user(runas.as_deref(), || {
                write_zip(&file, Path::new(cwd.as_deref().unwrap_or("/")), &sources)
            }),
        }
    }

    /// Unpacks a zip archive with the `unzip` program, and gives the lines that it prints.
    ///
    /// CLI Example: `salt '*' archive.cmd_unzip /tmp/site.zip /var/www options=-o`
    #[function("archive.cmd_unzip", Changes)]
    fn cmd_unzip(
        cx: &mut Context,
        zip_file: String,
        dest: String,
        excludes: Option<Items>,
        options: Option<String>,
        template: Option<String>,
        runas: Option<String>,
        #[default_to(false)] trim_output: Trim,
        password: Option<String>,
    ) -> Result<Vec<String>> {
        let (file, dest) = (render(cx, &zip_file, &template)?, render(cx, &dest, &template)?);
        let mut tool = unzip_with_program(split(options)?, &file, &dest, password.as_deref())?;
        if let Some(Items(excludes)) = excludes {
            // It has no `--`, but takes patterns.
            tool = tool.args(["-x"]).args(
                excludes
                    .iter()
                    .map(|name| name.strip_prefix('-').map_or(name.clone(), |rest| format!("\\-{rest}"))),
            );
        }
        let output = run_in(cx, tool, None, runas)?;
        Ok(trim_output.apply(output.checked()?.lines().map(str::to_owned).collect()))
    }

    /// Unpacks a zip archive, and lists what it wrote. It refuses a member that would land outside `dest`.
    ///
    /// CLI Example: `salt '*' archive.unzip /tmp/site.zip /var/www`
    #[function("archive.unzip", Changes)]
    fn unzip(
        cx: &mut Context,
        zip_file: String,
        dest: String,
        excludes: Option<Items>,
        _options: Option<Value>,
        template: Option<String>,
        runas: Option<String>,
        #[default_to(false)] trim_output: Trim,
        password: Option<String>,
        #[default_to(true)] extract_perms: bool,
    ) -> Result<Vec<String>> {
        let archive =
            Archive { path: render(cx, &zip_file, &template)?.into(), format: Format::Zip, password };
        let (dest, control) = (std::path::absolute(render(cx, &dest, &template)?)?, cx.control);
        let excludes = excludes.unwrap_or_default().0;
        let unpacking = Unpacking { ignores_modes: !extract_perms, excludes, ..Unpacking::default() };
        let listing = Listing::of(cx, &archive, 0)?;
        listing.places()?;
        if listing.is_encrypted() && archive.password.is_none() {
            refuse!("{zip_file} is encrypted, password required for extraction");
        }
        as_user(runas.as_deref(), || {
            let mut written = Vec::new();
            unpacking.run(
                control,
                &archive,
                &Folder::open(&dest, Some(&Access::default()))?,
                &mut written,
            )?;
            Ok(trim_output.apply(written))
        })
    }
);

/// The password goes in the environment, which other users cannot read.
pub fn unzip_with_program(
    options: impl IntoIterator<Item = String>,
    file: &str,
    dest: &str,
    password: Option<&str>,
) -> Result<Tool> {
    let tool = Tool::find("unzip")?.args(options).args([&as_operand(file), "-d", &as_operand(dest)]);
    // It splits the variable at spaces, and knows quotes but no escapes.
    Ok(match password {
        None => tool,
        Some(password) if !password.contains(char::is_whitespace) => {
            tool.env("UNZIP", &format!("-P{password}"))
        }
        Some(password) if !password.contains(['"', '\\']) => tool.env("UNZIP", &format!("\"-P{password}\"")),
        Some(_) => refuse!("unzip cannot be given a password with both a space and a quote or backslash"),
    })
}

fn as_operand(path: &str) -> String {
    if path.starts_with('-') { format!("./{path}") } else { path.into() }
}

fn split(options: Option<String>) -> Result<Vec<String>> {
    shlex::split(&options.unwrap_or_default())
        .ok_or_else(|| Error::Invocation("options has an unclosed quote".into()))
}

fn render(cx: &mut Context, text: &str, template: &Option<String>) -> Result<String> {
    cx.render_argument(text, template.as_deref(), &cx.saltenv())
}

fn run_in(cx: &Context, tool: Tool, cwd: Option<String>, runas: Option<String>) -> Result<Output> {
    let home = Account::look_up(runas.as_deref(), None)?.home();
    tool.run_as(runas.as_deref())?.cwd(cwd.map_or(home, PathBuf::from)).run(cx)
}

/// As in Salt, a failure gives the program's words too, and shows in the job's code.
fn run(cx: &mut Context, tool: Tool, cwd: Option<String>, runas: Option<String>) -> Result<Vec<String>> {
    let output = run_in(cx, tool, cwd, runas)?;
    cx.retcode = output.code;
    let tidy = |line: &str| {
        line.strip_prefix("/usr/bin/").filter(|_| line.contains(": ")).unwrap_or(line).to_owned()
    };
    Ok(output.stderr.lines().map(tidy).chain(output.stdout.lines().map(str::to_owned)).collect())
}

fn cache(
    cx: &mut Context,
    url: &str,
    saltenv: String,
    source_hash: Option<String>,
    use_etag: bool,
) -> Result<PathBuf> {
    let arguments = [url.into(), saltenv.into(), source_hash.into(), true.into(), use_etag.into()];
    match cx.call("cp.cache_file", &arguments, &Map::new())? {
        Value::Str(path) if !path.is_empty() => Ok(path.into()),
        _ => refuse!("Failed to cache {}", redact(url)),
    }
}

/// A local archive is no copy, and stays.
fn forget_copy(url: &str, archive: &Archive, clean: bool) -> Result<()> {
    let is_copy = !url.starts_with('/') && !url.starts_with("file://");
    if clean && is_copy { Download::forget(&archive.path) } else { Ok(()) }
}

impl Items {
    /// Renders each, and replaces a glob by what it matches under `folder`.
    fn expand(
        &self,
        cx: &mut Context,
        template: &Option<String>,
        folder: Option<&str>,
    ) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for item in &self.0 {
            let item = render(cx, item, template)?;
            let base = folder.filter(|_| !item.starts_with('/')).unwrap_or_default();
            let pattern = Path::new(&glob::Pattern::escape(base)).join(&item);
            let options =
                glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
            match item.contains(['*', '?', '[']).then(|| glob::glob_with(&pattern.to_string_lossy(), options))
            {
                Some(Ok(found)) => paths.extend(
                    found
                        .flatten()
                        .map(|path| path.strip_prefix(base).unwrap_or(&path).display().to_string()),
                ),
                _ => paths.push(item),
            }
        }
        Ok(paths)
    }
}

impl FromValue for Items {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        match value {
            Value::Str(text) => Ok(Self(text.split(',').map(|item| item.trim().to_owned()).collect())),
            other => Vec::from_value(other).map(Self),
        }
    }
}

impl Trim {
    fn apply(&self, mut names: Vec<String>) -> Vec<String> {
        if let Some(limit) = self.0.filter(|limit| names.len() > *limit) {
            names.truncate(limit);
            names.push(format!("List trimmed after {limit} files."));
        }
        names
    }
}

impl FromValue for Trim {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(Self(match value {
            _ if !value.is_truthy() => None,
            Value::Bool(_) => Some(DEFAULT_TRIM),
            count => u64::from_value(count).map_err(|_| "True, False or an integer")?.try_into().ok(),
        }))
    }
}
