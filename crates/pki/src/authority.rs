//! The CA, which only masters hold. `certs/README.md` describes the certificates that it makes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use brine_proto::keys::KeyRecord;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256, PublicKeyData, SanType, SerialNumber,
    SubjectPublicKeyInfo,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use time::OffsetDateTime;

use crate::{Trust, identity, key};

const CA_LIFETIME: Duration = Duration::from_secs(30 * 365 * 86_400);

/// X.509's bound on a common name. The whole id is in the `brine:` name.
const MAX_COMMON_NAME_CHARS: usize = 64;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    trust: Trust,
}

impl Authority {
    /// Makes a new CA, and returns its certificate and key as PEM.
    pub fn generate(now_unix_seconds: u64) -> Result<(String, String)> {
        let key = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?;
        let mut params = params("Brine CA", now_unix_seconds, CA_LIFETIME)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok((params.self_signed(&key)?.pem(), key.serialize_pem()))
    }

    pub fn from_pem(certificate: &str, key: &str) -> Result<Self> {
        let certificate =
            CertificateDer::from_pem_slice(certificate.as_bytes()).context("no PEM certificate")?;
        let key = KeyPair::from_pem(key).context("the key is not an unencrypted PKCS#8 key in PEM")?;
        let trust = Trust::new(certificate.clone())?;
        ensure!(
            key::hash(&key.subject_public_key_info()) == trust.fingerprint(),
            "the key does not belong to the certificate"
        );
        let issuer = Issuer::from_ca_cert_der(&certificate, key)?;
        // rcgen rewrites the issuer's name, and loses attributes that repeat or share a level.
        let trial = params("trial", 0, Duration::ZERO)?.signed_by(issuer.key(), &issuer)?;
        ensure!(
            identity::parse(trial.der())?.issuer().as_raw()
                == identity::parse(&certificate)?.subject().as_raw(),
            "certificates cannot be issued under this subject; use each attribute (DC, OU, …) only once"
        );
        Ok(Self { issuer, trust })
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Certifies the record's key with its id, role, site and generation.
    pub fn issue(&self, record: &KeyRecord, now_unix_seconds: u64, lifetime: Duration) -> Result<Vec<u8>> {
        let id = &record.name.id;
        let common_name: String = id.as_str().chars().take(MAX_COMMON_NAME_CHARS).collect();
        let mut params = params(&common_name, now_unix_seconds, lifetime)?;
        let uri = identity::uri(id, record.role, &record.site, record.generation);
        params.subject_alt_names = vec![SanType::URI(uri.try_into()?)];
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        if record.role.is_relay() && !key::is_stock_key(&record.public_key) {
            params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let key = SubjectPublicKeyInfo::from_der(&record.public_key)?;
        Ok(params.signed_by(&key, &self.issuer)?.der().to_vec())
    }

    /// Every master derives the same secret, so a token made at one works at all.
    pub(crate) fn token_key(&self) -> hmac::Key {
        key::derive(self.issuer.key(), "join tokens")
    }
}

fn params(common_name: &str, now_unix_seconds: u64, lifetime: Duration) -> Result<CertificateParams> {
    let date = |seconds: u64| -> Result<_> { Ok(OffsetDateTime::from_unix_timestamp(seconds.try_into()?)?) };
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = date(now_unix_seconds)?;
    params.not_after = date(now_unix_seconds.saturating_add(lifetime.min(CA_LIFETIME).as_secs()))?;
    let mut serial = random::<16>()?;
    serial[0] = serial[0] & 0x7f | 0x40;
    params.serial_number = Some(SerialNumber::from_slice(&serial));
    Ok(params)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system has no random numbers")?;
    Ok(bytes)
}
