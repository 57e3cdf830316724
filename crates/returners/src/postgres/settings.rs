//! `returner.pgjsonb.*`, with the meanings that libpq gives them.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use brine_modules::http::Tls;
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Options;

pub const SECTION: &str = "returner.pgjsonb";
const DEFAULT_CONNECT_SECONDS: u16 = 10;

pub struct Settings {
    pub config: Config,
    /// For messages.
    pub place: String,
    /// For connecting, with every host tried.
    pub patience: Duration,
    tls: Tls,
    checks_name: bool,
}

impl Settings {
    pub fn read(options: &Options) -> Result<Self> {
        // Salt's manual has `None` for a setting that is not used, which is text in YAML.
        let text =
            |name| options.text(SECTION, name).filter(|text| !(name.starts_with("ssl") && text == "None"));
        let [hosts, user, password, database] =
            [("host", "localhost"), ("user", "salt"), ("pass", "salt"), ("db", "salt")]
                .map(|(name, default)| text(name).unwrap_or_else(|| default.into()));
        let port = options.parsed(SECTION, "port")?.unwrap_or(5432);
        let seconds = options.parsed(SECTION, "connect_timeout")?.filter(|seconds| *seconds > 0);
        let timeout = Duration::from_secs(seconds.unwrap_or(DEFAULT_CONNECT_SECONDS).into());

        ensure!(text("sslcrl").is_none(), "`{SECTION}.sslcrl` is not supported; remove it");
        let (mode, root) = (text("sslmode").unwrap_or_else(|| "prefer".into()), text("sslrootcert"));
        let (ssl_mode, verifies) = match &*mode {
            "disable" => (SslMode::Disable, false),
            "allow" | "prefer" => (SslMode::Prefer, false),
            "require" => (SslMode::Require, root.is_some()),
            "verify-ca" | "verify-full" => (SslMode::Require, true),
            _ => {
                bail!("`{SECTION}.sslmode` must be disable, allow, prefer, require, verify-ca or verify-full")
            }
        };
        let ca_bundle = root.filter(|root| root != "system");
        let checks_name = mode == "verify-full" || ca_bundle.is_none();
        let client_files = [text("sslcert"), text("sslkey")].into_iter().flatten().collect();

        let mut config = Config::new();
        config.user(user).password(password).dbname(&database).port(port).application_name("brine");
        config.connect_timeout(timeout).ssl_mode(if hosts.starts_with('/') {
            SslMode::Disable
        } else {
            ssl_mode
        });
        hosts.split(',').for_each(|host| _ = config.host(host.trim()));
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(Self {
            place: format!("{hosts}:{port}/{database}"),
            patience: timeout * config.get_hosts().len() as u32,
            tls: Tls { verifies, ca_bundle, client_files },
            checks_name,
            config,
        })
    }

    /// The files are read for each connection, so a renewed certificate needs no reload.
    pub fn tls(&self) -> Result<MakeRustlsConnect> {
        let config = if self.checks_name { self.tls.config() } else { self.tls.config_for_any_name() };
        Ok(MakeRustlsConnect::new((*config?).clone()))
    }
}
