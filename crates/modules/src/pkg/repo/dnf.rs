//! The `.repo` files of dnf and yum.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::fields::Syntax::Ini;
use super::fields::truth;
use super::{Change, files_in, save};
use crate::error::{Error, Result};
use crate::file::shared::{self, end_line, lines};
use crate::function::{Context, FromValue, Line};
use crate::pkg::dnf::enable_copr;

const CONFIGS: [&str; 3] = ["/etc/dnf/dnf.conf", "/etc/yum/yum.conf", "/etc/yum.conf"];
const DEFAULT_FOLDERS: [&str; 2] = ["/etc/yum.repos.d", "/etc/yum/repos.d"];
/// A repository has one of these.
const LINKS: [&str; 3] = ["baseurl", "mirrorlist", "metalink"];
/// Arguments that are for apt or for Salt itself, and no settings of a repository.
const NOT_SETTINGS: &str = "aptkey allow_insecure_key architectures clean_file comps consolidate dist file key_text \
    key_url keyid keyserver refresh refresh_db saltenv signedby strict_config";

struct File {
    path: PathBuf,
    old: Vec<u8>,
    /// What comes before the first heading, and then each section.
    sections: Vec<Vec<u8>>,
}

pub fn paths(folders: Option<&[String]>) -> Result<Vec<PathBuf>> {
    Ok(self::folders(folders)?.iter().flat_map(|folder| files_in(folder, &["repo"])).collect())
}

pub fn list_repos(folders: Option<&[String]>) -> Result<Map> {
    let mut repos = Map::new();
    for path in paths(folders)? {
        let file = File::read(path)?;
        for (id, mut settings) in file.repos() {
            settings.set("file", &*file.path.to_string_lossy());
            repos.set(id, settings);
        }
    }
    Ok(repos)
}

pub fn get(name: &str, folders: Option<&[String]>) -> Result<Map> {
    Ok(find(&id_of(name), folders)?
        .map(|(file, place)| settings_of(&file.sections[place]))
        .unwrap_or_default())
}

/// What `pkg.mod_repo` gives: every repository in the file that has this one.
pub fn neighbours(name: &str, folders: Option<&[String]>) -> Result<Map> {
    let entry = |(file, _): (File, _)| (file.path.display().to_string(), Map::from_iter(file.repos()));
    Ok(find(&id_of(name), folders)?.map(entry).into_iter().collect())
}

pub fn configure(name: &str, folders: Option<&[String]>, mut settings: Map) -> Result<Change> {
    let id = id_of(name);
    if !id.starts_with(char::is_alphanumeric)
        || !id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    {
        return Err(Error::Invocation(format!(
            "'{name}' is not a repository's id, which has letters, digits and -_.:"
        )));
    }
    settings.retain(|key, _| !NOT_SETTINGS.split(' ').any(|it| key.as_str() == Some(it)));
    let found = find(&id, folders)?;
    if let Some(project) = name.strip_prefix("copr:").filter(|_| found.is_none() && id != name) {
        let (project, folders) = (project.to_owned(), folders.map(<[_]>::to_vec));
        if project.starts_with('-') {
            return Err(Error::Invocation(format!("'{project}' is not a COPR project")));
        }
        return Ok(Change::new(Map::new(), Map::new(), move |cx, written| {
            enable_copr(cx, &project)?;
            written.push(DEFAULT_FOLDERS[0].into());
            configure(&id, folders.as_deref(), settings)?.apply(cx, written)
        }));
    }

    let is_new = found.is_none();
    let (mut file, place) = found.map_or_else(|| new_section(&id, folders), Ok)?;
    let old = if is_new { Map::new() } else { settings_of(&file.sections[place]) };
    let mut section = with_settings(&file.sections[place], settings, is_new)?;
    let new = settings_of(&section);
    if is_new && new.get_str("name").is_none() {
        return Err(Error::Invocation(
            "The repo does not exist and needs to be created, but a name was not given".into(),
        ));
    } else if !LINKS.iter().any(|link| new.get_str(link).is_some()) {
        return Err(Error::Invocation(match is_new {
            true => "The repo does not exist and needs to be created, but none of baseurl, mirrorlist, metalink was given",
            false => "A repo needs one of baseurl, mirrorlist, metalink",
        }.into()));
    } else if section == file.sections[place] {
        return Ok(Change::none(old));
    }
    section.extend(is_new.then_some(b'\n'));
    file.sections[place] = section;
    Ok(Change::new(old, new, move |_, written| file.save(written)))
}

/// The change, and what `pkg.del_repo` says of it.
pub fn remove(name: &str, folders: Option<&[String]>) -> Result<(Change, String)> {
    let id = id_of(name);
    let (mut files, mut sentences) = (Vec::new(), Vec::new());
    for path in paths(folders)? {
        let mut file = File::read(path)?;
        let count = file.sections.len();
        // The comments at a section's end are usually about the next one.
        let mut kept = Vec::new();
        for section in &file.sections {
            if heading(section).as_ref() != Some(&id) {
                kept.push(section.clone());
            } else if let Some(previous) = kept.last_mut() {
                let all: Vec<_> = lines(section).collect();
                let count = all
                    .iter()
                    .rev()
                    .take_while(|it| it.starts_with(b"#") || it.trim_ascii().is_empty())
                    .count();
                previous.extend(all[all.len() - count..].concat().trim_ascii_start());
            }
        }
        file.sections = kept;
        if file.sections.len() < count {
            let path = file.path.display();
            sentences.push(match file.sections.len() {
                1 => format!("File {path} containing repo {id} has been removed"),
                _ => format!("Repo {id} has been removed from {path}"),
            });
            files.push(file);
        }
    }
    if files.is_empty() {
        return Ok((Change::none(Map::new()), format!("The {id} repo does not exist")));
    }
    let apply = move |_: &mut Context, written: &mut _| files.iter().try_for_each(|file| file.save(written));
    Ok((Change::new(Map::new(), Map::new(), apply), sentences.join("\n")))
}

/// Changes only the lines of those settings that differ. An empty one is removed.
fn with_settings(section: &[u8], mut settings: Map, is_new: bool) -> Result<Vec<u8>> {
    let given: Vec<_> =
        LINKS.into_iter().filter(|it| settings.get_str(it).is_some_and(Value::is_truthy)).collect();
    if given.len() > 1 {
        return Err(Error::Invocation(format!("One and only one of {} can be used", LINKS.join(", "))));
    }
    for other in LINKS.into_iter().filter(|link| !given.is_empty() && !given.contains(link)) {
        settings.set(other, Value::Null);
    }
    let comments = settings.remove_str("comments").filter(|it| *it != Value::Null);
    let (original, mut section) = (section, section.to_vec());
    for (key, value) in settings {
        let key = key.to_string();
        let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let Some(text) = text_of(&value).filter(|_| is_key) else {
            return Err(Error::Invocation(format!(
                "{key} must be a repository's setting, with text or a list of texts"
            )));
        };
        let is_met = match (Ini.get(&section, &key), &value) {
            (Some(old), Value::Bool(wanted)) => truth(&old) == Some(*wanted),
            (Some(old), _) => old == text,
            // It goes without saying, but as in Salt, it is written along with other changes.
            (None, Value::Bool(true)) => key == "enabled" && !is_new && section == original,
            (None, _) => text.is_empty(),
        };
        if !is_met {
            section = Ini.set(&section, &key, Some(&*text).filter(|text| !text.is_empty()));
        }
    }
    comments.map_or(Ok(section.clone()), |comments| with_comments(&section, comments))
}

fn with_comments(section: &[u8], comments: Value) -> Result<Vec<u8>> {
    let comments = Vec::<Line>::from_value(comments)
        .map_err(|it| Error::Invocation(format!("comments must be {it}")))?;
    let comments: Vec<_> = comments.iter().map(|comment| comment.trim_start_matches('#').trim()).collect();
    if comments_of(section) == comments {
        return Ok(section.to_vec());
    }
    let others: Vec<u8> = lines(section).filter(|line| !line.starts_with(b"#")).flatten().copied().collect();
    let body = others.trim_ascii_end();
    let gap = lines(&others[body.len()..]).skip(1).flatten();
    let comments = comments.iter().flat_map(|comment| format!("# {comment}\n").into_bytes());
    Ok(body.iter().chain(b"\n").copied().chain(comments).chain(gap.copied()).collect())
}

/// The items of a list, and the lines of a text, each get a line of the file.
fn text_of(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => String::new(),
        Value::Bool(flag) => u8::from(*flag).to_string(),
        other => Vec::<String>::from_value(other.clone()).ok()?.join("\n"),
    };
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let is_plain = lines.iter().skip(1).all(|line| !line.starts_with(['#', ';', '[']));
    Some(lines.join("\n")).filter(|text| is_plain && !text.contains(['\r', '\0']))
}

fn id_of(name: &str) -> String {
    match name.strip_prefix("copr:").and_then(|project| project.split_once('/')) {
        Some((owner, project)) => {
            format!("copr:copr.fedorainfracloud.org:{}:{project}", owner.replace('@', "group_"))
        }
        None => name.to_owned(),
    }
}

fn folders(given: Option<&[String]>) -> Result<Vec<PathBuf>> {
    if let Some(given) = given {
        return Ok(given.iter().map(PathBuf::from).collect());
    }
    let config = CONFIGS.into_iter().find(|path| Path::new(path).exists());
    let configured =
        config.map(shared::read).transpose()?.flatten().and_then(|text| Ini.get(&text, "reposdir"));
    Ok(match configured {
        Some(list) => list.split([',', ' ', '\n']).filter(|it| !it.is_empty()).map(PathBuf::from).collect(),
        None => DEFAULT_FOLDERS.map(PathBuf::from).into(),
    })
}

fn find(id: &str, folders: Option<&[String]>) -> Result<Option<(File, usize)>> {
    for path in paths(folders)? {
        let file = File::read(path)?;
        if let Some(place) = file.sections.iter().position(|section| heading(section).as_deref() == Some(id))
        {
            return Ok(Some((file, place)));
        }
    }
    Ok(None)
}

/// The file that is named for it may have other repositories already.
fn new_section(id: &str, given: Option<&[String]>) -> Result<(File, usize)> {
    let folders = folders(given)?;
    let folder = folders.iter().find(|folder| folder.is_dir()).or(folders.first());
    let folder =
        folder.ok_or_else(|| Error::Invocation("Could not determine any repo directories".into()))?;
    let mut file = File::read(folder.join(format!("{id}.repo")))?;
    let place = file.sections.len();
    file.sections.last_mut().into_iter().for_each(end_line);
    file.sections.push(format!("[{id}]\n").into_bytes());
    Ok((file, place))
}

fn heading(text: &[u8]) -> Option<String> {
    let line = String::from_utf8_lossy(lines(text).next()?);
    Some(line.trim_start_matches('\u{feff}').strip_prefix('[')?.split_once(']')?.0.to_owned())
}

fn comments_of(section: &[u8]) -> Vec<String> {
    let comments = lines(section).filter_map(|line| line.strip_prefix(b"#"));
    comments.map(|comment| String::from_utf8_lossy(comment).trim().to_owned()).collect()
}

fn settings_of(section: &[u8]) -> Map {
    let mut settings: Map =
        Ini.fields(section).into_iter().map(|(key, text)| (key.to_lowercase(), text)).collect();
    let comments = comments_of(section);
    settings.extend((!comments.is_empty()).then(|| ("comments".into(), comments.into())));
    settings
}

impl File {
    fn read(path: PathBuf) -> Result<Self> {
        let old = shared::read(&path)?.unwrap_or_default();
        let mut sections = vec![Vec::new()];
        for line in lines(&old) {
            match sections.last_mut().filter(|_| heading(line).is_none()) {
                Some(section) => section.extend(line),
                None => sections.push(line.to_vec()),
            }
        }
        Ok(Self { path, old, sections })
    }

    fn repos(&self) -> impl Iterator<Item = (String, Map)> {
        self.sections.iter().filter_map(|section| Some((heading(section)?, settings_of(section))))
    }

    /// One that has no repository left is removed.
    fn save(&self, written: &mut Vec<PathBuf>) -> Result<()> {
        save(&self.path, &self.old, (self.sections.len() > 1).then(|| self.sections.concat()))?;
        written.push(self.path.clone());
        Ok(())
    }
}
