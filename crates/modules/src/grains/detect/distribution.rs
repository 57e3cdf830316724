//! The `os*` and `lsb_*` grains, with the quirks that state trees have come to rely on.

use std::collections::BTreeMap;

use brine_value::{Map, Value};

use super::{Root, version_parts};

/// `os` by the first ten letters of the distribution's name, without "Linux" and spaces, in lower case.
#[rustfmt::skip]
const NAMES: &[(&str, &str)] = &[
    ("alibabaclo", "Alinux"), ("almalinuxk", "AlmaLinux"), ("amazonami", "Amazon"), ("cloudserve", "CloudLinux"),
    ("enterprise", "OEL"), ("gentoobase", "Gentoo"), ("linuxmint", "Mint"), ("neon", "KDE neon"),
    ("oracleserv", "OEL"), ("photon", "VMware Photon OS"), ("pop!_os", "Pop"), ("redhatente", "RedHat"),
    ("scientific", "ScientificLinux"), ("sles", "SUSE"), ("slesexpand", "RES"), ("univention", "Univention"),
];

/// Each `os_family`, with the words in os-release's `ID` and `ID_LIKE` that show it.
#[rustfmt::skip]
const FAMILIES: &[(&str, &[&str])] = &[
    ("Debian", &["debian", "ubuntu", "devuan", "deepin", "cumulus-linux"]),
    ("RedHat", &["rhel", "fedora", "centos", "amzn", "ol", "photon", "altlinux", "openeuler", "xenenterprise"]),
    ("Suse", &["suse", "opensuse", "sles", "sled", "sles_sap"]),
    ("Arch", &["arch", "archarm", "manjaro"]),
    ("Alpine", &["alpine"]),
    ("Gentoo", &["gentoo", "funtoo"]),
];

pub fn detect(root: &Root, grains: &mut Map) {
    let release = Assignments::parse(root.read("etc/os-release").or_else(|| root.read("usr/lib/os-release")));
    let lsb = Assignments::parse(root.read("etc/lsb-release"));
    let mut full_name = release.get("NAME").or(lsb.get("DISTRIB_ID")).unwrap_or("Linux");
    let mut os = short_name(full_name);

    // Where /etc/lsb-release names the distribution, Salt believes it over os-release.
    let (lsb_id, mut version, mut codename) = match lsb.get("DISTRIB_ID") {
        Some(id) => (id, lsb.get("DISTRIB_RELEASE"), lsb.get("DISTRIB_CODENAME")),
        None => (
            full_name,
            release.get("VERSION_ID"),
            release.get("VERSION_CODENAME").or(release.get("PRETTY_NAME")),
        ),
    };
    if let Some((vendor @ ("suse" | "opensuse"), cpe_version)) = release.get("CPE_NAME").and_then(parse_cpe) {
        os = "SUSE".to_owned();
        full_name = if full_name == "openSUSE Leap" { "Leap" } else { full_name };
        version = if vendor == "opensuse" { Some(cpe_version) } else { version };
    }
    if matches!(os.as_str(), "Rocky" | "AlmaLinux") {
        codename = codename.map(|codename| parenthesised(codename).unwrap_or(codename));
    }
    // These two give only the major release in os-release.
    if codename.is_some_and(|name| name.starts_with("CentOS Linux 7") || name.starts_with("CentOS Linux 8")) {
        version = None;
    }
    let lsb_grains = [
        ("id", Some(lsb_id)),
        ("release", version),
        ("codename", codename),
        ("description", lsb.get("DISTRIB_DESCRIPTION")),
    ];
    grains.extend(
        lsb_grains
            .into_iter()
            .filter_map(|(name, value)| Some((format!("lsb_distrib_{name}").into(), value?.into()))),
    );

    let own_codename = release.get("VERSION_CODENAME").or_else(|| parenthesised(release.get("VERSION")?));
    let mut codename = codename
        .filter(|name| !name.is_empty() && !name.contains("Red Hat"))
        .or(own_codename)
        .map(str::to_owned);
    if let (Some(product), Some(supported)) =
        (release.get("SUSE_SUPPORT_PRODUCT"), release.get("SUSE_SUPPORT_PRODUCT_VERSION"))
    {
        codename = Some(
            release.get("SUSE_PRETTY_NAME").map_or_else(|| format!("{product} {supported}"), str::to_owned),
        );
        version = Some(supported);
        full_name = if product == "SUSE Linux Micro" { "SL-Micro" } else { full_name };
    }
    let version = version.map_or_else(|| fallback_version(root, &release), str::to_owned);

    let family = family(&release).unwrap_or(&os);
    let machine = grains.get_str("cpuarch").map(Value::to_string).unwrap_or_default();
    grains.set("osarch", if family == "Debian" { debian_architecture(&machine) } else { &machine });
    grains.set("os", os.as_str());
    grains.set("os_family", family);
    grains.set("osfullname", full_name);
    grains.set("oscodename", codename.unwrap_or_default());
    grains.set("osrelease", version.as_str());
    if !version.is_empty() {
        add_version_grains(grains, &os, full_name, &version);
    }
}

fn add_version_grains(grains: &mut Map, os: &str, full_name: &str, version: &str) {
    let parts = version_parts(version);
    let major = parts.first().cloned().unwrap_or_default();
    let name = if matches!(os, "Debian" | "Raspbian" | "AlmaLinux") { os } else { full_name };
    let number = if matches!(os, "Ubuntu" | "Pop" | "NixOS") { version.into() } else { major.to_string() };
    grains.set("osfinger", format!("{name}-{number}"));
    grains.set("osrelease_info", parts);
    if major.as_int().is_some() {
        grains.set("osmajorrelease", major);
    }
}

/// The `NAME=value` lines of a release file.
struct Assignments(BTreeMap<String, String>);

impl Assignments {
    fn parse(text: Option<String>) -> Self {
        let assignment = |line: &str| {
            let (name, value) = line.trim().split_once('=')?;
            Some((name.to_owned(), shlex::split(value)?.join(" ").trim().to_owned()))
        };
        Self(text.unwrap_or_default().lines().filter_map(assignment).collect())
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

fn short_name(full_name: &str) -> String {
    let name = full_name.replace(" GNU/Linux", "").replace(" Linux", "");
    let key: String = name.to_lowercase().chars().filter(|&c| c != ' ').take(10).collect();
    NAMES.iter().find(|(known, _)| *known == key).map_or(name, |(_, os)| (*os).to_owned())
}

fn family(release: &Assignments) -> Option<&'static str> {
    let mut ids =
        ["ID", "ID_LIKE"].into_iter().filter_map(|name| release.get(name)).flat_map(str::split_whitespace);
    let has_member =
        |members: &[&str], id: &str| members.iter().any(|member| member.eq_ignore_ascii_case(id));
    ids.find_map(|id| FAMILIES.iter().find(|(_, members)| has_member(members, id))).map(|(family, _)| *family)
}

/// The vendor and version in `cpe:/o:vendor:product:version` or `cpe:2.3:o:vendor:product:version`.
fn parse_cpe(cpe: &str) -> Option<(&str, &str)> {
    match cpe.split(':').collect::<Vec<_>>()[..] {
        ["cpe", "2.3", _, vendor, _, version, ..] | ["cpe", _, vendor, _, version, ..] => {
            Some((vendor, version))
        }
        _ => None,
    }
}

fn parenthesised(text: &str) -> Option<&str> {
    Some(text.split_once('(')?.1.split_once(')')?.0)
}

fn fallback_version(root: &Root, release: &Assignments) -> String {
    let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
    let centos = || Some(root.read("etc/centos-release")?.split_whitespace().find(is_number)?.to_owned());
    let stated = || release.get("VERSION_ID").map(str::to_owned);
    centos().or_else(stated).or_else(|| root.read("etc/debian_version")).unwrap_or_default()
}

/// What `dpkg --print-architecture` would say. Our own word size tells a 32-bit system on a 64-bit kernel.
fn debian_architecture(machine: &str) -> &str {
    match (machine, cfg!(target_pointer_width = "64")) {
        ("x86_64", true) => "amd64",
        ("x86_64" | "i486" | "i586" | "i686", _) => "i386",
        ("aarch64", true) => "arm64",
        ("aarch64" | "armv6l" | "armv7l" | "armv8l", _) => "armhf",
        ("ppc64le", _) => "ppc64el",
        ("loongarch64", _) => "loong64",
        _ => machine,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::detect::detect_in;

    #[test]
    fn distributions_get_the_grains_that_salt_gives_them() {
        let cases =
            brine_value::json::parse(include_str!("../../../tests/recorded/distributions.json")).unwrap();
        for (name, case) in cases.as_map().unwrap() {
            let part = |name| case.as_map().unwrap().get_str(name).unwrap().as_map().unwrap();
            let files: Vec<_> = part("files")
                .iter()
                .map(|(path, text)| (path.as_str().unwrap(), text.as_str().unwrap()))
                .collect();
            let mut grains = detect_in(&files, Map::new(), detect);
            grains.remove_str("osarch");
            assert_eq!(&grains, part("grains"), "{name}");
        }
    }
}
