//! Every metric's name and meaning, in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use brine_proto::Role;
use brine_proto::local::{KeyState, TreeSite};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::census::Census;
use super::meters::{BUCKETS, Counters, Histogram, METERS};
use super::process::Process;

pub(super) struct Scrape {
    pub census: Option<Arc<Census>>,
    pub is_healthy: bool,
    pub is_ready: bool,
}

impl Scrape {
    pub fn render(self) -> (&'static str, String) {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry).expect("a string takes all that is written to it");
        (prometheus_text::CONTENT_TYPE, text)
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Scrape").finish_non_exhaustive()
    }
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let page = &mut Page(encoder);
        page.gauges(
            "brine_build_info",
            "The release of Brine.",
            [([("version", env!("CARGO_PKG_VERSION"))], 1)],
        )?;
        page.gauge("brine_healthy", "Whether /healthz succeeds.", u32::from(self.is_healthy))?;
        page.gauge("brine_ready", "Whether /readyz succeeds.", u32::from(self.is_ready))?;
        if let Some(census) = &self.census {
            identity(page, census)?;
            links(page, census)?;
            minions(page, census)?;
            backlog(page, census)?;
        }
        meters(page)?;
        Process::measure().map_or(Ok(()), |it| process(page, &it))
    }
}

fn identity(page: &mut Page, Census { identity, ca_expires, .. }: &Census) -> fmt::Result {
    let role = identity.role.to_string();
    let labels = [("relay", identity.id.as_str()), ("role", &role), ("site", identity.site.name())];
    page.gauges("brine_relay_info", "This relay's place in the tree.", [(labels, 1)])?;
    page.gauge(
        "brine_certificate_expiry_timestamp_seconds",
        "When this relay's certificate expires.",
        identity.expires,
    )?;
    page.gauge(
        "brine_certificate_renewal_timestamp_seconds",
        "When it is due to be renewed.",
        identity.renew_at(),
    )?;
    page.gauge(
        "brine_ca_certificate_expiry_timestamp_seconds",
        "When the CA's certificate expires.",
        *ca_expires,
    )
}

fn links(page: &mut Page, Census { identity, sites, parents, .. }: &Census) -> fmt::Result {
    let is_cut_off = identity.role == Role::Syndic && parents.values().all(Option::is_none);
    page.gauge(
        "brine_cut_off",
        "Whether this is a syndic with no link to any parent.",
        u32::from(is_cut_off),
    )?;

    let relays =
        || sites.iter().flat_map(|(name, site)| site.relays.iter().map(move |relay| (name, site, relay)));
    let labelled =
        || relays().map(|(name, _, it)| ([("relay", it.id.as_str()), ("site", name.as_str())], it));
    let reachable = labelled().map(|(labels, relay)| (labels, u32::from(relay.reachable)));
    page.gauges("brine_relay_up", "Whether a relay of this site or below is within reach.", reachable)?;
    let cut = labelled().map(|(labels, relay)| (labels, seconds(relay.cut_for)));
    page.gauges("brine_relay_cut_seconds", "How long it has been out of reach.", cut)?;

    let own = parents.iter().map(|(parent, time)| (&identity.id, parent.as_str(), *time));
    let below = relays().filter(|(_, site, _)| site.path != identity.site).flat_map(|(.., relay)| {
        relay.links.iter().map(move |(parent, time)| (&relay.id, parent.as_str(), *time))
    });
    let links: BTreeMap<_, _> = own
        .chain(below)
        .map(|(child, parent, time)| ([("child", child.as_str()), ("parent", parent)], time))
        .collect();
    let up = links.iter().map(|(labels, time)| (*labels, u32::from(time.is_some())));
    page.gauges("brine_link_up", "Whether a syndic is known to be linked to a parent.", up)?;
    let times = links.iter().filter_map(|(labels, time)| Some((*labels, time.as_ref()?.as_secs_f64())));
    page.gauges("brine_link_round_trip_seconds", "The round-trip time of a link that is up.", times)
}

fn minions(page: &mut Page, Census { sites, attached_minions, keys, .. }: &Census) -> fmt::Result {
    let by_site = |count: fn(&TreeSite) -> usize| {
        sites.iter().map(move |(name, it)| ([("site", name.as_str())], count(it)))
    };
    page.gauges("brine_minions_known", "Minions of a site itself.", by_site(|it| it.minions_known))?;
    page.gauges(
        "brine_minions_connected",
        "Those of them within reach.",
        by_site(|it| it.minions_connected),
    )?;
    page.gauge("brine_minions_attached", "Minions that are linked to this relay itself.", *attached_minions)?;
    let name = |state: &KeyState| match state {
        KeyState::Accepted => "accepted",
        KeyState::Pending => "pending",
        KeyState::Rejected => "rejected",
        KeyState::Denied => "denied",
    };
    page.gauges(
        "brine_keys",
        "Keys at a master.",
        keys.iter().map(|(state, count)| ([("state", name(state))], *count)),
    )
}

fn backlog(page: &mut Page, census: &Census) -> fmt::Result {
    page.gauge("brine_jobs_open", "Jobs held here that some minion has yet to finish.", census.open_jobs)?;
    let sites = || census.sites.iter().map(|(name, site)| (("site", name.as_str()), site.waiting));
    let jobs = sites().map(|(site, waiting)| ([site], waiting.jobs));
    page.gauges("brine_jobs_waiting", "Jobs held here for minions that are out of reach.", jobs)?;
    let outcomes = sites().flat_map(|(site, it)| {
        [([site, ("outcome", "queued")], it.queued), ([site, ("outcome", "unknown")], it.unknown)]
    });
    page.gauges("brine_outcomes_waiting", "The same, counted for each job and minion.", outcomes)?;

    let (depth, age) = (census.outbox.map_or(0, |it| it.outcomes), seconds(census.outbox.map(|it| it.age)));
    page.gauge("brine_outbox_depth", "Final outcomes kept here until their jobs' origins have them.", depth)?;
    page.gauge("brine_outbox_age_seconds", "The age of the oldest report in the outbox.", age)?;
    page.gauge("brine_outbox_event_bytes", "Events that no master has yet.", census.unsettled_event_bytes)?;
    let lags = census.export_lags.iter().map(|(queue, lag)| ([("to", queue.as_str())], lag.as_secs_f64()));
    page.gauges("brine_export_lag_seconds", "How far a database or an event returner is behind.", lags)?;
    page.gauge("brine_job_cache_bytes", "The size of the job cache's records.", census.job_cache_bytes)?;
    page.gauge("brine_job_cache_limit_bytes", "The setting max_cache_bytes.", census.job_cache_limit_bytes)
}

fn meters(page: &mut Page) -> fmt::Result {
    page.counters("brine_jobs", "Jobs issued here, or refused for want of room.", "result", &METERS.jobs)?;
    page.counters("brine_job_outcomes", "Final outcomes of jobs issued here.", "outcome", &METERS.outcomes)?;
    page.histogram(
        "brine_job_latency_seconds",
        "From a job's issue here to each return.",
        &METERS.job_latency,
    )?;
    page.histogram("brine_disk_commit_seconds", "From handing over a write to its sync.", &METERS.commits)?;
    page.counters(
        "brine_file_cache_requests",
        "Files asked of this relay from below.",
        "result",
        &METERS.files,
    )?;
    page.counters("brine_pillar_requests", "Pillars compiled or fetched here.", "result", &METERS.pillars)?;
    page.counters("brine_links_lost", "Links to native nodes that have ended.", "peer", &METERS.lost_links)
}

/// By the names that every Prometheus client uses.
fn process(page: &mut Page, process: &Process) -> fmt::Result {
    let help = "Processor time, in user and system mode.";
    let mut cpu = page.0.encode_descriptor("process_cpu_seconds", help, None, MetricType::Counter)?;
    cpu.encode_counter::<NoLabelSet, _, u64>(&process.cpu_seconds, None)?;
    page.gauge("process_start_time_seconds", "When the process started.", process.start_seconds)?;
    page.gauge("process_resident_memory_bytes", "Resident memory.", process.resident_bytes)?;
    page.gauge("process_virtual_memory_bytes", "Virtual memory.", process.virtual_bytes)?;
    page.gauge("process_threads", "Threads.", process.threads)?;
    page.gauge("process_open_fds", "Open files and sockets.", process.open_files)?;
    page.gauge("process_max_fds", "The limit on open files and sockets.", process.max_open_files as f64)
}

fn seconds(time: Option<Duration>) -> f64 {
    time.unwrap_or_default().as_secs_f64()
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn gauge(&mut self, name: &str, help: &str, value: impl EncodeGaugeValue) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
    }

    fn gauges<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = ([(&'a str, &'a str); N], impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        samples
            .into_iter()
            .try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
    }

    /// The name gets `_total`.
    fn counters<const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        all: &Counters<N>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        all.read().try_for_each(|(value, count)| {
            family.encode_family(&[(label, value)])?.encode_counter::<NoLabelSet, _, u64>(&count, None)
        })
    }

    fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) -> fmt::Result {
        let (sum, counts) = histogram.read();
        let buckets: Vec<_> = BUCKETS.into_iter().zip(counts).collect();
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        family.encode_histogram::<NoLabelSet>(sum, counts.iter().sum(), &buckets, None)
    }
}
