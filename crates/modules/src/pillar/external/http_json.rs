//! `http_json`: what a web server answers.

use std::time::Duration;

use brine_value::{Map, Value, map};

use super::{Arguments, MAX_BYTES, into_dict, parse_json};
use crate::content::http::{Client, Request, Url, quote};
use crate::error::{Error, Result};
use crate::function::Context;
use crate::grains::tree::find;

const PARAMETERS: &str = "url with_grains header_dict auth username password namespace headers";
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub fn get(cx: &Context, given: &Value) -> Result<Map> {
    let arguments = Arguments::bind(given, PARAMETERS)?;
    let Some(url) = fill_in(cx, &arguments.required("url")?, arguments.flag("with_grains"))? else {
        return Ok(Map::new());
    };
    // The URL may hold a token.
    let mut url = Url::parse(&url).map_err(|_| Error::Execution("`url` is not a valid web URL".into()))?;
    let named = arguments.get::<String>("username")?.zip(arguments.get::<String>("password")?);
    let login = arguments.get::<Vec<String>>("auth")?.map(|pair| pair.join(":"));
    url.credentials =
        named.map(|(user, password)| format!("{user}:{password}")).or(login).or(url.credentials);
    let mut request = Request::new("GET", url);
    for key in ["header_dict", "headers"] {
        let headers = arguments.get::<Map>(key)?.unwrap_or_default();
        request.headers.extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    }
    let mut client = Client::new(&cx.settings.options)?;
    (client.max_body_bytes, client.max_silence) = (client.max_body_bytes.min(MAX_BYTES), Some(MAX_SILENCE));
    let (response, mut body) = (client.send(request)?, Vec::new());
    if !response.status().is_success() {
        return Err(Error::Execution(format!("the server answered {}", response.status())));
    }
    client.receive(cx, response, &mut body)?;
    let data = parse_json(&String::from_utf8_lossy(&body))?;
    match arguments.get::<String>("namespace")?.filter(|name| !name.is_empty()) {
        Some(namespace) => Ok(map! { namespace => data }),
        None => into_dict(data),
    }
}

/// `None` if the minion lacks a grain that the URL names.
fn fill_in(cx: &Context, pattern: &str, with_grains: bool) -> Result<Option<String>> {
    let pattern = pattern.replace("%s", &quote(cx.settings.id.as_str()));
    let (mut url, mut rest) = (String::new(), pattern.as_str());
    while with_grains
        && let Some((before, inside)) = rest.split_once('<')
        && let Some((name, after)) = inside.split_once('>')
    {
        let Some(value) =
            find(&cx.host.grains(), name, ":").filter(|it| it.is_truthy()).map(|it| it.to_string())
        else {
            log::warn!("{} gets nothing from http_json, since it has no grain `{name}`", cx.settings.id);
            return Ok(None);
        };
        // A server would resolve these even if they were quoted.
        if value.split(['/', '\\']).any(|part| matches!(part, "." | "..")) {
            return Err(Error::Execution(format!("the grain `{name}` looks like a path")));
        }
        url.extend([before, &quote(&value)]);
        rest = after;
    }
    Ok(Some(url + rest))
}
