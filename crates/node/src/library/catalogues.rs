//! Which environments there are, and what is in each. A relay's own roots come before its parent's.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use brine_files::content_of;
use brine_git::Standing;
use brine_proto::files::{Age, Answer, Catalogue, ContentId, Overview, Query};
use brine_proto::{MAX_NAME_BYTES, Role, codec};
use brine_value::Map;
use bytes::Bytes;
use tokio::time::Instant;

use super::flights::Flights;
use super::git::Edition;
use super::keepsakes::Keepsake;
use super::uplinks::{BRIEF, OutOfReach, PATIENT};
use super::{Library, blocking};

/// The master's settings that minions may see.
const SHARED_OPTIONS: [&str; 16] = [
    "default_top",
    "env_order",
    "failhard",
    "jinja_env",
    "jinja_lstrip_blocks",
    "jinja_sls_env",
    "jinja_trim_blocks",
    "nodegroups",
    "pillarenv_from_saltenv",
    "renderer",
    "state_aggregate",
    "state_auto_order",
    "state_events",
    "state_top",
    "state_top_saltenv",
    "top_file_merging_strategy",
];

#[derive(Default)]
pub(super) struct Catalogues {
    overview: Flights<(), (Overview, Age)>,
    inherited: Flights<String, Pinned>,
    merged: Flights<String, Pinned>,
}

/// With the pins that it was asked for by.
type Pinned = (Arc<Shelf>, Age, Vec<String>);

/// A catalogue, ready to be sent.
pub struct Shelf {
    pub id: ContentId,
    pub packed: Bytes,
    pub catalogue: Catalogue,
}

impl Shelf {
    fn new(catalogue: Catalogue, packed: Option<Bytes>) -> Result<Arc<Self>> {
        let packed = packed.unwrap_or_else(|| codec::pack(&catalogue).into());
        Ok(Arc::new(Self { id: content_of(&packed[..])?.0, packed, catalogue }))
    }

    async fn unpack(packed: Bytes) -> Result<Arc<Self>> {
        blocking(move || Self::new(codec::unpack(&packed)?, Some(packed))).await
    }
}

impl Library {
    /// As it was at `since` or later.
    pub async fn overview(&self, since: Instant) -> Result<(Overview, Age)> {
        let setup = self.setup();
        let (mut overview, age) = self.inherited_overview(since).await?;
        if let Some(own) = &setup.roots {
            let (shared, mut standing) = (setup.clone(), Standing::take_from(&mut overview.options));
            let mut survey =
                move || shared.own_environments(&mut standing).map(|names| (names, standing.clone()));
            // Without git it takes less than a change of threads.
            let uses_git = own.files.has_git() || !own.git_pillar.is_empty();
            let (mut names, standing) = if uses_git { blocking(survey).await? } else { survey()? };
            standing.put_in(&mut overview.options);
            names.retain(|name| !overview.environments.contains(name));
            overview.environments.extend(names);
            overview.has_pillar |=
                own.pillar.any_exists() || setup.config.master_options.get_str("ext_pillar").is_some();
            let option = |key| Some((key, setup.config.master_options.get_str(key)?.clone()));
            overview.options.extend(SHARED_OPTIONS.into_iter().filter_map(option).collect::<Map>());
        }
        Ok((overview, age))
    }

    pub async fn catalogue(&self, saltenv: &str, since: Instant) -> Result<(Arc<Shelf>, Age)> {
        self.edition(Edition { saltenv: saltenv.to_owned(), pins: Vec::new() }, since).await
    }

    pub(super) async fn edition(&self, wanted: Edition, since: Instant) -> Result<(Arc<Shelf>, Age)> {
        ensure!(wanted.saltenv.len() <= MAX_NAME_BYTES, "the environment's name is too long");
        let (setup, saltenv) = (self.setup(), &wanted.saltenv);
        let is_master = setup.config.role == Role::Master;
        let own = setup.roots.as_ref().map(|own| own.files.clone());
        let Some(own) = own.filter(|it| is_master || it.has_git() || it.has_roots_for(saltenv)) else {
            return self.inherited_catalogue(&wanted, since).await;
        };
        let scan = |_| async {
            let mut above = wanted.clone();
            let pin = if own.has_git() { above.pins.pop() } else { None };
            let inherited =
                if is_master { None } else { Some(self.inherited_catalogue(&above, Instant::now()).await?) };
            let age = inherited.as_ref().and_then(|(_, age)| *age);
            let (shelf, places) = blocking(move || {
                let below = inherited.as_ref().map(|(shelf, _)| &shelf.catalogue);
                let listed =
                    own.view_at(pin.as_deref()).and_then(|view| view.catalogue(&above.saltenv, below));
                let (catalogue, places) = listed.map_err(anyhow::Error::msg)?;
                Ok((Shelf::new(catalogue, None)?, places))
            })
            .await?;
            self.contents.locate(saltenv, places);
            Ok((shelf, age))
        };
        share(&self.catalogues.merged, &wanted, since, scan).await
    }

    pub(super) async fn inherited_overview(&self, since: Instant) -> Result<(Overview, Age)> {
        let config = self.setup().config.clone();
        if config.role == Role::Master {
            return Ok(Default::default());
        }
        let ask = |_| async {
            let kept = Keepsake::new(&config, "overview", "");
            match self.uplinks.ask(&Query::Overview, if kept.exists() { BRIEF } else { PATIENT }).await {
                Ok((Answer::Overview(overview, age), _)) => {
                    if age.is_none() {
                        kept.store(&overview).await;
                    }
                    Ok((overview, age))
                }
                Ok(_) => bail!("the parent answered another question"),
                Err(error) if error.is::<OutOfReach>() => match kept.load().await {
                    Some((overview, age)) => Ok((overview, Some(age))),
                    None => Err(self.uncached(error, "the list of environments")),
                },
                Err(error) => Err(error),
            }
        };
        self.catalogues.overview.share((), since, ask).await
    }

    pub(super) async fn inherited_catalogue(
        &self,
        wanted: &Edition,
        since: Instant,
    ) -> Result<(Arc<Shelf>, Age)> {
        let saltenv = &wanted.saltenv;
        let kept = Keepsake::new(&self.setup().config, "catalogues", saltenv);
        let ask = |last: Option<Arc<Shelf>>| async {
            let query =
                Query::Catalogue { saltenv: wanted.to_string(), known: last.as_ref().map(|it| it.id) };
            let has_copy = kept.exists() || Keepsake::new(&self.setup().config, "overview", "").exists();
            let (shelf, is_new, age) =
                match (self.uplinks.ask(&query, if has_copy { BRIEF } else { PATIENT }).await, last) {
                    (Ok((Answer::Catalogue(Some(packed), age), _)), _) => {
                        (Shelf::unpack(packed).await?, true, age)
                    }
                    (Ok((Answer::Catalogue(None, age), _)), Some(last)) => (last, false, age),
                    (Ok(_), _) => bail!("the parent answered another question"),
                    (Err(error), _) if error.is::<OutOfReach>() => {
                        return self.kept_catalogue(saltenv, &kept, error).await;
                    }
                    (Err(error), _) => return Err(error),
                };
            // Anyone can name an environment, so an empty one takes no disk.
            if age.is_none() && shelf.catalogue == Catalogue::default() {
                kept.discard();
            } else if age.is_none() && (is_new || !kept.touch()) {
                kept.store(&shelf.packed).await;
            }
            Ok((shelf, age))
        };
        share(&self.catalogues.inherited, wanted, since, ask).await
    }

    async fn kept_catalogue(
        &self,
        saltenv: &str,
        kept: &Keepsake,
        error: anyhow::Error,
    ) -> Result<(Arc<Shelf>, Age)> {
        if let Some((packed, age)) = kept.load().await {
            return Ok((Shelf::unpack(packed).await?, Some(age)));
        }
        let empty = Keepsake::new(&self.setup().config, "empty", "").load::<Vec<String>>().await;
        match empty.filter(|(names, _)| names.iter().any(|name| name == saltenv)) {
            Some((_, age)) => Ok((Shelf::new(Catalogue::default(), None)?, Some(age))),
            None => Err(self.uncached(error, &format!("the list of files in '{saltenv}'"))),
        }
    }

    pub(super) fn uncached(&self, error: anyhow::Error, what: &str) -> anyhow::Error {
        let config = &self.setup().config;
        match config.role {
            _ if !error.is::<OutOfReach>() => error,
            Role::Minion => anyhow::anyhow!("{} has no link to a relay, and cannot get {what}", config.id),
            _ => anyhow::anyhow!("{error}, and {} has no copy of {what}", config.id),
        }
    }
}

/// An environment's editions take turns, so that the last list is known whichever comes next.
async fn share<F: Future<Output = Result<(Arc<Shelf>, Age)>>>(
    flights: &Flights<String, Pinned>,
    wanted: &Edition,
    since: Instant,
    work: impl FnOnce(Option<Arc<Shelf>>) -> F,
) -> Result<(Arc<Shelf>, Age)> {
    let pinned = |last: Option<Pinned>| async {
        work(last.map(|(shelf, ..)| shelf)).await.map(|(shelf, age)| (shelf, age, wanted.pins.clone()))
    };
    let fits = |(.., pins): &Pinned| *pins == wanted.pins;
    flights.share_if(wanted.saltenv.clone(), since, fits, pinned).await.map(|(shelf, age, _)| (shelf, age))
}
