//! Finding out what the providers have.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use brine_modules::Strategy;
use brine_value::{Map, Value, map};

use crate::Cloud;
use crate::config::Provider;
use crate::driver::{self, Catalogue, Driver, Filter, Instance, State};
use crate::host::Host;
use crate::settings::Settings;

const BRIEF_FIELDS: [&str; 7] = ["id", "image", "name", "size", "state", "private_ips", "public_ips"];

#[derive(Clone, Copy, Debug)]
pub enum Detail {
    Brief,
    Full,
    /// The fields in `query.selection`.
    Selected,
}

/// A provider, at one of the places that its hosts may be.
pub(crate) struct Scope {
    pub provider: Provider,
    pub settings: Settings,
    pub driver: Box<dyn Driver>,
}

#[derive(Clone)]
pub(crate) struct Found {
    pub scope: Arc<Scope>,
    pub instance: Instance,
}

impl Cloud<'_> {
    pub fn catalogue(&self, lookup: &str, kind: Catalogue) -> Result<Map> {
        let mut listing = Map::new();
        for provider in self.config.matching(lookup)? {
            let driver = driver::open(provider, &self.config.settings(provider, Map::new()));
            match driver.and_then(|driver| driver.catalogue(kind)) {
                Ok(entries) => file_under(&mut listing, provider, entries),
                Err(error) => self.master.fail(&format!("provider {}: {error:#}", provider.label())),
            }
        }
        Ok(listing)
    }

    /// Of a map's hosts, or else of all.
    pub fn query(&self, detail: Detail, hosts: Option<&[Host]>) -> Result<Map> {
        let fields = match detail {
            Detail::Brief => BRIEF_FIELDS.map(String::from).to_vec(),
            Detail::Full => Vec::new(),
            Detail::Selected => {
                let fields = self.config.main.texts("query.selection")?;
                ensure!(!fields.is_empty(), "-S needs a list of fields as `query.selection` in `cloud`");
                fields
            }
        };
        let mut found = self.survey(hosts.unwrap_or_default(), true, &|error| self.master.fail(error))?;
        if let Some(hosts) = hosts {
            found.retain(|it| hosts.iter().any(|host| host.name == it.instance.name));
        }
        // Where several have one name, a live one gets it, and the others stand under their ids.
        found.sort_by_key(|it| it.instance.state == State::Gone);
        let (mut listing, mut names) = (Map::new(), HashSet::new());
        for Found { scope, instance: Instance { id, name, mut details, .. } } in found.iter().cloned() {
            details.retain(|key, _| fields.is_empty() || fields.contains(&key.to_string()));
            let key = if names.insert((scope.provider.label(), name.clone())) { name } else { id };
            file_under(&mut listing, &scope.provider, map! { key => details });
        }
        for host in hosts.unwrap_or_default() {
            if !found.iter().any(|it| it.instance.name == host.name) {
                file_under(&mut listing, &host.provider, map! { host.name.as_str() => "Absent" });
            }
        }
        Ok(listing)
    }

    /// The instances where these hosts would be, and perhaps at every provider. It fails if none answers.
    pub(crate) fn survey(
        &self,
        hosts: &[Host],
        everywhere: bool,
        complain: &dyn Fn(&str),
    ) -> Result<Vec<Found>> {
        let mut wanted: Vec<_> = hosts.iter().map(|host| (&host.provider, host.settings.clone())).collect();
        for provider in self.config.matching("all")?.into_iter().filter(|_| everywhere) {
            match driver::exists(provider) {
                true => wanted.push((provider, self.config.settings(provider, Map::new()))),
                false => self.master.warn(&format!("skipping {}: Brine lacks its driver", provider.label())),
            }
        }
        let (mut found, mut asked, mut errors, mut has_answer) =
            (Vec::new(), HashSet::new(), Vec::new(), false);
        for (provider, settings) in wanted {
            let ask = || {
                let driver = driver::open(provider, &settings)?;
                // As in Salt, the first alias of an account stands for the others.
                if asked.insert(driver.place()) {
                    let instances = driver.instances(Filter::All)?;
                    let scope = Arc::new(Scope { provider: provider.clone(), settings, driver });
                    found.extend(
                        instances.into_iter().map(|instance| Found { scope: scope.clone(), instance }),
                    );
                    has_answer = true;
                }
                anyhow::Ok(())
            };
            errors.extend(ask().with_context(|| format!("provider {}", provider.label())).err());
        }
        let fatal = if has_answer { None } else { errors.pop() };
        errors.iter().for_each(|error| complain(&format!("{error:#}")));
        fatal.map_or(Ok(found), Err)
    }
}

/// Salt nests what it prints under the provider's alias and driver.
pub(crate) fn file_under(listing: &mut Map, provider: &Provider, entries: Map) {
    let nested = map! { provider.alias.as_str() => map! { provider.driver.as_str() => Value::Map(entries) } };
    Strategy::DEEP.apply(listing, nested);
}
