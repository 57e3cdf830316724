//! A minion in a temporary folder, with the least daemon that will do.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use brine_modules::{Host, JobControl, Node, Settings, run};
use brine_proto::local::RunningJob;
use brine_proto::{Call, Job, JobId, Work};
use brine_value::{Map, Value, args, yaml};
use tempfile::TempDir;

pub const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub struct Minion {
    pub host: Host,
    pub daemon: Arc<Daemon>,
    pub folder: TempDir,
}

#[derive(Default)]
pub struct Daemon {
    pub jobs: Mutex<Vec<(Job, Arc<JobControl>)>>,
    last_jid: Mutex<Option<JobId>>,
    pub grain_changes: AtomicUsize,
}

impl Node for Daemon {
    fn running_jobs(&self) -> Vec<RunningJob> {
        let jobs = self.jobs.lock().unwrap();
        jobs.iter()
            .map(|(job, control)| RunningJob { job: job.clone(), pid: control.pid().unwrap_or(0) })
            .collect()
    }

    fn signal_job(&self, jid: JobId, signal: i32) -> bool {
        let jobs = self.jobs.lock().unwrap();
        jobs.iter().find(|(job, _)| job.jid == jid).map(|(_, control)| control.signal(signal)).is_some()
    }

    fn grains_changed(&self) {
        self.grain_changes.fetch_add(1, Ordering::Relaxed);
    }

    fn sources(
        &self,
        settings: &Arc<brine_modules::Settings>,
    ) -> Result<Arc<dyn brine_modules::Sources>, String> {
        brine_modules::LocalSources::open(settings)
    }
}

impl Minion {
    pub fn new() -> Self {
        Self::with_options(Map::new())
    }

    pub fn with_options(options: Map) -> Self {
        let (folder, daemon) = (tempfile::tempdir().unwrap(), Arc::<Daemon>::default());
        Self { host: Host::new(settings(folder.path(), options), daemon.clone()), daemon, folder }
    }

    /// Runs a command line, and gives its return and retcode.
    pub fn call(&self, words: &[&str]) -> (Value, i32) {
        self.run(Work::Single(call(words)))
    }

    /// The return of a call that must succeed, as text.
    pub fn text(&self, words: &[&str]) -> String {
        let (value, retcode) = self.call(words);
        assert_eq!(retcode, 0, "{value}");
        value.to_string()
    }

    pub fn run(&self, work: Work) -> (Value, i32) {
        let jid = {
            let mut last = self.daemon.last_jid.lock().unwrap();
            let next = JobId::next(*last, 1_800_000_000_000, 1);
            *last.insert(next)
        };
        let job = Job { jid, origin: "top".parse().unwrap(), user: "ada".into(), work };
        let control = Arc::<JobControl>::default();
        self.daemon.jobs.lock().unwrap().push((job.clone(), control.clone()));
        let returned = run(&self.host, &job, &control);
        self.daemon.jobs.lock().unwrap().retain(|(job, _)| job.jid != jid);
        assert!(returned.data.len() <= MAX_OUTPUT_BYTES + (64 << 10));
        (returned.value(), returned.retcode)
    }
}

pub fn settings(folder: &Path, options: Map) -> Settings {
    let file = folder.join("grains");
    let static_grains = move || {
        let grains = yaml::load(&std::fs::read_to_string(&file).unwrap_or_default())
            .map_err(|error| error.to_string())?;
        Ok(grains.as_map().cloned().unwrap_or_default())
    };
    Settings {
        id: "web1".parse().unwrap(),
        config_dir: folder.into(),
        root_dir: folder.to_owned(),
        cache_dir: folder.join("cache"),
        is_call: false,
        is_rehearsal: false,
        options,
        max_output_bytes: MAX_OUTPUT_BYTES,
        static_grains: Box::new(static_grains),
    }
}

pub fn call(words: &[&str]) -> Call {
    let (args, kwargs) = args::parse(&words[1..].iter().map(|&word| word.into()).collect::<Vec<_>>(), &[]);
    Call { function: words[0].into(), args, kwargs }
}

pub fn field<'a>(value: &'a Value, name: &str) -> &'a Value {
    value.as_map().and_then(|map| map.get_str(name)).unwrap_or_else(|| panic!("no {name} in {value}"))
}

pub fn wait_for<T>(mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Waits until the process whose id is in `file` has died.
pub fn wait_for_death(file: &Path) {
    let pid = std::fs::read_to_string(file).unwrap();
    wait_for(|| match std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())) {
        Ok(status) if !status.contains(") Z ") => None,
        _ => Some(()),
    });
}
