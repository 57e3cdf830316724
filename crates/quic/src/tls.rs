//! TLS 1.3 under our own CA. Host names play no part: a peer is its certificate's id, role and site.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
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

/// Which CA a node will accept.
#[derive(Clone, Debug)]
pub enum Pin {
    Known(Arc<Trust>),
    /// From `master_finger` or a join token.
    Fingerprint(Fingerprint),
    FirstUse,
}

impl Pin {
    /// Reads a relay's chain, which is its certificate and then the CA's, and checks that the CA is ours.
    /// It is the handshake that checks the signature.
    pub(crate) fn identify(&self, chain: &[CertificateDer]) -> Result<(Identity, Arc<Trust>)> {
        let [certificate, ca] = chain else { anyhow::bail!("it did not present a certificate and its CA") };
        let offered = || Trust::new(ca.clone().into_owned()).map(Arc::new);
        let trust = match self {
            Self::Known(trust) if trust.certificate() == ca => trust.clone(),
            Self::Known(trust) => {
                let (ours, theirs) = (trust.fingerprint(), offered()?.fingerprint());
                ensure!(
                    ours == theirs,
                    "its CA is {theirs}, but this node has pinned {ours}. If the tree really has a new CA, \
                     remove ca.crt and node.crt from this node's pki_dir and restart it"
                );
                trust.clone()
            }
            Self::Fingerprint(expected) => {
                let trust = offered()?;
                let theirs = trust.fingerprint();
                ensure!(
                    theirs == *expected,
                    "its CA is {theirs}, but master_finger or join_token says {expected}. \
                     Compare with master.pub in `brine key -F` at the master"
                );
                trust
            }
            Self::FirstUse => offered()?,
        };
        let identity = Identity::claimed_by(certificate)?;
        ensure!(identity.role.is_relay(), "{} is a minion, and cannot act as a relay", identity.id);
        Ok((identity, trust))
    }
}

pub(crate) fn client(pin: &Pin, credentials: Option<&Credentials>) -> Result<Arc<QuicClientConfig>> {
    let builder = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(RelayVerifier(pin.clone())));
    let mut config = match credentials {
        Some(it) => builder.with_client_auth_cert(vec![it.certificate.to_vec().into()], it.key.for_tls())?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![ALPN.to_vec()];
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config.try_into()?))
}

pub(crate) fn server(credentials: &Credentials) -> Result<Arc<QuicServerConfig>> {
    let chain = vec![credentials.certificate.to_vec().into(), credentials.trust.certificate().clone()];
    let mut config = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_client_cert_verifier(Arc::new(ChildVerifier(credentials.trust.clone())))
        .with_single_cert(chain, credentials.key.for_tls())?;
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
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.0.verify(certificate).map_err(refusal)?;
        Ok(ClientCertVerified::assertion())
    }

    verify_signatures!();
}
