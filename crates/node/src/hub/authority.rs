//! A master's CA: an operator's requests to replace or retire it, and taking it up again from its files.

use anyhow::{Context, Result, bail, ensure};
use brine_pki::{Authority, Ca, is_stock_key};
use brine_proto::keys::{CaFiles, CaRequest, CaStatus, KeyRecord};
use brine_proto::local::{KeyState, Response};
use brine_proto::{NodeId, Role};
use brine_value::map;

use super::Hub;
use crate::access::audit;
use crate::clock;
use crate::socket::Client;

/// Of the nodes that stand in the way of a retirement, as many as the refusal names.
const MAX_NAMED: usize = 10;

const COPY_THE_CA: &str = "copy ca.crt and ca.key from the master that made the CA, and send SIGHUP";

impl Hub {
    pub(super) fn manage_ca(&mut self, request: CaRequest, client: Client) {
        if self.office_for(&client).is_none() {
            return;
        }
        let (decision, done) = match request {
            CaRequest::Status => return self.send_cas(client),
            CaRequest::Rotate { successor, force } => ("rotate", self.rotate_ca(successor, force)),
            CaRequest::Retire { force } => ("retire", self.retire_cas(force)),
        };
        if let Err(error) = done {
            return client.fail(format!("{error:#}"));
        }
        let fingerprint = self.credentials.trust.fingerprint().to_string();
        log::warn!("{} decided on the CA: {decision}. The newest is {fingerprint}", client.user);
        let details = map! { "decision" => decision, "fingerprint" => fingerprint };
        audit::record(self.config(), &client.user, "ca", details);
        self.send_cas(client);
    }

    /// Follows the files, which an operator or another master's news may have changed.
    pub(super) fn reload_authority(&mut self) {
        if self.office.is_some() {
            let _ = self.take_up_ca().inspect_err(|error| log::error!("{error:#}"));
        }
    }

    /// What an operator has been shown is on disk, where the disk allows.
    fn send_cas(&mut self, client: Client) {
        let response = Response::Cas(self.ca_statuses());
        self.apply_key_changes(move |_, _| client.send(response));
    }

    fn rotate_ca(&mut self, successor: Option<CaFiles>, force: bool) -> Result<()> {
        self.take_up_ca()?;
        if !force {
            self.rule_out_rival_rotation()?;
        }
        let now = clock::since_epoch().as_secs();
        let (certificate, key) = match successor {
            Some(CaFiles { certificate, key }) => (certificate, key),
            None => Authority::generate(now)?,
        };
        let successor = Authority::from_pem(&certificate, &key).context("cannot use the new CA")?;
        ensure!(successor.ca().expires > now, "the new CA's certificate has expired");
        self.enroller.folder().rotate(self.authority()?, &successor)?;
        self.take_up_ca()
    }

    /// If two masters each gave the CA a successor, the tree would split in two.
    fn rule_out_rival_rotation(&self) -> Result<()> {
        let newest = self.credentials.trust.newest();
        let is_level = |id| self.parents.values().any(|it| it.identity.id == id && it.identity.ca == newest);
        if let Some((id, _)) = self.neighbours().into_iter().find(|(id, _)| !is_level(id.clone())) {
            bail!(
                "the master {id} is out of reach, or lacks the key of the newest CA\n\
                 hint: if you are sure that it has not rotated the CA itself, add --force"
            );
        }
        let mut peers = self.children.values().filter_map(|child| child.peer.as_ref());
        if let Some(peer) = peers.find(|peer| peer.identity.ca > newest) {
            bail!(
                "{} has a certificate of a later CA than this master knows\n\
                 hint: restore the newest ca.crt and ca.key; --force leaves the nodes of that CA behind",
                peer.identity.id
            );
        }
        Ok(())
    }

    fn retire_cas(&mut self, force: bool) -> Result<()> {
        self.take_up_ca()?;
        let mut older = self.ca_statuses();
        older.pop();
        older.retain(|ca| !ca.is_retired);
        ensure!(
            !older.is_empty(),
            "no older CA is left to retire\nhint: `brine key --rotate-ca` comes first"
        );
        let holders: Vec<_> = older.iter().flat_map(|ca| &ca.holders).map(|(id, ..)| id.as_str()).collect();
        ensure!(
            force || holders.is_empty(),
            "an older CA's certificate is still held by {}{}\n\
             hint: see `brine key --ca-status`, and wait; with --force, each is shut out until it reaches a master",
            holders[..holders.len().min(MAX_NAMED)].join(", "),
            if holders.len() > MAX_NAMED {
                format!(" and {} more", holders.len() - MAX_NAMED)
            } else {
                "".into()
            }
        );
        self.enroller.folder().pin(&self.authority()?.retire_others()?)?;
        self.take_up_ca()
    }

    /// Issues from now on with the newest key in the files. That is an error if a later CA is known.
    fn take_up_ca(&mut self) -> Result<()> {
        let folder = self.enroller.folder();
        folder.pin(&self.credentials.trust)?;
        let authority = folder.authority()?;
        let authority =
            authority.with_context(|| format!("this master has no CA key in use: {COPY_THE_CA}"))?;
        let _ = folder.erase_retired_keys().inspect_err(|error| log::error!("{error:#}"));
        let (number, trust) = (authority.number(), authority.trust());
        let is_newest = number == trust.newest();
        let is_news =
            (number, trust.chain()) != (self.credentials.identity.ca, self.credentials.trust.chain());
        let Some(office) = &mut self.office else { return Ok(()) };
        office.issue_under(authority);
        if is_news {
            let credentials = office.certify_self(&self.enroller)?;
            self.adopt(credentials);
        }
        ensure!(
            is_newest,
            "this master lacks the key of the newest CA, and issues under the last: {COPY_THE_CA}"
        );
        Ok(())
    }

    fn authority(&self) -> Result<&Authority> {
        self.office.as_ref().map(|office| &office.authority).context("only a master holds the CA")
    }

    fn ca_statuses(&self) -> Vec<CaStatus> {
        let trust = &self.credentials.trust;
        let describe = |(ca, number): (&Ca, u32)| CaStatus {
            fingerprint: ca.fingerprint,
            expires_unix_seconds: ca.expires,
            is_retired: trust.has_retired(number),
            holders: Vec::new(),
        };
        let mut statuses: Vec<_> = trust.cas().iter().zip(0..).map(describe).collect();
        let (records, masters) = (self.office.iter().flat_map(|it| it.registry.records()), self.neighbours());
        let is_listed =
            |id: &NodeId| *id == self.config().id || masters.iter().any(|(master, _)| master == id);
        // A stock minion holds no certificate, and a master that has left the topology will get no other.
        let is_to_follow = |it: &&KeyRecord| {
            it.state == Some(KeyState::Accepted)
                && !is_stock_key(&it.public_key)
                && (it.role != Role::Master || is_listed(&it.name.id))
        };
        for record in records.filter(is_to_follow) {
            let holder = (record.name.id.clone(), record.role, record.site.clone());
            statuses[record.ca.min(trust.newest()) as usize].holders.push(holder);
        }
        statuses
    }
}
