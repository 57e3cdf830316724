//! `slsutil`: merging, rendering and finding things, for templates.

pub mod text;

use brine_render::Source;
use brine_value::{Map, Value};

use crate::cp::Origin;
use crate::error::{Error, Result};
use crate::function::{Context, Keywords, argument_group, functions};
use crate::merge::Strategy;

argument_group!(
    pub struct Merging {
        #[default_to("smart")]
        strategy: String,
        #[default_to("yaml")]
        _renderer: Value,
        #[default_to(false)]
        merge_lists: bool,
    }
);

functions!(
    /// Lays `upd` over `dest`. Called from a template, it also changes `dest`.
    ///
    /// CLI Example: `salt '*' slsutil.update '{a: {b: 1}}' '{a: {c: 2}}'`
    #[function("slsutil.update", Reads)]
    fn update(
        _: &mut Context,
        dest: Map,
        upd: Map,
        #[default_to(true)] recursive_update: bool,
        #[default_to(false)] merge_lists: bool,
    ) -> Result<Map> {
        Ok(if recursive_update { Strategy::Recurse { lists: merge_lists } } else { Strategy::Overwrite }
            .merged(dest, upd))
    }

    /// Lays `obj_b` over a copy of `obj_a`, by one of the strategies that pillar has.
    ///
    /// CLI Example: `salt '*' slsutil.merge '{a: [1]}' '{a: [2]}' merge_lists=True`
    #[function("slsutil.merge", Reads)]
    fn merge(_: &mut Context, obj_a: Map, obj_b: Map, how: Merging) -> Result<Map> {
        Ok(Strategy::named(&how.strategy, how.merge_lists).merged(obj_a, obj_b))
    }

    /// Like `slsutil.merge`, for a list of dictionaries.
    ///
    /// CLI Example: `salt '*' slsutil.merge_all '[{a: 1}, {b: 2}, {a: 3}]'`
    #[function("slsutil.merge_all", Reads)]
    fn merge_all(_: &mut Context, lst: Vec<Map>, how: Merging) -> Result<Map> {
        let strategy = Strategy::named(&how.strategy, how.merge_lists);
        Ok(lst.into_iter().fold(Map::new(), |below, above| strategy.merged(below, above)))
    }

    /// Passes a file or a string through renderers. Further keywords become variables.
    ///
    /// CLI Example: `salt '*' slsutil.renderer salt://nginx/defaults.sls`
    #[function("slsutil.renderer", Changes)]
    fn renderer(
        cx: &mut Context,
        path: Option<String>,
        string: Option<String>,
        #[default_to("jinja|yaml")] default_renderer: String,
        variables: Keywords,
    ) -> Result<Value> {
        let mut context = variables.0;
        let saltenv = context.remove_str("saltenv").map_or_else(|| "base".into(), |name| name.to_string());
        let (origin, bytes) = match (path.filter(|it| !it.is_empty()), string.filter(|it| !it.is_empty())) {
            (None, None) => return Err(Error::Invocation("Must pass path or string.".into())),
            (Some(_), Some(_)) => {
                return Err(Error::Invocation("Must not pass both path and string.".into()));
            }
            (None, Some(text)) => (None, text.into_bytes()),
            (Some(url), None) => {
                let origin = Origin::parse(&url, &saltenv)?;
                let bytes =
                    origin.read(cx)?.ok_or_else(|| Error::Execution(format!("{url} does not exist")))?;
                (Some(origin), bytes)
            }
        };
        let path = origin.as_ref().map_or("", Origin::path);
        let source = Source { saltenv: &saltenv, path, sls: None, bytes: &bytes, context };
        Ok(cx.render_through(source, &default_renderer)?.value)
    }

    /// Says whether the file roots have a file.
    ///
    /// CLI Example: `salt '*' slsutil.file_exists nginx/init.sls`
    #[function("slsutil.file_exists", Reads)]
    fn file_exists(cx: &mut Context, path: String, #[default_to("base")] saltenv: String) -> Result<bool> {
        Ok(cx.names(&saltenv)?.files.contains(&path))
    }

    /// Says whether the file roots have a folder.
    ///
    /// CLI Example: `salt '*' slsutil.dir_exists nginx/files`
    #[function("slsutil.dir_exists", Reads)]
    fn dir_exists(cx: &mut Context, path: String, #[default_to("base")] saltenv: String) -> Result<bool> {
        Ok(cx.names(&saltenv)?.folders.contains(&path))
    }

    /// Says whether the file roots have a file or a folder.
    ///
    /// CLI Example: `salt '*' slsutil.path_exists nginx/files`
    #[function("slsutil.path_exists", Reads)]
    fn path_exists(cx: &mut Context, path: String, #[default_to("base")] saltenv: String) -> Result<bool> {
        let names = cx.names(&saltenv)?;
        Ok(names.files.contains(&path) || names.folders.contains(&path))
    }

    /// Finds the nearest of some names in a folder of the file roots, or in a folder above it.
    ///
    /// CLI Example: `salt '*' slsutil.findup nginx/config/site map.jinja`
    #[function("slsutil.findup", Reads)]
    fn findup(
        cx: &mut Context,
        startpath: Option<String>,
        filenames: Vec<String>,
        #[default_to("base")] saltenv: String,
    ) -> Result<String> {
        let (names, startpath) = (cx.names(&saltenv)?, startpath.unwrap_or_default());
        let exists = |path: &String| names.files.contains(path) || names.folders.contains(path);
        let parts: Vec<_> = startpath.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if !parts.is_empty() && !exists(&parts.join("/")) {
            return Err(Error::Invocation(format!(
                "Starting path not found in the state tree: {}",
                parts.join("/")
            )));
        }
        let within =
            |length| filenames.iter().map(|name| [&parts[..length], &[name]].concat().join("/")).find(exists);
        (0..=parts.len())
            .rev()
            .find_map(within)
            .ok_or_else(|| Error::Execution("File pattern(s) not found in path ancestry".into()))
    }
);
