//! `fileserver.*`: the files that this relay serves.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::Result;
use brine_git::{Backend, Refreshed, Repository};
use brine_proto::Role;
use brine_proto::files::Names;
use brine_proto::local::Response;
use brine_value::{Map, Value};
use tokio::time::Instant;

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner};
use crate::library::{Library, refresh};

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "fileserver.clear_cache",
        parameters: &["backend"],
        doc: "Empties this relay's cache of files, and gives their number.\n\nCLI Example: `salt-run fileserver.clear_cache`",
        body: |context, arguments| {
            Box::pin(async move { Ok(library(&context, &arguments)?.clear_cache().await?.into()) })
        },
    },
    Runner {
        name: "fileserver.clear_file_list_cache",
        parameters: &["saltenv", "backend"],
        doc: "Has nothing to clear: every run lists the files afresh.\n\nCLI Example: `salt-run fileserver.clear_file_list_cache`",
        body: |context, arguments| {
            Box::pin(async move { library(&context, &arguments).map(|_| Map::new().into()) })
        },
    },
    Runner {
        name: "fileserver.dir_list",
        parameters: &["saltenv", "backend"],
        doc: "An environment's folders.\n\nCLI Example: `salt-run fileserver.dir_list saltenv=prod`",
        body: |context, arguments| {
            Box::pin(list(context, arguments, |it| it.folders.iter().map(String::as_str).collect()))
        },
    },
    Runner {
        name: "fileserver.empty_dir_list",
        parameters: &["saltenv", "backend"],
        doc: "An environment's empty folders.\n\nCLI Example: `salt-run fileserver.empty_dir_list`",
        body: |context, arguments| Box::pin(list(context, arguments, |it| it.empty_folders().collect())),
    },
    Runner {
        name: "fileserver.envs",
        parameters: &["backend"],
        doc: "The environments.\n\nCLI Example: `salt-run fileserver.envs`",
        body: |context, arguments| Box::pin(envs(context, arguments)),
    },
    Runner {
        name: "fileserver.file_list",
        parameters: &["saltenv", "backend"],
        doc: "An environment's files.\n\nCLI Example: `salt-run fileserver.file_list saltenv=prod`",
        body: |context, arguments| {
            Box::pin(list(context, arguments, |it| it.files.iter().map(String::as_str).collect()))
        },
    },
    Runner {
        name: "fileserver.symlink_list",
        parameters: &["saltenv", "backend"],
        doc: "An environment's links, each with its target.\n\nCLI Example: `salt-run fileserver.symlink_list`",
        body: |context, arguments| {
            Box::pin(list(context, arguments, |it| Map::from_iter(it.links.clone()).into()))
        },
    },
    Runner {
        name: "fileserver.update",
        parameters: &["backend", "remotes"],
        doc: "Fetches the gitfs remotes now. A syndic then gets every list of files, and the environments that it \
              mirrors.\n\n\
              CLI Example: `salt-run fileserver.update`",
        body: |context, arguments| Box::pin(update(context, arguments)),
    },
];

/// `None` stands for all that the relay serves. A name after `-` is left out.
fn backends(context: &Context, arguments: &Arguments) -> Result<Option<Vec<Backend>>> {
    let Some(names) = arguments.list("backend") else { return Ok(None) };
    let (mut chosen, mut left_out) = (Vec::new(), Vec::new());
    for name in &names {
        let backend = Backend::named(name.trim_start_matches('-'))
            .ok_or_else(|| Misuse(format!("there is no backend `{name}`, only `roots` and `gitfs`")))?;
        if name.starts_with('-') { &mut left_out } else { &mut chosen }.push(backend);
    }
    if chosen.is_empty() {
        chosen = context.services.library.backends();
    }
    chosen.retain(|backend| !left_out.contains(backend));
    Ok(Some(chosen))
}

fn library(context: &Context, arguments: &Arguments) -> Result<Arc<Library>> {
    backends(context, arguments).map(|_| context.services.library.clone())
}

async fn envs(context: Context, arguments: Arguments) -> Result<Value> {
    let library = &context.services.library;
    Ok(match backends(&context, &arguments)? {
        Some(backends) => library.environments_of(backends).await?.into(),
        None => library.overview(Instant::now()).await?.0.environments.into(),
    })
}

async fn list(context: Context, arguments: Arguments, show: fn(&Names) -> Value) -> Result<Value> {
    let (library, saltenv) = (&context.services.library, arguments.text("saltenv").unwrap_or("base".into()));
    Ok(match backends(&context, &arguments)? {
        Some(backends) => show(&library.names_of(backends, saltenv).await?),
        None => show(&library.catalogue(&saltenv, Instant::now()).await?.0.catalogue.names),
    })
}

async fn update(context: Context, arguments: Arguments) -> Result<Value> {
    let library = &context.services.library;
    let has_git = backends(&context, &arguments)?.is_none_or(|chosen| chosen.contains(&Backend::Git));
    let all = if has_git { library.gitfs_remotes() } else { Vec::new() };
    let mut wanted = all.clone();
    if let Some(names) = arguments.list("remotes") {
        if let Some(unknown) = names.iter().position(|name| !all.iter().any(|it| it.is_called(name))) {
            let unknown = brine_modules::http::redact(&names[unknown]);
            return Err(
                Misuse(format!("no remote in `gitfs_remotes` has the name or URL `{unknown}`")).into()
            );
        }
        wanted.retain(|it| names.iter().any(|name| it.is_called(name)));
    }
    let outcomes = refresh(wanted.clone(), all).await?;
    report(&context, &outcomes);
    for warning in wanted.iter().filter_map(Repository::missing_base) {
        context.client.send(Response::Warning(warning));
    }
    if context.services.config().role == Role::Syndic {
        library.update().await?;
    }
    Ok((!outcomes.iter().any(|it| matches!(it, Refreshed::NeverFetched(_)))).into())
}

/// Warns of each fetch that has failed. The run fails only if a remote is left with nothing to serve.
pub(super) fn report(context: &Context, outcomes: &[Refreshed]) {
    for outcome in outcomes {
        if let Refreshed::Stale(message) | Refreshed::NeverFetched(message) = outcome {
            context.client.send(Response::Warning(message.clone()));
            context.has_failed.fetch_or(matches!(outcome, Refreshed::NeverFetched(_)), Ordering::Relaxed);
        }
    }
}
