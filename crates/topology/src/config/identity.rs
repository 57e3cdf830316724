//! A node's id and role.

use std::fs;

use brine_proto::{NodeId, Role};
use brine_value::Value;

use super::folder::Folder;
use super::paths::root_dir;
use super::settings::Settings;
use crate::problem::Report;
use crate::{Problem, document};

const ID_HINT: &str = "set `id` to the name of this node, in quotes";

/// After an error it gives a stand-in, so that the rest of the config is still checked.
pub(super) fn id(folder: &Folder, report: &mut Report) -> NodeId {
    Settings::new(&folder.master, report)
        .parsed("id", ID_HINT)
        .or_else(|| minion_id(folder, report))
        .unwrap_or_else(|| "localhost".parse().expect("a valid id"))
}

pub(super) fn role(folder: &Folder, id: &NodeId, expect: Option<Role>, report: &mut Report) -> Role {
    if let Some(topology) = &folder.topology {
        let role = topology.role_of(id);
        let file = folder.topology_file();
        if let Some(expected) = expect.filter(|&expected| expected != role) {
            let message =
                format!("the topology makes `{id}` a {role}, but it was started as salt-{expected}");
            let hint = format!("start it as salt-{role} or `brine node`, or correct its `id`");
            report.errors.push(Problem::new(&file, message, hint));
        } else if role == Role::Minion && folder.master.exists() {
            let message =
                format!("`{id}` is not among the relays, so it is a minion despite its `master` file");
            report.warnings.push(Problem::new(&file, message, "list it under `relays`, or correct its `id`"));
        }
        return role;
    }
    if folder.master.get("syndic_master").is_some_and(Value::is_truthy) {
        // Also as `salt-master`, which Salt runs beside each syndic: as a master it would start a second tree.
        return Role::Syndic;
    }
    if expect == Some(Role::Syndic) && !folder.has_topology_file {
        let hint = "set `syndic_master` to the parent's host, or list this node in topology.yaml";
        let message = "salt-syndic needs a parent, and `syndic_master` is not set";
        report.errors.push(folder.master.problem(&["syndic_master"], message, hint));
    }
    expect.unwrap_or(if folder.master.exists() { Role::Master } else { Role::Minion })
}

fn minion_id(folder: &Folder, report: &mut Report) -> Option<NodeId> {
    let options = folder.options_for(Role::Minion);
    let id = Settings::new(options, report)
        .parsed("id", ID_HINT)
        .or_else(|| cached_id(folder, report))
        .or_else(|| host_id(folder, report))?;
    let mut settings = Settings::new(options, report);
    match settings.text("append_domain") {
        Some(domain) if !id.as_str().ends_with(&domain) && !id.as_str().ends_with('.') => {
            format!("{id}.{domain}").parse().map_or_else(
                |error| settings.refuse("append_domain", format!("is wrong: {error}"), "give a domain name"),
                Some,
            )
        }
        _ => Some(id),
    }
}

/// The id that Salt chose for this host when it first ran.
fn cached_id(folder: &Folder, report: &mut Report) -> Option<NodeId> {
    let mut settings = Settings::new(folder.options_for(Role::Minion), report);
    if settings.flag("minion_id_caching") == Some(false) {
        return None;
    }
    let files = [folder.dir.join("minion_id"), root_dir(&mut settings).join("etc/salt/minion_id")];
    files.iter().find_map(|file| {
        let text = report.keep(document::read(file))??;
        let name = text.lines().next().map(str::trim).filter(|name| !matches!(*name, "" | "localhost"))?;
        report.keep(
            name.parse::<NodeId>()
                .map_err(|error| Problem::new(file, error.to_string(), ID_HINT).at(Some(1))),
        )
    })
}

fn host_id(folder: &Folder, report: &mut Report) -> Option<NodeId> {
    let options = folder.options_for(Role::Minion);
    let unusable = |reason: String| {
        Problem::new(&options.main_file, format!("the host's name cannot serve as an id: {reason}"), ID_HINT)
    };
    let host = report.keep(nix::unistd::gethostname().map_err(|error| unusable(error.to_string())))?;
    let host = host.to_string_lossy();
    let mut relays = folder.topology.iter().flat_map(|topology| topology.relay_ids());
    if let Some(relay) = relays.find(|relay| relay.as_str() == host) {
        return Some(relay.clone());
    }
    let hosts = fs::read_to_string("/etc/hosts").unwrap_or_default();
    let name = adjusted(qualified(&host, &hosts), &mut Settings::new(options, report));
    report.keep(name.parse::<NodeId>().map_err(|error| unusable(error.to_string())))
}

/// The host's full name, if the hosts file has it. DNS could be slow, or change the id from run to run.
fn qualified<'a>(host: &'a str, hosts: &'a str) -> &'a str {
    let prefix = format!("{host}.");
    let mut entries =
        hosts.lines().map(|line| line.split('#').next().unwrap_or(line).split_whitespace().skip(1));
    let canonical =
        entries.find(|names| names.clone().any(|name| name == host)).and_then(|mut names| names.next());
    canonical.filter(|name| name.starts_with(&prefix)).unwrap_or(host)
}

/// Applies the keys that shape a guessed id.
fn adjusted(name: &str, settings: &mut Settings) -> String {
    let domain_start = match settings.value("minion_id_remove_domain") {
        Some(Value::Str(domain)) => {
            let suffix = format!(".{domain}").to_ascii_lowercase();
            name.to_ascii_lowercase().strip_suffix(&suffix).map(str::len)
        }
        _ => settings.flag("minion_id_remove_domain").filter(|&remove| remove).and(name.find('.')),
    };
    let name = &name[..domain_start.unwrap_or(name.len())];
    if settings.flag("minion_id_lowercase") == Some(true) { name.to_lowercase() } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use brine_value::map;

    use super::super::options::Options;
    use super::*;

    #[test]
    fn the_hosts_file_qualifies_a_short_name() {
        let hosts =
            "127.0.0.1 localhost box\n# 192.0.2.1 web1.old web1\n192.0.2.2 web1.example.com web1 # ours\n";
        assert_eq!(qualified("web1", hosts), "web1.example.com");
        assert_eq!(qualified("box", hosts), "box");
        assert_eq!(qualified("db1", hosts), "db1");
    }

    #[test]
    fn a_guessed_id_is_shaped_by_its_keys() {
        for (values, expected) in [
            (map! { "minion_id_lowercase" => true }, "web1.eu.example.com"),
            (map! { "minion_id_remove_domain" => true }, "Web1"),
            (map! { "minion_id_remove_domain" => "example.COM" }, "Web1.eu"),
            (map! { "minion_id_remove_domain" => "example.org" }, "Web1.eu.Example.com"),
        ] {
            let mut options = Options::empty("minion".into());
            options.values = values;
            let name = adjusted("Web1.eu.Example.com", &mut Settings::new(&options, &mut Report::default()));
            assert_eq!(name, expected);
        }
    }
}
