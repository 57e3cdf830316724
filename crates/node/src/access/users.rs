//! A dict of users and their rules, as `publisher_acl` and each method of `external_auth` have.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use brine_proto::{TargetKind, TargetSpec};
use brine_target::{Glob, Target};
use brine_topology::Config;
use brine_value::Map;
use fancy_regex::Regex;
use nix::unistd::{Group, User, getgrouplist};

use super::Rights;

/// By a pattern of names, or by a group's name with `%` after it.
#[derive(Default)]
pub struct Users(Vec<(String, Rights)>);

impl Users {
    pub fn read(listed: Map, config: &Config) -> Result<Self> {
        let mut users = Vec::new();
        for (name, rules) in listed {
            let check = || {
                check_pattern(&name.to_string())?;
                let rights = Rights::parse(&rules)?;
                for target in rights.targets_for(None).flatten() {
                    Target::parse(&TargetSpec::new(TargetKind::Compound, target), &config.nodegroups)?;
                }
                anyhow::Ok(rights)
            };
            users.push((name.to_string(), check().with_context(|| format!("for {name}"))?));
        }
        Ok(Self(users))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn lists_literally(&self, user: &str) -> bool {
        self.0.iter().any(|(pattern, _)| pattern == user)
    }

    /// `None` if the user may do nothing. As in Salt, `*` is for those whom nothing else names, unless `is_permissive`.
    pub fn rights_of(&self, user: &str, is_in: impl Fn(&str) -> bool, is_permissive: bool) -> Option<Rights> {
        let is_named = |pattern: &str| pattern != "*" && !pattern.ends_with('%') && fits(pattern, user);
        let gets_common_rules = is_permissive || !self.0.iter().any(|(pattern, _)| is_named(pattern));
        let mut rights = Rights::default();
        for (pattern, listed) in &self.0 {
            let is_for_user = is_named(pattern) || (pattern == "*" && gets_common_rules);
            if is_for_user || pattern.strip_suffix('%').is_some_and(&is_in) {
                rights.add(listed);
            }
        }
        (!rights.is_empty()).then_some(rights)
    }
}

/// It may wait for a directory server.
pub fn groups_of(user: &User) -> Vec<String> {
    let ids = CString::new(user.name.as_str()).ok().and_then(|name| getgrouplist(&name, user.gid).ok());
    ids.into_iter().flatten().filter_map(|id| Some(Group::from_gid(id).ok()??.name)).collect()
}

pub fn check_pattern(pattern: &str) -> Result<()> {
    let is_glob = !pattern.contains(['(', ')', '\\', '^', '$', '|']);
    ensure!(
        is_glob || Regex::new(pattern).is_ok(),
        "`{pattern}` in the ACL is no glob and no regular expression"
    );
    Ok(())
}

/// As a glob, or as a regular expression. A plain name stands only for itself, even with a dot in it.
pub fn fits(pattern: &str, name: &str) -> bool {
    let is_plain = pattern.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c));
    let as_regex =
        || Regex::new(&format!(r"\A(?:{pattern})\z")).is_ok_and(|it| it.is_match(name).unwrap_or(false));
    Glob::new(pattern).matches(name) || (!is_plain && as_regex())
}
