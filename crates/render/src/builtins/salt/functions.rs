//! The execution functions that share values with the template, each changing or copying them as Salt's does.

use brine_target::Glob;
use brine_value::{Map, Value};

use super::trees::{extended, merge, traverse, update};
use super::{json, serializers, yaml};
use crate::Source;
use crate::builtins::{Args, Builtin};
use crate::error::{Error, Kind, Result, bail, fault};
use crate::interpreter::Interpreter;
use crate::object::{Dict, Obj};

pub const FUNCTIONS: &[Builtin] = &[
    Builtin(
        "pillar.get pillar.fetch",
        "key default merge merge_nested_lists delimiter pillarenv saltenv unmask",
        pillar_get,
    ),
    Builtin("grains.get grains.fetch", "key default delimiter ordered", |cx, _, args| {
        Ok(traverse(cx.session.grains.for_functions(), args.required("key")?, args)?
            .unwrap_or_else(|| args.or("default", "")))
    }),
    Builtin(
        "config.get",
        "key default delimiter merge omit_opts omit_pillar omit_master omit_grains",
        config_get,
    ),
    Builtin("grains.filter_by", "lookup_dict grain merge default base", |cx, _, args| {
        filter_by(cx, cx.session.grains.for_functions(), &args.or("grain", "os_family"), args)
    }),
    Builtin("pillar.filter_by", "lookup_dict pillar merge default base", |cx, _, args| {
        filter_by(cx, cx.session.pillar.for_functions(), args.required("pillar")?, args)
    }),
    Builtin("defaults.deepcopy", "source", |_, _, args| args.required("source")?.deep_copy()),
    Builtin("defaults.merge", "dest src merge_lists in_place convert_none", |cx, _, args| {
        update(cx, &destination(args)?, &or_empty(args.required("src")?, args)?, args.flag("merge_lists")?)
    }),
    Builtin("defaults.update", "dest defaults merge_lists in_place convert_none", |cx, _, args| {
        let (nodes, defaults) = (destination(args)?, or_empty(args.required("defaults")?, args)?);
        cx.session.note_change(&nodes);
        for (name, node) in nodes.expect_dict()?.to_vec() {
            let merged = update(
                cx,
                &defaults.deep_copy()?,
                &or_empty(&node, args)?,
                args.flag_or("merge_lists", true)?,
            )?;
            nodes.expect_dict()?.set(name, merged);
        }
        Ok(nodes)
    }),
    Builtin("slsutil.update", "dest upd recursive_update merge_lists", |cx, _, args| {
        let (target, source) = (args.required("dest")?, args.required("upd")?);
        if args.flag_or("recursive_update", true)? {
            return update(cx, target, source, args.flag("merge_lists")?);
        }
        cx.session.note_change(target);
        target.expect_dict()?.update(source).map(|()| target.clone())
    }),
    Builtin("slsutil.merge", "obj_a obj_b strategy renderer merge_lists", |cx, _, args| {
        merge(
            cx,
            args.required("obj_a")?,
            args.required("obj_b")?,
            args.str_or("strategy", "smart")?,
            args.flag("merge_lists")?,
        )
    }),
    Builtin("slsutil.merge_all", "lst strategy renderer merge_lists", |cx, _, args| {
        let (strategy, merges_lists) = (args.str_or("strategy", "smart")?, args.flag("merge_lists")?);
        let layers = args.required("lst")?.items()?;
        layers.iter().try_fold(Dict::default().into(), |merged, layer| {
            merge(cx, &merged, layer, strategy, merges_lists)
        })
    }),
    Builtin("slsutil.serialize", "serializer obj **", |cx, _, args| match args.str("serializer")? {
        "json" => Ok(json::dump(args.required("obj")?, &json::Style::from_args(args, false, false)?)?.into()),
        "yaml" => Ok(yaml::serialize(args.required("obj")?, args)?.into()),
        _ => cx.call_host("slsutil.serialize", args),
    }),
    Builtin("slsutil.deserialize", "serializer stream_or_string **", |cx, _, args| {
        match args.str("serializer")? {
            "json" => serializers::load_json(args.required("stream_or_string")?),
            "yaml" => serializers::load_yaml(cx, args.required("stream_or_string")?),
            _ => cx.call_host("slsutil.deserialize", args),
        }
    }),
    Builtin("slsutil.renderer", "path string default_renderer **", renderer),
];

/// Of `salt` itself.
pub const LOADER_METHODS: &[Builtin] = &[Builtin("get", "key default", |cx, salt, args| {
    Ok(cx.own_attribute(salt, args.str("key")?).unwrap_or_else(|| args.or("default", Obj::None)))
})];

fn or_empty(value: &Obj, args: &Args) -> Result<Obj> {
    Ok(if value.is_none() && args.flag_or("convert_none", true)? {
        Dict::default().into()
    } else {
        value.clone()
    })
}

fn destination(args: &Args) -> Result<Obj> {
    let target = args.required("dest")?;
    if args.flag_or("in_place", true)? { Ok(target.clone()) } else { or_empty(target, args)?.deep_copy() }
}

fn pillar_get(cx: &mut Interpreter, _: &Obj, args: &Args) -> Result<Obj> {
    if args.given("saltenv").or(args.given("pillarenv")).is_some() {
        return cx.call_host("pillar.get", args);
    }
    let (session, key) = (cx.session, args.required("key")?);
    let (found, merges) = (traverse(session.pillar.for_functions(), key, args)?, args.flag("merge")?);
    match (found, args.get("default")) {
        (Some(found @ Obj::Dict(_)), Some(default @ Obj::Dict(_))) if merges => {
            let merges_lists = args
                .given("merge_nested_lists")
                .map_or(Ok(session.opts.is_set("pillar_merge_lists")), Obj::is_true)?;
            update(cx, &default.deep_copy()?, &found, merges_lists)
        }
        (Some(found), Some(default)) if merges && found.as_list().and(default.as_list()).is_some() => {
            extended(default, &found)
        }
        (Some(found), _) => Ok(found),
        (None, Some(default)) if merges => default.deep_copy(),
        (None, Some(default)) => Ok(default.clone()),
        (None, None) if session.opts.is_set("pillar_raise_on_missing") => {
            bail!("'Pillar key not found: {}'", key.text()?)
        }
        (None, None) => Ok("".into()),
    }
}

fn config_get(cx: &mut Interpreter, _: &Obj, args: &Args) -> Result<Obj> {
    let (session, key) = (cx.session, args.required("key")?);
    let pillar = session.pillar.for_functions();
    let master = pillar.item(&"master".into())?.unwrap_or_else(|| Dict::default().into());
    let layers = [
        ("omit_opts", session.opts.for_functions()),
        ("omit_grains", session.grains.for_functions()),
        ("omit_pillar", pillar),
        ("omit_master", &master),
    ];
    let mut found = None;
    if let Some(strategy) = args.given("merge") {
        // Only the branch that the key names is merged, which comes to the same and is much less work.
        let first = key.as_str().and_then(|key| key.split(args.str_or("delimiter", ":").ok()?).next());
        let strategy = strategy.as_str().filter(|name| *name == "overwrite").unwrap_or("recurse");
        let mut merged = Obj::from(Dict::default());
        for (_, layer) in layers.iter().rev() {
            let branch = first.and_then(|first| Some(Dict::of([(first, layer.as_dict()?.get_str(first)?)])));
            merged = merge(cx, &merged, &branch.unwrap_or_default().into(), strategy, false)?;
        }
        found = traverse(&merged, key, args)?;
    } else {
        for (omission, layer) in layers {
            if found.is_none() && !args.flag(omission)? {
                found = traverse(layer, key, args)?;
            }
        }
    }
    // Only the host knows the defaults of modules, whose keys have a dot.
    if found.is_none()
        && key.as_str().is_some_and(|key| key.contains('.'))
        && cx.host.has_function("config.get")
    {
        let omissions = layers.map(|(omission, _)| (omission.into(), true.into()));
        let builtin = cx.call_host("config.get", &Args::new(std::slice::from_ref(key), &omissions))?;
        found = builtin.is_true()?.then_some(builtin);
    }
    if found.as_ref().and_then(Obj::as_str).is_some_and(|text| text.starts_with("sdb://")) {
        return Err(Error::new(
            Kind::Function,
            format!("{} is an sdb:// address, which is not supported", key.text()?),
        ));
    }
    Ok(found.unwrap_or_else(|| args.or("default", "")))
}

fn filter_by(cx: &Interpreter, facts: &Obj, path: &Obj, args: &Args) -> Result<Obj> {
    let table = args.required("lookup_dict")?.expect_dict()?;
    let fact = traverse(facts, path, args)?.unwrap_or_else(|| Obj::list(vec![]));
    let mut chosen = None;
    for candidate in fact.as_list().map_or_else(|| vec![fact.clone()], |list| list.to_vec()) {
        let candidate = candidate.text()?;
        let matches = |pattern: &str| {
            if Glob::is_literal(pattern) {
                *pattern == *candidate
            } else {
                Glob::new(pattern).matches(&candidate)
            }
        };
        let entry = table
            .to_vec()
            .into_iter()
            .find(|(key, _)| key.value().text().is_ok_and(|pattern| matches(&pattern)));
        chosen = chosen.or(entry.map(|(_, value)| value).filter(|value| !value.is_none()));
    }
    let mut chosen = chosen.or(table.get(&args.or("default", "default"))?).unwrap_or(Obj::None);
    match args.given("base").map(|base| table.get(base)).transpose()?.flatten() {
        Some(base) if chosen.is_none() => chosen = base,
        Some(Obj::Dict(_)) if chosen.as_dict().is_none() => {
            bail!("filter_by default and look-up values must both be dictionaries.")
        }
        Some(base @ Obj::Dict(_)) => chosen = update(cx, &base.deep_copy()?, &chosen, false)?,
        _ => {}
    }
    match args.or("merge", Obj::None) {
        overrides if !overrides.is_true()? => Ok(chosen),
        overrides if overrides.as_dict().is_none() => bail!("filter_by merge argument must be a dictionary."),
        overrides if chosen.is_none() => Ok(overrides),
        overrides => update(cx, &chosen, &overrides.deep_copy()?, false),
    }
}

fn renderer(cx: &mut Interpreter, _: &Obj, args: &Args) -> Result<Obj> {
    let (session, saltenv) = (cx.session, args.str_or("saltenv", "base")?);
    let (path, text) = match (args.optional_str("path")?, args.optional_str("string")?) {
        (None, Some(text)) => (String::new(), text.into()),
        (Some(url), None) => {
            let Some(path) = url.strip_prefix("salt://").filter(|path| !path.contains('?')) else {
                return cx.call_host("slsutil.renderer", args);
            };
            let path = crate::context::normalize(&format!("./{path}"));
            let text = if path.starts_with("..") { None } else { session.read(cx.host, saltenv, &path)? };
            (path, text.ok_or_else(|| fault!("{url} does not exist in the environment '{saltenv}'"))?)
        }
        _ => return Err(Error::new(Kind::Function, "Must pass either path or string.")),
    };
    let mut context = Map::new();
    for (name, value) in &args.keywords {
        match (&**name, value.to_value()?) {
            ("path" | "string" | "default_renderer", _) => {}
            ("context", Value::Map(more)) => context.extend(more),
            (name, value) => context.set(name, value),
        }
    }
    let source = Source { saltenv, path: &path, sls: Some(""), bytes: text.as_bytes(), context };
    Ok(Obj::from_value(
        &session.render_data(cx.host, source, args.str_or("default_renderer", "jinja|yaml")?)?.value,
        true,
    ))
}
