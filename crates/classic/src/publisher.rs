//! Seals, signs and sends jobs, in order: a minion drops one whose serial number is not the highest yet.

use std::sync::Arc;

use anyhow::Result;
use brine_proto::wire::SaltTarget;
use brine_proto::{JobId, NodeId, Outcome};
use brine_value::{Map, Value, map, msgpack};
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::own_jobs::OwnJob;
use crate::seal::SealKey;
use crate::server::Shared;
use crate::watches::Finding;
use crate::{Hash, KeyPair, zmtp};

/// Minions that share one copy of a job. Each copy costs a signature, and each minion reads all its ids.
const IDS_PER_COPY: usize = 128;
/// A large job is shared by more, as their ids then add little.
const JOB_BYTES_PER_ID: usize = 64;
/// The seconds that a syndic gives its own master to take a job.
const SYNDIC_TIMEOUT: u32 = 60;

pub(crate) struct Publication {
    pub fields: Map,
    pub ids: Vec<NodeId>,
    /// Without one, the target is the list of ids.
    pub target: Option<SaltTarget>,
    pub expiry: Option<(Instant, JobId)>,
}

impl Publication {
    pub fn own(job: OwnJob, ids: Vec<NodeId>, target: Option<SaltTarget>) -> Self {
        Self { fields: job.fields(), ids, target, expiry: None }
    }
}

pub(crate) async fn run(shared: Arc<Shared>, mut queue: mpsc::UnboundedReceiver<Publication>) {
    while let Some(publication) = queue.recv().await {
        let ids_per_copy = IDS_PER_COPY.max(msgpack::pack(&publication.fields).len() / JOB_BYTES_PER_ID);
        for ids in publication.ids.chunks(ids_per_copy) {
            let published = publish(&shared, &publication, ids).await;
            let _ = published.inspect_err(|error| log::error!("cannot publish a job: {error:#}"));
        }
    }
}

async fn publish(shared: &Arc<Shared>, publication: &Publication, ids: &[NodeId]) -> Result<()> {
    loop {
        let mut fields = publication.fields.clone();
        match &publication.target {
            Some(target) => aim(&mut fields, target),
            None => fields.extend(
                map! { "tgt" => Value::from_iter(ids.iter().map(NodeId::as_str)), "tgt_type" => "list" },
            ),
        }
        let (key, hash) = {
            let mut state = shared.state();
            fields.set("serial", state.secrets.next_serial());
            (state.secrets.publish_key.clone(), state.settings.publish_hash)
        };
        // Not in the queue of those who sign in, which may be long.
        let (signer, sealer) = (shared.clone(), key.clone());
        let message =
            tokio::task::spawn_blocking(move || message(fields, &sealer, &signer.key, hash)).await??;
        let mut state = shared.state();
        if let Some((_, jid)) = publication.expiry.filter(|(deadline, _)| *deadline <= Instant::now()) {
            for id in ids {
                if let Some(origin) = state.end_job(id, jid) {
                    shared.report(&state, Finding { id: id.clone(), jid, origin, outcome: Outcome::Expired });
                }
            }
            return Ok(());
        }
        if state.secrets.publish_key == key {
            let subscribers = state.audience.of(ids);
            subscribers.iter().filter_map(|it| state.outlets.get(it)).for_each(|it| it.send(message.clone()));
            return Ok(());
        }
    }
}

pub(crate) fn aim(fields: &mut Map, target: &SaltTarget) {
    fields.extend(map! { "tgt" => target.value(), "tgt_type" => target.kind.as_str() });
}

/// A job as a ZeroMQ message.
pub(crate) fn message(mut fields: Map, key: &SealKey, signer: &KeyPair, hash: Hash) -> Result<Bytes> {
    fields.entry("ret".into()).or_insert("".into());
    fields.set("to", SYNDIC_TIMEOUT);
    let sealed = key.seal(&[&msgpack::pack(&fields)]);
    let envelope = map! {
        "enc" => "aes", "sig" => Value::Bytes(signer.sign(hash, &sealed)?), "sig_algo" => hash.signature_name(),
        "load" => Value::Bytes(sealed),
    };
    Ok(zmtp::message(&[[]; 0], &msgpack::pack(&envelope)).into())
}
