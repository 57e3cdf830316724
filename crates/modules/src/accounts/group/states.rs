//! The `group` states.

use std::collections::BTreeSet;

use brine_value::{Map, Value, map};

use crate::accounts::arguments::{Id, Name, Names};
use crate::accounts::attempt::Attempt;
use crate::accounts::database::{Database, Group};
use crate::cmd::options::Blank;
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, argument_group, states};

argument_group!(
    pub struct Wanted {
        name: Name,
        gid: Blank<Id>,
        #[default_to(false)]
        system: bool,
        addusers: Blank<Names>,
        delusers: Blank<Names>,
        members: Blank<Names>,
        #[default_to(false)]
        non_unique: bool,
        #[default_to(false)]
        local: bool,
    }
);

states!(
    /// Makes a group exist. `members` is its whole list, while `addusers` and `delusers` leave others alone.
    #[state("group.present")]
    fn present(_: &mut Context, wanted: Wanted) -> Result<Plan> {
        let (name, added, deleted) = (&wanted.name, &wanted.addusers.0, &wanted.delusers.0);
        if wanted.members.0.is_some() && (added.is_some() || deleted.is_some()) {
            return Ok(Plan::failed(
                "Error: Conflicting options \"members\" with \"addusers\" and/or \"delusers\" can not be used \
                 together. ",
            ));
        }
        if names(added).iter().any(|user| names(deleted).contains(user)) {
            return Ok(Plan::failed("Error. Same user(s) can not be added and deleted simultaneously"));
        }
        let Some(group) = wanted.look_up()? else {
            let predicted = Report::pending(format!("Group {name} set to be added"), Map::new());
            return Ok(Plan::change(predicted, move |cx| wanted.create(cx)));
        };
        let differences = wanted.differences(&group);
        if differences.is_empty() {
            return Ok(Plan::unchanged(format!("Group {name} is present and up to date")));
        }
        let lines: String = differences.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
        let comment = format!("The following group attributes are set to be changed:\n{lines}");
        Ok(Plan::change(Report::pending(&comment, Map::new()), move |cx| {
            Ok(match wanted.converge(cx, group)? {
                None => Report::done(comment, map! { "Final" => "All changes applied successfully" }),
                Some((reason, changes)) => {
                    Report::failed(format!("{comment}Some changes could not be applied: {reason}"), changes)
                }
            })
        }))
    }

    /// Removes a group.
    #[state("group.absent")]
    fn absent(_: &mut Context, name: Name, #[default_to(false)] local: bool) -> Result<Plan> {
        if Database::of_host(local).group(&name)?.is_none() {
            return Ok(Plan::unchanged("Group not present"));
        }
        Ok(Plan::change(Report::pending(format!("Group {name} is set for removal"), Map::new()), move |cx| {
            Ok(match super::delete(cx, name.clone(), Database::default(), local)?.checked() {
                Ok(()) => Report::done(format!("Removed group {name}"), map! { name.0 => "" }),
                Err(error) => Report::failed(format!("Failed to remove group {name}: {error}"), Map::new()),
            })
        }))
    }
);

fn names(given: &Option<Names>) -> &[String] {
    given.as_ref().map_or(&[], |names| &names.0)
}

impl Wanted {
    fn look_up(&self) -> Result<Option<Group>> {
        Database::of_host(self.local).group(&self.name)
    }

    fn existing(&self) -> Result<Group> {
        self.look_up()?.ok_or_else(|| Error::Execution(format!("Group '{}' does not exist", self.name)))
    }

    fn new_gid(&self, group: &Group) -> Option<Id> {
        self.gid.0.filter(|gid| gid.0 != group.gid)
    }

    fn new_members(&self, group: &Group) -> Option<&Names> {
        let current: BTreeSet<_> = group.members.iter().collect();
        self.members.0.as_ref().filter(|members| current != members.0.iter().collect())
    }

    fn to_add(&self, group: &Group) -> Vec<String> {
        names(&self.addusers.0).iter().filter(|user| !group.members.contains(user)).cloned().collect()
    }

    fn to_delete(&self, group: &Group) -> Vec<String> {
        names(&self.delusers.0).iter().filter(|user| group.members.contains(user)).cloned().collect()
    }

    fn differences(&self, group: &Group) -> Map {
        let mut differences: Map = self.new_gid(group).map(|gid| ("gid", gid.0)).into_iter().collect();
        let (members, to_delete) = match self.new_members(group) {
            Some(Names(members)) if members.is_empty() => (Vec::new(), group.members.clone()),
            members => (members.cloned().unwrap_or_default().0, self.to_delete(group)),
        };
        let lists = [("members", members), ("addusers", self.to_add(group)), ("delusers", to_delete)];
        differences.extend(lists.into_iter().filter(|(_, users)| !users.is_empty()).collect::<Map>());
        differences
    }

    fn create(self, cx: &mut Context) -> Result<Report> {
        let (name, host) = (&self.name, Database::default());
        if let Some(Id(gid)) = self.gid.0.filter(|_| !self.non_unique)
            && let Some(Group { name: holder, .. }) = host.group_with_id(gid)?
        {
            let comment =
                format!("Group {name} is not present but gid {gid} is already taken by group {holder}");
            return Ok(Report::failed(comment, Map::new()));
        }
        let added =
            super::add(cx, name.clone(), self.gid.clone(), self.system, host, self.non_unique, self.local)?;
        if let Err(error) = added.checked() {
            let comment = format!("Failed to create new group {name}: {error}");
            return Ok(Report::failed(comment, Map::new()));
        }
        let failure = self.converge(cx, self.existing()?)?;
        let mut changes = self.existing()?.describe();
        let Some((reason, failed)) = failure else {
            return Ok(Report::done(format!("New group {name} created"), changes));
        };
        changes.extend(failed);
        let comment =
            format!("Group {name} has been created but, some changes could not be applied: {reason}");
        Ok(Report::failed(comment, changes))
    }

    /// Tries every change. If any is left, gives the reasons, and as changes both what was and was not done.
    fn converge(&self, cx: &mut Context, group: Group) -> Result<Option<(String, Map)>> {
        let (name, host) = (|| self.name.clone(), Database::default);
        let mut attempts = Vec::new();
        attempts
            .extend(self.new_gid(&group).map(|gid| super::chgid(cx, name(), gid, host(), self.non_unique)));
        attempts.extend(self.new_members(&group).map(|all| super::members(cx, name(), all.clone(), host())));
        attempts
            .extend(self.to_add(&group).into_iter().map(|it| super::adduser(cx, name(), Name(it), host())));
        attempts.extend(
            self.to_delete(&group).into_iter().map(|it| super::deluser(cx, name(), Name(it), host())),
        );
        let now = self.existing()?;
        let left = self.differences(&now);
        if left.is_empty() {
            return Ok(None);
        }
        let errors = attempts.into_iter().filter_map(|attempt| attempt.and_then(Attempt::checked).err());
        let before = group.describe();
        let mut changes = now.describe();
        changes.retain(|key, value| before.get(key) != Some(&*value));
        changes.set("Failed", Value::Map(left));
        Ok(Some((errors.map(Error::into_text).collect::<Vec<_>>().join("\n"), changes)))
    }
}
