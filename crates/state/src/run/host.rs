//! All that a run can do to a minion.

use std::time::Duration;

use brine_value::{Map, Value};

/// Something to do with a host of its own.
pub type Work = Box<dyn FnOnce(&mut dyn Host) + Send>;

/// An error is a message for the operator.
pub trait Host {
    /// `None` if there is no such state function.
    fn parameters(&self, function: &str) -> Option<Parameters>;
    /// Where the module of a state function that is missing has failed or declined to load.
    fn why_missing(&self, _function: &str) -> Option<String> {
        None
    }
    fn state_functions(&self) -> Vec<&'static str>;
    /// Gives `result`, `comment`, `changes`, and any further keys of the state's result.
    fn apply(&mut self, call: Call) -> Map;

    fn has_function(&self, name: &str) -> bool;
    /// Calls an execution function, and gives its return and retcode.
    fn call(&mut self, name: &str, args: &[Value], kwargs: &Map) -> Result<(Value, i32), String>;
    fn path_exists(&self, path: &str) -> bool;
    fn reload_grains(&mut self) -> Result<(), String>;
    fn reload_pillar(&mut self);
    /// Tells of one of `total` results, if its chunk's `fire_event` or the settings ask for that.
    fn announce(&mut self, fire_event: &Value, result: &Map, total: usize);

    /// The local time, as `14:05:09.123456`.
    fn time_of_day(&self) -> String;
    /// Ends early if the job is stopped.
    fn sleep(&self, duration: Duration);
    fn is_stopped(&self) -> bool;
    /// Starts the work and does not wait for it, or else drops it.
    fn in_background(&mut self, work: Work);
}

/// What a state function takes.
pub struct Parameters {
    pub names: Vec<&'static str>,
    pub required: Vec<&'static str>,
    pub takes_others: bool,
}

/// One call of a state function.
pub struct Call<'a> {
    pub function: &'a str,
    /// Of its chunk among [`Program::declared`](crate::Program::declared).
    pub position: usize,
    /// Those that it takes.
    pub arguments: Map,
    pub saltenv: String,
    /// For the files and processes that it makes, unless it takes `umask` itself.
    pub umask: Option<u32>,
    pub is_test: bool,
}
