//! A node's settings, from the files of its config folder.

mod folder;
mod grains;
mod http;
mod identity;
mod include;
mod keys;
mod links;
mod log_style;
mod options;
mod paths;
mod settings;
mod stock;
mod survey;

use std::collections::BTreeSet;
use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_proto::wire::Member;
use brine_proto::{Address, Fingerprint, NodeId, ORIGIN_TAGS, Role};
use brine_target::{Glob, Nodegroups};
use brine_value::Map;

use self::folder::Folder;
pub use self::folder::config_dir;
pub use self::http::{Http, TlsFiles};
use self::links::Links;
pub use self::log_style::{LogField, LogLayout, LogPiece, LogStyle, LogTemplate};
use self::paths::Paths;
use self::settings::Settings;
pub use self::stock::{KeySigning, Serving, Stock};
pub use self::survey::{Finding, Side, Survey, Verdict};
use crate::problem::Report;
use crate::{Problem, Problems, Topology};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const SECOND: Duration = Duration::from_secs(1);
/// Keeps a minion with `acceptance_wait_time: 0` from asking in a busy loop.
const MIN_ACCEPTANCE_WAIT: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Config {
    /// Absolute.
    pub dir: PathBuf,
    pub id: NodeId,
    pub role: Role,
    pub topology: Option<Topology>,
    /// A minion, or a relay whose folder has a `minion` file.
    pub runs_jobs: bool,
    pub listen: SocketAddr,
    /// Whom to dial first. Empty for a master.
    pub masters: Vec<Address>,
    pub master_finger: Option<Fingerprint>,
    pub join_token: Option<String>,
    pub auto_accept: bool,
    pub autosign_file: Option<PathBuf>,
    pub autoreject_file: Option<PathBuf>,
    pub acceptance_wait_time: Duration,
    pub nodegroups: Nodegroups,
    pub stock: Stock,
    /// Of a relay that serves it.
    pub http: Option<Http>,
    pub timeout: Duration,
    /// Zero: for ever.
    pub keep_jobs: Duration,
    pub certificate_lifetime: Duration,
    pub max_output_bytes: usize,
    pub keepalive_interval: Duration,
    /// More than twice the keep-alive interval.
    pub link_timeout: Duration,
    /// How long a stopping node waits for running jobs.
    pub drain_timeout: Duration,
    /// The job cache's quota.
    pub max_cache_bytes: u64,
    pub max_file_cache_bytes: u64,
    /// Those whose files a syndic fetches ahead of need.
    pub mirror_environments: Vec<Glob>,
    pub max_open_files: Option<u64>,
    pub user: Option<String>,
    /// One of Salt's level names, in lower case.
    pub log_level: String,
    pub log_level_logfile: Option<String>,
    pub log_style: LogStyle,
    pub log_file: PathBuf,
    pub audit_log_file: PathBuf,
    pub pidfile: PathBuf,
    pub root_dir: PathBuf,
    pub pki_dir: PathBuf,
    pub cache_dir: PathBuf,
    pub socket: PathBuf,
    pub output: Option<String>,
    pub color: bool,
    /// The merged minion config as written. It may hold secrets.
    pub minion_options: Map,
    /// The same of the master config.
    pub master_options: Map,
    pub warnings: Vec<Problem>,
}

impl Config {
    /// `expect` is the role that the program's name asks for, as `salt-syndic` does.
    pub fn load(dir: &Path, expect: Option<Role>) -> Result<Self, Problems> {
        let mut report = Report::default();
        let folder = Folder::read(dir, expect, &mut report)?;
        let (config, report) = Self::read(folder, expect, report);
        Ok(Self { warnings: report.finish()?, ..config })
    }

    /// Defaults stand in for what the report says is wrong.
    fn read(folder: Folder, expect: Option<Role>, mut report: Report) -> (Self, Report) {
        let id = identity::id(&folder, &mut report);
        let role = identity::role(&folder, &id, expect, &mut report);
        let Links { listen, masters, master_finger, join_token, keepalive_interval, link_timeout } =
            Links::read(&folder, &id, role, &mut report);
        grains::read(&folder.dir, &folder.minion.values, &mut report);
        let stock = Stock::read(&folder, &id, role, &mut report);
        let http = role.is_relay().then(|| Http::read(&folder.master, listen.ip(), &mut report)).flatten();

        let mut settings = Settings::new(folder.options_for(role), &mut report);
        let Paths {
            autosign_file,
            autoreject_file,
            log_file,
            audit_log_file,
            pidfile,
            root_dir,
            pki_dir,
            cache_dir,
            socket,
        } = Paths::read(&mut settings);
        let acceptance_wait_time = settings.duration("acceptance_wait_time", SECOND).unwrap_or(10 * SECOND);
        let keep_jobs =
            settings.duration("keep_jobs_seconds", SECOND).or(settings.duration("keep_jobs", HOUR));
        let config = Self {
            id,
            role,
            runs_jobs: role == Role::Minion || folder.minion.has_main_file,
            listen,
            masters,
            master_finger,
            join_token,
            auto_accept: settings.flag("auto_accept").unwrap_or(false),
            autosign_file,
            autoreject_file,
            acceptance_wait_time: acceptance_wait_time.max(MIN_ACCEPTANCE_WAIT),
            nodegroups: settings.nodegroups(),
            stock,
            http,
            timeout: settings.duration("timeout", SECOND).unwrap_or(5 * SECOND),
            keep_jobs: keep_jobs.unwrap_or(DAY),
            certificate_lifetime: settings.period("certificate_lifetime", SECOND).unwrap_or(90 * DAY),
            max_output_bytes: settings.integer("max_output_bytes", 1 << 10..=1 << 30).unwrap_or(64 << 20),
            keepalive_interval,
            link_timeout,
            drain_timeout: settings
                .period("drain_timeout", Duration::ZERO)
                .unwrap_or(Duration::from_secs(30)),
            max_cache_bytes: settings.integer("max_cache_bytes", 1 << 20..=u64::MAX).unwrap_or(10 << 30),
            max_file_cache_bytes: settings
                .integer("max_file_cache_bytes", 1 << 20..=u64::MAX)
                .unwrap_or(10 << 30),
            mirror_environments: settings.globs("mirror_environments").unwrap_or_default(),
            max_open_files: settings.integer("max_open_files", 0..=u64::MAX).filter(|&limit| limit > 0),
            user: settings.text("user"),
            log_level: settings.log_level("log_level").unwrap_or_else(|| "warning".to_owned()),
            log_level_logfile: settings.log_level("log_level_logfile"),
            log_style: LogStyle::read(&mut settings),
            log_file,
            audit_log_file,
            pidfile,
            root_dir,
            pki_dir,
            cache_dir,
            socket,
            output: settings.text("output"),
            color: settings.flag("color").unwrap_or(true),
            warnings: Vec::new(),
            dir: folder.dir,
            topology: folder.topology,
            minion_options: folder.minion.values,
            master_options: folder.master.values,
        };
        (config, report)
    }

    /// The `grains` file, read afresh, with the config's `grains:` laid over it.
    pub fn static_grains(&self) -> Result<Map, Problems> {
        let mut report = Report::default();
        let grains = grains::read(&self.dir, &self.minion_options, &mut report);
        report.finish().map(|_| grains)
    }

    /// Whether the config lets a stock syndic speak for this id. The minion on its host has its own.
    pub fn assigns(&self, syndic: &Member, guest: &NodeId) -> bool {
        match (self.stock.syndics.get(&syndic.id), &self.topology) {
            _ if *guest == syndic.id => true,
            (Some(globs), _) => globs.iter().any(|glob| glob.matches(guest.as_str())),
            (None, Some(topology)) if topology.site(&syndic.site).is_some() => topology
                .place_minion(guest, &syndic.site)
                .is_some_and(|site| syndic.site.contains(&site.path)),
            (None, _) => true,
        }
    }

    /// The last digits of this node's job ids. No two relays of a topology share them.
    pub fn origin_tag(&self) -> u16 {
        self.origin_tag_of(&self.id)
    }

    pub fn origin_tag_of(&self, origin: &NodeId) -> u16 {
        let relays = self.topology.iter().flat_map(Topology::relay_ids);
        let earlier: BTreeSet<_> = relays.filter(|&relay| relay < origin).collect();
        let mut taken = [false; ORIGIN_TAGS as usize];
        let mut take = |id: &NodeId| {
            let wanted = (fnv1a(id.as_str()) % u64::from(ORIGIN_TAGS)) as u16;
            let mut tags = (wanted..ORIGIN_TAGS).chain(0..wanted);
            tags.find(|&tag| !std::mem::replace(&mut taken[usize::from(tag)], true)).unwrap_or(wanted)
        };
        for relay in earlier {
            take(relay);
        }
        take(origin)
    }
}

/// Leaves out the join token and the minion's options, which may be secret.
impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Config")
            .field("dir", &self.dir)
            .field("id", &self.id)
            .field("role", &self.role)
            .field("listen", &self.listen)
            .field("masters", &self.masters)
            .finish_non_exhaustive()
    }
}

/// Unlike the standard library's hashers, it is the same in every build.
fn fnv1a(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
