//! Messages that are too large or malformed, and subscribers that do not read.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use brine_stock_client::pack;
use brine_stock_client::zmtp::{COMMAND, Connection, LONG, MORE, frame, greeting, ready};
use brine_value::{Value, map, msgpack};
use serde_json::json;
use tokio::net::TcpSocket;

use super::{DEADLINE, KEY, OTHER_KEY, Site, ask, done, is_served};
use crate::fleet::wait_until;

#[test]
fn a_peer_that_breaks_zmtp_is_cut_off() {
    let site = Site::start();
    let mut web1 = site.puppet("web1", &KEY);
    for (address, socket_type) in [(site.requests, "REQ"), (site.publications, "SUB")] {
        let opened = |rest: &[u8]| [&greeting(), &ready(socket_type), rest].concat();
        let mut plain = greeting();
        plain[12..17].copy_from_slice(b"PLAIN");
        for (case, bytes) in [
            ("another protocol", b"GET / HTTP/1.1\r\n\r\n".repeat(4)),
            ("another mechanism", plain),
            ("another socket type", [greeting(), ready("PUSH")].concat()),
            ("a message before READY", [greeting(), frame(0, b"hello")].concat()),
            ("a huge READY", [greeting(), header(COMMAND, 1 << 30)].concat()),
            ("a huge command", opened(&header(COMMAND, 1 << 30))),
            ("a frame of the greatest length", opened(&header(0, u64::MAX))),
        ] {
            assert_cut_off(&site, address, &bytes, case);
        }
    }
    let endless = [greeting(), ready("REQ"), frame(MORE, b"").repeat(100)].concat();
    assert_cut_off(&site, site.requests, &endless, "a message without end");
    site.assert_answers(&mut web1);
}

#[test]
fn a_malformed_request_gets_an_answer_and_nothing_else() {
    let site = Site::start();
    let mut web1 = site.signed_in("web1", &KEY);
    let mut connection = done(Connection::requester(site.requests));
    let malformed = [
        ("nothing", Vec::new()),
        ("a reserved marker", vec![0xc1]),
        ("a number", vec![1]),
        ("an empty map", vec![0x80]),
        ("a map that ends early", b"\x82\xa3enc".to_vec()),
        ("a huge array that is not there", b"\x81\xa4load\xdd\xff\xff\xff\xff".to_vec()),
        ("a huge string that is not there", b"\x81\xa4load\xdb\xff\xff\xff\xff".to_vec()),
        ("deep nesting", [&b"\x81\xa4load"[..], &[0x91; 10_000], &[0xc0]].concat()),
    ];
    for (case, bytes) in malformed {
        let sealed = Value::Bytes(web1.session().unwrap().key.seal(&bytes).unwrap());
        let boxed = map! { "enc" => "aes", "version" => 3, "id" => "web1", "load" => sealed };
        for request in [bytes, pack(&boxed.into())] {
            let reply = msgpack::unpack(&done(connection.request(&request))).unwrap();
            assert_eq!(reply, "bad load".into(), "{case}");
        }
    }
    assert!(is_served(&mut web1));
}

#[test]
fn a_message_is_bounded_by_max_output_bytes() {
    let site = Site::start_with(|top| top.with("max_output_bytes", 1 << 20));
    let mut web1 = site.puppet("web1", &KEY);
    let too_large = [greeting(), ready("REQ"), frame(MORE, b""), header(0, 16 << 20)].concat();
    assert_cut_off(&site, site.requests, &too_large, "a header that promises too much");

    let (jid, text) = (site.top.issue("--ttl 600 web1 test.echo"), "x".repeat(1_000_000));
    let job = web1.run_until("test.echo");
    ask(web1.client(), "_return", job.returning(text.as_str())).unwrap();
    site.top.wait_for_returns(&jid, json!({ "web1": text }));
}

#[test]
fn strangers_that_promise_large_messages_hold_up_no_minion() {
    let site = Site::start();
    let mut web1 = site.puppet("web1", &KEY);
    // Together they promise twice what minions may have in flight.
    let strangers = [(); 32].map(|()| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 2], 0).into()).unwrap();
        let mut stream = done(socket.connect(site.requests)).into_std().unwrap();
        stream
            .write_all(&[greeting(), ready("REQ"), frame(MORE, b""), header(0, 64 << 20)].concat())
            .unwrap();
        stream
    });

    let (jid, text) = (site.top.issue("--ttl 600 web1 test.echo"), "x".repeat(100_000));
    let job = web1.run_until("test.echo");
    ask(web1.client(), "_return", job.returning(text.as_str())).unwrap();
    site.top.wait_for_returns(&jid, json!({ "web1": text }));
    // Had the return queued behind them, it would have had to wait until they were dropped.
    let is_open = |mut stream: &TcpStream| {
        stream.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    assert!(strangers.iter().filter(|stream| is_open(stream)).count() > strangers.len() / 2);
}

#[test]
fn a_minion_that_stops_reading_holds_up_no_other() {
    let site = Site::start();
    let (_stalled, mut web1) = (site.puppet("stalled", &OTHER_KEY), site.puppet("web1", &KEY));
    // In all, more than the kernel's buffers hold.
    let arguments = vec!["x".repeat(100_000); 8];
    for _ in 0..12 {
        let jid = site.top.issue(&format!("--ttl 600 '*' test.arg {}", arguments.join(" ")));
        let job = web1.run_until("test.arg");
        assert!(job.jid == jid && job.args().len() == arguments.len());
    }
    site.assert_answers(&mut web1);
}

#[test]
fn a_subscriber_is_dropped_when_its_queue_is_full() {
    let site = Site::start();
    let mut web1 = site.puppet("web1", &KEY);
    // The answers to pings share the queue with jobs, and are far cheaper to cause.
    let pings = frame(COMMAND, &[&b"\x04PING"[..], &[0; 1000]].concat()).repeat(100_000);
    let bytes = [greeting(), ready("SUB"), frame(COMMAND, b"\x09SUBSCRIBE"), pings].concat();
    assert_cut_off(&site, site.publications, &bytes, "it reads nothing");
    site.top.wait_for_log("it has stopped reading");
    site.assert_answers(&mut web1);
}

/// Sends the bytes and keeps its own side open. The log tells a guard from a timeout.
#[track_caller]
fn assert_cut_off(site: &Site, address: SocketAddr, bytes: &[u8], case: &str) {
    let logged = site.top.log().len();
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(DEADLINE)).unwrap();
    if let Err(error) = stream.write_all(bytes).and_then(|()| stream.read_to_end(&mut Vec::new())) {
        let is_closed = matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe);
        assert!(is_closed, "{case}, to {address}: {error}");
    }
    wait_until(&format!("a reason for {case}, to {address}"), || {
        site.top.log()[logged..].contains("closed the connection")
    });
}

/// Of a frame whose body does not follow.
fn header(flags: u8, length: u64) -> Vec<u8> {
    [&[flags | LONG][..], &length.to_be_bytes()].concat()
}
