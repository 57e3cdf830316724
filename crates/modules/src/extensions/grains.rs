//! Custom grains. They are saved, so that the daemon has them at once and without Python.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use brine_value::{Map, Value, map, msgpack};

use super::files::Folders;
use super::session::Interpreter;
use super::sync::replace;
use super::{Kind, outside_a_job};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::{Host, Settings, Strategy};

/// A grains module may render a template through a function.
const STACK_BYTES: usize = 16 << 20;

/// Runs the grains modules on a thread, if there are any, and then tells the node. For the daemon's start.
pub fn refresh_custom_grains(host: &Arc<Host>) {
    let settings = host.settings();
    if Folders(&settings).files(Kind::Grains).is_empty() && !saved(&settings).exists() {
        return;
    }
    let host = host.clone();
    let work = move || outside_a_job(&host, "saltutil.refresh_grains", refresh).map_err(Error::into_text);
    let thread = std::thread::Builder::new().name("grains".into()).stack_size(STACK_BYTES);
    let log = |error: &dyn std::fmt::Display| log::error!("cannot refresh the custom grains: {error}");
    if let Err(error) = thread.spawn(move || work().inspect_err(|error| log(error))) {
        log(&error);
    }
}

/// Detects all the grains again, runs the grains modules, and tells the node.
pub fn refresh(cx: &mut Context) -> Result<()> {
    cx.host.refresh_grains().map_err(Error::Execution)?;
    if !cx.settings.is_rehearsal
        && !cx.is_relays_own()
        && let Some(grains) = gather(cx)
    {
        adopt(cx, grains, true)?;
    }
    cx.host.node().grains_changed();
    Ok(())
}

/// As salt-call does, `call` runs the grains modules each time. Its folders need not be the daemon's.
pub fn prepare_call(cx: &mut Context) {
    if cx.settings.is_call
        && !cx.settings.is_rehearsal
        && !cx.extension_files(Kind::Grains).is_empty()
        && let Some(grains) = gather(cx)
    {
        // Static grains that cannot be read have been reported.
        let _ = adopt(cx, grains, false);
    }
}

pub(super) fn read_saved(settings: &Settings) -> Map {
    let value = std::fs::read(saved(settings)).ok().and_then(|bytes| msgpack::unpack(&bytes).ok());
    if let Some(Value::Map(grains)) = value { grains } else { Map::new() }
}

/// A function that fails is logged, and gives no grains. `None` if there is no Python to ask.
fn gather(cx: &mut Context) -> Option<Map> {
    let (files, mut custom) = (cx.extension_files(Kind::Grains), Map::new());
    if !files.is_empty()
        && let Err(error) = cx.worker(Interpreter::Own)
    {
        log::error!("keeping the old custom grains: {error}");
        return None;
    }
    for file in files.iter() {
        for function in cx.extensions_in(Kind::Grains, file) {
            let mut kwargs = Map::new();
            for name in function.signature().names() {
                let known = || {
                    Map::clone(&cx.host.detected_grains()).into_iter().chain(custom.clone()).collect::<Map>()
                };
                match name {
                    "grains" => kwargs.set(name, known()),
                    "proxy" => kwargs.extend(map! { name => Value::Null }),
                    _ => {}
                }
            }
            match function.call(cx, &[], &kwargs, Map::new()) {
                Ok((Value::Map(grains), _)) if cx.settings.flag("grains_deep_merge") => {
                    Strategy::DEEP.apply(&mut custom, grains)
                }
                Ok((Value::Map(grains), _)) => custom.extend(grains),
                Ok(_) => {}
                Err(error) => {
                    log::error!("the grains function {} failed: {}", function.name, error.into_text())
                }
            }
        }
    }
    Some(custom)
}

fn adopt(cx: &mut Context, grains: Map, may_save: bool) -> Result<()> {
    let is_new = cx.host.extensions.grains(&cx.settings) != grains;
    let warn = |error: &io::Error| log::warn!("the custom grains are not saved: {error}");
    let is_saved = may_save && save(&cx.settings, &grains).inspect_err(warn).is_ok();
    cx.host.extensions.set_grains(grains, is_saved);
    if is_new {
        cx.forget_pillar();
        cx.host.reload_static_grains().map_err(Error::Execution)?;
    }
    Ok(())
}

fn save(settings: &Settings, grains: &Map) -> io::Result<()> {
    let path = saved(settings);
    match (grains.is_empty(), path.exists()) {
        (false, _) => replace(&path, &msgpack::pack(grains)).map(drop),
        (true, true) => fs_err::remove_file(path),
        (true, false) => Ok(()),
    }
}

fn saved(settings: &Settings) -> PathBuf {
    settings.cache_dir.join("custom_grains")
}
