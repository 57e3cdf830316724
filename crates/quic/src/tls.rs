//! TLS 1.3 under our own CA. Host names play no part: a peer is its certificate's id, role and site.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_pki::{Credentials, Identity, Trust};
use brine_proto::Fingerprint;
use brine_proto::wire::ALPN;
use quinn_proto::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::client::Resumption;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::NoServerSessionStorage;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, PeerIncompatible, SignatureScheme};

use crate::engine::Connection;

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let kx_groups = vec![aws_lc_rs::kx_group::X25519MLKEM768, aws_lc_rs::kx_group::X25519];
    Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() })
});

/// Which CA a node will accept, along with those that it has handed over to.
#[derive(Clone, Debug)]
pub enum Pin {
    Known(Arc<Trust>),
    /// From `master_finger` and a join token. The tree must have had each.
    Fingerprints(Vec<Fingerprint>),
    FirstUse,
}

impl Pin {
    /// Reads a relay's chain, which is its certificate and then its CAs, and checks that those are ours.
    /// It is the handshake that checks the certificate's signature.
    pub(crate) fn identify(&self, chain: &[CertificateDer]) -> Result<(Identity, Arc<Trust>)> {
        let (certificate, cas) = chain.split_first().context("it presented no certificate")?;
        let trust = match self {
            Self::Known(trust) => trust.follow(cas).map_err(|error| {
                anyhow!(
                    "{error:#}. If this node really is to join that tree, remove ca.crt and node.crt from \
                     its pki_dir and restart it"
                )
            })?,
            Self::Fingerprints(_) | Self::FirstUse => Arc::new(Trust::from_chain(cas)?),
        };
        let identity = Identity::claimed_by(certificate)?;
        for expected in if let Self::Fingerprints(all) = self { &all[..] } else { &[] } {
            let Some(pinned) = trust.number_of(*expected) else {
                bail!(
                    "its CA is {}, but master_finger or join_token says {expected}. \
                     Compare with master.pub in `brine key -F` at the master",
                    trust.fingerprint()
                );
            };
            // Whoever has an earlier CA's key could leave out that it is retired.
            ensure!(
                identity.ca >= pinned,
                "the certificate of {} is from an older CA than master_finger or join_token names",
                identity.id
            );
        }
        ensure!(identity.role.is_relay(), "{} is a minion, and cannot act as a relay", identity.id);
        Ok((identity, trust))
    }
}

/// Who a child says it is, and the CAs to check that with: ours, and any later ones that it proves and needs.
pub(crate) fn identify_child(
    trust: &Arc<Trust>,
    certificate: &[u8],
    cas: &[CertificateDer],
) -> Result<(Identity, Arc<Trust>)> {
    let identity = Identity::claimed_by(certificate)?;
    let trust = if identity.ca > trust.newest() { trust.follow(cas)? } else { trust.clone() };
    Ok((identity, trust))
}

fn chain_of(credentials: &Credentials) -> Vec<CertificateDer<'static>> {
    credentials.chain().iter().map(|part| part.to_vec().into()).collect()
}

pub(crate) fn client(pin: &Pin, credentials: Option<&Credentials>) -> Result<Arc<QuicClientConfig>> {
    let builder = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(RelayVerifier(pin.clone())));
    let mut config = match credentials {
        Some(it) => {
            let mut chain = chain_of(it);
            // Every relay knows the first CA. It may have been cut off since before any other.
            if it.identity.ca == 0 {
                chain.truncate(1);
            }
            builder.with_client_auth_cert(chain, it.key.for_tls())?
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config.try_into()?))
}

pub(crate) fn server(credentials: &Credentials) -> Result<Arc<QuicServerConfig>> {
    let mut config = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(ChildVerifier(credentials.trust.clone())))
        .with_single_cert(chain_of(credentials), credentials.key.for_tls())?;
    config.alpn_protocols = vec![ALPN.to_vec()];
    // Resumption would save little, and every link shows its certificate afresh.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(Arc::new(config.try_into()?))
}

pub(crate) fn server_without_certificate() -> Result<Arc<QuicServerConfig>> {
    let config = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(rustls::server::ResolvesServerCertUsingSni::new()));
    Ok(Arc::new(config.try_into()?))
}

/// The certificates that the peer presented, which the handshake has checked. Empty for a stranger.
pub(crate) fn peer_chain(connection: &Connection) -> Result<Vec<CertificateDer<'static>>> {
    let Some(identity) = connection.read(|it| it.crypto_session().peer_identity()) else {
        return Ok(Vec::new());
    };
    Ok(*identity.downcast().ok().context("the peer's identity is not a certificate chain")?)
}

#[derive(Debug)]
struct RelayVerifier(Pin);

#[derive(Debug)]
struct ChildVerifier(Arc<Trust>);

fn refusal(error: anyhow::Error) -> Error {
    Error::General(format!("{error:#}"))
}

/// The part of both verifier traits that checks the handshake's signature.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature(
                message,
                certificate,
                signature,
                &PROVIDER.signature_verification_algorithms,
            )
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ECDSA_NISTP256_SHA256]
        }
    };
}

impl ServerCertVerifier for RelayVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let (_, trust) =
            self.0.identify(&[std::slice::from_ref(certificate), rest].concat()).map_err(refusal)?;
        trust.verify(certificate).map_err(refusal)?;
        Ok(ServerCertVerified::assertion())
    }

    verify_signatures!();
}

impl ClientCertVerifier for ChildVerifier {
    /// A node without a certificate may connect, in order to apply for one.
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer,
        cas: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let (_, trust) = identify_child(&self.0, certificate, cas).map_err(refusal)?;
        // A retired CA passes here as a revoked key does. The relay knows both best, and tells the child which.
        trust.recognise(certificate).map_err(refusal)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
