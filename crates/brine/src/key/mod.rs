//! `brine key`: the keys of the whole tree, which the master holds.

mod ca;
pub mod decide;
mod listing;

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use brine_proto::local::{KeyDecision, KeyInfo, KeyState, Request, Response};
use brine_proto::{Fingerprint, Role};
use brine_topology::Config;
use brine_value::{Map, map};

use self::ca::{CaArgs, Step};
use self::decide::{DecideArgs, Decision};
use self::listing::Pattern;
use crate::login::LoginArgs;
use crate::options::{self, ConfigArgs, SaltFlag};
use crate::printer::{OutputArgs, Printer};
use crate::program::{Program, Verb};
use crate::{client, usage};

/// Salt's name for what `master_finger` pins, which here is the CA.
const CA_NAME: &str = "master.pub";
const DEFAULT_TOKEN_LIFETIME: Duration = Duration::from_secs(3600);

/// List, accept, reject and delete keys, as salt-key does
///
/// KEYS is a list of ids, globs or fingerprints, separated by commas.
#[derive(clap::Parser, Debug)]
#[command(mut_arg("log_level", |arg| arg.short(None)), mut_arg("eauth", |arg| arg.short(None)))]
pub struct Args {
    /// Print nothing but questions and errors
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    action: ActionArgs,
    #[command(flatten)]
    decide: DecideArgs,
    #[command(flatten)]
    token: TokenArgs,
    #[command(flatten)]
    ca: CaArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    login: LoginArgs,
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(clap::Args, Debug)]
#[group(multiple = false)]
#[command(next_help_heading = "Actions")]
struct ActionArgs {
    /// List the keys that are accepted, unaccepted (or pre), rejected or denied; or all
    #[arg(short, long, value_name = "STATE", value_parser = states)]
    list: Option<&'static [KeyState]>,
    /// List all keys (the default)
    #[arg(short = 'L', long)]
    list_all: bool,
    /// Accept these pending keys
    #[arg(short, long, value_name = "KEYS")]
    accept: Option<String>,
    /// Accept all pending keys
    #[arg(short = 'A', long)]
    accept_all: bool,
    /// Reject these pending keys
    #[arg(short, long, value_name = "KEYS")]
    reject: Option<String>,
    /// Reject all pending keys
    #[arg(short = 'R', long)]
    reject_all: bool,
    /// Delete these keys, and cut their nodes off
    #[arg(short, long, value_name = "KEYS")]
    delete: Option<String>,
    /// Delete all keys
    #[arg(short = 'D', long)]
    delete_all: bool,
    /// Show these keys' fingerprints
    #[arg(short, long, value_name = "KEYS")]
    finger: Option<String>,
    /// Show all fingerprints; `master_finger` is that of master.pub, or on a stock minion that of stock.pub
    #[arg(short = 'F', long)]
    finger_all: bool,
    /// Show the fingerprints of this host's own key and of the CA that it trusts; works on any node
    #[arg(long)]
    finger_local: bool,
    /// Show these public keys
    #[arg(short, long, value_name = "KEYS")]
    print: Option<String>,
    /// Show all public keys
    #[arg(short = 'P', long)]
    print_all: bool,
    /// Print a token that admits minions which have it as `join_token`
    #[arg(long)]
    create_token: bool,
    /// Move the tree to a new CA; every accepted key stays accepted
    #[arg(long)]
    rotate_ca: bool,
    /// Show the tree's CAs, and the nodes that still hold a certificate of an older one
    #[arg(long)]
    ca_status: bool,
    /// Stop trusting every CA but the newest
    #[arg(long)]
    retire_ca: bool,
}

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Join tokens")]
struct TokenArgs {
    /// How long the token is valid [default: 3600]
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    token_ttl: Option<Duration>,
    /// How many minions it admits [default: any number]
    #[arg(long, value_name = "N")]
    token_uses: Option<NonZeroU32>,
    /// Which ids it admits [default: any]
    #[arg(long, value_name = "GLOB", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    token_ids: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Action<'a> {
    List(&'static [KeyState]),
    Decide(KeyDecision, &'a str),
    Finger(&'a str),
    FingerLocal,
    Print(&'a str),
    CreateToken,
    Ca(Step),
}

impl Verb for Args {
    const SECTIONS: &[&str] = &["salt-key"];
    const SALT_FLAGS: &[&[SaltFlag]] = &[
        options::OUTPUT,
        &[
            // Minions share no session key.
            SaltFlag::value(&["rotate-aes-key"]),
            SaltFlag::value(&["user"]).short('u').needs("switching users in `key`"),
            SaltFlag::value(&["preserve-minions"]).needs("keeping the grains of deleted minions"),
            SaltFlag::value(&["gen-keys"]).needs("pre-seeded keys (see --create-token)"),
            SaltFlag::value(&["gen-keys-dir"]).needs("pre-seeded keys (see --create-token)"),
            SaltFlag::value(&["keysize"]).needs("RSA keys"),
            SaltFlag::switch(&["gen-signature"]).needs("signed master keys"),
            SaltFlag::switch(&["auto-create"]).needs("signed master keys"),
            SaltFlag::value(&["priv"]).needs("signed master keys"),
            SaltFlag::value(&["pub"]).needs("signed master keys"),
            SaltFlag::value(&["signature-path"]).needs("signed master keys"),
        ],
    ];

    fn run(self, _: Program) -> Result<ExitCode> {
        let action = self.action()?;
        let config = self.config.load()?;
        if action != Action::FingerLocal {
            require_master(&config)?;
            self.login.apply(&config)?;
        }
        let mut printer = Printer::new(&self.output, &config)?;
        let listing = match action {
            Action::List(states) => listing::ids(&fetch(&config)?.1, states),
            Action::Finger(pattern) => fingerprints(&config, &Pattern::new(pattern))?,
            Action::FingerLocal => {
                let own = brine_node::local_fingerprints(&config)?;
                map! { "local" => own.iter().map(|(name, print)| (*name, print.to_string())).collect::<Map>() }
            }
            Action::Print(pattern) => {
                let (pattern, mut keys) = (Pattern::new(pattern), fetch(&config)?.1);
                keys.retain(|key| pattern.matches(key));
                listing::details(&keys, listing::public_key)
            }
            Action::Decide(kind, pattern) => {
                let decision = Decision { kind, pattern, args: self.decide, quiet: self.quiet };
                let code = decision.run(&config, &mut printer)?;
                return printer.flush().map(|()| code);
            }
            Action::CreateToken => return self.token.create(&config, printer),
            Action::Ca(step) => return self.ca.run(step, self.decide.yes, self.quiet, &config, printer),
        };
        if !self.quiet {
            printer.keys(&listing.into());
        }
        printer.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Args {
    fn action(&self) -> Result<Action<'_>> {
        fn pattern(some: &Option<String>, all: bool) -> Option<&str> {
            some.as_deref().or(all.then_some("*"))
        }
        let (action, TokenArgs { token_ttl, token_uses, token_ids }) = (&self.action, &self.token);
        if !action.create_token && (token_ttl.is_some() || token_uses.is_some() || token_ids.is_some()) {
            return Err(usage("--token-ttl, --token-uses and --token-ids go with --create-token"));
        }
        let steps = [
            (action.rotate_ca, Step::Rotate),
            (action.ca_status, Step::Status),
            (action.retire_ca, Step::Retire),
        ];
        let step = steps.into_iter().find_map(|(is_chosen, step)| is_chosen.then_some(step));
        self.ca.check(step)?;
        let decide = |kind| move |pattern| Action::Decide(kind, pattern);
        let chosen = [
            action.list.map(Action::List),
            pattern(&action.accept, action.accept_all).map(decide(KeyDecision::Accept)),
            pattern(&action.reject, action.reject_all).map(decide(KeyDecision::Reject)),
            pattern(&action.delete, action.delete_all).map(decide(KeyDecision::Delete)),
            pattern(&action.finger, action.finger_all).map(Action::Finger),
            pattern(&action.print, action.print_all).map(Action::Print),
            action.finger_local.then_some(Action::FingerLocal),
            action.create_token.then_some(Action::CreateToken),
            step.map(Action::Ca),
        ];
        Ok(chosen.into_iter().flatten().next().unwrap_or(Action::List(&listing::STATES)))
    }
}

impl TokenArgs {
    fn create(&self, config: &Config, mut printer: Printer) -> Result<ExitCode> {
        let lifetime = self.token_ttl.unwrap_or(DEFAULT_TOKEN_LIFETIME);
        if lifetime.is_zero() {
            return Err(usage("--token-ttl must be above zero: every token expires"));
        }
        let request = Request::CreateToken {
            lifetime,
            uses: self.token_uses.map(u32::from),
            ids: self.token_ids.clone(),
        };
        let Response::Token(token) = client::ask(config, &request)? else { return Err(client::unexpected()) };
        if printer.has_format() {
            printer.value(&map! { "join_token" => token }.into());
        } else {
            printer.text(&format!("{token}\n"));
        }
        printer.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Like Salt, it reads only the start of the word.
fn states(text: &str) -> Result<&'static [KeyState], &'static str> {
    let names: [(_, &[_]); 6] = [
        ("acc", &[KeyState::Accepted]),
        ("pre", &[KeyState::Pending]),
        ("un", &[KeyState::Pending]),
        ("rej", &[KeyState::Rejected]),
        ("den", &[KeyState::Denied]),
        ("all", &listing::STATES),
    ];
    let found = names.into_iter().find(|(start, _)| text.starts_with(start));
    found.map(|(_, states)| states).ok_or("expected accepted, unaccepted, pre, rejected, denied or all")
}

pub fn require_master(config: &Config) -> Result<()> {
    if config.role != Role::Master {
        bail!(
            "keys are managed at a master, and {} configures the {} `{}`\n\
             hint: run this command at a master, or see this node's own key with --finger-local",
            config.dir.display(),
            config.role,
            config.id,
        );
    }
    Ok(())
}

/// The CA's fingerprint, and every key.
pub fn fetch(config: &Config) -> Result<(Fingerprint, Vec<KeyInfo>)> {
    match client::ask(config, &Request::ListKeys)? {
        Response::Keys { master_finger, keys } => Ok((master_finger, keys)),
        _ => Err(client::unexpected()),
    }
}

fn fingerprints(config: &Config, pattern: &Pattern) -> Result<Map> {
    let (master_finger, mut keys) = fetch(config)?;
    keys.retain(|key| pattern.matches(key));
    let mut listing = listing::details(&keys, listing::fingerprint);
    let own = [(CA_NAME, master_finger)].into_iter().chain(brine_node::stock_fingerprint(config)?);
    let own: Map =
        own.filter(|(name, _)| pattern.matches_name(name)).map(|(name, it)| (name, it.to_string())).collect();
    if !own.is_empty() {
        listing.set("local", own);
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_names_one_action() {
        let cases = [
            ("", Action::List(&listing::STATES)),
            ("-l unaccepted --log-level debug", Action::List(&[KeyState::Pending])),
            ("-yA", Action::Decide(KeyDecision::Accept, "*")),
            ("-yd web*", Action::Decide(KeyDecision::Delete, "web*")),
            ("--finger=master.pub", Action::Finger("master.pub")),
            ("--create-token --token-uses 2", Action::CreateToken),
        ];
        for (line, expected) in cases {
            assert_eq!(options::parse_line::<Args>(line).unwrap().action().unwrap(), expected);
        }
        for line in ["-A -D", "-l new", "-A --token-ttl 5", "--create-token --token-uses 0", "web1"] {
            let action = options::parse_line::<Args>(line).and_then(|args| args.action().map(drop));
            assert!(action.is_err(), "{line}");
        }
    }
}
