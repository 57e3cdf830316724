//! The filters that look at the host, which they do through execution functions, and those that we lack.

use crate::builtins::{Args, Builtin};
use crate::error::{Result, fault};
use crate::interpreter::Interpreter;
use crate::object::Obj;

macro_rules! unavailable {
    ($name:literal, $hint:literal) => {
        Builtin($name, "* **", |_, _, _| Err(fault!("the filter '{}' is not available", $name).hint($hint)))
    };
}

pub const FILTERS: &[Builtin] = &[
    Builtin("which", "", |cx, name, args| forward(cx, "cmd.which", name, args)),
    Builtin("file_hashsum", "form", |cx, path, args| forward(cx, "file.get_hash", path, args)),
    Builtin("http_query", "* **", |cx, url, args| forward(cx, "http.query", url, args)),
    Builtin("get_uid", "", |cx, user, args| Ok(forward(cx, "file.user_to_uid", user, args)?.as_int().into())),
    Builtin("is_empty", "", |cx, path, args| {
        if !forward(cx, "file.file_exists", path, args)?.is_true()? {
            return Ok(false.into());
        }
        let size = forward(cx, "file.stats", path, args)?.item(&"size".into())?;
        Ok((size.and_then(|size| size.as_int()) == Some(0)).into())
    }),
    unavailable!("is_bin_file", "run `file` through `salt['cmd.run']`"),
    unavailable!("is_text_file", "run `file` through `salt['cmd.run']`"),
    unavailable!("list_files", "use `salt['file.readdir']`"),
    unavailable!("dns_check", "run `getent hosts` through `salt['cmd.run']`"),
    unavailable!("json_query", "use `traverse`, `selectattr` and `map`"),
    unavailable!("xml", "write the elements in the template, with the `escape` filter"),
];

fn forward(cx: &mut Interpreter, function: &str, subject: &Obj, args: &Args) -> Result<Obj> {
    cx.call_host(
        function,
        &Args::new(&[std::slice::from_ref(subject), &args.positional].concat(), &args.keywords),
    )
}
