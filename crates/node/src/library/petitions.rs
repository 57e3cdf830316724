//! What a minion asks on its own account: of the mine, and for jobs and runners as a peer.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Context, Error, Result, bail};
use brine_proto::files::{Answer, Query};
use brine_proto::mine::Petition;
use brine_proto::wire::Member;
use brine_proto::{Role, codec};
use brine_value::{Map, Value, map};

use super::{Library, Reader, lock};
use crate::hub::HubHandle;
use crate::peers;
use crate::socket::Services;

/// Returns that stock minions have yet to collect. The oldest make way.
const MAX_UNCOLLECTED_BYTES: usize = 64 << 20;
const MAX_UNCOLLECTED_JOBS: usize = 1024;

/// Each with the minion that asked, the job's id, and the size.
pub(super) type Uncollected = VecDeque<(Member, String, Value, usize)>;

impl Library {
    /// For a job on this host.
    pub async fn petition_as_own(self: Arc<Self>, petition: Petition) -> Result<Value> {
        let setup = self.setup();
        match petition {
            petition if setup.config.role.is_relay() => self.petition(setup.own.clone(), petition).await,
            Petition::ChangeMine(change) => self.send_to_mine(change).await.map(|()| true.into()),
            petition => self.pass_up(None, petition).await,
        }
    }

    /// At a relay, for a minion whose word this is.
    pub(super) async fn petition(&self, member: Option<Member>, petition: Petition) -> Result<Value> {
        let (member, config) =
            (member.context("this relay is not serving yet")?, self.setup().config.clone());
        // The first relay on the way that has rules decides.
        let decides = |key| config.role == Role::Master || config.master_options.get_str(key).is_some();
        match petition {
            Petition::ChangeMine(change) => self.change_mine(member, change).await.map(|()| true.into()),
            Petition::ReadMine(wanted) => {
                self.read_mine(Reader { member: Some(member), is_pillar: false }, wanted).await
            }
            Petition::Publish { target, function, arg, timeout } if decides("peer") => {
                peers::publish(self.services()?, &member.id, target, function, arg, timeout).await
            }
            Petition::Run { function, arg } if decides("peer_run") => {
                peers::run(self.services()?, &member.id, function, arg).await
            }
            petition => self.pass_up(Some(member), petition).await,
        }
    }

    /// A stock minion is told of its job only once the returns are in, and then asks for them by the job's id.
    pub(super) async fn stock_petition(&self, member: Member, petition: Petition) -> Result<Value> {
        let is_job = matches!(petition, Petition::Publish { .. });
        let answer = self.petition(Some(member.clone()), petition).await?;
        let jid_of = |returns: &Map| Some(returns.first()?.1.as_map()?.get_str("jid")?.to_string());
        let Some((returns, jid)) = answer.as_map().filter(|_| is_job).and_then(|it| Some((it, jid_of(it)?)))
        else {
            return Ok(answer);
        };
        let receipt = map! { "jid" => jid.as_str(), "minions" => returns.keys().cloned().collect::<Value>() };
        let (bytes, mut all) = (codec::pack(&answer).len(), lock(&self.uncollected));
        let mut total = bytes + all.iter().map(|(.., bytes)| bytes).sum::<usize>();
        while (total > MAX_UNCOLLECTED_BYTES || all.len() >= MAX_UNCOLLECTED_JOBS)
            && let Some((.., freed)) = all.pop_front()
        {
            total -= freed;
        }
        all.push_back((member, jid, answer, bytes));
        Ok(receipt.into())
    }

    pub(super) fn collect_returns(&self, member: &Member, jid: &str) -> Value {
        let mut all = lock(&self.uncollected);
        let position = all.iter().position(|(asker, issued, ..)| asker == member && issued == jid);
        position.and_then(|it| all.remove(it)).map_or(Map::new().into(), |(_, _, returns, _)| returns)
    }

    pub(super) fn hub(&self) -> Result<HubHandle> {
        self.services()?.serving_hub().map_err(Error::msg)
    }

    fn services(&self) -> Result<&Services> {
        self.services.get().context("this node is starting")
    }

    async fn pass_up(&self, member: Option<Member>, petition: Petition) -> Result<Value> {
        let (only_reads, query) =
            (matches!(petition, Petition::ReadMine(_)), Query::Petition { member, petition });
        let answered = match only_reads {
            true => self.uplinks.ask(&query, super::uplinks::PATIENT).await.map(|(answer, _)| answer),
            false => self.uplinks.ask_once(&query).await,
        };
        let Answer::Value(value) = answered? else { bail!("the parent answered another question") };
        Ok(value)
    }
}
