//! What has gone through each network interface and disk since boot.

use std::io;

use super::{counts, read_proc};

pub struct InterfaceCounters {
    pub name: String,
    /// In the order of [`Self::NAMES`].
    pub counts: [u64; 16],
}

pub struct DiskCounters {
    pub name: String,
    pub major: u64,
    pub minor: u64,
    /// In the order of [`Self::NAMES`].
    pub counts: [u64; 11],
}

impl InterfaceCounters {
    pub const NAMES: &str = "rx_bytes rx_packets rx_errs rx_drop rx_fifo rx_frame rx_compressed rx_multicast \
        tx_bytes tx_packets tx_errs tx_drop tx_fifo tx_colls tx_carrier tx_compressed";

    pub fn read() -> io::Result<Vec<Self>> {
        let parse = |line: &str| {
            let (name, numbers) = line.rsplit_once(':')?;
            Some(Self { name: name.trim().into(), counts: counts(numbers) })
        };
        Ok(read_proc("net/dev")?.lines().filter_map(parse).collect())
    }
}

impl DiskCounters {
    pub const NAMES: &str = "reads_issued reads_merged sectors_read ms_spent_reading writes_completed \
        writes_merged sectors_written ms_spent_writing io_in_progress ms_spent_in_io weighted_ms_spent_in_io";

    /// Of partitions too.
    pub fn read() -> io::Result<Vec<Self>> {
        let parse = |line: &str| {
            let [major, minor, _, counts @ ..] = counts::<14>(line);
            Some(Self { name: line.split_whitespace().nth(2)?.into(), major, minor, counts })
        };
        Ok(read_proc("diskstats")?.lines().filter_map(parse).collect())
    }

    pub fn is_whole_disk(&self) -> bool {
        std::path::Path::new("/sys/block").join(self.name.replace('/', "!")).exists()
    }
}
