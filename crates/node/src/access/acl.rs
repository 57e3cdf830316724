//! The config's `publisher_acl` and `publisher_acl_blacklist`.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use brine_proto::{TargetKind, TargetSpec, Work};
use brine_target::{Glob, Target};
use brine_topology::Config;
use brine_value::{Map, Value};
use fancy_regex::Regex;
use nix::unistd::{Group, User, getgrouplist};

use super::Rights;
use super::rights::items;

#[derive(Default)]
pub struct Acl {
    /// By a pattern of names, or by a group's name with `%` after it.
    users: Vec<(String, Rights)>,
    barred_users: Vec<String>,
    barred_functions: Vec<String>,
}

impl Acl {
    pub fn read(config: &Config) -> Result<Self> {
        let dict = |key| match config
            .master_options
            .get_str(key)
            .filter(|it| config.role.is_relay() && it.is_truthy())
        {
            Some(value) => value.as_map().cloned().with_context(|| format!("`{key}` must be a dict")),
            None => Ok(Map::new()),
        };
        let mut users = Vec::new();
        for (name, rules) in dict("publisher_acl")? {
            let check = || {
                let rights = Rights::parse(&rules)?;
                for target in rights.targets_for(None).flatten() {
                    Target::parse(&TargetSpec::new(TargetKind::Compound, target), &config.nodegroups)?;
                }
                anyhow::Ok(rights)
            };
            users.push((
                name.to_string(),
                check().with_context(|| format!("in `publisher_acl`, for {name}"))?,
            ));
        }
        let mut barred = dict("publisher_acl_blacklist")?;
        let mut take =
            |key| items(&barred.remove_str(key).unwrap_or_default()).iter().map(Value::to_string).collect();
        let acl = Self { users, barred_users: take("users"), barred_functions: take("modules") };
        let names = acl.users.iter().map(|(name, _)| name);
        for pattern in names.chain(&acl.barred_users).chain(&acl.barred_functions) {
            let is_glob = !pattern.contains(['(', ')', '\\', '^', '$', '|']);
            ensure!(
                is_glob || Regex::new(pattern).is_ok(),
                "`{pattern}` in the ACL is no glob and no regular expression"
            );
        }
        ensure!(barred.is_empty(), "`publisher_acl_blacklist` has only `users` and `modules`");
        ensure!(
            !acl.admits_others()
                || ![&config.pki_dir, &config.cache_dir]
                    .iter()
                    .any(|it| Some(&***it) == config.socket.parent()),
            "`publisher_acl` opens the socket's folder to all users, so `sock_dir` must differ from `pki_dir` and `cachedir`"
        );
        Ok(acl)
    }

    pub fn admits_others(&self) -> bool {
        !self.users.is_empty()
    }

    /// `None` if the user may do nothing. It may wait for a directory server.
    pub fn rights_of(&self, user: &User) -> Option<Rights> {
        let is_in = |group: &str| {
            let groups =
                CString::new(user.name.as_str()).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
            Group::from_name(group)
                .ok()
                .flatten()
                .zip(groups)
                .is_some_and(|(group, all)| all.contains(&group.gid))
        };
        let is_named = |pattern: &str| pattern != "*" && fits(pattern, &user.name);
        let has_own_rules = self.users.iter().any(|(pattern, _)| is_named(pattern));
        let mut rights = Rights::default();
        for (pattern, listed) in &self.users {
            // As in Salt, `*` is for those whom nothing else names.
            if pattern
                .strip_suffix('%')
                .map_or(is_named(pattern) || (pattern == "*" && !has_own_rules), is_in)
            {
                rights.add(listed);
            }
        }
        (!rights.is_empty() && !self.bars_user(&user.name)).then_some(rights)
    }

    /// The blacklist holds for root and for reactions too.
    pub fn bars(&self, user: &str, work: &Work) -> bool {
        let is_barred = |name: &str| {
            let module = name.split('.').next().unwrap_or_default();
            self.barred_functions.iter().any(|pattern| pattern == module || fits(pattern, name))
        };
        self.bars_user(user) || work.calls().iter().any(|call| is_barred(&call.function))
    }

    fn bars_user(&self, name: &str) -> bool {
        self.barred_users.iter().any(|pattern| fits(pattern, name))
    }
}

/// As a glob, or as a regular expression. A plain name stands only for itself, even with a dot in it.
fn fits(pattern: &str, name: &str) -> bool {
    let is_plain = pattern.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c));
    let as_regex =
        || Regex::new(&format!(r"\A(?:{pattern})\z")).is_ok_and(|it| it.is_match(name).unwrap_or(false));
    Glob::new(pattern).matches(name) || (!is_plain && as_regex())
}
