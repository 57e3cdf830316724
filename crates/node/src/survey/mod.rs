//! The client `survey`: the console's views of the tree, minions, keys and jobs.
//!
//! - A view only reads, so unlike a runner it leaves no event and no line in the audit log, unless it is refused.
//! - It shows a user nothing that the same rights would not show on the command line.
//! - An answer is a page or a count, whatever the size of the fleet. Returns are decoded on neither the hub's thread
//!   nor the store's.

mod history;
mod job;
mod keys;
mod minions;
mod recent;
mod returns;
mod tallies;
mod tally;
mod tree;

use anyhow::Result;
use brine_proto::local::Request;
use brine_proto::{Call, Role};
use brine_value::{Map, Value, map};

use crate::access::Family;
use crate::hub::HubHandle;
use crate::lowstate::{Fields, next};
use crate::runners::Misuse;
use crate::socket::{Client, Services};

const DEFAULT_PAGE_ROWS: usize = 50;
const MAX_PAGE_ROWS: usize = 200;

/// What is kept from one request to the next, for all users alike.
#[derive(Default)]
pub struct Surveys {
    tree: tree::LastTree,
    tallies: tallies::Tallies,
    outlines: history::Outlines,
}

struct Survey<'a> {
    services: &'a Services,
    hub: HubHandle,
    client: &'a Client,
}

/// Which rows of a list are wanted.
#[derive(Clone, Copy)]
struct Page {
    offset: usize,
    limit: usize,
}

pub async fn answer(services: &Services, mut low: Fields, client: &Client) -> Result<Map> {
    let survey = Survey { services, hub: services.serving_hub().map_err(anyhow::Error::msg)?, client };
    match &*low.required("view")?.to_string() {
        "session" => survey.session(low).await,
        "tree" => survey.tree(low).await,
        "minions" => survey.minions(low).await,
        "keys" => survey.keys(low).await,
        "jobs" => survey.history(low).await,
        "job" => survey.job(low).await,
        "job_minions" => survey.job_minions(low).await,
        "job_return" => survey.job_return(low).await,
        other => Err(Misuse(format!("there is no view `{other}`")).into()),
    }
}

impl Survey<'_> {
    /// What the user may do, so that the console need not ask for what would be refused.
    async fn session(&self, low: Fields) -> Result<Map> {
        low.finish()?;
        let (config, rights) = (self.services.config(), self.client.rights.as_ref());
        let wheel = |function| self.is_granted(Family::Wheel, function, None);
        let may = map! {
            "see_tree" => self.is_granted(Family::Runner, "manage.status", None),
            "see_all_jobs" => self.is_granted(Family::Runner, "jobs.list_jobs", None),
            "see_own_jobs" => self.client.is_name_proven,
            "see_keys" => wheel("key.list_all"),
            "accept" => wheel("key.accept"),
            "reject" => wheel("key.reject"),
            "delete" => wheel("key.delete"),
            "run" => rights.is_none_or(|rights| rights.targets_for(None).next().is_some()),
            "run_anywhere" => rights.is_none_or(|rights| rights.targets_for(None).any(|it| it.is_none())),
        };
        Ok(map! {
            "user" => self.client.user.as_str(),
            "relay" => config.id.as_str(),
            "site" => self.hub.ask(|hub| hub.site().to_string()).await?,
            "is_master" => config.role == Role::Master,
            "may" => may,
        })
    }

    fn is_granted(&self, family: Family, function: &str, argument: Option<Value>) -> bool {
        let call = Call::from_salt(function.into(), Vec::from_iter(argument));
        self.client.rights.as_ref().is_none_or(|rights| rights.grants(family, &call))
    }

    /// Fails as the request would, if the user may not make it.
    async fn authorise(&self, request: &Request) -> Result<()> {
        let (deputy, mut responses) = self.client.deputy();
        match self.services.authorise(request, deputy) {
            Some(_) => Ok(()),
            None => next(&mut responses, self.client).await.map(drop),
        }
    }
}

impl Page {
    fn read(low: &mut Fields) -> Result<Self, Misuse> {
        let (offset, limit) = (low.parsed("offset")?, low.parsed("limit")?.unwrap_or(DEFAULT_PAGE_ROWS));
        if limit > MAX_PAGE_ROWS {
            return Err(Misuse(format!("`limit` must be at most {MAX_PAGE_ROWS}")));
        }
        Ok(Self { offset: offset.unwrap_or(0), limit })
    }

    fn has(self, index: usize) -> bool {
        index.checked_sub(self.offset).is_some_and(|index| index < self.limit)
    }

    fn of<T>(self, rows: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        rows.skip(self.offset).take(self.limit)
    }
}

/// The start of a text that may be of any length.
fn shortened(text: &str, max_bytes: usize) -> String {
    let start = &text[..text.floor_char_boundary(max_bytes)];
    if start.len() < text.len() { format!("{start}…") } else { start.to_owned() }
}
