//! How many minions each site has, and how many of them are connected, kept up as they come and go.

use brine_proto::wire::{Kind, Member};
use brine_proto::{NodeId, SitePath};
use foldhash::{HashMap, HashSet};

#[derive(Default)]
pub(super) struct Headcount {
    /// Known, and connected.
    sites: HashMap<SitePath, (usize, usize)>,
    connected: HashSet<NodeId>,
}

impl Headcount {
    pub fn of(&self, site: &SitePath) -> (usize, usize) {
        self.sites.get(site).copied().unwrap_or_default()
    }

    /// It starts as not connected.
    pub fn add(&mut self, member: &Member) {
        if member.kind != Kind::StockSyndic {
            self.sites.entry(member.site.clone()).or_default().0 += 1;
        }
    }

    pub fn remove(&mut self, member: &Member) {
        self.set_connected(member, false);
        if let Some((known, _)) = self.counts_with(member) {
            *known -= 1;
        }
    }

    pub fn set_connected(&mut self, member: &Member, is_connected: bool) {
        let is_news = if is_connected {
            self.connected.insert(member.id.clone())
        } else {
            self.connected.remove(&member.id)
        };
        if let Some((_, connected)) = self.counts_with(member).filter(|_| is_news) {
            *connected = if is_connected { *connected + 1 } else { *connected - 1 };
        }
    }

    fn counts_with(&mut self, member: &Member) -> Option<&mut (usize, usize)> {
        self.sites.get_mut(&member.site).filter(|_| member.kind != Kind::StockSyndic)
    }
}
