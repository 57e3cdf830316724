//! What a minion does without being asked: its schedule, its beacons, its mine's updates and its `startup_states`.
//!
//! They come from the config, from functions and from the pillar. With none, there is no thread and no timer.

mod beacons;
mod pillar;
mod requests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use brine_modules::{Host, Table, report_of};
use brine_proto::{Call, Job, JobId, Return, Work};
use brine_topology::Config;
use brine_value::{Map, Value, map};
use tokio::sync::{Notify, watch};

use self::beacons::Beacons;
use crate::clock;
use crate::lowstate::submit_to_agent;
use crate::minion::AgentHandle;
use crate::schedule::{SHARED_RETURNER, Scheduler, Turn, USER};

/// How long the schedule waits at the start for the link and the pillar, which most jobs need.
const STARTUP_PATIENCE: Duration = Duration::from_secs(10);
const MINE_JOB: &str = "__mine_interval";

pub struct Standing {
    agent: AgentHandle,
    host: Arc<Host>,
    configs: watch::Receiver<Arc<Config>>,
    orders: Mutex<Orders>,
    scheduler: Scheduler,
    last_jid: Mutex<Option<JobId>>,
    /// Held while the pillar is read, so that an older one cannot overtake a newer.
    refreshing: tokio::sync::Mutex<()>,
    pub linked: Notify,
    /// The first attempt to read the pillar is over.
    settled: Notify,
}

#[derive(Default)]
struct Orders {
    /// By [`Table`]: from the config, with the changes that functions have made.
    own: [Map; 2],
    pillar: Map,
    beacons: Beacons,
}

impl Standing {
    pub fn start(agent: AgentHandle, host: Arc<Host>, configs: watch::Receiver<Arc<Config>>) -> Arc<Self> {
        let config = configs.borrow().clone();
        let own = Table::ALL.map(|table| table.within(&config.minion_options));
        let standing = Arc::new(Self {
            agent,
            host,
            configs,
            orders: Mutex::new(Orders { own, pillar: pillar::kept(&config), ..Orders::default() }),
            scheduler: Scheduler::new(),
            last_jid: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
            linked: Notify::new(),
            settled: Notify::new(),
        });
        standing.enact(&mut standing.orders());
        tokio::spawn(standing.clone().start_up());
        tokio::spawn(standing.clone().keep_time());
        tokio::spawn(standing.clone().follow_config(config));
        standing
    }

    async fn start_up(self: Arc<Self>) {
        self.read_first_pillar().await;
        self.update_mine();
        if let Some(call) = startup_call(&self.config().minion_options) {
            self.run(Work::Single(call), |job, result| Some(report_of(job, result)));
        }
    }

    async fn keep_time(self: Arc<Self>) {
        self.scheduler.has_jobs().await;
        let _ = tokio::time::timeout(STARTUP_PATIENCE, self.settled.notified()).await;
        self.scheduler.run(|turn| self.take(turn, &self.orders())).await;
    }

    /// Changes that were not saved outlast a reload, unless it changes their table.
    async fn follow_config(self: Arc<Self>, mut old: Arc<Config>) {
        let mut configs = self.configs.clone();
        while configs.changed().await.is_ok() {
            let (new, mut orders) = (self.config(), self.orders());
            for table in Table::ALL {
                if old.minion_options.get_str(table.key()) != new.minion_options.get_str(table.key()) {
                    orders.own[table as usize] = table.within(&new.minion_options);
                }
            }
            self.enact(&mut orders);
            old = new;
        }
    }

    fn enact(&self, orders: &mut Orders) {
        let [mut schedule, beacons] = Table::ALL.map(|table| {
            table
                .within(&orders.pillar)
                .into_iter()
                .chain(orders.own[table as usize].clone())
                .collect::<Map>()
        });
        schedule.extend(
            mine_job(&self.config().minion_options, &orders.pillar).map(|job| (MINE_JOB.into(), job.into())),
        );
        let grains = (!schedule.is_empty()).then(|| self.host.grains());
        let sources = grains.as_deref().into_iter().chain([&orders.pillar]);
        let whens =
            sources.filter_map(|source| source.get_str("whens")?.as_map().cloned()).flatten().collect();
        self.scheduler.update(&schedule, &whens);
        orders.beacons.update(beacons, &self.host, &self.agent);
    }

    fn update_mine(&self) {
        if mine_job(&self.config().minion_options, &self.orders().pillar).is_some() {
            self.scheduler.claim(MINE_JOB).into_iter().for_each(|turn| self.take(turn, &self.orders()));
        }
    }

    fn take(&self, turn: Turn, orders: &Orders) {
        let config = self.config();
        let shared =
            config.minion_options.get_str(SHARED_RETURNER).or(orders.pillar.get_str(SHARED_RETURNER));
        self.run(turn.job.work(shared), move |job, result| {
            // The whole turn must last until the job has ended.
            let turn = turn;
            if result.retcode != 0 {
                log::warn!("job {}: the scheduled job {} has failed", job.jid, turn.job.name);
            }
            turn.job.report(job, result)
        });
    }

    /// `report` gives the request that tells the relays of the job's end.
    fn run(&self, work: Work, report: impl FnOnce(&Job, &Return) -> Option<Map> + Send + 'static) {
        let mut last = self.last_jid.lock().unwrap_or_else(PoisonError::into_inner);
        // At random, since the minions of a fleet are due in the same millisecond.
        let jid = JobId::next(*last, clock::since_epoch().as_millis() as u64, fastrand::u16(..));
        *last = Some(jid);
        let job = Job { jid, origin: self.agent.id.clone(), user: USER.into(), work };
        let agent = self.agent.clone();
        self.agent.run_own(job, move |job, result| {
            if let Some(Err(reason)) = report(job, result).map(|report| submit_to_agent(&agent, report)) {
                log::error!("job {jid}: its return is lost: {reason}");
            }
        });
    }

    fn config(&self) -> Arc<Config> {
        self.configs.borrow().clone()
    }

    fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn mine_job(options: &Map, pillar: &Map) -> Option<Map> {
    let has_functions =
        [options, pillar].iter().any(|it| it.get_str("mine_functions").is_some_and(Value::is_truthy));
    let is_wanted = has_functions && options.get_str("mine_enabled").is_none_or(Value::is_truthy);
    (is_wanted && brine_modules::has_function("mine.update")).then(|| {
        let minutes = options.get_str("mine_interval").or(pillar.get_str("mine_interval"));
        map! {
            "function" => "mine.update",
            "minutes" => minutes.cloned().unwrap_or(60.into()),
            "maxrunning" => 2,
            "run_on_start" => false,
            "return_job" => options.get_str("mine_return_job").is_some_and(Value::is_truthy),
        }
    })
}

/// As in Salt, any other word means a highstate.
fn startup_call(options: &Map) -> Option<Call> {
    let argument = |key| vec![options.get_str(key).cloned().unwrap_or_default()];
    let (function, args) = match options.get_str("startup_states").filter(|it| it.is_truthy())?.as_str() {
        Some("sls") => ("state.sls", argument("sls_list")),
        Some("top") => ("state.top", argument("top_file")),
        _ => ("state.highstate", Vec::new()),
    };
    // A scheduled run may be due at the same moment.
    Some(Call { function: function.into(), args, kwargs: map! { "queue" => true } })
}
