//! `mysql.*`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use mysql_async::{ClientIdentity, Opts, OptsBuilder, SslOpts};

use crate::Options;

const SECTION: &str = "mysql";

pub struct Settings {
    pub options: Opts,
    /// For messages.
    pub place: String,
}

impl Settings {
    pub fn read(options: &Options) -> Result<Self> {
        // Salt's manual has `None` for a setting that is not used, which is text in YAML.
        let is_set = |text: &String| !text.eq_ignore_ascii_case("none");
        let [host, user, password, database] = ["host", "user", "pass", "db"]
            .map(|name| Some(options.text(SECTION, name).unwrap_or_else(|| "salt".into())).filter(is_set));
        let [socket, ca, certificate, key] = ["unix_socket", "ssl_ca", "ssl_cert", "ssl_key"]
            .map(|name| options.text(SECTION, name).filter(is_set));
        let (host, port) =
            (host.unwrap_or_else(|| "localhost".into()), options.parsed(SECTION, "port")?.unwrap_or(3306));
        // The execution module shares the setting, and it may be for another server than `host`.
        let socket = socket.filter(|_| host == "localhost");
        let address = socket.clone().unwrap_or_else(|| format!("{host}:{port}"));

        ensure!(key.is_none() || certificate.is_some(), "`mysql.ssl_key` needs `mysql.ssl_cert`");
        for path in [&ca, &certificate, &key].into_iter().flatten() {
            ensure!(
                std::fs::File::open(path).is_ok(),
                "cannot read {path}, which a `mysql.ssl_*` setting names"
            );
        }
        let file = |path: &String| PathBuf::from(path).into();
        let identity =
            certificate.as_ref().map(|it| ClientIdentity::new(file(it), file(key.as_ref().unwrap_or(it))));
        let tls = (socket.is_none() && (ca.is_some() || identity.is_some())).then(|| {
            SslOpts::default()
                .with_root_certs(ca.iter().map(file).collect())
                .with_disable_built_in_roots(ca.is_some())
                .with_danger_accept_invalid_certs(ca.is_none())
                .with_client_identity(identity)
        });
        let place = format!("{address}/{}", database.as_deref().unwrap_or_default());
        let builder =
            OptsBuilder::default().ip_or_hostname(host).tcp_port(port).socket(socket).prefer_socket(false);
        Ok(Self { options: builder.user(user).pass(password).db_name(database).ssl_opts(tls).into(), place })
    }
}
