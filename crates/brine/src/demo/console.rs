//! The demo's web console: on loopback, behind a password that is made for this run.

use std::fmt;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use brine_value::{Map, map};

const USER: &str = "demo";
const PASSWORD_BYTES: usize = 15;

pub struct Console {
    address: SocketAddr,
    password: String,
}

impl Console {
    pub fn choose() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot find a free TCP port")?;
        let mut secret = [0; PASSWORD_BYTES];
        fs_err::File::open("/dev/urandom")?.read_exact(&mut secret)?;
        Ok(Self { address: listener.local_addr()?, password: BASE64_URL_SAFE_NO_PAD.encode(secret) })
    }

    /// For the master's config.
    pub fn settings(&self) -> Map {
        let (host, port) = (self.address.ip().to_string(), self.address.port());
        map! {
            "rest_cherrypy" => map! { "host" => host, "port" => port, "disable_ssl" => true },
            "netapi_enable_clients" => vec!["local", "local_async", "runner", "wheel"],
            "external_auth" => map! { "sharedsecret" => map! { USER => vec![".*", "@runner", "@wheel"] } },
            "sharedsecret" => self.password.as_str(),
        }
    }
}

impl fmt::Display for Console {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { address, password } = self;
        write!(formatter, "  address   http://{address}/console/\n  user      {USER}\n  password  {password}")
    }
}
