//! `fileserver.*`: the files that this relay serves.

use std::sync::Arc;

use anyhow::Result;
use brine_proto::files::Names;
use brine_value::{Map, Value};
use tokio::time::Instant;

use super::arguments::{Arguments, Misuse};
use super::{Context, Runner};
use crate::library::Library;

pub const RUNNERS: &[Runner] = &[
    Runner {
        name: "fileserver.clear_cache",
        parameters: &["backend"],
        doc: "Empties this relay's cache of files, and gives their number.\n\nCLI Example: `salt-run fileserver.clear_cache`",
        body: |context, arguments| {
            Box::pin(async move { Ok(library(&context, &arguments).await?.clear_cache().await?.into()) })
        },
    },
    Runner {
        name: "fileserver.clear_file_list_cache",
        parameters: &["saltenv", "backend"],
        doc: "Has nothing to clear: every run lists the files afresh.\n\nCLI Example: `salt-run fileserver.clear_file_list_cache`",
        body: |context, arguments| {
            Box::pin(async move { library(&context, &arguments).await.map(|_| Map::new().into()) })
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
        body: |context, arguments| {
            Box::pin(async move {
                Ok(library(&context, &arguments).await?.overview(Instant::now()).await?.0.environments.into())
            })
        },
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
        parameters: &["backend"],
        doc: "At a syndic: gets every list of files, and the environments that it mirrors, now.\n\n\
              CLI Example: `salt-run fileserver.update`",
        body: |context, arguments| {
            Box::pin(async move { library(&context, &arguments).await?.update().await.map(|()| true.into()) })
        },
    },
];

async fn library(context: &Context, arguments: &Arguments) -> Result<Arc<Library>> {
    if let Some(other) = arguments.list("backend").into_iter().flatten().find(|backend| backend != "roots") {
        return Err(Misuse(format!("there is no backend `{other}`, only `roots`")).into());
    }
    context.hub.ask(|hub| hub.library.clone()).await
}

async fn list(context: Context, arguments: Arguments, show: fn(&Names) -> Value) -> Result<Value> {
    let (library, saltenv) =
        (library(&context, &arguments).await?, arguments.text("saltenv").unwrap_or("base".into()));
    Ok(show(&library.catalogue(&saltenv, Instant::now()).await?.0.catalogue.names))
}
