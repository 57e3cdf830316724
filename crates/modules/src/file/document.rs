//! A text file that is being searched or edited.

use std::path::PathBuf;

use brine_render::regex::{self, Flags, Regex};
use brine_value::{Map, Value, map};

use super::access::Access;
use super::diff;
use super::encoding::{self, Encoding};
use super::outcome::{change, refuse};
use super::path::{Name, resolve};
use super::write::{self, Content};
use crate::error::{Error, Result};
use crate::function::{FromValue, Plan, Report};

const MAX_DOCUMENT_BYTES: usize = 256 << 20;

pub struct Document {
    pub text: String,
    name: Name,
    /// Behind any links.
    path: PathBuf,
    /// `None` is UTF-8, in which other bytes pass through unchanged.
    encoding: Option<Encoding>,
}

/// The `backup` argument of an edit: a suffix for the copy, or false for none.
#[derive(Clone)]
pub struct Backup(pub Option<String>);

impl FromValue for Backup {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        Ok(Self(value.is_truthy().then(|| value.to_string())))
    }
}

impl Document {
    pub fn open(name: &Name, encoding: Option<Encoding>) -> Result<Self> {
        if !name.is_file() {
            return Err(Error::Invocation(format!("File not found: {name}")));
        }
        let path = resolve(name)?;
        let bytes = read(name)?;
        if encoding.is_none() && diff::is_binary(&bytes) {
            return Err(Error::Invocation(format!(
                "Cannot perform string replacements on a binary file: {name}"
            )));
        }
        let text = encoding.map_or_else(|| Some(encoding::decode_any(&bytes)), |it| it.decode(&bytes));
        let Some(text) = text else { refuse!("Cannot read {name}: it is not in the encoding given") };
        Ok(Self { text, name: name.clone(), path, encoding })
    }

    /// An empty one, if there is no such file yet.
    pub fn open_or_new(name: &Name) -> Result<Self> {
        if name.exists() {
            return Self::open(name, None);
        }
        Ok(Self { text: String::new(), name: name.clone(), path: resolve(name)?, encoding: None })
    }

    /// Salt's `file.search`, which matches bytes: `\w` and `\s` mean ASCII.
    pub fn has(&self, pattern: &str) -> Result<bool> {
        Ok(Regex::new(pattern, Flags::MULTILINE | Flags::ASCII)?.search(&self.text)?.is_some())
    }

    pub fn save(&self, text: &str, backup: &Backup) -> Result<()> {
        self.save_as(text, backup, &Access::default())
    }

    pub fn save_as(&self, text: &str, Backup(suffix): &Backup, access: &Access) -> Result<()> {
        let content = Content::Bytes(self.encode(text)?);
        if let Some(suffix) = suffix.as_ref().filter(|_| self.path.exists()) {
            let with_suffix = |path: PathBuf| {
                let mut path = path.into_os_string();
                path.push(suffix);
                PathBuf::from(path)
            };
            write::back_up(&self.path, &with_suffix(self.path.clone()))?;
            if let Ok(target) = self.name.read_link().map(with_suffix) {
                let link = with_suffix(self.name.to_path_buf());
                write::replace_with_link(&link, |link| fs_err::os::unix::fs::symlink(&target, link))?;
            }
        }
        write::replace(&self.path, &content, access).map(drop)
    }

    fn encode(&self, text: &str) -> Result<Vec<u8>> {
        self.encoding.map_or_else(|| Ok(encoding::encode_any(text)), |it| it.encode(text, "strict"))
    }

    /// What Salt's editing functions return: the diff, or only whether there is one.
    pub fn describe(&self, text: &str, show_changes: bool) -> Value {
        if show_changes { diff::of_texts(&self.text, text).into() } else { (self.text != text).into() }
    }

    /// The body of an editing function.
    pub fn edit(self, text: &str, backup: &Backup, show_changes: bool, dry_run: bool) -> Result<Value> {
        if self.text != text && !dry_run {
            self.save(text, backup)?;
        }
        Ok(self.describe(text, show_changes))
    }

    /// The plan of an editing state.
    pub fn plan(self, text: String, backup: Backup, show_changes: bool, predicted: &str) -> Plan {
        if self.text == text {
            return Plan::unchanged("No changes needed to be made");
        }
        let planned = map! { "diff" => self.describe(&text, show_changes) };
        self.plan_as(
            text,
            backup,
            Report::pending(predicted, planned.clone()),
            "Changes were made".into(),
            planned,
        )
    }

    pub fn plan_as(
        self,
        text: String,
        backup: Backup,
        predicted: Report,
        comment: String,
        made: Map,
    ) -> Plan {
        if let Err(error) = self.encode(&text) {
            return Plan::failed(error.into_text());
        }
        change(predicted, move |_, changes| {
            self.save(&text, &backup)?;
            *changes = made;
            Ok(comment)
        })
    }
}

/// A whole file, if it is small enough to hold.
pub fn read(path: &std::path::Path) -> Result<Vec<u8>> {
    let bytes = Content::File(path.into()).head(MAX_DOCUMENT_BYTES + 1)?;
    if bytes.len() > MAX_DOCUMENT_BYTES {
        refuse!("{} is too large to load: the limit is {} MiB", path.display(), MAX_DOCUMENT_BYTES >> 20);
    }
    Ok(bytes)
}

pub fn pattern(pattern: &str) -> Result<Regex> {
    Ok(Regex::new(pattern, Flags::NONE)?)
}

impl From<regex::Error> for Error {
    fn from(error: regex::Error) -> Self {
        Self::Execution(error.to_string())
    }
}

/// An empty text stays empty.
pub fn with_final_newline(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.into() } else { format!("{text}\n") }
}
