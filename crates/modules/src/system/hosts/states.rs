//! The `host` states.

use brine_value::{Map, Value, map};

use super::table::Table;
use super::{Alias, Aliases};
use crate::error::Result;
use crate::function::{Context, Line, Plan, Report, Word, states};

/// What `host.present` was asked for.
struct Presence {
    name: String,
    addresses: Vec<String>,
    comment: Option<String>,
    clean: bool,
}

states!(
    /// Gives an address, or each of a list, a name in the hosts file.
    ///
    /// comment: goes at the end of the address's line.
    /// clean: True takes the name from every other address.
    #[state("host.present")]
    fn present(
        cx: &mut Context,
        name: Alias,
        ip: Vec<Word>,
        comment: Option<Line>,
        #[default_to(false)] clean: bool,
    ) -> Result<Plan> {
        let addresses = ip.into_iter().map(|ip| ip.0).collect();
        let comment = comment.map(|it| it.0).filter(|it| !it.trim().is_empty());
        let wanted = Presence { name: name.0, addresses, comment, clean };
        let predicted = wanted.impose(&mut Table::read(cx)?, true)?;
        if predicted.changes.is_empty() {
            return Ok(Plan::Settled(predicted));
        }
        Ok(Plan::change(Report { result: None, ..predicted }, move |cx| {
            Table::edit(cx, |table| wanted.impose(table, false))
        }))
    }

    /// Takes a name from an address, or from each of a list, in the hosts file.
    #[state("host.absent")]
    fn absent(cx: &mut Context, name: Alias, ip: Vec<Word>) -> Result<Plan> {
        let (Alias(name), table) = (name, Table::read(cx)?);
        let describe = |removal: fn(String) -> String| {
            let lines = ip.iter().map(|ip| match table.has(ip, &name) {
                true => removal(format!("{name} ({ip})")),
                false => format!("Host {name} ({ip}) already absent"),
            });
            lines.collect::<Vec<_>>().join("\n")
        };
        let predicted = describe(|pair| format!("Host {pair} needs to be removed"));
        if !ip.iter().any(|ip| table.has(ip, &name)) {
            return Ok(Plan::unchanged(predicted));
        }
        let comment = describe(|pair| format!("Removed host {pair}"));
        Ok(Plan::change(Report::pending(predicted, Map::new()), move |cx| {
            Table::edit(cx, |table| Ok(ip.iter().filter(|ip| table.remove(ip, &name)).count()))?;
            Ok(Report::done(comment, map! { "host" => name }))
        }))
    }

    /// Gives the address `name` exactly these names, in this order. With none, it has no line.
    #[state("host.only")]
    fn only(cx: &mut Context, name: Word, hostnames: Aliases) -> Result<Plan> {
        let mut table = Table::read(cx)?;
        let (old, new) = (table.aliases(&name).join(" "), hostnames.0.join(" "));
        if old == new {
            return Ok(Plan::unchanged(format!("IP address {name} already set to \"{new}\"")));
        }
        table.set(&name, hostnames.0.clone(), "")?;
        let change = format!("{name} from \"{old}\" to \"{new}\"");
        Ok(Plan::change(Report::pending(format!("Would change {change}"), Map::new()), move |cx| {
            Table::edit(cx, |table| table.set(&name, hostnames.0, ""))?;
            let changes = map! { name => map! { "old" => old, "new" => new } };
            Ok(Report::done(format!("successfully changed {change}"), changes))
        }))
    }
);

impl Presence {
    /// `is_forecast` chooses the words, for a table that will not be saved.
    fn impose(&self, table: &mut Table, is_forecast: bool) -> Result<Report> {
        let name = &self.name;
        let (mut added, mut commented, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for ip in &self.addresses {
            let is_added = table.add(ip, name)?;
            let is_commented = self.comment.as_ref().and_then(|it| table.set_comment(ip, it)) == Some(true);
            added.extend(is_added.then_some(ip));
            commented.extend(is_commented.then_some(ip));
            kept.extend((!is_added && !is_commented).then(|| format!("Host {name} ({ip}) already present")));
        }
        let others: Vec<_> =
            table.addresses(name).into_iter().filter(|ip| !self.addresses.contains(ip)).collect();
        let removed: Vec<_> = others.iter().filter(|ip| self.clean && table.remove(ip, name)).collect();

        let comment = self.comment.as_deref().unwrap_or_default();
        let (mut lines, mut report) = (kept, Report::done("", Map::new()));
        for (kind, addresses, value) in
            [("added", added, &**name), ("comment_added", commented, comment), ("removed", removed, name)]
        {
            lines.extend(addresses.iter().map(|ip| match (kind, is_forecast) {
                ("comment_added", true) => format!("Comment for {ip} ({comment}) would be added"),
                ("comment_added", false) => format!("Set comment for host {ip} ({comment})"),
                (_, true) => format!("Host {name} ({ip}) would be {kind}"),
                ("added", false) => format!("Added host {name} ({ip})"),
                _ => format!("Removed host {name} ({ip})"),
            }));
            if !addresses.is_empty() {
                report
                    .changes
                    .set(kind, addresses.iter().map(|ip| (ip.as_str(), vec![value])).collect::<Map>());
            }
        }
        if !self.clean && !others.is_empty() {
            report.extra.set("warnings", others.iter().map(|ip| stray_warning(name, ip)).collect::<Value>());
        }
        Ok(Report { comment: lines.join("\n"), ..report })
    }
}

fn stray_warning(name: &str, ip: &str) -> String {
    format!(
        "Host {name} present for IP address {ip}. To get rid of this warning, either run this state with 'clean' \
         set to True to remove {name} from {ip}, or add {ip} to the 'ip' argument."
    )
}
