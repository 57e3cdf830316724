//! `ps`: the host's resources, in the terms of Python's psutil.

use std::io;

use brine_value::{Map, Value, map};

use super::readers::counters::{DiskCounters, InterfaceCounters};
use super::readers::filesystems::{Mount, Usage};
use super::readers::logins::{Login, logins};
use super::readers::system::{self, Memory, ProcessorTime};
use super::readers::{counts, page_bytes, read_proc, ticks_to_seconds};
use super::status::named;
use super::{format_time, percent, wait};
use crate::error::{Error, Result};
use crate::function::{Context, functions};

const SECTOR_BYTES: u64 = 512;

functions!(
    /// Gives the share of time for which the processors are busy during `interval` seconds.
    ///
    /// CLI Example: `salt '*' ps.cpu_percent interval=1 per_cpu=True`
    #[function("ps.cpu_percent", Reads)]
    fn cpu_percent(
        cx: &mut Context,
        #[default_to(0.1)] interval: f64,
        #[default_to(false)] per_cpu: bool,
    ) -> Result<Value> {
        let before = ProcessorTime::read(per_cpu)?;
        wait(cx, interval)?;
        let shares = before.iter().zip(ProcessorTime::read(per_cpu)?).map(|(before, after)| {
            let busy = after.busy().saturating_sub(before.busy());
            percent(busy, after.total().saturating_sub(before.total()).max(busy))
        });
        Ok(each_or_first(per_cpu, shares))
    }

    /// Gives the seconds that the processors have spent in each mode.
    ///
    /// CLI Example: `salt '*' ps.cpu_times`
    #[function("ps.cpu_times", Reads)]
    fn cpu_times(_: &mut Context, #[default_to(false)] per_cpu: bool) -> Result<Value> {
        let times = ProcessorTime::read(per_cpu)?.into_iter();
        Ok(each_or_first(
            per_cpu,
            times.map(|time| named(ProcessorTime::NAMES, time.0.map(ticks_to_seconds))),
        ))
    }

    /// Gives the number of processors that are online.
    ///
    /// CLI Example: `salt '*' ps.num_cpus`
    #[function("ps.num_cpus", Reads)]
    fn num_cpus(_: &mut Context) -> Result<usize> {
        Ok(ProcessorTime::read(true)?.len())
    }

    /// Gives the use of memory, in bytes.
    ///
    /// CLI Example: `salt '*' ps.virtual_memory`
    #[function("ps.virtual_memory", Reads)]
    fn virtual_memory(_: &mut Context) -> Result<Map> {
        let memory = Memory::read()?;
        Ok(map! {
            "total" => memory.total,
            "available" => memory.available,
            "percent" => percent(memory.used(), memory.total),
            "used" => memory.used(),
            "free" => memory.free,
            "active" => memory.active,
            "inactive" => memory.inactive,
            "buffers" => memory.buffers,
            "cached" => memory.cached,
            "shared" => memory.shared,
            "slab" => memory.slab,
        })
    }

    /// Gives the use of swap, and how much has gone in and out since boot, in bytes.
    ///
    /// CLI Example: `salt '*' ps.swap_memory`
    #[function("ps.swap_memory", Reads)]
    fn swap_memory(_: &mut Context) -> Result<Map> {
        let (memory, counters) = (Memory::read()?, read_proc("vmstat")?);
        let bytes = |name| {
            let pages = counters.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
            counts::<1>(pages)[0].saturating_mul(page_bytes())
        };
        Ok(map! {
            "total" => memory.swap_total,
            "used" => memory.swap_used(),
            "free" => memory.swap_free,
            "percent" => percent(memory.swap_used(), memory.swap_total),
            "sin" => bytes("pswpin "),
            "sout" => bytes("pswpout "),
        })
    }

    /// Gives the size of the memory, in bytes.
    ///
    /// CLI Example: `salt '*' ps.total_physical_memory`
    #[function("ps.total_physical_memory", Reads)]
    fn total_physical_memory(_: &mut Context) -> Result<u64> {
        Ok(Memory::read()?.total)
    }

    /// Lists the mounts of disks, or with `all` every mount.
    ///
    /// CLI Example: `salt '*' ps.disk_partitions`
    #[function("ps.disk_partitions", Reads)]
    fn disk_partitions(_: &mut Context, #[default_to(false)] all: bool) -> Result<Value> {
        Ok(partitions(all)?.iter().map(describe_mount).collect())
    }

    /// Gives the size and use of the file system that holds a path, in bytes.
    ///
    /// CLI Example: `salt '*' ps.disk_usage /var`
    #[function("ps.disk_usage", Reads)]
    fn disk_usage(_: &mut Context, path: String) -> Result<Map> {
        describe_usage(&path).map_err(|error| Error::Execution(format!("{path}: {error}")))
    }

    /// Like `ps.disk_partitions`, with the `ps.disk_usage` of each.
    ///
    /// CLI Example: `salt '*' ps.disk_partition_usage`
    #[function("ps.disk_partition_usage", Reads)]
    fn disk_partition_usage(_: &mut Context, #[default_to(false)] all: bool) -> Result<Value> {
        let entry = |mount: &Mount| {
            let mut entry = describe_mount(mount);
            entry.extend(describe_usage(&mount.point).unwrap_or_default());
            entry
        };
        Ok(partitions(all)?.iter().filter(|mount| !mount.is_automount()).map(entry).collect())
    }

    /// Gives the counters of all disks together or of one device, or False if there is no such device.
    ///
    /// CLI Example: `salt '*' ps.disk_io_counters sda`
    #[function("ps.disk_io_counters", Reads)]
    fn disk_io_counters(_: &mut Context, device: Option<String>) -> Result<Value> {
        let device = device.filter(|name| !name.is_empty());
        let is_wanted =
            |it: &DiskCounters| device.as_ref().map_or_else(|| it.is_whole_disk(), |name| it.name == *name);
        let Some(sums) = sum(DiskCounters::read()?.into_iter().filter(is_wanted).map(|it| it.counts)) else {
            return Ok(false.into());
        };
        let [reads, merged_reads, read, read_time, writes, merged_writes, written, write_time, _, busy, _] =
            sums;
        Ok(map! {
            "read_count" => reads,
            "write_count" => writes,
            "read_bytes" => read.saturating_mul(SECTOR_BYTES),
            "write_bytes" => written.saturating_mul(SECTOR_BYTES),
            "read_time" => read_time,
            "write_time" => write_time,
            "read_merged_count" => merged_reads,
            "write_merged_count" => merged_writes,
            "busy_time" => busy,
        }
        .into())
    }

    /// Gives the counters of all interfaces together or of one, or False if there is no such interface.
    ///
    /// CLI Example: `salt '*' ps.network_io_counters eth0`
    #[function("ps.network_io_counters", Reads)]
    fn network_io_counters(_: &mut Context, interface: Option<String>) -> Result<Value> {
        let is_wanted = |it: &InterfaceCounters| {
            interface.as_ref().is_none_or(|name| name.is_empty() || it.name == *name)
        };
        let Some(sums) = sum(InterfaceCounters::read()?.into_iter().filter(is_wanted).map(|it| it.counts))
        else {
            return Ok(false.into());
        };
        let names = "bytes_recv packets_recv errin dropin bytes_sent packets_sent errout dropout";
        Ok(named(names, [&sums[..4], &sums[8..12]].concat()).into())
    }

    /// Gives the time of boot, in seconds since 1970 or in a format of `strftime`.
    ///
    /// CLI Example: `salt '*' ps.boot_time %Y-%m-%d`
    #[function("ps.boot_time", Reads)]
    fn boot_time(_: &mut Context, time_format: Option<String>) -> Result<Value> {
        let seconds = system::boot_time()?;
        let Some(format) = time_format.filter(|format| !format.is_empty()) else { return Ok(seconds.into()) };
        Ok(format_time(jiff::Timestamp::from_second(seconds).unwrap_or_default(), &format)?.into())
    }

    /// Lists the logins.
    ///
    /// CLI Example: `salt '*' ps.get_users`
    #[function("ps.get_users", Reads)]
    fn get_users(_: &mut Context) -> Result<Value> {
        let entry = |Login { user, terminal, host, pid, started }| {
            map! {
                "name" => user,
                "terminal" => Some(terminal).filter(|name| !name.is_empty()),
                "host" => if matches!(host.as_str(), ":0" | ":0.0") { "localhost" } else { &host },
                "started" => started as f64,
                "pid" => pid,
            }
        };
        Ok(logins()?.into_iter().map(entry).collect())
    }
);

fn each_or_first<T: Into<Value>>(is_each: bool, mut values: impl Iterator<Item = T>) -> Value {
    if is_each { values.collect() } else { values.next().into() }
}

fn sum<const N: usize>(rows: impl Iterator<Item = [u64; N]>) -> Option<[u64; N]> {
    rows.reduce(|sums, row| std::array::from_fn(|column| sums[column].saturating_add(row[column])))
}

fn partitions(all: bool) -> Result<Vec<Mount>> {
    let kinds = read_proc("filesystems")?;
    let is_on_disk =
        |kind: &str| kind == "zfs" || kinds.lines().any(|line| line.strip_prefix('\t') == Some(kind));
    Ok(Mount::all()?.into_iter().filter(|mount| all || is_on_disk(&mount.kind)).collect())
}

fn describe_mount(Mount { device, point, kind, options, super_options, .. }: &Mount) -> Map {
    // Both lists start with `ro` or `rw`.
    let options = [options, super_options.get(1..).unwrap_or_default()].concat().join(",");
    named(
        "device mountpoint fstype opts",
        [if device == "none" { "" } else { device }, point, kind, &options],
    )
}

fn describe_usage(path: &str) -> io::Result<Map> {
    let bytes = Usage::read(path)?.bytes;
    Ok(map! {
        "total" => bytes.total,
        "used" => bytes.used,
        "free" => bytes.available,
        "percent" => percent(bytes.used, bytes.usable()),
    })
}
