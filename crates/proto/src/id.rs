//! Names: of nodes, sites and keys. Decoding goes through the same checks as construction.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, de};

pub const MAX_NAME_BYTES: usize = 255;
pub const MAX_SITE_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a valid {kind}: {reason}")]
pub struct InvalidName {
    text: String,
    kind: &'static str,
    reason: &'static str,
}

impl InvalidName {
    pub(crate) fn new(text: &str, kind: &'static str, reason: &'static str) -> Self {
        Self { text: text.chars().take(80).collect(), kind, reason }
    }
}

fn check_name(text: &str, kind: &'static str) -> Result<(), InvalidName> {
    let reason = if text.is_empty() {
        "it is empty"
    } else if text.len() > MAX_NAME_BYTES {
        "it is longer than 255 bytes"
    } else if text == "." || text == ".." || text.contains(['/', '\\']) {
        "it looks like a path"
    } else if text.contains(char::is_control) {
        "it contains a control character"
    } else {
        return Ok(());
    };
    Err(InvalidName::new(text, kind, reason))
}

/// The id of a minion or a relay. It is one word, and cloning is cheap.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct NodeId(ArcStr);

impl FromStr for NodeId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        check_name(text, "id").map(|()| Self(text.into()))
    }
}

/// A site, named by the whole way down to it: `global/eu/paris`.
///
/// Certificates carry the path, so a relay can tell what lies below a peer without knowing the topology.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct SitePath(ArcStr);

impl SitePath {
    pub fn root(name: &str) -> Result<Self, InvalidName> {
        check_name(name, "site name").map(|()| Self(name.into()))
    }

    pub fn child(&self, name: &str) -> Result<Self, InvalidName> {
        check_name(name, "site name")?;
        format!("{self}/{name}").parse()
    }

    /// The site's own name: the last one of the path.
    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(self.as_str(), |(_, name)| name)
    }

    /// The names from the root down to this site.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.split('/')
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(parent, _)| Self(parent.into()))
    }

    /// Whether `other` is this site or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.strip_prefix(self.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

impl FromStr for SitePath {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        if text.split('/').count() > MAX_SITE_DEPTH {
            return Err(InvalidName::new(text, "site", "sites nest more than 64 deep"));
        }
        text.split('/').try_for_each(|name| check_name(name, "site name"))?;
        Ok(Self(text.into()))
    }
}

macro_rules! text_traits {
    ($($name:ident),*) => {$(
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Parsed(std::marker::PhantomData))
            }
        }
    )*};
}

text_traits!(NodeId, SitePath);

struct Parsed<T>(std::marker::PhantomData<T>);

impl<T: FromStr<Err = InvalidName>> de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// A SHA-256 that names a public key, shown as Salt shows one: `ab:cd:…`.
#[derive(Clone, Copy, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Fingerprint(#[serde(with = "serde_bytes")] pub [u8; 32]);

impl FromStr for Fingerprint {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let mut digest = [0; 32];
        hex::decode_to_slice(text.trim().replace(':', ""), &mut digest)
            .map_err(|_| InvalidName::new(text, "fingerprint", "expected 32 hexadecimal bytes, ab:cd:…"))?;
        Ok(Self(digest))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}…", hex::encode(&self.0[..4]))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Master,
    Syndic,
    Minion,
}

impl Role {
    pub fn is_relay(self) -> bool {
        self != Self::Minion
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Master => "master",
            Self::Syndic => "syndic",
            Self::Minion => "minion",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// Where a relay listens: a host name or IP address, and a UDP port.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Address {
    #[serde(deserialize_with = "checked_host")]
    pub host: String,
    pub port: u16,
}

impl Address {
    pub const DEFAULT_PORT: u16 = 4507;
}

fn is_host(text: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&text.len())
        && text.chars().all(|c| c.is_alphanumeric() || "-._:%".contains(c))
}

fn checked_host<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let host = String::deserialize(deserializer)?;
    if !is_host(&host) {
        return Err(de::Error::custom(InvalidName::new(&host, "host", "expected a name or an IP address")));
    }
    Ok(host)
}

impl FromStr for Address {
    type Err = InvalidName;

    /// Reads `host`, `host:port`, `2001:db8::1` or `[2001:db8::1]:port`.
    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let invalid = |reason| InvalidName::new(text, "address", reason);
        let (host, port) = match text.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((host, ""))) => (host, None),
            Some(Some((host, rest))) if rest.starts_with(':') => (host, Some(&rest[1..])),
            Some(_) => return Err(invalid("expected [address]:port")),
            None if text.parse::<std::net::Ipv6Addr>().is_ok() => (text, None),
            None => text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port))),
        };
        if !is_host(host) {
            return Err(invalid("expected host or host:port"));
        }
        let port = match port.map(str::parse) {
            None => Self::DEFAULT_PORT,
            Some(Ok(port @ 1..)) => port,
            Some(_) => return Err(invalid("the port must be a number from 1 to 65535")),
        };
        Ok(Self { host: host.to_owned(), port })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(formatter, "[{host}]:{port}")
        } else {
            write!(formatter, "{host}:{port}")
        }
    }
}
