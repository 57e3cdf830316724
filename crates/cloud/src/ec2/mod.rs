//! The driver for AWS EC2.

mod api;
mod catalogue;
mod credentials;
mod request;
pub mod signing;
mod xml;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_value::{Map, Value, map};

use self::api::{Api, Failure, filtered};
use self::credentials::Credentials;
use self::request::{MINION_ID_TAG, Resolver};
use self::xml::{items, text};
use crate::driver::{Action, Catalogue, Driver, Filter, Instance, State};
use crate::host::Host;
use crate::settings::Settings;

const DEFAULT_START_SECONDS: u64 = 600;
const MAX_START_SECONDS: u64 = 86_400;

pub struct Ec2 {
    api: Api,
    owners: Vec<String>,
    renames_on_destroy: bool,
}

impl Ec2 {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self {
            api: Api::new(settings)?,
            owners: settings.texts("owner")?,
            renames_on_destroy: settings.flag("rename_on_destroy")? != Some(false),
        })
    }

    /// Until `is_ready`, which is asked only once the instance shows and has started.
    fn wait_for(&self, host: &Host, id: &str, is_ready: impl Fn(&Value) -> bool) -> Result<Map> {
        let (start, patience, mut polls) = (Instant::now(), patience(host)?, 0);
        loop {
            match self.instances(Filter::Id(id))?.pop() {
                Some(Instance { state: State::Gone, details, .. }) => {
                    bail!("it ended at once: {}", text(&details.into(), "stateReason.message"));
                }
                Some(it) if it.state != State::Starting && is_ready(&it.details.clone().into()) => {
                    return Ok(it.details);
                }
                _ => ensure!(start.elapsed() < patience, "it is not ready after {} s", patience.as_secs()),
            }
            polls += 1;
            api::pause(polls);
        }
    }

    fn tag(&self, id: &str, tags: &Map) -> Result<Value> {
        self.api.call_on_new("CreateTags", &map! { "ResourceId.1" => id, "Tag" => request::tag_list(tags)? })
    }
}

impl Driver for Ec2 {
    fn place(&self) -> String {
        let account = if let Credentials::Fixed(keys) = &self.api.credentials { &keys.id } else { "role" };
        format!("{} {} {account}", self.api.url, self.api.region)
    }

    fn instances(&self, filter: Filter) -> Result<Vec<Instance>> {
        // Unlike the parameter InstanceId, a filter takes an id that is not known yet.
        let parameters = match filter {
            Filter::All => filtered(&[]),
            Filter::Name(name) => filtered(&[("tag:Name", name)]),
            Filter::Id(id) => filtered(&[("instance-id", id)]),
        };
        let reservations = self.api.list("DescribeInstances", parameters, "reservationSet")?;
        Ok(reservations.iter().flat_map(|it| items(it, "instancesSet")).map(instance).collect())
    }

    fn catalogue(&self, kind: Catalogue) -> Result<Map> {
        match kind {
            Catalogue::Images => catalogue::images(&self.api, self.owners.clone()),
            Catalogue::Locations => catalogue::locations(&self.api),
            Catalogue::Sizes => catalogue::sizes(&self.api),
        }
    }

    fn check(&self, host: &Host) -> Result<()> {
        patience(host).and(request::parameters(host, Resolver(None))).map(drop)
    }

    fn prepare(&self, host: &Host) -> Result<Map> {
        let mut kwargs = map! { "Action" => "RunInstances" };
        kwargs.extend(request::parameters(host, Resolver(Some(&self.api)))?);
        Ok(map! { "kwargs" => kwargs, "location" => self.api.region.as_str() })
    }

    fn launch(&self, host: &Host, request: &Map, user_data: Option<&str>, attempt: &str) -> Result<Instance> {
        let mut parameters = Settings(request.clone()).dict("kwargs")?;
        parameters.remove_str("Action");
        parameters.set("ClientToken", attempt);
        parameters.set("UserData", user_data.map(|data| BASE64_STANDARD.encode(data)));
        let launched = self.api.retry(|is_repeat| {
            // Not every service that speaks EC2's protocol honours ClientToken.
            let named = if is_repeat { self.instances(Filter::Name(&host.name))? } else { Vec::new() };
            if let Some(instance) = named.into_iter().find(|it| it.attempt == attempt) {
                return Ok(instance);
            }
            let answer = self.api.call_once("RunInstances", &parameters)?;
            items(&answer, "instancesSet").first().map(instance).context("RunInstances named no instance")
        });
        launched.map_err(|error| match Failure::code_of(&error) {
            "IdempotentParameterMismatch" => {
                anyhow!("{error}\nhint: an earlier command launched it with other settings; it will show in -Q soon")
            }
            _ => error,
        })
    }

    fn complete(&self, host: &Host, id: &str) -> Result<Map> {
        let (volumes, tags) = (host.settings.dicts("volumes")?, request::volume_tags(host)?);
        let mut details = Value::from(self.wait_for(host, id, |_| true)?);
        let mut devices: Vec<_> = tags.iter().map(|(device, _)| device.clone()).collect();
        for volume in &volumes {
            let device = volume.required("device")?;
            if let Some(existing) = volume.text("volume_id")?.filter(|it| it != volume_at(&details, &device))
            {
                let parameters =
                    map! { "InstanceId" => id, "VolumeId" => existing, "Device" => device.as_str() };
                self.api.call_on_new("AttachVolume", &parameters)?;
            }
            devices.push(device);
        }
        let has_all = |details: &Value| devices.iter().all(|device| !volume_at(details, device).is_empty());
        if !has_all(&details) {
            details = self.wait_for(host, id, has_all)?.into();
        }
        for (device, tags) in &tags {
            self.tag(volume_at(&details, device), tags)?;
        }
        let describe = |device: &String| {
            format!("{} attached to {id} (aka {}) as device {device}", volume_at(&details, device), host.name)
        };
        let mut report = details.as_map().cloned().unwrap_or_default();
        if !volumes.is_empty() {
            report.set("Attached Volumes", devices[tags.len()..].iter().map(describe).collect::<Value>());
        }
        Ok(report)
    }

    fn act(&self, instance: &Instance, action: Action) -> Result<Value> {
        let call = |action| self.api.call(action, &map! { "InstanceId.1" => instance.id.as_str() });
        let change = |action| Ok(items(&call(action)?, "instancesSet").to_vec().into());
        match action {
            Action::Start => change("StartInstances"),
            Action::Stop => change("StopInstances"),
            Action::Reboot => call("RebootInstances").map(|_| map! { "Reboot" => "Complete" }.into()),
            Action::Show => Ok(instance.details.clone().into()),
            Action::Protect(is_on) => {
                let parameters =
                    map! { "InstanceId" => instance.id.as_str(), "DisableApiTermination.Value" => is_on };
                self.api.call("ModifyInstanceAttribute", &parameters).map(|_| is_on.to_string().into())
            }
            Action::Destroy => {
                let answer = call("TerminateInstances").map_err(|error| match Failure::code_of(&error) {
                    "OperationNotPermitted" => {
                        anyhow!("{error}\nhint: `-a disable_term_protect` lifts the protection")
                    }
                    _ => error,
                })?;
                let changed = items(&answer, "instancesSet").first().and_then(Value::as_map);
                let mut report = changed.context("TerminateInstances named no instance")?.clone();
                let name = format!("{}-DEL{:032x}", instance.name, fastrand::u128(..));
                // The name is free for us either way, so a refusal must not keep the key from being deleted.
                if self.renames_on_destroy
                    && self.tag(&instance.id, &map! { "Name" => name.as_str() }).is_ok()
                {
                    report.set("newname", name);
                }
                Ok(report.into())
            }
        }
    }
}

fn patience(host: &Host) -> Result<Duration> {
    let seconds = host.settings.count("wait_for_ip_timeout", MAX_START_SECONDS)?;
    Ok(Duration::from_secs(seconds.unwrap_or(DEFAULT_START_SECONDS)))
}

/// Empty if there is none.
fn volume_at<'a>(details: &'a Value, device: &str) -> &'a str {
    let mapping = items(details, "blockDeviceMapping").iter().find(|it| text(it, "deviceName") == device);
    mapping.map_or("", |mapping| text(mapping, "ebs.volumeId"))
}

fn instance(item: &Value) -> Instance {
    let tag = |key| {
        let tag = items(item, "tagSet").iter().find(|tag| text(tag, "key") == key);
        tag.map(|tag| text(tag, "value").to_owned()).filter(|value| !value.is_empty())
    };
    let address = |key| xml::at(item, key).cloned().unwrap_or(Value::List(Vec::new()));
    let (id, state) = (text(item, "instanceId").to_owned(), text(item, "instanceState.name"));
    let name = tag("Name").unwrap_or_else(|| id.clone());
    let mut details = item.as_map().cloned().unwrap_or_default();
    details.extend(map! {
        "name" => name.as_str(),
        "id" => id.as_str(),
        "image" => text(item, "imageId"),
        "size" => text(item, "instanceType"),
        "state" => state,
        "private_ips" => address("privateIpAddress"),
        "public_ips" => address("ipAddress"),
    });
    let state = match state {
        "running" => State::Running,
        "stopping" => State::Stopping,
        "stopped" => State::Stopped,
        "shutting-down" | "terminated" => State::Gone,
        _ => State::Starting,
    };
    Instance {
        id,
        name,
        state,
        attempt: text(item, "clientToken").into(),
        minion_id: tag(MINION_ID_TAG),
        details,
    }
}
