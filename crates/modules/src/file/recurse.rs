//! `file.recurse`: copies a folder from the master, by way of `directory`, `managed` and `symlink`.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::access::{Access, Mode};
use super::clean::{self, Sweep};
use super::filter::Patterns;
use super::outcome::refuse;
use super::path::{Name, is_taken, shown};
use super::selection::{Listing, Selection};
use super::{directory, managed, symlink, tree};
use crate::error::Result;
use crate::function::{Context, Keywords, Plan, Report, State, argument_group, states};

states!(
    /// Copies a folder from the master. Arguments that it does not know go to `file.managed` for each file.
    #[state("file.recurse")]
    fn recurse(
        cx: &mut Context,
        name: Name,
        selection: Selection,
        wanted: Wanted,
        others: Keywords,
    ) -> Result<Plan> {
        if others.0.get_str("mode").is_some() {
            refuse!("'mode' is not allowed in 'file.recurse'. Please use 'file_mode' and 'dir_mode'.");
        }
        name.require_absolute()?;
        let listing = selection.list(cx, &name)?;
        if name.exists() && !name.is_dir() {
            refuse!("The path {name} exists and is not a directory");
        }
        let mut sweep = Sweep::default();
        if wanted.clean {
            let kept: Vec<_> = listing.paths().chain(clean::required(cx, &name)?).collect();
            sweep = Sweep::new(&name, &kept, &Patterns::new(selection.exclude_pat)?)?;
        }
        let mut steps = wanted.steps(listing, others.0);
        let mut predicted = Summary::default();
        steps.retain(|step| predicted.add(&step.path, step.run(cx, true)));
        if !sweep.is_empty() {
            predicted.add(
                Path::new("removed"),
                Report::pending(sweep.paths().collect::<Vec<_>>().join("\n"), Map::new()),
            );
        }
        if !name.is_dir() && steps.is_empty() {
            predicted.add(&name, Report::pending("", map! { "directory" => "new" }));
        }
        let is_settled = steps.is_empty() && sweep.is_empty() && name.is_dir();
        let predicted = predicted.finish(&name);
        if is_settled {
            return Ok(Plan::Settled(predicted));
        }
        let access = Access::new(wanted.user.or(wanted.owner), wanted.group, wanted.dir_mode);
        Ok(Plan::change(predicted, move |cx| {
            let mut summary = Summary::default();
            if !name.is_dir() && steps.is_empty() {
                summary.add(&name, Report::done("", map! { "directory" => "new" }));
            }
            tree::make_folders(&name, &access)?;
            for step in &steps {
                summary.add(&step.path, step.run(cx, false));
            }
            if let Err(error) = sweep.carry_out(&mut summary.changes) {
                summary.add(Path::new("removed"), Report::failed(error.into_text(), Map::new()));
            }
            Ok(summary.finish(&name))
        }))
    }
);

argument_group!(
    pub struct Wanted {
        #[default_to(false)]
        clean: bool,
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        dir_mode: Option<Mode>,
        file_mode: Option<Value>,
        sym_mode: Option<Value>,
        #[default_to(true)]
        replace: bool,
        #[default_to(false)]
        force_symlinks: bool,
    }
);

impl Wanted {
    fn steps(&self, listing: Listing, others: Map) -> Vec<Step> {
        let step = |state, path: PathBuf, clears, mut arguments: Map| {
            let user = self.user.clone().or(self.owner.clone());
            arguments.extend(map! {
                "name" => shown(&path),
                "user" => user,
                "group" => self.group.clone(),
                "makedirs" => true,
            });
            Step { state, path, clears, arguments }
        };
        let folders = listing.folders.into_iter().map(|path| {
            let clears = self.clean && path.exists() && !path.is_dir();
            step(
                &directory::STATES[0],
                path,
                clears,
                map! { "dir_mode" => self.dir_mode.map(|mode| mode.to_string()) },
            )
        });
        let files = listing.files.into_iter().map(|(path, url)| {
            let mut arguments = others.clone();
            arguments.extend(
                map! { "source" => url, "mode" => self.file_mode.clone(), "replace" => self.replace },
            );
            let clears = self.clean && self.replace && path.is_dir();
            step(&managed::STATES[0], path, clears, arguments)
        });
        let links = listing.links.into_iter().map(|(path, target)| {
            let arguments =
                map! { "target" => target, "force" => self.force_symlinks, "mode" => self.sym_mode.clone() };
            step(&symlink::STATES[0], path, false, arguments)
        });
        folders.chain(files).chain(links).collect()
    }
}

/// One path's own state. It is planned afresh when its turn comes, as the steps before it make its folder.
struct Step {
    state: &'static State,
    path: PathBuf,
    /// Whether something of the wrong kind is to be removed first.
    clears: bool,
    arguments: Map,
}

impl Step {
    fn run(&self, cx: &mut Context, is_test: bool) -> Report {
        let mut cleared = Map::new();
        let mut run = || {
            if self.clears && is_test {
                let path = self.path.display();
                let what = if self.path.is_dir() {
                    format!("directory {path} with a file")
                } else {
                    format!("{path} with a directory")
                };
                return Ok(Report::pending(format!("Replacing {what}"), Map::new()));
            }
            if self.clears && is_taken(&self.path) {
                tree::remove(&self.path)?;
                cleared.set("removed", shown(&self.path));
            }
            self.state.call(cx, &[], &self.arguments)?.carry_out(cx, is_test)
        };
        run().unwrap_or_else(|error| Report::failed(error.into_text(), cleared))
    }
}

#[derive(Default)]
struct Summary {
    has_failed: bool,
    is_pending: bool,
    comments: Vec<String>,
    changes: Map,
    warnings: Option<Value>,
}

impl Summary {
    /// Returns whether the path is still to be dealt with.
    fn add(&mut self, path: &Path, mut report: Report) -> bool {
        self.has_failed |= report.result == Some(false);
        self.is_pending |= report.result.is_none();
        if report.result != Some(true) && !report.comment.is_empty() {
            self.comments.push(format!("#### {} ####\n{}", path.display(), report.comment));
        }
        if !report.changes.is_empty() {
            self.changes.set(shown(path), report.changes);
        }
        self.warnings = self.warnings.take().or(report.extra.remove_str("warnings"));
        report.result != Some(true)
    }

    fn finish(self, name: &Name) -> Report {
        let result = if self.has_failed { Some(false) } else { (!self.is_pending).then_some(true) };
        let comment = match self.comments.join("\n\n").trim() {
            _ if result == Some(true) && self.changes.is_empty() => {
                format!("The directory {name} is in the correct state")
            }
            "" => format!("Recursively updated {name}"),
            comments => comments.into(),
        };
        let as_own = |warning: &Value| warning.to_string().replace("file.managed", "file.recurse");
        let warnings = self.warnings.iter().filter_map(Value::as_list);
        let extra = warnings.map(|list| ("warnings", list.iter().map(as_own).collect::<Value>())).collect();
        Report { result, comment, changes: self.changes, extra }
    }
}
