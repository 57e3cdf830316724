//! The variables that every template starts with.

use crate::interpreter::Special;
use crate::object::{Dict, Obj};
use crate::{Session, Source};

pub fn variables(session: &Session, source: &Source) -> Vec<(String, Obj)> {
    let (grains, pillar, opts) =
        (session.grains.variable(), session.pillar.variable(), session.opts.variable());
    if let Some(opts) = opts.as_dict() {
        opts.set("grains", grains.clone());
        opts.set("pillar", pillar.clone());
    }
    let mut variables = vec![
        ("salt", Special::Salt("".into()).into()),
        ("grains", grains.clone()),
        ("pillar", pillar.clone()),
        ("opts", opts.clone()),
        ("saltenv", source.saltenv.into()),
        ("proxy", Dict::default().into()),
    ];
    if let Some(sls) = source.sls {
        let file = match sls {
            "" => source.path.rsplit('/').next().unwrap_or_default(),
            _ => source.path,
        };
        let folder = folder_of(file);
        variables.extend(location(file, folder));
        variables.extend([
            ("sls", sls.into()),
            ("tplpath", source.path.into()),
            ("slspath", folder.into()),
            ("slsdotpath", folder.replace('/', ".").into()),
            ("slscolonpath", folder.replace('/', ":").into()),
            ("sls_path", folder.replace('/', "_").into()),
        ]);
    }
    // A state's `context` comes from YAML, whose dicts are ordered.
    let extra = source.context.iter().map(|(name, value)| (name.to_string(), Obj::from_value(value, true)));
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(extra).collect()
}

pub fn location(file: &str, folder: &str) -> [(&'static str, Obj); 3] {
    [
        ("tplfile", file.into()),
        ("tpldir", if folder.is_empty() { "." } else { folder }.into()),
        ("tpldot", folder.replace('/', ".").into()),
    ]
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Python's `os.path.normpath`.
pub fn normalize(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.pop_if(|last| *last != "..").is_some() || is_absolute => {}
            _ => parts.push(part),
        }
    }
    match parts.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".into(),
        joined => joined,
    }
}
