//! `file_tree`: the files in a minion's folder, and in those of its nodegroups.

use std::path::{Path, PathBuf};

use brine_render::Source;
use brine_target::Glob;
use brine_value::{Map, Value};

use super::{Arguments, MAX_BYTES, asked};
use crate::Strategy;
use crate::error::{Error, Result};
use crate::function::Context;

const PARAMETERS: &str = "root_dir follow_dir_links debug keep_newline render_default renderer_blacklist renderer_whitelist template";
const MAX_FOLDER_DEPTH: usize = 64;

struct Reader<'a, 'job> {
    cx: &'a mut Context<'job>,
    arguments: Arguments,
    /// The paths whose last newline stays.
    kept_whole: Vec<Glob>,
    /// The real folders that led here, so that a loop of links ends.
    open: Vec<PathBuf>,
    bytes: u64,
}

pub fn read(cx: &mut Context, given: &Value) -> Result<Map> {
    let arguments = Arguments::bind(given, PARAMETERS)?;
    let roots = roots(cx, &arguments.required("root_dir")?)?;
    let kept_whole = match arguments.0.get_str("keep_newline") {
        None | Some(Value::Bool(false)) => Vec::new(),
        Some(Value::Bool(true)) => vec![Glob::new("*")],
        Some(Value::List(globs)) => globs.iter().map(|glob| Glob::new(&glob.to_string())).collect(),
        Some(_) => {
            return Err(Error::Execution("`keep_newline` must be True, False or a list of globs".into()));
        }
    };
    let options = cx.options();
    let defined = options.get_str("nodegroups").and_then(Value::as_map).into_iter().flat_map(|it| it.keys());
    let mut groups: Vec<_> = defined.map(Value::to_string).collect();
    groups.sort();
    let mut folders = Vec::new();
    for root in roots {
        for group in &groups {
            let folder = root.join("nodegroups").join(group);
            if folder.is_dir() && cx.top_matches(group, "nodegroup")? {
                folders.push(folder);
            }
        }
        // An id has no slash, and is not `..`.
        let own = root.join("hosts").join(cx.settings.id.as_str());
        folders.extend(own.try_exists()?.then_some(own));
    }
    let (mut reader, mut pillar) =
        (Reader { cx, arguments, kept_whole, open: Vec::new(), bytes: 0 }, Map::new());
    for folder in folders {
        Strategy::DEEP.apply(&mut pillar, reader.folder(&folder, "")?);
    }
    Ok(pillar)
}

/// A relative one is looked for in each of the `pillarenv`'s roots.
fn roots(cx: &Context, root_dir: &str) -> Result<Vec<PathBuf>> {
    let mut roots = vec![PathBuf::from(root_dir)];
    if !root_dir.starts_with('/') {
        let pillarenv = asked(cx, "pillarenv");
        let Some(pillarenv) = pillarenv else {
            return Err(Error::Execution(
                "a relative `root_dir` needs a `pillarenv`: make it absolute".into(),
            ));
        };
        let default = Value::from(&*cx.settings.root_dir.join("srv/pillar").to_string_lossy());
        let listed = match cx.settings.options.get_str("pillar_roots").and_then(Value::as_map) {
            Some(environments) => environments.get_str(&pillarenv),
            None => (pillarenv == "base").then_some(&default),
        };
        let Some(listed) = listed else { return Ok(Vec::new()) };
        let folders = listed.one_or_many();
        roots = folders.iter().map(|folder| Path::new(&folder.to_string()).join(root_dir)).collect();
    }
    roots.retain(|root| root.is_dir());
    if roots.is_empty() {
        return Err(Error::Execution(format!("there is no folder {root_dir}")));
    }
    Ok(roots)
}

impl Reader<'_, '_> {
    fn folder(&mut self, folder: &Path, prefix: &str) -> Result<Map> {
        let (real, mut data) = (fs_err::canonicalize(folder)?, Map::new());
        if self.open.contains(&real) {
            return Ok(data);
        } else if self.open.len() >= MAX_FOLDER_DEPTH {
            return Err(Error::Execution(format!("its folders nest over {MAX_FOLDER_DEPTH} deep")));
        }
        self.open.push(real);
        let mut entries = fs_err::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs_err::DirEntry::file_name);
        for entry in entries {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let relative = format!("{prefix}{name}");
            if path.is_file() {
                data.set(name, self.file(&path, &relative)?);
            } else if path.is_dir() {
                let is_read = !path.is_symlink() || self.arguments.flag("follow_dir_links");
                data.set(
                    name,
                    if is_read { self.folder(&path, &format!("{relative}/"))? } else { Map::new() },
                );
            }
        }
        self.open.pop();
        Ok(data)
    }

    fn file(&mut self, path: &Path, relative: &str) -> Result<Value> {
        self.bytes += fs_err::metadata(path)?.len();
        if self.bytes > MAX_BYTES {
            return Err(Error::Execution(format!("this minion's files have over {MAX_BYTES} bytes")));
        }
        let mut bytes = fs_err::read(path)?;
        // Salt knows a file at the top as `./NAME`.
        let is_named = |glob: &Glob| glob.matches(relative) || glob.matches(&format!("./{relative}"));
        if bytes.ends_with(b"\n") && !self.kept_whole.iter().any(is_named) {
            bytes.pop();
        }
        match String::from_utf8(bytes) {
            Ok(text) if self.arguments.flag("template") => self.render(path, relative, text),
            Ok(text) => Ok(text.into()),
            Err(error) => Ok(Value::Bytes(error.into_bytes())),
        }
    }

    fn render(&mut self, path: &Path, relative: &str, text: String) -> Result<Value> {
        let shebang =
            text.strip_prefix("#!").filter(|rest| !rest.starts_with('/')).and_then(|it| it.lines().next());
        let named = shebang.map(str::to_owned).or(self.arguments.get("render_default")?);
        let pipeline = named.or(self.cx.settings.text("renderer")).unwrap_or_else(|| "jinja|yaml".into());
        let allowed = self.arguments.get::<Vec<String>>("renderer_whitelist")?.unwrap_or_default();
        let barred = self.arguments.get::<Vec<String>>("renderer_blacklist")?.unwrap_or_default();
        let mut stages = pipeline.split(['|', '_']).filter_map(|stage| stage.split_whitespace().next());
        let lists = |list: &[String], stage: &str| list.iter().any(|it| it == stage);
        if let Some(stage) =
            stages.find(|it| lists(&barred, it) || !(allowed.is_empty() || lists(&allowed, it)))
        {
            return Err(Error::Execution(format!("{relative} may not use the renderer `{stage}`")));
        }
        let name = path.to_string_lossy();
        let source =
            Source { saltenv: "base", path: &name, sls: None, bytes: text.as_bytes(), context: Map::new() };
        self.cx.render_through(source, &pipeline).map(|rendered| rendered.value).map_err(|error| {
            log::error!("in the pillar of {}: {}", self.cx.settings.id, error.into_text());
            Error::Execution(format!("{relative} does not render; the log says why"))
        })
    }
}
