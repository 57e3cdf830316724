//! Accepting, rejecting and deleting: exactly the keys that were shown, named by id and fingerprint.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use brine_proto::local::{KeyDecision, KeyInfo, KeyState, Request, Response};
use brine_topology::Config;

use super::listing::{self, Pattern};
use crate::printer::{Printer, to_stderr};
use crate::{client, usage};

#[derive(clap::Args, Clone, Copy, Debug, Default)]
#[command(next_help_heading = "Accepting, rejecting and deleting")]
pub struct DecideArgs {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Also accept rejected keys, or also reject accepted ones
    #[arg(long)]
    include_all: bool,
    /// Also reject accepted keys
    #[arg(long)]
    include_accepted: bool,
    /// Also accept rejected keys
    #[arg(long)]
    include_rejected: bool,
    /// Also accept or reject denied keys
    #[arg(long)]
    include_denied: bool,
}

pub struct Decision<'a> {
    pub kind: KeyDecision,
    pub pattern: &'a str,
    pub args: DecideArgs,
    pub quiet: bool,
}

impl Decision<'_> {
    pub fn run(&self, config: &Config, printer: &mut Printer) -> Result<ExitCode> {
        let chosen = self.choose(super::fetch(config)?.1)?;
        if chosen.is_empty() {
            if !self.quiet {
                printer.note(&self.no_match());
            }
            return Ok(ExitCode::SUCCESS);
        }
        if !self.quiet || !self.args.yes {
            self.show(&chosen, printer);
            printer.flush()?;
        }
        let (by_default, unanswered) =
            (self.kind != KeyDecision::Delete, format!("no key was {}", self.done()));
        if !self.args.yes && !confirm(printer, by_default, &unanswered)? {
            return Ok(ExitCode::SUCCESS);
        }

        let changed = send(config, self.kind, &chosen)?;
        if !self.quiet {
            for key in &changed {
                printer.note(&format!("Key for minion {} {}.", key.id, self.done()));
                if self.admits_relay(key) {
                    printer.note(&format!("Admitted {} as {}.", key.id, describe_relay(key)));
                }
            }
        }
        printer.flush()?;
        let changed: HashSet<_> = changed.iter().map(|key| (&key.id, key.fingerprint)).collect();
        let mut code = ExitCode::SUCCESS;
        for key in chosen.iter().filter(|key| !changed.contains(&(&key.id, key.fingerprint))) {
            to_stderr(format_args!(
                "error: the key for {} was not {}\nhint: `brine key -f {}` shows where it stands now",
                key.id,
                self.done(),
                brine_node::key_argument(&key.id)
            ));
            code = ExitCode::FAILURE;
        }
        Ok(code)
    }

    /// The states, besides pending, that the `--include` options bring in.
    fn included(&self) -> Vec<(KeyState, &'static str)> {
        let DecideArgs { include_all, include_accepted, include_rejected, include_denied, .. } = self.args;
        let states = [
            (
                self.kind == KeyDecision::Reject && (include_all || include_accepted),
                KeyState::Accepted,
                "accepted",
            ),
            (
                self.kind == KeyDecision::Accept && (include_all || include_rejected),
                KeyState::Rejected,
                "rejected",
            ),
            (include_denied, KeyState::Denied, "denied"),
        ];
        states.into_iter().filter_map(|(included, state, name)| included.then_some((state, name))).collect()
    }

    fn choose(&self, mut keys: Vec<KeyInfo>) -> Result<Vec<KeyInfo>> {
        let (pattern, included) = (Pattern::new(self.pattern), self.included());
        keys.retain(|key| {
            let eligible = self.kind == KeyDecision::Delete
                || key.state == KeyState::Pending
                || included.iter().any(|(state, _)| *state == key.state);
            eligible && pattern.matches(key)
        });
        if self.kind == KeyDecision::Accept {
            let mut seen = HashMap::new();
            for key in &keys {
                if let Some(other) = seen.insert(&key.id, key.fingerprint) {
                    return Err(usage(format!(
                        "several keys claim the id {}, and only one can be accepted\n  {other}\n  {}\n\
                         hint: give -a the fingerprint that `brine key --finger-local` prints on that host",
                        key.id, key.fingerprint
                    )));
                }
            }
        }
        Ok(keys)
    }

    fn no_match(&self) -> String {
        let mut states = vec!["unaccepted"];
        states.extend(self.included().iter().map(|(_, name)| name));
        let states = match &states[..] {
            [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
            _ => states.concat(),
        };
        format!("The key glob '{}' does not match any {states} keys.", self.pattern)
    }

    fn show(&self, keys: &[KeyInfo], printer: &mut Printer) {
        printer.note(&format!("The following keys are going to be {}:", self.done()));
        printer.keys(&listing::ids(keys, &listing::states_of(keys)).into());
        for key in keys.iter().filter(|key| self.admits_relay(key)) {
            printer.note(&format!(
                "{} will be {}, and can command its minions.",
                key.id,
                describe_relay(key)
            ));
        }
    }

    fn admits_relay(&self, key: &KeyInfo) -> bool {
        self.kind == KeyDecision::Accept && key.role.is_relay()
    }

    fn done(&self) -> &'static str {
        match self.kind {
            KeyDecision::Accept => "accepted",
            KeyDecision::Reject => "rejected",
            KeyDecision::Delete => "deleted",
        }
    }
}

/// `unanswered` says what follows if no answer comes.
pub fn confirm(printer: &Printer, by_default: bool, unanswered: &str) -> Result<bool> {
    let screen: &mut dyn Write =
        if printer.is_for_programs() { &mut io::stderr() } else { &mut io::stdout() };
    write!(screen, "Proceed? [{}] ", if by_default { "n/Y" } else { "N/y" })
        .and_then(|()| screen.flush())
        .context("cannot ask for confirmation")?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer).context("cannot read the answer")? == 0 {
        bail!("no answer came, so {unanswered}\nhint: -y answers yes");
    }
    let answer = answer.trim();
    Ok(if answer.is_empty() { by_default } else { answer.starts_with(['y', 'Y']) })
}

fn describe_relay(key: &KeyInfo) -> String {
    format!("a relay: a {} of site {}", key.role, key.site.name())
}

/// Returns the keys that the node changed.
pub fn send(config: &Config, decision: KeyDecision, keys: &[KeyInfo]) -> Result<Vec<KeyInfo>> {
    let keys = keys.iter().map(|key| (key.id.clone(), key.fingerprint)).collect();
    match client::ask(config, &Request::DecideKeys { decision, keys })? {
        Response::Keys { keys, .. } => Ok(keys),
        _ => Err(client::unexpected()),
    }
}

#[cfg(test)]
mod tests {
    use brine_output::Options;
    use brine_proto::{Fingerprint, Role};

    use super::*;
    use crate::key::listing::tests::key;

    fn decision(kind: KeyDecision, pattern: &str, args: DecideArgs) -> Decision<'_> {
        Decision { kind, pattern, args, quiet: false }
    }

    fn chosen(kind: KeyDecision, args: DecideArgs) -> String {
        let keys = ["a", "p", "r", "d"].into_iter().zip(listing::STATES).map(|(id, state)| key(id, state, 0));
        let keys = decision(kind, "*", args).choose(keys.collect()).unwrap();
        keys.iter().map(|key| key.id.as_str()).collect()
    }

    #[test]
    fn only_pending_keys_are_decided_unless_more_are_included() {
        let none = DecideArgs::default();
        let all = DecideArgs { include_all: true, ..none };
        assert_eq!(chosen(KeyDecision::Accept, none), "p");
        assert_eq!(chosen(KeyDecision::Accept, all), "pr");
        assert_eq!(chosen(KeyDecision::Reject, all), "ap");
        assert_eq!(chosen(KeyDecision::Reject, DecideArgs { include_denied: true, ..none }), "pd");
        assert_eq!(chosen(KeyDecision::Delete, none), "aprd");
        assert_eq!(
            decision(KeyDecision::Accept, "x", DecideArgs { include_denied: true, ..all }).no_match(),
            "The key glob 'x' does not match any unaccepted, rejected or denied keys."
        );
    }

    #[test]
    fn rival_keys_are_accepted_only_by_fingerprint() {
        let keys = vec![key("a", KeyState::Pending, 1), key("a", KeyState::Denied, 2)];
        let args = DecideArgs { include_denied: true, ..DecideArgs::default() };
        assert!(decision(KeyDecision::Accept, "a", args).choose(keys.clone()).is_err());
        let second = Fingerprint([2; 32]).to_string();
        assert_eq!(decision(KeyDecision::Accept, &second, args).choose(keys.clone()).unwrap(), keys[1..]);
    }

    #[test]
    fn relays_are_named_before_the_question() {
        let relay = KeyInfo { role: Role::Syndic, ..key("eu-1", KeyState::Pending, 1) };
        let mut printer = Printer::plain(None, Options::default());
        decision(KeyDecision::Accept, "*", DecideArgs::default())
            .show(&[relay, key("web", KeyState::Pending, 2)], &mut printer);
        assert_eq!(
            printer.pending().0,
            "The following keys are going to be accepted:\nUnaccepted Keys:\neu-1\nweb\n\
             eu-1 will be a relay: a syndic of site eu, and can command its minions.\n"
        );
    }
}
