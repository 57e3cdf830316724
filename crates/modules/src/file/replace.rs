//! `file.replace`, and the functions that search a file.

use brine_render::regex::{Flags, Regex, escape};
use brine_value::Value;

use super::document::{self, Backup, Document};
use super::encoding::Encoding;
use super::path::Name;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue, Plan, argument_group, functions, states};

states!(
    /// Replaces what a regular expression matches in a file.
    #[state("file.replace")]
    fn replace(_: &mut Context, name: Name, substitution: Substitution, options: Options) -> Result<Plan> {
        if options.ignore_if_missing && name.is_absolute() && !name.exists() {
            return Ok(Plan::unchanged("No changes needed to be made"));
        }
        name.require_existing()?;
        let document = Document::open(&name, options.encoding)?;
        let text = substitution.apply(&document.text, &options)?;
        Ok(document.plan(text, substitution.backup, options.show_changes, "Changes would have been made"))
    }
);

functions!(
    /// Replaces what a regular expression matches in a file, and returns the diff.
    ///
    /// CLI Example: `salt '*' file.replace /etc/app.conf '^port .*' 'port 8080'`
    #[function("file.replace", Changes)]
    fn replace_now(
        _: &mut Context,
        path: Name,
        substitution: Substitution,
        #[default_to(false)] dry_run: bool,
        #[default_to(false)] search_only: bool,
        options: Options,
        _preserve_inode: Option<bool>,
    ) -> Result<Value> {
        if options.ignore_if_missing && !path.exists() {
            return Ok(false.into());
        }
        let document = Document::open(&path, options.encoding)?;
        if search_only {
            return Ok(substitution
                .compile(&substitution.pattern, &options)?
                .search(&document.text)?
                .is_some()
                .into());
        }
        let text = substitution.apply(&document.text, &options)?;
        document.edit(&text, &substitution.backup, options.show_changes, dry_run)
    }

    /// Whether a regular expression matches anywhere in a file.
    ///
    /// CLI Example: `salt '*' file.search /etc/crontab backup.sh`
    #[function("file.search", Reads)]
    fn search(
        _: &mut Context,
        path: Name,
        pattern: String,
        #[default_to(8)] flags: Flags,
        #[default_to(1)] _bufsize: Value,
        #[default_to(false)] ignore_if_missing: bool,
        #[default_to(false)] multiline: bool,
    ) -> Result<bool> {
        if ignore_if_missing && !path.exists() {
            return Ok(false);
        }
        let flags = flags | Flags::ASCII | if multiline { Flags::MULTILINE } else { Flags::NONE };
        Ok(Regex::new(&pattern, flags)?.search(&Document::open(&path, None)?.text)?.is_some())
    }

    /// Whether a file holds some text.
    ///
    /// CLI Example: `salt '*' file.contains /etc/crontab backup.sh`
    #[function("file.contains", Reads)]
    fn contains(_: &mut Context, path: Name, text: String) -> Result<bool> {
        Ok(path.is_file() && String::from_utf8_lossy(&document::read(&path)?).contains(text.trim()))
    }

    /// Whether a glob matches the whole of a file's text.
    ///
    /// CLI Example: `salt '*' file.contains_glob /etc/crontab '*backup*'`
    #[function("file.contains_glob", Reads)]
    fn contains_glob(_: &mut Context, path: Name, glob_expr: String) -> Result<bool> {
        let glob = brine_target::Glob::new(&glob_expr);
        Ok(path.is_file() && glob.matches(&String::from_utf8_lossy(&document::read(&path)?)))
    }

    /// Whether a regular expression matches in any line of a file, once `lchar` is stripped from its start.
    ///
    /// CLI Example: `salt '*' file.contains_regex /etc/crontab '^@daily'`
    #[function("file.contains_regex", Reads)]
    fn contains_regex(
        _: &mut Context,
        path: Name,
        regex: String,
        #[default_to("")] lchar: String,
    ) -> Result<bool> {
        let (regex, bytes) =
            (document::pattern(&regex)?, if path.is_file() { document::read(&path)? } else { Vec::new() });
        for line in String::from_utf8_lossy(&bytes).split_inclusive('\n') {
            if regex.search(line.trim_start_matches(|c| lchar.contains(c)))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
);

argument_group!(
    pub struct Substitution {
        pattern: String,
        repl: String,
        #[default_to(0)]
        count: u64,
        #[default_to(8)]
        flags: Flags,
        #[default_to(1)]
        _bufsize: Value,
        #[default_to(false)]
        append_if_not_found: bool,
        #[default_to(false)]
        prepend_if_not_found: bool,
        not_found_content: Option<String>,
        #[default_to(".bak")]
        backup: Backup,
    }
);

argument_group!(
    pub struct Options {
        #[default_to(true)]
        show_changes: bool,
        #[default_to(false)]
        ignore_if_missing: bool,
        #[default_to(false)]
        backslash_literal: bool,
        encoding: Option<Encoding>,
    }
);

impl Substitution {
    /// Without an encoding Salt matches bytes, so `\w` and its kin mean ASCII.
    fn compile(&self, pattern: &str, options: &Options) -> Result<Regex> {
        Ok(Regex::new(
            pattern,
            self.flags | if options.encoding.is_none() { Flags::ASCII } else { Flags::NONE },
        )?)
    }

    fn apply(&self, old: &str, options: &Options) -> Result<String> {
        if self.append_if_not_found && self.prepend_if_not_found {
            return Err(Error::Invocation("Only one of append and prepend_if_not_found is permitted".into()));
        }
        let template =
            if options.backslash_literal { self.repl.replace('\\', r"\\") } else { self.repl.clone() };
        let (text, count) =
            self.compile(&self.pattern, options)?.subn(&template, old, self.count as usize)?;
        if count > 0 || !(self.append_if_not_found || self.prepend_if_not_found) {
            return Ok(text);
        }
        let addition = self.not_found_content.as_ref().unwrap_or(&self.repl);
        let whole_line = format!("(?m)^{}($|(?=\r\n))", escape(addition));
        Ok(if self.compile(&whole_line, options)?.search(old)?.is_some() {
            text
        } else if self.prepend_if_not_found {
            format!("{addition}\n{old}")
        } else {
            format!("{}{addition}\n", document::with_final_newline(old))
        })
    }
}

/// A number, a name or a list of names.
impl FromValue for Flags {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        if let Some(bits) = value.as_int().and_then(|bits| bits.try_into().ok()) {
            return Ok(Self(bits));
        }
        let names = Vec::<String>::from_value(value)?;
        let flags = names.iter().try_fold(Self::NONE, |flags, name| Some(flags | Self::named(name)?));
        flags.ok_or("a number, or names such as IGNORECASE and MULTILINE")
    }
}
