//! Files, pipes and sockets, where they are odd or slow.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixListener;

use brine_returners::{Options, Refused, Returner};
use brine_value::{Map, Value, map};
use fastrand::Rng;
use socket2::SockRef;

fn open(name: &str, settings: Map) -> Box<dyn Returner> {
    brine_returners::open(name, &Options::of(&map! { name => settings })).unwrap().unwrap()
}

fn any_value(rng: &mut Rng, depth: u8) -> Value {
    let count = rng.usize(..5);
    match rng.u8(..if depth == 0 { 6 } else { 8 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => Value::Int(rng.i128(..) >> rng.u8(..128)),
        3 => Value::Float([f64::NAN, f64::INFINITY, -f64::INFINITY, -0.0, rng.f64() * 1e300][count]),
        4 => {
            Value::Str((0..count).map(|_| rng.choice(['\0', '\n', '"', '\\', 'é', '🧂']).unwrap()).collect())
        }
        5 => Value::Bytes((0..count).map(|_| rng.u8(..)).collect()),
        6 => Value::List((0..count).map(|_| any_value(rng, depth - 1)).collect()),
        _ => Value::Map((0..count).map(|_| (any_value(rng, depth - 1), any_value(rng, depth - 1))).collect()),
    }
}

#[test]
fn any_return_is_one_line_of_json_even_in_a_pipe() {
    let (reader, writer) = std::io::pipe().unwrap();
    let lines = std::thread::spawn(|| BufReader::new(reader).lines().map(Result::unwrap).collect::<Vec<_>>());
    let mut returner = open("rawfile_json", map! { "filename" => format!("/dev/fd/{}", writer.as_raw_fd()) });
    let mut rng = Rng::with_seed(7);
    let values = (0..2000).map(|_| any_value(&mut rng, 3)).chain(["long".repeat(1 << 18).into()]);
    let returns: Vec<_> =
        values.enumerate().map(|(jid, it)| map! { "jid" => jid.to_string(), "return" => it }).collect();
    returner.store_returns(&returns).unwrap();
    drop(writer);

    let lines = lines.join().unwrap();
    assert_eq!(lines.len(), returns.len());
    for (jid, line) in lines.iter().enumerate() {
        let read: serde_json::Value =
            serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        assert_eq!(read["jid"], jid.to_string());
    }
}

#[test]
fn syslog_may_be_a_stream_and_one_that_hangs_is_a_failure() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let server = UnixListener::bind(&path).unwrap();
    SockRef::from(&server).listen(0).unwrap();
    let mut returner = open("syslog", map! { "socket" => path.to_str().unwrap() });
    let returns = [map! { "return" => "a\nb" }];
    returner.store_returns(&returns).unwrap();
    let error = (0..10).find_map(|_| returner.store_returns(&returns).err()).unwrap();
    assert!(format!("{error:#}").contains("it has taken nothing"), "{error:#}");

    let mut message = String::new();
    server.accept().unwrap().0.read_to_string(&mut message).unwrap();
    assert!(
        message.starts_with("<14>") && message.ends_with(" salt-minion: {\"return\": \"a\\nb\"}\0"),
        "{message}"
    );
}

#[test]
fn a_silent_webhook_times_out_and_its_secrets_stay_unsaid() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://me:secret@{}/secret", server.local_addr().unwrap());
        let mut returner = open("webhook", map! { "url" => url, "timeout" => 0.2, "verify_ssl" => false });
        let error = returner.store_returns(&[Map::new()]).unwrap_err();
        let text = format!("{error:#}");
        assert!(text.contains("Timeout") && !text.contains("secret") && !error.is::<Refused>(), "{text}");
    }
}
