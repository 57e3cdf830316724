//! Hosts at a cloud provider, from Salt's provider, profile and map files.
//!
//! Only `brine cloud` runs this code; a node never does. It is synchronous, reaches the tree only through
//! [`Master`], and a provider only through `Driver`. A join token goes into user data and the ledger, and nowhere
//! else. A provider's secret is only ever used to sign.

mod config;
mod create;
mod driver;
mod ec2;
mod host;
mod ledger;
mod manage;
mod map_file;
mod pool;
mod settings;
mod survey;
mod user_data;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use brine_value::{Map, Value};

pub use config::Config;
pub use create::Plan;
pub use driver::{Action, Catalogue};
pub use ec2::signing::{Keys, sign};
pub use host::Host;
pub use manage::Selection;
pub use map_file::MapFile;
pub use survey::Detail;

/// The tree that hosts join, and its operator.
pub trait Master: Sync {
    /// Fails unless keys can be decided on from here.
    fn check_reachable(&self) -> Result<()>;
    /// Whom a minion of this id should dial.
    fn relays_for(&self, id: &str) -> Result<Vec<String>>;
    /// Fails if the id is taken.
    fn make_room_for(&self, id: &str) -> Result<()>;
    /// A token that admits this id once.
    fn create_token(&self, id: &str, lifetime: Duration) -> Result<String>;
    /// Never a relay's.
    fn delete_keys(&self, id: &str) -> Result<()>;
    fn fire(&self, tag: &str, data: Map);
    fn warn(&self, text: &str);
    /// Reports a failure that does not stop the rest of the command.
    fn fail(&self, text: &str);
}

pub struct Cloud<'a> {
    pub config: &'a Config,
    pub master: &'a dyn Master,
    /// The folder of the ledger.
    pub state_dir: PathBuf,
    pub is_parallel: bool,
}

impl Cloud<'_> {
    fn fire(&self, name: &str, step: &str, words: &str, mut data: Map) {
        data.set("event", words);
        self.master.fire(&format!("salt/cloud/{name}/{step}"), data);
    }

    /// One host's return, which for a failure has Salt's shape.
    fn outcome(&self, name: &str, result: Result<Value>) -> Value {
        result.unwrap_or_else(|error| {
            self.master.fail(&format!("{name}: {error:#}"));
            brine_value::map! { "Error" => format!("{error:#}") }.into()
        })
    }
}
