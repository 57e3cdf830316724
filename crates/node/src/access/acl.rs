//! The config's `publisher_acl`, `publisher_acl_blacklist` and `external_auth`.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_proto::Work;
use brine_topology::Config;
use brine_value::{Map, Value};
use nix::unistd::User;

use super::Rights;
use super::eauth::Method;
use super::rights::items;
use super::tokens::Login;
use super::users::{Users, check_pattern, fits, groups_of};

const DEFAULT_TOKEN_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MAX_TOKEN_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;

#[derive(Default)]
pub struct Acl {
    local_users: Users,
    barred_users: Vec<String>,
    barred_functions: Vec<String>,
    pub methods: Vec<Method>,
    pub http_clients: Vec<String>,
    is_permissive: bool,
    token_lifetime: Duration,
    /// `True`, or lists of users by method.
    who_chooses_lifetime: Value,
}

impl Acl {
    pub fn read(config: &Config) -> Result<Self> {
        let option =
            |key| config.master_options.get_str(key).filter(|it| config.role.is_relay() && it.is_truthy());
        let dict = |key| match option(key) {
            Some(value) => value.as_map().cloned().with_context(|| format!("`{key}` must be a dict")),
            None => Ok(Map::new()),
        };
        let method = |(name, entries): (&Value, &Value)| {
            Method::read(name.to_string(), entries, config)
                .with_context(|| format!("in `external_auth`, under `{name}`"))
        };
        let lifetime =
            |seconds| token_lifetime(seconds).context("`token_expire` must be a number of seconds");
        let mut barred = dict("publisher_acl_blacklist")?;
        let mut take =
            |key| items(&barred.remove_str(key).unwrap_or_default()).iter().map(Value::to_string).collect();
        let acl = Self {
            local_users: Users::read(dict("publisher_acl")?, config).context("in `publisher_acl`")?,
            barred_users: take("users"),
            barred_functions: take("modules"),
            methods: dict("external_auth")?.iter().map(method).collect::<Result<_>>()?,
            http_clients: option("netapi_enable_clients")
                .into_iter()
                .flat_map(items)
                .map(Value::to_string)
                .collect(),
            is_permissive: option("permissive_acl").is_some(),
            token_lifetime: option("token_expire").map_or(Ok(DEFAULT_TOKEN_LIFETIME), lifetime)?,
            who_chooses_lifetime: option("token_expire_user_override").cloned().unwrap_or_default(),
        };
        acl.barred_users
            .iter()
            .chain(&acl.barred_functions)
            .try_for_each(|pattern| check_pattern(pattern))?;
        ensure!(barred.is_empty(), "`publisher_acl_blacklist` has only `users` and `modules`");
        ensure!(
            !acl.admits_others()
                || ![&config.pki_dir, &config.cache_dir]
                    .iter()
                    .any(|it| Some(&***it) == config.socket.parent()),
            "`publisher_acl` and `external_auth` open the socket's folder to all users, so `sock_dir` must differ from \
             `pki_dir` and `cachedir`"
        );
        Ok(acl)
    }

    pub fn admits_others(&self) -> bool {
        !self.local_users.is_empty() || !self.methods.is_empty()
    }

    /// `None` if the user of this host may do nothing. It may wait for a directory server.
    pub fn rights_of(&self, user: &User) -> Option<Rights> {
        let groups = groups_of(user);
        let rights =
            self.local_users.rights_of(&user.name, |group| groups.iter().any(|it| it == group), false);
        rights.filter(|_| !self.bars_user(&user.name))
    }

    /// The same for a user of `external_auth`.
    pub fn rights_of_login(&self, Login { eauth, user, groups, .. }: &Login) -> Option<Rights> {
        let is_in = |group: &str| groups.iter().any(|it| it == group);
        self.method(eauth)?.users.rights_of(user, is_in, self.is_permissive).filter(|_| !self.bars_user(user))
    }

    pub fn method(&self, name: &str) -> Option<&Method> {
        self.methods.iter().find(|method| method.name == name)
    }

    /// As in Salt, the wish of a user who may not choose counts for nothing.
    pub fn token_lifetime(&self, eauth: &str, user: &str, wish: Option<&Value>) -> Duration {
        let may_choose = match &self.who_chooses_lifetime {
            Value::Map(by_method) => {
                by_method.get_str(eauth).is_some_and(|it| items(it).contains(&user.into()))
            }
            anyone => *anyone == Value::Bool(true),
        };
        wish.filter(|_| may_choose).and_then(token_lifetime).unwrap_or(self.token_lifetime)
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

fn token_lifetime(seconds: &Value) -> Option<Duration> {
    let seconds = seconds.to_string().parse::<f64>().ok().filter(|seconds| *seconds > 0.0)?;
    Some(Duration::from_secs_f64(seconds.min(MAX_TOKEN_SECONDS)))
}
