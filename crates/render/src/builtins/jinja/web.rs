//! Jinja's filters for HTML and URLs.

use crate::builtins::python::strings::bytes_of;
use crate::builtins::{Args, Builtin};
use crate::error::{Result, bail};
use crate::limits::push;
use crate::object::print::escape_html;
use crate::object::{Dict, Obj};

pub const FILTERS: &[Builtin] = &[
    Builtin("safe", "", |_, value, _| value.text().map(Obj::Markup)),
    Builtin("escape e", "", |_, value, _| Ok(Obj::Markup(escape_html(value)?.into()))),
    Builtin("forceescape", "", |_, value, _| Ok(Obj::Markup(escape_html(&value.text()?.into())?.into()))),
    Builtin("striptags", "", |_, value, _| Ok(strip_tags(&value.text()?).into())),
    Builtin("xmlattr", "autospace", |_, value, args| attributes(value.expect_dict()?, args)),
    Builtin("urlencode", "", |_, value, _| {
        if value.as_str().is_some() || !value.is_iterable() {
            return Ok(quote(value, false)?.into());
        }
        let mut query = String::new();
        for pair in value.as_dict().map_or_else(|| value.items(), |dict| Ok(dict.pairs()))? {
            let [key, value] = &pair.items()?[..] else { bail!("urlencode needs pairs") };
            query.extend((!query.is_empty()).then_some('&'));
            push(&mut query, &format!("{}={}", quote(key, true)?, quote(value, true)?))?;
        }
        Ok(query.into())
    }),
    Builtin("urlize", "trim_url_limit nofollow target rel", |_, value, args| {
        link_urls(&escape_html(value)?, args)
    }),
];

fn quote(value: &Obj, in_query: bool) -> Result<String> {
    let value = if let Obj::Bytes(_) = value { value.clone() } else { value.text()?.into() };
    let mut out = String::new();
    for &byte in bytes_of(&value)? {
        match byte {
            b' ' if in_query => out.push('+'),
            b'/' if !in_query => out.push('/'),
            _ if byte.is_ascii_alphanumeric() || b"_.-~".contains(&byte) => out.push(byte.into()),
            _ => push(&mut out, &format!("%{byte:02X}"))?,
        }
    }
    Ok(out)
}

fn strip_tags(mut rest: &str) -> String {
    let mut text = String::new();
    while let Some((before, tag)) = rest.split_once('<')
        && let Some((_, after)) = tag.split_once(if tag.starts_with("!--") { "-->" } else { ">" })
    {
        text.push_str(before);
        rest = after;
    }
    let words = Vec::from_iter((text + rest).split_whitespace()).join(" ");
    [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&#34;", "\""),
        ("&#39;", "'"),
        ("&nbsp;", "\u{a0}"),
        ("&amp;", "&"),
    ]
    .iter()
    .fold(words, |text, (entity, plain)| text.replace(entity, plain))
}

fn attributes(dict: &Dict, args: &Args) -> Result<Obj> {
    let mut out = String::new();
    for (key, value) in
        dict.to_vec().into_iter().filter(|(_, value)| !value.is_none() && !value.is_undefined())
    {
        let name = key.value().expect_str()?;
        if name.contains(|c: char| c.is_whitespace() || "/>=".contains(c)) {
            bail!("Invalid character in attribute name: '{name}'");
        }
        push(&mut out, &format!(" {}=\"{}\"", escape_html(key.value())?, escape_html(&value)?))?;
    }
    Ok(if args.flag_or("autospace", true)? { &out } else { out.trim_start() }.into())
}

fn link_urls(html: &str, args: &Args) -> Result<Obj> {
    let mut relations = Vec::from_iter(args.str_or("rel", "")?.split_whitespace().chain(["noopener"]));
    relations.extend(args.flag("nofollow")?.then_some("nofollow"));
    relations.sort_unstable();
    relations.dedup();
    let target =
        args.given("target").map(escape_html).transpose()?.map(|target| format!(" target=\"{target}\""));
    let attributes = format!(" rel=\"{}\"{}", relations.join(" "), target.unwrap_or_default());
    let (limit, mut out) = (args.limit("trim_url_limit")?, String::new());
    for piece in html.split_inclusive(char::is_whitespace) {
        let (lead, rest) = piece.split_at(piece.len() - piece.trim_start_matches('(').len());
        let word = rest.trim_end_matches(|c: char| c.is_whitespace() || ".,)".contains(c));
        let shown =
            word.char_indices().nth(limit).map_or(word.into(), |(end, _)| format!("{}...", &word[..end]));
        let link = match word.split_once('@') {
            _ if word.starts_with("http://") || word.starts_with("https://") => {
                format!("<a href=\"{word}\"{attributes}>{shown}</a>")
            }
            _ if word.starts_with("www.") => format!("<a href=\"https://{word}\"{attributes}>{shown}</a>"),
            Some((user, host)) if !user.is_empty() && host.contains('.') && !word.contains(':') => {
                format!("<a href=\"mailto:{word}\">{word}</a>")
            }
            _ => word.into(),
        };
        push(&mut out, &[lead, &link, &rest[word.len()..]].concat())?;
    }
    Ok(out.into())
}
