//! A master's judgement of applications: where the node belongs, and whether it gets in without an operator.

use anyhow::Result;
use brine_classic::PublicKey;
use brine_pki::{
    Admission, Applicant, Authority, Credentials, JoinToken, Registry, Standing, is_stock_key, member_of,
};
use brine_proto::keys::{Application, KeyName, KeyRecord, TokenProof, Verdict};
use brine_proto::local::{KeyDecision, KeyState};
use brine_proto::wire::Member;
use brine_proto::{NodeId, Role, SitePath};
use brine_target::Glob;
use brine_topology::{Config, Topology};

use super::autosign::IdList;
use crate::enrolment::{Enroller, key_argument};
use crate::{clock, succession};

/// The master's site where there is no `topology.yaml`.
const IMPLIED_ROOT: &str = "global";
/// Where an accepted minion stands while the topology admits it nowhere. Its key survives a mistaken edit.
const NOWHERE: &str = "(no site)";
const MASTERS_DO_NOT_APPLY: &str = "a master does not apply; it needs a copy of the CA";

pub(super) struct KeyOffice {
    pub authority: Authority,
    pub registry: Registry,
    autosign: IdList,
    autoreject: IdList,
}

impl KeyOffice {
    pub fn new(authority: Authority, records: Vec<KeyRecord>) -> Self {
        let mut registry = Registry::new(records);
        registry.issuing_ca = authority.number();
        Self { authority, registry, autosign: IdList::default(), autoreject: IdList::default() }
    }

    pub fn issue_under(&mut self, authority: Authority) {
        self.registry.issuing_ca = authority.number();
        self.authority = authority;
    }

    /// Notes which CA's certificate a member holds. A wrong claim costs only the member, so it is not verified.
    pub fn note_holder(&mut self, member: &Member, ca: impl FnOnce() -> Option<u32>) {
        let newest = self.authority.trust().newest();
        let is_behind = |record: &KeyRecord| record.ca < newest && member_of(record) == *member;
        if newest > 0
            && self.registry.accepted(&member.id).is_some_and(is_behind)
            && let Some(ca) = ca().filter(|ca| *ca <= newest)
        {
            self.registry.note_ca(&member.key_name(), ca);
        }
    }

    /// A master holds the CA, so it needs nobody's acceptance.
    pub fn certify_self(&mut self, Enroller { config, key, .. }: &Enroller) -> Result<Credentials> {
        let site = root_site(config)?;
        let application = Application {
            id: config.id.clone(),
            role: Role::Master,
            public_key: key.public_key().into(),
            asked_at: site.clone(),
            move_from: None,
            token: None,
            predecessor: None,
            adoption: None,
        };
        let applicant = Applicant::verify(&Applicant::sign(&application, key)?)?;
        let name = applicant.name();
        let rivals = self.registry.records().filter(|it| it.name.id == name.id && it.name != *name);
        for rival in rivals.map(|it| it.name.clone()).collect::<Vec<_>>() {
            self.registry.decide(&rival, KeyDecision::Delete);
        }
        self.registry.apply(&applicant, Role::Master, site.clone(), Admission::Manual);
        self.registry.decide(name, KeyDecision::Accept);
        self.registry.relocate(name, Role::Master, site);
        self.registry.note_ca(name, self.authority.number());
        let record =
            self.registry.accepted(&config.id).ok_or_else(|| anyhow::anyhow!("too many keys are pending"))?;
        let certificate =
            self.authority.issue(record, clock::since_epoch().as_secs(), config.certificate_lifetime)?;
        Credentials::new(key.clone(), certificate.into(), self.authority.trust().clone().into())
    }

    /// Lists the applicant, or moves it. `Err` is the verdict if it cannot be listed; `Ok`, a note for it.
    pub fn consider(&mut self, config: &Config, applicant: &Applicant) -> Result<String, Verdict> {
        let (name, application) = (applicant.name(), applicant.application());
        if let Some(record) = self.registry.accepted(&name.id).filter(|record| record.name == *name) {
            if application.move_from == Some(record.generation)
                && let Ok((role, site)) = place(config, applicant)
                && role == record.role
            {
                self.registry.relocate(name, role, site);
            }
            application
                .adoption
                .iter()
                .filter(|keys| !keys.is_empty())
                .for_each(|keys| self.adopt_from_syndic(config, name, keys));
            return Ok(String::new());
        }
        let (role, site) = place(config, applicant).map_err(Verdict::Refused)?;
        if applicant.is_stock() {
            let is_canonical = PublicKey::from_der(&application.public_key)
                .is_ok_and(|it| *it.der() == application.public_key);
            is_canonical.then_some(()).ok_or_else(|| Verdict::Barred("the key cannot be used".into()))?;
        }
        let (mut admission, note) = self.admission(config, applicant);
        if admission != Admission::Reject && self.retire_predecessor(applicant, role) {
            admission = Admission::Inherited;
        }
        match self.registry.apply(applicant, role, site, admission) {
            Standing::Listed(_) => Ok(note),
            Standing::Overflow => Err(Verdict::Refused("the master has too many unaccepted keys".into())),
        }
    }

    /// What the records say to `name` now. A certificate is made anew each time.
    pub fn verdict(&self, config: &Config, name: &KeyName, note: String) -> Verdict {
        let id = &name.id;
        let refusal = match self.registry.get(name).and_then(|record| Some((record, record.state?))) {
            Some((_, KeyState::Pending)) => return Verdict::Pending(note),
            // Or else a former master could outlast the CA whose key it has.
            Some((KeyRecord { role: Role::Master, .. }, KeyState::Accepted)) => MASTERS_DO_NOT_APPLY.into(),
            Some((record, KeyState::Accepted)) if record.site.name() == NOWHERE => no_site(id),
            Some((record, KeyState::Accepted)) => {
                let site = config.topology.as_ref().and_then(|topology| topology.site(&record.site));
                let relays = site.map(|site| site.relays.clone()).unwrap_or_default();
                match self.authority.issue(
                    record,
                    clock::since_epoch().as_secs(),
                    config.certificate_lifetime,
                ) {
                    Ok(certificate) => return Verdict::Granted { certificate: certificate.into(), relays },
                    Err(error) => format!("the master cannot make a certificate: {error:#}"),
                }
            }
            Some((_, KeyState::Rejected)) => {
                return Verdict::Barred(format!(
                    "this key is rejected; `brine key -a {} --include-rejected` at the master accepts it",
                    key_argument(id)
                ));
            }
            Some((_, KeyState::Denied)) => {
                return Verdict::Barred(format!(
                    "this key is denied, since another holds the id {id}; if this host was rebuilt, \
                     run `brine key -d {}` at the master",
                    key_argument(id)
                ));
            }
            None => "this key was deleted".into(),
        };
        Verdict::Refused(refusal)
    }

    /// Makes every key's role and site agree with the topology.
    pub fn place_all(&mut self, config: &Config) -> Result<()> {
        let nowhere = root_site(config)?.child(NOWHERE)?;
        let listed =
            self.registry.records().filter(|record| record.state.is_some() && record.role != Role::Master);
        let placed = listed.filter_map(|record| {
            let (id, is_stock) = (&record.name.id, is_stock_key(&record.public_key));
            let attached_at = record.site.parent().filter(|_| is_stock && record.role == Role::Syndic);
            let attached_at = attached_at.as_ref().unwrap_or(&record.site);
            let (role, site) = match &config.topology {
                _ if is_stock && is_listed_syndic(config, id) => {
                    (Role::Syndic, attached_at.child(id.as_str()).ok()?)
                }
                Some(topology) => place_in(topology, id, &renamed(topology, &record.site))
                    .unwrap_or((Role::Minion, nowhere.clone())),
                None if is_stock => (Role::Minion, attached_at.clone()),
                None => return None,
            };
            ((role, &site) != (record.role, &record.site))
                .then(|| (record.name.clone(), record.role, role, site))
        });
        for (name, old_role, role, site) in placed.collect::<Vec<_>>() {
            log::info!("the config makes {} a {role} of site {site}", name.id);
            if role.is_relay() && role != old_role {
                // It may have got in by `auto_accept`, so it must apply again, for an operator to see.
                self.registry.decide(&name, KeyDecision::Delete);
            } else {
                self.registry.relocate(&name, role, site);
            }
        }
        Ok(())
    }

    /// Deletes the stock key that the applicant has proved to hold. Returns whether it was accepted in that role.
    fn retire_predecessor(&mut self, applicant: &Applicant, role: Role) -> bool {
        let old =
            succession::proven_predecessor(applicant).and_then(|name| self.registry.get(&name).cloned());
        let Some(old) = old.filter(|it| matches!(it.state, Some(KeyState::Accepted | KeyState::Pending)))
        else {
            return false;
        };
        log::info!("a native node has taken the place of the stock {} {}", old.role, old.name.id);
        self.registry.decide(&old.name, KeyDecision::Delete);
        old.state == Some(KeyState::Accepted) && (old.role == role || role == Role::Minion)
    }

    fn admission(&mut self, config: &Config, applicant: &Applicant) -> (Admission, String) {
        let (name, mut note) = (applicant.name(), String::new());
        match self.autoreject.lists(config.autoreject_file.as_deref(), &name.id) {
            Ok(false) => {}
            Ok(true) => return (Admission::Reject, note),
            Err(error) => {
                log::error!("accepting no key automatically: {error:#}");
                return (Admission::Manual, note);
            }
        }
        if let Some(proof) = &applicant.application().token {
            match self.check_token(proof, name) {
                Ok(()) => return (Admission::Token(proof.terms.serial), note),
                Err(error) => note = format!("It was not admitted at once, since {error}."),
            }
        }
        let mut is_listed = || {
            let listed = self.autosign.lists(config.autosign_file.as_deref(), &name.id);
            listed.inspect_err(|error| log::error!("ignoring autosign_file: {error:#}")).unwrap_or(false)
        };
        (if config.auto_accept || is_listed() { Admission::Automatic } else { Admission::Manual }, note)
    }

    fn check_token(&self, proof: &TokenProof, name: &KeyName) -> Result<()> {
        JoinToken::check(&self.authority, proof, name, clock::since_epoch().as_secs())?;
        let terms = &proof.terms;
        let is_used_up = terms.uses.is_some_and(|uses| self.registry.token_uses(terms.serial) >= uses);
        anyhow::ensure!(!is_used_up, "the join token is used up");
        let is_for_id = terms.ids.as_deref().is_none_or(|ids| Glob::new(ids).matches(name.id.as_str()));
        anyhow::ensure!(is_for_id, "the join token is for other ids");
        Ok(())
    }
}

pub(super) fn root_site(config: &Config) -> Result<SitePath> {
    let site = config.topology.as_ref().and_then(|topology| topology.site_of_relay(&config.id));
    Ok(site.map_or_else(|| SitePath::root(IMPLIED_ROOT), |site| Ok(site.path.clone()))?)
}

/// The role and site for an application, or why it can have none.
pub(super) fn place(config: &Config, applicant: &Applicant) -> Result<(Role, SitePath), String> {
    let Application { id, role, asked_at, .. } = applicant.application();
    let below =
        || asked_at.child(id.as_str()).map(|site| (Role::Syndic, site)).map_err(|error| error.to_string());
    let placed = match (&config.topology, role) {
        _ if applicant.is_stock() && is_listed_syndic(config, id) => below()?,
        (_, Role::Master) => return Err(MASTERS_DO_NOT_APPLY.into()),
        (None, Role::Minion) => (Role::Minion, asked_at.clone()),
        (None, Role::Syndic) => below()?,
        (Some(topology), _) => place_in(topology, id, asked_at).ok_or_else(|| no_site(id))?,
    };
    match (placed.0, role) {
        (Role::Master, _) => Err(format!("{id} is the id of a master")),
        (Role::Minion, Role::Syndic) => {
            Err(format!("the master's topology.yaml does not list {id} as a relay"))
        }
        _ => Ok(placed),
    }
}

/// Whether it is `stock_syndics` that makes the id a syndic, with a site of its own name.
fn is_listed_syndic(config: &Config, id: &NodeId) -> bool {
    config.stock.syndics.contains_key(id)
        && config.topology.as_ref().is_none_or(|it| it.site_of_relay(id).is_none())
}

fn place_in(topology: &Topology, id: &NodeId, asked_at: &SitePath) -> Option<(Role, SitePath)> {
    match topology.site_of_relay(id) {
        Some(site) if site.path.parent().is_none() => Some((Role::Master, site.path.clone())),
        Some(site) => Some((Role::Syndic, site.path.clone())),
        None => topology.place_minion(id, asked_at).map(|site| (Role::Minion, site.path.clone())),
    }
}

/// A site's path in this topology, if it has a new parent, or was implied and named after its syndic.
fn renamed(topology: &Topology, site: &SitePath) -> SitePath {
    let by_name = topology.sites().iter().find(|it| it.path.name() == site.name());
    let by_relay = || topology.site_of_relay(&site.name().parse().ok()?);
    by_name.or_else(by_relay).map_or(site, |site| &site.path).clone()
}

fn no_site(id: &NodeId) -> String {
    format!("no site in the master's topology.yaml admits {id}; add it to a site's `minions`")
}
