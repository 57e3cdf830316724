//! The load generator: many minions on the production code, each with its own key, certificate and connection.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use brine_node::MinionNode;
use brine_proto::wire::MAX_GRAINS_BYTES;
use brine_quic::Dialer;
use brine_topology::Config;
use brine_value::{Map, map};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};

use crate::tree;

/// The UDP sockets that the minions share. With many, this one thread would read more jobs than it can answer
/// before their acknowledgements fall due, and send each in a packet of its own, as no real minion does.
const SOCKETS: usize = 4;
/// Below the 200 applications a second that a relay takes from one address.
const STARTS_PER_SYNDIC_PER_SECOND: f64 = 150.0;
/// Minions that await their certificates. It slows the starts to what a busy machine can enrol.
const MAX_ENROLLING: usize = 256;
/// With more, their handshakes would keep this one thread from the links that are up until those time out.
pub const MAX_DIALS: usize = 512;
pub const PAYLOAD_BYTES: usize = 1024;
const ROLES: [&str; 7] = ["web", "api", "db", "cache", "worker", "queue", "search"];

#[derive(clap::Args)]
pub struct Args {
    /// A minion's config folder, which all share. Their keys and journals go below it
    config: PathBuf,
    minions: usize,
    /// The syndics of the sites *.dc1.example.com, *.dc2.example.com and so on
    #[arg(required = true)]
    syndics: Vec<SocketAddr>,
    /// The number of the first minion, where several generators make one fleet
    #[arg(long, default_value = "0")]
    first: usize,
    /// Give each minion at least this many grains of random text: `payloads:job0` and so on
    #[arg(long)]
    payloads: Option<usize>,
}

pub fn minion_id(index: usize, sites: usize) -> String {
    format!("{}-prod-{index:05}.{}", ROLES[index % ROLES.len()], tree::domain(index % sites))
}

/// Printable text that differs for each minion and job, and hardly compresses.
pub fn payload(index: usize, job: usize) -> String {
    let mut random = fastrand::Rng::with_seed(((index as u64) << 32) | job as u64);
    (0..PAYLOAD_BYTES).map(|_| char::from(random.u8(b'!'..=b'~'))).collect()
}

pub async fn run(args: Args) -> Result<()> {
    brine_node::logging::start("warning", None, None)?;
    brine_node::raise_open_file_limit(None)?;
    // As in a relay. Real minions each have a machine, and do not push one another out of its caches.
    tokio::spawn(brine_node::keep_huge_pages());
    let template = Config::load(&args.config, None).map_err(|problems| anyhow!("{problems}"))?;
    let detected = brine_modules::detect_grains(&template.id, &template.minion_options);
    let turns = Arc::new(Semaphore::new(MAX_DIALS));
    let dialers = [(); SOCKETS].map(|()| Dialer::taking_turns(turns.clone()));
    let home = |index: usize| args.config.join("minions").join(index.to_string());
    let is_enrolled = |index| home(index).join("pki/node.crt").exists();
    let sites = args.syndics.len();

    let mut pace = interval(Duration::from_secs_f64(1.0 / (STARTS_PER_SYNDIC_PER_SECOND * sites as f64)));
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut minions = JoinSet::new();
    for index in args.first..args.first + args.minions {
        pace.tick().await;
        while !index
            .checked_sub(MAX_ENROLLING)
            .filter(|earlier| *earlier >= args.first)
            .is_none_or(is_enrolled)
        {
            pace.tick().await;
        }
        let config = Config {
            id: minion_id(index, sites).parse()?,
            masters: vec![args.syndics[index % sites].to_string().parse().map_err(anyhow::Error::msg)?],
            pki_dir: home(index).join("pki"),
            cache_dir: home(index).join("cache"),
            ..template.clone()
        };
        fs_err::create_dir_all(&config.pki_dir)?;
        fs_err::create_dir_all(&config.cache_dir)?;
        let mut grains = detected.clone();
        grains.extend(host_grains(config.id.as_str(), index));
        if let Some(count) = args.payloads {
            // Too large to be targeted, so that no relay gets a copy.
            let jobs = 0..count.max(MAX_GRAINS_BYTES / PAYLOAD_BYTES);
            grains
                .set("payloads", jobs.map(|job| (format!("job{job}"), payload(index, job))).collect::<Map>());
        }
        let (reloads, config) = watch::channel(Arc::new(config));
        let minion = MinionNode::new(config, dialers[index % SOCKETS].clone(), Some(grains))?;
        minions.spawn(async move {
            minion.run().await;
            drop(reloads);
        });
    }
    minions.join_next().await.transpose()?;
    bail!("a minion stopped")
}

/// The grains that differ between the hosts of a real fleet.
pub fn host_grains(id: &str, index: usize) -> Map {
    let mut random = fastrand::Rng::with_seed(index as u64);
    let (host, domain) = id.split_once('.').unwrap_or((id, ""));
    let ipv4 = Ipv4Addr::from_bits(0x0a00_0001 + index as u32).to_string();
    let ipv6 = format!("fe80::{:x}:{:x}:{:x}", random.u16(..), random.u16(..), random.u16(..));
    let mac = [(); 6].map(|()| format!("{:02x}", random.u8(..))).join(":");
    let machine_id = format!("{:032x}", random.u128(..));
    let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &machine_id[part]).join("-");
    let (ipv4, ipv6) = (ipv4.as_str(), ipv6.as_str());
    map! {
        "id" => id,
        "fqdn" => id,
        "host" => host,
        "localhost" => host,
        "nodename" => host,
        "domain" => domain,
        "server_id" => random.u32(..1 << 31),
        "machine_id" => machine_id,
        "uuid" => uuid,
        "serialnumber" => format!("{:010X}", random.u64(..1 << 40)),
        "ipv4" => vec![ipv4, "127.0.0.1"],
        "ipv6" => vec!["::1", ipv6],
        "fqdn_ip4" => vec![ipv4],
        "ip_interfaces" => map! { "lo" => vec!["127.0.0.1", "::1"], "eth0" => vec![ipv4, ipv6] },
        "ip4_interfaces" => map! { "lo" => vec!["127.0.0.1"], "eth0" => vec![ipv4] },
        "ip6_interfaces" => map! { "lo" => vec!["::1"], "eth0" => vec![ipv6] },
        "hwaddr_interfaces" => map! { "lo" => "00:00:00:00:00:00", "eth0" => mac },
    }
}
