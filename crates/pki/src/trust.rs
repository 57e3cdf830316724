//! The CAs that a tree has had, and which of them still count. No I/O.
//!
//! A history only grows: by a hand-over, which the last CA and the next both sign, or by a retirement, with which
//! one CA disowns all before it. So a node that knows any part of it can check the rest, whoever brings it, and an
//! old copy that is replayed takes nothing back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use brine_proto::{Fingerprint, codec};
use bytes::Bytes;
use rcgen::{KeyPair, SigningKey};
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, TrustAnchor, UnixTime};

use crate::Identity;
use crate::identity::{parse, unix_seconds};
use crate::key::hash;

/// A history travels in the TLS handshake.
pub const MAX_HISTORY_BYTES: usize = 32 << 10;
/// Room for the largest signature, so that the last CA that fits can still retire the others.
const RETIREMENT_BYTES: usize = 1100;
const HISTORY_VERSION: u8 = 1;

/// These keep the two statements apart from each other, and from the certificates that the same keys sign.
const HAND_OVER: &[u8] = b"brine hand-over 1\0";
const RETIREMENT: &[u8] = b"brine retirement 1\0";

/// The signatures of the CA that hands over, and of the next. Without the second, anyone could pose as a forebear.
type HandOver = (Bytes, Bytes);
/// The number of the oldest CA that counts, and its signature.
type Retirement = (u32, Bytes);
/// Each CA's certificate but the newest, with its hand-over.
type History = (Vec<(Bytes, HandOver)>, Option<Retirement>);

/// The pinned CA and its successors, numbered from 0.
#[derive(Clone, Debug)]
pub struct Trust {
    /// Never empty.
    cas: Vec<Ca>,
    hand_overs: Vec<HandOver>,
    retirement: Option<Retirement>,
}

#[derive(Clone, Debug)]
pub struct Ca {
    certificate: CertificateDer<'static>,
    anchor: TrustAnchor<'static>,
    /// Of its key. This is what `master_finger` pins.
    pub fingerprint: Fingerprint,
    /// In Unix seconds.
    pub expires: u64,
}

impl Trust {
    /// A CA with no history.
    pub fn new(certificate: CertificateDer<'static>) -> Result<Self> {
        Ok(Self { cas: vec![Ca::new(certificate)?], hand_overs: Vec::new(), retirement: None })
    }

    /// Checks and reads what [`Self::chain`] gave.
    pub fn from_chain(chain: &[impl AsRef<[u8]>]) -> Result<Self> {
        let (cas, ..) = unpack(chain)?;
        let first = Self::new(cas[0].certificate.clone())?;
        Ok(first.extended(chain)?.unwrap_or(first))
    }

    /// The newest CA's certificate, and then the history if there is any.
    pub fn chain(&self) -> Vec<Bytes> {
        let copy = |ca: &Ca| Bytes::copy_from_slice(&ca.certificate);
        let history = self.has_history().then(|| {
            let earlier = self.cas.iter().map(copy).zip(self.hand_overs.iter().cloned()).collect();
            let (history, mut packed): (History, _) =
                ((earlier, self.retirement.clone()), vec![HISTORY_VERSION]);
            codec::pack_into(&mut packed, &history);
            packed.into()
        });
        std::iter::once(copy(self.last())).chain(history).collect()
    }

    /// Oldest first.
    pub fn cas(&self) -> &[Ca] {
        &self.cas
    }

    /// The newest CA's.
    pub fn certificate(&self) -> &CertificateDer<'static> {
        &self.last().certificate
    }

    /// The newest CA's.
    pub fn fingerprint(&self) -> Fingerprint {
        self.last().fingerprint
    }

    /// The newest CA's, in Unix seconds.
    pub fn expires(&self) -> u64 {
        self.last().expires
    }

    pub fn newest(&self) -> u32 {
        self.hand_overs.len() as u32
    }

    pub fn has_history(&self) -> bool {
        self.newest() > 0
    }

    pub fn number_of(&self, fingerprint: Fingerprint) -> Option<u32> {
        self.cas.iter().position(|ca| ca.fingerprint == fingerprint).map(|index| index as u32)
    }

    pub fn has_retired(&self, ca: u32) -> bool {
        self.retirement.as_ref().is_some_and(|(oldest, _)| ca < *oldest)
    }

    /// Adds what a peer's chain proves. It is the same `Arc` if that is nothing.
    pub fn follow(self: &Arc<Self>, chain: &[impl AsRef<[u8]>]) -> Result<Arc<Self>> {
        Ok(self.extended(chain)?.map_or_else(|| self.clone(), Arc::new))
    }

    /// Ours with the retirement in `other`, if that is news and one of our own CAs has signed it. It adds no CA.
    pub fn with_retirement_in(&self, other: &Self) -> Option<Self> {
        let retirement = other.retirement.clone().filter(|it| self.is_news(it))?;
        let mut trust = self.clone();
        trust.retire(retirement).ok().map(|()| trust)
    }

    /// Whether a certificate that was verified `under` another history, perhaps a longer one, counts under ours.
    pub fn honours(&self, identity: &Identity, under: &Self) -> bool {
        let mut both = self.cas.iter().zip(&under.cas).take((identity.ca as usize).saturating_add(1));
        !self.has_retired(identity.ca) && both.all(|(a, b)| a.fingerprint == b.fingerprint)
    }

    /// Checks that one of our CAs signed `certificate` itself, and is not retired.
    pub fn verify(&self, certificate: &[u8]) -> Result<Identity> {
        let identity = self.recognise(certificate)?;
        ensure!(!self.has_retired(identity.ca), "the certificate of {} is from a retired CA", identity.id);
        Ok(identity)
    }

    /// As [`Self::verify`], but a retired CA passes. The certificate is judged as of its own date of issue, so that
    /// neither expiry nor a wrong clock breaks the links of a site that cannot reach a master.
    pub fn recognise(&self, certificate: &[u8]) -> Result<Identity> {
        let identity = Identity::claimed_by(certificate)?;
        let foreign = |reason: &dyn std::fmt::Display| {
            anyhow!("the certificate of {} is not from our CA ({reason})", identity.id)
        };
        let ca = self.cas.get(identity.ca as usize).ok_or_else(|| foreign(&"it names a later one"))?;
        webpki::EndEntityCert::try_from(&CertificateDer::from(certificate))?
            .verify_for_usage(
                webpki::ALL_VERIFICATION_ALGS,
                std::slice::from_ref(&ca.anchor),
                &[],
                UnixTime::since_unix_epoch(Duration::from_secs(identity.issued)),
                webpki::KeyUsage::client_auth(),
                None,
                None,
            )
            .map_err(|error| foreign(&error))?;
        Ok(identity)
    }

    /// Checks the credentials that a `peer` shows again on a link, and gives them with the CAs behind them.
    pub fn verify_again(self: &Arc<Self>, peer: &Identity, chain: &[Bytes]) -> Result<(Identity, Arc<Self>)> {
        let (certificate, cas) = chain.split_first().context("it showed no certificate")?;
        let trust = self.follow(cas)?;
        let identity = trust.verify(certificate)?;
        ensure!(identity.is_same_node(peer), "it showed another certificate than that of {}", peer.id);
        Ok((identity, trust))
    }

    /// `keys` are those of the newest CA and of `next`.
    pub(crate) fn handed_over(&self, next: &Ca, keys: [&KeyPair; 2]) -> Result<Self> {
        let statement = hand_over(self.newest() + 1, self.last(), next);
        let mut longer = self.clone();
        longer.append(next.clone(), (keys[0].sign(&statement)?.into(), keys[1].sign(&statement)?.into()))?;
        // The newest certificate is in every handshake too.
        longer.check_size(RETIREMENT_BYTES + next.certificate.len())
    }

    /// `key` is that of the newest CA.
    pub(crate) fn with_others_retired(&self, key: &KeyPair) -> Result<Self> {
        let mut trust = self.clone();
        trust.retire((self.newest(), key.sign(&retirement(self.newest()))?.into()))?;
        trust.check_size(0)
    }

    /// `None` if the chain has no news. Only its news is verified, so a replay costs little.
    pub(crate) fn extended(&self, chain: &[impl AsRef<[u8]>]) -> Result<Option<Self>> {
        if chain.iter().map(AsRef::as_ref).eq(self.chain().iter().map(|it| &it[..])) {
            return Ok(None);
        }
        let (cas, hand_overs, retirement) = unpack(chain)?;
        if let Some((ours, theirs)) = self.cas.iter().zip(&cas).find(|(a, b)| a.fingerprint != b.fingerprint)
        {
            bail!("its CA is {}, but this node has pinned {}", theirs.fingerprint, ours.fingerprint);
        }
        let mut trust = self.clone();
        for (ca, signatures) in cas.into_iter().skip(1).zip(hand_overs).skip(self.hand_overs.len()) {
            trust.append(ca, signatures)?;
        }
        if let Some(retirement) = retirement.filter(|it| self.is_news(it)) {
            trust.retire(retirement)?;
        }
        let is_news = (trust.newest(), &trust.retirement) != (self.newest(), &self.retirement);
        is_news.then(|| trust.check_size(0)).transpose()
    }

    fn append(&mut self, next: Ca, signatures: HandOver) -> Result<()> {
        let (last, fingerprint) = (self.last(), next.fingerprint);
        ensure!(self.number_of(fingerprint).is_none(), "the tree has had the CA {fingerprint} before");
        let statement = hand_over(self.newest() + 1, last, &next);
        ensure!(
            last.has_signed(&statement, &signatures.0) && next.has_signed(&statement, &signatures.1),
            "the hand-over from the CA {} to {fingerprint} is not signed by both",
            last.fingerprint
        );
        self.cas.push(next);
        self.hand_overs.push(signatures);
        Ok(())
    }

    fn is_news(&self, (oldest, _): &Retirement) -> bool {
        *oldest > 0 && !self.has_retired(oldest - 1)
    }

    fn retire(&mut self, (oldest, signature): Retirement) -> Result<()> {
        let is_signed = |ca: &Ca| ca.has_signed(&retirement(oldest), &signature);
        ensure!(
            self.cas.get(oldest as usize).is_some_and(is_signed),
            "the retirement of the CAs before number {oldest} is not signed by that CA"
        );
        self.retirement = Some((oldest, signature));
        Ok(())
    }

    fn check_size(self, room_to_leave: usize) -> Result<Self> {
        let bytes = self.chain().get(1).map_or(0, Bytes::len) + room_to_leave;
        ensure!(bytes <= MAX_HISTORY_BYTES, "the history of CAs would be above {MAX_HISTORY_BYTES} bytes");
        Ok(self)
    }

    fn last(&self) -> &Ca {
        &self.cas[self.hand_overs.len()]
    }
}

impl Ca {
    fn new(certificate: CertificateDer<'static>) -> Result<Self> {
        let parsed = parse(&certificate)?;
        ensure!(parsed.is_ca(), "it is not a CA certificate (basicConstraints must say CA:TRUE)");
        let (fingerprint, expires) =
            (hash(parsed.public_key().raw), unix_seconds(parsed.validity().not_after));
        let anchor = webpki::anchor_from_trusted_cert(&certificate)?.to_owned();
        Ok(Self { certificate, anchor, fingerprint, expires })
    }

    pub(crate) fn certificate(&self) -> &CertificateDer<'static> {
        &self.certificate
    }

    fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let Ok(key) = Identity::public_key_in(&self.certificate).map(SubjectPublicKeyInfoDer::from) else {
            return false;
        };
        webpki::RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
            let mut algorithms = webpki::ALL_VERIFICATION_ALGS.iter();
            algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
        })
    }
}

/// It covers all of the next CA that verifying depends on, but not its dates, so that it can be renewed.
fn hand_over(number: u32, from: &Ca, to: &Ca) -> Vec<u8> {
    let TrustAnchor { subject, name_constraints, .. } = &to.anchor;
    let names = (Bytes::copy_from_slice(subject), name_constraints.as_deref().map(Bytes::copy_from_slice));
    [HAND_OVER, &codec::pack(&(number, from.fingerprint, to.fingerprint, names))].concat()
}

fn retirement(oldest: u32) -> Vec<u8> {
    [RETIREMENT, &oldest.to_be_bytes()].concat()
}

/// Verifies no signature.
fn unpack(chain: &[impl AsRef<[u8]>]) -> Result<(Vec<Ca>, Vec<HandOver>, Option<Retirement>)> {
    let (newest, (earlier, retirement)): (_, History) = match chain {
        [newest] => (newest, History::default()),
        [newest, history] => match history.as_ref() {
            long if long.len() > MAX_HISTORY_BYTES => {
                bail!("the history of CAs is above {MAX_HISTORY_BYTES} bytes")
            }
            [HISTORY_VERSION, packed @ ..] => {
                (newest, codec::unpack(packed).context("the history of CAs is damaged")?)
            }
            _ => bail!("the history of CAs is from a newer release, or damaged; upgrade Brine"),
        },
        _ => bail!("it did not present a certificate and its CA"),
    };
    let (certificates, hand_overs): (Vec<Bytes>, _) = earlier.into_iter().unzip();
    let certificates = certificates.iter().map(|it| &it[..]).chain([newest.as_ref()]);
    let cas = certificates.map(|it| Ca::new(it.to_vec().into())).collect::<Result<_>>()?;
    Ok((cas, hand_overs, retirement))
}
