//! Copies the `_modules` folder and its kin from the file roots to the node.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::{grains, outside_a_job};
use crate::Host;
use crate::error::{Error, Result};
use crate::function::{Context, FromValue};

// The keys of `sync_all`'s return, in Salt's order.
const OF_MINION: &str = "clouds beacons modules states sdb grains renderers returners output utils log_handlers \
    executors proxymodules engines thorium serializers matchers resources";
const OF_MASTERLESS_MINION: &str = "tops pillar wrapper";
const OF_MASTER: &str = "clouds modules states grains renderers returners output proxymodules runners wheel \
    engines thorium queues pillar utils sdb cache fileserver tops tokens serializers executors wrapper roster";

const ENDINGS: [&str; 2] = [".py", ".so"];

/// The arguments that all of Salt's `sync_*` have.
#[derive(Default)]
pub struct Choice {
    /// By default, the environments that the top file gives this minion.
    pub saltenv: Option<Value>,
    pub whitelist: Option<Value>,
    pub blacklist: Option<Value>,
}

/// For a relay's runners. Gives what `sync_FORM` does, or for `all` what `sync_all` does.
pub fn sync_extensions(host: &Host, form: &str, choice: Choice) -> std::result::Result<Value, String> {
    let choice = Choice { saltenv: choice.saltenv.or(Some("base".into())), ..choice };
    outside_a_job(host, "saltutil.sync_all", |cx| sync(cx, form, &choice)).map_err(Error::into_text)
}

/// `form` is a kind of extension, or `all`. Names the files that are new or have changed.
pub fn sync(cx: &mut Context, form: &str, choice: &Choice) -> Result<Value> {
    if form == "all" {
        return Ok(sync_forms(cx, &all_forms(cx), choice)?.into());
    }
    Ok(sync_forms(cx, &[form], choice)?.remove_str(form).unwrap_or_default())
}

/// As in Salt, the run goes on with the files that the minion has if they cannot be renewed.
pub fn before_highstate(cx: &mut Context, environments: Vec<String>) -> Result<()> {
    if cx.settings.options.get_str("autoload_dynamic_modules").is_some_and(|it| !it.is_truthy()) {
        return Ok(());
    }
    let errors = |cx: &Context| cx.pillar().map(|pillar| pillar.get_str("_errors").cloned());
    let was_sound = errors(cx)?.is_none();
    if let Err(error) = sync(cx, "all", &Choice { saltenv: Some(environments.into()), ..Choice::default() }) {
        log::error!("job {}: cannot sync the extensions: {}", cx.job.jid, error.into_text());
    }
    // New grains have given the run a new pillar.
    match errors(cx)?.filter(|_| was_sound) {
        Some(errors) => {
            Err(Error::Execution(format!("Pillar failed to render with the new grains: {errors}")))
        }
        None => Ok(()),
    }
}

/// Follows `state.apply`'s `sync_mods`.
pub fn before_sls(cx: &mut Context, keywords: &Map, saltenv: String) -> Result<()> {
    let forms = match keywords.get_str("sync_mods").filter(|it| it.is_truthy()) {
        None => return Ok(()),
        Some(Value::Bool(_)) => vec!["all".to_owned()],
        Some(named) => words(named),
    };
    let mut chosen = all_forms(cx);
    if let Some(unknown) = forms.iter().find(|form| *form != "all" && !chosen.contains(&form.as_str())) {
        log::warn!("job {}: `sync_mods` names `{unknown}`, which is no kind of extension", cx.job.jid);
    }
    chosen.retain(|form| forms.iter().any(|named| named == form || named == "all"));
    sync_forms(cx, &chosen, &Choice { saltenv: Some(saltenv.into()), ..Choice::default() }).map(drop)
}

/// Returns whether the file differed. A reader sees the old or the new, also when two jobs write at once.
pub(super) fn replace(path: &Path, content: &[u8]) -> io::Result<bool> {
    if std::fs::read(path).is_ok_and(|old| old == content) {
        return Ok(false);
    }
    let folder = path.parent().unwrap_or(path);
    brine_proto::file::create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(true)
}

/// All the files below a folder that a sync could have made. Links to folders are not followed.
pub(super) fn synced_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(synced_files(&entry.path()));
        } else if is_extension(&entry.file_name().to_string_lossy()) {
            files.push(entry.path());
        }
    }
    files
}

fn all_forms(cx: &Context) -> Vec<&'static str> {
    let lists = match cx.settings.text("file_client").as_deref() {
        _ if cx.is_relays_own() => [OF_MASTER, ""],
        Some("local") => [OF_MINION, OF_MASTERLESS_MINION],
        _ => [OF_MINION, ""],
    };
    lists.iter().flat_map(|list| list.split_whitespace()).collect()
}

fn sync_forms(cx: &mut Context, forms: &[&str], choice: &Choice) -> Result<Map> {
    let environments = match &choice.saltenv {
        Some(named) => words(named),
        None => crate::state::top_environments(cx)?,
    };
    let sources = cx.sources()?;
    let listed = environments.iter().map(|saltenv| Ok((saltenv.as_str(), sources.names(saltenv)?)));
    let listings = listed.collect::<std::result::Result<Vec<_>, String>>().map_err(Error::Execution)?;
    let (mut report, mut touched) = (Map::new(), Vec::new());
    for &form in forms {
        // The one form whose folder has another name.
        let name = if form == "proxymodules" { "proxy" } else { form };
        let prefix = format!("_{name}/");
        let whitelist = listed_for(cx, name, choice.whitelist.as_ref(), "extmod_whitelist");
        let blacklist =
            listed_for(cx, name, choice.blacklist.as_ref(), "extmod_blacklist").unwrap_or_default();
        let is_wanted = |path: &&str| {
            let module = module_name(&path[prefix.len()..]);
            is_extension(path)
                && !blacklist.contains(&module)
                && whitelist.as_ref().is_none_or(|it| it.contains(&module))
        };
        // A later environment's file takes the place of an earlier one's.
        let mut wanted = BTreeMap::new();
        for (saltenv, names) in &listings {
            let below = names.files.range(prefix.clone()..format!("_{name}0"));
            let paths: Vec<_> = below.map(String::as_str).filter(is_wanted).collect();
            if !paths.is_empty() {
                sources.prefetch(saltenv, &mut paths.iter().copied());
            }
            for path in paths.into_iter().filter(|path| brine_files::is_relative_path(path)) {
                let copy = sources.fetch(saltenv, path).map_err(Error::Execution)?;
                wanted.extend(copy.map(|copy| (&path[prefix.len()..], copy)));
            }
        }
        let (changed, has_removed) = mirror(cx, &cx.extension_folders().synced().join(name), &wanted)?;
        touched.extend((has_removed || !changed.is_empty()).then_some(form));
        report
            .set(form, changed.iter().map(|path| format!("{name}.{}", module_name(path))).collect::<Value>());
    }
    if !touched.is_empty() {
        cx.reload_extensions();
        cx.host.extensions.forget();
        match touched.iter().any(|form| ["grains", "utils"].contains(form)) {
            true => grains::refresh(cx)?,
            // From `call`, this also makes the daemon look at its extensions again.
            false => cx.host.node().grains_changed(),
        }
    }
    Ok(report)
}

/// Gives the paths that it wrote, and whether it removed any.
fn mirror<'a>(
    cx: &Context,
    folder: &Path,
    wanted: &BTreeMap<&'a str, PathBuf>,
) -> Result<(Vec<&'a str>, bool)> {
    let mut changed = Vec::new();
    for (path, copy) in wanted {
        changed.extend(replace(&folder.join(path), &fs_err::read(copy)?)?.then_some(*path));
    }
    let mut stale = synced_files(folder);
    let is_kept = cx.settings.options.get_str("clean_dynamic_modules").is_some_and(|it| !it.is_truthy());
    stale.retain(|file| !is_kept && !wanted.keys().any(|path| folder.join(path) == *file));
    for file in &stale {
        match fs_err::remove_file(file) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            // An empty folder would still import, as a package.
            _ => file
                .ancestors()
                .skip(1)
                .take_while(|it| *it != folder)
                .for_each(|it| drop(std::fs::remove_dir(it))),
        }
    }
    Ok((changed, !stale.is_empty()))
}

/// The modules that the argument or else the setting names: as a list, or in a dict by form.
fn listed_for(cx: &Context, form: &str, given: Option<&Value>, setting: &str) -> Option<Vec<String>> {
    match given.or(cx.settings.options.get_str(setting).filter(|it| it.is_truthy()))? {
        Value::Map(by_form) => by_form.get_str(form).map(words),
        names => Some(words(names)),
    }
}

/// A list, or a text with commas between the items.
fn words(value: &Value) -> Vec<String> {
    let texts = Vec::<String>::from_value(value.clone()).unwrap_or_default();
    texts.iter().flat_map(|text| text.split(',')).map(|word| word.trim().to_owned()).collect()
}

fn is_extension(path: &str) -> bool {
    ENDINGS.iter().any(|ending| path.ends_with(ending))
}

fn module_name(path: &str) -> String {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem).replace('/', ".")
}
