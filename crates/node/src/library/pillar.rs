//! Pillar: compiled at the master for one id, with a syndic's own laid over it.

use anyhow::{Context, Result, bail};
use brine_modules::{Settings, Strategy};
use brine_proto::files::{Age, Answer, Overview, PillarRequest, Query};
use brine_proto::wire::Member;
use brine_proto::{Fingerprint, NodeId, Role};
use brine_value::{Map, Value};
use serde::{Deserialize, Serialize};

use super::keepsakes::Keepsake;
use super::uplinks::{BRIEF, OutOfReach, PATIENT};
use super::{Library, blocking};
use crate::logging::{self, Subject};
use crate::metrics::METERS;
use crate::{clock, desk};

/// For one minion, under different environments.
const MAX_KEPT: usize = 8;

#[derive(Deserialize, Serialize)]
struct Kept {
    key: Fingerprint,
    saltenv: Option<String>,
    pillarenv: Option<String>,
    unix_seconds: u64,
    pillar: Map,
}

impl Library {
    pub async fn pillar(&self, member: Option<Member>, request: PillarRequest) -> Result<(Map, Age)> {
        let answer = self.assemble_pillar(member, request).await;
        METERS.pillar_served(answer.as_ref().ok());
        answer
    }

    async fn assemble_pillar(&self, member: Option<Member>, request: PillarRequest) -> Result<(Map, Age)> {
        let setup = self.setup();
        let (mut pillar, age) = match setup.config.role {
            Role::Master => Default::default(),
            _ => self.inherited_pillar(member.clone(), &request).await?,
        };
        let own = setup.roots.as_ref().map(|own| own.pillar.clone());
        let has_external = setup.config.master_options.get_str("ext_pillar").is_some_and(Value::is_truthy);
        if let Some(roots) =
            own.filter(|it| setup.config.role == Role::Master || has_external || it.any_exists())
        {
            let settings = Settings {
                id: member.context("this relay is not serving yet")?.id,
                ..desk::settings(&setup.config)
            };
            let desk = self.desk.get().cloned();
            let _turn = self.compilers.acquire().await?;
            let subject = Subject::Minion(settings.id.clone());
            let compile = move || Ok(brine_modules::compile_pillar_at(desk, settings, roots, &request));
            Strategy::DEEP.apply(&mut pillar, blocking(move || logging::about(subject, compile)).await?);
        }
        Ok((pillar, age))
    }

    /// What this relay's own top files give to an id.
    pub async fn pillar_top(&self, id: NodeId, request: PillarRequest) -> Result<Map> {
        let setup = self.setup();
        let roots = setup.roots.as_ref().context("a minion has no pillar roots")?.pillar.clone();
        let (settings, desk) = (Settings { id, ..desk::settings(&setup.config) }, self.desk.get().cloned());
        blocking(move || Ok(brine_modules::pillar_top(desk, settings, roots, &request))).await
    }

    pub fn forget_pillar(&self, id: &NodeId) {
        self.kept_pillar(id).discard();
    }

    pub(super) fn kept_pillar(&self, id: &NodeId) -> Keepsake {
        Keepsake::new(&self.setup().config, "pillar", id.as_str())
    }

    async fn inherited_pillar(&self, member: Option<Member>, request: &PillarRequest) -> Result<(Map, Age)> {
        let overview = Keepsake::new(&self.setup().config, "overview", "");
        let query = Query::Pillar { member: member.clone(), request: request.clone() };
        match (self.uplinks.ask(&query, if overview.exists() { BRIEF } else { PATIENT }).await, member) {
            (Ok((Answer::Pillar(pillar, age), _)), member) => {
                let is_plain =
                    age.is_none() && request.overrides.is_empty() && pillar.get_str("_errors").is_none();
                if let Some(member) = member.filter(|_| is_plain) {
                    self.keep_pillar(&member, request, &pillar).await;
                }
                Ok((pillar, age))
            }
            (Ok(_), _) => bail!("the parent answered another question"),
            (Err(error), Some(member)) if error.is::<OutOfReach>() => {
                let last = self.last_pillar(&member, request, overview.load().await).await;
                let (mut pillar, age) =
                    last.ok_or_else(|| self.uncached(error, &format!("the pillar of {}", member.id)))?;
                Strategy::DEEP.apply(&mut pillar, request.overrides.clone());
                Ok((pillar, age))
            }
            (Err(error), _) => Err(self.uncached(error, "its pillar")),
        }
    }

    async fn keep_pillar(&self, member: &Member, request: &PillarRequest, pillar: &Map) {
        let keepsake = self.kept_pillar(&member.id);
        let mut all: Vec<Kept> = keepsake.load().await.map(|(all, _)| all).unwrap_or_default();
        let (saltenv, pillarenv) = (request.saltenv.clone(), request.pillarenv.clone());
        all.retain(|it| it.key == member.key && (&it.saltenv, &it.pillarenv) != (&saltenv, &pillarenv));
        all.truncate(MAX_KEPT - 1);
        let unix_seconds = clock::since_epoch().as_secs();
        all.insert(0, Kept { key: member.key, saltenv, pillarenv, unix_seconds, pillar: pillar.clone() });
        keepsake.store(&all).await;
    }

    async fn last_pillar(
        &self,
        member: &Member,
        request: &PillarRequest,
        overview: Option<(Overview, std::time::Duration)>,
    ) -> Option<(Map, Age)> {
        let follows_saltenv =
            |it: &Overview| it.options.get_str("pillarenv_from_saltenv").is_some_and(Value::is_truthy);
        let ignores_saltenv = overview.as_ref().is_some_and(|(it, _)| !follows_saltenv(it));
        let all: Vec<Kept> =
            self.kept_pillar(&member.id).load().await.map(|(all, _)| all).unwrap_or_default();
        let fits = |it: &Kept| {
            it.key == member.key
                && it.pillarenv == request.pillarenv
                && (ignores_saltenv || it.saltenv == request.saltenv)
        };
        let age =
            |it: &Kept| clock::since_epoch().saturating_sub(std::time::Duration::from_secs(it.unix_seconds));
        let kept =
            all.into_iter().find(fits).map(|it| (Some(age(&it)), it.pillar)).map(|(age, it)| (it, age));
        kept.or(overview.filter(|(it, _)| !it.has_pillar).map(|(_, age)| (Map::new(), Some(age))))
    }
}
