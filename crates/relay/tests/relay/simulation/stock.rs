//! Stock minions, and the listener that speaks for them. They run whatever reaches them, and keep no return.

use brine_proto::wire::{Member, Parcel, Precedent, Terms, Up, Wish};
use brine_proto::{JobId, Outcome};

use super::network::{Dialler, Link, Message};
use super::world::{Event, HEALED, World};
use super::{Flaw, SECOND};
use crate::support::result;

impl World {
    pub fn publish(&mut self, station: usize, parcel: &Parcel, terms: Terms, member: Member) {
        let (jid, now) = (parcel.jid, self.stations[station].clock.read(self.now));
        let index = self.hosts.iter().position(|host| host.member == member).expect("it is a host");
        let is_way = |it: &Link| it.dialler == Dialler::Host(index) && it.parent == station && it.is_sound();
        let (life, is_listening) = (self.hosts[index].life, self.links.iter().any(is_way));
        let is_first = terms.precedent == Precedent::None || self.flaw == Some(Flaw::PublishesAgain);
        let outcome = match () {
            () if is_first && terms.wish != Wish::Start => Outcome::Cancelled,
            () if is_first && now >= terms.deadline => Outcome::Expired,
            () if is_first && is_listening => {
                self.audit.started(self.now, jid, &member.id);
                self.hosts[index].origins.insert(jid, parcel.origin.clone());
                let end = if self.audit.is_endless(jid) { HEALED } else { self.now + self.delay(6 * SECOND) };
                self.schedule(end, Event::Finish(index, life, jid));
                Outcome::Running
            }
            () if is_listening && self.hosts[index].origins.contains_key(&jid) => {
                if terms.wish == Wish::Stop {
                    self.schedule_in(0..2 * SECOND, Event::Finish(index, life, jid));
                }
                Outcome::Running
            }
            () => Outcome::Unknown,
        };
        self.stations[station].relay.stock_reported(now, member, jid, None, outcome);
    }

    pub fn finish_on_stock(&mut self, index: usize, jid: JobId) {
        let Some(origin) = self.hosts[index].origins.remove(&jid) else { return };
        self.audit.finished(jid, &self.hosts[index].member.id, 0);
        let returned = Up::Outcome { jid, origin, outcome: Outcome::Returned(result(0)) };
        if let Some(link) = self.links.iter().rposition(|link| link.dialler == Dialler::Host(index)) {
            self.send(link, Message::Up(returned));
        }
    }

    pub fn stock_member_on(&self, link: usize) -> Option<Member> {
        let Dialler::Host(host) = self.links[link].dialler else { return None };
        Some(self.hosts[host].member.clone()).filter(Member::is_stock)
    }
}
