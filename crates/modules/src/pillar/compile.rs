//! Renders one minion's pillar, on a host that stands in for the minion.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use brine_files::Files;
use brine_proto::files::PillarRequest;
use brine_proto::local::RunningJob;
use brine_proto::{Call, Job, JobId, Work};
use brine_value::{MAX_DEPTH, Map, Value};

use super::ERRORS;
use super::located::Located;
use super::sls::Tree;
use crate::error::{Error, Result};
use crate::extensions::pillar::merge_external;
use crate::function::Context;
use crate::policy::Policy;
use crate::{Host, JobControl, LocalSources, Node, Replies, SALT_VERSION, Settings, Sources, gpg};

/// Leaves room for the messages that carry a pillar.
pub(super) const MAX_PILLAR_DEPTH: usize = MAX_DEPTH - 16;

/// Whatever fails is listed under `_errors`. It may block, and needs a stack of 8 MiB.
///
/// `settings` has the minion's id and the master's config, and `roots` are the pillar roots.
pub fn compile_pillar(settings: Settings, roots: Arc<dyn Files>, request: &PillarRequest) -> Map {
    compile_pillar_at(None, settings, roots, request)
}

/// The pillar's Python may ask `relay` for runners, jobs and events.
pub fn compile_pillar_at(
    relay: Option<Arc<dyn Node>>,
    settings: Settings,
    roots: Arc<dyn Files>,
    request: &PillarRequest,
) -> Map {
    standing_in(relay, settings, roots, request, compile)
}

/// The SLS names that the top files give to the minion, by environment, or `_errors`.
pub fn pillar_top(
    relay: Option<Arc<dyn Node>>,
    settings: Settings,
    roots: Arc<dyn Files>,
    request: &PillarRequest,
) -> Map {
    standing_in(relay, settings, roots, request, |cx, roots, _| {
        let mut tree = Tree::new(cx, roots)?;
        Ok((tree.assigned().into_iter().filter(|(_, names)| !names.is_empty()).collect(), tree.errors))
    })
}

fn standing_in(
    relay: Option<Arc<dyn Node>>,
    settings: Settings,
    roots: Arc<dyn Files>,
    request: &PillarRequest,
    work: impl FnOnce(&mut Context, &dyn Files, &PillarRequest) -> Result<(Map, Vec<String>)>,
) -> Map {
    let mut grains = request.grains.clone();
    // A minion reports its own grains, and must not get another's pillar by a false `id`.
    grains.set("id", settings.id.as_str());
    let call = Call { function: "pillar.items".into(), args: Vec::new(), kwargs: Map::new() };
    let job = Job {
        jid: JobId::next(None, 0, 0),
        origin: settings.id.clone(),
        user: String::new(),
        work: Work::Single(call),
    };
    let settings = Settings { static_grains: Box::new(|| Ok(Map::new())), ..settings };
    let (host, control) =
        (Host::with_detected(settings, Arc::new(StandIn(relay)), grains), JobControl::default());
    let mut cx = Context::new(&host, &job, &control);
    cx.policy = Arc::new(Policy::for_pillar(&cx.settings.options));
    let roots: Arc<dyn Files> = Arc::new(Located::new(roots));
    cx.templates.roots = Some(roots.clone());
    cx.set_pillar_options(request.saltenv.clone(), request.pillarenv.clone(), request.overrides.clone());

    let compiled = catch_unwind(AssertUnwindSafe(|| work(&mut cx, &*roots, request)));
    let (mut pillar, errors) = compiled
        .unwrap_or_else(|_| Err(Error::Exception("a bug in Brine; the master's stderr says where".into())))
        .unwrap_or_else(|error| (Map::new(), vec![error.into_text()]));
    for error in &errors {
        log::error!("in the pillar of {}: {error}", cx.settings.id);
    }
    if !errors.is_empty() {
        pillar.set(ERRORS, errors);
    }
    pillar
}

fn compile(cx: &mut Context, roots: &dyn Files, request: &PillarRequest) -> Result<(Map, Vec<String>)> {
    let overrides = &request.overrides;
    let mut tree = Tree::new(cx, roots)?;
    let mut pillar = overrides.clone();
    let is_external_first = tree.cx.settings.flag("ext_pillar_first");
    if is_external_first {
        tree.errors = merge_external(tree.cx, &mut pillar, tree.strategy);
        // The top file and the templates see it.
        tree.cx.set_pillar_options(request.saltenv.clone(), request.pillarenv.clone(), pillar.clone());
    }
    for (saltenv, names) in tree.assigned() {
        tree.render_into(&mut pillar, &saltenv, &names)?;
    }
    let Tree { strategy, mut errors, .. } = tree;
    if !is_external_first {
        errors.extend(merge_external(cx, &mut pillar, strategy));
    }
    if cx.settings.flag("pillar_opts") {
        let mut options = cx.opts();
        options.set("saltversion", SALT_VERSION);
        pillar.set("master", options);
    }
    strategy.apply(&mut pillar, overrides.clone());
    if pillar.values().any(|value| nests_deeper(value, MAX_PILLAR_DEPTH)) {
        return Err(Error::Execution(format!("The pillar nests over {MAX_PILLAR_DEPTH} levels deep")));
    }
    errors.extend(decrypt_listed_keys(cx, &mut pillar));
    Ok((pillar, errors))
}

fn nests_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::List(items) => levels == 0 || items.iter().any(|item| nests_deeper(item, levels - 1)),
        Value::Map(map) => levels == 0 || map.values().any(|item| nests_deeper(item, levels - 1)),
        _ => false,
    }
}

/// Follows `decrypt_pillar`, and gives its errors.
fn decrypt_listed_keys(cx: &mut Context, pillar: &mut Map) -> Vec<String> {
    let settings = cx.settings.clone();
    let Some(listed) = settings.options.get_str("decrypt_pillar").filter(|it| it.is_truthy()) else {
        return Vec::new();
    };
    let entries = listed.one_or_many().iter().flat_map(|entry| match entry {
        Value::Map(map) => map.iter().map(|(key, renderer)| (key.to_string(), renderer.as_str())).collect(),
        key => vec![(key.to_string(), None)],
    });
    let delimiter = settings.text("decrypt_pillar_delimiter").unwrap_or_else(|| ":".into());
    let default = settings.text("decrypt_pillar_default").unwrap_or_else(|| "gpg".into());
    let mut errors = Vec::new();
    for (key, renderer) in entries {
        if let Some(value) = find_mut(pillar, &key, &delimiter)
            && let Err(error) = gpg::decrypt_within(cx, value, renderer.unwrap_or(&default))
        {
            errors.push(format!("Failed to decrypt pillar key '{key}': {error}"));
        }
    }
    errors
}

fn find_mut<'a>(map: &'a mut Map, path: &str, delimiter: &str) -> Option<&'a mut Value> {
    let Some((first, rest)) = path.split_once(delimiter) else { return map.get_str_mut(path) };
    if let Value::Map(inner) = map.get_str_mut(first)? { find_mut(inner, rest, delimiter) } else { None }
}

/// Knows none of the master's jobs.
struct StandIn(Option<Arc<dyn Node>>);

impl Node for StandIn {
    fn running_jobs(&self) -> Vec<RunningJob> {
        Vec::new()
    }

    fn signal_job(&self, _: JobId, _: i32) -> bool {
        false
    }

    fn grains_changed(&self) {}

    fn sources(&self, settings: &Arc<Settings>) -> std::result::Result<Arc<dyn Sources>, String> {
        LocalSources::while_compiling_pillar(settings)
    }

    fn submit(&self, _: &str, low: Map) -> std::result::Result<Box<dyn Replies>, String> {
        self.0.as_ref().ok_or("a masterless minion's pillar has no master to ask")?.submit("pillar", low)
    }
}
