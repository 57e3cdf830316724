//! `git_pillar.update`.

use anyhow::{Result, bail};
use brine_git::{PillarRemote, Refreshed};
use brine_value::{Map, Value};

use super::arguments::Arguments;
use super::fileserver::report;
use super::{Context, Runner};
use crate::desk;
use crate::library::refresh;

pub const RUNNERS: &[Runner] = &[Runner {
    name: "git_pillar.update",
    parameters: &["branch", "repo"],
    doc: "Fetches the pillar's remotes now. Each gives True if it has changed, None if not, and False if it \
          cannot be fetched.\n\nCLI Example: `salt-run git_pillar.update branch=master`",
    body: |context, arguments| Box::pin(update(context, arguments)),
}];

async fn update(context: Context, arguments: Arguments) -> Result<Value> {
    let (config, branch, repo) =
        (context.services.config(), arguments.text("branch"), arguments.text("repo"));
    let mut remotes = PillarRemote::configured(&config.master_options, &desk::cache_dir(&config))
        .map_err(anyhow::Error::msg)?;
    let repositories = |remotes: &[PillarRemote]| remotes.iter().map(|it| it.repository.clone()).collect();
    let all: Vec<_> = repositories(&remotes);
    remotes.retain(|it| {
        branch.iter().all(|branch| *branch == it.branch)
            && repo.iter().all(|repo| it.repository.is_called(repo))
    });
    if all.is_empty() {
        bail!("No git_pillar remotes are configured");
    } else if remotes.is_empty() {
        bail!("Specified git branch/repo not found in ext_pillar config");
    }
    let outcomes = refresh(repositories(&remotes), all).await?;
    report(&context, &outcomes);
    let shown = outcomes.iter().map(|outcome| match outcome {
        Refreshed::Changed => Some(true),
        Refreshed::Unchanged => None,
        Refreshed::Stale(_) | Refreshed::NeverFetched(_) => Some(false),
    });
    Ok(remotes.into_iter().map(|remote| remote.id).zip(shown).collect::<Map>().into())
}
