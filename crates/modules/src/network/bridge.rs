//! `bridge`: Ethernet bridges. `ip` changes any kind of device, so the checks that `brctl` makes are here.

use brine_value::{Map, Value, map};

use super::kernel::links::{self, Interface};
use crate::error::{Error, Result};
use crate::function::{Context, Rest, Word, functions};
use crate::process::Tool;

functions!(
    /// Gives the id, the STP setting and the ports of one bridge, or of each.
    ///
    /// CLI Example: `salt '*' bridge.show br0`
    #[function("bridge.show", Reads)]
    fn show(_: &mut Context, br: Option<String>) -> Result<Option<Value>> {
        let links = Links::read()?;
        let describe = |link: &Interface| {
            let bridge = link.bridge.as_ref()?;
            let mut described =
                map! { "id" => bridge.id.as_str(), "stp" => if bridge.has_stp { "yes" } else { "no" } };
            if let ports @ [_, ..] = &links.ports(link)[..] {
                described.set("interfaces", ports.to_vec());
            }
            Some((link.name.clone(), described))
        };
        let mut all: Map = links.0.iter().filter_map(describe).collect();
        Ok(match br {
            Some(name) => all.remove_str(&name),
            None => Some(all.into()),
        })
    }

    /// Lists the bridges, or gives None if there is none.
    ///
    /// CLI Example: `salt '*' bridge.list`
    #[function("bridge.list", Reads)]
    fn list(_: &mut Context) -> Result<Option<Value>> {
        let names = Links::read()?.0.into_iter().filter(|link| link.bridge.is_some()).map(|link| link.name);
        Ok(Some(names.collect()).filter(Value::is_truthy))
    }

    /// Lists a bridge's ports, or gives None if there is no such bridge.
    ///
    /// CLI Example: `salt '*' bridge.interfaces br0`
    #[function("bridge.interfaces", Reads)]
    fn interfaces(_: &mut Context, br: Option<String>) -> Result<Option<Value>> {
        let links = Links::read()?;
        Ok(br.and_then(|name| links.bridge(&name)).map(|bridge| links.ports(bridge).into()))
    }

    /// Gives the bridge of each of these interfaces that is in one, or None if there is no bridge.
    ///
    /// CLI Example: `salt '*' bridge.find_interfaces eth0 eth1`
    #[function("bridge.find_interfaces", Reads)]
    fn find_interfaces(_: &mut Context, names: Rest<String>) -> Result<Option<Map>> {
        let links = Links::read()?;
        let bridges: Vec<_> = links.0.iter().filter(|link| link.bridge.is_some()).collect();
        let with_bridge = |name: &String| {
            let master = links.named(name)?.master?;
            Some((name.clone(), bridges.iter().find(|bridge| bridge.index == master)?.name.as_str()))
        };
        Ok((!bridges.is_empty()).then(|| names.0.iter().filter_map(with_bridge).collect()))
    }

    /// Makes a bridge. Like the others that change one, it gives an empty text or else what went wrong.
    ///
    /// CLI Example: `salt '*' bridge.add br0`
    #[function("bridge.add", Changes)]
    fn add(cx: &mut Context, br: Word) -> Result<String> {
        if Links::read()?.named(&br).is_some() {
            return refuse(cx, format!("device {br} already exists; can't create bridge with the same name"));
        }
        ip_link(cx, &["add", "name", &br, "type", "bridge"])
    }

    /// Deletes a bridge, which must be down.
    ///
    /// CLI Example: `salt '*' bridge.delete br0`
    #[function("bridge.delete", Changes)]
    fn delete(cx: &mut Context, br: Word) -> Result<String> {
        match Links::read()?.bridge(&br) {
            None => refuse(cx, format!("bridge {br} doesn't exist; can't delete it")),
            Some(bridge) if bridge.is_up => refuse(cx, format!("bridge {br} is still up; can't delete it")),
            Some(_) => ip_link(cx, &["delete", "dev", &br]),
        }
    }

    /// Makes an interface a port of a bridge.
    ///
    /// CLI Example: `salt '*' bridge.addif br0 eth0`
    #[function("bridge.addif", Changes)]
    fn addif(cx: &mut Context, br: Word, iface: Word) -> Result<String> {
        match Links::read()?.pair(&br, &iface) {
            Err(missing) => refuse(cx, missing),
            Ok((_, port)) if port.master.is_some() => refuse(
                cx,
                format!("device {iface} is already a member of a bridge; can't add it to bridge {br}."),
            ),
            Ok(_) => ip_link(cx, &["set", "dev", &iface, "master", &br]),
        }
    }

    /// Takes a port out of a bridge.
    ///
    /// CLI Example: `salt '*' bridge.delif br0 eth0`
    #[function("bridge.delif", Changes)]
    fn delif(cx: &mut Context, br: Word, iface: Word) -> Result<String> {
        match Links::read()?.pair(&br, &iface) {
            Err(missing) => refuse(cx, missing),
            Ok((bridge, port)) if port.master != Some(bridge.index) => {
                refuse(cx, format!("device {iface} is not a port of {br}"))
            }
            Ok(_) => ip_link(cx, &["set", "dev", &iface, "nomaster"]),
        }
    }

    /// Turns a bridge's spanning tree protocol on or off: `state` is enable or disable. `iface` is for BSD alone.
    ///
    /// CLI Example: `salt '*' bridge.stp br0 enable`
    #[function("bridge.stp", Changes)]
    fn stp(
        cx: &mut Context,
        br: Word,
        #[default_to("disable")] state: String,
        _iface: Option<String>,
    ) -> Result<String> {
        let state = match state.as_str() {
            "enable" => "1",
            "disable" => "0",
            _ => return Err(Error::Invocation("state must be enable or disable".into())),
        };
        if Links::read()?.bridge(&br).is_none() {
            return refuse(cx, format!("bridge {br} does not exist!"));
        }
        ip_link(cx, &["set", "dev", &br, "type", "bridge", "stp_state", state])
    }
);

/// All interfaces, in the order of their names.
struct Links(Vec<Interface>);

impl Links {
    fn read() -> Result<Self> {
        let mut links = links::interfaces()?;
        links.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self(links))
    }

    fn named(&self, name: &str) -> Option<&Interface> {
        self.0.iter().find(|link| link.name == name)
    }

    fn bridge(&self, name: &str) -> Option<&Interface> {
        self.named(name).filter(|link| link.bridge.is_some())
    }

    fn ports(&self, bridge: &Interface) -> Vec<&str> {
        self.0
            .iter()
            .filter(|link| link.master == Some(bridge.index))
            .map(|link| link.name.as_str())
            .collect()
    }

    fn pair(&self, bridge: &str, port: &str) -> std::result::Result<(&Interface, &Interface), String> {
        let port = self.named(port).ok_or_else(|| format!("interface {port} does not exist!"))?;
        Ok((self.bridge(bridge).ok_or_else(|| format!("bridge {bridge} does not exist!"))?, port))
    }
}

fn ip_link(cx: &mut Context, args: &[&str]) -> Result<String> {
    let complaint = Tool::find("ip")?.args(["link"]).args(args).run(cx)?.complaint();
    complaint.map_or(Ok(String::new()), |complaint| refuse(cx, complaint))
}

fn refuse(cx: &mut Context, complaint: String) -> Result<String> {
    cx.retcode = 1;
    Ok(complaint)
}
