//! `mount.unmounted`.

use brine_value::Map;

use super::{Field, fstab, options, unmount};
use super::{Mount, active};
use crate::error::{Error, Result};
use crate::file::outcome::change;
use crate::function::{Context, Plan, Report, states};

states!(
    /// Unmounts the folder `name`. With `device`, fails if something else is mounted there.
    ///
    /// persist: True also removes its entry from the fstab.
    #[state("mount.unmounted")]
    fn unmounted(
        cx: &mut Context,
        name: Field,
        device: Option<Field>,
        #[default_to(fstab::PATH)] config: String,
        #[default_to(false)] persist: bool,
        user: Option<String>,
    ) -> Result<Plan> {
        let stack = active::stack(name.folder())?;
        if let Some(complaint) =
            stack.last().map(|top| mismatch(cx, top, device.as_deref())).transpose()?.flatten()
        {
            return Ok(Plan::failed(complaint));
        }
        let entries = if persist { fstab::read(&config)? } else { Vec::new() };
        let is_listed = |device| entries.iter().any(|entry| entry.is_for(&name, device));
        let should_purge = is_listed(device.as_deref());
        let of_fstab = match &device {
            _ if !persist => String::new(),
            _ if should_purge => ". Removed target from fstab".into(),
            Some(device) if is_listed(None) => format!(". fstab entry for device {device} not found"),
            _ => ". fstab entry not found".into(),
        };
        let comment = format!(
            "Target was {} unmounted{of_fstab}",
            if stack.is_empty() { "already" } else { "successfully" }
        );
        let predicted = match should_purge {
            _ if !stack.is_empty() => format!("Mount point {name} is mounted but should not be"),
            true => format!(
                "Mount point {name} is unmounted but needs to be purged from {config} to be made persistent"
            ),
            false => return Ok(Plan::unchanged(comment)),
        };
        Ok(change(Report::pending(predicted, Map::new()), move |cx, changes| {
            for mount in stack.iter().take(if device.is_some() { 1 } else { usize::MAX }) {
                if let Some(complaint) = unmount(cx, &mount.point, user.as_deref(), false)? {
                    return Err(Error::Execution(complaint));
                }
                changes.set("umount", true);
                options::remember(cx, name.folder(), &[])?;
            }
            if should_purge && fstab::remove(&config, &name, device.as_deref())? {
                changes.set("persist", "purged");
            }
            Ok(comment)
        }))
    }
);

/// The complaint, if it is no mount of `device`.
pub(super) fn mismatch(cx: &Context, mount: &Mount, device: Option<&str>) -> Result<Option<String>> {
    let Some(device) = device else { return Ok(None) };
    let is_same =
        mount.is_of(cx, device, false)? == Some(true) || mount.is_of(cx, device, true)? == Some(true);
    Ok((!is_same).then(|| format!("{} has {} mounted, and not {device}", mount.point, mount.device)))
}
