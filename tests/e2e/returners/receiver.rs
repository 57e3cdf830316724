//! An HTTP server on loopback that notes what is posted to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone)]
pub struct Post {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    pub status: u16,
}

pub struct Receiver {
    pub url: String,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    /// `judge` gives the status for a body.
    pub fn start(judge: impl Fn(&Value) -> u16 + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), posts: Arc::default() };
        let posts = receiver.posts.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some((head, body)) = read(&stream) else { continue };
                let status = judge(&body);
                posts.lock().unwrap().push(Post { head, body, status });
                let _ =
                    write!(stream, "HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n");
            }
        });
        receiver
    }

    pub fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }
}

impl Post {
    pub fn header(&self, name: &str) -> &str {
        header(&self.head, name).unwrap()
    }
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn read(stream: &TcpStream) -> Option<(String, Value)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut head).ok()? > "\r\n".len() {}
    let head = head.to_lowercase();
    let length = header(&head, "content-length")?.parse().ok()?;
    Some((head, serde_json::from_reader(reader.take(length)).ok()?))
}
