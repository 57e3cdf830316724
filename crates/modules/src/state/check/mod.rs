//! `brine check --states`: what a state tree needs and Brine lacks.
//!
//! Each file is read, which finds what stands in any branch. Each SLS is then compiled for this host, which finds
//! the names that templates compute.

mod findings;
mod judge;
mod outline;

use std::collections::BTreeSet;
use std::path::PathBuf;

use brine_files::Files;
use brine_proto::Job;
use brine_render::survey;
use brine_state::{Chunk, High, Matches};
use brine_target::Glob;
use brine_value::{Map, Value};

pub use self::findings::Findings;
use self::findings::{Place, Severity};
use self::judge::Given;
use super::request::{Failure, Run};
use crate::error::{Error, Result};
use crate::extensions::Kind;
use crate::function::{Context, SaltUrl, State};
use crate::{Host, JobControl, local, pillar};

const TEMPLATE_ENDINGS: [&str; 5] = [".jinja", ".jinja2", ".j2", ".tmpl", ".tpl"];
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Checks every environment of the host's roots. Its settings must be those of a rehearsal.
pub fn check_states(host: &Host, job: &Job) -> std::result::Result<Findings, String> {
    let control = JobControl::default();
    let mut check = Check {
        run: Run::plain(Context::new(host, job, &control)),
        findings: Findings::default(),
        read: BTreeSet::new(),
        templates: Vec::new(),
        data: BTreeSet::new(),
    };
    check.everything().map_err(Error::into_text)?;
    check.findings.files = check.read.len();
    Ok(check.findings)
}

struct Check<'a> {
    run: Run<'a>,
    findings: Findings,
    /// By the names that findings give them, and where they lie, since each pillar remote has names of its own.
    read: BTreeSet<(String, PathBuf)>,
    /// The sources that states render.
    templates: Vec<SaltUrl>,
    /// The top files and sample pillars among the states, by those names.
    data: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    States,
    Pillar,
}

impl Check<'_> {
    fn everything(&mut self) -> Result<()> {
        let sources = self.run.cx.sources()?;
        self.read_all(&*local::pillar_roots(&self.run.cx.settings).map_err(Error::Execution)?, Side::Pillar)?;
        // A remote that cannot be read is reported with the pillar's other errors.
        for tree in pillar::external::git_trees(&self.run.cx) {
            self.read_all(&tree, Side::Pillar)?;
        }
        let all_sls = self.read_all(&*sources, Side::States)?;
        if all_sls.is_empty() {
            return Err(Error::Execution(
                "there is no SLS file in `file_roots`\nhint: name the tree's folder with --file-root".into(),
            ));
        }
        let pillar = self.run.cx.pillar()?;
        for error in pillar.get_str("_errors").and_then(Value::as_list).unwrap_or_default() {
            self.does_not_compile(error.to_string().replace(" salt://", " pillar://"));
        }
        for (saltenv, sls) in all_sls {
            match self.run.gather(&Matches(vec![(saltenv, vec![sls])])) {
                Ok(high) => self.judge_compiled(&high),
                Err(failure) => self.fails(failure),
            }
            // The next SLS must run its imports anew, to show whether it too depends on a skipped call.
            if std::mem::take(&mut self.run.cx.has_skipped_call) {
                self.run.cx.forget_imports();
            }
        }
        // Requisites may lead from one SLS to another, so only a top file's whole set can be resolved.
        let options = self.run.compile_options();
        let high = self.run.top(None).and_then(|matches| self.run.gather(&matches));
        if let Err(failure) = high.and_then(|high| Ok(high.compile(&options)?)) {
            self.fails(failure);
        }
        for SaltUrl { saltenv, path } in std::mem::take(&mut self.templates) {
            self.read_file(&*sources, Side::States, &saltenv, &path)?;
        }
        Ok(())
    }

    /// Gives the SLS names, with their environments.
    fn read_all(&mut self, files: &dyn Files, side: Side) -> Result<Vec<(String, String)>> {
        let mut all_sls = Vec::new();
        let top = self.run.option("state_top").to_string();
        let reactions = reaction_files(&self.run.option("reactor"));
        for saltenv in files.environments().map_err(Error::Execution)? {
            let names = files.names(&saltenv).map_err(Error::Execution)?;
            for path in names.files.iter().filter(|path| !path.split('/').any(|part| part.starts_with('.'))) {
                let is_reaction = |glob: &Glob| {
                    let place = || files.fetch(&saltenv, path).ok().flatten();
                    glob.matches(&format!("salt://{path}"))
                        || place().is_some_and(|it| glob.matches(&it.to_string_lossy()))
                };
                if side == Side::States && path.ends_with(".sls") && reactions.iter().any(is_reaction) {
                    continue;
                } else if path.ends_with(".sls")
                    || TEMPLATE_ENDINGS.iter().any(|ending| path.ends_with(ending))
                {
                    self.read_file(files, side, &saltenv, path)?;
                } else if let Some((folder, _)) = path.split_once('/')
                    && (side == Side::States && path.ends_with(".py"))
                    && folder.strip_prefix('_').is_some_and(|kind| Kind::named(kind).is_none())
                {
                    let place = Place::Written(&label(side, &saltenv, path), 0);
                    self.findings.lacks("Python extensions in", folder, place, None);
                }
                let stem = path.strip_suffix("/init.sls").or(path.strip_suffix(".sls"));
                // No SLS name leads to a path with a dot in it.
                let stem = stem.filter(|stem| *path != top && !stem.contains('.'));
                let stem = stem.filter(|_| !self.data.contains(&label(side, &saltenv, path)));
                all_sls.extend(stem.map(|stem| (saltenv.clone(), stem.replace('/', "."))));
            }
        }
        Ok(all_sls)
    }

    fn read_file(&mut self, files: &dyn Files, side: Side, saltenv: &str, path: &str) -> Result<()> {
        let file = label(side, saltenv, path);
        let Some(place) = files.fetch(saltenv, path).map_err(Error::Execution)? else { return Ok(()) };
        if fs_err::metadata(&place)?.len() > MAX_FILE_BYTES
            || !self.read.insert((file.clone(), place.clone()))
        {
            return Ok(());
        }
        let (options, renderer) = (self.run.cx.options(), self.run.option("renderer").to_string());
        let pipeline = path.ends_with(".sls").then_some(renderer.as_str());
        let found = match survey(&fs_err::read(place)?, &file, pipeline, &options) {
            Ok(found) => found,
            Err(error) => {
                let severity = if pipeline.is_some() { Severity::Error } else { Severity::Warning };
                self.findings.add(severity, error.to_string(), Place::Nowhere, None);
                return Ok(());
            }
        };
        for (line, kind, name) in found.unknown {
            self.findings.lacks(kind, &name, Place::Written(&file, line), None);
        }
        for call in found.calls {
            let place = Place::Written(&file, call.line);
            let keywords: Vec<_> =
                call.keywords.iter().map(|name| Given { name, value: None, place }).collect();
            self.findings.judge_call(&self.run.cx, &call.function, place, &keywords);
        }
        let outlines = found.outlines.iter().filter(|_| side == Side::States);
        let declarations: Vec<_> = outlines.flat_map(|lines| outline::declarations(lines)).collect();
        let is_known = |name: &str| State::all_states().any(|state| state.name == name);
        if may_be_data(path) && !declarations.iter().any(|declared| is_known(&declared.function)) {
            self.data.insert(file);
            return Ok(());
        }
        for declared in declarations {
            let given = declared.arguments.iter().map(|(line, name, value)| Given {
                name,
                value: value.as_ref(),
                place: Place::Written(&file, *line),
            });
            let given: Vec<_> = given.collect();
            self.findings.judge_state(
                &self.run.cx,
                &declared.function,
                Place::Written(&file, declared.line),
                &given,
            );
            self.note_templates(&given, saltenv);
        }
        Ok(())
    }

    fn judge_compiled(&mut self, high: &High) {
        for chunk in high.chunks() {
            let Chunk(arguments): &Chunk = &chunk;
            let saltenv = arguments.get_str("__env__").map(Value::to_string).unwrap_or_default();
            let file = label(Side::States, &saltenv, high.path_of(&chunk).unwrap_or_default());
            let places: Vec<_> = names(arguments).map(|name| high.place_of(&chunk, Some(name))).collect();
            let given = names(arguments).zip(&places).map(|(name, place)| Given {
                name,
                value: arguments.get_str(name),
                place: Place::Compiled(&file, place),
            });
            let given: Vec<_> = given.collect();
            let place = high.place_of(&chunk, None);
            self.findings.judge_state(
                &self.run.cx,
                &chunk.function(),
                Place::Compiled(&file, &place),
                &given,
            );
            self.note_templates(&given, &saltenv);
        }
    }

    fn note_templates(&mut self, arguments: &[Given], saltenv: &str) {
        let value = |name| arguments.iter().find(|given| given.name == name)?.value;
        if let Some(source) = value("source").filter(|_| value("template") == Some(&"jinja".into())) {
            let urls = source.one_or_many().iter().filter_map(Value::as_str);
            self.templates.extend(urls.filter_map(|url| SaltUrl::parse(url, saltenv)));
        }
    }

    fn fails(&mut self, failure: Failure) {
        match failure {
            Failure::Compiler(errors) => errors.into_iter().for_each(|error| self.does_not_compile(error)),
            Failure::Error(error) => self.does_not_compile(error.into_text()),
        }
    }

    /// A template may rightly fail on a host that lacks its grains or pillar, or whose commands were not run.
    fn does_not_compile(&mut self, error: String) {
        if self.findings.take_lack(&error)
            || (error.contains("The renderer \"") && !self.findings.is_sound())
            || (error.contains("Jinja syntax error") && self.findings.has_told(&error))
        {
            return;
        }
        match self.run.cx.has_skipped_call || (error.contains("Jinja") && !error.contains("what Jinja wrote"))
        {
            true => {
                self.findings.add(Severity::Warning, format!("for this host: {error}"), Place::Nowhere, None)
            }
            false => self.findings.add(Severity::Error, error, Place::Nowhere, None),
        }
    }
}

/// Formulas keep top files and pillars for their own tests beside their states.
fn may_be_data(path: &str) -> bool {
    let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
    name == "top.sls"
        || name.ends_with("_top.sls")
        || folders.split('/').any(|it| matches!(it, "pillar" | "pillars"))
}

fn names(arguments: &Map) -> impl Iterator<Item = &str> {
    arguments.keys().filter_map(Value::as_str)
}

fn label(side: Side, saltenv: &str, path: &str) -> String {
    let scheme = if side == Side::States { "salt" } else { "pillar" };
    if saltenv == "base" {
        format!("{scheme}://{path}")
    } else {
        format!("{scheme}://{path}?saltenv={saltenv}")
    }
}

/// The files that the setting `reactor` names. They look like states, and are none.
fn reaction_files(setting: &Value) -> Vec<Glob> {
    match setting {
        Value::Str(file) => vec![Glob::new(file.split('?').next().unwrap_or(file))],
        Value::List(items) => items.iter().flat_map(reaction_files).collect(),
        Value::Map(by_tag) => by_tag.values().flat_map(reaction_files).collect(),
        _ => Vec::new(),
    }
}
