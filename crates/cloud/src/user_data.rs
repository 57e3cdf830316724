//! What a host runs at its first boot: our script, beside the user's own data.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_modules::http::Url;
use brine_value::{Map, yaml};

use crate::config::read_text;
use crate::settings::Settings;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 << 10;
/// As many bytes as make one line of base64 in MIME.
const BYTES_PER_LINE: usize = 57;
const SCRIPT: &str = include_str!("join.sh");
const NO_INSTALLER: &str =
    "    echo 'brine is not installed: set brine_package_url or brine_install_command' >&2\n    exit 1";

/// `minion` is the config of a host that is to join.
pub fn compose(settings: &Settings, minion: Option<&Map>) -> Result<Option<String>> {
    let own = match settings.text("userdata_file")? {
        Some(file) => Some(read_text(Path::new(&file))?),
        None => settings.text("userdata")?,
    };
    let data = match (own, minion.map(|minion| script(settings, minion)).transpose()?) {
        (Some(own), Some(ours)) => Some(multipart(&own, &ours)),
        (own, ours) => own.or(ours),
    };
    let size = data.as_ref().map_or(0, String::len);
    ensure!(
        size <= MAX_BYTES,
        "the user data has {size} bytes, and the limit is 16 KiB ({MAX_BYTES})\n\
         hint: move part of `userdata`, `minion` or `grains` into states"
    );
    Ok(data)
}

fn script(settings: &Settings, minion: &Map) -> Result<String> {
    let config = quoted(&yaml::dump(&minion.clone().into(), &yaml::Style::default()));
    // Each half is filled in apart, so that users' text is never searched for a mark.
    let (first, second) = SCRIPT.split_once("@CONFIG@").unwrap_or_default();
    Ok([&first.replace("@INSTALL@", &installer(settings)?), &config, second].concat())
}

fn installer(settings: &Settings) -> Result<String> {
    let url = match (settings.text("brine_install_command")?, settings.text("brine_package_url")?) {
        (Some(_), Some(_)) => bail!("set `brine_install_command` or `brine_package_url`, not both"),
        (Some(command), None) => return Ok(format!("    sh -ec {}", quoted(&command))),
        (None, Some(url)) => url,
        (None, None) => return Ok(NO_INSTALLER.into()),
    };
    let hash = settings.text("brine_package_sha256")?.unwrap_or_default().to_ascii_lowercase();
    let is_hash = hash.len() == 64 && hex::decode(&hash).is_ok();
    ensure!(
        is_hash,
        "`brine_package_url` needs the file's SHA-256, as 64 hex digits, in `brine_package_sha256`"
    );
    let (name, install) = match Url::parse(&url)?.path().rsplit('.').next() {
        Some("deb") => ("brine.deb", "dpkg -i \"$package\""),
        Some("rpm") => ("brine.rpm", "rpm -U \"$package\""),
        _ => ("brine", "install -m 755 \"$package\" /usr/bin/brine"),
    };
    let lines = [
        format!("url={} package=$(mktemp -d)/{name}", quoted(&url)),
        "curl -fsSL --retry 5 -o \"$package\" \"$url\" || wget -qO \"$package\" \"$url\"".into(),
        format!("echo \"{hash}  $package\" | sha256sum -c -"),
        // Another installer often holds the package manager's lock at the first boot.
        format!("for try in 1 2 3 4 5 6; do {install} && break; sleep 20; done"),
        "rm -r \"${package%/*}\"".into(),
    ];
    Ok(lines.map(|line| format!("    {line}")).join("\n"))
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// cloud-init runs scripts in the order of their names, so the user's may install Brine. It names some of
/// those itself: `runcmd`, and `part-001` and so on.
fn multipart(own: &str, ours: &str) -> String {
    let boundary = hex::encode(&digest(&SHA256, [own, ours].concat().as_bytes()).as_ref()[..16]);
    let start = own.get(..13).unwrap_or_default().to_ascii_lowercase();
    let is_mime = ["content-type:", "mime-version:"].contains(&start.as_str());
    let own = if is_mime { own.to_owned() } else { part("1-userdata", own) };
    format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n\
         --{boundary}\n{own}\n--{boundary}\n{}\n--{boundary}--\n",
        part("zz-brine", ours)
    )
}

fn part(name: &str, text: &str) -> String {
    // cloud-init tells the other kinds by their first line.
    let kinds = [("#!", "x-shellscript"), ("#cloud-config\n", "cloud-config")];
    let kind = kinds.iter().find(|(start, _)| text.starts_with(start)).map_or("plain", |(_, kind)| kind);
    let head =
        format!("Content-Type: text/{kind}; charset=utf-8\nContent-Disposition: attachment; filename={name}");
    if text.is_ascii() {
        return format!("{head}\n\n{text}");
    }
    let lines: Vec<_> = text.as_bytes().chunks(BYTES_PER_LINE).map(|it| BASE64_STANDARD.encode(it)).collect();
    format!("{head}\nContent-Transfer-Encoding: base64\n\n{}", lines.join("\n"))
}
