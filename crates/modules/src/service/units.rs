//! The `service` functions that ask systemd about its units.

use std::collections::BTreeSet;

use brine_value::{Map, Value};

use super::systemd::{self, short_name, unit_name};
use super::{Name, is_systemd_installed, is_systemd_running};
use crate::error::{Error, Result};
use crate::function::{Context, Unsupported, functions};
use crate::process::Tool;

functions!(
    /// Lists the units that systemd has running.
    ///
    /// CLI Example: `salt '*' service.get_running`
    #[function("service.get_running", Reads)]
    fn get_running(cx: &mut Context) -> Result<Value> {
        let table =
            systemctl()?.args(["--full", "--no-legend", "--plain", "list-units"]).run(cx)?.checked()?;
        let running = table.lines().filter(|line| line.split_whitespace().nth(3) == Some("running"));
        let units =
            running.filter_map(|line| line.split_whitespace().next()).filter(|it| !it.ends_with(".scope"));
        Ok(units.map(short_name).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Lists the units that can be neither enabled nor disabled.
    ///
    /// CLI Example: `salt '*' service.get_static`
    #[function("service.get_static", Reads)]
    fn get_static(cx: &mut Context, _root: Unsupported) -> Result<Value> {
        let files = systemd::unit_files(cx)?.into_iter();
        Ok(files
            .filter(|(name, state)| state == "static" && !name.ends_with(".slice"))
            .map(|(name, _)| name)
            .collect())
    }

    /// Gives all that systemd knows of a unit.
    ///
    /// CLI Example: `salt '*' service.show nginx`
    #[function("service.show", Reads)]
    fn show(cx: &mut Context, name: Name, _root: Unsupported) -> Result<Map> {
        Ok(properties(&systemctl()?.args(["show"]).operands([unit_name(&name)]).run(cx)?.checked()?))
    }

    /// Gives the program that each of systemd's services starts.
    ///
    /// CLI Example: `salt '*' service.execs`
    #[function("service.execs", Reads)]
    fn execs(cx: &mut Context, _root: Unsupported) -> Result<Map> {
        let tool = systemctl()?.args(["show", "--property=Id,ExecStart"]);
        // A template, such as `getty@`, is no unit that could be shown.
        let is_service = |name: &Name| unit_name(name).ends_with(".service") && !name.0.ends_with('@');
        let names: Vec<_> =
            systemd::unit_files(cx)?.into_keys().filter_map(Name::new).filter(is_service).collect();
        let text = tool.operands(names.iter().map(unit_name)).run(cx)?.checked()?;
        let program =
            |block| Some(properties(block).get_str("ExecStart")?.as_map()?.get_str("path")?.clone());
        Ok(names
            .into_iter()
            .zip(text.split("\n\n"))
            .filter_map(|(name, block)| Some((name.0, program(block)?)))
            .collect())
    }

    /// Says whether systemd is installed and not running, as in an image that is being built.
    ///
    /// CLI Example: `salt '*' service.offline`
    #[function("service.offline", Reads)]
    fn offline(_: &mut Context) -> Result<bool> {
        Ok(is_systemd_installed() && !is_systemd_running())
    }
);

fn systemctl() -> Result<Tool> {
    if !is_systemd_running() {
        return Err(Error::Execution("This function needs systemd, which is not running".into()));
    }
    Tool::find("systemctl")
}

fn properties(text: &str) -> Map {
    let parse = |(name, value): (&str, &str)| {
        let value = match value.strip_prefix("{ ").and_then(|fields| fields.strip_suffix(" }")) {
            Some(fields) => {
                fields.split(" ; ").filter_map(|field| field.split_once('=')).collect::<Map>().into()
            }
            None if ["Before", "After", "Wants"].contains(&name) => value.split_whitespace().collect(),
            None => Value::from(value),
        };
        (name.to_owned(), value)
    };
    text.lines().filter_map(|line| line.split_once('=')).map(parse).collect()
}
