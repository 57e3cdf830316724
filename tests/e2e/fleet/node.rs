//! One node: its config folder, its process, and the commands that an operator runs on its host.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::namespace::Namespace;
use super::{Ran, Running, binary, names, program, wait_for, wait_until};

/// Dropping it kills the process, and prints the log if the test is failing.
pub struct Node {
    pub id: String,
    /// Both the config folder and `root_dir`.
    dir: PathBuf,
    config_file: &'static str,
    process: Mutex<Option<Running>>,
    /// Where its process runs, unless that is here.
    host: Option<Arc<Namespace>>,
    _folder: Arc<TempDir>,
}

/// Its files.
impl Node {
    pub(super) fn new(
        folder: Arc<TempDir>,
        id: &str,
        config_file: &'static str,
        host: Option<Arc<Namespace>>,
    ) -> Self {
        let dir =
            tempfile::Builder::new().prefix(&format!("{id}-")).tempdir_in(folder.path()).unwrap().keep();
        fs_err::set_permissions(&dir, PermissionsExt::from_mode(0o755)).unwrap();
        let node =
            Self { id: id.to_owned(), dir, config_file, process: Mutex::default(), host, _folder: folder };
        let config = json!({
            "id": id,
            "root_dir": node.dir,
            "log_level": "info",
            "acceptance_wait_time": 0.2,
            // The default of `-t`: a minion that is merely starved of CPU must not count as silent.
            "timeout": 30,
        });
        node.write(config_file, &format!("{config:#}\n"));
        node
    }

    /// Sets a key in the `master` file of a relay, or the `minion` file of a minion.
    pub fn set(&self, key: &str, value: impl Into<Value>) -> &Self {
        let text = fs_err::read_to_string(self.path(self.config_file)).unwrap();
        let mut config: Value = serde_json::from_str(&text).unwrap();
        config[key] = value.into();
        self.write(self.config_file, &format!("{config:#}\n"));
        self
    }

    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub fn pki_dir(&self) -> PathBuf {
        self.path("etc/brine/pki")
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.path("var/cache/brine")
    }

    pub fn host(&self) -> &Namespace {
        self.host.as_ref().expect("the fleet is on loopback")
    }

    pub fn socket(&self) -> PathBuf {
        self.path("var/run/brine/node.sock")
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, text).unwrap();
    }

    /// The log file, which spans restarts.
    pub fn log(&self) -> String {
        fs_err::read_to_string(self.path("var/log/brine/node.log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{} to log {text:?}", self.id), || self.log().contains(text));
    }
}

/// Its process.
impl Node {
    /// Returns once the node listens on its socket.
    #[track_caller]
    pub fn start(&self) {
        let command = self.host.as_ref().map_or_else(|| program(&binary()), |host| host.command(&binary()));
        self.start_by(&mut self.prepare(command, "node"));
    }

    /// As [`Self::start`], for a node whose jobs start daemons: they end when it does.
    #[track_caller]
    pub fn start_with_own_processes(&self) {
        let mut command = self.host().command("unshare".as_ref());
        command.args(["--pid", "--mount-proc", "--kill-child"]).arg(binary());
        self.start_by(&mut self.prepare(command, "node"));
    }

    #[track_caller]
    pub fn started(self) -> Self {
        self.start();
        self
    }

    #[track_caller]
    pub fn start_by(&self, command: &mut Command) {
        let mut process = Running::start(command);
        wait_until(&format!("{} to start", self.id), || {
            assert!(process.is_running(), "{} did not start: {}", self.id, process.finish());
            std::os::unix::net::UnixStream::connect(self.socket()).is_ok()
        });
        assert!(self.process().replace(process).is_none(), "{} was running already", self.id);
    }

    pub fn pid(&self) -> Pid {
        self.process().as_ref().expect("the node is not started").pid()
    }

    pub fn signal(&self, signal: Signal) {
        self.process().as_mut().expect("the node is not started").signal(signal);
    }

    /// Waits for the process to end.
    #[track_caller]
    pub fn finish(&self) -> Ran {
        self.process().take().expect("the node is not started").finish()
    }

    #[track_caller]
    pub fn stop(&self) {
        self.signal(Signal::SIGTERM);
        self.finish().succeeds();
    }

    /// `kill -9`.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.finish();
    }

    /// Sends SIGTERM, and waits only until the node is draining.
    #[track_caller]
    pub fn begin_stop(&self) {
        self.signal_until_logged(Signal::SIGTERM, "stopping, with");
    }

    /// Sends SIGHUP, and waits until the config is taken.
    #[track_caller]
    pub fn reload(&self) {
        self.signal_until_logged(Signal::SIGHUP, "reloaded the config");
    }

    #[track_caller]
    fn signal_until_logged(&self, signal: Signal, text: &str) {
        let before = self.log().len();
        self.signal(signal);
        wait_until(&format!("{} to log {text:?}", self.id), || self.log()[before..].contains(text));
    }

    fn process(&self) -> MutexGuard<'_, Option<Running>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Commands on its host. A `line` is what follows `brine`, quoted as for a shell.
impl Node {
    pub fn command(&self, line: &str) -> Command {
        self.prepare(program(&binary()), line)
    }

    pub(super) fn prepare(&self, mut command: Command, line: &str) -> Command {
        command.args(shlex::split(line).expect("unbalanced quotes"));
        command.env("SALT_CONFIG_DIR", &self.dir).env("HOME", &self.dir).current_dir(&self.dir);
        command
    }

    pub fn spawn(&self, line: &str) -> Running {
        Running::start(&mut self.command(line))
    }

    #[track_caller]
    pub fn brine(&self, line: &str) -> Ran {
        self.spawn(line).finish()
    }

    /// What a command that must succeed prints with `--out=json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.brine(&format!("{line} --out=json")).succeeds().json()
    }

    /// Id → return, of an `exec` that must succeed.
    #[track_caller]
    pub fn exec(&self, arguments: &str) -> Value {
        self.json(&format!("exec --static {arguments}"))
    }

    /// Waits until the command prints this with `--out=json`.
    #[track_caller]
    pub fn wait_for_json(&self, line: &str, expected: &Value) {
        wait_for(&format!("`{line}` at {} to print {expected}", self.id), || {
            let ran = self.brine(&format!("{line} --out=json"));
            let printed = serde_json::from_str::<Value>(&ran.stdout);
            if printed.is_ok_and(|printed| printed == *expected) { Ok(()) } else { Err(ran.to_string()) }
        });
    }

    /// `list` is one of `key -L`'s, such as `minions_pre`.
    #[track_caller]
    pub fn wait_for_key(&self, list: &str, id: &str) {
        wait_for(&format!("{id} in {list} at {}", self.id), || {
            let ran = self.brine("key -L --out=json");
            let is_listed = ran.code == Some(0) && names(&ran.json()[list]).iter().any(|each| each == id);
            if is_listed { Ok(()) } else { Err(ran.to_string()) }
        });
    }

    /// Accepts each key in turn, once it is pending. List a relay before the nodes that enrol through it.
    #[track_caller]
    pub fn accept(&self, ids: &[&str]) {
        for id in ids {
            self.wait_for_key("minions_pre", id);
            self.brine(&format!("key -y -a {id}")).succeeds();
        }
    }

    /// Waits until each of these minions answers a ping from this relay.
    #[track_caller]
    pub fn wait_for_minions(&self, ids: &[&str]) {
        if !ids.is_empty() {
            let answers = ids.iter().map(|id| (*id, true)).collect();
            self.wait_for_json(&format!("exec --static -t 2 -L {} test.ping", ids.join(",")), &answers);
        }
    }

    /// Waits until this relay's `tree` counts so many connected minions.
    #[track_caller]
    pub fn wait_for_connected(&self, count: u64) {
        wait_for(&format!("{count} minions to be connected below {}", self.id), || {
            let tree = self.json("tree");
            let sites = tree["sites"].as_array().unwrap();
            let connected: u64 = sites.iter().map(|site| site["minions_connected"].as_u64().unwrap()).sum();
            if connected == count { Ok(()) } else { Err(tree.to_string()) }
        });
    }

    /// Accepts the minions' keys, and waits until they answer.
    #[track_caller]
    pub fn admit(&self, ids: &[&str]) {
        self.accept(ids);
        self.wait_for_minions(ids);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let process = self.process().take();
        if std::thread::panicking() {
            // A panic of the node reaches only its stderr.
            let stderr = process.map(|process| process.stderr()).unwrap_or_default();
            let panic = stderr.find("panicked at").map_or("", |start| &stderr[start..]);
            eprintln!("---- log of {}\n{}{panic}", self.id, self.log());
        }
    }
}
