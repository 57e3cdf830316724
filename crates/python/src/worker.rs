//! Calls into the child, and its calls back.

use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use brine_value::{Map, Value, msgpack};
use nix::sys::signal::Signal;

use crate::process::{Process, Silence};
use crate::{Class, Raised};

/// Each takes stack on both sides.
const MAX_OPEN_CALLS: usize = 32;
/// On this signal, the child prints where each of its threads is, and dies.
const TRACE_SIGNAL: Signal = Signal::SIGVTALRM;
const TRACE_TIME: Duration = Duration::from_secs(2);

/// One Python process. It ends when this is dropped.
pub struct Worker {
    interpreter: PathBuf,
    process: RefCell<Process>,
    open_calls: Cell<usize>,
    /// Why it takes no more calls.
    end: RefCell<Option<String>>,
    /// User code has left something behind in it, such as a thread.
    is_tainted: Cell<bool>,
}

/// Our side of a call.
pub trait Peer {
    /// It may call the same worker again. `deadline` is that of the call which asks.
    fn answer(&mut self, request: &str, arguments: Map, deadline: Option<Instant>) -> Result<Value, Raised>;

    /// Told the child's process group when it gets the turn, and `None` when we do.
    fn waits_for(&mut self, group: Option<u32>);
}

impl Worker {
    /// What it prints goes to our stderr if `is_echoed`, and otherwise to the log.
    pub fn start(interpreter: &Path, is_echoed: bool) -> io::Result<Self> {
        Ok(Self {
            interpreter: interpreter.to_owned(),
            process: Process::start(interpreter, is_echoed)?.into(),
            open_calls: Cell::new(0),
            end: RefCell::new(None),
            is_tainted: Cell::new(false),
        })
    }

    /// `limit` has the time that the call may take, and the name of the setting that gives it.
    pub fn call(
        &self,
        request: &str,
        arguments: Map,
        limit: Option<(Duration, &str)>,
        peer: &mut dyn Peer,
    ) -> Result<Value, Raised> {
        let open = self.open_calls.get();
        if open >= MAX_OPEN_CALLS {
            return Err(other(format!("Python and native functions call each other over {open} deep")));
        }
        if open == 0 {
            self.process.borrow_mut().take_tail();
        }
        self.open_calls.set(open + 1);
        let result = self.converse(vec!["call".into(), request.into(), arguments.into()], limit, peer);
        self.open_calls.set(open);
        result
    }

    pub fn is_alive(&self) -> bool {
        self.end.borrow().is_none() && self.process.borrow().is_alive()
    }

    pub(crate) fn is_reusable(&self) -> bool {
        // A call stays open if our side of it panicked.
        self.is_alive() && !self.is_tainted.get() && self.open_calls.get() == 0
    }

    pub(crate) fn interpreter(&self) -> &Path {
        &self.interpreter
    }

    fn converse(
        &self,
        mut message: Vec<Value>,
        limit: Option<(Duration, &str)>,
        peer: &mut dyn Peer,
    ) -> Result<Value, Raised> {
        let deadline = limit.and_then(|(time, _)| Instant::now().checked_add(time));
        loop {
            if let Some(end) = &*self.end.borrow() {
                return Err(other(end.clone()));
            }
            self.process.borrow_mut().send(&msgpack::pack(&message));
            peer.waits_for(Some(self.process.borrow().id()));
            let received = self.receive(deadline);
            peer.waits_for(None);
            message = match received.map_err(|silence| self.give_up(silence, limit))?.as_mut_slice() {
                [Value::Str(kind), value] if kind == "return" => return Ok(std::mem::take(value)),
                [Value::Str(kind), Value::Str(class), text] if kind == "raise" => {
                    return Err(Raised { class: Class::named(class), text: text.to_string() });
                }
                [Value::Str(kind), Value::Str(request), Value::Map(arguments)] if kind == "call" => {
                    match peer.answer(request, std::mem::take(arguments), deadline) {
                        Ok(value) => vec!["return".into(), value],
                        Err(Raised { class, text }) => vec!["raise".into(), class.name().into(), text.into()],
                    }
                }
                _ => return Err(self.give_up(nonsense(), limit)),
            };
        }
    }

    /// The next message that needs an answer or is one.
    fn receive(&self, deadline: Option<Instant>) -> Result<Vec<Value>, Silence> {
        loop {
            let frame = self.process.borrow_mut().receive(deadline)?;
            let Ok(Value::List(message)) = msgpack::unpack(&frame) else { return Err(nonsense()) };
            match &message[..] {
                [Value::Str(kind), Value::Int(level), text] if kind == "log" => {
                    log::log!(log_level(*level), "{text}")
                }
                [Value::Str(kind)] if kind == "tainted" => self.is_tainted.set(true),
                _ => return Ok(message),
            }
        }
    }

    fn give_up(&self, silence: Silence, limit: Option<(Duration, &str)>) -> Raised {
        let process = &mut *self.process.borrow_mut();
        let reason = match silence {
            Silence::Broken(reason) => reason,
            Silence::Late => {
                process.signal(TRACE_SIGNAL);
                let deadline = Instant::now() + TRACE_TIME;
                while process.receive(Some(deadline)).is_ok() {}
                let (time, setting) = limit.unwrap_or_default();
                format!("Python timed out after {} seconds, the limit in `{setting}`", time.as_secs_f64())
            }
        };
        process.kill_group();
        let text = format!("{reason}\n{}", process.take_tail()).trim_end().to_owned();
        other(self.end.borrow_mut().insert(text).clone())
    }
}

fn other(text: String) -> Raised {
    Raised { class: Class::Other, text }
}

fn nonsense() -> Silence {
    Silence::Broken("Python sent a message that cannot be read".into())
}

/// From the numbers of Python's `logging`.
fn log_level(number: i128) -> log::Level {
    match number {
        40.. => log::Level::Error,
        30.. => log::Level::Warn,
        20.. => log::Level::Info,
        10.. => log::Level::Debug,
        _ => log::Level::Trace,
    }
}
