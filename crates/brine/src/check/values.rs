//! Keys that Brine reads, set to something that only Salt has. A loss names modules, and quotes no other value.

use std::path::Path;

use brine_git::{Fileserver, PillarRemote, check_program};
use brine_output::Format;
use brine_topology::{Config, Finding, Side};
use brine_value::{Map, Value};

/// The modules that Salt 3006 to 3008 ship and Brine lacks. Any other name is taken for a user's own.
const SALTS_PILLARS: &str = "azureblob cmd_yamlex cobbler confidant consul csv digicert django_orm \
    ec2_pillar etcd extra_minion_data_in_pillar foreman gpg hg hiera http_yaml libvirt \
    makostack mongo mysql nacl netbox neutron nodegroups pepa pillar_ldap postgres puppet reclass redis rethinkdb s3 \
    saltclass sqlcipher sqlite3 stack svn varstack vault venafi virtkey vmware";
const SALTS_RETURNERS: &str = "appoptics carbon cassandra_cql couchbase couchdb elasticsearch etcd highstate influxdb \
    kafka librato local local_cache mattermost memcache mongo multi_returner nagios_nrdp odbc postgres \
    postgres_local_cache pushover salt_cache sentry slack slack_webhook sms smtp splunk sqlite3 \
    telegram xmpp zabbix";
const SALTS_BEACONS: &str = "adb aix_account avahi_announce bonjour_announce btmp cert_info glxinfo haproxy journald \
    junos_rre_keys log napalm network_info network_settings pkg proxy_example salt_monitor salt_proxy sensehat sh \
    imgadm vmadm swapusage telegram_bot_msg twilio_txt_msg watchdog wtmp";
const SALTS_SCHEDULE_SETTINGS: &str = "dry_run run_after_skip_range run_explicit skip_explicit skip_function";
const OUR_RENDERERS: &str = "gpg jinja json json_jinja py yaml yaml_jinja";

/// What the value of an honoured key asks for in vain, and what to do instead.
pub fn loss(config: &Config, Finding { key, side, .. }: &Finding) -> Option<String> {
    let options = config.options(*side);
    let value = options.get_str(key).filter(|value| value.is_truthy())?;
    if has_sdb_address(value) {
        return Some("Brine cannot look up an sdb:// address: write the value itself".into());
    }
    match key.as_str() {
        "ext_pillar" => {
            let excluded = options.get_str("exclude_ext_pillar").map(Value::one_or_many).unwrap_or_default();
            let names = entries(value).map(|(name, _)| name).filter(|name| !excluded.contains(name));
            let names = names.map(Value::to_string).filter(|name| !has_own_pillar(options, name));
            let Some(lacking) = among(SALTS_PILLARS, names) else { return git_pillar_loss(config, options) };
            Some(format!(
                "every pillar fails for lack of {lacking}: move the data to `pillar_roots`, or write the module in `_pillar`"
            ))
        }
        "fileserver_backend" | "gitfs_remotes" => {
            let loss = Fileserver::losses(options).into_iter().find(|(about, _)| *about == key.as_str());
            loss.map(|(_, loss)| loss).or_else(|| check_program().err().filter(|_| key == "gitfs_remotes"))
        }
        "return" | "schedule_returner" if options.get_str("salt_fallback").is_none() => {
            let names = value.one_or_many().iter().flat_map(|it| it.as_str().unwrap_or_default().split(','));
            let lacking = among(SALTS_RETURNERS, names.map(|name| name.trim().to_owned()))?;
            Some(format!(
                "no return reaches {lacking}: write the module in `_returners`, or set `salt_fallback`"
            ))
        }
        "redis.cluster_mode" => {
            Some("the returner takes no cluster: name a single server in `redis.host`".into())
        }
        "master_job_cache" if !matches!(value.as_str(), Some("local_cache" | "pgjsonb")) => {
            Some("the only database for jobs is `pgjsonb`: use that, or remove the key".into())
        }
        "event_return" => {
            let names = value.one_or_many().iter().map(Value::to_string);
            let lacking: Vec<_> = names.filter(|name| !brine_node::takes_events(name)).collect();
            (!lacking.is_empty()).then(|| {
                format!(
                    "no event can reach `{}`: follow them with `brine run state.event`",
                    lacking.join("` and `")
                )
            })
        }
        "netapi_enable_clients" if value.one_or_many().contains(&"ssh".into()) => {
            Some("there is no client `ssh`; the others are served".into())
        }
        "beacons" => {
            let kinds = entries(value).map(|(name, settings)| {
                let module = entries(settings).find(|(key, _)| key.as_str() == Some("beacon_module"));
                module.map_or(name, |(_, module)| module).to_string()
            });
            Some(format!(
                "Brine lacks {}, and runs the rest: write the beacon in `_beacons`",
                among(SALTS_BEACONS, kinds)?
            ))
        }
        "schedule" => {
            let settings = entries(value).flat_map(|job| entries(job.1).chain([job]));
            let used = settings.filter(|(_, value)| value.is_truthy()).map(|(name, _)| name.to_string());
            Some(format!(
                "a job with {} is left out: remove that setting",
                among(SALTS_SCHEDULE_SETTINGS, used)?
            ))
        }
        "renderer" | "decrypt_pillar_default" => {
            let mut stages = value.as_str()?.split('|').filter_map(|stage| stage.split_whitespace().next());
            let lacking = stages.find(|stage| !lists(OUR_RENDERERS, stage))?;
            Some(format!("there is no renderer `{lacking}`: use `jinja`, `yaml`, `json`, `gpg` or `py`"))
        }
        "output" if value.as_str() != Some("highstate") => {
            let error = value.as_str()?.parse::<Format>().err()?;
            Some(format!("commands without --out fail: {error}, highstate"))
        }
        "user" if *side == Side::Master && config.runs_jobs && value.as_str() != Some("root") => {
            let minions = config.minion_options.get_str("user");
            (minions != Some(value)).then(|| {
                "one node is relay and minion here, so this host's own jobs run as that user too: remove the key to keep them as root".into()
            })
        }
        _ => None,
    }
}

fn git_pillar_loss(config: &Config, options: &Map) -> Option<String> {
    match PillarRemote::configured(options, &config.cache_dir) {
        _ if has_own_pillar(options, "git") => None,
        Ok(remotes) => remotes.first().and_then(|_| check_program().err()),
        Err(why) => Some(why),
    }
}

fn has_sdb_address(value: &Value) -> bool {
    match value {
        Value::Str(text) => text.starts_with("sdb://"),
        Value::List(items) => items.iter().any(has_sdb_address),
        Value::Map(map) => map.iter().any(|(_, value)| has_sdb_address(value)),
        _ => false,
    }
}

/// Whether the operator has written a module in the place of Salt's.
fn has_own_pillar(options: &Map, name: &str) -> bool {
    let default = Value::from("/srv/salt");
    let roots: Vec<_> = match options.get_str("file_roots") {
        Some(environments) => entries(environments).flat_map(|(_, roots)| roots.one_or_many()).collect(),
        None => vec![&default],
    };
    let synced = roots.into_iter().filter_map(Value::as_str).map(|root| Path::new(root).join("_pillar"));
    let direct = options
        .get_str("pillar_dirs")
        .map(Value::one_or_many)
        .unwrap_or_default()
        .iter()
        .filter_map(Value::as_str);
    synced.chain(direct.map(Into::into)).any(|folder| folder.join(format!("{name}.py")).is_file())
}

/// The names that the list has, quoted and each once. `None` if there are none.
fn among(list: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let mut found: Vec<_> = names.filter(|name| lists(list, name)).map(|name| format!("`{name}`")).collect();
    found.sort();
    found.dedup();
    (!found.is_empty()).then(|| found.join(" and "))
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// Those of a dict, or of a list of dicts.
fn entries(value: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    value.one_or_many().iter().filter_map(Value::as_map).flatten()
}
