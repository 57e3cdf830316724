//! What dpkg and apt know about packages and their files.

use std::collections::{BTreeMap, BTreeSet};

use brine_value::{Map, Value};

use super::{Apt, apt};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::pkg::inspect::{Files, query_format, records, utc_time};
use crate::pkg::options::Scope;
use crate::pkg::repo::fields::Syntax;
use crate::pkg::{Manager, strings};
use crate::process::Tool;

/// Salt's key, and dpkg's field.
const DETAILS: &str = "name=${Package} revision=${binary:Revision} architecture=${Architecture} \
    packager=${Maintainer} summary=${Summary} source=${source:Package} version=${Version} group=${Section} \
    size=${Size} vendor=${Origin} url=${Homepage} status=${db:Status-Abbrev} \
    install_date=${db-fsys:Last-Modified} description=${Description}";

pub fn info(cx: &Context, names: &[String], failhard: bool) -> Result<Map> {
    let format = format!("--showformat={}", query_format(DETAILS.split(' ')));
    let output = Tool::find("dpkg-query")?.args(["--show", &format]).operands(names).run(cx)?;
    if let Some(complaint) = output.complaint().filter(|_| failhard) {
        return Err(Error::Execution(format!("Error getting packages information: {complaint}")));
    }
    let mut packages = Map::new();
    for mut details in records(&output.stdout) {
        let status = details.remove_str("status").unwrap_or_default().to_string();
        let Some(name) = details.get_str("name").map(ToString::to_string) else { continue };
        if let Some(time) = details.get_str_mut("install_date") {
            *time = utc_time(time);
        }
        if let Some(Value::Str(description)) = details.get_str_mut("description") {
            description.push('\n');
        }
        details.extend(licenses(&name).map(|licenses| ("license".into(), licenses.into())));
        if status.chars().nth(1) == Some('i') {
            packages.set(name, details);
        }
    }
    Ok(packages)
}

fn licenses(name: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/usr/share/doc/{name}/copyright")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let found: BTreeSet<_> =
        text.lines().filter_map(|line| Some(line.strip_prefix("License:")?.trim())).collect();
    (!found.is_empty()).then(|| crate::pkg::list(found))
}

pub fn files(cx: &Context, names: &[String]) -> Result<Files> {
    let format = "--showformat=${db:Status-Status} ${binary:Package}\n${db-fsys:Files}";
    let output = Tool::find("dpkg-query")?.args(["--show", format]).operands(names).run(cx)?;
    let mut packages: Vec<(&str, Vec<String>)> = Vec::new();
    for line in output.stdout.lines() {
        match (line.strip_prefix(' '), packages.last_mut()) {
            (Some(path), Some((_, files))) => files.push(path.to_owned()),
            _ => packages.push((line, Vec::new())),
        }
    }
    let installed =
        |(heading, files): (&str, _)| Some((heading.strip_prefix("installed ")?.to_owned(), files));
    Ok((
        packages.into_iter().filter_map(installed).collect(),
        output.stderr.lines().map(Into::into).collect(),
    ))
}

pub fn owner(cx: &Context, path: &str) -> Result<String> {
    let output = Tool::find("dpkg-query")?.args(["--search"]).operands([path]).run(cx)?;
    let is_diversion = |line: &str| line.starts_with("diversion by ") || line.starts_with("local diversion ");
    let line = output.stdout.lines().find(|line| !is_diversion(line)).unwrap_or_default();
    Ok(line.split(':').next().unwrap_or_default().to_owned())
}

/// The fields of every version of the packages that match, or of all.
pub fn stanzas(cx: &Context, names: &[String]) -> Result<Vec<Vec<(String, String)>>> {
    let output = apt("apt-cache")?.args(["show"]).operands(names.iter().map(|it| pattern(it))).run(cx)?;
    Ok(output.stdout.split("\n\n").map(|stanza| Syntax::Deb822.fields(stanza.as_bytes())).collect())
}

/// Makes one of apt-patterns(7) of a name with a `*`.
fn pattern(name: &str) -> String {
    let expression = name.replace('.', "[.]").replace('+', "[+]").replace('*', ".*");
    if name.contains('*') { format!("?name(^{expression}$)") } else { name.to_owned() }
}

/// Highest first.
pub fn all_versions(cx: &Context, names: &[String]) -> Result<BTreeMap<String, Vec<String>>> {
    let patterns: Vec<_> =
        names.iter().map(|it| pattern(it)).chain(names.is_empty().then(|| pattern("*"))).collect();
    let mut packages = Apt.offers(cx, &strings(&patterns), &Scope::default())?;
    packages.retain(|_, versions| !versions.is_empty());
    Ok(packages)
}
