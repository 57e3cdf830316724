//! moto's EC2 on loopback, behind a proxy that notes requests and can spoil them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use crate::fleet::{Running, Stock, program, wait_for};

/// What the proxy does with a request.
pub enum Fate {
    Pass,
    Answer(u16, String),
    /// moto acts, and the client never hears of it.
    LoseAnswer,
}

type Rule = Box<dyn FnMut(&str) -> Fate + Send>;

pub struct Moto {
    /// The proxy's.
    pub url: String,
    address: String,
    shared: Arc<Mutex<(Vec<String>, Rule)>>,
    _server: Running,
}

impl Moto {
    pub fn start() -> Self {
        let mut command = program(&Stock::installed("moto", "moto_server"));
        let server = Running::start(command.args(["-H", "127.0.0.1", "-p", "0"]));
        let address = wait_for("moto to listen", || {
            let log = server.stderr();
            let line = log.split_once("Running on http://").and_then(|(_, rest)| rest.split_once('\n'));
            line.map(|(address, _)| address.to_owned()).ok_or(log.clone())
        });
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", proxy.local_addr().unwrap());
        let shared = Arc::new(Mutex::new((Vec::new(), Box::new(|_: &str| Fate::Pass) as Rule)));
        let (state, upstream) = (shared.clone(), address.clone());
        std::thread::spawn(move || {
            for client in proxy.incoming() {
                let (state, upstream) = (state.clone(), upstream.clone());
                std::thread::spawn(move || relay(client.unwrap(), &upstream, &state));
            }
        });
        Self { url, address, shared, _server: server }
    }

    /// Forgets the requests so far. The rule sees each whole request.
    pub fn obey(&self, rule: impl FnMut(&str) -> Fate + Send + 'static) {
        *self.shared.lock().unwrap() = (Vec::new(), Box::new(rule));
    }

    pub fn requests_with(&self, text: &str) -> Vec<String> {
        self.shared.lock().unwrap().0.iter().filter(|request| request.contains(text)).cloned().collect()
    }

    /// Asks moto itself, in eu-west-1, and gives the text of the first such element.
    #[track_caller]
    pub fn ask(&self, form: &str, element: &str) -> String {
        let answer = post(&self.address, "Credential=testing/20260101/eu-west-1/ec2/aws4_request", form);
        let (_, rest) = answer.split_once(&format!("<{element}>")).unwrap_or_else(|| panic!("{answer}"));
        rest.split('<').next().unwrap().to_owned()
    }
}

pub fn refusal(status: u16, code: &str) -> Fate {
    let error = format!("<Error><Code>{code}</Code><Message>no</Message></Error>");
    Fate::Answer(status, format!("<Response><Errors>{error}</Errors></Response>"))
}

fn relay(client: TcpStream, moto: &str, state: &Mutex<(Vec<String>, Rule)>) {
    let (mut reader, mut head) = (BufReader::new(&client), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap_or(0) > 0 {}
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("0");
    let mut body = String::new();
    reader.take(header("content-length: ").parse().unwrap()).read_to_string(&mut body).unwrap();
    let fate = {
        let (seen, rule) = &mut *state.lock().unwrap();
        seen.push(format!("{head}{body}"));
        rule(&format!("{head}{body}"))
    };
    // Any list of instances then has several pages.
    let body = if body.contains("DescribeInstances") {
        body.replace("MaxResults=1000", "MaxResults=2")
    } else {
        body
    };
    let pass = || post(moto, header("authorization: AWS4-HMAC-SHA256 "), &body);
    let answer = match fate {
        Fate::Pass => pass(),
        Fate::Answer(status, text) => {
            format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\n\r\n{text}", text.len())
        }
        Fate::LoseAnswer => return drop(pass()),
    };
    let _ = (&client).write_all(answer.as_bytes());
}

fn post(address: &str, credential: &str, form: &str) -> String {
    let (mut server, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!(
        "POST / HTTP/1.0\r\nHost: {address}\r\nAuthorization: AWS4-HMAC-SHA256 {credential}\r\n\
         Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}\r\n\r\n{form}",
        form.len()
    );
    server.write_all(request.as_bytes()).unwrap();
    server.read_to_string(&mut answer).unwrap();
    answer
}
