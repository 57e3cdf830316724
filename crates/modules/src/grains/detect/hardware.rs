//! Processors, memory, firmware, disks and graphics cards.

use brine_value::{Map, Value, map};

use super::Root;

/// Each grain, and its file under `/sys/class/dmi/id`.
const FIRMWARE: [(&str, &str); 8] = [
    ("biosversion", "bios_version"),
    ("biosvendor", "bios_vendor"),
    ("biosreleasedate", "bios_date"),
    ("boardname", "board_name"),
    ("productname", "product_name"),
    ("manufacturer", "sys_vendor"),
    ("serialnumber", "product_serial"),
    ("uuid", "product_uuid"),
];

pub fn detect(root: &Root, grains: &mut Map) {
    processors(root, grains);
    let memory = root.read("proc/meminfo").unwrap_or_default();
    for (grain, field) in [("mem_total", "MemTotal"), ("swap_total", "SwapTotal")] {
        let value = fields(&memory).find(|(name, _)| *name == field);
        let kibibytes = value.and_then(|(_, value)| value.trim_end_matches(" kB").parse::<u64>().ok());
        grains.set(grain, kibibytes.unwrap_or(0) / 1024);
    }
    for (grain, file) in FIRMWARE {
        if let Some(text) = root.read(format!("sys/class/dmi/id/{file}")) {
            grains.set(grain, if grain == "uuid" { text.to_lowercase() } else { text });
        }
    }
    boot_firmware(root, grains);
    disks(root, grains);
    let cards: Vec<_> =
        root.list("sys/bus/pci/devices").iter().filter_map(|slot| graphics_card(root, slot)).collect();
    grains.set("num_gpus", cards.len());
    grains.set("gpus", cards);
}

/// The `name: value` lines of a file in `/proc`.
fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(':')).map(|(name, value)| (name.trim(), value.trim()))
}

fn processors(root: &Root, grains: &mut Map) {
    let text = root.read("proc/cpuinfo").unwrap_or_default();
    let (mut count, mut model, mut flags) = (0_u32, "Unknown", "");
    for (name, value) in fields(&text) {
        match name {
            "processor" => count = count.saturating_add(1),
            "# processors" => count = value.parse().unwrap_or(count),
            "vendor_id" | "model name" | "cpu" => model = value,
            "flags" | "Features" => flags = value,
            _ => {}
        }
    }
    grains.set("num_cpus", count);
    grains.set("cpu_model", model);
    grains.set("cpu_flags", flags.split_whitespace().collect::<Value>());
}

fn boot_firmware(root: &Root, grains: &mut Map) {
    const SECURE_BOOT: &str = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
    grains.set("efi", root.has("sys/firmware/efi"));
    grains.set("efi-secure-boot", root.read(SECURE_BOOT).is_some_and(|variable| variable.ends_with('\x01')));
}

fn disks(root: &Root, grains: &mut Map) {
    let mut devices = root.list("sys/block");
    devices.retain(|device| !root.has(&format!("sys/devices/virtual/block/{device}")));
    for (grain, rotational) in [("disks", "1"), ("ssds", "0")] {
        let is_of_kind = |device: &&String| {
            root.read(format!("sys/block/{device}/queue/rotational")).as_deref() == Some(rotational)
        };
        grains.set(grain, devices.iter().filter(is_of_kind).map(String::as_str).collect::<Value>());
    }
}

/// The model is named as `lspci` names it without its database: by the device's id.
fn graphics_card(root: &Root, slot: &str) -> Option<Map> {
    let read = |file| root.read(format!("sys/bus/pci/devices/{slot}/{file}"));
    read("class").filter(|class| class.starts_with("0x03"))?;
    let vendor = match read("vendor")?.as_str() {
        "0x10de" => "nvidia",
        "0x1002" => "amd",
        "0x8086" => "intel",
        "0x1013" => "cirrus logic",
        "0x15ad" => "vmware",
        "0x102b" => "matrox",
        "0x1a03" => "aspeed",
        _ => "unknown",
    };
    Some(
        map! { "vendor" => vendor, "model" => format!("Device {}", read("device")?.trim_start_matches("0x")) },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::grains::detect::detect_in;

    #[test]
    fn reads_proc_and_sys() {
        let files = [
            ("proc/cpuinfo", "processor\t: 0\nmodel name\t: Xeon\nflags\t: fpu sse\n\nprocessor\t: 1\n"),
            ("proc/meminfo", "MemTotal:  2098000 kB\nSwapTotal:  0 kB\n"),
            ("sys/class/dmi/id/product_uuid", "EC2A-1F\n"),
            ("sys/block/nvme0n1/queue/rotational", "0\n"),
            ("sys/block/loop0/queue/rotational", "0\n"),
            ("sys/devices/virtual/block/loop0/size", "0\n"),
        ];
        let expected = map! {
            "num_cpus" => 2, "cpu_model" => "Xeon", "cpu_flags" => vec!["fpu", "sse"], "mem_total" => 2048,
            "swap_total" => 0, "uuid" => "ec2a-1f", "ssds" => vec!["nvme0n1"],
        };
        let grains = detect_in(&files, Map::new(), detect);
        for (name, value) in &expected {
            assert_eq!(grains.get(name), Some(value), "{name}");
        }
    }
}
