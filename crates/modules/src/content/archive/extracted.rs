//! `archive.extracted`.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};
use sha2::{Digest, Sha256};

use super::extraction::{Cleaning, Extraction};
use super::functions::Trim;
use super::listing::Listing;
use super::method::{Choices, Method};
use super::read::{Archive, Format};
use super::survey::{Ownership, Survey};
use crate::error::{Error, Result};
use crate::file::access::Access;
use crate::file::digest::Checksum;
use crate::file::outcome::{change, refuse, with_extra};
use crate::file::path::normpath;
use crate::file::shared;
use crate::file::source::{Retrieval, Source};
use crate::function::{Context, Plan, Report, Unsupported, argument_group, states};

states!(
    /// Unpacks a tar or zip archive into the folder `name`, unless all its members are there.
    ///
    /// if_missing: a path whose existence means that there is nothing to do.
    /// source_hash_update: unpacks again when `source_hash` changes.
    /// overwrite: unpacks on every run.
    /// clean, clean_parent: first remove the archive's top-level members, or all of `name`.
    /// force: removes what is of the wrong kind, such as a file in a folder's place.
    /// enforce_toplevel: refuses an archive that has more than one folder at its top.
    /// options: for `tar` or `unzip`, such as --strip-components=1.
    #[state("archive.extracted")]
    fn extracted(cx: &mut Context, name: String, wanted: Wanted) -> Result<Plan> {
        let mut warnings = Vec::new();
        if wanted.source_hash_update && wanted.retrieval.source_hash.is_none() {
            warnings.push(
                "The 'source_hash_update' argument is ignored when 'source_hash' is not also specified.",
            );
        }
        let plan = wanted.plan(cx, &name, &mut warnings)?;
        Ok(if warnings.is_empty() { plan } else { with_extra(plan, "warnings", warnings.into()) })
    }
);

argument_group!(
    pub struct Wanted {
        source: Value,
        retrieval: Retrieval,
        keep: Option<bool>,
        #[default_to(false)]
        source_hash_update: bool,
        #[default_to(false)]
        skip_files_list_verify: bool,
        choices: Choices,
        list_options: Option<String>,
        #[default_to(false)]
        force: bool,
        #[default_to(false)]
        overwrite: bool,
        #[default_to(false)]
        clean: bool,
        #[default_to(false)]
        clean_parent: bool,
        user: Option<Value>,
        group: Option<Value>,
        if_missing: Option<String>,
        #[default_to(false)]
        trim_output: Trim,
        #[default_to(true)]
        enforce_toplevel: bool,
        enforce_ownership_on: Option<String>,
        archive_format: Option<String>,
        _excludes: Unsupported,
        _runas: Unsupported,
        _signature: Unsupported,
        _source_hash_sig: Unsupported,
    }
);

/// The hash that a source had when it was last unpacked into a folder.
pub struct Record {
    file: PathBuf,
    old: Option<Vec<u8>>,
    new: Vec<u8>,
}

impl Wanted {
    fn plan(mut self, cx: &Context, name: &str, warnings: &mut Vec<&str>) -> Result<Plan> {
        let folder = PathBuf::from(normpath(name));
        let name = format!("{}/", name.trim_end_matches('/'));
        self.validate(&folder)?;
        let owned = self.owned_place(&folder, &name)?;
        if let Some(path) = self.if_missing.as_ref().filter(|path| Path::new(path).exists()) {
            return Ok(Plan::unchanged(format!("Path {path} exists")));
        }
        let access = Access::new(self.user.clone(), self.group.clone(), None);
        // In a dry run, an earlier state may be about to add it.
        if let Some((kind, account)) = access.unknown_accounts().next().filter(|_| !cx.is_test) {
            refuse!("{kind} {account} does not exist");
        }
        self.retrieval.keep_source &= self.keep.unwrap_or(true);
        let (source, expected) = self.locate(cx)?;
        if !self.retrieval.keep_source && source.is_on_master() {
            warnings
                .push("keep_source has no effect on the master's files, which max_file_cache_bytes bounds");
        }
        let (url, format) = (source.url.trim_start_matches("file://").to_owned(), self.format(&source.url)?);
        let method = Method::new(format, &self.choices)?;
        let record = expected.as_ref().map(|expected| Record::read(cx, &name, &url, expected)).transpose()?;
        if self.skip_files_list_verify && folder.is_dir() && record.as_ref().is_some_and(Record::is_current) {
            return Ok(Plan::unchanged(format!(
                "Archive {url} existing source sum is the same as the expected one and skip_files_list_verify \
                 argument was set to True. Extraction is not needed"
            )));
        }
        let Some(path) = fetch(cx, &source, expected.as_ref())? else {
            let comment = format!(
                "Archive {url} would be cached (if necessary) and checked to discover if extraction is needed"
            );
            return Ok(Plan::Settled(Report::pending(comment, Map::new())));
        };
        let archive =
            Archive { path, format, password: self.choices.password.clone().filter(|it| !it.is_empty()) };
        let survey = Survey::new(&self.list(cx, &archive, &method, &url, &name)?, &folder)?;
        let cleaning = self.cleaning(&survey, &name)?;
        let places = owned.map_or_else(|| survey.tops.iter().cloned().collect(), |place| vec![place]);
        let ownership = Ownership { access, places, is_required: self.enforce_ownership_on.is_some() };
        let is_outdated = record.as_ref().is_some_and(|record| record.old.is_some() && !record.is_current());
        let reason = match () {
            () if survey.is_incomplete => ", due to absence of one or more files/dirs",
            () if self.overwrite || !survey.misfits.is_empty() => "",
            () if self.source_hash_update && is_outdated => ", due to source_hash update",
            () => return plan_ownership(folder, ownership, record.filter(|record| record.old.is_none())),
        };
        let limit = self.trim_output.0;
        Ok(Extraction {
            _source: source,
            url,
            archive,
            method,
            name,
            folder,
            cleaning,
            ownership,
            record,
            reason,
            limit,
        }
        .plan())
    }

    fn validate(&self, folder: &Path) -> Result<()> {
        let is_relative = |path: &Option<String>| path.as_ref().is_some_and(|path| !path.starts_with('/'));
        if self.skip_files_list_verify && self.retrieval.skip_verify {
            refuse!(r#"Only one of "skip_files_list_verify" and "skip_verify" can be set to True"#);
        } else if !folder.is_absolute() {
            refuse!("{} is not an absolute path", folder.display());
        } else if folder.is_file() {
            refuse!("{} exists and is not a directory", folder.display());
        } else if is_relative(&self.if_missing) {
            refuse!("Value for 'if_missing' is not an absolute path");
        } else if is_relative(&self.enforce_ownership_on) {
            refuse!("Value for 'enforce_ownership_on' is not an absolute path");
        } else if self.clean && self.clean_parent {
            refuse!("Only one of 'clean' and 'clean_parent' can be set to True");
        } else if self.clean_parent && folder.parent().is_none() {
            refuse!("'clean_parent' would remove the root directory");
        }
        Ok(())
    }

    fn owned_place(&self, folder: &Path, name: &str) -> Result<Option<PathBuf>> {
        let Some(path) = self.enforce_ownership_on.as_deref().map(normpath) else { return Ok(None) };
        match Path::new(&path).strip_prefix(folder) {
            Ok(place) => Ok(Some(if place.as_os_str().is_empty() { ".".into() } else { place.into() })),
            Err(_) => refuse!("Value for 'enforce_ownership_on' must be within {name}"),
        }
    }

    fn locate(&self, cx: &Context) -> Result<(Source, Option<Checksum>)> {
        let (mut source, listed_hash) = match (&self.source, self.source.to_string()) {
            (Value::List(candidates), _) => self.retrieval.first_of(cx, candidates, &cx.saltenv())?,
            (_, url) => match Source::find(cx, &url)? {
                Some(source) => (source, None),
                None if url.starts_with("salt://") => refuse!("{}", Source::describe_missing(cx, &url)),
                None => refuse!("Source file '{}' does not exist", url.trim_start_matches("file://")),
            },
        };
        let expected = self.retrieval.checksum(cx, &source, listed_hash, "")?;
        self.retrieval.govern_download(&mut source, expected.as_ref(), false)?;
        Ok((source, expected))
    }

    fn format(&self, url: &str) -> Result<Format> {
        let Some(name) = self.archive_format.as_deref().or_else(|| Format::guess(url)) else {
            refuse!(
                "Could not guess archive_format from the value of the 'source' argument. Please set this \
                 archive_format to one of the following: tar, zip"
            )
        };
        Format::named(name).ok_or_else(|| {
            Error::Execution(format!("Invalid archive_format '{name}'. Brine supports tar and zip."))
        })
    }

    fn list(
        &self,
        cx: &Context,
        archive: &Archive,
        method: &Method,
        url: &str,
        name: &str,
    ) -> Result<Listing> {
        let listing =
            Listing::with_fallback(cx, archive, method.unpacking.strip, self.list_options.as_deref())?;
        if listing.is_encrypted() && archive.password.is_none() {
            refuse!(
                "Archive {url} is password-protected, but no password was specified. Please set the 'password' \
                 argument."
            );
        } else if listing.places()?.is_empty() {
            refuse!("No files were extracted from {url}");
        } else if self.enforce_toplevel && !listing.names().has_single_top() {
            refuse!(
                "Archive does not have a single top-level directory. To allow this archive to be extracted, set \
                 'enforce_toplevel' to False. To avoid a '{}-bomb' it may also be advisable to set a top-level \
                 directory by adding it to the 'name' value (for example, setting 'name' to {name}some_dir instead \
                 of {name}).",
                if archive.format == Format::Tar { "tar" } else { "zip" }
            );
        }
        Ok(listing)
    }

    fn cleaning(&self, survey: &Survey, name: &str) -> Result<Cleaning> {
        Ok(match &survey.misfits[..] {
            _ if self.clean_parent => Cleaning::Destination,
            _ if self.clean => Cleaning::Tops(survey.tops.clone()),
            _ if survey.thoroughfare.is_some() => refuse!(
                "{name}{} is a link, and the archive has members under it. Nothing is extracted through a link, and \
                 'force' does not remove this one, since the archive has no folder to put in its place. Extract to \
                 where it leads, or remove it first.",
                survey.thoroughfare.clone().unwrap_or_default().display()
            ),
            misfits if self.force || misfits.is_empty() => Cleaning::Misfits(misfits.into()),
            misfits => refuse!(
                "The below paths (relative to {name}) exist, but are the incorrect type (file instead of directory, \
                 symlink instead of file, etc.). To proceed with extraction, set 'force' to True. Note that this \
                 will remove these paths before extracting.\n\n- {}",
                misfits.join("\n- ")
            ),
        })
    }
}

/// `None` in a dry run that would have to download it.
fn fetch(cx: &Context, source: &Source, expected: Option<&Checksum>) -> Result<Option<PathBuf>> {
    if let Some(download) = source.download() {
        let is_usable =
            |path: &PathBuf| expected.is_none_or(|expected| expected.is_of(path).unwrap_or(false));
        return if cx.is_test {
            Ok(download.cached(cx).filter(is_usable))
        } else {
            source.fetch(cx).map(Some)
        };
    }
    let path = std::path::absolute(source.fetch(cx)?)?;
    match expected {
        Some(expected) if !expected.is_of(&path)? => {
            refuse!("{} does not match the desired source_hash {}", source.url, expected.digits)
        }
        _ => Ok(Some(path)),
    }
}

fn plan_ownership(folder: PathBuf, ownership: Ownership, record: Option<Record>) -> Result<Plan> {
    const PRESENT: &str = "All files in archive are already present";
    let mut differs = false;
    ownership.enforce(&folder, true, &mut differs)?;
    let predicted = match differs {
        true => Report::pending(
            format!("{PRESENT}. Ownership would be updated on one or more files/directories."),
            map! { "updated ownership" => true },
        ),
        false => Report::done(PRESENT, Map::new()),
    };
    Ok(change(predicted, move |_, changes| {
        if differs {
            ownership.apply(&folder, changes)?;
        }
        record.as_ref().map_or(Ok(()), Record::save)?;
        Ok(PRESENT.into())
    }))
}

impl Record {
    fn read(cx: &Context, folder: &str, url: &str, expected: &Checksum) -> Result<Self> {
        let key = hex::encode(Sha256::digest(format!("{folder}\0{url}")));
        let file = cx.settings.cache_dir.join("archive_hash").join(key);
        Ok(Self {
            old: shared::read(&file)?,
            new: format!("{}:{}\n", expected.kind, expected.digits).into(),
            file,
        })
    }

    fn is_current(&self) -> bool {
        self.old.as_ref() == Some(&self.new)
    }

    pub fn save(&self) -> Result<()> {
        shared::edit(&self.file, |_| Ok(self.new.clone())).map(drop)
    }
}
