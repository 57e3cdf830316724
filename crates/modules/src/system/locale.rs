//! `locale`: the host's `LANG`, and the locales that are compiled for it.

use std::path::Path;

use brine_value::{Map, Value, map};

use super::assignments;
use crate::error::{Error, Result};
use crate::file::shared::{self, push_line};
use crate::function::{Context, FromValue, Line, Plan, Report, functions, states};
use crate::process::{Output, Tool};
use crate::service::is_systemd_running;

const SYSTEMD_CONFIG: &str = "/etc/locale.conf";
/// What `locale-gen` compiles, and what it could: on each line a name and its character map.
const CHOSEN: &str = "/etc/locale.gen";
const SUPPORTED: &str = "/usr/share/i18n/SUPPORTED";
const SOURCES: &str = "/usr/share/i18n/locales";

/// `language_TERRITORY.codeset@modifier charmap`, of which only the language is required.
struct Locale(String);

functions!(
    /// Lists the locales that are compiled.
    ///
    /// CLI Example: `salt '*' locale.list_avail`
    #[function("locale.list_avail", Reads)]
    fn list_avail(cx: &mut Context) -> Result<Vec<String>> {
        Ok(Tool::find("locale")?.args(["-a"]).run(cx)?.checked()?.lines().map(String::from).collect())
    }

    /// Says whether a locale is compiled, however its codeset is spelt.
    ///
    /// CLI Example: `salt '*' locale.avail en_US.UTF-8`
    #[function("locale.avail", Reads)]
    fn avail(cx: &mut Context, locale: Locale) -> Result<bool> {
        locale.is_compiled(cx)
    }

    /// Gives the host's LANG, or an empty string.
    ///
    /// CLI Example: `salt '*' locale.get_locale`
    #[function("locale.get_locale", Reads)]
    fn get_locale(cx: &mut Context) -> Result<String> {
        let (path, variable) = config(cx)?;
        Ok(assignments::get(path, variable)?.unwrap_or_default())
    }

    /// Sets the host's LANG, for the logins and services that start from now on.
    ///
    /// CLI Example: `salt '*' locale.set_locale en_US.UTF-8`
    #[function("locale.set_locale", Changes)]
    fn set_locale(cx: &mut Context, locale: Locale) -> Result<bool> {
        let (path, variable) = config(cx)?;
        if let Some(localectl) = Tool::find("localectl").ok().filter(|_| is_systemd_running()) {
            // It drops what it is not given. If it refuses, as Debian's does, the file is written all the same.
            let others = assignments::read(path)?
                .into_iter()
                .filter(|(it, _)| it.starts_with("LC_") || it == "LANGUAGE");
            let all = [("LANG".into(), locale.name().into())].into_iter().chain(others);
            localectl
                .args(["set-locale"])
                .args(all.map(|(name, value)| format!("{name}={value}")))
                .run(cx)?;
        }
        assignments::set(path, variable, locale.name()).map(|()| true)
    }

    /// Compiles a locale, and says whether that worked. With `verbose`, gives what the compiler said.
    ///
    /// CLI Example: `salt '*' locale.gen_locale en_US.UTF-8`
    #[function("locale.gen_locale", Changes)]
    fn gen_locale(cx: &mut Context, locale: Locale, #[default_to(false)] verbose: bool) -> Result<Value> {
        Ok(match locale.compile(cx, &mut Map::new())? {
            Some(Output { code, stdout, stderr, .. }) if verbose => {
                map! { "retcode" => code, "stdout" => stdout, "stderr" => stderr }.into()
            }
            Some(_) => locale.is_compiled(cx)?.into(),
            None => false.into(),
        })
    }
);

states!(
    /// Sets the host's LANG.
    #[state("locale.system")]
    fn system(cx: &mut Context, name: Locale) -> Result<Plan> {
        let shown = name.0.clone();
        if get_locale(cx)? == name.name() {
            return Ok(Plan::unchanged(format!("System locale {shown} already set")));
        }
        Ok(Plan::change(
            Report::pending(format!("System locale {shown} needs to be set"), Map::new()),
            |cx| {
                Ok(match set_locale(cx, name) {
                    Ok(_) => Report::done(format!("Set system locale {shown}"), map! { "locale" => shown }),
                    Err(error) => Report::failed(format!("Failed to set system locale: {error}"), Map::new()),
                })
            },
        ))
    }

    /// Compiles a locale that the host lacks.
    #[state("locale.present")]
    fn present(cx: &mut Context, name: Locale) -> Result<Plan> {
        let shown = name.0.clone();
        if name.is_compiled(cx)? {
            return Ok(Plan::unchanged(format!("Locale {shown} is already present")));
        }
        Ok(Plan::change(
            Report::pending(format!("Locale {shown} needs to be generated"), Map::new()),
            move |cx| {
                let mut changes = Map::new();
                let reason = match name.compile(cx, &mut changes) {
                    Ok(Some(_)) if name.is_compiled(cx)? => {
                        return Ok(Report::done(
                            format!("Generated locale {shown}"),
                            map! { "locale" => shown },
                        ));
                    }
                    Ok(output) => output.map(|output| output.stderr).filter(|said| !said.is_empty()),
                    Err(error) => Some(error.into_text()),
                };
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                Ok(Report::failed(format!("Failed to generate locale {shown}{reason}"), changes))
            },
        ))
    }
);

impl Locale {
    fn name(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    /// The name of its source, such as `de_DE@euro`, and its codeset.
    fn parts(&self) -> (String, &str) {
        let (main, modifier) = self.name().split_at(self.name().find('@').unwrap_or(self.name().len()));
        let (language, codeset) = main.split_once('.').unwrap_or((main, ""));
        (format!("{language}{modifier}"), codeset)
    }

    fn is(&self, other: &str) -> bool {
        let key = |locale: &Self| {
            let (source, codeset) = locale.parts();
            (source.to_lowercase(), codeset.to_lowercase().replace('-', ""))
        };
        key(self) == key(&Self(other.into()))
    }

    fn is_compiled(&self, cx: &mut Context) -> Result<bool> {
        Ok(list_avail(cx)?.iter().any(|name| self.is(name)))
    }

    /// `None` if the host has no source for it.
    fn compile(&self, cx: &Context, changes: &mut Map) -> Result<Option<Output>> {
        let (source, codeset) = self.parts();
        if !Path::new(SOURCES).is_dir() {
            return Err(Error::Execution(format!(
                "Locale \"{}\" is not available: there is no {SOURCES}",
                self.0
            )));
        } else if !Path::new(SOURCES).join(&source).is_file() {
            return Ok(None);
        }
        let supported = shared::read(SUPPORTED)?.unwrap_or_default();
        let supported = String::from_utf8_lossy(&supported);
        let listed = supported.lines().find(|line| self.is(line)).and_then(|line| line.split_once(' '));
        let codeset = if codeset.eq_ignore_ascii_case("utf8") { "UTF-8" } else { codeset };
        let (name, charmap) = self.0.split_once(' ').or(listed).unwrap_or((self.name(), codeset));
        if charmap.is_empty() {
            return Ok(None);
        }
        let tool = match Tool::find("locale-gen") {
            Ok(tool) if Path::new(CHOSEN).is_file() => {
                if shared::edit(CHOSEN, |old| {
                    Ok(with_chosen(old.unwrap_or_default(), &format!("{name} {charmap}")))
                })? {
                    changes.set(CHOSEN, name);
                }
                tool.args((family(cx) == "Debian").then_some("--keep-existing"))
            }
            _ => Tool::find("localedef")?.args(["--force", "-i", &source, "-f", charmap, name]),
        };
        tool.run(cx).map(Some)
    }
}

impl FromValue for Locale {
    fn from_value(value: Value) -> std::result::Result<Self, &'static str> {
        let line = Line::from_value(value)?;
        let is_part = |part: &&str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "_.@-".contains(c))
        };
        let parts: Vec<_> = line.split_whitespace().collect();
        let is_valid = matches!(parts.len(), 1 | 2) && parts.iter().all(is_part);
        is_valid.then(|| Self(parts.join(" "))).ok_or("that of a locale, such as en_US.UTF-8")
    }
}

/// Prefers to bring back a line that is a comment.
fn with_chosen(old: &[u8], entry: &str) -> Vec<u8> {
    let is_entry = |line: &[u8]| String::from_utf8_lossy(line).split_whitespace().eq(entry.split(' '));
    let mut lines: Vec<_> = shared::lines(old).collect();
    let mut new = old.to_vec();
    if lines.iter().any(|line| is_entry(line)) {
        return new;
    }
    match lines.iter().position(|line| line.strip_prefix(b"#").is_some_and(is_entry)) {
        Some(at) => {
            lines[at] = lines[at][1..].trim_ascii_start();
            new = lines.concat();
        }
        None => push_line(&mut new, entry.as_bytes()),
    }
    new
}

fn family(cx: &Context) -> String {
    cx.host.grains().get_str("os_family").map(Value::to_string).unwrap_or_default()
}

/// The file that holds the host's LANG, and what it calls that.
fn config(cx: &Context) -> Result<(&'static str, &'static str)> {
    let has_systemd = is_systemd_running() || Path::new(SYSTEMD_CONFIG).exists();
    Ok(match family(cx).as_str() {
        "Debian" => ("/etc/default/locale", "LANG"),
        _ if has_systemd => (SYSTEMD_CONFIG, "LANG"),
        "RedHat" => ("/etc/sysconfig/i18n", "LANG"),
        "Suse" => ("/etc/sysconfig/language", "RC_LANG"),
        other => {
            return Err(Error::Execution(format!(
                "Brine cannot manage the locale on {other} without systemd"
            )));
        }
    })
}
