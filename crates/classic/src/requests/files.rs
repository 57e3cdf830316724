//! The file server's commands. A path that is read is only ever looked up in a list, so none can leave its folder.

use anyhow::{Result, bail};
use brine_proto::files::Piece;
use brine_value::{Map, Value, map};
use tokio::sync::oneshot;

use super::session::Request;
use crate::packed::Packed;
use crate::{Found, Notice, Wanted};

/// A regular file, in `stat`'s mode.
const REGULAR: u32 = 0o100_000;

/// `None` if it is no such command.
pub(super) async fn answer(request: &Request<'_>) -> Result<Option<Value>> {
    let (command, fields) = (request.load.command, &request.load.fields);
    let saltenv = fields.get("saltenv").and_then(word).unwrap_or("base".into());
    let wanted = match command {
        "_file_envs" | "_master_opts" => Wanted::Overview,
        "_file_list" | "_dir_list" | "_file_list_emptydirs" | "_symlink_list" => Wanted::Names { saltenv },
        "_file_hash" | "_file_find" | "_serve_file" => {
            let url = fields.text("path").unwrap_or_default();
            let (path, saltenv) = match url.strip_prefix('|') {
                Some(literal) => (literal, saltenv.as_str()),
                None => url.split_once("?saltenv=").unwrap_or((url, &saltenv)),
            };
            let offset = fields.get("loc").and_then(Packed::int).map(|it| it.try_into().unwrap_or(u64::MAX));
            Wanted::File {
                saltenv: saltenv.into(),
                path: normal(path),
                offset: offset.filter(|_| command == "_serve_file"),
            }
        }
        "_file_recv" => return Ok(Some(receive(request).await.into())),
        _ => return Ok(None),
    };
    let path = if let Wanted::File { path, .. } = &wanted { path.clone() } else { String::new() };
    let prefix = fields.text("prefix").unwrap_or_default().trim_matches('/');
    let below =
        |paths: &mut dyn Iterator<Item = &str>| paths.filter(|it| it.starts_with(prefix)).collect::<Value>();
    Ok(Some(match (command, ask(request, wanted).await?) {
        ("_file_envs", Found::Overview(overview)) => overview.environments.into(),
        (_, Found::Overview(overview)) => {
            let roots: Map =
                overview.environments.into_iter().map(|name| (name, Value::List(Vec::new()))).collect();
            let mut options =
                map! { "renderer" => "jinja|yaml", "state_top" => "top.sls", "file_roots" => roots };
            options.extend(overview.options);
            options.into()
        }
        ("_file_list", Found::Names(names)) => below(&mut names.files.iter().map(String::as_str)),
        ("_dir_list", Found::Names(names)) => below(&mut names.folders.iter().map(String::as_str)),
        ("_file_list_emptydirs", Found::Names(names)) => below(&mut names.empty_folders()),
        (_, Found::Names(names)) => {
            Map::from_iter(names.links.into_iter().filter(|it| it.0.starts_with(prefix))).into()
        }
        ("_file_hash", Found::File(None)) => "".into(),
        ("_file_find", Found::File(None)) => map! { "path" => "", "rel" => "" }.into(),
        (_, Found::File(None)) => map! { "data" => "", "dest" => "" }.into(),
        ("_file_hash", Found::File(Some((file, _)))) => {
            map! { "hsum" => file.content.to_string(), "hash_type" => "sha256" }.into()
        }
        ("_file_find", Found::File(Some((file, _)))) => {
            let stat = vec![(REGULAR | file.mode).into(), 0, 0, 1, 0, 0, file.size, 0, 0, 0];
            map! { "path" => path.as_str(), "rel" => path.as_str(), "back" => "roots", "stat" => stat }.into()
        }
        (_, Found::File(Some((_, chunk)))) => map! { "data" => Value::Bytes(chunk), "dest" => path }.into(),
        (_, Found::Pillar(_) | Found::Value(_) | Found::Nothing) => {
            bail!("the relay answered another question")
        }
    }))
}

async fn receive(request: &Request<'_>) -> bool {
    let fields = &request.load.fields;
    let piece = || {
        Some(Piece {
            path: fields.items("path").map(Packed::text).collect::<Option<Vec<_>>>()?.join("/"),
            offset: fields.get("loc")?.int()?.try_into().ok()?,
            bytes: fields.raw("data")?.to_vec().into(),
        })
    };
    let Some(piece) = piece() else { return false };
    let received = ask(request, Wanted::Upload(piece)).await;
    let id = &request.member.id;
    received
        .inspect_err(|error| request.shared.complain(format_args!("refused a file of {id}: {error:#}")))
        .is_ok()
}

pub(super) async fn ask(request: &Request<'_>, wanted: Wanted) -> Result<Found> {
    let (answer, answered) = oneshot::channel();
    request.shared.notify(Notice::Wants(request.member.clone(), wanted, answer));
    answered.await?
}

/// An environment's name may come as a number.
pub(super) fn word(value: Packed) -> Option<String> {
    value.text().map(str::to_owned).or_else(|| value.int().map(|number| number.to_string()))
}

/// An absolute path stays one, and so is in no list.
fn normal(path: &str) -> String {
    let parts =
        path.split('/').enumerate().filter(|(index, part)| *part != "." && (*index == 0 || !part.is_empty()));
    parts.map(|(_, part)| part).collect::<Vec<_>>().join("/")
}
