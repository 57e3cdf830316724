//! The node as its HTTP interface sees it. A request gets in only with a [`Session`], whose rights it then has.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use brine_proto::local::{Credentials, Password, Request};
use brine_topology::Config;
use brine_value::Value;
use tokio::sync::watch;

use crate::access::{LoginError, Session, Source};
use crate::socket::{Responses, Services, Visit};

/// It may be used from any thread that has a runtime.
#[derive(Clone)]
pub struct Gate(pub(crate) Services);

/// What serves HTTP for a relay whose config asks for it.
#[derive(Clone, Copy, Debug)]
pub struct Front {
    pub check: fn(&Config) -> Result<()>,
    /// Returns once it listens.
    pub start: fn(Gate) -> Result<()>,
}

impl Gate {
    pub fn config(&self) -> Arc<Config> {
        self.0.config()
    }

    /// Changes at each reload.
    pub fn configs(&self) -> watch::Receiver<Arc<Config>> {
        self.0.configs.clone()
    }

    /// The keys of `external_auth`.
    pub fn login_methods(&self) -> Vec<String> {
        self.0.acl().methods.iter().map(|method| method.name.clone()).collect()
    }

    /// By `netapi_enable_clients`.
    pub fn enables_client(&self, name: &str) -> bool {
        self.0.acl().http_clients.iter().any(|enabled| enabled == name)
    }

    /// Gives a token. `lifetime` is the user's wish, in seconds.
    pub async fn log_in(
        &self,
        password: Password,
        from: IpAddr,
        lifetime: Option<Value>,
    ) -> Result<(String, Session), LoginError> {
        self.0.log_in(password, Source::Address(from), lifetime).await
    }

    /// For one request.
    pub async fn authenticate(&self, credentials: Credentials, from: IpAddr) -> Result<Session, LoginError> {
        self.0.authenticate(credentials, Source::Address(from)).await
    }

    pub fn session(&self, token: &str) -> Result<Session, LoginError> {
        self.0.session(token)
    }

    pub async fn log_out(&self, token: String) -> Result<(), LoginError> {
        self.0.log_out(token).await
    }

    /// `None` if the user has made too many requests. This one counts as open while its `Visit` is kept.
    pub fn ask(&self, session: &Session, request: Request) -> Option<(Responses, Visit)> {
        let visit = self.0.logins.over_http.admit(session.login.user.clone())?;
        let (client, responses) = session.client();
        self.0.answer(request, client);
        Some((responses, visit))
    }
}
