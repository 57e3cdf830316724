//! Simulated syndics: real links to the master, with nothing behind them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use brine_pki::{Authority, Credentials, PkiFolder, member_of};
use brine_proto::keys::KeyRecord;
use brine_proto::wire::{Batch, Down, Member, Presence, Report, Up, Wish};
use brine_proto::{Moment, NodeId, Outcome, Return, Role, codec};
use brine_quic::{Dialer, Incoming, Limits, Pin, Sender, Timing};
use brine_topology::Config;
use brine_value::Map;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::LOAD_TIMEOUT;
use super::fleet::{Fleet, Site, master_config};
use crate::load;

/// About the half megabyte that a real syndic puts in one message.
const MINIONS_PER_PRESENCE: usize = 128;
const REPORTS_PER_BATCH: usize = 1024;
/// A syndic announces more only when it has less than this queued, which bounds this process and not the master.
const MAX_QUEUED_BYTES: usize = 1 << 20;
const QUEUE_POLL: Duration = Duration::from_millis(10);
const INBOX_MESSAGES: usize = 1024;
const FROM_MASTER: Limits = Limits {
    control_frame_bytes: 64 << 20,
    report_frame_bytes: 0,
    control_interval: None,
    budget: None,
    takes_reports: None,
};

#[derive(clap::Args)]
pub struct Args {
    /// The master's config folder, with the CA
    master: PathBuf,
    #[command(flatten)]
    fleet: Fleet,
}

struct Syndic {
    sender: Sender<Up>,
    started: Instant,
    absent: HashSet<NodeId>,
    last_serial: u64,
}

/// A syndic's number, and what it heard or why its link ended.
type Heard = (usize, Result<Down>);

/// Prints a line once every minion has been announced.
pub async fn run(Args { master, fleet }: Args) -> Result<()> {
    let config = master_config(&master)?;
    let authority = PkiFolder::new(&config.pki_dir).authority()?.context("the master has no CA")?;
    let (inbox, mut heard) = mpsc::channel(INBOX_MESSAGES);
    let (mut syndics, mut unannounced) = (Vec::new(), Vec::new());
    for index in 0..fleet.syndics.get() {
        let site = fleet.site(&master, index)?;
        syndics.push(Syndic::link(&config, &authority, &site, index, inbox.clone()).await?);
        // One stands for all of the site: the master reads only its dates, since it has its own records.
        let certificate =
            certify(&config, &authority, &KeyRecord { role: Role::Minion, ..site.syndic.clone() })?;
        unannounced.push((index, site.minions().peekable(), site, certificate));
    }

    let mut grains = brine_modules::detect_grains(&config.id, &Map::new());
    let announce_all = async {
        while !unannounced.is_empty() || syndics.iter().any(|it| it.sender.queued_bytes() > 0) {
            let mut is_held_up = true;
            for (index, minions, site, certificate) in &mut unannounced {
                let syndic = &mut syndics[*index];
                if syndic.sender.queued_bytes() < MAX_QUEUED_BYTES {
                    let known = minions.take(MINIONS_PER_PRESENCE).map(|index| {
                        let member = member_of(&site.minion(index)?);
                        Ok(syndic.presence(member, index, !fleet.is_absent(index), certificate, &mut grains))
                    });
                    let message = Up::Presence(known.collect::<Result<_>>()?);
                    syndic.sender.send(&message);
                    is_held_up = false;
                    tokio::task::yield_now().await;
                }
            }
            unannounced.retain_mut(|(_, minions, ..)| minions.peek().is_some());
            while let Ok((index, message)) = heard.try_recv() {
                syndics[index].answer(message?)?;
            }
            if is_held_up {
                sleep(QUEUE_POLL).await;
            }
        }
        anyhow::Ok(())
    };
    timeout(LOAD_TIMEOUT, announce_all).await.context("the master does not take the announcements")??;
    println!("announced");

    while let Some((index, message)) = heard.recv().await {
        syndics[index].answer(message?)?;
    }
    Ok(())
}

impl Syndic {
    async fn link(
        config: &Config,
        authority: &Authority,
        site: &Site<'_>,
        index: usize,
        inbox: mpsc::Sender<Heard>,
    ) -> Result<Self> {
        let trust = Arc::new(authority.trust().clone());
        let certificate = certify(config, authority, &site.syndic)?;
        let credentials = Credentials::new(site.key.clone(), certificate.into(), trust.clone())?;
        let address = config.listen.to_string().parse().map_err(anyhow::Error::msg)?;
        let timing =
            Timing { keepalive_interval: config.keepalive_interval, link_timeout: config.link_timeout };
        let introduction =
            Dialer::default().dial(&address, &Pin::Known(trust), Some(&credentials), timing).await?;
        let (sender, pump) = introduction.link.split();
        tokio::spawn(async move {
            let ended =
                pump.run(&FROM_MASTER, &inbox, |it: Incoming<Down>| Some((index, Ok(it.message)))).await;
            let _ = inbox.send((index, Err(anyhow::anyhow!("a syndic lost its link: {ended}")))).await;
        });
        let syndic = Self { sender, started: Instant::now(), absent: HashSet::new(), last_serial: 0 };
        syndic.send_clock();
        Ok(syndic)
    }

    /// `grains` are this host's, and get the minion's own in place of the last one's.
    fn presence(
        &mut self,
        member: Member,
        index: usize,
        connected: bool,
        certificate: &[u8],
        grains: &mut Map,
    ) -> Presence {
        self.absent.extend((!connected).then(|| member.id.clone()));
        grains.extend(load::host_grains(member.id.as_str(), index));
        let (certificate, grains) = (certificate.to_vec().into(), Some(codec::pack(grains).into()));
        Presence::Known { member, connected, certificate, grains }
    }

    /// All that knows how jobs and reports travel.
    fn answer(&mut self, message: Down) -> Result<()> {
        match message {
            Down::Hail => self.send_clock(),
            Down::Reapply(member) => bail!("the master does not accept the key of {}", member.id),
            Down::Dispatch { parcel, terms, targets } => {
                let work = parcel.open()?.work.to_string();
                ensure!(work == "test.ping", "simulated minions cannot run {work}");
                let returned = Outcome::Returned(Return::new(&true.into(), 0));
                let missed = match terms.wish {
                    Wish::Start if terms.may_queue => Outcome::Queued,
                    Wish::Start => Outcome::Expired,
                    Wish::Withdraw | Wish::Stop => Outcome::Cancelled,
                };
                let report = |member: &Member| {
                    let from_minion = !self.absent.contains(&member.id);
                    let outcome = if from_minion { returned.clone() } else { missed.clone() };
                    Report { jid: parcel.jid, member: member.clone(), outcome, from_minion }
                };
                for some in targets.chunks(REPORTS_PER_BATCH) {
                    self.last_serial += 1;
                    let (origin, reports) = (parcel.origin.clone(), some.iter().map(report).collect());
                    self.sender.send(&Up::Batch(Batch {
                        serial: self.last_serial,
                        origin,
                        reports,
                        only_via: None,
                    }));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn send_clock(&self) {
        self.sender.send(&Up::Clock(Moment::default() + self.started.elapsed()));
    }
}

fn certify(config: &Config, authority: &Authority, record: &KeyRecord) -> Result<Vec<u8>> {
    authority.issue(record, SystemTime::UNIX_EPOCH.elapsed()?.as_secs(), config.certificate_lifetime)
}
