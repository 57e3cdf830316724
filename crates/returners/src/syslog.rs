//! `syslog`: a message for each return, as the C library would send it.

use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use brine_value::{Map, Value};
use socket2::{Domain, SockAddr, Socket, Type};

use crate::{Options, Returner, document};

const SECTION: &str = "syslog";
const MAX_TAG_CHARS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(10);

/// A name's place in the list is its number. `-` stands for a number with no name.
const LEVELS: &str = "EMERG ALERT CRIT ERR WARNING NOTICE INFO DEBUG";
const FACILITIES: &str = "KERN USER MAIL DAEMON AUTH SYSLOG LPR NEWS UUCP CRON AUTHPRIV FTP - - - - \
    LOCAL0 LOCAL1 LOCAL2 LOCAL3 LOCAL4 LOCAL5 LOCAL6 LOCAL7";
const OPTIONS: &str = "PID PERROR CONS NDELAY ODELAY NOWAIT";
const WITH_PID: usize = 0;
const ALSO_TO_STDERR: usize = 1;

pub struct Syslog {
    socket: String,
    priority: usize,
    /// The tag, perhaps with the process's id.
    sender: String,
    copies_to_stderr: bool,
}

impl Syslog {
    pub fn new(options: &Options) -> Result<Self> {
        let text = |name, default: &str| options.text(SECTION, name).unwrap_or_else(|| default.into());
        let level = number("level", &text("level", "LOG_INFO"), LEVELS)?;
        // The C library takes the kernel's facility for none given.
        let facility = number("facility", &text("facility", "LOG_USER"), FACILITIES)?.max(1);
        let flags = options.get(SECTION, "options").map(Value::one_or_many);
        let flags = flags.unwrap_or_default().iter().map(Value::to_string);
        let flags = flags.map(|name| number("options", &name, OPTIONS)).collect::<Result<Vec<_>>>()?;
        let mut sender = text("tag", "salt-minion");
        ensure!(
            sender.chars().count() <= MAX_TAG_CHARS && !sender.contains(char::is_control),
            "`syslog.tag` must be one line of up to {MAX_TAG_CHARS} characters"
        );
        sender.extend(flags.contains(&WITH_PID).then(|| format!("[{}]", std::process::id())));
        Ok(Self {
            socket: text("socket", "/dev/log"),
            priority: facility * 8 + level,
            sender,
            copies_to_stderr: flags.contains(&ALSO_TO_STDERR),
        })
    }

    fn send(&self, fields: &Map) -> io::Result<()> {
        let line = format!("{}: {}", self.sender, document::of_return(fields));
        let time = jiff::ZonedDateTime::now();
        let message = format!("<{}>{} {line}", self.priority, time.strftime("%b %e %H:%M:%S"));
        let datagrams = UnixDatagram::unbound()?;
        datagrams.set_write_timeout(Some(TIMEOUT))?;
        match datagrams.send_to(message.as_bytes(), &self.socket) {
            Err(error) if error.raw_os_error() == Some(libc::EPROTOTYPE) => {
                // The timeout comes first, so that it also holds for a server whose backlog is full.
                let mut stream = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                stream.set_write_timeout(Some(TIMEOUT))?;
                stream.connect(&SockAddr::unix(&self.socket)?)?;
                stream.write_all((message + "\0").as_bytes())?;
            }
            sent => _ = sent?,
        }
        if self.copies_to_stderr {
            let _ = writeln!(io::stderr(), "{line}");
        }
        Ok(())
    }
}

impl Returner for Syslog {
    fn store_returns(&mut self, returns: &[Map]) -> Result<()> {
        let send = |fields| match self.send(fields) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMSGSIZE | libc::ENOBUFS)) => {
                let jid = document::field(fields, "jid");
                log::warn!("job {jid}: its return is too large for syslog, which gets {}", document::TRIMMED);
                self.send(&document::trimmed(fields))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(io::Error::other(format!("it has taken nothing for {} s", TIMEOUT.as_secs())))
            }
            sent => sent,
        };
        returns.iter().try_for_each(send).with_context(|| format!("syslog at {}", self.socket))
    }
}

fn number(setting: &str, given: &str, names: &str) -> Result<usize> {
    let named = || names.split(' ').enumerate().filter(|(_, name)| *name != "-");
    let found = named().find(|(_, name)| given.strip_prefix("LOG_") == Some(name));
    found.map(|(number, _)| number).with_context(|| {
        let known: Vec<_> = named().map(|(_, name)| format!("LOG_{name}")).collect();
        format!("`{SECTION}.{setting}` cannot be {given:?}; use one of {}", known.join(", "))
    })
}
