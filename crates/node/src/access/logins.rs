//! Logging in by `external_auth`: the check of a password, the limits on guessing, and the rights that follow.

use std::collections::HashMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use brine_proto::local::{Credentials, Password};
use brine_topology::Config;
use brine_value::{Value, map};
use nix::unistd::Uid;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use super::tokens::{Login, Tokens};
use super::{Acl, Rights, audit};
use crate::clock;
use crate::socket::{Client, Responses, Services, Visitors};
use crate::throttle::Throttle;

/// Only failures count, since programs log in for every call. No name is locked as such, or anyone could lock it.
const FAILURES_FOR_A_NAME: Throttle = Throttle::every(Duration::from_secs(6), 10);
const FAILURES_FOR_ALL_NAMES: Throttle = Throttle::every(Duration::from_secs(2), 30);
/// With so many sources failing, a new one counts as failing too.
const MAX_FAILING_SOURCES: usize = 100_000;
const MAX_CHECKS_AT_ONCE: usize = 8;
/// Hides how far the check came, and with that whether the name exists.
const FAILURE_TAKES: Duration = Duration::from_millis(500);
const MAX_NAME_BYTES: usize = 256;
const MAX_PASSWORD_BYTES: usize = 1024;
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Logins {
    tokens: Tokens,
    /// With the config that it was read from.
    acl: Mutex<Option<(Arc<Config>, Arc<Acl>)>>,
    failures: Mutex<HashMap<(Source, Option<String>), Throttle>>,
    checks: Arc<Semaphore>,
    pub over_http: Visitors<String>,
}

/// Where a password comes from.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Source {
    Address(IpAddr),
    Local(Uid),
}

/// A login, with the rights that the config gives it now.
#[derive(Clone)]
pub struct Session {
    pub login: Arc<Login>,
    rights: Arc<Rights>,
    is_name_proven: bool,
}

/// Each starts with Salt's words, which scripts match on.
#[derive(Debug, thiserror::Error)]
pub enum LoginError {
    #[error(
        "Authentication error occurred: wrong name, password or eauth, or `external_auth` has no rules for the user"
    )]
    Password,
    #[error("Authentication error occurred: the token is unknown or has expired; log in again")]
    Token,
    #[error("Authentication error occurred: too many failed logins; wait a few seconds")]
    TooMany,
    #[error("Authentication error occurred: the node cannot complete a login; its log says why")]
    Broken,
}

impl Logins {
    pub fn new(config: &Config) -> Self {
        let (tokens, checks) = (Tokens::new(&config.cache_dir), Semaphore::new(MAX_CHECKS_AT_ONCE).into());
        // Above the socket's limits, since one account often serves a whole application.
        let over_http = Visitors::new(512, Throttle::new(500, 5000));
        Self { tokens, acl: Mutex::default(), failures: Mutex::default(), checks, over_http }
    }

    /// Reads the tokens now, and removes them as they expire.
    pub fn keep(self: Arc<Self>) -> impl Future<Output = ()> {
        self.tokens.load();
        async move {
            loop {
                let (now, logins) = (clock::now(), self.clone());
                self.failures
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .retain(|_, it| !it.is_rested(now));
                if self.tokens.has_expired()
                    && let Ok(Err(error)) = spawn_blocking(move || logins.tokens.remove_expired()).await
                {
                    log::error!("cannot remove an expired token: {error}");
                }
                sleep(SWEEP_INTERVAL).await;
            }
        }
    }

    fn limits(source: Source, user: &str) -> [((Source, Option<String>), Throttle); 2] {
        let source = source.network();
        [((source, None), FAILURES_FOR_ALL_NAMES), ((source, Some(user.to_owned())), FAILURES_FOR_A_NAME)]
    }

    fn check_failures(&self, source: Source, user: &str) -> Result<(), LoginError> {
        let failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = |key| failures.get(&key).copied().is_none_or(|mut rate| rate.allow(clock::now()));
        let is_let_in = Self::limits(source, user).into_iter().all(|(key, _)| has_room(key));
        (is_let_in && failures.len() < MAX_FAILING_SOURCES).then_some(()).ok_or(LoginError::TooMany)
    }

    fn count_failure(&self, source: Source, user: &str) {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        for (key, rate) in Self::limits(source, user) {
            failures.entry(key).or_insert(rate).allow(clock::now());
        }
    }
}

impl Services {
    /// A config is checked before it gets here.
    pub fn acl(&self) -> Arc<Acl> {
        let (config, mut acl) =
            (self.config(), self.logins.acl.lock().unwrap_or_else(PoisonError::into_inner));
        acl.take_if(|(read_from, _)| !Arc::ptr_eq(read_from, &config));
        acl.get_or_insert_with(|| (config.clone(), Acl::read(&config).unwrap_or_default().into())).1.clone()
    }

    /// For one request.
    pub async fn authenticate(
        &self,
        credentials: Credentials,
        source: Source,
    ) -> Result<Session, LoginError> {
        match credentials {
            Credentials::Password(password) => self.check_password(password, source, None).await,
            Credentials::Token(token) => self.session(&token),
        }
    }

    /// Gives a token. `lifetime` is the user's wish, in seconds.
    pub async fn log_in(
        &self,
        password: Password,
        source: Source,
        lifetime: Option<Value>,
    ) -> Result<(String, Session), LoginError> {
        let session = self.check_password(password, source, lifetime).await?;
        let (logins, login) = (self.logins.clone(), session.login.clone());
        Ok((blocking(move || logins.tokens.issue(login)).await?, session))
    }

    pub fn session(&self, token: &str) -> Result<Session, LoginError> {
        self.logins.tokens.find(token).and_then(|login| self.session_of(login)).ok_or(LoginError::Token)
    }

    pub async fn log_out(&self, token: String) -> Result<(), LoginError> {
        let (logins, Session { login, .. }) = (self.logins.clone(), self.session(&token)?);
        audit::record(&self.config(), &login.user, "logout", map! { "eauth" => login.eauth.as_str() });
        blocking(move || Ok(logins.tokens.revoke(&token)?)).await
    }

    async fn check_password(
        &self,
        Password { eauth, username: user, password }: Password,
        source: Source,
        lifetime: Option<Value>,
    ) -> Result<Session, LoginError> {
        let is_name =
            |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control);
        let is_password = (1..=MAX_PASSWORD_BYTES).contains(&password.len()) && !password.contains('\0');
        if !(is_name(&user) && is_name(&eauth) && is_password) {
            return Err(LoginError::Password);
        }
        // Before the queue, so that it holds up nobody, and after, so that guesses sent at once all count.
        self.logins.check_failures(source, &user)?;
        let turn = self.logins.checks.clone().acquire_owned().await;
        self.logins.check_failures(source, &user)?;
        let (services, started) = (self.clone(), Instant::now());
        // It runs to its end even if the caller hangs up, so no guess escapes the count.
        let check = move || {
            let (_turn, acl, config) = (turn, services.acl(), services.config());
            let verified = acl.method(&eauth).map_or(Ok(None), |method| method.verify(&user, &password));
            let is_admitted = match (source, &config.http) {
                (Source::Address(address), Some(http)) => http.admits(&user, address),
                _ => true,
            };
            let start = clock::since_epoch();
            let expire = start + acl.token_lifetime(&eauth, &user, lifetime.as_ref());
            let session = verified.map(|groups| {
                let login =
                    Login { eauth: eauth.clone(), user: user.clone(), groups: groups?, start, expire };
                services.session_of(login.into()).filter(|_| is_admitted)
            });
            let has_passed = matches!(session, Ok(Some(_)));
            if !has_passed {
                services.logins.count_failure(source, &user);
            }
            let details = map! { "eauth" => eauth, "from" => source.to_string() };
            audit::record(&config, &user, if has_passed { "login" } else { "login_failed" }, details);
            session
        };
        let session = blocking(check).await?;
        if session.is_none() {
            sleep_until(started + FAILURE_TAKES).await;
        }
        session.ok_or(LoginError::Password)
    }

    fn session_of(&self, login: Arc<Login>) -> Option<Session> {
        let acl = self.acl();
        let is_name_proven = acl.method(&login.eauth)?.vouches_for(&login.user);
        Some(Session { rights: acl.rights_of_login(&login)?.into(), is_name_proven, login })
    }
}

impl Session {
    /// For `webhook_disable_auth`: it may only send events, and owns no job.
    pub fn for_open_hooks() -> Self {
        let (eauth, groups, start, expire) = Default::default();
        let rights = Rights::parse(&map! { "@event" => "send" }.into()).unwrap_or_default().into();
        let login = Login { eauth, user: "(webhook)".into(), groups, start, expire }.into();
        Self { login, rights, is_name_proven: false }
    }

    /// The user's rules, as the config has them.
    pub fn rules(&self) -> Vec<Value> {
        self.rights.written()
    }

    pub(crate) fn client(&self) -> (Client, Responses) {
        let (mut client, responses) = Client::new(self.login.user.clone());
        client.rights = Some(self.rights.clone());
        (client.is_by_acl, client.is_name_proven) = (true, self.is_name_proven);
        (client, responses)
    }
}

impl Source {
    /// One host may have a whole /64 of IPv6.
    fn network(self) -> Self {
        match self {
            Self::Address(IpAddr::V6(address)) => {
                Self::Address(IpAddr::V6((address.to_bits() >> 64 << 64).into()))
            }
            other => other,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(formatter),
            Self::Local(uid) => write!(formatter, "uid {uid}"),
        }
    }
}

/// The cause of a failure is for the operator, not for whoever is logging in.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, LoginError> {
    let done = spawn_blocking(work).await.unwrap_or_else(|error| Err(error.into()));
    done.inspect_err(|error| log::error!("external_auth: {error:#}")).map_err(|_| LoginError::Broken)
}
