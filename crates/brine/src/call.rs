//! `brine call`: a function, run in this process.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;
use brine_modules::{Host, JobControl, LateReturners, Settings};
use brine_node::Delivery;
use brine_proto::files::Answer;
use brine_proto::local::{Request, Response, RunningJob};
use brine_proto::{Call, Job, JobId, NodeId, Return, Work};
use brine_topology::Config;
use brine_value::{Map, Value, map};
use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};

use crate::options::{self, CallArgs, ConfigArgs, RootArgs, SaltFlag};
use crate::printer::{OutputArgs, Printer, to_stderr};
use crate::program::{Program, Verb};
use crate::signals::{self, Signals, Wake};
use crate::{client, usage};

/// What salt-call exits with when there is no such function.
const EXIT_UNAVAILABLE: u8 = 255;

/// Run a function on this host, as salt-call does
#[derive(clap::Parser, Debug)]
pub struct Args {
    /// The function, such as cmd.run, and its arguments
    #[arg(value_name = "FUNCTION [ARGUMENT]", allow_negative_numbers = true)]
    words: Vec<String>,
    /// Need no master, and no config folder
    #[arg(long)]
    local: bool,
    #[command(flatten)]
    roots: RootArgs,
    /// Take Python modules from this folder too
    #[arg(short, long, value_name = "DIR")]
    module_dirs: Vec<PathBuf>,
    /// Take Python states from this folder too
    #[arg(long, value_name = "DIR")]
    states_dir: Vec<PathBuf>,
    /// Also hand the return to these returners
    #[arg(long = "return", value_name = "RETURNER,...")]
    returners: Option<String>,
    /// Show this host's grains
    #[arg(short, long = "grains", conflicts_with_all = ["words", "doc"])]
    grains_run: bool,
    /// Show the documentation of all functions, or of those whose names start so
    #[arg(short, long, alias = "documentation")]
    doc: bool,
    /// Use this id instead of the configured one
    #[arg(long)]
    id: Option<NodeId>,
    /// Exit with the function's own return code, instead of 0 or 1
    #[arg(long)]
    retcode_passthrough: bool,
    /// Do not report the return to the master
    #[arg(long)]
    no_return_event: bool,
    /// Show the job's id, function and return code with the return
    #[arg(long = "metadata")]
    print_metadata: bool,
    #[command(flatten)]
    call: CallArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-call"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[
        options::OUTPUT,
        options::EXECUTORS,
        options::PROFILING,
        &[
            // `call` keeps no cache of grains, and never waits for a master.
            SaltFlag::switch(&["refresh-grains-cache"]),
            SaltFlag::value(&["timeout", "auth-timeout"]).short('t'),
            SaltFlag::value(&["master"]).needs("calls that reach a master"),
            SaltFlag::value(&["cachedir"]).needs("a file cache"),
            SaltFlag::value(&["set-metadata"]).needs("job metadata"),
            SaltFlag::value(&["proxyid"]).needs("proxy minions"),
            SaltFlag::value(&["priv"]).needs("switching users in `call`"),
            SaltFlag::switch(&["skip-grains"]).needs("running without grains"),
            SaltFlag::switch(&["resources"]).short('r').needs("managed resources"),
            SaltFlag::value(&["tgt"]).needs("managed resources"),
            SaltFlag::value(&["tgt-type"]).needs("managed resources"),
        ],
    ];

    fn run(self, _: Program) -> Result<ExitCode> {
        let call = self.chosen_call()?;
        let mut config = if self.local { self.config.load_or_default() } else { self.config.load() }?;
        let has_own_id = self.id.is_some();
        if let Some(id) = self.id {
            config.id = id;
        }
        let mut printer = Printer::new(&self.output, &config)?;
        let job = new_job(call, config.id.clone());
        let job = Job { work: job.work.with_returners(self.returners.as_deref()), ..job };
        printer.expect(&job.work, &self.output, &config.minion_options)?;
        if self.local {
            config.minion_options.set("file_client", "local");
        }
        self.roots.apply(&mut config.minion_options)?;
        for (key, given) in [("module_dirs", &self.module_dirs), ("states_dirs", &self.states_dir)] {
            // As in Salt, one option may name several, with commas between them.
            for folder in given.iter().flat_map(|it| it.to_str().unwrap_or_default().split(',')).rev() {
                let others =
                    config.minion_options.get_str(key).and_then(Value::as_list).unwrap_or_default().to_vec();
                let folder = Value::from(&*std::path::absolute(folder)?.to_string_lossy());
                config.minion_options.set(key, [vec![folder], others].concat());
            }
        }
        let settings = Settings { is_call: true, ..brine_node::module_settings(&config) };
        let option = |key| config.minion_options.get_str(key);
        let is_masterless = option("file_client") == Some(&"local".into());
        let reports =
            !is_masterless && !self.no_return_event && option("pub_ret").is_none_or(Value::is_truthy);
        // The node would look for the returners' settings as another minion, or in another pillar.
        let is_like_node = !self.local && !has_own_id;
        let daemon = Arc::new(Daemon::new(config));
        let host = Host::new(settings, daemon.clone());
        let control = Arc::default();
        let Some((result, late)) = run_until_stopped(&host, &job, &control)? else {
            to_stderr("\nExiting gracefully on Ctrl-c");
            return Ok(ExitCode::FAILURE);
        };

        let value = result.value();
        if let Some(message) = unavailable(&job, &value).filter(|_| result.retcode != 0) {
            to_stderr(message);
            return Ok(ExitCode::from(EXIT_UNAVAILABLE));
        }
        if reports && !self.doc {
            daemon.ask(&Request::Low(brine_modules::report_of(&job, &result)));
        }
        if self.doc {
            printer.docs(&docs_starting_with(value, self.words.first()));
        } else if self.print_metadata {
            let metadata = map! {
                "jid" => job.jid.to_string(),
                "return" => value,
                "retcode" => result.retcode,
                "id" => job.origin.as_str(),
                "fun" => job.function_value(),
                "fun_args" => self.words.into_iter().skip(1).collect::<Value>(),
            };
            printer.value(&map! { "local" => metadata }.into());
        } else {
            printer.result(&map! { "local" => value }.into(), result.retcode == 0);
        }
        let printed = printer.flush();
        // From here on a signal ends the process.
        control.1.store(true, Ordering::SeqCst);
        for (returner, reason) in late.run(&host, &job, &result) {
            warn_of(&returner, &format!("the return is given up: {reason}"));
        }
        daemon.deliver_returns(&host, is_like_node);
        printed?;
        Ok(exit_code(if self.retcode_passthrough { result.retcode } else { (result.retcode != 0).into() }))
    }
}

impl Args {
    fn chosen_call(&self) -> Result<Call> {
        match &self.words[..] {
            [_, _, ..] if self.doc => Err(usage("You can only get documentation for one method at one time")),
            _ if self.doc => Ok(self.call.call("sys.doc", &[])),
            _ if self.grains_run => Ok(self.call.call("grains.items", &[])),
            [function, arguments @ ..] => Ok(self.call.call(function, arguments)),
            [] => {
                Err(usage("Requires function, --grains or --doc\nhint: try `brine call --local test.ping`"))
            }
        }
    }
}

/// The message for a function that does not exist. It may come among the docs of those with similar names.
fn unavailable(job: &Job, value: &Value) -> Option<String> {
    let function = &job.work.calls().first()?.function;
    let message = value.as_map().and_then(|docs| docs.get_str(function)).unwrap_or(value).as_str()?;
    (message == format!("'{function}' is not available.")).then(|| message.to_owned())
}

fn warn_of(returner: &str, complaint: &str) {
    to_stderr(format!("warning: the returner {returner} failed; {complaint}"));
}

pub fn new_job(call: Call, origin: NodeId) -> Job {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let uid = Uid::effective();
    let user = User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name);
    Job {
        jid: JobId::next(None, now.as_millis() as u64, std::process::id() as u16),
        origin,
        user,
        work: Work::Single(call),
    }
}

/// Runs the job, and passes signals on to it, since its processes are in a group of their own.
/// A second signal kills them. `None`: it was stopped.
fn run_until_stopped(
    host: &Host,
    job: &Job,
    shared: &Arc<(JobControl, AtomicBool)>,
) -> Result<Option<(Return, LateReturners)>> {
    let signals = Signals::catch(signals::STOP)?;
    let for_thread = Arc::clone(shared);
    std::thread::spawn(move || {
        let (control, stopped) = &*for_thread;
        while let Ok(Wake::Signal(signal)) = signals.wait(None, None) {
            if stopped.swap(true, Ordering::SeqCst) {
                control.signal(Signal::SIGKILL as i32);
                std::process::exit(1);
            }
            control.signal(signal);
        }
    });
    let (control, stopped) = &**shared;
    let result = brine_modules::run_promptly(host, job, control);
    Ok((!stopped.load(Ordering::SeqCst)).then_some(result))
}

/// The node that may be running on this host. If there is none, it has no jobs and no grains to refresh.
pub struct Daemon {
    config: Config,
    /// They wait until the return has been printed.
    deliveries: Mutex<Vec<Delivery>>,
}

impl Daemon {
    pub fn new(config: Config) -> Self {
        Self { config, deliveries: Mutex::default() }
    }

    /// The node's queue keeps what fails. With no node, there are only a few attempts.
    fn deliver_returns(&self, host: &Host, by_node: bool) {
        for delivery in self.deliveries.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            let complaint = match by_node.then(|| self.ask(&Request::Low(delivery.request()))).flatten() {
                Some(Response::Value { value, .. }) => value.as_str().map(str::to_owned),
                _ => delivery.make_now(host).err().map(|error| format!("the return is given up: {error:#}")),
            };
            if let Some(complaint) = complaint {
                warn_of(&delivery.returner, &complaint);
            }
        }
    }

    fn ask(&self, request: &Request) -> Option<Response> {
        client::ask(&self.config, request).inspect_err(|error| log::debug!("{error:#}")).ok()
    }
}

impl brine_modules::Node for Daemon {
    fn running_jobs(&self) -> Vec<RunningJob> {
        match self.ask(&Request::RunningJobs) {
            Some(Response::Running(jobs)) => jobs,
            _ => Vec::new(),
        }
    }

    fn signal_job(&self, jid: JobId, signal: i32) -> bool {
        let answer = self.ask(&Request::SignalJob { jid, signal });
        matches!(answer, Some(Response::Value { value, .. }) if value.is_truthy())
    }

    fn grains_changed(&self) {
        self.ask(&Request::RefreshGrains);
    }

    fn sources(
        &self,
        settings: &Arc<brine_modules::Settings>,
    ) -> Result<Arc<dyn brine_modules::Sources>, String> {
        let config = self.config.clone();
        brine_node::sources_by(settings, move |query| {
            match client::ask_patiently(&config, &Request::Library(query)) {
                Ok(Response::Library(answer)) => answer,
                Ok(_) => Answer::Failed(client::unexpected().to_string()),
                Err(error) => Answer::Failed(format!(
                    "files and pillar come through this host's node, or with --local: {error:#}"
                )),
            }
        })
    }

    fn queue_return(&self, returner: &str, fields: &Map) -> bool {
        let mut deliveries = self.deliveries.lock().unwrap_or_else(PoisonError::into_inner);
        Delivery::new(returner, fields).map(|delivery| deliveries.push(delivery)).is_some()
    }

    fn submit(&self, _: &str, low: Map) -> Result<Box<dyn brine_modules::Replies>, String> {
        Ok(Box::new(
            client::Client::send(&self.config, &Request::Low(low)).map_err(|error| format!("{error:#}"))?,
        ))
    }
}

pub fn docs_starting_with(mut docs: Value, prefix: Option<&String>) -> Value {
    if let (Value::Map(docs), Some(prefix)) = (&mut docs, prefix) {
        docs.retain(|name, _| name.as_str().is_some_and(|name| name.starts_with(prefix)));
    }
    docs
}

/// A return code as a process can give it. A failure never wraps round to success.
pub fn exit_code(retcode: i32) -> ExitCode {
    match retcode as u8 {
        0 if retcode != 0 => ExitCode::FAILURE,
        code => ExitCode::from(code),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(line: &str) -> Result<String> {
        Ok(options::parse_line::<Args>(line)?.chosen_call()?.function)
    }

    #[test]
    fn flags_stand_for_functions() {
        assert_eq!(function("--local -g").unwrap(), "grains.items");
        assert_eq!(function("-d cmd").unwrap(), "sys.doc");
        assert_eq!(function("test.arg -1 --local").unwrap(), "test.arg");
        for line in ["--local", "-g test.ping", "-d a b"] {
            assert!(function(line).is_err(), "{line}");
        }
    }

    #[test]
    fn no_failure_exits_with_zero() {
        assert_eq!([0, 3, -1, 256].map(exit_code), [0, 3, 255, 1].map(ExitCode::from));
    }
}
