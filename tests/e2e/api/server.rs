//! The listener: TLS, limits, its config, and input that is no request.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{Served, as_user, master};
use crate::fleet::{Fleet, Http, Node, Ran, Running, binary, program, wait_until};

fn run(relay: &Node, line: &str) -> Ran {
    Running::start(program(Path::new("sh")).args(["-c", line]).current_dir(relay.dir())).finish()
}

/// Writes `NAME.crt` and `NAME.key`.
pub fn certify(relay: &Node, name: &str) {
    let request =
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=top -addext subjectAltName=IP:127.0.0.1";
    run(relay, &format!("{request} -out {name}.crt -keyout {name}.key")).succeeds();
}

pub fn with_tls(fleet: &Fleet, relay: &Node) -> Http {
    certify(relay, "api");
    fleet.serve_http(relay, json!({"ssl_crt": relay.path("api.crt"), "ssl_key": relay.path("api.key")}))
}

fn address(http: &Http) -> &str {
    http.url.split_once("//").unwrap().1
}

/// What comes back for these bytes, all of which are sent first.
fn exchange(http: &Http, bytes: &[u8]) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(address(http)).unwrap(), Vec::new());
    stream.write_all(bytes).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let _ = stream.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into()
}

#[test]
fn tls_serves_old_and_new_clients_and_a_reload_takes_a_renewed_certificate() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    let https = with_tls(&fleet, &top);
    top.start();
    let trusts = |name, version| {
        let client = format!("openssl s_client -quiet -verify_return_error {version} -CAfile {name}.crt");
        let request = r"GET / HTTP/1.1\r\nConnection: close\r\n\r\n";
        run(&top, &format!("printf '{request}' | {client} -connect {}", address(&https)))
            .stdout
            .contains("Welcome")
    };
    assert!(trusts("api", "-tls1_2") && trusts("api", "-tls1_3"));
    assert!(!exchange(&https, b"GET / HTTP/1.1\r\n\r\n").contains("Welcome"));

    certify(&top, "next");
    run(&top, "cp api.crt old.crt && cp next.crt api.crt").succeeds();
    top.signal(Signal::SIGHUP);
    top.wait_for_log("api.crt with the key");
    assert!(trusts("old", "") && !trusts("next", ""));
    run(&top, "cp next.key api.key").succeeds();
    top.reload();
    wait_until("the new certificate", || trusts("next", ""));
}

#[test]
fn a_mistake_in_the_block_stops_the_node_and_names_the_fix() {
    let (fleet, taken) = (Fleet::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    for (block, fix) in [
        ("disable_ssl: True".to_owned(), "api.conf:1"),
        (format!("port: {port}"), "`ssl_crt` of `rest_cherrypy` is missing"),
        (format!("port: {port}\n  ssl_crt: /no/such.crt\n  ssl_key: /no/such.key"), "/no/such.crt"),
        (format!("port: {port}\n  disable_ssl: True\n  authorized_ips: [nonsense]"), "api.conf:4"),
        (format!("port: {port}\n  disable_ssl: True"), "change `port`"),
        (format!("port: {port}\n  disable_ssl: True\n  webhok_url: x"), "`webhook_url`"),
    ] {
        let top = fleet.relay("top");
        top.write("master.d/api.conf", &format!("rest_cherrypy:\n  {block}\n"));
        top.brine("node").exits(1).says(fix);
    }
}

#[test]
fn addresses_and_a_prefix_narrow_the_way_in() {
    let fleet = Fleet::new();
    let users = json!({"users": {"admin": ["192.0.2.1"], "*": ["127.0.0.1"]}});
    let (top, http) = master(&fleet, json!({"rest_cherrypy": {"root_prefix": "/salt/", "api_acl": users}}));
    top.start();
    http.get("/login").has_status(404);
    http.get("/saltlogin").has_status(404);
    let below = Http { url: format!("{}/salt", http.url), token: None };
    below.try_login("sharedsecret", "admin", super::SECRET).has_status(401);
    as_user(&below, "reader");
    fleet.serve_http(&top, json!({"authorized_ips": ["192.0.2.1"]}));
    top.reload();
    http.send("GET", "/", &[("Remote-Addr", "192.0.2.1"), ("X-Forwarded-For", "192.0.2.1")], "")
        .has_status(403);
}

#[test]
fn bodies_are_bounded_in_size_depth_and_expansion() {
    let Served { http, .. } = &Served::start(json!({"rest_cherrypy": {"max_request_body_size": 100_000}}));
    let post = |media_type, body: &str| http.send("POST", "/run", &[("Content-Type", media_type)], body);
    assert!(
        post("application/json", &" ".repeat(20 << 20))
            .has_status(413)
            .text
            .contains("max_request_body_size")
    );
    let chunks = format!("10000\r\n{}\r\n", " ".repeat(0x10000)).repeat(2);
    let chunked = format!("POST /login HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}");
    let mut stream = TcpStream::connect(address(http)).unwrap();
    stream.write_all(chunked.as_bytes()).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
    for media_type in ["application/json", "application/x-yaml"] {
        post(media_type, &"[".repeat(90_000)).has_status(400);
    }
    let level = |n: usize| format!("k{}: &a{0} [{}]\n", n + 1, format!("*a{n},").repeat(9));
    let laughs = format!("k0: &a0 lol\n{}", (0..9).map(level).collect::<String>());
    assert!(post("application/x-yaml", &laughs).has_status(400).text.contains("aliases expand"));
    assert!(
        exchange(http, format!("GET / HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(300_000)).as_bytes())
            .contains(" 431 ")
    );
}

#[test]
fn strangers_and_hooks_may_send_less_than_users() {
    let Served { http, .. } = &Served::start(json!({}));
    let (admin, padded) = (as_user(http, "admin"), |kib: usize| format!("[{}]", " ".repeat(kib << 10)));
    let post = |client: &Http, path, kib| client.send("POST", path, &[], &padded(kib));
    post(http, "/run", 1000).ok();
    assert!(post(http, "/run", 1100).has_status(413).text.contains("without a token"));
    post(&admin, "/", 1100).ok();
    admin.post("/hook", &json!({"log": "x".repeat(440 << 10)})).ok();
    post(&admin, "/hook", 450).has_status(413);
}

#[test]
fn a_users_open_requests_are_bounded_and_others_are_still_served() {
    let Served { http, .. } = &Served::start(json!({}));
    let admin = as_user(http, "admin");
    let streams: Vec<_> = (0..512).map(|_| admin.open("GET", "/events", &[], "")).collect();
    admin.get("/keys").has_status(429);
    as_user(http, "reader").post("/", &json!({"client": "local", "tgt": "*", "fun": "test.ping"})).ok();
    drop(streams);
    wait_until("the streams to close", || admin.get("/keys").status == 200);
}

#[test]
fn mangled_requests_get_a_refusal_and_never_stop_the_node() {
    let Served { http, top, .. } = &Served::start(json!({}));
    let (admin, mut random) = (as_user(http, "admin"), fastrand::Rng::with_seed(9));
    let oddities = json!([null, true, -1, 1e300, "", "\0", "nan", "*", [], [[]], [null], {}, {"__kwarg__": true}, "9".repeat(40)]);
    let fields = [
        "fun", "arg", "kwarg", "tgt", "tgt_type", "timeout", "ttl", "batch", "subset", "jid", "match",
        "token", "ret",
    ];
    let bases = [
        ("local", "test.ping"),
        ("local_batch", "test.ping"),
        ("runner", "jobs.list_job"),
        ("wheel", "key.finger"),
    ];
    for _ in 0..400 {
        let (client, function) = random.choice(bases).unwrap();
        let mut low = json!({"client": client, "fun": function, "tgt": "web1"});
        for _ in 0..random.usize(1..4) {
            low[random.choice(fields).unwrap()] =
                random.choice(oddities.as_array().unwrap()).unwrap().clone();
        }
        let answer = admin.post("/", &low);
        assert!([200, 400, 401].contains(&answer.status), "{low}: {answer}");
    }
    let request = b"POST /hook/a%ff?x=%zz HTTP/1.1\r\nAccept: a/b;q=nan,*/*\r\nCookie: session_id\r\nContent-Length: 2\r\n\r\n{}";
    for _ in 0..300 {
        let mut bytes = request.to_vec();
        (0..3).for_each(|_| bytes[random.usize(..request.len())] = random.u8(..));
        exchange(http, &bytes);
    }
    admin.get("/keys").ok();
    top.signal(Signal::SIGTERM);
    assert!(!top.finish().succeeds().stderr.contains("panicked"));
}

#[test]
fn as_salt_api_it_stands_by_while_the_relay_serves() {
    let fleet = Fleet::new();
    let top = fleet.relay("top");
    std::os::unix::fs::symlink(binary(), top.path("salt-api")).unwrap();
    let start = || Running::start(program(&top.path("salt-api")).arg("-c").arg(top.dir()));
    start().finish().exits(1).says("no `rest_cherrypy` block");
    let (http, mut salt_api) = (fleet.serve_http(&top, json!({})), start());
    wait_until("its notice", || salt_api.stderr().contains("itself serves the API"));
    top.start();
    http.get("/").ok();
    salt_api.signal(Signal::SIGTERM);
    salt_api.finish().succeeds();
}
