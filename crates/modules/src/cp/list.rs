//! `cp`: what the master has, without fetching it.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_files::content_of;
use brine_proto::files::Names;
use brine_value::{Map, Value, map};

use super::{describe, environment};
use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl, functions};

functions!(
    /// Lists the environments of the file roots.
    ///
    /// CLI Example: `salt '*' cp.envs`
    #[function("cp.envs", Reads)]
    fn envs(cx: &mut Context) -> Result<Vec<String>> {
        cx.sources()?.environments().map_err(Error::Execution)
    }

    /// Lists the files of an environment.
    ///
    /// CLI Example: `salt '*' cp.list_master prefix=nginx`
    #[function("cp.list_master", Reads)]
    fn list_master(
        cx: &mut Context,
        saltenv: Option<String>,
        #[default_to("")] prefix: String,
    ) -> Result<Value> {
        Ok(starting_with(&cx.names(&environment(cx, saltenv))?.files, &prefix))
    }

    /// Lists the folders of an environment.
    ///
    /// CLI Example: `salt '*' cp.list_master_dirs`
    #[function("cp.list_master_dirs", Reads)]
    fn list_master_dirs(
        cx: &mut Context,
        saltenv: Option<String>,
        #[default_to("")] prefix: String,
    ) -> Result<Value> {
        Ok(starting_with(&cx.names(&environment(cx, saltenv))?.folders, &prefix))
    }

    /// Gives the links of an environment, each with its target.
    ///
    /// CLI Example: `salt '*' cp.list_master_symlinks`
    #[function("cp.list_master_symlinks", Reads)]
    fn list_master_symlinks(
        cx: &mut Context,
        saltenv: Option<String>,
        #[default_to("")] prefix: String,
    ) -> Result<Map> {
        let names = cx.names(&environment(cx, saltenv))?;
        let links = names.links.iter().filter(|(path, _)| path.starts_with(prefix.trim_matches('/')));
        Ok(links.map(|(path, target)| (path.as_str(), target.as_str())).collect())
    }

    /// Lists the SLS names of an environment.
    ///
    /// CLI Example: `salt '*' cp.list_states`
    #[function("cp.list_states", Reads)]
    fn list_states(cx: &mut Context, saltenv: Option<String>) -> Result<Value> {
        Ok(sls_names(&*cx.names(&environment(cx, saltenv))?).into_iter().collect())
    }

    /// Gives the SHA-256 of a salt:// or local file, or '' if there is none.
    ///
    /// CLI Example: `salt '*' cp.hash_file salt://app.tar.gz`
    #[function("cp.hash_file", Reads)]
    fn hash_file(cx: &mut Context, path: String, saltenv: Option<String>) -> Result<Value> {
        let content = match SaltUrl::parse(&path, &environment(cx, saltenv)) {
            Some(url) => describe(cx, &url)?.map(|info| info.content),
            None if Path::new(&path).is_file() => Some(content_of(fs_err::File::open(path)?)?.0),
            None => None,
        };
        Ok(content.map_or("".into(), |content| {
            map! { "hash_type" => "sha256", "hsum" => content.to_string() }.into()
        }))
    }

    /// Gives the mode of a salt:// or local file, or None.
    ///
    /// CLI Example: `salt '*' cp.stat_file salt://bin/deploy`
    #[function("cp.stat_file", Reads)]
    fn stat_file(
        cx: &mut Context,
        path: String,
        saltenv: Option<String>,
        #[default_to(true)] octal: bool,
    ) -> Result<Option<Value>> {
        let mode = match SaltUrl::parse(&path, &environment(cx, saltenv)) {
            Some(url) => describe(cx, &url)?.map(|info| libc::S_IFREG | info.mode),
            None => Path::new(&path).metadata().ok().filter(|it| it.is_file()).map(|it| it.mode()),
        };
        Ok(mode.map(|mode| if octal { format!("{:04o}", mode & 0o7777).into() } else { mode.into() }))
    }
);

pub fn sls_names(names: &Names) -> BTreeSet<String> {
    let stems =
        names.files.iter().filter_map(|path| path.strip_suffix("/init.sls").or(path.strip_suffix(".sls")));
    stems.map(|stem| stem.replace('/', ".")).collect()
}

fn starting_with(paths: &BTreeSet<String>, prefix: &str) -> Value {
    paths.iter().map(String::as_str).filter(|path| path.starts_with(prefix.trim_matches('/'))).collect()
}
