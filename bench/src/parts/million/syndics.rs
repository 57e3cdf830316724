//! Simulated syndics: real links to the master, with nothing behind them.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use brine_pki::{Authority, Credentials, PkiFolder, member_of};
use brine_proto::keys::KeyRecord;
use brine_proto::numbering::Announcer;
use brine_proto::wire::{Batch, Down, Member, Presence, Report, Up, Wish};
use brine_proto::{Moment, NodeId, Outcome, Return, Role, codec};
use brine_quic::{Dialer, Incoming, Limits, Pin, Sender, Timing};
use brine_topology::Config;
use brine_value::Map;
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::fleet::{Fleet, Site, master_config};
use crate::load;

/// About the 128 KiB that a real syndic puts in one message.
const MINIONS_PER_PRESENCE: usize = 32;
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

struct Syndic<'a> {
    site: Site<'a>,
    /// It stands for each minion's: a master has its own records, and reads only the dates.
    certificate: Vec<u8>,
    sender: Sender<Up>,
    started: Instant,
    absent: HashSet<NodeId>,
    numbers: Announcer,
    last_serial: u64,
}

/// A syndic's number, and what it heard or why its link ended.
type Heard = (usize, Result<Down>);

pub async fn run(Args { master, fleet }: Args) -> Result<()> {
    let config = master_config(&master)?;
    let authority = PkiFolder::new(&config.pki_dir).authority()?.context("the master has no CA")?;
    let grains = brine_modules::detect_grains(&config.id, &Map::new());
    let (inbox, mut heard) = mpsc::channel(INBOX_MESSAGES);
    let mut syndics = Vec::new();
    for index in 0..fleet.syndics.get() {
        syndics.push(Syndic::link(&config, &authority, fleet.site(&master, index)?, inbox.clone()).await?);
    }
    announce_all(&fleet, &mut syndics, &mut heard, grains).await?;
    while let Some((index, message)) = heard.recv().await {
        syndics[index].answer(message?)?;
    }
    Ok(())
}

/// All sites at once, as fast as the master takes them.
async fn announce_all(
    fleet: &Fleet,
    syndics: &mut [Syndic<'_>],
    heard: &mut mpsc::Receiver<Heard>,
    mut grains: Map,
) -> Result<()> {
    let mut unannounced: Vec<_> = syndics.iter().map(|syndic| syndic.site.minions()).collect();
    while unannounced.iter().any(|minions| minions.len() > 0) {
        for (syndic, minions) in syndics.iter_mut().zip(&mut unannounced) {
            if minions.len() > 0 && syndic.sender.queued_bytes() < MAX_QUEUED_BYTES {
                let some = minions.take(MINIONS_PER_PRESENCE);
                let known = some.map(|index| syndic.presence(index, !fleet.is_absent(index), &mut grains));
                let message = Up::Presence(known.collect::<Result<_>>()?);
                syndic.sender.send(&message);
                tokio::task::yield_now().await;
            }
        }
        while let Ok((index, message)) = heard.try_recv() {
            syndics[index].answer(message?)?;
        }
        sleep(QUEUE_POLL).await;
    }
    Ok(())
}

impl<'a> Syndic<'a> {
    async fn link(
        config: &Config,
        authority: &Authority,
        site: Site<'a>,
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
        let ((sender, pump), index) = (introduction.link.split(), site.index);
        tokio::spawn(async move {
            let ended =
                pump.run(&FROM_MASTER, &inbox, |it: Incoming<Down>| Some((index, Ok(it.message)))).await;
            let _ = inbox.send((index, Err(anyhow::anyhow!("a syndic lost its link: {ended}")))).await;
        });
        let certificate =
            certify(config, authority, &KeyRecord { role: Role::Minion, ..site.syndic.clone() })?;
        let syndic = Self {
            site,
            certificate,
            sender,
            started: Instant::now(),
            absent: HashSet::new(),
            numbers: Announcer::default(),
            last_serial: 0,
        };
        syndic.send_clock();
        Ok(syndic)
    }

    /// `grains` are this host's, and get the minion's own in place of the last one's.
    fn presence(&mut self, index: usize, connected: bool, grains: &mut Map) -> Result<Presence> {
        let member = member_of(&self.site.minion(index)?);
        self.absent.extend((!connected).then(|| member.id.clone()));
        grains.extend(load::host_grains(member.id.as_str(), index));
        let (certificate, grains) = (self.certificate.clone().into(), Some(codec::pack(grains).into()));
        Ok(Presence::Known { number: self.numbers.number(&member), member, connected, certificate, grains })
    }

    /// All that knows how jobs and reports travel.
    fn answer(&mut self, message: Down) -> Result<()> {
        match message {
            Down::Hail => self.send_clock(),
            Down::Reapply(member) => bail!("the master does not accept the key of {}", member.id),
            Down::NumberedDispatch { parcel, terms, targets } => {
                let targets = self.numbers.targets(targets)?;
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
                    self.sender.send(&self.numbers.batch(Batch {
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
