//! `file.directory`, and the functions that make folders.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value, map};

use super::access::{Access, Mode, metadata};
use super::clean::{self, Sweep};
use super::filter::Patterns;
use super::outcome::{change, refuse};
use super::path::{Name, is_taken, normpath, shown};
use super::tree;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, functions, states};

states!(
    /// Makes a folder, gives it and perhaps its contents an owner and mode, and can remove what is not managed.
    #[state("file.directory")]
    fn directory(cx: &mut Context, name: Name, wanted: Wanted) -> Result<Plan> {
        let name =
            Name::new(name.as_str().strip_suffix('/').filter(|it| !it.is_empty()).unwrap_or(name.as_str()));
        if wanted.max_depth.is_some() && wanted.clean {
            refuse!("Cannot specify both max_depth and clean");
        }
        name.require_absolute()?;
        let access = Access::new(
            wanted.user.clone().or(wanted.owner.clone()),
            wanted.group.clone(),
            wanted.dir_mode.or(wanted.mode),
        );
        let recursion = Recursion::new(wanted.recurse.as_ref(), &access)?;
        let is_blocked = name.is_file() || (name.is_symlink() && (wanted.force || !wanted.allow_symlink));
        if is_blocked || !name.is_dir() {
            wanted.plan_creation(name, access, is_blocked)
        } else {
            wanted.plan_repair(cx, name, access, recursion)
        }
    }
);

functions!(
    /// Makes a folder and those above it.
    ///
    /// CLI Example: `salt '*' file.mkdir /opt/app/log`
    #[function("file.mkdir", Changes)]
    fn mkdir(
        _: &mut Context,
        dir_path: Name,
        user: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
    ) -> Result<bool> {
        tree::make_folders(&dir_path, &Access::new(user, group, mode)).map(|()| true)
    }

    /// Makes the folder that would hold a file. End the path in `/` to make the path itself.
    ///
    /// CLI Example: `salt '*' file.makedirs /opt/app/log/`
    #[function("file.makedirs", Changes)]
    fn makedirs(
        _: &mut Context,
        path: Name,
        user: Option<Value>,
        group: Option<Value>,
        mode: Option<Mode>,
    ) -> Result<Option<String>> {
        let folder = Name::new(&normpath(path.folder()));
        if folder.is_dir() {
            return Ok(Some(format!("Directory '{folder}' already exists")));
        }
        if folder.exists() {
            return Ok(Some(format!("The path '{folder}' already exists and is not a directory")));
        }
        tree::make_folders(&folder, &Access::new(user, group, mode)).map(|()| None)
    }
);

argument_group!(
    pub struct Wanted {
        user: Option<Value>,
        owner: Option<Value>,
        group: Option<Value>,
        recurse: Option<Value>,
        max_depth: Option<u64>,
        dir_mode: Option<Mode>,
        mode: Option<Mode>,
        file_mode: Option<Mode>,
        #[default_to(false)]
        makedirs: bool,
        #[default_to(false)]
        clean: bool,
        exclude_pat: Option<Vec<String>>,
        #[default_to(false)]
        follow_symlinks: bool,
        #[default_to(false)]
        force: bool,
        backupname: Option<Name>,
        #[default_to(true)]
        allow_symlink: bool,
        #[default_to(false)]
        children_only: bool,
    }
);

impl Wanted {
    fn plan_creation(self, name: Name, access: Access, is_blocked: bool) -> Result<Plan> {
        let created = map! { name.as_str() => map! { "directory" => "new" } };
        let mut predicted = Report::pending(describe(&created), created.clone());
        let kind = if name.is_file() { "File" } else { "Symlink" };
        match &self.backupname {
            _ if !is_blocked => {}
            Some(backup) => {
                if is_taken(backup) && !self.force {
                    refuse!("File exists where the backup target {backup} should go");
                } else if is_taken(backup) {
                    predicted
                        .changes
                        .set("forced", format!("Existing file at backup path {backup} would be removed"));
                }
                tree::require_apart(&name, backup)?;
                predicted.changes.set("backup", format!("{name} would be renamed to {backup}"));
                predicted.comment = format!("{name} would be backed up and replaced with a new directory");
            }
            None if self.force => {
                predicted.changes.set("forced", format!("{kind} would be forcibly replaced"))
            }
            None => refuse!("Specified location {name} exists and is a {}", kind.to_lowercase()),
        }
        Ok(change(predicted, move |_, changes| {
            access.require_accounts()?;
            match &self.backupname {
                _ if !is_blocked => {}
                Some(backup) => {
                    tree::remove(backup)?;
                    tree::relocate(&name, backup)?;
                }
                None => {
                    tree::remove(&name)?;
                    changes.set("forced", format!("{kind} was forcibly replaced"));
                }
            }
            if !self.makedirs && !name.has_folder() {
                refuse!("No directory to create {name} in");
            }
            let made = tree::make_folders(&name, &access);
            if name.is_dir() {
                changes.extend(created);
            }
            made.map(|()| String::new())
        }))
    }

    fn plan_repair(
        self,
        cx: &mut Context,
        name: Name,
        access: Access,
        recursion: Option<Recursion>,
    ) -> Result<Plan> {
        let sweep = match self.clean {
            true => {
                Sweep::new(&name, &clean::required(cx, &name)?, &Patterns::new(self.exclude_pat.clone())?)?
            }
            false => Sweep::default(),
        };
        let mut repairs: Vec<(PathBuf, Access, Map)> = Vec::new();
        let mut consider = |path: &Path, access: &Access| {
            // What vanished since the walk needs no repair.
            let differences = metadata(path, self.follow_symlinks).map(|found| access.differences(&found));
            repairs.extend(
                differences.ok().filter(|it| !it.is_empty()).map(|it| (path.into(), access.clone(), it)),
            );
        };
        if let Some(recursion) = &recursion {
            let for_files =
                recursion.access.with_mode(self.file_mode.or(access.mode).filter(|_| recursion.sets_mode));
            for entry in tree::walk(&name, self.max_depth)? {
                match entry.path.is_dir() {
                    true if recursion.skips_folders => {}
                    true => consider(&entry.path, &recursion.access),
                    false if recursion.skips_files => {}
                    false => consider(&entry.path, &for_files),
                }
            }
        }
        if !self.children_only {
            consider(&name, &access);
        }
        let mut predicted: Map =
            repairs.iter().map(|(path, _, differences)| (shown(path), differences.clone())).collect();
        predicted.extend(sweep.predicted());
        if predicted.is_empty() {
            return Ok(Plan::unchanged(format!("The directory {name} is in the correct state")));
        }
        Ok(change(Report::pending(describe(&predicted), predicted), move |_, changes| {
            access.require_accounts()?;
            let is_silent = recursion.is_some_and(|recursion| recursion.is_silent);
            if is_silent {
                changes.set("recursion", "Changes silenced");
            }
            // The folder itself comes first, as in Salt, whose summary keys the contents overwrite.
            if repairs.last().is_some_and(|(path, ..)| *path == *name) {
                repairs.rotate_right(1);
            }
            for (path, access, _) in &repairs {
                let mut made = Map::new();
                let applied = access.apply(path, self.follow_symlinks, &mut made);
                if !made.is_empty() && !is_silent {
                    changes.set(shown(path), made.clone());
                }
                if !is_silent || *path != *name {
                    changes.extend(made);
                }
                if is_taken(path) {
                    applied?;
                }
            }
            let swept = sweep.carry_out(changes);
            changes.extend(
                sweep.predicted().filter(|(path, _)| !is_silent && !is_taken(path.to_string().as_ref())),
            );
            swept?;
            Ok(match (sweep.is_empty(), self.children_only) {
                (false, _) => format!("Files cleaned from directory {name}"),
                (true, true) => format!("Directory {name}/* updated"),
                (true, false) => format!("Directory {name} updated"),
            })
        }))
    }
}

fn describe(changes: &Map) -> String {
    let mut text = String::from("The following files will be changed:\n");
    for (path, details) in changes {
        text.extend(
            details.as_map().into_iter().flatten().map(|(key, value)| format!("{path}: {key} - {value}\n")),
        );
    }
    text
}

/// The `recurse` argument.
struct Recursion {
    /// That of the folders inside.
    access: Access,
    sets_mode: bool,
    skips_files: bool,
    skips_folders: bool,
    is_silent: bool,
}

impl Recursion {
    fn new(given: Option<&Value>, top: &Access) -> Result<Option<Self>> {
        const WORDS: [&str; 6] = ["user", "group", "mode", "ignore_files", "ignore_dirs", "silent"];
        let Some(given) = given.filter(|given| given.is_truthy()) else { return Ok(None) };
        let Some(words) = given.as_list() else { refuse!("\"recurse\" must be formed as a list of strings") };
        if !words.iter().all(|word| word.as_str().is_some_and(|word| WORDS.contains(&word))) {
            refuse!("Types for \"recurse\" limited to \"{}\".", WORDS.join("\", \""));
        }
        let [user, group, sets_mode, skips_files, skips_folders, is_silent] =
            WORDS.map(|word| words.contains(&word.into()));
        if skips_files && skips_folders {
            refuse!(
                "Must not specify \"recurse\" options \"ignore_files\" and \"ignore_dirs\" at the same time."
            );
        }
        let access = Access {
            user: top.user.clone().filter(|_| user),
            group: top.group.clone().filter(|_| group),
            mode: top.mode.filter(|_| sets_mode),
        };
        Ok(Some(Self { access, sets_mode, skips_files, skips_folders, is_silent }))
    }
}
