//! What a certificate says, and whether our CA said it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_proto::keys::{Generation, KeyName};
use brine_proto::wire::{Kind, Member};
use brine_proto::{Fingerprint, NodeId, Role, SitePath};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rustls::pki_types::{CertificateDer, TrustAnchor, UnixTime};
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate};

use crate::key::{fingerprint, hash, is_stock_key};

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
    /// The certificate's dates, in Unix seconds.
    pub issued: u64,
    pub expires: u64,
}

impl Identity {
    /// Reads a certificate **without** checking who signed it; see [`Trust::verify`].
    pub fn claimed_by(certificate: &[u8]) -> Result<Self> {
        let certificate = parse(certificate)?;
        let names = certificate.subject_alternative_name()?;
        let uri = names.iter().flat_map(|names| &names.value.general_names).find_map(|name| match name {
            GeneralName::URI(uri) if uri.starts_with("brine:") => Some(*uri),
            _ => None,
        });
        let uri = uri.context("the certificate is not a Brine node's: it has no brine: name")?;
        let fields = uri.strip_prefix(URI_PREFIX).context("the certificate is from a newer release")?;
        let [role, site, id, epoch, moves] = fields.split(':').collect::<Vec<_>>()[..] else {
            bail!("the certificate's brine: name is malformed");
        };
        let roles = [Role::Master, Role::Syndic, Role::Minion];
        let seconds = |time: x509_parser::time::ASN1Time| u64::try_from(time.timestamp()).unwrap_or(0);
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
            issued: seconds(certificate.validity().not_before),
            expires: seconds(certificate.validity().not_after),
        })
    }

    /// The SubjectPublicKeyInfo in a certificate.
    pub fn public_key_in(certificate: &[u8]) -> Result<Vec<u8>> {
        Ok(parse(certificate)?.public_key().raw.to_vec())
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

    /// Whether the two differ at most in their dates, as after a renewal.
    pub fn is_same_node(&self, other: &Self) -> bool {
        *self == Self { issued: self.issued, expires: self.expires, ..other.clone() }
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

pub(crate) fn uri(
    id: &NodeId,
    role: Role,
    site: &SitePath,
    Generation { epoch, moves }: Generation,
) -> String {
    let [site, id] = [site.as_str(), id.as_str()].map(|text| utf8_percent_encode(text, ESCAPED));
    format!("{URI_PREFIX}{role}:{site}:{id}:{epoch}:{moves}")
}

pub(crate) fn parse(certificate: &[u8]) -> Result<X509Certificate<'_>> {
    Ok(X509Certificate::from_der(certificate)
        .map_err(|error| anyhow!("not an X.509 certificate: {error}"))?
        .1)
}

/// The pinned CA.
#[derive(Clone, Debug)]
pub struct Trust {
    certificate: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    fingerprint: Fingerprint,
}

impl Trust {
    pub fn new(certificate: CertificateDer<'static>) -> Result<Self> {
        let parsed = parse(&certificate)?;
        ensure!(parsed.is_ca(), "it is not a CA certificate (basicConstraints must say CA:TRUE)");
        let fingerprint = hash(parsed.public_key().raw);
        let anchor = webpki::anchor_from_trusted_cert(&certificate)?.to_owned();
        Ok(Self { certificate, anchor, fingerprint })
    }

    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    /// What `master_finger` pins.
    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    /// Checks that our CA signed `certificate` itself. It is judged as of its own date of issue, so that
    /// neither expiry nor a wrong clock breaks the links of a site that cannot reach a master.
    pub fn verify(&self, certificate: &[u8]) -> Result<Identity> {
        let identity = Identity::claimed_by(certificate)?;
        let der = CertificateDer::from(certificate);
        webpki::EndEntityCert::try_from(&der)?
            .verify_for_usage(
                webpki::ALL_VERIFICATION_ALGS,
                std::slice::from_ref(&self.anchor),
                &[],
                UnixTime::since_unix_epoch(Duration::from_secs(identity.issued)),
                webpki::KeyUsage::client_auth(),
                None,
                None,
            )
            .map_err(|error| anyhow!("the certificate of {} is not from our CA ({error})", identity.id))?;
        Ok(identity)
    }
}
