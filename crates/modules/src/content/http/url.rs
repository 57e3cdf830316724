//! `http://` and `https://` URLs, which may hold a password.

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Result};
use crate::file::path::{dirname, normpath};

/// What may not stand in a request line as it is.
const UNFIT: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// It prints without its credentials.
#[derive(Clone)]
pub struct Url {
    pub is_https: bool,
    /// The host, and the port if one was written.
    pub authority: String,
    /// An IPv6 address keeps its brackets.
    pub host: String,
    pub port: u16,
    /// The path and the query, as written.
    pub target: String,
    /// `user:password`, decoded.
    pub credentials: Option<String>,
}

impl Url {
    pub fn is_web(text: &str) -> bool {
        text.split_once("://").is_some_and(|(scheme, _)| is_web_scheme(scheme))
    }

    pub fn parse(text: &str) -> Result<Self> {
        // A password with a raw `/` spoils the URL, and `redact` would not find it.
        let shown = text.rsplit_once('@').map_or(text.to_owned(), |(_, rest)| format!("<redacted>@{rest}"));
        Self::split(text.trim())
            .ok_or_else(|| Error::Execution(format!("'{shown}' is not a valid http:// or https:// URL")))
    }

    fn split(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").filter(|(scheme, _)| is_web_scheme(scheme))?;
        let is_https = scheme.eq_ignore_ascii_case("https");
        let rest = rest.split('#').next()?;
        let (front, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (user, authority) =
            front.rsplit_once('@').map_or((None, front), |(user, rest)| (Some(user), rest));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok()?),
            None => (authority, if is_https { 443 } else { 80 }),
        };
        let is_address = |it: &str| it.parse::<std::net::Ipv6Addr>().is_ok();
        let is_valid = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')).is_some_and(is_address)
            || (host.contains(|c| c != '.')
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)));
        let decoded = |user: &str| {
            let end = if user.contains(':') { "" } else { ":" };
            format!("{}{end}", percent_decode_str(user).decode_utf8_lossy())
        };
        is_valid.then(|| Self {
            is_https,
            authority: authority.into(),
            host: host.to_ascii_lowercase(),
            port,
            target: if target.starts_with('/') { target.into() } else { format!("/{target}") },
            credentials: user.map(decoded),
        })
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    pub fn encoded_target(&self) -> String {
        utf8_percent_encode(&self.target, UNFIT).to_string()
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.is_https, &self.host, self.port) == (other.is_https, &other.host, other.port)
    }

    /// Where a redirect leads. Credentials go along only to the same origin.
    pub fn join(&self, location: &str) -> Result<Self> {
        let origin = format!("{}://{}", self.scheme(), self.authority);
        let (path, query) = location.split_at(location.find(['?', '#']).unwrap_or(location.len()));
        let mut next = Self::parse(&match path {
            _ if path.split('/').next().is_some_and(|first| first.contains(':')) => location.into(),
            _ if path.starts_with("//") => format!("{}:{location}", self.scheme()),
            _ if path.starts_with('/') => format!("{origin}{location}"),
            "" => format!("{origin}{}{query}", self.path()),
            _ => {
                let joined = normpath(&format!("/./{}/{path}", dirname(self.path())));
                let slash = if path.ends_with('/') && joined != "/" { "/" } else { "" };
                format!("{origin}{joined}{slash}{query}")
            }
        })?;
        if next.credentials.is_none() && next.has_origin_of(self) {
            next.credentials.clone_from(&self.credentials);
        }
        Ok(next)
    }

    fn scheme(&self) -> &'static str {
        if self.is_https { "https" } else { "http" }
    }
}

impl std::fmt::Display for Url {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let user = if self.credentials.is_some() { "<redacted>@" } else { "" };
        write!(formatter, "{}://{user}{}{}", self.scheme(), self.authority, self.target)
    }
}

/// Hides the credentials of every web URL in a text.
pub fn redact(text: &str) -> String {
    let mut parts = text.split("://");
    let mut shown = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = shown.as_bytes()[shown.len().saturating_sub(5)..].to_ascii_lowercase();
        let is_web = end.ends_with(b"http") || end == b"https";
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        match authority.rfind('@').filter(|_| is_web) {
            Some(at) => shown.extend(["://<redacted>", &part[at..]]),
            None => shown.extend(["://", part]),
        }
    }
    shown
}

/// For a part of a URL.
pub fn quote(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn is_web_scheme(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}
