//! The masters and syndics that Salt's config folders tell of, and which dials which.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use brine_proto::{Address, NodeId, Role};
use brine_topology::Config;
use brine_value::{Map, Value};

use crate::printer::to_stderr;

const TOP_SITE: &str = "global";

pub struct Relay {
    pub id: NodeId,
    /// `None` until something has said where it is.
    pub address: Option<Address>,
    /// `None` for a syndic that is known only by its id.
    pub config: Option<Config>,
    /// The place of a relay above it, among all.
    pub parent: Option<usize>,
}

impl Relay {
    pub fn read(dir: &Path) -> Result<Self> {
        let config = Config::load_as_salts(dir)?;
        ensure!(
            config.role.is_relay(),
            "{} has no `master` file, and a minion needs no topology\nhint: run this on the master",
            config.dir.display()
        );
        Ok(Self { id: config.id.clone(), address: None, config: Some(config), parent: None })
    }

    /// Without an id of its own, the copy would take this host's.
    pub fn read_copy(dir: &Path) -> Result<Self> {
        let relay = Self::read(dir)?;
        let has_id = |options: &Map| options.get_str("id").is_some_and(Value::is_truthy);
        let names_id =
            relay.config.as_ref().is_some_and(|it| has_id(&it.master_options) || has_id(&it.minion_options));
        ensure!(
            names_id || dir.join("minion_id").is_file(),
            "nothing in {} gives that host's id\nhint: write the id to a file `minion_id` there",
            dir.display()
        );
        Ok(relay)
    }

    pub fn stand_at(&mut self, host: &str, port: Option<u16>) {
        self.address = Some(Address { host: host.to_owned(), port: port.unwrap_or(self.port()) });
    }

    pub fn is_master(&self) -> bool {
        self.config.as_ref().is_some_and(|config| config.role == Role::Master)
    }

    /// The masters share the top site, and each syndic has one of its own.
    pub fn site(&self) -> &str {
        match self.id.as_str() {
            _ if self.is_master() => TOP_SITE,
            TOP_SITE => "below-global",
            id => id,
        }
    }

    /// The hosts in its `syndic_master`.
    fn dials(&self) -> &[Address] {
        self.config.as_ref().map_or(&[], |config| &config.masters)
    }

    fn has_syndics(&self) -> bool {
        self.config
            .as_ref()
            .and_then(|it| it.master_options.get_str("order_masters"))
            .is_some_and(Value::is_truthy)
    }

    fn interface(&self) -> Option<String> {
        let ip = self.config.as_ref()?.listen.ip();
        (!ip.is_unspecified()).then(|| ip.to_string())
    }

    fn port(&self) -> u16 {
        self.config.as_ref().map_or(Address::DEFAULT_PORT, |config| config.listen.port())
    }

    fn is_called(&self, host: &str) -> bool {
        let names = [Some(self.id.to_string()), self.interface(), self.address.clone().map(|it| it.host)];
        names.into_iter().flatten().any(|name| name.eq_ignore_ascii_case(host))
    }

    /// Where it is reached, and whether that is only a guess.
    pub fn whereabouts(&self) -> Result<(Address, bool)> {
        let on_interface = || Some(Address { host: self.interface()?, port: self.port() });
        if let Some(address) = self.address.clone().or_else(on_interface) {
            return Ok((address, false));
        }
        let id = &self.id;
        let guess = id.as_str().parse::<Address>().ok().filter(|it| it.host == id.as_str());
        let guess =
            guess.with_context(|| format!("{id} is no host's name\nhint: add --address {id}=HOST"))?;
        Ok((Address { port: self.port(), ..guess }, true))
    }
}

/// Finds the parent of each syndic that has a folder. The name by which it dials one is that one's address.
pub fn join(relays: &mut [Relay]) -> Result<()> {
    ensure!(
        relays.iter().any(Relay::is_master),
        "{} is a syndic, and its folder does not give its master's id\n\
         hint: run this on the master, with --relay and a copy of this folder",
        relays[0].id
    );
    for child in 0..relays.len() {
        let hosts: Vec<_> = relays[child].dials().iter().map(|it| it.host.clone()).collect();
        let others = || relays.iter().enumerate().filter(|(at, _)| *at != child);
        let named = hosts
            .iter()
            .find_map(|host| others().find(|(_, it)| it.is_called(host)).map(|(at, _)| (at, host)));
        let candidates: Vec<_> =
            others().filter(|(_, it)| it.is_master() || it.has_syndics() || it.config.is_none()).collect();
        let (parent, host) = match (named, &hosts[..], &candidates[..]) {
            (_, [], _) => continue,
            (Some((parent, host)), ..) | (None, [host], &[(parent, _)]) => (parent, host),
            (None, ..) => bail!(
                "{} dials {}, and no relay here is known by that name\n\
                 hint: say which it is with --address ID=HOST, or add its folder with --relay",
                relays[child].id,
                hosts.join(" and ")
            ),
        };
        if named.is_none() {
            to_stderr(format_args!(
                "warning: {} dials {host}, which is taken for {}\n\
                 hint: if it is another relay, add that one with --relay or --syndic",
                relays[child].id, relays[parent].id
            ));
        }
        relays[child].parent = Some(parent);
        if relays[parent].address.is_none() {
            relays[parent].stand_at(host, None);
        }
    }
    Ok(())
}

pub fn warn_of_missing_syndics(relays: &[Relay]) {
    let parent_sites: Vec<_> = relays.iter().filter_map(|it| Some(relays[it.parent?].site())).collect();
    for relay in relays.iter().filter(|it| it.has_syndics() && !parent_sites.contains(&it.site())) {
        to_stderr(format_args!(
            "warning: {} sets `order_masters`, and no syndic below it is known\n\
             hint: add each with --syndic or --relay",
            relay.id
        ));
    }
}

/// Those in `stock_syndics`, and the accepted ones that Salt's master has had returns from.
pub fn syndics_known_to(config: &Config) -> Vec<NodeId> {
    let salts_cache = match config.master_options.get_str("cachedir") {
        Some(named) if named.is_truthy() => config.cache_dir.with_file_name(""),
        _ => config.root_dir.join("var/cache/salt/master"),
    };
    let heard =
        salts_cache.join("syndics").read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let accepted = heard.filter(|name| config.stock.master_pki_dir.join("minions").join(name).exists());
    let mut ids: Vec<_> = accepted.filter_map(|name| name.to_str()?.parse().ok()).collect();
    ids.extend(config.stock.syndics.keys().cloned());
    ids.sort();
    ids
}
