//! From a host's settings to the parameters of `RunInstances`.
//!
//! All that can be is asked for in that one call, so that a failure leaves no interface or volume behind.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use brine_value::{Map, Value, map};

use super::api::{Api, filtered, flatten};
use super::xml::{at, items, text};
use crate::host::Host;
use crate::settings::Settings;

/// Names the key of a host, whatever its name and the files say by the time it is destroyed.
pub const MINION_ID_TAG: &str = "brine:minion-id";

const LACKING: &[(&str, &str)] = &[
    ("spot_config", "remove it, for an on-demand instance"),
    ("ssm_document", "associate the document by a tag"),
];
const AFTERWARDS: &str = "make the interface beforehand, and give its NetworkInterfaceId";
const LACKING_IN_INTERFACE: &[(&str, &str)] = &[
    ("Name", AFTERWARDS),
    ("allocate_new_eip", AFTERWARDS),
    ("allocate_new_eips", AFTERWARDS),
    ("associate_eip", AFTERWARDS),
];
const INTERFACE_KEYS: [&str; 4] =
    ["Description", "PrivateIpAddress", "PrivateIpAddresses", "SecondaryPrivateIpAddressCount"];

/// Turns names into ids. Without an API it asks nothing, which serves to check the settings.
#[derive(Clone, Copy)]
pub struct Resolver<'a>(pub Option<&'a Api>);

pub fn parameters(host: &Host, resolver: Resolver) -> Result<Map> {
    let settings = &host.settings;
    settings.refuse(LACKING)?;
    for key in ["min_instance", "max_instance"] {
        settings.count(key, 1).context("a name stands for one instance")?;
    }
    let image = resolver.image(settings.required("image")?, settings.texts("owner")?)?;
    let subnet = resolver.subnet(settings.text("subnetid")?, settings.text("subnetname")?)?;
    let role = settings.text("iam_profile")?;
    let role_key = if role.as_ref().is_some_and(|role| role.starts_with("arn:")) { "Arn" } else { "Name" };
    let mut groups = settings.texts("securitygroupid")?;
    groups.extend(resolver.groups(settings.texts("securitygroupname")?, subnet.as_deref())?);
    let interfaces = settings.dicts("network_interfaces")?;
    let interfaces: Result<Vec<_>> = interfaces.iter().map(|it| interface(it, resolver)).collect();
    let mut tags = settings.dict("tag")?;
    tags.set("Name", host.name.as_str());
    if host.joins()? || host.minion_id()? != host.name {
        tags.set(MINION_ID_TAG, host.minion_id()?);
    }
    let nested = map! {
        "MinCount" => 1,
        "MaxCount" => 1,
        "ImageId" => image.as_str(),
        "InstanceType" => settings.required("size")?,
        "KeyName" => settings.text("keyname")?,
        "SecurityGroup" => settings.texts("securitygroup")?,
        "SecurityGroupId" => groups,
        "SubnetId" => subnet,
        "IamInstanceProfile" => map! { role_key => role },
        "Placement.AvailabilityZone" => settings.text("availability_zone")?,
        "Placement.GroupName" => settings.text("placementgroup")?,
        "Placement.Tenancy" => settings.text("tenancy")?,
        "EbsOptimized" => settings.flag("ebs_optimized")?,
        "DisableApiTermination" => settings.flag("termination_protection")?,
        "NetworkInterface" => interfaces.context("`network_interfaces`")?,
        "BlockDeviceMapping" => devices(settings, &image, resolver)?,
        "TagSpecification.1" => map! { "ResourceType" => "instance", "Tag" => tag_list(&tags)? },
    };
    volume_tags(host)?.iter().try_for_each(|(_, tags)| tag_list(tags).map(drop))?;
    Ok(flat(nested))
}

pub fn tag_list(tags: &Map) -> Result<Value> {
    let tag = |(key, value): (&Value, &Value)| {
        ensure!(value.as_str().is_some(), "the tag {key} must be text\nhint: put its value in quotes");
        Ok(map! { "Key" => key.to_string(), "Value" => value.clone() })
    };
    tags.iter().map(tag).collect()
}

/// Each device whose volume is to be tagged.
pub fn volume_tags(host: &Host) -> Result<Vec<(String, Map)>> {
    let mut all = Vec::new();
    for mapping in host.settings.dicts("block_device_mappings")?.iter().filter(|it| it.get("tag").is_some()) {
        let mut tags = map! { "Name" => host.name.as_str() };
        tags.extend(mapping.dict("tag")?);
        all.push((mapping.required("DeviceName")?, tags));
    }
    for volume in host.settings.dicts("volumes")?.iter().filter(|it| it.get("volume_id").is_none()) {
        all.push((volume.required("device")?, volume.dict("tags")?));
    }
    all.retain(|(_, tags)| !tags.is_empty());
    Ok(all)
}

fn flat(nested: Map) -> Map {
    let mut form = Map::new();
    flatten("", &nested.into(), &mut form);
    form
}

fn interface(given: &Settings, resolver: Resolver) -> Result<Map> {
    given.refuse(LACKING_IN_INTERFACE)?;
    ensure!(
        given.flag("SourceDestCheck")? != Some(false),
        "Brine lacks `SourceDestCheck`\nhint: {AFTERWARDS}"
    );
    let mut interface = map! { "DeviceIndex" => given.required("DeviceIndex")? };
    if let Some(id) = given.text("NetworkInterfaceId")? {
        interface.set("NetworkInterfaceId", id);
        return Ok(interface);
    }
    let subnet = resolver.subnet(given.text("SubnetId")?, given.text("subnetname")?)?;
    let mut groups = given.texts("SecurityGroupId")?;
    groups.extend(resolver.groups(given.texts("securitygroupname")?, subnet.as_deref())?);
    let deletes = given.flag("DeleteOnTermination")?.or(given.flag("delete_interface_on_terminate")?);
    interface.set("SubnetId", subnet);
    interface.set("SecurityGroupId", groups);
    interface.set("AssociatePublicIpAddress", given.flag("AssociatePublicIpAddress")?);
    interface.set("DeleteOnTermination", deletes.unwrap_or(true));
    INTERFACE_KEYS.into_iter().for_each(|key| interface.set(key, given.get(key).cloned()));
    Ok(interface)
}

fn devices(settings: &Settings, image: &str, resolver: Resolver) -> Result<Vec<Map>> {
    let mut devices = Vec::new();
    for Settings(mut mapping) in settings.dicts("block_device_mappings")? {
        mapping.remove_str("tag");
        devices.push(flat(mapping));
    }
    let deletes = settings.flag("del_all_vols_on_destroy")?.unwrap_or(false);
    for volume in settings.dicts("volumes")? {
        let device = volume.required("device").context("`volumes`")?;
        let is_sized = ["volume_id", "snapshot", "size"].iter().any(|key| volume.get(key).is_some());
        ensure!(is_sized, "the volume {device} needs `volume_id`, `snapshot` or `size`");
        if volume.text("volume_id")?.is_none() {
            let ebs = map! {
                "VolumeSize" => volume.text("size")?,
                "SnapshotId" => volume.text("snapshot")?,
                "VolumeType" => volume.text("type")?,
                "Iops" => volume.text("iops")?,
                "Encrypted" => volume.flag("encrypted")?,
                "KmsKeyId" => volume.text("kmskeyid")?,
                "DeleteOnTermination" => deletes,
            };
            devices.push(map! { "DeviceName" => device, "Ebs" => ebs });
        }
    }
    // As in Salt, False leaves the choice to the image.
    if settings.flag("del_root_vol_on_destroy")? == Some(true) {
        let root = resolver.root_device(image)?;
        let listed = devices.iter().position(|it| it.get_str("DeviceName") == root.get_str("DeviceName"));
        let index = listed.unwrap_or(devices.len());
        devices.extend(listed.is_none().then_some(root));
        devices[index].set("Ebs.DeleteOnTermination", true);
    }
    Ok(devices)
}

impl Resolver<'_> {
    /// The newest of that name.
    fn image(self, name: String, owners: Vec<String>) -> Result<String> {
        let Some(api) = self.0.filter(|_| !name.starts_with("ami-")) else { return Ok(name) };
        let (mut parameters, is_open) = (filtered(&[("name", &name)]), owners.is_empty());
        parameters.set("Owner", owners);
        let images = api.list("DescribeImages", parameters, "imagesSet")?;
        // Anyone may publish a newer image under a well-known name.
        let publishers =
            Vec::from_iter(images.iter().map(|it| text(it, "imageOwnerId")).collect::<BTreeSet<_>>());
        ensure!(
            !is_open || publishers.len() <= 1,
            "images named {name} come from several accounts: {}\nhint: set `owner` to the one that you trust",
            publishers.join(", ")
        );
        let newest = images.iter().max_by_key(|image| text(image, "creationDate"));
        Ok(text(newest.with_context(|| format!("no image is named {name}"))?, "imageId").into())
    }

    /// With the size that the image gives it, which imitations of EC2 insist on.
    fn root_device(self, image: &str) -> Result<Map> {
        let Some(api) = self.0 else { return Ok(Map::new()) };
        let images = api.list("DescribeImages", map! { "ImageId.1" => image }, "imagesSet")?;
        let image = only(images, "image", image)?;
        let name = text(&image, "rootDeviceName");
        let device = items(&image, "blockDeviceMapping").iter().find(|it| text(it, "deviceName") == name);
        let size = device.and_then(|device| at(device, "ebs.volumeSize")).cloned();
        Ok(map! { "DeviceName" => name, "Ebs.VolumeSize" => size })
    }

    fn subnet(self, id: Option<String>, name: Option<String>) -> Result<Option<String>> {
        let (None, Some(name), Some(api)) = (&id, name, self.0) else { return Ok(id) };
        let subnets = api.list("DescribeSubnets", filtered(&[("tag:Name", &name)]), "subnetSet")?;
        Ok(Some(text(&only(subnets, "subnet", &name)?, "subnetId").into()))
    }

    /// Names repeat from one VPC to the next, so the subnet's is the one that counts.
    fn groups(self, names: Vec<String>, subnet: Option<&str>) -> Result<Vec<String>> {
        let Some(api) = self.0.filter(|_| !names.is_empty()) else { return Ok(names) };
        let describe =
            |id| only(api.list("DescribeSubnets", map! { "SubnetId.1" => id }, "subnetSet")?, "subnet", id);
        let subnet = subnet.map(describe).transpose()?;
        let find = |name: &String| {
            let mut filters = vec![("group-name", name.as_str())];
            filters.extend(subnet.as_ref().map(|subnet| ("vpc-id", text(subnet, "vpcId"))));
            let groups = api.list("DescribeSecurityGroups", filtered(&filters), "securityGroupInfo")?;
            Ok(text(&only(groups, "security group", name)?, "groupId").to_owned())
        };
        names.iter().map(find).collect()
    }
}

fn only(mut found: Vec<Value>, kind: &str, name: &str) -> Result<Value> {
    match found.len() {
        0 => bail!("there is no {kind} {name}"),
        1 => Ok(found.remove(0)),
        count => bail!("{count} {kind}s are named {name}\nhint: give an id instead"),
    }
}
