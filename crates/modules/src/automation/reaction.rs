//! Renders a reactor's files into requests. An event is only ever a template's data, and never its text.

use std::panic::{AssertUnwindSafe, catch_unwind};

use brine_proto::{Call, Job, JobId, Work};
use brine_render::Source;
use brine_state::{Chunk, High};
use brine_value::{Map, Value, map};

use crate::error::{Error, Result};
use crate::function::{Context, SaltUrl};
use crate::{Host, JobControl};

/// Keys of a chunk that are no arguments.
const INTERNAL: [&str; 8] = ["state", "fun", "name", "order", "name_order", "__id__", "__sls__", "__env__"];

/// An event, and the files that react to it.
pub struct Stimulus {
    pub files: Vec<String>,
    pub tag: String,
    pub data: Map,
}

pub struct Reaction {
    /// A line to append to a message.
    pub place: String,
    pub low: Map,
}

/// Gives `done` each event's reactions in order, with the token that it came with. A file that fails does not hold up
/// the others.
pub fn render_reactions<T>(
    host: &Host,
    user: &str,
    stimuli: impl Iterator<Item = (T, Stimulus)>,
    mut done: impl FnMut(T, Vec<std::result::Result<Reaction, String>>),
) {
    let work = Work::Single(Call { function: "reactor".into(), args: Vec::new(), kwargs: Map::new() });
    let job =
        Job { jid: JobId::next(None, 0, 0), origin: host.settings().id.clone(), user: user.into(), work };
    let control = JobControl::default();
    let mut cx = Context::new(host, &job, &control);
    cx.do_without_pillar();
    for (token, Stimulus { files, tag, data }) in stimuli {
        let (context, mut reactions) = (map! { "tag" => tag, "data" => data }, Vec::new());
        for pattern in &files {
            let rendered = catch_unwind(AssertUnwindSafe(|| render_files(&mut cx, pattern, &context)))
                .unwrap_or_else(|_| {
                    Err(Error::Exception("a bug in Brine; the relay's stderr says where".into()))
                });
            match rendered {
                Ok(rendered) => reactions.extend(rendered),
                Err(error) => reactions.push(Err(format!("in {pattern}: {error}"))),
            }
        }
        done(token, reactions);
    }
}

/// `pattern` is a `salt://` URL, or a glob of paths.
fn render_files(
    cx: &mut Context,
    pattern: &str,
    context: &Map,
) -> Result<Vec<std::result::Result<Reaction, String>>> {
    let mut found = Vec::new();
    if let Some(SaltUrl { saltenv, path }) = SaltUrl::parse(pattern, "base") {
        found.extend(cx.read_template(&saltenv, &path)?.map(|bytes| (saltenv, path, bytes)));
    } else {
        for path in glob::glob(pattern).map_err(|error| Error::Execution(error.to_string()))?.flatten() {
            let bytes = crate::file::shared::read(&path)?.unwrap_or_default();
            found.push(("base".into(), std::path::absolute(path)?.to_string_lossy().into_owned(), bytes));
        }
    }
    if found.is_empty() {
        return Err(Error::Execution("there is no such file".into()));
    }
    let mut reactions = Vec::new();
    for (saltenv, path, bytes) in &found {
        let source = Source { saltenv, path, sls: None, bytes, context: context.clone() };
        match cx.render_data(source).and_then(|rendered| chunks(rendered.value)) {
            Ok(chunks) => reactions.extend(chunks.into_iter().map(|chunk| {
                let place = format!("\n  at {path}, reaction `{}`", chunk.id());
                request(chunk)
                    .map(|low| Reaction { low, place: place.clone() })
                    .map_err(|error| error + &place)
            })),
            Err(error) => reactions.push(Err(format!("in {path}: {error}"))),
        }
    }
    Ok(reactions)
}

fn chunks(rendered: Value) -> Result<Vec<Chunk>> {
    let malformed = || {
        Error::Execution(
            "it must give ids, each with a function such as `local.state.apply:` under it".into(),
        )
    };
    let mut states = match rendered {
        Value::Map(states) => states,
        nothing if !nothing.is_truthy() => Map::new(),
        _ => return Err(malformed()),
    };
    for body in states.values_mut() {
        if let Value::Str(function) = body {
            *body = map! { function.as_str() => Value::List(Vec::new()) }.into();
        }
        let Value::Map(body) = body else { return Err(malformed()) };
        for arguments in body.values_mut() {
            if *arguments == Value::Null {
                *arguments = Value::List(Vec::new());
            }
            let is_argument = |item: &Value| matches!(item, Value::Map(_) | Value::Str(_));
            arguments.as_list().filter(|items| items.iter().all(is_argument)).ok_or_else(malformed)?;
        }
    }
    let mut chunks = High::from_map(states).chunks();
    chunks.sort_by_key(|Chunk(chunk)| match chunk.get_str("order") {
        Some(Value::Int(order)) => *order,
        Some(order) if order.as_str() == Some("first") => i128::MIN,
        Some(order) if order.as_str() == Some("last") => i128::MAX,
        _ => i128::MAX - 1,
    });
    Ok(chunks)
}

fn request(chunk: Chunk) -> std::result::Result<Map, String> {
    let client = match chunk.module() {
        "local" | "cmd" => "local_async",
        "runner" => "runner",
        "wheel" => "wheel",
        "caller" => "caller",
        other => {
            return Err(format!("a reaction starts with local, runner, wheel or caller, and not `{other}`"));
        }
    };
    let (is_named, Chunk(mut fields)) = (chunk.name() != chunk.id(), chunk);
    let mut low = map! { "client" => client, "fun" => fields.get_str("fun").cloned() };
    let name = fields.remove_str("name").filter(|_| is_named);
    fields.retain(|key, _| !INTERNAL.contains(&key.as_str().unwrap_or_default()));
    match fields.remove_str("args") {
        Some(args) => {
            let (arg, kwarg) = split(args, client == "caller")?;
            fields.extend(map! { "arg" => arg, "kwarg" => kwarg });
        }
        // In the old style, a runner's keywords stand beside it, and may have the name of a field of ours.
        None if client != "local_async" => {
            let arg = fields.remove_str("arg");
            let mut kwarg = match fields.remove_str("kwarg") {
                Some(Value::Map(kwarg)) => kwarg,
                Some(other) if other.is_truthy() => return Err("`kwarg` must be a dict".into()),
                _ => Map::new(),
            };
            kwarg.extend(name.map(|name| ("name".into(), name)).into_iter().chain(fields));
            fields = map! { "arg" => arg, "kwarg" => kwarg };
        }
        None => {}
    }
    fields.remove_str("client");
    low.extend(fields);
    Ok(low)
}

/// `args` is a dict, or a list of them. A caller's may be a list of values.
fn split(args: Value, takes_values: bool) -> std::result::Result<(Vec<Value>, Map), String> {
    match args {
        Value::Map(keywords) => Ok((Vec::new(), keywords)),
        Value::List(items) if items.iter().all(|item| item.as_map().is_some()) => {
            Ok((Vec::new(), items.iter().filter_map(Value::as_map).flat_map(Map::clone).collect()))
        }
        Value::List(items) if takes_values => Ok((items, Map::new())),
        Value::Null => Ok(Default::default()),
        _ => Err("`args` must be a list of `- name: value`".into()),
    }
}
