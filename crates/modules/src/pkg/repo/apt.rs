//! What the arguments of `pkgrepo` mean on apt.

use std::path::{Path, PathBuf};

use brine_value::{Map, Value};

use super::entry::Entry;
use super::fields::truth;
use super::keys::{Key, KeyId, Origin};
use super::sources::{Sources, Wanted, is_deb822};
use super::{Change, read_keywords};
use crate::cmd::options::Separated;
use crate::error::{Error, Result};
use crate::function::{Context, Line, Switch, Word, argument_group};
use crate::pkg::options::Scope;
use crate::pkg::{grain, list, refresh_if};
use crate::process::Tool;

argument_group!(
    pub struct Arguments {
        file: Option<Line>,
        _type: Option<Word>,
        uri: Option<Word>,
        dist: Option<Word>,
        comps: Option<Separated<String>>,
        architectures: Option<Separated<String>>,
        signedby: Option<Word>,
        trusted: Option<String>,
        types: Option<Vec<Word>>,
        uris: Option<Vec<Word>>,
        suites: Option<Vec<Word>>,
        comments: Option<Vec<Line>>,
        #[default_to(false)]
        clean_file: bool,
        #[default_to(false)]
        consolidate: bool,
        #[default_to(true)]
        refresh: Switch,
        refresh_db: Option<Switch>,
        key_url: Option<String>,
        key_text: Option<String>,
        keyid: Option<Vec<KeyId>>,
        keyserver: Option<Word>,
        #[default_to(true)]
        aptkey: bool,
        #[default_to(true)]
        allow_insecure_key: bool,
        saltenv: Option<String>,
    }
);

pub fn list_repos() -> Result<Map> {
    let (sources, mut repos) = (Sources::read(None)?, Map::new());
    for details in sources.all().map(|found| sources.describe(&found)) {
        let uri = details.get_str("uri").cloned().unwrap_or_default();
        if let Value::List(entries) = repos.entry(uri).or_insert(Value::List(Vec::new())) {
            entries.push(details.into());
        }
    }
    Ok(repos)
}

pub fn get(cx: &Context, name: &str) -> Result<Map> {
    let sources = Sources::read(None)?;
    let found = entry_of(cx, name)?.and_then(|entry| sources.find(&entry).into_iter().next());
    Ok(found.map(|found| sources.describe(&found)).unwrap_or_default())
}

pub fn configure(cx: &Context, name: &str, is_enabled: Option<bool>, keywords: &Map) -> Result<Change> {
    let arguments: Arguments = read_keywords(keywords)?;
    let wanted = arguments.wanted(cx, name, is_enabled)?;
    let key = arguments.key(&wanted.entry)?;
    let refresh = arguments.refresh_db.unwrap_or(arguments.refresh);
    let mut sources = Sources::read(wanted.file.as_deref())?;
    let describe =
        |sources: &Sources| sources.best(&wanted).map(|it| sources.describe(&it)).unwrap_or_default();
    let old = describe(&sources);
    if name.starts_with("ppa:") {
        return configure_ppa(name, old, wanted, refresh);
    }

    sources.ensure(&wanted);
    let mut new = describe(&sources);
    let key = key.filter(|key| sources.is_changed() || key.is_missing());
    new.extend(
        key.as_ref().filter(|key| key.is_missing()).and_then(Key::file).map(|it| ("key".into(), it.into())),
    );
    if !sources.is_changed() && key.is_none() {
        return Ok(Change::none(old));
    }
    Ok(Change::new(old, new, move |cx, written| {
        // First, since a source that apt cannot verify would fail every refresh.
        if let Some(key) = key {
            key.install(cx, written)?;
        }
        sources.save(written)?;
        refresh_if(cx, Some(refresh), &Scope::default())
    }))
}

/// Only `add-apt-repository` knows a PPA's key.
fn configure_ppa(name: &str, old: Map, mut wanted: Wanted, refresh: Switch) -> Result<Change> {
    let mut sources = Sources::read(None)?;
    let Some(found) = sources.best(&wanted) else {
        if wanted.entry.is_disabled {
            return Ok(Change::none(old));
        }
        let name = name.to_owned();
        return Ok(Change::new(old, Map::new(), move |cx, written| {
            Tool::find("add-apt-repository")?.args(["--yes", "--no-update", &name]).run(cx)?.checked()?;
            written.push("/etc/apt/sources.list.d".into());
            refresh_if(cx, Some(refresh), &Scope::default())
        }));
    };
    if found.entry.is_disabled == wanted.entry.is_disabled {
        return Ok(Change::none(old));
    }
    // It keeps the address and the key that it was given.
    let is_disabled = wanted.entry.is_disabled;
    wanted.entry = Entry { is_disabled, ..found.entry };
    (wanted.is_whole_stanza, wanted.file, wanted.clean_file) = (true, None, false);
    wanted.entry.options.retain(|(_, value)| !value.contains('\n'));
    sources.ensure(&wanted);
    let new = sources.best(&wanted).map(|found| sources.describe(&found)).unwrap_or_default();
    Ok(Change::new(old, new, move |cx, written| {
        sources.save(written)?;
        refresh_if(cx, Some(refresh), &Scope::default())
    }))
}

/// The change, and what `pkg.del_repo` says of it.
pub fn remove(cx: &Context, name: &str) -> Result<(Change, String)> {
    let mut sources = Sources::read(None)?;
    let files = entry_of(cx, name)?.map(|entry| sources.remove(&entry)).unwrap_or_default();
    if files.is_empty() {
        return Ok((Change::none(Map::new()), format!("Repo {name} doesn't exist in the sources.list(s)")));
    }
    let sentences = files.iter().map(|(path, is_useless)| match is_useless {
        true => format!("File {} containing repo '{name}' has been removed.", path.display()),
        false => format!("Repo '{name}' has been removed from {}.\n", path.display()),
    });
    let change = Change::new(Map::new(), Map::new(), move |cx, written| {
        sources.save(written)?;
        refresh_if(cx, Some(Switch(true)), &Scope::default())
    });
    Ok((change, sentences.collect()))
}

/// A PPA has both types, and either of the addresses that Launchpad has had.
fn entry_of(cx: &Context, name: &str) -> Result<Option<Entry>> {
    let Some(ppa) = name.strip_prefix("ppa:") else {
        return Ok(Entry::from_line(name).filter(|_| !name.trim().contains(['\n', '\r', '\0'])));
    };
    let is_valid = ppa.chars().all(|c| c.is_ascii_alphanumeric() || "./+-_".contains(c));
    if !is_valid || ppa.split('/').count() != 2 || grain(cx, "os") == "Debian" {
        return Err(Error::Execution(format!("cannot parse \"ppa:\" style repo definitions: {name}")));
    }
    let hosts = ["https://ppa.launchpadcontent.net", "http://ppa.launchpad.net"];
    Ok(Some(Entry {
        types: vec!["deb".into(), "deb-src".into()],
        uris: hosts.iter().map(|host| format!("{host}/{ppa}/ubuntu")).collect(),
        suites: vec![grain(cx, "oscodename")],
        ..Entry::default()
    }))
}

impl Arguments {
    fn wanted(&self, cx: &Context, name: &str, is_enabled: Option<bool>) -> Result<Wanted> {
        let refuse = |problem: &str| Err(Error::Invocation(problem.to_owned()));
        let Some(alias) = entry_of(cx, name)? else {
            return refuse(&format!(
                "Name {name} is not valid. This must be the complete repo entry as seen in the sources file"
            ));
        };
        let file = self.file.as_ref().map(|file| PathBuf::from(&file.0));
        let is_whole_stanza = self.types.is_some() || self.uris.is_some() || self.suites.is_some();
        if file.as_ref().is_some_and(|file| !file.is_absolute()) {
            return refuse("file must be an absolute path");
        } else if self.clean_file && file.is_none() {
            return refuse("clean_file needs a file");
        } else if is_whole_stanza && !file.as_deref().is_some_and(is_deb822) {
            return refuse("types, uris and suites need a file whose name ends in .sources");
        }

        let mut entry = alias.clone();
        let choose = |field: &mut Vec<String>, all: &Option<Vec<Word>>, one: &Option<Word>| {
            let given: Vec<_> =
                all.as_deref().unwrap_or(one.as_slice()).iter().map(|it| it.0.clone()).collect();
            if !given.is_empty() {
                *field = given;
            }
        };
        choose(&mut entry.types, &self.types, &self._type);
        choose(&mut entry.uris, &self.uris, &self.uri);
        choose(&mut entry.suites, &self.suites, &self.dist);
        let words =
            |list: &Separated<String>| list.0.join(" ").split_whitespace().map(str::to_owned).collect();
        let [comps, architectures]: [Option<Vec<_>>; 2] =
            [&self.comps, &self.architectures].map(|it| it.as_ref().map(words));
        entry.comps = comps.unwrap_or(entry.comps);
        let trusted = self.trusted.as_deref().map(|it| if truth(it) == Some(true) { "yes" } else { "no" });
        let options = [
            ("arch", architectures.map(|all| all.join(",")).filter(|all| !all.is_empty())),
            ("signed-by", self.signedby.as_ref().map(|it| it.0.clone())),
            (
                "trusted",
                trusted.filter(|it| *it == "yes" || entry.option("trusted").is_some()).map(Into::into),
            ),
        ];
        for (key, value) in options.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            entry.set_option(key, value);
        }
        let comments =
            self.comments.as_ref().map(|all| all.iter().map(|it| &**it).collect::<Vec<_>>().join(" "));
        entry.comment = comments.or(entry.comment).map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        entry.is_disabled = is_enabled.map_or(entry.is_disabled, |is_enabled| !is_enabled);

        // One malformed line stops apt from working at all.
        let is_sound = |address| {
            let line = entry.to_line(&address);
            let is_flat = address[2].ends_with('/');
            Entry::from_line(&line).is_some_and(|read| {
                read.to_line(&address) == line
                    && read.comps == entry.comps
                    && read.addresses().eq([address.clone()])
                    && read.options == entry.options
            }) && is_flat == entry.comps.is_empty()
        };
        if !name.starts_with("ppa:") && !entry.addresses().all(is_sound) {
            let lines = list(entry.addresses().map(|address| entry.to_line(&address)));
            return refuse(&format!(
                "'{lines}' is not a valid source: it needs components, unless its suite ends in a slash, and no \
                 value may have a # or a ]"
            ));
        }
        let file = file.filter(|file| !self.consolidate || is_deb822(file));
        Ok(Wanted {
            entry,
            alias,
            file,
            is_whole_stanza,
            clean_file: self.clean_file,
            consolidate: self.consolidate,
        })
    }

    fn key(&self, entry: &Entry) -> Result<Option<Key>> {
        let refuse = |problem: &str| Err(Error::Invocation(problem.to_owned()));
        let (url, text) = (self.key_url.clone(), self.key_text.clone());
        let origin = match (url, text, self.keyid.clone(), &self.keyserver) {
            (None, None, None, _) => return Ok(None),
            (Some(url), ..) if !self.allow_insecure_key && url.trim().starts_with("http:") => {
                return refuse("Cannot have 'key_url' using http with 'allow_insecure_key' set to False");
            }
            // Salt too goes by the first of these that is given, though it means to refuse several.
            (_, _, Some(ids), Some(server)) => Origin::Server(server.0.clone(), ids),
            (_, _, Some(_), None) => return refuse("both keyserver and keyid options required."),
            (Some(url), ..) => Origin::Url(url, self.saltenv.clone()),
            (_, Some(text), ..) => Origin::Text(text),
        };
        let keyring = entry.option("signed-by").and_then(|all| all.split(',').find(|it| it.starts_with('/')));
        if keyring.is_none() && !(self.aptkey && super::keys::has_apt_key()) {
            return refuse(
                "missing 'signedby' option when apt-key is missing: give the key a file with signed-by=",
            );
        }
        Ok(Some(Key { origin, keyring: keyring.map(|it| Path::new(it).to_owned()) }))
    }
}
