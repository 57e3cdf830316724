//! Carries deposits to every parent and sibling.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_proto::files::{Answer, Query};
use brine_proto::mine::Deposit;
use brine_proto::{NodeId, SitePath, codec};
use brine_quic::Queries;
use brine_relay::LinkId;
use tokio::time::{Instant, sleep, timeout};

use super::store::Store;
use crate::hub::HubHandle;
use crate::library::uplinks::BRIEF;
use crate::library::{Library, blocking};

const MESSAGE_BYTES: usize = 2 << 20;
/// Changes that come within it share a message.
const GATHERING: Duration = Duration::from_millis(200);
/// A deposit may arrive before the news of its minion, and is then offered again.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(300);

impl Library {
    /// Offers every deposit, and then each new one, for as long as the link lasts. A sibling gets only those of the
    /// minions that attach at the `shared` site.
    pub async fn spread_mine(self: Arc<Self>, hub: HubHandle, queries: Queries, shared: Option<SitePath>) {
        let Ok(store) = self.mine_store().await else { return };
        let (mut arrivals, mut offered) = (store.arrivals.subscribe(), 0);
        let (mut refused, mut pause, mut retry_at) = (BTreeSet::new(), FIRST_RETRY, Instant::now());
        while !queries.is_closed() {
            let latest = *arrivals.borrow_and_update();
            let mut ids =
                BTreeSet::from_iter(if latest > offered { store.ids_since(offered) } else { Vec::new() });
            offered = latest;
            if refused.is_empty() {
                (pause, retry_at) = (FIRST_RETRY, Instant::now() + FIRST_RETRY);
            } else if retry_at <= Instant::now() {
                ids.append(&mut refused);
                pause = LAST_RETRY.min(2 * pause);
                retry_at = Instant::now() + pause;
            }
            if !ids.is_empty() {
                let outcome = offer(&store, &hub, &queries, ids.clone(), shared.as_ref()).await;
                refused.extend(outcome.unwrap_or(ids));
            }
            let _ = timeout(FIRST_RETRY, arrivals.changed()).await;
            sleep(GATHERING).await;
        }
    }

    /// Gives the ids of those that it does not take.
    pub async fn take_deposits(
        &self,
        hub: &HubHandle,
        link: LinkId,
        all: Vec<Deposit>,
    ) -> Result<Vec<NodeId>> {
        let sort = move |hub: &mut crate::hub::Hub| {
            all.into_iter().partition::<Vec<_>, _>(|deposit| hub.takes_deposit(link, &deposit.member))
        };
        let ((mut taken, refused), store) = (hub.ask(sort).await?, self.mine_store().await?);
        let mut refused: Vec<_> = refused.into_iter().map(|deposit| deposit.member.id).collect();
        let merge = move || {
            taken.retain(|deposit| {
                store.merge(deposit.clone()).unwrap_or_else(|error| {
                    log::error!("the mine has no news of {}: {error:#}", deposit.member.id);
                    refused.push(deposit.member.id.clone());
                    false
                })
            });
            Ok((taken, refused))
        };
        let (news, refused) = blocking(merge).await?;
        self.hurry_up(news).await;
        Ok(refused)
    }

    /// So that whoever reads after a change sees it, unless the way up is cut.
    pub(super) async fn hurry_up(&self, deposits: Vec<Deposit>) {
        if !deposits.is_empty() {
            let _ = self.uplinks.ask(&Query::Deposits(deposits), BRIEF).await;
        }
    }
}

/// Gives the ids to offer again.
async fn offer(
    store: &Store,
    hub: &HubHandle,
    queries: &Queries,
    ids: BTreeSet<NodeId>,
    shared: Option<&SitePath>,
) -> Result<BTreeSet<NodeId>> {
    let members =
        hub.ask(|hub| ids.into_iter().map(|id| hub.member(&id).ok_or(id)).collect::<Vec<_>>()).await?;
    let (mut again, mut message, mut bytes) = (BTreeSet::new(), Vec::new(), 0);
    for member in members {
        match member {
            Ok(member) if shared.is_some_and(|site| !member.attaches_at(site)) => {}
            Ok(member) => {
                let Some(stored) = store.of(&member) else { continue };
                bytes += codec::pack(&*stored).len();
                // The topology may have moved the minion since.
                message.push(Deposit { member, ..Deposit::clone(&stored) });
            }
            Err(unknown) if store.has(&unknown) => drop(again.insert(unknown)),
            Err(_) => {}
        }
        if bytes >= MESSAGE_BYTES {
            again.extend(send(queries, std::mem::take(&mut message)).await?);
            bytes = 0;
        }
    }
    if !message.is_empty() {
        again.extend(send(queries, message).await?);
    }
    Ok(again)
}

async fn send(queries: &Queries, deposits: Vec<Deposit>) -> Result<Vec<NodeId>> {
    let mut answers = queries.ask(&Query::Deposits(deposits)).await?;
    loop {
        match answers.next().await? {
            Answer::Wait => {}
            Answer::Refused(ids) => return Ok(ids),
            _ => bail!("the deposits were not taken"),
        }
    }
}
