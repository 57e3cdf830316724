//! What a certificate says.

use anyhow::{Context, Result, anyhow, bail};
use brine_proto::keys::{Generation, KeyName, KeyRecord};
use brine_proto::wire::{Kind, Member};
use brine_proto::{Fingerprint, NodeId, Role, SitePath};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate};

use crate::key::{fingerprint, is_stock_key};

const URI_PREFIX: &str = "brine:v1:";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Identity {
    pub id: NodeId,
    pub role: Role,
    pub site: SitePath,
    pub generation: Generation,
    pub key: Fingerprint,
    /// The certificate only tells relays that the key is accepted. It opens no link.
    pub is_stock: bool,
    /// The number of the CA that signed it.
    pub ca: u32,
    /// The certificate's dates, in Unix seconds.
    pub issued: u64,
    pub expires: u64,
}

impl Identity {
    /// Reads a certificate **without** checking who signed it; see [`crate::Trust::verify`].
    pub fn claimed_by(certificate: &[u8]) -> Result<Self> {
        let certificate = parse(certificate)?;
        let names = certificate.subject_alternative_name()?;
        let uri = names.iter().flat_map(|names| &names.value.general_names).find_map(|name| match name {
            GeneralName::URI(uri) if uri.starts_with("brine:") => Some(*uri),
            _ => None,
        });
        let uri = uri.context("the certificate is not a Brine node's: it has no brine: name")?;
        let fields = uri.strip_prefix(URI_PREFIX).context("the certificate is from a newer release")?;
        let ([role, site, id, epoch, moves], ca) = match fields.split(':').collect::<Vec<_>>()[..] {
            [role, site, id, epoch, moves] => ([role, site, id, epoch, moves], 0),
            [role, site, id, epoch, moves, ca] => ([role, site, id, epoch, moves], ca.parse()?),
            _ => bail!("the certificate's brine: name is malformed"),
        };
        let roles = [Role::Master, Role::Syndic, Role::Minion];
        Ok(Self {
            id: percent_decode_str(id).decode_utf8()?.parse()?,
            role: roles
                .into_iter()
                .find(|it| it.as_str() == role)
                .context("the certificate's role is unknown")?,
            site: percent_decode_str(site).decode_utf8()?.parse()?,
            generation: Generation { epoch: epoch.parse()?, moves: moves.parse()? },
            key: fingerprint(certificate.public_key().raw),
            is_stock: is_stock_key(certificate.public_key().raw),
            ca,
            issued: unix_seconds(certificate.validity().not_before),
            expires: unix_seconds(certificate.validity().not_after),
        })
    }

    /// The SubjectPublicKeyInfo in a certificate.
    pub fn public_key_in(certificate: &[u8]) -> Result<Vec<u8>> {
        Ok(parse(certificate)?.public_key().raw.to_vec())
    }

    /// Of any certificate, a CA's too, in Unix seconds.
    pub fn expiry_in(certificate: &[u8]) -> Result<u64> {
        Ok(parse(certificate)?.validity().not_after.timestamp().max(0) as u64)
    }

    pub fn key_name(&self) -> KeyName {
        KeyName { id: self.id.clone(), key: self.key }
    }

    pub fn member(&self) -> Member {
        Member {
            id: self.id.clone(),
            key: self.key,
            site: self.site.clone(),
            kind: kind(self.role, self.is_stock),
        }
    }

    /// Halfway through the certificate's life, in Unix seconds.
    pub fn renew_at(&self) -> u64 {
        self.issued.midpoint(self.expires)
    }

    /// Whether the two differ at most in their dates and their CA, as after a renewal.
    pub fn is_same_node(&self, other: &Self) -> bool {
        *self == Self { ca: self.ca, issued: self.issued, expires: self.expires, ..other.clone() }
    }

    /// The relays that this node takes jobs from.
    pub fn obeys(&self, relay: &Self) -> bool {
        relay.role.is_relay()
            && !(self.is_stock || relay.is_stock)
            && match self.role {
                Role::Minion => relay.site == self.site,
                Role::Syndic => self.site.parent().is_some_and(|parent| parent == relay.site),
                Role::Master => false,
            }
    }

    /// Whether `other` is another relay of this relay's site.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.role.is_relay()
            && !(self.is_stock || other.is_stock)
            && self.role == other.role
            && self.site == other.site
            && self.id != other.id
    }
}

pub(crate) fn kind(role: Role, is_stock: bool) -> Kind {
    match role {
        _ if !is_stock => Kind::Native,
        Role::Minion => Kind::Stock,
        Role::Syndic | Role::Master => Kind::StockSyndic,
    }
}

pub(crate) fn uri(KeyRecord { name, role, site, generation, .. }: &KeyRecord, ca: u32) -> String {
    let (Generation { epoch, moves }, ca) =
        (generation, if ca == 0 { String::new() } else { format!(":{ca}") });
    let [site, id] = [site.as_str(), name.id.as_str()].map(|text| utf8_percent_encode(text, ESCAPED));
    format!("{URI_PREFIX}{role}:{site}:{id}:{epoch}:{moves}{ca}")
}

/// For a certificate that only shows whether a CA's would be accepted.
pub(crate) fn trial_uri(ca: u32) -> String {
    format!("{URI_PREFIX}minion:trial:trial:0:0:{ca}")
}

pub(crate) fn parse(certificate: &[u8]) -> Result<X509Certificate<'_>> {
    Ok(X509Certificate::from_der(certificate)
        .map_err(|error| anyhow!("not an X.509 certificate: {error}"))?
        .1)
}

pub(crate) fn unix_seconds(time: ASN1Time) -> u64 {
    u64::try_from(time.timestamp()).unwrap_or(0)
}
