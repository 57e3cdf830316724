//! How to reach the server, written as an option file for the client.

use super::server::Server;
use crate::databases::Given;
use crate::error::Result;
use crate::file::shared;
use crate::function::{Argument, Bound, Context, Signature, Unsupported, argument_group};

const DEFAULT_PORT: &str = "3306";
/// What is taken from the caller's option file, with those that begin with `ssl`. Others could alter the output.
const CONNECTION_OPTIONS: &str = "user password host port socket protocol database";

/// Salt's `connection_*` keywords.
pub struct Connection(Keywords);

argument_group!(
    pub struct Keywords {
        connection_host: Given,
        connection_user: Given,
        connection_pass: Given,
        connection_port: Given,
        connection_db: Given,
        connection_unix_socket: Given,
        connection_default_file: Given,
        connection_default_group: Given,
        // It is that of the wire alone, where ours is always utf8mb4.
        _connection_charset: Given,
        _connection_conv: Unsupported,
        _client_flags: Option<Vec<ClientFlag>>,
    }
);

/// One that is always on.
struct ClientFlag;

impl crate::function::FromValue for ClientFlag {
    fn from_value(value: brine_value::Value) -> std::result::Result<Self, &'static str> {
        let is_on = matches!(value.as_str(), Some("multi_statements" | "multi_results"));
        is_on.then_some(Self).ok_or("multi_statements or multi_results: Brine supports no other")
    }
}

impl Argument for Connection {
    fn declare(name: &'static str, signature: &mut Signature) {
        let before = signature.names().count();
        Keywords::declare(name, signature);
        let own: Vec<_> = signature.names().skip(before).collect();
        signature.keyword_only(&own);
    }

    fn take(name: &'static str, bound: &mut Bound) -> Result<Self> {
        Keywords::take(name, bound).map(Self)
    }
}

impl Connection {
    /// A keyword beats a `mysql.*` setting, which beats the option file. With `connection_default_file`, the
    /// settings do not count.
    pub fn open(self, cx: &mut Context) -> Result<Server> {
        let Self(given) = self;
        let uses_settings = given.connection_default_file.0.is_none();
        let mut resolve =
            |given: Given, key| if uses_settings { given.or_setting(cx, key) } else { Ok(given.0) };
        let (host, port) =
            (resolve(given.connection_host, "mysql.host")?, resolve(given.connection_port, "mysql.port")?);
        let socket = resolve(given.connection_unix_socket, "mysql.unix_socket")?;
        // The default socket leads to the server on the default port, and to no other.
        let needs_tcp = socket.is_none() && port.as_ref().is_some_and(|port| port != DEFAULT_PORT);
        let is_local = host.as_ref().is_none_or(|host| host == "localhost");
        let protocol = if socket.is_some() && is_local { Some("socket") } else { needs_tcp.then_some("tcp") };
        let own = [
            ("host", host),
            ("port", port),
            ("socket", socket),
            ("protocol", protocol.map(String::from)),
            ("user", resolve(given.connection_user, "mysql.user")?),
            ("password", resolve(given.connection_pass, "mysql.pass")?),
            ("database", resolve(given.connection_db, "mysql.db")?),
        ];
        let group = resolve(given.connection_default_group, "mysql.default_group")?;
        let file = resolve(given.connection_default_file, "mysql.default_file")?;
        let bytes = file.map(shared::read).transpose()?.flatten().unwrap_or_default();
        let inherited = inherited(&String::from_utf8_lossy(&bytes), group.as_deref().unwrap_or("client"));
        let own = own.iter().filter_map(|(name, value)| Some(option(name, value.as_ref()?)));
        Server::new(format!("[client]\n{inherited}{}", own.collect::<String>()))
    }
}

/// A line of an option file. A later one beats an earlier.
pub fn option(name: &str, value: &str) -> String {
    let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
    format!("{name}=\"{escaped}\"\n")
}

fn inherited(file: &str, group: &str) -> String {
    let (mut lines, mut is_in_group) = (String::new(), false);
    for line in file.lines().map(str::trim) {
        let name = line.split_once('=').map(|(name, _)| name.trim());
        if let Some((header, _)) = line.strip_prefix('[').and_then(|line| line.split_once(']')) {
            is_in_group = header.trim().eq_ignore_ascii_case(group);
        } else if is_in_group
            && name.is_some_and(|name| {
                name.starts_with("ssl") || CONNECTION_OPTIONS.split(' ').any(|it| it == name)
            })
        {
            lines.extend([line, "\n"]);
        }
    }
    lines
}
