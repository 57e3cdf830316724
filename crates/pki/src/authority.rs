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
use time::OffsetDateTime;

use crate::{Ca, Trust, files, identity, key};

const CA_LIFETIME: Duration = Duration::from_secs(30 * 365 * 86_400);

/// X.509's bound on a common name. The whole id is in the `brine:` name.
const MAX_COMMON_NAME_CHARS: usize = 64;

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    number: u32,
    trust: Trust,
    /// One for each CA that is not retired and whose key is here, newest first.
    token_keys: Vec<hmac::Key>,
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

    /// From the texts of `ca.crt` and `ca.key`.
    pub fn from_pem(certificate: &str, key: &str) -> Result<Self> {
        Self::open(files::trust_in(certificate)?, key)?.context("the key is that of a retired CA")
    }

    /// It issues under the newest CA whose key is among `keys`. `None` if they are all retired.
    pub(crate) fn open(trust: Trust, keys: &str) -> Result<Option<Self>> {
        let numbered = |key: KeyPair| Some((number_of(&key, &trust)?, key));
        // One that matches no CA is from a rotation that a crash cut short, or was copied ahead of its certificate.
        let mut keys: Vec<_> = files::keys_in(keys)?.into_iter().filter_map(numbered).collect();
        ensure!(!keys.is_empty(), "the key does not belong to the certificate");
        keys.retain(|(number, _)| !trust.has_retired(*number));
        keys.sort_by_key(|(number, _)| *number);
        let token_keys = keys.iter().rev().map(|(_, key)| key::derive(key, "join tokens")).collect();
        let Some((number, key)) = keys.pop() else { return Ok(None) };
        let certificate = trust.cas()[number as usize].certificate();
        let issuer = Issuer::from_ca_cert_der(certificate, key)?;
        let mut trial = params("trial", 0, Duration::ZERO)?;
        trial.subject_alt_names = vec![SanType::URI(identity::trial_uri(number).try_into()?)];
        let trial = trial.signed_by(issuer.key(), &issuer)?;
        // rcgen rewrites the issuer's name, and loses attributes that repeat or share a level.
        ensure!(
            identity::parse(trial.der())?.issuer().as_raw()
                == identity::parse(certificate)?.subject().as_raw(),
            "certificates cannot be issued under this subject; use each attribute (DC, OU, …) only once"
        );
        trust.verify(trial.der()).context(
            "nodes would refuse this CA's certificates; it may have no name constraints on URIs or directory names",
        )?;
        Ok(Some(Self { issuer, number, trust, token_keys }))
    }

    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// Of the CA that it issues under. That is the newest, unless an operator has yet to bring its key.
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn ca(&self) -> &Ca {
        &self.trust.cas()[self.number as usize]
    }

    /// The history with `successor` as its newest CA.
    pub fn hand_over(&self, successor: &Self) -> Result<Trust> {
        ensure!(!successor.trust.has_history(), "the new CA is already part of a tree's history");
        self.trust.handed_over(successor.ca(), [self.newest_key()?, successor.key()])
    }

    /// The history with every CA but the newest retired.
    pub fn retire_others(&self) -> Result<Trust> {
        self.trust.with_others_retired(self.newest_key()?)
    }

    /// Certifies the record's key with its id, role, site and generation.
    pub fn issue(&self, record: &KeyRecord, now_unix_seconds: u64, lifetime: Duration) -> Result<Vec<u8>> {
        let id = &record.name.id;
        let common_name: String = id.as_str().chars().take(MAX_COMMON_NAME_CHARS).collect();
        let mut params = params(&common_name, now_unix_seconds, lifetime)?;
        let uri = identity::uri(record, self.number);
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

    /// Every master derives the same secrets, so a token made at one works at all. The first is for new tokens.
    pub(crate) fn token_keys(&self) -> &[hmac::Key] {
        &self.token_keys
    }

    pub(crate) fn key(&self) -> &KeyPair {
        self.issuer.key()
    }

    fn newest_key(&self) -> Result<&KeyPair> {
        ensure!(self.number == self.trust.newest(), "this master lacks the key of the newest CA");
        Ok(self.key())
    }
}

pub(crate) fn number_of(key: &KeyPair, trust: &Trust) -> Option<u32> {
    trust.number_of(key::hash(&key.subject_public_key_info()))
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
