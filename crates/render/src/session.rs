//! What the files of one run share.
#![allow(dead_code, unused_imports)]

use brine_value::{Map, Value};

use crate::error::{Result, bail};

/// Everything that a template can reach beyond its variables.
pub trait Host {
    /// A file under the roots, or `None` if there is none. `path` is relative and has no `..`.
    fn read(&mut self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String>;
    fn has_function(&self, name: &str) -> bool;
    fn call(&mut self, name: &str, args: Vec<Value>, kwargs: Map) -> Result<Value, String>;
    /// Decrypts one OpenPGP message.
    fn decrypt(&mut self, armored: &str) -> Result<Vec<u8>, String>;
}

/// A file or string to render.
pub struct Source<'a> {
    pub saltenv: &'a str,
    /// Relative to the roots; absolute for a local file; empty for a string.
    pub path: &'a str,
    /// Gives `sls`, `slspath`, `tpldir` and their kin.
    pub sls: Option<&'a str>,
    pub bytes: &'a [u8],
    /// Further variables.
    pub context: Map,
}

impl Source<'_> {
    pub(crate) fn name(&self) -> String {
        match self.path {
            "" => "<string>".into(),
            path if path.starts_with('/') => path.into(),
            path => format!("salt://{path}"),
        }
    }
}

/// One run.
pub struct Session;

impl Session {
    pub fn new(_grains: &Map, _pillar: &Map, _opts: &Map) -> Self {
        Self
    }

    pub fn render_text(&self, host: &mut dyn Host, source: Source) -> Result<String> {
        self.run_jinja(host, &source, &crate::pipeline::decode(source.bytes, &source.name())?)
    }

    pub(crate) fn run_jinja(&self, _: &mut dyn Host, _: &Source, text: &str) -> Result<String> {
        if ["{{", "{%", "{#"].iter().any(|mark| text.contains(mark)) {
            bail!("tags are not supported");
        }
        Ok(text.into())
    }
}
