//! The filters that look at the host. All but `dns_check` do so through execution functions.

use std::net::IpAddr;

use crate::builtins::{Args, Builtin};
use crate::error::{Result, fault};
use crate::interpreter::Interpreter;
use crate::object::Obj;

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
    Builtin("is_bin_file", "", |cx, path, _| Ok((is_binary(cx, path)? == Some(true)).into())),
    Builtin("is_text_file", "", |cx, path, _| Ok((is_binary(cx, path)? == Some(false)).into())),
    Builtin("list_files", "", |cx, folder, _| list_files(cx, folder.expect_str()?)),
    Builtin("dns_check", "port safe ipv6", |cx, name, args| {
        let port = args.required("port")?.text()?.parse().map_err(|_| fault!("port must be 0 to 65535"))?;
        let ipv6 = args.given("ipv6").map(Obj::is_true).transpose()?;
        Ok(match cx.host.choose_address(name.expect_str()?, port, ipv6).map_err(|why| fault!("{why}"))? {
            IpAddr::V4(address) => address.to_string().into(),
            IpAddr::V6(address) => format!("[{address}]").into(),
        })
    }),
];

fn forward(cx: &mut Interpreter, function: &str, subject: &Obj, args: &Args) -> Result<Obj> {
    cx.call_host(
        function,
        &Args::new(&[std::slice::from_ref(subject), &args.positional].concat(), &args.keywords),
    )
}

/// `None` if it is no file.
fn is_binary(cx: &mut Interpreter, path: &Obj) -> Result<Option<bool>> {
    if !forward(cx, "file.file_exists", path, &Args::default())?.is_true()? {
        return Ok(None);
    }
    match forward(cx, "file.read", path, &Args::new(&[true.into()], &[]))? {
        Obj::Bytes(bytes) => Ok(Some(brine_value::text::is_binary(&bytes))),
        _ => Ok(None),
    }
}

/// The folder and all under it. Links are listed, and not followed.
fn list_files(cx: &mut Interpreter, folder: &str) -> Result<Obj> {
    let literal = folder.replace('[', "[[]").replace('*', "[*]").replace('?', "[?]");
    let inner = Args::new(&[], &[("mindepth".into(), Obj::Int(1))]);
    let found = forward(cx, "file.find", &literal.into(), &inner)?.items()?;
    Ok(std::iter::once(folder.into()).chain(found).collect())
}
