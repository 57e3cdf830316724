//! Archives, git repositories, INI files and HTTP.

mod archive;
mod git;
mod ini;
mod web;

use crate::debian_root::shell;

/// Serves /srv/www over HTTP on ports 8000 and 8001 and over HTTPS on 8443, with the self-signed /tmp/cert.pem.
/// Port 8000 is a proxy too. Requests are noted in /tmp/asked.
fn serve() {
    std::fs::write("/tmp/server.py", include_str!("content/server.py")).unwrap();
    shell(
        "mkdir -p /srv/www; cd /tmp
         openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
             -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem
         python3 server.py >/dev/null 2>&1",
    );
}

/// The requests since the last call, each with its credentials.
fn asked() -> String {
    shell("touch /tmp/asked; cat /tmp/asked; : >/tmp/asked")
}
