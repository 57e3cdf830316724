//! The `user` states.

use brine_value::{Map, Value};

use super::password::REDACTED;
use super::wanted::Wanted;
use crate::accounts::arguments::Name;
use crate::accounts::database::{Database, User};
use crate::error::{Error, Result};
use crate::function::{Context, Plan, Report, states};

states!(
    /// Makes a user exist with these attributes. `groups` is the whole list unless `remove_groups` is False, and
    /// `optional_groups` count only if they exist. `password` is a hash, or plain text with `hash_password`.
    #[state("user.present")]
    fn present(cx: &mut Context, wanted: Wanted) -> Result<Plan> {
        let mut wanted = wanted;
        if let Err(error) = wanted.validate() {
            return Ok(Plan::failed(error.into_text()));
        }
        // Under test=True, an earlier state may be about to create them.
        let pending = wanted.take_missing_groups()?.join(",");
        if !pending.is_empty() && !cx.is_test {
            return Ok(Plan::failed(format!("The following group(s) are not present: {pending}")));
        }
        let name = &wanted.name;
        let Some(user) = wanted.database().user(name)? else {
            let note = if pending.is_empty() { pending } else { format!(" (pending groups: {pending})") };
            let predicted = Report::pending(format!("User {name} set to be added{note}"), Map::new());
            return Ok(Plan::change(predicted, move |cx| create(cx, &wanted)));
        };
        let forbidden = wanted.forbidden_changes(&user)?;
        if !forbidden.is_empty() {
            return Ok(Plan::failed(format!(
                "Encountered error checking for needed changes. Additional info follows:\n\n{}",
                forbidden.join("\n")
            )));
        }
        let mut differences = wanted.differences(&user)?;
        if !pending.is_empty() {
            differences.set("groups (pending creation)", pending);
        }
        if differences.is_empty() {
            return Ok(Plan::unchanged(format!("User {name} is present and up to date")));
        }
        let lines: String = differences.iter().map(|(key, value)| format!("{key}: {value}\n")).collect();
        let comment = format!("The following user attributes are set to be changed:\n{lines}");
        Ok(Plan::change(Report::pending(comment, Map::new()), move |cx| update(cx, &wanted, &user)))
    }

    /// Removes a user. `purge` deletes their home and mail too, and `force` acts even if they are logged in.
    #[state("user.absent")]
    fn absent(
        _: &mut Context,
        name: Name,
        #[default_to(false)] purge: bool,
        #[default_to(false)] force: bool,
        #[default_to(false)] local: bool,
    ) -> Result<Plan> {
        let database = Database::of_host(local);
        let Some(user) = database.user(&name)? else {
            return Ok(Plan::unchanged(format!("User {name} is not present")));
        };
        Ok(Plan::change(Report::pending(format!("User {name} set for removal"), Map::new()), move |cx| {
            let groups = database.groups_of(&user)?;
            let outcome =
                super::delete(cx, name.clone(), purge, force, Database::default(), local)?.checked();
            let mut changes = Map::new();
            for group in groups {
                if database.group(&group)?.is_none() {
                    changes.set(format!("{group} group"), "removed");
                }
            }
            if outcome.is_ok() || database.user(&name)?.is_none() {
                changes.set(&*name, "removed");
            }
            Ok(match outcome.map_err(Error::into_text) {
                Ok(()) => Report::done(format!("Removed user {name}"), changes),
                Err(reason) => Report::failed(format!("Failed to remove user {name}: {reason}"), changes),
            })
        }))
    }
);

fn create(cx: &mut Context, wanted: &Wanted) -> Result<Report> {
    let (name, database) = (&wanted.name, wanted.database());
    let failure = wanted.create(cx).err().map(Error::into_text);
    let Some(user) = database.user(name)? else {
        let reason = failure.unwrap_or_else(|| "the name service does not know them".into());
        return Ok(Report::failed(format!("Failed to create new user {name}: {reason}"), Map::new()));
    };
    let mut changes = database.describe(&user)?;
    if !wanted.createhome {
        changes.set("home", "");
    }
    changes.extend(wanted.password.describe_new(wanted.password.entry(name)?.as_ref()));
    Ok(match failure {
        None => Report::done(format!("New user {name} created"), changes),
        Some(reason) => {
            Report::failed(format!("User {name} created but not set up in full: {reason}"), changes)
        }
    })
}

fn update(cx: &mut Context, wanted: &Wanted, user: &User) -> Result<Report> {
    let (name, database) = (&wanted.name, wanted.database());
    let snapshot = |user: &User| {
        let entry = wanted.password.entry(name)?;
        Ok::<_, Error>([database.describe(user)?, entry.map(|entry| entry.describe()).unwrap_or_default()])
    };
    let (before, lacked_home) = (snapshot(user)?, wanted.missing_home(user).is_some());
    let outcomes = wanted.update(cx, user)?;
    let user = database.existing_user(name)?;
    let mut changes = Map::new();
    for (old, new) in before.iter().zip(snapshot(&user)?) {
        changes.extend(new.into_iter().filter(|(key, value)| old.get(key) != Some(value)));
    }
    if let Some(hash) = changes.get_str_mut("passwd") {
        *hash = REDACTED.into();
    }
    if lacked_home && wanted.missing_home(&user).is_none() {
        changes.set("home", user.home.as_str());
    }
    let left = wanted.differences(&user)?;
    if left.is_empty() {
        return Ok(Report::done(format!("Updated user {name}"), changes));
    }
    let reasons: String =
        outcomes.into_iter().filter_map(Result::err).map(|it| "\n".to_owned() + &it.into_text()).collect();
    Ok(Report::failed(format!("These values could not be changed: {}{reasons}", Value::Map(left)), changes))
}
