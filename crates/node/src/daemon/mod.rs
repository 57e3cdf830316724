//! `brine node` as a process: its start, its signals, and its end.

mod preflight;
mod process;
mod restart;
mod stand_by;
mod supervisor;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use brine_proto::Role;
use brine_quic::Dialer;
use brine_topology::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

pub use self::preflight::{check, local_fingerprints, stock_fingerprint};
pub use self::process::raise_open_file_limit;
use self::process::{Detached, PidFile};
use self::restart::Restart;
pub use self::stand_by::stand_by;
use self::supervisor::Supervisor;
use crate::gate::{Front, Gate};
use crate::hub::RelayNode;
use crate::library::Library;
use crate::minion::{Agent, MinionNode};
use crate::socket::{Services, Socket};
use crate::{logging, profile, reactor};

/// How long closed links get to say so to their peers, and answers to reach the command line.
const GOODBYE: Duration = Duration::from_millis(300);

/// For a job that starts just as the node stops to restart: in effect, no limit.
const RESTART_GRACE: Duration = Duration::from_secs(86_400);
const WILL_RESTART: &str = "restarting as soon as no job runs";

/// Pillar's templates recurse. Only the pages in use take memory.
const STACK_BYTES: usize = 16 << 20;

/// The command line's settings, which override the config's.
#[derive(Clone, Debug)]
pub struct Options {
    pub config_dir: PathBuf,
    pub expect: Option<Role>,
    pub log_level: Option<String>,
    pub log_file: Option<PathBuf>,
    pub log_file_level: Option<String>,
    pub user: Option<String>,
    pub daemon: bool,
    pub dry_run: bool,
    pub pid_file: Option<PathBuf>,
    pub front: Front,
}

impl Options {
    fn load(&self) -> Result<Config> {
        let mut config = Config::load(&self.config_dir, self.expect)?;
        config.log_level = self.log_level.clone().unwrap_or(config.log_level);
        config.log_level_logfile = self.log_file_level.clone().or(config.log_level_logfile);
        config.log_file = self.log_file.clone().unwrap_or(config.log_file);
        config.pidfile = self.pid_file.clone().unwrap_or(config.pidfile);
        config.user = self.user.clone().or(config.user);
        Ok(config)
    }
}

/// Runs the node until it is told to stop. Call it before the process has any other thread.
pub fn run(mut options: Options) -> Result<ExitCode> {
    // SAFETY: the process has no other thread yet.
    let supervisor = unsafe { Supervisor::take_from_environment() }?;
    // A detached node leaves its working folder, and reads these again on SIGHUP.
    for path in [Some(&mut options.config_dir), options.log_file.as_mut(), options.pid_file.as_mut()] {
        path.map(|path| std::path::absolute(&path).map(|absolute| *path = absolute)).transpose()?;
    }
    let config = options.load()?;
    logging::restyle(&config);
    if options.dry_run {
        return require_fit(&options, &config).map(|()| ExitCode::SUCCESS);
    }
    let open_files = raise_open_file_limit(config.max_open_files);
    let user = process::target_user(config.user.as_deref())?;
    let restart = Restart::new(supervisor.is_present(), options.daemon, user.is_some());
    preflight::make_folders(&config, user.as_ref())?;
    let detached = options.daemon.then(Detached::fork).transpose()?;
    let lock = process::lock(&config)?;
    let pid_file = PidFile::write(&config.pidfile)?;
    user.as_ref().map(process::become_user).transpose()?;
    start_log(&config)?;
    let _ = open_files.inspect_err(|error| log::warn!("{error:#}"));
    require_fit(&options, &config)?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
    let served = runtime.block_on(serve(&options, config, detached, &supervisor, &restart));
    // A name look-up that hangs must not keep the process.
    runtime.shutdown_timeout(GOODBYE);
    drop((pid_file, lock));
    let ended = served.and_then(|restarts| if restarts { restart.finish() } else { Ok(ExitCode::SUCCESS) });
    ended.inspect_err(|error| logging::to_file_only(&format!("{error:#}")))
}

/// Returns whether the node stopped in order to restart.
async fn serve(
    options: &Options,
    config: Config,
    detached: Option<Detached>,
    supervisor: &Supervisor,
    restart: &Restart,
) -> Result<bool> {
    let [mut terminate, mut interrupt, mut quit, mut hangup, mut log_state, mut toggle_profile] = [
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
        signal(SignalKind::quit())?,
        signal(SignalKind::hangup())?,
        signal(SignalKind::user_defined1())?,
        signal(SignalKind::user_defined2())?,
    ];
    let config = Arc::new(config);
    let (configs, current) = watch::channel(config.clone());
    let dialer = Dialer::default();
    let (services, mut node) = start(current, dialer.clone())?;
    if config.http.is_some() {
        (options.front.start)(Gate(services.clone()))?;
    }
    let socket = tokio::spawn(Socket::bind(&config.socket)?.serve(services.clone()));
    // A relay soon serves, or says what it waits for. No node waits for its parent, which may be down for days.
    if let Some(mut hub) = services.hub.clone()
        && hub.changed().await.is_err()
    {
        return node.task.await?.map(|()| false);
    }
    detached.map(Detached::report_ready).transpose()?;
    let running = format!("{} is running as a {}", config.id, config.role);
    log::info!("{running}");
    supervisor.ready(&running);
    let stop = |grace| {
        supervisor.stopping(grace);
        services.agent.iter().for_each(|agent| agent.stop(grace));
    };
    let (mut is_stopping, mut restarts, mut preparing) = (false, false, None);
    let ended = loop {
        let hub = || services.hub.as_ref().and_then(|hub| hub.borrow().clone().ok());
        tokio::select! {
            ended = &mut node.task => break ended?,
            _ = async { tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} } } => {
                // A second signal means now.
                let grace = if is_stopping { Duration::ZERO } else { configs.borrow().drain_timeout };
                log::info!("stopping, with {grace:?} for running jobs");
                (is_stopping, restarts, preparing) = (true, false, None);
                stop(grace);
                node.stop.send_replace(Some(grace));
            }
            _ = quit.recv(), if !is_stopping && !restarts => {
                log::warn!("{WILL_RESTART}");
                supervisor.status(WILL_RESTART);
                preparing = Some(Box::pin(restart.prepare(services.agent.as_ref())));
            }
            Some(prepared) = async { Some(preparing.as_mut()?.await) } => {
                (restarts, preparing) = (prepared.is_ok(), None);
                if let Err(error) = prepared {
                    log::error!("not restarting: {error:#}");
                    supervisor.status(&format!("not restarting: {error:#}"));
                    continue;
                }
                stop(RESTART_GRACE);
                node.stop.send_replace(Some(configs.borrow().drain_timeout));
            }
            // Its report of readiness would undo that of the stop.
            _ = hangup.recv(), if !is_stopping && !restarts => {
                supervisor.reloading();
                let reloaded = reload(options, &configs.borrow());
                match reloaded {
                    Ok(config) => {
                        services.agent.iter().for_each(|agent| agent.refresh(Some(config.clone())));
                        configs.send_replace(config);
                        log::warn!("reloaded the config and topology");
                    }
                    Err(error) => log::error!("keeping the old config and topology: {error:#}"),
                }
                supervisor.ready(if preparing.is_some() { WILL_RESTART } else { &running });
            }
            _ = log_state.recv() => {
                hub().inspect(|hub| hub.tell(|hub| hub.log_state()));
                services.agent.iter().for_each(|agent| agent.log_state());
            }
            _ = toggle_profile.recv() => log::warn!("{}", profile::toggle()),
        }
    };
    let _ = tokio::time::timeout(GOODBYE, dialer.wait_idle()).await;
    socket.abort();
    let _ = socket.await;
    ended.map(|()| restarts)
}

struct Started {
    task: tokio::task::JoinHandle<Result<()>>,
    /// Tells a relay to stop, and how long it may take.
    stop: watch::Sender<Option<Duration>>,
}

fn start(configs: watch::Receiver<Arc<Config>>, dialer: Dialer) -> Result<(Services, Started)> {
    let config = configs.borrow().clone();
    let (stop, stopped) = watch::channel(None);
    if config.role == Role::Minion {
        let node = MinionNode::new(configs.clone(), dialer, None)?;
        let services = Services::new(configs, node.agent().library, Some(node.agent()), None);
        let task = tokio::spawn(async {
            node.run().await;
            Ok(())
        });
        return Ok((services, Started { task, stop }));
    }
    tokio::spawn(crate::keep_huge_pages());
    let library = Library::new(config.clone())?;
    let agent = config.runs_jobs.then(|| Agent::new(&config, library.clone(), None)).transpose()?;
    let handle = agent.as_ref().map(Agent::handle);
    let node = RelayNode::new(configs.clone(), stopped, dialer, library.clone(), agent)?;
    let services = Services::new(configs, library, handle, Some(node.hub()));
    tokio::spawn(services.logins.clone().keep());
    tokio::spawn(reactor::run(services.clone()));
    tokio::spawn(crate::schedule::relay::run(services.clone()));
    Ok((services, Started { task: tokio::spawn(node.run()), stop }))
}

fn reload(options: &Options, old: &Config) -> Result<Arc<Config>> {
    let new = options.load()?;
    let http = |config: &Config| config.http.as_ref().map(|http| (http.listen, http.tls.is_some()));
    let fixed = [
        ("the id", old.id == new.id),
        ("the role", old.role == new.role),
        ("whether there is a minion file", old.runs_jobs == new.runs_jobs),
        ("the address to listen on", old.listen == new.listen || !old.role.is_relay()),
        ("whether, where and with what TLS to serve HTTP", http(old) == http(&new)),
        ("user", old.user == new.user),
        (
            "the folders",
            (&old.pki_dir, &old.cache_dir, &old.socket) == (&new.pki_dir, &new.cache_dir, &new.socket),
        ),
    ];
    if let Some((what, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
        bail!("{what} cannot change while the node runs; restart it");
    }
    require_fit(options, &new)?;
    start_log(&new)?;
    Ok(Arc::new(new))
}

fn require_fit(options: &Options, config: &Config) -> Result<()> {
    let problems = check(config, options.front);
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

fn start_log(config: &Config) -> Result<()> {
    logging::start(&config.log_level, Some(&config.log_file), config.log_level_logfile.as_deref())?;
    logging::restyle(config);
    config.warnings.iter().for_each(|warning| log::warn!("{warning}"));
    Ok(())
}
