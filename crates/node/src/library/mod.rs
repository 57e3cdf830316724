//! Files and pillar, from this node's own roots and from the nodes above it.
//!
//! - Every job asks afresh, so an edit at the master shows in the next. Those who ask together share one answer.
//! - A relay keeps the last answers. It uses them only while no parent answers, and then says how old they are.
//! - A file is known by its content, so it crosses a link once, and what arrives is checked.

mod bundles;
mod catalogues;
mod contents;
mod flights;
mod git;
mod keepsakes;
mod mine;
mod petitions;
mod pillar;
mod serving;
mod sources;
mod stock;
mod upkeep;
mod uplinks;
mod uploads;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use brine_files::Roots;
use brine_git::{Fileserver, PillarRemote, Refresher, Repository};
use brine_modules::{Settings, Sources};
use brine_proto::files::{Answer, Query};
use brine_proto::wire::Member;
use brine_proto::{NodeId, Role, SitePath};
use brine_quic::Queries;
use brine_topology::Config;
use tokio::runtime::Handle;
use tokio::time::Instant;

use self::catalogues::Catalogues;
use self::contents::Contents;
use self::git::Edition;
pub use self::git::refresh;
pub use self::mine::{Reader, pattern_matches};
pub use self::serving::serve;
pub use self::sources::sources_by;
pub use self::upkeep::keep_up;
use self::uplinks::Uplinks;

pub struct Library {
    setup: Mutex<Arc<Setup>>,
    uplinks: Uplinks,
    catalogues: Catalogues,
    contents: Contents,
    compilers: tokio::sync::Semaphore,
    /// What a pillar's Python asks for runners and jobs.
    pub desk: std::sync::OnceLock<Arc<dyn brine_modules::Node>>,
    pub services: std::sync::OnceLock<crate::socket::Services>,
    mine: mine::Mine,
    uncollected: Mutex<petitions::Uncollected>,
    /// When a stock minion last had reason to start a run.
    stock_run_at: Mutex<Instant>,
    stock_runs: stock::Runs,
    refresher: Mutex<Refresher>,
}

struct Setup {
    config: Arc<Config>,
    roots: Option<OwnRoots>,
    /// A relay, as the minion that it may also be.
    own: Option<Member>,
}

/// A relay's own files and pillar.
pub struct OwnRoots {
    files: Fileserver,
    pillar: Arc<Roots>,
    git_pillar: Vec<Repository>,
}

/// Fails if a relay's roots are misconfigured.
pub fn own_roots(config: &Config) -> Result<Option<OwnRoots>> {
    let read = || {
        // Pillar is compiled at the desk, and finds the repositories in its folder.
        let (options, cache_dir) = (&config.master_options, &crate::desk::cache_dir(config));
        Ok::<_, String>(OwnRoots {
            files: Fileserver::new(options, &config.root_dir, cache_dir)?,
            pillar: Roots::new(options, "pillar_roots", &[config.root_dir.join("srv/pillar")])?.into(),
            git_pillar: PillarRemote::repositories(options, cache_dir),
        })
    };
    config.role.is_relay().then(read).transpose().map_err(anyhow::Error::msg)
}

impl Library {
    pub fn new(config: Arc<Config>) -> Result<Arc<Self>> {
        let compilers = match config.role {
            Role::Minion => 1,
            _ => 2 * std::thread::available_parallelism().map_or(1, usize::from),
        };
        let library = Arc::new(Self {
            setup: Mutex::new(Arc::new(Setup { roots: own_roots(&config)?, config, own: None })),
            uplinks: Uplinks::default(),
            catalogues: Catalogues::default(),
            contents: Contents::default(),
            compilers: tokio::sync::Semaphore::new(compilers),
            desk: Default::default(),
            services: Default::default(),
            mine: Default::default(),
            uncollected: Default::default(),
            stock_run_at: Mutex::new(Instant::now()),
            stock_runs: Default::default(),
            refresher: Default::default(),
        });
        library.follow_remotes(None);
        Ok(library)
    }

    pub fn reconfigure(&self, config: Arc<Config>, own: Option<Member>) -> Result<()> {
        let setup = Arc::new(Setup { roots: own_roots(&config)?, config, own });
        let old = std::mem::replace(&mut *lock(&self.setup), setup);
        self.follow_remotes(Some(&old.config));
        Ok(())
    }

    /// A link to a parent is up. The one with the lowest `rank` that answers is asked.
    pub fn linked(&self, rank: usize, queries: Queries) {
        self.uplinks.add(rank, queries);
    }

    /// A fresh view for one job, on a thread that may block. See [`Self::answer_locally`] for `alias`.
    pub fn sources(
        self: &Arc<Self>,
        settings: &Arc<Settings>,
        runtime: &Handle,
        alias: Option<NodeId>,
    ) -> Result<Arc<dyn Sources>, String> {
        let (library, runtime) = (self.clone(), runtime.clone());
        sources_by(settings, move |query| {
            let answered =
                runtime.block_on(runtime.spawn(library.clone().answer_locally(query, alias.clone())));
            answered.unwrap_or_else(|_| Answer::Failed("the node is stopping".into()))
        })
    }

    /// For a job on this host. At a master, it may ask for pillar under another id.
    pub async fn answer_locally(self: Arc<Self>, query: Query, alias: Option<NodeId>) -> Answer {
        let alias = alias.filter(|_| self.setup().config.role == Role::Master);
        let member = self.setup().own.clone().map(|own| Member { id: alias.unwrap_or(own.id), ..own });
        let answer = match query {
            Query::Content { file, .. } => self.content(file).await.map(Answer::Stored),
            Query::Bundle(files) => {
                self.prefetch(files).await;
                Ok(Answer::Done)
            }
            Query::ClearCache => self.clear_cache().await.map(|_| Answer::Done),
            query => self.answer(query, member).await,
        };
        answer.unwrap_or_else(|error| Answer::Failed(format!("{error:#}")))
    }

    /// `member` is the minion that the asker may speak for. A minion's own needs no name.
    async fn answer(&self, query: Query, member: Option<Member>) -> Result<Answer> {
        let now = Instant::now();
        Ok(match query {
            Query::Overview => self.overview(now).await.map(|(it, age)| Answer::Overview(it, age))?,
            Query::Catalogue { saltenv, known } => {
                let (shelf, age) = self.edition(Edition::parse(&saltenv)?, now).await?;
                Answer::Catalogue((known != Some(shelf.id)).then(|| shelf.packed.clone()), age)
            }
            Query::Pillar { request, .. } => {
                self.pillar(member, request).await.map(|(it, age)| Answer::Pillar(it, age))?
            }
            Query::Upload { piece, .. } => self.upload(member, piece).await.map(|()| Answer::Done)?,
            Query::Petition { petition, .. } => Answer::Value(self.petition(member, petition).await?),
            Query::Content { .. }
            | Query::Bundle(_)
            | Query::ClearCache
            | Query::Deposits(_)
            | Query::Mirror { .. } => {
                anyhow::bail!("that is not this peer's to ask for")
            }
        })
    }

    pub fn own_site(&self) -> Option<SitePath> {
        self.setup().own.as_ref().map(|own| own.site.clone())
    }

    fn setup(&self) -> Arc<Setup> {
        lock(&self.setup).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
