//! Who gets which entries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use brine_proto::files::{Answer, Query};
use brine_proto::local::Request;
use brine_proto::mine::{Deposit, Entry, Petition, Wanted};
use brine_proto::wire::Member;
use brine_proto::{Role, TargetKind, TargetSpec, codec};
use brine_target::{Glob, Inventory, Nodegroups, Target};
use brine_value::{Map, Value};
use tokio::time::Instant;

use crate::hub::HubHandle;
use crate::library::uplinks::{BRIEF, OutOfReach, PATIENT};
use crate::library::{Library, blocking};
use crate::socket::Client;

const MAX_ANSWER_BYTES: usize = 256 << 20;
/// Minions' targets share the pillar that was compiled within this time.
const PILLAR_LIFETIME: Duration = Duration::from_secs(30);

pub struct Reader {
    /// `None`: the relay itself, which gets what is open to all.
    pub member: Option<Member>,
    /// It cannot wait for pillars, as it is one of them.
    pub is_pillar: bool,
}

/// Some minions, to try `allow_tgt` on.
pub(super) struct Readers {
    inventory: Inventory,
    nodegroups: Nodegroups,
    verdicts: HashMap<(&'static str, String), bool>,
}

impl Readers {
    pub async fn new(hub: &HubHandle, members: Vec<Member>, options: &Map) -> Result<Self> {
        let describe = move |hub: &mut crate::hub::Hub| {
            let mut inventory = Inventory::default();
            for Member { id, site, .. } in members {
                inventory.insert(id.clone(), site);
                inventory.set_grains(&id, hub.grains_of(&id));
            }
            inventory
        };
        Ok(Self {
            inventory: hub.ask(describe).await?,
            nodegroups: nodegroups(options)?,
            verdicts: HashMap::new(),
        })
    }

    /// Whether any of them may. A target that cannot be decided admits nobody.
    pub fn may_read(&mut self, entry: &Entry) -> bool {
        let Some(spec) = &entry.readers else { return true };
        *self.verdicts.entry((spec.kind.as_str(), spec.expression.clone())).or_insert_with(|| {
            let target = Target::parse(spec, &self.nodegroups).ok().filter(|it| !it.uses_pillar());
            target.is_some_and(|target| self.inventory.select(&target).is_ok_and(|ids| !ids.is_empty()))
        })
    }
}

pub(super) fn nodegroups(options: &Map) -> Result<Nodegroups> {
    Ok(Nodegroups::from_value(options.get_str("nodegroups").unwrap_or(&Value::Null))?)
}

impl Library {
    pub async fn read_mine(&self, reader: Reader, wanted: Wanted) -> Result<Value> {
        wanted.check().map_err(Error::msg)?;
        let (setup, hub) = (self.setup(), self.hub()?);
        if setup.config.role == Role::Master {
            let members = self.resolve_for_minion(&wanted.target, reader.is_pillar).await?;
            let store = self.mine_store().await?;
            let deposits = members.iter().filter_map(|member| store.of(member)).collect();
            return pick(&hub, reader.member, wanted, deposits, &setup.config.master_options).await;
        }
        // The parent takes a question only from a member.
        let wanted = Wanted { only_open: wanted.only_open || reader.member.is_none(), ..wanted };
        let member = reader.member.or(setup.own.clone());
        let query = Query::Petition { member: member.clone(), petition: Petition::ReadMine(wanted.clone()) };
        match self.uplinks.ask(&query, if self.kept_mirror().exists() { BRIEF } else { PATIENT }).await {
            Ok((Answer::Value(found), _)) => {
                self.refresh_small_mirror().await;
                Ok(found)
            }
            Ok(_) => bail!("the parent answered another question"),
            Err(error) if error.is::<OutOfReach>() => {
                let mirror = self.mirror().await.ok_or_else(|| self.uncached(error, "the mine"))?;
                let target = Arc::new(Target::parse(&wanted.target, &nodegroups(&mirror.options)?)?);
                ensure!(!target.uses_pillar(), "the way to the master is cut, and only it can match pillar");
                let (mut deposits, store) = (mirror.matching(&target)?, self.mine_store().await?);
                let members = hub.ask(move |hub| hub.members_matching(&target)).await??;
                deposits.extend(members.iter().filter_map(|member| store.of(member)));
                deposits.sort_by(|one, other| one.member.id.cmp(&other.member.id));
                pick(&hub, member, wanted, deposits, &mirror.options).await
            }
            Err(error) => Err(error),
        }
    }

    /// A minion may match pillar only exactly, or it could guess others' secrets letter by letter.
    pub async fn resolve_for_minion(&self, spec: &TargetSpec, is_pillar: bool) -> Result<Vec<Member>> {
        let (target, hub) = (Target::parse(spec, &self.setup().config.nodegroups)?, self.hub()?);
        if target.uses_pillar() {
            ensure!(!is_pillar, "a pillar cannot depend on a target that matches pillar");
            ensure!(is_exact(spec), "a minion's target can match pillar only exactly");
            let since = Instant::now().checked_sub(PILLAR_LIFETIME).unwrap_or_else(Instant::now);
            self.mine.pillars.share((), since, |_| compile_pillars(&hub)).await?;
        }
        Ok(hub.ask(move |hub| hub.members_matching(&target)).await??)
    }
}

async fn compile_pillars(hub: &HubHandle) -> Result<()> {
    let (client, mut responses) = Client::new(String::new());
    let (request, asker) = (Request::Preview(TargetSpec::new(TargetKind::Pillar, "any:any")), client.clone());
    hub.tell(move |hub| hub.answer(request, asker));
    // The reason would quote another minion's pillar.
    crate::lowstate::next(&mut responses, &client)
        .await
        .ok()
        .context("some minion's pillar fails to render")?;
    Ok(())
}

fn is_exact(spec: &TargetSpec) -> bool {
    let is_plain = |word: &str| match word.trim_start_matches('(').split_once('@') {
        Some((engine, _)) if engine.starts_with('J') => false,
        Some((engine, pattern)) if engine.starts_with('I') => Glob::is_literal(pattern),
        _ => true,
    };
    match spec.kind {
        TargetKind::Pillar => Glob::is_literal(&spec.expression),
        TargetKind::Compound => spec.expression.split_whitespace().all(is_plain),
        kind => kind == TargetKind::Nodegroup,
    }
}

async fn pick(
    hub: &HubHandle,
    reader: Option<Member>,
    mut wanted: Wanted,
    deposits: Vec<Arc<Deposit>>,
    options: &Map,
) -> Result<Value> {
    if let Some((rules, reader)) = options.get_str("mine_get").zip(reader.as_ref()) {
        let own =
            rules.as_map().into_iter().flatten().filter(|(ids, _)| pattern_matches(ids, reader.id.as_str()));
        let patterns: Vec<_> = own.filter_map(|(_, patterns)| patterns.as_list()).flatten().collect();
        wanted.names.retain(|name| patterns.iter().any(|pattern| pattern_matches(pattern, name)));
    }
    let mut readers =
        Readers::new(hub, Vec::from_iter(reader.filter(|_| !wanted.only_open)), options).await?;
    blocking(move || {
        let (mut found, mut bytes) = (Vec::new(), 0);
        for (deposit, name) in deposits.iter().flat_map(|it| wanted.names.iter().map(move |name| (it, name)))
        {
            let Some(entry) = deposit.entries.get(name).filter(|entry| readers.may_read(entry)) else {
                continue;
            };
            bytes += entry.data.len();
            ensure!(
                bytes <= MAX_ANSWER_BYTES,
                "the answer is above {MAX_ANSWER_BYTES} bytes; narrow the target"
            );
            found.push((name.clone(), deposit.member.id.clone(), codec::unpack(&entry.data)?));
        }
        Ok(wanted.arrange(found.into_iter()).into())
    })
    .await
}

/// As Python's `re.match`. A pattern that is empty or broken matches nothing.
pub fn pattern_matches(pattern: &Value, text: &str) -> bool {
    let pattern = pattern.as_str().filter(|it| !it.is_empty());
    let regex = pattern.and_then(|pattern| fancy_regex::Regex::new(pattern).ok());
    regex.is_some_and(|regex| regex.find(text).is_ok_and(|found| found.is_some_and(|it| it.start() == 0)))
}
