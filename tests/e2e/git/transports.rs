//! Real servers on loopback: `sshd`, and `git http-backend` behind TLS.

use std::net::TcpStream;
use std::path::Path;

use serde_json::json;

use super::{Repository, masterless, with_gitfs};
use crate::fleet::{Fleet, Ran, Running, in_repository, program, wait_for, wait_until};

pub const PASSWORD: &str = "hunter2 /@";
const READ: &str = "call cp.get_file_str salt://text";

fn shell(fleet: &Fleet, script: &str) -> Ran {
    Running::start(program(Path::new("sh")).args(["-ec", script]).current_dir(fleet.path(""))).finish()
}

/// Starts `git_server.py`, whose certificate is `web.crt`, and gives its address.
pub fn web_server(fleet: &Fleet) -> (Running, String) {
    let certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=web \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false -keyout web.key -out web.crt";
    shell(fleet, certify).succeeds();
    let mut command = program(Path::new("python3"));
    let server =
        Running::start(command.arg(in_repository("tests/e2e/git/git_server.py")).current_dir(fleet.path("")));
    let port =
        wait_for("the server's port", || server.stdout().trim().parse::<u16>().map_err(|_| server.stderr()));
    (server, format!("127.0.0.1:{port}"))
}

#[test]
fn https_needs_a_trusted_server_and_a_password_that_is_written_nowhere() {
    let fleet = Fleet::new();
    let states = Repository::new(&fleet, "states", &[("text", "first")]);
    let (_server, address) = web_server(&fleet);
    let minion = with_gitfs(masterless(&fleet, "a"), json!([format!("https://{address}/git/states")]));
    minion.set("gitfs_user", "me").set("gitfs_password", "hunter2 wrong");
    minion.brine(READ).prints("never been fetched").prints("certificate");
    let refused =
        minion.set("ca_bundle", json!(fleet.path("web.crt"))).brine(READ).prints("Authentication failed");
    assert!(!refused.to_string().contains("hunter2"), "{refused}");
    minion.set("gitfs_password", PASSWORD).brine(READ).succeeds().prints("first");

    states.commit("--amend", &[("text", "second")]);
    let remote =
        json!({format!("https://me:hunter2%20%2F%40@{address}/git/states"): [{"ssl_verify": false}]});
    minion.set("gitfs_password", ()).set("ca_bundle", ()).set("gitfs_remotes", json!([remote]));
    // It notes the arguments of every `git`.
    minion.write(
        "bin/git",
        &format!(
            "#!/bin/sh\necho \"$@\" >> {}\nPATH=${{PATH#*:}} exec git \"$@\"\n",
            minion.path("var/arguments").display()
        ),
    );
    shell(&fleet, &format!("chmod +x {}", minion.path("bin/git").display())).succeeds();
    let path = format!("{}:{}", minion.path("bin").display(), std::env::var("PATH").unwrap());
    Running::start(minion.command(READ).env("PATH", path)).finish().succeeds().prints("second");
    assert!(fs_err::read_to_string(minion.path("var/arguments")).unwrap().contains("fetch"));
    shell(&fleet, &format!("grep -r hunter2 {}", minion.path("var").display())).exits(1);
}

#[test]
fn ssh_needs_a_known_host_and_takes_a_key_with_a_passphrase() {
    let fleet = Fleet::new();
    let states = Repository::new(&fleet, "states", &[("text", "first")]);
    let keys = "for key in host other; do ssh-keygen -qt ed25519 -N '' -f $key; done
        ssh-keygen -qt ed25519 -a 1 -N 'open sesame' -f 'deploy key'; cp 'deploy key.pub' authorized";
    shell(&fleet, keys).succeeds();
    let (address, here) = (fleet.stock_addresses("sshd").0, fleet.path(""));
    let unpacked = fs_err::canonicalize(in_repository("target/sshd")).expect("tests/run unpacks it");
    let (folder, root) = (here.display(), unpacked.display());
    let mut config = format!(
        "ListenAddress {address}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\n\
         StrictModes no\nPidFile none\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    );
    // Later releases are several programs, and punish a failed login.
    for (key, name) in [("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")] {
        if unpacked.join("usr/lib/openssh").join(name).exists() {
            config += &format!("{key} {root}/usr/lib/openssh/{name}\nPerSourcePenalties no\n");
        }
    }
    fs_err::write(fleet.path("sshd_config"), config).unwrap();
    // The accounts and the folder that it needs exist only in its own mount namespace.
    let start = format!(
        "printf 'git:*:0:0::{folder}:/bin/sh\\nsshd:*:65534:65534::/:/bin/false\\n' > passwd
         mount --bind passwd /etc/passwd; mount -t tmpfs -o mode=755 run /run; mkdir -m 755 /run/sshd
         LD_LIBRARY_PATH={root}/usr/lib/$(uname -m)-linux-gnu exec {root}/usr/sbin/sshd -D -e -f {folder}/sshd_config"
    );
    let mut server = Running::start(
        program(Path::new("unshare")).args(["--mount", "sh", "-ec", &start]).current_dir(&here),
    );
    wait_until("sshd to listen", || {
        assert!(server.is_running(), "{}", server.stderr());
        TcpStream::connect(address).is_ok()
    });

    let minion =
        with_gitfs(masterless(&fleet, "a"), json!([format!("ssh://git@{address}{}", states.0.display())]));
    minion.set("gitfs_privkey", json!(fleet.path("deploy key"))).set("gitfs_passphrase", "wrong");
    let trust = |file, key| {
        let key = fs_err::read_to_string(fleet.path(key)).unwrap();
        minion.write(file, &format!("[{}]:{} {key}", address.ip(), address.port()));
    };
    minion.brine(READ).prints("Host key verification failed");
    trust(".ssh/known_hosts", "other.pub");
    minion.brine(READ).prints("Host key verification failed");
    trust(".ssh/known_hosts", "host.pub");
    minion.brine(READ).prints("Permission denied");
    fs_err::rename(minion.path(".ssh/known_hosts"), minion.path("hosts")).unwrap();
    minion.set("git_known_hosts", json!(minion.path("hosts"))).set("gitfs_passphrase", "open sesame");
    minion.brine(READ).succeeds().prints("first");
}
