//! The images, sizes and locations on offer.

use anyhow::Result;
use brine_modules::Strategy;
use brine_value::{Map, Value, map};

use super::api::Api;
use super::xml::text;

/// Salt's headings, by how a size's name starts. The first that fits counts.
const FAMILIES: [(&[&str], &str); 6] = [
    (&["g", "p", "inf", "trn", "dl", "vt", "f"], "GPU Instances"),
    (&["c", "hpc"], "Compute Optimized"),
    (&["r", "x", "u", "z"], "High Memory"),
    (&["i"], "High I/O"),
    (&["d", "h"], "Dense Storage"),
    (&[""], "General Purpose"),
];

pub fn images(api: &Api, mut owners: Vec<String>) -> Result<Map> {
    owners.extend(owners.is_empty().then(|| "amazon".to_owned()));
    let images = api.list("DescribeImages", map! { "Owner" => owners, "MaxResults" => 1000 }, "imagesSet")?;
    Ok(images.into_iter().map(|image| (text(&image, "imageId").to_owned(), image)).collect())
}

pub fn locations(api: &Api) -> Result<Map> {
    let entry = |region: &Value| {
        let name = text(region, "regionName");
        (name.to_owned(), map! { "name" => name, "endpoint" => text(region, "regionEndpoint") })
    };
    Ok(api.list("DescribeRegions", Map::new(), "regionInfo")?.iter().map(entry).collect())
}

pub fn sizes(api: &Api) -> Result<Map> {
    let mut sizes = Map::new();
    for size in api.list("DescribeInstanceTypes", map! { "MaxResults" => 100 }, "instanceTypeSet")? {
        let (id, disk) = (text(&size, "instanceType"), text(&size, "instanceStorageInfo.totalSizeInGB"));
        let family = FAMILIES.iter().find(|(starts, _)| starts.iter().any(|start| id.starts_with(start)));
        let ram = text(&size, "memoryInfo.sizeInMiB").parse().unwrap_or(0.0) / 1024.0;
        let entry = map! {
            "id" => id,
            "cores" => text(&size, "vCpuInfo.defaultVCpus"),
            "disk" => if disk.is_empty() { "EBS".to_owned() } else { format!("{disk} GB") },
            "ram" => format!("{ram} GiB"),
        };
        Strategy::DEEP
            .apply(&mut sizes, map! { family.map_or("", |(_, name)| name) => map! { id => entry } });
    }
    Ok(sizes)
}
