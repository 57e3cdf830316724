//! The settings for stock minions and syndics, and where Salt kept its keys on this host.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use brine_proto::{NodeId, Role};
use brine_target::Glob;
use brine_value::Value;

use super::folder::Folder;
use super::paths::salt_pki_dir;
use super::settings::Settings;
use super::{DAY, SECOND};
use crate::problem::Report;

const SIGNING_ALGORITHMS: [&str; 2] = ["PKCS1v15-SHA1", "PKCS1v15-SHA224"];
const SYNDICS_HINT: &str = "list their ids, or map each id to the globs of the minions below it";

/// Fields that are not described are Salt's keys of the same name.
#[derive(Clone, Debug)]
pub struct Stock {
    pub serving: Serving,
    pub ret_port: u16,
    pub publish_port: u16,
    pub publish_session: Duration,
    pub rotate_aes_key: bool,
    pub publishes_with_sha224: bool,
    pub key_signing: Option<KeySigning>,
    pub require_minion_sign_messages: bool,
    pub drop_messages_signature_fail: bool,
    pub request_server_ttl: Duration,
    pub allow_minion_key_revoke: bool,
    pub gather_job_timeout: Duration,
    pub syndic_wait: Duration,
    /// `stock_syndics`, each with the ids that it may speak for.
    pub syndics: BTreeMap<NodeId, Vec<Glob>>,
    pub master_pki_dir: PathBuf,
    pub minion_pki_dir: PathBuf,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Serving {
    No,
    /// Nothing in the config asks for it, so ports that are taken do not stop the node.
    IfPossible,
    Yes,
}

/// `master_sign_pubkey`.
#[derive(Clone, Debug)]
pub enum KeySigning {
    /// The name of a pair of files.
    Key(String),
    /// The name of a file that holds the signature.
    Signature(String),
}

impl Stock {
    pub(super) fn read(folder: &Folder, id: &NodeId, role: Role, report: &mut Report) -> Self {
        let minion_options = if role == Role::Minion { folder.options_for(role) } else { &folder.minion };
        let minion_pki_dir = salt_pki_dir(&mut Settings::new(minion_options, report), &folder.dir, "minion");
        let mut settings = Settings::new(&folder.master, report);
        let ports = ["ret_port", "publish_port"].map(|key| settings.integer(key, 1..=u16::MAX));
        let serving = serving(&mut settings, folder, id, role, ports != [None; 2]);
        let (ret_port, publish_port) = (ports[0].unwrap_or(4506), ports[1].unwrap_or(4505));
        if serving != Serving::No {
            check_protocol(&mut settings);
            if ret_port == publish_port {
                let key = if ports[0].is_some() { "ret_port" } else { "publish_port" };
                settings.refuse::<()>(
                    key,
                    "makes `ret_port` and `publish_port` the same",
                    "give each its own",
                );
            }
        }
        let algorithm = settings.text("publish_signing_algorithm");
        if algorithm.as_deref().is_some_and(|it| !SIGNING_ALGORITHMS.contains(&it)) {
            let hint = format!("use {}", SIGNING_ALGORITHMS.join(" or "));
            settings.refuse::<()>("publish_signing_algorithm", "names no algorithm of Salt's", hint);
        }
        Self {
            serving,
            ret_port,
            publish_port,
            publish_session: settings.duration("publish_session", SECOND).unwrap_or(DAY),
            rotate_aes_key: settings.flag("rotate_aes_key").unwrap_or(true),
            publishes_with_sha224: algorithm.as_deref() == Some(SIGNING_ALGORITHMS[1]),
            key_signing: key_signing(&mut settings),
            require_minion_sign_messages: settings.flag("require_minion_sign_messages").unwrap_or(false),
            drop_messages_signature_fail: settings.flag("drop_messages_signature_fail").unwrap_or(false),
            request_server_ttl: settings.duration("request_server_ttl", SECOND).unwrap_or_default(),
            allow_minion_key_revoke: settings.flag("allow_minion_key_revoke").unwrap_or(true),
            gather_job_timeout: settings
                .duration("gather_job_timeout", SECOND)
                .unwrap_or(10 * SECOND)
                .max(SECOND),
            syndic_wait: settings.duration("syndic_wait", SECOND).unwrap_or(5 * SECOND),
            syndics: syndics(&mut settings).unwrap_or_default(),
            master_pki_dir: salt_pki_dir(&mut settings, &folder.dir, "master"),
            minion_pki_dir,
        }
    }
}

fn serving(settings: &mut Settings, folder: &Folder, id: &NodeId, role: Role, names_ports: bool) -> Serving {
    let wanted = settings.flag("stock_minions");
    let Some(topology) = &folder.topology else {
        return match wanted {
            _ if role == Role::Minion => Serving::No,
            Some(false) => Serving::No,
            None if !names_ports => Serving::IfPossible,
            _ => Serving::Yes,
        };
    };
    let is_served = topology.site_of_relay(id).is_some_and(|site| site.stock_minions);
    if wanted.is_some_and(|wanted| wanted != is_served) {
        settings.warn("stock_minions", "has no effect beside a topology.yaml", "set it for the site there");
    }
    if is_served { Serving::Yes } else { Serving::No }
}

fn check_protocol(settings: &mut Settings) {
    if settings.text("transport").is_some_and(|transport| transport != "zeromq") {
        let hint = "set `transport: zeromq` on the stock minions, and remove it here";
        settings.warn("transport", "has no effect: stock minions can join only by ZeroMQ", hint);
    }
    match settings.integer("minimum_auth_version", 0..=u8::MAX) {
        Some(..3) => {
            let hint = "upgrade the minions that need an older protocol, and remove it";
            settings.warn("minimum_auth_version", "has no effect: only version 3 is served", hint);
        }
        Some(4..) => {
            settings.refuse::<()>("minimum_auth_version", "is above every version", "set it to 3");
        }
        Some(3) | None => {}
    }
}

fn key_signing(settings: &mut Settings) -> Option<KeySigning> {
    settings.flag("master_sign_pubkey").filter(|signs| *signs)?;
    Some(match settings.flag("master_use_pubkey_signature") {
        Some(true) => KeySigning::Signature(
            settings.text("master_pubkey_signature").unwrap_or("master_pubkey_signature".into()),
        ),
        _ => KeySigning::Key(settings.text("master_sign_key_name").unwrap_or("master_sign".into())),
    })
}

fn syndics(settings: &mut Settings) -> Option<BTreeMap<NodeId, Vec<Glob>>> {
    let (value, anyone) = (settings.value("stock_syndics")?, Value::from("*"));
    let one_or_many = |value: &Value| -> Option<Vec<String>> {
        let word = |it: &Value| matches!(it, Value::Str(_) | Value::Int(_)).then(|| it.to_string());
        value.one_or_many().iter().map(word).collect()
    };
    let entries: Vec<_> = match value {
        Value::Map(syndics) => syndics.iter().collect(),
        ids => ids.one_or_many().iter().map(|id| (id, &anyone)).collect(),
    };
    let read = |(id, globs): (&Value, &Value)| {
        Some((
            one_or_many(id)?.pop()?.parse().ok()?,
            one_or_many(globs)?.iter().map(|it| Glob::new(it)).collect(),
        ))
    };
    let syndics: Option<_> = entries.into_iter().map(read).collect();
    syndics.or_else(|| settings.refuse("stock_syndics", "has an entry that is no id or glob", SYNDICS_HINT))
}
