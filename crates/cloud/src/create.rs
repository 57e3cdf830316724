//! Creating hosts, each at most once.

use std::collections::{BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use brine_value::{Map, Value, map};

use crate::driver::{self, Driver, Filter, Instance, State};
use crate::host::Host;
use crate::ledger::{Attempt, Page};
use crate::{Cloud, user_data};

pub struct Plan {
    pub create: Vec<Host>,
    /// Each name, and the provider that has it.
    pub existing: Vec<(String, String)>,
    is_of_map: bool,
}

impl Plan {
    /// What is shown for the hosts that exist.
    pub fn report(&self) -> Map {
        self.existing.iter().map(|(name, provider)| (name.as_str(), self.exists(name, provider))).collect()
    }

    fn exists(&self, name: &str, provider: &str) -> Map {
        match self.is_of_map {
            true => map! { "Message" => "Instance already exists, or is terminated and has the same name." },
            false => map! { "Error" => format!("{name} already exists under {provider}") },
        }
    }
}

impl Cloud<'_> {
    /// Fails if any host's settings are wrong.
    pub fn plan(&self, hosts: Vec<Host>, is_of_map: bool) -> Result<Plan> {
        let (mut owners, mut warnings) = (HashMap::new(), BTreeSet::new());
        for host in &hosts {
            host.check()?;
            warnings.extend(host.warnings()?);
            let id = host.minion_id()?;
            if host.joins()?
                && let Some(other) = owners.insert(id.clone(), host.name.clone())
            {
                bail!("{other} and {} would both join as {id}\nhint: see `id` in `minion`", host.name);
            }
        }
        warnings.iter().for_each(|warning| self.master.warn(warning));
        // A host's own provider is asked again, and must answer, before it is created.
        let found = self.survey(&hosts, true, &|error| self.master.warn(error))?;
        let mut plan = Plan { create: Vec::new(), existing: Vec::new(), is_of_map };
        for host in hosts {
            match found.iter().find(|it| it.instance.name == host.name && it.instance.state != State::Gone) {
                Some(it)
                    if !is_unfinished(&Page::open(&self.state_dir, &host.name)?.read()?, &it.instance) =>
                {
                    plan.existing.push((host.name, it.scope.provider.label()));
                }
                _ => plan.create.push(host),
            }
        }
        Ok(plan)
    }

    pub fn create(&self, plan: &Plan) -> Result<Map> {
        let (mut waiting, mut report, mut failed) = (plan.create.clone(), plan.report(), HashSet::new());
        while !waiting.is_empty() {
            let ready = Host::take_ready(&mut waiting);
            ensure!(!ready.is_empty(), "`requires` has a loop");
            let results =
                self.each(&ready, |host| match host.requires().iter().find(|it| failed.contains(*it)) {
                    Some(required) => bail!("it requires {required}, which failed"),
                    None => self.create_one(host),
                })?;
            for (host, result) in ready.into_iter().zip(results) {
                failed.extend(result.is_err().then(|| host.name.clone()));
                let exists = || plan.exists(&host.name, &host.provider.label());
                let result = result.map(|details| details.unwrap_or_else(exists).into());
                report.set(host.name.as_str(), self.outcome(&host.name, result));
            }
        }
        Ok(report)
    }

    /// `None` if it exists.
    fn create_one(&self, host: &Host) -> Result<Option<Map>> {
        let driver = driver::open(&host.provider, &host.settings)?;
        let mut page = Page::open(&self.state_dir, &host.name)?;
        let last = page.read()?;
        let named = driver.instances(Filter::Name(&host.name))?;
        let (attempt, id) = match (named.into_iter().find(|it| it.state != State::Gone), last.clone()) {
            (Some(instance), Some(attempt)) if is_unfinished(&last, &instance) => (attempt, instance.id),
            (Some(_), _) => return Ok(None),
            (None, last) => {
                let last = last.filter(|last| last.may_be_unseen() && last.place == driver.place());
                if let Some(id) = last.as_ref().and_then(|last| last.instance_id.as_ref())
                    && !driver.instances(Filter::Id(id))?.iter().any(|it| it.state == State::Gone)
                {
                    return Ok(None);
                }
                self.launch(host, &*driver, &page, last.filter(|last| last.instance_id.is_none()))?
            }
        };

        let fire = |step, words, data| self.fire(&host.name, step, words, data);
        fire("querying", "querying instance", map! { "instance_id" => id.as_str() });
        let mut tags = host.settings.dict("tag")?;
        tags.set("Name", host.name.as_str());
        fire("tagging", "setting tags", map! { "tags" => tags });
        let mut created = origin(host);
        created.set("instance_id", id.as_str());
        if let Some(volumes) = host.settings.get("volumes").filter(|volumes| volumes.is_truthy()) {
            fire("attaching_volumes", "attaching volumes", map! { "volumes" => volumes.clone() });
            created.set("volumes", volumes.clone());
        }
        let details = driver.complete(host, &id).map_err(|error| {
            anyhow::anyhow!("{id} was launched, but: {error:#}\nhint: the same command takes it up again")
        })?;
        page.write(Some(attempt.completed(id)))?;
        created.set("provider", host.provider.driver.as_str());
        fire("created", "created instance", created);
        Ok(Some(details))
    }

    /// `last` is an attempt whose answer never came, so it is made again as it was.
    fn launch(
        &self,
        host: &Host,
        driver: &dyn Driver,
        page: &Page,
        last: Option<Attempt>,
    ) -> Result<(Attempt, String)> {
        let (id, is_repeat) = (host.minion_id()?, last.is_some());
        let mut attempt = last.map_or_else(|| Attempt::new(driver.place(), id.clone()), Ok)?;
        let minion = host.joins()?.then(|| self.invite(host, id, &mut attempt)).transpose()?;
        let user_data = user_data::compose(&host.settings, minion.as_ref())?;
        let mut creating = origin(host);
        creating.set("driver", host.provider.driver.as_str());
        self.fire(&host.name, "creating", "starting create", creating);
        let request = driver.prepare(host)?;
        page.write(Some(attempt.clone()))?;
        self.fire(&host.name, "requesting", "requesting instance", request.clone());
        let instance = driver.launch(host, &request, user_data.as_deref(), &attempt.id)?;
        match instance.state {
            State::Gone if is_repeat => self.launch(host, driver, page, None),
            _ => Ok((attempt, instance.id)),
        }
    }

    /// The minion's whole config.
    fn invite(&self, host: &Host, id: String, attempt: &mut Attempt) -> Result<Map> {
        let (mut minion, lifetime) = (host.minion_config()?, host.token_lifetime()?);
        self.master.make_room_for(&id)?;
        if attempt.join_token.is_none() || attempt.minion_id != id || attempt.age() > lifetime / 2 {
            attempt.join_token = Some(self.master.create_token(&id, lifetime)?);
        }
        if !minion.get_str("master").is_some_and(Value::is_truthy) {
            minion.set("master", self.master.relays_for(&id)?);
        }
        minion.set("join_token", attempt.join_token.clone());
        attempt.minion_id = id;
        Ok(minion)
    }
}

/// Whether a command launched this instance, and ended before it was complete.
fn is_unfinished(last: &Option<Attempt>, instance: &Instance) -> bool {
    last.as_ref().is_some_and(|last| last.id == instance.attempt && last.instance_id.is_none())
}

fn origin(host: &Host) -> Map {
    map! { "name" => host.name.as_str(), "profile" => host.profile.as_str(), "provider" => host.provider.label() }
}
