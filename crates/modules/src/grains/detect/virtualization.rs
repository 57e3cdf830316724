//! `virtual` and `virtual_subtype`, from the signs that `systemd-detect-virt` reads, in Salt's names.

use brine_value::{Map, Value};

use super::Root;

/// A `virtual` and its subtype.
type Kind = (&'static str, Option<&'static str>);

/// By a part of the firmware's manufacturer and product name.
const PRODUCTS: &[(&str, Kind)] = &[
    ("Amazon EC2", ("Nitro", Some("Amazon EC2"))),
    ("Google", ("gce", None)),
    ("VirtualBox", ("VirtualBox", None)),
    ("VMware", ("VMware", None)),
    ("HVM domU", ("xen", Some("Xen HVM DomU"))),
    ("RHEV Hypervisor", ("kvm", Some("rhev"))),
    ("oVirt Node", ("kvm", Some("ovirt"))),
    ("BHYVE", ("bhyve", None)),
    ("Parallels", ("Parallels", None)),
    ("Microsoft Corporation Virtual Machine", ("VirtualPC", None)),
    ("KVM", ("kvm", None)),
    ("OpenStack", ("kvm", None)),
];

/// By the signature that the processor reports.
const HYPERVISORS: &[(&str, &str)] = &[
    ("KVM", "kvm"),
    ("Linux KVM", "kvm"),
    ("TCG", "qemu"),
    ("Xen", "xen"),
    ("VMware", "VMware"),
    ("Microsoft Hv", "VirtualPC"),
    ("VBox", "VirtualBox"),
    ("bhyve", "bhyve"),
];

pub fn detect(root: &Root, grains: &mut Map) {
    let text = |name| grains.get_str(name).map(Value::to_string).unwrap_or_default();
    let product = format!("{} {}", text("manufacturer"), text("productname"));
    let by_product = PRODUCTS.iter().find(|(sign, _)| product.contains(sign)).map(|(_, kind)| *kind);
    let (name, subtype) = container(root)
        .or(by_product.filter(|_| !product.contains(".metal")))
        .or_else(|| xen(root))
        .or_else(|| hypervisor().map(|name| (name, None)))
        .unwrap_or((if product.starts_with("QEMU") { "qemu" } else { "physical" }, None));
    grains.set("virtual", name);
    if let Some(subtype) = subtype {
        grains.set("virtual_subtype", subtype);
    }
}

fn container(root: &Root) -> Option<Kind> {
    if root.has("proc/vz") {
        return Some((if root.has("proc/bc") { "openvzhn" } else { "openvzve" }, None));
    }
    let manager = root
        .read("run/systemd/container")
        .or_else(|| root.read("run/host/container-manager"))
        .or_else(|| {
            let environment = root.read("proc/1/environ")?;
            environment
                .split('\0')
                .find_map(|variable| variable.strip_prefix("container="))
                .map(str::to_owned)
        });
    let groups = root.read("proc/1/cgroup").unwrap_or_default();
    let subtype = match manager.as_deref().unwrap_or_default() {
        "systemd-nspawn" => return Some(("systemd-nspawn", None)),
        "wsl" => return None,
        name if name.starts_with("lxc") || groups.contains(":/lxc/") => Some("LXC"),
        _ if groups.contains(":/kubepods") => Some("kubernetes"),
        name if name == "podman" || root.has("run/.containerenv") => Some("Podman"),
        name if name == "docker" || root.has(".dockerenv") || groups.contains(":/docker/") => Some("Docker"),
        "" => return None,
        _ => None,
    };
    Some(("container", subtype))
}

fn xen(root: &Root) -> Option<Kind> {
    root.read("sys/hypervisor/type").filter(|name| name == "xen")?;
    let is_host = root.read("proc/xen/capabilities").is_some_and(|text| text.contains("control_d"));
    Some(("xen", Some(if is_host { "Xen Dom0" } else { "Xen PV DomU" })))
}

fn hypervisor() -> Option<&'static str> {
    let signature = hypervisor_signature()?;
    let known = HYPERVISORS.iter().find(|(sign, _)| signature.starts_with(sign.as_bytes()));
    Some(known.map_or("virtual", |(_, name)| name))
}

#[cfg(target_arch = "x86_64")]
fn hypervisor_signature() -> Option<Vec<u8>> {
    use std::arch::x86_64::__cpuid;
    let is_guest = __cpuid(1).ecx >> 31 == 1;
    let leaf = is_guest.then(|| __cpuid(0x4000_0000))?;
    Some([leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes).concat())
}

#[cfg(not(target_arch = "x86_64"))]
fn hypervisor_signature() -> Option<Vec<u8>> {
    None
}

#[cfg(test)]
mod tests {
    use brine_value::map;

    use super::*;
    use crate::grains::detect::detect_in;

    #[test]
    fn a_container_comes_before_the_machine_under_it() {
        let kind = |files: &[(&str, &str)]| {
            let grains = detect_in(files, map! { "manufacturer" => "Amazon EC2" }, detect);
            ["virtual", "virtual_subtype"].map(|name| grains.get_str(name).unwrap().to_string())
        };
        assert_eq!(kind(&[]), ["Nitro", "Amazon EC2"]);
        assert_eq!(kind(&[(".dockerenv", "")]), ["container", "Docker"]);
        assert_eq!(kind(&[("proc/1/environ", "A=b\0container=lxc\0")]), ["container", "LXC"]);
    }
}
