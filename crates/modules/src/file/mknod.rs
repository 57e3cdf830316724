//! `file.mknod`.

use std::os::unix::fs::MetadataExt;

use brine_value::{Map, Value};
use nix::sys::stat::{self, SFlag};

use super::access::{Access, Mode};
use super::outcome::{change, refuse};
use super::path::Name;
use crate::error::Result;
use crate::function::{Context, Plan, Report, argument_group, states};

states!(
    /// Makes a character device (`c`), a block device (`b`) or a named pipe (`p`).
    #[state("file.mknod")]
    fn mknod(_: &mut Context, name: Name, node: Node) -> Result<Plan> {
        let device = stat::makedev(node.major, node.minor);
        let (label, kind, device) = match node.ntype.as_str() {
            "c" => ("Character device", SFlag::S_IFCHR, device),
            "b" => ("Block device", SFlag::S_IFBLK, device),
            "p" => ("Fifo pipe", SFlag::S_IFIFO, 0),
            other => refuse!(
                "Node type unavailable: '{other}'. Available node types are character ('c'), block \
                 ('b'), and pipe ('p')"
            ),
        };
        let access = Access::new(node.user, node.group, node.mode);
        let Ok(found) = name.metadata() else {
            let predicted = Report::pending(format!("{label} {name} is set to be created"), Map::new());
            return Ok(change(predicted, move |_, changes| {
                access.require_accounts()?;
                let private =
                    stat::Mode::from_bits_truncate(access.mode.map_or(0o600, |mode| mode.0 & 0o600));
                if let Err(error) = stat::mknod(name.as_str(), kind, private, device) {
                    refuse!("Failed to create {name}: {}", error.desc());
                }
                changes.set("new", format!("{label} {name} created."));
                access.apply(&name, false, &mut Map::new()).map(|()| String::new())
            }));
        };
        if found.mode() & SFlag::S_IFMT.bits() != kind.bits() {
            refuse!("File {name} exists and is not a {}. Refusing to continue", label.to_lowercase());
        }
        if found.rdev() != device {
            let (major, minor) = (stat::major(found.rdev()), stat::minor(found.rdev()));
            refuse!(
                "{label} {name} exists and has a different major/minor {major}/{minor}. Refusing to continue"
            );
        }
        match access.differences(&found) {
            pending if pending.is_empty() => {
                Ok(Plan::unchanged(format!("{label} {name} is in the correct state")))
            }
            pending => Ok(change(Report::pending("", pending), move |_, changes| {
                access.apply(&name, true, changes).map(|()| String::new())
            })),
        }
    }
);

argument_group!(
    pub struct Node {
        ntype: String,
        #[default_to(0)]
        major: u64,
        #[default_to(0)]
        minor: u64,
        user: Option<Value>,
        group: Option<Value>,
        #[default_to("0600")]
        mode: Option<Mode>,
    }
);
